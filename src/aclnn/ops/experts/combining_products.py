"""Grouped products that add up their results: by token in FinalizeRouting, and into a gradient in GroupedMatmulAdd."""

from typing import Any, NamedTuple

from aclnn.ir.formulas import where
from aclnn.ir.structure import padded
from aclnn.ops import AclnnError, Composer, Operand, Results, Status, checks, invalid, kernel_refused, operator
from aclnn.ops.experts.rows import flat_indices, summed_into
from aclnn.ops.experts.tiles import ENDS, SIZES, Groups, tiles_along_depth
from aclnn.ops.failures import unchecked
from aclnn.ops.matmul.grouped_arguments import BY_DEPTH, unpacked
from aclnn.ops.matmul.grouped_values import (
    Factors,
    grouped_product,
    products_along_depth,
    read_factor,
    read_rows,
    read_weight,
)
from aclnn.ops.matmul.layouts import is_blocked, is_turned, without_copy
from aclnn.ops.quant.blocks import paired_shape
from aclnn.ops.quant.scaling import MICRO_GROUP
from aclnn.ops.rules import (
    FROM_A2,
    kernel,
    require_absent,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import FP4, FP8, ByChip, DType, Format, Shape

_ROWS, _HALVES = ByChip("INT8", on_950=f"{FP8} {FP4}"), ByChip("", from_a2="FLOAT16 BF16")
_BYTES = ByChip("", on_950=FP8)
_MOST_GROUPS, _ANY = 1024, 1 << 62


class Arguments(NamedTuple):
    x: Operand
    weight: Operand
    scale: Operand | None
    bias: Operand | None
    offset: Operand | None
    weight_scale: Operand | None
    weight_offset: Operand | None
    by_row: Operand | None
    groups: Operand | None
    shared: Operand | None
    logits: Operand | None
    places: Operand | None
    dtype: int
    shared_factor: float
    shared_start: int
    swaps_x: bool
    swaps_weight: bool
    list_type: int
    tuning: Shape | None = None


def _require_nulls(call: Composer, given: Arguments, form: str) -> None:
    is_nibble = given.weight.dtype in (DType.INT4, DType.INT32)
    is_micro = given.scale is not None and given.scale.dtype is DType.FLOAT8_E8M0
    for name, is_fine in (
        ("scale, groupList and rowIndex", given.scale and given.groups and given.places),
        (
            "bias and pertokenScaleOptional",
            (given.bias or not is_nibble) and (given.by_row or not (is_nibble or is_micro)),
        ),
        ("logit", given.logits or not (given.shared or call.chip.is_950)),
        ("null for the antiquant tensors", "Nz" in form or not (given.weight_scale or given.weight_offset)),
    ):
        if not is_fine:
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"these operands need {name}")


def _check_on_a2(call: Composer, given: Arguments, weight: Operand, form: str) -> None:
    count, depth, columns = weight.shape
    is_nibble = weight.dtype is DType.INT4
    require_dtypes(
        call,
        (given.weight, "INT8 INT4 INT32" if form == "WeightNzV2" else "INT8 INT4" if "Nz" in form else "INT32"),
        *((given.scale, "INT64" if is_nibble else "FLOAT BF16"), (given.bias, "FLOAT" if is_nibble else "BF16")),
        *((given.offset, "FLOAT"), (given.by_row, "FLOAT"), (given.places, "INT64" + " INT32" * (not is_nibble))),
    )
    by_column = (count, 1, columns) if is_nibble else (count, columns)
    require_shapes((given.scale, by_column), (given.offset, (count, 1, columns)), (given.by_row, given.x.shape[:1]))
    steps, least = ((64, 64 if is_blocked(weight) else 8), (129, 65)) if is_nibble else ((16, 32), (1, 256))
    if depth % steps[0] or columns % steps[1] or depth < least[0] or columns < least[1]:
        needs = f"multiples of {steps[0]} and {steps[1]}, of at least {least[0]} and {least[1]}"
        raise invalid(f"{weight.name} has {depth} rows of {columns}, but needs {needs}")


