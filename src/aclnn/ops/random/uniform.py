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
from aclnn.level0.moves import contiguous, reshaped, sliced
from aclnn.level0.operand import Operand
from aclnn.ops import Core, Interim, Step, checks, kernels, step_failed
from aclnn.ops.declaration import declare_in_place
from aclnn.ops.failures import lacks_kernel
from aclnn.ops.promotion import is_floating, is_integral
from aclnn.ops.random import routes, seeding
from aclnn.ops.random.philox import Draws
from aclnn.ops.random.seeding import State, draws_of, seeded
from aclnn.ops.terms import INTEGERS

_NUMBERS = ByChip(f"FLOAT FLOAT16 DOUBLE {INTEGERS}", from_a2="BF16")
_WHOLE = ByChip(f"FLOAT FLOAT16 BF16 DOUBLE {INTEGERS} BOOL COMPLEX64 COMPLEX128", not_on_950="COMPLEX64 COMPLEX128")
_FLOATS, _SLOPES = ByChip("FLOAT FLOAT16", from_a2="BF16"), ByChip("FLOAT FLOAT16 BF16 DOUBLE")
_SHUFFLE = Step("StatelessRandperm", ByChip("", on_950=f"FLOAT FLOAT16 BF16 {INTEGERS}"))
_ANY_SIZE = Step("StatelessRandomWithoutFromTo", Core.AICORE, "StatelessRandom")


def between(draws: Draws, shape: Shape, low: float, high: float, dtype: DType) -> Array:
    """What would round to `high` becomes `low`. The difference of the two is never taken, since it may overflow."""
    share = draws.uniform(shape, seeding.drawn_in(dtype))
    values, lowest = ((1 - share) * low + share * high).rounded(dtype), rounded(low, dtype)
    return where((values >= rounded(high, dtype)) | (values < lowest), lowest, values)


