"""The 950's SwiGLU operators whose results have a scale for each block or group. Their limits rest on the manual."""

import math
from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import maximum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import scatter
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.experts.tiles import SIZES, Groups
from aclnn.ops.quant.blocks import MicroRule, block_counts, by_blocks, micro_scaled, paired, paired_shape
from aclnn.ops.quant.codes import largest, quantised
from aclnn.ops.quant.contracts import (
    EXPONENTS,
    FLOATS_ON_950,
    HALVES_ON_950,
    MICRO_CODES,
    MOST_MICRO_AXES,
    micro_rule,
    require_codes_shape,
)
from aclnn.ops.quant.scaling import MICRO_GROUP, powers_of_two
from aclnn.ops.quant.tiled import GroupedBlocks, grouped_micro_shape
from aclnn.ops.rules import (
    are_empty,
    kernel,
    require_among,
    require_axes,
    require_bounds,
    require_dtypes,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import DType, Shape
from aclnn.ops.training import clear
from aclnn.ops.unary.clipped_swiglu import last_halved, weighted_gate
from aclnn.ops.unary.gates import CLIPPED_LATE, PLAIN, Gate, as_rows, axis_and_halved_shape, within_groups

_MOST_GROUPS, _BLOCK, _LEAST_PEAK, _LEAST_GROUP_PEAK = 256, 128, 1e-4, 1e-8
_BY_BLOCK, _MICRO, _STATIC, _BY_GROUP = range(4)  # quantMode
_ROUNDING = "mut char*? roundModeOptional"
_BOTH = ", ".join(f"out const dense Tensor {name}Out" for name in ("y1", "mxscale1", "y2", "mxscale2"))


def _check_dtypes(call: Composer, x: Operand, groups: Operand | None, *outs: Operand) -> None:
    checks.require_kernel(call, HALVES_ON_950, "a 950")
    require_dtypes(call, (x, HALVES_ON_950), (groups, "INT64"), *((each, EXPONENTS) for each in outs[1::2]))
    checks.require_one_dtype(call, MICRO_CODES, *outs[::2])


def _scales_shape(shape: Shape, axis: int, groups: Operand | None) -> Shape:
    is_grouped = len(shape) == 2 and axis % 2 == 0
    return grouped_micro_shape(shape, groups.size) if groups and is_grouped else paired_shape(shape, axis)


def _check_side(shape: Shape, axis: int, groups: Operand | None, y: Operand, scales: Operand) -> None:
    require_axes(y, 2, MOST_MICRO_AXES)
    require_ranks((groups, 1), (y if groups and axis == -2 else None, 2))
    require_bounds(("the number of groups", groups.size if groups else 1, 1, 1 << 62))
    require_shapes((y, shape), (scales, _scales_shape(shape, axis, groups)))
    require_codes_shape(y, y)


def _write_side(call: Composer, values: Array, axis: int, ends: Array | None, rule: MicroRule, *outs: Operand) -> None:
    y, scales = outs
    if ends is None or axis == -1:
        codes, exponents = micro_scaled(values, y.dtype, axis, rule=rule)
    else:
        blocks = GroupedBlocks(ends, values.shape[0], MICRO_GROUP, 2)
        fields = rule.fields(blocks.peaks(values), y.dtype).stored()
        codes, exponents = rule.codes(values, blocks.by_row(fields), y.dtype), paired(fields, 0)
    call.write(y, codes)
    call.write(scales, exponents)


def _sides(shape: Shape, groups: Operand | None, number: int, *axes: int) -> Results:
    return [
        result
        for axis in axes
        for result in ((DType(number), shape), (DType.FLOAT8_E8M0, _scales_shape(shape, axis, groups)))
    ]


@operator(
    f"""SwigluMxQuant(Tensor x, Tensor? groupIndexOptional, int64_t activateDim = -1, bool activateLeft = false,
    int64_t swigluMode = 0, double clampLimit = 7.0, double gluAlpha = 1.702, double gluBias = 1.0,
    int64_t groupMode = 0, int64_t axis = -1, int64_t dstType = 40, {_ROUNDING}, int64_t scaleAlg = 0,
    double maxDtypeValue = 0, out const dense Tensor yOut, out const dense Tensor mxscaleOut)""",
    "nn/swiglu_mx_quant",
    {"x": HALVES_ON_950, "yOut": MICRO_CODES, "mxscaleOut": EXPONENTS},
    results=lambda x, groups, dim, *rest: _sides(axis_and_halved_shape(x, dim)[1], groups, rest[7], rest[6]),
    step=kernel("SwigluMxQuant"),
)
def swiglu_mx_quant(call: Composer, x: Operand, groups: Operand | None, dim: int, is_left: bool, *rest: Any) -> None:
    """SwiGLU as in `aclnnDequantSwigluQuantV2`, rounded to the dtype of `x`, and then `aclnnDynamicMxQuant`.

    Both axes are among the last two. `groupIndexOptional` has the groups' sizes, whatever `groupMode` says; down the
    columns each group starts anew, as in `aclnnGroupedDynamicMxQuant`. Rows after the last group get zeros, where a
    card leaves them undefined.
    """
    variant, limit, alpha, bias, group_mode, along, number, mode, algorithm, most, y, scales = rest
    _check_dtypes(call, x, groups, y, scales)
    if are_empty(y, scales):
        return
    with checks.during_tiling():
        rule = micro_rule(y, number, mode, algorithm, most if algorithm == 2 else 0)
        (axis, shape), along = axis_and_halved_shape(x, dim), checks.axis_of("axis", along, x) - x.rank
        require_bounds(
            ("activateDim, counted from the end,", axis - x.rank, -2, -1),
            ("axis, counted from the end,", along, -2, -1),
            ("swigluMode", variant, PLAIN, CLIPPED_LATE if axis == x.rank - 1 else PLAIN),
            ("groupMode", group_mode, 0, 1),
            ("the number of groups", groups.size if groups else 1, 1, _MOST_GROUPS),
        )
        require_ranks((x if groups and axis < x.rank - 1 else None, 2))
        _check_side(shape, along, groups, y, scales)
    values = Gate(variant, is_left, limit, alpha, bias).applied(call.read(x), axis).rounded(x.dtype)
    values = within_groups(call, groups, as_rows(values)).reshape(shape).stored()
    ends = Groups.of(call.read(groups), SIZES, math.prod(shape[:-1])).ends if groups else None
    _write_side(call, values, along, ends, rule, y, scales)


def _along_both(call: Composer, x: Operand, grad: Operand | None, groups: Operand | None, *rest: Any) -> None:
    is_left, mode, algorithm, number, most, *outs = rest
    _check_dtypes(call, x, groups, *outs)
    require_dtypes(call, (grad, x.dtype))
    if are_empty(*outs):
        return
    sides = (-1, outs[:2]), (-2, outs[2:])
    with checks.during_tiling():
        rule, halved = micro_rule(outs[0], number, mode, algorithm), last_halved(x)
        require_among("maxDtypeValue", most, [0])
        require_ranks((None if grad else x, 2))
        require_shapes((grad, halved))
        if grad and not (is_left and algorithm == 1 and number == DType.FLOAT8_E4M3FN.value and halved[-1] % 32 == 0):
            raise invalid("the kernel needs activateLeft, scaleAlg 1, dstDtype 36, and rows of a multiple of 64")
        for axis, pair in sides:
            _check_side(x.shape if grad else halved, axis, groups, *pair)
    gate = Gate(is_left=is_left)
    values = gate.gradient(call.read(grad), call.read(x)) if grad else gate.applied(call.read(x))
    values = values.rounded(x.dtype).stored()
    for axis, pair in sides:
        _write_side(call, values, axis, call.read(groups) if groups else None, rule, *pair)


@operator(
    f"""SwigluMxQuantWithDualAxis(Tensor x, Tensor? groupIndexOptional, bool activateLeft = true, {_ROUNDING},
    int64_t scaleAlg = 1, int64_t dstType = 36, double maxDtypeValue = 0, {_BOTH})""",
    "nn/swiglu_mx_quant_with_dual_axis",
    {"x": HALVES_ON_950, "y1Out y2Out": MICRO_CODES, "mxscale1Out mxscale2Out": EXPONENTS},
    results=lambda x, groups, *rest: _sides(last_halved(x), groups, rest[3], -1, -2),
    step=kernel("SwigluMxQuantWithDualAxis"),
)
def swiglu_mx_quant_with_dual_axis(call: Composer, x: Operand, *rest: Any) -> None:
    """`aclnnSwigluMxQuant` of a matrix, along its rows and down its columns. The groups are listed by their ends."""
    _along_both(call, x, None, *rest)


@operator(
    f"""SwigluBackwardMxQuantWithDualAxis(Tensor x, Tensor yGrad, Tensor? groupIndexOptional, bool activateLeft = true,
    {_ROUNDING}, int64_t scaleAlg = 1, int64_t dstDtype = 36, double maxDtypeValue = 0, {_BOTH})""",
    "nn/swiglu_backward_mx_quant_with_dual_axis",
    {"x yGrad": HALVES_ON_950, "y1Out y2Out": MICRO_CODES, "mxscale1Out mxscale2Out": EXPONENTS},
    results=lambda x, grad, groups, *rest: _sides(x.shape, groups, rest[3], -1, -2),
    step=kernel("SwigluBackwardMxQuantWithDualAxis"),
)
def swiglu_backward_mx_quant_with_dual_axis(call: Composer, *arguments: Any) -> None:
    """`aclnnSwiGluGrad`, quantised as in `aclnnSwigluMxQuantWithDualAxis`. The options must keep their defaults."""
    _along_both(call, *arguments)


@operator(
    f"""GroupedDynamicMxQuantWithDualAxis(Tensor x, Tensor groupIndex, {_ROUNDING}, int64_t scaleAlg = 1,
    int64_t dstDtype = 35, double maxDtypeValue = 0, out const dense Tensor y1Out, out const dense Tensor y1ScaleOut,
    out const dense Tensor y2Out, out const dense Tensor y2ScaleOut)""",
    "nn/grouped_dynamic_mx_quant_with_dual_axis",
    {"x": HALVES_ON_950},
    results=lambda x, groups, mode, algorithm, number, limit: _sides(x.shape, groups, number, -1, -2),
    step=kernel("GroupedDynamicMxQuantWithDualAxis"),
)
def grouped_dynamic_mx_quant_with_dual_axis(call: Composer, x: Operand, groups: Operand, *rest: Any) -> None:
    """A matrix as 8-bit floats twice: as by DynamicMxQuant along its rows, and by GroupedDynamicMxQuantV2 down them."""
    mode, algorithm, number, limit, *outs = rest
    _check_dtypes(call, x, groups, *outs)
    if all(out.is_empty for out in outs):
        return
    with checks.during_tiling():
        require_among("the pair of scaleAlg and maxDtypeValue", (algorithm, limit), [(1, 0)])
        rule = micro_rule(outs[0], number, mode, algorithm)
        if x.rank != 2 or x.shape[1] % (2 * MICRO_GROUP) or not x.shape[1]:
            raise invalid(f"x has shape {list(x.shape)}, but must be a matrix with a multiple of 64 columns")
        for axis, pair in ((-1, outs[:2]), (-2, outs[2:])):
            _check_side(x.shape, axis, groups, *pair)
    if x.is_empty:
        clear(call, outs[3])
        return
    values, ends = call.read(x), call.read(groups)
    for axis, pair in ((-1, outs[:2]), (-2, outs[2:])):
        _write_side(call, values, axis, ends, rule, *pair)


def _group_results(x: Operand, groups: Operand | None, number: int, mode: int) -> list[tuple[DType, Shape]]:
    shape = last_halved(x)
    by_block = block_counts(shape, {x.rank - 1: _BLOCK})
    scales = {_BY_BLOCK: by_block, _MICRO: paired_shape(shape)}.get(mode, (groups.size if groups else 1,))
    codes = DType(number) if mode < _STATIC else DType.HIFLOAT8
    return [(codes, shape), (DType.FLOAT8_E8M0 if mode == _MICRO else DType.FLOAT, scales), (x.dtype, shape)]


def _in_blocks(rows: Array, dtype: DType, to_powers: bool) -> tuple[Array, Array]:
    def scale_of(peaks: Array) -> Array:
        peaks = maximum(peaks, _LEAST_PEAK)
        if to_powers:
            return powers_of_two(MicroRule(1).fields(peaks, dtype).to(DType.UINT8))
        return peaks * (1 / largest(dtype))

    return by_blocks(rows, {1: _BLOCK}, scale_of, lambda values, scales: quantised(values / scales, dtype))


def _by_group(rows: Array, groups: Groups, limit: float) -> tuple[Array, Array]:
    peaks, count = abs(rows).max(1).squeezed(1), groups.ends.size
    places = where(groups.runs < count, groups.runs, 0)  # those after the last group are zeros
    scales = (scatter(full((count,), _LEAST_GROUP_PEAK, DType.FLOAT), 0, places, peaks, Op.MAXIMUM) / limit).stored()
    return quantised(rows / groups.by_row(scales).unsqueezed(1), DType.HIFLOAT8), scales


@operator(
    """SwigluGroupQuant(Tensor x, Tensor? weightOptional, Tensor? groupIndexOptional, Tensor? scaleOptional,
    int64_t dstType = 36, int64_t quantMode = 0, int64_t blockSize = 0, bool roundScale = false,
    double clampLimit = -1.0, double dstTypeMax = 15.0, bool outputOrigin = false, out const dense Tensor yOut,
    out const dense Tensor yScaleOut, out const dense Tensor yOriginOut)""",
    "nn/swiglu_group_quant",
    {"x": FLOATS_ON_950},
    results=lambda x, weights, groups, scale, *rest: _group_results(x, groups, *rest[:2]),
    step=kernel("SwigluGroupQuant"),
)
def swiglu_group_quant(call: Composer, x: Operand, weights: Operand | None, listed: Operand | None, *rest: Any) -> None:
    """`aclnnSwigluGroup`, quantised. With `outputOrigin`, `yOriginOut` has the values, after the last group too.

    `quantMode` 0 gives 8-bit floats with a scale for each 128, which `roundScale` rounds up to a power of two, and 1
    the MX formats. Both need 16-bit rows of a multiple of 256. Modes 2 and 3 give HIFLOAT8: times each group's
    `scaleOptional`, or with the scale that maps the group's largest magnitude to `dstTypeMax`.
    """
    factors, number, mode, block, to_powers, limit, most, keeps_origin, y, scales_out, origin = rest
    checks.require_kernel(call, FLOATS_ON_950, "a 950")
    require_dtypes(call, (x, FLOATS_ON_950), (factors, "FLOAT"), (origin if keeps_origin else None, x.dtype))
    if y.is_empty:
        return
    with checks.during_tiling():
        gate, count = weighted_gate(call, x, weights, listed, limit), listed.size if listed else 1
        require_bounds(("quantMode", mode, _BY_BLOCK, _BY_GROUP))
        require_axes(x, 2, MOST_MICRO_AXES if mode == _MICRO else checks.MOST_AXES)
        if mode < _STATIC:
            require_dtypes(call, (x, HALVES_ON_950))
            require_among("dstType", number, (35, 36, 40, 41) if mode == _MICRO else (35, 36))
            require_among("blockSize", block, (0, MICRO_GROUP if mode == _MICRO else _BLOCK))
            if x.shape[-1] % (2 * _BLOCK) or (mode == _MICRO and not to_powers):
                raise invalid("quantMode 0 and 1 need rows of a multiple of 256, and 1 needs roundScale")
        elif not (factors and factors.size == count if mode == _STATIC else most > 0):
            raise invalid("quantMode 2 needs a scaleOptional for each group, and 3 a positive dstTypeMax")
        (codes, shape), (scales, by_block), _ = _group_results(x, listed, number, mode)
        written = None if mode == _STATIC else scales_out
        require_dtypes(call, (y, codes), (written, scales))
        require_shapes((y, shape), (written, by_block), (origin if keeps_origin else None, shape))
    rows = gate.applied(as_rows(call.read(x)))
    rows = rows * call.read(weights).reshape((weights.size, 1)) if weights else rows
    call.write(origin, rows) if keeps_origin else clear(call, origin)
    rows = within_groups(call, listed, rows).stored()
    sizes = call.read(listed).reshape((count,)) if listed else full((1,), rows.shape[0], DType.INT64)
    if mode == _STATIC:
        by_row = Groups.of(sizes, SIZES, rows.shape[0]).by_row(call.read(factors).reshape((count, 1)))
        call.write(y, quantised(rows * by_row, y.dtype))
        return clear(call, scales_out)
    if mode == _BY_GROUP:
        results = _by_group(rows, Groups.of(sizes, SIZES, rows.shape[0]), most)
    elif mode == _MICRO:
        results = micro_scaled(rows, y.dtype, rule=MicroRule(1, least_peak=_LEAST_PEAK))
    else:
        results = _in_blocks(rows, y.dtype, to_powers)
    for out, values in zip((y, scales_out), results, strict=True):
        call.write(out, values)
