"""What aclnnLSTM and aclnnGRU share: layers that each run through time in one or two directions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota
from aclnn.ir.structure import concatenate, matmul
from aclnn.ops import AclnnError, Composer, Interim, Operand, Results, Status, checks, invalid, unsupported
from aclnn.ops.recurrent.cells import FLOATS
from aclnn.ops.terms import DType, Shape

MOST_STEPS = 16384  # each is a few passes of the program, which phase 1 has to make
HIDDEN = 4  # the place of the hidden states among the kept lists. An LSTM's cell states come next
Operands = Sequence[Operand]


class Run(NamedTuple):
    """One direction of one layer, with time in the order in which it runs."""

    inputs: Array  # by step, already multiplied by their weight and biased
    weight: Array  # of the hidden state, which it multiplies from the right
    bias: Array
    states: list[Array]  # before the first step
    is_active: Array | None  # by step and batch


class History(NamedTuple):
    """Each by step."""

    output: Array
    states: list[Array]
    kept: list[Array]  # for the gradients


class Given(NamedTuple):
    """For the gradients. A null one is zeros."""

    x: Operand
    first: Operands
    by_output: Operand | None
    by_last: Sequence[Operand | None]
    kept: Sequence[Operands]
    sizes: Operand | None


class Made(NamedTuple):
    """Where a card has each output."""

    outs: list[Interim]
    by_run: list[list[Interim]]  # what is kept of each run, or the gradients of its parameters


class Stack(NamedTuple):
    gates: int
    params: Operands
    has_bias: bool
    layers: int
    directions: int
    is_batch_first: bool

    @property
    def runs(self) -> int:
        return self.layers * self.directions

    @property
    def size(self) -> int:
        return self.params[0].shape[0] // self.gates

    @property
    def param_count(self) -> int:
        return self.runs * (4 if self.has_bias else 2)

    def runs_of(self, layer: int) -> range:
        return range(layer * self.directions, (layer + 1) * self.directions)

    def params_of(self, run: int) -> Operands:
        count = 4 if self.has_bias else 2
        return self.params[run * count : (run + 1) * count]

    def shapes(self, sequence: Shape, size: int) -> tuple[Shape, Shape, Shape]:
        """Of the output, of a state, and of what is kept of a run. `sequence` is the input's."""
        steps, batch = sequence[1::-1] if self.is_batch_first else sequence[:2]
        return (*sequence[:2], self.directions * size), (self.runs, batch, size), (steps, batch, size)

    def results(self, dtype: DType, sequence: Shape, states: int, lists: int, is_training: bool) -> Results:
        self.require_params()
        output, state, kept = ((dtype, shape) for shape in self.shapes(sequence, self.size))
        return [output, *[state] * states, *[[kept] * self.runs if is_training else None] * lists]

    def require_params(self) -> None:
        wanted = self.param_count
        if self.layers < 1 or len(self.params) != wanted:
            raise invalid(
                f"params has {len(self.params)} tensors, but numLayers is {self.layers}, which needs {wanted}"
            )
        checks.require_rank(self.params[0], 2)

    def param_shapes(self, run: int, inputs: int, size: int) -> tuple[Shape, ...]:
        rows = self.gates * size
        return (rows, inputs if run < self.directions else self.directions * size), (rows, size), (rows,), (rows,)

    def require_param_shapes(self, inputs: int, size: int) -> None:
        for run in range(self.runs):
            for each, shape in zip(self.params_of(run), self.param_shapes(run, inputs, size), strict=False):
                checks.require_shape(each, shape)

    def check(
        self, call: Composer, x: Operand, sequence: Shape, out: Operand, states: Operands, kept: Sequence[Operands]
    ) -> None:
        members = [each for listed in kept for each in listed]
        checks.require_one_dtype(call, FLOATS, x, *self.params, out, *states, *members)
        self.require_params()
        for listed in kept:
            if len(listed) != self.runs:
                raise invalid(f"a list of outputs has {len(listed)} tensors, but must have {self.runs}")
        self.require_param_shapes(sequence[2], self.size)
        for group, shape in zip(([out], states, members), self.shapes(sequence, self.size), strict=True):
            for each in group:
                checks.require_shape(each, shape)

    def write(
        self,
        call: Composer,
        made: Made,
        recur: Callable[[Run], History],
        values: Array,
        first: Operands,
        is_active: Array | None,
        outs: Operands,
        kept: Sequence[Operands],
    ) -> None:
        """`first` has the first states, or is empty for zeros. `outs` are the output and the last states."""
        values, dtype = values.moved(0, 1) if self.is_batch_first else values, outs[0].dtype
        require_few_steps(values.shape[0] * self.runs)
        starts = [values_of(call, each) for each in first] or [full(each.shape, 0, DType.FLOAT) for each in outs[1:]]
        ends: list[list[Array]] = []
        outputs: list[Array] = []
        for run in range(self.runs):
            order = -1 if run % self.directions else 1
            weight, hidden_weight, *biases = (values_of(call, each) for each in self.params_of(run))
            bias, hidden_bias = biases or [full((), 0, DType.FLOAT)] * 2
            inputs = (matmul(values, weight.moved(0, 1)) + bias).stored().sliced(0, None, None, order)
            states = [each.sliced(0, run, run + 1) for each in starts]
            active = None if is_active is None else is_active.sliced(0, None, None, order)
            history = recur(Run(inputs, hidden_weight.moved(0, 1), hidden_bias, states, active))
            outputs.append(call.round(history.output.sliced(0, None, None, order), dtype))
            ends.append([call.round(each.sliced(0, -1, None), dtype) for each in history.states])
            for listed, each, held in zip(kept, history.kept, made.by_run[run], strict=False):
                call.write(listed[run], each.sliced(0, None, None, order), made=held)
            if len(outputs) == self.directions:
                values, outputs = concatenate(outputs, 2).to(DType.FLOAT), []
        call.write(outs[0], (values.moved(0, 1) if self.is_batch_first else values).to(dtype), made=made.outs[0])
        for out, parts, held in zip(outs[1:], zip(*ends, strict=True), made.outs[1:], strict=True):
            call.write(out, concatenate(parts, 0), made=held)


