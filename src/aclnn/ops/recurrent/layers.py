"""aclnnLSTM and aclnnGRU."""

from collections.abc import Sequence
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import tanh, where
from aclnn.ir.structure import matmul
from aclnn.ops import Composer, Operand, Results, Status, checks, invalid, operator, step_failed, undefined
from aclnn.ops.recurrent.cells import FLOATS, gates_of, lstm_gates, lstm_states, require_kernel
from aclnn.ops.recurrent.routes import record_forward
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
    require_members,
    sequence_shape,
    values_of,
)
from aclnn.ops.terms import ByChip, Chip
from aclnn.ops.unary.real_math import sigmoid

_OPTIONS = "bool hasBias = true, int64_t numLayers = 1, double dropout = 0, bool train = false"
_NOTES = f"""

`params` has, for each layer and direction, the input's weight, the hidden state's weight and, with `hasBias`,
their biases, all as in PyTorch. A null `hx` is zeros. With `train`, each list of outputs gets a tensor for each layer
and direction, with time first; without, the lists are ignored. A card ignores `dropout`, which `aclnn check` reports.
More than {MOST_STEPS:,} steps in all layers and directions together are not implemented. """


def _lists(names: str) -> str:
    return ", ".join(f"out sparse TensorList? {name}Out" for name in names.split())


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


def _require_two(first: Sequence[object] | None) -> None:
    if first is not None and len(first) != 2:
        raise invalid(f"hx has {len(first)} tensors, but must have 2")


def _check_packed_states(chip: Chip, x: object, params: Any, first: Any, sizes: object, *others: object) -> None:
    """These are counted before a null output is found."""
    if None not in (sizes, x, params) and None not in params:
        _require_two(first)


def _lstm_results(x: Operand, params: Operands, first: object, sizes: Operand | None, *options: Any) -> Results:
    has_bias, layers, _, is_training, is_two_way, is_batch_first = options
    stack = Stack(4, params, has_bias, layers, 1 + is_two_way, is_batch_first and not sizes)
    return stack.results(x.dtype, sequence_shape(x, sizes), 2, 7, is_training)


@operator(
    f"""LSTM(Tensor input, sparse TensorList params, sparse TensorList? hx, Tensor? batchSizes, {_OPTIONS},
    bool bidirectional = false, bool batchFirst = false, out Tensor output, out Tensor hy, out Tensor cy,
    {_lists("i j f o h c tanhC")})""",
    "nn/lstm",
    {"input params hx output hy cy": FLOATS, "batchSizes": ByChip("INT64")},
    results=_lstm_results,
    before_nulls=_check_packed_states,
    step=None,
    doc=f"""Layers of long short-term memory. `hx` has the first hidden state and cell state.{_NOTES}With `batchSizes`,
`input` is a matrix with the whole batch for each step, padding included, and `batchFirst` is ignored; `hx` is then
needed. Before A2, CANN's host code launches no kernel, though its manual lists the 310P and the 910.""",
)
def lstm(
    call: Composer, x: Operand, params: Operands, first: Operands | None, sizes: Operand | None, *rest: Any
) -> None:
    has_bias, layers, dropout, is_training, is_two_way, is_batch_first = rest[:6]
    outs, kept = rest[6:9], kept_lists(is_training, rest[9:])
    status = Status.ACLNN_ERR_PARAM_NULLPTR if sizes else Status.ACLNN_ERR_PARAM_INVALID
    require_members(params, first, *kept, status=status)
    _require_two(first or None)
    if sizes and x.is_empty and layers > 0:
        return
    stack = Stack(4, params, has_bias, layers, 1 + is_two_way, is_batch_first and not sizes)
    sequence, first = sequence_shape(x, sizes), first or ()
    stack.check(call, x, sequence, outs[0], [*first, *outs[1:]], kept)
    if sizes:
        checks.require_supported(call, ByChip("INT64"), sizes)
    elif call.chip.is_950:
        checks.require_plain_format(x, *params, *first, *outs, *(each for listed in kept for each in listed))
    if x.is_empty:
        return
    if sizes and not first:
        raise undefined("hx is null, but is read beside batchSizes")
    require_kernel(call, is_on_950=True)
    report_dropout(call, dropout, is_training, layers)
    made = record_forward(call, stack, x, sequence, first, sizes, is_training)
    if stack.size:
        values, is_active = values_of(call, x).reshape(sequence), active_rows(call, sizes, sequence[1])
        stack.write(call, made, through_lstm, values, first, is_active, outs, kept)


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


def _require_unpacked(chip: Chip, x: object, params: object, hidden: object, sizes: object, *others: object) -> None:
    if sizes is not None:
        raise invalid("batchSizes must be null, as CANN takes no packed sequences")


def _gru_results(x: Operand, params: Operands, first: object, sizes: object, *options: Any) -> Results:
    has_bias, layers, _, is_training, is_two_way, is_batch_first = options
    stack = Stack(3, params, has_bias, layers, 1 + is_two_way, is_batch_first)
    return stack.results(x.dtype, sequence_shape(x, None), 1, 5, is_training)


@operator(
    f"""GRU(Tensor input, sparse TensorList params, Tensor? hx, Tensor? batchSizes, {_OPTIONS},
    bool bidirection = false, bool batchFirst = false, out Tensor output, out Tensor hy, {_lists("r z n hn h")})""",
    "nn/gru",
    {"input params hx output hy": FLOATS},
    results=_gru_results,
    before_nulls=_require_unpacked,
    step=None,
    doc=f"Layers of gated recurrent units.{_NOTES}`batchSizes` must be null. Only A2 and A3 have a kernel.",
)
def gru(
    call: Composer, x: Operand, params: Operands, hidden: Operand | None, sizes: Operand | None, *rest: Any
) -> None:
    has_bias, layers, dropout, is_training, is_two_way, is_batch_first = rest[:6]
    outs, kept, first = rest[6:8], kept_lists(is_training, rest[8:]), [hidden] if hidden else []
    require_members(params, *kept)
    stack = Stack(3, params, has_bias, layers, 1 + is_two_way, is_batch_first)
    stack.check(call, x, sequence_shape(x, None), outs[0], [*first, outs[1]], kept)
    if x.is_empty:
        return
    if hidden and hidden.is_empty:
        raise step_failed(f"hx has shape {list(hidden.shape)}, but must be null where the hidden size is 0")
    require_kernel(call)
    report_dropout(call, dropout, is_training, layers)
    made = record_forward(call, stack, x, x.shape, first, None, is_training)
    if stack.size:
        stack.write(call, made, _through_gru, values_of(call, x), first, None, outs, kept)
