"""SwiGLU with a quantised result: aclnnSwiGluQuant, and aclnnDequantSwigluQuant for the sums of an INT8 product."""

import math
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.experts.tiles import ENDS, SIZES, SPARSE, Groups
from aclnn.ops.failures import unchecked
from aclnn.ops.quant.codes import Rounding, dynamically_quantised, largest, quantised
from aclnn.ops.quant.scaling import dequantised
from aclnn.ops.rules import (
    FLOATS_FROM_A2,
    FROM_A2,
    are_empty,
    kernel,
    require_absent,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import FP4, FP8, ByChip, DType, Shape, log_name
from aclnn.ops.training import clear
from aclnn.ops.unary.gates import CLIPPED_LATE, INTERLEAVED, PLAIN, Gate, as_rows, axis_and_halved_shape

_SUMS, _CODES = ByChip("", from_a2="FLOAT16 BF16 INT32"), ByChip("INT8", on_950=f"{FP8} {FP4}")
_ROUNDINGS = dict(zip(("rint", "round", "floor", "ceil", "trunc"), Rounding, strict=False))
_MOST_GROUPS, _LONGEST_ROW, _ROW_STEP_A2, _FREE_BYTES_A2 = 1024, 8192, 64, 195_484


def _for_rows(call: Composer, factor: Operand, groups: Groups | None) -> Array:
    """From one row, or one value, for each group."""
    values = call.read(factor)
    if groups and groups.ends.size > 1:
        return groups.by_row(as_rows(values, 1))
    return values.reshape((1, values.size))


def _masked(values: Array, groups: Groups | None) -> Array:
    return groups.masked(values) if groups else values


def _results(x: Operand, *rest: Any) -> Results:
    return [(DType(rest[6]) if rest[6:] else DType.INT8, axis_and_halved_shape(x, -1)[1]), (DType.FLOAT, x.shape[:-1])]


_SMOOTHING = """Tensor x, Tensor? smoothScalesOptional, Tensor? offsetsOptional, Tensor? groupIndexOptional,
bool activateLeft = false, mut char*? quantModeOptional"""
_OUTPUTS = "out const dense Tensor yOut, out const dense Tensor scaleOut"


@operator(
    f"SwiGluQuantV2({_SMOOTHING}, int64_t groupListType = 0, int64_t dstType = 2, {_OUTPUTS})",
    "nn/swi_glu_quant_v2",
    {"x": FLOATS_FROM_A2},
    results=_results,
    step=kernel("SwiGluQuant"),
)
def swi_glu_quant_v2(call: Composer, x: Operand, smooth: Operand | None, offsets: Operand | None, *rest: Any) -> None:
    """`aclnnSwiGluQuant` for groups by their ends or, with `groupListType` 1, sizes; as INT8 (2) or INT4 (29).

    INT4 may also go to an INT8 `yOut` with half as many columns.
    """
    listed, is_left, mode, list_type, number, out, scales_out = rest
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    singles = ((each, "FLOAT") for each in (smooth, offsets, scales_out))
    require_dtypes(call, (x, FLOATS_FROM_A2), *singles, (listed, "INT32"), (out, "INT8 INT4"))
    if are_empty(out, scales_out):
        return
    listed, is_dynamic = listed if smooth else None, mode in (None, "dynamic")
    with checks.during_tiling():
        if not (is_dynamic or mode in ("static", "dynamic_msd")) or number not in (DType.INT8.value, DType.INT4.value):
            raise invalid(f"quantModeOptional and dstType are {mode!r} and {number}, not static or dynamic and 2 or 29")
        require_ranks((x, *range(2, checks.MOST_AXES + 1)))
        shape, count, dtype = axis_and_halved_shape(x, -1)[1], listed.size if listed else 1, DType(number)
        require_bounds(("groupListType", list_type, ENDS, SIZES), ("the number of groups", count, 1, _MOST_GROUPS))
        require_shapes((out, (*shape[:-1], shape[-1] * dtype.bits // out.dtype.bits)), (scales_out, shape[:-1]))
    with unchecked():
        if not is_dynamic:
            require_given("without dynamic quantisation", smoothScalesOptional=smooth, offsetsOptional=offsets)
        if (
            mode == "dynamic_msd"
            or x.shape[-1] > _LONGEST_ROW
            or shape[-1] * dtype.bits % 8
            or out.dtype.bits < dtype.bits
        ):
            raise invalid(
                f"the kernel is for rows of up to {_LONGEST_ROW}, that fill whole bytes, and has no dynamic_msd"
            )
        shapes = [(count, shape[-1]), (count,)] + [shape[-1:]] * (count == 1 and is_dynamic)
        require_shapes((smooth, *shapes), (None if is_dynamic else offsets, smooth.shape if smooth else ()))
    values = Gate(is_left=is_left).applied(as_rows(call.read(x)))
    groups = Groups.of(call.read(listed).reshape((count,)), list_type, values.shape[0]) if listed else None
    values = values * _for_rows(call, smooth, groups) if smooth else values
    if is_dynamic:
        factors = largest(dtype) / abs(values).max(1)
        values = values * factors
    elif offsets:
        values = values + _for_rows(call, offsets, groups)
    out = out if out.dtype is dtype else call.reinterpret(out, dtype, shape)
    call.write(out, quantised(_masked(values, groups), dtype))
    call.write(scales_out, _masked(factors, groups)) if is_dynamic else clear(call, scales_out)


@operator(
    f"SwiGluQuant({_SMOOTHING}, {_OUTPUTS})",
    "nn/swi_glu_quant",
    {"x": FLOATS_FROM_A2},
    results=_results,
    step=kernel("SwiGluQuant"),
)
def swi_glu_quant(call: Composer, *arguments: Any) -> None:
    """SwiGLU of each row, times its group's `smoothScalesOptional`, as INT8. `groupIndexOptional` has the groups' ends.

    The "dynamic" mode, which null stands for, multiplies each row by 127 over its largest magnitude, and that factor is
    `scaleOut`. The "static" one adds `offsetsOptional` instead. Rows after the last group get zeros, where a card
    leaves them undefined.
    """
    swi_glu_quant_v2.compose(call, *arguments[:-2], ENDS, DType.INT8.value, *arguments[-2:])


class Dequantising(NamedTuple):
    x: Operand
    by_column: Operand | None
    by_row: Operand | None
    bias: Operand | None
    scale: Operand | None
    offset: Operand | None
    groups: Operand | None
    is_left: bool
    mode: str | None
    number: int = DType.INT8.value
    rounding: str | None = None
    dim: int = -1
    variant: int = PLAIN
    limit: float = 7.0
    alpha: float = 1.702
    shift: float = 1.0

    @property
    def is_dynamic(self) -> bool:
        return (self.mode or "").lower() == "dynamic"

    @property
    def group_count(self) -> int:
        return self.groups.shape[0] if self.groups and self.groups.rank else 1

    def shapes_with(self, columns: int) -> list[Shape]:
        """Of a factor with that many values for each group."""
        return [(self.group_count, columns), *[(columns,)] * (self.group_count == 1)]


def _check_options(call: Composer, given: Dequantising, out: Operand) -> Rounding:
    if not given.is_dynamic and (given.mode or "static").lower() != "static":
        raise invalid(f"quantModeOptional is {given.mode!r}, but must be 'static' or 'dynamic'")
    require_bounds(("swigluMode", given.variant, PLAIN, CLIPPED_LATE))
    if not call.chip.is_950:
        return Rounding.NEAREST
    takes = list(_ROUNDINGS) if out.dtype.bits == 4 else ["round" if out.dtype is DType.HIFLOAT8 else "rint"]
    if given.number != out.dtype.value or (given.rounding or "rint") not in takes:
        raise invalid(
            f"yOut is {log_name(out.dtype)}, so dstType must be {out.dtype.value}, and the rounding in {takes}"
        )
    if not 0 < given.limit < math.inf:
        raise invalid(f"clampLimit is {given.limit}, but must be positive and finite")
    return _ROUNDINGS[given.rounding or "rint"]


def _check_factors(call: Composer, given: Dequantising, columns: int) -> None:
    x, is_strict = given.x, call.chip.is_950 or given.groups
    if x.dtype is DType.INT32:
        require_given("for an x of DT_INT32", weightScaleOptional=given.by_column)
        for each in (given.by_column, given.bias):
            is_flat = each and not is_strict and each.size == x.shape[-1]
            require_shapes((None if is_flat else each, *given.shapes_with(x.shape[-1])))
        rows = math.prod(x.shape[:-1])
        require_bounds(("the size of activationScaleOptional", given.by_row.size if given.by_row else rows, rows, rows))
    elif call.chip.is_950:
        require_absent(f"for an x of {log_name(x.dtype)}", given.by_column, given.by_row, given.bias)
    if given.is_dynamic:
        require_absent("in the dynamic mode", given.offset if is_strict else None)
    elif is_strict or given.scale:
        require_given(
            "in the static mode", quantScaleOptional=given.scale, quantOffsetOptional=given.offset or call.chip.is_950
        )
    shapes = given.shapes_with(columns) + [(given.group_count,), (given.group_count, 1)] * (
        not (is_strict and given.is_dynamic)
    )
    require_shapes((given.scale, *shapes), (None if given.is_dynamic else given.offset, *shapes))


def _check_grouped_on_a2(call: Composer, given: Dequantising) -> None:
    """That kernel keeps a whole row and its factors in the vector unit's memory."""
    x, has_bias = given.x, bool(given.bias) and given.x.dtype is DType.INT32
    require_dtypes(call, (x, "INT32 BF16"))
    each_column = 37 + 8 * has_bias + 5 * (given.variant == INTERLEAVED) + 4 * (not given.is_dynamic)
    longest = 2 * _FREE_BYTES_A2 // each_column // _ROW_STEP_A2 * _ROW_STEP_A2
    if x.shape[-1] % _ROW_STEP_A2 or x.shape[-1] > longest:
        raise invalid(
            f"x has rows of {x.shape[-1]}, but with groups needs a multiple of {_ROW_STEP_A2} up to {longest}"
        )
    if given.groups and given.groups.rank == 2 and (has_bias or given.variant or x.dtype is not DType.INT32):
        raise invalid("a groupIndexOptional of pairs needs an x of DT_INT32, no bias, and swigluMode 0")


def _dequantise(call: Composer, given: Dequantising, out: Operand, scales_out: Operand) -> None:
    x, listed = given.x, given.groups
    checks.require_kernel(call, _SUMS, FROM_A2)
    factors = "FLOAT FLOAT16 BF16" if call.chip.is_950 or listed else "FLOAT"
    require_dtypes(
        call,
        *((x, _SUMS), (out, _CODES), (listed, "INT64"), (given.bias, "FLOAT FLOAT16 BF16 INT32")),
        *((each, "FLOAT") for each in (given.by_column, given.by_row, scales_out)),
        *((each, factors) for each in (given.scale, given.offset)),
    )
    if are_empty(out, scales_out):
        return
    with checks.during_tiling():
        require_ranks((x, *range(2, checks.MOST_AXES + 1)), (listed, 1, 2))
        axis, shape = axis_and_halved_shape(x, given.dim if call.chip.is_950 else -1)
        rounding = _check_options(call, given, out)
        require_absent("unless activateDim is the last", listed if axis < x.rank - 1 else None)
        require_bounds(("the number of groups", given.group_count, 1, 1 << 62))
        _check_factors(call, given, shape[-1])
        if listed and not call.chip.is_950:
            _check_grouped_on_a2(call, given)
    with checks.during_tiling() if call.chip.is_950 else unchecked():
        require_shapes((out, shape), (scales_out, shape[:-1]), (listed, (given.group_count, 2), (given.group_count,)))
        require_bounds(("the odd half byte in a row of yOut", shape[-1] * out.dtype.bits % 8 // 4, 0, 0))
    if given.variant and not (listed or call.chip.is_950):
        call.depart(f"without groupIndexOptional, {call.chip.name} ignores swigluMode")
        given = given._replace(variant=PLAIN)
    values = as_rows(call.read(x))
    groups = Groups.of(call.read(listed), SPARSE if listed.rank == 2 else SIZES, values.shape[0]) if listed else None
    by_column, bias, scale, offset = (
        _for_rows(call, each, groups) if each else None
        for each in (given.by_column, given.bias, given.scale, given.offset)
    )
    if x.dtype is DType.INT32:
        by_row = call.read(given.by_row).reshape((values.shape[0], 1)) if given.by_row else None
        values = dequantised(values, DType.FLOAT, by_column, by_row, bias)
    gate = Gate(given.variant, given.is_left, given.limit, given.alpha, given.shift)
    values = gate.applied(values) if axis == x.rank - 1 else as_rows(gate.applied(values.reshape(x.shape), axis))
    if given.is_dynamic:
        values = _masked(values if scale is None else values * scale, groups)
        scales = dynamically_quantised(values, out.dtype)[1]
        call.write(out, quantised(values / scales, out.dtype, rounding))
        return call.write(scales_out, scales)
    values = values if scale is None else values / scale
    values = values if scale is None or offset is None else values + offset
    call.write(out, quantised(_masked(values, groups), out.dtype, rounding))
    clear(call, scales_out)


def _dequantised_results(*arguments: Any) -> Results:
    given = Dequantising(*arguments)
    shape = axis_and_halved_shape(given.x, given.dim)[1]
    return [(DType(given.number), shape), (DType.FLOAT, shape[:-1])]


def _declare(version: str, options: str, doc: str) -> None:
    def compose(call: Composer, *arguments: Any) -> None:
        _dequantise(call, Dequantising(*arguments[:-2]), *arguments[-2:])

    signature = f"""DequantSwigluQuant{version}(Tensor x, Tensor? weightScaleOptional, Tensor? activationScaleOptional,
    Tensor? biasOptional, Tensor? quantScaleOptional, Tensor? quantOffsetOptional, Tensor? groupIndexOptional,
    bool activateLeft = false, mut char*? quantModeOptional, {options} {_OUTPUTS})"""
    source, step = f"nn/dequant_swiglu_quant{version and '_v2'}", kernel("DequantSwigluQuant")
    operator(signature, source, {"x": _SUMS}, results=_dequantised_results, step=step, doc=doc)(compose)


_declare(
    "",
    "",
    """Scales INT32 sums by column and row, takes SwiGLU of each row, and quantises it to INT8.

    An INT32 bias is added before the scales, and any other after them. The "static" mode, which null stands for, gives
    `values / quantScale + quantOffset`. The "dynamic" one multiplies by `quantScaleOptional`, and finds a scale for
    each row. `groupIndexOptional` has each group's size, or pairs of a group and its size; the factors by column then
    have a row for each group. Rows after the last get zeros, where a card leaves them undefined.""",
)
_declare(
    "V2",
    """int64_t dstType = 2, mut char*? roundModeOptional, int64_t activateDim = -1, int64_t swigluMode = 0,
    double clampLimit = 7.0, double gluAlpha = 1.702, double gluBias = 1.0,""",
    """`aclnnDequantSwigluQuant` with the variants of SwiGLU, and on the 950 with narrow floats and along any axis.

    `swigluMode` 1 and 2 are `aclnnClippedSwiglu`, interleaved and by halves. 3 is its `clampMode` 1. The A2 and A3 have
    them only with `groupIndexOptional`.""",
)
