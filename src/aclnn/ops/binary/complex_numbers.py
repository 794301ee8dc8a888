"""Complex numbers from two real tensors."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import cos, from_parts, sin
from aclnn.ops import Composer, Core, Operand, Step, checks, kernels, step_failed
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import Computation, elementwise
from aclnn.ops.terms import COMPLEX_PART, ByChip, DType

_COMPLEX = Step("Complex", ByChip("", from_a2="FLOAT FLOAT16"))
_WHOLE = {part: whole for whole, part in COMPLEX_PART.items()}


def one_plain_format_on_950(call: Composer, given: rules.Given) -> None:
    if call.chip.is_950:
        for x in given.inputs:
            checks.require_same_format(x, given.out)
        checks.require_plain_format(given.out)


@elementwise(
    "Complex(Tensor real, Tensor imag, out Tensor out)",
    "complex",
    {"real imag": ByChip("FLOAT FLOAT16 DOUBLE"), "out": ByChip("COMPLEX32 COMPLEX64 COMPLEX128")},
    gives=lambda real, imaginary: _WHOLE.get(real.dtype, DType.COMPLEX64),
    rules=(rules.UNLESS_EMPTY, *rules.USUAL, one_plain_format_on_950),
)
def from_real_and_imaginary(call: Composer, real: Operand, imaginary: Operand, out: Operand) -> Computation:
    """real + imag * i.

    The chips before A2 have no kernel for FLOAT16.
    """
    checks.require_same_dtype(imaginary, real.name, real.dtype)
    checks.require_same_dtype(out, "its parts", _WHOLE[real.dtype])
    if real.dtype is DType.FLOAT16 and call.chip.is_before_a2:
        raise step_failed(f"real is DT_FLOAT16, but {call.chip.name} has no kernel that gives DT_COMPLEX32")
    return Computation(_COMPLEX, lambda: from_parts(call.view(real), call.view(imaginary)), real.dtype, ())


def _from_polar(length: Array, angle: Array) -> Array:
    return from_parts(length * cos(angle), length * sin(angle))


@elementwise(
    "Polar(Tensor input, Tensor angle, out Tensor out)",
    "polar",
    {"input angle": ByChip("FLOAT"), "out": ByChip("COMPLEX64")},
    gives=lambda length, angle: DType.COMPLEX64,
    rules=(*rules.USUAL, one_plain_format_on_950),
)
def polar(call: Composer, length: Operand, angle: Operand, out: Operand) -> Computation:
    """input * (cos(angle) + sin(angle) * i)."""
    if call.chip.is_950:
        return Computation(Step("Polar", Core.AICORE), _from_polar, DType.FLOAT, (length, angle), casts=False)

    def in_five_steps(lengths: Array, angles: Array) -> Array:
        for ratio in [call.record(step, angles) for step in (kernels.SIN, kernels.COS)]:
            call.record(kernels.MUL, ratio, lengths, shape=out.shape)
        return _from_polar(lengths, angles)

    return Computation(_COMPLEX, in_five_steps, DType.FLOAT, (length, angle), casts=False)
