"""aclnnLstmBackward and aclnnGRUBackward. Only what depends on a later step is left inside the loop over time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import concatenate, contract, matmul
from aclnn.ops import (
    AclnnError,
    Composer,
    Operand,
    Results,
    Status,
    checks,
    invalid,
    kernel_refused,
    operator,
    step_failed,
)
from aclnn.ops.recurrent.cells import FLOATS, require_kernel
from aclnn.ops.recurrent.routes import record_gru_backward, record_lstm_backward, record_missing_gradients
from aclnn.ops.recurrent.stack import (
    HIDDEN,
    Given,
    Made,
    Operands,
    Stack,
    active_rows,
    by_step,
    require_few_steps,
    require_members,
    sequence_shape,
    values_of,
)
from aclnn.ops.terms import ByChip, DType, Format, Shape


class Retrace(NamedTuple):
    """One direction of one layer, with time in the order in which it ran."""

    by_output: Array  # by step
    by_states: list[Array]  # after the last step
    weight: Array  # of the hidden state
    kept: list[Array]  # by step, in the order of the operator's lists
    before: list[Array]  # by step, the states that it began with
    is_active: Array | None  # by step and batch


class Slopes(NamedTuple):
    by_inputs: Array  # by step, for the input's product
    by_products: Array  # by step, for the hidden state's
    by_states: list[Array]  # before the first step


def _at(values: Array, step: int) -> Array:
    return values.sliced(0, step, step + 1)


def in_order(values: Array, is_reversed: bool) -> Array:
    return values.flipped(0) if is_reversed else values


def states_before(first: Sequence[Array], after: Sequence[Array]) -> list[Array]:
    return [by_step([start, states.sliced(0, 0, -1)]) for start, states in zip(first, after, strict=False)]


def weight_gradient(by_products: Array, factors: Array) -> Array:
    """Summed over the steps and the batch, with a row for each gate's element."""
    return contract(by_products.unsqueezed(3), factors.unsqueezed(2), [0, 1]).squeezed([0, 1])


def back_through_lstm(run: Retrace) -> Slopes:
    admit, update, keep, show, _, _, squashed = run.kept
    slopes = [update * admit * (1 - admit), run.before[1] * keep * (1 - keep), admit * (1 - update * update)]
    of_gates = concatenate([each.unsqueezed(2) for each in (*slopes, squashed * show * (1 - show))], 2).stored()
    of_cell, is_show = (show * (1 - squashed * squashed)).stored(), iota((4, 1), 0).equals(3)
    states, steps = run.by_states, []
    for step in reversed(range(show.shape[0])):
        by_hidden = states[0] + _at(run.by_output, step)
        by_cell = states[1] + by_hidden * _at(of_cell, step)
        by_gates = where(is_show, by_hidden.unsqueezed(2), by_cell.unsqueezed(2)) * _at(of_gates, step)
        if run.is_active is not None:
            by_gates = where(_at(run.is_active, step).unsqueezed(2), by_gates, 0)
        steps.append(by_gates.stored().reshape((*by_cell.shape[:2], run.weight.shape[0])))
        earlier = [matmul(steps[-1], run.weight), by_cell * _at(keep, step)]
        if run.is_active is not None:
            earlier = [where(_at(run.is_active, step), *pair) for pair in zip(earlier, states, strict=True)]
        states = [each.stored() for each in earlier]
    by_sums = by_step(steps[::-1])
    return Slopes(by_sums, by_sums, states)


def _back_through_gru(run: Retrace) -> Slopes:
    reset, keep, new, own, _ = run.kept
    of_new = (1 - keep) * (1 - new * new)
    shared = [of_new * own * reset * (1 - reset), (run.before[0] - new) * keep * (1 - keep)]
    of_inputs, of_products = (
        concatenate([each.unsqueezed(2) for each in (*shared, last)], 2).stored() for last in (of_new, of_new * reset)
    )

    def times(by_hidden: Array, slopes: Array) -> Array:
        return (by_hidden.unsqueezed(2) * slopes).stored().reshape((*by_hidden.shape[:2], run.weight.shape[0]))

    (carried,), steps = run.by_states, []
    for step in reversed(range(new.shape[0])):
        steps.append(by_hidden := (carried + _at(run.by_output, step)).stored())
        carried = matmul(times(by_hidden, _at(of_products, step)), run.weight) + by_hidden * _at(keep, step)
    by_hiddens = by_step(steps[::-1])
    return Slopes(times(by_hiddens, of_inputs), times(by_hiddens, of_products), [carried])


