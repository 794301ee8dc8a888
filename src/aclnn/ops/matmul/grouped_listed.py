"""aclnnGroupedMatmul, the first grouped product: its groups are listed on the host, so each is a product apart."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from aclnn.ir.structure import concatenate
from aclnn.ops import AclnnError, Composer, Core, Results, Status, Step, checks, invalid, operator, unsupported
from aclnn.ops.matmul import grouped_checks
from aclnn.ops.matmul.grouped import optional_lists, present, product_of
from aclnn.ops.matmul.grouped_checks import APART, ENDS, MOST_MEMBERS, Arguments, Operands, is_turned
from aclnn.ops.terms import ByChip, Family, Shape

_OPERANDS = ByChip("FLOAT16 BF16 INT8 INT4")
_SEPARATE, _JOINED = [0, 1], [2, 3]  # splitItem, which describes y


def _heights(x: Operands, ends: Shape | None) -> list[int]:
    return [end - start for start, end in pairwise((0, *ends))] if ends else [each.shape[0] for each in x]


def _results(x: Operands, weight: Operands, ends: Shape | None, split_item: int) -> Results:
    if split_item in _JOINED:
        return [[(x[0].dtype, (sum(each.shape[0] for each in x), weight[0].shape[-1]))]]
    fronts = [each.shape[:-1] for each in x] if len(x) == len(weight) else [(rows,) for rows in _heights(x, ends)]
    return [[(x[0].dtype, (*front, each.shape[-1])) for front, each in zip(fronts, weight, strict=True)]]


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
    for each in filter(is_turned, (*x, *weight) if is_apart else x):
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
    f"""GroupedMatmul(TensorList x, TensorList weight,
    {optional_lists("bias scale offset antiquantScale antiquantOffset")}, IntArray? groupListOptional,
    int64_t splitItem = 0, out TensorList y)""",
    "transformer/grouped_matmul",
    {"x weight": _OPERANDS},
    results=lambda *given: _results(*given[:2], *given[-2:]),
    step=Step("GroupedMatmul", Core.AICORE),
)
def grouped_matmul(
    call: Composer,
    x: Operands,
    weight: Operands,
    bias: Operands | None,
    scale: Operands | None,
    offset: Operands | None,
    weight_scale: Operands | None,
    weight_offset: Operands | None,
    ends: Shape | None,
    split_item: int,
    y: Operands,
) -> None:
    """A matrix product for each tensor of `weight`.

    `x` and `y` each have a tensor for each weight, or one matrix with the rows of all groups. `groupListOptional` has
    each group's end. `splitItem` is 2 or 3 where `y` joins several groups, and else 0 or 1. Not implemented: quantised
    operands.
    """
    if not (x and weight and y):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "x, weight and y must each have a tensor")
    if call.chip.family is Family.ASCEND310P:
        raise invalid(f"{call.chip.name} takes only the later versions of this operator")
    checks.require_supported(call, _OPERANDS, x[0], weight[0])
    _check_lists(x, weight, ends, split_item, y)
    if weight[0].dtype.bits < 16:
        raise unsupported("a quantised weight")
    checks.require_plain_format(*x, *y)
    lefts, outs, heights = x, y, _heights(x, ends) if ends or len(y) < len(weight) else []
    if heights:
        lefts, outs = _by_group(x, heights), _by_group(y, heights)
    optional = present(bias), present(scale), present(offset), present(weight_scale), present(weight_offset)
    given = Arguments(lefts, weight, *optional, (), None, (), _SEPARATE[0], APART, ENDS, 0, (), outs, False)
    grouped_checks.check(call, given)
    if all(each.is_empty for each in x):
        return
    grouped_checks.check_kernel(call, given)
    rows = [call.read(each) for each in x]
    if len(x) < len(weight):
        rows = [rows[0].sliced(0, start, end) for start, end in pairwise(accumulate(heights, initial=0))]
    products = [product_of(call, given, place, each) for place, each in enumerate(rows)]
    for each, values in zip(y, products if len(y) == len(weight) else [concatenate(products, 0)], strict=True):
        call.write(each, values)
