"""aclnnScatterPaKvCache and aclnnScatterPaCache."""

import math
from enum import Enum
from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, checks, invalid, kernel_refused, operator, step_failed, undefined
from aclnn.ops.cache import compression
from aclnn.ops.cache.pages import STRIP_BITS, at_slots, check_slots, from_nz, in_bytes, nz_shape
from aclnn.ops.cache.updating import Kernel, front, report_strides, stored
from aclnn.ops.failures import refusing_with
from aclnn.ops.terms import FP4, FP8, INDICES, ByChip, DType, Shape, log_name

_ON_950 = f"FLOAT UINT8 INT16 UINT16 INT32 UINT32 {FP8} {FP4}"
_PASSED = ByChip("FLOAT16 BF16 INT8", on_950=_ON_950)
_PAIRS = ByChip("", from_a2="FLOAT16 BF16 INT8", on_950=_ON_950)
_KEYS = ByChip("", on_950=f"FLOAT16 BF16 INT8 {_ON_950}")
_LENGTHS = "Tensor? compressLensOptional, Tensor? compressSeqOffsetOptional, Tensor? seqLensOptional"
_INDICES = "slotMapping compressLensOptional compressSeqOffsetOptional seqLensOptional"
_MOST_HEADS_IN_NHSD, _MOST_BYTES_IN_NHSD, _LONGEST_NZ_BLOCK = 4095, 191 * 1024, 65535


class _Mode(Enum):
    PLAIN = "None"
    STRIDED = "Nct"
    HEADS_FIRST = "NHSD"
    ALIBI = "Alibi"
    ROPE = "Rope"
    OMNI = "Omni"
    NZ = "PA_NZ"

    @property
    def compresses(self) -> bool:
        return self in (_Mode.ALIBI, _Mode.ROPE, _Mode.OMNI)


class _Pair(NamedTuple):
    tokens: Operand
    cache: Operand


class _Places(NamedTuple):
    slots: Operand
    sizes: Operand | None
    offsets: Operand | None
    lengths: Operand | None


