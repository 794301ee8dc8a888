"""aclnnKvRmsNormRopeCache: the keys and values of latent attention, from a projection to the cache."""

import math
from enum import Enum
from typing import NamedTuple

from aclnn.ir import views
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import concatenate, take
from aclnn.ir.subscripts import Spots, spots, unravelled
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.cache.pages import STRIP_BITS, at_slots, check_slots, from_nz, nz_shape
from aclnn.ops.cache.updating import Coding, Kernel, floats, stored
from aclnn.ops.failures import unchecked
from aclnn.ops.norm.common import require_size
from aclnn.ops.norm.rows import inverse_rms
from aclnn.ops.rotary.pairs import Mode, rotated
from aclnn.ops.terms import FP8, ByChip, log_name

_VALUES, _CACHES = ByChip("", from_a2="FLOAT16 BF16"), ByChip("", from_a2="FLOAT16 BF16 INT8", on_950=FP8)
_INDEX, _FACTORS = ByChip("INT64"), ByChip("FLOAT")
_INPUTS = (
    "Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index, inout Tensor kCacheRef, inout Tensor ckvCacheRef, "
    "Tensor? kRopeScaleOptional, Tensor? cKvScaleOptional, Tensor? kRopeOffsetOptional, Tensor? cKvOffsetOptional"
)
_OTHERS = (
    'double epsilon = 1e-5, mut char*? cacheModeOptional = "Norm", bool isOutputKv = false, '
    "out const Tensor kRopeOut, out const Tensor cKvOut"
)
_TAKES = {
    "kv gamma cos sin kRopeOut cKvOut": _VALUES,
    "index": _INDEX,
    "kCacheRef ckvCacheRef": _CACHES,
    "kRopeScaleOptional cKvScaleOptional kRopeOffsetOptional cKvOffsetOptional": _FACTORS,
}
_SIZES_JOINED, _SIZES_APART = (576, 512, 64), (192, 192, 64, 128)  # of kv, gamma, cos and v, before the 950


class _Layout(Enum):
    PLAIN = "Norm"
    PAGED = "PA"
    NZ = "PA_NZ"
    BLOCKS = "PA_BLK_BNSD"
    NZ_BLOCKS = "PA_BLK_NZ"

    @property
    def is_nz(self) -> bool:
        return self in (_Layout.NZ, _Layout.NZ_BLOCKS)

    @property
    def names_blocks(self) -> bool:
        return self in (_Layout.BLOCKS, _Layout.NZ_BLOCKS)


_LAYOUTS = {layout.value: layout for layout in _Layout} | {"PA_BNSD": _Layout.PAGED}


class _Side(NamedTuple):
    """The keys, or the values."""

    cache: Operand
    coding: Coding
    out: Operand
    size: int


def _sizes(kv: Operand, gamma: Operand, cos: Operand, v: Operand | None) -> tuple[int, int]:
    return (kv.shape[3], v.shape[3]) if v else (cos.shape[3], gamma.shape[0])


def _results(kv: Operand, gamma: Operand, cos: Operand, *others: object) -> Results:
    v = others[8] if isinstance(others[8], Operand) else None
    return [(kv.dtype, (*kv.shape[:3], size)) for size in _sizes(kv, gamma, cos, v)]


