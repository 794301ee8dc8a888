"""The layout TND of FlashAttentionScore and its gradient: what their tiling asks of it, and the scores it means."""

from collections.abc import Sequence
from itertools import pairwise
from types import SimpleNamespace

from aclnn.ir.array import Array
from aclnn.ir.composites.attention import Dropout
from aclnn.ir.composites.attention_scores import BATCH, LAST, ROW, Band, Scores, by_batch
from aclnn.ir.structure import gather, take
from aclnn.ir.windows import require_manageable
from aclnn.ops import Composer, Interim, Operand, checks, invalid, undefined
from aclnn.ops.attention.flash_packing import Batch, Member, batched, members_of, packed_elements, packed_rows
from aclnn.ops.attention.flash_scores import (
    ADD_MULTIPLY,
    COMPRESSED_PREFIX,
    LAST_ROWS,
    MASKS,
    PREFIX,
    SLOPES,
    Geometry,
    Part,
    check_inputs,
    check_mask_shape,
    dropper_of,
    positions,
    require_shift_kind,
    sloped,
    with_rope,
)
from aclnn.ops.attention.masks import Sparse
from aclnn.ops.terms import DType

BY_TOKEN = "same_as_input"
_BAND_LAST, _BAND_FIRST = 7, 8  # the sparse modes in which one sequence has been cut, and has a band of its own
_MOST_SEQUENCES = 20000


def lengths_of(ends: Sequence[int] | None) -> list[int]:
    """From their running sums, which may end in zeros."""
    return [max(end - start, 0) for start, end in pairwise((0, *(ends or ())))]


