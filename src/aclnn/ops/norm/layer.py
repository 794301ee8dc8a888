"""aclnnLayerNorm and aclnnLayerNormWithImplMode."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.status import invalid
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, int_array, operator, optional, output, tensor
from aclnn.ops.norm.rows import standardised, statistic_shape
from aclnn.ops.reduction.axes import fill

_VALUES = ByChip("FLOAT FLOAT16", from_a2="BF16")

_HIGH_PRECISION, _HIGH_PERFORMANCE, _KEEP_FLOAT16 = range(3)

_PARAMS = (
    tensor("input", _VALUES),
    int_array("normalizedShape"),
    optional(tensor("weightOptional", _VALUES)),
    optional(tensor("biasOptional", _VALUES)),
    attribute("double eps"),
    output("out", _VALUES),
    optional(output("meanOutOptional", _VALUES)),
    optional(output("rstdOutOptional", _VALUES)),
)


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
    learned, statistics = list(filter(None, (weight, bias))), list(filter(None, (mean_out, rstd_out)))
    _check_dtypes(call, x, learned, [out, *statistics])
    _check_shapes(call, x, row, learned, out, statistics)
    _check_mode(mode, [x, *learned])
    shape = statistic_shape(x, len(row))
    if 0 in shape:
        return
    if x.is_empty:
        for statistic, value in ((mean_out, 0), (rstd_out, math.nan)):
            if statistic:
                fill(call, statistic, value)
        return
    values, mean, rstd = standardised(call.read(x), len(row), epsilon)
    values = values * call.read(weight) if weight else values
    call.write(out, values + call.read(bias) if bias else values, x.dtype)
    for statistic, result in ((mean_out, mean), (rstd_out, rstd)):
        if statistic:
            checks.require_result_shape(statistic, shape, step_failed)
            call.write(statistic, result, DType.FLOAT)


def _check_dtypes(call: Composer, x: Operand, learned: list[Operand], outputs: list[Operand]) -> None:
    checks.require_supported(call, _VALUES, x, *learned, *outputs)
    for each in learned:
        if each.dtype is not DType.FLOAT:
            checks.require_same_dtype(each, "input", x.dtype)
        checks.require_same_dtype(each, learned[0].name, learned[0].dtype)


def _check_shapes(
    call: Composer, x: Operand, row: Shape, learned: list[Operand], out: Operand, statistics: list[Operand]
) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, x, *statistics)
    if not row or row != x.shape[-len(row) :]:
        raise invalid(f"normalizedShape is {list(row)}, but must be one or more last sizes of input, {list(x.shape)}")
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


operator(
    "LayerNorm",
    *_PARAMS,
    header="aclnn_layer_norm.h",
    library="nn",
    results=_results,
    doc="Brings the last axes, those of `normalizedShape`, to mean 0 and variance 1, and applies a weight and a bias.",
)(_layer_norm)

operator(
    "LayerNormWithImplMode",
    *_PARAMS,
    attribute("int implMode"),
    header="aclnn_layer_norm.h",
    library="nn",
    results=_results,
    doc="LayerNorm, with leave for a card to trade precision for speed.\n\n"
    "`implMode` is checked as on a card, but all three modes are computed in FLOAT here.",
)(_layer_norm)
