"""The 950's operators that quantise to the MX formats, and aclnnAntiMxQuant."""

import math
from typing import Any

from aclnn.core.formats import SINGLE
from aclnn.ir.formulas import maximum, where
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, kernel_refused, operator
from aclnn.ops.failures import refusing_with
from aclnn.ops.quant.blocks import (
    block_counts,
    block_peaks,
    micro_fields,
    micro_scaled,
    micro_unscaled,
    paired,
    paired_shape,
    spread_over,
)
from aclnn.ops.quant.codes import largest
from aclnn.ops.quant.contracts import (
    EXPONENTS,
    FLOATS_ON_950,
    HALVES_ON_950,
    MICRO_CODES,
    MOST_MICRO_AXES,
    copy_out,
    launch,
    micro_rule,
    require_codes_shape,
    require_named_dtype,
)
from aclnn.ops.quant.scaling import MICRO_GROUP, powers_of_two
from aclnn.ops.rules import require_among, require_axes
from aclnn.ops.terms import FLOAT_ALONE, FP4, ByChip, DType, log_name
from aclnn.ops.training import present

_RESTORED = ByChip("FLOAT FLOAT16 BF16")
_E2M1, _NIBBLES, _BYTES = ByChip("FLOAT4_E2M1"), ByChip("", on_950=FP4), ByChip("FLOAT8_E5M2 FLOAT8_E4M3FN")
_MODE, _ALGORITHM = "mut char*? roundModeOptional", "int64_t scaleAlg = 0"
_FORMAT, _LIMIT = f"{_MODE}, int64_t dstType = 40", "double dstTypeMax = 0"
_LONGEST_BLOCK, _OUTER_BLOCK = 1024, 512


def _check_dtypes(call: Composer, takes: ByChip, x: Operand, codes: list[Operand], scales: list[Operand]) -> None:
    checks.require_kernel(call, takes, "a 950")
    checks.require_supported(call, takes, x)
    checks.require_one_dtype(call, MICRO_CODES, *codes)
    checks.require_supported(call, EXPONENTS, *scales)


def _results(x: Operand, axis: int, mode: object, number: int, block: int, *rule: object) -> Results:
    return [(DType(number), x.shape), (DType.FLOAT8_E8M0, paired_shape(x.shape, axis, block))]


def _declare_along_axis(version: str, extras: list[str], doc: str) -> None:
    def compose(
        call: Composer, x: Operand, dim: int, mode: str | None, number: int, block: int, algorithm: int, *rest: Any
    ) -> None:
        *numbers, y, scales = rest
        limit, least_peak = (*numbers, 0, 0)[:2]
        _check_dtypes(call, FLOATS_ON_950, x, [y], [scales])
        if y.is_empty and scales.is_empty:
            return
        with checks.during_tiling():
            rule = micro_rule(y, number, mode, algorithm, limit)._replace(least_peak=least_peak)
            _check_block(x, block, algorithm)
            if least_peak < 0 or (least_peak > 0 and algorithm != 1):
                raise invalid(f"maxLowBound is {least_peak}, but must be 0, or positive with a scaleAlg of 1")
            require_axes(x, 1, MOST_MICRO_AXES)
            axis = checks.axis_of("axis", dim, x)
            require_codes_shape(y, x)
            checks.require_shape(scales, paired_shape(x.shape, axis, block))
            if x.dtype is DType.FLOAT and x.shape[axis] < MICRO_GROUP:
                raise invalid(f"x has {x.shape[axis]} elements along axis {axis}, but DT_FLOAT needs {MICRO_GROUP}")
        for out, values in zip((y, scales), micro_scaled(call.read(x), y.dtype, axis, block, rule), strict=True):
            call.write(out, values)

    inputs = ", ".join([f"Tensor x, int64_t axis = -1, {_FORMAT}, int64_t blocksize = 32, {_ALGORITHM}", *extras])
    operator(
        f"DynamicMxQuant{version}({inputs}, out const Tensor yOut, out const Tensor mxscaleOut)",
        f"nn/dynamic_mx_quant{version and '_'}{version.lower()}",
        {"x": FLOATS_ON_950, "yOut": MICRO_CODES, "mxscaleOut": EXPONENTS},
        results=_results,
        step=Step("DynamicMxQuant", Core.AICORE),
        doc=doc,
    )(compose)


