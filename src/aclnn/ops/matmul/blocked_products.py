"""The products whose right operand must be in FRACTAL_NZ. Each adds its checks to those of the plain product."""

import math

from aclnn.ops import Composer, Operand, Step, checks, invalid, operator
from aclnn.ops.matmul import products
from aclnn.ops.matmul.addmm import addmm
from aclnn.ops.matmul.cube import CubeMath
from aclnn.ops.matmul.layouts import is_transposed, strips_shape, swapped
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Format, Scalar, Shape

_HALVES = ByChip("", from_a2="FLOAT16 BF16")
_FROM_A2 = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_MATMUL = ByChip("", on_310p="FLOAT16", from_a2="FLOAT FLOAT16 BF16", not_on_950="FLOAT")
_NOTES = """

`mat2` has more than one row and column, and may be a transposed view. Its storage shape has two more axes than it has,
as `aclnnTransMatmulWeight` and `aclnnNpuFormatCast` leave it."""


def _require_blocks(weight: Operand, rank: int) -> None:
    checks.require_format(weight, Format.FRACTAL_NZ)
    checks.require_rank(weight, rank)
    if len(storage := weight.spec.storage_shape) != rank + 2:
        raise invalid(f"mat2 has the storage shape {list(storage)}, but that must have {rank + 2} axes")
    if 1 in weight.shape[-2:]:
        raise invalid(f"mat2 has shape {list(weight.shape)}, but needs more than one row and column")


def _require_storage(weight: Operand, stored: Shape) -> None:
    size = math.prod(strips_shape(stored, weight.dtype, 256 // weight.dtype.bits))
    if math.prod(storage := weight.spec.storage_shape) != size:
        raise invalid(f"mat2 has the storage shape {list(storage)}, but its blocks have {size} elements")


@operator(
    "MatmulWeightNz(Tensor self, Tensor mat2, out Tensor out, int8_t cubeMathType = 0)",
    "nn/matmul",
    {"self mat2": _MATMUL, "out": SHORT_FLOATS},
    results=products.matmul.results,
    step=Step("MatMul"),
    doc=f"`aclnnMatmul` for two matrices, the second in FRACTAL_NZ.{_NOTES} A FLOAT `mat2` is not implemented.",
)
def matmul_weight_nz(call: Composer, left: Operand, right: Operand, out: Operand, mode: int) -> None:
    checks.require_supported(call, _MATMUL, left, right)
    if mode == CubeMath.KEEP_DTYPE and (left.dtype, out.dtype) == (DType.FLOAT, DType.FLOAT16):
        raise invalid("self is FLOAT and out is FLOAT16, which cubeMathType 0 (KEEP_DTYPE) does not allow")
    checks.require_rank(left, 2)
    _require_blocks(right, 2)
    shape = products.product_shape(left, right)
    if not (left.is_empty or right.is_empty):
        _require_storage(right, swapped(right.shape) if is_transposed(right.spec) else right.shape)
        if out.size != math.prod(shape):
            raise invalid(f"out has shape {list(out.shape)}, which cannot hold the product of shape {list(shape)}")
    products.matmul.compose(call, left, right, out, mode)


@operator(
    "BatchMatMulWeightNz(Tensor self, Tensor mat2, out Tensor out, int8_t cubeMathType = 0)",
    "nn/batch_matmul",
    {"self mat2": _HALVES, "out": _FROM_A2},
    results=products.batch_mat_mul.results,
    step=Step("BatchMatMul"),
    doc=f"`aclnnBatchMatMul` with `mat2` in FRACTAL_NZ.{_NOTES} `out` is FLOAT, or has the operands' one dtype.",
)
def batch_mat_mul_weight_nz(call: Composer, left: Operand, right: Operand, out: Operand, mode: int) -> None:
    checks.require_one_dtype(call, _HALVES, left, right, *([] if out.dtype is DType.FLOAT else [out]))
    _require_blocks(right, 3)
    products.batch_mat_mul.compose(call, left, right, out, mode)


@operator(
    """AddmmWeightNz(Tensor self, Tensor mat1, Tensor mat2, Scalar beta = 1, Scalar alpha = 1, out Tensor out,
    int8_t cubeMathType = 0)""",
    "nn/addmm",
    {"mat1 mat2": _HALVES, "self out": _FROM_A2},
    results=addmm.results,
    step=Step("MatMul"),
    doc=f"`aclnnAddmm` with `mat2` in FRACTAL_NZ.{_NOTES} `self` and `mat1` are in ND.",
)
def addmm_weight_nz(
    call: Composer, x: Operand, left: Operand, right: Operand, beta: Scalar, alpha: Scalar, out: Operand, mode: int
) -> None:
    checks.require_one_dtype(call, _HALVES, left, right)
    for each in (x, left):
        checks.require_format(each, Format.ND)
    _require_blocks(right, 2)
    _require_storage(right, right.shape)
    addmm.compose(call, x, left, right, beta, alpha, out, mode)
