"""A sum and an interpolation that take a scalar where their namesakes take a tensor, and a product with a mask."""

from aclnn.ir.array import Array
from aclnn.ops import Composer, Core, Operand, Step, checks, declare_in_place, kernels, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import Computation, elementwise, number
from aclnn.ops.binary.interpolation import LERP, few_axes_if_strided, interpolated, launch_if_only_result_is_empty
from aclnn.ops.binary.products import counts_as_one
from aclnn.ops.binary.sums import scaled_term
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Scalar

_ADDENDS = ByChip("FLOAT FLOAT16 BF16 INT8 INT32")
_SCALED = ByChip("", on_950="FLOAT FLOAT16 BF16")


def _sum_dtype(x: Scalar, y: Operand, out: Operand) -> DType:
    if promotion.is_complex(x.dtype):
        return promotion.promote(y.dtype, x.dtype)
    if promotion.is_floating(y.dtype) or (x.dtype is DType.DOUBLE and out.dtype is DType.FLOAT):
        return DType.FLOAT
    return promotion.promote(y.dtype, x.dtype) if promotion.is_floating(x.dtype) else y.dtype


def _scaled_sum(call: Composer, x: Scalar, y: Operand, alpha: Scalar, out: Operand) -> Computation:
    dtype = _sum_dtype(x, y, out)
    promotion.require_scalar_fits("alpha", alpha, dtype)
    promotion.require_result_fits(dtype, out)
    if counts_as_one(call, "alpha", alpha, DType.FLOAT):
        return Computation(kernels.ADD, Array.__add__, dtype, (x, y))
    if dtype in (DType.FLOAT, DType.FLOAT16, DType.INT32):
        return Computation(kernels.AXPY, lambda a, b: a + b * number(call, alpha, b.dtype), dtype, (x, y))
    return Computation(kernels.ADD, lambda a, b: a + scaled_term(call, b, alpha, dtype), dtype, (x, y))


@elementwise(
    "AddV3(Scalar self, Tensor other, Scalar alpha = 1, out Tensor out)",
    "add_v3",
    {"other": _ADDENDS},
    gives=lambda x, y, alpha: promotion.usual_dtype(y, x),
)
def add_to_scalar(call: Composer, x: Scalar, y: Operand, alpha: Scalar, out: Operand) -> Computation:
    """The scalar self, plus alpha * other.

    An `alpha` of NaN counts as 1.
    """
    return _scaled_sum(call, x, y, alpha, out)


@elementwise("InplaceAddV3(Scalar selfRef, inout const Tensor other, Scalar alpha = 1)", "add_v3", {"other": _ADDENDS})
def add_to_scalar_in_place(call: Composer, x: Scalar, y: Operand, alpha: Scalar) -> Computation:
    """AddV3, written back to `other`."""
    return _scaled_sum(call, x, y, alpha, y)


@elementwise(
    "Lerps(Tensor self, Tensor end, Scalar weight, out Tensor out)",
    "lerp_scalar",
    {"self end": SHORT_FLOATS, "out": ByChip("FLOAT FLOAT16 DOUBLE", from_a2="BF16")},
    gives=lambda x, end, weight: x.dtype,
    rules=(rules.listed_dtypes, rules.broadcasts, few_axes_if_strided),
)
def lerp(call: Composer, x: Operand, end: Operand, weight: Scalar, out: Operand) -> Computation:
    """self + weight * (end - self), with a scalar weight.

    The chips before the 950 round `weight` to the dtype of `self`.
    """
    checks.require_same_dtype(end, x.name, x.dtype)
    launch_if_only_result_is_empty(call, out, x, end)
    share = number(call, weight, DType.FLOAT if call.chip.is_950 else x.dtype)
    return Computation(LERP, lambda a, b: interpolated(a, b, share), x.dtype, (x, end), casts=False)


declare_in_place(lerp)


@elementwise(
    "MaskedScale(Tensor self, Tensor mask, float scale, out Tensor out)",
    "masked_scale",
    {"self out": _SCALED, "mask": ByChip("", on_950="FLOAT FLOAT16 INT8 UINT8")},
    gives=lambda x, mask, scale: x.dtype,
)
def masked_scale(call: Composer, x: Operand, mask: Operand, scale: float, out: Operand) -> Computation:
    """self * mask * scale. All three tensors have one shape."""
    checks.require_same_dtype(out, x.name, x.dtype)
    checks.require_shape(mask, x.shape)
    checks.require_same_format(out, x)
    step = Step("MaskedScale", Core.AICORE)
    return Computation(step, lambda a, b: a * b * scale, x.dtype, (x, mask), casts=False)
