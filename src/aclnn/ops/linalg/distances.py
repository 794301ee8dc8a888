"""The p-norm distances between rows: aclnnCdist, aclnnCdistBackward and aclnnPdist."""

import math

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, sqrt, where
from aclnn.ir.structure import take
from aclnn.level0.moves import contiguous, expanded
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Step,
    checks,
    invalid,
    kernel_refused,
    operator,
    require_copyable,
)
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction.magnitudes import norm_of_vectors
from aclnn.ops.reduction.routes import write_unasked
from aclnn.ops.terms import ByChip, DType, Family, Shape, broadcast_shapes

_BETWEEN_TWO = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_GRADIENTS = ByChip("FLOAT FLOAT16 BF16")
_WITHIN_ONE = ByChip("FLOAT FLOAT16")
_WITHOUT_PRODUCTS = 2  # PyTorch's donot_use_mm_for_euclid_dist
_INFINITE_ORDER = -1
_DISTANCES, _GRADIENT = Step("Cdist", Core.AICORE), Step("CdistGrad", Core.AICORE)


def _require_order(p: float) -> None:
    if not p >= 0:
        raise invalid(f"p is {p}, but must not be negative or NaN")


def _pairs_shape(x: Operand, y: Operand) -> Shape:
    if (batch := broadcast_shapes(x.shape[:-2], y.shape[:-2])) is None:
        raise invalid(f"x1 has shape {list(x.shape)} and x2 {list(y.shape)}, but their batches do not broadcast")
    return (*batch, x.shape[-2], y.shape[-2])


def _kernel_dtype(call: Composer, x: Operand) -> DType:
    return DType.FLOAT if x.dtype is DType.BF16 and not call.chip.is_950 else x.dtype


def _widened(x: Operand) -> Array:
    return Array(x.node).to(DType.FLOAT)


def _differences(x: Operand, y: Operand) -> Array:
    """By the batch, the row of `x`, the row of `y` and the column."""
    return _widened(x).unsqueezed(-2) - _widened(y).unsqueezed(-3)


def _distances_route(call: Composer, operands: list[Interim], pairs: Shape, dtype: DType) -> Interim:
    """A2 and A3 first write out both rows of every pair."""
    operands = [expanded(call, x, pairs[:-2] + x.shape[-2:]) for x in operands]
    if not call.chip.is_950:
        operands = [call.record_cast(x, dtype) for x in operands]
        operands = [expanded(call, x, pairs + x.shape[-1:]) for x in operands]
    return call.record(_DISTANCES, *operands, shape=pairs)


@operator(
    "Cdist(Tensor x1, Tensor x2, float p = 2, int64_t compute_mode = 2, out Tensor out)",
    "math/cdist",
    _BETWEEN_TWO,
    results=lambda x, y, p, mode: [(x.dtype, _pairs_shape(x, y))],
    step=None,
)
def cdist(call: Composer, x: Operand, y: Operand, p: float, mode: int, out: Operand) -> None:
    """The p-norm distance from each row of `x1` to each row of `x2`. Their batches broadcast.

    `compute_mode` must be 2 where `p` is 2, and is otherwise ignored.
    """
    checks.require_one_dtype(call, _BETWEEN_TWO, x, y, out)
    for each in (x, y, out):
        checks.require_rank(each, *range(2, checks.MOST_AXES + 1))
    if x.shape[-1] != y.shape[-1]:
        raise invalid(f"x1 has {x.shape[-1]} columns, but x2 has {y.shape[-1]}")
    _require_order(p)
    if abs(p - 2) < 1e-6 and mode != _WITHOUT_PRODUCTS:
        raise invalid(f"compute_mode is {mode}, but must be 2 where p is 2")
    if 0 in x.shape[:-1] + y.shape[:-1]:
        return
    held, pairs, dtype = [contiguous(call, x), contiguous(call, y)], _pairs_shape(x, y), _kernel_dtype(call, x)
    require_copyable(full(pairs, 0, x.dtype), out)
    if x.is_empty:
        return fill(call, out, 0)
    made = _distances_route(call, held, pairs, dtype)
    call.write(out, norm_of_vectors(_differences(x, y), p, (-1,)), dtype, made=made)


