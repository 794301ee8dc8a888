"""What a call of inference attention asks for: its sizes, how its keys are stored, and each sequence's lengths."""

from collections.abc import Sequence
from enum import Enum, Flag, auto
from itertools import pairwise
from types import SimpleNamespace

from aclnn.core.lazy import lazy
from aclnn.ir.composites.attention_scores import largest, smallest
from aclnn.ops import Operand, checks, invalid, undefined
from aclnn.ops.attention.layouts import LAYOUTS, Sizes, sizes_of
from aclnn.ops.cache.pages import STRIP_BITS
from aclnn.ops.quant.codes import NIBBLES_IN_WORD
from aclnn.ops.terms import HALVES, Chip, DType, Shape

LATENT_SIZE, ROTARY_SIZE, JOINED_SIZES = 512, 64, (192, 128)
TREE = 9  # a `sparseMode`
PLAIN_LAYOUTS = ("BSH", "BSND", "BNSD", "BNSD_BSND")
_LONGEST, _MOST_BATCHES, _MOST_MEMBERS = 20 << 20, 65536, 256


class Entry(Enum):
    FUSED = auto()
    SIZING = auto()  # as FUSED, but a card sees only how many actual lengths there are
    PROMPT = auto()
    INCREMENTAL = auto()


class Feature(Flag):
    PACKED = auto()
    PAGED = auto()
    LISTED = auto()
    PADDING = auto()
    PREFIX = auto()
    SHIFT = auto()
    ROTARY = auto()
    LATENT = auto()  # rotary parts beside heads of 512
    UNEQUAL = auto()  # the values have another head size
    SINK = auto()
    TREE = auto()
    CODED_KEYS = auto()  # and values, beside a query that is not
    CODED_QUERY = auto()
    CODED_RESULT = auto()


def query_sizes(given: SimpleNamespace) -> Sizes:
    if given.inputLayout not in LAYOUTS:
        raise invalid(f"inputLayout is {given.inputLayout!r}, but must be one of {', '.join(LAYOUTS)}")
    if given.numHeads < 1:
        raise invalid(f"numHeads is {given.numHeads}, but must be from 1 to 256, or any more on the 950")
    return sizes_of(given.query, LAYOUTS[given.inputLayout][0], "numHeads", given.numHeads)


def result_shapes(given: SimpleNamespace) -> tuple[Shape, Shape]:
    """Of the result, and of the softmax's logarithm."""
    query, (layout, out_layout) = query_sizes(given), LAYOUTS[given.inputLayout]
    out = query._replace(head_size=_value_size(given) or query.head_size).shape_in(out_layout)
    return out, query._replace(head_size=1).shape_in("TND" if "T" in layout else "BNSD")


def _value_size(given: SimpleNamespace) -> int:
    value: Operand = given.value[0]
    size = value.shape[-1] * (NIBBLES_IN_WORD if value.dtype is DType.INT32 else 1) if value.rank else 0
    if value.rank == 3 if given.blockTable else "H" in given.inputLayout:
        heads: int = given.numKeyValueHeads or given.numHeads
        return size // heads
    return size * value.shape[2] if value.rank == 5 else size


