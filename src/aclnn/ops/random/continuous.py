"""The normal and the exponential distribution."""

import math
from typing import Any

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType
from aclnn.core.scalar import rounded
from aclnn.core.spec import broadcast_shapes
from aclnn.core.status import invalid
from aclnn.ir.array import Array, ArrayOrNumber, full
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import Core, Step, checks, imply
from aclnn.ops.declaration import Results
from aclnn.ops.implied import Implied
from aclnn.ops.promotion import promote
from aclnn.ops.random import routes, seeding
from aclnn.ops.random.seeding import State, drawn_in, draws_of, seeded

_FILLED = ByChip("FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL", from_a2="BF16")
_REALS = ByChip("FLOAT FLOAT16 BF16 DOUBLE")
_EXPONENTIAL = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_SEEDS_AND_OUT = "int64_t seed, int64_t offset = 0, out Tensor out"


def _normals(call: Composer, mean: Operand | float, std: Operand | float, state: State, out: Operand) -> Array:
    wide = drawn_in(out.dtype)

    def read(x: Operand | float) -> ArrayOrNumber:
        if not isinstance(x, Operand):
            return x
        call.keep_strides(x)  # the route has the Contiguous step
        return call.read(x).to(wide)

    return draws_of(call, state).normal(out.shape, wide) * read(std) + read(mean)


def _seeds_first(chip: Chip, x: object, mean: float, std: float, *state: Any) -> None:
    """They are checked before a null `selfRef` is seen."""
    for name, each in seeding.tensors_of(state):
        seeding.require_present(name, each)
    seeding.require_seeds(chip, state, seeding.SIGNED_SEEDS)
    for name, each in seeding.tensors_of(state):
        if each.shape != (1,):
            raise invalid(f"{name} has shape {list(each.shape)}, but must have shape [1]")


@seeded(
    "InplaceNormal(inout const Tensor selfRef, float mean = 0, float std = 1, int64_t seed, int64_t offset = 0)",
    "math/normal",
    {"selfRef": _FILLED},
    on_device=True,
    before_nulls=_seeds_first,
)
def fill_normal(call: Composer, x: Operand, mean: float, std: float, *state: Any) -> None:
    """Fills a tensor with normally distributed numbers.

    An integer tensor gets them truncated.
    """
    if std < 0:
        raise invalid(f"std is {std}, but must not be negative")
    checks.require_supported(call, _FILLED, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if not x.is_empty:
        routes.write_drawn(call, x, _normals(call, mean, std, state, x), routes.normal_in_place(call, x, state))


def _results(mean: Operand | float, std: Operand | float, *state: int) -> Results:
    tensors = [x for x in (mean, std) if isinstance(x, Operand)]
    if not tensors:
        return [(DType.FLOAT, ())]
    return [(promote(*(x.dtype for x in tensors)), broadcast_shapes(tensors[0].shape, tensors[-1].shape) or ())]


def _is_single(x: Operand) -> bool:
    """CANN goes by the storage here."""
    return math.prod(x.spec.storage_shape) == 1


def _normal(call: Composer, mean: Operand | float, std: Operand | float, seed: int, offset: int, out: Operand) -> None:
    tensors = [x for x in (mean, std, out) if isinstance(x, Operand)]
    is_only_std = isinstance(std, Operand) and not isinstance(mean, Operand)
    checks.require_rank_at_most(call, checks.MOST_AXES, *(tensors[:1] if is_only_std else tensors))
    if isinstance(mean, Operand):
        checks.require_shape(out, checks.broadcast_shape(*tensors[:2]))
    elif isinstance(std, Operand):
        if std.is_empty:
            raise invalid("std is empty, but must have elements")
        if not (out.is_empty and _is_single(std)):
            checks.require_shape(out, std.shape)
    checks.require_supported(call, _REALS, *tensors)
    given = tensors[0]
    if out.is_empty and (len(tensors) == 3 or (given.rank == out.rank and (given.is_empty or _is_single(given)))):
        return
    made = routes.normal(call, mean, std, out)
    values = full(out.shape, 0, out.dtype) if out.is_empty else _normals(call, mean, std, (seed, offset), out)
    routes.write_drawn(call, out, values, made)


for _mean, _std, _which in (
    ("float", "float", "of one mean and one standard deviation, as many as `out` holds"),
    ("float", "Tensor", "of one mean, each with its own standard deviation"),
    ("Tensor", "float", "of one standard deviation, each with its own mean"),
    ("Tensor", "Tensor", "each with its own mean and standard deviation"),
):
    _signature = f"Normal{_mean.title()}{_std.title()}({_mean} mean, {_std} std, {_SEEDS_AND_OUT})"
    seeded(_signature, "math/normal_out", _REALS, results=_results, doc=f"Normally distributed numbers, {_which}.")(
        _normal
    )


@seeded(
    "SimThreadExponential(inout Tensor selfRef, int64_t count, double lambda = 1, int64_t seed, int64_t offset = 0)",
    "math/sim_thread_exponential",
    _EXPONENTIAL,
    step=Step("SimThreadExponential", Core.AICORE),
)
def exponential(call: Composer, x: Operand, count: int, rate: float, seed: int, offset: int) -> None:
    """Fills a tensor of `count` elements with exponentially distributed numbers, whose mean is `1 / lambda`."""
    checks.require_kernel(call, _EXPONENTIAL, "an A2 or a later chip")
    checks.require_supported(call, _EXPONENTIAL, x)
    if x.is_empty:
        return
    if count != x.size:
        raise checks.tiling_failed(f"count is {count}, but selfRef has {x.size} elements")
    rate = rounded(rate, DType.FLOAT)
    if rate == 0 or (rate < 0 and call.chip.is_950):
        raise checks.tiling_failed(f"lambda is {rate}, but must be positive")
    if call.chip.is_950:
        seeding.require_whole_counter(offset)
    call.write(x, draws_of(call, (seed, offset)).exponential(x.shape, DType.FLOAT) / rate)


imply(exponential, count=Implied("the size of `x`", lambda given: given.x.size))
