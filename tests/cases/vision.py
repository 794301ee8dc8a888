"""The fused operators of diffusion and vision transformers, against PyTorch and its autograd."""

import torch
from harness import INVALID, STEP_FAILED, UNSUPPORTED
from oracle import A2, A910, A950, P310
from tables import T, accepted, table
from torch.nn import functional

from cases.expert_gates import FLOATS, FLOATS_WITH_310P
from cases.expert_permuting import gradients
from cases.variants import Call, ints, singles


def group_swish(x, gamma, beta, groups, eps, activates=True, slope=1):
    y, rows = functional.group_norm(x, groups, gamma, beta, eps), x.reshape(len(x), groups, -1)
    return y * (slope * y).sigmoid() if activates else y, rows.mean(2), (rows.var(2, correction=0) + eps).rsqrt()


STATISTICS = {"out": T(2, 6, 5), "mean": T(2, 3), "rstd": T(2, 3)}
SILU = Call(STATISTICS, x=T(2, 6, 5), gamma=T(6), beta=T(6), groups=3, eps=1e-5)
table(
    "GroupNormSilu",
    group_swish,
    FLOATS_WITH_310P,
    [SILU.first(), SILU.case("FLOAT", gamma=None, beta=None)],
    [
        SILU.refused("gamma is DT_BFLOAT16", INVALID, gamma=T(6, dtype="BF16")),
        SILU.refused("meanOut is DT_FLOAT16", INVALID, A950, gamma=singles(6), beta=singles(6)),
        SILU.refused("self has 1 axes", INVALID, x=T(2)),
        SILU.refused("gamma has shape", INVALID, gamma=T(5)),
        SILU.refused("group is 4", INVALID, groups=4, mean=T(2, 4), rstd=T(2, 4)),
        SILU.refused("eps is 0", INVALID, eps=0.0),
        SILU.refused("no kernel", STEP_FAILED, A910),
        SILU.refused("gamma is DT_FLOAT", STEP_FAILED, gamma=singles(6), beta=None),
    ],
)
table("GroupNormSiluV2", group_swish, FLOATS_WITH_310P, [(*SILU.inputs.values(), False)])
SWISH = Call(STATISTICS, x=T(2, 6, 5), gamma=T(6), beta=T(6), groups=3, format="NCHW", eps=1e-5, on=True, slope=1.5)
table(
    "GroupNormSwish",
    lambda x, gamma, beta, groups, format, *rest: group_swish(x, gamma, beta, groups, *rest),
    FLOATS,
    [SWISH.first()],
    [
        SWISH.refused("gamma is DT_FLOAT16", INVALID, x=singles(2, 6, 5), out=singles(2, 6, 5)),
        SWISH.refused("x has 1 axes", x=T(2)),
        SWISH.refused("gamma has shape", gamma=T(5)),
        SWISH.refused("group is 4", groups=4),
        SWISH.refused("size of x is 0", UNSUPPORTED, x=T(2, 6, 0)),
        SWISH.refused("meanOut has shape", UNSUPPORTED, groups=2),
    ],
)
# Each group has the mean 1, which every dtype holds.
LEVEL = T(values=[[[4, 0], [0, 4], [-1, -1], [1, 1]] * 2, [[-1, 3], [3, -1], [3, 3], [-1, -1]] * 2])
BACK = Call(
    {"dx": T(2, 8, 2), "dgamma": T(8), "dbeta": T(8)},
    dy=T(2, 8, 2),
    mean=T(values=[[1, 1]] * 2),
    rstd=T(values=[[0.5, 0.5]] * 2),
    x=LEVEL,
    gamma=T(8),
    beta=T(8),
    groups=2,
    format="NCHW",
    slope=1.5,
    by_gamma=True,
    by_beta=True,
)


def swish_gradients(dy, mean, rstd, x, gamma, beta, groups, format, slope, *wanted):
    """Each group's `eps` is whatever gives the saved `rstd`."""

    def forward(x, gamma, beta):
        rows = x.reshape(len(x), groups, -1)
        variance = rows.var(2, correction=0)
        scale = (variance - variance.detach() + rstd**-2).rsqrt()
        y = ((rows - rows.mean(2, keepdim=True)) * scale[..., None]).reshape(x.shape) * gamma[:, None] + beta[:, None]
        return y * (slope * y).sigmoid()

    return gradients(forward, dy, x, gamma, beta)


