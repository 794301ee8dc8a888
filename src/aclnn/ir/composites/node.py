"""What every composite is, and how a back end takes one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir import graph
from aclnn.ir.array import Array

Kinds = Sequence[tuple[DType, Shape]]


class Composite:
    """A frozen dataclass of operands and attributes, which its operator has checked."""

    def kinds(self) -> Kinds:
        """Of each result."""
        raise NotImplementedError

    def lowered(self) -> Sequence[Array]:
        """The results, made of primitives. This defines them: a tuned kernel is tested against it."""
        raise NotImplementedError

    def results(self) -> list[Array]:
        return [Array(Result(dtype, shape, self, number)) for number, (dtype, shape) in enumerate(self.kinds())]


@dataclass(frozen=True, eq=False)
class Result(graph.Node):
    composite: Composite
    number: int


class Tuning(NamedTuple):
    """A back end's word that it computes a composite in one pass. The operands have the results' rank."""

    operands: tuple[graph.Node, ...]  # their views and maps are fused into it
    settings: Any  # plain data, whose type tells the back end which kernel is meant


Offers = Mapping[type[Composite], Callable[[Any], Tuning | None]]
"""A back end's table. A function declines a composite by giving None."""

Substitute = Callable[[graph.Node], graph.Node]
"""A back end's own way to the values of a primitive, or that very node. It sees operands before their users."""
