"""Quantisation in tiles of rows and columns, also where each group of rows starts its own tiles."""

import math
from typing import Any, NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, take
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, kernel_refused, operator
from aclnn.ops.failures import refusing_with
from aclnn.ops.indexing.places import owners
from aclnn.ops.quant.blocks import block_counts, block_peaks, by_blocks, paired, spread_over
from aclnn.ops.quant.codes import Rounding, largest, quantised
from aclnn.ops.quant.contracts import (
    EXPONENTS,
    HALVES_ON_950,
    MICRO_CODES,
    copy_out,
    launch,
    micro_rule,
    require_codes_shape,
    require_named_dtype,
    rounding_of,
)
from aclnn.ops.quant.scaling import MICRO_GROUP
from aclnn.ops.rules import require_among
from aclnn.ops.terms import FLOAT_ALONE, FP8, ByChip, DType, Shape, log_name, resized

_VALUES, _CODES = ByChip("", from_a2="FLOAT16 BF16", on_950="FLOAT"), ByChip("INT8", on_950=FP8)
_GROUP_ENDS, _BYTE_FLOATS, _MICRO_BYTES = ByChip("INT32"), ByChip(FP8), ByChip("FLOAT8_E5M2 FLOAT8_E4M3FN")
_HEIGHTS, _WIDTHS, _LIMITS = (1, 128, 256, 512), (64, 128, 192, 256), (0, 15, 56, 224, 32768)
_TILING = (
    "double minScale = 0, mut char*? roundModeOptional, int64_t dstType = 35, int64_t rowBlockSize = 1, "
    "int64_t colBlockSize = 128"
)
_LIMIT, _OUTPUTS = "double dstTypeMax = 0, ", "out const Tensor yOut, out const Tensor scaleOut"


class _Tiling(NamedTuple):
    """The attributes that DynamicBlockQuant and its grouped form share."""

    least_factor: float
    mode: str | None
    number: int
    height: int
    width: int

    def check(self, call: Composer, x: Operand, y: Operand) -> None:
        if self.least_factor < 0:
            raise invalid(f"minScale is {self.least_factor}, but must not be negative")
        require_named_dtype(y, "dstType", self.number)
        chip, (heights, widths) = f"on {call.chip.name}", (_HEIGHTS, _WIDTHS) if call.chip.is_950 else ([1], [128])
        require_among("rowBlockSize", self.height, heights, chip)
        require_among("colBlockSize", self.width, widths, chip)
        checks.require_rank(x, 2, 3)
        checks.require_shape(y, x.shape)

    def blocks(self, x: Operand) -> dict[int, int]:
        return {x.rank - 2: self.height, x.rank - 1: self.width}

    def scales(self, peaks: Array, limit: float) -> Array:
        scales = peaks / limit
        return where(scales < math.inf, minimum(scales, 1 / full((), abs(self.least_factor), DType.FLOAT)), scales)


def _tiled_results(x: Operand, *attributes: Any) -> Results:
    tiling = _Tiling(*attributes[:5])
    return [(DType(tiling.number), x.shape), (DType.FLOAT, block_counts(x.shape, tiling.blocks(x)))]


def _in_tiles(call: Composer, x: Operand, *rest: Any) -> None:
    tiling, (limit, *_), (y, scale) = _Tiling(*rest[:5]), (*rest[5:-2], 0), rest[-2:]
    checks.require_kernel(call, _VALUES, "an A2 or a later chip")
    for takes, each in ((_VALUES, x), (_CODES, y), (FLOAT_ALONE, scale)):
        checks.require_supported(call, takes, each)
    if y.is_empty and scale.is_empty:
        return
    with checks.during_tiling():
        tiling.check(call, x, y)
        is_tapered = y.dtype is DType.HIFLOAT8
        if call.chip.is_950:
            rounding_of(tiling.mode, y, {"round" if is_tapered else "rint": Rounding.NEAREST})
        require_among("dstTypeMax", limit, _LIMITS if is_tapered else (0,), f"for {log_name(y.dtype)}")
        checks.require_shape(scale, block_counts(x.shape, tiling.blocks(x)))
    codes, scales = by_blocks(
        call.read(x),
        tiling.blocks(x),
        lambda peaks: tiling.scales(peaks, limit or largest(y.dtype)),
        lambda values, scales: quantised(values / scales, y.dtype),
    )
    call.write(y, codes)
    call.write(scale, scales)


