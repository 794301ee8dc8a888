"""One step of an LSTM, after its products: aclnnThnnFusedLstmCell and its gradients."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import tanh
from aclnn.ir.structure import concatenate
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Status,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
)
from aclnn.ops.terms import ByChip, Format
from aclnn.ops.unary.real_math import sigmoid

FLOATS = ByChip("FLOAT FLOAT16")


def require_kernel(call: Composer, *, is_on_950: bool = False) -> None:
    if call.chip.is_before_a2 or (call.chip.is_950 and not is_on_950):
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator")


def gates_of(joined: Array, count: int) -> list[Array]:
    size = joined.shape[-1] // count
    return [joined.sliced(-1, place * size, (place + 1) * size) for place in range(count)]


def lstm_gates(sums: Array) -> list[Array]:
    """The input, forget, cell and output gates."""
    admit, keep, update, show = gates_of(sums, 4)
    return [sigmoid(admit), sigmoid(keep), tanh(update), sigmoid(show)]


def lstm_states(gates: list[Array], cell: Array) -> tuple[Array, Array]:
    """The next hidden state and cell state."""
    admit, keep, update, show = gates
    cell = keep * cell + admit * update
    return show * tanh(cell), cell


@operator(
    """ThnnFusedLstmCell(Tensor inputGates, Tensor hiddenGates, Tensor cx, Tensor? inputBiasOptional,
    Tensor? hiddenBiasOptional, out Tensor hyOut, out Tensor cyOut, out Tensor storageOut)""",
    "nn/thnn_fused_lstm_cell",
    FLOATS,
    results=lambda x, hidden, cell, *_: [(x.dtype, cell.shape), (x.dtype, cell.shape), (x.dtype, x.shape)],
    step=None,
)
def lstm_cell(
    call: Composer,
    x: Operand,
    hidden: Operand,
    cell: Operand,
    bias: Operand | None,
    hidden_bias: Operand | None,
    next_hidden: Operand,
    next_cell: Operand,
    storage: Operand,
) -> None:
    """An LSTM's next hidden state and cell state, from the products of its input and of its hidden state.

    The gates are in PyTorch's order: input, forget, cell, output. `storageOut` has their activations, for the
    gradients. The biases are both given or both null. Only A2 and A3 have a kernel.
    """
    biases = [each for each in (bias, hidden_bias) if each]
    if len(biases) == 1:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{biases[0].name} is given, but the other bias is null")
    if x.is_empty:
        return
    checks.require_rank(cell, 2)
    joined = (cell.shape[0], 4 * cell.shape[1])
    for group, shape in (([x, hidden, storage], joined), (biases, joined[1:]), ([next_hidden, next_cell], cell.shape)):
        for each in group:
            checks.require_shape(each, shape)
    checks.require_one_dtype(call, FLOATS, x, hidden, cell, *biases, next_hidden, next_cell, storage)
    require_kernel(call)
    call.make_contiguous(x, hidden, cell)
    for _ in range(2 - len(biases)):
        call.record(kernels.ZEROS_LIKE, dtype=x.dtype, shape=joined[1:])
    gates = lstm_gates(sum(map(call.read, [hidden, *biases]), call.read(x)))
    states = lstm_states(gates, call.read(cell))
    call.write(next_hidden, call.step(Step("ThnnFusedLstmCell", Core.AICORE), states[0], x.dtype))
    call.write(next_cell, states[1])
    call.write(storage, concatenate([call.round(gate, x.dtype) for gate in gates], 1))


@operator(
    """ThnnFusedLstmCellBackward(Tensor gradHyOptional, Tensor gradCOptional, Tensor cx, Tensor cy, Tensor storage,
    bool hasBias = true, out Tensor gradGatesOut, out Tensor gradCxOut, out Tensor gradBiasOut)""",
    "nn/thnn_fused_lstm_cell_backward",
    FLOATS,
    results=lambda grad, _, cell, __, gates, has_bias: [
        (grad.dtype, s) for s in (gates.shape, cell.shape, gates.shape[1:])
    ],
    step=Step("ThnnFusedLstmCellGrad", Core.AICORE),
)
def lstm_cell_backward(
    call: Composer,
    hidden_grad: Operand,
    next_cell_grad: Operand,
    cell: Operand,
    next_cell: Operand,
    storage: Operand,
    has_bias: bool,
    gates_grad: Operand,
    cell_grad: Operand,
    bias_grad: Operand,
) -> None:
    """The gradients of `aclnnThnnFusedLstmCell`. The two products share one, and so do the two biases.

    Despite their names, neither incoming gradient may be null. Without `hasBias`, `gradBiasOut` may have any shape, and
    is not written. Only A2 and A3 have a kernel.
    """
    states, joined = [hidden_grad, next_cell_grad, cell, next_cell, cell_grad], [storage, gates_grad]
    checks.require_one_dtype(call, FLOATS, *states, *joined, bias_grad)
    checks.require_rank(hidden_grad, 2)
    if hidden_grad.is_empty:
        raise invalid(f"gradHyOptional has shape {list(hidden_grad.shape)}, but must not be empty")
    batch, size = hidden_grad.shape
    for group, shape in ((states, (batch, size)), (joined, (batch, 4 * size)), ([bias_grad] * has_bias, (4 * size,))):
        for each in group:
            checks.require_shape(each, shape)
    for each in (*states, *joined, bias_grad):
        checks.require_format(each, Format.ND)
    require_kernel(call)
    admit, keep, update, show = gates_of(call.read(storage), 4)
    by_hidden, squashed = call.read(hidden_grad), tanh(call.read(next_cell))
    by_cell = call.read(next_cell_grad) + by_hidden * show * (1 - squashed * squashed)
    by_gates = [
        by_cell * update * admit * (1 - admit),
        by_cell * call.read(cell) * keep * (1 - keep),
        by_cell * admit * (1 - update * update),
        by_hidden * squashed * show * (1 - show),
    ]
    whole = concatenate(by_gates, 1).stored()
    call.write(gates_grad, whole)
    call.write(cell_grad, by_cell * keep)
    if has_bias:
        call.write(bias_grad, whole.sum(0))
