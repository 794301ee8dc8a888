"""The inverse hyperbolic functions, Erfinv, Logit and Sinc."""

import math
from collections.abc import Callable

from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import atan2, erf, erfc, exp, from_parts, log, log1p, maximum, sin, sqrt, where
from aclnn.ops import Composer, Interim, Operand, Step, checks, kernels, operator
from aclnn.ops.promotion import is_complex, is_floating, is_integral
from aclnn.ops.rules import FLOATS_FROM_A2
from aclnn.ops.terms import INTEGRAL, SHORT_FLOATS, ByChip, DType
from aclnn.ops.unary.complex_math import complex_sqrt
from aclnn.ops.unary.family import castable, plain_format_on_950, require_unchecked_shape, unary
from aclnn.ops.unary.job import INEXACT, REALS, Domain, Job, on_ai_core
from aclnn.ops.unary.real_math import with_sign_of

_LARGE = 1e9  # beside whose square 1 is lost, even in DOUBLE
_OF_INPUT = "(Tensor input, out Tensor out)"


def _promoting(names: str, *, lists_outputs: bool = True) -> Domain:
    return Domain(
        ByChip(f"{names} {INTEGRAL}", from_a2="BF16"),
        lambda dtype: DType.FLOAT if is_integral(dtype) else dtype,
        ByChip(f"{names} BF16") if lists_outputs else None,
        in_place=ByChip(names, from_a2="BF16"),
    )


def _run(job: Job, step: str, on_real: Callable[[Array], Array], on_complex: Callable[[Array], Array]) -> Array:
    formula = on_complex if is_complex(job.x.dtype) else on_real
    return job.run(Step(step, SHORT_FLOATS), formula, job.domain.gives(job.x.dtype))


def _asinh(x: Array) -> Array:
    size = abs(x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    return with_sign_of(x, where(size > _LARGE, log(size) + math.log(2), near))


def _acosh(x: Array) -> Array:
    return where(x > _LARGE, log(x) + math.log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def _atanh(x: Array) -> Array:
    return with_sign_of(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x))))


def _complex_asinh(z: Array) -> Array:
    """This and the next go by two square roots, as Kahan does, which puts the branch cuts where C has them."""
    a, b = complex_sqrt(from_parts(1 + z.imag, -z.real)), complex_sqrt(from_parts(1 - z.imag, z.real))
    return from_parts(_asinh(a.real * b.imag - b.real * a.imag), atan2(z.imag, a.real * b.real - a.imag * b.imag))


def _complex_acosh(z: Array) -> Array:
    a, b = (complex_sqrt(from_parts(z.real + shift, z.imag)) for shift in (-1, 1))
    return from_parts(_asinh(a.real * b.real + a.imag * b.imag), 2 * atan2(a.imag, b.real))


def _complex_atanh(z: Array) -> Array:
    x, y = abs(z.real), z.imag
    real = 0.25 * log1p(4 * (x / ((1 - x) * (1 - x) + y * y)))
    return from_parts(with_sign_of(z.real, real), 0.5 * atan2(y, 0.5 * ((1 - x) * (1 + x) - y * y)))


_HYPERBOLIC = _promoting(INEXACT)


@unary("Acosh", "math/acosh", _HYPERBOLIC, castable, plain_format_on_950)
def acosh(job: Job) -> Array:
    """The inverse hyperbolic cosine of each element."""
    return _run(job, "Acosh", _acosh, _complex_acosh)


@unary(f"Asinh{_OF_INPUT}", "math/asinh", _HYPERBOLIC, plain_format_on_950, ref="Tensor inputRef")
def asinh(job: Job) -> Array:
    """The inverse hyperbolic sine of each element."""
    return _run(job, "Asinh", _asinh, _complex_asinh)


@unary(f"Atanh{_OF_INPUT}", "math/atanh", _HYPERBOLIC, ref="Tensor inputRef")
def atanh(job: Job) -> Array:
    """The inverse hyperbolic tangent of each element."""
    return _run(job, "Atanh", _atanh, _complex_atanh)


