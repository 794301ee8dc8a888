"""LightningIndexer and QuantLightningIndexer: the keys that sparse attention is to look at."""

import math
from types import SimpleNamespace

from aclnn.ir.array import Array, full
from aclnn.ir.composites.blocks import Span
from aclnn.ir.composites.sorting import TopK
from aclnn.ir.formulas import iota, maximum, where
from aclnn.ir.structure import concatenate, matmul, padded
from aclnn.ops import Composer, Operand, Results, checks
from aclnn.ops.attention import named
from aclnn.ops.attention.sparse_layouts import WINDOW, Layout, by_token, in_blocks
from aclnn.ops.cache.updating import Kernel, stored
from aclnn.ops.terms import ByChip, DType

_HEAD_SIZE, _MOST_KEPT, _KEPT_STEP = 128, 2048, 1024
_SHRINKING = 2.0**-10  # keeps a product of codes within FLOAT16
_CODES = ByChip("", from_a2="INT8", on_950="FLOAT8_E4M3FN HIFLOAT8")


def _index(call: Composer, given: SimpleNamespace) -> None:
    """For each query, the `sparseCount` keys with the highest `sum(weights * relu(query @ key))` over its heads.

    It needs an A2, an A3 or a 950. The indices count within the sequence, the best first and equal ones in their order.
    Where a query sees fewer keys, the rest are -1, and their values minus infinity. `sparseMode` 3 is causal, with the
    last query level with the last key. The lengths are running sums for TND. Entries of the block table are clamped.

    The time goes by the most keys that the tensors have room for, whatever the lengths are. Scores are FLOAT on every
    chip, so a card may choose otherwise among nearly equal ones.
    """
    is_coded = given.keyDequantScale is not None
    checks.require_kernel(call, named.HALVES_FROM_A2, named.FROM_A2)
    checks.require_one_dtype(call, _CODES if is_coded else named.HALVES_FROM_A2, given.query, given.key)
    with checks.during_tiling():
        layout = Layout(call, given, "Key")
        _check(call, given, layout)
    inputs = [x for name, x in vars(given).items() if isinstance(x, Operand) and not name.endswith("Out")]
    Kernel(call, "Quant" * is_coded + "LightningIndexer", *inputs)
    kept = given.sparseCount
    best = _best(given, layout) if layout.longest else None
    indices, values = (full((layout.count, 0), 0, dtype) for dtype in (DType.INT32, DType.FLOAT))
    if best is not None:
        indices, values = (best.sliced(1, place, place + 1).squeezed(1) for place in (0, 1))
        values = values.reinterpreted(DType.FLOAT)
    call.write(given.sparseIndicesOut, padded(indices, 1, 0, kept - indices.shape[1], -1))
    if given.returnValues:
        call.write(given.sparseValuesOut, padded(values, 1, 0, kept - values.shape[1], -math.inf))


def _check(call: Composer, given: SimpleNamespace, layout: Layout) -> None:
    query, weights, kept, is_coded = given.query, given.weights, given.sparseCount, given.keyDequantScale is not None
    heads, is_950 = query.shape[-2], call.chip.is_950
    many = kept > _MOST_KEPT and not is_coded
    choices: named.Choices = {
        "sparseCount": (kept, range(3 * _KEPT_STEP, 8193, _KEPT_STEP) if many else range(1, _MOST_KEPT + 1)),
        "the count of heads": (heads, [8, 16, 24, 32, 64] if is_950 else range(1, 65)),
        **{name: (getattr(given, name), [0]) for name in ("queryQuantMode", "keyQuantMode")},
    }
    named.require_choices(call, choices)
    of_weights = DType.FLOAT if weights.dtype is DType.FLOAT and not is_950 else query.dtype
    of_scales = DType.FLOAT16
    if is_coded:
        is_wide = query.dtype is DType.HIFLOAT8 or (query.dtype is not DType.INT8 and weights.dtype is DType.BF16)
        of_weights, of_scales = (DType.BF16, DType.FLOAT) if is_wide else (DType.FLOAT16, DType.FLOAT16)
    named.require_presence(given, "returnValues", sparseValuesOut=given.returnValues or None)
    named.require_forms(
        (query, query.dtype, (*layout.tokens, heads, _HEAD_SIZE)),
        (given.key, query.dtype, (*layout.places, 1, _HEAD_SIZE)),
        (weights, of_weights, (*layout.tokens, heads)),
        (given.queryDequantScale, of_scales, (*layout.tokens, heads)),
        (given.keyDequantScale, of_scales, (*layout.places, 1)),
        (given.sparseIndicesOut, DType.INT32, (*layout.tokens, 1, kept)),
        (given.sparseValuesOut if given.returnValues else None, query.dtype, (*layout.tokens, 1, kept)),
    )