def _check_on_950(call: Composer, given: Arguments, weight: Operand, form: str) -> None:
    x = given.x
    if form not in ("V3", "WeightNzV2"):
        raise kernel_refused(f"{call.chip.name} has only the forms V3 and WeightNzV2 of this operator")
    require_absent(f"on {call.chip.name}", given.offset)
    is_micro = form == "V3" or (given.scale is not None and given.scale.dtype is DType.FLOAT8_E8M0)
    floats = "FLOAT8_E4M3FN FLOAT8_E5M2"
    weights = FP4 if x.dtype.bits == 4 else floats if form == "V3" else f"{floats} {FP4}"
    require_dtypes(
        call,
        (x, f"{floats} {FP4}" if is_micro else "INT8 FLOAT8_E4M3FN HIFLOAT8"),
        *((weight, weights if is_micro else x.dtype), (given.bias, "BF16")),
        (given.scale, "FLOAT8_E8M0" if is_micro else "FLOAT BF16"),
        (given.by_row, "FLOAT8_E8M0" if is_micro else "FLOAT"),
        (given.places, "INT64" + " INT32" * (x.dtype is DType.INT8)),
    )
    count, _, columns = weight.shape
    by_column = [paired_shape(weight.shape, 1)] if is_micro else [(count, columns), (count, 1, columns)]
    require_shapes((given.scale, *by_column), (given.by_row, paired_shape(x.shape) if is_micro else x.shape[:1]))


def _finalize(call: Composer, given: Arguments, form: str, out: Operand) -> None:
    _require_nulls(call, given, form)
    x, shared, is_950 = given.x, given.shared, call.chip.is_950
    assert given.groups and given.places
    if given.dtype or given.swaps_x or given.swaps_weight or is_blocked(given.weight) < ("Nz" in form):
        raise invalid("dtype must be 0, neither operand transposed by its flag, and the WeightNz forms' in FRACTAL_NZ")
    require_dtypes(call, (x, _ROWS), (given.groups, "INT64"), (shared, "BF16"), (given.logits, "FLOAT"), (out, "FLOAT"))
    require_ranks((x, 2), (given.weight, 3), (out, 2), (shared, 2))
    (weight,) = unpacked([given.weight], is_950)
    (rows, depth), (count, _, columns), tokens = x.shape, weight.shape, out.shape[0]
    require_shapes(
        *((weight, (count, depth, columns)), (given.bias, (count, columns)), (given.groups, (count,))),
        *((given.logits, (rows,)), (given.places, (rows,)), (out, (tokens, columns))),
        (shared, (shared.shape[0] if shared else 0, columns)),
    )
    (_check_on_950 if is_950 else _check_on_a2)(call, given, weight, form)
    require_bounds(
        ("the number of rows of x", rows, int(not is_950), _ANY),
        ("the number of groups", count, 1, _MOST_GROUPS if is_950 else _ANY),
        (f"the number of rows of {out.name}", tokens, 0, _ANY if is_950 else rows),
        ("sharedInputOffset", given.shared_start, 0, tokens - (shared.shape[0] if shared else 0)),
        ("groupListType", given.list_type, ENDS, SIZES),
        ("the first value of tuningConfigOptional", (given.tuning or [0])[0], 0, rows),
    )
    if call.chip.is_before_a2:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs {FROM_A2}")
    if out.is_empty or not rows:
        return
    left = read_rows(call, x)
    right = read_weight(call, [given.weight], left.dtype, is_blocked(given.weight))
    bias, scales, offset, by_row = (
        read_factor(call, [each]) for each in (given.bias, given.scale, given.offset, given.by_row)
    )
    scales = scales.squeezed(1) if scales is not None and is_950 and scales.rank == 3 else scales
    groups = Groups.of(call.read(given.groups), given.list_type, rows)
    values = grouped_product(left, right, groups, Factors(bias, scales, offset, row_scale=by_row), DType.FLOAT)
    values = values * call.read(given.logits).unsqueezed(1) if given.logits else values
    total = summed_into(tokens, where(groups.runs < count, flat_indices(call, given.places), -1).stored(), values)
    if shared:
        after = tokens - given.shared_start - shared.shape[0]
        total = total + padded(call.read(shared) * given.shared_factor, 0, given.shared_start, after)
    call.write(out, total)