class Job:
    """Lengths are one for all batches or one for each. Those of the keys leave out a shared prefix."""

    def __init__(self, chip: Chip, given: SimpleNamespace, entry: Entry) -> None:
        self.chip, self.given, self.entry = chip, given, entry
        self.query = query_sizes(given)
        self.layout, self.out_layout = LAYOUTS[given.inputLayout]
        self.key_heads: int = given.numKeyValueHeads or self.query.heads
        if self.key_heads < 0 or self.query.heads % self.key_heads:
            raise invalid(f"numKeyValueHeads is {self.key_heads}, but must divide numHeads, {self.query.heads}")
        if not given.key or len(given.key) != len(given.value):
            raise invalid(f"key holds {len(given.key)} tensors and value {len(given.value)}, but both need as many")
        self.value_size = _value_size(given) or self.query.head_size
        self.features = self._features()
        self.batches = len(given.actualSeqLengths or ()) if self.has(Feature.PACKED) else self.query.batches
        for name, size, most in (
            ("B", self.batches, _MOST_BATCHES),
            ("S", self.query.length, _LONGEST),
            ("D", self.query.head_size, LATENT_SIZE),
        ):
            if size > most:
                raise invalid(f"query has {size} for {name}, but may have at most {most}")

    def has(self, any_of: Feature) -> bool:
        return bool(self.features & any_of)

    def _features(self) -> Feature:
        given = self.given
        is_quantised = given.query.dtype not in HALVES
        present = {
            Feature.PACKED: "T" in self.layout or (self.layout == "SH" and given.actualSeqLengths),
            Feature.PAGED: given.blockTable,
            Feature.LISTED: len(given.key) > 1,
            Feature.PADDING: given.queryPaddingSize or given.kvPaddingSize,
            Feature.PREFIX: given.keySharedPrefix or given.valueSharedPrefix,
            Feature.SHIFT: given.pseShift,
            Feature.ROTARY: given.queryRope or given.keyRope,
            Feature.LATENT: given.queryRope and self.query.head_size == LATENT_SIZE,
            Feature.UNEQUAL: self.value_size != self.query.head_size,
            Feature.SINK: given.learnableSink,
            Feature.TREE: given.sparseMode == TREE,
            Feature.CODED_KEYS: not is_quantised and given.key[0].dtype not in HALVES,
            Feature.CODED_QUERY: is_quantised,
            Feature.CODED_RESULT: given.attentionOut.dtype not in HALVES,
        }
        return Feature(sum(feature.value for feature, is_present in present.items() if is_present))

    @lazy
    def is_single(self) -> bool:
        """Whether the rules for the next token hold: then there is no band, and the queries' lengths are ignored."""
        if self.query.length != 1 or self.entry is Entry.PROMPT or self.given.inputLayout not in PLAIN_LAYOUTS:
            return False
        return self.has(Feature.CODED_KEYS) if self.chip.is_950 else not self.has(Feature.ROTARY | Feature.UNEQUAL)

    @lazy
    def is_legacy(self) -> bool:
        """Whether the call goes to the kernel of PromptFlashAttention or IncreFlashAttention."""
        is_own = self.entry in (Entry.PROMPT, Entry.INCREMENTAL) or self.layout == "NSD"
        return not self.chip.is_950 and (is_own or self.has(Feature.CODED_KEYS | Feature.CODED_QUERY))

    @lazy
    def is_split_fuse(self) -> bool:
        """Whether it goes to the kernel of A2 and A3 for mixed prompts and next tokens, which checks little."""
        given, size = self.given, self.query.head_size
        if self.chip.is_950 or self.is_legacy or given.inputLayout != "TND" or given.sparseMode not in (0, 3, 4):
            return False
        if self.has(Feature.ROTARY | Feature.UNEQUAL | Feature.CODED_RESULT) or size > 256:
            return False
        if given.learnableSink and size == 64 and given.learnableSink.dtype is DType.BF16:
            return False
        is_plain_cache = given.key[0].rank == 3 or (given.key[0].rank == 5 and size not in (64, 128))
        if given.blockTable and not (is_plain_cache and given.blockSize <= 512):
            return False
        if self.key_heads != self.query.heads:
            return bool(given.innerPrecise == 0)
        is_fast = given.query.dtype is DType.BF16 and given.innerPrecise == 1
        return not is_fast and not (given.sparseMode == 0 and given.attenMask)

    @lazy
    def rooms(self) -> tuple[int, ...]:
        """How many keys each tensor of the list can hold for a batch. This checks the shapes of keys and values."""
        given, size = self.given, self.query.head_size
        if given.blockTable:
            checks.require_rank(given.blockTable, 2)
            checks.require_rank(given.key[0], 3, 4, 5)
            for x, width in ((given.key[0], size), (given.value[0], self.value_size)):
                checks.require_shape(x, self.cache_shape(x.dtype, width))
            return (given.blockTable.shape[1] * given.blockSize,)
        count, batches, rooms = len(given.key), self.query.batches, []
        if count not in (1, batches) or count > _MOST_MEMBERS:
            wanted = f"one, or up to {_MOST_MEMBERS} with one for each of the {batches} batches"
            raise invalid(f"key holds {count} tensors, but must hold {wanted}")
        for key, value in zip(given.key, given.value, strict=True):
            length = sizes_of(key, self.layout, "numKeyValueHeads", self.key_heads).length
            if length > _LONGEST:
                raise invalid(f"{key.name} has {length} for S, but may have at most {_LONGEST}")
            for x, width in ((key, size), (value, self.value_size)):
                checks.require_shape(x, Sizes(batches // count, self.key_heads, length, width).shape_in(self.layout))
            rooms.append(length)
        return tuple(rooms)

    def cache_shape(self, dtype: DType, width: int) -> Shape:
        """Laid out as the keys are."""
        key, size = self.given.key[0], self.given.blockSize
        if key.rank < 5:
            return Sizes(key.shape[0], self.key_heads, size, width).shape_in("BSH" if key.rank == 3 else "BNSD")
        strip = 16 if self.chip.is_950 and self.has(Feature.CODED_KEYS) and key.shape[4] == 16 else 0
        strip = strip or STRIP_BITS // dtype.bits
        return key.shape[0], self.key_heads, -(-width // strip), size, strip

    @lazy
    def query_lengths(self) -> tuple[int, ...]:
        given, room = self.given, self.query.length
        if not self.has(Feature.PACKED):
            lengths = None if self.is_single else given.actualSeqLengths
            return self._lengths("actualSeqLengthsOptional", lengths, (room,))
        if not given.actualSeqLengths or not (given.actualSeqLengthsKv or self.layout == "SH"):
            raise invalid(f"{self.layout} needs both actualSeqLengthsOptional and actualSeqLengthsKvOptional")
        return self._packed("actualSeqLengthsOptional", given.actualSeqLengths, room)

    @lazy
    def key_lengths(self) -> tuple[int, ...]:
        name, given = "actualSeqLengthsKvOptional", self.given
        if self.layout == "SH":  # each sequence has as many keys as queries
            is_packed = self.has(Feature.PACKED)
            return self._packed("actualSeqLengths", given.actualSeqLengths, self.rooms[0]) if is_packed else self.rooms
        lengths, rooms = given.actualSeqLengthsKv, self.rooms
        if self.has(Feature.PACKED):
            self._require_one_each(f"{name} has {len(lengths)} values", len(lengths), not self.is_split_fuse)
            if not given.blockTable:
                return self._packed(name, lengths[: self.batches], rooms[0])
        if given.blockTable:
            rows, is_decoding = given.blockTable.shape[0], self.is_single or self.has(Feature.LATENT)
            may_have_more = self.is_split_fuse if self.has(Feature.PACKED) else is_decoding and not self.chip.is_950
            self._require_one_each(f"{given.blockTable.name} has {rows} rows", rows, not may_have_more)
        lengths = self._lengths(name, lengths, rooms)
        return (0,) if given.key[0].is_empty and given.blockTable else lengths

    @lazy
    def prefix_length(self) -> int:
        given = self.given
        if not self.has(Feature.PREFIX):
            return 0
        if not (given.keySharedPrefix and given.valueSharedPrefix):
            raise invalid("keySharedPrefixOptional and valueSharedPrefixOptional must be given together")
        room = sizes_of(given.keySharedPrefix, self.layout, "numKeyValueHeads", self.key_heads).length
        for x in (given.keySharedPrefix, given.valueSharedPrefix):
            checks.require_shape(x, Sizes(1, self.key_heads, room, self.value_size).shape_in(self.layout))
        lengths = given.actualSharedPrefixLen or (room,)
        if len(lengths) == 1 and self.entry is Entry.SIZING:
            return 0
        if len(lengths) > 1 or not 0 <= lengths[0] <= room:
            raise invalid(f"actualSharedPrefixLenOptional is {list(lengths)}, but must be one value from 0 to {room}")
        return lengths[0]

    @lazy
    def covered(self) -> Sizes:
        """The scores that a mask or a shift must cover, with the count of keys for the head size."""
        rows = largest(self.query_lengths) if self.has(Feature.PACKED) else self.query.length
        keys, page = max(self.rooms), self.given.blockSize
        if self.given.blockTable:
            keys = keys if self.is_single else -(-largest(self.key_lengths) // page) * page
        elif self.has(Feature.PACKED):
            keys = largest(self.key_lengths)
        return Sizes(self.batches, self.query.heads, rows, keys + self.prefix_length)

    def _require_one_each(self, has: str, count: int, is_exact: bool) -> None:
        if count < self.batches or (is_exact and count > self.batches):
            fault = f"{has}, but needs one for each of the {self.batches} batches"
            raise undefined(fault) if self.is_split_fuse else invalid(fault)

    def _lengths(self, name: str, given: Sequence[int] | None, rooms: tuple[int, ...]) -> tuple[int, ...]:
        if not given:
            return rooms
        if 1 < len(given) < self.batches:
            raise invalid(f"{name} has {len(given)} values, but needs one, or one for each of {self.batches} batches")
        if self.entry is Entry.SIZING:
            return (0,)
        lengths = tuple(given[: self.batches])
        if smallest(lengths) < 0 or largest(lengths) > min(rooms):
            for batch in range(max(len(lengths), len(rooms))):
                length, most = lengths[batch % len(lengths)], rooms[batch % len(rooms)]
                if not 0 <= length <= most:
                    fault = f"{name} has {length} for batch {batch}, but must be from 0 to the most length, {most}"
                    raise undefined(fault) if self.is_split_fuse else invalid(fault)
        return lengths

    def _packed(self, name: str, given: Sequence[int], total: int) -> tuple[int, ...]:
        """SH lists the lengths themselves, and the others where each sequence ends."""
        if self.entry is Entry.SIZING:
            return (0,) * len(given)
        is_plain = self.layout == "SH"
        lengths = tuple(given) if is_plain else tuple(end - start for start, end in pairwise((0, *given)))
        if smallest(lengths) < 0:
            batch = next(batch for batch, length in enumerate(lengths) if length < 0)
            raise invalid(f"{name} has {given[batch]} for batch {batch}, which leaves it a negative length")
        end = sum(given) if is_plain else given[-1]
        if end > total or (end < total and (self.layout != "NTD" or self.chip.is_950)):
            raise invalid(f"{name} ends the last sequence at {end}, but the tensor holds {total} tokens")
        return lengths
