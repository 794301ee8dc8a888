"""The contract of MlaProlog's versions. `given` has the arguments by name; `version` says which it is."""

import math
from enum import IntEnum
from types import SimpleNamespace
from typing import NamedTuple

from aclnn.ops import AclnnError, Composer, Operand, checks, unsupported
from aclnn.ops.attention import named
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import DType, Format, Shape

LATENT, ROTARY, TILE, MICRO_GROUP = 512, 64, 128, 32
PACKED_ROW = LATENT + 2 * ROTARY + 4 * LATENT // TILE
"""Bytes: the codes, a rotary part of 16 bits, and a FLOAT scale for each tile."""

_GRAPH_FAILED = -1  # the graph engine's status, which V3's host code returns as its own
_HIDDEN_SIZES = (1024, 2048, 3072, 4096, 5120, 6144, 7168, 7680, 8192)
_CACHE_MODES = ("PA_BSND", "PA_NZ", "PA_BLK_BSND", "PA_BLK_NZ", "BSND", "TND")


class Weights(IntEnum):
    PLAIN = 0
    PARTLY_INT8 = 1  # only weightUqQr
    INT8 = 2
    MICRO = 3
    FP8 = 4
    HIFLOAT8 = 5


class Cache(IntEnum):
    PLAIN = 0
    BY_TENSOR = 1
    BY_CHANNEL = 2
    BY_TILE = 3


_CODES = (DType.BF16, DType.INT8, DType.INT8, DType.FLOAT8_E4M3FN, DType.FLOAT8_E4M3FN, DType.HIFLOAT8)  # by Weights


