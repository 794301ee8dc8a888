"""The scales of quantised keys and values beside a query that is not quantised, which CANN calls antiquant."""

from enum import IntEnum
from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.composites.attention_scores import Coding
from aclnn.ops import Composer, Operand, checks, invalid
from aclnn.ops.attention.infer_job import Feature, Job
from aclnn.ops.attention.infer_limits import require_without
from aclnn.ops.quant.scaling import MICRO_GROUP, powers_of_two
from aclnn.ops.terms import DType, Shape, dtypes, is_integer, log_name

MOST_DRAFTS = 16  # queries of a sequence, for the kernels that were made for the next token


class Mode(IntEnum):
    """What each scale serves."""

    CHANNEL = 0  # or the whole tensor
    TOKEN = 1
    HEAD = 2
    TOKEN_HEAD = 3
    PAGED_TOKEN = 4
    PAGED_TOKEN_HEAD = 5
    TOKEN_GROUP = 6


class _Side(NamedTuple):
    mode: int
    scale: Operand
    offset: Operand | None
    place: int | None = None  # along the first axis, where keys and values share their tensors


_KEYS = {
    Mode.CHANNEL: dtypes("INT8 INT4 HIFLOAT8 FLOAT8_E4M3FN"),
    Mode.TOKEN: dtypes("INT8 INT4 FLOAT8_E4M3FN"),
    Mode.HEAD: dtypes("INT8"),
    Mode.TOKEN_HEAD: dtypes("INT8 INT4"),
    Mode.PAGED_TOKEN: dtypes("INT8 FLOAT8_E4M3FN"),
    Mode.PAGED_TOKEN_HEAD: dtypes("INT8"),
    Mode.TOKEN_GROUP: dtypes("FLOAT4_E2M1"),
}
_PAGED = (Mode.PAGED_TOKEN, Mode.PAGED_TOKEN_HEAD)


def codings(call: Composer, job: Job) -> tuple[Coding, Coding]:
    """Of the keys and of the values."""
    key, value = _sides(job)
    _check_kernel(job, key, value)
    return _coding(call, job, key), _coding(call, job, value)


def _sides(job: Job) -> tuple[_Side, _Side]:
    given = job.given
    if not (given.keyAntiquantScale or given.valueAntiquantScale) and given.antiquantScale and not job.chip.is_950:
        if given.antiquantMode not in ((0, 1) if job.is_single else (0,)):
            raise invalid(f"antiquantMode is {given.antiquantMode}, but must be 0, or 1 for a single query")
        both = _Side(given.antiquantMode, given.antiquantScale, given.antiquantOffset)
        return both._replace(place=0), both._replace(place=1)
    if not (given.keyAntiquantScale and given.valueAntiquantScale):
        shared = "" if job.chip.is_950 else ", or else antiquantScaleOptional"
        raise invalid(
            f"key is quantised, which needs keyAntiquantScaleOptional and valueAntiquantScaleOptional{shared}"
        )
    if bool(given.keyAntiquantOffset) != bool(given.valueAntiquantOffset):
        raise invalid("keyAntiquantOffsetOptional and valueAntiquantOffsetOptional must be given together")
    modes = given.keyAntiquantMode, given.valueAntiquantMode
    if modes != (0, 1) and not (modes[0] == modes[1] and 0 <= modes[0] <= Mode.TOKEN_GROUP):
        wanted = "one mode from 0 to 6, or 0 and 1"
        raise invalid(f"keyAntiquantMode is {modes[0]} and valueAntiquantMode {modes[1]}, but they must be {wanted}")
    if modes[0] == modes[1]:
        checks.require_shape(given.valueAntiquantScale, given.keyAntiquantScale.shape)
    key = _Side(modes[0], given.keyAntiquantScale, given.keyAntiquantOffset)
    return key, _Side(modes[1], given.valueAntiquantScale, given.valueAntiquantOffset)


