"""SwiGLU in its variants, and the choice of rows that the operators around it share."""

import math
from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, minimum, where
from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Operand, checks, invalid
from aclnn.ops.experts.rows import group_ends, kept
from aclnn.ops.terms import Shape, resized
from aclnn.ops.training import sigmoids
from aclnn.ops.unary.real_math import clamp, sigmoid, silu

PLAIN, INTERLEAVED, CLIPPED, CLIPPED_LATE = range(4)  # swigluMode


def axis_and_halved_shape(x: Operand, dim: int) -> tuple[int, Shape]:
    axis = checks.real_axis_of("dim", dim, x)
    if x.shape[axis] % 2:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but its size along dim {dim} must be even")
    return axis, resized(x.shape, axis, x.shape[axis] // 2)


def halves(values: Array, axis: int) -> tuple[Array, Array]:
    middle = values.shape[axis] // 2
    return values.sliced(axis, 0, middle), values.sliced(axis, middle, None)


class Gate(NamedTuple):
    """INTERLEAVED is CLIPPED, with the gates at the even places."""

    mode: int = PLAIN
    is_left: bool = True
    limit: float = math.inf
    alpha: float = 1
    bias: float = 0

    def applied(self, values: Array, axis: int = -1) -> Array:
        gate, other = self._parts(values, axis)
        if self.mode == PLAIN:
            return silu(gate) * other
        other = clamp(other, -self.limit, self.limit)
        if self.mode == CLIPPED_LATE:
            return minimum(silu(gate), self.limit) * other
        gate = minimum(gate, self.limit)
        return gate * sigmoid(gate * self.alpha) * (other + self.bias)

    def gradient(self, grad: Array, values: Array, axis: int = -1, *, passes_limit: bool = True) -> Array:
        """Of any mode but CLIPPED_LATE. `passes_limit` says whether a value right at the limit has one."""
        raw_gate, raw_other = gate, other = self._parts(values, axis)
        if self.mode != PLAIN:
            gate, other = minimum(gate, self.limit), clamp(other, -self.limit, self.limit) + self.bias
        scaled = gate if self.mode == PLAIN else gate * self.alpha
        rising, falling = sigmoids(scaled)
        parts = [grad * other * (rising * (1 + scaled * falling)), grad * (gate * rising)]
        if self.mode != PLAIN:
            sizes = raw_gate, abs(raw_other)
            is_cut = (size > self.limit if passes_limit else size >= self.limit for size in sizes)
            parts = [where(cut, 0, part) for cut, part in zip(is_cut, parts, strict=True)]
        if self.mode == INTERLEAVED:
            return concatenate([part.unsqueezed(-1) for part in parts], -1).reshape(values.shape)
        return concatenate(parts if self.is_left else parts[::-1], axis)

    def _parts(self, values: Array, axis: int) -> tuple[Array, Array]:
        if self.mode == INTERLEAVED:
            return values.sliced(axis, 0, None, 2), values.sliced(axis, 1, None, 2)
        left, right = halves(values, axis)
        return (left, right) if self.is_left else (right, left)


def as_rows(values: Array, axis: int = -1) -> Array:
    """With a row for each place before `axis`."""
    return values.reshape((math.prod(values.shape[:axis]), math.prod(values.shape[axis:])))


def within_groups(call: Composer, sizes: Operand | None, rows: Array) -> Array:
    """The rows after the last group become zeros."""
    if not sizes or sizes.is_empty:
        return rows
    end = group_ends(call.read(sizes).reshape((sizes.size,)), True, rows.shape[0]).sliced(0, -1, None)
    return kept(iota(rows.shape[:1], 0) < end, rows)
