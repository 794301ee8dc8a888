"""aclnnRmsNorm and aclnnAddRmsNorm."""

import math

from aclnn.ops import AclnnError, Composer, Operand, Results, Status, checks, invalid, operator, step_failed
from aclnn.ops.norm.rows import inverse_rms, statistic_shape
from aclnn.ops.terms import ByChip, DType, Family

_NORMALISED = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_ADDENDS = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")
_PASSED = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16", on_910="BF16")  # by AddRmsNorm's checks
_STATISTIC = ByChip("FLOAT")


def _results(x: Operand, gamma: Operand) -> Results:
    return [(x.dtype, x.shape), (DType.FLOAT, statistic_shape(x, gamma.rank))]


@operator(
    "RmsNorm(Tensor x, Tensor gamma, double epsilon = 1e-6, out const Tensor yOut, out const Tensor rstdOut)",
    "nn/rms_norm",
    {"x gamma yOut": _NORMALISED, "rstdOut": _STATISTIC},
    results=lambda x, gamma, epsilon: _results(x, gamma),
)
def rms_norm(call: Composer, x: Operand, gamma: Operand, epsilon: float, y: Operand, rstd: Operand) -> None:
    """`x * rstd * gamma`, where `rstd` is `1 / sqrt(mean(x * x) + epsilon)` over the last axes, those of `gamma`.

    From the A2 on, `gamma` may be FLOAT whatever `x` is. `rstdOut` may leave out its last axes of size 1. On the
    310P, the last axis must hold at least 32 bytes. The 310B has no kernel.
    """
    checks.require_kernel(call, _NORMALISED, "a 310P, a 910A or a later chip")
    checks.require_supported(call, _NORMALISED, x, gamma)
    if gamma.dtype is not DType.FLOAT or call.chip.is_before_a2:
        checks.require_same_dtype(gamma, "x", x.dtype)
    checks.require_same_dtype(y, "x", x.dtype)
    checks.require_supported(call, _STATISTIC, rstd)
    if not 1 <= x.rank <= checks.MOST_AXES:
        raise checks.tiling_failed(f"x has {x.rank} axes, but must have from 1 to {checks.MOST_AXES}")
    _require_row(x, gamma)
    if gamma.is_empty:
        raise checks.tiling_failed(f"gamma has shape {list(gamma.shape)}, but must not be empty")
    with checks.during_tiling():
        checks.require_shape(y, x.shape)
    if x.is_empty:
        return
    shape = statistic_shape(x, gamma.rank)
    if rstd.shape != shape[: rstd.rank] or rstd.size != math.prod(shape):
        raise checks.tiling_failed(f"rstdOut has shape {list(rstd.shape)}, but must have shape {list(shape)}")
    if call.chip.family is Family.ASCEND310P and x.shape[-1] * x.dtype.bits < 256:
        raise checks.tiling_failed(f"x has shape {list(x.shape)}; {call.chip.name} needs 32 bytes in the last axis")
    _require_epsilon(epsilon)
    values = call.read(x)
    scale = inverse_rms(values, gamma.rank, epsilon)
    call.write(y, values * scale * call.read(gamma))
    call.write(rstd, scale)


@operator(
    "AddRmsNorm(Tensor x1, Tensor x2, Tensor gamma, double epsilon = 1e-6, out Tensor yOut, out Tensor? rstdOut, "
    "out Tensor? xOut)",
    "nn/add_rms_norm",
    {"x1 x2 gamma yOut xOut": _ADDENDS, "rstdOut": _STATISTIC},
    results=lambda x1, x2, gamma, epsilon: [*_results(x1, gamma), (x1.dtype, x1.shape)],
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
    axis of size n. The chips before the 950 round a FLOAT16 sum before they normalise it.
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
        if not 1 <= x.rank <= most:
            raise invalid(f"{x.name} has {x.rank} axes, but must have from 1 to {most}")
    for x in filter(None, (x2, y, total)):
        checks.require_shape(x, x1.shape)
    if x1.is_empty or gamma.is_empty:
        return
    if not _ADDENDS[call.chip]:
        raise step_failed(f"{call.chip.name} has no kernel for this operator")
    _require_epsilon(epsilon)
    weights = call.read(gamma)
    if rstd:
        _require_row(x1, gamma)
        checks.require_result_shape(rstd, statistic_shape(x1, gamma.rank), step_failed)
    elif gamma.shape == (1, x1.shape[-1]):
        weights = weights.squeezed(0)
    else:
        raise checks.tiling_failed(
            f"gamma has shape {list(gamma.shape)}, but without rstdOut needs [1, {x1.shape[-1]}]"
        )
    values = call.read(x1) + call.read(x2)
    if x1.dtype is DType.FLOAT16 and not call.chip.is_950:
        values = call.round(values, x1.dtype).to(values.dtype)
    scale = inverse_rms(values, weights.rank, epsilon)
    for out, result in ((y, values * scale * weights), (total, values), (rstd, scale)):
        if out:
            call.write(out, result)


def _require_row(x: Operand, gamma: Operand) -> None:
    if gamma.rank == 0 or gamma.shape != x.shape[-gamma.rank :]:
        raise checks.tiling_failed(
            f"gamma has shape {list(gamma.shape)}, but must match the last axes of {x.name}, {list(x.shape)}"
        )


def _require_epsilon(epsilon: float) -> None:
    if epsilon < 0:
        raise checks.tiling_failed(f"epsilon is {epsilon}, but must not be negative")
