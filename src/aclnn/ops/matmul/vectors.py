"""The products of two vectors: aclnnDot and aclnnGer."""

from aclnn.ops import Composer, Operand, Step, checks, operator, promotion
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, DType

_DOT = ByChip("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16")
_GER = ByChip(f"{NUMBERS} BOOL {COMPLEX}", on_950="BF16")


@operator("Dot(Tensor self, Tensor tensor, out Tensor out)", "math/dot", _DOT, results=lambda x, y: [(x.dtype, ())])
def dot(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    """The inner product of two vectors."""
    checks.require_one_dtype(call, _DOT, x, y, out)
    checks.require_rank(x, 1)
    checks.require_shape(y, x.shape)
    checks.require_shape(out, ())
    call.write(out, (call.read(x) * call.read(y)).sum(0))


@operator(
    "Ger(Tensor self, Tensor vec2, out Tensor out)",
    "math/ger",
    {"self vec2": _GER},
    step=None,
    results=lambda x, y: [(promotion.common_dtype(x, y), (x.size, y.size))],
)
def ger(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    """The outer product of two vectors."""
    checks.require_supported(call, _GER, x, y)
    dtype = promotion.promote(x.dtype, y.dtype)
    promotion.require_result_fits(dtype, out)
    for vector in (x, y):
        checks.require_rank(vector, 1)
    checks.require_shape(out, x.shape + y.shape)
    if out.is_empty:
        return
    column, row = call.read(x, dtype).unsqueezed(1), call.read(y, dtype)
    name = "Ger" if dtype in (DType.FLOAT, DType.FLOAT16, DType.BF16) else "Mul"
    step, product = (Step("LogicalAnd"), column & row) if dtype is DType.BOOL else (Step(name), column * row)
    call.write(out, call.step(step, product, dtype), dtype)