def _erfinv(x: Array) -> Array:
    """Winitzki's estimate, good to 0.002, and two of Halley's steps."""
    size, shape = abs(x), 0.147
    depth = -(log1p(-size) + log1p(size))
    middle = 2 / (math.pi * shape) - 0.5 * depth
    y = sqrt(maximum(depth, 0) / shape / (sqrt(middle * middle + depth / shape) + middle))
    for _ in range(2):
        newton = where(size < 0.5, erf(y) - size, (1 - size) - erfc(y)) * exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - newton / (1 + y * newton)
    return with_sign_of(x, where(size.equals(1), math.inf, y))


@unary("Erfinv", "nn/erfinv", _promoting("FLOAT FLOAT16", lists_outputs=False), castable, ref="const Tensor selfRef")
def erfinv(job: Job) -> Array:
    """The inverse error function of each element."""
    return job.run("Erfinv", _erfinv, job.domain.gives(job.x.dtype))


@unary(
    "Sinc(unchecked Tensor self, out unchecked Tensor out)",
    "math/sinc",
    _promoting(REALS),
    ref="unchecked Tensor selfRef",
)
def sinc(job: Job) -> Array:
    """`sin(pi * x) / (pi * x)` of each element, and 1 for 0.

    Before the 950, the angle and its sine are each rounded to the dtype.
    """
    call, dtype = job.call, job.domain.gives(job.x.dtype)
    if call.chip.is_950 and is_floating(job.x.dtype) and dtype is not DType.DOUBLE:
        return job.run("Sinc", lambda x: where(x.equals(0), 1, sin(x * math.pi) / (x * math.pi)))

    def step(kernel: Step, result: Array, *reads: Array | Interim) -> Array:
        return call.step(kernel, result, dtype, reads=reads).to(computed_in(dtype))

    x = call.read(job.x, dtype)
    is_zero = call.record(kernels.EQUAL, x, call.record(kernels.ZEROS_LIKE, x), dtype=DType.BOOL)
    ones = call.record(kernels.ONES_LIKE, x)
    nonzero = call.record(kernels.SELECT, ones, is_zero, x)
    angle = step(kernels.MUL, x * full((), math.pi, dtype).to(x.dtype), nonzero)
    sine = step(kernels.SIN, sin(angle), angle)
    ratio = step(kernels.REAL_DIV, sine / angle, sine, angle)
    return call.step(kernels.SELECT, where(x.equals(0), 1, ratio).to(dtype), reads=(is_zero, ones, ratio))


def _check_generated(call: Composer, x: Operand, *others: Operand) -> None:
    checks.require_kernel(call, FLOATS_FROM_A2, "an A2, an A3 or a 950")
    checks.require_one_dtype(call, FLOATS_FROM_A2, x, *others)
    require_unchecked_shape(x.shape, *others)


@operator(
    "Logit(Tensor input, double eps = -1, out const Tensor out)", "nn/logit", FLOATS_FROM_A2, step=on_ai_core("Logit")
)
def logit(call: Composer, x: Operand, epsilon: float, out: Operand) -> None:
    """`log(x / (1 - x))` of each element, after clamping it between `eps` and `1 - eps` unless `eps` is negative."""
    _check_generated(call, x, out)
    if not x.is_empty:
        chance = call.read(x)
        if epsilon >= 0:
            chance = where(chance < epsilon, epsilon, where(chance > 1 - epsilon, 1 - epsilon, chance))
        call.write(out, log(chance / (1 - chance)))


@operator(
    "LogitGrad(Tensor x, Tensor dy, double eps = -1, out const Tensor out)",
    "nn/logit_grad",
    FLOATS_FROM_A2,
    step=on_ai_core("LogitGrad"),
)
def logit_grad(call: Composer, x: Operand, grad: Operand, epsilon: float, out: Operand) -> None:
    """The gradient of Logit."""
    _check_generated(call, x, grad, out)
    if not x.is_empty:
        chance, (lowest, outside) = call.read(x), (epsilon, 0) if epsilon >= 0 else (0, math.nan)
        is_inside = (chance >= lowest) & (chance <= 1 - lowest)
        call.write(out, where(is_inside, call.read(grad) / (chance * (1 - chance)), outside))
