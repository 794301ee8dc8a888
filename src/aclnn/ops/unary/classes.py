"""What goes by an element's sign, infinities or digits."""

import math

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import atan2, is_nan, round_to_even, where
from aclnn.level0.layouts import is_writable
from aclnn.ops import Composer, Core, Operand, Step, checks, imply, kernels, operator
from aclnn.ops.declaration import DECLARED
from aclnn.ops.implied import Implied
from aclnn.ops.promotion import is_complex, is_floating
from aclnn.ops.terms import INTEGRAL, WIDE_UNSIGNED, ByChip, DType
from aclnn.ops.training import clear
from aclnn.ops.unary.exact import ROUNDED
from aclnn.ops.unary.family import plain_format, require_unchecked_shape, same_dtype, unary
from aclnn.ops.unary.job import REALS, Domain, Job
from aclnn.ops.unary.real_math import with_sign_of

_NUMBERS = f"FLOAT FLOAT16 {INTEGRAL}"
_INFINITE = Domain(ByChip("", from_a2=f"{_NUMBERS} BF16", on_310p=_NUMBERS), lambda dtype: DType.BOOL)
_UNBOUNDED = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")
_SIGNED = ByChip(f"{REALS} {INTEGRAL} {WIDE_UNSIGNED}", from_a2="BF16")
_ANGLED = ByChip("", from_a2=f"{_NUMBERS} COMPLEX64 BF16", on_910=f"{_NUMBERS} COMPLEX64")
_NAN_TO_NUM = "NanToNum(Tensor self, float nan = 0, float posinf, float neginf, out Tensor out)"


def _round(x: Array, decimals: int) -> Array:
    if not is_floating(x.dtype):
        return x if decimals >= 0 else _round(x.to(DType.DOUBLE), decimals)
    scale = 10.0 ** min(abs(decimals), 308)
    return round_to_even(x * scale) / scale if decimals >= 0 else round_to_even(x / scale) * scale


@unary(
    "RoundDecimals(Tensor self, int64_t decimals = 0, out Tensor out)", "math/round", ROUNDED, same_dtype, plain_format
)
def round_decimals(job: Job) -> Array:
    """Rounds each element to that many places after the point, or before it if `decimals` is negative.

    Ties go to the even digit.
    """
    return job.run(kernels.ROUND, _round, exact=True)


def _nan_to_num(x: Array, nan: float, highest: float, lowest: float) -> Array:
    return where(is_nan(x), nan, where(x.equals(math.inf), highest, where(x.equals(-math.inf), lowest, x)))


@unary(_NAN_TO_NUM, "math/nan_to_num", Domain(ByChip("", from_a2=f"{_NUMBERS} BF16")), same_dtype)
def nan_to_num(job: Job) -> Array:
    """Replaces NaN and the two infinities by the numbers given."""
    return job.run("NanToNum", _nan_to_num, exact=True) if is_floating(job.x.dtype) else job.call.view(job.x)


def _largest(dtype: DType) -> float:
    return dtype.format.largest if dtype.format else 0


imply(
    DECLARED["NanToNum"],
    posinf=Implied("the largest finite value of the dtype", lambda given: _largest(given.x.dtype)),
    neginf=Implied("the lowest", lambda given: -_largest(given.x.dtype)),
)


def _none(job: Job) -> Array:
    """A card makes the input contiguous, though nothing reads it."""
    job.call.make_contiguous(job.x)
    return job.call.step(kernels.FILL, full(job.x.shape, 0, job.out.dtype))


@unary("IsPosInf", "math/isposinf", _INFINITE, same_dtype, ref="")
def is_positive_infinity(job: Job) -> Array:
    """Whether each element is plus infinity."""
    return job.run("IsPosInf", lambda x: x.equals(math.inf)) if is_floating(job.x.dtype) else _none(job)


@unary("IsNegInf", "math/isneginf", _INFINITE, same_dtype, ref="")
def is_negative_infinity(job: Job) -> Array:
    """Whether each element is minus infinity."""
    return job.run("IsNegInf", lambda x: x.equals(-math.inf)) if is_floating(job.x.dtype) else _none(job)


def _none_if_writable(job: Job) -> Array | None:
    """CANN ignores a failure of this copy."""
    values = _none(job)
    if is_writable(job.call.chip, job.out.spec):
        return values
    job.call.depart(f"out has strides {list(job.out.spec.strides)}, so a card leaves it unwritten")
    clear(job.call, job.out)
    return None


@unary("Signbit", "math/signbit", Domain(_SIGNED, lambda dtype: DType.BOOL, _SIGNED), ref="")
def signbit(job: Job) -> Array | None:
    """Whether each element's sign is minus.

    The chips before the 950 ask whether it is below zero, so that, unlike in PyTorch, -0 gives false.
    """
    if job.x.dtype is DType.BOOL:
        return _none_if_writable(job)
    if job.call.chip.is_950 and is_floating(job.x.dtype):
        return job.run("Signbit", lambda x: with_sign_of(x, full((), 1, x.dtype)) < 0)
    is_own = job.call.chip.is_950 and job.x.dtype not in (DType.INT16, DType.UINT16, DType.UINT32)
    return job.run("Signbit" if is_own else kernels.LESS, lambda x: x < 0)


def _angle_dtype(x: Operand) -> DType:
    return x.dtype if is_floating(x.dtype) else DType.FLOAT


@operator(
    "AngleV2(Tensor x, out const Tensor out)",
    "math/angle_v2",
    {"x": _ANGLED},
    results=lambda x: [(_angle_dtype(x), x.shape)],
    step=Step("AngleV2", Core.AICORE),
)
def angle(call: Composer, x: Operand, out: Operand) -> None:
    """The angle of each element in the complex plane: for a real one, pi if it is negative and else 0."""
    checks.require_kernel(call, _ANGLED, "a 910A, an A2, an A3 or a 950")
    checks.require_supported(call, _ANGLED, x)
    checks.require_same_dtype(out, "the result", _angle_dtype(x))
    if call.chip.is_950:
        with checks.during_tiling():
            checks.require_rank_at_most(call, checks.MOST_AXES, x)
    require_unchecked_shape(x.shape, out)
    if x.is_empty:
        return
    values = call.read(x)
    if is_complex(x.dtype):
        return call.write(out, atan2(values.imag, values.real))
    values = values.to(DType.FLOAT)
    call.write(out, where(values < 0, math.pi, where(is_nan(values), values, 0)))


@operator(
    "IsInf(Tensor x, out const Tensor out)",
    "math/is_inf",
    {"x": _UNBOUNDED},
    results=lambda x: [(DType.BOOL, x.shape)],
    step=Step("IsInf", Core.AICORE),
)
def is_infinity(call: Composer, x: Operand, out: Operand) -> None:
    """Whether each element is plus or minus infinity.

    CANN's manual also lists DOUBLE, the integers and BOOL, which the operator's definition lacks.
    """
    checks.require_kernel(call, _UNBOUNDED, "a 310P, an A2, an A3 or a 950")
    checks.require_supported(call, _UNBOUNDED, x)
    checks.require_same_dtype(out, "the result", DType.BOOL)
    checks.require_shape(out, x.shape)
    with checks.during_tiling():
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if not x.is_empty:
        call.write(out, abs(call.read(x)).equals(math.inf))
