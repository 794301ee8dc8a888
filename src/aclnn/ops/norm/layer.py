"""aclnnLayerNorm, aclnnLayerNormWithImplMode and aclnnFastLayerNorm."""

import math
from functools import partial
from typing import Any, NamedTuple

from aclnn.ir.formulas import sqrt
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, kernels, operator, require_copyable
from aclnn.ops.failures import fails_unnoticed
from aclnn.ops.norm.common import deliver, require_float_or_like
from aclnn.ops.norm.rows import fill_for_empty_rows, standardised, statistic_shape
from aclnn.ops.terms import SHORT_FLOATS, ByChip, Chip, DType, Family, Shape, log_name
from aclnn.ops.training import present

_PARAMS = (
    "Tensor input, IntArray normalizedShape, Tensor? weightOptional, Tensor? biasOptional, double eps = 1e-5, "
    "out Tensor out, out Tensor? meanOutOptional, out Tensor? rstdOutOptional"
)
_HIGH_PRECISION, _HIGH_PERFORMANCE, _KEEP_FLOAT16 = range(3)
_V3, _V4 = Step("LayerNormV3", Core.AICORE), Step("LayerNormV4", Core.AICORE)
_ANY_FLOAT = ByChip("FLOAT FLOAT16 BF16")
_V4_KERNELS = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT16")


class Arguments(NamedTuple):
    x: Operand
    row: Shape
    weight: Operand | None
    bias: Operand | None
    epsilon: float
    out: Operand
    mean_out: Operand | None
    rstd_out: Operand | None
    mode: int = _HIGH_PRECISION

    @property
    def learned(self) -> list[Operand]:
        return present(self.weight, self.bias)

    @property
    def learned_dtype(self) -> DType:
        return (self.weight or self.bias or self.x).dtype

    @property
    def statistics(self) -> list[Operand]:
        return present(self.mean_out, self.rstd_out)

    @property
    def statistic_shape(self) -> Shape:
        return statistic_shape(self.x, len(self.row))


def _results(x: Operand, row: Shape, *others: object, statistics: DType | None = None) -> Results:
    return [(x.dtype, x.shape), *[(statistics or x.dtype, statistic_shape(x, len(row)))] * 2]


def _layer_norm(call: Composer, *arguments: Any) -> None:
    given = Arguments(*arguments)
    _check(call, SHORT_FLOATS, given)
    if call.chip.is_950:  # the other chips notice only when they come to copy the statistics
        for each in given.statistics:
            checks.require_shape(each, given.statistics[0].shape)
            checks.require_shape(each, each.shape if each.is_empty else given.statistic_shape)
    _check_mode(given.mode, [given.x, *given.learned])
    if 0 in given.statistic_shape:
        return
    if given.x.is_empty:
        return fill_for_empty_rows(call, given.mean_out, given.rstd_out)
    is_v4 = _suits_v4(call.chip, given.x.dtype, given.learned_dtype, math.prod(given.row))
    _normalise(call, given, _V4 if is_v4 else _V3, fills=not call.chip.is_950)


@operator(
    f"FastLayerNorm({_PARAMS})",
    "nn/layer_norm",
    _V4_KERNELS,
    results=partial(_results, statistics=DType.FLOAT),
    step=None,
)
def fast_layer_norm(call: Composer, *arguments: Any) -> None:
    """LayerNorm, always by the kernel that gives its statistics as FLOAT.

    The 310B and the 910A lack that kernel, and the 310P has it only for FLOAT16 rows of fewer than 64 elements that
    are no multiple of 16. Phase 1 passes all the same, which `aclnn check` reports.
    """
    given = Arguments(*arguments)
    x, length = given.x, math.prod(given.row)
    _check(call, _ANY_FLOAT, given)
    if x.is_empty:
        return None if length else fill_for_empty_rows(call, given.mean_out, given.rstd_out)
    require_copyable(call.view(x), given.out)
    if x.dtype not in _V4_KERNELS[call.chip] or (call.chip.is_before_a2 and not _is_short_and_ragged(x.dtype, length)):
        fails_unnoticed(call, f"{call.chip.name} has no LayerNormV4 kernel for rows of {length} {log_name(x.dtype)}")
    return _normalise(call, given, _V4, fills=True)


def _normalise(call: Composer, given: Arguments, step: Step, *, fills: bool) -> None:
    """With `fills`, the kernel is given ones for a weight that is null, and zeros for a bias."""
    x = call.read(given.x)
    values, mean, variance = standardised(x, len(given.row), given.epsilon)
    learned = [
        call.read(each) if each else call.record(kernels.FILL, dtype=given.learned_dtype, shape=given.row)
        for each in (given.weight, given.bias)
        if each or fills
    ]
    values = values * call.read(given.weight) if given.weight else values
    values = values + call.read(given.bias) if given.bias else values
    result = call.record(step, x, *learned)
    dtype = DType.FLOAT if step is _V4 else given.learned_dtype
    means, scales = (call.record_result(dtype, given.statistic_shape) for _ in range(2))
    deliver(call, given.out, values, result)
    deliver(call, given.mean_out, mean, means)
    deliver(call, given.rstd_out, 1 / sqrt(variance + given.epsilon), scales)


def _is_short_and_ragged(dtype: DType, length: int) -> bool:
    return length < 64 and length * dtype.bits % 256 != 0


def _suits_v4(chip: Chip, dtype: DType, learned_dtype: DType, length: int) -> bool:
    """The kernel that gives its statistics as FLOAT. The other gives them in the weight's dtype."""
    if chip.family is Family.ASCEND310P:
        return dtype is DType.FLOAT16 and length in (20, 40)
    if chip.is_a2_or_a3:
        return _is_short_and_ragged(dtype, length) or (dtype is learned_dtype is DType.BF16 and length in (1024, 4096))
    return chip.is_950


def _check(call: Composer, takes: ByChip, given: Arguments) -> None:
    x, row = given.x, given.row
    checks.require_supported(call, takes, x, *given.learned, given.out, *given.statistics)
    require_float_or_like(x, *given.learned)
    for each in given.learned:
        checks.require_same_dtype(each, given.learned[0].name, given.learned_dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, *given.statistics)
    if not row or row != x.shape[-len(row) :]:
        raise invalid(f"normalizedShape is {list(row)}, but must be one or more last sizes of input, {list(x.shape)}")
    for each in given.learned:
        checks.require_shape(each, row)
    checks.require_shape(given.out, x.shape)


def _check_mode(mode: int, inputs: list[Operand]) -> None:
    if mode not in (_HIGH_PRECISION, _HIGH_PERFORMANCE, _KEEP_FLOAT16):
        raise invalid(f"implMode is {mode}, but must be 0, 1 or 2")
    if mode == _KEEP_FLOAT16:
        for x in inputs:
            checks.require_same_dtype(x, "the dtype of implMode 2", DType.FLOAT16)


_declare = partial(operator, source="nn/layer_norm", takes=SHORT_FLOATS, results=_results, step=None)
_declare(
    f"LayerNorm({_PARAMS})",
    doc="Brings the last axes, those of `normalizedShape`, to mean 0 and variance 1, and applies a weight and a bias."
    "\n\nFor most lengths of a row, the chips before the 950 round the statistics to the weight's dtype first.",
)(_layer_norm)
_declare(
    f"LayerNormWithImplMode({_PARAMS}, int implMode = 0)",
    doc="LayerNorm, with leave for a card to trade precision for speed.\n\n"
    "`implMode` is checked as on a card, but all three modes are computed in FLOAT here.",
)(_layer_norm)
