"""aclnnEmbeddingBag."""

import math
from collections.abc import Sequence

from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, is_nan, maximum, minimum, where
from aclnn.ir.graph import Op
from aclnn.level0 import moves
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernel_refused,
    operator,
    unsupported,
)
from aclnn.ops.indexing.places import added_at, flat, for_arithmetic, owners, tally
from aclnn.ops.movement.common import deliver
from aclnn.ops.terms import INDICES, INTEGERS, ByChip, Chip, DType, Shape

_WEIGHTS = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16")
_NUMBERS = ByChip(INTEGERS)
_SUM, _MEAN = 0, 1


def _shapes(chip: Chip, weight: Operand, offsets: Operand, mode: int, has_end: bool) -> tuple[Shape, Shape, Shape]:
    """Of output, bagSize and maxIndices."""
    bags = offsets.size - has_end
    rows, sizes = (bags, weight.shape[1]), (offsets.size if chip.is_950 else bags,)
    return rows, sizes, rows if mode not in (_SUM, _MEAN) else (bags,)


def _results(weight: Operand, indices: Operand, offsets: Operand, *options: int, chip: Chip) -> Results:
    _, mode, _, _, has_end, _ = options
    rows, *others = _shapes(chip, weight, offsets, mode, bool(has_end))
    return [(weight.dtype, rows), *((DType.INT64, shape) for shape in ((indices.size,), *others))]


def _largest(rows: Array, owner: Array, picks: Array, counts: Array) -> tuple[Array, Array]:
    """Of each bag and column, and the first index that has it."""
    shape = (counts.size, rows.shape[1])
    largest = structure.scatter(full(shape, -math.inf, DType.FLOAT), 0, owner, rows, Op.MAXIMUM).stored()
    is_largest = rows.equals(structure.gather(largest, 0, owner)) | is_nan(rows)
    places = where(is_largest, iota(rows.shape, 0), picks.size)
    first = structure.scatter(full(shape, picks.size, DType.INT64), 0, owner, places, Op.MINIMUM)
    return where(counts > 0, largest, 0), where(counts > 0, structure.take(picks, 0, first), 0)


def _record_bags(call: Composer, inputs: Sequence[Operand], shapes: Sequence[Shape]) -> list[Interim]:
    """The kernel's four results. Only the 950 takes and gives INT64."""
    table, *numbers = [moves.contiguous(call, each) for each in inputs]
    numbers[:2] = (
        call.record_cast(each, DType.INT64 if call.chip.is_950 and each.dtype is DType.INT64 else DType.INT32)
        for each in numbers[:2]
    )
    dtype = DType.INT64 if DType.INT64 in (numbers[0].dtype, numbers[1].dtype) else DType.INT32
    rows = call.record(Step("EmbeddingBag", Core.AICORE), table, *numbers, shape=shapes[0])
    return [rows, *(call.record_result(dtype, shape) for shape in shapes[1:])]


