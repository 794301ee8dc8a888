"""What hides keys from queries, or shifts their scores: the checks, and the arrays that attention then reads."""

from enum import IntEnum
from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.composites.attention_scores import Band, largest, smallest
from aclnn.ops import Composer, Operand, checks, invalid
from aclnn.ops.attention.infer_job import JOINED_SIZES, PLAIN_LAYOUTS, Entry, Feature, Job
from aclnn.ops.terms import DType

TRIANGLE = (2048, 2048)
_MASKED_SCORE = -10000  # times a FLOAT16 mask


class Sparse(IntEnum):
    DEFAULT = 0
    ALL_MASK = 1
    LEFT_UP_CAUSAL = 2
    RIGHT_DOWN_CAUSAL = 3
    BAND = 4


class Hiding(NamedTuple):
    """As `Scores` takes them."""

    band: Band = Band()
    mask: Array | None = None
    shift: Array | None = None
    tree: Array | None = None


def hiding_of(call: Composer, job: Job) -> Hiding:
    given = job.given
    shift = given.pseShift and _shift(call, job, given.pseShift)
    if given.attenMask:
        call.make_contiguous(given.attenMask)
    if job.is_single and not job.has(Feature.TREE):
        return Hiding(mask=_single_mask(call, job, given.attenMask), shift=shift)
    _check_mode(job)
    if not given.attenMask:
        return Hiding(shift=shift)
    if job.has(Feature.TREE):
        return Hiding(Band(is_from_end=True), tree=_tree(call, job, given.attenMask))
    mask, band = _prompt_mask(call, job, given.attenMask), _band(job)
    if mask is not None and mask.dtype is DType.FLOAT:
        return Hiding(band, shift=mask * _MASKED_SCORE)
    return Hiding(band, mask, shift)


