"""From one projection of queries, keys and values to rotated queries and filled caches."""

import itertools
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.subscripts import spots
from aclnn.ops import Composer, Core, Operand, Results, checks, invalid, operator, step_failed
from aclnn.ops.cache.pages import at_slots, check_slots, from_nz, nz_shape
from aclnn.ops.cache.updating import Coding, Kernel, floats, front, stored
from aclnn.ops.failures import ignoring_failure, unchecked
from aclnn.ops.indexing.places import as_limits
from aclnn.ops.norm.common import require_size
from aclnn.ops.norm.rows import inverse_rms
from aclnn.ops.rotary.pairs import Mode, rotated
from aclnn.ops.terms import ByChip, DType, Shape, log_name

_HALVES, _CACHES = ByChip("", from_a2="FLOAT16 BF16"), ByChip("", from_a2="FLOAT16 BF16 INT8")
_SUMS, _BIASES = ByChip("", from_a2="FLOAT16 BF16 INT32"), ByChip("FLOAT FLOAT16 BF16 INT32")
_FLOAT, _INT8, _INT32, _INT64 = map(ByChip, ("FLOAT", "INT8", "INT32", "INT64"))
_HEAD_SIZE, _BLOCK_STEP, _HEAD_STEP = 128, 32, 16


def _parts(x: Array, heads: Shape, size: int) -> list[Array]:
    """Of the last axis, each as [..., heads, size]."""
    ends = itertools.accumulate(count * size for count in heads)
    return [x.sliced(-1, end - n * size, end).split(-1, (n, size)) for n, end in zip(heads, ends, strict=True)]


