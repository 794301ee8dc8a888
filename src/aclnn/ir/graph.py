"""The primitives. They are strict: promotion and broadcasting are settled before one is built."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from aclnn.core.dtypes import COMPLEX_PART, DType
from aclnn.core.spec import Shape, Spec


class Op(Enum):
    """Elementwise operations. Arithmetic is on FLOAT, DOUBLE and integers, which wrap.

    Complex numbers can be added, subtracted, multiplied and selected. Anything else is done on their parts.
    """

    # One step. Floats round once; floats to integers truncate and clamp, and NaN gives 0; integers keep their low
    # bits; anything to BOOL is `!= 0`. The narrow floats convert to and from FLOAT only, and DOUBLE to BF16.
    CONVERT = auto()
    REINTERPRET = auto()
    REAL = auto()
    IMAGINARY = auto()
    COMPLEX = auto()

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()  # integers truncate, and give 0 where the divisor is 0
    FMOD = auto()  # with the sign of the dividend; integers give 0 where the divisor is 0
    POWER = auto()  # of an integer to a negative power, the quotient truncates
    NEGATE = auto()
    ABS = auto()
    MAXIMUM = auto()  # NaN wins
    MINIMUM = auto()

    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()  # a count outside the width shifts every bit out
    SHIFT_RIGHT = auto()
    EQUAL = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    SELECT = auto()

    # On FLOAT and DOUBLE, with C's special cases.
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    ERF = auto()
    ERFC = auto()
    NORMAL_CDF = auto()  # for GELU: in FLOAT its error is absolute, and it is 0 below -6
    TANH = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ATAN = auto()
    ATAN2 = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    ROUND = auto()  # ties to even


class Routine(Enum):
    """What a back end leaves to a library. Each works on the last axes, and repeats over the others."""

    ARGSORT = auto()  # ascending and stable, with NaN last
    SOLVE_LOWER = auto()  # x from `a @ x = b`. Only the lower triangle of `a` is read

    # These flatten a matrix's results into one axis. All are NaN if it is not finite, or has no such results.
    INVERSE = auto()
    SLOGDET = auto()  # the determinant's sign, and the logarithm of its magnitude
    CHOLESKY = auto()  # the lower factor, from the lower triangle
    QR = auto()
    FULL_QR = auto()
    SINGULAR_VALUES = auto()
    SVD = auto()  # u, s and vh of `u @ diag(s) @ vh`
    FULL_SVD = auto()

    # These are among several devices, and work on the first axis. See `exchanges.py`.
    ALL_GATHER = auto()
    ALL_REDUCE = auto()
    ALL_TO_ALL = auto()
    REDUCE_SCATTER = auto()


@dataclass(frozen=True, eq=False)
class Node:
    dtype: DType
    shape: Shape


@dataclass(frozen=True, eq=False)
class Temporary:
    """Memory of our own that holds `value`, densely."""

    value: Node


@dataclass(frozen=True, eq=False)
class Table:
    """Memory of our own with numbers that phase 1 knows."""

    content: bytes


@dataclass(frozen=True, eq=False)
class Strided(Node):
    """Elements in memory: of the call's tensor with that slot, of a temporary, or of a table."""

    base: int | Temporary | Table
    strides: Shape
    start: int = 0  # from the first element of the base
    unpacked: bool = False


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """Built into the code."""

    value: float


@dataclass(frozen=True, eq=False)
class Number(Node):
    """Passed at run time, so that its value never costs a compile."""

    bits: int  # as a signed integer of the dtype's width


@dataclass(frozen=True, eq=False)
class Iota(Node):
    """Each element's own index along `axis`."""

    axis: int


class Affine(NamedTuple):
    """An index: `start`, plus each named axis's own index times its step."""

    start: int = 0
    steps: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, eq=False)
class View(Node):
    """`source` at `index`, which has an entry for each of its axes."""

    source: Node
    index: tuple[Affine, ...]


