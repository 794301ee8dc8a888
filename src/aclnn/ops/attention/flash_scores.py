"""What FlashAttentionScore and its gradient share: the checks of their sizes and options, and the scores they mean.

`given` has the arguments by name, without "Optional". What a version lacks is None.
"""

import math
from types import SimpleNamespace
from typing import NamedTuple

from aclnn.core.status import Status
from aclnn.ir.array import Array
from aclnn.ir.composites.attention import Dropout
from aclnn.ir.composites.attention_scores import LAST, ROW, Band, Scores, by_batch
from aclnn.ir.formulas import iota, sqrt
from aclnn.ir.structure import padded, take
from aclnn.ir.windows import require_manageable
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import Composer, Operand, checks, invalid, undefined, unsupported
from aclnn.ops.attention.layouts import Sizes, grouped
from aclnn.ops.attention.masks import TRIANGLE, Sparse
from aclnn.ops.random.philox import places
from aclnn.ops.random.seeding import draws_of
from aclnn.ops.terms import ByChip, DType, Shape, dtypes, log_name

VALUES = ByChip("", from_a2="FLOAT FLOAT16 BF16")
MASKS, BITS, STATISTICS = ByChip("", from_a2="BOOL UINT8"), ByChip("", from_a2="UINT8"), ByChip("", from_a2="FLOAT")
LEFT_OUT = ("queryRope", "keyRope", "dScaleQ", "dScaleK", "dScaleV", "dScaleDy", "dScaleO")

_LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
_EIGHT_BIT = dtypes("FLOAT8_E4M3FN FLOAT8_E5M2 HIFLOAT8")
_PREFIX, _COMPRESSED_PREFIX = 5, 6
LONGEST_HEAD = 768
_LAST_ROWS = 1024  # of a compressed shift
_MULTIPLY_ADD, _ADD_MULTIPLY, _SLOPES, _SLOPES_OF_ROOTS = range(4)


