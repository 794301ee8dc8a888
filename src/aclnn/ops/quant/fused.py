"""The 950's fused quantisers: GeluQuant, and those that keep the largest magnitude."""

from typing import Any

from aclnn.ir.array import full
from aclnn.ir.formulas import minimum
from aclnn.ir.graph import Op
from aclnn.ir.structure import scatter, take
from aclnn.level0.moves import in_output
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
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.indexing.places import along, owners
from aclnn.ops.norm.common import require_float_or_like
from aclnn.ops.quant.codes import Rounding, largest, quantised
from aclnn.ops.quant.contracts import (
    FLOATS_ON_950,
    copy_out,
    launch,
    require_like,
    require_named_dtype,
    require_output,
    rounding_of,
    shifted,
)
from aclnn.ops.rules import require_among, require_axes
from aclnn.ops.terms import FLOAT_ALONE, FP8, ByChip, Chip, DType
from aclnn.ops.training import present
from aclnn.ops.unary.real_math import gelu_by_erf, gelu_by_tanh

_FLOATS, _CODES, _BYTE_FLOATS = ByChip("FLOAT FLOAT16 BF16"), ByChip(f"INT8 {FP8}"), ByChip(FP8)
_MOST_GROUPS = 384


def needs_950(status: Status) -> Any:
    def check(chip: Chip, *arguments: object) -> None:
        if not chip.is_950:
            raise AclnnError(status, f"{chip.name} does not have this operator, which needs a 950")

    return check


def is_dynamic_mode(mode: str) -> bool:
    require_among("quantMode", mode, ("dynamic", "static"))
    return mode == "dynamic"


def _rounding(mode: str | None, y: Operand) -> Rounding:
    is_tapered = y.dtype is DType.HIFLOAT8
    modes = {"round": Rounding.NEAREST, "hybrid": Rounding.HYBRID} if is_tapered else {"rint": Rounding.NEAREST}
    return rounding_of(mode or "", y, modes)


def _gelu_results(
    x: Operand, scale: object, offset: object, form: str, mode: str, rounding: str, number: int
) -> Results:
    return [(DType(number), x.shape), (DType.FLOAT, x.shape[:-1]) if mode == "dynamic" else None]


@operator(
    'GeluQuant(Tensor self, Tensor? inputScaleOptional, Tensor? inputOffsetOptional, char* approximate = "none", '
    'char* quantMode = "dynamic", char* roundMode = "rint", int64_t dstType = 2, out const Tensor y, '
    "out const Tensor? outScaleOptional)",
    "nn/gelu_quant",
    {"self inputScaleOptional inputOffsetOptional": FLOATS_ON_950, "y": _CODES, "outScaleOptional": FLOAT_ALONE},
    results=_gelu_results,
    step=None,
    before_nulls=needs_950(Status.ACLNN_ERR_RUNTIME_ERROR),
)
def gelu_quant(
    call: Composer,
    x: Operand,
    scale: Operand | None,
    offset: Operand | None,
    form: str,
    mode: str,
    rounding_mode: str,
    number: int,
    y: Operand,
    scale_out: Operand | None,
) -> None:
    """GELU times `inputScaleOptional`, and then "static" adds the offset and rounds, while "dynamic" is DynamicQuant.

    There is one scale, or one for each element of a row. The rounding mode is "rint", but for HIFLOAT8 "round" or
    "hybrid".
    """
    is_dynamic = is_dynamic_mode(mode)
    require_output(*(("outScaleOptional", scale_out) if is_dynamic else ("inputScaleOptional", scale)), True)
    if (offset and not scale) or (scale_out and not is_dynamic):
        raise invalid('an offset needs a scale, and outScaleOptional needs the quantMode "dynamic"')
    for takes, group in ((_FLOATS, [x]), (_CODES, [y]), (FLOAT_ALONE, present(scale_out))):
        checks.require_supported(call, takes, *group)
    if scale:
        checks.require_one_dtype(call, _FLOATS, scale, *present(offset))
        require_float_or_like(x, None if x.dtype is DType.FLOAT else scale)
    require_among("approximate", form, ("none", "tanh"))
    require_named_dtype(y, "dstType", number)
    require_axes(x, 2 if is_dynamic else 0)
    vectors = [(each, (scale.size,)) for each in present(scale, offset)] if scale else []
    for each, shape in [(y, x.shape), *((each, x.shape[:-1]) for each in present(scale_out)), *vectors]:
        checks.require_shape(each, shape)
    rounding = _rounding(rounding_mode, y)
    if x.is_empty or (scale and scale.is_empty):
        raise invalid("self and the scale must not be empty")
    row = x.shape[-1:] or (1,)
    if scale and (scale.shape not in ((1,), row) or scale.dtype not in (x.dtype, DType.FLOAT)):
        raise kernel_refused("inputScaleOptional must be DT_FLOAT or like self, and one number or a row")
    statistic = DType.FLOAT, x.shape[:-1] if is_dynamic else (1,)
    made = launch(call, "GeluQuant", (x, scale, offset), (y.dtype, x.shape), statistic)
    call.reformat(made[0], x.spec.format)
    values = (gelu_by_tanh if form == "tanh" else gelu_by_erf)(call.read(x))
    values = shifted(call, values, scale, None if is_dynamic else offset, row, False) if scale else values
    scales = abs(values).max(-1) * (1 / largest(y.dtype)) if scale_out else None
    copy_out(call, y, quantised(values if scales is None else values / scales, y.dtype, rounding), made[0])
    if scale_out and scales is not None:
        copy_out(call, scale_out, scales, made[1])


