"""SwiGLU and its kin with results in floats. The gradients' references are PyTorch's own."""

import torch
from harness import INVALID, NULL, STEP_FAILED, UNSUPPORTED
from oracle import A950, B310, P310
from tables import Case, Refused, T, accepted, table
from torch.nn import functional

from cases.grouped_products import listed
from cases.variants import TILING, Call, singles

FLOATS = "FLOAT FLOAT16 BF16"
FROM_A2, ON_950 = accepted("", from_a2=FLOATS), accepted("", on_950=FLOATS)


def swiglu(x, mode=0, is_left=True, limit=7.0, alpha=1.702, bias=1.0, dim=-1):
    a, b = (x[..., ::2], x[..., 1::2]) if mode == 1 else x.chunk(2, dim)[:: 1 if is_left else -1]
    if mode == 0:
        return functional.silu(a) * b
    if mode == 3:
        return functional.silu(a).clamp(max=limit) * b.clamp(-limit, limit)
    return a.clamp(max=limit) * torch.sigmoid(alpha * a.clamp(max=limit)) * (b.clamp(-limit, limit) + bias)


def gradient(function, x, grad):
    return torch.autograd.functional.vjp(function, x, grad)[1]


def only_first(rows, sizes):
    return rows if sizes is None else rows * (torch.arange(len(rows)) < sizes.sum())[:, None]


table(
    "SwiGluGrad",
    lambda grad, x, dim: gradient(lambda x: swiglu(x, dim=dim), x, grad),
    accepted("", from_a2=FLOATS, on_310p="FLOAT FLOAT16"),
    [(T(3, 32), T(3, 64), -1), Case(T(2, 3, 5), T(2, 6, 5), 1, chips=[A950])],
    [
        Refused(T(2, 2), T(2, 6), 1, match="yGrad has shape", status=TILING),
        Refused(T(2, 3), T(2, 6), 1, match="halves of 12 bytes", status=TILING, chip=P310),
    ],
)


def ge_glu_gradient(grad, x, gelu, dim, approximate, is_left=False):
    order = 1 if is_left else -1
    gate, other = x.chunk(2, dim)[::order]
    by_gate = gradient(lambda x: functional.gelu(x, approximate=("none", "tanh")[approximate]), gate, grad * other)
    return torch.cat([by_gate, grad * gelu][::order], dim)


for name, sides in [("GeGluBackward", [(), ()]), ("GeGluV3Backward", [(True,), (False,)])]:
    table(
        name,
        ge_glu_gradient,
        accepted("", from_a2=FLOATS, on_310p="FLOAT FLOAT16"),
        [(T(3, 19), T(3, 38), T(3, 19), -1, 0, *sides[0]), (T(2, 3, 5), T(2, 6, 5), T(2, 3, 5), 1, 1, *sides[1])],
        [
            Refused(T(2), T(4), T(2), 0, 2, *sides[0], match="approximate is 2"),
            Refused(T(3), T(4), T(2), 0, 1, *sides[0], match="gradOutput has shape"),
            Refused(T(2), T(4), T(2), 0, 1, *sides[0], match="no kernel", status=STEP_FAILED, chip=B310),
        ],
    )

table(
    "GeluMul",
    lambda x, form: functional.gelu(x.chunk(2, -1)[0], approximate=form or "none") * x.chunk(2, -1)[1],
    FROM_A2,
    [(T(3, 38), None), (T(2, 2, 6), "tanh")],
    [
        Refused(T(2, 4), "erf", match="must be 'none' or 'tanh'", status=TILING),
        Refused(T(2, 1026), None, match="length of a row is 1026", status=TILING),
        Refused(T(4), None, match="must have 2 or 3", status=TILING),
        Refused(T(2, 4), None, out=[T(2, 4)], match="should have shape", status=UNSUPPORTED),
    ],
)
table(
    "FatreluMul",
    lambda x, threshold: functional.threshold(x.chunk(2, -1)[0], threshold.item() - 1e-9, 0) * x.chunk(2, -1)[1],
    accepted("", from_a2=FLOATS, not_on_950=FLOATS),
    [(T(3, 38), T(values=[0.5]))],
)


