"""Quantising and at once restoring a tensor, with a mask of the elements that were in range."""

from aclnn.ir.array import full
from aclnn.ir.formulas import round_to_even
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, promotion, step_failed
from aclnn.ops.terms import ByChip, DType, Shape, log_name
from aclnn.ops.unary.real_math import clamp

_FLOATS, _ZERO_POINTS = ByChip("FLOAT FLOAT16"), ByChip("INT32 FLOAT FLOAT16")
_STEP = Step("FakeQuantAffineCachemask", Core.AICORE)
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
    call: Composer, x: Operand, scale: Operand, zero: Operand, spread: Shape, bounds: Shape, out: Operand, mask: Operand
) -> None:
    """`spread` is the shape in which `scale` and `zero` meet `x`."""
    if x.is_empty:
        return
    dtype = promotion.promote(x.dtype, scale.dtype)
    if call.chip.is_before_a2 or zero.dtype not in (DType.INT32, dtype):
        given = f"{log_name(dtype)} with a zeroPoint of {log_name(zero.dtype)}"
        raise step_failed(f"{call.chip.name} has no kernel for {given}")
    values, unit = call.read(x, dtype), call.read(scale, dtype).reshape(spread)
    units, offset = values * (1 / unit), call.read(zero).to(DType.FLOAT).reshape(spread)
    levels = round_to_even(units) + offset if zero.dtype is DType.INT32 else round_to_even(units + offset)
    low, high = bounds
    call.write(out, (clamp(levels, low, high) - offset) * unit, dtype)
    call.write(mask, (levels >= low) & (levels <= high))


@operator(
    f"FakeQuantPerTensorAffineCachemask({_INPUTS}, float fakeQuantEnabled, {_REST})",
    "nn/fake_quant_per_tensor_affine_cachemask",
    {"self scale": _FLOATS, "zeroPoint": ByChip("INT32")},
    results=_results,
    step=_STEP,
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
    if not enabled < 1:
        _write(call, x, scale, zero, (), (low, high), out, mask)
    elif not x.is_empty:
        values = call.view(x, promotion.promote(x.dtype, scale.dtype))
        call.write(mask, call.step(Step("Fill"), full(mask.shape, True, DType.BOOL)))
        call.write(out, values, values.dtype)


@operator(
    f"FakeQuantPerChannelAffineCachemask({_INPUTS}, int64_t axis, {_REST})",
    "nn/fake_quant_per_channel_affine_cachemask",
    {"self scale": _FLOATS, "zeroPoint": _ZERO_POINTS},
    results=_results,
    step=_STEP,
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
    axis = checks.real_axis_of("axis", axis, x)
    for each in (scale, zero):
        checks.require_shape(each, (x.shape[axis],))
    _write(call, x, scale, zero, scale.shape + (1,) * (x.rank - 1 - axis), (low, high), out, mask)
