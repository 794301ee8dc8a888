"""The smallest and the largest elements at once, and running extremes. NaN counts as both."""

from aclnn.ir.formulas import iota, is_nan, where
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, require_copyable, step_failed
from aclnn.ops.binary.elementwise import REAL
from aclnn.ops.reduction.axes import Axes, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.reduction.extremes import require_elements_along
from aclnn.ops.terms import INDICES, NUMBERS, ByChip, DType

_OUTS = "out Tensor minOut, out Tensor maxOut"


def _compared_as(x: Operand) -> DType | None:
    return DType.UINT8 if x.dtype is DType.BOOL else None


def _results(x: Operand, dims: Axes = (), keep: bool = False) -> Results:
    return [(x.dtype, reduced_shape(x, dims, keep))] * 2


def _write_bounds(call: Composer, x: Operand, dims: Axes, keep: bool, smallest: Operand, largest: Operand) -> None:
    checks.require_one_dtype(call, REAL, x, smallest, largest)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, smallest, largest)
    axes = reduced_axes("dim", dims, x, may_repeat=True)
    require_elements_along(x, axes if dims else ())
    if x.is_empty:
        return
    values = read_with_an_axis(call, x, _compared_as(x))
    for out, op, name in ((smallest, Op.MINIMUM, "ReduceMin"), (largest, Op.MAXIMUM, "ReduceMax")):
        checks.require_result_shape(out, reduced_shape(x, dims, keep), invalid if x.rank else step_failed)
        dtype = _compared_as(x) or x.dtype
        call.write(out, call.step(Step(name), values.reduce(op, axes).to(dtype)), dtype)


@operator(
    f"Aminmax(Tensor self, IntArray dim = [], bool keepDim = false, {_OUTS})",
    "math/aminmax",
    REAL,
    results=_results,
    step=None,
)
def bounds(call: Composer, x: Operand, dims: Axes, keep: bool, *outs: Operand) -> None:
    """The smallest and the largest elements along `dim`, or of all if that is empty."""
    if x.is_empty and len(dims) != 1:
        raise invalid(f"self is empty, so dim must name one axis, but it is {list(dims)}")
    _write_bounds(call, x, dims, keep, *outs)


@operator(f"AminmaxAll(Tensor self, {_OUTS})", "math/aminmax_all", REAL, results=_results, step=None)
def overall_bounds(call: Composer, x: Operand, *outs: Operand) -> None:
    """The smallest and the largest of all elements.

    If there are none, the outputs are left as they are.
    """
    _write_bounds(call, x, (), False, *outs)


@operator(
    f"AminmaxDim(Tensor self, int64_t dim, bool keepDim = false, {_OUTS})",
    "math/aminmax_dim",
    REAL,
    results=lambda x, dim, keep: _results(x, (dim,), keep),
    step=None,
)
def bounds_along(call: Composer, x: Operand, dim: int, keep: bool, *outs: Operand) -> None:
    """The smallest and the largest elements along the axis `dim`."""
    _write_bounds(call, x, (dim,), keep, *outs)


def _running(name: str, op: Op, takes: ByChip, word: str) -> None:
    @operator(
        f"{name}(Tensor self, int64_t dim, out Tensor valuesOut, out Tensor indicesOut)",
        f"math/{name.lower()}",
        {"self valuesOut": takes, "indicesOut": INDICES},
        results=lambda x, dim: [(x.dtype, x.shape), (DType.INT64, x.shape)],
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
        if x.dtype is DType.BF16 and call.chip.is_before_a2:
            raise step_failed(f"self is DT_BFLOAT16, for which {call.chip.name} has no kernel")
        if call.chip.is_950 and op is Op.MINIMUM and x.dtype not in (DType.INT8, DType.UINT8, DType.BOOL):
            require_copyable(call.view(x), out)
        values, dtype = read_with_an_axis(call, x, _compared_as(x)), _compared_as(x) or x.dtype
        extremes = values.scan(op, axis).stored()
        is_record = values.equals(extremes) | is_nan(values)
        call.write(places, where(is_record, iota(values.shape, axis), 0).scan(Op.MAXIMUM, axis))
        call.write(out, extremes.to(dtype), dtype)


_running("Cummax", Op.MAXIMUM, REAL, "largest")
_running("Cummin", Op.MINIMUM, ByChip(f"{NUMBERS} BOOL BF16"), "smallest")