def values_of(call: Composer, x: Operand) -> Array:
    """With no step, as a card's route is recorded apart."""
    call.keep_strides(x)
    return call.read(x)


def require_few_steps(steps: int) -> None:
    if steps > MOST_STEPS:
        raise unsupported(f"more than {MOST_STEPS:,} steps in all layers and directions together")


def sequence_shape(x: Operand, sizes: Operand | None) -> Shape:
    checks.require_rank(x, 2 if sizes else 3)
    if sizes is None:
        return x.shape
    checks.require_rank(sizes, 1)
    if sizes.is_empty or x.shape[0] % sizes.size:
        raise invalid(f"input has {x.shape[0]} rows, but must have as many for each of the {sizes.size} batchSizes")
    return sizes.size, x.shape[0] // sizes.size, x.shape[1]


def active_rows(call: Composer, sizes: Operand | None, batch: int) -> Array | None:
    """By step and batch, where `sizes` has the number of sequences that have not ended."""
    return iota((1, batch, 1), 1) < values_of(call, sizes).reshape((sizes.size, 1, 1)) if sizes else None


def require_members(*lists: Sequence[Operand | None] | None, status: Status = Status.ACLNN_ERR_PARAM_INVALID) -> None:
    """Where CANN does not look for these nulls, any fault that it finds before it meets one is 161002."""
    if any(None in listed for listed in lists if listed):
        raise AclnnError(status, "a list of tensors has a null in it")


def kept_lists(is_training: bool, lists: Sequence[Operands | None]) -> list[Operands]:
    """Those that are written."""
    if is_training and None in lists:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "train is set, but a list of outputs is null")
    return [listed for listed in lists if is_training and listed is not None]


def report_dropout(call: Composer, dropout: float, is_training: bool, layers: int) -> None:
    if is_training and layers > 1 and dropout:
        call.depart(f"dropout is {dropout}, which a card ignores")


def by_step(steps: Sequence[Array]) -> Array:
    return concatenate(steps, 0).stored()
