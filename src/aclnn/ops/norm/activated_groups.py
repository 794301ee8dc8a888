"""GroupNorm and then SiLU or Swish in one kernel, as diffusion models have it."""

import math
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import sqrt
from aclnn.level0.composer import Value
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, kernel_refused, kernels, operator
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.norm.common import require_float_or_like, require_size
from aclnn.ops.norm.group import require_groups
from aclnn.ops.norm.rows import fill_for_empty_rows, standardised
from aclnn.ops.quant.contracts import copy_out
from aclnn.ops.rules import (
    FLOATS_FROM_A2,
    FLOATS_WITH_310P,
    FROM_A2,
    WITH_310P,
    are_empty,
    kernel,
    require_axes,
    require_bounds,
    require_dtypes,
    require_shapes,
)
from aclnn.ops.terms import SHORT_FLOATS, Chip, DType
from aclnn.ops.training import clear, present, sigmoids

_MOST_CHANNELS_IN_GROUP = 4000
_FORMAT = "mut char*? dataFormatOptional"


def _by_channel(call: Composer, factors: Operand, x: Operand, groups: int) -> Array:
    return call.read(factors).reshape((groups, x.shape[1] // groups, *(1,) * (x.rank - 2)))


def _grouped(call: Composer, x: Operand, groups: int) -> Array:
    return call.read(x).split(1, (groups, x.shape[1] // groups))


def _normalised(
    call: Composer,
    x: Operand,
    gamma: Operand | None,
    beta: Operand | None,
    groups: int,
    eps: float,
    slope: float | None,
) -> list[Array]:
    """The result, the means and the reciprocal deviations. Without a `slope` there is no activation."""
    values, mean, variance = standardised(_grouped(call, x, groups), x.rank - 1, eps)
    values = values * _by_channel(call, gamma, x, groups) if gamma else values
    values = values + _by_channel(call, beta, x, groups) if beta else values
    return [values if slope is None else values * sigmoids(values * slope)[0], mean, 1 / sqrt(variance + eps)]


def _statistics_dtype(chip: Chip, x: Operand, gamma: Operand | None, beta: Operand | None) -> DType:
    return (gamma or beta or x).dtype if chip.is_950 else x.dtype


def _silu_results(x: Operand, gamma: Operand | None, beta: Operand | None, groups: int, *_: Any, chip: Chip) -> Results:
    return [(x.dtype, x.shape), *[(_statistics_dtype(chip, x, gamma, beta), (x.shape[0], groups))] * 2]


def _declare_silu(version: str, option: str, doc: str) -> None:
    def compose(call: Composer, x: Operand, gamma: Operand | None, beta: Operand | None, *rest: Any) -> None:
        groups, eps, *activates, out, mean, rstd = rest
        checks.require_supported(call, SHORT_FLOATS, x, *present(gamma, beta))
        require_float_or_like(x, gamma, beta)
        dtype = _statistics_dtype(call.chip, x, gamma, beta)
        require_dtypes(call, (beta, (gamma or beta or x).dtype), (out, x.dtype), (mean, dtype), (rstd, dtype))
        require_axes(x, 2)
        shape = x.shape[0], groups
        require_shapes((out, x.shape), (mean, shape), (rstd, shape), (gamma, x.shape[1:2]), (beta, x.shape[1:2]))
        require_groups(x.shape[1], groups)
        if not eps > 0 or (0 in x.shape[:2] and not call.chip.is_950):
            raise invalid(f"eps is {eps} and self has shape {list(x.shape)}, but eps, N and C must be positive")
        if x.is_empty:
            return fill_for_empty_rows(call, mean, rstd)
        inputs: list[Value] = [call.view(each) for each in present(x, gamma, beta)]
        with refusing_with(kernel_refused):
            checks.require_kernel(call, FLOATS_WITH_310P, WITH_310P)
            for given, step in () if call.chip.is_950 else ((gamma, kernels.ONES_LIKE), (beta, kernels.ZEROS_LIKE)):
                if not given:  # it is made in the dtype of `self`, which the other must then have
                    require_dtypes(call, (gamma or beta, x.dtype))
                    inputs.append(call.record(step, dtype=x.dtype, shape=x.shape[1:2]))
        made = [
            call.record(Step("GroupNormSilu", Core.AICORE), *inputs),
            *(call.record_result(dtype, shape) for _ in "ab"),
        ]
        results = _normalised(call, x, gamma, beta, groups, eps, 1 if all(activates) else None)
        for each, values, interim in zip((out, mean, rstd), results, made, strict=True):
            copy_out(call, each, values, interim)
        return None

    operator(
        f"""GroupNormSilu{version}(Tensor self, Tensor? gamma, Tensor? beta, int64_t group, double eps = 1e-5, {option}
        out Tensor out, out Tensor meanOut, out Tensor rstdOut)""",
        "nn/group_norm_silu",
        FLOATS_WITH_310P,
        results=_silu_results,
        step=None,
        doc=doc,
    )(compose)


_declare_silu("", "", "`aclnnGroupNorm`, and then SiLU. On the 950 the statistics have the dtype of `gamma`.")
_declare_silu("V2", "bool activateSilu = true,", "`aclnnGroupNormSilu`, where SiLU is optional.")


@operator(
    f"""GroupNormSwish(Tensor x, Tensor gamma, Tensor beta, int64_t numGroups, {_FORMAT}, double eps = 1e-5,
    bool activateSwish = true, double swishScale = 1, out const dense Tensor yOut, out const dense Tensor meanOut,
    out const dense Tensor rstdOut)""",
    "nn/group_norm_swish",
    FLOATS_FROM_A2,
    results=lambda x, gamma, beta, groups, *_: [(x.dtype, x.shape), *[(gamma.dtype, (x.shape[0], groups))] * 2],
    step=kernel("GroupNormSwish"),
)
def group_norm_swish(call: Composer, x: Operand, gamma: Operand, beta: Operand, groups: int, *rest: Any) -> None:
    """`aclnnGroupNorm`, and then `y * sigmoid(swishScale * y)`. The channels are second, whatever the format says."""
    _, eps, activates, slope, out, mean, rstd = rest
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(call, (x, FLOATS_FROM_A2), (out, x.dtype), *((each, gamma.dtype) for each in (beta, mean, rstd)))
    require_float_or_like(x, gamma)
    if are_empty(out, mean, rstd):
        return
    with checks.during_tiling():
        require_axes(x, 2)
        require_shapes((gamma, x.shape[1:2]), (beta, x.shape[1:2]))
        require_groups(x.shape[1], groups)
    with unchecked():
        require_bounds(("the size of x", x.size, 1, 1 << 62))
        require_shapes((out, x.shape), (mean, (x.shape[0], groups)), (rstd, (x.shape[0], groups)))
    results = _normalised(call, x, gamma, beta, groups, eps, slope if activates else None)
    for each, values in zip((out, mean, rstd), results, strict=True):
        call.write(each, values)


@operator(
    f"""GroupNormSwishGrad(Tensor dy, Tensor mean, Tensor rstd, Tensor x, Tensor gamma, Tensor beta, int64_t numGroups,
    {_FORMAT}, double swishScale = 1, bool dgammaIsRequire = true, bool dbetaIsRequire = true,
    out const Tensor dxOut, out const Tensor dgammaOut, out const Tensor dbetaOut)""",
    "nn/group_norm_swish_grad",
    FLOATS_FROM_A2,
    results=lambda dy, mean, rstd, *rest: [(each.dtype, each.shape) for each in rest[:3]],
    step=kernel("GroupNormSwishGrad"),
)
def group_norm_swish_grad(call: Composer, dy: Operand, mean: Operand, rstd: Operand, x: Operand, *rest: Any) -> None:
    """The gradients of `aclnnGroupNormSwish`. One that is not required is zeros. The limits are the manual's."""
    gamma, beta, groups, _, slope, wants_gamma, wants_beta, dx, dgamma, dbeta = rest
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    checks.require_one_dtype(call, FLOATS_FROM_A2, dy, mean, rstd, x, gamma, beta, dx, dgamma, dbeta)
    if are_empty(dx, dgamma, dbeta):
        return
    with checks.during_tiling():
        require_axes(dy, 2)
        require_groups(channels := dy.shape[1], groups)
        require_bounds(("the number of channels in a group", channels // groups, 1, _MOST_CHANNELS_IN_GROUP))
        for size, sized in ((dy.shape[0] * groups, (mean, rstd)), (channels, (gamma, beta))):
            require_size(size, *sized)
    with unchecked():
        require_shapes((x, dy.shape), (dx, dy.shape), (dgamma, gamma.shape), (dbeta, beta.shape))
    means, scales = (call.read(each).reshape((x.shape[0], groups, *(1,) * (x.rank - 1))) for each in (mean, rstd))
    standard, factors = (_grouped(call, x, groups) - means) * scales, _by_channel(call, gamma, x, groups)
    gated = (standard * factors + _by_channel(call, beta, x, groups)) * slope
    high, low = sigmoids(gated)
    grads, area = (_grouped(call, dy, groups) * high * (1 + gated * low)).stored(), range(3, x.rank + 1)
    of_gamma, of_beta = (grads * standard).sum(area).stored(), grads.sum(area).stored()
    size = math.prod(x.shape[1:]) // groups
    along, level = ((each * factors).sum(2) / size for each in (of_gamma, of_beta))
    call.write(dx, (grads * factors - standard * along - level) * scales)
    for out, values, is_wanted in ((dgamma, of_gamma, wants_gamma), (dbeta, of_beta, wants_beta)):
        call.write(out, values.sum(0)) if is_wanted else clear(call, out)
