"""aclnnMaskedSelect."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, broadcast_shapes
from aclnn.level0 import indexing
from aclnn.level0.cast import cast
from aclnn.level0.composer import Composer, Core, Operand
from aclnn.level0.movement import broadcast_to, contiguous
from aclnn.ops import checks
from aclnn.ops.declaration import operator, output, tensor

_VALUES = ByChip(
    "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL", from_a2="BF16", on_950="UINT16 UINT32 UINT64"
)
_MASKS = ByChip("UINT8 BOOL")


@operator(
    "MaskedSelect",
    tensor("self", _VALUES),
    tensor("mask", _MASKS),
    output("out", _VALUES, dense=True),
    header="aclnn_masked_select.h",
    library="math",
    results=lambda x, mask: [(x.dtype, (math.prod(broadcast_shapes(x.shape, mask.shape) or ()),))],
    replayed=True,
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

    values, keep = contiguous(call, x), contiguous(call, mask)
    keep = cast(call, keep, DType.BOOL)
    values = cast(call, values, out.dtype)
    core = Core.AICPU if call.chip.is_before_a2 else Core.AICORE
    if core is Core.AICORE and x.shape != mask.shape:
        values, keep = broadcast_to(call, values, shape), broadcast_to(call, keep, shape)
    indexing.masked_select(call, values, keep, shape, out, core)
