"""One AI Core kernel that changes some of its arguments where they lie."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.subscripts import Spots
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Step, undefined
from aclnn.ops.indexing.places import flat
from aclnn.ops.quant.codes import quantised
from aclnn.ops.terms import DType, Shape


class Kernel:
    """Its launch is recorded at once. A card copies strided tensors for it, and back, but for those `in_view`."""

    def __init__(
        self, call: Composer, name: str, *operands: Operand | None, in_view: Iterable[Operand | None] = ()
    ) -> None:
        given, views = [x for x in operands if x], {x.slot for x in in_view if x}
        self._call = call
        self._held = {x.slot: moves.as_given(x) if x.slot in views else moves.contiguous(call, x) for x in given}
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


def front(x: Operand, shape: Shape) -> Array:
    """A kernel reads as many elements as it needs."""
    if x.size < math.prod(shape):
        raise undefined(f"{x.name} has {x.size} elements, but {math.prod(shape)} are read")
    return flat(stored(x)).sliced(0, 0, math.prod(shape)).reshape(shape)


def report_strides(call: Composer, *operands: Operand | None) -> None:
    """For a kernel that is handed views, and takes them for dense."""
    for x in operands:
        if x and not x.spec.is_contiguous:
            call.depart(f"{x.name} has strides {list(x.spec.strides)}, which {call.chip.name}'s kernel ignores")


class Coding(NamedTuple):
    """How values become the codes of a quantised cache. Without a scale, they are stored as they are."""

    scale: Operand | None
    offset: Operand | None

    def applied(self, values: Array, dtype: DType, row: Shape, *, divides: bool) -> Array:
        """The factors have one element, or one for each of `row`, which broadcasts to the values."""
        if not self.scale:
            return values
        scale, *offset = (stored(x).to(DType.FLOAT).reshape(row if x.size > 1 else ()) for x in self if x)
        values = values / scale if divides else values * scale
        return quantised(values + offset[0] if offset else values, dtype)
