"""Left padding: each sequence ends the same number of places before its tensor does, and only the device has that."""

from dataclasses import replace

from aclnn.core.spec import resized
from aclnn.ir.array import Array
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_scores import LAST, ROW, Coding, Rotary, by_batch
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.structure import gather
from aclnn.ops import Composer, Operand
from aclnn.ops.attention.infer_job import Job


def padded_results(call: Composer, job: Job, attention: Attention) -> list[Array]:
    """Moves every sequence to the front, attends, and moves the results back. Rows of padding see nothing."""
    given, scores, is_seen = job.given, attention.scores, None
    if given.kvPaddingSize:
        starts = _starts(call, given.kvPaddingSize, job.rooms[0], job.key_lengths)
        is_seen = starts >= 0 if job.is_single else None
        starts = maximum(starts, 0)
        keys, values = ((_from(x, ROW, starts).stored(),) for x in (*scores.keys, *attention.values))
        rotary = scores.rotary and Rotary(scores.rotary.query, _from(scores.rotary.keys, ROW, starts))
        scores = replace(scores, keys=keys, rotary=rotary, coding=_moved(scores.coding, starts))
        attention = replace(attention, values=values, coding=_moved(attention.coding, starts))
        scores = replace(scores, mask=_perhaps(scores.mask, LAST, starts), shift=_perhaps(scores.shift, LAST, starts))
    if not given.queryPaddingSize or job.is_single:
        results = replace(attention, scores=scores).results()
    else:
        starts = maximum(_starts(call, given.queryPaddingSize, job.query.length, job.query_lengths), 0)
        rotary = scores.rotary and Rotary(_from(scores.rotary.query, ROW, starts), scores.rotary.keys)
        scores = replace(scores, query=_from(scores.query, ROW, starts).stored(), rotary=rotary)
        scores = replace(scores, mask=_perhaps(scores.mask, ROW, starts), shift=_perhaps(scores.shift, ROW, starts))
        results = [_from(x, ROW, -starts) for x in replace(attention, scores=scores).results()]
        is_seen = iota((1, 1, 1, job.query.length, 1), ROW) >= starts
    return results if is_seen is None else [where(is_seen, x, 0) for x in results]


def _starts(call: Composer, padding: Operand, room: int, lengths: tuple[int, ...]) -> Array:
    behind = minimum(maximum(call.read(padding), 0), room + 1).reshape((1,) * 5)
    return room - behind - by_batch(lengths)


def _from(x: Array, axis: int, starts: Array) -> Array:
    size = x.shape[axis]
    return x if size <= 1 else gather(x, axis, iota(resized((1,) * 5, axis, size), axis) + starts)


def _perhaps(x: Array | None, axis: int, starts: Array) -> Array | None:
    return None if x is None else _from(x, axis, starts)


def _moved(coding: Coding | None, starts: Array) -> Coding | None:
    return coding and Coding(_from(coding.scale, ROW, starts), _perhaps(coding.offset, ROW, starts))
