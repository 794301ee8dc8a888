"""The kernels that a card launches for layers of recurrent cells, apart from the values."""

from collections.abc import Sequence

from aclnn.level0.moves import contiguous, expanded, from_host, sliced, transposed
from aclnn.ops import AclnnError, Composer, Core, Interim, Operand, Status, Step, kernels, step_failed
from aclnn.ops.recurrent.stack import HIDDEN, Given, Made, Operands, Stack
from aclnn.ops.terms import DType, Shape, resized

_MOST_JOINED, _MOST_JOINED_IF_ALIGNED = 32, 2048


def _dense(call: Composer, operands: Operands) -> list[Interim]:
    return [contiguous(call, each) for each in operands]


def _joined(call: Composer, parts: Sequence[Interim], axis: int, step: Step = kernels.CONCAT) -> Interim:
    return call.record(step, *parts, shape=resized(parts[0].shape, axis, sum(each.shape[axis] for each in parts)))


def _stacked(call: Composer, parts: Sequence[Interim]) -> Interim:
    """Along the first axis, a limited number at a time."""
    while len(parts) > 1:
        groups = (parts[start : start + _MOST_JOINED] for start in range(0, len(parts), _MOST_JOINED))
        parts = [_joined(call, group, 0) if len(group) > 1 else group[0] for group in groups]
    return parts[0]


def _stacked_at_once(call: Composer, parts: Sequence[Interim]) -> Interim:
    if len(parts) <= _MOST_JOINED:
        return _joined(call, parts, 0)
    if len(parts) > _MOST_JOINED_IF_ALIGNED or parts[0].shape[2] % 8:
        takes = f"{_MOST_JOINED}, or {_MOST_JOINED_IF_ALIGNED} where the hidden size is a multiple of 8"
        raise step_failed(f"there are {len(parts)} layers and directions; {call.chip.name} takes {takes}")
    return _joined(call, parts, 0, kernels.CONCAT._replace(kernel="ConcatDV2"))


def _turned(call: Composer, stack: Stack, x: Interim) -> Interim:
    return transposed(call, x, (1, 0, 2)) if stack.is_batch_first else x


def _rows(call: Composer, states: Sequence[Interim], place: int) -> list[Interim]:
    return [sliced(call, each, 0, place, 1) for each in states]


def _zeros(call: Composer, dtype: DType, shape: Shape) -> Interim:
    if 0 in shape:
        return from_host(dtype)._replace(shape=shape)
    return call.record(kernels.ZEROS_LIKE, dtype=dtype, shape=shape)


def _mask(call: Composer, sizes: Operand, dtype: DType, shape: Shape) -> Interim:
    """Of the sequences that have not ended."""
    limits = contiguous(call, sizes)
    places = expanded(call, call.record(kernels.RANGE, dtype=DType.INT64, shape=shape[1:2]), shape)
    return call.record_cast(
        call.record(kernels.GREATER, expanded(call, limits, shape), places, dtype=DType.BOOL), dtype
    )


def _launched(call: Composer, name: str, reads: Sequence[Interim], *shapes: Shape) -> list[Interim]:
    first = call.record(Step(name, Core.AICORE), *reads, shape=shapes[0])
    return [first, *(call.record_result(first.dtype, shape) for shape in shapes[1:])]


def record_forward(
    call: Composer, stack: Stack, x: Operand, sequence: Shape, first: Operands, sizes: Operand | None, is_training: bool
) -> Made:
    shape = stack.shapes(sequence, stack.size)[2]
    values, params, starts = contiguous(call, x), _dense(call, stack.params), _dense(call, first)
    mask = [_mask(call, sizes, x.dtype, shape)] if sizes else []
    values, count = _turned(call, stack, values._replace(shape=sequence)), len(params) // stack.runs
    outputs: list[Interim] = []
    gates: dict[int, list[Interim]] = {}  # by direction
    kept, ends = [], []
    for run in range(stack.runs):
        own = params[run * count : (run + 1) * count]
        if stack.gates == 4:
            weight = transposed(call, _joined(call, own[:2], 1), (1, 0))
            bias = call.record(kernels.ADD, *own[2:]) if stack.has_bias else _zeros(call, x.dtype, weight.shape[1:])
            name, reads = "DynamicRNN", [values, weight, bias, *mask]
        else:
            name, reads = "Gru", [values, *(transposed(call, each, (1, 0)) for each in own[:2]), *own[2:]]
        reused = [] if is_training else gates.get(run % stack.directions, [])  # all layers write them to one place
        state_count, gate_count = stack.gates - 2, stack.gates + 1
        shapes = [shape] * (1 + state_count + gate_count - len(reused))
        output, *others = _launched(call, name, reads + _rows(call, starts, run) + reused, *shapes)
        states, own_gates = others[:state_count], others[state_count:] + reused
        gates[run % stack.directions] = own_gates
        kept.append([*own_gates[:HIDDEN], *states, *own_gates[HIDDEN:]])
        outputs.append(output)
        if len(outputs) == stack.directions:
            values, outputs = _joined(call, outputs, 2) if stack.directions > 1 else output, []
        ends.append(states if sizes else _rows(call, states, 0))
    ends = [_rows(call, states, 0) for states in ends] if sizes else ends
    return Made([_turned(call, stack, values), *(_stacked(call, parts) for parts in zip(*ends, strict=True))], kept)


def _layer_input(call: Composer, stack: Stack, x: Interim, hiddens: Sequence[Interim], layer: int) -> Interim:
    below = hiddens[(layer - 1) * stack.directions : layer * stack.directions] if layer else [x]
    return _joined(call, below, 2) if len(below) > 1 else below[0]


