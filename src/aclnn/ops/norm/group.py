"""aclnnGroupNorm."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.status import invalid
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, operator, optional, output, tensor
from aclnn.ops.norm.rows import standardised
from aclnn.ops.reduction.axes import fill

_VALUES = ByChip("FLOAT FLOAT16", from_a2="BF16")

_CHANNELS_NOT_SECOND = ("NHWC", "HWCN", "NDHWC")


def _results(
    x: Operand, gamma: object, beta: object, batch: int, channels: int, area: int, groups: int, epsilon: float
) -> Results:
    _check_attributes(channels, groups, epsilon)
    return [(x.dtype, x.shape), *[(x.dtype, (x.shape[0], groups))] * 2]


@operator(
    "GroupNorm",
    tensor("self", _VALUES),
    optional(tensor("gamma", _VALUES)),
    optional(tensor("beta", _VALUES)),
    *(attribute(f"int64_t {name}") for name in ("N", "C", "HxW", "group")),
    attribute("double eps"),
    *(output(name, _VALUES) for name in ("out", "meanOut", "rstdOut")),
    header="aclnn_group_norm.h",
    library="nn",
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

    `N` and `C` are the first two sizes of `self`, and `HxW` is the product of the others.
    """
    checks.require_supported(call, _VALUES, x)
    for each in filter(None, (gamma, beta, out, mean_out, rstd_out)):
        checks.require_same_dtype(each, "self", x.dtype)
    _check_attributes(channels, groups, epsilon)
    _check_layout(call, x, (batch, channels, area), out)
    for each in (mean_out, rstd_out):
        checks.require_shape(each, (batch, groups))
    for each in filter(None, (gamma, beta)):
        checks.require_shape(each, (channels,))
    if x.is_empty:
        fill(call, mean_out, 0)
        return fill(call, rstd_out, math.nan)
    grouped = groups, channels // groups
    per_channel = grouped + (1,) * (x.rank - 2)
    values, mean, rstd = standardised(call.read(x).split(1, grouped), x.rank - 1, epsilon)
    values = values * call.read(gamma).reshape(per_channel) if gamma else values
    call.write(out, values + call.read(beta).reshape(per_channel) if beta else values)
    call.write(mean_out, mean)
    call.write(rstd_out, rstd)


def _check_attributes(channels: int, groups: int, epsilon: float) -> None:
    if groups <= 0 or channels % groups:
        raise invalid(f"group is {groups}, but must be positive and divide C, which is {channels}")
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