def _shift(call: Composer, job: Job, shift: Operand) -> Array:
    checks.require_rank(shift, 4)
    (batches, heads, rows, columns), (all_batches, all_heads, queries, keys) = shift.shape, job.covered
    has_rows = rows == 1 if job.is_single else rows >= queries or (rows == 1 and job.chip.is_950)
    if batches not in (1, all_batches) or heads != all_heads or not has_rows or columns < keys:
        wanted = f"[{all_batches} or 1, {all_heads}, {queries}, {keys}]"
        raise invalid(f"{shift.name} has shape {list(shift.shape)}, but must cover the scores, {wanted}")
    return call.view(shift).split(1, (job.key_heads, heads // job.key_heads)).to(DType.FLOAT)


def _single_mask(call: Composer, job: Job, mask: Operand | None) -> Array | None:
    if mask is None or (job.given.sparseMode == Sparse.RIGHT_DOWN_CAUSAL and mask.shape == TRIANGLE):
        return None
    checks.require_rank(mask, *((3, 4) if job.chip.is_950 else (2, 3, 4)))
    keys = job.covered.head_size if job.has(Feature.PAGED) else largest(job.key_lengths) + job.prefix_length
    keys = max(job.rooms) if job.given.kvPaddingSize else keys
    batches = 1 if job.chip.is_950 and mask.shape[0] == 1 else job.batches
    if mask.shape[0] != batches or mask.shape[-1] < keys:
        wanted = f"{batches} batches first and at least {keys} keys last"
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but for a single query must have {wanted}")
    rows = mask.size // mask.shape[-1]
    truths = call.read(mask).to(DType.BOOL)
    if job.chip.is_950:
        return truths.reshape((batches, 1, 1, rows // batches, mask.shape[-1])).sliced(3, 0, 1)
    if rows > batches > 1:
        reason = "has several rows for each batch, but a single query's batch b reads row b of them all"
        call.depart(f"{mask.name} {reason}")
    return truths.reshape((rows, 1, 1, 1, mask.shape[-1])).sliced(0, 0, batches)


def _check_mode(job: Job) -> None:
    given, mode = job.given, job.given.sparseMode
    has_trees = job.has(Feature.ROTARY) or (job.has(Feature.CODED_KEYS) and given.key[0].rank == 5)
    if not (0 <= mode <= Sparse.BAND or (job.has(Feature.TREE) and has_trees and not job.chip.is_950)):
        others = "" if job.chip.is_950 else ", or 9 with rotary parts or a quantised NZ cache"
        raise invalid(f"sparseMode is {mode}, but must be from 0 to {Sparse.BAND.value}{others}")
    if mode != Sparse.DEFAULT and not given.attenMask:
        raise invalid(f"attenMaskOptional is null or empty, but sparseMode {mode} needs a mask")
    modes: tuple[int, ...] = ()
    if job.is_split_fuse:
        modes = 3, 4
    elif job.has(Feature.CODED_QUERY) and given.dequantScaleQuery:
        modes = 3, 9
    elif job.is_legacy and (job.layout == "TND" or given.key[0].rank == 5):
        modes = (3,) if job.entry is Entry.PROMPT else (3, 9)
    elif job.chip.is_950 and job.has(Feature.UNEQUAL) and (job.query.head_size, job.value_size) != JOINED_SIZES:
        modes = 0, 2, 3
    if modes and given.attenMask and mode not in modes:
        raise invalid(f"sparseMode is {mode}, but here a mask needs {' or '.join(map(str, modes))}")


def _prompt_mask(call: Composer, job: Job, mask: Operand) -> Array | None:
    """None for the fixed triangle of modes 2 to 4, which the band stands for. A FLOAT16 mask gives numbers."""
    mode, (all_batches, _, queries, keys) = job.given.sparseMode, job.covered
    checks.require_rank(mask, 2, 3, 4)
    batches, heads = (*mask.shape[:-2], 1, 1)[:2]
    rows, columns = mask.shape[-2:]
    if mode > Sparse.ALL_MASK:
        if (batches, heads, rows, columns) != (1, 1, *TRIANGLE):
            raise invalid(f"{mask.name} has shape {list(mask.shape)}, but sparseMode {mode} needs {list(TRIANGLE)}")
        return None
    is_plain = job.given.inputLayout in PLAIN_LAYOUTS and not job.has(Feature.ROTARY | Feature.UNEQUAL)
    if job.chip.is_950 or not (is_plain or job.is_legacy):
        checks.require_rank(mask, 3, 4)
    if batches not in (1, all_batches) or heads != 1 or rows < queries or columns < keys:
        wanted = f"[{all_batches} or 1, 1, {queries}, {keys}]"
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but must cover the scores, {wanted}")
    numbers = call.read(mask)
    return (numbers if mask.dtype is DType.FLOAT16 else numbers.to(DType.BOOL)).reshape((batches, 1, 1, rows, columns))


def _tree(call: Composer, job: Job, mask: Operand) -> Array:
    queries, keys = job.query_lengths, job.key_lengths
    if not job.has(Feature.PACKED):
        checks.require_shape(mask, (job.batches, job.query.length, job.query.length))
    elif job.entry is not Entry.SIZING:
        checks.require_shape(mask, (sum(length * length for length in queries),))
    for batch in range(max(len(queries), len(keys))):
        if 0 < (count := keys[batch % len(keys)]) < queries[batch % len(queries)]:
            raise invalid(f"batch {batch} has more queries than its {count} keys, which sparseMode 9 does not take")
    return call.view(mask).reinterpreted(DType.UINT8).reshape((mask.size,))


def _band(job: Job) -> Band:
    """For a call that has a mask."""
    mode, before, after = job.given.sparseMode, job.given.preTokens, job.given.nextTokens
    if mode == Sparse.ALL_MASK or (mode == Sparse.DEFAULT and job.has(Feature.PADDING)):
        return Band()
    if mode in (Sparse.LEFT_UP_CAUSAL, Sparse.RIGHT_DOWN_CAUSAL):
        return Band(None, 0, mode == Sparse.RIGHT_DOWN_CAUSAL)
    if before + after < 0:
        raise invalid(f"preTokens is {before} and nextTokens is {after}, but their sum must not be negative")
    if mode == Sparse.DEFAULT and job.entry is not Entry.SIZING and not job.chip.is_950:
        queries, keys = smallest(job.query_lengths), job.covered.head_size
        if after <= min(-queries, -1) or before <= min(-keys, -1):
            left = f"none of the {keys} keys to {queries} queries"
            raise invalid(f"preTokens {before} and nextTokens {after} leave {left}")
    return Band(before, after, mode == Sparse.BAND)