def _own_part(call: Composer, stack: Stack, by_output: Interim, run: int) -> Interim:
    size = by_output.shape[2] // stack.directions
    return sliced(call, by_output, 2, run % 2 * size, size) if stack.directions > 1 else by_output


def record_missing_gradients(call: Composer, stack: Stack, given: Given, sequence: Shape) -> list[Interim | None]:
    """Zeros for each null one: of the output, and of the last states."""
    output, state, _ = stack.shapes(sequence, stack.size)
    lacks_output = 0 in output or (given.sizes and (given.x.is_empty or output[2] != 1))
    if (0 in state and None in given.by_last) or (lacks_output and not given.by_output):
        reason = "dy, dh or dc is null, but CANN makes no zeros that are empty, nor for dy beside batchSizesOptional"
        raise AclnnError(Status.ACLNN_ERR_INNER_CREATE_EXECUTOR, reason)
    by_last = [None if each else _zeros(call, given.x.dtype, state) for each in given.by_last]
    return [None if given.by_output else _zeros(call, given.x.dtype, output), *by_last]


def record_lstm_backward(
    call: Composer, stack: Stack, given: Given, sequence: Shape, missing: Sequence[Interim | None]
) -> Made:
    output, state, shape = stack.shapes(sequence, stack.size)
    x, first, params = contiguous(call, given.x), _dense(call, given.first), _dense(call, stack.params)
    gradients = zip((given.by_output, *given.by_last), missing, strict=True)
    by_output, *by_last = filter(None, (contiguous(call, each) if each else zero for each, zero in gradients))
    kept = [_dense(call, listed) for listed in given.kept]
    mask = [expanded(call, _mask(call, given.sizes, x.dtype, shape[:2]), shape)] if given.sizes else []
    x, by_output = (_turned(call, stack, each._replace(shape=s)) for each, s in ((x, sequence), (by_output, output)))
    count, row, results = len(params) // stack.runs, (1, *state[1:]), {}
    for layer in reversed(range(stack.layers)):
        joined = {}
        for run in stack.runs_of(layer):
            own = params[run * count : (run + 1) * count]
            joined[run] = [_joined(call, own[:2], 1), *([call.record(kernels.ADD, *own[2:])] if stack.has_bias else [])]
        below = None if layer == stack.layers - 1 else _layer_input(call, stack, x, kept[HIDDEN], layer)
        for run, weights in joined.items():
            reads = _rows(call, first + by_last, run) if stack.runs > 1 else first + by_last
            reads += [_own_part(call, stack, by_output, run), *weights, *mask, *(listed[run] for listed in kept)]
            below = below or _layer_input(call, stack, x, kept[HIDDEN], layer)
            shapes = weights[0].shape, weights[-1].shape * stack.has_bias, below.shape, row, row
            results[run] = _launched(call, "SingleLayerLstmGrad", [below, *reads], *shapes)
        by_x = [results[run][2] for run in joined]
        by_output = call.record(kernels.ADD, *by_x) if len(by_x) > 1 else by_x[0]
    by_params = []
    for run in range(stack.runs):
        weight, bias = results[run][:2]
        inputs = weight.shape[1] - stack.size
        by_params.append([sliced(call, weight, 1, 0, inputs), sliced(call, weight, 1, inputs, stack.size), bias, bias])
    by_first = [_stacked(call, [results[run][place] for run in range(stack.runs)]) for place in (3, 4)]
    return Made([_turned(call, stack, by_output), *by_first], by_params)


def record_gru_backward(call: Composer, stack: Stack, given: Given) -> Made:
    """The kernel takes only FLOAT."""

    def widened(values: Sequence[Interim]) -> list[Interim]:
        return [call.record_cast(each, DType.FLOAT) for each in values]

    assert given.by_output and given.by_last[0]
    x, first = _turned(call, stack, contiguous(call, given.x)), contiguous(call, given.first[0])
    params, by_output = _dense(call, stack.params), _turned(call, stack, contiguous(call, given.by_output))
    by_last, kept = contiguous(call, given.by_last[0]), [_dense(call, listed) for listed in given.kept]
    x, first, by_output, by_last = widened([x, first, by_output, by_last])
    params, *kept = map(widened, [params, *kept])
    count, bias, by_first, by_params = len(params) // stack.runs, (3 * first.shape[2],), {}, {}
    for layer in reversed(range(stack.layers)):
        below, by_x = _layer_input(call, stack, x, kept[HIDDEN], layer), []
        for run in stack.runs_of(layer):
            weights = params[run * count : run * count + 2]
            reads = [below, _own_part(call, stack, by_output, run), *_rows(call, [first, by_last], run), *weights]
            shapes = below.shape, reads[2].shape, weights[0].shape, weights[1].shape, bias, bias
            by_own, by_first[run], *others = _launched(call, "GruGrad", reads + [each[run] for each in kept], *shapes)
            by_params[run] = [call.record_cast(each, given.x.dtype) for each in others[:count]]
            by_x.append(by_own)
        by_output = call.record(kernels.ADD, *by_x) if len(by_x) > 1 else by_x[0]
    by_input, runs = call.record_cast(_turned(call, stack, by_output), given.x.dtype), range(stack.runs)
    by_state = call.record_cast(_stacked_at_once(call, [by_first[run] for run in runs]), given.x.dtype)
    return Made([by_input, by_state], [by_params[run] for run in runs])
