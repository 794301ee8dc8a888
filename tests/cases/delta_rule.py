"""Linear attention by the gated delta rule, against a loop over the tokens."""

import torch
from harness import UNSUPPORTED
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table

STEP_FAILED = 561103


def ints(*values):
    return T(values=list(values), dtype="INT32")


def step(state, query, key, value, beta, gate):
    """For all heads of one token."""
    query, key = (x.repeat_interleave(len(value) // len(x), 0)[:, :, None] for x in (query, key))
    state = state * gate.exp()[:, None, :]
    state = state + beta[:, None, None] * (value[:, :, None] - state @ key) * key.mT
    return state, (state @ query)[:, :, 0]


def recurrent(query, key, value, beta, states, lengths, indices, g=None, gk=None, counts=None, scale=1.0):
    gates = (torch.zeros_like(beta) if g is None else g)[:, :, None] + (0 if gk is None else gk)
    stored, out, start = states.clone(), torch.zeros_like(value), 0
    for number, length in enumerate(lengths.tolist()):
        for token in range(start, start + length):
            if token == start:
                state = states[indices[start + (0 if counts is None else counts[number] - 1)]]
            state, out[token] = step(state, query[token] * scale, key[token], value[token], beta[token], gates[token])
            if indices[token] >= 0:
                stored[indices[token]] = state
        start += length
    return stored, out


def chunked(query, key, value, beta, states, lengths, g=None, scale=1.0):
    gates = (torch.zeros_like(beta) if g is None else g)[:, :, None]
    final, out = states.clone(), torch.zeros_like(value)
    for token, own in enumerate(torch.arange(len(lengths)).repeat_interleave(lengths.long())):
        final[own], out[token] = step(
            final[own], query[token] * scale, key[token], value[token], beta[token], gates[token]
        )
    return out, final


def tokens(count, key_heads=2, heads=4, size=12):
    keys = T(count, key_heads, size, low=-0.4, high=0.4)
    return keys, keys, T(count, heads, 10), T(count, heads, low=0, high=1)


def states(count, dtype="BF16"):
    return T(count, 4, 10, 12, dtype=dtype)


def gates(*shape):
    return T(*shape, low=-0.3, high=0, dtype="FLOAT")


def refused(*arguments, status=STEP_FAILED, dtype="BF16", **options):
    return Refused(*arguments, status=status, dtype=dtype, **options)


ONE = ints(2), ints(0, 1)
table(
    "RecurrentGatedDeltaRule",
    recurrent,
    accepted("", from_a2="BF16"),
    [
        (*tokens(3), states(5), ints(1, 1, 1), ints(4, 0, 2), gates(3, 4), None, None, 0.5),
        Case(
            *(*tokens(13), states(14, "FLOAT"), ints(8, 0, 3), ints(13, 1, 2, 3, 4, 5, 6, 7, 9, 10, -1, 0, 0)),
            *(gates(13, 4), gates(13, 4, 12), ints(5, 1, 2)),
            dense=True,
        ),
        Case(*tokens(1), states(2), ints(1), ints(1), dense=True),
        Case(*tokens(0), states(2), ints(), ints(), dense=True),
    ],
    [
        refused(*tokens(2), states(2), *ONE, match="has no kernel", chip=P310),
        refused(*tokens(2), T(2, 4, 10), *ONE, match="must have 4 axes"),
        refused(*tokens(2, size=513), states(2), *ONE, match="Dk is 513; .* takes 1 to 512"),
        refused(*tokens(2, key_heads=3), states(2), *ONE, match="Nv % Nk is 1"),
        refused(*tokens(2, size=16), states(2), *ONE, match="stateRef has shape"),
        refused(*tokens(2), states(2), ints(2), ints([0, 1]), match="must have 1 axes"),
        refused(*tokens(2), states(2), *ONE, out=[T(2, 4, 9)], match="out has shape"),
        refused(*tokens(2), states(2), *ONE, gates(2, 3), status=UNSUPPORTED, match="g has shape"),
        refused(*tokens(2), states(2), ints(2), ints(0), status=UNSUPPORTED, match="2 tokens have 1 indices"),
        refused(*tokens(2), states(2), None, ints(0), status=161002, match="actualSeqLengths is null"),
    ],
)
table(
    "ChunkGatedDeltaRule",
    chunked,
    accepted("", from_a2="BF16"),
    [
        (*tokens(20), states(3), ints(17, 0, 2), None, 0.25),
        Case(*tokens(400), states(3, "FLOAT"), ints(64, 270, 65), gates(400, 4), chips=[A950], dense=True),
    ],
    [
        refused(*tokens(2), T(1, 4, 10), ints(2), status=561101, match="must have 4 axes"),
        refused(*tokens(2, size=129), states(1), ints(2), match="Dk is 129"),
        refused(*tokens(0), states(1), ints(0), match="T is 0"),
        refused(*tokens(2), states(1, "FLOAT"), ints(2), chip=A2, match="initialState is DT_FLOAT, but must be"),
        refused(*tokens(2), states(2), ints(2), match="initialState has shape"),
    ],
)
