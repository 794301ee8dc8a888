"""Linear attention by the gated delta rule: RecurrentGatedDeltaRule and ChunkGatedDeltaRule."""

from types import SimpleNamespace

from aclnn.ir.array import Array, full
from aclnn.ir.composites.blocks import spans
from aclnn.ir.formulas import maximum, minimum
from aclnn.ir.structure import take
from aclnn.ir.subscripts import spots
from aclnn.ops import AclnnError, Composer, Core, Operand, Status, checks, kernel_refused, require_copyable, undefined
from aclnn.ops.attention import named
from aclnn.ops.attention.delta_values import Chunks, Steps, recurrent
from aclnn.ops.attention.sequences import Sequences
from aclnn.ops.cache.updating import Kernel, floats, stored
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import ByChip, DType

_BF16, _STATES, _INT32, _FLOAT = map(ByChip, ("BF16", "BF16 FLOAT", "INT32", "FLOAT"))
_LONGEST = 8  # of the recurrent form's sequences
_BLOCK_ROWS, _MOST_BLOCKS = 1 << 13, 8  # tokens times heads, in one part of the chunked form

_RECURRENT_TAKES = {
    "query key value beta out": _BF16,
    "stateRef": _STATES,
    "actualSeqLengths ssmStateIndices numAcceptedTokens": _INT32,
    "g gk": _FLOAT,
}
_CHUNKED_TAKES = {
    "query key value beta out": _BF16,
    "initialState finalState": _STATES,
    "actualSeqLengths": _INT32,
    "gOptional": _FLOAT,
}


def _check_sizes(call: Composer, given: SimpleNamespace, state: Operand, most_heads: int, longest_head: int) -> None:
    """What both tilings ask."""
    checks.require_kernel(call, named.BF16, named.FROM_A2)
    require_ranks((given.query, 3), (given.value, 3), (state, 4), (given.actualSeqLengths, 1))
    (count, key_heads, key_size), (_, heads, size) = given.query.shape, given.value.shape
    heads_range, size_range = range(1, most_heads + 1), range(1, longest_head + 1)
    sizes = {"Nk": (key_heads, heads_range), "Nv": (heads, heads_range), "Nv % Nk": (heads % max(key_heads, 1), [0])}
    named.require_choices(call, sizes | {"Dk": (key_size, size_range), "Dv": (size, size_range)})
    named.require_forms(
        (given.key, DType.BF16, given.query.shape),
        (given.value, DType.BF16, (count, heads, size)),
        (given.beta, DType.BF16, (count, heads)),
        (state, state.dtype, (state.shape[0], heads, size, key_size)),
    )


