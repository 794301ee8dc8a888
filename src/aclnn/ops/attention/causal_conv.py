"""FusedCausalConv1d: the short convolution before linear attention, whose last tokens are cached."""

from types import SimpleNamespace

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.structure import concatenate, gather, take
from aclnn.ir.subscripts import spots
from aclnn.ops import Composer, Operand, checks
from aclnn.ops.attention import named
from aclnn.ops.attention.named import POSITIVE
from aclnn.ops.attention.sequences import Sequences
from aclnn.ops.attention.sparse_layouts import by_token
from aclnn.ops.cache.updating import Kernel, floats, stored
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import ByChip, DType

_VALUES = ByChip("", on_950="FLOAT16 BF16")
_WIDTH = 3
_PAST = _WIDTH - 1
_PANGU = 1
_OF_PREFIXES = "blockIdxFirstScheduledToken", "blockIdxLastScheduledToken", "initialStateIdx"
_BY_SEQUENCE = "numAcceptedTokens", "numComputedTokens", *_OF_PREFIXES


def _convolve(call: Composer, given: SimpleNamespace) -> None:
    """Convolves each channel of each sequence with three weights, after the tokens that `convStates` has kept.

    It needs a 950. `x` is [T, dim] with `queryStartLoc`, or [B, S, dim]. A sequence's line of the cache ends up with
    its latest tokens. With `numAcceptedTokens`, the past ends at the last accepted token; where `numComputedTokens` is
    0, it is zeros. `convMode` 1 zeroes the results of a sequence's first two tokens ever.

    If `cacheIndices` has two axes, it names a line for each `blockSize` tokens, and each block that is completed gets
    its last two. A sequence whose line is `padSlotId`, or outside the cache, is passed over. `bias`, `activationMode`,
    `initialStateMode` and `runMode` have no effect, by CANN's documentation.
    """
    x, states = given.x, given.convStates
    checks.require_kernel(call, _VALUES, "a 950")
    with checks.during_tiling():
        batches = _check(call, given)
    if given.bias or given.activationMode:
        call.depart(f"{call.chip.name} applies neither bias nor activationMode")
    inputs = [each for name, each in vars(given).items() if isinstance(each, Operand) and name != "y"]
    kernel, rows = Kernel(call, "FusedCausalConv1d", *inputs, in_view=(x, states)), by_token(x, x.rank - 1)
    if x.rank == 2:
        sequences = Sequences.of_ends(stored(given.queryStartLoc).sliced(0, 1, None))
    else:
        sequences = Sequences.of_ends((iota((batches,), 0) + 1) * x.shape[1])
    sequence, tokens = iota((batches, 1), 0), sequences.tokens(rows.shape[0])
    source = _lines(given, batches, _column(given.initialStateIdx, sequence * 0))
    is_live = (source.differs(given.padSlotId) & (source >= 0) & (source < states.shape[0])).stored()
    computed, room = _column(given.numComputedTokens, sequence * 0 + _PAST), states.shape[1]
    known = minimum(maximum(_column(given.numAcceptedTokens, sequence * 0 + room) + (_PAST - 1), _PAST), room)
    known = where(computed.equals(0), _PAST, known).stored()
    past = where(computed.equals(0).unsqueezed(2), 0, take(stored(states), 0, source.squeezed(1))).stored()

    def history(owners: Array, places: Array) -> Array:
        """Place 0 is a sequence's first new token."""
        old = spots(past, owners, take(known.squeezed(1), 0, owners) + places).read()
        return where((places < 0).unsqueezed(2), old, take(rows, 0, take(sequences.starts, 0, owners) + places))

    owners, positions = tokens.owners.unsqueezed(1), tokens.positions.unsqueezed(1)
    terms = (history(owners, positions + (tap - _PAST)).squeezed(1).to(DType.FLOAT) for tap in range(_WIDTH))
    first, *others = (term * floats(given.weight).sliced(0, tap, tap + 1) for tap, term in enumerate(terms))
    result = sum(others, first)
    if given.convMode == _PANGU:
        result = where(positions + tokens.of_owners(computed) < _PAST, 0, result)
    result += rows.to(DType.FLOAT) if given.residualConnection else 0
    is_computed = tokens.is_real.unsqueezed(1) & tokens.of_owners(is_live)
    call.write(given.y or x, where(is_computed, result, 0 if given.y else rows.to(DType.FLOAT)))
    lines, slots, places, is_kept = _updates(given, sequences.lengths.unsqueezed(1), known, computed, rows.shape[0])
    kernel.put(states, spots(stored(states), lines, slots).only(is_kept & is_live), history(sequence, places).stored())


