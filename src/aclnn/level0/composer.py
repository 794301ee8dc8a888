"""The record of one phase 1: what a card would do, and the graph that we compute instead."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Shape, Spec, dense_spec, describe_view, reach
from aclnn.core.status import AclnnError, Status
from aclnn.ir import graph, views
from aclnn.ir.array import Array, computed_in
from aclnn.level0.conversion import cast_value
from aclnn.level0.layouts import is_dense_permutation
from aclnn.level0.workspace import Intermediate, Workspace


class Core(Enum):
    AICORE = "AICORE"
    AICPU = "AICPU"
    UNKNOWN = "UNKNOWN"  # the operator does not follow upstream's steps


@dataclass(frozen=True)
class Operand:
    """An argument or an intermediate. `spec` is how a card would hold it, and `node` how we compute it."""

    name: str
    spec: Spec
    node: graph.Node
    memory: Intermediate | None = None  # None: the caller's

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def rank(self) -> int:
        return self.spec.rank

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def is_empty(self) -> bool:
        return 0 in self.spec.shape

    @property
    def input(self) -> graph.Strided:
        """The caller's tensor that this is, or is a plain copy of."""
        assert isinstance(self.node, graph.Strided)
        return self.node

    @property
    def slot(self) -> int:
        slot = self.input.base
        assert isinstance(slot, int)
        return slot


class Picking(NamedTuple):
    """Indices that name places along one axis of a tensor."""

    check: graph.IndexCheck
    table: Operand
    axis: int
    core: Core  # decides the status of a bad index


class Composer:
    """Operators `read` their arguments and `write` their results. Replayed ones use this package's steps instead."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.steps: list[str] = []
        self.kernels: list[tuple[str, Core]] = []
        self.warnings: list[str] = []
        self.workspace = Workspace()
        self.stores: list[graph.Store] = []
        self.pickings: list[Picking] = []
        self.reinterpreted: dict[int, Spec] = {}  # by slot: the memory that is touched, where the view does not say
        self.relabelled: dict[int, Spec] = {}  # by slot: what phase 1 turns the caller's descriptor into
        self._copies: dict[tuple[int, DType], int] = {}  # by slot and dtype: the size of what a card would make
        self.copies_between_arguments = False  # by a memory copy, which CANN cannot repeat

    def view(self, x: Operand) -> Array:
        """The elements as they are stored, for moving."""
        if not x.spec.is_contiguous:
            require_inside_storage(x)
            self._copies[x.slot, x.dtype] = x.size
        return Array(x.node)

    def read(self, x: Operand, dtype: DType | None = None) -> Array:
        """The values after the chip's cast to `dtype`, for arithmetic: narrow floats are then widened to FLOAT."""
        values, dtype = self.view(x), dtype or x.dtype
        if dtype is not x.dtype:
            self._copies[x.slot, dtype] = x.size
        elif dtype is DType.BOOL:
            values = values.to(DType.UINT8)  # any byte but 0 is true
        return self.cast(values, dtype).to(computed_in(dtype))

    def cast(self, values: Array, dtype: DType) -> Array:
        """By this chip's rules."""
        return Array(cast_value(values.node, dtype, self.chip))

    def write(self, out: Operand, values: Array, dtype: DType | None = None) -> None:
        """Rounds to `dtype`, by default the output's, and casts that to the output.

        The values have the output's size, in any shape, or broadcast to it.
        """
        if out.is_empty:
            return
        if out.spec.stored_bits < 8:
            require_no_gaps(out)
        dtype = dtype or out.dtype
        if dtype is not out.dtype or not out.spec.is_contiguous:
            self._copies[~out.slot, dtype] = out.size
        values = self.cast(values.to(dtype), out.dtype)
        if values.size != out.size:
            values = values.broadcast_to(out.shape)
        if target := views.reshaped_in_place(out.input, values.shape):
            self.stores.append(graph.Store(target, values.node))
        else:
            self.stores.append(graph.Store(out.input, values.reshape(out.shape).node))

    def write_part(self, part: Array, values: Array) -> None:
        """For an output that is made in blocks. `part` is a view of `Array(out.node)`, of the values' shape."""
        assert isinstance(part.node, graph.Strided) and part.shape == values.shape
        self.stores.append(graph.Store(part.node, values.to(part.dtype).node))

    def check_indices(
        self, indices: Operand, table: Operand, axis: int, *, from_end: bool = False, core: Core = Core.UNKNOWN
    ) -> None:
        """The run faults, and writes nothing, unless each index names a place along `axis`.

        With `from_end`, negative ones may count from the end.
        """
        size = table.shape[axis] if table.rank else 1
        if not indices.is_empty:
            check = graph.IndexCheck(indices.input, -size if from_end else 0, size - 1)
            self.pickings.append(Picking(check, table, axis, core))

    def reinterpret(self, x: Operand, dtype: DType, shape: Shape) -> Operand:
        """The memory from the first element of `x` on, as a dense tensor: for formats that strides do not describe.

        It is this view that is checked against the buffer, so `x` itself must not be used any more.
        """
        offset = x.spec.offset * x.spec.stored_bits // dtype.bits
        spec = self.reinterpreted[x.slot] = dense_spec(dtype, shape)._replace(offset=offset)
        return Operand(x.name, spec, graph.argument(x.slot, spec))

    def finish(self, name: str) -> None:
        """An operator that took no level-0 steps counts as one, with workspace for what a card would have to copy."""
        if self.stores and not self.steps:
            self.steps.append(name)
            self.kernels.append((name, Core.UNKNOWN))
            for (_, dtype), size in self._copies.items():
                self.workspace.result(-(-size * dtype.bits // 8))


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


def step_failed(reason: str) -> AclnnError:
    """What the caller sees when a building block returns null."""
    return AclnnError(Status.ACLNN_ERR_INNER_NULLPTR, reason)