table(
    "GroupNormSwishGrad",
    swish_gradients,
    FLOATS,
    [BACK.first()],
    [
        BACK.refused("dy has 1 axes", dy=T(2)),
        BACK.refused("group is 3", groups=3),
        BACK.refused("in a group is 4001", dy=T(1, 4001), groups=1),
        BACK.refused("mean has shape", groups=4),
        BACK.refused("dxOut has shape", UNSUPPORTED, dx=T(2, 8)),
    ],
)


def window_softmax(x, mask, bias, scale, mode):
    shifts = 0 if mask is None else mask[:, None]
    return (x.reshape(-1, 2, *x.shape[-3:]) * scale + shifts + bias).softmax(-1).reshape(x.shape)


WINDOWS = Call({"out": T(4, 3, 2, 16)}, x=T(4, 3, 2, 16), mask=T(2, 2, 16), bias=T(3, 2, 16), scale=0.5, mode=0)
table(
    "MaskedSoftmaxWithRelPosBias",
    window_softmax,
    FLOATS_WITH_310P,
    [WINDOWS.first(), WINDOWS.case("FLOAT", x=T(2, 2, 3, 2, 16), mask=None)],
    [
        WINDOWS.refused("must have 4 or 5 axes", x=T(3)),
        WINDOWS.refused("size of x is 0", x=T(0, 3, 2, 16)),
        WINDOWS.refused("out has shape", mask=T(3, 2, 16)),
        WINDOWS.refused("32 bytes", chip=P310, x=T(1, 1, 1, 3), mask=None, bias=T(1, 1, 3), out=T(1, 1, 1, 3)),
    ],
)