def _best(given: SimpleNamespace, layout: Layout) -> Array:
    """By query: the indices, and the bits of their scores."""
    reach, leading, scale = layout.reach(), len(layout.tokens), given.keyDequantScale
    query, weights = by_token(given.query, leading), by_token(given.weights, leading).to(DType.FLOAT)
    if scale:
        weights = (weights * by_token(given.queryDequantScale, leading).to(DType.FLOAT)).rounded(scale.dtype)
    positions, kept = iota((1, layout.longest), 1), min(given.sparseCount, layout.longest)

    def keys_of(owners: Array) -> list[Array]:
        tensors = (stored(x).squeezed(len(layout.places)) for x in (given.key, scale) if x)
        return [reach.rows(x, owners, positions).to(DType.FLOAT) for x in tensors]

    shared = keys_of(full((1, 1), 0, DType.INT64)) if layout.batches == 1 else None

    def best_of(some: Span) -> Array:
        owners, seen = (x.sliced(0, *some).unsqueezed(1) for x in (reach.owners, reach.seen))
        keys, *factors = shared or keys_of(owners)
        hits = maximum(matmul(query.sliced(0, *some).to(DType.FLOAT), keys.moved(1, 2)).stored(), 0)
        if scale:
            hits = (hits * _SHRINKING).rounded(scale.dtype)
        scores = (hits * weights.sliced(0, *some).unsqueezed(2)).sum(1).squeezed(1)
        scores = where(positions < seen, scores * factors[0] if scale else scores, -math.inf).stored()
        values, indices = TopK(scores, 1, True, kept).results()
        indices = where(indices < seen, indices, -1).to(DType.INT32)
        return concatenate([indices.unsqueezed(1), values.reinterpreted(DType.INT32).unsqueezed(1)], 1)

    return in_blocks(layout.count, layout.longest * (query.shape[1] + _HEAD_SIZE * (shared is None)), best_of)


def _results(given: SimpleNamespace) -> Results:
    shape = (*given.query.shape[:-2], 1, max(given.sparseCount, 0))
    values = [] if given.keyDequantScale else [(given.query.dtype, shape) if given.returnValues else None]
    return [(DType.INT32, shape), *values]


_LENGTHS = named.optional_tensors("actualSeqLengthsQuery actualSeqLengthsKey blockTable")
_OPTIONS = f"""mut char* layoutQueryOptional = "BSND", mut char* layoutKeyOptional = "BSND",
    int64_t sparseCount = 2048, {WINDOW}"""
named.declare(
    f"""LightningIndexer(Tensor query, Tensor key, Tensor weights, {_LENGTHS}, {_OPTIONS}, bool returnValues = false,
    out const Tensor sparseIndicesOut, out const Tensor? sparseValuesOut)""",
    "lightning_indexer",
    {"query key": named.HALVES_FROM_A2, "sparseIndicesOut": named.INT32},
    _index,
    _results,
    absent={"queryDequantScale": None, "keyDequantScale": None, "queryQuantMode": 0, "keyQuantMode": 0},
)
named.declare(
    f"""QuantLightningIndexer(Tensor query, Tensor key, Tensor weights, Tensor queryDequantScale,
    Tensor keyDequantScale, {_LENGTHS}, int64_t queryQuantMode = 0, int64_t keyQuantMode = 0, {_OPTIONS},
    out const Tensor sparseIndicesOut)""",
    "quant_lightning_indexer",
    {"query key": _CODES, "sparseIndicesOut": named.INT32},
    _index,
    _results,
    """LightningIndexer for queries and keys of 8 bits, with a scale for each head of each token.

    With FLOAT16 scales, the weights times the query's scales are rounded to FLOAT16, and so are the products of the
    codes over 1,024.""",
    {"returnValues": False, "sparseValuesOut": None},
)
