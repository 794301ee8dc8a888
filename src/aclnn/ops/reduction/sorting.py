"""aclnnArgsort, aclnnSort and aclnnTopk. Equal elements always keep their order, and NaN counts as the largest."""

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtype_groups import WIDE_UNSIGNED
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.status import invalid
from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.first_declarations import attribute, operator, output, tensor
from aclnn.ops.reduction.axes import read_with_an_axis

_COMMON = "FLOAT FLOAT16 INT8 INT16 INT32 INT64 UINT8"
_KEYS = ByChip(_COMMON, from_a2="BF16", on_950=WIDE_UNSIGNED)
_SORTED = ByChip(f"{_COMMON} BF16 BOOL", on_950=WIDE_UNSIGNED)
_SORTED_OUT = ByChip(f"{_COMMON} BF16 BOOL DOUBLE", on_950=WIDE_UNSIGNED, not_on_950="DOUBLE")
_RANKED = ByChip(f"{_COMMON} DOUBLE", from_a2="BF16", on_950=WIDE_UNSIGNED)
_INDICES = ByChip("INT64")


@operator(
    "Argsort",
    tensor("self", _KEYS),
    attribute("int64_t dim"),
    attribute("bool descending"),
    output("out", _INDICES),
    header="aclnn_argsort.h",
    library="math",
    results=lambda x, dim, descending: [(DType.INT64, x.shape)],
)
def argsort(call: Composer, x: Operand, dim: int, descending: bool, out: Operand) -> None:
    """The indices that would sort the elements along `dim`.

    Equal elements keep their order here, which a card does not promise.
    """
    axis = checks.axis_of("dim", dim, x)
    length = _length(x, axis)
    if length >= 2**31:
        raise invalid(f"self has {length} elements along dim, but must have fewer than 2**31")
    if x.rank and length == 1 and x.dtype is DType.BF16 and not call.chip.is_950:
        raise invalid(f"self has 1 element along dim; {call.chip.name} needs more to sort DT_BF16")
    checks.require_supported(call, _KEYS, x)
    checks.require_supported(call, _INDICES, out)
    checks.require_plain_format(x, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    checks.require_shape(out, x.shape)
    if not x.is_empty:
        call.write(out, _order(read_with_an_axis(call, x), axis, descending))


@operator(
    "Sort",
    tensor("self", _SORTED),
    attribute("bool stable"),
    attribute("int64_t dim"),
    attribute("bool descending"),
    output("valuesOut", _SORTED_OUT),
    output("indicesOut", _INDICES),
    header="aclnn_sort.h",
    library="math",
    results=lambda x, stable, dim, descending: [(x.dtype, x.shape), (DType.INT64, x.shape)],
)
def sort(
    call: Composer, x: Operand, stable: bool, dim: int, descending: bool, values: Operand, indices: Operand
) -> None:
    """Sorts the elements along `dim`, and gives the index that each had.

    Equal elements keep their order here even without `stable`. The 910A rounds FLOAT elements to FLOAT16 first.
    """
    checks.require_supported(call, _SORTED, x)
    checks.require_supported(call, _SORTED_OUT, values)
    checks.require_supported(call, _INDICES, indices)
    axis = checks.axis_of("dim", dim, x)
    checks.require_shape(values, x.shape)
    checks.require_shape(indices, x.shape)
    length = _length(x, axis)
    dtype = _sorted_as(call, x) if length > 1 else x.dtype
    _write_first(call, x, dtype, length, axis, descending, values, indices)


def _length(x: Operand, axis: int) -> int:
    return x.shape[axis] if x.rank else 1


def _top_shape(x: Operand, k: int, dim: int) -> Shape:
    axis = checks.axis_of("dim", dim, x)
    if not 0 <= k <= _length(x, axis):
        raise invalid(f"k is {k}, but must be from 0 to {_length(x, axis)}, the size of self along dim")
    return tuple(k if other == axis else size for other, size in enumerate(x.shape)) or (() if k else (0,))


@operator(
    "Topk",
    tensor("self", _RANKED),
    attribute("int64_t k"),
    attribute("int64_t dim"),
    attribute("bool largest"),
    attribute("bool sorted"),
    output("valuesOut", _RANKED),
    output("indicesOut", _INDICES),
    header="aclnn_topk.h",
    library="nn",
    results=lambda x, k, dim, *flags: [(dtype, _top_shape(x, k, dim)) for dtype in (x.dtype, DType.INT64)],
)
def topk(
    call: Composer, x: Operand, k: int, dim: int, largest: bool, in_order: bool, values: Operand, indices: Operand
) -> None:
    """The `k` largest or smallest elements along `dim`, and their indices.

    They come in order here even without `sorted`, and the first of equal ones first. The 910A rounds FLOAT elements to
    FLOAT16 beforehand, unless `self` has more than 32,768 and `k` is below 8.
    """
    shape, axis = _top_shape(x, k, dim), checks.axis_of("dim", dim, x)
    checks.require_supported(call, _RANKED, x)
    checks.require_same_dtype(values, "self", x.dtype)
    checks.require_supported(call, _INDICES, indices)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty or values.is_empty or indices.is_empty:
        return
    checks.require_result_shape(values, shape)
    checks.require_result_shape(indices, shape)
    dtype = _sorted_as(call, x) if x.size <= 32768 or k >= 8 else x.dtype
    _write_first(call, x, dtype, k, axis, largest, values, indices)


def _sorted_as(call: Composer, x: Operand) -> DType:
    return DType.FLOAT16 if x.dtype is DType.FLOAT and call.chip.family is Family.ASCEND910 else x.dtype


def _write_first(
    call: Composer, x: Operand, dtype: DType, count: int, axis: int, descending: bool, values: Operand, indices: Operand
) -> None:
    if x.is_empty:
        return
    keys = read_with_an_axis(call, x, dtype)
    order = _order(keys, axis, descending).sliced(axis, 0, count)
    # The values go first: they leave the order in memory, where the indices find it without a second sort.
    call.write(values, call.cast(structure.gather(call.view(x).reshape(keys.shape), axis, order), dtype), dtype)
    call.write(indices, order)


def _order(keys: Array, axis: int, descending: bool) -> Array:
    whole = keys.moved(axis, -1)
    rows = whole.squeezed(other for other, size in enumerate(whole.shape[:-1]) if size == 1)  # NumPy sorts 32 axes
    if descending:  # reversing before as well as after leaves equal elements in their order
        order = rows.shape[-1] - 1 - structure.argsort(rows.flipped(-1)).flipped(-1)
    else:
        order = structure.argsort(rows)
    return order.reshape(whole.shape).moved(-1, axis)
