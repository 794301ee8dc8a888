"""aclnnHeaviside."""

import math

from aclnn.ir.formulas import where
from aclnn.level0.composer import require_copyable
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernel_refused, operator
from aclnn.ops.terms import ByChip, log_name

_VALUES = ByChip("FLOAT FLOAT16 BF16")
_HEAVISIDE = Step("Heaviside", Core.AICORE)


@operator(
    "Heaviside(Tensor input, Tensor values, out Tensor out)",
    "nn/heaviside",
    _VALUES,
    results=lambda x, values: [(x.dtype, checks.broadcast_shape(x, values))],
    step=None,
)
def heaviside(call: Composer, x: Operand, values: Operand, out: Operand) -> None:
    """1 where `input` is above zero, `values` where it is zero, and 0 elsewhere, for NaN too. The operands broadcast.

    The chips before A2 have no kernel.
    """
    checks.require_supported(call, _VALUES, x, values, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, values)
    shape = checks.broadcast_shape(x, values)
    if out.size != math.prod(shape):
        raise invalid(f"out has shape {list(out.shape)}, which cannot hold the result of shape {list(shape)}")
    if out.is_empty:
        return
    if call.chip.is_before_a2:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs an A2, an A3 or a 950")
    if values.dtype is not x.dtype:
        raise kernel_refused(f"values is {log_name(values.dtype)}, but the kernel needs {log_name(x.dtype)}, as input")
    inputs, at_zero = call.read(x), call.read(values)
    if values.size == 1:  # the result then has the shape of input, even beside more axes
        at_zero = at_zero.reshape(())
    elif values.shape != x.shape:
        inputs, at_zero = call.broadcast(inputs, shape), call.broadcast(at_zero, shape)
    result = call.step(_HEAVISIDE, where(inputs.equals(0), at_zero, (inputs > 0).to(at_zero.dtype)), x.dtype)
    require_copyable(result, out)
    call.write(out, result)
