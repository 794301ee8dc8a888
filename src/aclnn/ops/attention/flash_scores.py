"""What FlashAttentionScore and its gradient share: the checks of their sizes and options, and the scores they mean.

`given` has the arguments by name, without "Optional". What a version lacks is None.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from types import SimpleNamespace
from typing import NamedTuple

from aclnn.core.status import Status
from aclnn.ir.array import Array
from aclnn.ir.composites.attention import Dropout
from aclnn.ir.composites.attention_scores import LAST, ROW, Band, Scores, by_batch
from aclnn.ir.formulas import iota, sqrt
from aclnn.ir.structure import concatenate, padded, take
from aclnn.ir.windows import require_manageable
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import Composer, Interim, Operand, checks, invalid, undefined, unsupported
from aclnn.ops.attention.layouts import Sizes, grouped
from aclnn.ops.attention.masks import TRIANGLE, Sparse
from aclnn.ops.failures import unchecked
from aclnn.ops.random.philox import places
from aclnn.ops.random.seeding import draws_of
from aclnn.ops.terms import ByChip, DType, Shape, dtypes, log_name

VALUES = ByChip("", from_a2="FLOAT FLOAT16 BF16")
MASKS, BITS, STATISTICS = ByChip("", from_a2="BOOL UINT8"), ByChip("", from_a2="UINT8"), ByChip("", from_a2="FLOAT")
LEFT_OUT = ("dScaleQ", "dScaleK", "dScaleV", "dScaleDy", "dScaleO")

_LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
_EIGHT_BIT = dtypes("FLOAT8_E4M3FN FLOAT8_E5M2 HIFLOAT8")
PREFIX, COMPRESSED_PREFIX = 5, 6
LONGEST_HEAD = 768
_ROTARY_SIZES = 128, 64  # of a head and of its rotary part, on the 950
LAST_ROWS = 1024  # of a compressed shift
_MULTIPLY_ADD, ADD_MULTIPLY, SLOPES, _SLOPES_OF_ROOTS = range(4)


class Part(NamedTuple):
    """What one attention takes."""

    scores: Scores
    values: Array
    dropout: Dropout | None
    sink: Array | None


class Geometry(NamedTuple):
    """TND counts as one batch."""

    layout: str
    query: Sizes
    key: Sizes
    value_size: int
    start: int  # how far the first key is ahead of the first query, for slopes

    def shape_of(self, sizes: Sizes) -> Shape:
        return sizes.shape_in(self.layout.replace("T", "S"))

    @property
    def value(self) -> Sizes:
        return self.key._replace(head_size=self.value_size)

    @property
    def result(self) -> Sizes:
        return self.query._replace(head_size=self.value_size)

    @property
    def scores(self) -> Shape:
        return (*self.query[:3], self.key.length)

    @property
    def statistics(self) -> Shape:
        """Each row's number fills a block of 32 bytes."""
        return (self.query.length, self.query.heads, 8) if self.layout == "TND" else (*self.query[:3], 8)

    def of_queries(self, x: Array, layout: str = "") -> Array:
        return grouped(x, layout or self.layout, self.query.heads, self.key.heads)

    def of_keys(self, x: Array) -> Array:
        return grouped(x, self.layout, self.key.heads, self.key.heads)

    def of_scores(self, x: Array) -> Array:
        """From the axes (B or 1, N or 1, rows, columns), or only the last two."""
        x = x.reshape((1, 1, *x.shape)[-4:])
        return x.unsqueezed(1) if x.shape[1] == 1 else self.of_queries(x, "BNSD")

    def by_head(self, x: Array) -> Array:
        """From the axes (B, N) or (N)."""
        return x.reshape((*(1, *x.shape)[-2:-1], self.key.heads, self.query.heads // self.key.heads, 1, 1))


def check_dtypes(call: Composer, given: SimpleNamespace) -> None:
    """Those that the forward operator's host code checks."""
    query, shift = given.query, given.realShift or given.scalarShift
    for x in (given.key, given.value):
        checks.require_same_dtype(x, query.name, query.dtype)
    if given.pseType in (SLOPES, _SLOPES_OF_ROOTS):
        if shift is None or shift.dtype is not DType.FLOAT:
            raise invalid(f"pseType is {given.pseType}, which needs the slopes as a DT_FLOAT tensor")
    elif shift is not None:
        checks.require_same_dtype(shift, query.name, query.dtype)
    if given.sink is not None:
        checks.require_supported(call, STATISTICS, given.sink)


def require_kernel(call: Composer, query: Operand) -> None:
    checks.require_kernel(call, VALUES, "an A2, an A3 or a 950")
    if call.chip.is_950 and query.dtype in _EIGHT_BIT:
        raise unsupported(f"{query.name} of {log_name(query.dtype)}")
    with checks.during_tiling():
        checks.require_supported(call, VALUES, query)


def result_dtype(given: SimpleNamespace) -> DType:
    of_eight_bits = DType.BF16 if given.outDtype else DType.FLOAT16
    return of_eight_bits if given.query.dtype in _EIGHT_BIT else DType(given.query.dtype)


def require_heads(heads: int) -> None:
    if heads < 1:
        raise invalid(f"headNum is {heads}, but must be positive")


def geometry_of(given: SimpleNamespace) -> Geometry:
    """After the host code's own checks, which look at no rank but the query's."""
    layout, heads, is_gradient = given.inputLayout, given.headNum, hasattr(given, "dy")
    require_heads(heads)
    is_known = layout in _LAYOUTS
    unknown = f"inputLayout is {layout!r}, but must be one of {', '.join(_LAYOUTS)}"
    if not (is_known or is_gradient):
        raise invalid(unknown)
    axes = layout if is_known else "BSND"
    if not is_gradient or given.query.rank < len(axes):
        checks.require_rank(given.query, len(axes))
    query, key, value = (
        {"B": 1} | dict(zip(axes.replace("T", "S"), (*x.shape, 0, 0, 0, 0), strict=False))
        for x in (given.query, given.key, given.value)
    )
    if "H" in axes:
        query["D"] = size = query["H"] // heads
        if is_gradient and not size:
            raise invalid(f"query has shape {list(given.query.shape)}, which leaves nothing for each of {heads} heads")
        key["N"] = key["H"] // size if size else 0
        key["D"], value["D"] = (x["H"] // key["N"] if key["N"] else 0 for x in (key, value))
    if not value["D"] <= key["D"] == query["D"]:
        sizes = f"D is {query['D']} for the query, {key['D']} for the key and {value['D']} for the value"
        raise invalid(f"{sizes}, but the first two must be equal, and at least the third")
    if not is_known:
        raise KernelRefusal(Status.ACLNN_ERR_PARAM_NULLPTR, unknown)
    if query["D"] > LONGEST_HEAD and not is_gradient:
        raise invalid(f"D is {query['D']}, but must be at most {LONGEST_HEAD}")
    queries = Sizes(query["B"], heads, query["S"], query["D"])
    start = given.kvStartIdx[0] - given.qStartIdx[0] if given.kvStartIdx and given.qStartIdx else 0
    return Geometry(layout, queries, Sizes(query["B"], key["N"], key["S"], key["D"]), value["D"], start)


def check_inputs(call: Composer, given: SimpleNamespace, sizes: Geometry) -> None:
    """Those of the tiling's checks that hold for every layout."""
    for x, wanted in ((given.query, sizes.query), (given.key, sizes.key)):
        checks.require_shape(x, sizes.shape_of(wanted))
    if given.value.shape != (shape := sizes.shape_of(sizes.value)):
        fault = f"value has shape {list(given.value.shape)}, but must have {list(shape)}"
        raise (invalid if hasattr(given, "dy") else undefined)(fault)
    if sizes.query.heads % sizes.key.heads:
        raise invalid(f"{given.key.name} has {sizes.key.heads} heads, which must divide {sizes.query.heads}")
    if not 0 < given.keepProb <= 1:
        raise invalid(f"keepProb is {given.keepProb}, but must be above 0 and at most 1")
    if given.sink is not None:
        checks.require_shape(given.sink, (sizes.query.heads,))
    if given.queryRope or given.keyRope:
        _check_rotary_parts(call, given, sizes)


def _check_rotary_parts(call: Composer, given: SimpleNamespace, sizes: Geometry) -> None:
    if not (given.queryRope and given.keyRope):
        raise invalid("the query's and the key's rotary parts are needed together")
    size = (0, *given.queryRope.shape)[-1] // (sizes.query.heads if "H" in sizes.layout else 1)
    if call.chip.is_950 and ((sizes.query.head_size, size) != _ROTARY_SIZES or given.query.dtype is DType.FLOAT):
        wanted = "heads of {} and rotary parts of {}, of 16 bits".format(*_ROTARY_SIZES)
        raise invalid(f"D is {sizes.query.head_size} and {size} for the rotary parts; {call.chip.name} takes {wanted}")
    for x, whole in ((given.queryRope, sizes.query), (given.keyRope, sizes.key)):
        with nullcontext() if call.chip.is_950 else unchecked():
            checks.require_same_dtype(x, given.query.name, given.query.dtype)
            checks.require_shape(x, sizes.shape_of(whole._replace(head_size=size)))


def with_rope(call: Composer, arranged: Callable[[Array], Array], x: Operand, rope: Operand | None) -> Array:
    if rope is None or rope.is_empty:
        return arranged(call.view(x))
    return concatenate([arranged(call.view(each)) for each in (x, rope)], -1).stored()


class Padded:
    """The one part of a call with an axis of batches, and the way between it and the tensors, none of them empty."""

    def __init__(self, call: Composer, given: SimpleNamespace, sizes: Geometry) -> None:
        self._call, self._sizes = call, sizes
        with checks.during_tiling():
            check_inputs(call, given, sizes)
            query = with_rope(call, sizes.of_queries, given.query, given.queryRope)
            keys = with_rope(call, sizes.of_keys, given.key, given.keyRope)
            mask, band, has_blind_rows = _mask_of(call, given, sizes)
            dropper, shift = dropper_of(call, given, math.prod(sizes.scores)), _shift_of(call, given, sizes, band)
        require_manageable(math.prod(sizes.scores))
        lengths, zeroes = ((sizes.query.length,), (sizes.key.length,)), has_blind_rows or given.innerPrecise == 2
        scores = Scores(query, (keys,), given.scaleValue, shift, mask, band, *lengths, zeroes)
        dropout = dropper and Dropout(sizes.of_queries(dropper(places(sizes.scores)), "BNSD"), given.keepProb)
        sink = given.sink and sizes.by_head(call.view(given.sink))
        self.parts = [Part(scores, sizes.of_keys(call.view(given.value)), dropout, sink)]

    def read_queries(self, x: Operand) -> list[Array]:
        return [self._sizes.of_queries(self._call.view(x))]

    def read_statistics(self, x: Operand) -> list[Array]:
        return [self._sizes.of_queries(self._call.view(x), "BNSD").sliced(LAST, 0, 1)]

    def write_queries(self, out: Operand, parts: Sequence[Array], made: Interim | None) -> None:
        self._call.write_part(out, self._sizes.of_queries(Array(out.node)), parts[0], made=made)

    def write_keys(self, out: Operand, parts: Sequence[Array], made: Interim | None) -> None:
        self._call.write_part(out, self._sizes.of_keys(Array(out.node)), parts[0], made=made)

    def write_statistics(self, out: Operand, parts: Sequence[Array], made: Interim | None) -> None:
        target = self._sizes.of_queries(Array(out.node), "BNSD")
        self._call.write_part(out, target, parts[0].broadcast_to(target.shape), made=made)


def check_mask_shape(mask: Operand, mode: int, scores: Shape) -> bool:
    """Says whether it is one of the fixed ones."""
    batches, heads, rows, columns = scores
    is_fixed = mode > Sparse.ALL_MASK and mode != PREFIX
    plane = (3072, 2048) if mode == COMPRESSED_PREFIX else TRIANGLE if is_fixed else (rows, columns)
    fronts = [(), (1, 1), (batches, 1), (batches, heads)] if plane == (rows, columns) else [()]
    if mask.shape[-2:] != plane or mask.shape[:-2] not in fronts:
        wanted = " or ".join(dict.fromkeys(str([*front, *plane]) for front in fronts))
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but sparseMode {mode} needs {wanted}")
    return is_fixed


def _mask_of(call: Composer, given: SimpleNamespace, sizes: Geometry) -> tuple[Array | None, Band, bool]:
    """Also whether the options alone show that some query sees no key, after which a card zeroes all such rows."""
    mask, mode, (batches, _, rows, columns) = given.attenMask, given.sparseMode, sizes.scores
    if mask is None:
        return None, Band(), False
    checks.require_supported(call, MASKS, mask)
    if mode > COMPRESSED_PREFIX:
        raise invalid(f"sparseMode is {mode}, but must be at most {COMPRESSED_PREFIX}")
    is_fixed = check_mask_shape(mask, mode, sizes.scores)
    prefixes, least = given.prefix or (), max(columns - rows, 0)
    has_prefixes = len(prefixes) == batches and all(least <= length <= columns for length in prefixes)
    if mode == COMPRESSED_PREFIX:
        if not has_prefixes:
            raise invalid(f"prefixOptional must have a length from {least} to {columns} for each of {batches} batches")
        row, column = positions(rows, columns)
        return (column > row + (columns - rows)) & (column >= by_batch(prefixes)), Band(), True
    if mode == PREFIX and has_prefixes and batches > 1 and mask.shape[:-2] in ((), (1, 1)):
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but with prefixOptional needs an axis of batches")
    band = _band_of(given, rows, columns)
    has_blind_rows = (band.before is not None and band.before < rows - columns) or (band.after or 0) < 0
    if is_fixed:
        return None, band, has_blind_rows
    return sizes.of_scores(call.read(mask).to(DType.BOOL)), band, has_blind_rows


def _band_of(given: SimpleNamespace, rows: int, columns: int) -> Band:
    """Counted from the first query and key."""
    mode, before, after = given.sparseMode, given.preTokens, given.nextTokens
    if mode in (Sparse.LEFT_UP_CAUSAL, Sparse.RIGHT_DOWN_CAUSAL):
        return Band(None, 0 if mode == Sparse.LEFT_UP_CAUSAL else columns - rows)
    if mode == Sparse.BAND:
        before, after = before + rows - columns, after + columns - rows
    elif mode != Sparse.DEFAULT:
        return Band()
    if before + after < 0 or before <= -columns or after <= -rows:
        tokens = f"preTokens {given.preTokens} and nextTokens {given.nextTokens}"
        raise invalid(f"{tokens} leave none of the {columns} keys to {rows} queries")
    return Band(before, after)


def _shift_of(call: Composer, given: SimpleNamespace, sizes: Geometry, band: Band) -> Array | None:
    """What is added to the scaled products."""
    shift, kind, (batches, heads, rows, columns) = given.realShift, given.pseType, sizes.scores
    require_shift_kind(given)
    if shift is None:
        return None
    if kind >= SLOPES:
        if shift.shape not in ((heads,), (batches, heads)) or rows != columns:
            wanted = f"slopes of shape [{heads}] or [{batches}, {heads}], and as many keys as queries"
            failure = invalid if shift.rank > 2 or rows != columns else undefined
            raise failure(f"pseType {kind} needs {wanted}, but {shift.name} has shape {list(shift.shape)}")
        row, column = positions(rows, columns)
        return sloped(kind, sizes.by_head(call.view(shift)), column - row + sizes.start)
    heights = [rows, 1, *[LAST_ROWS] * (rows == columns > LAST_ROWS)]
    if shift.shape not in [(size, heads, height, columns) for size in (batches, 1) for height in heights]:
        wanted = f"[{batches} or 1, {heads}, {' or '.join(map(str, heights))}, {columns}]"
        raise invalid(f"{shift.name} has shape {list(shift.shape)}, but must have {wanted}")
    values = sizes.of_queries(call.read(shift), "BNSD")
    if shift.shape[2] not in (rows, 1):
        is_causal = band.after == 0 and (band.before is None or band.before >= rows)
        if not (is_causal or call.chip.is_950):
            raise invalid(f"{shift.name} has only the last {LAST_ROWS} rows, which needs a causal mask")
        if band.after is None or band.after > 0:
            raise unsupported(f"a shift of the last {LAST_ROWS} rows without a causal band")
        last_row = padded(values.sliced(ROW, -1, None).squeezed(ROW), -1, 0, rows - 1).stored()
        values = last_row.windows(ROW, rows, columns).flipped(ROW)
    return values * given.scaleValue if kind == ADD_MULTIPLY else values


def require_shift_kind(given: SimpleNamespace) -> None:
    kind = given.pseType
    if not _MULTIPLY_ADD <= kind <= _SLOPES_OF_ROOTS or (given.realShift is None and kind != ADD_MULTIPLY):
        raise invalid(f"pseType is {kind}, but must be from 0 to 3, and 1 where there is no shift")


def sloped(kind: int, slopes: Array, ahead: Array) -> Array:
    """`ahead` is how far each key is ahead of each query."""
    distance = abs(ahead).to(DType.FLOAT)
    return -slopes * (distance if kind == SLOPES else sqrt(distance))


def dropper_of(call: Composer, given: SimpleNamespace, count: int) -> Callable[[Array], Array] | None:
    """From the numbers of scores, of which there are `count`, to whether dropout keeps them."""
    mask, share = given.dropMask, given.keepProb
    if mask is not None:
        checks.require_supported(call, BITS, mask)
        if mask.size * 8 < count:
            raise invalid(f"{mask.name} has {mask.size} bytes, but needs a bit for each of {count} scores")
        bits = call.view(mask).reshape((mask.size,))
        return lambda place: (take(bits, 0, place >> 3).to(DType.INT32) >> (place.to(DType.INT32) & 7) & 1).equals(1)
    if share == 1:
        return None
    if call.chip.is_950:
        draws = draws_of(call, (given.seed, given.offset))
        return lambda place: draws.uniform_at(place, DType.FLOAT) < share
    call.depart(f"keepProb is {share}, but without dropMaskOptional {call.chip.name} drops nothing")
    return None


def positions(rows: int, columns: int) -> tuple[Array, Array]:
    return iota((1, 1, 1, rows, 1), ROW), iota((1, 1, 1, 1, columns), LAST)
