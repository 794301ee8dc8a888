"""SparseFlashAttention and KvQuantSparseFlashAttention: latent attention over the keys that indices name."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_scores import LAST, Band, Rotary, Scores
from aclnn.ir.composites.blocks import Span
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Operand, Results, checks
from aclnn.ops.attention import named
from aclnn.ops.attention.mla_checks import LATENT, PACKED_ROW, ROTARY, TILE
from aclnn.ops.attention.named import POSITIVE
from aclnn.ops.attention.sequences import with_rank
from aclnn.ops.attention.sparse_layouts import PAGED, WINDOW, Layout, by_token, in_blocks
from aclnn.ops.cache.updating import Kernel, stored
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import ByChip, DType, Shape

_CODES = ByChip("", from_a2="INT8", on_950="FLOAT8_E4M3FN HIFLOAT8")
_ABSORBED, _BY_TILE = 2, 2  # the attention mode, and the mode of quantisation
_POWERS_OF_TWO = [1 << power for power in range(8)]


def _attend(call: Composer, given: SimpleNamespace) -> None:
    """Multi-head latent attention in which each query sees only the blocks of keys that `sparseIndices` names.

    It needs an A2, an A3 or a 950. Heads of 512 and their rotary parts of 64 share one head of keys. The layouts, the
    lengths and `sparseMode` are as for LightningIndexer, whose result the indices usually are. An index that is
    negative, or beyond what the query sees, counts for nothing. A query without keys gives zeros, also as its highest
    score and its sum. Everything is computed in FLOAT.
    """
    checks.require_kernel(call, named.HALVES_FROM_A2, named.FROM_A2)
    checks.require_supported(call, named.HALVES_FROM_A2, given.query)
    checks.require_one_dtype(call, _CODES if given.is_coded else named.HALVES_FROM_A2, given.key, given.value)
    with checks.during_tiling():
        layout = Layout(call, given, "Kv")
        require_ranks((given.sparseIndices, given.query.rank))
        named.require_choices(call, _choices(call, given))
        wanted = {"sinks": None if call.chip.is_950 else False}
        wanted |= {} if given.is_coded else {"queryRope": True, "keyRope": True}
        wanted |= dict.fromkeys(["softmaxMaxOut", "softmaxSumOut"], given.returnSoftmaxLse or None)
        named.require_presence(given, f"these options on {call.chip.name}", **wanted)
        named.require_forms(*_forms(given, layout))
    inputs = [x for name, x in vars(given).items() if isinstance(x, Operand) and not name.endswith("Out")]
    Kernel(call, "KvQuant" * given.is_coded + "SparseFlashAttention", *inputs)
    shape = layout.count, given.query.shape[-2], LATENT + 2
    results = _results_of(given, layout) if layout.longest else full(shape, 0, DType.FLOAT)
    call.write(given.attentionOut, results.sliced(2, 0, LATENT))
    if given.returnSoftmaxLse:
        peak, total = (results.sliced(2, place, place + 1) for place in (LATENT, LATENT + 1))
        call.write(given.softmaxMaxOut, where(total.equals(0), 0, peak))
        call.write(given.softmaxSumOut, total)


def _choices(call: Composer, given: SimpleNamespace) -> named.Choices:
    is_950, block, width = call.chip.is_950, given.sparseBlockSize, given.sparseIndices.shape[-1]
    heads = range(1, 129) if is_950 else [*range(1, 65), 128]
    choices: dict[str, Any] = {
        "sparseBlockSize": (block, _POWERS_OF_TWO[: 1 if is_950 else 5 if given.is_coded else 8]),
        "attentionMode": (given.attentionMode, [_ABSORBED]),
        "the count of heads": (given.query.shape[-2], _POWERS_OF_TWO + [48] * is_950 if given.is_coded else heads),
        "the count of a query's indices": (width, [2048] if given.key.dtype is DType.HIFLOAT8 else POSITIVE),
    }
    if given.layoutKv == PAGED:
        choices["the block size modulo sparseBlockSize"] = given.key.shape[1] % max(block, 1), [0]
    if given.is_coded:
        fixed = {"keyQuantMode": _BY_TILE, "valueQuantMode": _BY_TILE, "quantScaleRepoMode": 1}
        fixed |= {"tileSize": TILE, "ropeHeadDim": ROTARY}
        choices |= {name: (getattr(given, name), [value]) for name, value in fixed.items()}
    return choices


def _statistics_shape(query: Operand) -> Shape:
    return (*query.shape[:-3], 1, *query.shape[-3:-1])


def _forms(given: SimpleNamespace, layout: Layout) -> list[named.Form]:
    dtype, queries, keys = given.query.dtype, given.query.shape[:-1], (*layout.places, 1)
    statistics = (given.softmaxMaxOut, given.softmaxSumOut) if given.returnSoftmaxLse else ()
    plain = [(x, dtype, (*keys, LATENT)) for x in (given.key, given.value)]
    return [
        (given.query, dtype, (*queries, LATENT + ROTARY * given.is_coded)),
        *([(given.key, given.key.dtype, (*keys, PACKED_ROW))] if given.is_coded else plain),
        (given.queryRope, dtype, (*queries, ROTARY)),
        (given.keyRope, dtype, (*keys, ROTARY)),
        (given.sparseIndices, DType.INT32, (*layout.tokens, 1, given.sparseIndices.shape[-1])),
        (given.sinks, DType.FLOAT, queries[-1:]),
        (given.attentionOut, dtype, (*queries, LATENT)),
        *((x, DType.FLOAT, _statistics_shape(given.query)) for x in statistics),
    ]


def block_positions(indices: Array, size: int) -> Array:
    """Along the last axis, those of the keys in each block."""
    positions = indices.to(DType.INT64).unsqueezed(-1) * size + iota((size,), 0)
    return positions.stored().reshape((*indices.shape[:-1], indices.shape[-1] * size))


def _results_of(given: SimpleNamespace, layout: Layout) -> Array:
    """By query and head: the result, the highest score and the sum."""
    reach, leading = layout.reach(), len(layout.tokens)
    query, indices = by_token(given.query, leading), by_token(given.sparseIndices, leading)
    rotary = query.sliced(2, LATENT, None) if given.is_coded else by_token(given.queryRope, leading)
    heads, width = query.shape[1], indices.shape[2] * given.sparseBlockSize
    sink = given.sinks and stored(given.sinks).reshape((1, 1, heads, 1, 1))

    def attended(some: Span) -> Array:
        positions = block_positions(indices.sliced(0, *some), given.sparseBlockSize).unsqueezed(1)
        owners, seen = (with_rank(x.sliced(0, *some), 4) for x in (reach.owners, reach.seen))
        keys, key_rotary, values = _keys(given, lambda x: reach.rows(stored(x).squeezed(-2), owners, positions))
        own, own_rotary = (x.sliced(0, *some).unsqueezed(1).unsqueezed(3) for x in (query.sliced(2, 0, LATENT), rotary))
        is_hidden = ((positions < 0) | (positions >= seen)).unsqueezed(3).stored()
        rules = given.scaleValue, None, is_hidden, Band(), (1,), (width,), True
        scores = Scores(own, (keys,), *rules, rotary=Rotary(own_rotary, key_rotary))
        return concatenate(Attention(scores, (values,), True, None, sink).results(), LAST).squeezed((1, 3))

    return in_blocks(layout.count, width * (2 * LATENT + heads), attended)


def _keys(given: SimpleNamespace, rows_of: Callable[[Operand], Array]) -> tuple[Array, Array, Array]:
    """The chosen keys, their rotary parts and their values."""
    if not given.is_coded:
        return rows_of(given.key), rows_of(given.keyRope), rows_of(given.value)
    rows, dtype, end = rows_of(given.key), given.query.dtype, LATENT + 2 * ROTARY
    scales = _from_bytes(rows.sliced(-1, end, None), DType.FLOAT).unsqueezed(-1)
    tiles = rows.sliced(-1, 0, LATENT).split(-1, (LATENT // TILE, TILE)).to(DType.FLOAT) * scales
    keys = tiles.to(dtype).stored().reshape((*rows.shape[:-1], LATENT))
    return keys, _from_bytes(rows.sliced(-1, LATENT, end), dtype), keys


def _from_bytes(x: Array, dtype: DType) -> Array:
    size = dtype.bits // 8
    parts = (x.sliced(-1, place, None, size).reinterpreted(DType.UINT8).to(DType.INT64) for place in range(size))
    words = sum((part << 8 * place for place, part in enumerate(parts)), full((), 0, DType.INT64))
    return words.to(DType.UINT16 if size == 2 else DType.UINT32).reinterpreted(dtype).stored()


def _results(given: SimpleNamespace) -> Results:
    statistics = (DType.FLOAT, _statistics_shape(given.query)) if given.returnSoftmaxLse else None
    return [(given.query.dtype, (*given.query.shape[:-1], LATENT)), *[statistics] * (0 if given.is_coded else 2)]


_IN = "Tensor query, Tensor key, Tensor value, Tensor sparseIndices"
_LENGTHS = named.optional_tensors("blockTable actualSeqLengthsQuery actualSeqLengthsKv")
_OPTIONS = f"""int64_t sparseBlockSize = 1, mut char* layoutQueryOptional = "BSND", mut char* layoutKvOptional = "BSND",
    {WINDOW}, int64_t attentionMode = {_ABSORBED}"""
_UNCODED: dict[str, Any] = {"is_coded": False, "sinks": None}
_CODED = _UNCODED | dict.fromkeys(["queryRope", "keyRope", "softmaxMaxOut", "softmaxSumOut", "returnSoftmaxLse"])
_WITH_SINKS = "{}, with a sink on the 950: for each head, one more score that has no value."
for _version, _sinks in (("", ""), ("V2", "Tensor? sinksOptional,")):
    named.declare(
        f"""SparseFlashAttention{_version}({_IN}, {_LENGTHS}, {named.optional_tensors("queryRope keyRope")}, {_sinks}
        double scaleValue = 1.0, {_OPTIONS}, bool returnSoftmaxLse = false, out const Tensor attentionOut,
        out const Tensor? softmaxMaxOut, out const Tensor? softmaxSumOut)""",
        "sparse_flash_attention" + "_v2" * bool(_version),
        {"query key value attentionOut": named.HALVES_FROM_A2, "sparseIndices": named.INT32},
        _attend,
        _results,
        _version and _WITH_SINKS.format("SparseFlashAttention"),
        _UNCODED,
    )
    named.declare(
        f"""KvQuantSparseFlashAttention{_version}({_IN}, {named.optional_tensors("keyDequantScale valueDequantScale")},
        {_LENGTHS}, {_sinks} double scaleValue = 1.0, int64_t keyQuantMode = 2, int64_t valueQuantMode = 2, {_OPTIONS},
        int64_t quantScaleRepoMode = 1, int64_t tileSize = 128, int64_t ropeHeadDim = 64,
        out const Tensor attentionOut)""",
        "kv_quant_sparse_flash_attention" + "_v2" * bool(_version),
        {"query attentionOut": named.HALVES_FROM_A2, "key value": _CODES, "sparseIndices": named.INT32},
        _attend,
        _results,
        _WITH_SINKS.format("KvQuantSparseFlashAttention")
        if _version
        else """SparseFlashAttention over the rows of 656 bytes that MlaPrologV3WeightNz caches.

        A query ends in its rotary part. The keys are the values too, so `value` and the two scales are not read.""",
        _CODED | {"is_coded": True},
    )
