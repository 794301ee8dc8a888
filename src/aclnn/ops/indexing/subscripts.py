"""Reading and writing through a list of index tensors, as in `x[i, :, j]`."""

import math
from functools import reduce
from typing import NamedTuple

from aclnn.core.spec import row_major
from aclnn.ir import structure, views
from aclnn.ir.array import Array
from aclnn.ir.formulas import minimum, where
from aclnn.ir.subscripts import merged
from aclnn.ops import Composer, Core, Operand, Results, checks, invalid, operator, step_failed, undefined, unsupported
from aclnn.ops.failures import unchecked
from aclnn.ops.indexing.places import added, along, as_limits, flat, for_arithmetic, owners, ranks
from aclnn.ops.indexing.subscript_routes import Subscripts, record_reading, record_writing
from aclnn.ops.movement.common import deliver, elements
from aclnn.ops.movement.indices import checked_places
from aclnn.ops.movement.touched import summed_at
from aclnn.ops.terms import NUMBERS, ByChip, DType, Shape, broadcast_shapes

_PUT = ByChip(f"{NUMBERS} BOOL", from_a2="BF16", on_310b="BF16", on_310p="BF16")
_READ = ByChip(f"{NUMBERS} BOOL", from_a2="BF16", on_310b="BF16", on_310p="BF16", on_950="COMPLEX64")
_SUBSCRIPTS = ByChip("INT32 INT64 BOOL")


class _Selection(NamedTuple):
    """The indexed axes are merged into one, between the axes `before` and `after`, and the indices replace it."""

    subscripts: list[tuple[Operand, range]]  # each with the axes that it covers
    order: list[int]  # of the tensor's axes, with the indexed ones together
    before: Shape
    merged: int
    after: Shape
    shape: Shape  # of the indices, broadcast. A mask counts as having shape [1]

    @property
    def has_mask(self) -> bool:
        return any(_is_mask(index) for index, _ in self.subscripts)

    def table(self, values: Array) -> Array:
        return values.permute(self.order).reshape((*self.before, self.merged, *self.after))

    def weights(self, x: Operand) -> dict[int, int]:
        """How far a step along each indexed axis moves along the merged one."""
        indexed = [axis for _, axes in self.subscripts for axis in axes]
        return dict(zip(indexed, row_major(tuple((x.shape or (1,))[axis] for axis in indexed)), strict=True))

    def lies_apart_in(self, x: Operand) -> bool:
        """Whether `table` would copy all of `x`, though `run` need not."""
        if len(self.subscripts) < 2 or (self.has_mask and not x.spec.is_contiguous):
            return False
        return not views.reshaped_in_place(views.permute(x.node, self.order), (*self.before, self.merged, *self.after))

    def run(self, x: Operand) -> tuple[Array, dict[int, int], int]:
        """A view whose merged axis passes all that lies between the indexed ones; its weights, and its origin."""
        indexed = self.order[len(self.before) : x.rank - len(self.after)]
        run, steps, origin = merged(Array(x.node).permute(self.order), len(self.before), len(indexed))
        return run, dict(zip(indexed, steps, strict=True)), origin


def _is_mask(index: Operand) -> bool:
    return index.dtype is DType.BOOL and not index.is_empty


def _selection(x: Operand, indices: Subscripts) -> _Selection:
    sizes, subscripts, axis = x.shape or (1,), [], 0
    for index in indices:
        axes = range(axis, axis + (max(index.rank, 1) if _is_mask(index) else 1))
        if (axis := axes.stop) > len(sizes):
            raise invalid(f"{index.name} reaches axis {axis - 1}, but {x.name} has {x.rank} axes")
        if _is_mask(index):
            checks.require_result_shape(index, sizes[axes.start : axis])
        if not index.is_empty:
            subscripts.append((index, axes))
    indexed = [axis for _, axes in subscripts for axis in axes]
    others = [axis for axis in range(len(sizes)) if axis not in indexed]
    first = indexed[0] if indexed and indexed[-1] - indexed[0] < len(indexed) else 0
    before, picked, after = (tuple(sizes[axis] for axis in axes) for axes in (others[:first], indexed, others[first:]))
    shape = checks.broadcast_shape(*(index for index, _ in subscripts if not _is_mask(index)))
    shape = shape or (1,) * any(_is_mask(index) for index in indices)
    return _Selection(subscripts, others[:first] + indexed + others[first:], before, math.prod(picked), after, shape)


def _places(call: Composer, x: Operand, selection: _Selection, weights: dict[int, int], core: Core) -> Array:
    """Along the merged axis."""
    terms, limits = [], x if len(selection.subscripts) == 1 else as_limits(x, x.shape)
    for index, axes in selection.subscripts:
        if _is_mask(index):
            ends = flat(ranks(for_arithmetic(Array(index.node)))) + 1
            last = owners(ends, selection.shape[-1])
            places = minimum(last, (ends < ends.sliced(0, -1, None)).to(DType.INT64).sum(0))  # so that one broadcasts
        else:
            places = checked_places(call, index, limits, axes.start, from_end=True, core=core).reshape(index.shape)
        terms.append(places * next((weights[axis] for axis in reversed(axes) if weights[axis]), 0))
    return reduce(Array.__add__, terms).broadcast_to(selection.shape)


def _require_subscripts(call: Composer, indices: Subscripts) -> None:
    checks.require_supported(call, _SUBSCRIPTS, *(index for index in indices if not index.is_empty))


def _index_results(x: Operand, indices: Subscripts) -> Results:
    selection = _selection(x, indices)
    if selection.has_mask:
        raise TypeError("aclnnIndex needs `out` beside a mask, since its shape depends on the mask's values")
    return [(x.dtype, selection.before + selection.shape + selection.after if x.rank else ())]