@seeded(
    "InplaceUniform(inout const Tensor selfRef, double from = 0, double to = 1, uint64_t seed, uint64_t offset = 0)",
    "math/uniform",
    {"selfRef": _NUMBERS},
    on_device=True,
    checks_nulls=False,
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
    like = routes.overwritten(call, x)
    if not seeding.has_generator_unit(call.chip):
        for name, each in seeding.tensors_of(state):
            seeding.require_present(name, each)
        seeding.require_seeds(call.chip, state, seeding.ANY_SEEDS)
    values = between(draws_of(call, state), x.shape, low, high, x.dtype if is_floating(x.dtype) else DType.FLOAT)
    routes.write_drawn(call, x, values, routes.uniform(call, like, state))


@opaque
def _held_below(number: int, dtype: DType) -> int:
    """The greatest integer up to this one that a floating-point dtype holds exactly."""
    dropped = max(number.bit_length() - _digits(dtype), 0)
    return number >> dropped << dropped


def _digits(dtype: DType) -> int:
    return dtype.format.mantissa_bits + 1 if isinstance(dtype.format, BinaryFormat) else 53


def _integers(draws: Draws, shape: Shape, lowest: int, highest: int) -> Array:
    return draws.below(shape, full((), highest - lowest + 1, DType.UINT64)).to(DType.INT64) + lowest


def _write_whole(call: Composer, x: Operand, values: Array, made: Interim) -> None:
    """A card rounds what it has drawn for a BOOL, and truncates it for any real that the 950 does not draw itself."""
    if x.dtype is DType.BOOL:
        made = call.record(kernels.ROUND, made)
    if is_integral(x.dtype) or (call.chip.is_950 and x.dtype is not DType.DOUBLE):
        call.write(x, values, made=call.record_cast(made, x.dtype))
    else:
        call.write(x, values, DType.INT64, made=call.record_cast(made, DType.INT64))


@seeded(
    "InplaceRandom(inout const Tensor selfRef, int64_t from, int64_t to, int64_t seed, int64_t offset = 0)",
    "math/random",
    {"selfRef": _WHOLE},
    on_device=True,
    checks_nulls=False,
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
    like = routes.overwritten(call, x)
    if not seeding.has_generator_unit(call.chip):
        seeding.require_seeds(call.chip, state, seeding.SIGNED_SEEDS, step_failed)
    draws, highest = draws_of(call, state), high - 1
    if is_floating(x.dtype):
        low = -_held_below(-low, x.dtype)
        highest = max(low, _held_below(highest, x.dtype))
    if x.dtype is DType.BOOL and not call.chip.is_950:
        values = round_to_even(between(draws, x.shape, low, high, DType.FLOAT))
    else:
        values = _integers(draws, x.shape, low, highest)
    _write_whole(call, x, values, routes.uniform(call, like, state, is_whole=True))


@seeded(
    "InplaceRandomWithoutFromTo(inout const Tensor selfRef, int64_t seed, int64_t offset = 0)",
    "math/random",
    {"selfRef": _WHOLE},
    on_device=True,
    checks_nulls=False,
)
def random_of_any_size(call: Composer, x: Operand, *state: Any) -> None:
    """Fills a tensor with whole numbers from 0 to the last before its dtype skips or lacks one.

    DOUBLE is drawn as INT32. Only the 950 has the kernel: on any other chip, the call passes with a warning.
    """
    checks.require_supported(call, _WHOLE, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty:
        return
    like = routes.overwritten(call, x)
    seeding.require_seeds(call.chip, state, seeding.SIGNED_SEEDS)
    if not call.chip.is_950:
        lacks_kernel(call, _ANY_SIZE.kernel, x.dtype)
    dtype = DType.INT32 if x.dtype in (DType.DOUBLE, DType.COMPLEX64, DType.COMPLEX128) else x.dtype
    highest = 1 << _digits(dtype) if is_floating(dtype) else int(identity(Op.MINIMUM, dtype))
    values = _integers(draws_of(call, state), x.shape, 0, highest)
    made = routes.drawn(call, _ANY_SIZE, like, *routes.seeds(call, state), dtype=dtype)
    _write_whole(call, x, values, call.record_cast(made, DType.INT32) if dtype is DType.BOOL else made)


@seeded(
    "Randperm(int64_t n, int64_t seed, int64_t offset = 0, out unchecked Tensor out)",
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


def _record_slopes(call: Composer, x: Interim, state: State) -> Interim:
    ones, zeros = call.record(kernels.ONES_LIKE, x), call.record(kernels.ZEROS_LIKE, x)
    is_negative = call.record(kernels.LESS, x, zeros, dtype=DType.BOOL)
    if seeding.has_generator_unit(call.chip):
        slopes = call.record(routes.UNIT_UNIFORM, dtype=DType.FLOAT, shape=x.shape)
    else:
        slopes = routes.blended(call, routes.shares(call, x, state))
    return call.record(kernels.SELECT, call.record_cast(slopes, x.dtype), is_negative, ones)


@seeded(
    "RReluWithNoise(Tensor self, inout const Tensor noise, Scalar lower = 0.125, Scalar upper = 0.3333333333333333, "
    "bool training = false, int64_t seed, int64_t offset = 0, out Tensor out)",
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
    given, old_noise = contiguous(call, x), contiguous(call, noise)
    if x.rank > checks.MOST_AXES or x.shape != noise.shape:
        given = reshaped(given, (x.size,))
    call.keep_strides(x, noise)
    values, low, high = call.read(x), lower.value, upper.value
    if not training:
        sloped = where(values > 0, values, values * ((low + high) / 2))
        return call.write(out, sloped, made=call.record(kernels.LEAKY_RELU, given))
    made = new_noise = _record_slopes(call, given, state)
    slopes = between(draws_of(call, state), x.shape, min(low, high), max(low, high), DType.FLOAT)
    slopes = where(values < 0, call.round(slopes, x.dtype).to(values.dtype), 1).to(x.dtype).stored()
    if x.shape != noise.shape:
        rest = sliced(call, reshaped(old_noise, (noise.size,)), 0, x.size, noise.size - x.size)
        new_noise = call.record(kernels.CONCAT, made, rest, shape=noise.shape)
    if noise.size == x.size:
        call.write(noise, slopes, made=new_noise)
    else:
        kept = call.view(noise).reshape([noise.size]).sliced(0, x.size, None).stored()
        call.write(noise, concatenate([slopes.reshape([x.size]), kept], 0), made=new_noise)
    call.finish()
    return call.write(out, values * slopes.to(values.dtype), made=call.record(kernels.MUL, given, made))


declare_in_place(rrelu_with_noise, "const Tensor self")
