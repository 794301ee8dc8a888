"""The products of two vectors: aclnnDot and aclnnGer."""

from aclnn.ir.array import full
from aclnn.ops import Composer, Core, Operand, Step, checks, kernels, operator, promotion
from aclnn.ops.failures import failing_as_null
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, DType

DOT = Step("Dot", Core.AICORE)
_GER_KERNEL = Step("Ger", Core.AICORE, keeps_format=True)
_DOT = ByChip("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16")
_GER = ByChip(f"{NUMBERS} BOOL {COMPLEX}", on_950="BF16")


@operator(
    "Dot(Tensor self, Tensor tensor, out Tensor out)", "math/dot", _DOT, step=DOT, results=lambda x, y: [(x.dtype, ())]
)
def dot(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    """The inner product of two vectors."""
    checks.require_one_dtype(call, _DOT, x, y, out)
    checks.require_rank(x, 1)
    checks.require_shape(y, x.shape)
    checks.require_shape(out, ())
    if x.is_empty:
        return call.write(out, call.step(kernels.FILL, full((), 0, out.dtype)))
    return call.write(out, (call.read(x) * call.read(y)).sum(0))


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
    step = _GER_KERNEL if dtype in (DType.FLOAT, DType.FLOAT16, DType.BF16) else kernels.MUL
    step, product = (kernels.LOGICAL_AND, column & row) if dtype is DType.BOOL else (step, column * row)
    with failing_as_null():
        product = call.cast(call.step(step, product, dtype), out.dtype)
    call.write(out, product)
