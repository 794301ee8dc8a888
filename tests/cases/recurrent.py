"""Recurrent cells and layers."""

import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, A950, B310
from tables import Case, Refused, T, accepted, table

FLOATS = "FLOAT FLOAT16"
ON_A2_AND_A3 = accepted("", from_a2=FLOATS, not_on_950=FLOATS)


def activations(sums):
    i, f, g, o = sums.chunk(4, -1)
    return i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()


def lstm_cell(x, hidden, cell, bias=None, hidden_bias=None):
    sums = x + hidden + (0 if bias is None else bias + hidden_bias)
    size = cell.shape[1]
    unit, zeros = torch.eye(4 * size).double(), torch.zeros(4 * size, size).double()
    return *torch.lstm_cell(sums, (cell, cell), unit, zeros), torch.cat(activations(sums), 1)


table(
    "ThnnFusedLstmCell",
    lstm_cell,
    ON_A2_AND_A3,
    [
        (T(3, 20), T(3, 20), T(3, 5), T(20), T(20)),
        Case(T(2, 4, low=-200, high=200), T(2, 4), T(2, 1), dtypes="FLOAT"),
        Case(T(0, 8), T(0, 8), T(0, 2), dtypes="FLOAT"),
    ],
    [
        Refused(T(3, 8), T(3, 8), T(3, 2), T(8), status=NULL, match="the other bias is null"),
        Refused(T(8), T(8), T(2), match="must have 2 axes"),
        Refused(T(3, 8), T(3, 8), T(3, 3), match=r"must have shape \[3, 12\]"),
        Refused(T(3, 8), T(3, 8), T(3, 2), status=STEP_FAILED, match="no kernel"),
    ],
)


def lstm_cell_gradients(hidden_grad, cell_grad, cell, next_cell, storage, has_bias):
    i, f, g, o = storage.chunk(4, 1)
    sums, cell = torch.cat([i.logit(), f.logit(), g.atanh(), o.logit()], 1).requires_grad_(), cell.requires_grad_()
    i, f, g, o = activations(sums)
    made = f * cell + i * g
    made = made + (next_cell - made).detach()
    by_sums, by_cell = torch.autograd.grad([o * made.tanh(), made], [sums, cell], [hidden_grad, cell_grad])
    return by_sums, by_cell, by_sums.sum(0) if has_bias else None


table(
    "ThnnFusedLstmCellBackward",
    lstm_cell_gradients,
    ON_A2_AND_A3,
    [
        (*[T(3, 5)] * 4, T(3, 20, low=0.1, high=0.9), True),
        Case(*[T(2, 1)] * 4, T(2, 4, low=0.1, high=0.9), False, dtypes="FLOAT"),
    ],
    [
        Refused(*[T(2)] * 4, T(8), match="must have 2 axes"),
        Refused(*[T(3, 2)] * 4, T(3, 6), match="storage has shape"),
        Refused(*[T(3, 2)] * 4, T(3, 8, format="NC"), match="storage has format"),
        Refused(*[T(0, 2)] * 4, T(0, 8), match="must not be empty"),
        Refused(None, *[T(3, 2)] * 3, T(3, 8), out=[T(3, 8), T(3, 2), T(8)], status=NULL, match="is null"),
    ],
)


def params(gates, columns, size, has_bias=True, layers=1, directions=1):
    shapes = []
    for run in range(layers * directions):
        shapes += [(columns if run < directions else directions * size,), (size,), *[()] * 2 * has_bias]
    return [T(gates * size, *shape, low=-0.5, high=0.5) for shape in shapes]


def kept(through, x, weights, states, has_bias, layers, is_two_way, is_batch_first):
    """Each list of outputs, from what `through` yields at each step of one run."""
    x, directions, count, runs = x.transpose(0, 1) if is_batch_first else x, 1 + is_two_way, 2 + 2 * has_bias, []
    for run in range(layers * directions):
        turned = (lambda values: values.flip(0)) if run % directions else (lambda values: values)
        own = [*weights[run * count : (run + 1) * count], 0, 0][:4]
        steps = through(turned(x), *own, *(state[run] for state in states))
        runs.append([turned(torch.stack(each)) for each in zip(*steps, strict=True)])
        if (run + 1) % directions == 0:
            x = torch.cat([each[4] for each in runs[-directions:]], 2)
    return [list(each) for each in zip(*runs, strict=True)]


def through_lstm(x, weight, hidden_weight, bias, hidden_bias, hidden, cell):
    for row in x:
        i, f, g, o = activations(row @ weight.T + hidden @ hidden_weight.T + bias + hidden_bias)
        cell = f * cell + i * g
        hidden = o * cell.tanh()
        yield i, g, f, o, hidden, cell, cell.tanh()


def through_gru(x, weight, hidden_weight, bias, hidden_bias, hidden):
    for row in x:
        given, own = (row @ weight.T + bias).chunk(3, 1), (hidden @ hidden_weight.T + hidden_bias).chunk(3, 1)
        r, z = (given[0] + own[0]).sigmoid(), (given[1] + own[1]).sigmoid()
        n = (given[2] + r * own[2]).tanh()
        hidden = torch.lerp(n, hidden, z)
        yield r, z, n, own[2], hidden


def zeros(x, weights, layers, is_two_way, is_batch_first):
    return x.new_zeros(layers * (1 + is_two_way), x.shape[1 - is_batch_first], weights[1].shape[1])


