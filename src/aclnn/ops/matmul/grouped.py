"""aclnnGroupedMatmulV4 and V5, and aclnnGroupedMatmulWeightNz: the products of a mixture of experts."""

from typing import Any, NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, matmul, scatter, take
from aclnn.ops import Composer, Core, Results, Step, operator
from aclnn.ops.matmul import grouped_checks
from aclnn.ops.matmul.grouped_arguments import (
    APART,
    BY_DEPTH,
    SIZES,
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
from aclnn.ops.matmul.grouped_scales import OPERANDS
from aclnn.ops.matmul.layouts import is_blocked, plain_matrices, strips_shape
from aclnn.ops.quant import scaling
from aclnn.ops.terms import DType, Family

KERNEL = Step("GroupedMatmul", Core.AICORE)

_NOTES = """

With `groupType` -1, each `x` has its own weight and result. With 0, the rows of one `x` are in groups, each with a
weight from a list or from the first axis of one tensor; or each `x` is a group. `groupListOptional` has each
group's end, or with `groupListType` 1 its size. Rows after the last group get zeros, where a card leaves them
undefined. With 2, the summed axis is in groups, `x` is transposed in memory, and `out` has a matrix for each. An
optional list that begins with null is ignored, except `scaleOptional`.

INT8, and 8-bit floats on the 950, take scales as `aclnnQuantMatmulV5` does, with a first axis for the groups in
`scaleOptional`, or a tensor for each weight. An INT8 weight for a 16-bit `x` stands for `(weight + antiquantOffset) *
antiquantScale`. Not implemented: 4-bit operands; activations; `groupListType` 2; FLOAT in several tensors; and on the
950, FLOAT, a weight that is quantised alone, quantised operands with another `groupType` than 0, and FRACTAL_NZ for
8-bit floats or with padding for 16-bit ones."""


class Tiles(NamedTuple):
    """Groups cut into tiles of one height, so that one batched product serves them all with at most twice the work."""

    groups: Array  # by tile
    sources: Array  # by tile and place in it: the row
    is_used: Array  # likewise
    row_groups: Array  # by row. One after the last group has their number
    row_places: Array  # by row: its place among those of all tiles


def _tiles(listed: Array, has_sizes: bool, rows: int) -> Tiles:
    """A list that runs backwards or past the rows is clamped."""
    count, listed = listed.size, minimum(maximum(listed, 0), rows)
    ends = minimum(listed.scan(Op.ADD if has_sizes else Op.MAXIMUM, 0), rows).stored()
    starts = concatenate([full((1,), 0, DType.INT64), ends.sliced(0, 0, -1)], 0).stored()
    height = -(-rows // count)
    needed = (ends - starts + (height - 1)) / height
    tile_ends = needed.scan(Op.ADD, 0).stored()
    shifts = ((tile_ends - needed) * height - starts).stored()  # from a row to its place

    def groups_of(size: int, bounds: Array) -> Array:
        return (bounds <= iota((size, 1), 0)).to(DType.INT64).sum(1).squeezed(1).stored()

    groups, row_groups = groups_of(min(rows, rows // height + count), tile_ends), groups_of(rows, ends)
    sources = iota((groups.size * height,), 0).reshape((groups.size, height)) - take(shifts, 0, groups).unsqueezed(1)
    is_used = sources < take(ends, 0, groups).unsqueezed(1)
    return Tiles(groups, sources.stored(), is_used, row_groups, iota((rows,), 0) + take(shifts, 0, row_groups))


def _weight(call: Composer, given: Arguments, place: int) -> Array:
    """One that is quantised alone is rounded to the dtype of `x` before the product."""
    weight, dtype = plain_matrices(call, given.weight[place]), given.x[0].dtype
    if weight.dtype.bits == dtype.bits:
        return weight
    scale, offset = (call.read(each[place]).unsqueezed(-2) for each in (given.weight_scale, given.weight_offset))
    shifted = weight.to(DType.FLOAT) + offset
    return ((shifted.to(dtype).to(DType.FLOAT) if dtype is DType.FLOAT16 else shifted) * scale).to(dtype)


def _by_rows(call: Composer, given: Arguments, tiles: Tiles) -> Array:
    def stacked(members: list[Array]) -> Array:
        return concatenate([each.unsqueezed(0) for each in members], 0) if members[1:] else members[0]

    def for_each_row(values: Array) -> Array:
        return take(values.unsqueezed(1) if values.rank == 1 else values, 0, tiles.row_groups)

    def product(dtype: DType) -> Array:
        sums = matmul(take(x, 0, tiles.sources).to(dtype), take(weights, 0, tiles.groups).to(dtype))
        return take(sums.stored().reshape((tiles.sources.size, sums.shape[2])), 0, tiles.row_places)

    x, weights = call.view(given.x[0]), stacked([_weight(call, given, place) for place in range(len(given.weight))])
    if call.chip.family is Family.ASCEND310P and not is_blocked(given.weight[0]):
        call.record_move("TransData", weights, strips_shape(stored_shape(given.weight[0]), weights.dtype))
    dtype, is_integral = given.out[0].dtype, x.dtype is DType.INT8
    bias = for_each_row(stacked([*map(call.read, given.bias)])) if given.bias else None
    scale = by_row = None
    if given.row_scale and given.scale and given.scale[0].rank > 2 and not is_integral:
        x, weights = _scaled_by_group(x, call.view(given.row_scale[0]), weights, call.view(given.scale[0]))
    elif dtype is not DType.INT32:
        scale = for_each_row(stacked([*map(call.read, given.scale)])) if given.scale else None
        for each in given.row_scale:
            by_row = call.read(each).unsqueezed(1) if each.shape == x.shape[:1] else for_each_row(call.read(each))
    sums = scaling.integer_sums(product, x.shape[1]) if is_integral else product(DType.FLOAT)
    is_in_a_group = tiles.row_groups.unsqueezed(1) < given.group_count
    return where(is_in_a_group, scaling.dequantised(sums, dtype, scale, by_row, bias), 0)


def _scaled_by_group(x: Array, by_row: Array, weights: Array, by_column: Array) -> tuple[Array, Array]:
    depth, columns = weights.shape[1:]
    if by_row.dtype is DType.FLOAT8_E8M0:
        group, by_row = scaling.MICRO_GROUP, scaling.powers_of_two(by_row).reshape((x.shape[0], 2 * by_row.shape[1]))
        by_column = scaling.powers_of_two(by_column).moved(3, 2).reshape((by_column.shape[0], by_row.shape[1], columns))
    else:
        group, by_column = scaling.BLOCK, scaling.spread(by_column, 2, columns, scaling.BLOCK)
    first, second = (scaling.spread(each, 1, depth, group) for each in (by_row, by_column))
    return x.to(DType.FLOAT) * first, weights.to(DType.FLOAT) * second


def _by_depth(x: Array, weight: Array, tiles: Tiles, count: int) -> Array:
    left, right = (
        where(tiles.is_used.unsqueezed(2), take(each, 0, tiles.sources), 0) for each in (x.moved(0, 1), weight)
    )
    sums = matmul(left.stored().moved(1, 2), right.stored()).stored()
    groups = minimum(tiles.groups, count - 1).reshape((tiles.groups.size, 1, 1))
    return scatter(full((count, *sums.shape[1:]), 0, DType.FLOAT), 0, groups, sums, Op.ADD)


def product_of(call: Composer, given: Arguments, place: int, rows: Array) -> Array:
    """Of one group that has a weight of its own."""
    weight, dtype = _weight(call, given, place), given.out[0].dtype
    bias = call.read(given.bias[place]) if given.bias else None
    if given.x[0].dtype is not DType.INT8:
        sums = matmul(rows, weight.to(DType.FLOAT))
        return sums if bias is None else sums + bias
    sums = scaling.integer_sums(lambda exact: matmul(rows.to(exact), weight.to(exact)), rows.shape[-1])
    scale = by_row = None
    if dtype is not DType.INT32:
        scale = call.read(given.scale[place])
        by_row = call.read(given.row_scale[0]).unsqueezed(1) if given.row_scale else None
    return scaling.dequantised(sums, dtype, scale, by_row, bias)


def _multiply(call: Composer, given: Arguments) -> None:
    grouped_checks.check(call, given)
    if all(each.is_empty for each in given.x):
        return
    grouped_checks.check_kernel(call, given)
    call.make_contiguous(*grouped_checks.copied(given))
    x, out = given.x[0], given.out[0]
    if all(each.is_empty for each in given.out):
        return call.launch(KERNEL, x.dtype, *(plain_matrices(call, each) for each in given.x))
    if given.groups and given.group_type != APART and len(given.x) == 1:
        tiles = _tiles(call.read(given.groups), given.list_type == SIZES, x.shape[given.group_type == BY_DEPTH])
        if given.group_type == BY_DEPTH:
            weight = plain_matrices(call, given.weight[0]).to(DType.FLOAT)
            return call.write(out, _by_depth(plain_matrices(call, x).to(DType.FLOAT), weight, tiles, out.shape[0]))
        return call.write(out, _by_rows(call, given, tiles))
    products = [product_of(call, given, place, call.read(each)) for place, each in enumerate(given.x)]
    for each, values in zip(
        given.out, products if given.group_type == APART else [concatenate(products, 0)], strict=True
    ):
        call.write(each, values)


def result_dtype(x: Operands, scale: Operands | None) -> DType:
    if x[0].dtype is DType.INT8:
        by_scale = {DType.FLOAT: DType.FLOAT16, DType.BF16: DType.BF16}
        return by_scale.get(scale[0].dtype, DType.INT8) if scale else DType.INT32
    return DType.BF16 if x[0].dtype in scaling.BYTE_FLOATS | {DType.HIFLOAT8} else x[0].dtype


def _results(x: Operands, weight: Operands, bias: object, scale: Operands | None, *rest: Any) -> Results:
    return [[(result_dtype(x, scale), shape) for shape in result_shapes(x, weight, rest[9], rest[4])], None, None]


def optional_lists(names: str, marks: str = "") -> str:
    return ", ".join(f"{marks}sparse TensorList? {name}Optional" for name in names.split())


def _declare(version: str, stem: str, extras: str, doc: str) -> None:
    def compose(call: Composer, left: Given, right: Given, *rest: Any) -> None:
        x, weight, out = required(x=left, weight=right, out=rest[-3])
        optional = present(rest[0]), present_scales(rest[1]), *map(present, rest[2:6])
        unused = [each for listed in (*rest[7:10], *rest[-2:]) for each in present(listed)]
        options = *rest[10:14], (rest[14] or ()) if extras else ()
        _multiply(
            call, Arguments._make((unpacked(x), unpacked(weight), *optional, rest[6], unused, *options, out, version))
        )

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
