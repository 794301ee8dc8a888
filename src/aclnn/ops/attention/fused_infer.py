"""aclnnFusedInferAttentionScoreV2, without quantisation."""

from types import SimpleNamespace
from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, dtypes, log_name
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.ir.array import Array
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.attention import masks
from aclnn.ops.attention.layouts import LAYOUTS, Sizes, grouped, sizes_of
from aclnn.ops.attention.softmax_attention import Attention, Band
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, int_array, operator, optional, output, tensor, tensor_list

_VALUES = ByChip("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16")
_MASKS = ByChip("", from_a2="BOOL INT8 UINT8", not_on_950="BOOL INT8 UINT8")
_LSE = ByChip("", from_a2="FLOAT", not_on_950="FLOAT")
_QUANTISED = dtypes("INT8 INT4 INT32")

_LEFT_OUT = {
    **dict.fromkeys(("deqScale1", "quantScale1", "deqScale2", "quantScale2", "quantOffset2"), "quantisation"),
    **dict.fromkeys(("antiquantScale", "antiquantOffset"), "quantisation"),
    "blockTable": "paged attention",
    **dict.fromkeys(("queryPaddingSize", "kvPaddingSize"), "left padding"),
    **dict.fromkeys(("keyAntiquantScale", "keyAntiquantOffset"), "quantisation"),
    **dict.fromkeys(("valueAntiquantScale", "valueAntiquantOffset"), "quantisation"),
    **dict.fromkeys(("keySharedPrefix", "valueSharedPrefix"), "a shared prefix"),
}
_ATTRIBUTES = (
    "int64_t numHeads, double scaleValue, int64_t preTokens, int64_t nextTokens, char* inputLayout, "
    "int64_t numKeyValueHeads, int64_t sparseMode, int64_t innerPrecise, int64_t blockSize, int64_t antiquantMode, "
    "bool softmaxLseFlag, int64_t keyAntiquantMode, int64_t valueAntiquantMode"
)
_PARAMS = (
    tensor("query", _VALUES),
    tensor_list("key", _VALUES),
    tensor_list("value", _VALUES),
    optional(tensor("pseShiftOptional", _VALUES)),
    optional(tensor("attenMaskOptional", _MASKS)),
    optional(int_array("actualSeqLengthsOptional")),
    optional(int_array("actualSeqLengthsKvOptional")),
    *(optional(tensor(f"{name}Optional")) for name in _LEFT_OUT),
    optional(int_array("actualSharedPrefixLenOptional")),
    *map(attribute, _ATTRIBUTES.split(", ")),
    output("attentionOut", _VALUES, const=True),
    optional(output("softmaxLse", _LSE, const=True)),
)


def _by_name(arguments: tuple[Any, ...]) -> SimpleNamespace:
    """Without "Optional" in the names. An optional input that is empty counts as null."""
    given = SimpleNamespace()
    for param, value in zip(_PARAMS, arguments, strict=False):
        is_absent = param.name.endswith("Optional") and isinstance(value, Operand) and value.is_empty
        setattr(given, param.name.removesuffix("Optional"), None if is_absent else value)
    return given


def _results(*arguments: Any) -> Results:
    given = _by_name(arguments)
    sizes, dtype = _query_sizes(given), given.query.dtype
    lse = (DType.FLOAT, (*sizes[:3], 1)) if given.softmaxLseFlag else None
    return [(dtype, sizes.shape_in(LAYOUTS[given.inputLayout][1])), lse]


@operator(
    "FusedInferAttentionScoreV2",
    *_PARAMS,
    header="aclnn_fused_infer_attention_score_v2.h",
    library="transformer",
    results=_results,
)
def fused_infer_attention_score(call: Composer, *arguments: Any) -> None:
    """Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false.

    CANN has this version for A2 and A3 only.

    The layouts are BSH, BSND, BNSD and BNSD_BSND. `key` and `value` hold one tensor, or one for each batch. Everything
    is computed in FLOAT, whatever `innerPrecise` says. `sparseMode` 2 to 4 take the 2048 x 2048 mask to be the triangle
    that CANN asks for, and do not read it.

    A query that its band or the actual lengths leave without keys gives zeros, and infinity in `softmaxLse`. One whose
    keys are all hidden by `attenMask` does so only with `innerPrecise` 2 or 3; otherwise it gives the values' mean.

    Not implemented, and refused: quantisation, paged attention, left padding, shared prefixes, and the TND, NTD
    and NBSD layouts.
    """
    given = _by_name(arguments)
    _check_dtypes_and_options(call, given)
    out, lse = given.attentionOut, given.softmaxLse if given.softmaxLseFlag else None
    if given.query.is_empty and out.is_empty:
        return
    with checks.during_tiling():
        query = _query_sizes(given)
        out_layout = LAYOUTS[given.inputLayout][1]
        checks.require_shape(out, query.shape_in(out_layout))
        if lse is not None:
            checks.require_shape(lse, (*query[:3], 1))
        key_heads = _check_limits(given, query)
        attention = _attention(call, given, query, key_heads)

    for block in attention.blocks():
        for target, layout, values in zip((out, lse), (out_layout, "BNSD"), attention.of(block), strict=True):
            if target is not None:
                part = block.of(grouped(Array(target.node), layout, query.heads, key_heads))
                call.write_part(target, part, values)


