"""aclnnFusedInferAttentionScoreV2, without quantisation."""

import math
from types import SimpleNamespace
from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.status import AclnnError, Status, invalid, undefined, unsupported
from aclnn.ir.array import Array
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_scores import Band, Scores, largest
from aclnn.ir.formulas import log, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step
from aclnn.ops import checks
from aclnn.ops.attention import masks
from aclnn.ops.attention.layouts import LAYOUTS, Sizes, grouped, sizes_of
from aclnn.ops.declaration import Results, operator

_VALUES = ByChip("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16")
_MASKS = ByChip("", from_a2="BOOL INT8 UINT8", not_on_950="BOOL INT8 UINT8")
_LSE = ByChip("", from_a2="FLOAT", not_on_950="FLOAT")
_QUANTISED_KEYS = dtypes("INT8 INT4 INT32")
_OTHER_LAYOUTS = ("NSD", "TND", "TND_NTD", "NTD_TND", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD")
_LEFT_OUT = {
    "deqScale1 quantScale1 deqScale2 quantScale2 quantOffset2 antiquantScale antiquantOffset": "quantisation",
    "blockTable": "paged attention",
    "queryPaddingSize kvPaddingSize": "left padding",
    "keyAntiquantScale keyAntiquantOffset valueAntiquantScale valueAntiquantOffset": "quantisation",
    "keySharedPrefix valueSharedPrefix": "a shared prefix",
}
_SIGNATURE = f"""FusedInferAttentionScoreV2(
    Tensor query, TensorList key, TensorList value, Tensor? pseShiftOptional, Tensor? attenMaskOptional,
    IntArray? actualSeqLengthsOptional, IntArray? actualSeqLengthsKvOptional,
    {"".join(f"Tensor? {name}Optional, " for name in " ".join(_LEFT_OUT).split())}
    IntArray? actualSharedPrefixLenOptional, int64_t numHeads = 1, double scaleValue = 1.0,
    int64_t preTokens = 2147483647, int64_t nextTokens = 2147483647, mut char* inputLayout = "BSH",
    int64_t numKeyValueHeads = 0, int64_t sparseMode = 0, int64_t innerPrecise = 0, int64_t blockSize = 0,
    int64_t antiquantMode = 0, bool softmaxLseFlag = false, int64_t keyAntiquantMode = 0,
    int64_t valueAntiquantMode = 0, out const Tensor attentionOut, out const Tensor? softmaxLse)"""


def _by_name(arguments: tuple[Any, ...]) -> SimpleNamespace:
    """Without "Optional" in the names. An optional input that is empty counts as null."""
    given = SimpleNamespace()
    for param, value in zip(fused_infer_attention_score.params, arguments, strict=False):
        is_absent = param.name.endswith("Optional") and isinstance(value, Operand) and value.is_empty
        setattr(given, param.name.removesuffix("Optional"), None if is_absent else value)
    return given


def defaults() -> SimpleNamespace:
    params = fused_infer_attention_score.params
    return _by_name(tuple(None if each.kind.is_pointer else each.default for each in params))


def results_of(given: SimpleNamespace) -> Results:
    sizes, dtype = _query_sizes(given), given.query.dtype
    lse = (DType.FLOAT, (*sizes[:3], 1)) if given.softmaxLseFlag else None
    return [(dtype, sizes.shape_in(LAYOUTS[given.inputLayout][1])), lse]


@operator(
    _SIGNATURE,
    "transformer/fused_infer_attention_score_v2",
    {"query key value pseShiftOptional attentionOut": _VALUES, "attenMaskOptional": _MASKS, "softmaxLse": _LSE},
    step=Step("FusedInferAttentionScore", Core.AICORE),
    results=lambda *arguments: results_of(_by_name(arguments)),
)
def fused_infer_attention_score(call: Composer, *arguments: Any) -> None:
    """Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false.

    CANN has this version for A2 and A3 only.

    The layouts are BSH, BSND, BNSD and BNSD_BSND. `key` and `value` hold one tensor, or one for each batch. Everything
    is computed in FLOAT, whatever `innerPrecise` says. `sparseMode` 2 to 4 take the 2048 x 2048 mask to be the triangle
    that CANN asks for, and do not read it.

    A query that its band or the actual lengths leave without keys gives zeros, and infinity in `softmaxLse`. One whose
    keys are all hidden by `attenMask` does so only with `innerPrecise` 2 or 3; otherwise it gives the values' mean.

    A key or value that is hidden from a query does not reach its result, even if infinite or NaN.

    Not implemented: quantisation, paged attention, left padding, shared prefixes, values of 128 with keys of 192, and
    the NSD, TND, NTD and NBSD layouts.
    """
    attend(call, _by_name(arguments))


def attend(call: Composer, given: SimpleNamespace, *, is_prompt: bool = False) -> None:
    """With `is_prompt`, even a single query goes to the kernel for prompts, and heads are padded for it."""
    _check_dtypes(call, given)
    out, lse = given.attentionOut, given.softmaxLse if given.softmaxLseFlag else None
    if given.query.is_empty and out.is_empty:
        if not (given.key and given.value):
            raise undefined("key or value holds no tensor, but its first is read")
        return
    with checks.during_tiling():
        _check_options(given)
        if given.inputLayout in _OTHER_LAYOUTS:
            raise unsupported(f"inputLayout {given.inputLayout}")
        query = _query_sizes(given)
        key_heads, out_layout = _check_limits(given, query, is_prompt), LAYOUTS[given.inputLayout][1]
        if lse is not None:
            checks.require_shape(lse, (*query[:3], 1))
        if out_layout == "BNSD" and query.head_size == 192 and out.shape == (*query[:3], 128):
            raise unsupported("a head size of 128 for the values and 192 for the keys")
        checks.require_shape(out, query.shape_in(out_layout))
        if given.blockTable or any(x.dtype is DType.INT32 for x in given.key):  # the keys then have other shapes
            _require_implemented(given)
        attention = _attention(call, given, query, key_heads, is_prompt)
    _require_implemented(given)

    result, *statistics = attention.results()
    call.write_part(out, grouped(Array(out.node), out_layout, query.heads, key_heads), result)
    if lse is not None:
        peak, total = statistics
        logarithm = where(total.equals(0), math.inf, peak + log(total))
        call.write_part(lse, grouped(Array(lse.node), "BNSD", query.heads, key_heads), logarithm)


def _check_dtypes(call: Composer, given: SimpleNamespace) -> None:
    if call.chip.is_950:
        raise AclnnError(
            Status.ACLNN_ERR_RUNTIME_ERROR, f"{call.chip.name} no longer has this version, which needs an A2 or A3"
        )
    if given.softmaxLseFlag and given.softmaxLse is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "softmaxLse is null, but softmaxLseFlag asks for it")
    checks.require_kernel(call, _VALUES, "an A2 or A3")
    query, stored = given.query, [*given.key, *given.value]
    plain = [x for x in (query, given.attentionOut) if x.dtype is not DType.INT8]
    plain += [x for x in stored if x.dtype not in _QUANTISED_KEYS] + ([given.pseShift] if given.pseShift else [])
    if plain:
        checks.require_one_dtype(call, _VALUES, *plain)
    for x in stored:
        checks.require_same_dtype(x, stored[0].name, stored[0].dtype)
    checks.require_plain_format(query, given.attentionOut, *stored, *plain)
    if given.attenMask is not None:
        checks.require_supported(call, _MASKS, given.attenMask)
    if given.softmaxLseFlag:
        checks.require_supported(call, _LSE, given.softmaxLse)