class GroupedBlocks:
    """Blocks of `height` rows that start anew with each group, and their places among the scales.

    Places come in sets of `together`. Group g starts at set `first_row // (height * together) + g`, which leaves some
    places unused. Ends that run backwards or past the rows are clamped.
    """

    def __init__(self, listed: Array, rows: int, height: int, together: int = 1) -> None:
        self._rows, self._height, count = rows, height, listed.size
        self._ends = minimum(maximum(listed.to(DType.INT64), 0), rows).scan(Op.MAXIMUM, 0).stored()
        starts = concatenate([full((1,), 0, DType.INT64), self._ends.sliced(0, 0, -1)], 0).stored()
        self._firsts = ((starts / (height * together) + iota((count,), 0)) * together).stored()
        self._shifts = (self._firsts * height - starts).stored()  # from a row to its place among those of all blocks
        self._places = _set_count(rows, height * together, count) * together

    def peaks(self, values: Array) -> Array:
        """The largest magnitudes of each place's rows, which lie along the last axis but one. 0 where it has none."""
        groups = (owners(self._firsts, self._places) - 1).unsqueezed(1)
        shape = self._places, min(self._height, self._rows)
        rows = iota(shape, 0) * self._height + iota(shape, 1) - take(self._shifts, 0, groups)
        is_used = (rows < take(self._ends, 0, groups)).stored().unsqueezed(-1)
        return where(is_used, abs(take(values, -2, rows.stored()).to(DType.FLOAT)), 0).max(-2).squeezed(-2)

    def by_row(self, scales: Array) -> Array:
        shifts = take(self._shifts, 0, owners(self._ends, self._rows))
        return take(scales, -2, ((iota((self._rows,), 0) + shifts) / self._height).stored())


def _set_count(rows: int, height: int, groups: int) -> int:
    return rows // height + groups


def _grouped_shape(x: Operand, groups: Operand, tiling: _Tiling) -> Shape:
    counts = block_counts(x.shape, tiling.blocks(x))
    return resized(counts, x.rank - 2, _set_count(x.shape[-2], tiling.height, groups.size))


def _grouped_results(x: Operand, groups: Operand, *attributes: Any) -> Results:
    tiling = _Tiling(*attributes[:5])
    return [(DType(tiling.number), x.shape), (DType.FLOAT, _grouped_shape(x, groups, tiling))]


def _in_grouped_tiles(call: Composer, x: Operand, groups: Operand, *rest: Any) -> None:
    tiling, (kind, limit, *_), (y, scale) = _Tiling(*rest[:5]), (*rest[5:-2], 0), rest[-2:]
    checks.require_kernel(call, HALVES_ON_950, "a 950")
    for takes, each in ((HALVES_ON_950, x), (_GROUP_ENDS, groups), (_BYTE_FLOATS, y), (FLOAT_ALONE, scale)):
        checks.require_supported(call, takes, each)
    if y.is_empty and scale.is_empty:
        return
    is_tapered = y.dtype is DType.HIFLOAT8
    with checks.during_tiling():
        tiling.check(call, x, y)
        modes = {"round": Rounding.NEAREST, "hybrid": Rounding.HYBRID} if is_tapered else {"rint": Rounding.NEAREST}
        rounding = rounding_of(tiling.mode, y, modes)
        require_among("groupListType", kind, [0])
        if is_tapered and (limit < 0 or limit > largest(y.dtype)):
            raise invalid(f"dstTypeMax is {limit}, but must be from 0 to 32768")
        if x.is_empty or groups.is_empty or groups.rank != 1:
            raise invalid("x must not be empty, and groupList must be a vector of at least one element")
        checks.require_shape(scale, _grouped_shape(x, groups, tiling))
    values, columns = call.view(x), {x.rank - 1: tiling.width}
    blocks = GroupedBlocks(call.read(groups), x.shape[-2], tiling.height)
    peaks = block_peaks(blocks.peaks(values), columns)
    scales = tiling.scales(peaks, (is_tapered and limit) or largest(y.dtype)).stored()
    call.write(y, quantised(call.read(x) / spread_over(blocks.by_row(scales), columns, x.shape), y.dtype, rounding))
    call.write(scale, scales)


def _declare_tiled(version: str, doc: str, grouped_doc: str) -> None:
    limit, suffix = _LIMIT if version else "", version and f"_{version.lower()}"
    operator(
        f"DynamicBlockQuant{version}(Tensor x, {_TILING}, {limit}{_OUTPUTS})",
        f"nn/dynamic_block_quant{suffix}",
        {"x": _VALUES, "yOut": _CODES, "scaleOut": FLOAT_ALONE},
        results=_tiled_results,
        step=Step("DynamicBlockQuant", Core.AICORE),
        doc=doc,
    )(_in_tiles)
    operator(
        f"GroupedDynamicBlockQuant{version}(Tensor x, Tensor groupList, {_TILING}, int64_t groupListType = 0, "
        f"{limit}{_OUTPUTS})",
        f"nn/grouped_dynamic_block_quant{suffix}",
        {"x": HALVES_ON_950, "groupList": _GROUP_ENDS, "yOut": _BYTE_FLOATS, "scaleOut": FLOAT_ALONE},
        results=_grouped_results,
        step=Step("GroupedDynamicBlockQuant", Core.AICORE),
        doc=grouped_doc,
    )(_in_grouped_tiles)


