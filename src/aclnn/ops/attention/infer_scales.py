"""The scales of inference attention: which a call must and must not have, and those of a quantised query or result."""

from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention import Narrowing
from aclnn.ir.composites.attention_scores import Band, Coding, largest
from aclnn.ir.structure import integers, take
from aclnn.ops import Composer, Operand, checks, invalid, unsupported
from aclnn.ops.attention import infer_key_scales
from aclnn.ops.attention.infer_job import PLAIN_LAYOUTS, Entry, Feature, Job
from aclnn.ops.attention.infer_key_scales import MOST_DRAFTS, Mode
from aclnn.ops.attention.infer_limits import require_without
from aclnn.ops.attention.layouts import grouped
from aclnn.ops.attention.sequences import Sequences
from aclnn.ops.quant.scaling import MICRO_GROUP, dequantised, powers_of_two
from aclnn.ops.terms import DType, Shape, log_name

_WHOLE = "deqScale1 quantScale1 deqScale2"
_OF_KEYS = "keyAntiquantScale valueAntiquantScale"
_ANTIQUANT = f"{_OF_KEYS} keyAntiquantOffset valueAntiquantOffset antiquantScale antiquantOffset"
_ALL = f"{_WHOLE} {_ANTIQUANT} dequantScaleQuery keyRopeAntiquantScale"
_CHANNEL_GROUP = 8  # the mode of values whose scales each serve 32 tokens
_PAIR = 2 * MICRO_GROUP


class Scales(NamedTuple):
    """Of `query` and `keys`, a last axis counts groups. Where the keys are packed, so are their scales."""

    query: Array | None = None
    keys: Coding | None = None
    values: Coding | None = None
    narrowing: Narrowing | None = None
    is_packed: bool = False
    rotary: Array | None = None  # of the query's rotary part


def scales_of(call: Composer, job: Job) -> Scales:
    given = job.given
    if job.has(Feature.CODED_KEYS):
        _require_scales(job, "quantised keys", "", _ANTIQUANT)
        return Scales(None, *infer_key_scales.codings(call, job))
    if not job.has(Feature.CODED_QUERY):
        _require_scales(job, "keys that are not quantised", "")
        return Scales()
    if job.has(Feature.LATENT):
        return _of_latent(call, job)
    if given.query.dtype is not DType.FLOAT8_E4M3FN:
        return _of_whole_tensors(call, job)
    return _of_groups(call, job) if given.queryQuantMode == Mode.TOKEN_GROUP else _of_tokens(call, job)


def _require_scales(job: Job, what: str, needed: str, allowed: str = "") -> None:
    for name in _ALL.split():
        x, is_needed = getattr(job.given, name), name in needed.split()
        if bool(x) != is_needed and name not in allowed.split():
            raise invalid(f"{name}Optional must {'be given' if is_needed else 'be null'} for {what}")


def _require_modes(job: Job, *modes: int) -> None:
    given = job.given.queryQuantMode, job.given.keyAntiquantMode, job.given.valueAntiquantMode
    if given != modes:
        raise invalid(f"the modes of query, key and value are {list(given)}, but must here be {list(modes)}")


def _view(call: Composer, scale: Operand, shape: Shape, dtype: DType = DType.FLOAT) -> Array:
    checks.require_same_dtype(scale, "what this kernel needs", dtype)
    checks.require_shape(scale, shape)
    return call.view(scale)


def _one(call: Composer, scale: Operand) -> Array:
    """A single FLOAT, which a UINT64 holds as an integer product's scale does."""
    if scale.size != 1:
        raise invalid(f"{scale.name} has shape {list(scale.shape)}, but must hold one number")
    return dequantised(full((), 1, DType.INT32), DType.FLOAT, call.view(scale).reshape((1,) * 5), None, None)


def _of_whole_tensors(call: Composer, job: Job) -> Scales:
    given = job.given
    checks.require_same_dtype(given.query, "what one scale for each tensor needs", DType.INT8)
    _require_scales(job, "a query of DT_INT8", _WHOLE)
    require_without(job, "a query of DT_INT8", Feature.PAGED | Feature.PACKED | Feature.ROTARY)
    if job.is_single or given.attentionOut.dtype is DType.BF16:
        raise invalid(
            "query is DT_INT8, which needs more than a single query, and DT_FLOAT16 or DT_INT8 for the result"
        )
    factor = _one(call, given.quantScale1)
    values = Coding((factor * _one(call, given.deqScale2)).stored())
    return Scales(_one(call, given.deqScale1), None, values, Narrowing(factor, DType.INT8))