@operator(
    f"KvRmsNormRopeCacheV2({_INPUTS}, Tensor? vOptional, {_OTHERS})",
    "transformer/kv_rms_norm_rope_cache_v2",
    {**_TAKES, "vOptional": _VALUES},
    results=_results,
    step=None,
)
def latent_to_cache_v2(
    call: Composer,
    kv: Operand,
    gamma: Operand,
    cos: Operand,
    sin: Operand,
    index: Operand,
    key_cache: Operand,
    value_cache: Operand,
    key_scale: Operand | None,
    value_scale: Operand | None,
    key_offset: Operand | None,
    value_offset: Operand | None,
    v: Operand | None,
    epsilon: float,
    layout_name: str | None,
    gives_both: bool,
    key_out: Operand,
    value_out: Operand,
) -> None:
    """KvRmsNormRopeCache; or with `vOptional` as the values, the keys are all of `kv`, normalised, its front rotated.

    That takes 1, 2, 4 or 8 heads, keys of 192 and values of 128 elements, and offsets. The 950 ignores `vOptional`.
    """
    codings = Coding(key_scale, key_offset), Coding(value_scale, value_offset)
    layout, is_950 = _LAYOUTS.get(layout_name or "", _Layout.PLAIN), call.chip.is_950
    checks.require_kernel(call, _VALUES, "an A2 or later")
    checks.require_one_dtype(call, _VALUES, kv, gamma, cos, sin, key_out, value_out, *filter(None, [v]))
    for dtypes, operands in (
        (_INDEX, [index]),
        (_CACHES, [key_cache, value_cache]),
        (_FACTORS, [*codings[0], *codings[1]]),
    ):
        checks.require_supported(call, dtypes, *filter(None, operands))
    others = {key_cache.dtype, value_cache.dtype} - {kv.dtype}
    if len(others) > 1 or any(dtype.bits > 8 for dtype in others):
        given = f"{log_name(key_cache.dtype)} and {log_name(value_cache.dtype)}"
        raise invalid(f"the caches are {given}, but each must be like kv, or of the one dtype of codes")
    with checks.during_tiling():
        _check_inputs(kv, gamma, cos, sin, v, key_cache)
        _check_index(kv, index, layout, key_cache)
    if v and is_950:
        call.depart(f"vOptional is given, which {call.chip.name} ignores")
    v = None if is_950 else v
    sides = [
        _Side(*each)
        for each in zip((key_cache, value_cache), codings, (key_out, value_out), _sizes(kv, gamma, cos, v), strict=True)
    ]
    with checks.during_tiling():
        for side, size in zip(sides, (cos.shape[3], gamma.shape[0]), strict=True):
            if layout.is_nz and size * side.cache.dtype.bits % STRIP_BITS:
                raise invalid(f"{side.cache.name} is in strips of 32 bytes, which {size} elements do not fill")
        if is_950:
            _check_on_950(kv, layout, sides)
        else:
            _check_before_950(kv, gamma, cos, v, layout, sides)
    is_coded = bool(key_scale or value_scale)
    with unchecked():
        _check_meaning(kv, gamma, v, layout, sides)
        if not (is_950 or layout is _Layout.PLAIN or (layout is _Layout.PAGED and not is_coded)):
            checks.require_shape(cos, (*kv.shape[:3], cos.shape[3]))
    if not (is_950 or v) and (key_offset or value_offset):
        call.depart(f"an offset is given, which {call.chip.name} ignores without vOptional")
        sides = [side._replace(coding=Coding(side.coding.scale, None)) for side in sides]
    if gives_both and layout is _Layout.PLAIN and not (v and is_coded):
        call.depart("isOutputKv is true, but in mode Norm kRopeOut and cKvOut stay unwritten")
        gives_both = False

    kernel = Kernel(
        call, "KvRmsNormRopeCache", kv, gamma, cos, sin, index, key_cache, value_cache, *codings[0], *codings[1], v
    )
    capacity = key_cache.shape[2] if layout is _Layout.PLAIN else math.prod(key_cache.shape[:2])
    check_slots(call, index, key_cache, capacity)
    slots, heads = _slots(kv, index, layout, key_cache.shape[1]), kv.shape[1]
    for side, values in zip(sides, _keys_and_values(kv, gamma, cos, sin, v, epsilon), strict=True):
        if gives_both:
            with unchecked():
                checks.require_shape(side.out, values.shape)
            call.write(side.out, values)
        values = side.coding.applied(values, side.cache.dtype, (heads, 1, side.size), divides=False)
        kernel.put(side.cache, *_placed(side.cache, layout, slots, values))