@operator(
    "Index(Tensor self, TensorList indices, out Tensor out)",
    "nn/index",
    {"self out": _READ, "indices": _SUBSCRIPTS},
    results=_index_results,
    step=None,
)
def index(call: Composer, x: Operand, indices: Subscripts, out: Operand) -> None:
    """`self[indices]`, as in NumPy and PyTorch. An empty tensor among `indices` stands for a whole axis.

    A negative index counts from the end. A BOOL mask stands for the places of its true elements; the shape of `out`
    must then be given, and is trusted to have their number.
    """
    checks.require_one_dtype(call, _READ, x, out)
    _require_subscripts(call, indices)
    checks.require_plain_format(x, out, *indices)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, *indices)
    if x.is_empty or out.is_empty:
        return
    if all(each.is_empty for each in indices):
        raise undefined("indices has no tensor with an element")
    made, core = record_reading(call, x, indices, out)
    if out.size > 1 or out.rank == len(
        made.shape
    ):  # else the last Transpose has no shape, which passes for one element
        checks.require_result_shape(out, made.shape, step_failed)
    with unchecked():
        selection = _selection(x, indices)
        _, _, before, _, after, shape = selection
        if selection.has_mask and shape[-1] == 1 and out.rank > len(after):
            selection = selection._replace(shape=(*shape[:-1], out.shape[-1 - len(after)]))
        checks.require_result_shape(out, before + selection.shape + after)
    is_apart = selection.lies_apart_in(x)
    table, weights, origin = selection.run(x) if is_apart else (selection.table(elements(x)), selection.weights(x), 0)
    call.write(out, structure.take(table, len(before), _places(call, x, selection, weights, core) + origin), made=made)


def _spread(values: Array, shape: Shape) -> Array:
    extra = max(values.rank - len(shape), 0)
    if math.prod(values.shape[:extra]) != 1 or broadcast_shapes(values.shape[extra:], shape) != shape:
        raise undefined(f"values has shape {list(values.shape)}, which does not broadcast to {list(shape)}")
    return values.reshape(values.shape[extra:]).broadcast_to(shape)


def _require_masks_fit(x: Operand, indices: Subscripts) -> None:
    """Beside a mask, CANN takes every index for one."""
    axis = 0
    for index in indices if any(map(_is_mask, indices)) else ():
        if not index.is_empty and index.shape != x.shape[axis : axis + index.rank]:
            theirs = f"selfRef's, {list(x.shape)}, from axis {axis} on"
            raise invalid(f"{index.name} has shape {list(index.shape)}, which beside a mask must match {theirs}")
        axis += 1 if index.is_empty else index.rank


def _put_by_mask(selection: _Selection, table: Array, values: Array, accumulate: bool) -> Array:
    if len(selection.subscripts) > 1:
        raise unsupported("a mask beside other indices")
    (mask, _), axis, tail = selection.subscripts[0], len(selection.before), len(selection.after)
    count = values.shape[-1 - tail] if values.rank > tail else 1
    values, holds = (
        _spread(values, (*selection.before, count, *selection.after)),
        flat(for_arithmetic(Array(mask.node))),
    )
    if count > 1:
        values = structure.take(values, axis, ranks(holds))
    table, values = (for_arithmetic(table), added(table, values)) if accumulate else (table, values)
    return where(along(holds, axis, table.rank), values, table)


@operator(
    "IndexPutImpl(inout Tensor selfRef, TensorList indices, Tensor values, bool accumulate = false, "
    "bool unsafe = false)",
    "nn/index_put_impl",
    {"selfRef values": _PUT, "indices": _SUBSCRIPTS},
    step=None,
)
def index_put(call: Composer, x: Operand, indices: Subscripts, source: Operand, accumulate: bool, unsafe: bool) -> None:
    """`selfRef[indices] = values`, or with `accumulate` `+=`. An empty tensor among `indices` stands for a whole axis.

    A negative index counts from the end. Where a place is named twice, the last value stays; CANN promises no order.
    `unsafe` changes nothing. For a BOOL mask, `values` is trusted to have one entry, or one for each true element.
    Not implemented: a mask beside other indices.
    """
    checks.require_one_dtype(call, _PUT, x, source)
    _require_subscripts(call, indices)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if len(indices) > x.rank:
        raise invalid(f"indices has {len(indices)} tensors, but selfRef has only {x.rank} axes")
    _require_masks_fit(x, indices)
    if not x.rank and not source.is_empty:
        raise undefined("selfRef has no axes")
    if x.is_empty or source.is_empty or not (route := record_writing(call, x, indices, source, accumulate)):
        return
    with unchecked():
        selection = _selection(x, indices)
    _, order, before, _, after, shape = selection
    kept, values = Array(x.node), Array(source.node)
    is_apart = selection.lies_apart_in(x) and not selection.has_mask
    table, weights, origin = selection.run(x) if is_apart else (selection.table(kept), selection.weights(x), 0)
    if selection.has_mask:
        result = _put_by_mask(selection, table, values, accumulate)
    else:
        places = along(_places(call, x, selection, weights, route.core) + origin, len(before), table.rank)
        values = _spread(values, before + shape + after).reshape((*before, places.size, *after))
        if accumulate:
            result = summed_at(call, route.core, table, len(before), places, values, overlaps=is_apart)
        else:
            result = structure.scatter(table, len(before), places, values)
    if is_apart:
        made = route.made if route.made.dtype is x.dtype else call.record_cast(route.made, x.dtype)
        return call.write_part(x, table, result, made=made)
    deliver(
        call, x, result.reshape(x.shape[axis] for axis in order).permute(map(order.index, range(x.rank))), route.made
    )