def clipped(x, groups, dim, alpha, limit, bias, is_interleaved, is_late=0):
    rows = x.reshape(x.shape[:dim].numel(), -1)
    rows = torch.cat([rows[:, ::2], rows[:, 1::2]], 1) if is_interleaved else rows
    values = only_first(swiglu(rows, 2 + is_late, True, limit, alpha, bias), groups)
    return values.reshape(x.chunk(2, dim)[0].shape)


OPTIONS = {"groups": None, "dim": -1, "alpha": 1.5, "limit": 3.0, "bias": 0.5, "interleaved": True}
GROUPED = {"x": T(5, 4, 3), "groups": listed(1, 2), "dim": 1}
call = Call({"out": T(3, 19)}, x=T(3, 38), **OPTIONS)
table(
    "ClippedSwiglu",
    clipped,
    FROM_A2,
    [call.first(), call.case(**GROUPED), call.case(**GROUPED, interleaved=False)],
    [
        call.refused("must be even", x=T(3, 37)),
        call.refused("groupIndexOptional is", INVALID, groups=singles(2)),
        call.refused("groupIndexOptional has shape", groups=listed([1], [2])),
        call.refused("out has shape", out=T(3, 18)),
    ],
)
call = Call({"out": T(3, 19)}, x=T(3, 38), **OPTIONS, mode=1)
table(
    "ClippedSwigluV2",
    clipped,
    ON_950,
    [call.first(), call.case(chips=[A950], **GROUPED, interleaved=False)],
    [call.refused("clampMode is 2", chip=A950, mode=2)],
)
call = Call({}, grad=T(3, 19), x=T(3, 38), **OPTIONS)
table(
    "ClippedSwigluGrad",
    lambda grad, x, *options: gradient(lambda x: clipped(x, *options), x, grad),
    FROM_A2,
    [call.first(), call.case(grad=T(5, 2, 3), **GROUPED, interleaved=False)],
)


def weighted(x, weights, groups, limit):
    rows = swiglu(x.flatten(0, -2), 2 * (limit > 0), True, limit, 1, 0)
    return only_first(rows if weights is None else rows * weights.reshape(-1, 1), groups).unflatten(0, x.shape[:-1])


def weighted_gradients(grad, x, weights, origin, groups, limit):
    by_weight = None if weights is None else only_first((grad * origin).sum(1, keepdim=True), groups)
    return gradient(lambda x: weighted(x, weights, groups, limit), x, grad), by_weight


call = Call({"out": T(4, 3)}, x=T(4, 6), weights=None, groups=None, limit=-1.0)
table(
    "SwigluGroup",
    weighted,
    ON_950,
    [call.first(), call.case(chips=[A950], x=T(2, 2, 6), weights=singles(4), groups=listed(1, 2), limit=2.0)],
    [
        call.refused("clampLimit is 0", chip=A950, limit=0.0),
        call.refused("weightOptional is DT_FLOAT16", chip=A950, weights=T(4)),
        call.refused("size of weightOptional is 3", chip=A950, weights=singles(3)),
    ],
)
call = Call({"out": T(4, 6), "sums": None}, grad=T(4, 3), x=T(4, 6), weights=None, origin=None, groups=None, limit=-1.0)
table(
    "SwigluGroupQuantGrad",
    weighted_gradients,
    ON_950,
    [call.first(), call.case(chips=[A950], weights=singles(4, 1), origin=T(4, 3), groups=listed(1, 2), limit=2.01)],
    [
        call.refused("yOriginOptional is null", chip=A950, weights=singles(4, 1)),
        call.refused("yOriginOptional has shape", chip=A950, weights=singles(4), origin=T(4, 2), sums=singles(4)),
    ],
)
call = call.but(sums=singles(4, 1), weights=singles(4, 1), origin=T(4, 3), groups=listed(1, 2), limit=2.01)
table(
    "SwigluGroupGrad",
    lambda grad, x, weights, origin, *rest: (
        weighted_gradients(grad, x, weights, origin, *rest)[0],
        (grad * origin).sum(1, keepdim=True),
    ),
    ON_950,
    [call.first()],
    [
        call.refused("gradWeightOutOptional is null", NULL, sums=None),
        call.refused("go together", INVALID, origin=None),
        call.refused("gradY has shape", INVALID, grad=T(3)),
        call.refused("size of weightOptional is 3", INVALID, weights=singles(3)),
        call.refused("x has shape", INVALID, x=T(4, 3)),
    ],
)
