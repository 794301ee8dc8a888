"""aclnnReal."""

from aclnn.ir.array import Array
from aclnn.ops import Step
from aclnn.ops.terms import COMPLEX, COMPLEX_PART, ByChip
from aclnn.ops.unary.family import plain_format_on_950, same_dtype, unary
from aclnn.ops.unary.job import Domain, Job

_VALUES = ByChip(COMPLEX, from_a2="FLOAT FLOAT16 COMPLEX32", not_on_950="COMPLEX128")
_PARTS = Domain(_VALUES, lambda dtype: COMPLEX_PART.get(dtype, dtype))
_REAL = Step("Real", ByChip("", from_a2="COMPLEX32 COMPLEX64"))


@unary("Real", "math/real", _PARTS, same_dtype, plain_format_on_950, ref="")
def real_part(job: Job) -> Array:
    """The real part of each element."""
    call, x = job.call, job.x
    if x.dtype not in COMPLEX_PART:
        return call.view(x)
    return call.step(_REAL, call.view(x).real, job.out.dtype, by=x.dtype)
