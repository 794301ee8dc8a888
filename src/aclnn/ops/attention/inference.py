"""What FusedInferAttentionScore, PromptFlashAttention and IncreFlashAttention share: from arguments to results."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from aclnn.core.spec import resized
from aclnn.ir.array import Array
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_scores import BATCH, ROW, Band, Coding, Pages, Rotary, Scores, smallest
from aclnn.ir.formulas import log, where
from aclnn.ir.structure import concatenate
from aclnn.ops import AclnnError, Composer, Operand, Results, Status, checks, kernel_refused, undefined
from aclnn.ops.attention import infer_limits, infer_scales, masks
from aclnn.ops.attention.infer_job import Entry, Feature, Job, result_shapes
from aclnn.ops.attention.infer_padding import padded_results
from aclnn.ops.attention.layouts import grouped
from aclnn.ops.failures import refusing_with
from aclnn.ops.quant.codes import NIBBLES_IN_WORD, quantised
from aclnn.ops.signature import Param
from aclnn.ops.terms import HALVES, ByChip, DType, Family

_BYTE_FLOATS = "HIFLOAT8 FLOAT8_E4M3FN"
_SCALES = "FLOAT16 BF16 FLOAT"
_QUERIES = ByChip("", on_310p="FLOAT16", from_a2="FLOAT16 BF16 INT8", on_950=_BYTE_FLOATS)
_KEYS = ByChip("", on_310p="FLOAT16 INT8", from_a2="FLOAT16 BF16 INT8 INT4 INT32", on_950=f"{_BYTE_FLOATS} FLOAT4_E2M1")
_TAKES = {
    "query attentionOut": _QUERIES,
    "key value keySharedPrefix valueSharedPrefix": _KEYS,
    "pseShift queryRope keyRope learnableSink": ByChip("", on_310p="FLOAT16", from_a2="FLOAT16 BF16"),
    "attenMask": ByChip("", on_310p="BOOL FLOAT16", from_a2="BOOL INT8 UINT8"),
    "deqScale1 deqScale2": ByChip("", on_310p="UINT64", from_a2="UINT64 FLOAT"),
    "quantScale1 softmaxLse": ByChip("", on_310p="FLOAT", from_a2="FLOAT"),
    "quantScale2 quantOffset2": ByChip("", on_310p="FLOAT", from_a2="FLOAT BF16"),
    "antiquantScale antiquantOffset keyRopeAntiquantScale": ByChip("", on_310p="FLOAT16", from_a2=_SCALES),
    "keyAntiquantScale valueAntiquantScale": ByChip("", from_a2=_SCALES, on_950="FLOAT8_E8M0"),
    "keyAntiquantOffset valueAntiquantOffset": ByChip("", from_a2=_SCALES),
    "dequantScaleQuery": ByChip("", from_a2="FLOAT", on_950="FLOAT8_E8M0"),
    "blockTable": ByChip("", on_310p="INT32", from_a2="INT32"),
    "queryPaddingSize kvPaddingSize": ByChip("", on_310p="INT64", from_a2="INT64"),
}
"""By the names of `by_name`, on the chips that have any of these operators."""

_DTYPES = {name: dtypes for names, dtypes in _TAKES.items() for name in names.split()}
_OTHER_NAMES = {"dequantScale1": "deqScale1", "dequantScale2": "deqScale2", "blocktable": "blockTable"}
_ARRAYS = "actualSeqLengths actualSeqLengthsKv actualSharedPrefixLen"
_NUMBERS = "sparseMode blockSize antiquantMode keyAntiquantMode valueAntiquantMode queryQuantMode pseType"
_LEFT_OUT = dict.fromkeys([*_DTYPES, *_ARRAYS.split()]) | dict.fromkeys(_NUMBERS.split(), 0)
_LEFT_OUT |= {"innerPrecise": 1, "softmaxLseFlag": False}


def _common_name(name: str) -> str:
    return _OTHER_NAMES.get(name, name.removesuffix("Optional"))


def takes_on(families: tuple[Family, ...], params: Sequence[Param]) -> dict[str, ByChip]:
    """The dtypes of these parameters, for an operator that only these chips have."""
    narrowed = {dtypes: dtypes.only_on(*families) for dtypes in _TAKES.values()}
    common = {param.name: _DTYPES.get(_common_name(param.name)) for param in params}
    return {name: narrowed[dtypes] for name, dtypes in common.items() if dtypes}


def by_name(params: Sequence[Param], arguments: Sequence[Any]) -> SimpleNamespace:
    """With what a version passes on for parameters that it lacks. An optional input that is empty counts as null."""
    given = dict(_LEFT_OUT)
    for param, value in zip(params, arguments, strict=False):
        is_tensor = isinstance(value, Operand)
        is_absent = param.is_optional and param.is_input and is_tensor and value.is_empty
        is_listed = is_tensor and param.name in ("key", "value")
        given[_common_name(param.name)] = None if is_absent else (value,) if is_listed else value
    return SimpleNamespace(**given)


def results_of(given: SimpleNamespace) -> Results:
    out, lse = result_shapes(given)
    dtype = given.query.dtype if given.query.dtype in HALVES else DType.BF16 if given.queryRope else DType.FLOAT16
    return [(DType.INT8 if given.quantScale2 else dtype, out), (DType.FLOAT, lse) if given.softmaxLseFlag else None]


def require_before_950(call: Composer) -> None:
    if call.chip.is_950:
        reason = f"{call.chip.name} no longer has this version; it has FusedInferAttentionScoreV5"
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, reason)


def check_dtypes(call: Composer, given: SimpleNamespace) -> None:
    if not given.softmaxLseFlag:
        given.softmaxLse = None
    for name, dtypes in _DTYPES.items():
        value = getattr(given, name)
        tensors = value if isinstance(value, tuple) else [value] if value else []
        checks.require_supported(call, dtypes, *tensors)
        checks.require_plain_format(*tensors)
    query = given.query
    stored = [*given.key, *given.value, *filter(None, (given.keySharedPrefix, given.valueSharedPrefix))]
    for x in stored:
        checks.require_same_dtype(x, stored[0].name, stored[0].dtype)
    if query.dtype in HALVES:
        others = *stored[:1], given.attentionOut, given.pseShift, given.queryRope, given.keyRope
        alike = [(x, query.dtype) for x in others if x and x.dtype in HALVES]
    else:
        others = (given.pseShift, DType.FLOAT16), (given.queryRope, DType.BF16), (given.keyRope, DType.BF16)
        alike = [(x, dtype) for x, dtype in (*others, *((key, query.dtype) for key in stored[:1])) if x]
    for x, dtype in alike:
        checks.require_same_dtype(x, "query" if dtype is query.dtype else "what goes with the query", dtype)


def attend(call: Composer, given: SimpleNamespace, entry: Entry) -> None:
    """The tiling's checks, and the results."""
    out, lse = given.attentionOut, given.softmaxLse
    if given.query.is_empty and out.is_empty:
        if not (given.key and given.value):
            raise undefined("key or value holds no tensor, but its first is read")
        return
    for name in ("key", "value"):
        setattr(given, name, tuple(_as_nibbles(call, x) for x in getattr(given, name)))
    for name in ("keySharedPrefix", "valueSharedPrefix"):
        setattr(given, name, getattr(given, name) and _as_nibbles(call, getattr(given, name)))
    with refusing_with(kernel_refused if entry is Entry.PROMPT else checks.tiling_failed):
        job = _job(call, given, entry)
        for x, shape in zip((out, lse), result_shapes(given), strict=True):
            if x:
                checks.require_shape(x, shape)
        infer_limits.check(job)
        attention = _attention(call, job)
        coding = infer_scales.result_coding(call, job, attention.scores.band)
    result, *statistics = padded_results(call, job, attention) if job.has(Feature.PADDING) else attention.results()
    if coding:
        result *= coding.scale
        result = result if coding.offset is None else where(statistics[1].equals(0), 0, result + coding.offset)
        result = quantised(result, out.dtype)
    heads = job.query.heads, job.key_heads
    call.write_part(out, grouped(Array(out.node), job.out_layout, *heads), result)
    if lse:
        peak, total = statistics
        logarithm = where(total.equals(0), math.inf, peak + log(total))
        call.write_part(lse, grouped(Array(lse.node), "TND" if "T" in job.layout else "BNSD", *heads), logarithm)


