"""Evenly spread real numbers and integers, permutations, and the leaky rectifier with random slopes."""

from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.formats import BinaryFormat
from aclnn.core.scalar import Scalar, rounded
from aclnn.core.spec import Shape
from aclnn.core.status import invalid
from aclnn.core.symbolic.symbols import opaque
from aclnn.ir.array import Array, full, identity
from aclnn.ir.formulas import round_to_even, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import argsort, concatenate
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step, step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import declare_in_place
from aclnn.ops.promotion import is_floating, is_integral
from aclnn.ops.random import seeding
from aclnn.ops.random.philox import Draws
from aclnn.ops.random.seeding import draws_of, generator, seeded

_INTEGERS = "INT8 INT16 INT32 INT64 UINT8"
_NUMBERS = ByChip(f"FLOAT FLOAT16 DOUBLE {_INTEGERS}", from_a2="BF16")
_WHOLE = ByChip(f"FLOAT FLOAT16 BF16 DOUBLE {_INTEGERS} BOOL COMPLEX64 COMPLEX128", not_on_950="COMPLEX64 COMPLEX128")
_WHOLE_ON_950 = ByChip("", on_950=f"FLOAT FLOAT16 BF16 {_INTEGERS} BOOL")
_FLOATS, _SLOPES = ByChip("FLOAT FLOAT16", from_a2="BF16"), ByChip("FLOAT FLOAT16 BF16 DOUBLE")
_SHUFFLE = Step("StatelessRandperm", ByChip("", on_950=f"FLOAT FLOAT16 BF16 {_INTEGERS}"))


def between(draws: Draws, shape: Shape, low: float, high: float, dtype: DType) -> Array:
    """What would round to `high` becomes `low`. The difference of the two is never taken, since it may overflow."""
    share = draws.uniform(shape, seeding.drawn_in(dtype))
    values, lowest = ((1 - share) * low + share * high).rounded(dtype), rounded(low, dtype)
    return where((values >= rounded(high, dtype)) | (values < lowest), lowest, values)


