"""One phase 1 in the making: the graph that we compute, beside the ledger of what a card would do instead."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Format, Shape, Spec, dense_spec
from aclnn.ir import graph, views
from aclnn.ir.array import Array, computed_in
from aclnn.ir.exchanges import Group
from aclnn.level0.cast import core_of_cast
from aclnn.level0.conversion import cast_value, saturated
from aclnn.level0.data_dependence import ANY_NEGATIVE, Picking, Shrinking
from aclnn.level0.layouts import require_readable, require_writable
from aclnn.level0.ledger import Ledger
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step, step_failed
from aclnn.level0.workspace import Intermediate, byte_size


class Interim(NamedTuple):
    """A result of a card's kernel that we do not compute."""

    held: Intermediate
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Value = Array | Interim
"""What a step can read."""

By = DType | tuple[DType, ...]
"""What decides a step's core."""


class _Launch(NamedTuple):
    number: int
    core: Core
    format: Format  # of its results


class Composer:
    """An operator reads its arguments, takes its steps and writes its results.

    Reading records Contiguous, and Cast where a dtype is named. Writing records Cast where a dtype is named, and
    ViewCopy. An operator that takes no `step` itself is given the one of its declaration.

    Where a card takes other steps than our formula does, `record` them: a value that is then written or cast takes
    the place of the oldest recorded result of its dtype and size that no step has read.
    """

    def __init__(self, chip: Chip, own_step: Step | None) -> None:
        self.chip = chip
        self.ledger = Ledger(chip)
        self.warnings: list[str] = []
        self.departures: list[str] = []  # how the values differ from those that the caller asked for
        self.stores: list[graph.Store] = []
        self.pickings: list[Picking] = []
        self.shrinking: dict[int, Shrinking] = {}  # by slot
        self.reinterpreted: dict[int, Spec] = {}  # by slot: the memory that is touched, where the view does not say
        self.relabelled: dict[int, Spec] = {}  # by slot: what phase 1 turns the caller's descriptor into
        self.groups: list[Group] = []  # the communicators that it needs
        self._own_step = own_step
        self._contiguous: dict[int, Intermediate] = {}  # by slot
        # The values that a card has too, by node and by a strided node's base.
        self._held: dict[object, Intermediate] = {}
        self._dtypes: dict[Intermediate, DType] = {}  # of those
        self._unread: dict[Intermediate, Interim | None] = {}  # in order, what the next step reads
        self._overwritten: list[Intermediate] = []  # by a step in place
        self._first_dtype: DType | None = None  # of what was read first, which decides the own step's core
        self._first_rank = 0
        self._launches: list[_Launch] = []  # the steps that computed
        self._last_steps: dict[int, Callable[[], None]] = {}  # by output; they wait until all has been read

    def make_contiguous(self, *operands: Operand) -> None:
        """The Contiguous steps, where a card takes them before it casts or in another order than we read."""
        for x in operands:
            if x.slot not in self._contiguous:
                require_readable(self.chip, x)
                self._contiguous[x.slot] = self.ledger.contiguous(x.spec)

    def keep_strides(self, *operands: Operand) -> None:
        """Before reading: their kernel takes any strides, so there is no Contiguous step."""
        for x in operands:
            self._contiguous[x.slot] = Intermediate.of_caller(x.spec.format)

    def view(self, x: Operand, dtype: DType | None = None) -> Array:
        """The elements as they are stored, for moving; with `dtype`, after the chip's Cast."""
        self.make_contiguous(x)
        if not self._first_dtype:
            self._first_dtype, self._first_rank = dtype or x.dtype, x.rank
        held = self._contiguous[x.slot]
        if dtype is None:
            return self._keep(x.node, held)
        core = core_of_cast(self.chip, x.name, x.dtype, dtype, x.shape)
        return self._keep(cast_value(x.node, dtype, self.chip), self.ledger.cast(held, dtype, x.size, core))

    def read(self, x: Operand, dtype: DType | None = None) -> Array:
        """As `view`, for arithmetic: narrow floats are widened to FLOAT, and any byte but 0 is true."""
        values = self.view(x, dtype)
        if x.dtype is values.dtype is DType.BOOL:
            return values.to(DType.UINT8).to(DType.BOOL)
        return values.to(computed_in(values.dtype))

    def cast(
        self, values: Array, dtype: DType, name: str = "the result", *, kernel_reads: DType | None = None
    ) -> Array:
        """The Cast step. `kernel_reads` relabels the source for the choice of a kernel."""
        core = core_of_cast(self.chip, name, kernel_reads or values.dtype, dtype, values.shape)
        held = self.ledger.cast(self._take(values), dtype, values.size, core)
        return self._keep(cast_value(values.node, dtype, self.chip), held)

    def broadcast(self, values: Array, shape: Shape) -> Array:
        """The BroadcastTo step."""
        return self._keep(views.broadcast(values.node, shape), self.record_move("BroadcastTo", values, shape).held)

    def step(
        self,
        step: Step,
        values: Array,
        dtype: DType | None = None,
        *,
        by: By | None = None,
        reads: Sequence[Value] | None = None,
    ) -> Array:
        """A kernel that gives `values` rounded to `dtype`, as they are stored. It `reads` those, or all that is unread.

        Its core goes `by` those dtypes, or else by the result's. Further results of the same kernel are simply written.
        """
        dtype = dtype or values.dtype
        self._launch(step, by or dtype, reads)
        return self._keep(self.round(values, dtype).node, self._new_result(dtype, values.size))

    def step_in_place(self, step: Step, values: Array, target: Array, *others: Value) -> Array:
        """As `step`, for a kernel that reads `target` and `others`, and leaves its result where `target` was."""
        held = self._take(target)
        self._overwritten.append(held)
        self._launch(step, target.dtype, [Interim(held, target.dtype, target.shape), *others])
        return self._keep(self.round(values, target.dtype).node, held)

    def record(
        self, step: Step, *reads: Value, dtype: DType | None = None, shape: Shape | None = None, by: By | None = None
    ) -> Interim:
        """A kernel whose result we do not compute. That is like its first input, unless `dtype` or `shape` differ.

        Its core goes `by` those dtypes, or else by its first input's. Constants are no inputs.
        """
        first = self._stored_dtype(reads[0]) if reads else dtype
        assert first and (reads or shape is not None), "a kernel without inputs needs a dtype and a shape"
        self._launch(step, by or first, reads)
        return self.record_result(dtype or first, reads[0].shape if shape is None else shape)

    def record_result(self, dtype: DType, shape: Shape) -> Interim:
        """One more result of the latest kernel."""
        return self._interim(self._new_result(dtype, math.prod(shape)), dtype, shape)

    def record_cast(self, value: Value, dtype: DType) -> Interim:
        """The Cast step, whose result we do not compute."""
        core = core_of_cast(self.chip, "an intermediate result", self._stored_dtype(value), dtype, value.shape)
        return self._interim(self.ledger.cast(self._take(value), dtype, value.size, core), dtype, value.shape)

    def record_move(self, name: str, value: Value, shape: Shape | None = None) -> Interim:
        """Transpose, Slice, BroadcastTo, TransData or the like: it takes workspace, and is no compute kernel."""
        dtype, shape = self._stored_dtype(value), value.shape if shape is None else shape
        self.ledger.steps.append(name)
        held = self.ledger.launch(dtype, math.prod(shape), self._take(value))
        held.format = held.format if len(shape) == len(value.shape) else Format.ND
        return self._interim(held, dtype, shape)

    def reformat(self, value: Value, format: Format = Format.ND) -> None:
        """From here on a card labels this value so, as ReFormat does, and Reshape where it changes the rank."""
        held = self._take(value)
        held.format = format
        self._unread[held] = value if isinstance(value, Interim) else None

    def skip(self, name: str) -> None:
        """A step that launches nothing."""
        self.ledger.steps.append(name)

    def round(self, values: Array, dtype: DType) -> Array:
        """As the current step's kernel stores a result: in saturation mode, an AI Core keeps FLOAT16 finite."""
        if dtype is DType.FLOAT16 and values.dtype is not dtype and self.saturates:
            values = Array(saturated(values.to(DType.FLOAT).node))
        return values.to(dtype)

    @property
    def saturates(self) -> bool:
        """Whether the current step does. One whose core is not known is taken to run on the AI Core, as most do."""
        if not self.chip.saturates:
            return False
        if self._launches:
            return self._launches[-1].core is not Core.AICPU
        step, dtype = self._own_step, self._first_dtype
        return not (step and dtype and step.core(self.chip, dtype) is Core.AICPU)

    def write(self, out: Operand, values: Array, dtype: DType | None = None, *, made: Interim | None = None) -> None:
        """Rounds to the output's dtype; or to `dtype`, which the chip's Cast then converts.

        The values have the output's size, in any shape, or broadcast to it. `made` is where a card has them.
        """
        if out.is_empty and not made:
            return
        result, stored = made or values, self.round(values, dtype or out.dtype)
        core = core_of_cast(self.chip, "the result", stored.dtype, out.dtype, out.shape)
        require_writable(self.chip, out)
        self._last_steps[out.slot] = partial(self._copy_out, out, result, dtype, core)
        if out.is_empty:  # a card casts and copies what it has made, even so
            return
        values = Array(cast_value(stored.node, out.dtype, self.chip))
        if values.size != out.size:
            values = values.broadcast_to(out.shape)
        if target := views.reshaped_in_place(out.node, values.shape):
            self.stores.append(graph.Store(target, values.node))
        else:
            self.stores.append(graph.Store(out.node, values.reshape(out.shape).node))

    def write_part(self, out: Operand, part: Array, values: Array, *, made: Interim | None = None) -> None:
        """For an output that is made in blocks. `part` is a view of `Array(out.node)`, of the values' shape."""
        assert isinstance(part.node, graph.Strided) and part.shape == values.shape and part.dtype.bits >= 8
        require_writable(self.chip, out)
        self._last_steps[out.slot] = partial(self._copy_out, out, made or values, None, None)
        self.stores.append(graph.Store(part.node, self.round(values, part.dtype).node))

    def launch(self, step: Step, by: By, *reads: Value) -> None:
        """A step whose kernel writes the caller's outputs itself. It `reads` those, or all that is unread."""
        self._launch(step, by, reads or None)

    def write_kept(self, out: Operand, values: Array | Sequence[Array], keep: Array, axis: int = 0) -> None:
        """Writes NumPy's `values[keep]`, or with `axis` 1 `values[:, keep]`, and so on, and gives `out` that shape.

        A few arrays of the shape of `keep` are the columns of the result. The latest step's kernel writes it densely,
        whatever shape `out` had, and the run faults if it does not fit. If `out` or `keep` is empty, nothing happens.
        """
        if out.is_empty or keep.size == 0:
            return
        target = views.reshaped_in_place(out.node, (out.size,))
        assert target and out.dtype.bits >= 8, "an output that shrinks is declared dense, and is not packed"
        if not self._launches:
            assert self._own_step, "only a kernel can shrink an output"
            self._launch(self._own_step, self._first_dtype or out.dtype)
        longest: Shape
        if isinstance(values, Array):
            before, after = values.shape[:axis], values.shape[axis + keep.rank :]
            assert values.shape == (*before, *keep.shape, *after)
            longest, points = (*before, keep.size, *after), math.prod(before + after)
            columns = [values] if points else []
            keep = keep.reshape(keep.shape + (1,) * len(after)).broadcast_to(values.shape) if points else keep
        else:
            assert axis == 0 and all(column.shape == keep.shape for column in values)
            longest, points, columns = (keep.size, len(values)), 1, list(values)
        sources = tuple(column.to(out.dtype).node for column in columns)
        self.shrinking[out.slot] = Shrinking(longest, axis, max(points, 1), self._launches[-1].core)
        self.stores.append(graph.Store(target, graph.Compact(out.dtype, target.shape, sources, keep.node, True)))

    def check_indices(
        self,
        indices: Operand,
        table: Operand,
        axis: int,
        *,
        from_end: bool = False,
        ignored: int | None = None,
        skips_negative: bool = False,
        column: int | None = None,
        core: Core = Core.UNKNOWN,
    ) -> None:
        """The run faults, and writes nothing, unless each index names a place along `axis` or is the `ignored` one.

        With `from_end`, negative ones may count from the end. With `skips_negative`, they all pass. With a `column`,
        only that place of their last axis is checked.
        """
        size = table.shape[axis] if table.rank else 1
        lowest = ANY_NEGATIVE if skips_negative else -size if from_end else 0
        if not indices.is_empty:
            node = indices.node
            if column is not None:
                node = views.box(node, (*(0,) * (indices.rank - 1), column), (*indices.shape[:-1], 1))
            check = graph.IndexCheck(node, lowest, size - 1, ignored)
            self.pickings.append(Picking(check, table.name, table.slot, axis, core, column))

    def depart(self, reason: str) -> None:
        """The chip accepts the call, and computes something other than what it asks for."""
        self.warnings.append(reason)
        self.departures.append(reason)

    def reinterpret(self, x: Operand, dtype: DType, shape: Shape) -> Operand:
        """The memory from the first element of `x` on, as a dense tensor: for formats that strides do not describe.

        It is this view that is checked against the buffer, so `x` itself must not be used any more.
        """
        spec = dense_spec(dtype, shape)._replace(unpacked=x.spec.unpacked and dtype is x.dtype)
        spec = self.reinterpreted[x.slot] = spec._replace(offset=x.spec.offset * x.spec.stored_bits // spec.stored_bits)
        return Operand(x.name, spec, x.slot)

    def finish(self) -> None:
        """Records the Cast and the ViewCopy of each output that has been written so far."""
        for record in self._last_steps.values():
            record()
        self._last_steps.clear()

    def _copy_out(self, out: Operand, result: Value, dtype: DType | None, core: Core | None) -> None:
        held = result.held if isinstance(result, Interim) else self._written(result, dtype or out.dtype, out.size)
        is_reshaped = isinstance(result, Array) and not self._launches and self._first_rank != out.rank
        if not is_reshaped:
            _require_format(held.format, out)
        self.ledger.view_copy(self.ledger.cast(held, out.dtype, out.size, core) if dtype else held, out.spec)

    def _keep(self, node: graph.Node, held: Intermediate) -> Array:
        self._held[node] = self._held[getattr(node, "base", node)] = held
        self._unread[held] = None
        self._dtypes[held] = node.dtype
        return Array(node)

    def _interim(self, held: Intermediate, dtype: DType, shape: Shape) -> Interim:
        interim = self._unread[held] = Interim(held, dtype, shape)
        return interim

    def _stored_dtype(self, value: Value) -> DType:
        """A card's dtype for it, where ours may be widened."""
        if isinstance(value, Interim) or (origin := self._origin(value.node)) is None:
            return value.dtype
        stored = self._dtypes[self._held[origin]]
        return stored if computed_in(stored) is value.dtype else value.dtype

    def _origin(self, node: graph.Node) -> object:
        """What these values are held under, if they only view or convert something that is held."""
        while node not in self._held:
            if isinstance(node, graph.View):
                node = node.source
            elif isinstance(node, graph.Map) and node.op is graph.Op.CONVERT:
                node = node.operands[0]
            elif isinstance(node, graph.Strided) and node.base in self._held:
                return node.base
            elif isinstance(node, graph.Strided) and isinstance(node.base, graph.Temporary):
                node = node.base.value
            else:
                return None
        return node

    def _take(self, value: Value) -> Intermediate:
        """Where a card has this value, which the next step then does not read."""
        if isinstance(value, Interim):
            held = value.held
        elif (origin := self._origin(value.node)) is None:
            held = self._result(value.dtype, value.size)
        else:
            held = self._held[origin]
        self._unread.pop(held, None)
        return held

    def _written(self, values: Array, dtype: DType, size: int) -> Intermediate:
        """Where a card has the values of an output. Only an operator without steps copies what it has read."""
        held = self._held.get(self._origin(values.node))
        if held and held in self._overwritten:
            return held
        if held is None or self._recorded(dtype, size):
            return self._result(dtype, size)
        is_final = held.born >= self._launches[0].number if self._launches else not self._own_step
        return (
            held if is_final and (not held.born or held.size == byte_size(dtype, size)) else self._result(dtype, size)
        )

    def _recorded(self, dtype: DType, size: int) -> Intermediate | None:
        interims = (each for each in self._unread.values() if each is not None)
        return next((each.held for each in interims if each.dtype is dtype and each.size == size), None)

    def _result(self, dtype: DType, size: int) -> Intermediate:
        """What no step has given yet is a recorded result, or one of the latest step, or of the own one."""
        if self._own_step and not self._launches:
            self._launch(self._own_step, self._first_dtype or dtype)
        if held := self._recorded(dtype, size):
            del self._unread[held]
            return held
        if self._launches:
            return self._new_result(dtype, size)
        return self.ledger.workspace.result(dtype, size, self.ledger.workspace.launch(*self._unread))

    def _new_result(self, dtype: DType, size: int) -> Intermediate:
        return self.ledger.workspace.result(dtype, size, self._launches[-1].number, self._launches[-1].format)

    def _launch(self, step: Step, by: By, reads: Sequence[Value] | None = None) -> None:
        inputs = list(self._unread) if reads is None else [self._take(value) for value in reads]
        if reads is None:
            self._unread.clear()
        core = step.core(self.chip, *by) if isinstance(by, tuple) else step.core(self.chip, by)
        self.ledger.steps.append(step.name)
        self.ledger.kernels.append((step.kernel_on(core), core))
        format = inputs[0].format if step.keeps_format and inputs else Format.ND
        self._launches.append(_Launch(self.ledger.workspace.launch(*inputs), core, format))


def _require_format(format: Format, out: Operand) -> None:
    if format not in (Format.ND, out.spec.format):
        raise step_failed(f"{out.name} has format {out.spec.format.name}, but the result has {format.name}")


def require_copyable(values: Value, out: Operand, format: Format = Format.ND) -> None:
    """ViewCopy's own checks, where the operator has made none. `format` is that of the result."""
    if values.dtype is not out.dtype:
        raise step_failed(f"{out.name} is {log_name(out.dtype)}, but the result is {log_name(values.dtype)}")
    _require_format(format, out)
    if values.shape != out.shape and not values.size == out.size == 1:
        raise step_failed(f"{out.name} has shape {list(out.shape)}, but the result has shape {list(values.shape)}")