def _as_nibbles(call: Composer, x: Operand) -> Operand:
    if x.dtype is not DType.INT32 or not x.rank:
        return x
    if not x.spec.is_contiguous:
        call.depart(f"{x.name} holds DT_INT4 in DT_INT32, and a card ignores its strides")
    return call.reinterpret(x, DType.INT4, (*x.shape[:-1], x.shape[-1] * NIBBLES_IN_WORD))


def _job(call: Composer, given: SimpleNamespace, entry: Entry) -> Job:
    job = Job(call.chip, given, entry)
    is_ignored = job.has(Feature.PAGED | Feature.LISTED) or not given.actualSeqLengthsKv
    if given.kvPaddingSize and job.is_legacy and job.is_single and is_ignored:
        reason = "with a block table, with a tensor for each batch, or without actual lengths"
        call.depart(f"a card ignores {given.kvPaddingSize.name} {reason}")
        given.kvPaddingSize = None
        return Job(call.chip, given, entry)
    return job


def _attention(call: Composer, job: Job) -> Attention:
    given, heads, key_heads = job.given, job.query.heads, job.key_heads
    query_lengths, key_lengths = job.query_lengths, tuple(length + job.prefix_length for length in job.key_lengths)
    query = grouped(call.view(given.query), job.layout, heads, key_heads)
    keys = tuple(_stored(call, job, x, given.keySharedPrefix) for x in given.key)
    values = tuple(_stored(call, job, x, given.valueSharedPrefix) for x in given.value)
    hiding, scales = masks.hiding_of(call, job), infer_scales.scales_of(call, job)
    rotary, sink = None, None
    if given.queryRope:
        part = grouped(call.view(given.queryRope), job.layout, heads, key_heads)
        rotary = Rotary(_scaled(part, scales.rotary), _stored(call, job, given.keyRope))
    if given.learnableSink:
        sink = call.read(given.learnableSink).reshape((1, key_heads, heads // key_heads, 1, 1))
    if scales.is_packed and scales.keys and scales.values:
        keys, values = (_scaled(keys[0], scales.keys.scale),), (_scaled(values[0], scales.values.scale),)
        scales = scales._replace(keys=None, values=None)
    scores = Scores(
        query=_scaled(query, scales.query),
        keys=keys,
        scale=given.scaleValue,
        query_lengths=query_lengths,
        key_lengths=key_lengths,
        zeroes_masked_rows=given.innerPrecise >= 2,
        coding=scales.keys,
        rotary=rotary,
        pages=_pages(call, job, hiding.band) if given.blockTable else None,
        packs_queries=job.has(Feature.PACKED),
        packs_keys=job.has(Feature.PACKED) and not given.blockTable,
        **hiding._asdict(),
    )
    has_statistics = bool(given.softmaxLse or given.quantOffset2)
    return Attention(scores, values, has_statistics, sink=sink, coding=scales.values, narrowing=scales.narrowing)


def _scaled(x: Array, scale: Array | None) -> Array:
    return x if scale is None else Coding(scale).decoded(x, lambda whole: whole).stored()


def _stored(call: Composer, job: Job, x: Operand, prefix: Operand | None = None) -> Array:
    """Keys or values, on the axes that `Scores` has for them."""
    heads, own = job.key_heads, call.view(x)
    if job.has(Feature.PAGED):
        if x.rank == 5:
            return own.moved(3, 2).unsqueezed(2)
        return grouped(own, "BSH" if x.rank == 3 else "BNSD", heads, heads)
    own = grouped(own, job.layout, heads, heads)
    if prefix is None:
        return own
    shared = grouped(call.view(prefix), job.layout, heads, heads).sliced(ROW, 0, job.prefix_length)
    parts = shared.broadcast_to(resized(shared.shape, BATCH, own.shape[BATCH])), own
    return concatenate([part.to(DType.INT8) if x.dtype is DType.INT4 else part for part in parts], ROW).stored()


def _pages(call: Composer, job: Job, band: Band) -> Pages:
    """An entry past a sequence's end may be anything, so the run checks the columns that every sequence reads."""
    table, size = job.given.blockTable, job.given.blockSize
    entries = call.view(table).sliced(0, 0, job.batches)
    columns = -(-smallest(job.key_lengths) // size)
    if band.before is None and (band.after is None or band.is_from_end) and columns and smallest(job.query_lengths):
        read = Operand(table.name, table.spec, table.slot, entries.sliced(1, 0, columns).node)  # type: ignore[arg-type]
        call.check_indices(read, job.given.key[0], 0)
    return Pages(entries, size)
