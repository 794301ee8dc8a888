"""aclnnWeightQuantPreprocess, which lays an MX weight out for the 950's products of 8-bit floats by 4-bit ones."""

from typing import Any

from aclnn.level0.private_formats import layout_of
from aclnn.ops import AclnnError, Composer, Operand, Results, Status, checks, invalid, operator
from aclnn.ops.matmul.layouts import TRANS_DATA, is_transposed, swapped
from aclnn.ops.quant.blocks import block_count
from aclnn.ops.quant.contracts import require_like, require_output
from aclnn.ops.quant.scaling import MICRO_GROUP
from aclnn.ops.rules import require_absent, require_among, require_dtypes, require_shapes
from aclnn.ops.terms import ByChip, Format, describe_view

_NIBBLES, _STRIPS = ByChip("", on_950="FLOAT4_E2M1"), Format.FRACTAL_NZ_C0_32


def _results(*arguments: Any) -> Results:
    return [x and (x.dtype, x.shape) for x in arguments[:4]]


@operator(
    """WeightQuantPreprocess(Tensor weight, Tensor weightScale, Tensor? weightOffsetOptional, Tensor? biasOptional,
    DataType xDtype, DataType xScaleDtype, int64_t kGroupSize = 32, out Tensor outWeight, out Tensor outWeightScale,
    out Tensor? outWeightOffsetOptional, out Tensor? outBiasOptional)""",
    "math/weight_quant_preprocess",
    {"weight outWeight": _NIBBLES},
    results=_results,
    step=TRANS_DATA,
)
def weight_quant_preprocess(call: Composer, weight: Operand, scale: Operand, *rest: Any) -> None:
    """Copies a weight, or one for each group, into FRACTAL_NZ_C0_32, and its scales and its bias as they are.

    The weight and the scales are transposed in memory. `xDtype` is FLOAT8_E4M3FN, and `xScaleDtype` FLOAT8_E8M0. The
    caller describes `outWeight`, with the weight's shape and the storage shape of its strips.
    """
    offset, bias, left, left_scale, group, out, scale_out, offset_out, bias_out = rest
    bias_out = require_output("outBiasOptional", bias_out, bool(bias))
    if not call.chip.is_950:
        raise AclnnError(
            Status.ACLNN_ERR_RUNTIME_ERROR, f"{call.chip.name} does not have this operator, which needs a 950"
        )
    require_dtypes(call, (weight, _NIBBLES), (scale, "FLOAT8_E8M0"), (bias, "FLOAT16 BF16"))
    wanted = ("FLOAT8_E4M3FN", "FLOAT8_E8M0", MICRO_GROUP)
    require_among("xDtype, xScaleDtype and kGroupSize", (left.name, left_scale.name, group), [wanted])
    require_absent("so far", offset, offset_out)
    if weight.rank not in (2, 3) or weight.is_empty or weight.shape[-2] % MICRO_GROUP or not is_transposed(weight.spec):
        raise invalid(f"weight is {describe_view(weight.spec)}, but must be transposed matrices of 32 * k rows")
    *front, depth, columns = weight.shape
    pairs = block_count(depth, 2 * MICRO_GROUP)
    require_shapes((scale, (*front, pairs, columns, 2)), (bias, (*front, columns), (*(front or [1]), columns)))
    if pairs > 1 and columns > 1 and scale.spec.strides[-3:] != (2, 2 * pairs, 1):
        raise invalid(f"weightScale is {describe_view(scale.spec)}, but must be transposed as the weight is")
    for given, made in ((weight, out), (scale, scale_out), *[(bias, bias_out)] * bool(bias)):
        require_like(given.dtype, given.shape, made)
    checks.require_format(out, _STRIPS)
    stored = swapped(weight.shape)
    layout = layout_of(stored, _STRIPS, MICRO_GROUP)
    if not layout or out.spec.storage_shape != layout.storage_shape:
        raise invalid(
            f"outWeight has the storage shape {list(out.spec.storage_shape)}, which is not that of its strips"
        )
    source, target = (
        call.reinterpret(weight, weight.dtype, stored),
        call.reinterpret(out, out.dtype, layout.storage_shape),
    )
    call.write(target, layout.pack(call.view(source)))
    for given, made in ((scale, scale_out), (bias, bias_out)):
        if given and made:
            call.write(made, call.view(given))