def _check_kernel(job: Job, key: _Side, value: _Side) -> None:
    given, dtype, is_950 = job.given, job.given.key[0].dtype, job.chip.is_950
    is_whole = key.mode == Mode.CHANNEL and key.scale.shape == (1 if key.place is None else 2,)
    if dtype not in (dtypes("INT8") if is_whole else _KEYS[Mode(key.mode)]) or (key.offset and not is_integer(dtype)):
        raise invalid(f"key is {log_name(dtype)}, which does not go with such scales or offsets in mode {key.mode}")
    if key.mode != value.mode and dtype is not DType.INT4:
        checks.require_same_dtype(given.key[0], "what two modes need", DType.INT8)
        checks.require_same_dtype(given.query, "what two modes need", DType.FLOAT16)
    if key.mode in _PAGED and not job.has(Feature.PAGED):
        raise invalid(f"keyAntiquantMode is {key.mode}, which needs blockTableOptional")
    if dtype is DType.INT4:
        if job.query.head_size % 64 or not job.is_single:
            raise invalid("key is DT_INT4, which needs a single query and a multiple of 64 for D")
        barred = Feature.CODED_RESULT | (Feature(0) if is_950 else Feature.PAGED | Feature.PADDING)
        require_without(job, "keys of DT_INT4", barred)
    if is_950 and job.has(Feature.CODED_RESULT):
        checks.require_same_dtype(given.attentionOut, "key", dtype)
    is_blocked = given.key[0].rank == 5 and not is_950
    if is_blocked and (key.offset or key.place is not None or given.innerPrecise != 1):
        raise invalid("a quantised NZ cache needs innerPrecise 1, separate scales for keys and values, and no offsets")
    if dtype is not DType.INT8 or ((job.is_single or job.has(Feature.PACKED)) and not is_blocked):
        return
    if key.place is not None:
        return checks.require_same_dtype(given.query, "what a prompt with antiquantScaleOptional needs", DType.FLOAT16)
    checks.require_same_dtype(given.query, "what this kernel for quantised keys needs", DType.BF16)
    if value.mode > Mode.TOKEN or (job.query.length > MOST_DRAFTS and not job.has(Feature.PACKED)):
        raise invalid(f"this kernel for quantised keys takes modes 0 and 1, and at most {MOST_DRAFTS} queries")
    barred = Feature.LISTED | Feature.PADDING | Feature.CODED_RESULT
    require_without(job, "these quantised keys", barred | (Feature.SHIFT if is_blocked else Feature.PAGED))
    return None


def _coding(call: Composer, job: Job, side: _Side) -> Coding:
    given, mode = job.given, side.mode
    is_narrow = mode in (Mode.CHANNEL, Mode.HEAD)
    dtype = given.query.dtype if is_narrow else DType.FLOAT8_E8M0 if mode == Mode.TOKEN_GROUP else DType.FLOAT
    if not (job.chip.is_950 and given.keyAntiquantMode != given.valueAntiquantMode and side.scale.dtype is DType.FLOAT):
        checks.require_same_dtype(side.scale, f"what mode {mode} needs", dtype)
    if side.offset:
        checks.require_same_dtype(side.offset, side.scale.name, side.scale.dtype)
        checks.require_shape(side.offset, side.scale.shape)
    shape = _shape_of(job, side)

    def part(x: Operand) -> Array:
        whole = call.view(x)
        return (whole if side.place is None else whole.sliced(0, side.place, side.place + 1)).reshape(shape)

    scale = powers_of_two(part(side.scale)) if mode == Mode.TOKEN_GROUP else part(side.scale)
    return Coding(scale, None if side.offset is None else part(side.offset), mode in _PAGED)


def _shape_of(job: Job, side: _Side) -> Shape:
    """That of one side's scales, on the axes of the keys."""
    given, scale, mode = job.given, side.scale, side.mode
    batches, heads, size, front = job.batches, job.key_heads, job.query.head_size, 1 if side.place is None else 2
    least = (
        (job.rooms[0] if given.blockTable else job.covered.head_size) if mode not in (Mode.CHANNEL, Mode.HEAD) else 0
    )
    tokens = max(least, *scale.shape[-2:-1] if mode == Mode.TOKEN_GROUP else scale.shape[-1:], 1)
    meant: Shape
    if mode == Mode.CHANNEL:
        rows = [(heads, 1, size), (1, heads, size), (heads, size), (heads * size,)]
        may_be_bare = side.place is None and (job.chip.is_950 or not job.is_single or given.key[0].rank == 5)
        shapes = [(front,), *((front, *row) for row in rows), *rows * may_be_bare]
        meant = (1,) * 5 if scale.shape == (front,) else (1, heads, 1, 1, size)
    elif mode == Mode.TOKEN:
        shapes, meant = [(front, batches, tokens), *[(batches, tokens)] * (front == 1)], (batches, 1, 1, tokens, 1)
    elif mode == Mode.HEAD:
        shapes, meant = [(heads,)], (1, heads, 1, 1, 1)
    elif mode == Mode.TOKEN_HEAD:
        shapes, meant = [(batches, heads, tokens)], (batches, heads, 1, tokens, 1)
    elif mode == Mode.TOKEN_GROUP:
        groups = -(-size // MICRO_GROUP)
        shapes, meant = [(1, batches, heads, tokens, groups)], (batches, heads, 1, tokens, groups)
        if size % MICRO_GROUP:
            raise invalid(f"query has {size} for D, but mode {mode} needs a multiple of {MICRO_GROUP}")
    else:
        pages, own = given.key[0].shape[0], (heads,) * (mode == Mode.PAGED_TOKEN_HEAD)
        shapes, meant = [(pages, *own, given.blockSize)], (pages, *(own or (1,)), 1, given.blockSize, 1)
    if scale.shape not in shapes:
        wanted = " or ".join(str(list(shape)) for shape in shapes)
        raise invalid(f"{scale.name} has shape {list(scale.shape)}, but mode {mode} needs {wanted}")
    return meant