@operator(
    "EmbeddingBag(Tensor weight, Tensor indices, Tensor offsets, bool scaleGradByFreq = false, int64_t mode = 0, "
    "bool sparse = false, Tensor? perSampleWeights, bool includeLastOffset = false, int64_t paddingIdx = -1, "
    "out Tensor output, out Tensor offset2bag, out Tensor bagSize, out Tensor maxIndices)",
    "nn/embedding_bag",
    {"weight perSampleWeights output": _WEIGHTS, "indices offsets": _NUMBERS, "offset2bag bagSize maxIndices": INDICES},
    results=_results,
    step=None,
)
def embedding_bag(
    call: Composer,
    weight: Operand,
    indices: Operand,
    offsets: Operand,
    by_frequency: bool,
    mode: int,
    is_sparse: bool,
    factors: Operand | None,
    has_end: bool,
    padding: int,
    *outs: Operand,
) -> None:
    """The sum (`mode` 0), the mean (1) or the maximum of the rows that each bag of `indices` names.

    `offsets` has the start of each bag, ascending from 0, and with `includeLastOffset` the end of the last. The index
    `paddingIdx` is skipped, and an empty bag gives zeros. `offset2bag` gets each index's bag, unless it is empty;
    `bagSize` the number of rows in each bag; and for the maximum, `maxIndices` the row that each element came from.
    Not implemented: the 950's `indices` with two axes, and its `perSampleWeights` with another `mode` than 0.
    """
    out, owners_out, sizes_out, sources_out = outs
    checks.require_one_dtype(call, _WEIGHTS, weight, out, *[factors] if factors else [])
    checks.require_supported(call, _NUMBERS, indices, offsets)
    checks.require_supported(call, INDICES, *outs[1:], max(indices, offsets, key=lambda x: x.dtype.bits))
    checks.require_rank(weight, 2)
    checks.require_rank_at_most(call, 1 + call.chip.is_950, indices, *[factors] if factors else [])
    checks.require_rank_at_most(call, 1, offsets, owners_out, sizes_out)
    if factors and mode != _SUM and not call.chip.is_950:
        raise invalid(f"mode is {mode}, but must be 0 with perSampleWeights")
    for each in (factors, None if owners_out.is_empty else owners_out):
        if each and each.size != indices.size:
            raise invalid(f"{each.name} has {each.size} elements, but indices has {indices.size}")
    shapes, is_largest = _shapes(call.chip, weight, offsets, mode, has_end), mode not in (_SUM, _MEAN)
    if factors:
        checks.require_rank(factors, *range(1, 2 + call.chip.is_950))
    checks.require_rank_at_most(call, 2 if is_largest or call.chip.is_950 else 1, sources_out)
    checks.require_shape(out, shapes[0])
    checks.require_rank(offsets, 1)
    checks.require_result_shape(sizes_out, shapes[1])
    if is_largest:
        checks.require_shape(sources_out, shapes[2])
    elif not call.chip.is_950:
        checks.require_result_shape(sources_out, shapes[2])
    if weight.is_empty or offsets.is_empty:
        return
    has_sources = is_largest or not call.chip.is_950
    if indices.is_empty:
        call.depart("indices is empty, so a card leaves the outputs unwritten instead of clearing them")
        made = [moves.as_given(each) for each in outs]
    else:
        inputs = [weight, indices, offsets, *([factors] if factors else [])]
        made = _record_bags(call, inputs, (shapes[0], (indices.size,), shapes[1], shapes[2] if has_sources else (0,)))
    if out.is_empty:
        if call.chip.is_950 or indices.is_empty:
            return
        raise kernel_refused("offsets has only the end of the last bag, but must have a bag")
    if indices.rank == 2 or (factors and mode != _SUM):
        raise unsupported("indices with two axes, or perSampleWeights with another mode than 0")
    if indices.dtype is not DType.UINT8:  # indices are checked as signed numbers
        call.check_indices(indices, weight, 0, core=Core.AICORE)

    bags, picks = out.shape[0], flat(Array(indices.node)).to(DType.INT64)
    owner = owners(flat(Array(offsets.node)).to(DType.INT64).sliced(0, 1, None), picks.size)
    if not owners_out.is_empty:
        deliver(call, owners_out, minimum(owner, bags - 1), made[1])
    owner = where(picks.equals(padding), bags, owner).stored().unsqueezed(1)  # what is skipped goes to a spare bag
    counts, rows = (
        tally(owner, bags + 1).stored().unsqueezed(1),
        structure.take(Array(weight.node), 0, picks).to(DType.FLOAT),
    )
    sizes = where(iota((bags + 1,), 0) < bags, flat(counts), 0).sliced(0, 0, sizes_out.size)
    if is_largest:
        result, sources = _largest(rows, owner, picks, counts)
        deliver(call, sources_out, sources.sliced(0, 0, bags), made[3])
    else:
        rows = rows * flat(for_arithmetic(Array(factors.node))).unsqueezed(1) if factors else rows
        result = added_at(full((bags + 1, out.shape[1]), 0, DType.FLOAT), 0, owner, rows)
        result = result / maximum(counts, 1).to(DType.FLOAT) if mode == _MEAN else result
        if has_sources:  # as in PyTorch
            deliver(call, sources_out, sizes.sliced(0, 0, bags), made[3])
        elif sources_out.size == bags:
            call.write(sources_out, sizes.sliced(0, 0, bags), made=moves.as_given(sources_out))
    deliver(call, sizes_out, sizes, made[2])
    call.write(out, result.sliced(0, 0, bags), made=made[0])
