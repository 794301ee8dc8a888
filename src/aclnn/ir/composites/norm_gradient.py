"""The gradients of a norm over each row, which sum both along the rows and across them."""

from dataclasses import dataclass

from aclnn.ir.array import Array
from aclnn.ir.composites.node import Composite, Kinds


def norm_gradients(gradient: Array, standard: Array, weighted: Array, scales: Array, first: int) -> list[Array]:
    """Of the input, the weight and the bias. A row is the axes from `first` on, and `standard` the normalised input."""
    axes = range(first, gradient.rank)
    of_input = scales * (weighted - weighted.mean(axes) - standard * (weighted * standard).mean(axes))
    return [of_input, (gradient * standard).sum(range(first)), gradient.sum(range(first))]


@dataclass(frozen=True, eq=False)
class NormGradient(Composite):
    """All three, of a matrix."""

    gradient: Array
    standard: Array
    weights: Array  # one row
    scales: Array  # one column

    def kinds(self) -> Kinds:
        return [(self.gradient.dtype, each.shape) for each in (self.gradient, self.weights, self.weights)]

    def lowered(self) -> list[Array]:
        return norm_gradients(self.gradient, self.standard, self.gradient * self.weights, self.scales, 1)
