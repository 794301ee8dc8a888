"""aclnnFlatQuant, which transforms each matrix from both sides before it quantises it."""

from typing import Any

from aclnn.ir.formulas import iota
from aclnn.ir.structure import matmul
from aclnn.level0.moves import in_output
from aclnn.ops import Composer, Operand, Results, checks, invalid, kernel_refused, operator
from aclnn.ops.experts.rows import kept
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.quant.blocks import MicroRule, micro_scaled, paired_shape
from aclnn.ops.quant.codes import dynamically_quantised, largest, stored_shape
from aclnn.ops.quant.contracts import EXPONENTS, copy_out, launch, require_codes_shape, require_like
from aclnn.ops.rules import require_bounds
from aclnn.ops.terms import ByChip, DType, Format

_VALUES = ByChip("", from_a2="FLOAT16 BF16")
_CODES, _SCALES = ByChip("INT32 INT4", on_950="FLOAT4_E2M1"), ByChip("FLOAT", on_950="FLOAT8_E8M0")
_TAKES = {"x kroneckerP1 kroneckerP2": _VALUES, "out": _CODES, "quantScale": _SCALES}
_INPUTS = "Tensor x, Tensor kroneckerP1, Tensor kroneckerP2, double clipRatio = 1"
_OUTPUTS = "out Tensor out, out Tensor quantScale"
_LARGEST_SHAPE, _MOST_GROUPS = (262144, 256, 256), 1024


def _results(x: Operand, *others: object) -> Results:
    return [(DType.INT32, stored_shape(x.shape, DType.INT32)), (DType.FLOAT, x.shape[:1])]


@operator(f"FlatQuant({_INPUTS}, {_OUTPUTS})", "nn/flat_quant", _TAKES, results=_results, step=None)
def flat_quant(
    call: Composer, x: Operand, left: Operand, right: Operand, ratio: float, out: Operand, scale: Operand
) -> None:
    """Quantises `kroneckerP1 @ (x @ kroneckerP2)` to INT4, where `clipRatio` of each matrix's largest magnitude is 7.

    The inner product is rounded to the dtype of `x`, and the outer one kept in FLOAT; some of a card's kernels round
    that too. An INT32 `out` holds eight INT4 in each element. On the 950, an `out` of FLOAT4_E2M1 has a row for each
    matrix, with the scales of DynamicMxQuant; `clipRatio` is then unused, and a `kroneckerP2` of [0, 0] is left out.
    """
    flat_quant_v2.compose(call, x, left, right, ratio, 0, out, scale)


@operator(
    f"FlatQuantV2({_INPUTS}, double dstTypeMax = 0, {_OUTPUTS})",
    "nn/flat_quant_v2",
    _TAKES,
    results=_results,
    step=None,
)
def flat_quant_v2(
    call: Composer, x: Operand, left: Operand, right: Operand, ratio: float, limit: float, out: Operand, scale: Operand
) -> None:
    """FlatQuant, where a `dstTypeMax` from 6 to 12 scales FLOAT4_E2M1 as DynamicMxQuantV2's `scaleAlg` of 2 does."""
    flat_quant_v3.compose(call, x, left, right, None, ratio, limit, 0, out, scale)


