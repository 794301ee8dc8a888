"""Roots, exponentials, logarithms, and the trigonometric, hyperbolic and error functions. They take integers too."""

from collections.abc import Callable
from functools import partial

from aclnn.ir import formulas as f
from aclnn.ops import Core, Step, kernels
from aclnn.ops.promotion import floated, is_complex, is_integral
from aclnn.ops.terms import INTEGRAL, SHORT_FLOATS, ByChip, DType
from aclnn.ops.unary import complex_math as c
from aclnn.ops.unary import real_math as r
from aclnn.ops.unary.family import (
    Kernel,
    Rule,
    castable,
    plain_format,
    plain_format_on_950,
    same_dtype,
    same_format,
    unary,
)
from aclnn.ops.unary.job import FLOATS, INEXACT, REALS, Domain, Formula, Job


def _promoting(names: str, integers: str = INTEGRAL) -> Domain:
    takes = ByChip(f"{names} {integers}", from_a2="BF16")
    return Domain(takes, floated, in_place=ByChip(names, from_a2="BF16"))


def _listing(names: str, more_outs: str = "") -> Domain:
    """The output may have any of these dtypes, whatever the input's."""
    return _promoting(names)._replace(outs=ByChip(f"{names} {more_outs}", from_a2="BF16"))


# Each names the target of the Cast before a kernel, or None where there is no such step.
def _integers_to_float(job: Job) -> DType | None:
    return DType.FLOAT if is_integral(job.x.dtype) else None


def _all_promoted(job: Job) -> DType:
    return floated(job.x.dtype)


def _integers_to_output(job: Job) -> DType:
    return job.out.dtype if is_integral(job.x.dtype) else job.x.dtype


def _bf16_too(job: Job) -> DType | None:
    return DType.FLOAT if job.x.dtype is DType.BF16 else _integers_to_float(job)


def _for_sqrt(job: Job) -> DType | None:
    return DType.DOUBLE if job.x.dtype is DType.INT64 else _integers_to_float(job)


def _for_asin(job: Job) -> DType | None:
    return _integers_to_float(job) if job.call.chip.is_950 else _bf16_too(job)


def _either(on_real: Formula, on_complex: Formula) -> Formula:
    return lambda x: on_complex(x) if is_complex(x.dtype) else on_real(x)


def _kernel(step: str | Step, formula: Formula, cast: Callable[[Job], DType | None] = _integers_to_float) -> Kernel:
    """A bare name stands for a kernel that leaves DOUBLE and complex numbers to the AI CPU."""
    step = Step(step, SHORT_FLOATS) if isinstance(step, str) else step
    return lambda job: job.run(step, formula, cast(job))


def _log(formula: Formula, on_complex: Formula) -> Kernel:
    """This kernel reads integers itself."""
    return _kernel(kernels.LOG, lambda x: _either(formula, on_complex)(x.to(floated(x.dtype))), lambda job: None)


def _function(name: str, what: str, domain: Domain, kernel: Kernel, *rules: Rule) -> None:
    params, ref = _PROTOTYPES.get(name, ("", "Tensor selfRef"))
    source = f"{'nn' if name == 'Sigmoid' else 'math'}/{name.lower()}"
    unary(name + params, source, domain, *rules, ref=ref)(kernel, f"{what} of each element.")


_PROTOTYPES = {
    **dict.fromkeys(("Reciprocal", "Tan", "Erfc"), ("", "const Tensor selfRef")),
    **dict.fromkeys(("Cos", "Acos", "Atan"), ("(Tensor input, out Tensor out)", "Tensor inputRef")),
    "Log2": ("(Tensor self, out const Tensor out)", "const Tensor selfRef"),
    "Sqrt": ("", "Tensor self"),
}
SIGMOID = Step("Sigmoid", ByChip(f"{FLOATS} BF16"))
_SQRT = _kernel("Sqrt", _either(f.sqrt, c.complex_sqrt), _for_sqrt)
_RSQRT = _kernel(kernels.RSQRT, lambda x: 1 / _either(f.sqrt, c.complex_sqrt)(x), _integers_to_output)
_SINH = _kernel("Sinh", _either(r.sinh, c.complex_sinh), _integers_to_output)
_COSH = _kernel("Cosh", _either(r.cosh, c.complex_cosh))
_SIGMOID = _kernel(SIGMOID, _either(r.sigmoid, c.complex_sigmoid), _integers_to_output)
_EXP = _kernel(kernels.EXP, _either(f.exp, c.complex_exp))
_SIN = _kernel(kernels.SIN, _either(f.sin, c.complex_sin), _all_promoted)
_TANH = _kernel(Step("Tanh", Core.AICORE, keeps_format=True), f.tanh)
_LOG2, _LOG10 = (_log(partial(r.logarithm, base=n), partial(c.complex_logarithm, base=n)) for n in (2, 10))
_ANY, _FEW = _promoting(INEXACT), "INT64 BOOL"
_LISTED, _LISTED_OR_BF16 = _listing(INEXACT), _listing(INEXACT, "BF16")

_function("Reciprocal", "The reciprocal", _LISTED, _kernel("Reciprocal", lambda x: 1 / x), same_format)
_function("Sqrt", "The square root", _ANY._replace(passes=ByChip("", on_310b="BF16", on_310p="BF16")), _SQRT, castable)
_function("Rsqrt", "One over the square root", _LISTED_OR_BF16, _RSQRT)

_function("Exp", "The exponential", _promoting(INEXACT, _FEW), _EXP, castable)
_function("Expm1", "`exp(x) - 1`, accurate near zero,", _promoting(FLOATS, _FEW), _kernel("Expm1", f.expm1), castable)
_function("Exp2", "Two to the power", _promoting(REALS), _kernel(kernels.POW, lambda x: 2**x, _bf16_too), castable)
_function("Sigmoid", "`1 / (1 + exp(-x))`", _LISTED_OR_BF16, _SIGMOID)

_function("Log", "The natural logarithm", _LISTED, _log(f.log, c.complex_log), castable)
_function("Log2", "The base-2 logarithm", _LISTED, _LOG2, castable)
_function("Log10", "The base-10 logarithm", _ANY._replace(passes=ByChip("BF16")), _LOG10, same_dtype)
_function("Log1p", "`log(1 + x)`, accurate near zero,", _listing(REALS), _kernel("Log1p", f.log1p, _integers_to_output))

_function("Sin", "The sine", _LISTED_OR_BF16, _SIN)
_function("Cos", "The cosine", _LISTED, _kernel(kernels.COS, _either(f.cos, c.complex_cos)))
_function("Tan", "The tangent", _ANY, _kernel("Tan", _either(f.tan, c.complex_tan)), castable)
_function("Asin", "The arcsine", _listing(REALS), _kernel("Asin", r.asin, _for_asin))
_function("Acos", "The arccosine", _listing(REALS, "BF16"), _kernel("Acos", r.acos, _all_promoted))
_function("Atan", "The arctangent", _listing(REALS, "BF16"), _kernel("Atan", f.atan))

_function("Sinh", "The hyperbolic sine", _LISTED, _SINH)
_function("Cosh", "The hyperbolic cosine", _LISTED_OR_BF16, _COSH, plain_format_on_950)
_function("Tanh", "The hyperbolic tangent", _listing(FLOATS), _TANH, same_format, plain_format)

_function("Erf", "The error function", _promoting(REALS, _FEW), _kernel("Erf", f.erf), castable)
_function("Erfc", "`1 - erf(x)`, accurate for large `x`,", _promoting(REALS, _FEW), _kernel("Erfc", f.erfc), castable)
