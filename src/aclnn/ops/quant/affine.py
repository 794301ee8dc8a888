"""The operators that quantise with scales and offsets that they are given, and their reverses."""

from aclnn.core.spec import BLOCKED_FORMATS
from aclnn.ir.array import Array
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernel_refused, operator, undefined, unsupported
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.quant.codes import NIBBLES_IN_WORD, Rounding, element_dtype, quantised, unpacked
from aclnn.ops.quant.contracts import (
    codes_like,
    copy_out,
    launch,
    require_codes_shape,
    require_named_dtype,
    rounding_of,
)
from aclnn.ops.quant.dynamic import by_group
from aclnn.ops.quant.scaling import dequantised
from aclnn.ops.rules import require_axes
from aclnn.ops.terms import FLOAT_ALONE, FP8, INDICES, ByChip, DType, Family, Shape, is_integer, log_name, resized
from aclnn.ops.training import present

_INTEGERS = "INT8 UINT8 INT32"
_VALUES = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_ZEROS, _RESULTS = ByChip(_INTEGERS, from_a2="BF16", on_950="FLOAT"), ByChip(_INTEGERS, on_950=FP8)
_STEP = Step("Quantize", Core.AICORE)


@operator(
    "Quantize(Tensor x, Tensor scales, Tensor? zeroPoints, DataType dtype, int32_t axis = 1, out Tensor out)",
    "nn/quantize",
    {"x scales": _VALUES, "zeroPoints": _ZEROS, "out": _RESULTS},
    results=lambda x, scales, zeros, dtype, axis: [(dtype, x.shape)],
    step=None,
)
def quantize(
    call: Composer, x: Operand, scales: Operand, zeros: Operand | None, dtype: DType, dim: int, out: Operand
) -> None:
    """`x / scales + zeroPoints`, rounded with ties to even, and clamped to the range of `dtype`.

    There is one scale, or one for each place along `axis`. The 910A has no kernel. HIFLOAT8 rounds ties away from zero.
    """
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    factors, shape = [scales, *filter(None, [zeros])], (1,) * x.rank
    if scales.shape != (1,):
        axis = checks.real_axis_of("axis", dim, x)
        checks.require_shape(scales, x.shape[axis : axis + 1])
        shape = resized(shape, axis, scales.size)
    if zeros:
        checks.require_shape(zeros, scales.shape)
    for takes, each in zip((_VALUES, _RESULTS, _VALUES, _ZEROS), (x, out, *factors), strict=False):
        checks.require_supported(call, takes, each)
    checks.require_same_dtype(out, "dtype", dtype)
    for narrow in (each for each in factors if each.dtype is DType.BF16):
        for each in (x, *factors):
            checks.require_same_dtype(each, narrow.name, narrow.dtype)
    checks.require_plain_format(x, out, *factors)
    if x.is_empty:
        return
    if call.chip.family is Family.ASCEND910:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator")
    values = call.read(x) / call.read(scales, DType.FLOAT if scales.dtype is DType.FLOAT16 else None).reshape(shape)
    values = values + call.read(zeros).to(DType.FLOAT).reshape(shape) if zeros else values
    call.write(out, call.step(_STEP, quantised(values, dtype)))


_MULTIPLIED = ByChip("", on_310p="FLOAT FLOAT16", from_a2="FLOAT FLOAT16 BF16")
_MULTIPLIED_BEFORE_950 = ByChip(
    "", on_310p="FLOAT FLOAT16", from_a2="FLOAT FLOAT16 BF16", not_on_950="FLOAT FLOAT16 BF16"
)
_CODES = ByChip("INT8", from_a2="INT4 INT32", on_950=FP8)
_ROUNDINGS = {"round": Rounding.NEAREST, "floor": Rounding.FLOOR, "ceil": Rounding.CEIL, "trunc": Rounding.TRUNC}
_FACTORS = "Tensor x, Tensor scale, Tensor? offset"
_ATTRIBUTES = 'bool sqrtMode = false, char*? roundMode = "round", int32_t dstType = 2'