def _results(x: Operand, weight: Operand, *rest: object) -> Results:
    return [(DType.FLOAT, (x.shape[0], unpacked([weight], True)[0].shape[-1]))]


def _declare(form: str, stem: str, doc: str) -> None:
    has_offsets, has_tuning = form not in ("", "WeightNz"), form in ("V3", "WeightNzV2")

    def compose(call: Composer, *arguments: Any) -> None:
        *inputs, out = arguments
        inputs[4:4] = [] if has_offsets else [None] * 3
        _finalize(call, Arguments(*inputs), form, out)

    x, weight, swaps_x, swaps_weight, out = ("x1", "x2", "X1", "X2", "out") if form else ("x", "w", "X", "W", "y")
    marked = "" if "Nz" in form else "Optional"
    offsets = "Tensor? offsetOptional, Tensor? antiquantScaleOptional, Tensor? antiquantOffsetOptional,"
    signature = f"""GroupedMatmulFinalizeRouting{form}(Tensor {x}, {"mut " * (form != "WeightNz")}Tensor {weight},
    Tensor? scale{marked}, Tensor? bias{marked}, {offsets * has_offsets} Tensor? pertokenScaleOptional,
    Tensor? groupList{marked}, Tensor? sharedInput{marked}, Tensor? logit{marked}, Tensor? rowIndex{marked},
    int64_t dtype = 0, float sharedInputWeight = 1.0, int64_t sharedInputOffset = 0, bool transpose{swaps_x} = false,
    bool transpose{swaps_weight} = false, int64_t groupListType = 1, {"IntArray? tuningConfigOptional," * has_tuning}
    out Tensor {out})"""
    source, step = f"transformer/grouped_matmul_finalize_routing{stem}", kernel("GroupedMatmulFinalizeRouting")
    operator(signature, source, {x: _ROWS}, results=_results, step=step, doc=doc)(compose)


_declare(
    "",
    "",
    """A grouped product of INT8 and INT4, whose rows are weighted by `logit` and added to those in `rowIndex`.

    The operands are as in `aclnnGroupedMatmulV4`, with the weight as INT32. `sharedInput` times its weight is added to
    the rows from `sharedInputOffset` on. A row whose index is outside the result is left out. The sum has a fixed
    order, where a card's has not. That tensors may be null, and `groupListType` 0, rest on the documentation.""",
)
_declare("V2", "_v2", "`aclnnGroupedMatmulFinalizeRouting`, with an offset for each column of the weights.")
_declare(
    "V3", "_v3", "`aclnnGroupedMatmulFinalizeRoutingV2` with hints for a card's speed; on the 950, for MX operands."
)
_declare("WeightNz", "_weight_nz", "`aclnnGroupedMatmulFinalizeRouting` for weights of INT8 or INT4 in FRACTAL_NZ.")
_declare(
    "WeightNzV2",
    "_weight_nz_v2",
    "`aclnnGroupedMatmulFinalizeRoutingWeightNz` with the options of V3, and on the 950 for 8-bit floats too.",
)

_ADDING = """Tensor x, Tensor weight, Tensor groupList, inout dense Tensor yRef, bool transposeX = true,
bool transposeWeight = false, int64_t groupType = 2"""


@operator(
    f"GroupedMatmulAddV2({_ADDING}, int64_t groupListType = 0)",
    "transformer/grouped_matmul_add_v2",
    {"x weight": _HALVES},
    step=kernel("GroupedMatmulAdd"),
)
def grouped_matmul_add_v2(call: Composer, x: Operand, weight: Operand, listed: Operand, y: Operand, *rest: int) -> None:
    """`aclnnGroupedMatmulAdd`, where `groupListType` 1 lists the groups' sizes."""
    checks.require_kernel(call, _HALVES, FROM_A2)
    require_dtypes(call, (x, _HALVES), (weight, x.dtype), (listed, "INT64"), (y, "FLOAT"))
    if y.is_empty:
        return
    with checks.during_tiling():
        require_ranks((x, 2), (weight, 2), (listed, 1))
        require_shapes((weight, (x.shape[0], weight.shape[1])))
        require_bounds(("groupListType", rest[3], ENDS, SIZES))
    size = listed.size * x.shape[1] * weight.shape[1]
    with unchecked():
        wanted = zip(("transposeX", "transposeWeight", "groupType"), rest, (1, 0, BY_DEPTH), strict=False)
        require_bounds(
            *((name, int(given), n, n) for name, given, n in wanted), ("the size of yRef", y.size, size, size)
        )
    if not x.is_empty:
        left, right = call.view(x), call.view(weight)
        tiles = tiles_along_depth(Groups.of(call.read(listed), rest[3], x.shape[0]))
        call.write(y, tiles.summed_into(call.view(y).reshape((listed.size, x.shape[1], weight.shape[1])), left, right))


