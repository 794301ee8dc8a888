"""aclnnGroupedMatmulV3 to V5, and aclnnGroupedMatmulWeightNz: the products of a mixture of experts."""

from itertools import accumulate
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate, matmul
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, operator
from aclnn.ops.experts.tiles import ENDS, SIZES, Groups
from aclnn.ops.matmul import grouped_checks
from aclnn.ops.matmul.grouped_arguments import (
    APART,
    BY_DEPTH,
    Arguments,
    Given,
    Operands,
    present,
    present_scales,
    required,
    result_shapes,
    stored_shape,
    unpacked,
)
from aclnn.ops.matmul.grouped_scales import OPERANDS, UNPACKED, has_offsets, is_split_into_nibbles
from aclnn.ops.matmul.grouped_values import (
    ACTIVATIONS,
    Factors,
    grouped_product,
    products_along_depth,
    read_factor,
    read_rows,
    read_weight,
    stacked,
)
from aclnn.ops.matmul.layouts import is_blocked, strips_shape
from aclnn.ops.quant.scaling import is_packed
from aclnn.ops.terms import HALVES, Chip, DType, Family

KERNEL = Step("GroupedMatmul", Core.AICORE)

_NOTES = """

With `groupType` -1, each `x` has its own weight and result. With 0, the rows of one `x` are in groups, each with a
weight from a list or from the first axis of one tensor; or each `x` is a group. `groupListOptional` has each
group's end, or with `groupListType` 1 its size, or with 2 pairs of a group and its size. Rows after the last group get
zeros, where a card leaves them undefined. With 2, the summed axis is in groups, `x` is transposed in memory, and `out`
has a matrix for each. An optional list that begins with null is ignored, except `scaleOptional`.

INT8, and 8- and 4-bit floats on the 950, take scales as `aclnnQuantMatmulV5` does, with a first axis for the groups in
`scaleOptional`, or a tensor for each weight. `actType` then gives INT8 a ReLU (1), tanh GELU (2), fast GELU (4) or SiLU
(5). A narrower weight for a 16-bit `x` stands for `(weight + antiquantOffset) * antiquantScale`. INT32 holds eight
INT4, and on the 950 FLOAT eight FLOAT4_E2M1. INT8 times INT4 is `((x - 8) @ (weight * scale) + bias + sum(x) * offset)
* perTokenScale`, in FLOAT where a card adds in FLOAT16. The 950's limits rest on the documentation.

Not implemented: the weight layout that a second value of 1 in `tuningConfigOptional` asks for, and a BF16 bias for an
integer `out`."""


def _factors(call: Composer, given: Arguments, part: slice) -> Factors:
    offset = given.offset if has_offsets(given) else ()
    lists = given.bias, given.scale, offset, given.weight_scale, given.weight_offset
    if given.out[0].dtype is DType.INT32:
        return Factors(read_factor(call, given.bias[part]))
    return Factors._make([*(read_factor(call, each[part]) for each in lists), read_factor(call, given.row_scale)])


def product_of(
    call: Composer, given: Arguments, weights: Operands, rows: Array, part: slice, groups: Groups | None = None
) -> Array:
    """With that part of each list."""
    first, dtype = given.weight[0], given.out[0].dtype
    weight = read_weight(call, weights[part], rows.dtype, given.is_in_strips(weights[part][0]))
    if call.chip.family is Family.ASCEND310P and not is_blocked(first):
        call.record_move("TransData", weight.strips, strips_shape(stored_shape(first), first.dtype))
    values = grouped_product(rows, weight, groups, _factors(call, given, part), dtype)
    if given.activation and _can_activate(given):
        values = ACTIVATIONS[given.activation](values)
    return groups.masked(values) if groups else values


def _can_activate(given: Arguments) -> bool:
    return given.are(DType.INT8, DType.INT8) and given.out[0].dtype in HALVES and not is_packed(given.scale[0])


def _list_type(call: Composer, given: Arguments) -> int:
    if given.list_type == ENDS and is_split_into_nibbles(call, given):
        call.depart("groupListType is 0, but the kernel for a DT_INT4 weight takes groupListOptional for sizes")
        return SIZES
    return given.list_type


def _with_own_depths(call: Composer, x: Array, weights: Operands) -> list[Array]:
    ends = accumulate(each.shape[0] for each in weights)
    parts = (x.sliced(1, end - each.shape[0], end) for each, end in zip(weights, ends, strict=True))
    return [matmul(part.to(DType.FLOAT), call.read(each)) for part, each in zip(parts, weights, strict=True)]


