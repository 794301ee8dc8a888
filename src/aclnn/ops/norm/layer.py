"""aclnnLayerNorm and aclnnLayerNormWithImplMode."""

import math
from functools import partial

from aclnn.ir.array import full
from aclnn.ir.formulas import sqrt
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, step_failed
from aclnn.ops.norm.rows import LAYER_NORM_PARAMS, fill_for_empty_rows, require_row, standardised, statistic_shape
from aclnn.ops.terms import SHORT_FLOATS, Chip, DType, Family, Shape
from aclnn.ops.training import present

_HIGH_PRECISION, _HIGH_PERFORMANCE, _KEEP_FLOAT16 = range(3)


def _results(x: Operand, row: Shape, *others: object) -> Results:
    return [(x.dtype, x.shape), *[(x.dtype, statistic_shape(x, len(row)))] * 2]


def _layer_norm(
    call: Composer,
    x: Operand,
    row: Shape,
    weight: Operand | None,
    bias: Operand | None,
    epsilon: float,
    out: Operand,
    mean_out: Operand | None,
    rstd_out: Operand | None,
    mode: int = _HIGH_PRECISION,
) -> None:
    learned, statistics = present(weight, bias), present(mean_out, rstd_out)
    _check_dtypes(call, x, learned, [out, *statistics])
    _check_shapes(call, x, row, learned, out, statistics)
    _check_mode(mode, [x, *learned])
    shape = statistic_shape(x, len(row))
    if 0 in shape:
        return
    if x.is_empty:
        return fill_for_empty_rows(call, mean_out, rstd_out)
    learned_dtype = learned[0].dtype if learned else x.dtype
    for given, value in ((weight, 1), (bias, 0)):
        if not (given or call.chip.is_950):
            call.step(Step("Fill"), full(row, value, learned_dtype))
    values, mean, variance = standardised(call.read(x), len(row), epsilon)
    values = values * call.read(weight) if weight else values
    values = values + call.read(bias) if bias else values
    is_v4 = _suits_v4(call.chip, x.dtype, learned_dtype, math.prod(row))
    call.write(out, call.step(Step("LayerNormV4" if is_v4 else "LayerNormV3"), values, x.dtype), x.dtype)
    for statistic, result in ((mean_out, mean), (rstd_out, 1 / sqrt(variance + epsilon))):
        if statistic:
            checks.require_result_shape(statistic, shape, step_failed)
            call.write(statistic, result, DType.FLOAT if is_v4 else learned_dtype)


def _suits_v4(chip: Chip, dtype: DType, learned_dtype: DType, length: int) -> bool:
    """The kernel that gives its statistics as FLOAT. The other gives them in the weight's dtype."""
    if chip.family is Family.ASCEND310P:
        return dtype is DType.FLOAT16 and length in (20, 40)
    if chip.family in (Family.A2, Family.A3):
        is_short_and_ragged = length < 64 and length * dtype.bits % 256 != 0
        return is_short_and_ragged or (dtype is learned_dtype is DType.BF16 and length in (1024, 4096))
    return chip.is_950


def _check_dtypes(call: Composer, x: Operand, learned: list[Operand], outputs: list[Operand]) -> None:
    checks.require_supported(call, SHORT_FLOATS, x, *learned, *outputs)
    for each in learned:
        if each.dtype is not DType.FLOAT:
            checks.require_same_dtype(each, "input", x.dtype)
        checks.require_same_dtype(each, learned[0].name, learned[0].dtype)


def _check_shapes(
    call: Composer, x: Operand, row: Shape, learned: list[Operand], out: Operand, statistics: list[Operand]
) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, x, *statistics)
    require_row(x, row)
    for each in learned:
        checks.require_shape(each, row)
    checks.require_shape(out, x.shape)
    if call.chip.is_950:  # the other chips notice only when they come to copy the statistics
        for each in statistics:
            checks.require_shape(each, statistics[0].shape if each.is_empty else statistic_shape(x, len(row)))


def _check_mode(mode: int, inputs: list[Operand]) -> None:
    if mode not in (_HIGH_PRECISION, _HIGH_PERFORMANCE, _KEEP_FLOAT16):
        raise invalid(f"implMode is {mode}, but must be 0, 1 or 2")
    if mode == _KEEP_FLOAT16:
        for x in inputs:
            checks.require_same_dtype(x, "the dtype of implMode 2", DType.FLOAT16)


_declare = partial(operator, source="nn/layer_norm", takes=SHORT_FLOATS, results=_results, step=None)
_declare(
    f"LayerNorm({LAYER_NORM_PARAMS})",
    doc="Brings the last axes, those of `normalizedShape`, to mean 0 and variance 1, and applies a weight and a bias."
    "\n\nFor most lengths of a row, the chips before the 950 round the statistics to the weight's dtype first.",
)(_layer_norm)
_declare(
    f"LayerNormWithImplMode({LAYER_NORM_PARAMS}, int implMode = 0)",
    doc="LayerNorm, with leave for a card to trade precision for speed.\n\n"
    "`implMode` is checked as on a card, but all three modes are computed in FLOAT here.",
)(_layer_norm)
