"""aclnnLSTM and aclnnGRU."""

from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import tanh, where
from aclnn.ir.structure import matmul
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, step_failed
from aclnn.ops.recurrent.cells import FLOATS, gates_of, lstm_gates, lstm_states, require_a2_or_a3
from aclnn.ops.recurrent.stack import (
    MOST_STEPS,
    History,
    Operands,
    Run,
    Stack,
    active_rows,
    by_step,
    kept_lists,
    report_dropout,
    sequence_shape,
)
from aclnn.ops.terms import ByChip, Family
from aclnn.ops.unary.real_math import sigmoid

_OPTIONS = "bool hasBias = true, int64_t numLayers = 1, double dropout = 0, bool train = false"
_NOTES = f"""

`params` has, for each layer and direction, the input's weight, the hidden state's weight and, with `hasBias`,
their biases, all as in PyTorch. A null `hx` is zeros. With `train`, each list of outputs gets a tensor for each layer
and direction, with time first; without, the lists are ignored. A card ignores `dropout`, which `aclnn check` reports.
More than {MOST_STEPS:,} steps in all layers and directions together are not implemented. """


def _lists(names: str) -> str:
    return ", ".join(f"out TensorList? {name}Out" for name in names.split())


def through_lstm(run: Run) -> History:
    hidden, cell = run.states
    steps = []
    for step in range(run.inputs.shape[0]):
        sums = (run.inputs.sliced(0, step, step + 1) + matmul(hidden, run.weight) + run.bias).stored()
        states = lstm_states(lstm_gates(sums), cell)
        if run.is_active is not None:
            is_active = run.is_active.sliced(0, step, step + 1)
            states = where(is_active, states[0], hidden), where(is_active, states[1], cell)
        hidden, cell = (state.stored() for state in states)
        steps.append((hidden, cell, sums))
    hiddens, cells, sums = map(by_step, zip(*steps, strict=True))
    admit, keep, update, show = lstm_gates(sums)
    output = hiddens if run.is_active is None else where(run.is_active, hiddens, 0)
    return History(output, [hiddens, cells], [admit, update, keep, show, hiddens, cells, tanh(cells)])


def _lstm_results(x: Operand, params: Operands, first: object, sizes: Operand | None, *options: Any) -> Results:
    has_bias, layers, _, is_training, is_two_way, is_batch_first = options
    stack = Stack(4, params, has_bias, layers, 1 + is_two_way, is_batch_first and not sizes)
    return stack.results(x.dtype, sequence_shape(x, sizes), 2, 7, is_training)


@operator(
    f"""LSTM(Tensor input, TensorList params, TensorList? hx, Tensor? batchSizes, {_OPTIONS},
    bool bidirectional = false, bool batchFirst = false, out Tensor output, out Tensor hy, out Tensor cy,
    {_lists("i j f o h c tanhC")})""",
    "nn/lstm",
    {"input params hx output hy cy": FLOATS, "batchSizes": ByChip("INT64")},
    results=_lstm_results,
    step=None,
    doc=f"""Layers of long short-term memory. `hx` has the first hidden state and cell state.{_NOTES}With `batchSizes`,
`input` is a matrix with the whole batch for each step, padding included, and `batchFirst` is ignored. The 310B has no
kernel.""",
)
def lstm(
    call: Composer, x: Operand, params: Operands, first: Operands | None, sizes: Operand | None, *rest: Any
) -> None:
    has_bias, layers, dropout, is_training, is_two_way, is_batch_first = rest[:6]
    outs, kept = rest[6:9], kept_lists(is_training, rest[9:])
    if first is not None and len(first) != 2 and (first or sizes):
        raise invalid(f"hx has {len(first)} tensors, but must have 2")
    if sizes and x.is_empty and layers > 0:
        return
    stack = Stack(4, params, has_bias, layers, 1 + is_two_way, is_batch_first and not sizes)
    sequence, first = sequence_shape(x, sizes), first or ()
    stack.check(call, x, sequence, outs[0], [*first, *outs[1:]], kept)
    if sizes:
        checks.require_supported(call, ByChip("INT64"), sizes)
    elif call.chip.is_950:
        checks.require_plain_format(x, *params, *first, *outs, *(each for listed in kept for each in listed))
    if x.is_empty or outs[0].is_empty:
        return
    if call.chip.family is Family.ASCEND310B:
        raise step_failed(f"{call.chip.name} has no kernel for this operator")
    report_dropout(call, dropout, is_training, layers)
    is_active = active_rows(call, sizes, sequence[1])
    step = Step("DynamicRNN", Core.AICORE)
    stack.write(call, step, through_lstm, call.read(x).reshape(sequence), first, is_active, outs, kept)


def _gru_gates(inputs: Array, products: Array) -> list[Array]:
    """The reset, update and new gates, and the hidden state's part of the last."""
    given, own = gates_of(inputs, 3), gates_of(products, 3)
    reset = sigmoid(given[0] + own[0])
    return [reset, sigmoid(given[1] + own[1]), tanh(given[2] + reset * own[2]), own[2]]


def _through_gru(run: Run) -> History:
    (hidden,) = run.states
    steps = []
    for step in range(run.inputs.shape[0]):
        products = (matmul(hidden, run.weight) + run.bias).stored()
        _, keep, new, _ = _gru_gates(run.inputs.sliced(0, step, step + 1), products)
        hidden = ((1 - keep) * new + keep * hidden).stored()
        steps.append((hidden, products))
    hiddens, products = map(by_step, zip(*steps, strict=True))
    return History(hiddens, [hiddens], [*_gru_gates(run.inputs, products), hiddens])


def _gru_results(x: Operand, params: Operands, first: object, sizes: object, *options: Any) -> Results:
    has_bias, layers, _, is_training, is_two_way, is_batch_first = options
    stack = Stack(3, params, has_bias, layers, 1 + is_two_way, is_batch_first)
    return stack.results(x.dtype, sequence_shape(x, None), 1, 5, is_training)


@operator(
    f"""GRU(Tensor input, TensorList params, Tensor? hx, Tensor? batchSizes, {_OPTIONS}, bool bidirection = false,
    bool batchFirst = false, out Tensor output, out Tensor hy, {_lists("r z n hn h")})""",
    "nn/gru",
    {"input params hx output hy": FLOATS},
    results=_gru_results,
    step=None,
    doc=f"Layers of gated recurrent units.{_NOTES}`batchSizes` must be null. Only A2 and A3 have a kernel.",
)
def gru(
    call: Composer, x: Operand, params: Operands, hidden: Operand | None, sizes: Operand | None, *rest: Any
) -> None:
    has_bias, layers, dropout, is_training, is_two_way, is_batch_first = rest[:6]
    if sizes:
        raise invalid("batchSizes must be null, as CANN takes no packed sequences")
    outs, kept, first = rest[6:8], kept_lists(is_training, rest[8:]), [hidden] if hidden else []
    stack = Stack(3, params, has_bias, layers, 1 + is_two_way, is_batch_first)
    stack.check(call, x, sequence_shape(x, None), outs[0], [*first, outs[1]], kept)
    if x.is_empty or outs[0].is_empty:
        return
    require_a2_or_a3(call)
    report_dropout(call, dropout, is_training, layers)
    stack.write(call, Step("Gru", Core.AICORE), _through_gru, call.read(x), first, None, outs, kept)