def multiply(call: Composer, given: Arguments, lefts: Operands, weights: Operands) -> None:
    """The last two are as the caller describes them."""
    grouped_checks.check(call, given)
    if all(each.is_empty for each in given.x):
        return
    grouped_checks.check_kernel(call, given)
    call.make_contiguous(*grouped_checks.copied(given))
    rows = [read_rows(call, each) for each in lefts]
    if all(each.is_empty for each in given.out):
        return call.launch(KERNEL, given.x[0].dtype, *rows)
    if given.activation and not _can_activate(given):
        call.depart(f"actType is {given.activation}, which a card ignores with these dtypes")
    if given.offset and not has_offsets(given):
        call.depart("offsetOptional does not have one row for each group, so a card ignores it")
    if given.group_type == BY_DEPTH and len(weights) > 1:
        products = _with_own_depths(call, rows[0], weights)
        products = products if len(given.out) > 1 else [stacked(products)]
    elif given.groups and given.group_type != APART and len(rows) == 1:
        is_by_depth = given.group_type == BY_DEPTH
        groups = Groups.of(call.read(given.groups), _list_type(call, given), rows[0].shape[is_by_depth])
        if is_by_depth:
            factors = _factors(call, given, slice(None))
            products = [products_along_depth(rows[0], read_rows(call, weights[0]), groups, factors)]
        else:
            products = [product_of(call, given, weights, rows[0], slice(None), groups)]
    else:
        products = [product_of(call, given, weights, each, slice(n, n + 1)) for n, each in enumerate(rows)]
        products = products if given.group_type == APART else [concatenate(products, 0)]
    for each, values in zip(given.out, products, strict=True):
        call.write(each, values)


def result_dtype(x: Operands, weight: Operands, scale: Operands | None) -> DType:
    if x[0].dtype is weight[0].dtype is DType.INT8:
        by_scale = {DType.FLOAT: DType.FLOAT16, DType.BF16: DType.BF16}
        return by_scale.get(scale[0].dtype, DType.INT8) if scale else DType.INT32
    if x[0].dtype in (DType.INT8, DType.INT4):
        return DType.FLOAT16
    return DType.BF16 if x[0].dtype.bits <= 8 else x[0].dtype


def _described(chip: Chip, x: Operands, weight: Operands) -> tuple[Operands, Operands]:
    return unpacked(x), unpacked(weight, chip.is_950 and x[0].dtype is not DType.FLOAT)


def _results(x: Operands, weight: Operands, bias: object, scale: Operands | None, *rest: Any, chip: Chip) -> Results:
    x, weight = _described(chip, x, weight)
    shapes = result_shapes(x, weight, rest[9], rest[4])
    return [[(result_dtype(x, weight, scale), shape) for shape in shapes], None, None]


def optional_lists(names: str, marks: str = "") -> str:
    return ", ".join(f"{marks}sparse TensorList? {name}Optional" for name in names.split())


def _declare(version: str, stem: str, extras: str, doc: str) -> None:
    def compose(call: Composer, left: Given, right: Given, *rest: Any) -> None:
        x, weight, out = required(x=left, weight=right, out=rest[-3])
        optional = present(rest[0]), present_scales(rest[1]), *map(present, rest[2:6])
        unused = [each for listed in (*rest[7:10], *rest[-2:]) for each in present(listed)]
        options = *rest[10:14], (rest[14] or ()) if extras else ()
        described = _described(call.chip, x, weight)
        multiply(call, Arguments._make((*described, *optional, rest[6], unused, *options, out, version)), x, weight)

    signature = f"""GroupedMatmul{version}(sparse TensorList x, sparse TensorList weight,
    {optional_lists("bias scale offset antiquantScale antiquantOffset perTokenScale")}, Tensor? groupListOptional,
    {optional_lists("activationInput activationQuantScale activationQuantOffset")}, int64_t splitItem = 3,
    int64_t groupType = 0, int64_t groupListType = 0, int64_t actType = 0, {extras} out sparse TensorList out,
    {optional_lists("activationFeatureOut dynQuantScaleOut", "out ")})"""
    source = f"transformer/grouped_matmul_{stem}"
    operator(signature, source, {"x weight": OPERANDS}, results=_results, step=KERNEL, doc=doc + _NOTES)(compose)


_TUNING = "mut IntArray? tuningConfigOptional,"
_declare("V4", "v4", "", "A matrix product for each of several groups.")
_declare("V5", "v5", _TUNING, "`aclnnGroupedMatmulV4`, with hints for a card's speed that change no value.")
_declare(
    "WeightNz", "weight_nz", f"{_TUNING} int64_t quantGroupSize = 0,", "`aclnnGroupedMatmulV5` with FRACTAL_NZ weights."
)


def third_results(x: Operands, weight: Operands, bias: object, scale: Operands | None, *rest: Any) -> Results:
    return [[(result_dtype(x, weight, scale), shape) for shape in result_shapes(x, weight, rest[-1], rest[-3])]]


@operator(
    f"""GroupedMatmulV3(sparse TensorList x, sparse TensorList weight,
    {optional_lists("bias scale offset antiquantScale antiquantOffset")}, Tensor? groupListOptional,
    int64_t splitItem = 3, int64_t groupType = 0, out const sparse TensorList y)""",
    "transformer/grouped_matmul_v3",
    {"x weight": UNPACKED},
    results=third_results,
    step=KERNEL,
)
def grouped_matmul_v3(call: Composer, left: Given, right: Given, *rest: Any) -> None:
    """`aclnnGroupedMatmulV4` with the groups' ends, and without scales by token, activations or INT32 for INT4."""
    multiply_early(call, "V3", left, right, *rest)


def multiply_early(call: Composer, version: str, left: Given, right: Given, *rest: Any) -> None:
    x, weight, y = required(x=left, weight=right, y=rest[-1])
    checks.require_supported(call, UNPACKED, x[0], weight[0])
    groups: Operand | None = rest[5]
    optional = present(rest[0]), present_scales(rest[1]), *map(present, rest[2:5])
    given = Arguments._make((x, weight, *optional, (), groups, (), *rest[6:8], ENDS, 0, (), y, version))
    multiply(call, given, x, weight)
