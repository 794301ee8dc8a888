"""The products whose right operand must be in FRACTAL_NZ. They take CANN's older way, with its own dtypes."""

import math
from typing import Any

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, checks, invalid, operator, require_copyable
from aclnn.ops.matmul import addmm, products, sums
from aclnn.ops.matmul.cube import FLOAT_RESULT, CubeMath, require_mode
from aclnn.ops.matmul.layouts import is_transposed, strips_shape, swapped
from aclnn.ops.matmul.multiplying import (
    batch_product,
    converted_product,
    given,
    older_types,
    product_shape,
    require_cube_dtypes,
    zeros,
)
from aclnn.ops.matmul.routes import are_narrow
from aclnn.ops.rules import FLOATS_FROM_A2
from aclnn.ops.terms import SHORT_FLOATS, ByChip, Chip, DType, Format, Shape

_HALVES = ByChip("", from_a2="FLOAT16 BF16")
_MATMUL = ByChip("", on_310p="FLOAT16", from_a2="FLOAT FLOAT16 BF16", not_on_950="FLOAT")
_NOTES = """

`mat2` has more than one row and column, and may be a transposed view. Its storage shape has two more axes than it has,
as `aclnnTransMatmulWeight` and `aclnnNpuFormatCast` leave it."""


def _require_blocks(weight: Operand, rank: int) -> None:
    checks.require_rank(weight, rank)
    if len(storage := weight.spec.storage_shape) != rank + 2:
        raise invalid(f"mat2 has the storage shape {list(storage)}, but that must have {rank + 2} axes")
    if rank == 2 and 1 in weight.shape:
        raise invalid(f"mat2 has shape {list(weight.shape)}, but needs more than one row and column")


