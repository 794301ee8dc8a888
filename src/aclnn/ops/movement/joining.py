"""Joining a list of tensors: along an axis that they have, or a new one."""

import math
from collections.abc import Sequence

from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, step_failed
from aclnn.ops.movement.common import BASIC
from aclnn.ops.promotion import common_dtype, require_result_fits
from aclnn.ops.terms import COMPLEX, FP4, FP8, WIDE_UNSIGNED, ByChip, DType, Shape, log_name, resized

_NEWER = f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0 {FP4}"
_JOINED = ByChip(f"{BASIC} DOUBLE COMPLEX64", from_a2="BF16", on_310b="BF16", on_950=_NEWER)
_STACKED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16")


def _counted(tensors: Sequence[Operand]) -> list[Operand]:
    return [x for x in tensors if x.shape != (0,)]


def _cat_layout(tensors: Sequence[Operand], dim: int) -> tuple[int, Shape]:
    first = tensors[0]
    axis = checks.real_axis_of("dim", dim, first)
    for x in tensors:
        if x.rank != first.rank or resized(x.shape, axis) != resized(first.shape, axis):
            theirs = f"{first.name}'s, {list(first.shape)}"
            raise invalid(f"{x.name} has shape {list(x.shape)}, which may differ from {theirs}, only on axis {axis}")
    return axis, resized(first.shape, axis, sum(x.shape[axis] for x in tensors))


def _cat_results(tensors: Sequence[Operand], dim: int) -> Results:
    if counted := _counted(tensors):
        return [(common_dtype(*counted), _cat_layout(counted, dim)[1])]
    return [(tensors[0].dtype, (0,))]


@operator(
    "Cat(TensorList tensors, int64_t dim = 0, out Tensor out)", "math/cat", _JOINED, results=_cat_results, step=None
)
def cat(call: Composer, tensors: Sequence[Operand], dim: int, out: Operand) -> None:
    """Joins the tensors along the axis `dim`, in their common dtype.

    Tensors of shape [0] are passed over. One of 4 bits must have an even number of elements from `dim` on.
    """
    tensors = _counted(tensors)
    if not tensors:
        return
    checks.require_supported(call, _JOINED, *tensors, out)
    dtype = common_dtype(*tensors)
    if dtype is DType.COMPLEX128:
        raise invalid(f"the common dtype of tensors is {log_name(dtype)}, which cannot be joined")
    require_result_fits(dtype, out)
    checks.require_plain_format(tensors[0])
    for x in (*tensors, out):
        checks.require_same_format(x, tensors[0])
    checks.require_rank_at_most(call, checks.MOST_AXES, tensors[0])
    axis, shape = _cat_layout(tensors, dim)
    parts = [x for x in tensors if not x.is_empty]
    if not parts:
        return
    is_copy = len(parts) == 1 and dtype.bits >= 8
    for x in parts:
        if dtype.bits < 8 and math.prod(x.shape[axis:]) % 2:
            raise step_failed(f"{x.name} has shape {list(x.shape)}, but must fill whole bytes from axis {axis} on")
    checks.require_result_shape(out, shape, step_failed if is_copy else invalid)
    if is_copy:
        return call.write(out, call.view(parts[0], out.dtype))
    joined = concatenate([call.view(x, dtype) for x in parts], axis)
    call.write(out, call.step(Step("ConcatD"), joined, dtype), dtype)


def _stack_layout(tensors: Sequence[Operand], dim: int) -> tuple[int, Shape]:
    first = tensors[0]
    checks.require_in_range("dim", dim, -first.rank - 1, first.rank, first)
    for x in tensors:
        checks.require_shape(x, first.shape)
    axis = dim % (first.rank + 1)
    return axis, (*first.shape[:axis], len(tensors), *first.shape[axis:])


@operator(
    "Stack(unchecked TensorList tensors, int64_t dim = 0, unchecked out Tensor out)",
    "math/stack",
    _STACKED,
    results=lambda tensors, dim: [(common_dtype(tensors[0], *tensors[1:]), _stack_layout(tensors, dim)[1])],
    step=Step("Pack"),
)
def stack(call: Composer, tensors: Sequence[Operand], dim: int, out: Operand) -> None:
    """Joins tensors of one shape along a new axis `dim`, in their common dtype."""
    if not tensors:
        raise invalid("tensors is empty, but must hold at least one tensor")
    checks.require_supported(call, _STACKED, *tensors, out)
    dtype = common_dtype(*tensors)
    require_result_fits(dtype, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, tensors[0])
    axis, shape = _stack_layout(tensors, dim)
    if not tensors[0].is_empty:
        checks.require_result_shape(out, shape)
        call.write(out, concatenate([call.view(x, dtype).unsqueezed(axis) for x in tensors], axis), dtype)
