"""aclnnRmsNorm, its gradient, aclnnGemmaRmsNorm and aclnnAddRmsNorm."""

import math

from aclnn.ir.array import Array
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Results,
    Status,
    Step,
    checks,
    invalid,
    kernel_refused,
    operator,
    undefined,
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.norm.common import deliver, require_float_or_like, require_size
from aclnn.ops.norm.rows import inverse_rms, statistic_shape
from aclnn.ops.rules import FLOATS_FROM_A2, require_axes
from aclnn.ops.terms import ByChip, DType, Family
from aclnn.ops.training import clear

_NORMALISED = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_ADDENDS = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")
_PASSED = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16", on_910="BF16")  # by AddRmsNorm's checks
_STATISTIC = ByChip("FLOAT")
_CHIPS = "a 310P, a 910A or a later chip"
_ADD_RMS_NORM = Step("AddRmsNorm", Core.AICORE, keeps_format=True)


def _results(x: Operand, gamma: Operand) -> Results:
    return [(x.dtype, x.shape), (DType.FLOAT, statistic_shape(x, gamma.rank))]


@operator(
    "RmsNorm(Tensor x, Tensor gamma, double epsilon = 1e-6, out const Tensor yOut, out const Tensor rstdOut)",
    "nn/rms_norm",
    {"x gamma yOut": _NORMALISED, "rstdOut": _STATISTIC},
    results=lambda x, gamma, epsilon: _results(x, gamma),
    step=Step("RmsNorm", Core.AICORE),
)
def rms_norm(call: Composer, x: Operand, gamma: Operand, epsilon: float, y: Operand, rstd: Operand) -> None:
    """`x * rstd * gamma`, where `rstd` is `1 / sqrt(mean(x * x) + epsilon)` over the last axes, those of `gamma`.

    From the A2 on, `gamma` may be FLOAT whatever `x` is. `rstdOut` may leave out its last axes of size 1. The 310B has
    no kernel. That of the 310P needs 32 bytes in the last axis, which phase 1 does not check and `aclnn check` does.
    """
    _check_dtypes(call, x, gamma, y)
    _normalise(call, x, gamma, epsilon, y, rstd)


@operator(
    "GemmaRmsNorm(Tensor x, Tensor gamma, double epsilon = 1e-6, out const Tensor yOut, out const Tensor rstdOut)",
    "nn/gemma_rms_norm",
    {"x gamma yOut": FLOATS_FROM_A2, "rstdOut": _STATISTIC},
    results=lambda x, gamma, epsilon: _results(x, gamma),
    step=Step("GemmaRmsNorm", Core.AICORE),
)
def gemma_rms_norm(call: Composer, x: Operand, gamma: Operand, epsilon: float, y: Operand, rstd: Operand) -> None:
    """RmsNorm with the weights `1 + gamma`. Only on the 950 may `gamma` be FLOAT whatever `x` is."""
    checks.require_kernel(call, FLOATS_FROM_A2, "an A2 or a later chip")
    _check_dtypes(call, x, gamma, y, *([] if call.chip.is_950 else [gamma]))
    _normalise(call, x, gamma, epsilon, y, rstd, adds_one=True)


def _normalise(
    call: Composer, x: Operand, gamma: Operand, epsilon: float, y: Operand, rstd: Operand, *, adds_one: bool = False
) -> None:
    checks.require_supported(call, _STATISTIC, rstd)
    if y.is_empty and rstd.is_empty:
        return
    with checks.during_tiling():
        _check_rows(call, x, gamma, y)
        if x.is_empty:
            raise invalid(f"x has shape {list(x.shape)}, but must not be empty unless both outputs are")
        if any(size not in (1, *x.shape[axis : axis + 1]) for axis, size in enumerate(rstd.shape)):
            raise invalid(f"rstdOut has shape {list(rstd.shape)}, but each size must be that of x, or 1")
        require_epsilon(epsilon)
    if rstd.size * gamma.size != x.size:
        raise undefined(f"rstdOut has shape {list(rstd.shape)}, but there are {x.size // gamma.size} rows")
    values = call.read(x)
    scale = inverse_rms(values, gamma.rank, epsilon)
    call.write(y, values * scale * (call.read(gamma) + 1 if adds_one else call.read(gamma)))
    call.write(rstd, scale)


