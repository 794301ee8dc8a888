"""Complex numbers from two real tensors."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import cos, from_parts, sin
from aclnn.ops import Composer, Operand, Step, checks
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import Computation, elementwise
from aclnn.ops.terms import COMPLEX_PART, ByChip, DType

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
    """real + imag * i."""
    checks.require_same_dtype(imaginary, real.name, real.dtype)
    checks.require_same_dtype(out, "its parts", _WHOLE[real.dtype])
    return Computation(Step("Complex"), lambda: from_parts(call.view(real), call.view(imaginary)), real.dtype, ())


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
    step = Step("Polar" if call.chip.is_950 else "Complex")
    return Computation(step, _from_polar, DType.FLOAT, (length, angle), casts=False)
