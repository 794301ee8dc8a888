"""aclnnEinsum, which knows two equations."""

import re

from aclnn.core.spec import dense_spec
from aclnn.level0.composer import require_copyable
from aclnn.ops import Composer, Operand, Results, checks, invalid, kernels, operator
from aclnn.ops.matmul.cube import CubeMath
from aclnn.ops.matmul.multiplying import Factor, batch_product
from aclnn.ops.matmul.routes import types_of
from aclnn.ops.terms import WIDE_UNSIGNED, ByChip, DType, Format

_VALUES = ByChip(f"FLOAT16 INT16 INT32 INT64 {WIDE_UNSIGNED}", from_a2="FLOAT")
_OUTER, _BATCHED = "a,b->ab", "abcd,abced->abce"


def _in_first_letters(equation: str) -> str:
    letters = list(dict.fromkeys(re.findall("[A-Za-z]", equation)))
    return re.sub("[A-Za-z]", lambda letter: chr(ord("a") + letters.index(letter[0])), equation)


def _require_two(tensors: list[Operand]) -> None:
    if len(tensors) != 2:
        raise invalid(f"tensors has {len(tensors)} members, but must have 2")


def _results(tensors: list[Operand], equation: str) -> Results:
    _require_two(tensors)
    x, y = tensors
    return [(x.dtype, x.shape + y.shape if _in_first_letters(equation) == _OUTER else y.shape[:-1])]


@operator(
    "Einsum(TensorList tensors, char* equation, out Tensor output)", "nn/einsum", _VALUES, results=_results, step=None
)
def einsum(call: Composer, tensors: list[Operand], equation: str, out: Operand) -> None:
    """The product of two tensors by the equation `a,b->ab` or `abcd,abced->abce`, in any letters.

    The second rounds integer operands and their product to FLOAT16.
    """
    for each in tensors:
        checks.require_supported(call, _VALUES, each)
        checks.require_format(each, Format.ND)
    _require_two(tensors)
    x, y = tensors
    checks.require_one_dtype(call, _VALUES, x, y, out)
    compose = {_OUTER: _outer, _BATCHED: _batched}.get(_in_first_letters(equation))
    if not compose:
        raise invalid(f"equation is {equation!r}, but must be {_OUTER!r} or {_BATCHED!r}, in any letters")
    compose(call, x, y, out)


def _outer(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    for each, rank in ((x, 1), (y, 1), (out, 2)):
        checks.require_rank(each, rank)
    product = call.step(kernels.MUL, call.read(x).unsqueezed(1) * call.read(y), x.dtype)
    require_copyable(product, out)
    call.write(out, product)


def _batched(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    for each, rank in ((x, 4), (y, 5), (out, 4)):
        checks.require_rank(each, rank)
    checks.require_shape(y, (*x.shape[:3], y.shape[3], x.shape[3]))
    checks.require_shape(out, x.shape[:2] + out.shape[2:])
    if y.is_empty:
        raise invalid(f"{y.name} has shape {list(y.shape)}, but must not be empty")
    dtype = DType.FLOAT if x.dtype is DType.FLOAT else DType.FLOAT16
    mode = CubeMath.USE_FP16 if call.chip.is_before_a2 else CubeMath.KEEP_DTYPE
    call.make_contiguous(x, y)
    columns = Factor(x, dense_spec(dtype, (*x.shape, 1)), call.view(x, dtype).unsqueezed(4))
    matrices = Factor(y, dense_spec(dtype, y.shape), call.view(y, dtype))
    product = batch_product(call, mode, matrices, columns, types_of(call.chip, mode, dtype, dtype, dtype))
    product = call.cast(product, x.dtype).squeezed(4)
    require_copyable(product, out)
    call.write(out, product)
