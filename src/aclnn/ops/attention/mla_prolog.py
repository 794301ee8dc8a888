"""MlaProlog: from tokens to the queries and the cached keys of multi-head latent attention."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, maximum, minimum, sqrt, where
from aclnn.ir.structure import concatenate, matmul, take
from aclnn.ir.subscripts import Spots, spots
from aclnn.ops import Composer, Core, Operand, Results, checks, undefined
from aclnn.ops.attention import named
from aclnn.ops.attention.mla_checks import (
    LATENT,
    MICRO_GROUP,
    ROTARY,
    TILE,
    Cache,
    Modes,
    Weights,
    check_modes,
    check_tiling,
    modes_of,
    output_kinds,
    query_rank,
)
from aclnn.ops.attention.sequences import Sequences
from aclnn.ops.cache.pages import STRIP_BITS, at_slots
from aclnn.ops.cache.updating import Kernel, floats, stored
from aclnn.ops.indexing.places import as_limits
from aclnn.ops.matmul.layouts import side_by_side, strips_shape
from aclnn.ops.quant.blocks import micro_scaled
from aclnn.ops.quant.codes import dynamically_quantised, largest, quantised
from aclnn.ops.quant.scaling import powers_of_two
from aclnn.ops.rotary.pairs import Mode, rotated
from aclnn.ops.terms import ByChip, DType

_LEAST_PEAK = 1e-8  # of a tile
_ON_A2 = ByChip("", from_a2="BF16 INT8", not_on_950="BF16 INT8")
_FROM_A2 = ByChip("", from_a2="BF16 INT8", on_950="FLOAT8_E4M3FN HIFLOAT8")


class _Rows(NamedTuple):
    """A matrix as it is stored, and the scales of its rows if it is quantised."""

    codes: Array
    scales: Array | None


def _prolog(call: Composer, given: SimpleNamespace) -> None:
    """What precedes multi-head latent attention: makes its queries, and writes each token's keys to the two caches.

    The query is `rms_norm(tokenX @ weightDq) @ weightUqQr`. Of each head, the last 64 are rotated, and the rest are
    multiplied by `weightUk`. The keys are `tokenX @ weightDkvKr`, whose first 512 are normalised and whose last 64 are
    rotated. Rotation reads neighbours and writes halves. The three matrices are in FRACTAL_NZ. It needs an A2 or an A3.

    A token whose cache index is negative is not cached, and an index beyond the cache faults the run.
    """
    if given.version == 3:
        check_modes(call, given)
    checks.require_kernel(call, given.takes, named.FROM_A2 if given.version == 3 else "an A2 or an A3")
    checks.require_supported(call, given.takes, given.tokenX)
    if given.version == 1 and given.tokenX.dtype is DType.INT8:
        checks.require_same_dtype(given.kvCacheRef, "the query", DType.BF16)
    with checks.during_tiling():
        check_tiling(call, given)
    modes, count, (heads, size, _) = modes_of(given), math.prod(given.tokenX.shape[:-1]), given.weightUk.shape
    hidden = given.tokenX.shape[-1]
    for name, rows in (("weightDq", hidden), ("weightUqQr", query_rank(given)), ("weightDkvKr", hidden)):
        x = getattr(given, name)
        setattr(given, name, call.reinterpret(x, x.dtype, strips_shape((rows, x.size // rows), x.dtype)))
    inputs = [x for name, x in vars(given).items() if isinstance(x, Operand) and not name.endswith("Out")]
    kernel = Kernel(call, given.kernel, *inputs)
    if not count:
        return
    tokens = _Rows(stored(given.tokenX).reshape((count, hidden)), given.dequantScaleX and stored(given.dequantScaleX))
    low = _product(tokens, given.weightDq, given.dequantScaleWDq)
    low_rows = _coded(given, modes, _normalised(low, given.rmsnormGammaCq, given.rmsnormEpsilonCq) * given.qcQrScale)
    query = _product(low_rows, given.weightUqQr, given.dequantScaleWUqQr).split(1, (heads, size + ROTARY))
    absorbed = matmul(query.sliced(2, 0, size).rounded(DType.BF16).moved(0, 1).stored(), floats(given.weightUk))
    _write_queries(call, given, modes, absorbed.stored().moved(0, 1), _rotated(given, query.sliced(2, size, None)))
    for out, values in zip((given.queryNormOut, given.dequantScaleQNormOut), low_rows, strict=True):
        if out and values is not None:
            call.write(out, values)
    if not given.kvCacheRef.is_empty:
        _write_keys(call, kernel, given, modes, _product(tokens, given.weightDkvKr, given.dequantScaleWDkvKr))


def _product(left: _Rows, weight: Operand, scale: Operand | None) -> Array:
    """In FLOAT. Without scales, the kernel keeps it in BF16."""
    strips, (count, depth, width) = stored(weight), weight.shape

    def sums(rows: Array, strips: Array, dtype: DType = DType.FLOAT) -> Array:
        return side_by_side(matmul(rows.to(dtype).unsqueezed(0), strips.to(dtype)), count * width).stored()

    if scale is None or left.scales is None:
        return sums(left.codes, strips).rounded(DType.BF16)
    if scale.dtype is DType.FLOAT8_E8M0:
        groups = depth // MICRO_GROUP, MICRO_GROUP
        rows = left.codes.split(1, groups).to(DType.FLOAT) * powers_of_two(left.scales).unsqueezed(2)
        factors = powers_of_two(stored(scale)).split(0, (count, width)).moved(2, 1).stored().unsqueezed(2)
        strips = (strips.split(1, groups).to(DType.FLOAT) * factors).to(DType.BF16)  # exact, and half as large
        return sums(rows.stored().reshape(left.codes.shape), strips.stored().reshape(weight.shape))
    plain = sums(left.codes, strips, DType.INT32 if weight.dtype is DType.INT8 else DType.FLOAT)
    return (plain.to(DType.FLOAT) * left.scales * stored(scale)).stored()


def _normalised(x: Array, gamma: Operand, epsilon: float) -> Array:
    return x / sqrt((x * x).mean(-1) + epsilon) * floats(gamma)


def _coded(given: SimpleNamespace, modes: Modes, x: Array) -> _Rows:
    if modes.weights == Weights.PLAIN:
        return _Rows(x.to(DType.BF16).stored(), None)
    if modes.weights == Weights.MICRO:
        codes, scales = micro_scaled(x.to(DType.BF16).stored().to(DType.FLOAT), modes.codes)
        return _Rows(codes.stored(), scales.stored().reshape((x.shape[0], x.shape[1] // MICRO_GROUP)))
    x = x * stored(given.smoothScalesCq) if given.smoothScalesCq else x
    codes, scales = dynamically_quantised(x.stored(), modes.codes)
    return _Rows(codes.stored(), scales.stored())


def _rotated(given: SimpleNamespace, x: Array) -> Array:
    """It has the axes (token, head, rotary part)."""
    cos, sin = (
        stored(each).reshape((x.shape[0], 1, ROTARY)).to(DType.FLOAT) for each in (given.ropeCos, given.ropeSin)
    )
    return rotated(x, cos, sin, Mode.INTERLEAVE_HALF, lambda sums: sums).stored().reshape(x.shape)


def _cache_scale(given: SimpleNamespace, modes: Modes) -> Array:
    scale = stored(given.quantScaleCkv)
    return scale.sliced(-1, 0, 1) if modes.cache == Cache.BY_TENSOR else scale


def _write_queries(call: Composer, given: SimpleNamespace, modes: Modes, query: Array, rotary: Array) -> None:
    if modes.cache == Cache.BY_TENSOR:  # attention scales the sum of both products, so the rotary one is scaled back
        query, scales = dynamically_quantised(query.rounded(DType.BF16), modes.codes)
        scales = scales.stored()
        rotary = rotary.rounded(DType.BF16) * _cache_scale(given, modes) / scales
        call.write(given.dequantScaleQNopeOut, scales)
    call.write(given.queryOut, query)
    call.write(given.queryRopeOut, rotary)


def _write_keys(call: Composer, kernel: Kernel, given: SimpleNamespace, modes: Modes, keys: Array) -> None:
    latent = _normalised(keys.sliced(1, 0, LATENT), given.rmsnormGammaCkv, given.rmsnormEpsilonCkv) * given.kcScale
    latent, rotary = latent.stored(), _rotated(given, keys.sliced(1, LATENT, None).unsqueezed(1)).squeezed(1)
    if modes.cache == Cache.BY_CHANNEL:
        rotary = quantised(rotary * stored(given.quantScaleCkr), modes.codes)
    if modes.cache == Cache.BY_TILE:
        latent = _packed(latent, rotary, modes.codes, given.kNopeClipAlpha)
    elif modes.cache:
        latent = quantised(latent * _cache_scale(given, modes), modes.codes)
    slots = _slots(call, given) if given.cacheMode.startswith("PA") else None
    for cache, rows in [(given.kvCacheRef, latent), (given.krCacheRef, rotary)][: 2 - (modes.cache == Cache.BY_TILE)]:
        if slots is None:
            kernel.write(cache, stored(cache), rows.reshape(cache.shape))
        elif "NZ" in given.cacheMode:
            kernel.put(cache, *_in_strips(cache, slots, rows))
        else:
            kernel.put(cache, at_slots(stored(cache), slots), rows.unsqueezed(1))


def _in_strips(cache: Operand, slots: Array, rows: Array) -> tuple[Spots, Array]:
    """A block lies as [strips, tokens, 32 bytes], whatever its shape says."""
    (size, _, width), strip = cache.shape[1:], STRIP_BITS // cache.dtype.bits
    slots, count = slots.unsqueezed(1), width // strip
    block = slots / size
    place = iota((1, count), 1) * size + slots - block * size  # among the block's runs of 32 bytes
    row = place / count
    places = spots(stored(cache).squeezed(2).split(2, (count, strip)), block, row, place - row * count)
    return places.only(slots >= 0), rows.split(1, (count, strip))


def _packed(latent: Array, rotary: Array, dtype: DType, clip: Operand | None) -> Array:
    tiles = latent.split(1, (LATENT // TILE, TILE))
    peaks = maximum(abs(tiles).max(-1), _LEAST_PEAK)
    if clip and dtype is DType.INT8:
        peaks *= stored(clip)
        tiles = minimum(maximum(tiles, -peaks), peaks)
    scales = (peaks / largest(dtype)).stored()
    codes = quantised(tiles / scales, dtype).stored().reshape(latent.shape)
    words = rotary.to(DType.BF16).reinterpreted(DType.INT16), scales.squeezed(2).reinterpreted(DType.INT32)
    return concatenate([codes, *(_bytes(each).reinterpreted(dtype) for each in words)], 1).stored()


def _bytes(words: Array) -> Array:
    size = words.dtype.bits // 8
    parts = (words.to(DType.INT32).unsqueezed(2) >> iota((size,), 0).to(DType.INT32) * 8 & 255).to(DType.UINT8)
    return parts.stored().reshape((words.shape[0], words.shape[1] * size))


def _slots(call: Composer, given: SimpleNamespace) -> Array:
    index, cache, tokens = given.cacheIndex, given.kvCacheRef, given.tokenX.shape[:-1]
    (blocks, size), count, is_by_block = cache.shape[:2], math.prod(tokens), "BLK" in given.cacheMode
    limits = as_limits(cache, (blocks if is_by_block else blocks * size,))
    call.check_indices(index, limits, 0, skips_negative=True, core=Core.AICORE)
    entries = stored(index).reshape((index.size,))
    if not is_by_block:
        return entries
    if len(tokens) == 1 and (index.is_empty or given.actualSeqLen.is_empty):
        raise undefined(f"{count} tokens have {index.size} blocks and {given.actualSeqLen.size} lengths")
    sequences = Sequences.of_ends((iota(tokens[:1], 0) + 1) * tokens[1] if tokens[1:] else stored(given.actualSeqLen))
    own, firsts = sequences.tokens(count), Sequences.of_lengths((sequences.lengths + (size - 1)) / size).starts
    block = own.positions / size
    slots = (take(entries, 0, own.of_owners(firsts) + block) - block) * size + own.positions
    return where(own.is_real, slots, -1).stored()


def _results(given: SimpleNamespace) -> Results:
    modes = modes_of(given)
    if not 0 <= modes.weights < len(Weights):
        modes = Modes(0, 0)
    return output_kinds(given, modes)[: (2, 3, 5)[given.version - 1]]


def _declare(name: str, header: str, version: int, params: str, doc: str = "") -> None:
    codes = _FROM_A2 if version == 3 else _ON_A2
    absent: dict[str, Any] = dict.fromkeys(["actualSeqLen", "kNopeClipAlpha", "queryNormOut"])
    absent |= {"dequantScaleQNopeOut": None, "dequantScaleQNormOut": None, "qcQrScale": 1.0, "kcScale": 1.0}
    absent |= {"version": version, "takes": codes, "kernel": name.removesuffix("WeightNz")}
    takes = {"tokenX weightDq weightUqQr weightDkvKr kvCacheRef queryOut": codes}
    named.declare(f"{name}({params})", header, takes, _prolog, _results, doc, absent)


_IN = """Tensor tokenX, Tensor weightDq, Tensor weightUqQr, Tensor weightUk, Tensor weightDkvKr, Tensor rmsnormGammaCq,
    Tensor rmsnormGammaCkv, Tensor ropeSin, Tensor ropeCos"""
_CACHES = "inout Tensor kvCacheRef, inout Tensor krCacheRef"
_SCALES = named.optional_tensors(
    "dequantScaleX dequantScaleWDq dequantScaleWUqQr dequantScaleWDkvKr quantScaleCkv quantScaleCkr smoothScalesCq"
)
_OPTIONS = 'double rmsnormEpsilonCq = 1e-5, double rmsnormEpsilonCkv = 1e-5, mut char* cacheModeOptional = "PA_BSND"'
_OUT, _OF_QUERY = "out const Tensor queryOut, out const Tensor queryRopeOut", "dequantScaleQNopeOutOptional"
_declare(
    "MlaProlog",
    "mla_prolog",
    1,
    f"{_IN}, Tensor cacheIndex, {_CACHES.replace('inout', 'inout const')}, {_SCALES}, {_OPTIONS}, {_OUT}",
)
_declare(
    "MlaPrologV2WeightNz",
    "mla_prolog_v2_weight_nz",
    2,
    f"{_IN}, Tensor cacheIndex, {_CACHES}, {_SCALES}, {_OPTIONS}, {_OUT}, out const Tensor? {_OF_QUERY}",
    """MlaProlog, which also quantises each head of the query where the tokens and the cache are INT8.

    The cache then takes only the first of its scales. The query's rotary part is multiplied by that, and divided by
    its head's own scale.""",
)
_declare(
    "MlaPrologV3WeightNz",
    "mla_prolog_v3_weight_nz",
    3,
    f"""{_IN}, {_CACHES}, Tensor? cacheIndexOptional, {_SCALES}, Tensor? actualSeqLenOptional,
    Tensor? kNopeClipAlphaOptional, {_OPTIONS},
    int64_t weightQuantMode = 0, int64_t kvCacheQuantMode = 0, int64_t queryQuantMode = 0,
    int64_t ckvkrRepoMode = 0, int64_t quantScaleRepoMode = 0, int64_t tileSize = 128, double qcQrScale = 1.0,
    double kcScale = 1.0, {_OUT}, out const Tensor? {_OF_QUERY}, out const Tensor? queryNormOutOptional,
    out const Tensor? dequantScaleQNormOutOptional""",
    """MlaPrologV2WeightNz for the 950 too, with more modes, and with the normalised low-rank query as an output.

    `weightQuantMode` 1 has `weightUqQr` in INT8. In 2 the tokens and all three matrices are, and the 950 also has 3 for
    MXFP8, 4 for FLOAT8_E4M3FN and 5 for HIFLOAT8. `kvCacheQuantMode` 1 has one scale and 2 has one for each channel.
    With 3, a row of `kvCacheRef` is 656 bytes: the codes, the rotary part in BF16, and a scale for each 128 codes.

    The cache modes PA_BLK_BSND and PA_BLK_NZ have an index for each block of a sequence, and BSND and TND have none.
    CANN's host code gives the status -1 for modes and optional outputs that do not go together.

    Not implemented: heads without a rotary part.""",
)
