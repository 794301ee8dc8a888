"""aclnnArgsort, aclnnSort and aclnnTopk. Equal elements always keep their order, and NaN counts as the largest."""

from aclnn.core.chips import ByChip, Chip, Family
from aclnn.core.dtype_groups import INTEGERS, WIDE_UNSIGNED
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Shape, resized
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.ir.array import Array
from aclnn.ir.composites.sorting import Sort, TopK
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.reduction.axes import fill

_COMMON = f"FLOAT FLOAT16 {INTEGERS}"
_KEYS = ByChip(_COMMON, from_a2="BF16", on_950=WIDE_UNSIGNED)
_SORTED = ByChip(f"{_COMMON} BF16 BOOL", on_950=WIDE_UNSIGNED)
_SORTED_OUT = ByChip(f"{_COMMON} BF16 BOOL DOUBLE", on_950=WIDE_UNSIGNED, not_on_950="DOUBLE")
_RANKED = ByChip(f"{_COMMON} DOUBLE", from_a2="BF16", on_950=WIDE_UNSIGNED)
_INDICES = ByChip("INT64")
_SORT = Step(
    "Sort",
    ByChip("FLOAT16", on_310b="FLOAT", on_310p="FLOAT", from_a2="FLOAT BF16", on_950=f"{INTEGERS} {WIDE_UNSIGNED}"),
)


def _sort_step(chip: Chip, length: int, *, is_stable_ascending: bool) -> Step:
    if chip.family is Family.ASCEND310B:
        lacks_kernel = is_stable_ascending or length > 100_000
    else:
        lacks_kernel = length == 1 and not chip.is_950
    return _SORT._replace(on_ai_core=Core.AICPU) if lacks_kernel else _SORT


@operator(
    "Argsort(Tensor self, int64_t dim = -1, bool descending = false, out Tensor out)",
    "math/argsort",
    {"self": _KEYS, "out": _INDICES},
    results=lambda x, dim, descending: [(DType.INT64, x.shape)],
    step=None,
)
def argsort(call: Composer, x: Operand, dim: int, descending: bool, out: Operand) -> None:
    """The indices that would sort the elements along `dim`.

    Equal elements keep their order here, which a card does not promise. Before the 950, integers go to the AI CPU.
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
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    if x.is_empty or not x.rank:
        return fill(call, out, 0)
    step = _sort_step(call.chip, length, is_stable_ascending=False)
    _, order = Sort(call.view(x), axis, descending).results()
    call.write(out, call.step(step, order, DType.INT32, by=x.dtype), DType.INT32)


@operator(
    "Sort(Tensor self, bool stable = false, int64_t dim = -1, bool descending = false, "
    "out Tensor valuesOut, out Tensor indicesOut)",
    "math/sort",
    {"self": _SORTED, "valuesOut": _SORTED_OUT, "indicesOut": _INDICES},
    results=lambda x, stable, dim, descending: [(x.dtype, x.shape), (DType.INT64, x.shape)],
    step=None,
)
def sort(
    call: Composer, x: Operand, stable: bool, dim: int, descending: bool, values: Operand, indices: Operand
) -> None:
    """Sorts the elements along `dim`, and gives the index that each had.

    Equal elements keep their order here even without `stable`. The 910A rounds FLOAT and BF16 elements to FLOAT16
    first. Before the 950, integers go to the AI CPU; on the 310B, so do a stable ascending sort and an axis beyond
    100,000.
    """
    checks.require_supported(call, _SORTED, x)
    checks.require_supported(call, _SORTED_OUT, values)
    checks.require_supported(call, _INDICES, indices)
    axis = checks.axis_of("dim", dim, x)
    checks.require_shape(values, x.shape)
    checks.require_shape(indices, x.shape)
    if x.is_empty:
        return
    length = _length(x, axis)
    if length == 1:
        if x.rank and values.dtype is not x.dtype:  # CANN copies without a Cast, and takes the failure for a null
            reason = f"valuesOut is {log_name(values.dtype)}, but must match self when dim has one element"
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)
        call.write(values, call.view(x, values.dtype))
        return fill(call, indices, 0)
    keys = call.view(x, DType.UINT8 if x.dtype is DType.BOOL else None)
    if x.dtype is DType.BF16 and not call.chip.is_950:
        keys = call.cast(keys, DType.FLOAT, x.name)
    step = _sort_step(call.chip, length, is_stable_ascending=stable and not descending)
    _write_both(call, step, Sort(_narrowed_on_910(call, keys), axis, descending), values, indices)


def _length(x: Operand, axis: int) -> int:
    return x.shape[axis] if x.rank else 1


def _top_shape(x: Operand, k: int, dim: int) -> Shape:
    axis = checks.axis_of("dim", dim, x)
    if not 0 <= k <= _length(x, axis):
        raise invalid(f"k is {k}, but must be from 0 to {_length(x, axis)}, the size of self along dim")
    return resized(x.shape, axis, k) if x.rank or not k else ()


@operator(
    "Topk(Tensor self, int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true, "
    "out Tensor valuesOut, out Tensor indicesOut)",
    "nn/topk",
    {"self valuesOut": _RANKED, "indicesOut": _INDICES},
    results=lambda x, k, dim, *flags: [(dtype, _top_shape(x, k, dim)) for dtype in (x.dtype, DType.INT64)],
    step=None,
)
def topk(
    call: Composer, x: Operand, k: int, dim: int, largest: bool, in_order: bool, values: Operand, indices: Operand
) -> None:
    """The `k` largest or smallest elements along `dim`, and their indices.

    They come in order here even without `sorted`, and the first of equal ones first. The 910A rounds FLOAT elements to
    FLOAT16 beforehand, unless `self` has more than 32,768 and `k` is below 8.
    """
    shape, axis = _top_shape(x, k, dim), dim % max(x.rank, 1)
    checks.require_one_dtype(call, _RANKED, x, values)
    checks.require_supported(call, _INDICES, indices)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty or values.is_empty or indices.is_empty:
        return
    checks.require_result_shape(values, shape)
    checks.require_result_shape(indices, shape)
    keys = _narrowed_on_910(call, call.view(x)) if x.size <= 32768 or k >= 8 else call.view(x)
    _write_both(call, Step("Topk"), TopK(keys.reshape(x.shape or (1,)), axis, largest, k), values, indices)


def _narrowed_on_910(call: Composer, keys: Array) -> Array:
    is_narrowed = keys.dtype is DType.FLOAT and call.chip.family is Family.ASCEND910
    return call.cast(keys, DType.FLOAT16, "self") if is_narrowed else keys


def _write_both(call: Composer, step: Step, node: Sort | TopK, values: Operand, indices: Operand) -> None:
    # The values go first: they leave the order in memory, where the indices find it without a second sort.
    keys, order = node.results()
    call.write(values, call.step(step, keys), keys.dtype)
    call.write(indices, order, None if call.chip.is_950 else DType.INT32)