def _write_gradients(
    call: Composer,
    stack: Stack,
    made: Made,
    retrace: Callable[[Retrace], Slopes],
    given: Given,
    outs: Operands,
    by_params: Operands,
    dtype: DType | None = None,
) -> None:
    """`outs` are for the input and the first states. With `dtype`, a card keeps that between its kernels."""

    def read(x: Operand | None, shape: Shape = ()) -> Array:
        return values_of(call, x) if x else full(shape, 0, DType.FLOAT)

    def time_first(values: Array) -> Array:
        return values.moved(0, 1) if stack.is_batch_first else values

    sequence = sequence_shape(given.x, given.sizes)
    output_shape, state_shape, (steps, batch, size) = stack.shapes(sequence, stack.size)
    require_few_steps(steps * stack.runs)
    is_active = active_rows(call, given.sizes, batch)
    first, by_last = ([read(each, state_shape) for each in listed] for listed in (given.first, given.by_last))
    kept = [[read(listed[run]) for listed in given.kept] for run in range(stack.runs)]
    by_output = time_first(read(given.by_output, output_shape).reshape(output_shape))
    by_first: dict[int, list[Array]] = {}
    for layer in reversed(range(stack.layers)):
        runs = stack.runs_of(layer)
        if layer:
            x = concatenate([kept[run - stack.directions][HIDDEN] for run in runs], 2)
        else:
            x = time_first(read(given.x).reshape(sequence))
        x, by_x = x if is_active is None else where(is_active, x, 0), []
        for direction, run in enumerate(runs):
            turned = partial(in_order, is_reversed=bool(direction))
            weight, hidden_weight = map(read, stack.params_of(run)[:2])
            own = [turned(each) for each in kept[run]]
            before = states_before([_at(start, run) for start in first], own[HIDDEN:])
            by_own = turned(by_output.sliced(2, direction * size, (direction + 1) * size))
            active = None if is_active is None else turned(is_active)
            slopes = retrace(Retrace(by_own, [_at(each, run) for each in by_last], hidden_weight, own, before, active))
            by_x.append(call.round(turned(matmul(slopes.by_inputs, weight)), dtype or given.x.dtype))
            pairs = (slopes.by_inputs, turned(x)), (slopes.by_products, before[0])
            results = [weight_gradient(*pair) for pair in pairs]
            results += [slope.sum([0, 1]) for slope, _ in pairs]
            by_own_params = stack._replace(params=by_params).params_of(run)
            for out, result, held in zip(by_own_params, results, made.by_run[run], strict=False):
                call.write(out, result, made=held)
            by_first[run] = slopes.by_states
        by_output = sum((each.to(DType.FLOAT) for each in by_x[1:]), by_x[0].to(DType.FLOAT))
        by_output = call.round(by_output, dtype or given.x.dtype).to(DType.FLOAT).stored()
    call.write(outs[0], time_first(by_output), made=made.outs[0])
    for place, out in enumerate(outs[1:]):
        call.write(out, concatenate([by_first[run][place] for run in range(stack.runs)], 0), made=made.outs[1 + place])


def _results(x: Operand, first: Operands, params: Operands) -> Results:
    return [*((x.dtype, each.shape) for each in (x, *first)), [(x.dtype, each.shape) for each in params]]


def _require_lengths(stack: Stack, given: Given, by_params: Operands, status: Status) -> None:
    lengths = [("each list of activations", listed, stack.runs) for listed in given.kept]
    lengths += [("params", stack.params, stack.param_count), ("dparamsOut", by_params, stack.param_count)]
    for name, listed, wanted in lengths:
        if len(listed) != wanted:
            reason = f"{name} must have {wanted} tensors, as numLayers is {stack.layers}, but has {len(listed)}"
            raise AclnnError(status, reason)


def _require_shapes(stack: Stack, given: Given, outs: Operands, size: int) -> None:
    sequence = sequence_shape(given.x, given.sizes)
    output, state, kept = stack.shapes(sequence, size)
    expected: list[tuple[Sequence[Operand | None], Shape]] = [
        ([*given.first, *given.by_last, *outs[1:]], state),
        (outs[:1], given.x.shape),
        ([given.by_output], (given.x.shape[0], output[2]) if given.sizes else output),
        *((listed, kept) for listed in given.kept),
    ]
    for group, shape in expected:
        for each in filter(None, group):
            checks.require_shape(each, shape)


def _lists(names: str, marks: str) -> str:
    return ", ".join(f"{marks}TensorList {name}" for name in names.split())


