"""The smallest and the largest elements at once, and running extremes. NaN counts as both."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from aclnn.ir.formulas import iota, is_nan, where
from aclnn.ir.graph import Op
from aclnn.level0.moves import reshaped, swapped
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernels,
    operator,
    require_copyable,
    step_failed,
    undefined,
)
from aclnn.ops.binary.elementwise import REAL
from aclnn.ops.failures import failing_as_null
from aclnn.ops.reduction.axes import Axes, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.reduction.extremes import require_elements_along
from aclnn.ops.reduction.routes import copy, require_bf16_kernel, write_made
from aclnn.ops.reduction.sort_routes import Pair
from aclnn.ops.terms import INDICES, LARGEST_INT32, NUMBERS, ByChip, DType, Shape

_CUMMAX = Step("Cummax", Core.AICPU, keeps_format=True)
_CUMMIN = Step("Cummin", ByChip("FLOAT FLOAT16 BF16 INT8 INT32 UINT8"), keeps_format=True)
_OUTS = "out Tensor minOut, out Tensor maxOut"


def _compared_as(x: Operand) -> DType | None:
    return DType.UINT8 if x.dtype is DType.BOOL else None


def _results(x: Operand, dims: Axes = (), keep: bool = False) -> Results:
    return [(x.dtype, reduced_shape(x, dims, keep))] * 2


def _require_outputs(call: Composer, x: Operand, outs: Sequence[Operand]) -> None:
    checks.require_one_dtype(call, REAL, x, *outs)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, *outs)


def _axis_with_elements(dim: int, x: Operand) -> int:
    """CANN finds an empty axis only if it is counted from the front."""
    axis = checks.axis_of("dim", dim, x)
    require_elements_along(x, (axis,) if dim >= 0 else ())
    return axis


def _write_bounds(call: Composer, x: Operand, axes: Axes, shape: Shape, outs: Sequence[Operand]) -> None:
    if x.is_empty:
        return
    if not x.rank:
        for out in outs:
            copy(call, x, out)
        return
    values, dtype = call.read(x, _compared_as(x)), _compared_as(x) or x.dtype
    for out, op, step in zip(outs, (Op.MINIMUM, Op.MAXIMUM), (kernels.REDUCE_MIN, kernels.REDUCE_MAX), strict=True):
        checks.require_result_shape(out, shape)
        made = call.record(step, values, shape=shape)
        call.write(out, values.reduce(op, axes).to(dtype), dtype, made=made)


@operator(
    f"Aminmax(Tensor self, IntArray dim, bool keepDim = false, {_OUTS})",
    "math/aminmax",
    REAL,
    results=lambda x, dims, keep: _results(x, dims, keep) if dims and x.rank else [(x.dtype, x.shape)] * 2,
    step=None,
)
def bounds(call: Composer, x: Operand, dims: Axes, keep: bool, *outs: Operand) -> None:
    """The smallest and the largest elements along `dim`.

    An empty `dim` reduces nothing, so both results are `self`. `aclnnAminmaxAll` reduces all axes.
    """
    _require_outputs(call, x, outs)
    if len(dims) == 1:
        _axis_with_elements(dims[0], x)
    elif x.is_empty:
        raise invalid(f"self is empty, so dim must name one axis, but it is {list(dims)}")
    if not (dims and x.rank):
        return _write_bounds(call, x, (), x.shape, outs)
    known = tuple(takewhile(lambda dim: -x.rank <= dim < x.rank, dims))
    if len(known) < len(dims):
        call.make_contiguous(x)
        fault = f"dim is {list(dims)}, but self has only {x.rank} axes"
        if keep or len({dim % x.rank for dim in known}) < x.rank:
            with failing_as_null():
                raise step_failed(fault)
        for out in outs:  # shape inference reads no further once it has met every axis
            checks.require_result_shape(out, ())
        raise undefined(fault)
    _write_bounds(call, x, reduced_axes("dim", dims, x, may_repeat=True), reduced_shape(x, dims, keep), outs)


@operator(f"AminmaxAll(Tensor self, {_OUTS})", "math/aminmax_all", REAL, results=_results, step=None)
def overall_bounds(call: Composer, x: Operand, *outs: Operand) -> None:
    """The smallest and the largest of all elements.

    If there are none, the outputs are left as they are.
    """
    _require_outputs(call, x, outs)
    _write_bounds(call, x, tuple(range(x.rank)), (), outs)


@operator(
    f"AminmaxDim(Tensor self, int64_t dim, bool keepDim = false, {_OUTS})",
    "math/aminmax_dim",
    REAL,
    results=lambda x, dim, keep: _results(x, (dim,), keep),
    step=None,
)
def bounds_along(call: Composer, x: Operand, dim: int, keep: bool, *outs: Operand) -> None:
    """The smallest and the largest elements along the axis `dim`."""
    _require_outputs(call, x, outs)
    axis = _axis_with_elements(dim, x)
    if not x.rank and dim == 0:
        raise invalid("dim is 0, but must be -1, as self has no axes")
    _write_bounds(call, x, (axis,), reduced_shape(x, (dim,), keep), outs)


def _running_maximum(call: Composer, x: Interim, dim: int, out: Operand, places: Operand) -> Pair:
    return call.record(_CUMMAX, x), call.record_result(places.dtype, x.shape)


def _running_minimum(call: Composer, x: Interim, dim: int, out: Operand, places: Operand) -> Pair:
    if call.chip.is_950:
        if x.dtype.bits == 8:
            x = call.record_cast(x, DType.FLOAT16)
        else:
            require_copyable(x, out)
        return call.record(_CUMMIN, x), call.record_result(places.dtype, x.shape)
    suits_ai_core = _CUMMIN.core(call.chip, x.dtype) is Core.AICORE
    is_turned = dim != 0 and suits_ai_core and not _is_long(x, dim)
    x = swapped(call, x, dim, 0) if is_turned else x
    index = DType.INT64 if _is_long(x, dim) else DType.INT32 if suits_ai_core else places.dtype
    values, order = call.record(_CUMMIN.only_if(index is DType.INT32), x), call.record_result(index, x.shape)
    return (swapped(call, values, dim, 0), swapped(call, order, dim, 0)) if is_turned else (values, order)


def _is_long(x: Interim, dim: int) -> bool:
    return dim >= 0 and x.shape[dim] > LARGEST_INT32


def _running(name: str, op: Op, takes: ByChip, word: str, route: Callable[..., Pair]) -> None:
    @operator(
        f"{name}(Tensor self, int64_t dim, out Tensor valuesOut, out Tensor indicesOut)",
        f"math/{name.lower()}",
        {"self valuesOut": takes, "indicesOut": INDICES},
        results=lambda x, dim: [(x.dtype, x.shape), (DType.INT64, x.shape)],
        step=None,
        doc=f"The {word} element so far along `dim`, and the last index at which it stands.",
    )
    def declared(call: Composer, x: Operand, dim: int, out: Operand, places: Operand) -> None:
        axis = (checks.real_axis_of if op is Op.MAXIMUM else checks.axis_of)("dim", dim, x)
        checks.require_supported(call, takes, x, out)
        checks.require_supported(call, INDICES, places)
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
        for result in (out, places):
            checks.require_shape(result, x.shape)
        if x.is_empty:
            return
        require_bf16_kernel(call, x)
        values = read_with_an_axis(call, x)
        values = values.to(_compared_as(x) or values.dtype)
        held = call.record_cast(call.view(x), _compared_as(x) or x.dtype)
        made_values, made_places = route(call, reshaped(held, values.shape), dim, out, places)
        extremes = values.scan(op, axis).stored()
        is_record = values.equals(extremes) | is_nan(values)
        write_made(call, out, extremes, made_values)
        write_made(call, places, where(is_record, iota(values.shape, axis), 0).scan(Op.MAXIMUM, axis), made_places)


_running("Cummax", Op.MAXIMUM, REAL, "largest", _running_maximum)
_running("Cummin", Op.MINIMUM, ByChip(f"{NUMBERS} BOOL BF16"), "smallest", _running_minimum)