def block_sparse(query, key, value, mask, block, lengths, key_lengths, layout, scale):
    """Sequence by sequence, with the mask spread over all scores."""
    out, logs = torch.zeros_like(query), torch.zeros_like(query[..., :1])

    def part(x, number, lengths):
        if layout == "TND":
            return x[sum(lengths[:number]) :][: lengths[number]].transpose(0, 1)
        return (x if layout == "BNSD" else x.transpose(1, 2))[number, :, : lengths and lengths[number]]

    for number, blocks in enumerate(mask):
        q = part(query, number, lengths)
        k, v = (part(x, number, key_lengths) for x in (key, value))
        k, v = (x.repeat_interleave(len(q) // len(x), 0) for x in (k, v))
        sees = blocks.repeat_interleave(block[0], 1).repeat_interleave(block[1], 2)[:, : q.shape[1], : k.shape[1]] != 0
        scores = (q @ k.mT * scale).masked_fill(~sees, -torch.inf)
        weights = scores.masked_fill(~sees.any(2, keepdim=True), 0).softmax(2) * sees
        part(out, number, lengths)[:] = weights @ v
        part(logs, number, lengths)[:] = scores.detach().logsumexp(2, keepdim=True)
    return out, logs


ALL = (1 << 31) - 1
SEEN = [[[[1, 0], [1, 1]], [[0, 1], [0, 0]]], [[[1, 1], [1, 0]], [[1, 0], [1, 0]]]]
SPARSE = Call(
    {"out": T(7, 2, 64), "logs": singles(7, 2, 1)},
    query=T(7, 2, 64),
    key=T(139, 1, 64),
    value=T(139, 1, 64),
    mask=T(values=SEEN, dtype="INT8"),
    other=None,
    block=[3, 128],
    lengths=[5, 2],
    key_lengths=[130, 9],
    table=None,
    layout="TND",
    key_layout="TND",
    heads=1,
    kind=0,
    scale=0.02,
    precision=0,
    page=0,
    before=ALL,
    after=ALL,
    flag=1,
)
BY_HEAD = {"query": T(2, 2, 5, 64), "key": T(2, 1, 130, 64), "value": T(2, 1, 130, 64)}
HALVES = accepted("", from_a2="FLOAT16 BF16")
table(
    "BlockSparseAttention",
    lambda q, k, v, mask, _, block, lengths, key_lengths, table, layout, *rest: block_sparse(
        q, k, v, mask, block, lengths, key_lengths, layout, rest[3]
    ),
    HALVES,
    [SPARSE.first(), SPARSE.case("FLOAT16", [A2], **BY_HEAD, layout="BNSD", key_layout="BNSD")],
    [
        SPARSE.refused("qInputLayout is 'BSH'", INVALID, layout="BSH"),
        SPARSE.refused("kvInputLayout is 'BNSD'", INVALID, key_layout="BNSD"),
        SPARSE.refused("two positive sizes", INVALID, block=[0, 128]),
        SPARSE.refused("innerPrecise is 2", INVALID, precision=2),
        SPARSE.refused("must have 4 axes", INVALID, mask=ints(2, dtype="INT8")),
        SPARSE.refused("innerPrecise is 1", STEP_FAILED, A950, precision=1),
        SPARSE.refused("blockSparseMask is null", STEP_FAILED, mask=None),
        SPARSE.refused("blockTableOptional is given", STEP_FAILED, table=ints(1)),
        SPARSE.refused("qInputLayout is 'BSND'", STEP_FAILED, layout="BSND", key_layout="BSND"),
        SPARSE.refused("query has 2 heads", STEP_FAILED, key=T(139, 3, 64)),
        SPARSE.refused("size of a head is 32", STEP_FAILED, query=T(7, 2, 32)),
        SPARSE.refused("numKeyValueHeads is 2", STEP_FAILED, heads=2),
        SPARSE.refused("multiple of 128", STEP_FAILED, block=[3, 80]),
        SPARSE.refused("actualSeqLengthsOptional is null", STEP_FAILED, lengths=None),
        SPARSE.refused("lengths of queries is 6", STEP_FAILED, lengths=[5, 1]),
        SPARSE.refused("blockSparseMask has shape", STEP_FAILED, block=[2, 128]),
        SPARSE.refused("maskType", UNSUPPORTED, kind=1),
    ],
)


def sparse_gradients(grad, query, key, value, result, logs, mask, _, block, lengths, key_lengths, layout, *rest):
    """From the saved results as they are given, which need not be this attention's own."""
    rows, columns = (torch.arange(len(each)).repeat_interleave(torch.tensor(each)) for each in (lengths, key_lengths))
    across, down = (torch.cat([torch.arange(size) for size in each]) for each in (key_lengths, lengths))
    sees = (rows[:, None] == columns) & (mask[rows, :, down // block[0]][..., across // block[1]] != 0).transpose(0, 1)

    def forward(q, k, v):
        weights = (torch.einsum("qnd,kd->nqk", q, k[:, 0]) * rest[3] - logs.transpose(0, 1)).exp() * sees
        return torch.einsum("nqk,kd->qnd", weights, v[:, 0]) - result * weights.sum(2).T[..., None]

    return gradients(forward, grad, query, key, value)


GRAD = Call(
    {"dq": T(7, 2, 64), "dk": T(139, 1, 64), "dv": T(139, 1, 64)},
    **{"grad": T(7, 2, 64), **{name: SPARSE.inputs[name] for name in ("query", "key", "value")}},
    result=T(7, 2, 64),
    logs=singles(7, 2, 1, low=4, high=5),
    mask=SPARSE.inputs["mask"],
    other=None,
    block=[3, 128],
    lengths=[5, 2],
    key_lengths=[130, 9],
    layout="TND",
    key_layout="TND",
    heads=1,
    kind=0,
    scale=0.02,
    before=ALL,
    after=ALL,
)
table(
    "BlockSparseAttentionGrad",
    sparse_gradients,
    HALVES,
    [GRAD.first()],
    [
        GRAD.refused("softmaxLse is DT_FLOAT16", INVALID, logs=T(7, 2, 1)),
        GRAD.refused("attenMaskOptional is given", INVALID, other=T(1)),
        GRAD.refused("preTokens is 1", INVALID, before=1),
        GRAD.refused("actualSeqLengthsOptional is null", INVALID, lengths=None),
        GRAD.refused("kvInputLayout is 'BNSD'", INVALID, key_layout="BNSD"),
        GRAD.refused("softmaxLse has shape", UNSUPPORTED, logs=singles(7)),
    ],
)