def _check_with_peaks(
    call: Composer, x: Operand, scale: Operand, mode: str | None, number: int, y: Operand, peaks: Operand
) -> Rounding:
    checks.require_one_dtype(call, _FLOATS, x, peaks)
    for takes, each in ((FLOAT_ALONE, scale), (_BYTE_FLOATS, y)):
        checks.require_supported(call, takes, each)
    require_named_dtype(y, "dstType", number)
    checks.require_shape(y, x.shape)
    return _rounding(mode, y)


_PEAK_TAKES = {"x amax": FLOATS_ON_950, "scale": FLOAT_ALONE, "y": _BYTE_FLOATS}
_PEAK_TAIL = 'char*? roundMode = "rint", int64_t dstType = 35, out const Tensor y, out const Tensor amax'


@operator(
    f"QuantMax(Tensor x, Tensor scale, mut {_PEAK_TAIL})",
    "nn/quant_max",
    _PEAK_TAKES,
    results=lambda x, scale, mode, number: [(DType(number), x.shape), (x.dtype, (1,))],
    step=None,
)
def quant_max(
    call: Composer, x: Operand, scale: Operand, mode: str | None, number: int, y: Operand, peak: Operand
) -> None:
    """`x * scale` as an 8-bit float, and the largest magnitude of `x`. The rounding modes are those of GeluQuant."""
    rounding = _check_with_peaks(call, x, scale, mode, number, y, peak)
    require_axes(x, 1)
    for each in (scale, peak):
        checks.require_shape(each, (1,))
    if x.is_empty:
        return
    with refusing_with(kernel_refused):
        checks.require_kernel(call, FLOATS_ON_950, "a 950")
    launch(call, "QuantMax", (x, scale))
    values = call.read(x)
    call.write(y, quantised(values * call.read(scale), y.dtype, rounding), made=in_output(y))
    call.write(peak, abs(values).max(range(x.rank)), made=in_output(peak))


@operator(
    f"GroupedQuantMax(Tensor x, Tensor scale, Tensor groupList, {_PEAK_TAIL})",
    "nn/grouped_quant_max",
    {**_PEAK_TAKES, "groupList": ByChip("INT64")},
    results=lambda x, scale, groups, mode, number: [(DType(number), x.shape), (x.dtype, scale.shape)],
    step=None,
)
def grouped_quant_max(
    call: Composer,
    x: Operand,
    scale: Operand,
    groups: Operand,
    mode: str | None,
    number: int,
    y: Operand,
    peaks: Operand,
) -> None:
    """QuantMax for each of at most 384 groups along the first axis, which ends at its `groupList`.

    Rows past the last end count for the last group, and a group without rows has the `amax` 0.
    """
    rounding = _check_with_peaks(call, x, scale, mode, number, y, peaks)
    require_axes(x, 2)
    if groups.dtype is not DType.INT64 or groups.is_empty or scale.is_empty:
        raise invalid("groupList must be DT_INT64, and neither it nor scale may be empty")
    if x.is_empty:
        return
    with refusing_with(kernel_refused):
        checks.require_kernel(call, FLOATS_ON_950, "a 950")
        for each in (groups, scale, peaks):
            require_like(each.dtype, (groups.size,), each)
        if groups.size > _MOST_GROUPS:
            raise invalid(f"there are {groups.size} groups, but at most {_MOST_GROUPS} are taken")
    launch(call, "GroupedQuantMax", (x, scale, groups))
    values, owner = call.read(x), minimum(owners(call.read(groups), x.shape[0]), groups.size - 1).stored()
    factors = along(take(call.read(scale), 0, owner), 0, x.rank)
    call.write(y, quantised(values * factors, y.dtype, rounding), made=in_output(y))
    by_row = abs(values).max(range(1, x.rank)).reshape(x.shape[:1])
    found = scatter(full((groups.size,), 0, DType.FLOAT), 0, owner, by_row, Op.MAXIMUM)
    call.write(peaks, found, made=in_output(peaks))
