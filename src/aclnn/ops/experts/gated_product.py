"""aclnnGroupedMatmulSwigluQuant in its forms: the experts' first product, SwiGLU, and the codes for their second."""

from typing import Any, NamedTuple

from aclnn.core.spec import BLOCKED_FORMATS
from aclnn.ops import AclnnError, Composer, Operand, Results, Status, checks, invalid, kernel_refused, operator
from aclnn.ops.experts.tiles import ENDS, SIZES, Groups
from aclnn.ops.matmul.grouped_arguments import Given, Operands, is_turned, present, required, unpacked
from aclnn.ops.matmul.grouped_values import Factors, grouped_product, read_factor, read_rows, read_weight
from aclnn.ops.quant.blocks import micro_scaled, paired_shape
from aclnn.ops.quant.codes import dynamically_quantised
from aclnn.ops.quant.scaling import BYTE_FLOATS, PACKED
from aclnn.ops.rules import (
    kernel,
    require_absent,
    require_bounds,
    require_dtypes,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import FP4, FP8, ByChip, Chip, DType, Shape, dtypes
from aclnn.ops.training import clear
from aclnn.ops.unary.gates import Gate, as_rows

_ROWS = ByChip("", from_a2="INT8 INT4 INT32", not_on_950="INT4 INT32", on_950=f"{FP8} {FP4}")
_BY_COLUMN, _BY_GROUP, _MICRO = range(3)  # dequantMode
_MOST_COLUMNS, _DEEPEST, _DEEPEST_NIBBLES, _MOST_GROUPS, _MICRO_COLUMNS = 10240, 65535, 19999, 1024, 128
_SUM_DTYPES = {each.value: each for each in (DType.FLOAT, DType.FLOAT16, DType.BF16)}


class Arguments(NamedTuple):
    x: Operand
    weights: Operands
    scales: Operands
    assists: Operands
    bias: Operand | None
    by_row: Operand
    smooth: Operand | None
    groups: Operand
    mode: int
    sum_dtype: int
    code_mode: int
    list_type: int
    tuning: Shape | None

    @property
    def front(self) -> Shape:
        """The weight's axis for the groups."""
        return self.weights[0].shape[:1] if len(self.weights) == 1 else ()

    def described(self, chip: Chip) -> tuple[Operand, Operands]:
        return unpacked([self.x])[0], unpacked(self.weights, chip.is_950)


def _as_matrices(weight: Operand, rank: int) -> Operand:
    """A weight in FRACTAL_NZ may also be given with the axes that it has in memory."""
    if weight.rank != rank + 2:
        return weight
    *front, strips, blocks, rows, width = weight.shape
    return weight.described_as(weight.spec._replace(shape=(*front, blocks * rows, strips * width)).densified())


def _check_on_a2(call: Composer, given: Arguments, is_blocked: bool, out: Operand, scales_out: Operand) -> None:
    x, weights = given.described(call.chip)
    (depth, columns), is_nibble = weights[0].shape[-2:], weights[0].dtype is DType.INT4
    takes_assists = is_nibble and x.dtype is DType.INT8
    require_dtypes(
        call,
        *((each, weights[0].dtype if x.dtype is DType.INT8 else "INT4") for each in weights),
        *((each, PACKED if is_nibble else "FLOAT FLOAT16 BF16") for each in given.scales),
        *((each, "FLOAT") for each in (*given.assists, given.by_row, given.smooth, scales_out)),
        *((weights[0], "INT8 INT4"), (out, "INT8")),
    )
    if is_nibble and len(given.assists) != len(weights) * takes_assists:
        raise invalid("weightAssistMatrix must have a tensor for each weight of DT_INT4 if x is DT_INT8, and else none")
    require_absent("unless x is DT_INT4", given.smooth if x.dtype is DType.INT8 else None)
    runs = given.scales[0].shape[-2:-1] if is_nibble and given.mode == _BY_GROUP else ()
    count = (*given.front, len(weights))[0]
    require_shapes(
        *((each, (*given.front, *runs, columns)) for each in given.scales),
        *((each, (*given.front, columns)) for each in given.assists if is_nibble),
        *((given.smooth, (count, columns // 2), (count,)), (given.by_row, x.shape[:1]), (scales_out, x.shape[:1])),
    )
    require_bounds(
        ("the number of groups", given.groups.size, 0, count),
        ("the number of columns", columns, 0, _MOST_COLUMNS),
        ("the length of a row of x", depth, 0, _DEEPEST_NIBBLES if is_nibble else _DEEPEST),
        *(("the rest of the rows after equal runs", depth % each if each else 1, 0, 0) for each in runs),
    )
    is_aligned = depth % 16 == columns % (256 // weights[0].dtype.bits) == 0
    if not is_nibble and not (is_blocked and is_aligned):
        raise invalid("a weight of DT_INT8 must be in FRACTAL_NZ, with a multiple of 16 rows and of 32 columns")
    if is_nibble and is_turned(weights[0]) and (takes_assists or not is_blocked):
        raise invalid("a weight of DT_INT4 may be transposed only in FRACTAL_NZ, for an x of DT_INT4")


def _check_on_950(call: Composer, given: Arguments, is_blocked: bool, out: Operand, scales_out: Operand) -> None:
    x, weights = given.described(call.chip)
    (depth, columns), is_micro = weights[0].shape[-2:], given.mode == _MICRO
    count = (*given.front, len(weights))[0]
    require_absent(f"on {call.chip.name}", *given.assists, given.bias, given.smooth)
    if given.mode not in (_BY_COLUMN, _MICRO) or given.sum_dtype not in ([0] if is_micro else _SUM_DTYPES):
        raise invalid("dequantMode must be 0 with a dequantDtype of 0, 1 or 27, or else 2 with one of 0")
    require_bounds(
        ("quantMode", given.code_mode, given.mode, given.mode),
        ("the size of tuningConfigOptional", len(given.tuning or ()), 0, 0),
        ("the number of weights", len(weights), 1, _MOST_GROUPS if is_micro and is_blocked else 1),
        ("the number of groups", given.groups.size, count, min(count, _MOST_GROUPS)),
        ("the length of a row of x", depth, 1, 1 << 62),
        ("the rest of the columns after whole blocks", columns % _MICRO_COLUMNS * is_micro, 0, 0),
    )
    bytes_alike = "FLOAT8_E4M3FN FLOAT8_E5M2" if x.dtype in BYTE_FLOATS else x.dtype.name
    is_nibble = x.dtype in dtypes(FP4)
    takes = FP4 if is_nibble else f"{bytes_alike} {FP4}" if is_micro and is_blocked else bytes_alike
    scales = "FLOAT8_E8M0" if is_micro else "FLOAT BF16" + " FLOAT16" * (x.dtype is DType.INT8)
    require_dtypes(
        call,
        (x, f"FLOAT8_E4M3FN FLOAT8_E5M2 {FP4}" if is_micro else f"INT8 {FP8}"),
        *((each, takes) for each in weights),
        *((each, scales) for each in given.scales),
        *((each, "FLOAT8_E8M0" if is_micro else "FLOAT") for each in (given.by_row, scales_out)),
        (out, f"FLOAT8_E4M3FN FLOAT8_E5M2 {FP4}" if is_nibble else bytes_alike),
    )
    by_column = paired_shape(weights[0].shape, -2) if is_micro else (*given.front, columns)
    require_shapes(
        *((each, by_column) for each in given.scales),
        *(
            (each, paired_shape(of.shape) if is_micro else x.shape[:1])
            for each, of in ((given.by_row, x), (scales_out, out))
        ),
    )


def _multiply(call: Composer, given: Arguments, needs_blocks: bool, out: Operand, scales_out: Operand) -> None:
    rank, stored = 2 + (len(given.weights) == 1), given.weights
    for each in stored if needs_blocks else ():
        if len(each.spec.storage_shape or each.shape) != rank + 2:
            raise invalid(f"{each.name} must be in FRACTAL_NZ, with a storage shape of {rank + 2} axes")
    is_blocked = needs_blocks or stored[0].spec.format in BLOCKED_FORMATS
    given = given._replace(weights=[_as_matrices(each, rank) if is_blocked else each for each in stored])
    require_dtypes(call, (given.x, _ROWS), (given.groups, "INT64"))
    require_ranks((given.x, 2), (given.groups, 1), *((each, rank) for each in given.weights))
    x, weights = given.described(call.chip)
    columns = weights[0].shape[-1]
    require_bounds(
        ("the number of scales", len(given.scales), len(weights), len(weights)),
        ("the odd column", columns % 2, 0, 0),
        ("groupListType", given.list_type, ENDS, SIZES),
    )
    require_shapes(
        *((each, (*given.front, x.shape[1], columns)) for each in weights), (out, (x.shape[0], columns // 2))
    )
    (_check_on_950 if call.chip.is_950 else _check_on_a2)(call, given, is_blocked, out, scales_out)
    checks.require_plain_format(x, out)
    if out.is_empty or given.groups.is_empty:
        return clear(call, out, scales_out)
    call.make_contiguous(x)
    rows = read_rows(call, given.x)
    weight = read_weight(call, given.weights, rows.dtype, is_blocked)
    assists = given.assists if weight.strips.dtype is DType.INT4 else ()
    bias, scale, by_row = (read_factor(call, each) for each in (assists, given.scales, [given.by_row]))
    groups = Groups.of(call.read(given.groups), given.list_type, x.shape[0])
    sums = grouped_product(rows, weight, groups, Factors(bias, scale, row_scale=by_row), DType.FLOAT)
    values = Gate().applied(sums.rounded(_SUM_DTYPES[given.sum_dtype]) if call.chip.is_950 else sums)
    values = groups.masked(values * groups.by_row(as_rows(call.read(given.smooth), 1)) if given.smooth else values)
    if given.mode == _MICRO and call.chip.is_950:
        codes, scales = micro_scaled(values.rounded(DType.BF16).stored(), out.dtype)
    else:
        codes, scales = dynamically_quantised(values.stored(), out.dtype, multiplies=not call.chip.is_950)
    call.write(out, codes)
    call.write(scales_out, scales)


def _results(x: Operand, scale: Operand) -> Results:
    is_micro = scale.dtype is DType.FLOAT8_E8M0
    shape = x.shape[0], scale.shape[-1 - is_micro] // 2
    codes = x.dtype if x.dtype in dtypes(f"{FP8} {FP4}") else DType.INT8
    return [(codes, shape), (scale.dtype, paired_shape(shape)) if is_micro else (DType.FLOAT, shape[:1])]


def _declare_first(form: str, doc: str) -> None:
    def compose(call: Composer, x: Operand, weight: Operand, bias: Operand | None, offset: object, *rest: Any) -> None:
        scale, by_row, groups, out, scales_out, offsets_out = rest
        if not bias and weight.dtype in (DType.INT4, DType.INT32):
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "bias is null, but a weight of DT_INT4 needs it")
        checks.require_supported(call, ByChip("INT8"), x)
        if call.chip.is_950 or call.chip.is_before_a2:
            raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs an A2 or an A3")
        options = _BY_GROUP if scale.rank > 2 else _BY_COLUMN, 0, 0, ENDS, None
        assists = [bias] if bias and weight.dtype is not DType.INT8 else []
        _multiply(
            call,
            Arguments(x, [weight], [scale], assists, None, by_row, None, groups, *options),
            bool(form),
            out,
            scales_out,
        )
        clear(call, offsets_out)

    operator(
        f"""GroupedMatmulSwigluQuant{form}(Tensor x, Tensor weight, Tensor? bias, Tensor? offset, Tensor weightScale,
        Tensor xScale, Tensor groupList, out Tensor output, out Tensor outputScale, out Tensor? outputOffset)""",
        f"transformer/grouped_matmul_swiglu_quant{form and '_weight_nz'}",
        {"x": ByChip("", from_a2="INT8", not_on_950="INT8")},
        results=lambda x, weight, bias, offset, scale, *_: [*_results(x, scale), None],
        step=kernel("GroupedMatmulSwigluQuant"),
        doc=doc,
    )(compose)


def _declare_second(form: str, doc: str) -> None:
    def compose(call: Composer, x: Operand, weight: Given, scale: Given, assist: Given | None, *rest: Any) -> None:
        weights, scales = required(weight=weight, weightScale=scale)
        given = Arguments._make((x, weights, scales, present(assist), *rest[:-2]))
        _multiply(call, given._replace(code_mode=given.mode) if form else given, bool(form), *rest[-2:])

    operator(
        f"""GroupedMatmulSwigluQuant{form}V2(Tensor x, sparse TensorList weight, sparse TensorList weightScale,
        sparse TensorList? weightAssistMatrix, Tensor? bias, Tensor xScale, Tensor? smoothScale, Tensor groupList,
        int64_t dequantMode = 0, int64_t dequantDtype = 0, int64_t quantMode = 0, int64_t groupListType = 0,
        IntArray? tuningConfigOptional, out Tensor output, out Tensor outputScale)""",
        f"transformer/grouped_matmul_swiglu_quant{form and '_weight_nz'}_v2",
        {"x": _ROWS},
        results=lambda x, weight, scale, *_: _results(x, scale[0]),
        step=kernel("GroupedMatmulSwigluQuantV2"),
        doc=doc,
    )(compose)


_declare_first(
    "",
    """A grouped product of INT8 with scales by column and row, SwiGLU of each row, and that as INT8 with its scale.

    `groupList` has the groups' ends. A weight of INT8 must be in FRACTAL_NZ, and may be given with its five axes. One
    of INT4, or of INT32 for eight of them, has packed scales, perhaps for several runs of rows, and a `bias` as in
    `aclnnGroupedMatmulV4`. The offsets are unused. Rows after the last group get zeros, where a card leaves them
    undefined.""",
)
_declare_first("WeightNZ", "`aclnnGroupedMatmulSwigluQuant`, which takes the weight to be in FRACTAL_NZ.")
_declare_second(
    "",
    """`aclnnGroupedMatmulSwigluQuant` for a list of weights too, with the groups' sizes, and with more dtypes.

    `weightAssistMatrix` is that operator's `bias`, and `dequantMode` 1 says that the scales are for runs of rows. The
    A2 and A3 also take INT4 for both, and then `smoothScale` multiplies SwiGLU's result. The 950 takes 8-bit floats,
    and with both modes 2 the MX formats, also for the result. Its limits rest on the documentation.""",
)
_declare_second("WeightNz", "`aclnnGroupedMatmulSwigluQuantV2`, which takes the weights to be in FRACTAL_NZ.")