@operator(
    "ScatterPaKvCache(unchecked Tensor key, inout unchecked Tensor keyCacheRef, unchecked Tensor slotMapping, "
    f"Tensor? value, inout Tensor? valueCacheRef, {_LENGTHS}, mut char*? cacheModeOptional, "
    "mut char*? scatterModeOptional, IntArray? stridesOptional, IntArray? offsetsOptional)",
    "transformer/scatter_pa_kv_cache",
    {"key keyCacheRef value valueCacheRef": _PAIRS, _INDICES: INDICES},
    step=None,
)
def scatter_pa_kv_cache(
    call: Composer,
    key: Operand,
    key_cache: Operand,
    slots: Operand,
    value: Operand | None,
    value_cache: Operand | None,
    sizes: Operand | None,
    offsets: Operand | None,
    lengths: Operand | None,
    cache_mode: str | None,
    scatter_mode: str | None,
    strides: Shape | None,
    starts: Shape | None,
) -> None:
    """Writes each token's key and value, [tokens, heads, size], to its slot in a paged cache.

    A cache is [blocks, block size, heads, size]. With `cacheMode` "PA_NZ" it is [blocks, strips, block size, 32 bytes],
    or has the heads on an axis before the strips. A negative slot is passed over, and on the 950 one beyond the cache
    too. A2 and A3 also take a `value` and its cache without axes, and then write only keys.

    | `scatterMode` | Means |
    |---|---|
    | "Nct" | token `i` starts at element `offsets[0] + i * strides[0]` of the memory of `key`; `[1]` is for `value` |
    | "NHSD" | a cache is [blocks, heads, block size, size]. Not on the 950 |
    | "Alibi" | each head of each sequence keeps its last `compressLens` tokens, from its own slot on |
    | "Omni" | it keeps all but the `compressLens` tokens from `compressSeqOffset` on |
    | "Rope" | the same, and the mean of those, summed in FLOAT, takes their place |

    For the last three, the 950 needs keys as [batch, length, heads, size]. Given those, it finds "Alibi" or "Rope" by
    itself. A compressed token that falls outside the cache is passed over. The kernel of A2 and A3 follows only the
    stride of a cache's first axis, though it is handed other views too, which `aclnn check` reports.
    """
    if value and not value_cache:
        raise step_failed("valueCacheRef is null, but a tensor is required beside value")
    pairs = [_Pair(key, key_cache), *([_Pair(value, value_cache)] if value and value_cache else [])]
    if all(tokens.is_empty or cache.is_empty for tokens, cache in pairs):
        return
    checks.require_rank(key, 3, 4)
    if value:
        checks.require_rank(value, 0, 3, 4)
    places = _Places(slots, sizes, offsets, lengths)
    _check_dtypes(call, pairs, places, may_differ=cache_mode == "PA_NZ")
    is_plain = key.rank == 3 and (scatter_mode or "None") in ("None", "NHSD")
    takes_strides = is_plain and _stays_strided(pairs)
    operands = *(x for pair in pairs for x in pair), *places
    kernel = Kernel(call, "ScatterPaKvCache", *operands, in_view=operands if takes_strides else ())
    with refusing_with(kernel_refused):
        checks.require_supported(call, _PAIRS, key)
        mode = _mode_of(call, key, places, cache_mode, scatter_mode)
        if len(pairs) == 1 or not pairs[1].cache.rank:
            pairs = pairs[:1]
            if call.chip.is_950 or mode not in (_Mode.PLAIN, _Mode.STRIDED):
                raise invalid(f"there is no value to write, which {call.chip.name} needs in mode {mode.value}")
        _check_shapes(call, mode, pairs, places)
        if not call.chip.is_950:
            _check_limits_before_950(mode, pairs)
        if mode is _Mode.STRIDED and min(len(strides or ()), len(starts or ())) < 2:
            raise invalid("stridesOptional and offsetsOptional must each have 2 values in mode Nct")
    if takes_strides and not call.chip.is_950:
        _report_ignored_strides(call, pairs)
    rows = [in_bytes(*pair) for pair in pairs]
    if mode is _Mode.STRIDED and strides and starts:
        rows = [_spaced(call, pair.tokens, *each) for pair, *each in zip(pairs, strides, starts, strict=False)]
    _write(call, kernel, mode, pairs, rows, places)


@operator(
    f"ScatterPaCache(Tensor key, inout Tensor keyCacheRef, Tensor slotMapping, {_LENGTHS}, "
    "mut char*? cacheModeOptional)",
    "transformer/scatter_pa_cache",
    {"key keyCacheRef": _KEYS, _INDICES: INDICES},
    step=None,
)
def scatter_pa_cache(
    call: Composer,
    key: Operand,
    cache: Operand,
    slots: Operand,
    sizes: Operand | None,
    offsets: Operand | None,
    lengths: Operand | None,
    cache_mode: str | None,
) -> None:
    """ScatterPaKvCache for keys alone, on the 950."""
    pairs, places = [_Pair(key, cache)], _Places(slots, sizes, offsets, lengths)
    checks.require_kernel(call, _KEYS, "a 950")
    _check_dtypes(call, pairs, places, may_differ=False)
    if cache.is_empty or key.is_empty:
        return
    with checks.during_tiling():
        checks.require_rank(key, 3, 4)
        mode = _mode_of(call, key, places, cache_mode, None)
        _check_shapes(call, mode, pairs, places)
    _write(call, Kernel(call, "ScatterPaCache", key, cache, *places), mode, pairs, [in_bytes(key, cache)], places)


def _check_dtypes(call: Composer, pairs: list[_Pair], places: _Places, *, may_differ: bool) -> None:
    for pair in pairs:
        checks.require_one_dtype(call, _PASSED, *pair)
    if not may_differ:
        checks.require_same_dtype(pairs[-1].tokens, "key", pairs[0].tokens.dtype)
    checks.require_one_dtype(call, INDICES, places.slots, *filter(None, places))


