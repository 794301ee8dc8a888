"""Overwriting a whole tensor: with a number, or with another tensor."""

from aclnn.ir.array import full
from aclnn.ops import Composer, Core, Operand, checks, invalid, kernels, operator, step_failed
from aclnn.ops.movement.common import BASIC, clear, filled, require_fill, taken_as
from aclnn.ops.promotion import defined, promote
from aclnn.ops.terms import COMPLEX, FP4, FP8, WIDE_UNSIGNED, ByChip, Scalar, log_name

_COPIED = ByChip(f"{BASIC} DOUBLE BF16 {WIDE_UNSIGNED} {COMPLEX} {FP8} FLOAT8_E8M0")
_FROM_SCALAR = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2=f"BF16 {WIDE_UNSIGNED}")
_FROM_TENSOR = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16")
_ZEROS = ByChip(f"{BASIC} DOUBLE BF16 UINT16 {COMPLEX}", on_950=f"{FP8} {FP4}")
_ONES = ByChip(f"{BASIC} DOUBLE", from_a2="BF16")


@operator("InplaceCopy(inout Tensor selfRef, Tensor src)", "math/copy", _COPIED, step=None)
def copy(call: Composer, x: Operand, source: Operand) -> None:
    """Copies `src` into `selfRef`, casting and broadcasting it."""
    checks.require_supported(call, _COPIED, x, source)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, source)
    if checks.broadcast_shape(x, source) != x.shape:
        raise invalid(f"src has shape {list(source.shape)}, which does not broadcast to selfRef's, {list(x.shape)}")
    if not x.is_empty:
        values = call.view(source, None if source.dtype is x.dtype else x.dtype)
        if source.shape != x.shape:
            values = call.broadcast(values, x.shape)
            call.reformat(values)
        call.write(x, values)


@operator("InplaceFillScalar(inout Tensor selfRef, Scalar value)", "math/fill_scalar", _FROM_SCALAR, step=kernels.FILL)
def fill_scalar(call: Composer, x: Operand, value: Scalar) -> None:
    """Sets every element of `selfRef` to `value`.

    As a BOOL, a floating `value` is true only from a magnitude of 2^-23 on, or 2^-52 for a DOUBLE.
    """
    checks.require_supported(call, _FROM_SCALAR, x)
    defined(promote(x.dtype, value.dtype), x, value, scalar_name="value")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if not x.is_empty:
        require_fill(call, x)
        call.write(x, filled(x.shape, taken_as(call, "value", value, x.dtype), x.dtype))


@operator(
    "InplaceFillTensor(inout Tensor selfRef, Tensor value)",
    "math/fill_tensor",
    {"selfRef": _FROM_TENSOR},
    step=kernels.FILL,
)
def fill_tensor(call: Composer, x: Operand, value: Operand) -> None:
    """Sets every element of `selfRef` to the one element of `value`."""
    checks.require_supported(call, _FROM_TENSOR, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if value.shape not in ((), (1,)):
        raise invalid(f"value has shape {list(value.shape)}, but must have shape [] or [1]")
    if not x.is_empty:
        call.write(x, call.view(value, x.dtype))


@operator("InplaceZero(inout Tensor selfRef)", "math/zero", _ZEROS, step=None)
def zero(call: Composer, x: Operand) -> None:
    """Sets every element of `selfRef` to 0."""
    checks.require_supported(call, _ZEROS, x)
    if x.is_empty:
        return
    if x.rank > checks.MOST_AXES and kernels.ZEROS_LIKE.core(call.chip, x.dtype) is Core.AICPU:
        raise step_failed(f"selfRef has {x.rank} axes; the AI CPU, which clears {log_name(x.dtype)}, takes at most 8")
    clear(call, x)


@operator("InplaceOne(inout const Tensor selfRef)", "math/ones", _ONES, step=kernels.ONES_LIKE)
def one(call: Composer, x: Operand) -> None:
    """Sets every element of `selfRef` to 1."""
    checks.require_supported(call, _ONES, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if not x.is_empty:
        call.write(x, full(call.view(x).shape, 1, x.dtype))
