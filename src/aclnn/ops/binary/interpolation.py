"""Linear interpolation between two tensors."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ops import Composer, Core, Operand, Step, checks, declare_in_place
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import Computation, elementwise
from aclnn.ops.terms import SHORT_FLOATS

LERP = Step("Lerp", Core.AICORE)


def few_axes_if_strided(call: Composer, given: rules.Given) -> None:
    if not all(x.spec.is_contiguous for x in (*given.inputs, given.out)):
        rules.few_axes(call, given)


def launch_if_only_result_is_empty(call: Composer, out: Operand, x: Operand, *others: Operand) -> None:
    """CANN returns early for an empty `x` alone."""
    if out.is_empty and not x.is_empty:
        result = call.record(LERP, *map(call.view, (x, *others)), shape=out.shape)
        call.ledger.view_copy(call.record_cast(result, out.dtype).held, out.spec)


def interpolated(start: Array, stop: Array, share: Array) -> Array:
    """From the nearer end, so that weights of 0 and 1 give the ends exactly."""
    return where(share < 0.5, start + share * (stop - start), stop + (share - 1) * (stop - start))


@elementwise(
    "Lerp(Tensor self, Tensor end, Tensor weight, out Tensor out)",
    "lerp_tensor",
    SHORT_FLOATS,
    gives=lambda x, end, weight: x.dtype,
    rules=(rules.broadcasts, few_axes_if_strided),
)
def lerp(call: Composer, x: Operand, end: Operand, weight: Operand, out: Operand) -> Computation:
    """self + weight * (end - self).

    All four tensors have one dtype. They may have more than 8 axes only if all are contiguous.
    """
    checks.require_one_dtype(call, SHORT_FLOATS, x, end, weight, out)
    launch_if_only_result_is_empty(call, out, x, end, weight)
    return Computation(LERP, interpolated, x.dtype, (x, end, weight), casts=False)


declare_in_place(lerp)
