"""aclnnGroupNorm."""

import math

from aclnn.ir.array import full
from aclnn.ir.formulas import sqrt
from aclnn.level0.composer import Value
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, imply, invalid, kernels, operator
from aclnn.ops.implied import Implied
from aclnn.ops.norm.common import deliver
from aclnn.ops.norm.rows import fill_for_empty_rows, standardised
from aclnn.ops.terms import SHORT_FLOATS, DType, Family

_CHANNELS_NOT_SECOND = ("NHWC", "HWCN", "NDHWC")
_WITH_RSTD, _WITH_VARIANCE = Step("GroupNormSilu", Core.AICORE), Step("GroupNorm", Core.AICORE)
SIZES_OF_X = {
    "n": Implied("the first size of `x`", lambda given: given.x.shape[0]),
    "c": Implied("the second size of `x`", lambda given: given.x.shape[1]),
    "hxw": Implied("the product of the other sizes of `x`", lambda given: math.prod(given.x.shape[2:])),
}


def _results(
    x: Operand, gamma: object, beta: object, batch: int, channels: int, area: int, groups: int, epsilon: float
) -> Results:
    _check_attributes(channels, groups, epsilon)
    return [(x.dtype, x.shape), *[(x.dtype, (x.shape[0], groups))] * 2]


@operator(
    "GroupNorm(Tensor self, Tensor? gamma, Tensor? beta, int64_t N, int64_t C, int64_t HxW, int64_t group, "
    "double eps = 1e-5, out Tensor out, out Tensor meanOut, out Tensor rstdOut)",
    "nn/group_norm",
    SHORT_FLOATS,
    step=None,
    results=_results,
)
def group_norm(
    call: Composer,
    x: Operand,
    gamma: Operand | None,
    beta: Operand | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    epsilon: float,
    out: Operand,
    mean_out: Operand,
    rstd_out: Operand,
) -> None:
    """Brings each group of channels to mean 0 and variance 1, and applies each channel's `gamma` and `beta`.

    `N` and `C` are the first two sizes of `self`, and `HxW` is the product of the others. The 310B and the 910A
    work `rstdOut` out from the variance in the dtype of `self`.
    """
    checks.require_supported(call, SHORT_FLOATS, x)
    for each in filter(None, (gamma, beta, out, mean_out, rstd_out)):
        checks.require_same_dtype(each, "self", x.dtype)
    _check_attributes(channels, groups, epsilon)
    _check_layout(call, x, (batch, channels, area), out)
    for each in (mean_out, rstd_out):
        checks.require_shape(each, (batch, groups))
    for each in filter(None, (gamma, beta)):
        checks.require_shape(each, (channels,))
    if x.is_empty:
        return fill_for_empty_rows(call, mean_out, rstd_out)
    inputs: list[Value] = [call.view(x)]
    for given, step in ((gamma, kernels.ONES_LIKE), (beta, kernels.ZEROS_LIKE)):
        inputs.append(call.view(given) if given else call.record(step, dtype=x.dtype, shape=(channels,)))
    grouped = groups, channels // groups
    per_channel = grouped + (1,) * (x.rank - 2)
    values, mean, variance = standardised(call.read(x).split(1, grouped), x.rank - 1, epsilon)
    values = values * call.read(gamma).reshape(per_channel) if gamma else values
    values = values + call.read(beta).reshape(per_channel) if beta else values
    gives_rstd = call.chip.family not in (Family.ASCEND310B, Family.ASCEND910)
    is_widened = call.chip.family is Family.ASCEND910 and x.dtype is DType.FLOAT16
    inputs = [call.record_cast(each, DType.FLOAT) if is_widened else each for each in inputs]
    made = [call.record(_WITH_RSTD if gives_rstd else _WITH_VARIANCE, *inputs)]
    made += [call.record_result(made[0].dtype, (batch, groups)) for _ in range(2)]
    results, means, spreads = (call.record_cast(each, x.dtype) if is_widened else each for each in made)
    deliver(call, out, values, results)
    deliver(call, mean_out, mean, means)
    if gives_rstd:
        return deliver(call, rstd_out, 1 / sqrt(variance + epsilon), spreads)
    total = call.round(variance, x.dtype).to(DType.FLOAT) + full((), epsilon, x.dtype).to(DType.FLOAT)
    total = call.step(kernels.ADD, total, x.dtype, reads=[spreads])
    return call.write(rstd_out, call.step(kernels.RSQRT, 1 / sqrt(total.to(DType.FLOAT)), x.dtype, reads=[total]))


imply(group_norm, **SIZES_OF_X)


def require_groups(channels: int, groups: int) -> None:
    if groups <= 0 or channels % groups:
        raise invalid(f"group is {groups}, but must be positive and divide C, which is {channels}")


def _check_attributes(channels: int, groups: int, epsilon: float) -> None:
    require_groups(channels, groups)
    if not epsilon > 0:
        raise invalid(f"eps is {epsilon}, but must be positive")


def _check_layout(call: Composer, x: Operand, sizes: tuple[int, int, int], out: Operand) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.rank < 2:
        raise invalid(f"self has shape {list(x.shape)}, but must have at least 2 axes")
    checks.require_shape(out, x.shape)
    if sizes != (actual := (*x.shape[:2], math.prod(x.shape[2:]))):
        raise invalid(f"N, C and HxW are {list(sizes)}, but must be {list(actual)}, as self has shape {list(x.shape)}")
    checks.require_same_format(out, x)
    checks.require_plain_format(x)
    if (format := x.spec.format).name in _CHANNELS_NOT_SECOND:
        raise invalid(f"self has format {format.name}, but must have its channels second, as in NCHW")