def lstm(x, weights, states, sizes, has_bias, layers, dropout, is_training, is_two_way, is_batch_first):
    options = has_bias, layers, 0.0, False, is_two_way
    if sizes is not None:
        padded = x.unflatten(0, (len(sizes), -1))
        is_active = torch.arange(padded.shape[1]) < sizes[:, None]
        rows, *last = torch.lstm(padded[is_active], sizes, states, weights, *options)
        output = rows.new_zeros(*is_active.shape, rows.shape[1]).index_put((is_active,), rows)
        return output, *last, *[None] * 7
    states = states or [zeros(x, weights, layers, is_two_way, is_batch_first)] * 2
    lists = kept(through_lstm, x, weights, states, has_bias, layers, is_two_way, is_batch_first)
    return *torch.lstm(x, states, weights, *options, is_batch_first), *(lists if is_training else [None] * 7)


def gru(x, weights, hidden, sizes, has_bias, layers, dropout, is_training, is_two_way, is_batch_first):
    hidden = zeros(x, weights, layers, is_two_way, is_batch_first) if hidden is None else hidden
    lists = kept(through_gru, x, weights, [hidden], has_bias, layers, is_two_way, is_batch_first)
    results = torch.gru(x, hidden, weights, has_bias, layers, 0.0, False, is_two_way, is_batch_first)
    return *results, *(lists if is_training else [None] * 5)


def layer_cases(gates, states, lists):
    deep, unused = params(gates, 3, 4, False, 2, 2), " -" * lists
    outputs = "FLOAT FLOAT" + " FLOAT" * (gates == 4)
    return [
        (T(3, 2, 3), params(gates, 3, 4), states(T(1, 2, 4)), None, True, 1, 0, True, False, False),
        Case(T(2, 3, 3), deep, states(T(4, 2, 4)), None, False, 2, 0.5, True, True, True, dtypes="FLOAT"),
        Case(
            T(1, 2, 3),
            params(gates, 3, 4),
            None,
            None,
            True,
            1,
            0,
            False,
            False,
            False,
            dtypes="FLOAT",
            out=outputs + unused,
        ),
    ]


def layer_refusals(gates, states, lists):
    x, weights, outputs = T(3, 2, 3), params(gates, 3, 4), [T(3, 2, 4), *[T(1, 2, 4)] * (gates - 2)]
    training = x, weights, None, None, True, 1, 0, True
    return [
        Refused(x, weights[:2], match="params has 2 tensors, but numLayers is 1, which needs 4"),
        Refused(x, [*weights[:3], None], out=outputs + [None] * lists, match="has a null in it"),
        Refused(T(3, 3), weights, match="must have 3 axes"),
        Refused(x, [T(), *weights[1:]], match="must have 2 axes"),
        Refused(x, params(gates, 5, 4), match=r"params\[0\] has shape"),
        Refused(x, weights, states(T(2, 2, 4)), match=r"must have shape \[1, 2, 4\]"),
        Refused(*training, out=outputs + [None] * lists, status=NULL, match="a list of outputs is null"),
        Refused(*training, out=outputs + [[T(3, 2, 4)] * 2] * lists, match="has 2 tensors, but must have 1"),
        Refused(x, weights, chip=B310, status=STEP_FAILED, match="no kernel"),
        Refused(T(16385, 2, 3), weights, chip=A2, status=UNSUPPORTED, match="more than 16,384 steps"),
    ]


SIZES = T(values=[3, 2, 1], dtype="INT64")
PACKED = T(9, 3), params(4, 3, 4, directions=2), [T(2, 3, 4)] * 2, SIZES, True, 1, 0, False, True, True
table(
    "LSTM",
    lstm,
    accepted("", from_a2=FLOATS),
    [*layer_cases(4, lambda state: [state] * 2, 7), Case(*PACKED, dtypes="FLOAT", out="FLOAT " * 3 + "- " * 7)],
    [
        *layer_refusals(4, lambda state: [state] * 2, 7),
        Refused(T(3, 2, 3), params(4, 3, 4), [T(1, 2, 4)], match="hx has 1 tensors"),
        Refused(T(6, 3), params(4, 3, 4), None, T(3, 1, dtype="INT64"), match="must have 1 axes"),
        Refused(T(6, 3), params(4, 3, 4), None, T(3, dtype="INT32"), match="batchSizes is DT_INT32"),
        Refused(T(6, 3), params(4, 3, 4), None, SIZES, status=UNSUPPORTED, match="hx is null"),
        Refused(T(6, 3), [None], None, SIZES, out=[T()] * 3 + [None] * 7, status=NULL, match="has a null in it"),
        Refused(T(6, 3), params(4, 3, 4), [], SIZES, match="hx has 0 tensors"),
        Refused(T(7, 3), params(4, 3, 4), None, SIZES, match="input has 7 rows"),
        Refused(T(3, 2, 3, format="FRACTAL_NZ"), params(4, 3, 4), chip=A950, match="must have a plain one"),
    ],
)
table(
    "GRU",
    gru,
    ON_A2_AND_A3,
    layer_cases(3, lambda state: state, 5),
    [
        *layer_refusals(3, lambda state: state, 5),
        Refused(T(6, 3), params(3, 3, 4), None, SIZES, match="must be null"),
        Refused(T(2, 2, 3), params(3, 3, 0), T(1, 2, 0), chip=A2, status=STEP_FAILED, match="hidden size is 0"),
    ],
)
