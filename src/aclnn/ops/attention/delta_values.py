"""The gated delta rule: `S = decay * S; S += outer(beta * (v - S @ k), k); out = S @ q`, token by token.

Neither form steps through the tokens. Both solve for each token's correction, `beta * (v - S @ k)`, from which the
states and the results are plain products. Arrays have the axes (token, key head, value head of that group, ...).
"""

from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp, iota, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, matmul, take
from aclnn.ops.attention.sequences import Sequences, Tokens, with_rank
from aclnn.ops.terms import DType

_CHUNK, _SHORT_CHUNK = 64, 16


class Steps(NamedTuple):
    """In FLOAT, with four axes. The decay is `exp(gate)`, which may differ along the key."""

    query: Array
    key: Array
    value: Array
    beta: Array
    gate: Array


def _turned(x: Array) -> Array:
    return x.moved(-1, -2)


def recurrent(steps: Steps, tokens: Tokens, first: Array, longest: int) -> tuple[Array, Array]:
    """Each token's result and state, from the `first` state of its sequence and the window of tokens since then."""
    count = steps.key.shape[0]
    lags = iota((1, longest + 1), 1)
    places, positions = iota((count, 1), 0) - lags, tokens.positions.unsqueezed(1)

    def window(x: Array, places: Array, counts: Array) -> Array:
        """The lag is the last axis but one."""
        return where(with_rank(counts, 5), take(x, 0, places), 0).moved(1, -2).stored()

    decays = exp(window(steps.gate, places + 1, (lags > 0) & (lags <= positions + 1)).scan(Op.ADD, -2)).stored()
    places, is_own = (x.sliced(1, 0, longest) for x in (places, lags <= positions))
    keys = (window(steps.key, places, is_own) * decays.sliced(-2, 0, longest)).stored()
    whole = decays.sliced(-2, longest, None)
    probes = concatenate([steps.key.unsqueezed(-2), steps.query.unsqueezed(-2)], -2).stored()
    recalled, overlaps = (matmul(x, _turned(y)).stored() for x, y in ((probes * whole, first), (probes, keys)))
    residue = steps.value - recalled.sliced(-2, 0, 1).squeezed(-2)
    corrections = (steps.beta * residue).stored()
    for _ in range(longest - 1):  # each round settles one more token of every sequence
        earlier = window(corrections, places.sliced(1, 1, None), is_own.sliced(1, 1, None))
        known = matmul(overlaps.sliced(-2, 0, 1).sliced(-1, 1, None), earlier).squeezed(-2)
        corrections = (steps.beta * (residue - known)).stored()
    recent = window(corrections, places, is_own)
    results = (recalled.sliced(-2, 1, 2) + matmul(overlaps.sliced(-2, 1, 2), recent)).squeezed(-2)
    updates = (_turned(recent.sliced(-2, lag, lag + 1)) * keys.sliced(-2, lag, lag + 1) for lag in range(longest))
    return where(with_rank(tokens.is_real, 4), results, 0), sum(updates, first * whole)


