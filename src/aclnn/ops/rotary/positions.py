"""aclnnRopeWithSinCosCache: the angles are looked up by position."""

from aclnn.ir.array import Array
from aclnn.ir.structure import gather, integers, take
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, undefined
from aclnn.ops.cache.updating import stored
from aclnn.ops.rotary.pairs import Mode, in_pairs, members, turned
from aclnn.ops.terms import ByChip, DType, Shape

_VALUES = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_POSITIONS = ByChip("INT64")
_TAKES = {"positions": _POSITIONS, "queryIn keyIn cosSinCache queryOut keyOut": _VALUES}
_INPUTS = (
    "Tensor positions, Tensor queryIn, Tensor keyIn, Tensor cosSinCache, IntArray? mropeSection, int64_t headSize, "
    "bool isNeoxStyle = true"
)
_OUTPUTS = "out Tensor queryOut, out Tensor keyOut"
_SECTIONS = ((16, 24, 24), (8, 12, 12), (24, 20, 20), (11, 11, 10), (16, 16, 16, 16))
_ALIGNMENT_BITS = 512


def _results(positions: Operand, query: Operand, key: Operand, *others: object) -> Results:
    return [(query.dtype, query.shape), (key.dtype, key.shape)]


@operator(
    f"RopeWithSinCosCacheV2({_INPUTS}, int64_t cacheMode = 0, {_OUTPUTS})",
    "transformer/rope_with_sin_cos_cache_v2",
    _TAKES,
    results=_results,
    step=None,
)
def rope_with_cache_v2(
    call: Composer,
    positions: Operand,
    query: Operand,
    key: Operand,
    cache: Operand,
    sections: Shape | None,
    head_size: int,
    pairs_halves: bool,
    cache_mode: int,
    query_out: Operand,
    key_out: Operand,
) -> None:
    """Rotates the front of each head of [tokens, heads * size], by the row of `cosSinCache` at the token's position.

    A row has the cosines and then the sines. `isNeoxStyle` pairs halves, and otherwise neighbours. Where `mropeSection`
    starts above 0, a token has a position for each section of the angles. `cacheMode` 0 has the sections one after
    another, and 1 in turns. The arithmetic is in FLOAT. CANN ignores a failure of the tiling, so a head or a row of
    angles that is no multiple of 64 bytes has no known outcome.
    """
    if cache_mode not in (0, 1):
        raise invalid(f"cacheMode is {cache_mode}, but must be 0 or 1")
    checks.require_supported(call, _POSITIONS, positions)
    checks.require_one_dtype(call, _VALUES, query, key, cache, query_out, key_out)
    for x in (query, key, cache):
        checks.require_rank(x, 2)
    for x in (query, key, cache, positions):
        if x.is_empty:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but must not be empty")
    (tokens, _), width = query.shape, cache.shape[1]
    checks.require_shape(key, (tokens, key.shape[1]))
    checks.require_shape(query_out, query.shape)
    checks.require_shape(key_out, key.shape)
    has_four = len(sections or ()) == 4
    sections = _sections_taken(sections, width)
    checks.require_shape(positions, (len(sections), tokens) if sections else (tokens,))
    if head_size <= 0:
        raise invalid(f"headSize is {head_size}, but must be positive")
    _require_meaning(call, query, key, head_size, width)
    if has_four and cache_mode:
        raise undefined("cacheMode is 1 beside four sections, which the tiling refuses")

    held = [moves.contiguous(call, x) for x in (positions, cache)]
    call.launch(Step("RopeWithSinCosCache", Core.AICORE), query.dtype, *held)
    call.check_indices(positions, cache, 0, core=Core.AICORE)
    mode, rows = Mode.HALF if pairs_halves else Mode.INTERLEAVE, _rows(stored(positions), sections, cache_mode)
    shape = (tokens, 1, 1, 1, width // 2) if pairs_halves else (tokens, 1, width // 2, 1, 1)
    cos, sin = (
        gather(stored(cache).sliced(1, start, start + width // 2), 0, rows).to(DType.FLOAT).stored().reshape(shape)
        for start in (0, width // 2)
    )
    for x, out in ((query, query_out), (key, key_out)):
        made = call.record_result(x.dtype, x.shape)
        heads, target = (stored(each).split(1, (x.shape[1] // head_size, head_size)) for each in (x, out))
        front = members(heads.sliced(2, 0, width).to(DType.FLOAT), mode)
        result = turned(front, (cos, cos), (sin, sin), lambda total: call.round(total, query.dtype))
        call.write_part(out, in_pairs(target.sliced(2, 0, width), mode), result, made=made)
        call.write_part(out, target.sliced(2, width, None), heads.sliced(2, width, None), made=made)


@operator(
    f"RopeWithSinCosCache({_INPUTS}, {_OUTPUTS})",
    "transformer/rope_with_sin_cos_cache",
    _TAKES,
    results=_results,
    step=None,
)
def rope_with_cache(call: Composer, *arguments: object) -> None:
    """RopeWithSinCosCacheV2 with `cacheMode` 0."""
    rope_with_cache_v2.compose(call, *arguments[:-2], 0, *arguments[-2:])


def _sections_taken(sections: Shape | None, width: int) -> Shape:
    if sections is None:
        return ()
    if len(sections) not in (3, 4) or min(sections) < 0:
        raise invalid(f"mropeSection is {list(sections)}, but must have 3 or 4 sizes, none negative")
    if sections[0] and (sections not in _SECTIONS or 2 * sum(sections) != width):
        wanted = f"one of {', '.join(str(list(each)) for each in _SECTIONS)}, and add up to half of {width}"
        raise invalid(f"mropeSection is {list(sections)}, but must be {wanted}, the width of cosSinCache")
    return sections if sections[0] else ()


def _require_meaning(call: Composer, query: Operand, key: Operand, head_size: int, width: int) -> None:
    step = 2 if call.chip.is_950 else _ALIGNMENT_BITS // query.dtype.bits
    if head_size % step or width % step or width > head_size:
        wanted = f"both should be multiples of {step}, and the angles no more than a head"
        raise undefined(f"headSize is {head_size} and cosSinCache has {width} columns; {wanted}")
    for x in (query, key):
        if x.shape[1] % head_size:
            raise undefined(f"{x.name} has {x.shape[1]} columns, which are no whole heads of {head_size}")
        if x.spec.strides[1] != 1:
            call.depart(f"{x.name} has strides {list(x.spec.strides)}, but a card reads each row as if it were dense")


def _rows(positions: Array, sections: Shape, cache_mode: int) -> Array:
    """The position for each token and angle."""
    if not sections:
        return positions.unsqueezed(1)
    if cache_mode:
        owners = [angle % 3 if angle < 3 * sections[1] else 0 for angle in range(sum(sections))]
    else:
        owners = [number for number, size in enumerate(sections) for _ in range(size)]
    return take(positions, 0, integers(owners)).permute((1, 0))