def _of_latent(call: Composer, job: Job) -> Scales:
    """The rotary part's scores get the scales too, since MlaProlog has divided it by them."""
    given, is_integer = job.given, job.given.query.dtype is DType.INT8
    _require_scales(job, "quantised heads of 512", f"dequantScaleQuery {_OF_KEYS}")
    _require_modes(job, Mode.TOKEN_HEAD, Mode.CHANNEL, Mode.CHANNEL)
    checks.require_same_dtype(given.attentionOut, "what quantised heads of 512 give", DType.BF16)
    if is_integer and (given.key[0].rank != 5 or job.layout == "BNSD"):
        raise invalid("quantised heads of 512 need an NZ cache for DT_INT8, and a layout other than BNSD")
    if largest(job.query_lengths) > MOST_DRAFTS:
        raise invalid(f"quantised heads of 512 take at most {MOST_DRAFTS} queries for each sequence")
    layout = job.layout.replace("H", "ND")
    of_query = _view(call, given.dequantScaleQuery, job.query.shape_in(layout)[:-1]).unsqueezed(-1)
    of_key, of_value = (
        _view(call, x, (1,)).reshape((1,) * 5) for x in (given.keyAntiquantScale, given.valueAntiquantScale)
    )
    scale = grouped(of_query, layout, job.query.heads, 1) * of_key
    narrowing = Narrowing(full((), 127, DType.FLOAT), DType.INT8) if is_integer else None
    return Scales(scale, None, Coding(of_value), narrowing, rotary=scale)


def _require_packed_bytes(job: Job, what: str, layout: str, sizes: tuple[int, ...]) -> None:
    require_without(job, what, Feature.CODED_RESULT | Feature.ROTARY)
    if job.given.inputLayout != layout or job.query.head_size not in sizes:
        raise invalid(f"{what} need inputLayout {layout}, and {' or '.join(map(str, sizes))} for D")


def _of_tokens(call: Composer, job: Job) -> Scales:
    given, what, heads = job.given, "FLOAT8 tensors with a scale for each token", job.key_heads
    _require_modes(job, Mode.TOKEN_HEAD, Mode.TOKEN_HEAD, Mode.HEAD)
    _require_scales(job, what, f"dequantScaleQuery {_OF_KEYS} quantScale1")
    _require_packed_bytes(job, what, "NTD_TND", (128,))
    checks.require_rank(given.key[0], 4)
    of_query = _view(call, given.dequantScaleQuery, given.query.shape[:2]).unsqueezed(-1)
    of_keys = _view(call, given.keyAntiquantScale, given.key[0].shape[:3]).unsqueezed(-1).unsqueezed(2)
    of_values = _view(call, given.valueAntiquantScale, (heads,)).reshape((1, heads, 1, 1, 1))
    narrowing = Narrowing(_one(call, given.quantScale1), given.query.dtype)
    return Scales(
        grouped(of_query, "NTD", job.query.heads, heads), Coding(of_keys, None, True), Coding(of_values), narrowing
    )


