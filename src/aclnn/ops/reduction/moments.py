"""Variances and standard deviations, alone or with their means."""

import math
from collections.abc import Sequence

from aclnn.ir.formulas import sqrt
from aclnn.ops import Composer, Operand, Step, checks, operator, step_failed
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType

_NOTES = (
    "A null or empty `dim` means all axes. The sum of squares is divided by the count less `correction`; where that "
    "leaves nothing, the result is NaN for one element and infinity for more. The chips before the 950 round the mean "
    "to the dtype of `self` first."
)


def _write_moments(
    call: Composer, x: Operand, axes: Axes, correction: int, outs: Sequence[Operand], *, is_root: bool
) -> None:
    spread_out, *mean_outs = outs
    count = math.prod((x.shape or (1,))[axis] for axis in axes)
    is_filled = count <= correction and not (mean_outs and call.chip.is_950)
    if is_filled:
        fill(call, spread_out, math.nan if count == 1 else math.inf)
        if not mean_outs:
            return
    values = read_with_an_axis(call, x)
    mean = values.mean(axes)
    if not call.chip.is_950:
        mean = call.step(Step("ReduceMean"), mean, x.dtype)
    if not is_filled:
        deviations = values - mean.to(DType.FLOAT)
        variance = (deviations * deviations).sum(axes) / max(count - correction, 0)
        names = ("ReduceVar", "ReduceStdV2") if call.chip.is_950 else ("ReduceStdV2Update", "ReduceStdWithMean")
        spread = call.step(Step(names[is_root]), sqrt(variance) if is_root else variance, x.dtype)
        call.write(spread_out, spread, x.dtype)
    for out in mean_outs:
        call.write(out, mean, x.dtype)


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
        for out in outs:
            if dims or not is_root:
                checks.require_shape(out, shape)
            if x.is_empty:
                fill(call, out, math.nan)
            else:
                checks.require_result_shape(out, shape, step_failed)
        if not x.is_empty:
            _write_moments(call, x, axes, correction, outs, is_root=is_root)


_declare("Std", "std", "out", SHORT_FLOATS, "standard deviation")
_declare("StdMeanCorrection", "std_mean_correction", "stdOut meanOut", SHORT_FLOATS, "standard deviation and the mean")
_declare("VarCorrection", "var", "out", SHORT_FLOATS, "variance")
_declare("VarMean", "var_mean", "varOut meanOut", ByChip("FLOAT FLOAT16", on_950="BF16"), "variance and the mean")
