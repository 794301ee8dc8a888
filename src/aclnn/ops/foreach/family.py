"""The one declaration behind the Foreach operators: a formula for each tensor of a list, and perhaps a number."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType, is_integer, log_name
from aclnn.core.formats import BinaryFormat
from aclnn.core.status import invalid
from aclnn.ir.array import Array, identity
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate
from aclnn.level0.composer import Composer
from aclnn.level0.moves import contiguous, in_output, updated
from aclnn.level0.operand import Operand
from aclnn.ops import Core, Interim, Step, checks, step_failed
from aclnn.ops.binary.scalars import constant
from aclnn.ops.declaration import Results, operator
from aclnn.ops.foreach.interfaces import GENERATED, Interface

Tensors = Sequence[Operand]
Reader = Callable[[Composer, Any, Tensors], list[Array]]

MOST_TENSORS = 256
_MOST_ON_950 = {"AddcmulScalarList": 128, "Log1p": 128}
NOTES = (
    "An output may be the very tensor that is its input, and its strides are honoured, though CANN documents most of "
    f"these outputs as contiguous. The 950 takes at most {MOST_TENSORS} tensors, or 128 in ForeachAddcmulScalarList "
    f"and ForeachLog1p. A2 and A3 leave any beyond {MOST_TENSORS} unwritten; here they are computed, with a warning."
)


class Number(NamedTuple):
    """A parameter beside the lists. `read` checks it, and gives its value for each tensor."""

    kind: str
    name: str
    read: Reader
    default: str = ""

    @property
    def declaration(self) -> str:
        return f"{self.kind} {self.name}" + f" = {self.default}" * bool(self.default)


def from_a2(names: str, before_950: str = "") -> ByChip:
    return ByChip("", from_a2=f"{names} {before_950}", not_on_950=before_950)


def source_of(name: str) -> str:
    return "nn/foreach" + re.sub("(?=[A-Z])", "_", name).lower()


def step_of(name: str) -> Step:
    return Step(f"Foreach{name.removesuffix('V2')}", Core.AICORE)


def _kernel_dtypes(call: Composer, x: Operand, is_wide_on_950: bool) -> list[DType]:
    """In which a kernel takes its number; the last is the most precise."""
    if x.dtype is DType.FLOAT16:
        return [x.dtype, DType.FLOAT] if is_wide_on_950 and call.chip.is_950 else [x.dtype]
    return [DType.INT32 if is_integer(x.dtype) else DType.FLOAT]


def require_number_in(name: str, dtype: DType, allowed: Sequence[DType], x: Operand) -> None:
    if dtype not in allowed:
        wanted = " or ".join(map(log_name, allowed))
        raise invalid(f"{name} is {log_name(dtype)}, but must be {wanted}, as {x.name} is {log_name(x.dtype)}")


def _widest(x: Operand) -> DType:
    return DType.INT64 if is_integer(x.dtype) else DType.DOUBLE


def require_size(x: Operand, size: int) -> None:
    if x.size != size:
        raise checks.tiling_failed(f"{x.name} has {x.size} elements, but must have {size}")


def read_single(call: Composer, x: Operand) -> Array:
    require_size(x, 1)
    return call.read(x).reshape(())


def in_tensor(name: str = "scalar", interface: Interface = GENERATED, *, is_wide_on_950: bool = False) -> Number:
    def read(call: Composer, number: Operand, xs: Tensors) -> list[Array]:
        if number.dtype is _widest(xs[0]) and not interface.is_generated:
            raise step_failed(f"{call.chip.name} has no kernel that takes {name} as {log_name(number.dtype)}")
        require_number_in(name, number.dtype, _kernel_dtypes(call, xs[0], is_wide_on_950), xs[0])
        return [read_single(call, number)] * len(xs)

    return Number("Tensor", name, read)


def _require_in_range(name: str, value: float, x: Operand) -> None:
    lowest, highest = (identity(op, x.dtype) for op in (Op.MAXIMUM, Op.MINIMUM))
    if isinstance(x.dtype.format, BinaryFormat):
        lowest, highest = -x.dtype.format.largest, x.dtype.format.largest
    if value < lowest or value > highest:
        raise invalid(f"{name} is {value}, which is beyond the range of {x.name}, a {log_name(x.dtype)}")


def by_value(name: str = "scalar", *, is_wide_on_950: bool = False, must_fit: bool = False) -> Number:
    def read(call: Composer, number: Any, xs: Tensors) -> list[Array]:
        dtypes = _kernel_dtypes(call, xs[0], is_wide_on_950)
        require_number_in(name, number.dtype, [*dtypes, _widest(xs[0])], xs[0])
        if must_fit and number.dtype is not xs[0].dtype:
            _require_in_range(name, number.value, xs[0])
        return [constant(number, dtypes[-1])] * len(xs)

    return Number("Scalar", name, read)


def read_scalars(call: Composer, numbers: Any, xs: Tensors) -> list[Array]:
    """A generated interface converts scalars of any dtype."""
    if len(numbers) != len(xs):
        raise checks.tiling_failed(f"there are {len(numbers)} scalars for {len(xs)} tensors")
    return [constant(number, DType.INT32 if is_integer(xs[0].dtype) else DType.FLOAT) for number in numbers]


def in_vector(interface: Interface = GENERATED) -> Number:
    def read(call: Composer, numbers: Operand, xs: Tensors) -> list[Array]:
        with nullcontext() if interface.is_generated else checks.during_tiling():
            checks.require_same_dtype(numbers, xs[0].name, xs[0].dtype)
        require_size(numbers, len(xs))
        vector = call.read(numbers).reshape([len(xs)])
        return [vector.sliced(0, place, place + 1).reshape(()) for place in range(len(xs))]

    return Number("Tensor", "scalars", read)


IN_LIST = Number("ScalarList", "scalars", read_scalars)


def before_nulls(interface: Interface, names: Sequence[str | None]) -> Callable[..., bool] | None:
    """`names` has that of each parameter that is a list."""

    def check(chip: Chip, *arguments: Any) -> bool:
        if any(each is None for each in arguments):
            return False
        return interface.check_lists(chip, {name: each for name, each in zip(names, arguments, strict=True) if name})

    return None if interface.is_generated else check


def require_lists(call: Composer, takes: ByChip, interface: Interface, xs: Tensors, *others: Tensors) -> None:
    """They have one length and one dtype, and few axes."""
    if interface.is_generated:
        checks.require_kernel(call, takes, "an A2 or a later chip")
        if any(len(other) != len(xs) for other in others):
            lengths = [len(each) for each in (xs, *others)]
            raise interface.fault(f"the lists have {lengths} tensors, but must be as long")
    if not xs:
        return
    if xs[0].dtype not in interface.passes[call.chip]:
        checks.require_one_dtype(call, takes, xs[0], *(other[0] for other in others))
    for place, x in (member for each in (xs, *others) for member in enumerate(each)):
        if x.dtype is not xs[0].dtype:
            raise interface.fault(f"{x.name} is {log_name(x.dtype)}, but {xs[0].name} is {log_name(xs[0].dtype)}")
        if place >= len(xs):
            continue
        if x.rank > checks.MOST_AXES:
            raise interface.fault(f"{x.name} has {x.rank} axes; {call.chip.name} takes at most {checks.MOST_AXES}")
        if not interface.is_generated:
            checks.require_plain_format(x)
        if interface.compares_formats:
            checks.require_same_format(x, xs[place])


def launch(call: Composer, name: str, interface: Interface, inputs: Tensors, outs: Tensors) -> Sequence[Interim | None]:
    """Records the steps of an interface that is written by hand, and gives where a card has each output."""
    if interface.is_generated:
        return [None] * len(outs)
    held = [contiguous(call, x) for x in inputs]
    made = [updated(x, contiguous(call, x)) if interface.copies_outputs else in_output(x) for x in outs]
    call.launch(step_of(name), inputs[0].dtype, *held, *made)
    call.keep_strides(*inputs)
    return made


def require_few(call: Composer, xs: Tensors, name: str = "", *, is_checked: bool = False) -> None:
    most = _MOST_ON_950.get(name, MOST_TENSORS) if call.chip.is_950 else MOST_TENSORS
    if len(xs) <= most:
        return
    if is_checked or call.chip.is_950:
        raise checks.tiling_failed(f"there are {len(xs)} tensors; {call.chip.name} takes at most {most}")
    call.depart(f"a card computes only the first {MOST_TENSORS} of these {len(xs)} tensors; here all are computed")


def write_front(call: Composer, out: Operand, values: Array, made: Interim | None = None) -> None:
    """The kernels ask only that an output be large enough."""
    if out.size < values.size:
        raise checks.tiling_failed(f"{out.name} has {out.size} elements, but needs at least {values.size}")
    if out.size == values.size:
        call.write(out, values, made=made)
    elif not out.spec.is_contiguous:
        rest = Array(out.node).reshape([out.size]).sliced(0, values.size, None).stored()
        call.write(out, concatenate([call.round(values, out.dtype).reshape([values.size]), rest], 0), made=made)
    elif values.size:
        front = Array(out.node).reshape([out.size]).sliced(0, 0, values.size)
        call.write_part(out, front.reshape(values.shape), values, made=made)


def like_first_list(*arguments: Any) -> Results:
    xs = next(each for each in arguments if type(each) is tuple)
    return [[(x.dtype, x.shape) for x in xs]]


def foreach(
    name: str,
    what: str,
    formula: Callable[..., Array],
    takes: ByChip,
    params: Sequence[str | Number] = ("x",),
    interface: Interface = GENERATED,
    *,
    is_exact: bool = False,
    is_stepwise: bool = False,
) -> None:
    """`params` has the names of the input lists, and any number. `formula` takes one value of each, in that order.

    An exact formula only chooses among values, and so never saturates. A stepwise one first takes a function for
    its intermediate results, which A2 and A3 hold as FLOAT16 if the tensors are.
    """
    declared = (f"TensorList {each}" if isinstance(each, str) else each.declaration for each in params)
    signature = f"Foreach{name}({', '.join(declared)}, out {'const ' * interface.is_generated}TensorList out)"
    names = [each for each in params if isinstance(each, str)]

    def compose(call: Composer, *arguments: Any) -> None:
        *inputs, outs = arguments
        xs, *others = (given for param, given in zip(params, inputs, strict=True) if isinstance(param, str))
        require_lists(call, takes, interface, xs, *others, outs)
        if not xs:
            return
        for other in others if interface.is_generated else (*others, outs):
            for x, y in zip(xs, other, strict=False):
                if y.shape != x.shape:
                    raise interface.fault(f"{y.name} has shape {list(y.shape)}, but {x.name} has {list(x.shape)}")
        if not interface.is_generated:
            call.keep_strides(*(x for x in inputs if isinstance(x, Operand)))
        with interface.launching():
            numbers = {
                each: each.read(call, given, xs)
                for each, given in zip(params, inputs, strict=True)
                if isinstance(each, Number)
            }
            made = launch(call, name, interface, [x for each in (xs, *others) for x in each], outs[: len(xs)])
            if xs[0].dtype not in takes[call.chip]:
                raise step_failed(f"{call.chip.name} has no kernel for {log_name(xs[0].dtype)}")
            require_few(call, xs, name)
        if len(outs) > len(xs):
            call.warnings.append(f"out has {len(outs)} tensors, but there are results for only {len(xs)}")
        columns = [
            [call.read(x) for x in given] if isinstance(param, str) else numbers[param]
            for param, given in zip(params, inputs, strict=True)
        ]
        wide = columns[params.index(names[0])][0].dtype
        held_as = DType.FLOAT16 if xs[0].dtype is DType.FLOAT16 and not call.chip.is_950 else wide
        compute = partial(formula, lambda x: call.round(x, held_as).to(wide)) if is_stepwise else formula
        for out, held, *values in zip(outs, made, *columns, strict=False):
            result = compute(*(each.to(wide) for each in values))
            write_front(call, out, result.to(out.dtype) if is_exact else result, held)

    doc = f"{what}, for each tensor of {'the lists' if names[1:] else 'a list'}.\n\n{NOTES}"
    dtypes = {" ".join([*names, "out"]): takes}
    first = before_nulls(interface, [*(each if isinstance(each, str) else None for each in params), "out"])
    operator(
        signature, source_of(name), dtypes, results=like_first_list, step=step_of(name), doc=doc, before_nulls=first
    )(compose)
