"""aclnnFastLayerNorm."""

from aclnn.ir.array import full
from aclnn.ir.formulas import sqrt
from aclnn.ops import Composer, Operand, Step, checks, operator, require_copyable, step_failed
from aclnn.ops.norm.gradients import require_float_or_like
from aclnn.ops.norm.rows import LAYER_NORM_PARAMS, fill_for_empty_rows, require_row, standardised, statistic_shape
from aclnn.ops.terms import ByChip, DType, Shape
from aclnn.ops.training import present

_PASSED = ByChip("FLOAT FLOAT16 BF16")
_KERNELS = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")


@operator(
    f"FastLayerNorm({LAYER_NORM_PARAMS})",
    "nn/layer_norm",
    _KERNELS,
    results=lambda x, row, *others: [(x.dtype, x.shape), *[(DType.FLOAT, statistic_shape(x, len(row)))] * 2],
    step=None,
)
def fast_layer_norm(
    call: Composer,
    x: Operand,
    row: Shape,
    weight: Operand | None,
    bias: Operand | None,
    epsilon: float,
    out: Operand,
    mean_out: Operand | None,
    rstd_out: Operand | None,
) -> None:
    """LayerNorm, always by the kernel that gives its statistics as FLOAT."""
    learned = present(weight, bias)
    checks.require_supported(call, _PASSED, *present(x, out, mean_out, rstd_out))
    require_float_or_like(x, *learned)
    checks.require_rank_at_most(call, checks.MOST_AXES, *present(x, mean_out, rstd_out))
    require_row(x, row)
    for each in learned:
        checks.require_same_dtype(each, learned[0].name, learned[0].dtype)
        checks.require_shape(each, row)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return fill_for_empty_rows(call, mean_out, rstd_out) if 0 in row else None
    if x.dtype not in _KERNELS[call.chip]:
        raise step_failed(f"{call.chip.name} has no LayerNormV4 kernel for the dtype of input")
    weights, biases = (
        call.read(given) if given else call.step(Step("Fill"), full(row, value, [*learned, x][0].dtype)).to(DType.FLOAT)
        for given, value in ((weight, 1), (bias, 0))
    )
    values, mean, variance = standardised(call.read(x), len(row), epsilon)
    result = call.step(Step("LayerNormV4"), values * weights + biases, x.dtype)
    require_copyable(result, out)
    call.write(out, result)
    for saved, statistic in ((mean_out, mean), (rstd_out, 1 / sqrt(variance + epsilon))):
        if saved:
            checks.require_result_shape(saved, statistic.shape, step_failed)
            call.write(saved, statistic, DType.FLOAT)