@operator(
    "CdistBackward(Tensor grad, Tensor x1, Tensor x2, Tensor cdist, float p = 2, out Tensor out)",
    "math/cdist_backward",
    _GRADIENTS,
    results=lambda grad, x, *_: [(x.dtype, x.shape)],
    step=None,
)
def cdist_backward(
    call: Composer, grad: Operand, x: Operand, y: Operand, distances: Operand, p: float, out: Operand
) -> None:
    """The gradient of `aclnnCdist` for `x1`, which must have the whole batch.

    `p` = -1 stands for infinity. Chips before A2 have no kernel. An `x2` without rows gives zeros, where CANN returns
    before writing them.

    For infinity, as on a card, the unrounded differences are compared with `cdist`. So a pair of FLOAT16 or BF16 rows
    has no gradient if its distance was rounded up, or on the 950 if it was rounded at all.
    """
    checks.require_one_dtype(call, _GRADIENTS, grad, x, y, distances, out)
    checks.require_rank(grad, *range(2, checks.MOST_AXES))
    for each in (x, y, distances, out):
        checks.require_rank(each, grad.rank)
    if (columns := broadcast_shapes(x.shape[-1:], y.shape[-1:])) is None:
        raise invalid(f"x1 has {x.shape[-1]} columns, but x2 has {y.shape[-1]}")
    for each in (distances, grad):
        checks.require_shape(each, _pairs_shape(x, y))
    checks.require_shape(out, x.shape)
    if p < 0 and p != _INFINITE_ORDER:
        raise invalid(f"p is {p}, but must be -1 or not negative")
    if x.is_empty or y.is_empty:
        return write_unasked(call, out, full(out.shape, 0, out.dtype))
    if call.chip.is_before_a2:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator")
    require_copyable(full(grad.shape[:-1] + columns, 0, x.dtype), out)
    held, dtype = [contiguous(call, each) for each in (grad, x, y, distances)], _kernel_dtype(call, x)
    held = [call.record_cast(each, dtype) for each in held]
    step = _GRADIENT._replace(keeps_format=call.chip.is_950)
    made = call.record(step, *(expanded(call, each, grad.shape + columns) for each in held), shape=out.shape)
    weights, lengths = (_widened(each).unsqueezed(-1) for each in (grad, distances))
    slopes = _slopes(_differences(x, y), lengths, p, call.chip.is_950)
    call.write(out, (weights * slopes).sum(-2) if p else full(out.shape, 0, DType.FLOAT), dtype, made=made)


def _slopes(differences: Array, lengths: Array, p: float, is_950: bool) -> Array:
    """Of a norm by its elements, and 0 where it has a corner."""
    signs = (differences > 0).to(DType.FLOAT) - (differences < 0).to(DType.FLOAT)
    if p == 1:
        return signs
    if p == _INFINITE_ORDER or p == math.inf:
        return where(abs(differences).equals(lengths) if is_950 else abs(differences) >= lengths, signs, 0)
    slopes = differences / lengths if p == 2 else signs * (abs(differences) / lengths) ** (p - 1)
    return where(lengths.equals(0) | differences.equals(0), 0, slopes)


def _pair_count(x: Operand) -> int:
    return x.shape[0] * (x.shape[0] - 1) // 2


@operator(
    "Pdist(Tensor self, float p = 2, out Tensor out)",
    "math/pdist",
    _WITHIN_ONE,
    results=lambda x, p: [(x.dtype, (_pair_count(x),))],
    step=Step("Pdist", Core.AICORE),
)
def pdist(call: Composer, x: Operand, p: float, out: Operand) -> None:
    """The p-norm distance from each row to each later one.

    Only the 910A, A2 and A3 have a kernel.
    """
    checks.require_one_dtype(call, _WITHIN_ONE, x, out)
    checks.require_rank(x, 2)
    checks.require_shape(out, (_pair_count(x),))
    _require_order(p)
    if out.is_empty or x.is_empty:
        return fill(call, out, 0)
    if call.chip.family not in (Family.ASCEND910, Family.A2, Family.A3):
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator")
    # From the end, the rows have 1, 2, 3, ... pairs, so each begins at a triangular number.
    remaining, last = out.size - 1 - iota(out.shape, 0), x.shape[0] - 1
    passed = ((sqrt((8 * remaining + 1).to(DType.DOUBLE)) - 1) / 2).to(DType.INT64)
    first, second = last - 1 - passed, last - remaining + passed * (passed + 1) / 2
    rows = call.read(x)
    call.write(out, norm_of_vectors(take(rows, 0, first.stored()) - take(rows, 0, second.stored()), p, (1,)))
