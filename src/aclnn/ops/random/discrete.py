"""Coin tosses, and choices among weighted categories."""

from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import WIDE_UNSIGNED
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.core.spec import Shape, broadcast_shapes
from aclnn.core.status import invalid, unsupported
from aclnn.ir.array import Array, ArrayOrNumber, full
from aclnn.ir.formulas import minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import argsort, gather
from aclnn.level0.composer import Composer
from aclnn.level0.moves import contiguous, in_place
from aclnn.level0.operand import Operand
from aclnn.ops import Core, Interim, Step, checks, kernel_refused, kernels
from aclnn.ops.declaration import declare_in_place
from aclnn.ops.failures import failing_as_null
from aclnn.ops.random import dropout, routes, seeding
from aclnn.ops.random.philox import Draws
from aclnn.ops.random.seeding import State, draws_of, seeded
from aclnn.ops.reduction.sort_routes import top_k_kernel
from aclnn.ops.terms import resized

_REALS, _INTEGRAL = "FLOAT FLOAT16 DOUBLE", "INT8 INT16 INT32 INT64 UINT8 BOOL"
_FROM_910 = f"{_REALS} {_INTEGRAL}"
_TOSSES = ByChip("", on_910=_FROM_910, from_a2=f"{_FROM_910} BF16", on_950=WIDE_UNSIGNED)
_WEIGHTS, _CHOICES = ByChip(_REALS, from_a2="BF16"), ByChip("INT64")
_TOSS = Step("StatelessBernoulli", ByChip("", on_950=f"FLOAT FLOAT16 BF16 {_INTEGRAL} {WIDE_UNSIGNED}"))
_CHOOSE = Step("MultinomialWithReplacement", Core.AICPU, keeps_format=True)
_SAMPLE, _EXPONENTIAL = Step("StatelessSampleMultinomial", Core.AICORE), Step("StatelessExponential", Core.AICORE)
_MOST_CATEGORIES = 1 << 24
_MOST_ON_AI_CPU = 5000  # weights, on A2 and A3


