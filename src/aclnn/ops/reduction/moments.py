"""Variances and standard deviations, alone or with their means."""

import math
from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import sqrt
from aclnn.level0.conversion import cast_value
from aclnn.ops import Composer, Core, Operand, Step, checks, kernels, operator
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction.axes import Axes, length_along, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.reduction.routes import write_made
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Shape

_DEVIATION = Step("ReduceStdV2", Core.AICORE)
_VARIANCE_ABOUT_MEAN = Step("ReduceStdV2Update", Core.AICORE)
_NOTES = (
    "A null or empty `dim` means all axes. The sum of squares is divided by the count less `correction`; where that "
    "leaves nothing, the result is NaN for one element and infinity for more. The chips before the 950 round the mean "
    "to the dtype of `self` first."
)


class _Moments(NamedTuple):
    """What a call asks for."""

    x: Operand
    axes: Axes
    shape: Shape
    correction: int
    is_root: bool
    spread_out: Operand
    mean_out: Operand | None = None

    @property
    def terms(self) -> int:
        return math.prod(length_along(self.x, axis) for axis in self.axes)

    def spread(self, values: Array, mean: Array) -> Array:
        deviations = values - mean.to(DType.FLOAT)
        variance = (deviations * deviations).sum(self.axes) / max(self.terms - self.correction, 0)
        return sqrt(variance) if self.is_root else variance

    def fill_spread(self, call: Composer) -> None:
        fill(call, self.spread_out, math.nan if self.terms == 1 else math.inf)


def _write_in_one_kernel(call: Composer, asked: _Moments) -> None:
    values, dtype = read_with_an_axis(call, asked.x), asked.x.dtype
    mean, step = values.mean(asked.axes), _DEVIATION if asked.is_root else kernels.REDUCE_VAR
    made = call.record(step, values, shape=asked.shape), call.record_result(dtype, asked.shape)
    write_made(call, asked.spread_out, asked.spread(values, mean), made[0])
    if asked.mean_out:
        write_made(call, asked.mean_out, mean, made[1])


def _write_about_mean(call: Composer, asked: _Moments, keep: bool) -> None:
    x, values = asked.x, read_with_an_axis(call, asked.x)
    call.reformat(values)
    has_kernel = bool(x.rank) or (asked.is_root and not asked.mean_out)  # only aclnnStd gives a lone element an axis
    mean = values.mean(asked.axes)
    held = (
        call.record(kernels.REDUCE_MEAN, values, shape=asked.shape) if has_kernel else call.record_cast(values, x.dtype)
    )
    mean = call.round(mean, x.dtype) if has_kernel else mean
    if out := asked.mean_out:
        cast = Array(cast_value(mean.to(x.dtype).node, out.dtype, call.chip))
        write_made(call, out, cast, call.record_cast(held, out.dtype))
    if asked.terms <= asked.correction:
        return asked.fill_spread(call)
    if asked.mean_out and not (asked.is_root or keep) and has_kernel:
        held = call.record(kernels.REDUCE_MEAN, values, shape=asked.shape)
    if has_kernel:
        held = call.record(kernels.EXPAND, held, shape=x.shape)
    made = call.record(
        kernels.REDUCE_STD_WITH_MEAN if asked.is_root else _VARIANCE_ABOUT_MEAN, values, held, shape=asked.shape
    )
    write_made(call, asked.spread_out, call.round(asked.spread(values, mean), x.dtype), made)


def _declare(name: str, stem: str, out_names: str, takes: ByChip, what: str) -> None:
    is_root, listed = name.startswith("Std"), ", ".join(f"out Tensor {each}" for each in out_names.split())

    @operator(
        f"{name}(Tensor self, IntArray? dim, int64_t correction = 1, bool keepdim = false, {listed})",
        f"math/{stem}",
        takes,
        results=lambda x, dims, _, keep: [(x.dtype, reduced_shape(x, dims or (), keep))] * len(out_names.split()),
        step=None,
        doc=f"The {what} along `dim`.\n\n{_NOTES}",
    )
    def declared(call: Composer, x: Operand, dims: Axes | None, correction: int, keep: bool, *outs: Operand) -> None:
        checks.require_supported(call, takes, x, *outs)
        if name == "StdMeanCorrection" and not call.chip.is_950:
            checks.require_one_dtype(call, takes, x, *outs)
        axes, shape = reduced_axes("dim", dims or (), x), reduced_shape(x, dims or (), keep)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, *outs)
        for out in outs if dims or not is_root else ():
            checks.require_shape(out, shape)
        asked = _Moments(x, axes, shape, correction, is_root, *outs)
        if x.is_empty:
            for out in outs:
                fill(call, out, math.nan)
        elif asked.terms <= correction and not asked.mean_out:
            asked.fill_spread(call)
        elif call.chip.is_950:
            _write_in_one_kernel(call, asked)
        else:
            _write_about_mean(call, asked, keep)


_declare("Std", "std", "out", SHORT_FLOATS, "standard deviation")
_declare("StdMeanCorrection", "std_mean_correction", "stdOut meanOut", SHORT_FLOATS, "standard deviation and the mean")
_declare("VarCorrection", "var", "out", SHORT_FLOATS, "variance")
_declare("VarMean", "var_mean", "varOut meanOut", ByChip("FLOAT FLOAT16", on_950="BF16"), "variance and the mean")
