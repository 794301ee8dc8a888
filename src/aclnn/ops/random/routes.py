"""The kernels with which a card draws. We compute none of their results: our numbers come from `philox`."""

from aclnn.ir.array import Array
from aclnn.level0.moves import as_given, contiguous, expanded, from_host, in_place
from aclnn.ops import Composer, Core, Interim, Operand, Step, kernels
from aclnn.ops.failures import failing_as_null
from aclnn.ops.promotion import is_floating, promote
from aclnn.ops.random.seeding import State, has_generator_unit
from aclnn.ops.terms import HALVES, DType, Shape, broadcast_shapes

UNIT_UNIFORM = Step("DSARandomUniform", Core.AICORE)
_UNIT_NORMAL = Step("DSARandomNormal", Core.AICORE)
_UNIFORM, _SCALED_UNIFORM = (Step(f"StatelessRandomUniformV{version}", Core.AICORE) for version in (2, 3))
_NORMAL, _SCALED_NORMAL = Step("StatelessRandomNormalV2", Core.AICPU), Step("StatelessRandomNormalV3", Core.AICORE)


def seeds(call: Composer, state: State) -> list[Interim]:
    """What a generator reads from the device: nothing, or the seed and the sum of the offsets."""
    return [] if len(state) == 2 else [as_given(state[0]), call.record(kernels.ADD, as_given(state[1]))]


def seeds_of_unit(call: Composer, state: State) -> list[Interim]:
    """The generator unit takes an offset of two words."""
    read = seeds(call, state)
    return read and [read[0], call.record(kernels.CONCAT, read[1], shape=(2,))]


def _unsigned_seeds(call: Composer, state: State) -> list[Interim]:
    if len(state) == 2:
        return []
    seed, offset = (call.record_cast(as_given(x), DType.UINT64) for x in state[:2])
    return [seed, call.record(kernels.ADD, offset, shape=(2,))]


def drawn(call: Composer, step: Step, like: Interim, *reads: Interim, dtype: DType | None = None) -> Interim:
    """A generator's result. It has the shape and the format of a tensor that the kernel does not read."""
    result = call.record(step, *reads, dtype=dtype or like.dtype, shape=like.shape, by=dtype or like.dtype)
    result.held.format = like.held.format
    return result


def overwritten(call: Composer, x: Operand) -> Interim:
    """The Contiguous step on a tensor that is about to be filled."""
    with failing_as_null():
        return contiguous(call, x)


def write_drawn(call: Composer, out: Operand, values: Array, made: Interim) -> None:
    """Reals are rounded only once, to the dtype of `out`, whatever a card draws them in."""
    if is_floating(out.dtype):
        call.write(out, values, made=call.record_cast(made, out.dtype))
    else:
        call.write(out, values, made.dtype, made=made)


def _scales_itself(call: Composer, x: Interim) -> bool:
    return call.chip.is_950 and x.dtype is not DType.DOUBLE


def shares(call: Composer, x: Interim, state: State) -> Interim:
    """From 0 to 1."""
    step = _UNIFORM.only_if(call.chip.is_950 and len(state) == 2)
    dtype = x.dtype if x.dtype is DType.FLOAT16 else DType.FLOAT
    return drawn(call, step, x, *_unsigned_seeds(call, state), dtype=dtype)


def blended(call: Composer, share: Interim) -> Interim:
    """`share * high - (share * low - low)`."""
    below = call.record(kernels.SUB, call.record(kernels.MULS, share))
    return call.record(kernels.SUB, call.record(kernels.MULS, share), below)


def uniform(call: Composer, x: Interim, state: State, *, is_whole: bool = False) -> Interim:
    """Reals between two bounds, which with `is_whole` are to become whole numbers."""
    dtype = x.dtype if x.dtype in HALVES else DType.FLOAT
    if has_generator_unit(call.chip):
        read = seeds_of_unit(call, state)
        return call.record(UNIT_UNIFORM, *read, dtype=DType.FLOAT if is_whole else dtype, shape=x.shape)
    if _scales_itself(call, x):
        return drawn(call, _SCALED_UNIFORM, x, *_unsigned_seeds(call, state), dtype=dtype)
    share = shares(call, x, state)
    return blended(call, share) if is_whole else call.record(kernels.ADD, call.record(kernels.MULS, share))


def normal_in_place(call: Composer, x: Operand, state: State) -> Interim:
    like = contiguous(call, x)
    like = like if is_floating(x.dtype) else call.record_cast(like, DType.FLOAT)
    if has_generator_unit(call.chip):
        return call.record(_UNIT_NORMAL, *seeds_of_unit(call, state), dtype=DType.FLOAT, shape=x.shape)
    if _scales_itself(call, like):
        return drawn(call, _SCALED_NORMAL, like, *_unsigned_seeds(call, state))
    standard = drawn(call, _NORMAL, like, *_unsigned_seeds(call, state))
    return call.record(kernels.ADD, call.record(kernels.MUL, standard))


def normal(call: Composer, mean: Operand | float, std: Operand | float, out: Operand) -> Interim:
    """These draw in the dtype of a tensor `std`, promoted with that of a tensor `mean`; or else in that of `out`."""
    dtype = promote(mean.dtype, std.dtype) if isinstance(mean, Operand) and isinstance(std, Operand) else None
    centre, spread = (
        call.record_cast(contiguous(call, x), dtype or x.dtype) if isinstance(x, Operand) else from_host(DType.FLOAT)
        for x in (mean, std)
    )
    like = centre if dtype else spread if isinstance(std, Operand) else as_given(out)
    shape = broadcast_shapes(like.shape, spread.shape) or ()
    if _scales_itself(call, like):
        moments = [call.record_cast(x, DType.FLOAT) for x in (centre, spread)]
        like = like if like.shape == out.shape else expanded(call, like, out.shape)
        moments = [expanded(call, x, out.shape) if x.shape != out.shape and x.size > 1 else x for x in moments]
        return drawn(call, _SCALED_NORMAL, like, *moments)
    scaled = _times(call, drawn(call, _NORMAL, like), spread, shape)
    centre, scaled = (call.record_cast(x, promote(centre.dtype, scaled.dtype)) for x in (centre, scaled))
    return in_place(call, kernels.ADD, scaled, centre)


def _times(call: Composer, x: Interim, factor: Interim, shape: Shape) -> Interim:
    if x.dtype is factor.dtype:
        is_full = x.shape == shape
        return in_place(call, kernels.MUL, x, factor) if is_full else call.record(kernels.MUL, x, factor, shape=shape)
    if {x.dtype, factor.dtype} - HALVES == {DType.FLOAT}:
        return call.record(kernels.MUL, x, factor, dtype=DType.FLOAT, shape=shape, by=DType.FLOAT)
    return call.record(kernels.MUL.only_if(False), x, factor, shape=shape)