def _require_tosses(call: Composer, x: Operand, chance: DType, out: Operand) -> None:
    checks.require_supported(call, _TOSSES, x)
    checks.require_dtype_in(call, "prob", chance, _WEIGHTS)
    checks.require_same_dtype(out, x.name, x.dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    checks.require_plain_format(x)


def _toss(call: Composer, chance: ArrayOrNumber, state: State, out: Operand, like: Interim, *reads: Interim) -> None:
    if _TOSS.core(call.chip, out.dtype) is Core.AICORE:
        seeding.expect_whole_counter(call, state[1])
    is_heads = draws_of(call, state).uniform(out.shape, DType.DOUBLE) < chance
    call.write(out, is_heads, made=routes.drawn(call, _TOSS, like, *reads))


def _record_masked_ones(call: Composer, like: Interim, chance: float) -> Interim:
    if dropout.is_about(chance, 0) or dropout.is_about(chance, 1):
        return call.record(kernels.ZEROS_LIKE if chance < 0.5 else kernels.ONES_LIKE, like)
    mask = call.record(dropout.UNIT_MASK, dtype=DType.UINT8, shape=(dropout.mask_bytes(like.size),))
    dtype = like.dtype if like.dtype in (DType.FLOAT, DType.BF16) else DType.FLOAT16
    return call.record(dropout.DO_MASK, call.record(kernels.FILL, dtype=dtype, shape=like.shape), mask)


@seeded(
    "Bernoulli(Tensor self, Scalar prob = 0.5, int64_t seed, int64_t offset = 0, out Tensor out)",
    "math/bernoulli",
    {"self out": _TOSSES, "prob": _WEIGHTS},
)
def bernoulli(call: Composer, x: Operand, chance: Scalar, seed: int, offset: int, out: Operand) -> None:
    """For each element of `self`, 1 with the probability `prob`, and otherwise 0."""
    _require_tosses(call, x, chance.dtype, out)
    seeding.require_probability("prob", chance.value)
    if x.is_empty:
        return
    like = contiguous(call, x)
    if seeding.has_generator_unit(call.chip):  # so PyTorch's dropout drops the same elements in place as otherwise
        is_heads = dropout.kept(call, (seed, offset), out.shape, 1 - chance.value.real)
        call.write(out, is_heads, made=call.record_cast(_record_masked_ones(call, like, chance.value.real), out.dtype))
    else:
        _toss(call, chance.value, (seed, offset), out, like)


@seeded(
    "BernoulliTensor(Tensor self, Tensor prob, int64_t seed, int64_t offset = 0, out Tensor out)",
    "math/bernoulli",
    {"self out": _TOSSES, "prob": _WEIGHTS},
)
def bernoulli_tensor(call: Composer, x: Operand, chance: Operand, seed: int, offset: int, out: Operand) -> None:
    """For each element of `self`, 1 with its own probability, and otherwise 0.

    CANN's kernels take a single probability, or one for each element in row-major order. Here any other `prob` that
    broadcasts does so, with a warning, and the rest are not implemented.
    """
    _require_tosses(call, x, chance.dtype, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, chance)
    checks.require_plain_format(chance)
    if x.is_empty or chance.is_empty:
        return
    like, dtype = contiguous(call, x), DType.FLOAT if call.chip.is_950 else chance.dtype
    given = call.record_cast(contiguous(call, chance), dtype)
    call.keep_strides(chance)
    chances = call.read(chance).to(dtype).to(DType.DOUBLE)
    if chance.size in (1, x.size):
        chances = chances.reshape(x.shape if chance.size == x.size else ())
    elif chance.size > x.size:
        chances = chances.reshape([chance.size]).sliced(0, 0, x.size).reshape(x.shape)
    elif broadcast_shapes(chance.shape, x.shape) == x.shape:
        call.depart("prob is broadcast here, but CANN's kernel does not broadcast it; expand it first")
    else:
        raise unsupported("a prob that is smaller than self and does not broadcast to it")
    _toss(call, chances, (seed, offset), out, like, given)


declare_in_place(bernoulli, "const Tensor selfRef")
declare_in_place(bernoulli_tensor, "const Tensor selfRef")


def _with_replacement(weights: Array, draws: Draws, shape: Shape) -> Array:
    """Bisects the running sums, for the first that exceeds a random share of the total."""
    sums, categories = weights.scan(Op.ADD, -1).stored(), weights.shape[-1]
    target = draws.uniform(shape, DType.DOUBLE) * sums.sliced(-1, -1, None)
    passed = full(shape, 0, DType.INT64)
    for bit in reversed(range((categories - 1).bit_length())):
        passed = where(gather(sums, -1, passed + ((1 << bit) - 1)) <= target, passed + (1 << bit), passed)
    return minimum(passed, categories - 1)


def _without_replacement(weights: Array, draws: Draws, count: int) -> Array:
    """The first to arrive, when each category takes an exponential time whose rate is its weight."""
    return argsort(draws.exponential(weights.shape, DType.DOUBLE) / abs(weights)).sliced(-1, 0, count)


def _record_search(call: Composer, weights: Interim, count: int, seeds: list[Interim]) -> Interim:
    """With replacement: a card counts the running shares that each random number reaches."""
    shape = resized(weights.shape, len(weights.shape) - 1, count)
    shares = None if call.chip.is_950 else call.record(routes.UNIT_UNIFORM, *seeds, dtype=DType.FLOAT, shape=(count,))
    total = call.record(kernels.REDUCE_SUM, weights, shape=(*shape[:-1], 1))
    sums = call.record(kernels.CUMSUM, call.record(kernels.REAL_DIV, weights, total))
    if not shares:
        return call.record(_SAMPLE, sums, *seeds, dtype=DType.INT64, shape=shape)
    shares = call.record_cast(shares, weights.dtype)
    reached = call.record(kernels.GREATER_EQUAL, shares, sums, dtype=DType.BOOL, shape=(*weights.shape, count))
    return call.record(kernels.REDUCE_SUM, call.record_cast(reached, DType.INT64), shape=shape)


def _record_race(call: Composer, weights: Interim, count: int, seeds: list[Interim]) -> Interim:
    """Without replacement: the greatest quotients of a weight and an exponential time."""
    if call.chip.is_950:
        speeds = in_place(call, kernels.REAL_DIV, routes.drawn(call, _EXPONENTIAL, weights, *seeds), weights)
    else:
        times = call.record(routes.UNIT_UNIFORM, *seeds, dtype=DType.FLOAT, shape=weights.shape)
        for step in (kernels.SUB, kernels.LOG, kernels.ABS, kernels.ADD):
            times = call.record(step, times)
        speeds = call.record(kernels.REAL_DIV, weights, call.record_cast(times, weights.dtype))
    if count == 1:
        dtype = DType.INT64 if call.chip.is_950 else DType.INT32
        chosen = call.record(kernels.ARG_MAX, speeds, dtype=dtype, shape=(*weights.shape[:-1], 1))
    else:
        _, chosen = top_k_kernel(call, speeds, len(weights.shape) - 1, count, True)
    return call.record_cast(chosen, DType.INT64)


def _record_choice(call: Composer, x: Operand, count: int, replaces: bool, state: State) -> Interim:
    weights = contiguous(call, x)
    if x.dtype is DType.DOUBLE if call.chip.is_950 else call.chip.is_before_a2 or x.size <= _MOST_ON_AI_CPU:
        return call.record(
            _CHOOSE, weights, *routes.seeds(call, state), dtype=DType.INT64, shape=(*x.shape[:-1], count)
        )
    seeds = routes.seeds(call, state) if call.chip.is_950 else routes.seeds_of_unit(call, state)
    return (_record_search if replaces and count > 1 else _record_race)(call, weights, count, seeds)


@seeded(
    "Multinomial(Tensor self, int64_t numsamples, bool replacement = false, int64_t seed, "
    "int64_t offset = 0, out Tensor out)",
    "math/multinomial",
    {"self": _WEIGHTS, "out": _CHOICES},
    on_device=True,
    results=lambda x, count, *rest: [(DType.INT64, (*x.shape[:-1], max(count, 0)))],
)
def multinomial(call: Composer, x: Operand, count: int, replaces: bool, *rest: Any) -> None:
    """Draws categories for each row of weights, which need not add up to 1.

    The weights are not checked: a row with a negative one, a NaN or only zeros gives any of its categories.
    """
    *state, out = rest
    checks.require_supported(call, _WEIGHTS, x)
    if not x.is_empty and (call.chip.is_before_a2 or x.size <= _MOST_ON_AI_CPU):
        seeding.require_seeds(call.chip, state, seeding.SIGNED_SEEDS)
    checks.require_supported(call, _CHOICES, out)
    checks.require_rank(x, 1, 2)
    categories = x.shape[-1]
    if count <= 0 or (count > categories and not replaces):
        raise invalid(f"numsamples is {count}, but must be positive, and without replacement at most {categories}")
    checks.require_shape(out, (*x.shape[:-1], count))
    if categories > _MOST_CATEGORIES:
        raise invalid(f"self has {categories} categories; {call.chip.name} takes at most {_MOST_CATEGORIES}")
    if x.is_empty:
        return
    if call.chip.is_950 and x.dtype is not DType.DOUBLE:
        with failing_as_null():
            seeding.require_seeds(call.chip, state, seeding.SIGNED_SEEDS, kernel_refused)
    call.keep_strides(x)
    weights, draws = call.read(x).to(DType.DOUBLE), draws_of(call, state)
    if replaces or count == 1:
        chosen = _with_replacement(weights, draws, out.shape)
    else:
        chosen = _without_replacement(weights, draws, count)
    with failing_as_null():
        call.write(out, chosen, made=_record_choice(call, x, count, replaces, state))
        call.finish()
