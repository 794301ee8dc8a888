"""One phase 1 in the making: the graph that we compute, beside the ledger of what a card would do instead."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType, dtypes, log_name
from aclnn.core.spec import Format, Shape, Spec, dense_spec, describe_view, reach
from aclnn.ir import graph, views
from aclnn.ir.array import Array, computed_in
from aclnn.level0.cast import core_of_cast
from aclnn.level0.conversion import cast_value, saturated
from aclnn.level0.layouts import is_dense_permutation
from aclnn.level0.ledger import Held, Ledger
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step, step_failed

_NO_STRIDED_COPY = dtypes("COMPLEX32 FLOAT4_E2M1 FLOAT4_E1M2 INT4")


class Picking(NamedTuple):
    """Indices that name places along one axis of a tensor."""

    check: graph.IndexCheck
    table_name: str
    table_slot: int
    axis: int
    core: Core  # decides the status of a bad index


class Composer:
    """An operator reads its arguments, takes its steps and writes its results.

    Reading records Contiguous, and Cast where a dtype is named. Writing records Cast where a dtype is named, and
    ViewCopy. An operator that takes no `step` itself is given the one of its declaration.
    """

    def __init__(self, chip: Chip, own_step: Step | None) -> None:
        self.chip = chip
        self.ledger = Ledger(chip)
        self.warnings: list[str] = []
        self.departures: list[str] = []  # how the values differ from those that the caller asked for
        self.stores: list[graph.Store] = []
        self.pickings: list[Picking] = []
        self.reinterpreted: dict[int, Spec] = {}  # by slot: the memory that is touched, where the view does not say
        self.relabelled: dict[int, Spec] = {}  # by slot: what phase 1 turns the caller's descriptor into
        self._own_step = own_step
        self._held: dict[graph.Node, Held] = {}  # the values that a card has in memory too
        self._unread: dict[graph.Node, Held] = {}  # of those, what the next step reads
        self._first_dtype: DType | None = None  # of what was read first, which decides the own step's core
        self._latest: tuple[int, Core] | None = None  # the launch and the core of the latest step that computed
        self._last_steps: dict[int, Callable[[], None]] = {}  # by output; they wait until all has been read

    def view(self, x: Operand, dtype: DType | None = None) -> Array:
        """The elements as they are stored, for moving; with `dtype`, after the chip's Cast."""
        if x.node not in self._held:
            if not x.spec.is_contiguous:
                require_inside_storage(x)
            self._keep(x.node, self.ledger.contiguous(x.spec))
        self._first_dtype = self._first_dtype or dtype or x.dtype
        return self.cast(Array(x.node), dtype, x.name) if dtype else Array(x.node)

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
        self.ledger.steps.append("BroadcastTo")
        held = self.ledger.launch(values.dtype, math.prod(shape), self._take(values))
        return self._keep(views.broadcast(values.node, shape), held)

    def step(self, step: Step, values: Array, dtype: DType | None = None, *, by: DType | None = None) -> Array:
        """A kernel that reads all that is still unread, and gives `values` rounded to `dtype`, as they are stored.

        Its core goes `by` that dtype, or else by the result's. Further results of the same kernel are simply written.
        """
        dtype = dtype or values.dtype
        launch = self._launch(step, by or dtype)
        return self._keep(self.round(values, dtype).node, self.ledger.workspace.result(dtype, values.size, launch))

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
        if self._latest or not (self._own_step and self._first_dtype):
            return not self._latest or self._latest[1] is not Core.AICPU
        return self._own_step.core(self.chip, self._first_dtype) is not Core.AICPU

    def write(self, out: Operand, values: Array, dtype: DType | None = None) -> None:
        """Rounds to the output's dtype; or to `dtype`, which the chip's Cast then converts.

        The values have the output's size, in any shape, or broadcast to it.
        """
        if out.is_empty:
            return
        result, stored = values, self.round(values, dtype or out.dtype)
        core = core_of_cast(self.chip, "the result", stored.dtype, out.dtype, out.shape)
        if out.dtype in _NO_STRIDED_COPY and not out.spec.unpacked:
            require_no_gaps(out)
        self._last_steps[out.slot] = partial(self._copy_out, out, result, dtype, core)
        values = Array(cast_value(stored.node, out.dtype, self.chip))
        if values.size != out.size:
            values = values.broadcast_to(out.shape)
        if target := views.reshaped_in_place(out.node, values.shape):
            self.stores.append(graph.Store(target, values.node))
        else:
            self.stores.append(graph.Store(out.node, values.reshape(out.shape).node))

    def write_part(self, out: Operand, part: Array, values: Array) -> None:
        """For an output that is made in blocks. `part` is a view of `Array(out.node)`, of the values' shape."""
        assert isinstance(part.node, graph.Strided) and part.shape == values.shape
        self._last_steps[out.slot] = partial(self._copy_out, out, values, None, None)
        self.stores.append(graph.Store(part.node, self.round(values, part.dtype).node))

    def write_directly(self, out: Operand, step: Step, values: Array) -> None:
        """A step whose kernel writes the caller's output itself."""
        self._launch(step, values.dtype)
        self.stores.append(graph.Store(out.node, values.node))

    def check_indices(
        self, indices: Operand, table: Operand, axis: int, *, from_end: bool = False, core: Core = Core.UNKNOWN
    ) -> None:
        """The run faults, and writes nothing, unless each index names a place along `axis`.

        With `from_end`, negative ones may count from the end.
        """
        size = table.shape[axis] if table.rank else 1
        if not indices.is_empty:
            check = graph.IndexCheck(indices.node, -size if from_end else 0, size - 1)
            self.pickings.append(Picking(check, table.name, table.slot, axis, core))

    def depart(self, reason: str) -> None:
        """The chip accepts the call, and computes something other than what it asks for."""
        self.warnings.append(reason)
        self.departures.append(reason)

    def reinterpret(self, x: Operand, dtype: DType, shape: Shape) -> Operand:
        """The memory from the first element of `x` on, as a dense tensor: for formats that strides do not describe.

        It is this view that is checked against the buffer, so `x` itself must not be used any more.
        """
        offset = x.spec.offset * x.spec.stored_bits // dtype.bits
        spec = self.reinterpreted[x.slot] = dense_spec(dtype, shape)._replace(offset=offset)
        return Operand(x.name, spec, x.slot)

    def finish(self) -> None:
        for record in self._last_steps.values():
            record()

    def _copy_out(self, out: Operand, result: Array, dtype: DType | None, core: Core | None) -> None:
        held = self._take(result, dtype or out.dtype, out.size, is_last=True)
        self.ledger.view_copy(self.ledger.cast(held, out.dtype, out.size, core) if dtype else held, out.spec)

    def _keep(self, node: graph.Node, held: Held) -> Array:
        self._held[node] = self._unread[node] = held
        return Array(node)

    def _take(self, values: Array, dtype: DType | None = None, size: int = 0, *, is_last: bool = False) -> Held:
        """Where a card has these values. What no step has given yet is a result of the latest, or of the own one."""
        if not self._latest and self._own_step and (is_last or values.node not in self._held):
            launch = self._launch(self._own_step, self._first_dtype or dtype or values.dtype)
        elif values.node in self._held and not (is_last and self._latest and self._held[values.node] is None):
            self._unread.pop(values.node, None)
            return self._held[values.node]
        elif self._latest:
            launch = self._latest[0]
        else:  # a view of what was read last
            return next(reversed(self._held.values()), None)
        return self.ledger.workspace.result(dtype or values.dtype, size or values.size, launch)

    def _launch(self, step: Step, dtype: DType) -> int:
        core = step.core(self.chip, dtype)
        self.ledger.steps.append(step.name)
        self.ledger.kernels.append((step.kernel or step.name, core))
        self._latest = self.ledger.workspace.launch(*self._unread.values()), core
        self._unread.clear()
        return self._latest[0]


