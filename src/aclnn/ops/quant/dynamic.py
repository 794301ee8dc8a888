"""aclnnDynamicQuant, in its four versions."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum
from aclnn.ir.structure import take
from aclnn.ops import (
    AclnnError,
    Composer,
    Operand,
    Results,
    Status,
    checks,
    invalid,
    kernel_refused,
    operator,
    unsupported,
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.indexing.places import owners
from aclnn.ops.quant.codes import Rounding, dynamically_quantised, element_dtype, largest, quantised, smallest
from aclnn.ops.quant.contracts import codes_like, copy_out, launch, require_codes_shape
from aclnn.ops.rules import require_among, require_axes
from aclnn.ops.terms import FLOAT_ALONE, FP8, INDICES, ByChip, Chip, DType, Shape
from aclnn.ops.training import present

_VALUES = ByChip("", on_310p="FLOAT16", on_910="FLOAT16", from_a2="FLOAT16 BF16")
_CODES = ByChip("INT8", from_a2="INT4 INT32", on_950=FP8)
_GROUP_ENDS = ByChip("INT32")
_PLAIN = {"x smoothScalesOptional": _VALUES, "yOut": _CODES, "scaleOut": FLOAT_ALONE}
_TAKES = {**_PLAIN, "groupIndexOptional": _GROUP_ENDS, "offsetOut": FLOAT_ALONE}
_INPUTS = "Tensor x, Tensor? smoothScalesOptional, Tensor? groupIndexOptional, int64_t dstType = 2"
_MODES = 'bool isSymmetrical = true, char* quantMode = "pertoken"'
_OUTPUTS = "out const Tensor yOut, out const Tensor scaleOut, out const Tensor? offsetOut"
_MOST_GROUPS, _LEAST_SCALE, _OLD_ALIGNMENT = 1024, 1e-12, 32


def _scale_shape(x: Operand, mode: str) -> Shape:
    return {"pertensor": (1,), "perchannel": x.shape[:-2] + x.shape[-1:]}.get(mode, x.shape[:-1])


def _results(
    x: Operand,
    smooth: object,
    groups: object = None,
    number: int = DType.INT8.value,
    is_symmetric: bool = True,
    mode: str = "pertoken",
    limit: float = 0,
) -> Results:
    scale = DType.FLOAT, _scale_shape(x, mode)
    return [codes_like(x, number), scale, None if is_symmetric else scale]


def _only_on_950(chip: Chip, *arguments: object) -> None:
    if not chip.is_950:
        raise AclnnError(Status.ACLNN_ERR_INNER, f"{chip.name} does not have this version, which needs a 950")


@operator(
    "DynamicQuant(Tensor x, Tensor? smoothScalesOptional, out const Tensor yOut, out const Tensor scaleOut)",
    "nn/dynamic_quant",
    _PLAIN,
    results=lambda x, smooth: _results(x, smooth)[:2],
    step=None,
)
def dynamic_quant(call: Composer, x: Operand, smooth: Operand | None, y: Operand, scale: Operand) -> None:
    """Divides each row of `x * smoothScalesOptional` by the scale that maps its largest magnitude to the largest code.

    Ties go to even, and a row of zeros has the scale 0. An INT32 `yOut` holds eight INT4 in each element. The 310P and
    the 910A need rows of a multiple of 32 elements, scale them in FLOAT16, round ties away from zero, and ignore
    `smoothScalesOptional`.
    """
    _quantise(call, x, smooth, None, True, "pertoken", 0, y, scale, None)


@operator(f"DynamicQuantV2({_INPUTS}, {_OUTPUTS})", "nn/dynamic_quant_v2", _TAKES, results=_results, step=None)
def dynamic_quant_v2(
    call: Composer,
    x: Operand,
    smooth: Operand | None,
    groups: Operand | None,
    number: int,
    y: Operand,
    scale: Operand,
    offset: Operand | None,
) -> None:
    """DynamicQuant with a row of smoothing scales for each expert, whose rows end at its `groupIndexOptional`.

    With `offsetOut`, a row's least and largest values map to the ends of the codes' range: `x / scale + offset`. That
    is not implemented for the 310P and the 910A, whose documentation excludes it. `yOut` decides, not `dstType`.
    """
    _quantise(call, x, smooth, groups, not offset, "pertoken", 0, y, scale, offset)


@operator(
    f"DynamicQuantV3({_INPUTS}, {_MODES}, {_OUTPUTS})",
    "nn/dynamic_quant_v3",
    _TAKES,
    results=_results,
    step=None,
    before_nulls=_only_on_950,
)
def dynamic_quant_v3(
    call: Composer,
    x: Operand,
    smooth: Operand | None,
    groups: Operand | None,
    number: int,
    is_symmetric: bool,
    mode: str,
    y: Operand,
    scale: Operand,
    offset: Operand | None,
) -> None:
    """DynamicQuantV2 for the 950, with a scale "pertoken", "pertensor" or "perchannel".

    A channel is a column of the last two axes, and its smoothing scales run along it.
    """
    _quantise(call, x, smooth, groups, is_symmetric, mode, 0, y, scale, offset)


@operator(
    f"DynamicQuantV4({_INPUTS}, {_MODES}, float dstTypeMax = 0, {_OUTPUTS})",
    "nn/dynamic_quant_v4",
    _TAKES,
    results=_results,
    step=None,
    before_nulls=_only_on_950,
)
def dynamic_quant_v4(
    call: Composer,
    x: Operand,
    smooth: Operand | None,
    groups: Operand | None,
    number: int,
    is_symmetric: bool,
    mode: str,
    limit: float,
    y: Operand,
    scale: Operand,
    offset: Operand | None,
) -> None:
    """DynamicQuantV3, where a `dstTypeMax` other than 0 stands for the largest code of HIFLOAT8."""
    _quantise(call, x, smooth, groups, is_symmetric, mode, limit, y, scale, offset)


def _quantise(
    call: Composer,
    x: Operand,
    smooth: Operand | None,
    groups: Operand | None,
    is_symmetric: bool,
    mode: str,
    limit: float,
    y: Operand,
    scale: Operand,
    offset: Operand | None,
) -> None:
    if is_symmetric == bool(offset):
        raise invalid(
            f"isSymmetrical is {str(is_symmetric).lower()}, so offsetOut must {'' if offset else 'not '}be null"
        )
    _check(call, x, smooth, groups, mode, y, present(scale, offset))
    if x.is_empty:
        return
    call.make_contiguous(*present(x, smooth, groups))
    with refusing_with(kernel_refused):
        _check_for_kernel(call, x, smooth, groups, limit)
    if call.chip.is_before_a2 and offset:
        raise unsupported(f"offsetOut on {call.chip.name}")
    dtype, is_v2 = element_dtype(y.dtype), call.chip.is_950 or bool(offset)
    name, statistics = f"DynamicQuant{'V2' * is_v2}", [(DType.FLOAT, scale.shape)] * (1 + is_v2)
    made = launch(call, name, (x, smooth, groups), (dtype, x.shape), *statistics)
    call.reformat(made[0], x.spec.format)
    values = _smoothed(call, x, smooth, groups, mode)
    axes = {"pertoken": [-1], "perchannel": [-2]}.get(mode, list(range(x.rank)))
    limit = limit if dtype is DType.HIFLOAT8 and limit >= 1e-6 else largest(dtype)
    if offset:
        codes, scales, offsets = _with_offsets(call, values, dtype, axes, limit)
        copy_out(call, offset, offsets, made[2])
    elif call.chip.is_before_a2:
        peaks = abs(values).max(axes)
        factors = call.round(limit / peaks, x.dtype).to(DType.FLOAT)
        codes, scales = quantised((values * factors).rounded(x.dtype), dtype, Rounding.AWAY), peaks * (1 / limit)
    else:
        codes, scales = dynamically_quantised(values, dtype, axes, limit=limit, multiplies=not call.chip.is_950)
    copy_out(call, y, codes, made[0])
    copy_out(call, scale, scales, made[1])


def _check(
    call: Composer,
    x: Operand,
    smooth: Operand | None,
    groups: Operand | None,
    mode: str,
    y: Operand,
    statistics: list[Operand],
) -> None:
    require_among("quantMode", mode, ("pertoken", "pertensor", *(() if groups else ("perchannel",))))
    checks.require_one_dtype(call, _VALUES, x, *present(smooth))
    if smooth and groups:
        checks.require_supported(call, INDICES, groups)
        checks.require_rank(groups, 1)
    checks.require_supported(call, _CODES, y)
    checks.require_supported(call, FLOAT_ALONE, *statistics)
    require_axes(x, 2)
    if smooth and not groups:
        checks.require_shape(smooth, (x.shape[-2 if mode == "perchannel" else -1],))
    require_codes_shape(y, x)
    for each in statistics:
        checks.require_shape(each, _scale_shape(x, mode))


def _check_for_kernel(call: Composer, x: Operand, smooth: Operand | None, groups: Operand | None, limit: float) -> None:
    checks.require_supported(call, _GROUP_ENDS, *present(groups))
    if call.chip.is_before_a2:
        if x.shape[-1] % _OLD_ALIGNMENT:
            raise invalid(f"x has shape {list(x.shape)}; {call.chip.name} needs rows of a multiple of {_OLD_ALIGNMENT}")
    elif smooth and groups:
        if not call.chip.is_950 <= groups.size <= _MOST_GROUPS:
            raise invalid(f"groupIndexOptional has {groups.size} elements, but must have from 1 to {_MOST_GROUPS}")
        checks.require_shape(smooth, (groups.size, x.shape[-1]) if groups.size else x.shape[-1:])
    if limit < 0 or limit > largest(DType.HIFLOAT8):
        raise invalid(f"dstTypeMax is {limit}, but must be from 0 to 32768")


def _smoothed(call: Composer, x: Operand, smooth: Operand | None, groups: Operand | None, mode: str) -> Array:
    values = call.read(x)
    if not smooth:
        return values
    if call.chip.is_before_a2:
        call.depart(f"{call.chip.name} ignores smoothScalesOptional")
        return values
    if groups and groups.size:
        return values * by_group(call.view(smooth), call.read(groups), x)
    return values * (call.read(smooth).unsqueezed(-1) if mode == "perchannel" else call.read(smooth))


def by_group(table: Array, ends: Array, x: Operand) -> Array:
    """For each row of `x`, its group's row of the table, as FLOAT. Rows past the last end count for the last group."""
    groups = owners(ends.to(DType.INT64), x.size // x.shape[-1])
    return take(table, 0, groups.reshape(x.shape[:-1])).to(DType.FLOAT)


def _with_offsets(
    call: Composer, values: Array, dtype: DType, axes: list[int], limit: float
) -> tuple[Array, Array, Array]:
    highest, span = values.max(axes), 2 * limit if dtype.format else limit - smallest(dtype)
    if call.chip.is_950:
        scales = (highest - values.min(axes)) * (1 / span)
        scaled = values / scales
    else:
        scales = maximum((highest - values.min(axes)) / span, _LEAST_SCALE)
        scaled = values * (1 / scales)
    offsets = limit - highest / scales
    return quantised(scaled + offsets, dtype), scales, offsets