@operator(
    "RmsNormGrad(Tensor dy, Tensor x, Tensor rstd, Tensor gamma, out const Tensor dxOut, out const Tensor dgammaOut)",
    "nn/rms_norm_grad",
    {"dy x gamma dxOut": _NORMALISED, "rstd dgammaOut": _STATISTIC},
    results=lambda grad, x, rstd, gamma: [(x.dtype, x.shape), (DType.FLOAT, gamma.shape)],
    step=Step("RmsNormGrad", Core.AICORE),
)
def rms_norm_grad(
    call: Composer, grad: Operand, x: Operand, rstd: Operand, gamma: Operand, x_out: Operand, gamma_out: Operand
) -> None:
    """The gradients of RmsNorm's `x` and `gamma`.

    The dtypes and chips are as there. The 910A takes only rows of a multiple of 64 elements, and only the 950 takes a
    batch without rows.
    """
    _check_dtypes(call, x, gamma, grad, x_out)
    checks.require_supported(call, _STATISTIC, rstd, gamma_out)
    if x_out.is_empty and gamma_out.is_empty:
        return
    first = x.rank - gamma.rank
    with checks.during_tiling():
        _check_rows(call, x, gamma, grad, x_out)
        checks.require_shape(gamma_out, gamma.shape)
        require_size(math.prod(x.shape[:first]), rstd)
        if (*rstd.shape, *(1,) * first)[:first] != x.shape[:first]:
            raise invalid(f"rstd has shape {list(rstd.shape)}, but must start with {list(x.shape[:first])}, as x does")
        if call.chip.family is Family.ASCEND910 and gamma.size % 64:
            raise invalid(f"gamma has {gamma.size} elements; {call.chip.name} needs a multiple of 64")
        if x.is_empty and not call.chip.is_950:
            raise invalid(f"x has shape {list(x.shape)}; {call.chip.name} needs at least one row")
    if x.is_empty:
        return clear(call, gamma_out)
    for out, result in zip((x_out, gamma_out), rms_gradients(call, grad, x, rstd, gamma), strict=True):
        call.write(out, result)


def rms_gradients(call: Composer, grad: Operand, x: Operand, rstd: Operand, gamma: Operand) -> tuple[Array, Array]:
    """Of `x` and of `gamma`."""
    first = x.rank - gamma.rank
    scales = call.read(rstd).reshape(statistic_shape(x, gamma.rank))
    grads, unit = call.read(grad), call.read(x) * scales
    weighted = grads * call.read(gamma)
    return scales * (weighted - unit * (weighted * unit).mean(range(first, x.rank))), (grads * unit).sum(range(first))


