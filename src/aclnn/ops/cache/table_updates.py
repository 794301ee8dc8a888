"""Replacing a few slices of a table, by their coordinates or as runs along an axis."""

import math
from functools import reduce

from aclnn.core.spec import row_major
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota
from aclnn.ir.subscripts import spots, unravelled
from aclnn.ops import Composer, Core, Operand, checks, invalid, kernel_refused, operator
from aclnn.ops.cache.updating import Kernel, floats, front, stored
from aclnn.ops.failures import ignoring_failure, refusing_with, unchecked
from aclnn.ops.indexing.elements import ND_UPDATE
from aclnn.ops.indexing.places import as_limits, flat
from aclnn.ops.norm.common import require_size
from aclnn.ops.quant.codes import Rounding, quantised
from aclnn.ops.terms import FP8, HALF_FLOATS, INDICES, ByChip, DType, log_name, resized

_BY_COORDINATES = ByChip(
    "FLOAT FLOAT16 BOOL", from_a2="BF16 INT8 INT16 INT32 INT64", on_950=f"UINT8 {FP8}", not_on_950="INT16 INT32"
)
_BY_RUNS = ByChip("FLOAT FLOAT16 INT8 INT32", from_a2="BF16", on_950=f"UINT8 {FP8}")
_IN_LISTS = "FLOAT FLOAT16 INT8 INT16 INT32 UINT8 UINT16 UINT32"
_LISTED, _MASK = ByChip("", from_a2=f"{_IN_LISTS} BF16", on_310p=_IN_LISTS), ByChip("UINT8")
_INT8, _CODES = ByChip("INT8"), ByChip("", on_950=f"INT8 {FP8}")
_QUANTISED = ByChip("", from_a2="FLOAT16 BF16", on_310p="FLOAT16")
_QUANT_TAKES = {
    "indices": INDICES,
    "updates": _QUANTISED,
    "quantScales": ByChip("FLOAT BF16"),
    "quantZeroPoints": ByChip("INT32 BF16"),
}
_QUANT_PARAMS = (
    "inout Tensor selfRef, Tensor indices, Tensor updates, Tensor quantScales, Tensor? quantZeroPoints, "
    "int64_t axis = -2, int64_t quantAxis = -1, int64_t reduction = 1"
)
_MOST_COORDINATES, _MOST_COORDINATES_IN_A_VIEW = 7, 4


@operator(
    "ScatterNdUpdate(inout Tensor varRef, Tensor indices, Tensor updates)",
    "nn/scatter_nd_update",
    {"varRef updates": _BY_COORDINATES, "indices": INDICES},
    step=None,
)
def scatter_nd_update(call: Composer, x: Operand, indices: Operand, updates: Operand) -> None:
    """Replaces slices of `varRef`. The last axis of `indices` has the coordinates of each, on the first axes.

    A slice outside the tensor is passed over, as a padded token's -1 is. The chips before the 950 test only the place
    that the coordinates add up to, so one that is too large for its axis carries into the axis before. Where a slice is
    named twice, the last stays.
    """
    checks.require_one_dtype(call, _BY_COORDINATES, x, updates)
    checks.require_supported(call, INDICES, indices)
    if x.is_empty or indices.is_empty or updates.is_empty:
        return
    *outer, depth = indices.shape or (0,)
    shape = (*outer, *x.shape[depth:])
    with refusing_with(kernel_refused) if call.chip.is_950 else unchecked():
        if not 1 <= depth <= min(x.rank, _MOST_COORDINATES) or (call.chip.is_950 and not outer):
            wanted = f"2 axes or more, the last with 1 to {min(x.rank, _MOST_COORDINATES)} coordinates"
            raise invalid(f"indices has shape {list(indices.shape)}, but must have {wanted}")
        if call.chip.is_950:
            checks.require_shape(updates, shape)
    in_view = [x] if depth <= _MOST_COORDINATES_IN_A_VIEW and _takes_view(call, x, depth) else []
    kernel = Kernel(call, ND_UPDATE.name, x, indices, updates, in_view=in_view)
    points = stored(indices).to(DType.INT64).reshape((*(outer or [1]), depth))
    coordinates = [points.sliced(-1, axis, axis + 1).squeezed(-1) for axis in range(depth)]
    if depth > 1 and not call.chip.is_950:
        terms = (each * step for each, step in zip(coordinates, row_major(x.shape[:depth]), strict=True))
        coordinates = unravelled(reduce(Array.__add__, terms), x.shape[:depth])
    values = stored(updates) if updates.shape == shape else front(updates, shape)
    kernel.put(x, spots(stored(x), *coordinates), values.reshape(points.shape[:-1] + x.shape[depth:]))


def _takes_view(call: Composer, x: Operand, depth: int) -> bool:
    dense_from = depth if call.chip.is_950 else 1
    is_dense = x.spec._replace(shape=x.shape[dense_from:], strides=x.spec.strides[dense_from:]).is_contiguous
    return is_dense and (call.chip.is_950 or (call.chip.is_a2_or_a3 and x.spec.strides[0] > math.prod(x.shape[1:])))


@operator(
    "InplaceScatterUpdate(inout Tensor data, Tensor indices, Tensor updates, int64_t axis)",
    "nn/scatter_update",
    {"data updates": _BY_RUNS, "indices": INDICES},
    step=None,
)
def scatter_update(call: Composer, x: Operand, indices: Operand, updates: Operand, axis: int) -> None:
    """Writes `updates[i]` into `data[i]`, from the place `indices[i]` along `axis` on.

    With two columns, `indices[i]` names the member of `data`'s first axis, and then the place. The kernels of the chips
    before the 950 are not public, so shapes that its tiling refuses have no known outcome there.
    """
    checks.require_one_dtype(call, _BY_RUNS, x, updates)
    checks.require_supported(call, INDICES, indices)
    if empty := next((each for each in (x, indices, updates) if each.is_empty), None):
        raise invalid(f"{empty.name} has shape {list(empty.shape)}, but must not be empty")
    checks.require_rank(updates, x.rank)
    checks.require_rank(indices, *[0] * (updates.shape[:1] == (1,)), 1, 2)
    kernel = Kernel(call, "Scatter", x, indices, updates)
    with ignoring_failure(call, x) if call.chip.is_950 else unchecked():
        _put_runs(call, kernel, x, indices, _axis_of_runs(x, indices, updates, axis, x.rank - 1), stored(updates))


@operator(
    f'InplaceQuantScatterV2({_QUANT_PARAMS}, char* roundMode = "rint")',
    "nn/quant_scatter_v2",
    {"selfRef": _CODES, **_QUANT_TAKES},
    step=None,
)
def quant_scatter_v2(
    call: Composer,
    x: Operand,
    indices: Operand,
    updates: Operand,
    scales: Operand,
    zeros: Operand | None,
    axis: int,
    quant_axis: int,
    reduction: int,
    round_mode: str,
) -> None:
    """InplaceQuantScatter on the 950, also into 8-bit floats. HIFLOAT8 takes `roundMode` "round" or "hybrid"."""
    checks.require_supported(call, _CODES, x)
    names = ("round", "hybrid") if x.dtype is DType.HIFLOAT8 else ("rint",)
    if round_mode not in names:
        raise invalid(f"roundMode is {round_mode!r}, but must be {' or '.join(names)} for {log_name(x.dtype)}")
    rounding = Rounding.HYBRID if round_mode == "hybrid" else Rounding.NEAREST
    _quantise_into(call, x, indices, updates, scales, zeros, axis, quant_axis, rounding)


@operator(f"InplaceQuantScatter({_QUANT_PARAMS})", "nn/quant_scatter", {"selfRef": _INT8, **_QUANT_TAKES}, step=None)
def quant_scatter(
    call: Composer,
    x: Operand,
    indices: Operand,
    updates: Operand,
    scales: Operand,
    zeros: Operand | None,
    axis: int,
    quant_axis: int,
    reduction: int,
) -> None:
    """InplaceScatterUpdate of `updates / quantScales + quantZeroPoints`, rounded to INT8.

    The factors follow the last axis. They are FLOAT and INT32 beside FLOAT16, and BF16 beside BF16. `reduction` changes
    nothing.
    """
    checks.require_supported(call, _INT8, x)
    _quantise_into(call, x, indices, updates, scales, zeros, axis, quant_axis, Rounding.NEAREST)


def _quantise_into(
    call: Composer,
    x: Operand,
    indices: Operand,
    updates: Operand,
    scales: Operand,
    zeros: Operand | None,
    axis: int,
    quant_axis: int,
    rounding: Rounding,
) -> None:
    checks.require_supported(call, INDICES, indices)
    checks.require_supported(call, HALF_FLOATS, updates)
    for factor, beside_half in ((scales, DType.FLOAT), (zeros, DType.INT32)):
        wanted = beside_half if updates.dtype is DType.FLOAT16 else DType.BF16
        if factor and factor.dtype is not wanted:
            beside = f"{log_name(wanted)} beside updates of {log_name(updates.dtype)}"
            raise invalid(f"{factor.name} is {log_name(factor.dtype)}, but must be {beside}")
    checks.require_rank(updates, x.rank)
    if any(each.is_empty for each in (x, indices, updates, scales)):
        return
    kernel = Kernel(call, "QuantUpdateScatter", x, indices, updates, scales, zeros)
    zeros = None if zeros and zeros.is_empty else zeros
    with refusing_with(kernel_refused):
        checks.require_supported(call, _QUANTISED, updates)
    with refusing_with(kernel_refused) if call.chip.is_950 else unchecked():
        axis = _axis_of_runs(x, indices, updates, axis, x.rank - 2)
        if quant_axis not in (-1, x.rank - 1):
            raise invalid(f"quantAxis is {quant_axis}, but must be the last axis")
        require_size(x.shape[-1], scales, zeros)
    values = floats(updates) / flat(floats(scales))
    if zeros:
        values += flat(stored(zeros)).to(DType.FLOAT)
    _put_runs(call, kernel, x, indices, axis, quantised(values, x.dtype, rounding))


