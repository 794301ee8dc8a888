"""aclnnFusedMatmul."""

import math
from collections.abc import Callable
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum
from aclnn.ir.structure import matmul
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Results,
    Status,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    step_failed,
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.matmul.cube import CubeMath, as_multiplied
from aclnn.ops.matmul.layouts import without_copy
from aclnn.ops.matmul.multiplying import (
    batch_product,
    given,
    matrix_product,
    product_shape,
    refuse_fractal_nz,
    require_cube_dtypes,
)
from aclnn.ops.matmul.routes import Types
from aclnn.ops.terms import SHORT_FLOATS, ByChip, Chip, DType
from aclnn.ops.training import present
from aclnn.ops.unary.real_math import gelu_by_erf, gelu_by_tanh

GELUS = {"gelu_erf": gelu_by_erf, "gelu_tanh": gelu_by_tanh}
_WIDENING = "16cast32"
_OF_ONE: dict[str, Callable[[Array], Array]] = {"": lambda x: x, _WIDENING: lambda x: x, **GELUS}
_OF_ONE["relu"] = lambda x: maximum(x, 0)
_OF_TWO = {"add": (Array.__add__, kernels.ADD), "mul": (Array.__mul__, kernels.MUL)}
_STEP, _FEWEST_FUSED = Step("FusedMatMul", Core.AICORE), 16  # rows and columns


def _results(left: Operand, right: Operand, bias: object, other: object, kind: str, mode: int) -> Results:
    return [(DType.FLOAT if kind == _WIDENING else left.dtype, product_shape(left, right))]


def _require_kind(chip: Chip, *arguments: Any) -> None:
    if (kind := arguments[4]) not in _OF_ONE | _OF_TWO:
        raise invalid(f"fusedOpType is {kind!r}, but must be one of {', '.join(map(repr, _OF_ONE | _OF_TWO))}")


@operator(
    """FusedMatmul(Tensor x1, Tensor x2, Tensor? bias, Tensor? x3, char* fusedOpType = "", int8_t cubeMathType = 0,
    out const Tensor y)""",
    "nn/fused_matmul",
    ByChip("", on_950="FLOAT FLOAT16 BF16"),
    results=_results,
    step=None,
    before_nulls=_require_kind,
)
def fused_matmul(call: Composer, left: Operand, right: Operand, *rest: Any) -> None:
    """`x1 @ x2 + bias`, and then what `fusedOpType` names, on the 950. Batches do not broadcast.

    That is nothing, `relu`, `16cast32` for a FLOAT result, `gelu_erf` or `gelu_tanh` for two matrices without a bias,
    or `add` or `mul` with `x3`. Those two first round the product to its dtype, unless `cubeMathType` is 4. FLOAT needs
    `cubeMathType` 3.
    """
    bias, other, kind, mode, y = rest
    _check(call, left, right, *rest)
    is_exact = mode == CubeMath.USE_FP32_ADD
    dtype = DType.FLOAT if is_exact or kind not in _OF_TWO else left.dtype
    *_, rows, columns = shape = _inferred_shape(call, left, right, *rest)
    if y.is_empty:
        return
    is_odd = left.shape[-1] == 1 or min(rows, columns) < _FEWEST_FUSED or (other and other.size < math.prod(shape))
    if other and is_odd and left.size and not (is_exact and left.rank == 2):
        multiply, (combine, step) = matrix_product if left.rank == 2 else batch_product, _OF_TWO[kind]
        sums = multiply(call, mode, given(left), given(right), Types(left.dtype, dtype, bias and bias.dtype), bias)
        result = call.step(step, combine(sums.to(DType.FLOAT), call.read(other, dtype)), dtype)
        return call.write(y, result, dtype)
    a, b = (as_multiplied(call.chip, mode, call.view(without_copy(x)), x.dtype) for x in (left, right))
    sums = matmul(a, b) + call.read(bias) if bias else matmul(a, b)
    values = _OF_TWO[kind][0](sums.rounded(dtype), call.read(other)) if other else _OF_ONE[kind](sums)
    return call.write(y, call.step(_STEP, values, y.dtype))


def _check(call: Composer, left: Operand, right: Operand, *rest: Any) -> None:
    bias, other, kind, mode, y = rest
    if (bias and kind in GELUS) or (kind in _OF_TWO and not other):
        needs = "x3" if kind in _OF_TWO else "bias to be null"
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"fusedOpType is {kind!r}, which needs {needs}")
    checks.require_rank(left, *range(2, 3 if kind in GELUS else 7 if kind in ("", "relu") else 4))
    for each in (right, y):
        if each.rank != left.rank or each.shape[:-2] != left.shape[:-2]:
            raise invalid(f"{each.name} has shape {list(each.shape)}, but needs the batch of x1, {list(left.shape)}")
    if other and y.rank <= 3 and other.shape not in (y.shape[-2:], (1, *y.shape[-2:])[-y.rank :]):
        checks.require_shape(other, y.shape)
    if bias and (bias.rank not in (1, 2) or not left.shape[-1]):
        raise invalid(f"bias has shape {list(bias.shape)}, but needs 1 or 2 axes, and an x1 with columns")
    takes = ByChip("FLOAT16 BF16") if kind in (_WIDENING, *GELUS) else SHORT_FLOATS
    checks.require_one_dtype(call, takes, left, right, *present(other))
    checks.require_same_dtype(y, *((_WIDENING, DType.FLOAT) if kind == _WIDENING else (left.name, left.dtype)))
    checks.require_supported(call, ByChip(f"FLOAT {left.dtype.name}"), *present(bias))
    refuse_fractal_nz(*present(left, bias, other, y))
    checks.require_plain_format(right)
    if left.dtype is DType.FLOAT and mode != CubeMath.USE_HF32:
        raise invalid(f"x1 is DT_FLOAT, so cubeMathType must be 3 (USE_HF32), but is {mode}")
    require_cube_dtypes(call, mode, left, right)


def _inferred_shape(call: Composer, left: Operand, right: Operand, *rest: Any) -> tuple[int, ...]:
    bias, other, kind, _, y = rest
    with refusing_with(step_failed):
        shape = product_shape(left, right)
        if bias and bias.shape != (1, shape[-1]):
            checks.require_shape(bias, shape[-1:])
    if (other and kind not in _OF_TWO) or (kind == _WIDENING and (left.is_empty or right.is_empty)):
        raise step_failed(f"fusedOpType is {kind!r}, which takes no {'x3' if other else 'empty operand'}")
    if not call.chip.is_950:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs a 950")
    if y.size != math.prod(shape):
        raise step_failed(f"y has shape {list(y.shape)}, which cannot hold the product of shape {list(shape)}")
    return shape