def _check_block(x: Operand, block: int, algorithm: int) -> None:
    if not 0 < block <= _LONGEST_BLOCK or block % MICRO_GROUP:
        raise invalid(f"blocksize is {block}, but must be a multiple of {MICRO_GROUP}, up to {_LONGEST_BLOCK}")
    if x.dtype is DType.FLOAT or algorithm == 2:
        require_among("blocksize", block, [MICRO_GROUP], "with DT_FLOAT, or a scaleAlg of 2,")


_declare_along_axis(
    "",
    [],
    """Divides each `blocksize` elements along `axis` by a power of two, and rounds them to an 8- or a 4-bit float.

    With a `scaleAlg` of 0, the scale puts the block's largest magnitude in the format's top binade, where it may
    saturate. With 1, for 8 bits, and 2, for FLOAT4_E2M1, it is the least with which nothing saturates. A block with an
    infinity or a NaN has the scale NaN, and zeros. In `mxscaleOut`, `axis` counts pairs of blocks, and a last axis of
    size 2 runs through each; an odd count is filled up with a zero byte. The rounding mode is "rint", or for 4 bits
    also "round", which sends ties away from zero, or "floor".""",
)
_declare_along_axis(
    "V2", [_LIMIT], "DynamicMxQuant, where a `dstTypeMax` from 6 to 12 stands for the largest code if `scaleAlg` is 2."
)
_declare_along_axis(
    "V3",
    [_LIMIT, "double maxLowBound = 0"],
    "DynamicMxQuantV2, where with a `scaleAlg` of 1 a largest magnitude other than 0 counts as `maxLowBound` at least.",
)


@operator(
    "AntiMxQuant(Tensor x, Tensor mxscale, int64_t axis = -1, int64_t dstType = 27, out const Tensor y)",
    "nn/anti_mx_quant",
    {"x": MICRO_CODES, "mxscale": EXPONENTS, "y": _RESTORED},
    results=lambda x, scales, axis, number: [(DType(number), x.shape)],
    step=None,
)
def anti_mx_quant(call: Composer, x: Operand, scales: Operand, dim: int, number: int, y: Operand) -> None:
    """The reverse of DynamicMxQuant, for blocks of 32 along the last axis. Only the 950 has a kernel."""
    for takes, each in ((MICRO_CODES, x), (EXPONENTS, scales), (_RESTORED, y)):
        checks.require_supported(call, takes, each)
    require_named_dtype(y, "dstType", number)
    require_axes(x, 1, MOST_MICRO_AXES)
    for each, rank in ((y, x.rank), (scales, x.rank + 1)):
        checks.require_rank(each, rank)
    axis = checks.axis_of("axis", dim, x)
    if x.is_empty or scales.is_empty:
        return
    if x.dtype.bits == 4 and not x.spec.is_contiguous and not x.spec.unpacked:
        raise invalid(f"x is {log_name(x.dtype)}, and so must be contiguous")
    call.make_contiguous(x, scales)
    with refusing_with(kernel_refused):
        checks.require_kernel(call, FLOATS_ON_950, "a 950")
        require_codes_shape(x, x)
        require_among("axis", axis, [x.rank - 1])
        checks.require_shape(scales, paired_shape(x.shape))
    (made,) = launch(call, "AntiMxQuant", (x, scales), (y.dtype, x.shape))
    copy_out(call, y, micro_unscaled(call.view(x), call.view(scales)), made)


def _both_scales(x: Operand) -> Results:
    return [(DType.FLOAT8_E8M0, paired_shape(x.shape, axis)) for axis in (-1, -2)]


def _dual_results(x: Operand, mode: object, number: int, *rule: object) -> Results:
    return [result for scales in _both_scales(x) for result in ((DType(number), x.shape), scales)]


def _declare_dual_axis(version: str, extras: list[str], doc: str) -> None:
    def compose(call: Composer, x: Operand, mode: str | None, number: int, algorithm: int, *rest: Any) -> None:
        *limit, y1, scales1, y2, scales2 = rest
        _check_dtypes(call, HALVES_ON_950, x, [y1, y2], [scales1, scales2])
        if all(out.is_empty for out in (y1, scales1, y2, scales2)):
            return
        sides = (-1, y1, scales1), (-2, y2, scales2)
        with checks.during_tiling():
            rule = micro_rule(y1, number, mode, algorithm, *limit)
            require_axes(x, 2, MOST_MICRO_AXES)
            for axis, y, scales in sides:
                require_codes_shape(y, x)
                checks.require_shape(scales, paired_shape(x.shape, axis))
        for axis, y, scales in sides:
            for out, values in zip((y, scales), micro_scaled(call.read(x), y.dtype, axis, rule=rule), strict=True):
                call.write(out, values)

    outputs = [f"out const Tensor {name}Out" for name in ("y1", "mxscale1", "y2", "mxscale2")]
    operator(
        f"DynamicMxQuantWithDualAxis{version}({', '.join(['Tensor x', _FORMAT, _ALGORITHM, *extras, *outputs])})",
        f"nn/dynamic_mx_quant_with_dual_axis{version and '_'}{version.lower()}",
        {"x": HALVES_ON_950, "y1Out y2Out": MICRO_CODES, "mxscale1Out mxscale2Out": EXPONENTS},
        results=_dual_results,
        step=Step("DynamicMxQuantWithDualAxis", Core.AICORE),
        doc=doc,
    )(compose)