@operator(
    f"KvRmsNormRopeCache({_INPUTS}, {_OTHERS})",
    "transformer/kv_rms_norm_rope_cache",
    _TAKES,
    results=_results,
    step=None,
)
def latent_to_cache(call: Composer, *arguments: object) -> None:
    """Splits `kv`, [batch, 1, length, size]: its front gets RmsNorm, its rest InterleaveRope, and each goes to a cache.

    | `cacheMode` | A cache is | `index` has |
    |---|---|---|
    | "Norm", or any other text | [batch, heads, room, size] | each token's place in its sequence |
    | "PA", "PA_BNSD" | [blocks, block size, heads, size] | each token's slot |
    | "PA_BLK_BNSD" | the same | the first slot of each block that a sequence fills |
    | "PA_NZ", "PA_BLK_NZ" | of that shape, but a block holds [strips, block size, 32 bytes] | as without NZ |

    A negative index is passed over. A cache of 8-bit codes gets `value * scale + offset`. `isOutputKv` also gives both
    results before that, except in mode "Norm". A2 and A3 take only 512 and 64 elements, and ignore the offsets.
    """
    latent_to_cache_v2.compose(call, *arguments[:11], None, *arguments[11:])


def _check_inputs(kv: Operand, gamma: Operand, cos: Operand, sin: Operand, v: Operand | None, cache: Operand) -> None:
    for x, rank in ((kv, 4), (gamma, 1), (cos, 4), (v, 4), (cache, 4)):
        if x and (x.rank != rank or x.is_empty):
            raise invalid(f"{x.name} has shape {list(x.shape)}, but must have {rank} axes, and not be empty")
    batch, heads, length, _ = kv.shape
    if heads not in ((1, 2, 4, 8) if v else (1,)):
        raise invalid(f"kv has {heads} heads, but must have 1, or beside vOptional 2, 4 or 8")
    angles = batch, heads, 1 if cos.shape[2] == 1 else length, cos.shape[3]
    for x, shape in ((v, (batch, heads, length, *(v or kv).shape[3:])), (cos, angles), (sin, angles)):
        if x:
            checks.require_shape(x, shape)


