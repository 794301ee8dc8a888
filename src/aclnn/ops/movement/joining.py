"""Joining a list of tensors: along an axis that they have, or a new one."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import islice

from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate
from aclnn.level0 import moves
from aclnn.level0.conversion import cast_value
from aclnn.ops import (
    Composer,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    step_failed,
)
from aclnn.ops.movement.common import BASIC
from aclnn.ops.promotion import defined, promote, require_result_fits
from aclnn.ops.terms import COMPLEX, FP4, FP8, WIDE_UNSIGNED, ByChip, Chip, DType, Shape, Spec, resized

_NEWER = f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0 {FP4}"
_JOINED = ByChip(f"{BASIC} DOUBLE COMPLEX64", from_a2="BF16", on_310b="BF16", on_950=_NEWER)
_STACKED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16")
_PACK = Step("Pack", ByChip(f"{BASIC} BF16 DOUBLE {WIDE_UNSIGNED} COMPLEX64"))
_BATCH, _LONG_BATCH = 32, 1536


def in_batches(parts: Iterable[Interim], most: int, join: Callable[[list[Interim]], Interim]) -> list[Interim]:
    """A kernel takes only so many tensors. Each batch is joined before the next is prepared."""
    rest = iter(parts)
    return [join(batch) for batch in iter(lambda: list(islice(rest, most)), [])]


def _common_dtype(tensors: Sequence[Operand]) -> DType:
    return defined(reduce(lambda common, x: promote(x.dtype, common), tensors, tensors[0].dtype), *tensors)


def _cast(call: Composer, x: Operand, dtype: DType) -> Array:
    return Array(cast_value(x.node, dtype, call.chip))


def _prepared(call: Composer, tensors: Sequence[Operand], dtype: DType) -> Iterable[Interim]:
    return (call.record_cast(moves.contiguous(call, x), dtype) for x in tensors)


def _suits_v2(chip: Chip, parts: Sequence[Interim | Operand], axis: int) -> bool:
    """A2 and A3 join many tensors at once along the first axis, if all rows are whole blocks."""
    if not chip.is_a2_or_a3 or axis or not _BATCH < len(parts) <= 2048:
        return False
    return all(x.shape[-1] * parts[0].dtype.bits % 256 == 0 for x in parts)


def _record_concat(call: Composer, axis: int, parts: Sequence[Interim]) -> Interim:
    step = kernels.CONCAT._replace(kernel="ConcatDV2") if _suits_v2(call.chip, parts, axis) else kernels.CONCAT
    if step is kernels.CONCAT and len(parts) > _BATCH and not call.chip.is_950:  # the batches were sized before a cast
        raise step_failed(
            f"{call.chip.name} joins over {_BATCH} tensors of mixed dtypes only if their rows stay multiples of 32 "
            "bytes when cast; cast them first"
        )
    return call.record(step, *parts, shape=resized(parts[0].shape, axis, sum(x.shape[axis] for x in parts)))


def _is_read_in_place(chip: Chip, parts: Sequence[Operand], axis: int) -> bool:
    """The 950 joins a few slices as they lie, if their only gaps are before `axis`, and are not short and many."""
    if not (chip.is_950 and axis and 1 < len(parts) <= _BATCH) or any(x.dtype is not parts[0].dtype for x in parts):
        return False
    has_gaps, width = False, parts[0].dtype.bits // 8 or 1004  # CANN's size of a 4-bit dtype
    for x in parts:
        strides = x.spec.strides
        gaps = [place for place in range(x.rank - 1) if strides[place] != strides[place + 1] * x.shape[place + 1]]
        is_long = math.prod(x.shape[axis:]) * width >= 128 or strides[axis - 1] * width > 128
        is_worthwhile = is_long or x.size * width < chip.vector_cores * 8192
        if (
            strides[-1] != 1
            or gaps not in ([], [axis - 1])
            or not (is_worthwhile and 0 <= strides[axis - 1] < 2**32 - 1)
        ):
            return False
        has_gaps = has_gaps or bool(gaps)
    return has_gaps


def _record_cat(call: Composer, parts: Sequence[Operand], axis: int, dtype: DType) -> Interim:
    def join(batch: list[Interim]) -> Interim:
        return batch[0] if len(batch) == 1 else _record_concat(call, axis, batch)

    if _is_read_in_place(call.chip, parts, axis):
        return _record_concat(call, axis, [moves.as_given(x) for x in parts])
    if len(parts) == 1:
        return _record_concat(call, axis, [moves.contiguous(call, parts[0])])
    most = _LONG_BATCH if call.chip.is_950 or _suits_v2(call.chip, parts, axis) else _BATCH
    joined = in_batches(_prepared(call, parts, dtype), most, join)
    while len(joined) > 1:
        joined = in_batches(joined, most, join)
    return joined[0]


def _has_nothing_to_join(chip: Chip, tensors: Sequence[Spec | None] | None, *others: object) -> bool:
    return tensors is not None and all(x is not None and x.shape == (0,) for x in tensors)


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
        return [(_common_dtype(counted), _cat_layout(counted, dim)[1])]
    return [(tensors[0].dtype, (0,))]


@operator(
    "Cat(TensorList tensors, int64_t dim = 0, out Tensor out)",
    "math/cat",
    _JOINED,
    results=_cat_results,
    step=None,
    before_nulls=_has_nothing_to_join,
)
def cat(call: Composer, tensors: Sequence[Operand], dim: int, out: Operand) -> None:
    """Joins the tensors along the axis `dim`, in their common dtype.

    Tensors of shape [0] are passed over. One of 4 bits must have an even number of elements from `dim` on.
    """
    tensors = _counted(tensors)
    if not tensors:
        return
    checks.require_supported(call, _JOINED, *tensors, out)
    dtype = _common_dtype(tensors)
    if dtype is DType.COMPLEX128:
        raise invalid("the common dtype of tensors is DT_COMPLEX128, which cannot be joined")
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
            raise kernel_refused(f"{x.name} has shape {list(x.shape)}, but must fill whole bytes from axis {axis} on")
    if is_copy:
        checks.require_result_shape(out, shape, step_failed)
        return call.write(out, call.view(parts[0], out.dtype))
    made = _record_cat(call, parts, axis, dtype)
    checks.require_result_shape(out, shape, step_failed if len(parts) == 1 else invalid)
    call.write(out, concatenate([_cast(call, x, made.dtype) for x in parts], axis), made.dtype, made=made)


def _stack_layout(tensors: Sequence[Operand], dim: int) -> tuple[int, Shape]:
    first = tensors[0]
    checks.require_in_range("dim", dim, -first.rank - 1, first.rank, first)
    for x in tensors:
        checks.require_shape(x, first.shape)
    axis = dim % (first.rank + 1)
    return axis, (*first.shape[:axis], len(tensors), *first.shape[axis:])


def _require_before_null_member(chip: Chip, tensors: Sequence[Spec | None] | None, dim: int, out: Spec | None) -> None:
    """CANN never looks for a null in the list, so what it checks until it meets one decides the status."""
    if out is None:
        raise step_failed("out is null, but a tensor is required")
    if tensors and None in tensors:
        for place, x in enumerate(filter(None, tensors[: tensors.index(None)])):
            checks.require_dtype_in(Composer(chip, None), f"tensors[{place}]", x.dtype, _STACKED)


@operator(
    "Stack(unchecked TensorList tensors, int64_t dim = 0, unchecked out Tensor out)",
    "math/stack",
    _STACKED,
    results=lambda tensors, dim: [(_common_dtype(tensors), _stack_layout(tensors, dim)[1])],
    step=None,
    before_nulls=_require_before_null_member,
)
def stack(call: Composer, tensors: Sequence[Operand], dim: int, out: Operand) -> None:
    """Joins tensors of one shape along a new axis `dim`, in their common dtype."""
    if not tensors:
        raise invalid("tensors is empty, but must hold at least one tensor")
    checks.require_supported(call, _STACKED, *tensors, out)
    dtype = _common_dtype(tensors)
    require_result_fits(dtype, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, tensors[0])
    axis, shape = _stack_layout(tensors, dim)
    if tensors[0].is_empty:
        return
    packs = in_batches(
        _prepared(call, tensors, dtype),
        _BATCH,
        lambda batch: call.record(_PACK, *batch, shape=resized(shape, axis, len(batch))),
    )
    if len(packs) > 1 and dtype is DType.COMPLEX128 and call.chip.is_950:
        raise kernel_refused(
            f"tensors has {len(tensors)} members; {call.chip.name} stacks at most {_BATCH} of DT_COMPLEX128"
        )
    while len(packs) > 1:
        packs = in_batches(packs, _BATCH, partial(_record_concat, call, axis))
    checks.require_result_shape(out, shape)
    call.write(out, concatenate([_cast(call, x, dtype).unsqueezed(axis) for x in tensors], axis), dtype, made=packs[0])