@operator(
    f"AscendQuant({_FACTORS}, {_ATTRIBUTES}, out const Tensor y)",
    "nn/ascend_quant",
    {"x scale offset": _MULTIPLIED_BEFORE_950, "y": _CODES},
    results=lambda x, scale, offset, is_root, mode, number: [codes_like(x, number)],
    step=None,
)
def ascend_quant(
    call: Composer,
    x: Operand,
    scale: Operand,
    offset: Operand | None,
    is_root: bool,
    mode: str | None,
    number: int,
    y: Operand,
) -> None:
    """AscendQuantV3 along the last axis, for the chips before the 950.

    It does not make `scale` and `offset` contiguous, so what it does with strided ones is not known.
    """
    _check_dtypes(call, _MULTIPLIED_BEFORE_950, x, scale, offset, number, y)
    require_codes_shape(y, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    for each in present(scale, offset):
        if not each.rank or each.shape[-1] not in (1, *x.shape[-1:]) or set(each.shape[:-1]) - {1}:
            raise invalid(f"{each.name} has shape {list(each.shape)}, but must be one number, or a row of x")
        checks.require_shape(each, (*each.shape[:-1], scale.shape[-1]))
    rounding = _rounding(mode, y)
    if x.is_empty:
        return
    with refusing_with(kernel_refused):
        _check_factors(x.shape or (1,), -1, scale, offset)
    if not all(each.spec.is_contiguous for each in present(scale, offset)):
        raise undefined("scale or offset is not contiguous")
    call.keep_strides(*present(scale, offset))
    _multiply(call, x, scale, offset, is_root, rounding, -1, y)


@operator(
    f"AscendQuantV3({_FACTORS}, {_ATTRIBUTES}, int32_t axis = -1, out const Tensor y)",
    "nn/ascend_quant_v3",
    {"x scale offset": _MULTIPLIED, "y": _CODES},
    results=lambda x, scale, offset, is_root, mode, number, axis: [codes_like(x, number)],
    step=None,
)
def ascend_quant_v3(
    call: Composer,
    x: Operand,
    scale: Operand,
    offset: Operand | None,
    is_root: bool,
    mode: str | None,
    number: int,
    dim: int,
    y: Operand,
) -> None:
    """`x * scale + offset`, rounded and clamped. With `sqrtMode`, `x` is multiplied by `scale` twice.

    There is one scale, or one for each place along `axis`, which is one of the last two. "round" sends ties to even,
    but away from zero for HIFLOAT8; integers also take "floor", "ceil" and "trunc", and HIFLOAT8 "hybrid", whose rule
    rests on a reference in torch_npu's tests. An INT32 `y` holds eight INT4 in each element. An `x` in a blocked format
    is not implemented.
    """
    require_axes(x, 1)
    _check_dtypes(call, _MULTIPLIED, x, scale, offset, number, y)
    axis, last = checks.axis_of("axis", dim, x), 1 if call.chip.is_before_a2 else 2
    if axis < x.rank - last:
        raise invalid(f"axis is {dim}; {call.chip.name} takes only the last {'axis' if last == 1 else 'two'}")
    require_codes_shape(y, x)
    _check_factors(x.shape, axis, scale, offset)
    rounding = _rounding(mode, y)
    if not x.is_empty:
        _multiply(call, x, scale, offset, is_root, rounding, axis, y)


def _check_dtypes(
    call: Composer, takes: ByChip, x: Operand, scale: Operand, offset: Operand | None, number: int, y: Operand
) -> None:
    checks.require_one_dtype(call, takes, x, *([] if x.dtype is DType.FLOAT else [scale]))
    checks.require_supported(call, _CODES, y)
    checks.require_one_dtype(call, takes, scale, *present(offset))
    require_named_dtype(y, "dstType", number)


def _check_factors(shape: Shape, axis: int, scale: Operand, offset: Operand | None) -> None:
    size = shape[axis]
    if scale.shape not in ((1,), (size,), (1,) * len(shape), resized((1,) * len(shape), axis % len(shape), size)):
        raise invalid(
            f"scale has shape {list(scale.shape)}, but must have 1 or {size} elements, along axis {axis} of x"
        )
    if offset:
        checks.require_shape(offset, scale.shape)


def _rounding(mode: str | None, y: Operand) -> Rounding:
    choices = _ROUNDINGS if is_integer(y.dtype) else {"round": Rounding.NEAREST}
    return rounding_of(mode or "", y, choices | {"hybrid": Rounding.HYBRID} if y.dtype is DType.HIFLOAT8 else choices)


def _multiply(
    call: Composer,
    x: Operand,
    scale: Operand,
    offset: Operand | None,
    is_root: bool,
    rounding: Rounding,
    axis: int,
    y: Operand,
) -> None:
    if x.spec.format in BLOCKED_FORMATS:
        raise unsupported(f"an x of format {x.spec.format.name}")
    values, dtype = call.read(x), element_dtype(y.dtype)
    reads = [call.read(each, x.dtype) for each in present(scale, offset)]
    made = call.record(Step("AscendQuantV2", Core.AICORE), values, *reads, dtype=dtype)
    factors, *offsets = (_along(each, axis, x.rank) for each in reads)
    if is_root:
        values = values * (factors * factors) if call.chip.is_950 else values * factors * factors
    else:
        values = values * factors
    copy_out(call, y, quantised(values + offsets[0] if offsets else values, dtype, rounding), made)


def _along(factors: Array, axis: int, rank: int) -> Array:
    return factors.reshape(() if factors.size == 1 else resized((1,) * rank, axis % rank, factors.size))


_RESTORED_CODES = ByChip("", on_310p="INT8", from_a2="INT4 INT8 INT32", on_950=FP8)
_RESTORING, _RESTORED = ByChip("FLOAT", from_a2="BF16"), ByChip("FLOAT16", from_a2="BF16")


def _restored_shape(x: Operand) -> Shape:
    return (*x.shape[:-1], NIBBLES_IN_WORD * (x.shape or (1,))[-1]) if x.dtype is DType.INT32 else x.shape


@operator(
    f"AscendAntiQuant({_FACTORS}, int64_t dstType = 1, bool sqrtMode = false, out const Tensor y)",
    "nn/ascend_anti_quant",
    {"x": _RESTORED_CODES, "scale offset": _RESTORING, "y": _RESTORED},
    results=lambda x, scale, offset, number, is_root: [(DType(number), _restored_shape(x))],
    step=None,
)
def ascend_anti_quant(
    call: Composer, x: Operand, scale: Operand, offset: Operand | None, number: int, is_root: bool, y: Operand
) -> None:
    """`(x + offset) * scale`, worked out in FLOAT. With `sqrtMode`, the scale is squared.

    There is one scale, or one for each place along the last axis; the 950 also takes one for each along the axis before
    it. An INT32 `x` holds eight INT4 in each element. The limits of the kernels before the 950's are not public.
    """
    is_float, shape = not is_integer(x.dtype), _restored_shape(x)
    checks.require_supported(call, _RESTORED_CODES, x)
    checks.require_supported(call, _RESTORED, y)
    checks.require_one_dtype(call, FLOAT_ALONE if is_float else _RESTORING, scale, *present(offset))
    require_named_dtype(y, "dstType", number)
    if is_root and is_float:
        raise invalid(f"sqrtMode is true, which an x of {log_name(x.dtype)} does not take")
    checks.require_shape(y, shape)
    if x.dtype is DType.INT4:
        require_codes_shape(x, y)
    require_axes(y, call.chip.is_950)
    if offset:
        checks.require_shape(offset, scale.shape)
    if not call.chip.is_950:
        checks.require_shape(scale, shape[-1:] if shape and scale.shape != (1,) else (1,))
    elif scale.is_empty or (x.dtype is DType.INT32 and x.rank and not _fits_a_side(scale, shape)):
        raise invalid(f"scale has shape {list(scale.shape)}, which does not fit a result of shape {list(shape)}")
    if x.is_empty:
        return
    if x.dtype is DType.INT4 and not x.spec.is_contiguous and not x.spec.unpacked:
        raise invalid("x is DT_INT4, and so must be contiguous")
    axis = _restoring_axis(scale, shape)
    (made,) = launch(call, "AscendAntiQuantV2", (x, scale, offset), (y.dtype, shape))
    values, factors = unpacked(call.view(x)), _along(call.read(scale), axis, y.rank)
    values = values + _along(call.read(offset), axis, y.rank) if offset else values
    copy_out(call, y, values * (factors * factors if is_root else factors), made)


def _fits_a_side(scale: Operand, shape: Shape) -> bool:
    return bool(scale.rank) and scale.shape[-1] in (1, *shape[-2 if scale.rank == 1 else -1 :])


def _restoring_axis(scale: Operand, shape: Shape) -> int:
    """A vector that fits both of the last two axes runs along the last."""
    if scale.shape in ((), (1,)):
        return -1
    axis = -2 if (scale.shape[-2] != 1 if scale.rank > 1 else scale.size != shape[-1]) else -1
    fault = f"scale has shape {list(scale.shape)}, which does not run along one of the last two axes of {list(shape)}"
    if not (
        _fits_a_side(scale, shape) if scale.rank == 1 else scale.rank == len(shape) and scale.size == scale.shape[axis]
    ):
        raise kernel_refused(fault)
    if scale.size not in (1, shape[axis]):
        raise undefined(fault)
    return axis


_GROUPED, _GROUPED_CODES = ByChip("", from_a2="FLOAT FLOAT16 BF16"), ByChip("INT8 INT4 INT32")


@operator(
    "GroupQuant(Tensor x, Tensor scale, Tensor groupIndex, Tensor? offsetOptional, int32_t dstType = 2, out Tensor y)",
    "nn/group_quant",
    {"x scale offsetOptional": _GROUPED, "groupIndex": INDICES, "y": _GROUPED_CODES},
    results=lambda x, scale, groups, offset, number: [codes_like(x, number)],
    step=None,
)
def group_quant(
    call: Composer, x: Operand, scale: Operand, groups: Operand, offset: Operand | None, number: int, y: Operand
) -> None:
    """`x * scale + offsetOptional`, rounded and clamped, with a row of `scale` for each group of rows.

    Ties go to even. A group ends at its `groupIndex`. There is one offset. An INT32 `y` holds eight INT4 in each
    element.
    """
    checks.require_supported(call, _GROUPED, x)
    checks.require_one_dtype(call, _GROUPED, scale, *present(offset))
    checks.require_supported(call, INDICES, groups)
    checks.require_supported(call, _GROUPED_CODES, y)
    require_named_dtype(y, "dstType", number)
    if offset and offset.size > 1:
        raise invalid(f"offsetOptional has shape {list(offset.shape)}, but must be one number")
    for each, rank in ((x, 2), (groups, 1)):
        checks.require_rank(each, rank)
    checks.require_shape(scale, (groups.size, x.shape[1]))
    require_codes_shape(y, x)
    if x.is_empty:
        return
    if groups.is_empty or (offset and offset.shape not in ((), (1,))):
        raise kernel_refused("there must be at least one group, and an offset must have the shape [] or [1]")
    dtype = element_dtype(y.dtype)
    (made,) = launch(call, "GroupQuant", (x, scale, groups, offset), (dtype, x.shape))
    values = call.read(x) * by_group(call.view(scale), call.read(groups), x)
    copy_out(call, y, quantised(values + call.read(offset) if offset else values, dtype), made)


_SUMS, _BIASES = ByChip("", from_a2="INT32"), ByChip("FLOAT FLOAT16 BF16 INT32")
_MOST_ROWS = 25000


@operator(
    "DequantBias(Tensor x, Tensor weightScale, Tensor? activateScaleOptional, Tensor? biasOptional, "
    "int64_t outputDtype = 1, out const Tensor out)",
    "nn/dequant_bias",
    {
        "x": _SUMS,
        "weightScale": _RESTORING,
        "activateScaleOptional": FLOAT_ALONE,
        "biasOptional": _BIASES,
        "out": _RESTORED,
    },
    results=lambda x, by_column, by_row, bias, number: [(DType(number), x.shape)],
    step=Step("DequantBias", Core.AICORE),
)
def dequant_bias(
    call: Composer,
    x: Operand,
    by_column: Operand,
    by_row: Operand | None,
    bias: Operand | None,
    number: int,
    out: Operand,
) -> None:
    """A matrix of sums, times a `weightScale` for each column and an `activateScaleOptional` for each row.

    An INT32 bias is added before the scales, and any other after them. A FLOAT `weightScale` gives FLOAT16, and a BF16
    one BF16. The A2 and the A3 take at most 25,000 rows.
    """
    checks.require_kernel(call, _SUMS, "an A2 or a later chip")
    for takes, each in ((_SUMS, x), (_RESTORING, by_column), (FLOAT_ALONE, by_row), (_BIASES, bias)):
        checks.require_supported(call, takes, *present(each))
    checks.require_supported(call, ByChip("FLOAT16" if by_column.dtype is DType.FLOAT else "BF16"), out)
    if out.is_empty:
        return
    by_row, bias = (each if each and not each.is_empty else None for each in (by_row, bias))
    with unchecked() if call.chip.is_950 else checks.during_tiling():
        checks.require_rank(x, 2)
        for each, shape in ((by_column, x.shape[1:]), (by_row, x.shape[:1]), (bias, x.shape[1:]), (out, x.shape)):
            if each:
                checks.require_shape(each, shape)
        if number not in (DType.FLOAT16.value, DType.BF16.value):
            raise invalid(f"outputDtype is {number}, but must be 1 or 27")
        if x.shape[0] > _MOST_ROWS and not call.chip.is_950:
            raise invalid(f"x has {x.shape[0]} rows; {call.chip.name} takes at most {_MOST_ROWS}")
    sums, scales = call.read(x), call.read(by_column)
    row_scales = call.read(by_row).unsqueezed(1) if by_row else None
    call.write(out, dequantised(sums, out.dtype, scales, row_scales, call.read(bias) if bias else None))