class Geometry(NamedTuple):
    layout: str
    query: Sizes
    key: Sizes
    value_size: int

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
        return (*self.query[:3], 8)

    def of_queries(self, x: Array, layout: str = "") -> Array:
        return grouped(x, layout or self.layout, self.query.heads, self.key.heads)

    def of_keys(self, x: Array) -> Array:
        return grouped(x, self.layout, self.key.heads, self.key.heads)

    def by_head(self, x: Array) -> Array:
        """From the axes (B, N) or (N)."""
        return x.reshape((*(1, *x.shape)[-2:-1], self.key.heads, self.query.heads // self.key.heads, 1, 1))


def check_dtypes(call: Composer, given: SimpleNamespace) -> None:
    """Those that the forward operator's host code checks."""
    query, shift = given.query, given.realShift or given.scalarShift
    for x in (given.key, given.value):
        checks.require_same_dtype(x, query.name, query.dtype)
    if given.pseType in (_SLOPES, _SLOPES_OF_ROOTS):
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
        dict(zip(axes, (*x.shape, 0, 0, 0, 0), strict=False)) for x in (given.query, given.key, given.value)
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
    if layout == "TND":
        raise unsupported("inputLayout TND")
    queries = Sizes(query["B"], heads, query["S"], query["D"])
    return Geometry(layout, queries, Sizes(query["B"], key["N"], key["S"], key["D"]), value["D"])


def scores_of(call: Composer, given: SimpleNamespace, sizes: Geometry) -> tuple[Scores, Dropout | None, Array | None]:
    """With the dropout and the sink. Neither the query nor the key is empty."""
    with checks.during_tiling():
        for x, wanted in ((given.query, sizes.query), (given.key, sizes.key)):
            checks.require_shape(x, wanted.shape_in(sizes.layout))
        if given.value.shape != sizes.value.shape_in(sizes.layout):
            fault = (
                f"value has shape {list(given.value.shape)}, but must have {list(sizes.value.shape_in(sizes.layout))}"
            )
            raise (invalid if hasattr(given, "dy") else undefined)(fault)
        if sizes.query.heads % sizes.key.heads:
            raise invalid(f"{given.key.name} has {sizes.key.heads} heads, which must divide {sizes.query.heads}")
        if not 0 < given.keepProb <= 1:
            raise invalid(f"keepProb is {given.keepProb}, but must be above 0 and at most 1")
        if given.sink is not None:
            checks.require_shape(given.sink, (sizes.query.heads,))
        query, keys = sizes.of_queries(call.view(given.query)), sizes.of_keys(call.view(given.key))
        mask, band, has_blind_rows = _mask_of(call, given, sizes)
        dropout, shift = _dropout_of(call, given, sizes), _shift_of(call, given, sizes, band)
    for x in filter(None, (getattr(given, name) for name in LEFT_OUT)):
        raise unsupported(x.name)
    if given.sink is not None and query.dtype is DType.FLOAT:
        raise unsupported("a sink for a query of DT_FLOAT")
    require_manageable(math.prod(sizes.scores))
    lengths, zeroes = ((sizes.query.length,), (sizes.key.length,)), has_blind_rows or given.innerPrecise == 2
    scores = Scores(query, (keys,), given.scaleValue, shift, mask, band, *lengths, zeroes)
    return scores, dropout, given.sink and sizes.by_head(call.view(given.sink))


def _mask_of(call: Composer, given: SimpleNamespace, sizes: Geometry) -> tuple[Array | None, Band, bool]:
    """Also whether the options alone show that some query sees no key, after which a card zeroes all such rows."""
    mask, mode, (batches, heads, rows, columns) = given.attenMask, given.sparseMode, sizes.scores
    if mask is None:
        return None, Band(), False
    checks.require_supported(call, MASKS, mask)
    if mode > _COMPRESSED_PREFIX:
        raise invalid(f"sparseMode is {mode}, but must be at most {_COMPRESSED_PREFIX}")
    is_fixed = mode > Sparse.ALL_MASK and mode != _PREFIX
    plane = (3072, 2048) if mode == _COMPRESSED_PREFIX else TRIANGLE if is_fixed else (rows, columns)
    fronts = [(), (1, 1), (batches, 1), (batches, heads)] if plane == (rows, columns) else [()]
    if mask.shape[-2:] != plane or mask.shape[:-2] not in fronts:
        wanted = " or ".join(dict.fromkeys(str([*front, *plane]) for front in fronts))
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but sparseMode {mode} needs {wanted}")
    prefixes, least = given.prefix or (), max(columns - rows, 0)
    has_prefixes = len(prefixes) == batches and all(least <= length <= columns for length in prefixes)
    if mode == _COMPRESSED_PREFIX:
        if not has_prefixes:
            raise invalid(f"prefixOptional must have a length from {least} to {columns} for each of {batches} batches")
        row, column = _positions(sizes)
        return (column > row + (columns - rows)) & (column >= by_batch(prefixes)), Band(), True
    if mode == _PREFIX and has_prefixes and batches > 1 and mask.shape[:-2] in fronts[:2]:
        raise invalid(f"{mask.name} has shape {list(mask.shape)}, but with prefixOptional needs an axis of batches")
    band = _band_of(given, rows, columns)
    has_blind_rows = (band.before is not None and band.before < rows - columns) or (band.after or 0) < 0
    if is_fixed:
        return None, band, has_blind_rows
    truths = call.read(mask).to(DType.BOOL).reshape((*(mask.shape[:-2] or (1, 1)), rows, columns))
    return truths.unsqueezed(1) if truths.shape[1] == 1 else sizes.of_queries(truths, "BNSD"), band, has_blind_rows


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
    if not _MULTIPLY_ADD <= kind <= _SLOPES_OF_ROOTS or (shift is None and kind != _ADD_MULTIPLY):
        raise invalid(f"pseType is {kind}, but must be from 0 to 3, and 1 where there is no shift")
    if shift is None:
        return None
    if kind >= _SLOPES:
        if shift.shape not in ((heads,), (batches, heads)) or rows != columns:
            wanted = f"slopes of shape [{heads}] or [{batches}, {heads}], and as many keys as queries"
            failure = invalid if shift.rank > 2 or rows != columns else undefined
            raise failure(f"pseType {kind} needs {wanted}, but {shift.name} has shape {list(shift.shape)}")
        row, column = _positions(sizes)
        start = given.kvStartIdx[0] - given.qStartIdx[0] if given.kvStartIdx and given.qStartIdx else 0
        distance = abs(column - row + start).to(DType.FLOAT)
        return -sizes.by_head(call.view(shift)) * (distance if kind == _SLOPES else sqrt(distance))
    heights = [rows, 1, *[_LAST_ROWS] * (rows == columns > _LAST_ROWS)]
    if shift.shape not in [(size, heads, height, columns) for size in (batches, 1) for height in heights]:
        wanted = f"[{batches} or 1, {heads}, {' or '.join(map(str, heights))}, {columns}]"
        raise invalid(f"{shift.name} has shape {list(shift.shape)}, but must have {wanted}")
    values = sizes.of_queries(call.read(shift), "BNSD")
    if shift.shape[2] not in (rows, 1):
        is_causal = band.after == 0 and (band.before is None or band.before >= rows)
        if not (is_causal or call.chip.is_950):
            raise invalid(f"{shift.name} has only the last {_LAST_ROWS} rows, which needs a causal mask")
        if band.after is None or band.after > 0:
            raise unsupported(f"a shift of the last {_LAST_ROWS} rows without a causal band")
        last_row = padded(values.sliced(ROW, -1, None).squeezed(ROW), -1, 0, rows - 1).stored()
        values = last_row.windows(ROW, rows, columns).flipped(ROW)
    return values * given.scaleValue if kind == _ADD_MULTIPLY else values


def _dropout_of(call: Composer, given: SimpleNamespace, sizes: Geometry) -> Dropout | None:
    mask, share, shape = given.dropMask, given.keepProb, sizes.scores
    if mask is not None:
        checks.require_supported(call, BITS, mask)
        if mask.size * 8 < math.prod(shape):
            raise invalid(f"{mask.name} has {mask.size} bytes, but needs a bit for each of {math.prod(shape)} scores")
        place = places(shape)
        byte = take(call.view(mask).reshape((mask.size,)), 0, place >> 3).to(DType.INT32)
        keeps = (byte >> (place.to(DType.INT32) & 7) & 1).equals(1)
    elif share == 1:
        return None
    elif call.chip.is_950:
        keeps = draws_of(call, (given.seed, given.offset)).uniform(shape, DType.FLOAT) < share
    else:
        call.depart(f"keepProb is {share}, but without dropMaskOptional {call.chip.name} drops nothing")
        return None
    return Dropout(sizes.of_queries(keeps, "BNSD"), share)


def _positions(sizes: Geometry) -> tuple[Array, Array]:
    return iota((1, 1, 1, sizes.query.length, 1), ROW), iota((1, 1, 1, 1, sizes.key.length), LAST)