def _check_index(kv: Operand, index: Operand, layout: _Layout, cache: Operand) -> None:
    batch, _, length, _ = kv.shape
    require_size(batch * (-(-length // cache.shape[1]) if layout.names_blocks else length), index)


def _check_on_950(kv: Operand, layout: _Layout, sides: list[_Side]) -> None:
    key_size, value_size = (side.size for side in sides)
    if key_size % 2 or kv.shape[1::2] != (1, key_size + value_size):
        sizes = f"gamma's {value_size} elements and an even number for cos, which has {key_size}"
        raise invalid(f"kv has shape {list(kv.shape)}, but must have one head, of {sizes}")
    for cache, coding, _, size in sides:
        for x in filter(None, coding):
            require_size(1 if x.size == 1 else size, x)
        if cache.dtype.bits == 8 and not coding.scale:
            raise invalid(f"{cache.name} is {log_name(cache.dtype)}, which needs a scale")
        _check_cache(kv, layout, cache, size, sides[0].cache)
        if layout is not _Layout.PLAIN and cache.shape[1] % (step := STRIP_BITS // cache.dtype.bits):
            raise invalid(f"{cache.name} has blocks of {cache.shape[1]} tokens, but needs a multiple of {step}")


def _check_before_950(
    kv: Operand, gamma: Operand, cos: Operand, v: Operand | None, layout: _Layout, sides: list[_Side]
) -> None:
    sizes = (_SIZES_APART[0] if v else kv.shape[3], *(x.shape[-1] for x in (gamma, cos, v) if x))
    if sizes != (wanted := _SIZES_APART if v else _SIZES_JOINED):
        raise invalid(f"the last axes of kv, gamma, cos{' and vOptional' * bool(v)} must have sizes {list(wanted)}")
    scales = [(side.coding.scale, side.size) for side in sides if side.coding.scale]
    for scale, size in scales:
        checks.require_shape(scale, (size,) if scales[0][0].rank == 1 else (kv.shape[1], size))
    if scales and not v and layout is _Layout.PLAIN:
        raise invalid("a scale is given, which mode Norm takes only beside vOptional")


def _check_cache(kv: Operand, layout: _Layout, cache: Operand, size: int, first: Operand) -> None:
    batch, heads, _, _ = kv.shape
    outer = cache.shape[:2] if math.prod(cache.shape[:2]) >= batch * heads else (batch, heads)
    shape = (*outer, first.shape[2], size) if layout is _Layout.PLAIN else (*first.shape[:2], heads, size)
    checks.require_shape(cache, shape)


def _check_meaning(kv: Operand, gamma: Operand, v: Operand | None, layout: _Layout, sides: list[_Side]) -> None:
    checks.require_shape(kv, (*kv.shape[:3], gamma.size) if v else kv.shape)
    for cache, (scale, offset), _, size in sides:
        _check_cache(kv, layout, cache, size, sides[0].cache)
        if bool(scale) != (cache.dtype.bits == 8) or (offset and not scale):
            raise invalid(f"{cache.name} is {log_name(cache.dtype)}, but a scale, and any offset, go with 8-bit codes")
        if v:
            require_size(kv.shape[1] * size, scale, offset)


def _keys_and_values(
    kv: Operand, gamma: Operand, cos: Operand, sin: Operand, v: Operand | None, epsilon: float
) -> tuple[Array, Array]:
    front, turned = floats(kv).sliced(3, 0, gamma.size), cos.shape[3]
    normal = (front * inverse_rms(front, 1, epsilon) * floats(gamma)).stored()
    source = normal.sliced(3, 0, turned) if v else floats(kv).sliced(3, gamma.size, None)
    keys = rotated(source, floats(cos), floats(sin), Mode.INTERLEAVE_HALF, lambda total: total).stored()
    keys = keys.reshape(source.shape)
    return (concatenate([keys, normal.sliced(3, turned, None)], 3).stored(), floats(v)) if v else (keys, normal)


def _slots(kv: Operand, index: Operand, layout: _Layout, block_size: int) -> Array:
    """As [batch, length]."""
    batch, _, length, _ = kv.shape
    given = stored(index).reshape((batch, index.size // batch))
    if not layout.names_blocks:
        return given
    places = iota((length,), 0)
    starts = take(given, 1, places / block_size)
    return where(starts < 0, -1, (starts / block_size - places / block_size) * block_size + places).stored()


def _placed(cache: Operand, layout: _Layout, slots: Array, values: Array) -> tuple[Spots, Array]:
    """Where [batch, heads, length, size] goes, and those values in the order of the places."""
    batch, heads, length, size = values.shape
    if layout is _Layout.PLAIN:
        rows = iota((batch, 1, 1), 0) * heads + iota((1, heads, 1), 1)
        return spots(stored(cache), *unravelled(rows, cache.shape[:2]), slots.unsqueezed(1)), values
    values = values.moved(1, 2)
    if not layout.is_nz:
        return at_slots(stored(cache), slots), values
    shape = _, _, strips, block_size, strip = nz_shape(cache.shape[0], cache.shape[1], (heads,), size, cache.dtype)
    values = values.split(3, (strips, strip))
    if memory := views.reshaped_in_place(cache.node, shape):
        return at_slots(from_nz(Array(memory)), slots), values
    slots, within = slots.reshape((batch, length, 1, 1, 1)), (1, 1, heads, strips, strip)
    numbers = (slots / block_size * heads + iota(within, 2)) * strips + iota(within, 3)
    places = ((numbers - slots / block_size) * block_size + slots) * strip + iota(within, 4)
    return spots(stored(cache), *unravelled(where(slots < 0, -1, places), cache.shape)), values