@operator(
    "AddRmsNorm(Tensor x1, Tensor x2, Tensor gamma, double epsilon = 1e-6, out Tensor yOut, out Tensor? rstdOut, "
    "out Tensor? xOut)",
    "nn/add_rms_norm",
    {"x1 x2 gamma yOut xOut": _ADDENDS, "rstdOut": _STATISTIC},
    results=lambda x1, x2, gamma, epsilon: [*_results(x1, gamma), (x1.dtype, x1.shape)],
    step=None,
)
def add_rms_norm(
    call: Composer,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    epsilon: float,
    y: Operand,
    rstd: Operand | None,
    total: Operand | None,
) -> None:
    """RmsNorm of `x1 + x2`, which is written to `xOut` too.

    With FLOAT16 and BF16, `rstdOut` may be null, and then `xOut` too. `gamma` then has the shape [1, n], for a last
    axis of size n. The chips before the 950 round a FLOAT16 sum before they normalise it. Any other is normalised
    unrounded, so RmsNorm of `xOut` differs from `yOut` in the last place of about a fifth of BF16 values.
    """
    if rstd and not total:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "xOut is null, but a tensor is required beside rstdOut")
    checks.require_supported(call, _PASSED, x1)
    if rstd:
        checks.require_supported(call, _STATISTIC, rstd)
    elif x1.dtype is DType.FLOAT:
        raise invalid("rstdOut is null and x1 is DT_FLOAT, which needs rstdOut")
    for x in filter(None, (x2, gamma, y, total)):
        checks.require_same_dtype(x, "x1", x1.dtype)
    for x, most in ((x1, checks.MOST_AXES), (gamma, checks.MOST_AXES if rstd else 2)):
        require_axes(x, 1, most)
    for x in filter(None, (x2, y, total)):
        checks.require_shape(x, x1.shape)
    if x1.is_empty or gamma.is_empty:
        return
    with refusing_with(kernel_refused):
        _check_for_adding_kernel(call, x1, gamma, epsilon, has_rstd=bool(rstd))
    first, second, weights = (call.read(each) for each in (x1, x2, gamma))
    results = call.record(_ADD_RMS_NORM, first, second, weights)
    scales = call.record_result(DType.FLOAT, statistic_shape(x1, gamma.rank) if rstd else (0,))
    sums = call.record_result(x1.dtype, x1.shape if total else (0,))
    values, weights = kept_sum(call, first + second, x1.dtype), weights if rstd else weights.squeezed(0)
    scale = inverse_rms(values, weights.rank, epsilon)
    deliver(call, y, values * scale * weights, results)
    deliver(call, total, values, sums)
    deliver(call, rstd, scale, scales)


def kept_sum(call: Composer, values: Array, dtype: DType) -> Array:
    """The chips before the 950 add FLOAT16 as such."""
    return call.round(values, dtype).to(values.dtype) if dtype is DType.FLOAT16 and not call.chip.is_950 else values


def _check_for_adding_kernel(call: Composer, x: Operand, gamma: Operand, epsilon: float, *, has_rstd: bool) -> None:
    if not _ADDENDS[call.chip]:
        raise invalid(f"{call.chip.name} has no kernel for this operator")
    if has_rstd:
        require_row(x, gamma)
    elif gamma.shape != (1, x.shape[-1]):
        raise invalid(f"gamma has shape {list(gamma.shape)}, but without rstdOut needs [1, {x.shape[-1]}]")
    require_epsilon(epsilon)


def _check_dtypes(call: Composer, x: Operand, gamma: Operand, *like_x: Operand) -> None:
    checks.require_kernel(call, _NORMALISED, _CHIPS)
    checks.require_one_dtype(call, _NORMALISED, x, *like_x, *([gamma] if call.chip.is_before_a2 else []))
    require_float_or_like(x, gamma)


def _check_rows(call: Composer, x: Operand, gamma: Operand, *like_x: Operand) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    require_row(x, gamma)
    if gamma.is_empty:
        raise invalid(f"gamma has shape {list(gamma.shape)}, but must not be empty")
    for each in like_x:
        checks.require_shape(each, x.shape)
    if call.chip.family is Family.ASCEND310P and x.shape[-1] * x.dtype.bits < 256:
        call.depart(f"x has shape {list(x.shape)}; {call.chip.name} needs 32 bytes in the last axis")


def require_row(x: Operand, gamma: Operand) -> None:
    if gamma.rank == 0 or gamma.shape != x.shape[-gamma.rank :]:
        raise invalid(f"gamma has shape {list(gamma.shape)}, but must match the last axes of {x.name}, {list(x.shape)}")


def require_epsilon(epsilon: float) -> None:
    if epsilon < 0:
        raise invalid(f"epsilon is {epsilon}, but must not be negative")
