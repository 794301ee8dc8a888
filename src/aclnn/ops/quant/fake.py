"""Quantising and at once restoring a tensor, with a mask of the elements that were in range."""

from aclnn.ir.array import full
from aclnn.ir.formulas import round_to_even
from aclnn.level0.composer import Value
from aclnn.level0.moves import swapped
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    promotion,
    undefined,
)
from aclnn.ops.terms import ByChip, DType, Shape, log_name
from aclnn.ops.unary.real_math import clamp

_FLOATS, _ZERO_POINTS = ByChip("FLOAT FLOAT16"), ByChip("INT32 FLOAT FLOAT16")
_STEP = Step("FakeQuantAffineCachemask", Core.AICORE, keeps_format=True)
_INPUTS = "unchecked Tensor self, unchecked Tensor scale, unchecked Tensor zeroPoint"
_REST = "int64_t quantMin, int64_t quantMax, out unchecked Tensor out, out unchecked Tensor mask"


def _results(x: Operand, *_: object) -> Results:
    return [(x.dtype, x.shape), (DType.BOOL, x.shape)]


def _check(call: Composer, x: Operand, scale: Operand, low: int, high: int, out: Operand, mask: Operand) -> None:
    checks.require_supported(call, _FLOATS, x, scale)
    if promotion.is_complex(out.dtype):
        raise invalid(f"out is {log_name(out.dtype)}, but must not be complex")
    checks.require_supported(call, ByChip("BOOL"), mask)
    for each in (out, mask):
        checks.require_shape(each, x.shape)
    if low > high:
        raise invalid(f"quantMin is {low}, but must not exceed quantMax, which is {high}")


def _write(
    call: Composer,
    x: Operand,
    scale: Operand,
    zero: Operand,
    axis: int | None,
    bounds: Shape,
    out: Operand,
    mask: Operand,
) -> None:
    """Without an `axis`, there is one scale, which a card repeats for the first axis."""
    dtype = promotion.promote(x.dtype, scale.dtype)
    values, unit, offset = call.read(x, dtype), call.read(scale, dtype), call.read(zero)
    inputs: list[Value] = [values, unit, offset]
    is_transposed = bool(axis) and not call.chip.is_950  # the kernel has the channels first
    if axis is None:
        inputs[1:] = [call.record_move("BroadcastTo", each, x.shape[:1]) for each in (unit, offset)]
    elif is_transposed:
        inputs[0] = swapped(call, values, 0, axis)
    if call.chip.is_before_a2 or zero.dtype not in (DType.INT32, dtype):
        given = f"{log_name(dtype)} with a zeroPoint of {log_name(zero.dtype)}"
        raise kernel_refused(f"{call.chip.name} has no kernel for {given}")
    made = [call.record(_STEP, *inputs, shape=inputs[0].shape), call.record_result(DType.BOOL, inputs[0].shape)]
    made = [swapped(call, each, 0, axis) if axis and is_transposed else each for each in made]
    spread = () if axis is None else scale.shape + (1,) * (x.rank - 1 - axis % x.rank)
    unit, offset = unit.reshape(spread), offset.to(DType.FLOAT).reshape(spread)
    units = values * (1 / unit)
    levels = round_to_even(units) + offset if zero.dtype is DType.INT32 else round_to_even(units + offset)
    low, high = bounds
    call.write(out, (clamp(levels, low, high) - offset) * unit, dtype, made=made[0])
    call.write(mask, (levels >= low) & (levels <= high), made=made[1])


@operator(
    f"FakeQuantPerTensorAffineCachemask({_INPUTS}, float fakeQuantEnabled = 1, {_REST})",
    "nn/fake_quant_per_tensor_affine_cachemask",
    {"self scale": _FLOATS, "zeroPoint": ByChip("INT32")},
    results=_results,
    step=None,
)
def per_tensor(
    call: Composer,
    x: Operand,
    scale: Operand,
    zero: Operand,
    enabled: float,
    low: int,
    high: int,
    out: Operand,
    mask: Operand,
) -> None:
    """Rounds `self / scale + zeroPoint` to an integer from `quantMin` to `quantMax`, and scales it back.

    `mask` tells where it was in that range already. With `fakeQuantEnabled` below 1, `out` is `self` and `mask` is all
    true. Chips before A2 have no kernel for anything else.
    """
    _check(call, x, scale, low, high, out, mask)
    checks.require_supported(call, ByChip("INT32"), zero)
    for each in (scale, zero):
        if each.size != 1:
            raise invalid(f"{each.name} has shape {list(each.shape)}, but must have one element")
    if x.is_empty:
        return
    if not enabled < 1:
        if not x.rank:
            raise undefined("self has no axes, but its first size is read")
        return _write(call, x, scale, zero, None, (low, high), out, mask)
    dtype = promotion.promote(x.dtype, scale.dtype)
    values, *_ = call.view(x, dtype), call.view(scale, dtype), call.view(zero)
    truths = call.step(kernels.FILL, full(mask.shape, True, DType.BOOL), reads=[])
    call.write(out, values, dtype, made=call.record_cast(values, dtype))
    return call.write(mask, truths)


@operator(
    f"FakeQuantPerChannelAffineCachemask({_INPUTS}, int64_t axis, {_REST})",
    "nn/fake_quant_per_channel_affine_cachemask",
    {"self scale": _FLOATS, "zeroPoint": _ZERO_POINTS},
    results=_results,
    step=None,
)
def per_channel(
    call: Composer,
    x: Operand,
    scale: Operand,
    zero: Operand,
    axis: int,
    low: int,
    high: int,
    out: Operand,
    mask: Operand,
) -> None:
    """As `aclnnFakeQuantPerTensorAffineCachemask`, with a scale and a zero point for each place along `axis`.

    A floating `zeroPoint` has the common dtype of `self` and `scale`, and is added before the rounding. Chips before A2
    have no kernel.
    """
    _check(call, x, scale, low, high, out, mask)
    checks.require_supported(call, _ZERO_POINTS, zero)
    checks.real_axis_of("axis", axis, x)
    for each in (scale, zero):
        checks.require_shape(each, (x.shape[axis],))
    if not x.is_empty:
        _write(call, x, scale, zero, axis, (low, high), out, mask)
