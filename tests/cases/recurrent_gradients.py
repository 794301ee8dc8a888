"""The gradients of recurrent layers. The kept lists are those of a real run, which autograd then differentiates."""

import numpy as np
import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, P310
from tables import Case, Refused, T, accepted, table

from cases.recurrent import FLOATS, ON_A2_AND_A3, gru, kept, lstm, params, through_gru, through_lstm


def known(values):
    return T(values=values.numpy(), format="NCL" if values.ndim == 3 else "ND")


def through_active(sizes):
    """An LSTM whose ended sequences keep their states. It runs forward on each even call."""
    orders = iter([sizes, sizes[::-1]])

    def through(x, *others):
        *weights, hidden, cell = others
        for row, size in zip(x, next(orders), strict=True):
            (step,) = through_lstm(row[None], *weights, hidden, cell)
            hidden, cell = torch.cat([step[4][:size], hidden[size:]]), torch.cat([step[5][:size], cell[size:]])
            yield *step[:4], hidden, cell, cell.tanh()

    return through


def case(gates, shape, has_bias=True, layers=1, is_two_way=False, is_batch_first=False, sizes=None, nulls=(), **more):
    random = np.random.default_rng(gates)

    def drawn(*shape):
        return torch.from_numpy(random.integers(-16, 17, shape) / 32)

    x, weights = drawn(*shape), [drawn(*t.shape) for t in params(gates, shape[2], 4, has_bias, layers, 1 + is_two_way)]
    states = [drawn(layers * (1 + is_two_way), shape[1 - is_batch_first], 4) for _ in range(gates - 2)]
    through = through_active(sizes) if sizes else through_lstm if gates == 4 else through_gru
    lists = kept(through, x, weights, states, has_bias, layers, is_two_way, is_batch_first)
    grads = [drawn(*shape[:2], 4 * (1 + is_two_way)), *(drawn(*state.shape) for state in states)]
    x, grads[0] = (x.flatten(0, 1), grads[0].flatten(0, 1)) if sizes else (x, grads[0])

    def reference(*_):
        leaves = [each.clone().requires_grad_() for each in (x, *states, *weights)]
        first, own = leaves[1 : gates - 1], leaves[gates - 1 :]
        options = sizes and torch.tensor(sizes), has_bias, layers, 0, False, is_two_way, is_batch_first
        results = lstm(leaves[0], own, first, *options) if gates == 4 else gru(leaves[0], own, *first, *options)
        terms = [results[place].flatten() @ grad.flatten() for place, grad in enumerate(grads) if place not in nulls]
        found = torch.autograd.grad(sum(terms), leaves)
        return *found[: gates - 1], list(found[gates - 1 :])

    given = [None if place in nulls else known(grad) for place, grad in enumerate(grads)]
    given += [[*map(known, listed)] for listed in lists]
    given += [sizes and T(values=sizes, dtype="INT64"), has_bias, layers, *[0, True] * (gates == 4)]
    first, own = [*map(known, states)], [*map(known, weights)]
    leading = (first, own) if gates == 4 else (own, *first)
    out = [known(x), *first, own] if sizes else None
    return Case(known(x), *leading, *given, is_two_way, is_batch_first, reference=reference, out=out, **more)


def changed(base, changes, **options):
    return Refused(*(changes.get(place, each) for place, each in enumerate(base.arguments)), chip=A2, **options)


LSTM, GRU = case(4, (3, 2, 3)), case(3, (3, 2, 3))
LONG = {0: T(16385, 2, 3), 3: T(16385, 2, 4)} | {place: [T(16385, 2, 4)] for place in range(5, 10)}


def with_layers(layers):
    lists = {place: [T(3, 2, 4)] * layers for place in range(5, 10)}
    return lists | {1: params(3, 3, 4, layers=layers), 2: T(layers, 2, 4), 4: T(layers, 2, 4), 12: layers}


DEEP, NO_LAYERS, PACKED = with_layers(33), with_layers(0), case(4, (3, 3, 3), sizes=[3, 2, 1])
table(
    "LstmBackward",
    None,
    accepted("", from_a2=FLOATS),
    [
        LSTM,
        case(4, (2, 3, 3), False, 2, True, True, nulls=(1, 2), dtypes="FLOAT"),
        case(4, (1, 2, 3), nulls=(0,), dtypes="FLOAT"),
        case(4, (3, 3, 3), is_two_way=True, sizes=[3, 2, 1], dtypes="FLOAT"),
    ],
    [
        changed(LSTM, {1: LSTM.arguments[1][:1]}, status=NULL, match="hx has 1 tensors"),
        changed(LSTM, {15: 2}, status=NULL, match="must have 2 tensors, as numLayers is 2"),
        changed(LSTM, {2: [], **{place: [] for place in range(6, 13)}, 15: 0}, match="numLayers is 0"),
        changed(LSTM, {13: T(3, dtype="INT32")}, match="batchSizesOptional is DT_INT32"),
        changed(LSTM, {2: [None] * 4}, out=[*[T()] * 3, [T()] * 4], match="has a null in it"),
        changed(LSTM, {6: [T(3, 2)]}, match="must have 3 axes"),
        changed(LSTM, {3: T(3, 2, 5)}, match=r"dy has shape .* \[3, 2, 4\]"),
        changed(LSTM, {2: params(4, 5, 4)}, match=r"params\[0\] has shape"),
        changed(LSTM, {4: T(1, 2, 4)}, match="dh has format ND, but must have NCL"),
        changed(PACKED, {3: None}, out=PACKED.out, status=561101, match="dy, dh or dc is null"),
        Refused(*LSTM.arguments, chip=P310, status=STEP_FAILED, match="no kernel"),
    ],
)
table(
    "GRUBackward",
    None,
    ON_A2_AND_A3,
    [GRU, case(3, (2, 3, 3), False, 2, True, True, dtypes="FLOAT")],
    [
        changed(GRU, {3: T(3, 2, 4, format="NC")}, match="dy has format NC"),
        changed(GRU, {10: T(3, dtype="INT64")}, match="batchSizes must be null"),
        changed(GRU, {0: T(3, 2)}, match="must have 3 axes"),
        changed(GRU, {0: T(0, 2, 3)}, match="must not be empty"),
        changed(GRU, {4: T(2, 2, 4)}, match="dh has shape"),
        changed(GRU, LONG, status=UNSUPPORTED, match="more than 16,384 steps"),
        changed(GRU, {5: [None]}, out=[T(), T(), []], match="has a null in it"),
        changed(
            GRU, {}, out=[T(3, 2, 3), T(1, 2, 4), params(3, 5, 4)], status=STEP_FAILED, match=r"Out\[0\] has shape"
        ),
        changed(GRU, DEEP, status=STEP_FAILED, match="33 layers and directions"),
        changed(GRU, NO_LAYERS, status=STEP_FAILED, match="numLayers is 0"),
        changed(GRU, {11: False}, match="params must have 2 tensors"),
        changed(GRU, {1: params(3, 5, 4)}, status=STEP_FAILED, match=r"params\[0\] has shape"),
    ],
)
