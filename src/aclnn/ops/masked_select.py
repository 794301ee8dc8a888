"""aclnnMaskedSelect."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, broadcast_shapes
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step
from aclnn.ops import checks
from aclnn.ops.declaration import operator

_VALUES = ByChip(
    "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL", from_a2="BF16", on_950="UINT16 UINT32 UINT64"
)
_MASKS = ByChip("UINT8 BOOL")


@operator(
    "MaskedSelect(Tensor self, Tensor mask, out dense Tensor out)",
    "math/masked_select",
    {"self out": _VALUES, "mask": _MASKS},
    results=lambda x, mask: [(x.dtype, (math.prod(broadcast_shapes(x.shape, mask.shape) or ()),))],
)
def masked_select(call: Composer, x: Operand, mask: Operand, out: Operand) -> None:
    """Keeps the elements where the mask holds, in row-major order, and shrinks `out` to their count."""
    checks.require_supported(call, _VALUES, x)
    checks.require_supported(call, _MASKS, mask)
    checks.require_supported(call, _VALUES, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, mask)
    shape = checks.broadcast_shape(x, mask)
    checks.require_shape(out, (math.prod(shape),))
    if x.spec.format is not Format.ND or mask.spec.format is not Format.ND:
        call.warnings.append(
            f"only format ND is supported, but self has {x.spec.format.name} and mask has {mask.spec.format.name}; "
            "both are read as ND"
        )
    if out.is_empty:
        return

    values, keep = call.view(x), call.view(mask, DType.BOOL)
    values = call.cast(values, out.dtype, x.name)
    step = Step("MaskedSelect", Core.AICPU) if call.chip.is_before_a2 else Step("MaskedSelectV3", Core.AICORE)
    if not call.chip.is_before_a2 and x.shape != mask.shape:
        values, keep = call.broadcast(values, shape), call.broadcast(keep, shape)
    call.launch(step, out.dtype)
    call.write_kept(out, values.broadcast_to(shape), keep.broadcast_to(shape))