def _check_options(given: SimpleNamespace) -> None:
    """What a card asks of the options that we lack."""
    if (given.attentionOut.dtype is DType.INT8) != bool(given.quantScale2):
        raise invalid("quantScale2Optional must be given if attentionOut is DT_INT8, and only then")
    if given.query.dtype is DType.INT8:
        if not (given.deqScale1 and given.quantScale1 and given.deqScale2):
            raise invalid("query is DT_INT8, which needs deqScale1Optional, quantScale1Optional and deqScale2Optional")
    elif any(x.dtype in _QUANTISED_KEYS for x in given.key) and not (given.antiquantScale or given.keyAntiquantScale):
        raise invalid("key holds integers, which need antiquantScaleOptional or keyAntiquantScaleOptional")
    if bool(given.keySharedPrefix) != bool(given.valueSharedPrefix):
        raise invalid("keySharedPrefixOptional and valueSharedPrefixOptional must be given together")
    if given.blockTable:
        checks.require_rank(given.blockTable, 2)
        if not given.actualSeqLengthsKv or len(given.key) != 1 or given.blockSize < 1:
            raise invalid("blockTableOptional needs actualSeqLengthsKvOptional, a blockSize and one tensor in key")


def _require_implemented(given: SimpleNamespace) -> None:
    for names, option in _LEFT_OUT.items():
        for x in filter(None, (getattr(given, name) for name in names.split())):
            raise unsupported(f"{option} ({x.name})")