@dataclass(frozen=True, eq=False)
class Map(Node):
    op: Op
    operands: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Pieces(Node):
    """Boxes that fill the shape, each with the index of its first corner."""

    boxes: tuple[tuple[Shape, Node], ...]


@dataclass(frozen=True, eq=False)
class Gather(Node):
    """`table`, with the index along `axis` taken from `indices` and clamped. The other axes are alike in both."""

    table: Strided
    axis: int
    indices: Node
    is_of_matrices: bool = False  # a product reads them where they lie; any other gather is copied first


@dataclass(frozen=True, eq=False)
class Scatter(Node):
    """`background`, with `values` put where a `Gather` would take them from. Of two at one place, the later stays.

    With an `op`, each is combined with what is there instead. With `keep`, only those where that holds count.
    """

    background: Node
    axis: int
    indices: Node
    values: Node
    op: Op | None = None
    keep: Node | None = None


@dataclass(frozen=True, eq=False)
class Reduce(Node):
    """Folds `axes` of `source` down to size 1."""

    op: Op
    source: Node
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Scan(Node):
    """The fold of `source` along `axis`, up to and with each element."""

    op: Op
    source: Node
    axis: int


@dataclass(frozen=True, eq=False)
class Product(Node):
    """The sum of `left * right` over `axes`, which keep size 1. On other axes, either side may have size 1."""

    left: Node
    right: Node
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Compact(Node):
    """At each point where `keep` holds, in row-major order, the element of each source; and then zeros.

    One that `shrinks` is a whole store's value. It has no zeros, and whoever runs it is told the count of points.
    """

    sources: tuple[Node, ...]
    keep: Node
    shrinks: bool = False


@dataclass(frozen=True, eq=False)
class Call(Node):
    routine: Routine
    operands: tuple[Strided, ...]


@dataclass(frozen=True, eq=False)
class TunedCall:
    """A composite that the back end has a kernel for."""

    operands: tuple[Node, ...]
    settings: object
    results: list["Tuned"]


@dataclass(frozen=True, eq=False)
class Tuned(Node):
    """One of the results of `call`."""

    call: TunedCall


class Store(NamedTuple):
    """Writes `value`. Every store of a call reads the tensors as they were before the first."""

    target: Strided
    value: Node


class IndexCheck(NamedTuple):
    """Indices that must lie from `lowest` to `highest`, or be the `ignored` one, before anything is written."""

    indices: Strided
    lowest: int
    highest: int
    ignored: int | None = None


def argument(slot: int, spec: Spec) -> Strided:
    return Strided(spec.dtype, spec.shape, slot, spec.strides, 0, spec.unpacked)


def apply(op: Op, *operands: Node) -> Node:
    last = operands[-1]
    assert all(operand.shape == last.shape for operand in operands)
    assert all(operand.dtype is last.dtype for operand in operands[op is Op.SELECT :]), f"{op} on mixed dtypes"
    dtype = last.dtype
    if op in (Op.EQUAL, Op.LESS, Op.LESS_EQUAL):
        dtype = DType.BOOL
    elif op in (Op.REAL, Op.IMAGINARY):
        dtype = COMPLEX_PART[dtype]
    elif op is Op.COMPLEX:
        dtype = next(whole for whole, part in COMPLEX_PART.items() if part is last.dtype)
    return Map(dtype, last.shape, op, operands)


def convert(node: Node, *dtypes: DType) -> Node:
    """Converts to each dtype in turn."""
    for dtype in dtypes:
        if dtype is node.dtype:
            continue
        if isinstance(node, Pieces):  # so that each is still written straight to its place
            node = Pieces(dtype, node.shape, tuple((corner, convert(box, dtype)) for corner, box in node.boxes))
        else:
            node = Map(dtype, node.shape, Op.CONVERT, (node,))
    return node


def constant_like(node: Node, value: float) -> Node:
    return Constant(node.dtype, node.shape, value)


def reduce(op: Op, source: Node, axes: tuple[int, ...]) -> Node:
    return Reduce(source.dtype, tuple(1 if i in axes else n for i, n in enumerate(source.shape)), op, source, axes)
