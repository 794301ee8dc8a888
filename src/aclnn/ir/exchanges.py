"""Values that pass between devices in the middle of an operator. The device layer does the passing."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.status import unsupported
from aclnn.ir import graph, views
from aclnn.ir.array import Array
from aclnn.ir.graph import Routine

ROUTINES = Routine.ALL_GATHER, Routine.ALL_REDUCE, Routine.ALL_TO_ALL, Routine.REDUCE_SCATTER

carriers: list[Callable[..., None]] = []
"""Each takes a routine, its group, the dtype, and arrays of the operand and the result."""


class Group(NamedTuple):
    """A communicator, as an operator names it."""

    name: str
    sizes: tuple[int, ...]  # that it may have
    operator: str
    terms: str = ""  # on which all ranks must agree
    rank: int = -1  # of the caller, where that is an argument
    buffer_bytes: int = 0  # that HCCL_BUFFSIZE must give it

    def all_gather(self, x: Array) -> Array:
        """With a new first axis, by rank."""
        return self._passed(Routine.ALL_GATHER, x, (self.sizes[0], *x.shape))

    def all_reduce(self, x: Array) -> Array:
        return self._passed(Routine.ALL_REDUCE, x, x.shape)

    def all_to_all(self, x: Array) -> Array:
        """The first axis counts the ranks that it goes to, and then those that it has come from."""
        return self._passed(Routine.ALL_TO_ALL, x, x.shape)

    def reduce_scatter(self, x: Array) -> Array:
        """The sum over the ranks of this rank's place on the first axis."""
        return self._passed(Routine.REDUCE_SCATTER, x, x.shape[1:])

    def _passed(self, routine: Routine, x: Array, shape: Shape) -> Array:
        fields = self.name, [*map(int, self.sizes)], self.operator, self.terms, int(self.rank)
        note = json.dumps([x.dtype.name, *fields]).encode()
        described = graph.Strided(DType.UINT8, (len(note),), graph.Table(note), (1,))
        return Array(graph.Call(x.dtype, shape, routine, (described, views.in_memory(x.node)))).stored()


def carry_out(routine: Routine, note: Any, operand: Any, result: Any) -> None:
    if not carriers:
        raise unsupported("an operator that communicates, outside the C libraries,")
    dtype, name, sizes, *others = json.loads(note.tobytes())
    carriers[0](routine, Group(name, tuple(sizes), *others), DType[dtype], operand, result)
