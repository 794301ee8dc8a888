"""Linear interpolation between two tensors."""

from aclnn.core.chips import ByChip
from aclnn.ir.formulas import where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.first_declarations import declare_in_place, operator, output, tensor

_VALUES = ByChip("FLOAT FLOAT16", from_a2="BF16")


@operator(
    "Lerp",
    tensor("self", _VALUES),
    tensor("end", _VALUES),
    tensor("weight", _VALUES),
    output("out", _VALUES),
    header="aclnn_lerp_tensor.h",
    library="math",
    results=lambda x, end, weight: [(x.dtype, checks.broadcast_shape(x, end, weight))],
)
def lerp(call: Composer, x: Operand, end: Operand, weight: Operand, out: Operand) -> None:
    """self + weight * (end - self).

    All four tensors have one dtype. They may have more than 8 axes only if all are contiguous.
    """
    checks.require_one_dtype(call, _VALUES, x, end, weight, out)
    checks.require_shape(out, checks.broadcast_shape(x, end, weight))
    if not all(operand.spec.is_contiguous for operand in (x, end, weight, out)):
        checks.require_rank_at_most(call, checks.MOST_AXES, x, end, weight)
    start, stop, share = call.read(x), call.read(end), call.read(weight)
    # From the nearer end, so that weights of 0 and 1 give the ends exactly.
    call.write(out, where(share < 0.5, start + share * (stop - start), stop + (share - 1) * (stop - start)))


declare_in_place(lerp)