@operator(
    f"""FlatQuantV3({_INPUTS.replace("double", "Tensor? groupListOptional, double")}, double dstTypeMax = 0,
    int64_t groupListType = 0, {_OUTPUTS})""",
    "nn/flat_quant_v3",
    _TAKES,
    results=_results,
    step=None,
)
def flat_quant_v3(call: Composer, x: Operand, left: Operand, right: Operand, *rest: Any) -> None:
    """FlatQuantV2 of only the matrices in the groups, which `groupListType` counts as aclnnGroupedMatmulV5's does.

    The others give zeros, where a card leaves them undefined. The 950 takes no groups.
    """
    groups, ratio, limit, kind, out, scale = rest
    _check(call, x, left, right, out, scale)
    if not 0 < ratio <= 1:
        raise invalid(f"clipRatio is {ratio}, but must be above 0 and at most 1")
    if abs(limit) > 2.0**-52 and not 6 <= limit <= 12:
        raise invalid(f"dstTypeMax is {limit}, but must be 0, or from 6 to 12")
    if groups:
        _check_groups(call, groups, kind)
    is_micro, rows = out.dtype is DType.FLOAT4_E2M1, (x.shape[0], x.shape[1] * x.shape[2])
    if is_micro:
        _check_for_micro_kernel(call, x, right, out, scale, rows)
    results = [] if is_micro else [(DType.INT4, x.shape), (DType.FLOAT, x.shape[:1])]
    made = launch(call, "FlatQuant", (x, left, right, groups), *results) or [in_output(out), in_output(scale)]
    values = call.read(x) if right.is_empty else matmul(call.read(x), call.read(right)).rounded(x.dtype)
    values = matmul(call.read(left), values).stored().reshape(rows)
    if is_micro:
        codes, scales = micro_scaled(values, out.dtype, rule=MicroRule(2, limit=limit) if limit >= 6 else None)
    else:
        call.reformat(made[0], x.spec.format)
        values = values.reshape(x.shape)
        codes, scales = dynamically_quantised(
            values, DType.INT4, (1, 2), limit=largest(DType.INT4) / ratio, multiplies=True
        )
    if groups:
        listed = call.read(groups)
        sizes = listed.sliced(1, 1, 2) if kind == 2 else listed if kind else listed.sliced(0, -1, None)
        is_used = iota(x.shape[:1], 0) < sizes.sum(range(sizes.rank)).reshape((1,))
        codes, scales = kept(is_used, codes), kept(is_used, scales)
    with refusing_with(invalid):
        copy_out(call, out, codes, made[0])
    copy_out(call, scale, scales, made[1])


def _check(call: Composer, x: Operand, left: Operand, right: Operand, out: Operand, scale: Operand) -> None:
    checks.require_one_dtype(call, _VALUES, x, left, right)
    for takes, each in ((_CODES, out), (_SCALES, scale)):
        checks.require_supported(call, takes, each)
    if x.rank != 3 or not all(0 < size <= most for size, most in zip(x.shape, _LARGEST_SHAPE, strict=True)):
        raise invalid(f"x has shape {list(x.shape)}, but must have three sizes from 1 to {list(_LARGEST_SHAPE)}")
    count, height, width = x.shape
    checks.require_shape(left, (height, height))
    if out.dtype is not DType.FLOAT4_E2M1:
        require_codes_shape(out, x)
        for each, shape in ((right, (width, width)), (scale, (count,))):
            checks.require_shape(each, shape)
    elif width % 2 or out.rank != 2 or scale.rank != 3 or scale.shape[0] != count:
        raise invalid(f"DT_FLOAT4_E2M1 needs even rows in x, an out of 2 axes, and a quantScale of [{count}, *, *]")
    for each in (x, out, scale):
        if each.spec.format is Format.FRACTAL_NZ:
            raise invalid(f"{each.name} has format FRACTAL_NZ, which this operator does not take")


def _check_groups(call: Composer, groups: Operand, kind: int) -> None:
    if call.chip.is_950:
        raise invalid(f"{groups.name} is given, but must be null on {call.chip.name}")
    count = (*groups.shape, 0)[0]
    require_bounds(("groupListType", kind, 0, 2), ("the number of groups", count, 0, _MOST_GROUPS))
    require_like(DType.INT64, (count, 2) if kind == 2 else (count,), groups)


def _check_for_micro_kernel(
    call: Composer, x: Operand, right: Operand, out: Operand, scale: Operand, rows: tuple[int, int]
) -> None:
    with refusing_with(kernel_refused):
        checks.require_supported(call, EXPONENTS, scale)
        if right.shape != (0, 0):
            checks.require_shape(right, x.shape[2:] * 2)
    with unchecked():
        for each, shape in ((out, rows), (scale, paired_shape(rows))):
            checks.require_shape(each, shape)
            if not each.spec.is_contiguous and not each.spec.unpacked:
                raise invalid(f"{each.name} is not contiguous")
