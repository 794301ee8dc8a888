"""A tensor argument as an operator sees it."""

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, Spec
from aclnn.ir import graph


class Operand:
    """`spec` is the caller's descriptor, and `node` its elements in the graph."""

    __slots__ = ("dtype", "name", "node", "rank", "shape", "slot", "spec")

    def __init__(self, name: str, spec: Spec, slot: int, node: graph.Strided | None = None) -> None:
        self.name, self.spec, self.slot, self.node = name, spec, slot, node or graph.argument(slot, spec)
        self.dtype: DType = spec.dtype
        self.shape: Shape = spec.shape
        self.rank = len(spec.shape)

    def described_as(self, spec: Spec) -> "Operand":
        """The same elements, where CANN goes on with another descriptor."""
        return Operand(self.name, spec, self.slot, self.node)

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape
