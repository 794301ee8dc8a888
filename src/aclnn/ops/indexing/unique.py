"""The distinct elements or slices of a tensor. Each NaN is distinct."""

from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.ir.composites.sorting import Sort
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Results, Step, checks, operator, step_failed
from aclnn.ops.indexing.places import flat, for_arithmetic, tally
from aclnn.ops.movement.common import with_an_axis
from aclnn.ops.terms import COMPLEX, NUMBERS, WIDE_UNSIGNED, ByChip, DType, log_name

_EVERYWHERE = f"{NUMBERS} BOOL {WIDE_UNSIGNED}"
_ORDERED = ByChip(_EVERYWHERE, from_a2="BF16")
_COMPARED = ByChip(f"{_EVERYWHERE} {COMPLEX}", from_a2="BF16")
_PLACES = ByChip("INT64")
_OUTS = "out dense Tensor valueOut, out dense Tensor inverseOut"
_FLATTENED = 1000
_NOTES = (
    "\n\n`inverseOut` gets the place of each among the distinct ones, and any `countsOut` how often those occur. "
    "Phase 2 shrinks `valueOut` and `countsOut`. Each NaN is distinct."
)


def _changes(rows: Array) -> Array:
    """Whether each element differs from the one before it in its row. The first does."""
    differs = rows.sliced(1, 1, None).differs(rows.sliced(1, 0, -1))
    return structure.padded(differs, 1, 1, 0, True).stored()


def _run_numbers(is_first: Array) -> Array:
    return (is_first.to(DType.INT64).scan(Op.ADD, 1) - 1).stored()