def _check(call: Composer, given: SimpleNamespace) -> int:
    """Gives the count of sequences."""
    x, states, lines = given.x, given.convStates, given.cacheIndices
    checks.require_supported(call, _VALUES, x)
    checks.require_rank(x, 2, 3)
    has_prefixes = bool(lines and lines.rank == 2)
    require_ranks((states, 3), (given.queryStartLoc, 1), (lines, 1 + has_prefixes))
    needed = {name: True for name in _OF_PREFIXES if has_prefixes} | {"queryStartLoc": x.rank == 2 or None}
    needed["numComputedTokens"] = has_prefixes or given.convMode == _PANGU or None
    named.require_presence(given, "these shapes and this convMode", **needed)
    batches: int = x.shape[0] if x.rank == 3 else given.queryStartLoc.size - 1
    choices: named.Choices = {
        "the count of sequences": (batches, range(1, 257)),
        "dim": (x.shape[-1], range(64, 16385, 16)),
        "the count of tokens": (x.shape[-2], range(1, 9) if x.rank == 3 else range(1, (1 << 20) + 1)),
        "the count of the cache's lines": (states.shape[0], POSITIVE),
        "the length of the cache's lines": (states.shape[1], POSITIVE[_PAST - 1 :]),
        "the size of cacheIndices": (lines.size if lines else 1, POSITIVE),
        "blockSize": (given.blockSize if has_prefixes else 2, POSITIVE[1:]),
        **{name: (getattr(given, name), [0, 1]) for name in ("residualConnection", "convMode")},
    }
    named.require_choices(call, choices)
    named.require_forms(
        (given.weight, x.dtype, (_WIDTH, x.shape[-1])),
        (states, x.dtype, (*states.shape[:2], x.shape[-1])),
        (given.queryStartLoc, DType.INT32, (batches + 1,)),
        (lines, DType.INT32, lines and (batches, *lines.shape[1:])),
        *((getattr(given, name), DType.INT32, (batches,)) for name in _BY_SEQUENCE),
        (given.y, x.dtype, x.shape),
    )
    return batches


def _column(x: Operand | None, otherwise: Array) -> Array:
    return stored(x).to(DType.INT64).unsqueezed(1) if x else otherwise


def _lines(given: SimpleNamespace, batches: int, blocks: Array) -> Array:
    """By sequence, the cache's lines for these blocks."""
    if given.cacheIndices and given.cacheIndices.rank == 2:
        return gather(stored(given.cacheIndices), 1, blocks).to(DType.INT64).stored()
    return _column(given.cacheIndices, iota((batches, 1), 0)).stored()


def _updates(given: SimpleNamespace, lengths: Array, known: Array, computed: Array, count: int) -> list[Array]:
    """By sequence, for each row that the cache may get: its line, its slot there, its token, and whether it does."""
    batches, room, size = lengths.shape[0], given.convStates.shape[1], given.blockSize
    slots, last = iota((1, room), 1), _column(given.blockIdxLastScheduledToken, lengths * 0)
    places = lengths - room + slots
    parts = [(_lines(given, batches, last), slots, places, (places + known >= 0) & (lengths > 0))]
    if given.cacheIndices and given.cacheIndices.rank == 2:
        row = iota((1, min(given.cacheIndices.shape[1], count // size + 1) * _PAST), 1)
        behind = row / _PAST  # counts the completed blocks from the last
        tap, block = row - behind * _PAST, last - 1 - behind
        end = ((computed + lengths - 1) / size - behind) * size - computed
        is_due = block >= _column(given.blockIdxFirstScheduledToken, last)
        parts.append((_lines(given, batches, block), tap + (room - _PAST), end + tap - _PAST, is_due))
    whole = [[x.broadcast_to((batches, part[1].shape[1])) for x in part] for part in parts]
    return [concatenate(fields, 1).stored() for fields in zip(*whole, strict=True)]


_REST = f"""Tensor weight, inout Tensor convStates, Tensor? queryStartLoc, Tensor? cacheIndices,
    Tensor? initialStateMode, Tensor? bias, {", ".join(f"Tensor? {name}" for name in _BY_SEQUENCE)},
    int64_t activationMode = 0, int64_t padSlotId = -1, int64_t runMode = 0, int64_t maxQueryLen = -1,
    int64_t residualConnection = 0, int64_t blockSize = 128, int64_t convMode = 0"""
named.declare(
    f"FusedCausalConv1d(Tensor x, {_REST}, out Tensor y)",
    "fused_causal_conv1d",
    {"x weight convStates y": _VALUES},
    _convolve,
    lambda given: [(given.x.dtype, given.x.shape)],
)
named.declare(
    f"InplaceFusedCausalConv1d(inout Tensor x, {_REST})",
    "inplace_fused_causal_conv1d",
    {"x weight convStates": _VALUES},
    _convolve,
    lambda given: [],
    "FusedCausalConv1d, written back to `x`.",
    {"y": None},
)
