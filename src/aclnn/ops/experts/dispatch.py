"""A copy of each token for each of its experts, sorted by expert: what the versions of InitRouting share."""

from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import argsort, take
from aclnn.ops import Composer, Operand
from aclnn.ops.experts.rows import flat_indices, histogram, inverse, rows_at
from aclnn.ops.experts.token_codes import Coded, Mode
from aclnn.ops.terms import LARGEST_INT32, DType, Shape


class Dispatch(NamedTuple):
    """A choice is one token's choice of one expert, and they are numbered token by token."""

    order: Array  # the choices, sorted by expert
    tokens: Array  # by row of the result: its token, or -1 for a row of zeros
    experts: Array  # by row: its expert, counted from the first active one
    places: Array  # by choice: its row, or -1 if it has none
    counts: Array  # by active expert: the choices of it


def sorted_by_expert(call: Composer, chosen: Operand, rows: Shape, count: int, first: int | None = None) -> Dispatch:
    """`rows` is the result's shape without the width: its length, or the experts and the capacity of each.

    Given the `first` active expert, choices outside the `count` from there on have no row. Those of
    earlier experts come last in the order.
    """
    experts, k = flat_indices(call, chosen) - (first or 0), chosen.size // chosen.shape[0]
    drops = first is not None or len(rows) == 2
    keys = where(experts < 0, LARGEST_INT32, experts) if drops else experts
    order, counts = argsort(keys).stored(), histogram(experts, count)
    places = inverse(order, order.size)
    if len(rows) == 1:
        choices = order.sliced(0, 0, rows[0])
        tokens, owners = choices / k, take(keys, 0, choices).stored()
        if drops:
            tokens, places = where(owners < count, tokens, -1), where(keys < count, places, -1)
        return Dispatch(order, tokens.stored(), owners, places, counts)
    starts, seats = (counts.scan(Op.ADD, 0) - counts).stored(), iota(rows, 1)
    tokens = where(seats < counts.unsqueezed(1), take(order, 0, starts.unsqueezed(1) + seats) / k, -1)
    seat = places - take(starts, 0, keys)
    places = where((keys < count) & (seat < rows[1]), keys * rows[1] + seat, -1)
    flat = (rows[0] * rows[1],)
    return Dispatch(order, tokens.stored().reshape(flat), iota(rows, 0).stored().reshape(flat), places, counts)


def result_rows(choices: int, active: int, pads: int, experts: int, capacity: int) -> Shape:
    return (experts, capacity) if pads else (min(active, choices) if active > 0 else choices,)


def coded_rows(call: Composer, x: Operand, factors: Operand | None, mode: Mode, dispatch: Dispatch) -> Coded:
    """Each token is quantised once, unless each expert has a row of `factors` of its own."""
    values = call.read(x).to(DType.FLOAT)
    if factors and factors.shape[0] > 1:
        rows = rows_at(values, dispatch.tokens) * take(call.read(factors), 0, dispatch.experts)
        return mode.code(rows, mode.dtype, x.dtype)
    codes, scales = mode.code(values * call.read(factors) if factors else values, mode.dtype, x.dtype)
    return rows_at(codes, dispatch.tokens), None if scales is None else rows_at(scales, dispatch.tokens)
