"""aclnnCast."""

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.status import invalid
from aclnn.level0.cast import cast as cast_step
from aclnn.level0.composer import Composer, Operand
from aclnn.level0.movement import contiguous, view_copy
from aclnn.ops import checks
from aclnn.ops.declaration import dtype_param, operator, output, tensor

_ORDINARY = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 COMPLEX128"
_SMALL = "COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E2M1 FLOAT4_E1M2"
_SOURCES = ByChip(_ORDINARY, from_a2="BF16", on_950=_SMALL)
_TARGETS = ByChip(_ORDINARY, from_a2="BF16", on_950=f"{_SMALL} INT4")


@operator(
    "Cast",
    tensor("self", _SOURCES),
    dtype_param("dtype", _TARGETS),
    output("out"),
    header="aclnn_cast.h",
    library="math",
    results=lambda x, dtype: [(dtype, x.shape)],
    replayed=True,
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
        view_copy(call, cast_step(call, contiguous(call, x), dtype), out)