def _query_sizes(given: SimpleNamespace) -> Sizes:
    if given.inputLayout not in LAYOUTS:
        raise invalid(f"inputLayout is {given.inputLayout!r}, but must be one of {', '.join(LAYOUTS)}")
    if not 1 <= given.numHeads <= 256:
        raise invalid(f"numHeads is {given.numHeads}, but must be from 1 to 256")
    return sizes_of(given.query, LAYOUTS[given.inputLayout][0], "numHeads", given.numHeads)


def _check_limits(given: SimpleNamespace, query: Sizes, is_prompt: bool) -> int:
    """Gives the number of key heads."""
    key_heads: int = given.numKeyValueHeads or query.heads
    if key_heads < 0 or query.heads % key_heads or query.heads > 64 * key_heads:
        raise invalid(f"numKeyValueHeads is {key_heads}, but must divide numHeads, {query.heads}, at most 64 times")
    for name, size, most in (("B", query.batches, 65536), ("S", query.length, 20 << 20), ("D", query.head_size, 512)):
        if size > most:
            raise invalid(f"query has {size} for {name}, but may have at most {most}")
    is_single = query.length == 1 and not is_prompt
    if is_single and given.inputLayout == "BNSD_BSND":
        raise invalid("inputLayout is BNSD_BSND, which needs more than a single query")
    if not (is_single or is_prompt) and query.head_size % 16:
        raise invalid(f"query has {query.head_size} for D, but more than a single query needs a multiple of 16")
    if not 0 <= given.innerPrecise <= (1 if is_single else 3):
        raise invalid(f"innerPrecise is {given.innerPrecise}, but must be from 0 to 3, or 0 or 1 for a single query")
    return key_heads


def _key_room(given: SimpleNamespace, query: Sizes, key_heads: int) -> tuple[int, ...]:
    """The length of each tensor in the list."""
    count, layout = len(given.key), LAYOUTS[given.inputLayout][0]
    if len(given.value) != count or count not in (1, query.batches) or count > 256:
        wanted = f"one each, or up to 256 with one for each of the {query.batches} batches"
        raise invalid(f"key holds {count} tensors and value {len(given.value)}, but they must hold {wanted}")
    room = []
    for key, value in zip(given.key, given.value, strict=True):
        length = sizes_of(key, layout, "numKeyValueHeads", key_heads).length
        if length > 20 << 20:
            raise invalid(f"{key.name} has {length} for S, but may have at most {20 << 20}")
        for x in (key, value):
            checks.require_shape(x, Sizes(query.batches // count, key_heads, length, query.head_size).shape_in(layout))
        room.append(length)
    return tuple(room)


def _attention(call: Composer, given: SimpleNamespace, query: Sizes, key_heads: int, is_prompt: bool) -> Attention:
    room, layout = _key_room(given, query, key_heads), LAYOUTS[given.inputLayout][0]
    key_lengths = masks.lengths_of("actualSeqLengthsKvOptional", given.actualSeqLengthsKv, query.batches, room)
    query_lengths: tuple[int, ...] = (query.length,)
    band, mode = Band(), given.sparseMode
    if query.length == 1 and not is_prompt:
        mask = masks.decoding_mask(call, given.attenMask, mode, query, largest(key_lengths))
    else:
        query_lengths = masks.lengths_of(
            "actualSeqLengthsOptional", given.actualSeqLengths, query.batches, query_lengths
        )
        mask = masks.prompt_mask(call, given.attenMask, mode, query, max(room))
        if given.attenMask is not None:
            band = masks.band_of(mode, given.preTokens, given.nextTokens, min(query_lengths), max(room))
    keys, values = (
        tuple(grouped(call.view(x), layout, key_heads, key_heads) for x in xs) for xs in (given.key, given.value)
    )
    scores = Scores(
        query=grouped(call.view(given.query), layout, query.heads, key_heads),
        keys=keys,
        scale=given.scaleValue,
        shift=given.pseShift and masks.shift_of(call, given.pseShift, query, key_heads, max(room)),
        mask=mask,
        band=band,
        query_lengths=query_lengths,
        key_lengths=key_lengths,
        zeroes_masked_rows=given.innerPrecise >= 2,
    )
    return Attention(scores, values, given.softmaxLseFlag)