def _of_groups(call: Composer, job: Job) -> Scales:
    """MXFP8: a power of two for 32 channels of a query or a key, and for 32 tokens of the values."""
    given, what, (_, heads, tokens, size) = job.given, "MXFP8 tensors", job.query
    _require_modes(job, Mode.TOKEN_GROUP, Mode.TOKEN_GROUP, _CHANNEL_GROUP)
    _require_scales(job, what, f"dequantScaleQuery {_OF_KEYS}", "quantScale1")
    _require_packed_bytes(job, what, "TND", (64, 128))
    key, key_heads, pairs, page = given.key[0], job.key_heads, size // _PAIR, given.blockSize

    def exponents(scale: Operand, *shape: int) -> Array:
        return _view(call, scale, (*shape, 2), DType.FLOAT8_E8M0)

    if given.dequantScaleQuery.rank == 5:
        of_query = exponents(given.dequantScaleQuery, key_heads, tokens, heads // key_heads, pairs).moved(1, 2)
    else:
        of_query = exponents(given.dequantScaleQuery, tokens, heads, pairs).moved(0, 1)
    of_query = powers_of_two(of_query).reshape((1, key_heads, heads // key_heads, tokens, 2 * pairs))
    factor = _one(call, given.quantScale1) if given.quantScale1 else full((), 1, DType.FLOAT)
    narrowing = Narrowing(factor, given.query.dtype)
    if not given.blockTable:
        of_keys = exponents(given.keyAntiquantScale, key.shape[0], key_heads, pairs)
        of_keys = grouped(of_keys.reshape((key.shape[0], key_heads, 2 * pairs)), "TND", key_heads, key_heads)
        of_values = exponents(given.valueAntiquantScale, *given.valueAntiquantScale.shape[:1], key_heads, size)
        return Scales(of_query, Coding(powers_of_two(of_keys)), Coding(_by_token(job, of_values)), narrowing, True)
    checks.require_rank(key, 4, 5)
    front = key.shape[0], key_heads
    if key.rank == 4:
        of_keys = exponents(given.keyAntiquantScale, *front, page, pairs)
        of_values = exponents(given.valueAntiquantScale, *front, page // _PAIR, size).moved(4, 3)
    else:
        of_keys = exponents(given.keyAntiquantScale, *front, page // 16, pairs, 16).moved(4, 3)
        of_values = exponents(given.valueAntiquantScale, *front, size // 16, page // _PAIR, 16).permute(
            (0, 1, 3, 5, 2, 4)
        )
    of_values = of_values.unsqueezed(4)
    of_values = of_values.broadcast_to((*of_values.shape[:4], MICRO_GROUP, *of_values.shape[5:]))
    keys, values = (Coding(powers_of_two(x.unsqueezed(2)), None, True) for x in (of_keys, of_values))
    return Scales(of_query, keys, values, narrowing)


def _by_token(job: Job, exponents: Array) -> Array:
    """From pairs of groups, of which each sequence begins a new one."""
    count, heads, size, _ = exponents.shape
    if job.entry is Entry.SIZING:
        return full((1,) * 5, 1, DType.FLOAT)
    if (begun := sum(-(-length // _PAIR) for length in job.key_lengths)) != count:
        raise unsupported(f"valueAntiquantScaleOptional with {count} rows, for sequences that begin {begun},")
    keys = Sequences.of_lengths(integers(job.key_lengths))
    tokens, pairs = keys.tokens(job.rooms[0]), Sequences.of_lengths((keys.lengths + (_PAIR - 1)) / _PAIR)
    groups = (tokens.of_owners(pairs.starts) * 2 + tokens.positions / MICRO_GROUP).stored()
    rows = powers_of_two(exponents.moved(3, 1)).reshape((2 * count, heads, size))
    return grouped(take(rows, 0, groups), "TND", heads, heads)


def result_coding(call: Composer, job: Job, band: Band) -> Coding | None:
    """Its scale multiplies the result, and its offset is added after that."""
    given, scale, offset = job.given, job.given.quantScale2, job.given.quantOffset2
    if job.has(Feature.CODED_RESULT) != bool(scale) or (offset and not scale):
        dtype = log_name(given.attentionOut.dtype)
        raise invalid(
            f"attentionOut is {dtype}, but quantScale2Optional must be given if it is quantised, and only then"
        )
    if not scale:
        return None
    if given.query.dtype is not DType.BF16:
        checks.require_same_dtype(scale, f"what a query of {log_name(given.query.dtype)} needs", DType.FLOAT)
    heads, size = job.query.heads, job.value_size
    if scale.size not in (1, heads * size):
        raise invalid(f"{scale.name} has shape {list(scale.shape)}, but must hold 1 or {heads * size} numbers")
    if offset:
        checks.require_same_dtype(offset, scale.name, scale.dtype)
        checks.require_shape(offset, scale.shape)
    if job.chip.is_950 and given.inputLayout not in PLAIN_LAYOUTS and scale.shape != (1,):
        checks.require_shape(scale, (heads, size))
    if job.has(Feature.PREFIX):
        checks.require_same_dtype(given.attentionOut, "what a shared prefix needs", DType.INT8)
    if given.attentionOut.dtype is DType.INT8 and job.entry is not Entry.SIZING and _may_blind(job, band, bool(offset)):
        raise invalid(
            "a quantised result takes no negative reach of a band, nor with an offset a query that sees nothing"
        )
    shape = (1,) * 5 if scale.size == 1 else (1, job.key_heads, heads // job.key_heads, 1, size)
    return Coding(call.read(scale).reshape(shape), call.read(offset).reshape(shape) if offset else None)


def _may_blind(job: Job, band: Band, has_offset: bool) -> bool:
    (before, after, is_from_end), queries, keys = band, job.query_lengths, job.key_lengths
    if is_from_end and min(before or 0, after or 0) < 0 and (job.has(Feature.CODED_KEYS) or not job.chip.is_950):
        return True
    if not has_offset or after is None:
        return False
    count = max(len(queries), len(keys))
    surplus = largest([queries[i % len(queries)] - keys[i % len(keys)] - job.prefix_length for i in range(count)])
    return after < surplus if is_from_end else after < 0 or (before is not None and before < surplus)
