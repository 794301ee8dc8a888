"""Overwriting a whole tensor: with a number, or with another tensor."""

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, FP4, FP8, WIDE_UNSIGNED
from aclnn.core.dtypes import log_name
from aclnn.core.scalar import Scalar
from aclnn.core.status import invalid, unsupported
from aclnn.ir.array import full
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import no_results
from aclnn.ops.first_declarations import in_place, operator, scalar, tensor
from aclnn.ops.movement.common import BASIC, converted, filled
from aclnn.ops.promotion import defined, promote

_COPIED = ByChip(f"{BASIC} DOUBLE BF16 {WIDE_UNSIGNED} {COMPLEX} {FP8} FLOAT8_E8M0")
_FROM_SCALAR = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2=f"BF16 {WIDE_UNSIGNED}")
_FROM_TENSOR = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16")
_ZEROS = ByChip(f"{BASIC} DOUBLE BF16 UINT16 {COMPLEX}", on_950=f"{FP8} {FP4}")
_ONES = ByChip(f"{BASIC} DOUBLE", from_a2="BF16")


@operator(
    "InplaceCopy",
    in_place("selfRef", _COPIED),
    tensor("src", _COPIED),
    header="aclnn_copy.h",
    library="math",
    results=no_results,
)
def copy(call: Composer, x: Operand, source: Operand) -> None:
    """Copies `src` into `selfRef`, casting and broadcasting it."""
    checks.require_supported(call, _COPIED, x, source)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, source)
    if checks.broadcast_shape(x, source) != x.shape:
        raise invalid(f"src has shape {list(source.shape)}, which does not broadcast to selfRef's, {list(x.shape)}")
    if not x.is_empty:
        call.write(x, converted(call, source, x.dtype).broadcast_to(x.shape))


@operator(
    "InplaceFillScalar",
    in_place("selfRef", _FROM_SCALAR),
    scalar("value"),
    header="aclnn_fill_scalar.h",
    library="math",
    results=no_results,
)
def fill_scalar(call: Composer, x: Operand, value: Scalar) -> None:
    """Sets every element of `selfRef` to `value`.

    As a BOOL, a floating `value` is true only from a magnitude of 2^-23 on, or 2^-52 for a DOUBLE.
    """
    checks.require_supported(call, _FROM_SCALAR, x)
    defined(promote(x.dtype, value.dtype), x, value, scalar_name="value")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    call.write(x, filled(x.shape, value, x.dtype))


@operator(
    "InplaceFillTensor",
    in_place("selfRef", _FROM_TENSOR),
    tensor("value"),
    header="aclnn_fill_tensor.h",
    library="math",
    results=no_results,
)
def fill_tensor(call: Composer, x: Operand, value: Operand) -> None:
    """Sets every element of `selfRef` to the one element of `value`."""
    checks.require_supported(call, _FROM_TENSOR, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if value.shape not in ((), (1,)):
        raise invalid(f"value has shape {list(value.shape)}, but must have shape [] or [1]")
    if not x.is_empty:
        call.write(x, converted(call, value, x.dtype))


@operator("InplaceZero", in_place("selfRef", _ZEROS), header="aclnn_zero.h", library="math", results=no_results)
def zero(call: Composer, x: Operand) -> None:
    """Sets every element of `selfRef` to 0.

    Not implemented, and refused: a strided tensor of 4 bits.
    """
    checks.require_supported(call, _ZEROS, x)
    if x.dtype.bits < 8 and not (x.is_empty or x.spec.is_contiguous):
        raise unsupported(f"a strided selfRef of {log_name(x.dtype)}")
    call.write(x, full(x.shape, 0, x.dtype))


@operator(
    "InplaceOne", in_place("selfRef", _ONES, const=True), header="aclnn_ones.h", library="math", results=no_results
)
def one(call: Composer, x: Operand) -> None:
    """Sets every element of `selfRef` to 1."""
    checks.require_supported(call, _ONES, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    call.write(x, full(x.shape, 1, x.dtype))
