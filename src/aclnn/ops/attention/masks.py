"""What hides keys from queries, or shifts their scores: the checks, and the arrays that attention then reads."""

from enum import IntEnum

from aclnn.core.dtypes import DType
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.composites.attention_scores import Band
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.attention.layouts import Sizes

TRIANGLE = (2048, 2048)


class Sparse(IntEnum):
    DEFAULT = 0
    ALL_MASK = 1
    LEFT_UP_CAUSAL = 2
    RIGHT_DOWN_CAUSAL = 3
    BAND = 4


def lengths_of(name: str, given: tuple[int, ...] | None, batches: int, room: tuple[int, ...]) -> tuple[int, ...]:
    """One for all batches or one for each, as `room` has too."""
    if not given:
        return room
    if 1 < len(given) < batches:
        raise invalid(f"{name} has {len(given)} values, but needs one, or one for each of the {batches} batches")
    given = given[:batches]
    for batch in range(max(len(given), len(room))):
        length, most = given[batch % len(given)], room[batch % len(room)]
        if not 0 <= length <= most:
            raise invalid(f"{name} has {length} for batch {batch}, but must be from 0 to its sequence's length, {most}")
    return given


def shift_of(call: Composer, shift: Operand, query: Sizes, key_heads: int, keys: int) -> Array:
    checks.require_rank(shift, 4)
    batches, heads, rows, columns = shift.shape
    has_rows = rows == 1 if query.length == 1 else rows >= query.length
    if batches not in (1, query.batches) or heads != query.heads or not has_rows or columns < keys:
        wanted = f"[{query.batches} or 1, {query.heads}, {query.length}, {keys}]"
        raise invalid(f"{shift.name} has shape {list(shift.shape)}, but must cover the scores, {wanted}")
    return call.read(shift).split(1, (key_heads, heads // key_heads))


def decoding_mask(call: Composer, mask: Operand | None, mode: int, query: Sizes, keys: int) -> Array | None:
    """For a single query, which has no band."""
    if mask is None or (mode == Sparse.RIGHT_DOWN_CAUSAL and mask.shape == TRIANGLE):
        return None
    checks.require_rank(mask, 2, 3, 4)
    if mask.shape[0] != query.batches or mask.shape[-1] < keys:
        wanted = f"{query.batches} batches first and at least {keys} keys last"
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but for a single query must have {wanted}")
    rows = mask.size // mask.shape[-1]
    if rows > query.batches > 1:
        call.depart(
            f"{mask.name} has several rows for each batch, but a single query's batch b reads row b of them all"
        )
    return _truths(call, mask).reshape((rows, 1, 1, 1, mask.shape[-1])).sliced(0, 0, query.batches)


def _truths(call: Composer, mask: Operand) -> Array:
    return call.read(mask).to(DType.BOOL)


def prompt_mask(call: Composer, mask: Operand | None, mode: int, query: Sizes, keys: int) -> Array | None:
    """None also for the fixed triangle of modes 2 to 4, which the band stands for."""
    if not 0 <= mode <= Sparse.BAND:
        raise invalid(f"sparseMode is {mode}, but must be from 0 to {Sparse.BAND.value}")
    if mask is None:
        if mode != Sparse.DEFAULT:
            raise invalid(f"attenMaskOptional is null or empty, but sparseMode {mode} needs a mask")
        return None
    checks.require_rank(mask, 2, 3, 4)
    batches, heads = (*mask.shape[:-2], 1, 1)[:2]
    rows, columns = mask.shape[-2:]
    if mode > Sparse.ALL_MASK:
        if (batches, heads, rows, columns) != (1, 1, *TRIANGLE):
            raise invalid(f"{mask.name} has shape {list(mask.shape)}, but sparseMode {mode} needs {list(TRIANGLE)}")
        return None
    if batches not in (1, query.batches) or heads != 1 or rows < query.length or columns < keys:
        wanted = f"[{query.batches} or 1, 1, {query.length}, {keys}]"
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but must cover the scores, {wanted}")
    return _truths(call, mask).reshape((batches, 1, 1, rows, columns))


def band_of(mode: int, before: int, after: int, queries: int, keys: int) -> Band:
    """For a call that has a mask. `queries` is the shortest sequence's count."""
    if mode == Sparse.ALL_MASK:
        return Band()
    if mode in (Sparse.LEFT_UP_CAUSAL, Sparse.RIGHT_DOWN_CAUSAL):
        return Band(None, 0, mode == Sparse.RIGHT_DOWN_CAUSAL)
    if before + after < 0:
        raise invalid(f"preTokens is {before} and nextTokens is {after}, but their sum must not be negative")
    if mode == Sparse.DEFAULT and (after <= min(-queries, -1) or before <= min(-keys, -1)):
        raise invalid(f"preTokens {before} and nextTokens {after} leave none of the {keys} keys to {queries} queries")
    return Band(before, after, mode == Sparse.BAND)