def _stays_strided(pairs: list[_Pair]) -> bool:
    if all(x.spec.strides[-1:] == (1,) for pair in pairs for x in pair):
        return True
    has_spaced_blocks = any(_has_dense_blocks(cache) and not cache.spec.is_contiguous for _, cache in pairs)
    return has_spaced_blocks and all(tokens.spec.is_contiguous for tokens, _ in pairs)


def _has_dense_blocks(cache: Operand) -> bool:
    return cache.spec._replace(shape=cache.shape[1:], strides=cache.spec.strides[1:]).is_contiguous


def _report_ignored_strides(call: Composer, pairs: list[_Pair]) -> None:
    for tokens, cache in pairs:
        report_strides(call, tokens, None if _has_dense_blocks(cache) else cache)


def _mode_of(call: Composer, key: Operand, places: _Places, cache_mode: str | None, scatter_mode: str | None) -> _Mode:
    if cache_mode == _Mode.NZ.value:
        return _Mode.NZ
    if (cache_mode or "Norm") != "Norm":
        raise invalid(f"cacheModeOptional is {cache_mode!r}, but must be Norm or PA_NZ")
    lacking = (_Mode.NZ, _Mode.HEADS_FIRST) if call.chip.is_950 else (_Mode.NZ,)
    modes = {mode.value: mode for mode in _Mode if mode not in lacking}
    if not (mode := modes.get(scatter_mode or "None")):
        raise invalid(f"scatterModeOptional is {scatter_mode!r}; {call.chip.name} takes {', '.join(modes)}")
    if mode is _Mode.PLAIN and key.rank == 4 and call.chip.is_950:
        return _Mode.ROPE if places.offsets else _Mode.ALIBI
    return mode


def _check_shapes(call: Composer, mode: _Mode, pairs: list[_Pair], places: _Places) -> None:
    (key, key_cache), is_950 = pairs[0], call.chip.is_950
    checks.require_rank(key, 4 if mode.compresses and is_950 else 3)
    checks.require_rank(key_cache, *((4, 5) if mode is _Mode.NZ else (4,)))
    blocks, block_size = _pages(mode, stored(key_cache)).shape[:2]
    heads = key.shape[-2]
    for tokens, cache in pairs:
        checks.require_shape(tokens, key.shape[:-1] + (tokens.shape[-1:] or (1,)))
        size = tokens.shape[-1]
        is_aligned = mode in (_Mode.NZ, _Mode.HEADS_FIRST)
        if not size or size * tokens.dtype.bits % (STRIP_BITS if is_aligned else 8):
            wanted = "a multiple of 32 bytes" if is_aligned else "whole bytes"
            raise invalid(f"{tokens.name} has shape {list(tokens.shape)}, but a head must have {wanted}")
        if mode is _Mode.NZ and cache.rank == 5:
            shape = nz_shape(blocks, block_size, (heads,), size, cache.dtype)
        elif mode is _Mode.NZ:
            shape = nz_shape(blocks, block_size, (), heads * size, cache.dtype)
        elif mode is _Mode.HEADS_FIRST:
            shape = blocks, heads, block_size, size
        else:
            shape = blocks, block_size, 1 if mode.compresses else heads, size
        checks.require_shape(cache, shape)
    if key.dtype.bits < 8 and mode not in (_Mode.PLAIN, _Mode.NZ):
        raise invalid(f"key is {log_name(key.dtype)}, which mode {mode.value} does not take")
    if mode.compresses:
        _check_compression(mode, key, places, is_950=is_950)
    elif is_950:
        checks.require_shape(places.slots, key.shape[:1])
    else:
        checks.require_rank(places.slots, 1)
    if not is_950 and blocks * block_size < key.shape[0]:
        raise invalid(f"key has {key.shape[0]} tokens, but keyCacheRef has only {blocks * block_size} slots")


def _check_compression(mode: _Mode, key: Operand, places: _Places, *, is_950: bool) -> None:
    slots, sizes, offsets, lengths = places
    if not (sizes and lengths and (offsets or mode is _Mode.ALIBI)):
        also = "" if mode is _Mode.ALIBI else ", compressSeqOffsetOptional"
        raise invalid(f"mode {mode.value} needs compressLensOptional{also} and seqLensOptional")
    if not is_950:
        for x in (slots, sizes, lengths):
            checks.require_rank(x, 1)
        return
    batch, _, heads, _ = key.shape
    checks.require_shape(slots, (batch, heads))
    checks.require_shape(lengths, (batch,))
    if offsets and mode is not _Mode.ALIBI:
        checks.require_shape(sizes, (batch, heads))
        checks.require_shape(offsets, (batch * heads,))