def _require_storage(weight: Operand, stored: Shape) -> None:
    size = math.prod(strips_shape(stored, weight.dtype, 256 // weight.dtype.bits))
    if math.prod(storage := weight.spec.storage_shape) != size:
        raise invalid(f"mat2 has the storage shape {list(storage)}, but its blocks have {size} elements")


def _require_mode(mode: int) -> None:
    if mode != FLOAT_RESULT:
        require_mode(mode)


def _require_a2_or_later(chip: Chip, *arguments: object) -> None:
    if chip.is_before_a2:
        raise invalid(f"{chip.name} does not have this operator")


def _copy_out(call: Composer, out: Operand, values: Array) -> None:
    """Without a Cast."""
    require_copyable(values, out)
    products.write_product(call, out, values)


@operator(
    "MatmulWeightNz(Tensor self, Tensor mat2, out Tensor out, int8_t cubeMathType = 0)",
    "nn/matmul",
    {"self mat2": _MATMUL, "out": SHORT_FLOATS},
    results=products.matmul.results,
    step=None,
    doc=f"""`aclnnMatmul` for two matrices, the second in FRACTAL_NZ.{_NOTES} `out` has the dtype of `self`; from A2 on,
it may be FLOAT for two operands of one dtype.""",
)
def matmul_weight_nz(call: Composer, left: Operand, right: Operand, out: Operand, mode: int) -> None:
    checks.require_supported(call, _MATMUL, left, right)
    if mode == CubeMath.KEEP_DTYPE and (left.dtype, out.dtype) == (DType.FLOAT, DType.FLOAT16):
        raise invalid("self is FLOAT and out is FLOAT16, which cubeMathType 0 (KEEP_DTYPE) does not allow")
    products.refuse_two_narrow_dtypes(left, right)
    checks.require_format(right, Format.FRACTAL_NZ)
    checks.require_rank(left, 2)
    _require_blocks(right, 2)
    shape = product_shape(left, right)
    require_cube_dtypes(call, mode, left, right, out)
    if left.is_empty or right.is_empty:
        return None if out.is_empty else _copy_out(call, out, zeros(call, out.shape, out.dtype))
    _require_storage(right, swapped(right.shape) if is_transposed(right.spec) else right.shape)
    _require_mode(mode)
    if out.size != math.prod(shape):
        raise invalid(f"out has shape {list(out.shape)}, which cannot hold the product of shape {list(shape)}")
    is_cast = older_types(call, mode, left.dtype, right.dtype, out.dtype).factors is not left.dtype
    if is_cast or not left.spec.is_contiguous or left.spec.storage_shape != left.shape:
        checks.require_format(left, Format.ND)  # CANN relabels the argument, but not its copy
    is_wide = are_narrow(call.chip, left.dtype, right.dtype) and out.dtype is DType.FLOAT
    product = converted_product(call, mode, given(left), given(right), is_wide)
    require_copyable(product, out.described_as(out.spec._replace(shape=product.shape)))
    return products.write_product(call, out, product)


@operator(
    "BatchMatMulWeightNz(Tensor self, Tensor mat2, out Tensor out, int8_t cubeMathType = 0)",
    "nn/batch_matmul",
    {"self mat2": _HALVES, "out": FLOATS_FROM_A2},
    results=products.batch_mat_mul.results,
    step=None,
    doc=f"`aclnnBatchMatMul` with `mat2` in FRACTAL_NZ.{_NOTES} `out` is FLOAT, or has the operands' one dtype.",
)
def batch_mat_mul_weight_nz(call: Composer, left: Operand, right: Operand, out: Operand, mode: int) -> None:
    checks.require_one_dtype(call, _HALVES, left, right, *([] if out.dtype is DType.FLOAT else [out]))
    products.require_batches(left, right, out)
    _require_blocks(right, 3)
    _require_mode(mode)
    if out.is_empty or not left.shape[0]:
        return products.leave_unwritten(call, out, left)
    if left.is_empty or right.is_empty:
        return _copy_out(call, out, products.empty_batch_product(call, left, right, out))
    mode = CubeMath.KEEP_DTYPE if mode == CubeMath.USE_FP32_ADD and call.chip.is_a2_or_a3 else mode
    types = older_types(call, mode, left.dtype, right.dtype, out.dtype)
    return products.write_product(call, out, batch_product(call, mode, given(left), given(right), types))


@operator(
    """AddmmWeightNz(Tensor self, Tensor mat1, Tensor mat2, Scalar beta = 1, Scalar alpha = 1, out Tensor out,
    int8_t cubeMathType = 0)""",
    "nn/addmm",
    {"mat1 mat2": _HALVES, "self out": FLOATS_FROM_A2},
    results=addmm.addmm.results,
    step=None,
    before_nulls=_require_a2_or_later,
    doc=f"""`aclnnAddmm` with `mat2` in FRACTAL_NZ.{_NOTES} `self` and `mat1` are in ND.
Even an `alpha` of 0 is used.""",
)
def addmm_weight_nz(call: Composer, x: Operand, left: Operand, right: Operand, *rest: Any) -> None:
    (beta, alpha), (out, mode) = sums.real_factors(call, *rest[:2]), rest[2:]
    checks.require_one_dtype(call, _HALVES, left, right)
    for each, format in ((x, Format.ND), (left, Format.ND), (right, Format.FRACTAL_NZ)):
        checks.require_format(each, format)
    require_cube_dtypes(call, mode, left, right, x, out)
    _require_blocks(right, 2)
    _require_storage(right, right.shape)
    addmm.require_matrices(call, x, left, right, out)
    if x.is_empty or out.is_empty:
        return products.leave_unwritten(call, out, x)
    if left.is_empty:
        total = sums.spread(call, sums.times(call, call.view(x), beta), out)
        if x.dtype is not out.dtype:  # CANN drops the failure of its copy
            return products.leave_unwritten(call, out, left)
        return products.write_product(call, out, total)
    is_wide, factors = out.dtype is DType.FLOAT, (given(left), given(right))
    if sums.is_negligible(call, "beta", beta):
        total = sums.scaled(call, converted_product(call, mode, *factors, is_wide), alpha, in_place=True)
    elif sums.suits_gemm(call.chip, mode, x, left, right, out):
        total = sums.gemm(call, x, left, right, beta, alpha, out.dtype if is_wide else x.dtype)
        return _copy_out(call, out, total)
    elif sums.is_bias(call.chip, x, left, right, beta, alpha) and not (is_wide and call.chip.is_a2_or_a3):
        total = converted_product(call, mode, *factors, is_wide, x)
    else:
        is_wide = is_wide or mode == CubeMath.USE_FP32_ADD
        term = sums.scaled(call, call.view(x, DType.FLOAT if is_wide or x.dtype is DType.BF16 else None), beta)
        total = sums.added(call, term, converted_product(call, mode, *factors, is_wide), alpha, in_place=True)
    return sums.write_total(call, out, total)
