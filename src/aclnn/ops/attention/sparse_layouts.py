"""What the indexers and the sparse attentions share: their layouts, and the keys that each query may see."""

import math
from collections.abc import Callable
from types import SimpleNamespace

from aclnn.ir.array import Array, full
from aclnn.ir.composites.blocks import Span, spans
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.structure import concatenate, take
from aclnn.ir.subscripts import spots
from aclnn.ops import Composer, Operand, unsupported
from aclnn.ops.attention import named
from aclnn.ops.attention.named import POSITIVE
from aclnn.ops.attention.sequences import Sequences, Tokens
from aclnn.ops.cache.updating import stored
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import DType

PAGED, CAUSAL, NO_LIMIT = "PA_BSND", 3, (1 << 63) - 1
WINDOW = f"int64_t sparseMode = {CAUSAL}, int64_t preTokens = {NO_LIMIT}, int64_t nextTokens = {NO_LIMIT}"
_BLOCK_ELEMENTS, _MANY_BLOCKS, _MOST_BLOCKS = 1 << 23, 256, 1 << 15
_ELEMENTS_PER_QUERY = 1 << 13  # in a block, for each query of the whole job: so memory grows only as the length does


class Layout:
    """Checks the layouts, the lengths and the block table. `keys` is "Key" or "Kv", as the parameters' names end."""

    def __init__(self, call: Composer, given: SimpleNamespace, keys: str) -> None:
        self._given, query, key, table = given, given.query, given.key, given.blockTable
        self._of_keys, self._key_lengths = getattr(given, f"layout{keys}"), getattr(given, f"actualSeqLengths{keys}")
        layout, lengths, is_paged = given.layoutQuery, given.actualSeqLengthsQuery, self._of_keys == PAGED
        options: named.Choices = {
            "layoutQueryOptional": (layout, ["BSND", "TND"]),
            f"layout{keys}Optional": (self._of_keys, [layout, PAGED]),
            "sparseMode": (given.sparseMode, [0, CAUSAL]),
            **{name: (getattr(given, name), [NO_LIMIT]) for name in ("preTokens", "nextTokens")},
        }
        named.require_choices(call, options)
        needed = {"actualSeqLengthsQuery": layout == "TND" or None, "blockTable": is_paged}
        needed[f"actualSeqLengths{keys}"] = self._of_keys != "BSND" or None
        named.require_presence(given, f"the layouts {layout} and {self._of_keys}", **needed)
        require_ranks((query, len(layout)), (key, 4 if is_paged else len(layout)), (table, 2))
        self.tokens, self.batches = query.shape[:-2], lengths.size if layout == "TND" else query.shape[0]
        self.count = math.prod(self.tokens)
        self.places = (self.batches, key.shape[1]) if self._of_keys == "BSND" else key.shape[:-2]
        sizes: dict[str, tuple[int, range]] = {
            "B": (self.batches, POSITIVE),
            "the query's size": (query.size, POSITIVE),
        }
        if is_paged:
            sizes["the block size"] = key.shape[1], range(16, 1025, 16)
            sizes |= {"the count of blocks": (key.shape[0], POSITIVE), "the table's width": (table.shape[1], POSITIVE)}
        counts = {f"the size of {x.name}": (x.size, [self.batches]) for x in (lengths, self._key_lengths) if x}
        named.require_choices(call, {**sizes, **counts})
        vectors = [(x, DType.INT32, x.shape) for x in (lengths, self._key_lengths) if x]
        named.require_forms(*vectors, (table, DType.INT32, table and (self.batches, table.shape[1])))
        self.longest: int = table.shape[1] * key.shape[1] if is_paged else key.shape[-3]

    def reach(self) -> "Reach":
        given, batches = self._given, self.batches

        def sequences(lengths: Operand | None, layout: str, longest: int) -> Sequences:
            values = stored(lengths).reshape((batches,)) if lengths else full((batches,), longest, DType.INT64)
            if layout == "TND":
                return Sequences.of_ends(values)
            return Sequences.of_lengths(minimum(values.to(DType.INT64), longest))

        queries = sequences(given.actualSeqLengthsQuery, given.layoutQuery, self.tokens[-1])
        keys = sequences(self._key_lengths, self._of_keys, self.longest)
        tokens = queries.tokens(self.count) if given.layoutQuery == "TND" else padded_tokens(queries, self.tokens[1])
        seen = tokens.of_owners(keys.lengths)
        if given.sparseMode == CAUSAL:
            seen += tokens.positions + 1 - tokens.of_owners(queries.lengths)
        seen = where(tokens.is_real, minimum(maximum(seen, 0), self.longest), 0).stored()
        table = given.blockTable and stored(given.blockTable)
        return Reach(tokens.owners, seen, keys.starts if self._of_keys == "TND" else None, table)


def padded_tokens(sequences: Sequences, width: int) -> Tokens:
    """Where each sequence has a row of this width."""
    places = iota((sequences.lengths.size * width,), 0)
    owners = (places / width).stored()
    positions = (places - owners * width).stored()
    return Tokens(owners, positions, positions < take(sequences.lengths, 0, owners))


class Reach:
    """For each query its sequence, and how many of that one's keys it sees. These are packed, paged, or in rows."""

    def __init__(self, owners: Array, seen: Array, starts: Array | None, table: Array | None) -> None:
        self.owners, self.seen, self._starts, self._table = owners, seen, starts, table

    def places(self, owners: Array, positions: Array, page_size: int) -> list[Array]:
        """Of those keys, along the leading axes of their tensor. Both arrays have one rank."""
        if self._starts is not None:
            return [take(self._starts, 0, owners) + positions]
        if self._table is None:
            return [owners, positions]
        page = positions / page_size
        return [spots(self._table, owners, page).read(), positions - page * page_size]

    def rows(self, x: Array, owners: Array, positions: Array, *heads: Array) -> Array:
        """Any place outside the tensor gives some row of it."""
        found = spots(x, *self.places(owners, positions, x.shape[1]), *heads)
        return found._replace(places=found.places.stored()).read().stored()


def in_blocks(count: int, cost: int, compute: Callable[[Span], Array]) -> Array:
    """Rows for `count` queries, each of which needs temporaries of `cost` elements, a few queries at a time."""
    if (
        parts := min(-(-count * cost // _BLOCK_ELEMENTS), max(_MANY_BLOCKS, cost // _ELEMENTS_PER_QUERY), count)
    ) > _MOST_BLOCKS:
        raise unsupported(f"work on {cost} elements for each of {count} queries")
    return concatenate([compute(some) for some in spans(count, parts)], 0).stored()


def by_token(x: Operand, leading: int) -> Array:
    """With its first axes as one."""
    return stored(x).reshape((math.prod(x.shape[:leading]), *x.shape[leading:]))