def require_inside_storage(x: Operand) -> None:
    spec = x.spec
    low, high = (spec.offset + bound for bound in reach(spec.shape, spec.strides))
    if low < 0 or high >= math.prod(spec.storage_shape):
        raise step_failed(
            f"{x.name} is {describe_view(spec)}, which reaches elements {low} to {high}, "
            f"outside its storage of shape {list(spec.storage_shape)}"
        )


def require_no_gaps(out: Operand) -> None:
    """For the dtypes that no kernel, a card's or ours, stores with strides."""
    if not (out.spec.is_contiguous or is_dense_permutation(out.spec)):
        raise step_failed(
            f"{out.name} has strides {list(out.spec.strides)}; "
            f"a {log_name(out.dtype)} output must be contiguous, or a transposition of a contiguous tensor"
        )


def require_copyable(values: Array, out: Operand, format: Format = Format.ND) -> None:
    """ViewCopy's own checks, where the operator has made none. `format` is that of the result."""
    if values.dtype is not out.dtype:
        raise step_failed(f"{out.name} is {log_name(out.dtype)}, but the result is {log_name(values.dtype)}")
    if format not in (Format.ND, out.spec.format):
        raise step_failed(f"{out.name} has format {out.spec.format.name}, but the result has {format.name}")
    if values.shape != out.shape and not values.size == out.size == 1:
        raise step_failed(f"{out.name} has shape {list(out.shape)}, but the result has shape {list(values.shape)}")