_declare_tiled(
    "",
    """Divides each tile of the last two axes by the scale that maps its largest magnitude to the largest code.

    Despite its name, `minScale` bounds the scale from above, by its reciprocal. The rounding mode is "round" for
    HIFLOAT8 and else "rint". The A2 and the A3 take only INT8 and tiles of 1 by 128, and multiply by a reciprocal,
    which can change a tie.""",
    """DynamicBlockQuant, where each group of rows, which ends at its `groupList`, starts its own tiles.

    The scales of group g start at row `first_row // rowBlockSize + g`. Rows of `scaleOut` that no group uses become 0
    here; what a card leaves there is not specified. HIFLOAT8 also takes the "hybrid" rounding of AscendQuantV3.""",
)
_declare_tiled(
    "V2",
    "DynamicBlockQuant, where a `dstTypeMax` of 15, 56 or 224 stands for the largest code of HIFLOAT8.",
    "GroupedDynamicBlockQuant, where a `dstTypeMax` other than 0 stands for the largest code of HIFLOAT8.",
)


def grouped_micro_shape(shape: Shape, groups: int) -> Shape:
    return _set_count(shape[0], 2 * MICRO_GROUP, groups), shape[1], 2


def _declare_grouped_micro(version: str, codes: ByChip, extras: str, doc: str) -> None:
    def compose(call: Composer, x: Operand, groups: Operand, mode: str, number: int, block: int, *rest: Any) -> None:
        (algorithm, limit, *_), (y, scales) = (*rest[:-2], 0, 0), rest[-2:]
        for takes, each in ((HALVES_ON_950, x), (_GROUP_ENDS, groups), (codes, y), (EXPONENTS, scales)):
            checks.require_supported(call, takes, each)
        modes = ("rint", "round", "floor") if version else ("rint",)
        for named in (
            ("roundMode", mode, modes),
            ("blocksize", block, [MICRO_GROUP]),
            ("scaleAlg", algorithm, range(3)),
        ):
            require_among(*named)
        require_named_dtype(y, "dstType", number)
        if x.rank != 2 or groups.rank != 1 or groups.is_empty:
            raise invalid("x must be a matrix, and groupIndex a vector of at least one element")
        for each, shape in ((y, x.shape), (scales, grouped_micro_shape(x.shape, groups.size))):
            checks.require_shape(each, shape)
        if x.is_empty:
            return
        for each in (y, scales) if y.dtype.bits == 4 else (scales,):
            if not each.spec.is_contiguous and not each.spec.unpacked:
                raise invalid(f"{each.name} is {log_name(each.dtype)}, and so must be contiguous")
        with refusing_with(kernel_refused):
            rule = micro_rule(y, number, mode, algorithm, limit if y.dtype.bits == 4 else 0, widens_e1m2=True)
            require_codes_shape(y, x)
        made = launch(call, "GroupedDynamicMxQuant", (x, groups), (y.dtype, x.shape), (scales.dtype, scales.shape))
        call.reformat(made[0], x.spec.format)
        blocks = GroupedBlocks(call.read(groups), x.shape[0], MICRO_GROUP, 2)
        fields = rule.fields(blocks.peaks(call.view(x)), y.dtype).stored()
        copy_out(call, y, rule.codes(call.read(x), blocks.by_row(fields), y.dtype), made[0])
        copy_out(call, scales, paired(fields, 0), made[1])

    operator(
        f'GroupedDynamicMxQuant{version}(Tensor x, Tensor groupIndex, char* roundMode = "rint", int64_t dstType = 35, '
        f"int64_t blocksize = 32, {extras}out const Tensor y, out const Tensor mxscale)",
        f"nn/grouped_dynamic_mx_quant{version and '_'}{version.lower()}",
        {"x": HALVES_ON_950, "groupIndex": _GROUP_ENDS, "y": codes, "mxscale": EXPONENTS},
        results=lambda x, groups, mode, number, *rest: [
            (DType(number), x.shape),
            (DType.FLOAT8_E8M0, grouped_micro_shape(x.shape, groups.size)),
        ],
        step=None,
        doc=doc,
    )(compose)


_declare_grouped_micro(
    "",
    _MICRO_BYTES,
    "",
    """DynamicMxQuant down a matrix's columns, where each group of rows, which ends at its `groupIndex`, starts anew.

    The pairs of scales of group g start at row `first_row // 64 + g`. Rows of `mxscale` that no group uses become zero
    bytes here; what a card leaves there is not specified.""",
)
_declare_grouped_micro(
    "V2",
    MICRO_CODES,
    f"int64_t scaleAlg = 0, {_LIMIT}",
    """GroupedDynamicMxQuant with the formats and options of DynamicMxQuantV2.

    FLOAT4_E1M2 takes a `scaleAlg` of 2 as well, with a `dstTypeMax` from 1.75 to 3.5.""",
)