def _grouped(x: Array, given: SimpleNamespace) -> Array:
    key_heads = given.query.shape[1]
    return x.split(1, (key_heads, x.shape[1] // key_heads))


def _steps(given: SimpleNamespace, *by_key: Operand | None) -> Steps:
    gate = floats(given.g) if given.g else full(given.beta.shape, 0, DType.FLOAT)
    gate = sum((floats(x) for x in by_key if x), gate.unsqueezed(-1))
    query, beta = floats(given.query) * given.scaleValue, floats(given.beta).unsqueezed(-1)
    return Steps(*(_grouped(x, given) for x in (query, floats(given.key), floats(given.value), beta, gate)))


def _recurrent(call: Composer, given: SimpleNamespace) -> None:
    """Linear attention for a few new tokens of each sequence, by the gated delta rule.

    For each token, `S *= exp(g + gk)`, then `S += outer(beta * (value - S @ key), key)`, and the result is
    `S @ query * scaleValue`. S is stored at `stateRef[ssmStateIndices[token]]`. A sequence starts from the state of its
    last accepted token, or of its first. It needs an A2, an A3 or a 950.

    The run faults for a sequence of more than 8 tokens, or an index beyond the states. A token of no sequence gives
    zeros, and one with a negative index stores nothing.
    """
    state, lengths, indices = given.stateRef, given.actualSeqLengths, given.ssmStateIndices
    accepted = given.numAcceptedTokens
    named.require_listed(call, _RECURRENT_TAKES, given)
    with refusing_with(kernel_refused):
        _check_sizes(call, given, state, 256, 512)
        checks.require_rank(indices, 1)
    count, heads, _ = given.value.shape
    require_copyable(stored(given.value), given.out)
    with unchecked():
        gates = (given.g, DType.FLOAT, (count, heads)), (given.gk, DType.FLOAT, (count, heads, state.shape[3]))
        named.require_forms(*gates, (accepted, DType.INT32, lengths.shape))
    if indices.size < count or (count and (state.is_empty or lengths.is_empty)):
        raise undefined(
            f"{count} tokens have {indices.size} indices, {lengths.size} lengths and {state.shape[0]} states"
        )
    inputs = given.query, given.key, given.value, given.beta, lengths, indices, given.g, given.gk, accepted
    kernel = Kernel(call, "RecurrentGatedDeltaRule", *inputs, state)
    if not count:
        return
    call.check_indices(indices, state, 0, skips_negative=True, core=Core.AICORE)
    call.check_indices(lengths, _room(lengths), 0, skips_negative=True, core=Core.AICORE)
    sequences = Sequences.of_lengths(stored(lengths))
    tokens, sources = sequences.tokens(count), sequences.starts
    if accepted:
        sources += maximum(minimum(stored(accepted).to(DType.INT64), sequences.lengths) - 1, 0)
    first = take(stored(state), 0, take(stored(indices), 0, tokens.of_owners(sources)).stored()).stored()
    steps, first = _steps(given, given.gk), _grouped(first, given).to(DType.FLOAT)
    results, states = recurrent(steps, tokens, first, min(count, _LONGEST))
    call.write(given.out, results)
    places = spots(_grouped(stored(state), given), stored(indices).sliced(0, 0, count))
    kernel.put(state, places.only(tokens.is_real), states)


def _room(lengths: Operand) -> Operand:
    """What a length must lie within, for the check of indices."""
    return Operand("a sequence's room", lengths.spec._replace(shape=(_LONGEST + 1,)), lengths.slot)


def _chunked(call: Composer, given: SimpleNamespace) -> None:
    """Linear attention for whole sequences, by the gated delta rule.

    It is RecurrentGatedDeltaRule for any lengths, from each sequence's initial state to its final one. It needs an A2,
    an A3 or a 950, and only the 950 takes FLOAT states. Everything is computed in FLOAT, where a card keeps some
    intermediate results in BF16.
    """
    initial, final, lengths = given.initialState, given.finalState, given.actualSeqLengths
    named.require_listed(call, _CHUNKED_TAKES, given)
    if given.out.is_empty and final.is_empty:
        return
    if initial.rank != 4:
        reason = f"initialState has shape {list(initial.shape)}, but must have 4 axes"
        raise AclnnError(Status.ACLNN_ERR_INNER_CREATE_EXECUTOR, reason)
    with refusing_with(kernel_refused):
        _check_sizes(call, given, initial, 64, 128)
        count, heads, _ = given.value.shape
        named.require_choices(call, {"T": (count, named.POSITIVE), "B": (lengths.size, named.POSITIVE)})
        dtype = initial.dtype if call.chip.is_950 else DType.BF16
        states = [(x, dtype, (lengths.size, *initial.shape[1:])) for x in (initial, final)]
        named.require_forms(*states, (given.g, DType.FLOAT, (count, heads)), (given.out, DType.BF16, given.value.shape))
    Kernel(call, "ChunkGatedDeltaRule", given.query, given.key, given.value, given.beta, initial, lengths, given.g)
    made = [call.record_result(x.dtype, x.shape) for x in (given.out, final)]
    chunks, steps = Chunks(Sequences.of_lengths(stored(lengths)), count), _steps(given)
    for some in spans(given.query.shape[1], min(count * heads // _BLOCK_ROWS, _MOST_BLOCKS)):
        own = Steps(*(x.sliced(1, *some) for x in steps))
        results = chunks.run(own, _grouped(stored(initial), given).sliced(1, *some).to(DType.FLOAT))
        for out, values, held in zip((given.out, final), results, made, strict=True):
            call.write_part(out, _grouped(stored(out), given).sliced(1, *some), values, made=held)


named.declare(
    """RecurrentGatedDeltaRule(Tensor query, Tensor key, Tensor value, Tensor beta, inout Tensor stateRef,
    Tensor actualSeqLengths, Tensor ssmStateIndices, Tensor? g, Tensor? gk, Tensor? numAcceptedTokens,
    float scaleValue = 1.0, out Tensor out)""",
    "recurrent_gated_delta_rule",
    _RECURRENT_TAKES,
    _recurrent,
    lambda given: [(DType.BF16, given.value.shape)],
    null_status=Status.ACLNN_ERR_PARAM_INVALID,
)
named.declare(
    """ChunkGatedDeltaRule(Tensor query, Tensor key, Tensor value, Tensor beta, Tensor initialState,
    Tensor actualSeqLengths, Tensor? gOptional, float scaleValue = 1.0, out const Tensor out,
    out const Tensor finalState)""",
    "chunk_gated_delta_rule",
    _CHUNKED_TAKES,
    _chunked,
    lambda given: [(DType.BF16, given.value.shape), (given.initialState.dtype, given.initialState.shape)],
    null_status=Status.ACLNN_ERR_PARAM_INVALID,
)