def _columns(values: Array, axis: int) -> Array:
    """Each slice as a column."""
    length = values.shape[axis]
    return for_arithmetic(values).moved(axis, -1).reshape((values.size // length, length))


def _sorted_columns(keys: Array) -> tuple[Array, Array, Array]:
    """Their order, which of them in that order start a run, and each one's run.

    Each round replaces two rows by their joint rank, until one row decides.
    """
    keys = keys.to(DType.UINT8) if keys.dtype is DType.BOOL else keys
    while True:
        in_order, order = Sort(keys, 1, False).results()
        is_first = _changes(in_order)
        ranks = structure.scatter(full(keys.shape, 0, DType.INT64), 1, order, _run_numbers(is_first))
        if keys.shape[0] == 1:
            return order, is_first, ranks
        ranks = structure.padded(ranks, 0, 0, keys.shape[0] % 2).stored()
        keys = ranks.sliced(0, 0, None, 2) * keys.shape[1] + ranks.sliced(0, 1, None, 2)


def _write(
    call: Composer, values: Array, axis: int, outs: tuple[Operand, Operand | None, Operand | None], *, sorts: bool
) -> None:
    out, inverse_out, counts_out = outs
    keys, length = _columns(values, axis), values.shape[axis]
    if sorts:
        order, is_first, inverse = _sorted_columns(keys)
        values = structure.take(values, axis, flat(order))
    else:
        is_first = _changes(keys).reduce(Op.OR, 0).stored()
        inverse = _run_numbers(is_first)
    call.write_kept(out, values, flat(is_first), axis)
    if inverse_out:
        if inverse_out.size != length:
            raise step_failed(f"inverseOut has {inverse_out.size} elements, but must have {length}")
        call.write(inverse_out, inverse)
    if counts_out:
        counts = tally(inverse, length).stored()
        call.write_kept(counts_out, counts, counts > 0)


def _require_dtypes(call: Composer, takes: ByChip, x: Operand, *others: Operand) -> None:
    checks.require_supported(call, takes, x)
    checks.require_supported(call, _PLACES, *others)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)


def _write_flat(call: Composer, x: Operand, out: Operand, inverse: Operand | None, counts: Operand | None) -> None:
    if inverse:
        checks.require_shape(inverse, x.shape)
    if counts:
        checks.require_shape(counts, out.shape)
    if x.is_empty:
        return
    if out.dtype is not x.dtype:
        raise step_failed(f"valueOut is {log_name(out.dtype)}, but the result is {log_name(x.dtype)}")
    _write(call, flat(call.view(x)), 0, (out, inverse, counts), sorts=True)


def _results(x: Operand, dim: int, has_inverse: bool, *has_counts: bool) -> Results:
    length = x.size if dim == _FLATTENED else (x.shape or (1,))[dim]
    values, inverse = ((length,), x.shape) if dim == _FLATTENED else (x.shape, (length,))
    shapes = [inverse if has_inverse else (0,), *((length * each,) for each in has_counts)]
    return [(x.dtype, values), *((DType.INT64, shape) for shape in shapes)]


@operator(
    f"Unique(Tensor self, bool sorted = true, bool returnInverse = false, {_OUTS})",
    "nn/unique",
    {"self valueOut": _ORDERED, "inverseOut": _PLACES},
    results=lambda x, is_sorted, has_inverse: _results(x, _FLATTENED, has_inverse),
    step=Step("UniqueWithCountsAndSorting"),
    doc=f"The distinct elements, in order whatever `sorted` says.{_NOTES}",
)
def unique(call: Composer, x: Operand, is_sorted: bool, has_inverse: bool, out: Operand, inverse: Operand) -> None:
    _require_dtypes(call, _ORDERED, x, inverse)
    _write_flat(call, x, out, inverse if has_inverse else None, None)


@operator(
    f"Unique2(Tensor self, bool sorted = true, bool returnInverse = false, bool returnCounts = false, {_OUTS}, "
    "out dense Tensor countsOut)",
    "nn/unique2",
    {"self valueOut": _ORDERED, "inverseOut countsOut": _PLACES},
    results=lambda x, is_sorted, has_inverse, has_counts: _results(
        x, _FLATTENED, has_inverse or has_counts, has_counts
    ),
    step=unique.step,
    doc=f"Unique, with counts.{_NOTES}",
)
def unique_with_counts(
    call: Composer, x: Operand, is_sorted: bool, has_inverse: bool, has_counts: bool, *outs: Operand
) -> None:
    out, inverse, counts = outs
    _require_dtypes(call, _ORDERED, x, inverse, counts)
    _write_flat(call, x, out, inverse if has_inverse or has_counts else None, counts if has_counts else None)


@operator(
    "UniqueConsecutive(Tensor self, bool returnInverse = false, bool returnCounts = false, "
    f"int64_t dim = {_FLATTENED}, {_OUTS}, out dense Tensor countsOut)",
    "nn/unique_consecutive",
    {"self valueOut": _COMPARED, "inverseOut countsOut": _PLACES},
    results=lambda x, has_inverse, has_counts, dim: _results(x, dim, has_inverse, has_counts),
    doc=f"The first of each run of equal slices along `dim`, or of equal elements if that is {_FLATTENED}.{_NOTES}",
)
def unique_consecutive(
    call: Composer, x: Operand, has_inverse: bool, has_counts: bool, dim: int, *outs: Operand
) -> None:
    out, inverse, counts = outs
    axis = 0 if dim == _FLATTENED else checks.axis_of("dim", dim, x)
    _require_dtypes(call, _COMPARED, x, inverse, counts)
    checks.require_same_dtype(out, x.name, x.dtype)
    if not x.is_empty:
        values = flat(call.view(x)) if dim == _FLATTENED else with_an_axis(call, x)
        _write(call, values, axis, (out, inverse if has_inverse else None, counts if has_counts else None), sorts=False)


@operator(
    f"UniqueDim(Tensor self, bool sorted = true, bool returnInverse = false, int64_t dim = 0, {_OUTS}, "
    "out dense Tensor countsOut)",
    "nn/unique_dim",
    {"self valueOut": _ORDERED, "inverseOut countsOut": _PLACES},
    results=lambda x, is_sorted, has_inverse, dim: _results(x, dim, has_inverse, True),
    step=Step("UniqueWithCountsExt2"),
    doc=f"The distinct slices along the axis `dim`, in order whatever `sorted` says.{_NOTES}",
)
def unique_slices(call: Composer, x: Operand, is_sorted: bool, has_inverse: bool, dim: int, *outs: Operand) -> None:
    out, inverse, counts = outs
    axis = checks.axis_of("dim", dim, x)
    _require_dtypes(call, _ORDERED, x, inverse, counts)
    checks.require_same_dtype(out, x.name, x.dtype)
    if not x.is_empty:
        _write(call, with_an_axis(call, x), axis, (out, inverse if has_inverse else None, counts), sorts=True)