_declare_dual_axis("", [], "DynamicMxQuant in blocks of 32, once along the last axis and once along the one before it.")
_declare_dual_axis("V2", [_LIMIT], "DynamicMxQuantWithDualAxis with the `dstTypeMax` of DynamicMxQuantV2.")


@operator(
    f"DynamicBlockMxQuant(Tensor x, {_FORMAT}, {_ALGORITHM}, {_LIMIT}, out const Tensor yOut, "
    "out const Tensor scale1Out, out const Tensor scale2Out)",
    "nn/dynamic_block_mx_quant",
    {"x": HALVES_ON_950, "yOut": MICRO_CODES, "scale1Out scale2Out": EXPONENTS},
    results=lambda x, mode, number, algorithm, limit: [(DType(number), x.shape), *_both_scales(x)],
    step=Step("DynamicBlockMxQuant", Core.AICORE),
)
def dynamic_block_mx_quant(
    call: Composer,
    x: Operand,
    mode: str | None,
    number: int,
    algorithm: int,
    limit: float,
    y: Operand,
    by_rows: Operand,
    by_columns: Operand,
) -> None:
    """DynamicMxQuantV2 in blocks of 32 by 32, so that the same codes serve a matrix and its transposition.

    `scale1Out` repeats each scale for the rows of its block, and `scale2Out` for the columns. `scaleAlg` is 0 or 2, and
    `dstTypeMax` 0, 6 or 7.
    """
    _check_dtypes(call, HALVES_ON_950, x, [y], [by_rows, by_columns])
    if y.is_empty and by_rows.is_empty and by_columns.is_empty:
        return
    with checks.during_tiling():
        rule = micro_rule(y, number, mode, algorithm)._replace(limit=limit)
        require_among("scaleAlg", algorithm, (0, 2))
        require_among("dstTypeMax", limit, (0, 6, 7) if algorithm else (0,), f"with a scaleAlg of {algorithm}")
        checks.require_rank(x, 2, 3)
        require_codes_shape(y, x)
        for axis, scales in ((-1, by_rows), (-2, by_columns)):
            checks.require_shape(scales, paired_shape(x.shape, axis))
    rows, columns = x.rank - 2, x.rank - 1
    codes, fields = micro_fields(call.read(x), y.dtype, {rows: MICRO_GROUP, columns: MICRO_GROUP}, rule)
    call.write(y, codes)
    call.write(by_rows, paired(spread_over(fields, {rows: MICRO_GROUP}, x.shape), columns))
    call.write(by_columns, paired(spread_over(fields, {columns: MICRO_GROUP}, x.shape), rows))