class Chunks:
    """Each sequence is cut into chunks of one size, so their count has a bound that holds for any lengths."""

    def __init__(self, sequences: Sequences, count: int) -> None:
        batches = sequences.lengths.size
        self._size = size = _CHUNK if count > _SHORT_CHUNK * batches else _SHORT_CHUNK
        self._own = Sequences.of_lengths((sequences.lengths + (size - 1)) / size)
        self._chunks = chunks = self._own.tokens(min((count + batches * (size - 1)) // size, count))
        positions = chunks.positions.unsqueezed(1) * size + iota((1, size), 1)
        self._places = (chunks.of_owners(sequences.starts).unsqueezed(1) + positions).stored()
        self._is_real = (positions < chunks.of_owners(sequences.lengths).unsqueezed(1)).stored()
        self._tokens = sequences.tokens(count)

    def run(self, steps: Steps, initial: Array) -> tuple[Array, Array]:
        """Each token's result, and each sequence's last state."""
        query, key, value, beta, gate = map(self._cut, steps)
        row, column = iota((self._size, 1), 0), iota((1, self._size), 1)
        gates = gate.scan(Op.ADD, -2).stored()
        since_start, last = exp(gates).stored(), gates.sliced(-2, -1, None)
        decays = where(column <= row, exp(gates - _turned(gates)), 0).stored()
        solver = _inverse((matmul(key, _turned(key)).stored() * beta * decays).stored())
        # A token's correction is `fresh - erased @ S.T`, for the state S that its chunk starts with.
        fresh, erased = (matmul(solver, (x * beta).stored()).stored() for x in (value, key * since_start))
        kept = (key * exp(last - gates).stored()).stored()
        is_diagonal = iota((key.shape[-1], 1), 0).equals(iota((1, key.shape[-1]), 1))
        carried = (where(is_diagonal, since_start.sliced(-2, -1, None), 0) - matmul(_turned(erased), kept)).stored()
        is_first, first = with_rank(self._chunks.positions.equals(0), 5).stored(), self._chunks.of_owners(initial)
        added = matmul(_turned(fresh), kept).stored()
        after = _states(carried, where(is_first, matmul(first.stored(), carried) + added, added).stored(), is_first)
        before = _turned(where(is_first, first, take(after, 0, iota(after.shape[:1], 0) - 1)).stored())
        corrections = (fresh - matmul(erased, before)).stored()
        within = matmul((matmul(query, _turned(key)).stored() * decays).stored(), corrections).stored()
        results = (matmul(query, before).stored() * since_start + within).moved(-2, 1).stored()
        ends = take(after, 0, self._own.starts + self._own.lengths - 1)
        return self._joined(results), where(with_rank(self._own.lengths > 0, 5), ends, initial)

    def _cut(self, x: Array) -> Array:
        return where(with_rank(self._is_real, 5), take(x, 0, self._places), 0).moved(1, -2).stored()

    def _joined(self, x: Array) -> Array:
        places = self._tokens.of_owners(self._own.starts) * self._size + self._tokens.positions
        rows = take(x.reshape((x.shape[0] * self._size, *x.shape[2:])), 0, places.stored())
        return where(with_rank(self._tokens.is_real, 4), rows, 0)


def _inverse(x: Array) -> Array:
    """Of the matrices with ones on the diagonal and `x` below it. Blocks of the diagonal double in size."""
    size = x.shape[-1]
    row, column = iota((size, 1), 0), iota((1, size), 1)

    def joining(level: int) -> Array:
        return where(((row ^ column) >> level).equals(1) & (column < row), x, 0)

    inverse = (where(row.equals(column), full((), 1, DType.FLOAT), 0) - joining(0)).stored()
    for level in range(1, size.bit_length() - 1):
        inverse = (inverse - matmul(matmul(inverse, joining(level).stored()).stored(), inverse)).stored()
    return inverse


def _states(carried: Array, added: Array, is_first: Array) -> Array:
    """`S[i] = S[i - 1] @ carried[i] + added[i]`, or `added[i]` alone for a first one. Pairs halve the problem."""
    count = added.shape[0]
    if count == 1:
        return added

    def following(states: Array, start: int) -> Array:
        factor, term, is_new = (x.sliced(0, start, None, 2) for x in (carried, added, is_first))
        return where(is_new, term, matmul(states.sliced(0, 0, term.shape[0]), factor) + term).stored()

    (left, right), firsts = ([x.sliced(0, n, count // 2 * 2, 2) for n in (0, 1)] for x in (carried, is_first))
    pairs = matmul(left, right).stored(), following(added.sliced(0, 0, None, 2), 1), (firsts[0] | firsts[1]).stored()
    odd = _states(*pairs)
    even = following(odd, 2) if count > 2 else odd
    place = iota((count,), 0)
    later = where(with_rank((place & 1).equals(1), 5), take(odd, 0, place >> 1), take(even, 0, (place >> 1) - 1))
    return where(with_rank(place.equals(0), 5), added.sliced(0, 0, 1), later).stored()