def _axis_of_runs(x: Operand, indices: Operand, updates: Operand, axis: int, last: int) -> int:
    if not 1 <= (place := axis + x.rank if axis < 0 else axis) <= last:
        raise invalid(f"axis is {axis}, but must name one of the axes 1 to {last} of {x.name}")
    count, length = min(updates.shape[0], x.shape[0]), min(updates.shape[place], x.shape[place])
    checks.require_shape(updates, resized((count, *x.shape[1:]), place, length))
    if indices.rank or count > 1:
        checks.require_shape(indices, (count, 2) if indices.rank > 1 else (count,))
    return place


def _put_runs(call: Composer, kernel: Kernel, x: Operand, indices: Operand, axis: int, values: Array) -> None:
    count, length = values.shape[0], values.shape[axis]
    points = stored(indices).to(DType.INT64).reshape((count, indices.size // count))
    limits, has_members = as_limits(x, resized(x.shape, axis, x.shape[axis] - length + 1)), indices.rank == 2
    if has_members:
        call.check_indices(indices, limits, 0, column=0, core=Core.AICORE)
    call.check_indices(indices, limits, axis, column=1 if has_members else None, core=Core.AICORE)
    members = points.sliced(1, 0, 1) if has_members else iota((count, 1), 0)
    places = points.sliced(1, -1, None) + iota((1, length), 1)
    kernel.put(x, spots(stored(x).moved(axis, 1), members, places), values.moved(axis, 1))


@operator(
    "ScatterList(inout TensorList varRef, Tensor indice, Tensor updates, Tensor? maskOptional, "
    'mut char*? reduceOptional = "update", int64_t axis = -2)',
    "nn/scatter_list",
    {"varRef updates": _LISTED, "indice": INDICES, "maskOptional": _MASK},
    step=None,
)
def scatter_list(
    call: Composer,
    tables: tuple[Operand, ...],
    indices: Operand,
    updates: Operand,
    mask: Operand | None,
    reduction: str | None,
    axis: int,
) -> None:
    """Writes `updates[i]` into the tensor `varRef[i]`, from the place `indice[i]` on, unless `maskOptional[i]` is 0.

    `axis` is one of `updates`. A second column of `indice` says how much of the update is written. Where there is a
    mask or that column, what falls outside a tensor is passed over.
    """
    checks.require_kernel(call, _LISTED, "a 310P, or an A2 or later")
    checks.require_one_dtype(call, _LISTED, updates, *tables)
    for each, dtypes in ((indices, INDICES), (mask, _MASK)):
        checks.require_supported(call, dtypes, *filter(None, [each]))
    if tables and all(table.is_empty for table in tables):
        return
    with checks.during_tiling():
        axis = _axis_in_lists(tables, updates, axis)
        for each, shape in ((indices, (len(tables), 2)[: max(indices.rank, 1)]), (mask, (len(tables),))):
            if each:
                checks.require_shape(each, shape)
        if reduction not in (None, "update"):
            raise invalid(f"reduceOptional is {reduction!r}, but must be update")
    kernel, length = Kernel(call, "ScatterList", *tables, indices, updates, mask), updates.shape[axis + 1]
    if indices.rank == 1 and not mask:
        limits = as_limits(tables[0], resized(tables[0].shape, axis, tables[0].shape[axis] - length + 1))
        call.check_indices(indices, limits, axis, core=Core.AICORE)
    steps = iota((length,), 0)
    for number, table in enumerate(tables):
        point, values = (stored(each).sliced(0, number, number + 1) for each in (indices, updates))
        point = flat(point).to(DType.INT64)
        places = spots(stored(table).moved(axis, 0), point.sliced(0, 0, 1) + steps)
        if indices.rank == 2:
            places = places.only(steps < point.sliced(0, 1, 2))
        if mask:
            places = places.only(stored(mask).sliced(0, number, number + 1).differs(0))
        kernel.put(table, places, values.reshape(resized(table.shape, axis, length)).moved(axis, 0))


def _axis_in_lists(tables: tuple[Operand, ...], updates: Operand, axis: int) -> int:
    """Of each tensor. The axes before it count as one, and so do those after it."""
    if updates.is_empty or updates.shape[:1] != (len(tables),):
        raise invalid(f"updates has shape {list(updates.shape)}, but must have elements for {len(tables)} tensors")
    shape, own = tables[0].shape, updates.shape[1:]
    for table in tables:
        checks.require_shape(table, shape)
    if not 0 <= (place := axis + len(own) if axis < 0 else axis - 1) < min(len(own), len(shape)):
        raise invalid(f"axis is {axis}, but must name an axis of updates other than the first")
    around = [(math.prod(each[:place]), math.prod(each[place + 1 :])) for each in (own, shape)]
    if around[0] != around[1] or own[place] > shape[place]:
        raise invalid(f"updates has shape {list(updates.shape)}, whose members do not fit into {list(shape)}")
    return place
