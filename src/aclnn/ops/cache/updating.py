"""One AI Core kernel that changes some of its arguments where they lie."""

from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.subscripts import Spots
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Step


class Kernel:
    """Its launch is recorded at once. Unless it `takes_strides`, a card copies strided tensors for it, and back."""

    def __init__(self, call: Composer, name: str, *operands: Operand | None, takes_strides: bool = False) -> None:
        given = [x for x in operands if x]
        self._call = call
        self._held = {x.slot: moves.as_given(x) if takes_strides else moves.contiguous(call, x) for x in given}
        call.launch(Step(name, Core.AICORE), given[0].dtype, *self._held.values())

    def write(self, x: Operand, part: Array, values: Array) -> None:
        """`part` is a view of `x`."""
        assert isinstance(part.node, graph.Strided)
        if (held := self._held[x.slot]).held.born:
            self._call.write_part(x, part, values, made=held)
        else:
            self._call.stores.append(graph.Store(part.node, self._call.round(values, part.dtype).node))

    def put(self, x: Operand, places: Spots, values: Array) -> None:
        """`places` are in a view of `x`."""
        self.write(x, places.run, places.filled(self._call.round(values, places.run.dtype)))


def stored(x: Operand) -> Array:
    return Array(x.node)


def floats(x: Operand) -> Array:
    return stored(x).rounded(x.dtype)
