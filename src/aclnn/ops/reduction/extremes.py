"""The largest and the smallest elements, and their places. NaN counts as both."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, is_nan, where
from aclnn.ir.graph import Op
from aclnn.level0.moves import require_label_fits
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    promotion,
    step_failed,
    undefined,
)
from aclnn.ops.failures import failing_as_null
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction.axes import Axes, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.reduction.routes import copy
from aclnn.ops.terms import INDICES, NUMBERS, ByChip, DType, Family, is_integer, log_name

_ORDERED = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
_FOR_ARG_MAX = ByChip(NUMBERS, from_a2="BF16", on_310b="BF16", on_950="UINT16")
_FOR_ARG_MIN = ByChip(NUMBERS, from_a2="BF16", on_310b="BF16")
_WITH_PLACES = ByChip("FLOAT FLOAT16 INT64 BOOL", from_a2="BF16", on_950="INT32")
_ARG_MIN = Step("ArgMin", ByChip("FLOAT FLOAT16", from_a2="BF16 INT64", on_310b="INT64", on_910="INT64"))


def require_elements_along(x: Operand, axes: Axes) -> None:
    for axis in axes:
        if x.rank and x.shape[axis] == 0:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but axis {axis}, which is reduced, must not be empty")


def _compared_as(x: Operand) -> DType:
    return DType.FLOAT if x.dtype is DType.BOOL else x.dtype


def _write_extreme(call: Composer, out: Operand, extreme: Array, dtype: DType) -> None:
    """It is one of the elements, so narrowing it again rounds nothing, and no chip saturates it."""
    call.write(out, extreme.to(dtype), dtype)


def first_place(values: Array, extreme: Array, axis: int) -> Array:
    length = values.shape[axis]
    is_extreme = values.equals(extreme)
    if promotion.is_floating(values.dtype):
        is_extreme |= is_nan(values)
    places = iota(values.shape, axis).to(DType.INT32 if length < 2**31 else DType.INT64)  # twice as many to a vector
    return where(is_extreme, places, length).min(axis)


def _place_dtype(call: Composer, step: Step, dtype: DType, out: Operand) -> DType:
    """What the kernel gives for elements of `dtype`. Before the 950, a Cast turns that into any dtype."""
    if not call.chip.is_950:
        return DType.INT32
    if out.dtype not in INDICES[call.chip] and step.core(call.chip, dtype) is Core.AICORE:
        raise kernel_refused(f"{out.name} is {log_name(out.dtype)}; {call.chip.name} gives DT_INT32 or DT_INT64")
    return out.dtype


def _declare(name: str, op: Op, word: str, fold: Step, fold_with_place: Step) -> None:
    @operator(
        f"{name}(Tensor self, out Tensor out)",
        f"math/{name.lower()}",
        _ORDERED,
        results=lambda x: [(x.dtype, ())],
        step=fold,
        doc=f"The {word} of all elements.\n\nIf there are none, `out` is left as it is.",
    )
    def overall(call: Composer, x: Operand, out: Operand) -> None:
        checks.require_supported(call, _ORDERED, x, out)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
        if not (x.is_empty or out.is_empty):
            values = call.read(x, _compared_as(x))
            checks.require_result_shape(out, ())
            _write_extreme(call, out, values.reduce(op, range(x.rank)), _compared_as(x))

    @operator(
        f"A{name.lower()}(Tensor self, IntArray dim = [], bool keepDim = false, out Tensor out)",
        f"math/a{name.lower()}",
        _ORDERED,
        results=lambda x, dims, keep: [(x.dtype, reduced_shape(x, dims, keep))],
        step=None,
        doc=f"The {word} elements along `dim`, or of all if that is empty.",
    )
    def along_axes(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
        checks.require_one_dtype(call, _ORDERED, x, out)
        axes = reduced_axes("dim", dims, x)
        require_elements_along(x, axes if dims else ())
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
        checks.require_shape(out, reduced_shape(x, dims, keep))
        if not x.rank:
            copy(call, x, out)
        elif not x.is_empty:
            dtype = _compared_as(x)
            call.write(out, call.step(fold, call.read(x, dtype).reduce(op, axes).to(dtype)), dtype)

    @operator(
        f"{name}Dim(Tensor self, int64_t dim, bool keepdim = false, out Tensor out, out Tensor indices)",
        f"math/{name.lower()}_dim",
        {"self out": _WITH_PLACES, "indices": INDICES},
        results=lambda x, dim, keep: [(dtype, reduced_shape(x, [dim], keep)) for dtype in (x.dtype, DType.INT64)],
        step=None,
        doc=f"The {word} element along `dim`, and the index at which it first stands.\n\n"
        "The 310B and 310P round INT64 elements to FLOAT first.",
    )
    def with_place(call: Composer, x: Operand, dim: int, keep: bool, out: Operand, indices: Operand) -> None:
        checks.require_one_dtype(call, _WITH_PLACES, x, out)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out, indices)
        axis = checks.axis_of("dim", dim, x)
        if x.is_empty:
            return
        lacks_kernel = x.dtype is DType.INT64 and call.chip.family in (Family.ASCEND310B, Family.ASCEND310P)
        dtype = DType.FLOAT if lacks_kernel else _compared_as(x)
        with failing_as_null():
            values = read_with_an_axis(call, x, dtype)
            index = _place_dtype(call, fold_with_place, dtype, indices)
            for result in (indices, out):
                checks.require_result_shape(result, reduced_shape(x, [dim], keep))
            extreme = values.reduce(op, axis)
            call.write(indices, call.step(fold_with_place, first_place(values, extreme, axis), index), index)
            _write_extreme(call, out, extreme, dtype)


_declare("Max", Op.MAXIMUM, "largest", kernels.REDUCE_MAX, kernels.ARG_MAX_WITH_VALUE)
_declare("Min", Op.MINIMUM, "smallest", kernels.REDUCE_MIN, kernels.ARG_MIN_WITH_VALUE)


@operator(
    "ArgMax(Tensor self, int64_t dim, bool keepdim = false, out Tensor out)",
    "math/argmax",
    {"self": _FOR_ARG_MAX, "out": INDICES},
    results=lambda x, dim, keep: [(DType.INT64, reduced_shape(x, [dim], keep))],
    step=kernels.ARG_MAX,
)
def arg_max(call: Composer, x: Operand, dim: int, keep: bool, out: Operand) -> None:
    """The index of the first largest element along `dim`, or of the first NaN."""
    checks.require_supported(call, _FOR_ARG_MAX, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    axis = checks.axis_of("dim", dim, x)
    if x.is_empty or out.is_empty:
        return
    values, index = read_with_an_axis(call, x), _place_dtype(call, kernels.ARG_MAX, x.dtype, out)
    checks.require_result_shape(out, reduced_shape(x, [dim], keep))
    if index not in INDICES[call.chip]:
        raise undefined(f"out is {log_name(index)}, which is no dtype of indices")
    call.write(out, first_place(values, values.max(axis), axis), index)


@operator(
    "ArgMin(Tensor self, int64_t dim, bool keepdim = false, out Tensor out)",
    "math/argmin",
    {"self": _FOR_ARG_MIN, "out": INDICES},
    results=arg_max.results,
    step=None,
)
def arg_min(call: Composer, x: Operand, dim: int, keep: bool, out: Operand) -> None:
    """The index of the first smallest element along `dim`, or of the first NaN."""
    axis = checks.axis_of("dim", dim, x)
    checks.require_supported(call, _FOR_ARG_MIN, x)
    checks.require_supported(call, INDICES, out)
    checks.require_plain_format(x, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    require_elements_along(x, (axis,))
    if x.is_empty:
        return
    if not x.rank:
        checks.require_result_shape(out, (), step_failed)
        return fill(call, out, 0)
    values, shape = call.read(x), reduced_shape(x, [dim], keep)
    held = call.record_cast(values, DType.INT64 if is_integer(x.dtype) else x.dtype)  # which changes no order
    checks.require_result_shape(out, shape)
    require_label_fits(out, shape)
    index = DType.INT32 if call.chip.family is Family.ASCEND310P else out.dtype
    call.write(out, call.step(_ARG_MIN, first_place(values, values.min(axis), axis), index, by=held.dtype), index)
