"""aclnnGroupedMatmul and its V2, whose groups are listed on the host."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from aclnn.core.spec import dense_spec
from aclnn.ir.graph import Strided
from aclnn.ir.structure import concatenate, integers
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.experts.tiles import ENDS
from aclnn.ops.matmul import grouped_checks
from aclnn.ops.matmul.grouped import KERNEL, multiply_early, optional_lists, product_of, result_dtype, third_results
from aclnn.ops.matmul.grouped_arguments import (
    APART,
    BY_DEPTH,
    BY_ROWS,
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
from aclnn.ops.matmul.grouped_scales import UNPACKED
from aclnn.ops.matmul.grouped_values import read_rows
from aclnn.ops.terms import ByChip, DType, Family, Shape

_OPERANDS = ByChip("FLOAT16 BF16 INT8 INT4")
_SEPARATE, _JOINED = [0, 1], [2, 3]  # splitItem, which describes y


def _heights(x: Operands, ends: Shape | None) -> list[int]:
    return [end - start for start, end in pairwise((0, *ends))] if ends else [each.shape[0] for each in x]


def _results(x: Operands, weight: Operands, bias: object, scale: Operands | None, *rest: Any) -> Results:
    dtype, (ends, split_item) = result_dtype(x, weight, scale), rest[-2:]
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
    are as in `aclnnGroupedMatmulV4`. Not implemented: INT8 for both on the 950.
    """
    x, weight, y = _required(call, left, right, results)
    checks.require_supported(call, _OPERANDS, x[0], weight[0])
    _multiply(call, "", x, weight, (bias, scale, offset, weight_scale, weight_offset), ends, split_item, y)


def _required(call: Composer, x: Given, weight: Given, y: Given) -> list[Operands]:
    lists = required(x=x, weight=weight, y=y)
    if call.chip.family is Family.ASCEND310P:
        raise invalid(f"{call.chip.name} takes only the later versions of this operator")
    return lists


def _multiply(
    call: Composer,
    version: str,
    x: Operands,
    weight: Operands,
    factors: Sequence[Given | None],
    ends: Shape | None,
    split_item: int,
    y: Operands,
) -> None:
    """Each group is a product apart."""
    bias, scale, offset, weight_scale, weight_offset = factors
    _check_lists(x, weight, ends, split_item, y)
    checks.require_plain_format(*x, *y)
    lefts, outs, heights = x, y, _heights(x, ends) if ends or len(y) < len(weight) else []
    if heights:
        lefts, outs = _by_group(x, heights), y if len(x) == len(y) == len(weight) else _by_group(y, heights)
    optional = present(bias), present_scales(scale), present(offset), present(weight_scale), present(weight_offset)
    given = Arguments(lefts, weight, *optional, (), None, (), _SEPARATE[0], APART, ENDS, 0, (), outs, version)
    grouped_checks.check(call, given)
    grouped_checks.require_contiguous_steps(call, x)
    if all(each.is_empty for each in x):
        return
    grouped_checks.check_kernel(call, given)
    if all(each.is_empty for each in y):
        return call.launch(KERNEL, x[0].dtype, *map(call.view, x))
    rows = [read_rows(call, each) for each in x]
    if len(x) < len(weight):
        rows = [rows[0].sliced(0, start, end) for start, end in pairwise(accumulate(heights, initial=0))]
    products = [product_of(call, given, weight, each, slice(n, n + 1)) for n, each in enumerate(rows)]
    for each, values in zip(y, products if len(y) == len(weight) else [concatenate(products, 0)], strict=True):
        call.write(each, values)


def _as_tensor(ends: Shape | None) -> Operand | None:
    """As CANN hands them to its kernel."""
    node = integers(ends or ()).node
    assert isinstance(node, Strided)
    return Operand("groupListOptional", dense_spec(DType.INT64, node.shape), -1, node) if ends else None


def _second_results(*arguments: Any) -> Results:
    *front, ends, split_item, group_type = arguments
    if group_type == BY_ROWS and split_item in _SEPARATE:
        return _results(*front, ends, split_item)
    return third_results(*front, _as_tensor(ends), split_item, group_type)


@operator(
    f"""GroupedMatmulV2(sparse TensorList x, sparse TensorList weight,
    {optional_lists("bias scale offset antiquantScale antiquantOffset")}, IntArray? groupListOptional,
    int64_t splitItem = 3, int64_t groupType = 0, out const sparse TensorList y)""",
    "transformer/grouped_matmul_v2",
    {"x weight": UNPACKED},
    results=_second_results,
    step=KERNEL,
)
def grouped_matmul_v2(call: Composer, left: Given, right: Given, *rest: Any) -> None:
    """`aclnnGroupedMatmulV3` with at most 128 ends on the host, of which the last must be that of `x`.

    With `groupType` 0, one `x` may also have a result for each of several weights.
    """
    *factors, ends, split_item, group_type, results = rest
    x, weight, y = _required(call, left, right, results)
    if group_type == BY_ROWS and len(x) == 1 and len(weight) > 1 and len(y) > 1:
        return _multiply(call, "V2", x, weight, factors, ends, split_item, y)
    if ends and not (group_type == BY_DEPTH and len(weight) + len(y) > 2):
        for each in x:
            checks.require_rank(each, *range(2, 7))
        sizes, heights = [each.shape[group_type == BY_DEPTH] for each in x], _heights(x, ends)
        fits = heights == sizes if len(x) > 1 else min(heights) >= 0 and ends[-1] == sizes[0]
        if group_type == APART or len(ends) > MOST_MEMBERS or not fits:
            needs = f"be null with groupType -1, and else have at most {MOST_MEMBERS} ends that divide x"
            raise invalid(f"groupListOptional is {list(ends)}, but must {needs}")
    multiply_early(call, "V2", x, weight, *factors, _as_tensor(ends), split_item, group_type, y)