@operator(
    """MxToBlockMxQuant(Tensor x, Tensor mxscale, int64_t dstType = 36, out const dense Tensor y,
    out const dense Tensor scale1, out const dense Tensor scale2)""",
    "nn/mx_to_block_mx_quant",
    {"x": _NIBBLES, "y": _BYTES, "mxscale scale1 scale2": EXPONENTS},
    results=lambda x, scales, number: [(DType(number), x.shape), *_both_scales(x)],
    step=Step("MxToBlockMxQuant", Core.AICORE),
)
def mx_to_block_mx_quant(
    call: Composer, x: Operand, scales: Operand, number: int, y: Operand, by_rows: Operand, by_columns: Operand
) -> None:
    """From DynamicMxQuant's 4-bit floats to DynamicBlockMxQuant's 8-bit ones.

    A block's scale is the highest of its rows', lowered by as many binades as the wider format has above the other.
    """
    checks.require_kernel(call, _NIBBLES, "a 950")
    for takes, group in ((_NIBBLES, [x]), (_BYTES, [y]), (EXPONENTS, [scales, by_rows, by_columns])):
        checks.require_supported(call, takes, *group)
    if y.is_empty and by_rows.is_empty and by_columns.is_empty:
        return
    with checks.during_tiling():
        require_named_dtype(y, "dstType", number)
        if x.rank not in (2, 3) or x.is_empty or x.shape[-2] % (2 * MICRO_GROUP) or x.shape[-1] % 2:
            raise invalid(f"x has shape {list(x.shape)}, but must be matrices of 64 * m rows and 2 * n columns")
        for each, axis in ((y, None), (scales, -1), (by_rows, -1), (by_columns, -2)):
            checks.require_shape(each, x.shape if axis is None else paired_shape(x.shape, axis))
    rows, columns = x.rank - 2, x.rank - 1
    headroom = math.frexp(largest(y.dtype))[1] - math.frexp(largest(x.dtype))[1]
    fields = call.view(scales).reinterpreted(DType.UINT8).to(DType.INT32).reshape((*x.shape[:-1], 2 * scales.shape[-2]))
    shared = (block_peaks(fields, {rows: MICRO_GROUP}) - headroom).stored()
    by_row = spread_over(shared, {rows: MICRO_GROUP}, x.shape)
    factors = powers_of_two(maximum(fields - by_row + SINGLE.bias, 0).to(DType.UINT8)).stored()
    call.write(y, call.read(x) * spread_over(factors, {columns: MICRO_GROUP}, x.shape))
    call.write(by_rows, paired(maximum(by_row, 0), columns))
    call.write(by_columns, paired(spread_over(maximum(shared, 0), {columns: MICRO_GROUP}, x.shape), rows))


def _two_level_results(x: Operand, *others: object) -> Results:
    outer = block_counts(x.shape, {x.rank - 1: _OUTER_BLOCK})
    return [(DType.FLOAT4_E2M1, x.shape), (DType.FLOAT, outer), (DType.FLOAT8_E8M0, paired_shape(x.shape))]


@operator(
    f"DynamicDualLevelMxQuant(Tensor x, Tensor? smoothScaleOptional, {_MODE}, int64_t level0BlockSize = 512, "
    "int64_t level1BlockSize = 32, out const Tensor yOut, out const Tensor level0ScaleOut, "
    "out const Tensor level1ScaleOut)",
    "nn/dynamic_dual_level_mx_quant",
    {"x smoothScaleOptional": HALVES_ON_950, "yOut": _E2M1, "level0ScaleOut": FLOAT_ALONE, "level1ScaleOut": EXPONENTS},
    results=_two_level_results,
    step=Step("DynamicDualLevelMxQuant", Core.AICORE),
)
def dynamic_dual_level_mx_quant(
    call: Composer,
    x: Operand,
    smooth: Operand | None,
    mode: str | None,
    outer_block: int,
    inner_block: int,
    y: Operand,
    outer: Operand,
    inner: Operand,
) -> None:
    """Scales each 512 elements of a row of `x * smoothScaleOptional` to at most 6, and then does DynamicMxQuant.

    The product and the scaled values are rounded to the dtype of `x`. Only finite values count for the first scale.
    """
    _check_dtypes(call, HALVES_ON_950, x, [y], [inner])
    checks.require_one_dtype(call, HALVES_ON_950, x, *present(smooth))
    for takes, each in ((_E2M1, y), (FLOAT_ALONE, outer)):
        checks.require_supported(call, takes, each)
    if y.is_empty and outer.is_empty and inner.is_empty:
        return
    blocks = {x.rank - 1: _OUTER_BLOCK}
    with checks.during_tiling():
        rule = micro_rule(y, y.dtype.value, mode, 0)
        for level, (block, wanted) in enumerate(((outer_block, _OUTER_BLOCK), (inner_block, MICRO_GROUP))):
            require_among(f"level{level}BlockSize", block, [wanted])
        require_codes_shape(y, x)
        shapes = block_counts(x.shape, blocks), paired_shape(x.shape), x.shape[-1:]
        for each, shape in zip(present(outer, inner, smooth), shapes, strict=False):
            checks.require_shape(each, shape)
    values = (call.read(x) * call.read(smooth)).rounded(x.dtype) if smooth else call.read(x)
    scales = block_peaks(where(abs(values) < math.inf, values, 0), blocks) * (1 / largest(y.dtype))
    scales = where(scales < 2.0**-126, 0, scales).stored()
    scaled = where(values.equals(0), values, values / spread_over(scales, blocks, x.shape)).rounded(x.dtype)
    codes, exponents = micro_scaled(scaled, y.dtype, rule=rule)
    for out, result in ((y, codes), (outer, scales), (inner, exponents)):
        call.write(out, result)