class Modes(NamedTuple):
    weights: int
    cache: int

    @property
    def codes(self) -> DType:
        return _CODES[self.weights]

    @property
    def query(self) -> DType:
        return self.codes if self.cache == Cache.BY_TENSOR else DType.BF16

    def scales(self, rows: int, size: int) -> tuple[DType, Shape]:
        """Of rows that are quantised."""
        is_micro = self.weights == Weights.MICRO
        return (DType.FLOAT8_E8M0, (rows, size // MICRO_GROUP)) if is_micro else (DType.FLOAT, (rows, 1))


def modes_of(given: SimpleNamespace) -> Modes:
    """Before V3, the dtypes say them."""
    if given.version == 3:
        return Modes(given.weightQuantMode, given.kvCacheQuantMode)
    is_cache_coded = given.kvCacheRef.dtype is DType.INT8
    if given.tokenX.dtype is DType.INT8:
        return Modes(Weights.INT8, Cache.BY_TENSOR * is_cache_coded)
    is_partial = given.weightUqQr.dtype is DType.INT8
    return Modes(Weights.PARTLY_INT8, Cache.BY_CHANNEL * is_cache_coded) if is_partial else Modes(0, 0)


def query_rank(given: SimpleNamespace) -> int:
    """Hcq. A weight may be described by the four axes of its blocks."""
    weight: Operand = given.weightDq
    return weight.shape[0] * weight.shape[3] if weight.rank == 4 else weight.shape[1]


def check_modes(call: Composer, given: SimpleNamespace) -> None:
    """V3's host code."""
    weights, cache = modes_of(given)
    caches = [0] if weights == Weights.PLAIN else [0, 2, 3] if weights == Weights.PARTLY_INT8 else [0, 1, 3]
    choices: named.Choices = {
        "weightQuantMode": (weights, range(6 if call.chip.is_950 else 3)),
        "kvCacheQuantMode": (cache, caches),
        "queryQuantMode": (given.queryQuantMode, [0, 1]),
    }
    try:
        named.require_choices(call, choices)
        scales = {"dequantScaleQNopeOut": cache == Cache.BY_TENSOR}
        scales["dequantScaleQNormOut"] = bool(weights and given.queryNormOut)
        named.require_presence(given, "these modes and outputs", **scales)
    except AclnnError as error:
        raise AclnnError(_GRAPH_FAILED, error.reason) from None


def check_tiling(call: Composer, given: SimpleNamespace) -> None:
    modes, mode, is_v3 = modes_of(given), given.cacheMode, given.version == 3
    modes_taken = ("PA_BSND", "BSND", "TND") if modes.cache == Cache.BY_TILE else _CACHE_MODES[: 6 if is_v3 else 2]
    named.require_choices(call, {"cacheModeOptional": (mode, modes_taken)})
    checks.require_rank(given.tokenX, *{"TND": [2], "BSND": [3]}.get(mode, [2, 3]))
    for x in (given.weightDq, given.weightUqQr, given.weightDkvKr):
        checks.require_format(x, Format.FRACTAL_NZ)
        checks.require_rank(x, 2, 4)
    caches = given.kvCacheRef, 3 if mode == "TND" else 4
    require_ranks((given.weightUk, 3), caches, (given.ropeCos, given.tokenX.rank), (given.actualSeqLen, 1))
    if is_v3 and modes == (Weights.INT8, Cache.BY_TILE) and not (given.ropeCos.shape[-1] or call.chip.is_950):
        raise unsupported("a head without a rotary part")
    named.require_choices(call, _sizes(given, modes))
    is_whole, is_tiled = modes.weights >= Weights.INT8, modes.cache == Cache.BY_TILE
    named.require_presence(
        given,
        f"weight mode {int(modes.weights)}, cache mode {int(modes.cache)} and {mode}",
        **dict.fromkeys(["dequantScaleX", "dequantScaleWDq", "dequantScaleWDkvKr"], is_whole),
        dequantScaleWUqQr=modes.weights != Weights.PLAIN,
        quantScaleCkv=modes.cache in (Cache.BY_TENSOR, Cache.BY_CHANNEL),
        quantScaleCkr=modes.cache == Cache.BY_CHANNEL,
        smoothScalesCq=False if modes.weights in (Weights.PLAIN, Weights.MICRO) else None,
        cacheIndex=True if mode.startswith("PA") else None,
        actualSeqLen=True if "BLK" in mode and given.tokenX.rank == 2 else None,
        kNopeClipAlpha=True if is_tiled and modes.codes is DType.INT8 else None,
        dequantScaleQNopeOut=True if modes.cache == Cache.BY_TENSOR else None,
    )
    named.require_forms(*_operands(given, modes), *_caches(given, modes), *_outputs(given, modes))


def _sizes(given: SimpleNamespace, modes: Modes) -> named.Choices:
    is_v3, (heads, size, _), is_tiled = given.version == 3, given.weightUk.shape, int(modes.cache == Cache.BY_TILE)
    sizes = {
        "B": (given.tokenX.shape[0] if given.tokenX.rank == 3 else 0, range(65537)),
        "He": (given.tokenX.shape[-1], _HIDDEN_SIZES),
        "N": (heads, range(1, 129) if is_v3 else [1 << power for power in range(8)]),
        "Hcq": (query_rank(given), [1536, 2048][: 1 + is_v3]),
        "D": (size, [128, 192][: 1 + is_v3]),
    }
    if given.cacheMode.startswith("PA"):
        sizes["the cache's block size"] = given.kvCacheRef.shape[1], range(16, 1025, 16)
    if is_v3:
        sizes |= {name: (getattr(given, name), [is_tiled]) for name in ("ckvkrRepoMode", "quantScaleRepoMode")}
        sizes["queryQuantMode"] = given.queryQuantMode, [int(modes.cache == Cache.BY_TENSOR)]
        sizes["tileSize"] = given.tileSize, [TILE]
    return sizes


def _operands(given: SimpleNamespace, modes: Modes) -> list[named.Form]:
    (*tokens, hidden), (heads, size, _), rank = given.tokenX.shape, given.weightUk.shape, query_rank(given)
    outer = modes.codes if modes.weights >= Weights.INT8 else DType.BF16
    forms: list[named.Form] = [(given.tokenX, outer, given.tokenX.shape)]
    for weight, scale, dtype, rows, columns in (
        (given.weightDq, given.dequantScaleWDq, outer, hidden, rank),
        (given.weightUqQr, given.dequantScaleWUqQr, modes.codes, rank, heads * (size + ROTARY)),
        (given.weightDkvKr, given.dequantScaleWDkvKr, outer, hidden, LATENT + ROTARY),
    ):
        width = 256 // dtype.bits
        forms.append(
            (weight, dtype, (columns // width, rows // 16, 16, width) if weight.rank == 4 else (rows, columns))
        )
        is_micro = modes.weights == Weights.MICRO
        forms.append((scale, *modes.scales(columns, rows)) if is_micro else (scale, DType.FLOAT, (1, columns)))
    is_single = given.version == 3 and modes.cache == Cache.BY_TENSOR
    return [
        *forms,
        (given.weightUk, DType.BF16, (heads, size, LATENT)),
        (given.rmsnormGammaCq, DType.BF16, (rank,)),
        (given.rmsnormGammaCkv, DType.BF16, (LATENT,)),
        *((x, DType.BF16, (*tokens, ROTARY)) for x in (given.ropeSin, given.ropeCos)),
        (given.dequantScaleX, *modes.scales(math.prod(tokens), hidden)),
        (given.quantScaleCkv, DType.FLOAT, (1,) if is_single else (1, LATENT)),
        (given.quantScaleCkr, DType.FLOAT, (1, ROTARY)),
        (given.smoothScalesCq, DType.FLOAT, (1, rank)),
        (given.kNopeClipAlpha, DType.FLOAT, (1,)),
        (given.actualSeqLen, DType.INT32, given.actualSeqLen and given.actualSeqLen.shape),
    ]


def _caches(given: SimpleNamespace, modes: Modes) -> list[named.Form]:
    tokens, mode, cache, index = given.tokenX.shape[:-1], given.cacheMode, given.kvCacheRef, given.cacheIndex
    front = cache.shape[:2] if mode.startswith("PA") else tokens
    dtype = modes.codes if modes.cache else DType.BF16
    forms: list[named.Form] = [(cache, dtype, (*front, 1, PACKED_ROW if modes.cache == Cache.BY_TILE else LATENT))]
    if modes.cache != Cache.BY_TILE:
        forms.append((given.krCacheRef, dtype if modes.cache == Cache.BY_CHANNEL else DType.BF16, (*front, 1, ROTARY)))
    if "BLK" in mode:
        blocks = (tokens[0], -(-tokens[1] // front[1])) if len(tokens) == 2 else (index.size,)
        return [*forms, (index, DType.INT64, blocks)]
    return [*forms, (index if mode.startswith("PA") else None, DType.INT64, tokens)]


def output_kinds(given: SimpleNamespace, modes: Modes) -> list[tuple[DType, Shape] | None]:
    """V3's five."""
    tokens, heads, rank = given.tokenX.shape[:-1], given.weightUk.shape[0], query_rank(given)
    return [
        (modes.query, (*tokens, heads, LATENT)),
        (DType.BF16, (*tokens, heads, ROTARY)),
        (DType.FLOAT, (math.prod(tokens), heads, 1)) if modes.cache == Cache.BY_TENSOR else None,
        (modes.codes, (*tokens, rank)),
        modes.scales(math.prod(tokens), rank) if modes.weights else None,
    ]


def _outputs(given: SimpleNamespace, modes: Modes) -> list[named.Form]:
    outputs = given.queryOut, given.queryRopeOut, given.dequantScaleQNopeOut, given.queryNormOut
    pairs = zip((*outputs, given.dequantScaleQNormOut), output_kinds(given, modes), strict=True)
    return [(x, *kind) for x, kind in pairs if kind]
