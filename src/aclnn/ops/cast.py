"""aclnnCast."""

from aclnn.ops import Composer, Operand, checks, invalid, operator, require_copyable
from aclnn.ops.terms import ByChip, DType

_ORDINARY = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 COMPLEX128"
_SMALL = "COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E2M1 FLOAT4_E1M2"
_SOURCES = ByChip(_ORDINARY, from_a2="BF16", on_950=_SMALL)
_TARGETS = ByChip(_ORDINARY, from_a2="BF16", on_950=f"{_SMALL} INT4")


@operator(
    "Cast(Tensor self, DataType dtype, out Tensor out)",
    "math/cast",
    {"self": _SOURCES, "dtype": _TARGETS},
    results=lambda x, dtype: [(dtype, x.shape)],
    step=None,
)
def cast(call: Composer, x: Operand, dtype: DType, out: Operand) -> None:
    """Converts each element to another dtype."""
    checks.require_supported(call, _SOURCES, x)
    checks.require_dtype_in(call, "dtype", dtype, _TARGETS)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    if out.dtype is DType.INT4 and not x.spec.is_contiguous:
        raise invalid(f"self has strides {list(x.spec.strides)}, but must be contiguous when out is DT_INT4")
    if not x.is_empty:
        values = call.view(x, dtype)
        require_copyable(values, out, x.spec.format)
        call.write(out, values)
