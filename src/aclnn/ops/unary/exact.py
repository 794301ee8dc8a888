"""Signs, roundings and logic: the unary operators that approximate nothing."""

import math
from operator import invert, neg

from aclnn.ir import formulas
from aclnn.ir.array import Array, full
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import Composer, Operand, Step, checks, kernels, operator, require_copyable, unsupported
from aclnn.ops.promotion import is_complex, is_floating
from aclnn.ops.terms import (
    COMPLEX_PART,
    INTEGERS,
    INTEGRAL,
    SHORT_FLOATS,
    WIDE_UNSIGNED,
    ByChip,
    DType,
    Family,
    log_name,
)
from aclnn.ops.unary.complex_math import complex_abs, complex_sign
from aclnn.ops.unary.family import any_rank, castable, plain_format, same_dtype, same_format, unary
from aclnn.ops.unary.job import FLOATS, INEXACT, REALS, Domain, Job, with_bf16

_ABS = ByChip(f"{REALS} {INTEGRAL}", from_a2="BF16 COMPLEX64", on_950="COMPLEX32")
_SIGN = with_bf16(f"{INEXACT} INT32 INT64 BOOL")
ROUNDED = with_bf16(f"{REALS} INT32 INT64")._replace(passes=ByChip("", on_310b="BF16", on_310p="BF16"))
_TRUTHS = ByChip(f"{REALS} BF16 {INTEGRAL}")
_FINITE = Domain(ByChip(f"{REALS} {INTEGRAL}", from_a2="BF16"), lambda dtype: DType.BOOL)
_BITS = Domain(ByChip(INTEGRAL, on_950=WIDE_UNSIGNED))
_FRAC = "Frac(Tensor input, out Tensor out)"
_BITWISE_NOT = "BitwiseNot(unchecked Tensor self, out unchecked Tensor out)"

_NEG = Step("Neg", ByChip(f"{FLOATS} BF16 INT8 INT32", from_a2="INT64"))
_SIGN_STEP = Step("Sign", ByChip(f"{FLOATS} BF16 INT32", on_950="INT64"))
_FLOOR, _CEIL = Step("Floor", SHORT_FLOATS), Step("Ceil", SHORT_FLOATS)
_IS_FINITE = Step("IsFinite", ByChip("", from_a2=f"{FLOATS} BF16", on_310p=FLOATS))
_INVERT = Step("Invert", ByChip("INT16 UINT16", on_950=f"{INTEGERS} {WIDE_UNSIGNED}"))


@unary("Abs", "math/abs", Domain(_ABS, lambda t: COMPLEX_PART.get(t, t)), same_dtype, same_format, plain_format, ref="")
def absolute(job: Job) -> Array:
    """The absolute value of each element, which for a complex number is real."""
    if is_complex(job.x.dtype):
        return job.run(kernels.ABS if job.call.chip.is_950 else "ComplexAbs", complex_abs)
    return job.call.view(job.x) if job.x.dtype in (DType.UINT8, DType.BOOL) else job.run(kernels.ABS, abs, exact=True)


@unary("Neg", "math/neg", with_bf16(f"{INEXACT} INT8 INT32 INT64"), castable)
def negate(job: Job) -> Array:
    """Negates each element."""
    return job.run(_NEG, neg, exact=True)


@operator("Sign(Tensor self, out Tensor result)", "math/sign", {"self": _SIGN.takes}, step=_SIGN_STEP)
def sign(call: Composer, x: Operand, out: Operand) -> None:
    """The sign of each element: -1, 0 or 1.

    NaN gives 0. A complex number is divided by its modulus. The 310B and 310P hand unlisted dtypes other than BF16 to
    the AI CPU unchecked, which is not implemented here.
    """
    is_listed = x.dtype in _SIGN.takes[call.chip]
    if call.chip.family not in (Family.ASCEND310B, Family.ASCEND310P):
        checks.require_supported(call, _SIGN.takes, x)
    if is_listed and x.dtype is not DType.BF16:
        checks.require_same_dtype(out, x.name, x.dtype)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    require_copyable(Array(x.node), out)
    if not is_listed and x.dtype is not DType.BF16:
        call.write(out, call.view(x))  # the copies before and after the kernel may still refuse
        raise unsupported(f"Sign of {log_name(x.dtype)} on the AI CPU")
    formula = complex_sign if is_complex(x.dtype) else lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype)
    cast_to = DType.INT32 if x.dtype is DType.BOOL else None
    call.write(out, Job(call, _SIGN, x, out, {}).run(_SIGN_STEP, formula, cast_to), cast_to)


@unary("Floor", "math/floor", with_bf16(f"{REALS} {INTEGERS} {WIDE_UNSIGNED}"), same_dtype, plain_format)
def floor(job: Job) -> Array:
    """Rounds each element down to a whole number."""
    return job.run(_FLOOR, formulas.floor, exact=True) if is_floating(job.x.dtype) else job.call.view(job.x)


@unary("Ceil", "math/ceil", with_bf16(REALS), same_dtype)
def ceil(job: Job) -> Array:
    """Rounds each element up to a whole number."""
    return job.run(_CEIL, formulas.ceil, exact=True)


@unary("Round", "math/round", ROUNDED, same_dtype, plain_format, ref="const Tensor selfRef")
def round_to_even(job: Job) -> Array:
    """Rounds each element to the nearest whole number, and ties to the even one."""
    return job.run(kernels.ROUND, lambda x: formulas.round_to_even(x) if is_floating(x.dtype) else x, exact=True)


@unary("Trunc", "math/trunc", Domain(ByChip(FLOATS, from_a2="BF16", on_950="INT8 UINT8 INT32")), same_dtype)
def trunc(job: Job) -> Array:
    """Rounds each element towards zero."""
    return job.run(kernels.TRUNC, lambda x: formulas.trunc(x) if is_floating(x.dtype) else x, exact=True)


@unary(_FRAC, "math/frac", with_bf16(f"{FLOATS} {INTEGERS}"), same_dtype, ref="Tensor inputRef")
def frac(job: Job) -> Array:
    """The fractional part of each element, with the element's sign."""
    if not is_floating(job.x.dtype):
        return job.run(kernels.ZEROS_LIKE, lambda x: full(x.shape, 0, x.dtype))
    whole = trunc(job)
    return job.run(kernels.SUB, lambda x: x - whole.to(x.dtype))


@unary("IsFinite", "math/isfinite", _FINITE, same_dtype, ref="")
def is_finite(job: Job) -> Array:
    """Whether each element is neither infinite nor NaN."""
    if is_floating(job.x.dtype):
        return job.run(_IS_FINITE, lambda x: abs(x) < math.inf)
    return job.call.step(kernels.FILL, full(job.x.shape, True, DType.BOOL))


def _eight_axes_if_strided(job: Job) -> None:
    if not (needs_no_copy(job.x.spec) and needs_no_copy(job.out.spec)):
        checks.require_rank_at_most(job.call, checks.MOST_AXES, job.x)


@unary("LogicalNot", "math/logical_not", Domain(_TRUTHS, _FINITE.gives, _TRUTHS), any_rank, _eight_axes_if_strided)
def logical_not(job: Job) -> Array:
    """Whether each element is zero."""
    return job.run(kernels.LOGICAL_NOT, invert, DType.BOOL)


@unary(_BITWISE_NOT, "math/bitwise_not", _BITS, same_dtype, plain_format, ref="")
def bitwise_not(job: Job) -> Array:
    """Flips every bit of each integer, or negates each boolean."""
    return job.run(kernels.LOGICAL_NOT if job.x.dtype is DType.BOOL else _INVERT, invert)
