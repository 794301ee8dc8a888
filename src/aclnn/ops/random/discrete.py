"""Coin tosses, and choices among weighted categories."""

from typing import Any

from aclnn.core.chips import ByChip, Chip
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
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step
from aclnn.ops import checks
from aclnn.ops.declaration import declare_in_place
from aclnn.ops.random import seeding
from aclnn.ops.random.dropout import kept
from aclnn.ops.random.philox import Draws
from aclnn.ops.random.seeding import draws_of, seeded

_REALS, _INTEGRAL = "FLOAT FLOAT16 DOUBLE", "INT8 INT16 INT32 INT64 UINT8 BOOL"
_FROM_910 = f"{_REALS} {_INTEGRAL}"
_TOSSES = ByChip("", on_910=_FROM_910, from_a2=f"{_FROM_910} BF16", on_950=WIDE_UNSIGNED)
_WEIGHTS, _CHOICES = ByChip(_REALS, from_a2="BF16"), ByChip("INT64")
_TOSS = Step("StatelessBernoulli", ByChip("", on_950=f"FLOAT FLOAT16 BF16 {_INTEGRAL} {WIDE_UNSIGNED}"))
_MOST_CATEGORIES = 1 << 24
_MOST_ON_AI_CPU = 5000  # weights, on A2 and A3


def _require_tosses(call: Composer, x: Operand, chance: DType, out: Operand) -> None:
    checks.require_supported(call, _TOSSES, x)
    checks.require_dtype_in(call, "prob", chance, _WEIGHTS)
    checks.require_same_dtype(out, x.name, x.dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    checks.require_plain_format(x)


def _toss(call: Composer, chance: ArrayOrNumber, seed: int, offset: int, out: Operand) -> None:
    if call.chip.is_950 and _TOSS.core(call.chip, out.dtype) is Core.AICORE:
        seeding.require_whole_counter(offset)
    is_heads = draws_of(call, (seed, offset)).uniform(out.shape, DType.DOUBLE) < chance
    call.write(out, call.step(_TOSS, is_heads, out.dtype))


@seeded(
    "Bernoulli(Tensor self, Scalar prob, int64_t seed, int64_t offset, out Tensor out)",
    "math/bernoulli",
    {"self out": _TOSSES, "prob": _WEIGHTS},
)
def bernoulli(call: Composer, x: Operand, chance: Scalar, seed: int, offset: int, out: Operand) -> None:
    """For each element of `self`, 1 with the probability `prob`, and otherwise 0."""
    _require_tosses(call, x, chance.dtype, out)
    seeding.require_probability("prob", chance.value)
    if x.is_empty:
        return
    if seeding.has_generator_unit(call.chip):  # so PyTorch's dropout drops the same elements in place as otherwise
        is_heads = kept(call, (seed, offset), out.shape, 1 - chance.value.real)
        call.write(out, call.step(Step("DSAGenBitMask"), is_heads, out.dtype))
    else:
        _toss(call, chance.value, seed, offset, out)


@seeded(
    "BernoulliTensor(Tensor self, Tensor prob, int64_t seed, int64_t offset, out Tensor out)",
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
    chances = call.read(chance, DType.FLOAT if call.chip.is_950 else None).to(DType.DOUBLE)
    if chance.size in (1, x.size):
        chances = chances.reshape(x.shape if chance.size == x.size else ())
    elif chance.size > x.size:
        chances = chances.reshape([chance.size]).sliced(0, 0, x.size).reshape(x.shape)
    elif broadcast_shapes(chance.shape, x.shape) == x.shape:
        call.warnings.append("prob is broadcast here, but CANN's kernel does not broadcast it; expand it first")
    else:
        raise unsupported("a prob that is smaller than self and does not broadcast to it")
    _toss(call, chances, seed, offset, out)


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


def _choosing_step(chip: Chip, x: Operand, count: int, replaces: bool) -> Step:
    if x.dtype is DType.DOUBLE if chip.is_950 else chip.is_before_a2 or x.size <= _MOST_ON_AI_CPU:
        return Step("MultinomialWithReplacement", Core.AICPU)
    if not chip.is_950:
        return Step("DSARandomUniform")
    return Step("StatelessSampleMultinomial" if replaces and count > 1 else "StatelessExponential")


@seeded(
    "Multinomial(Tensor self, int64_t numsamples, bool replacement, int64_t seed, int64_t offset, out Tensor out)",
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
        seeding.require_seeds(call, state, seeding.SIGNED_SEEDS)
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
    weights, draws = call.read(x).to(DType.DOUBLE), draws_of(call, state)
    if replaces or count == 1:
        chosen = _with_replacement(weights, draws, out.shape)
    else:
        chosen = _without_replacement(weights, draws, count)
    call.write(out, call.step(_choosing_step(call.chip, x, count, replaces), chosen))
