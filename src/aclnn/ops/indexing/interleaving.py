"""Repeating each element or slice as often as a tensor says, and the gradient of that."""

from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.ir.graph import Op
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, kernels, operator, unsupported
from aclnn.ops.indexing.places import added_at, along, flat, owners
from aclnn.ops.movement.common import deliver, moved_as
from aclnn.ops.movement.interleaving import INTERLEAVE, INTERLEAVED, broadcast_to_an_axis, record_interleaving
from aclnn.ops.terms import INDICES, ByChip, DType, resized

_TAKES = {"self out": INTERLEAVED, "repeats": INDICES}
_SUMMED = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_TRUSTED = "\n\n`outputSize` is trusted to be the sum of the repeats, none of which may be negative."


def _sources(repeats: Array, count: int, total: int) -> Array:
    return owners(repeats.to(DType.INT64).broadcast_to((count,)).scan(Op.ADD, 0), total)


def _require_repeats(call: Composer, x: Operand, repeats: Operand, count: int, out: Operand) -> None:
    checks.require_one_dtype(call, INTERLEAVED, x, out)
    checks.require_supported(call, INDICES, repeats)
    checks.require_rank(repeats, 0, 1)
    if repeats.size not in (1, count):
        raise invalid(f"repeats has {repeats.size} elements, but must have 1 or {count}")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)


def _write(call: Composer, x: Operand, axis: int | None, repeats: Operand, total: int, out: Operand) -> None:
    made = record_interleaving(call, x, axis, repeats, total, out)
    table, axis = (flat(Array(x.node)), 0) if axis is None else (Array(x.node), axis)
    result = structure.take(table, axis, _sources(Array(repeats.node), table.shape[axis], total))
    call.write(out, result, moved_as(x), made=made)


@operator(
    "RepeatInterleave(Tensor self, Tensor repeats, int64_t outputSize, out Tensor out)",
    "nn/repeat_interleave",
    _TAKES,
    results=lambda x, repeats, total: [(x.dtype, (total,))],
    step=None,
    doc=f"Flattens `self`, and repeats each element as often as `repeats` says.{_TRUSTED}",
)
def repeat_elements(call: Composer, x: Operand, repeats: Operand, total: int, out: Operand) -> None:
    _require_repeats(call, x, repeats, x.size, out)
    if x.is_empty or out.is_empty:
        return
    if total == x.size and repeats.size == 1:
        made, _ = (broadcast_to_an_axis(call, each) for each in (x, repeats))
        return deliver(call, out, Array(x.node), moves.reshaped(made, (total,)))
    _write(call, x, None, repeats, total, out)


@operator(
    "RepeatInterleaveWithDim(Tensor self, Tensor repeats, int64_t dim, int64_t outputSize, out Tensor out)",
    "nn/repeat_interleave",
    _TAKES,
    results=lambda x, repeats, dim, total: [(x.dtype, resized(x.shape, checks.axis_of("dim", dim, x), total))],
    step=None,
    doc=f"Repeats each slice along the axis `dim` as often as `repeats` says.{_TRUSTED}",
)
def repeat_slices(call: Composer, x: Operand, repeats: Operand, dim: int, total: int, out: Operand) -> None:
    axis = checks.real_axis_of("dim", dim, x)
    _require_repeats(call, x, repeats, x.shape[axis], out)
    if total and not x.is_empty:
        _write(call, x, axis, repeats, total, out)


@operator(
    "RepeatInterleaveTensor(Tensor repeats, int64_t outputSize, out Tensor out)",
    "nn/repeat_interleave",
    INDICES,
    results=lambda repeats, total: [(repeats.dtype, (total,))],
    step=None,
    doc=f"Each of the numbers 0, 1, 2 and so on, as often as the vector `repeats` says.{_TRUSTED}",
)
def repeat_numbers(call: Composer, repeats: Operand, total: int, out: Operand) -> None:
    checks.require_one_dtype(call, INDICES, repeats, out)
    if not repeats.is_empty:
        checks.require_rank(repeats, 1)
    if not (repeats.is_empty or out.is_empty):
        checks.require_shape(out, (total,))
        numbers = call.record(kernels.RANGE, dtype=repeats.dtype, shape=repeats.shape)
        made = call.record(INTERLEAVE, numbers, call.view(repeats, DType.INT64), shape=(total,))
        call.write(out, _sources(Array(repeats.node), repeats.size, total), made=made)


def _gradient_results(grad: Operand, repeats: Operand, dim: int) -> Results:
    return [(grad.dtype, grad.shape if repeats.size == 1 else resized(grad.shape, dim % grad.rank, repeats.size))]


@operator(
    "RepeatInterleaveGrad(Tensor yGrad, Tensor repeats, int64_t axis = -1, out const Tensor out)",
    "nn/repeat_interleave_grad",
    {"yGrad out": _SUMMED, "repeats": INDICES},
    results=_gradient_results,
    step=Step("RepeatInterleaveGrad", Core.AICORE),
)
def repeat_gradient(call: Composer, grad: Operand, repeats: Operand, dim: int, out: Operand) -> None:
    """Sums the runs of slices along `axis` whose lengths `repeats` gives. It needs an A2 or a later chip.

    The lengths are trusted to add up to that axis. A single one holds for all runs; an `out` that is not given is then
    as long as `yGrad`, with zeros after the sums. `out` may have any shape. Not implemented: an `out` whose size is not
    that of the sums, which CANN does not check.
    """
    checks.require_kernel(call, _SUMMED, "an A2 or a later chip")
    checks.require_one_dtype(call, _SUMMED, grad, out)
    checks.require_supported(call, INDICES, repeats)
    if repeats.is_empty:
        raise checks.tiling_failed("repeats is empty")
    with checks.during_tiling():
        checks.require_rank(repeats, 0, 1)
        checks.require_rank_at_most(call, checks.MOST_AXES, grad)
        axis = checks.axis_of("axis", dim, grad)
    if out.is_empty:
        return
    if grad.is_empty:
        return call.write(out, full(out.shape, 0, out.dtype))
    shape = grad.shape or (1,)
    length = shape[axis]
    count, rest = divmod(out.size, grad.size // length)
    if rest or (length % count if repeats.size == 1 else count != repeats.size):
        raise unsupported("an out whose size is not that of the sums")
    places = along(_sources(call.view(repeats), count, length), axis, len(shape))
    sums = added_at(full(resized(shape, axis, count), 0, DType.FLOAT), axis, places, call.read(grad).reshape(shape))
    call.write(out, sums.reshape(out.shape))