class Packed:
    """The parts of a call in TND, and the way between them and its tensors. Neither the query nor the key is empty."""

    def __init__(self, call: Composer, given: SimpleNamespace, sizes: Geometry) -> None:
        self._call, self._given, self._sizes = call, given, sizes
        self._is_by_token = given.statisticsLayout == BY_TOKEN
        with checks.during_tiling():
            check_inputs(call, given, sizes)
            self._members = _members(given)
            self._live = [each for each in self._members if each.queries and each.keys]
            self._longest = max(each.queries for each in self._members), max(each.keys for each in self._members)
            last = self._members[-1]
            self._totals = last.query_start + last.queries, last.key_start + last.keys
            self._scores = sizes.query.heads * (last.score_start + last.queries * last.keys)
            self._cut = self._cut_member()
            self._check_shift()
            self._check_mask()
            dropper = dropper_of(call, given, self._scores)
        require_manageable(self._scores)
        whole = [each for each in self._live if each is not self._cut]
        groups = batched(whole) + [[each] for each in self._live if each is self._cut]
        self._batches = [Batch(each, sizes.query.heads, sizes.key.heads) for each in groups]
        inputs = (given.query, given.queryRope), (given.key, given.keyRope)
        query, keys = (with_rope(call, lambda x: x, *each) for each in inputs)
        sink = given.sink and sizes.by_head(call.view(given.sink))
        self.parts = []
        for batch in self._batches:
            rules = self._shift(batch), self._mask(batch), self._band(batch), batch.queries, batch.keys
            zeroes = given.innerPrecise == 2 or given.sparseMode == COMPRESSED_PREFIX
            scores = Scores(batch.of_queries(query), (batch.of_keys(keys),), given.scaleValue, *rules, zeroes)
            dropout = dropper and Dropout(dropper(batch.score_places().numbers), given.keepProb)
            self.parts.append(Part(scores, batch.of_keys(call.view(given.value)), dropout, sink))

    def read_queries(self, x: Operand) -> list[Array]:
        return [batch.of_queries(self._call.view(x)) for batch in self._batches]

    def read_statistics(self, x: Operand) -> list[Array]:
        first = self._call.view(x).sliced(-1, 0, 1)
        return [batch.statistic_places(is_by_token=self._is_by_token).read(first).stored() for batch in self._batches]

    def write_queries(self, out: Operand, parts: Sequence[Array], made: Interim | None) -> None:
        places = (batch.query_places() for batch in self._batches)
        self._call.write(out, packed_rows(zip(places, parts, strict=True), out.shape), made=made)

    def write_keys(self, out: Operand, parts: Sequence[Array], made: Interim | None) -> None:
        places = (batch.key_places() for batch in self._batches)
        self._call.write(out, packed_rows(zip(places, parts, strict=True), out.shape), made=made)

    def write_statistics(self, out: Operand, parts: Sequence[Array], made: Interim | None) -> None:
        places = (batch.statistic_places(is_by_token=self._is_by_token) for batch in self._batches)
        self._call.write(out, packed_elements(zip(places, parts, strict=True), (*out.shape[:2], 1)), made=made)

    def _cut_member(self) -> Member | None:
        if self._given.attenMask is None or self._given.sparseMode not in (_BAND_LAST, _BAND_FIRST):
            return None
        candidates = [each for each in self._members if each.queries] or self._members
        return candidates[-1 if self._given.sparseMode == _BAND_LAST else 0]

    def _check_mask(self) -> None:
        mask, mode = self._given.attenMask, self._given.sparseMode
        if (mask or self._call.chip.is_950) and (mode == PREFIX or mode > _BAND_FIRST):
            raise invalid(f"sparseMode is {mode}, but for TND must be at most {_BAND_FIRST}, and not {PREFIX}")
        if mask is None:
            return
        checks.require_supported(self._call, MASKS, mask)
        if mode > Sparse.ALL_MASK or mask.shape != self._totals:
            check_mask_shape(mask, mode, (len(self._members), self._sizes.query.heads, *self._longest))
        if mask.rank == 4 and mask.shape[:2] != (1, 1) and len({each[1:3] for each in self._members}) > 1:
            raise undefined(f"{mask.name} has shape {list(mask.shape)}, but the sequences differ in length")
        if mode == COMPRESSED_PREFIX:
            self._check_prefixes()
        elif fault := self._band_fault():
            tokens = f"preTokens {self._given.preTokens} and nextTokens {self._given.nextTokens}"
            raise invalid(f"sparseMode {mode} with {tokens} needs, for TND, {fault}")

    def _check_prefixes(self) -> None:
        prefixes = self._given.prefix or ()
        pairs = zip(prefixes, self._members, strict=False)
        if len(prefixes) != len(self._members) or not all(max(m.keys - m.queries, 0) <= n <= m.keys for n, m in pairs):
            wanted = "at most its keys, and at least those beyond its queries"
            raise invalid(f"prefixOptional must have a length for each of {len(self._members)} sequences: {wanted}")

    def _band_fault(self) -> str:
        """The tiling has no way with a query that the band leaves without keys."""
        mode, before, after = self._given.sparseMode, self._given.preTokens, self._given.nextTokens
        counted = self._members if mode == Sparse.RIGHT_DOWN_CAUSAL else self._live
        surplus = max((each.queries - each.keys for each in counted), default=-self._longest[1])
        if mode in (Sparse.RIGHT_DOWN_CAUSAL, _BAND_LAST) and surplus > 0:
            return "no sequence with more queries than keys"
        if mode == Sparse.DEFAULT and (after < 0 or before + after < 0 or before < surplus):
            return f"nextTokens of at least 0 and -preTokens, and preTokens of at least {surplus}"
        if mode == Sparse.BAND and (before < 0 or before + after < 0 or after < surplus):
            return f"preTokens of at least 0 and -nextTokens, and nextTokens of at least {surplus}"
        if (cut := self._cut) and (before < cut.keys or after < cut.queries - cut.keys):
            return f"preTokens of at least {cut.keys}, and nextTokens of at least {cut.queries - cut.keys}"
        return "nextTokens of at most 0" if mode == _BAND_LAST and after > 0 else ""

    def _band(self, batch: Batch) -> Band:
        mode, own = self._given.sparseMode, (self._given.preTokens, self._given.nextTokens)
        if self._given.attenMask is None:
            return Band()
        if mode == Sparse.BAND or batch.members[0] is self._cut:
            return Band(*own, True)
        if mode in (Sparse.LEFT_UP_CAUSAL, Sparse.RIGHT_DOWN_CAUSAL, _BAND_LAST, _BAND_FIRST):
            return Band(None, 0, mode in (Sparse.RIGHT_DOWN_CAUSAL, _BAND_LAST))
        return Band(*own) if mode == Sparse.DEFAULT else Band()

    def _mask(self, batch: Batch) -> Array | None:
        mask, mode = self._given.attenMask, self._given.sparseMode
        if mask is not None and mode == COMPRESSED_PREFIX:
            row, column = positions(batch.rows, batch.columns)
            prefixes = by_batch([self._given.prefix[each.number] for each in batch.members])
            return (column > row + batch.each("keys") - batch.each("queries")) & (column >= prefixes)
        if mask is None or mode > Sparse.ALL_MASK:
            return None
        if mask.shape[-2:] != self._longest:
            return batch.diagonal_places(mask.shape[1]).read(self._call.view(mask)).to(DType.UINT8).to(DType.BOOL)
        truths = _of_members(self._sizes.of_scores(self._call.view(mask)), batch).to(DType.UINT8).to(DType.BOOL)
        return truths.sliced(ROW, 0, batch.rows).sliced(LAST, 0, batch.columns)

    def _check_shift(self) -> None:
        given, shift, heads = self._given, self._given.realShift, self._sizes.query.heads
        require_shift_kind(given)
        if shift is None:
            return
        if given.pseType >= SLOPES:
            return self._check_slopes()
        is_flat = shift.shape[0] in (self._scores, heads * self._totals[1])
        if is_flat and shift.rank > 1 and shift.shape[-2] != LAST_ROWS and not shift.is_empty:
            return None
        last_rows = heads, LAST_ROWS, self._longest[1]
        if shift.shape not in ((1, *last_rows), (len(self._members), *last_rows)):
            wanted = f"[{len(self._members)} or 1, {', '.join(map(str, last_rows))}]"
            raise invalid(f"{shift.name} has shape {list(shift.shape)}, but for TND must have {wanted}")
        if not self._is_causal() or any(each.queries != each.keys for each in self._members):
            raise invalid(f"{shift.name} has the last {LAST_ROWS} rows, which needs a causal mask and equal lengths")
        return None

    def _is_causal(self) -> bool:
        given = self._given
        is_band = given.sparseMode in (Sparse.DEFAULT, Sparse.BAND)
        is_triangle = is_band and given.nextTokens == 0 and given.preTokens >= self._longest[0]
        is_named = given.sparseMode in (Sparse.LEFT_UP_CAUSAL, Sparse.RIGHT_DOWN_CAUSAL)
        return given.attenMask is not None and (is_triangle or is_named)

    def _check_slopes(self) -> None:
        given, shift, heads = self._given, self._given.realShift, self._sizes.query.heads
        if shift.shape not in ((heads,), (len(self._members), heads)):
            wanted = f"slopes of shape [{heads}] or [{len(self._members)}, {heads}]"
            fault = f"pseType {given.pseType} needs {wanted}, but {shift.name} has shape {list(shift.shape)}"
            raise (invalid if shift.rank > 2 else undefined)(fault)
        if self._cut and given.sparseMode == _BAND_LAST:
            raise invalid(f"pseType is {given.pseType}, which sparseMode {_BAND_LAST} does not take")
        surpluses = [each.queries - each.keys for each in self._members]
        if self._cut:
            surpluses[0] -= self._sizes.start
        if any(surpluses) and (self._cut or self._call.chip.is_950):
            raise invalid(f"pseType {given.pseType} needs as many keys as queries in each sequence, before any cut")

    def _shift(self, batch: Batch) -> Array | None:
        given, shift = self._given, self._given.realShift
        if shift is None:
            return None
        row, column = positions(batch.rows, batch.columns)
        values = self._call.view(shift)
        if given.pseType >= SLOPES:
            # Where there is a cut, only the first sequence has a start.
            start = by_batch([0 if self._cut and each.number else self._sizes.start for each in batch.members])
            return sloped(given.pseType, _of_members(self._sizes.by_head(values), batch), column - row + start)
        if shift.rank == 4 and shift.shape[2] == LAST_ROWS:
            last_row = _of_members(self._sizes.of_scores(values).sliced(ROW, -1, None), batch)
            values = gather(last_row, LAST, column - row + (shift.shape[3] - 1))
        elif shift.shape[0] == self._sizes.query.heads * self._totals[1]:
            values = batch.column_places().read(values)
        else:
            values = batch.score_places().read(values)
        return values.to(DType.FLOAT) * given.scaleValue if given.pseType == ADD_MULTIPLY else values.to(DType.FLOAT)


def _members(given: SimpleNamespace) -> list[Member]:
    queries, keys = lengths_of(given.actualSeqQLen), lengths_of(given.actualSeqKvLen)
    if len(queries) != len(keys):
        raise invalid(f"actualSeqQLenOptional has {len(queries)} values, but actualSeqKvLenOptional has {len(keys)}")
    if not 0 < len(queries) <= _MOST_SEQUENCES:
        raise undefined(f"TND needs the lengths of 1 to {_MOST_SEQUENCES} sequences, but has {len(queries)}")
    for x, lengths in ((given.query, queries), (given.key, keys)):
        if sum(lengths) > x.shape[0]:
            raise invalid(f"{x.name} has {x.shape[0]} tokens, but its sequences' lengths add up to {sum(lengths)}")
    return members_of(queries, keys)


def _of_members(x: Array, batch: Batch) -> Array:
    """From an array with one entry for all sequences, or one for each."""
    if x.shape[BATCH] == 1:
        return x
    return take(x, BATCH, batch.each("number").reshape((len(batch.members),)))