@seeded(
    "InplaceUniform(inout const Tensor selfRef, double from, double to, uint64_t seed, uint64_t offset)",
    "math/uniform",
    {"selfRef": _NUMBERS},
    on_device=True,
)
def uniform(call: Composer, x: Operand, low: float, high: float, *state: Any) -> None:
    """Fills a tensor with numbers that are evenly spread from `from` to just under `to`.

    An integer tensor gets them truncated.
    """
    checks.require_supported(call, _NUMBERS, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if low > high:
        raise invalid(f"from is {low}, but must not exceed to, which is {high}")
    if x.is_empty:
        return
    if not seeding.has_generator_unit(call.chip):
        seeding.require_seeds(call, state, seeding.ANY_SEEDS)
    dtype = x.dtype if is_floating(x.dtype) else DType.FLOAT
    values = between(draws_of(call, state), x.shape, low, high, dtype)
    call.write(x, call.step(generator(call.chip, "Uniform", dtype), values, dtype), dtype)


@opaque
def _held_below(number: int, dtype: DType) -> int:
    """The greatest integer up to this one that a floating-point dtype holds exactly."""
    dropped = max(number.bit_length() - _digits(dtype), 0)
    return number >> dropped << dropped


def _digits(dtype: DType) -> int:
    return dtype.format.mantissa_bits + 1 if isinstance(dtype.format, BinaryFormat) else 53


def _integers(draws: Draws, shape: Shape, lowest: int, highest: int) -> Array:
    return draws.below(shape, full((), highest - lowest + 1, DType.UINT64)).to(DType.INT64) + lowest


@seeded(
    "InplaceRandom(inout const Tensor selfRef, int64_t from, int64_t to, int64_t seed, int64_t offset)",
    "math/random",
    {"selfRef": _WHOLE},
    on_device=True,
)
def random(call: Composer, x: Operand, low: int, high: int, *state: Any) -> None:
    """Fills a tensor with whole numbers from `from` to `to - 1`, each as likely as any other.

    Before the 950, a BOOL is a real number of that range, rounded: so half are true for 0 and 1, and three quarters
    for 0 and 2.
    """
    checks.require_supported(call, _WHOLE, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if low >= high:
        raise invalid(f"from is {low}, but must be less than to, which is {high}")
    if x.is_empty:
        return
    if not seeding.has_generator_unit(call.chip):
        seeding.require_seeds(call, state, seeding.SIGNED_SEEDS, step_failed)
    draws, step, highest = draws_of(call, state), generator(call.chip, "Uniform", x.dtype), high - 1
    if is_floating(x.dtype):
        low = -_held_below(-low, x.dtype)
        highest = max(low, _held_below(highest, x.dtype))
    if x.dtype is DType.BOOL and not call.chip.is_950:
        values = round_to_even(between(draws, x.shape, low, high, DType.FLOAT))
    else:
        values = _integers(draws, x.shape, low, highest)
    is_drawn_as_it_is = is_integral(x.dtype) or (call.chip.is_950 and x.dtype is not DType.DOUBLE)
    dtype = x.dtype if is_drawn_as_it_is else DType.INT64
    call.write(x, call.step(step, values, dtype), dtype)


@seeded(
    "InplaceRandomWithoutFromTo(inout const Tensor selfRef, int64_t seed, int64_t offset)",
    "math/random",
    {"selfRef": _WHOLE},
    on_device=True,
    step=Step("StatelessRandomWithoutFromTo", kernel="StatelessRandom"),
)
def random_of_any_size(call: Composer, x: Operand, *state: Any) -> None:
    """Fills a tensor with whole numbers from 0 to the last before its dtype skips or lacks one.

    Only the 950 has the kernel. It draws DOUBLE as INT32.
    """
    checks.require_supported(call, _WHOLE, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty:
        return
    seeding.require_seeds(call, state, seeding.SIGNED_SEEDS)
    checks.require_kernel(call, _WHOLE_ON_950, "the 950")
    dtype = DType.INT32 if x.dtype is DType.DOUBLE else x.dtype
    highest = 1 << _digits(dtype) if is_floating(dtype) else int(identity(Op.MINIMUM, dtype))
    call.write(x, _integers(draws_of(call, state), x.shape, 0, highest), dtype)


@seeded(
    "Randperm(int64_t n, int64_t seed, int64_t offset, out unchecked Tensor out)",
    "math/randperm",
    _NUMBERS,
    results=lambda n, seed, offset: [(DType.INT64, (max(n, 0),))],
)
def randperm(call: Composer, n: int, seed: int, offset: int, out: Operand) -> None:
    """The numbers from 0 to `n - 1` in a random order."""
    checks.require_supported(call, _NUMBERS, out)
    checks.require_shape(out, (n,))
    if n:
        order = argsort(draws_of(call, (seed, offset)).bits(out.shape).to(DType.INT64))
        call.write(out, call.step(_SHUFFLE, order, out.dtype))


@seeded(
    "RReluWithNoise(Tensor self, inout const Tensor noise, Scalar lower, Scalar upper, bool training, int64_t seed, "
    "int64_t offset, out Tensor out)",
    "nn/rrelu_with_noise",
    {"self noise out": _FLOATS, "lower upper": _SLOPES},
)
def rrelu_with_noise(
    call: Composer, x: Operand, noise: Operand, lower: Scalar, upper: Scalar, training: bool, *rest: Any
) -> None:
    """Multiplies each negative element by a random slope from `lower` to `upper`.

    The front of `noise` gets each element's slope, which for any other element is 1. Outside training the slope is the
    middle of the range, and `noise` stays as it is.
    """
    *state, out = rest
    checks.require_one_dtype(call, _FLOATS, x, noise, out)
    for name, bound in (("lower", lower), ("upper", upper)):
        checks.require_dtype_in(call, name, bound.dtype, _SLOPES)
    checks.require_shape(out, x.shape)
    if training and noise.size < x.size:
        raise invalid(f"noise has {noise.size} elements, but needs one for each of the {x.size} of self")
    checks.require_rank_at_most(call, 32, x, noise)
    for each in (x, noise):
        checks.require_same_format(each, out)
    if x.is_empty or noise.is_empty:
        return
    values, low, high = call.read(x), lower.value, upper.value
    if not training:
        sloped = where(values > 0, values, values * ((low + high) / 2))
        return call.write(out, call.step(Step("LeakyRelu"), sloped, x.dtype))
    slopes = between(draws_of(call, state), x.shape, min(low, high), max(low, high), DType.FLOAT)
    slopes = call.step(generator(call.chip, "Uniform", DType.DOUBLE), slopes, x.dtype).to(values.dtype)
    slopes = call.step(Step("SelectV2"), where(values < 0, slopes, 1), x.dtype).stored()
    if noise.size == x.size:
        call.write(noise, slopes)
    else:
        kept = call.view(noise).reshape([noise.size]).sliced(0, x.size, None).stored()
        call.write(noise, concatenate([slopes.reshape([x.size]), kept], 0))
    return call.write(out, call.step(Step("Mul"), values * slopes.to(values.dtype), x.dtype))


declare_in_place(rrelu_with_noise, "const Tensor self")
