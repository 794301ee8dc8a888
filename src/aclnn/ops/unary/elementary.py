"""Roots, exponentials, logarithms, and the trigonometric, hyperbolic and error functions."""

from functools import partial

from aclnn.core.dtype_groups import INTEGRAL
from aclnn.core.dtypes import DType
from aclnn.ir.formulas import atan, cos, erf, erfc, exp, expm1, log, log1p, sin, sqrt, tan, tanh
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.unary.complex_math import (
    complex_cos,
    complex_cosh,
    complex_exp,
    complex_log,
    complex_logarithm,
    complex_sin,
    complex_sinh,
    complex_sqrt,
    complex_tan,
)
from aclnn.ops.unary.family import FLOATS, INEXACT, REALS, Rule, unary
from aclnn.ops.unary.real_math import acos, asin, cosh, logarithm, sinh

_function = partial(unary, promoted=INTEGRAL)
_function_of_input = partial(_function, tensors=("const input", "out"), ref="inputRef")
_function_with_few_integers = partial(unary, promoted="INT64 BOOL")


def _require_plain_format_on_950(call: Composer, x: Operand, out: Operand) -> tuple[()]:
    if call.chip.is_950:
        checks.require_plain_format(x, out)
    return ()


_function(
    "Reciprocal",
    lambda x: 1 / x,
    INEXACT,
    Rule.LISTED | Rule.SAME_FORMAT,
    "One over each element.",
    ref="const selfRef",
)
_function(
    "Sqrt",
    sqrt,
    INEXACT,
    Rule.CASTABLE,
    "The square root of each element.",
    on_complex=complex_sqrt,
    read_as={DType.INT64: DType.DOUBLE},
    ref="self",
)
_function(
    "Rsqrt",
    lambda x: 1 / sqrt(x),
    INEXACT,
    Rule.LISTED | Rule.PROMOTES_TO_OUTPUT,
    "One over the square root of each element.",
    on_complex=lambda z: 1 / complex_sqrt(z),
)

_function_with_few_integers(
    "Exp", exp, INEXACT, Rule.CASTABLE, "The exponential of each element.", on_complex=complex_exp
)
_function_with_few_integers("Expm1", expm1, FLOATS, Rule.CASTABLE, "`exp(x) - 1` of each element, accurate near zero.")
_function("Exp2", lambda x: 2**x, REALS, Rule.CASTABLE, "Two to the power of each element.")

_function(
    "Log", log, INEXACT, Rule.LISTED | Rule.CASTABLE, "The natural logarithm of each element.", on_complex=complex_log
)
_function(
    "Log2",
    partial(logarithm, base=2),
    INEXACT,
    Rule.LISTED | Rule.CASTABLE,
    "The base-2 logarithm of each element.",
    on_complex=partial(complex_logarithm, base=2),
    tensors=("const self", "const out"),
    ref="const selfRef",
)
_function(
    "Log10",
    partial(logarithm, base=10),
    INEXACT,
    Rule.SAME_DTYPE,
    "The base-10 logarithm of each element.",
    on_complex=partial(complex_logarithm, base=10),
)
_function(
    "Log1p", log1p, REALS, Rule.LISTED | Rule.PROMOTES_TO_OUTPUT, "`log(1 + x)` of each element, accurate near zero."
)

_function("Sin", sin, INEXACT, Rule.LISTED, "The sine of each element.", on_complex=complex_sin)
_function_of_input("Cos", cos, INEXACT, Rule.LISTED, "The cosine of each element.", on_complex=complex_cos)
_function(
    "Tan", tan, INEXACT, Rule.CASTABLE, "The tangent of each element.", on_complex=complex_tan, ref="const selfRef"
)
_function("Asin", asin, REALS, Rule.LISTED, "The arcsine of each element.")
_function_of_input("Acos", acos, REALS, Rule.LISTED, "The arccosine of each element.")
_function_of_input("Atan", atan, REALS, Rule.LISTED, "The arctangent of each element.")

_function(
    "Sinh",
    sinh,
    INEXACT,
    Rule.LISTED | Rule.PROMOTES_TO_OUTPUT,
    "The hyperbolic sine of each element.",
    on_complex=complex_sinh,
)
_function(
    "Cosh",
    cosh,
    INEXACT,
    Rule.LISTED,
    "The hyperbolic cosine of each element.",
    on_complex=complex_cosh,
    prepare=_require_plain_format_on_950,
)
_function(
    "Tanh", tanh, FLOATS, Rule.LISTED | Rule.SAME_FORMAT | Rule.PLAIN_FORMAT, "The hyperbolic tangent of each element."
)

_function_with_few_integers("Erf", erf, REALS, Rule.CASTABLE, "The error function of each element.")
_function_with_few_integers(
    "Erfc", erfc, REALS, Rule.CASTABLE, "`1 - erf(x)` of each element, accurate for large ones.", ref="const selfRef"
)