@operator(
    "QkvRmsNormRopeCache(Tensor qkv, Tensor qGamma, Tensor kGamma, Tensor cos, Tensor sin, Tensor index, "
    "inout Tensor qOut, inout Tensor kCache, inout Tensor vCache, Tensor? kScaleOptional, Tensor? vScaleOptional, "
    "Tensor? kOffsetOptional, Tensor? vOffsetOptional, IntArray qkvSize, IntArray headNums, double epsilon = 1e-6, "
    'mut char*? cacheModeOptional = "PA_NZ", out const Tensor? qOutBeforeQuant, out const Tensor? kOutBeforeQuant, '
    "out const Tensor? vOutBeforeQuant)",
    "transformer/qkv_rms_norm_rope_cache",
    {
        "qkv qGamma kGamma cos sin qOut qOutBeforeQuant kOutBeforeQuant vOutBeforeQuant": _HALVES,
        "index": _INT64,
        "kCache vCache": _CACHES,
        "kScaleOptional vScaleOptional kOffsetOptional vOffsetOptional": _FLOAT,
    },
    results=lambda *arguments: [None] * 3,
    step=None,
)
def normalised_to_cache(
    call: Composer,
    qkv: Operand,
    query_gamma: Operand,
    key_gamma: Operand,
    cos: Operand,
    sin: Operand,
    index: Operand,
    query: Operand,
    key_cache: Operand,
    value_cache: Operand,
    key_scale: Operand | None,
    value_scale: Operand | None,
    key_offset: Operand | None,
    value_offset: Operand | None,
    sizes: Shape,
    heads: Shape,
    epsilon: float,
    layout: str | None,
    *plain: Operand | None,
) -> None:
    """Splits `qkv`, [tokens, heads * 128]. Queries and keys get RmsNorm and then rotate by halves.

    `qkvSize` is [batch, length, heads, 128], and `headNums` the heads of each part. The keys and values go to the slots
    `index` of caches that are [blocks, strips, block size, 32 bytes]; to INT8 ones as `value / scale + offset`. A
    negative slot is passed over. Before the 950, phase 1 passes whatever the kernel refuses and nothing is written,
    which `aclnn check` reports. The 950's own limits are not known.
    """
    caches, codings = (key_cache, value_cache), (Coding(key_scale, key_offset), Coding(value_scale, value_offset))
    gammas, factors = (query_gamma, key_gamma), list(filter(None, (*codings[0], *codings[1])))
    given = [qkv, *gammas, cos, sin, index, query, *caches, *factors]

    def check_arguments() -> None:
        checks.require_one_dtype(call, _HALVES, qkv, *gammas, cos, sin, query, *filter(None, plain))
        for dtypes, operands in ((_INT64, [index]), (_FLOAT, factors), (ByChip(f"{qkv.dtype.name} INT8"), caches)):
            checks.require_supported(call, dtypes, *operands)
        if qkv.rank != 2 or any(x.is_empty for x in given) or (len(sizes), len(heads)) != (4, 3):
            raise invalid("qkv must have 2 axes, qkvSize 4 values and headNums 3, and no tensor may be empty")

    if call.chip.is_950:
        check_arguments()
    kernel, is_launched = Kernel(call, "QkvRmsNormRopeCache", *given), False
    with unchecked() if call.chip.is_950 else ignoring_failure(call, query):
        check_arguments()
        _check_attributes(sizes, heads, layout)
        batch, length, _, size = sizes
        angles = (batch if cos.shape[:1] == (batch,) else batch * length, size)
        shapes = [(batch * length, sizes[2] * size), (size,), (size,), angles, angles, (batch * length,)]
        for x, shape in zip(given, [*shapes, (batch * length, heads[0] * size)], strict=False):
            checks.require_shape(x, shape)
        _check_strips(caches, codings, sizes, heads[1])
        is_launched = True
    if not is_launched:
        return
    for x in (query, *caches):
        if not x.spec.is_contiguous:
            call.depart(f"{x.name} has strides {list(x.spec.strides)}, so a card writes only a copy of it")
    check_slots(call, index, key_cache, key_cache.shape[0] * key_cache.shape[2])
    results = _parts(floats(qkv).split(0, (batch, length)), heads, size)
    cosines, sines = (floats(x).reshape((batch, angles[0] // batch, 1, size)) for x in (cos, sin))
    for number, gamma in enumerate(gammas):
        normal = (results[number] * inverse_rms(results[number], 1, epsilon) * floats(gamma)).stored()
        results[number] = rotated(normal, cosines, sines, Mode.HALF, lambda total: total).stored().reshape(normal.shape)
    kernel.write(query, stored(query).reshape(results[0].shape), results[0])
    for cache, coding, values in zip(caches, codings, results[1:], strict=True):
        pages, codes = from_nz(stored(cache)), coding.applied(values, cache.dtype, (heads[1], size), divides=True)
        pages = pages.split(2, (heads[1], pages.shape[2] // heads[1]))
        places = at_slots(pages, stored(index).reshape((batch, length)))
        kernel.put(cache, places, codes.split(3, pages.shape[3:]))
    for out, values, count in zip(plain, results, heads, strict=True) if plain[0] else ():
        if not out or out.shape != (batch * length, count * size):
            raise step_failed(
                "qOutBeforeQuant is given, so each output before quantising must be [tokens, heads * size]"
            )
        call.write(out, values)


def _check_attributes(sizes: Shape, heads: Shape, layout: str | None) -> None:
    if min(sizes) < 1 or sizes[3] != _HEAD_SIZE:
        raise invalid(f"qkvSize is {list(sizes)}, but must be positive, and end in {_HEAD_SIZE}")
    if min(heads) < 1 or sum(heads) != sizes[2] or heads[1] != heads[2] or heads[0] % heads[1]:
        raise invalid(f"headNums is {list(heads)}, but must add up to {sizes[2]} as [a multiple of n, n, n]")
    if layout not in (None, "PA_NZ"):
        raise invalid(f"cacheModeOptional is {layout!r}, but must be PA_NZ")


def _check_strips(caches: tuple[Operand, Operand], codings: tuple[Coding, Coding], sizes: Shape, heads: int) -> None:
    (batch, length, _, size), (blocks, _, block_size) = sizes, (*caches[0].shape, 1, 1, 1)[:3]
    for cache, coding in zip(caches, codings, strict=True):
        checks.require_shape(cache, nz_shape(blocks, block_size, (), heads * size, cache.dtype))
        if bool(coding.scale) != (is_coded := cache.dtype is DType.INT8) or (coding.offset and not is_coded):
            raise invalid(f"{cache.name} is {log_name(cache.dtype)}, but a scale, and any offset, go with DT_INT8")
        require_size(heads * size, *coding)
        if coding.scale:
            checks.require_shape(coding.scale, (heads, size))
    if blocks < (least := -(-length // block_size) * batch) or block_size % _BLOCK_STEP:
        raise invalid(f"kCache has {blocks} blocks of {block_size}, but needs {least} of a multiple of {_BLOCK_STEP}")


def _dequantised_results(x: Operand, cos: Operand, sin: Operand, cache: Operand, *others: Any) -> Results:
    splits, gives_both, size = others[9], others[12], cache.shape[3]
    shapes = [(*x.shape[:-1], width // size, size) for width in splits]
    return [(cos.dtype, shape if gives_both or not number else (0,)) for number, shape in enumerate(shapes)]


@operator(
    "DequantRopeQuantKvcache(Tensor x, Tensor cos, Tensor sin, inout Tensor kCacheRef, inout Tensor vCacheRef, "
    "Tensor indices, Tensor scaleK, Tensor scaleV, Tensor? offsetKOptional, Tensor? offsetVOptional, "
    "Tensor? weightScaleOptional, Tensor? activationScaleOptional, Tensor? biasOptional, IntArray sizeSplits, "
    'mut char*? quantModeOptional = "static", mut char*? layoutOptional = "BSND", bool kvOutput = false, '
    'mut char*? cacheModeOptional = "contiguous", out const Tensor qOut, out const Tensor kOut, out const Tensor vOut)',
    "transformer/dequant_rope_quant_kvcache",
    {
        "x": _SUMS,
        "cos sin qOut kOut vOut": _HALVES,
        "kCacheRef vCacheRef": _INT8,
        "indices": _INT32,
        "scaleK scaleV offsetKOptional offsetVOptional weightScaleOptional activationScaleOptional": _FLOAT,
        "biasOptional": _BIASES,
    },
    results=_dequantised_results,
    step=None,
)
def dequantised_to_cache(
    call: Composer,
    x: Operand,
    cos: Operand,
    sin: Operand,
    key_cache: Operand,
    value_cache: Operand,
    indices: Operand,
    key_scale: Operand,
    value_scale: Operand,
    key_offset: Operand | None,
    value_offset: Operand | None,
    by_column: Operand | None,
    by_token: Operand | None,
    bias: Operand | None,
    splits: Shape,
    quant_mode: str | None,
    layout: str | None,
    gives_both: bool,
    cache_mode: str | None,
    *outputs: Operand,
) -> None:
    """Splits the last axis of `x` by `sizeSplits`, rotates queries and keys by halves, and fills two INT8 caches.

    An INT32 `x` is first multiplied by both scales. An INT32 bias is added before that, and any other after. A cache is
    [batch, room, heads, size], and gets `value / scale + offset` from the place `indices[b]` on; with `cacheMode`
    "page", `indices` has each token's slot. A negative one is passed over. The offsets count only if both are given.
    FLOAT16 is rounded after each product. `quantMode` and `layout` change nothing.
    """
    caches, factors = (key_cache, value_cache), [key_scale, value_scale, key_offset, value_offset, by_column, by_token]
    checks.require_kernel(call, _SUMS, "an A2 or later")
    checks.require_one_dtype(call, _HALVES, cos, sin, *outputs, *[x] * (x.dtype is not DType.INT32))
    for dtypes, operands in ((_INT8, caches), (_INT32, [indices]), (_FLOAT, factors), (_BIASES, [bias])):
        checks.require_supported(call, dtypes, *filter(None, operands))
    if bool(key_offset) != bool(value_offset):
        call.depart("only one offset is given, which the kernel then ignores")
        key_offset = value_offset = None
    is_paged, is_summed = (cache_mode or "").lower() == "page", x.dtype is DType.INT32
    with checks.during_tiling():
        _check_split(x, key_cache, splits)
        (batch, length), (_, room, heads, size) = (*x.shape[:-1], 1)[:2], key_cache.shape
        angles = (batch, length, 1, size) if x.rank == 3 else (batch, size)
        places = (batch * length if is_paged else batch,)
        for each, shape in ((cos, angles), (sin, angles), (indices, places), (value_cache, key_cache.shape)):
            checks.require_shape(each, shape)
        require_size(heads * size, key_scale, value_scale, key_offset, value_offset)
        if key_cache.shape[0] < batch and not is_paged:
            raise invalid(f"x has {batch} sequences, but the caches only {key_cache.shape[0]}")
        if is_summed and not by_column:
            raise invalid("x is DT_INT32, which needs weightScaleOptional")
        width = 4 if is_summed or cos.dtype is DType.BF16 else 2
        rows = 2 * (1 + bool(key_offset)) * heads * size + (bool(bias) + is_summed) * x.shape[-1]
        needed = 548 + 4 * (rows + heads * size + bool(by_token)) + 2 * heads * -(-size // 32) * 32
        if (needed := needed + (x.shape[-1] + splits[0] + 2 * size) * width) > (248 if call.chip.is_950 else 192) << 10:
            raise invalid(f"a token of {x.shape[-1]} elements needs {needed} bytes, more than a core's buffer has")
    if x.is_empty:
        return
    kernel = Kernel(call, "DequantRopeQuantKvcache", x, cos, sin, *caches, indices, *factors, bias)
    limits = as_limits(key_cache, (key_cache.shape[0] * room,) if is_paged else (batch, room - length + 1))
    call.check_indices(indices, limits, limits.rank - 1, skips_negative=True, core=Core.AICORE)

    def narrow(values: Array) -> Array:
        return call.round(values, cos.dtype).to(DType.FLOAT) if cos.dtype is DType.FLOAT16 else values

    whole = _dequantised(x, by_column, by_token, bias) if by_column and is_summed else floats(x)
    *results, values = _parts(whole.reshape((batch, length, x.shape[-1])), (splits[0] // size, heads, heads), size)
    cosines, sines = (floats(each).reshape((batch, length, 1, size)) for each in (cos, sin))
    results = [
        rotated(narrow(each), cosines, sines, Mode.HALF, narrow, narrow).stored().reshape(each.shape)
        if each.size
        else each
        for each in results
    ]
    results.append(call.round(values, cos.dtype).to(DType.FLOAT))
    for out, result in zip(outputs[: 3 if gives_both else 1], results, strict=False):
        with unchecked():
            require_size(result.size, out)
        call.write(out, result)
    starts = stored(indices).to(DType.INT64).reshape((batch, indices.size // batch))
    steps = where(starts < 0, -1, starts + iota((1, length), 1))
    codings = Coding(key_scale, key_offset), Coding(value_scale, value_offset)
    for cache, coding, result in zip(caches, codings, results[1:], strict=True):
        found = at_slots(stored(cache), starts) if is_paged else spots(stored(cache), iota((batch, 1), 0), steps)
        kernel.put(cache, found, coding.applied(result, DType.INT8, (heads, size), divides=True))


def _check_split(x: Operand, cache: Operand, splits: Shape) -> None:
    for each, ranks in ((x, (2, 3)), (cache, (4,))):
        checks.require_rank(each, *ranks)
    heads, size = cache.shape[2:]
    if cache.is_empty or size % _HEAD_STEP:
        raise invalid(f"kCacheRef has shape {list(cache.shape)}, but needs heads of a multiple of {_HEAD_STEP}")
    if splits[1:] != (heads * size,) * 2 or splits[0] < 0 or splits[0] % size or sum(splits) != x.shape[-1]:
        wanted = f"whole heads of {size} and then twice {heads * size}, {x.shape[-1]} in all"
        raise invalid(f"sizeSplits is {list(splits)}, but must be {wanted}")


def _dequantised(x: Operand, by_column: Operand, by_token: Operand | None, bias: Operand | None) -> Array:
    sums, row = stored(x), x.shape[-1:]
    if bias and bias.dtype is DType.INT32:
        sums += front(bias, row)
    values = sums.to(DType.FLOAT) * front(by_column, row)
    if by_token:
        values *= front(by_token, (*x.shape[:-1], 1))
    return values + front(bias, row).to(DType.FLOAT) if bias and bias.dtype is not DType.INT32 else values
