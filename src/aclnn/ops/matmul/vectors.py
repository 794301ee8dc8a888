"""The products of two vectors: aclnnDot and aclnnGer."""

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, NUMBERS, WIDE_UNSIGNED
from aclnn.core.dtypes import DType
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks, promotion
from aclnn.ops.first_declarations import operator, output, tensor

_DOT = ByChip("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16")
_ORDINARY = f"{NUMBERS} BOOL {COMPLEX}"
_GER, _GER_RESULTS = ByChip(_ORDINARY, on_950="BF16"), ByChip(f"{_ORDINARY} {WIDE_UNSIGNED}", from_a2="BF16")


@operator(
    "Dot",
    tensor("self", _DOT),
    tensor("tensor", _DOT),
    output("out", _DOT),
    header="aclnn_dot.h",
    library="math",
    results=lambda x, y: [(x.dtype, ())],
)
def dot(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    """The inner product of two vectors."""
    for other in (y, out):
        checks.require_same_dtype(other, x.name, x.dtype)
    checks.require_supported(call, _DOT, x)
    checks.require_rank(x, 1)
    checks.require_shape(y, x.shape)
    checks.require_shape(out, ())
    call.write(out, (call.read(x) * call.read(y)).sum(0))


@operator(
    "Ger",
    tensor("self", _GER),
    tensor("vec2", _GER),
    output("out", _GER_RESULTS),
    header="aclnn_ger.h",
    library="math",
    results=lambda x, y: [(promotion.common_dtype(x, y), (x.size, y.size))],
)
def ger(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    """The outer product of two vectors."""
    checks.require_supported(call, _GER, x, y)
    dtype = promotion.common_dtype(x, y)
    promotion.require_result_fits(dtype, out)
    checks.require_supported(call, _GER_RESULTS, out)
    for vector in (x, y):
        checks.require_rank(vector, 1)
    checks.require_shape(out, x.shape + y.shape)
    column, row = call.read(x, dtype).unsqueezed(1), call.read(y, dtype)
    call.write(out, column & row if dtype is DType.BOOL else column * row, dtype)