def _check_dtypes_and_options(call: Composer, given: SimpleNamespace) -> None:
    if call.chip.is_950:
        raise AclnnError(
            Status.ACLNN_ERR_RUNTIME_ERROR, f"{call.chip.name} no longer has this version, which needs an A2 or A3"
        )
    if given.softmaxLseFlag and given.softmaxLse is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "softmaxLse is null, but softmaxLseFlag asks for it")
    checks.require_kernel(call, _VALUES, "an A2 or A3")
    for name, option in _LEFT_OUT.items():
        if getattr(given, name) is not None:
            raise unsupported(f"{option} ({name}Optional)")
    if given.inputLayout not in LAYOUTS and any(name in given.inputLayout for name in ("TND", "NTD", "NBSD")):
        raise unsupported(f"inputLayout {given.inputLayout}")
    same = [given.query, *given.key, *given.value, given.attentionOut, *filter(None, [given.pseShift])]
    for x in same:
        if x.dtype in _QUANTISED and x is not given.pseShift:
            raise unsupported(f"quantisation ({x.name} is {log_name(x.dtype)})")
        checks.require_supported(call, _VALUES, x)
        checks.require_same_dtype(x, "query", given.query.dtype)
    checks.require_plain_format(*same)
    if given.attenMask is not None:
        checks.require_supported(call, _MASKS, given.attenMask)
    if given.softmaxLseFlag:
        checks.require_supported(call, _LSE, given.softmaxLse)


def _query_sizes(given: SimpleNamespace) -> Sizes:
    if given.inputLayout not in LAYOUTS:
        raise invalid(f"inputLayout is {given.inputLayout!r}, but must be one of {', '.join(LAYOUTS)}")
    if not 1 <= given.numHeads <= 256:
        raise invalid(f"numHeads is {given.numHeads}, but must be from 1 to 256")
    return sizes_of(given.query, LAYOUTS[given.inputLayout][0], "numHeads", given.numHeads)


def _check_limits(given: SimpleNamespace, query: Sizes) -> int:
    """Gives the number of key heads."""
    key_heads: int = given.numKeyValueHeads or query.heads
    if key_heads < 0 or query.heads % key_heads or query.heads > 64 * key_heads:
        raise invalid(f"numKeyValueHeads is {key_heads}, but must divide numHeads, {query.heads}, at most 64 times")
    for name, size, most in (("B", query.batches, 65536), ("S", query.length, 20 << 20), ("D", query.head_size, 512)):
        if size > most:
            raise invalid(f"query has {size} for {name}, but may have at most {most}")
    is_single = query.length == 1
    if is_single and given.inputLayout == "BNSD_BSND":
        raise invalid("inputLayout is BNSD_BSND, which needs more than a single query")
    if not is_single and query.head_size % 16:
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


def _attention(call: Composer, given: SimpleNamespace, query: Sizes, key_heads: int) -> Attention:
    room, layout = _key_room(given, query, key_heads), LAYOUTS[given.inputLayout][0]
    key_lengths = masks.lengths_of("actualSeqLengthsKvOptional", given.actualSeqLengthsKv, query.batches, room)
    query_lengths: tuple[int, ...] = (query.length,)
    band, mode = Band(), given.sparseMode
    if query.length == 1:
        mask = masks.decoding_mask(call, given.attenMask, mode, query, max(key_lengths))
    else:
        query_lengths = masks.lengths_of(
            "actualSeqLengthsOptional", given.actualSeqLengths, query.batches, query_lengths
        )
        mask = masks.prompt_mask(call, given.attenMask, mode, query, max(room))
        if given.attenMask is not None:
            band = masks.band_of(mode, given.preTokens, given.nextTokens, min(query_lengths), max(room))
    keys, values = (
        [grouped(call.read(x), layout, key_heads, key_heads) for x in members] for members in (given.key, given.value)
    )
    return Attention(
        query=grouped(call.read(given.query), layout, query.heads, key_heads),
        keys=keys,
        values=values,
        scale=given.scaleValue,
        shift=given.pseShift and masks.shift_of(call, given.pseShift, query, key_heads, max(room)),
        mask=mask,
        band=band,
        query_lengths=query_lengths,
        key_lengths=key_lengths,
        zeroes_masked_rows=given.innerPrecise >= 2,
    )