@operator(
    f"GroupedMatmulAdd({_ADDING})",
    "transformer/grouped_matmul_add",
    {"x weight": _HALVES},
    step=kernel("GroupedMatmulAdd"),
)
def grouped_matmul_add(call: Composer, *arguments: Any) -> None:
    """Adds `x.T @ weight`, over each group of rows, to that group's matrix in `yRef`: the experts' weight gradients.

    `groupList` has the groups' ends. The three options must keep their defaults.
    """
    grouped_matmul_add_v2.compose(call, *arguments, ENDS)


@operator(
    """QuantGroupedMatmulInplaceAdd(Tensor x1, Tensor x2, Tensor? scale1Optional, Tensor? scale2, Tensor? groupList,
    inout Tensor yRef, int64_t groupListType = 0, int64_t groupSize = 0)""",
    "transformer/quant_grouped_matmul_inplace_add",
    {"x1 x2": _BYTES},
    step=kernel("QuantGroupedMatmulInplaceAdd"),
)
def quant_grouped_matmul_inplace_add(call: Composer, x: Operand, weight: Operand, *rest: Any) -> None:
    """Adds `x1 @ x2`, over each group of the summed axis, to that group's matrix in `yRef`. It needs a 950.

    `x1` is transposed in memory. The 8-bit floats have the scales of GroupedDynamicMxQuant. HIFLOAT8 has a FLOAT for
    each group, or for `x2` one for each group and column.
    """
    by_row, scale, listed, y, list_type, group_size = rest
    require_bounds(("groupListType", list_type, ENDS, SIZES), ("groupSize", group_size, 0, 0))
    require_given("by this operator", scale1Optional=by_row, scale2=scale, groupList=listed)
    for each in (x, weight, listed, by_row, scale, y):
        checks.require_format(each, Format.ND, *[Format.NCL] * (each in (by_row, scale, y)))
    require_ranks((x, 2), (weight, 2), (listed, 1))
    (rows, depth), columns, count = x.shape, weight.shape[1], listed.size
    is_micro, pairs = x.dtype is not DType.HIFLOAT8, depth // (2 * MICRO_GROUP) + count
    require_dtypes(
        call,
        *((x, _BYTES), (weight, "FLOAT8_E4M3FN FLOAT8_E5M2" if is_micro else x.dtype), (listed, "INT64"), (y, "FLOAT")),
        *((each, "FLOAT8_E8M0" if is_micro else "FLOAT") for each in (by_row, scale)),
    )
    whole = (count,), (count, 1)
    require_shapes(
        *((weight, (depth, columns)), (y, (count, rows, columns))),
        (by_row, (rows, pairs, 2)) if is_micro else (by_row, *whole),
        (scale, (pairs, columns, 2)) if is_micro else (scale, (count, columns), *whole),
    )
    if y.is_empty or x.is_empty:
        return
    if (not is_turned(x.spec) and 1 not in x.shape) or (is_turned(weight.spec) and 1 not in weight.shape):
        raise invalid("x1 must be transposed in memory, and x2 must not")
    factors = Factors(scale=read_factor(call, [scale]), row_scale=read_factor(call, [by_row]))
    groups = Groups.of(call.read(listed), list_type, depth)
    call.write(y, call.read(y) + products_along_depth(call.view(without_copy(x)), call.view(weight), groups, factors))
