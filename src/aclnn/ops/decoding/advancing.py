"""aclnnAdvanceStep: from one step's tokens to the next step's inputs."""

from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, minimum, where
from aclnn.ir.structure import concatenate, gather, take
from aclnn.ops import Composer, Operand, checks, invalid, operator
from aclnn.ops.cache.updating import Kernel, report_strides, stored
from aclnn.ops.failures import unchecked
from aclnn.ops.indexing.places import flat
from aclnn.ops.norm.common import require_size
from aclnn.ops.reduction.extremes import first_place
from aclnn.ops.terms import ByChip, DType

_NUMBERS = ByChip("", from_a2="INT64")
_TENSORS = (
    "inout const Tensor inputTokens, Tensor sampledTokenIds, inout const Tensor inputPositions, "
    "inout const Tensor seqLens, inout const Tensor slotMapping, Tensor blockTables"
)
_SIZES = "int64_t numSeqs, int64_t numQueries, int64_t blockSize"
_MOST_SEQUENCES = 199_999_999


class _Inputs(NamedTuple):
    tokens: Operand
    positions: Operand
    lengths: Operand
    slots: Operand


@operator(
    f"AdvanceStepV2({_TENSORS}, Tensor? specToken, Tensor? acceptedNum, {_SIZES})",
    "nn/advance_step_v2",
    _NUMBERS,
    step=None,
)
def advance_step_v2(
    call: Composer,
    tokens: Operand,
    sampled: Operand,
    positions: Operand,
    lengths: Operand,
    slots: Operand,
    tables: Operand,
    drafts: Operand | None,
    accepted: Operand | None,
    sequences: int,
    queries: int,
    block_size: int,
) -> None:
    """AdvanceStep for speculative decoding, where a sequence has one token and then its row of `specToken`.

    That token is the last of its row of `sampledTokenIds` before any -1. Each position grows by `acceptedNum + 1`, its
    length is one more, and its slot follows from the sequence's row of `blockTables`, whose last block stands for any
    beyond. Unless both `specToken` and `acceptedNum` have elements, this is AdvanceStep.
    """
    inputs = _Inputs(tokens, positions, lengths, slots)
    given = [*inputs, sampled, tables, *filter(None, (drafts, accepted))]
    checks.require_kernel(call, _NUMBERS, "an A2 or later")
    checks.require_supported(call, _NUMBERS, *given)
    drafts, accepted = (x if x and not x.is_empty else None for x in (drafts, accepted))
    with checks.during_tiling():
        if min(sequences, queries, block_size) < 1:
            raise invalid(
                f"numSeqs, numQueries and blockSize are {sequences}, {queries} and {block_size}, not all positive"
            )
        shapes = [(drafts, (sequences, *(drafts.shape[-1:] if drafts else ()))), (accepted, (sequences,))]
        if drafts and accepted:
            width = 1 + drafts.size // sequences
            shapes += [(x, (sequences * width,)) for x in inputs]
            shapes += [(sampled, (sequences, width)), (tables, (sequences, *(tables.shape[-1:] or (1,))))]
        elif not queries < sequences <= _MOST_SEQUENCES:
            raise invalid(f"numSeqs is {sequences}, but must exceed numQueries, {queries}, and not {_MOST_SEQUENCES}")
        else:
            shapes += [(x, (sequences, *x.shape[1:])) for x in (*inputs, tables)]
            shapes += [(sampled, (queries, 1, *sampled.shape[2:]))]
        for x, shape in shapes:
            if x:
                checks.require_shape(x, shape)
    kernel = Kernel(call, "AdvanceStep", *given, in_view=given)
    report_strides(call, *given)
    if drafts and accepted:
        results = _speculated(inputs, stored(sampled), stored(tables), stored(drafts), stored(accepted), block_size)
    else:
        with unchecked():
            for x in (*inputs, sampled):
                require_size(x.shape[0], x)
        results = _advanced(call, inputs, flat(stored(sampled)), stored(tables), block_size)
    for x, values in zip(inputs, results, strict=True):
        kernel.write(x, stored(x).reshape(values.shape), values)


@operator(f"AdvanceStep({_TENSORS}, {_SIZES})", "nn/advance_step", _NUMBERS, step=None)
def advance_step(call: Composer, *arguments: object) -> None:
    """Gives each of the first `numQueries` sequences its sampled token, its old length as its position, and a slot.

    Its length grows by 1. The kernel is followed, which differs from vLLM's. Sequence `i` takes its block from the
    first row of `blockTables`, and adds `i` times the length of a row. No more sequences advance than the chip has
    vector cores. Of the others, the first gets the token 0, the position 0 and the slot -1, and so on in steps of that
    number.
    """
    advance_step_v2.compose(call, *arguments[:6], None, None, *arguments[6:])


def _slots(blocks: Array, positions: Array, block_size: int) -> Array:
    return (blocks - positions / block_size) * block_size + positions


def _speculated(
    inputs: _Inputs, sampled: Array, tables: Array, drafts: Array, accepted: Array, block_size: int
) -> list[Array]:
    positions = (stored(inputs.positions).reshape(sampled.shape) + accepted.unsqueezed(1) + 1).stored()
    end = first_place(sampled, minimum(sampled.min(1), -1), 1).stored()
    last = gather(sampled, 1, where(end > 0, end, sampled.shape[1]) - 1)
    slots = _slots(gather(tables, 1, positions / block_size), positions, block_size)
    return [concatenate([last, drafts], 1), positions, positions + 1, slots]


def _advanced(call: Composer, inputs: _Inputs, sampled: Array, tables: Array, block_size: int) -> list[Array]:
    tokens, positions, lengths, slots = (flat(stored(x)) for x in inputs)
    numbers, queries, cores = iota(tokens.shape, 0), sampled.size, call.chip.vector_cores
    if queries > cores:
        call.depart(f"numQueries is {queries}, but {call.chip.name} advances only {cores} sequences, one for each core")
    is_query, beyond = numbers < min(queries, cores), numbers - queries
    is_padded = (beyond >= 0) & beyond.equals(beyond / cores * cores)
    blocks = take(flat(tables), 0, lengths / block_size) + numbers * (tables.size // tokens.size)
    return [
        where(is_query, take(sampled, 0, numbers), where(is_padded, 0, tokens)),
        where(is_query, lengths, where(is_padded, 0, positions)),
        lengths + is_query.to(DType.INT64),
        where(is_query, _slots(blocks, lengths, block_size), where(is_padded, -1, slots)),
    ]