def _check_limits_before_950(mode: _Mode, pairs: list[_Pair]) -> None:
    (key, cache), value = pairs[0], pairs[-1].tokens
    if value.dtype is DType.INT8 and (key.dtype is not DType.INT8 or mode in (_Mode.ROPE, _Mode.OMNI)):
        raise invalid("value is DT_INT8, which needs a key of DT_INT8, and a mode other than Rope and Omni")
    if mode is _Mode.NZ and cache.shape[-2] > _LONGEST_NZ_BLOCK:
        raise invalid(f"keyCacheRef has blocks of {cache.shape[-2]} tokens, but may have {_LONGEST_NZ_BLOCK} at most")
    heads, token_bytes = key.shape[1], key.shape[1] * (key.shape[2] + value.shape[2]) * key.dtype.bits // 8
    if mode is _Mode.HEADS_FIRST and (heads > _MOST_HEADS_IN_NHSD or token_bytes > _MOST_BYTES_IN_NHSD):
        limits = f"{_MOST_HEADS_IN_NHSD} heads and {_MOST_BYTES_IN_NHSD} bytes"
        raise invalid(f"a token has {heads} heads and {token_bytes} bytes, but mode NHSD takes at most {limits}")


def _pages(mode: _Mode, cache: Array) -> Array:
    return from_nz(cache) if mode in (_Mode.NZ, _Mode.HEADS_FIRST) else cache


def _spaced(call: Composer, tokens: Operand, stride: int, start: int) -> Array:
    count, width = tokens.shape[0], math.prod(tokens.shape[1:])
    if (stride, start) == (width, 0):
        return stored(tokens)
    if min(stride, start) < 0 or not tokens.spec.is_contiguous:
        raise undefined(f"stride {stride} and offset {start} leave {tokens.name}, or the dense copy that a card makes")
    memory = call.reinterpret(tokens, tokens.dtype, (start + (count - 1) * stride + width,))
    return stored(memory).sliced(0, start, None).windows(0, count, width, stride).reshape(tokens.shape)


def _front(x: Operand, shape: Shape) -> Array:
    return front(x, shape).to(DType.INT64)


def _write(call: Composer, kernel: Kernel, mode: _Mode, pairs: list[_Pair], rows: list[Array], places: _Places) -> None:
    key, key_cache = pairs[0]
    all_pages = [_pages(mode, in_bytes(cache, tokens)) for tokens, cache in pairs]
    window = None
    if mode.compresses:
        assert places.sizes and places.lengths
        by_head, sequences = (places.lengths.size, key.shape[-2]), compression.sequences_in(key, places.lengths)
        starts, sizes = _front(places.slots, by_head), _front(places.sizes, by_head)
        if mode is _Mode.ALIBI or not places.offsets:
            slots = compression.last_tokens(sequences, starts, sizes)
        else:
            window = compression.Window(sequences, starts, _front(places.offsets, by_head), sizes)
            slots = window.slots(leaves_gap=mode is _Mode.ROPE)
        all_pages = [pages.squeezed(2) for pages in all_pages]
    else:
        slots = _front(places.slots, key.shape[:1])
        used = places.slots.spec._replace(shape=key.shape[:1])
        capacity = math.prod(all_pages[0].shape[:2])
        check_slots(call, Operand(places.slots.name, used, places.slots.slot), key_cache, capacity)
    for (_, cache), pages, tokens in zip(pairs, all_pages, rows, strict=True):
        tokens = tokens.reshape(slots.shape + pages.shape[2:])
        kernel.put(cache, at_slots(pages, slots), tokens)
        if window and mode is _Mode.ROPE:
            kernel.put(cache, at_slots(pages, window.gaps()), window.means(tokens))
