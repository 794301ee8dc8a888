"""The primitives. They are strict: promotion, broadcasting and empty tensors are settled before one is built."""

from dataclasses import dataclass
from enum import Enum, auto

from aclnn.core.dtypes import COMPLEX_PART, DType
from aclnn.core.spec import Shape, Spec


class Op(Enum):
    """Elementwise operations. Arithmetic is on FLOAT, DOUBLE, their complex types and integers, which wrap."""

    # One step. Floats round once; floats to integers truncate and clamp, and NaN gives 0; integers keep their low
    # bits; anything to BOOL is `!= 0`. The narrow floats convert to and from FLOAT only, and DOUBLE to BF16.
    CONVERT = auto()
    REAL = auto()
    IMAGINARY = auto()
    COMPLEX = auto()
    MULTIPLY = auto()
    AND = auto()
    OR = auto()
    EQUAL = auto()
    LESS = auto()
    SELECT = auto()


@dataclass(frozen=True, eq=False)
class Node:
    dtype: DType
    shape: Shape


@dataclass(frozen=True, eq=False)
class Input(Node):
    """The call's tensor number `slot`."""

    slot: int
    spec: Spec


@dataclass(frozen=True, eq=False)
class Constant(Node):
    value: float


@dataclass(frozen=True, eq=False)
class Iota(Node):
    """Each element's own index along `axis`."""

    axis: int


@dataclass(frozen=True, eq=False)
class View(Node):
    """`source` with its axis `i` laid along `axes[i]`, or held at index 0 where that is None. Other axes repeat it."""

    source: Node
    axes: tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Map(Node):
    op: Op
    operands: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Gather(Node):
    """`table[indices]`. An index outside the table faults the kernel before it writes."""

    table: Input
    indices: Input


@dataclass(frozen=True, eq=False)
class Reduce(Node):
    """Folds `axes` of `source` away."""

    op: Op
    source: Node
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Compact(Node):
    """The elements of `source` where `keep` holds, in row-major order. The shape is the longest it can be."""

    source: Node
    keep: Node


@dataclass(frozen=True)
class Store:
    """Writes `value` to the tensor `target`."""

    target: Input
    value: Node


def apply(op: Op, *operands: Node) -> Node:
    last = operands[-1]
    assert all(operand.shape == last.shape for operand in operands)
    assert all(operand.dtype is last.dtype for operand in operands[op is Op.SELECT :])
    dtype = last.dtype
    if op in (Op.EQUAL, Op.LESS):
        dtype = DType.BOOL
    elif op in (Op.REAL, Op.IMAGINARY):
        dtype = COMPLEX_PART[dtype]
    elif op is Op.COMPLEX:
        dtype = next(whole for whole, part in COMPLEX_PART.items() if part is last.dtype)
    return Map(dtype, last.shape, op, operands)


def convert(node: Node, *dtypes: DType) -> Node:
    """Converts to each dtype in turn."""
    for dtype in dtypes:
        if dtype is not node.dtype:
            node = Map(dtype, node.shape, Op.CONVERT, (node,))
    return node


def constant_like(node: Node, value: float) -> Node:
    return Constant(node.dtype, node.shape, value)


def broadcast(node: Node, shape: Shape) -> Node:
    added = len(shape) - len(node.shape)
    return View(node.dtype, shape, node, tuple(None if n == 1 else added + i for i, n in enumerate(node.shape)))


def first_element(node: Node, shape: Shape) -> Node:
    """The first element of `node`, repeated to fill `shape`."""
    return View(node.dtype, shape, node, (None,) * len(node.shape))


def repeat_along(node: Node, shape: Shape, new_axes: tuple[int, ...]) -> Node:
    """`node` repeated along the axes `new_axes` of `shape`."""
    return View(node.dtype, shape, node, tuple(axis for axis in range(len(shape)) if axis not in new_axes))


def reduce(op: Op, source: Node, axes: tuple[int, ...], keep_axes: bool) -> Node:
    node = Reduce(source.dtype, tuple(n for i, n in enumerate(source.shape) if i not in axes), op, source, axes)
    if keep_axes:
        return repeat_along(node, tuple(1 if i in axes else n for i, n in enumerate(source.shape)), axes)
    return node
