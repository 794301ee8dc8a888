"""The distinct elements or slices of a tensor. Each NaN is distinct."""

from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.ir.composites.sorting import Sort
from aclnn.ir.graph import Op
from aclnn.level0 import moves
from aclnn.level0.elements import SCATTER_IN_PLACE
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, kernels, operator, step_failed, undefined
from aclnn.ops.indexing.places import flat, for_arithmetic, tally
from aclnn.ops.movement.common import elements, stored_size
from aclnn.ops.terms import COMPLEX, INTEGERS, NUMBERS, WIDE_UNSIGNED, ByChip, DType, Shape, log_name

_EVERYWHERE = f"{NUMBERS} BOOL {WIDE_UNSIGNED}"
_ORDERED = ByChip(_EVERYWHERE, from_a2="BF16")
_COMPARED = ByChip(f"{_EVERYWHERE} {COMPLEX}", from_a2="BF16")
_PLACES = ByChip("INT64")
_RUNS = Step("UniqueConsecutive", ByChip("", on_950=f"FLOAT FLOAT16 BF16 {INTEGERS} {WIDE_UNSIGNED}"))
_SLICES = Step("UniqueDim", ByChip("", on_950=f"{_EVERYWHERE} BF16"), cpu_kernel="UniqueWithCountsExt2")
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
            raise undefined(f"inverseOut has {inverse_out.size} elements, but must have {length}")
        call.write(inverse_out, inverse, made=moves.as_given(inverse_out))
    if counts_out:
        counts = tally(inverse, length).stored()
        call.write_kept(counts_out, counts, counts > 0)


def _require_dtypes(call: Composer, takes: ByChip, x: Operand, *others: Operand) -> None:
    checks.require_supported(call, takes, x)
    checks.require_supported(call, _PLACES, *others)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)


def _record_sorting(call: Composer, x: Operand, spare: Shape, has_inverse: bool) -> None:
    """The 950 sorts, and then finds the runs. That kernel also fills `spare` tensors of these sizes."""
    in_order = call.record(kernels.SORT, moves.contiguous(call, x))
    order = call.record_result(DType.INT64, x.shape)
    call.launch(_RUNS, x.dtype, in_order)
    for size in spare:
        call.record_result(DType.INT64, (size,))
    if has_inverse:
        changes = call.record(Step("AdjacentDifference", Core.AICORE), in_order, dtype=DType.INT64)
        call.launch(SCATTER_IN_PLACE, DType.INT64, order, call.record(kernels.CUMSUM, changes))


def _write_flat(
    call: Composer, x: Operand, out: Operand, inverse: Operand | None, counts: Operand | None, spare: Shape
) -> None:
    if counts:
        checks.require_shape(counts, out.shape)
    if x.is_empty:
        return
    if out.dtype is not x.dtype:
        raise undefined(f"valueOut is {log_name(out.dtype)}, but self is {log_name(x.dtype)}")
    if _RUNS.core(call.chip, x.dtype) is Core.AICORE:
        if counts and counts.spec.storage_shape != counts.shape and max(counts.size, stored_size(counts)) > 1:
            stored = f"a storage of shape {list(counts.spec.storage_shape)}"
            raise step_failed(f"countsOut has shape {list(counts.shape)} in {stored}, but the two must be alike")
        _record_sorting(call, x, spare, inverse is not None)
    else:
        call.launch(Step("UniqueWithCountsAndSorting", Core.AICPU), x.dtype, moves.contiguous(call, x))
    _write(call, flat(Array(x.node)), 0, (out, inverse, counts), sorts=True)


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
    step=None,
    doc=f"The distinct elements, in order whatever `sorted` says.{_NOTES}",
)
def unique(call: Composer, x: Operand, is_sorted: bool, has_inverse: bool, out: Operand, inverse: Operand) -> None:
    _require_dtypes(call, _ORDERED, x, inverse)
    if has_inverse:
        checks.require_shape(inverse, x.shape)
    _write_flat(
        call, x, out, inverse if has_inverse else None, None, (x.size if has_inverse else stored_size(inverse), x.size)
    )


@operator(
    f"Unique2(Tensor self, bool sorted = true, bool returnInverse = false, bool returnCounts = false, {_OUTS}, "
    "out dense Tensor countsOut)",
    "nn/unique2",
    {"self valueOut": _ORDERED, "inverseOut countsOut": _PLACES},
    results=lambda x, is_sorted, has_inverse, has_counts: _results(
        x, _FLATTENED, has_inverse or has_counts, has_counts
    ),
    step=None,
    doc=f"Unique, with counts.{_NOTES}",
)
def unique_with_counts(
    call: Composer, x: Operand, is_sorted: bool, has_inverse: bool, has_counts: bool, *outs: Operand
) -> None:
    out, inverse, counts = outs
    _require_dtypes(call, _ORDERED, x, inverse, counts)
    if has_inverse or has_counts:
        checks.require_shape(inverse, x.shape)
    spare = (x.size,) if has_counts else (x.size if has_inverse else stored_size(inverse), stored_size(counts))
    fills_inverse = has_inverse or (has_counts and _RUNS.core(call.chip, x.dtype) is Core.AICPU)
    _write_flat(call, x, out, inverse if fills_inverse else None, counts if has_counts else None, spare)


@operator(
    "UniqueConsecutive(Tensor self, bool returnInverse = false, bool returnCounts = false, "
    f"int64_t dim = {_FLATTENED}, {_OUTS}, out dense Tensor countsOut)",
    "nn/unique_consecutive",
    {"self valueOut": _COMPARED, "inverseOut countsOut": _PLACES},
    results=lambda x, has_inverse, has_counts, dim: _results(x, dim, has_inverse, has_counts),
    step=None,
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
        call.launch(_RUNS.only_if(dim == _FLATTENED and not has_inverse), x.dtype, moves.contiguous(call, x))
        values = flat(Array(x.node)) if dim == _FLATTENED else elements(x)
        _write(call, values, axis, (out, inverse if has_inverse else None, counts if has_counts else None), sorts=False)


@operator(
    f"UniqueDim(Tensor self, bool sorted = true, bool returnInverse = false, int64_t dim = 0, {_OUTS}, "
    "out dense Tensor countsOut)",
    "nn/unique_dim",
    {"self valueOut": _ORDERED, "inverseOut countsOut": _PLACES},
    results=lambda x, is_sorted, has_inverse, dim: _results(x, dim, has_inverse, True),
    step=None,
    doc=f"The distinct slices along the axis `dim`, in order whatever `sorted` says.{_NOTES}",
)
def unique_slices(call: Composer, x: Operand, is_sorted: bool, has_inverse: bool, dim: int, *outs: Operand) -> None:
    out, inverse, counts = outs
    axis = checks.axis_of("dim", dim, x)
    _require_dtypes(call, _ORDERED, x, inverse, counts)
    checks.require_same_dtype(out, x.name, x.dtype)
    if not x.is_empty:
        call.launch(_SLICES, x.dtype, moves.contiguous(call, x))
        if not call.chip.is_950:
            call.record_result(DType.INT64, inverse.shape)
        _write(call, elements(x), axis, (out, inverse if has_inverse else None, counts), sorts=True)