@operator(
    f"""LstmBackward(image Tensor input, image TensorList hx, sparse TensorList params, image Tensor? dy,
    image Tensor? dh, image Tensor? dc, {_lists("i g f o h c tanhc", "image ")}, Tensor? batchSizesOptional,
    bool hasBias = true, int64_t numLayers = 1, double dropout = 0, bool train = true, bool bidirectional = false,
    bool batchFirst = false, BoolArray? outputMask, out image Tensor dxOut, out image Tensor dhPrevOut,
    out image Tensor dcPrevOut, out TensorList dparamsOut)""",
    "nn/lstm_backward",
    {
        "input hx params dy dh dc i g f o h c tanhc dxOut dhPrevOut dcPrevOut dparamsOut": FLOATS,
        "batchSizesOptional": ByChip("INT64"),
    },
    results=lambda x, first, params, *_: _results(x, [first[0]] * 2, params),
    step=None,
)
def lstm_backward(call: Composer, x: Operand, first: Operands, params: Operands, *rest: Any) -> None:
    """The gradients of `aclnnLSTM`, from the lists that it kept with `train`.

    Tensors with three axes have the format NCL, and the others ND. A null gradient is zeros. `dropout`, `train` and
    `outputMask` are ignored. There is no kernel before A2, and the limit on the steps of `aclnnLSTM` applies.
    """
    given, outs, by_params = Given(x, first, rest[0], rest[1:3], rest[3:10], rest[10]), rest[18:21], rest[21]
    has_bias, layers, _, _, is_two_way, is_batch_first = rest[11:17]
    stack = Stack(4, params, has_bias, layers, 1 + is_two_way, is_batch_first and not given.sizes)
    if len(first) != 2:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"hx has {len(first)} tensors, but must have 2")
    _require_lengths(stack, given, by_params, Status.ACLNN_ERR_PARAM_NULLPTR)
    require_members(params)
    members = [each for listed in given.kept for each in listed]
    floats = [x, *filter(None, rest[:3]), *outs, *first, *params, *members, *by_params]
    checks.require_one_dtype(call, FLOATS, *floats)
    sizes = [given.sizes] if given.sizes else []
    checks.require_supported(call, ByChip("INT64"), *sizes)
    stack.require_params()
    checks.require_rank(members[0], 3)
    _require_shapes(stack, given, outs, size := members[0].shape[2])
    for listed in (params, by_params):
        stack._replace(params=listed).require_param_shapes(x.shape[-1], size)
    for each in (*floats, *sizes):
        checks.require_format(each, Format.NCL if each.rank == 3 else Format.ND)
    missing = record_missing_gradients(call, stack, given, sequence := sequence_shape(x, given.sizes))
    if x.is_empty or not size:
        return
    require_kernel(call, is_on_950=True)
    made = record_lstm_backward(call, stack, given, sequence, missing)
    _write_gradients(call, stack, made, back_through_lstm, given, outs, by_params)


@operator(
    f"""GRUBackward(Tensor input, sparse TensorList params, Tensor hx, Tensor dy, Tensor dh,
    {_lists("r z n hn h", "sparse ")}, Tensor? batchSizes, bool hasBias = true, int64_t numLayers = 1,
    bool bidirection = false, bool batchFirst = false, out Tensor dxOut, out Tensor dhPrevOut,
    out sparse TensorList dparamsOut)""",
    "nn/gru_backward",
    {"input params hx dy dh r z n hn h dxOut dhPrevOut dparamsOut": FLOATS},
    results=lambda x, params, hidden, *_: _results(x, [hidden], params),
    step=None,
)
def gru_backward(call: Composer, x: Operand, params: Operands, hidden: Operand, *rest: Any) -> None:
    """The gradients of `aclnnGRU`, from the lists that it kept with `train`.

    `batchSizes` must be null. Only A2 and A3 have a kernel, and the limit on the steps of `aclnnGRU` applies.
    """
    given, outs, by_params = Given(x, [hidden], rest[0], rest[1:2], rest[2:7], rest[7]), rest[12:14], rest[14]
    has_bias, layers, is_two_way, is_batch_first = rest[8:12]
    stack = Stack(3, params, has_bias, layers, 1 + is_two_way, is_batch_first)
    require_members(params, *given.kept, by_params)
    for each in (x, hidden, *rest[:2], *outs, *params, *(each for listed in given.kept for each in listed), *by_params):
        checks.require_one_dtype(call, FLOATS, x, each)
        checks.require_format(each, Format.ND, Format.NCL)
    if given.sizes:
        raise invalid("batchSizes must be null, as CANN takes no packed sequences")
    for each in (x, hidden):
        checks.require_rank(each, 3)
    if x.is_empty or not (size := hidden.shape[2]):
        raise invalid(f"input has shape {list(x.shape)} and hx {list(hidden.shape)}, but they must not be empty")
    _require_shapes(stack, given, outs, size)
    _require_lengths(stack, given, by_params, Status.ACLNN_ERR_PARAM_INVALID)
    if not layers:
        raise step_failed("numLayers is 0, but must be at least 1")
    require_kernel(call)
    for run in range(stack.runs):
        shapes = stack.param_shapes(run, x.shape[2], size)
        for each, shape in zip(stack.params_of(run), shapes[:2], strict=False):  # the biases are not read
            if each.shape != shape:
                raise kernel_refused(f"{each.name} has shape {list(each.shape)}, but must have shape {list(shape)}")
        for each, shape in zip(stack._replace(params=by_params).params_of(run), shapes, strict=False):
            checks.require_result_shape(each, shape, step_failed)
    made = record_gru_backward(call, stack, given)
    _write_gradients(call, stack, made, _back_through_gru, given, outs, by_params, DType.FLOAT)
