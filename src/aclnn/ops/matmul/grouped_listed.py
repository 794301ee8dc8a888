"""aclnnGroupedMatmul, the first grouped product: its groups are listed on the host, so each is a product apart."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Results, checks, invalid, operator
from aclnn.ops.matmul import grouped_checks
from aclnn.ops.matmul.grouped import KERNEL, optional_lists, product_of, result_dtype
from aclnn.ops.matmul.grouped_arguments import (
    APART,
    ENDS,
    Arguments,
    Given,
    Operands,
    is_turned,
    lies_transposed,
    present,
    present_scales,
    required,
)
from aclnn.ops.matmul.grouped_checks import MOST_MEMBERS
from aclnn.ops.terms import ByChip, Family, Shape

_OPERANDS = ByChip("FLOAT16 BF16 INT8 INT4")
_SEPARATE, _JOINED = [0, 1], [2, 3]  # splitItem, which describes y


def _heights(x: Operands, ends: Shape | None) -> list[int]:
    return [end - start for start, end in pairwise((0, *ends))] if ends else [each.shape[0] for each in x]


def _results(x: Operands, weight: Operands, bias: object, scale: Operands | None, *rest: Any) -> Results:
    dtype, (ends, split_item) = result_dtype(x, scale), rest[-2:]
    if split_item in _JOINED:
        return [[(dtype, (sum(each.shape[0] for each in x), weight[0].shape[-1]))]]
    fronts = [each.shape[:-1] for each in x] if len(x) == len(weight) else [(rows,) for rows in _heights(x, ends)]
    return [[(dtype, (*front, each.shape[-1])) for front, each in zip(fronts, weight, strict=True)]]


def _check_lists(x: Operands, weight: Operands, ends: Shape | None, split_item: int, y: Operands) -> None:
    count = len(weight)
    if not {len(x), len(y)} <= {1, count} or count > MOST_MEMBERS:
        given = f"x, weight and y have {[len(x), count, len(y)]} tensors"
        raise invalid(f"{given}, but x and y must each have one, or one for each of at most {MOST_MEMBERS} weights")
    if split_item not in (takes := _SEPARATE if len(y) == count else _JOINED):
        raise invalid(f"splitItem is {split_item}, but here must be one of {takes}")
    is_apart = len(x) == len(y) == count
    if ends or not is_apart:
        for each in (*x, *y):
            checks.require_rank(each, 2)
    for each in (*filter(is_turned, x), *filter(lies_transposed, weight if is_apart else ())):
        raise invalid(f"{each.name} is transposed in memory, which this call does not take")
    if not ends and len(x) < count:
        raise invalid("groupListOptional is null, but a single x needs it for several weights")
    if ends and (len(ends) != count or min(_heights(x, ends)) < 0):
        raise invalid(f"groupListOptional is {list(ends)}, but must have {count} ends, ascending from 0")


def _by_group(listed: Operands, heights: Sequence[int]) -> Operands:
    """A descriptor for the rows of each group."""
    wanted = heights if len(listed) == len(heights) else [sum(heights)]
    for each, rows in zip(listed, wanted, strict=True):
        checks.require_shape(each, (rows, each.shape[1]))
    if len(listed) == len(heights):
        return listed
    (whole,) = listed
    return [whole.described_as(whole.spec._replace(shape=(rows, whole.shape[1])).densified()) for rows in heights]


@operator(
    f"""GroupedMatmul(sparse TensorList x, sparse TensorList weight,
    {optional_lists("bias scale offset antiquantScale antiquantOffset")}, IntArray? groupListOptional,
    int64_t splitItem = 0, out sparse TensorList y)""",
    "transformer/grouped_matmul",
    {"x weight": _OPERANDS},
    results=_results,
    step=KERNEL,
)
def grouped_matmul(
    call: Composer,
    left: Given,
    right: Given,
    bias: Given | None,
    scale: Given | None,
    offset: Given | None,
    weight_scale: Given | None,
    weight_offset: Given | None,
    ends: Shape | None,
    split_item: int,
    results: Given,
) -> None:
    """A matrix product for each tensor of `weight`.

    `x` and `y` each have a tensor for each weight, or one matrix with the rows of all groups. `groupListOptional` has
    each group's end. `splitItem` is 2 or 3 where `y` joins several groups, and else 0 or 1. Quantised operands
    are as in `aclnnGroupedMatmulV4`. Not implemented: 4-bit ones, and any on the 950.
    """
    x, weight, y = required(x=left, weight=right, y=results)
    if call.chip.family is Family.ASCEND310P:
        raise invalid(f"{call.chip.name} takes only the later versions of this operator")
    checks.require_supported(call, _OPERANDS, x[0], weight[0])
    _check_lists(x, weight, ends, split_item, y)
    checks.require_plain_format(*x, *y)
    lefts, outs, heights = x, y, _heights(x, ends) if ends or len(y) < len(weight) else []
    if heights:
        lefts, outs = _by_group(x, heights), y if len(x) == len(y) == len(weight) else _by_group(y, heights)
    optional = present(bias), present_scales(scale), present(offset), present(weight_scale), present(weight_offset)
    given = Arguments(lefts, weight, *optional, (), None, (), _SEPARATE[0], APART, ENDS, 0, (), outs, "")
    grouped_checks.check(call, given)
    grouped_checks.require_contiguous_steps(call, x)
    if all(each.is_empty for each in x):
        return
    grouped_checks.check_kernel(call, given)
    if all(each.is_empty for each in y):
        return call.launch(KERNEL, x[0].dtype, *map(call.view, x))
    rows = [call.read(each) for each in x]
    if len(x) < len(weight):
        rows = [rows[0].sliced(0, start, end) for start, end in pairwise(accumulate(heights, initial=0))]
    products = [product_of(call, given, place, each) for place, each in enumerate(rows)]
    for each, values in zip(y, products if len(y) == len(weight) else [concatenate(products, 0)], strict=True):
        call.write(each, values)
