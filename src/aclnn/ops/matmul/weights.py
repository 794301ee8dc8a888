"""The right operand of a product, multiplied where it lies: plain or in FRACTAL_NZ, and perhaps eight to a word."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand
from aclnn.ops.matmul.layouts import is_turned, strips_shape, swapped, without_copy
from aclnn.ops.quant import codes
from aclnn.ops.quant.scaling import spread
from aclnn.ops.terms import DType, Shape

NIBBLES_OF = {DType.INT32: DType.INT4, DType.FLOAT: DType.FLOAT4_E2M1}
"""What a word stands for in a quantised operand. The first of its eight elements is in the low bits."""


class Weight(NamedTuple):
    """`strips` has the batch, then strips, rows and a strip's width. A plain matrix is one strip."""

    strips: Array
    depth: int
    columns: int
    cuts_depth: bool = False  # the strips are those of the transpose

    @classmethod
    def plain(cls, matrices: Array) -> "Weight":
        return cls(matrices.unsqueezed(-3), matrices.shape[-2], matrices.shape[-1])

    @classmethod
    def of_strips(cls, strips: Array, stored: Shape, is_transpose: bool) -> "Weight":
        """Their padding may hold anything, and is left out of the sums."""
        depth, columns = swapped(stored[-2:]) if is_transpose else stored[-2:]
        return cls(strips.sliced(-2, 0, stored[-2]), depth, columns, is_transpose)

    def times(
        self, left: Array, formula: Callable[..., Array] | None = None, factors: Sequence[Array] = (), group: int = 0
    ) -> Array:
        """`left @ formula(self, *factors)`, in the dtype of `left`.

        A factor has a row for each `group` rows of the weight, or else just one; and one column, or all.
        """
        count, _, width = self.strips.shape[-3:]
        unit = math.gcd(group, width) if self.cuts_depth else group or self.depth
        count, width = (1, self.columns) if self.cuts_depth else (count, width)
        factors = [self._by_unit(factor, group, unit, count, width) for factor in factors]
        products = []
        for start, run in self._runs(unit):
            *_, outer, inner, size = run.shape
            first, right = start // unit, run.to(left.dtype)
            own = (each.sliced(-1, first, first + outer * inner).split(-1, (outer, inner, 1)) for each in factors)
            part = left.sliced(-1, start, start + outer * inner * size).split(-1, (1, 1, outer, inner, size))
            products.append(_contracted(part, (formula(right, *own) if formula else right).unsqueezed(-6)))
        total = sum(products[1:], products[0])
        return total.reshape((*total.shape[:-2], count * width)).sliced(-1, 0, self.columns)

    def _by_unit(self, factor: Array, group: int, unit: int, count: int, width: int) -> Array:
        """By strip, column and unit, which is the most rows that neither a group nor a strip parts."""
        units = -(-self.depth // unit)
        factor = factor.broadcast_to((*factor.shape[:-1], self.columns))
        factor = structure.padded(factor, -1, 0, count * width - self.columns)
        if not group:
            factor = factor.broadcast_to((*factor.shape[:-2], units, count * width))
        elif unit < group:
            factor = spread(factor, -2, units, group // unit).stored()
        return factor.split(-1, (count, width)).moved(-3, -1)

    def _runs(self, unit: int) -> Iterator[tuple[int, Array]]:
        """Each one's first row, and its elements: by strip and column, two axes of units, and the row within one."""
        rest, start = self.strips.moved(-1, -2), 0
        if self.cuts_depth:
            whole, left_over = divmod(self.depth, width := self.strips.shape[-1])
            if start := whole * width:
                strips = self.strips.sliced(-3, 0, whole).moved(-3, -2).unsqueezed(-4)
                yield 0, strips.split(-1, (width // unit, unit))
            rest = self.strips.sliced(-3, whole, whole + 1).sliced(-1, 0, left_over)
        whole, left_over = divmod(rest.shape[-1], unit)
        if whole:
            yield start, rest.sliced(-1, 0, whole * unit).split(-1, (1, whole, unit))
        if left_over:
            yield start + whole * unit, rest.sliced(-1, whole * unit, None).split(-1, (1, 1, left_over))


def _contracted(left: Array, right: Array) -> Array:
    rank = max(left.rank, right.rank)
    left, right = (x.reshape((1,) * (rank - x.rank) + x.shape) for x in (left, right))
    return structure.contract(left, right, [-3, -2, -1]).squeezed([-3, -2, -1])


def unpacked_shape(x: Operand) -> Shape:
    """Of a quantised operand as it lies in memory."""
    *batch, columns = swapped(x.shape) if is_turned(x.spec) else x.shape
    return (*batch, columns * (codes.NIBBLES_IN_WORD if x.dtype in NIBBLES_OF else 1))


def quantised_matrices(call: Composer, x: Operand, swaps: bool = False) -> Array:
    """The elements of a plain operand, transposed if it `swaps`."""
    if x.dtype not in NIBBLES_OF:
        values = call.view(without_copy(x))
    elif x.spec.is_contiguous or is_turned(x.spec):
        values = call.view(call.reinterpret(x, NIBBLES_OF[x.dtype], unpacked_shape(x)))
        swaps = swaps != is_turned(x.spec)
    else:
        values = codes.unpacked(call.view(x))
    return values.moved(-1, -2) if swaps else values


def blocked_weight(call: Composer, x: Operand, swaps: bool = False, width: int = 0) -> Weight:
    """Of quantised or 16-bit elements in FRACTAL_NZ, whose strides say only whether it is transposed."""
    dtype, stored = NIBBLES_OF.get(x.dtype, x.dtype), unpacked_shape(x)
    strips = call.reinterpret(x, dtype, strips_shape(stored, dtype, width or 256 // dtype.bits))
    return Weight.of_strips(call.view(strips), stored, swaps != is_turned(x.spec))
