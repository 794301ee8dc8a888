"""RingAttentionUpdate and FusedCausalConv1d."""

import torch
from harness import UNSUPPORTED
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table

NULL, TILING = 161001, 561002


def joined(old, old_peak, old_sum, new, new_peak, new_sum, ends=None, layout="SBH", statistics=""):
    logs = torch.stack([old_peak + old_sum.log(), new_peak + new_sum.log()])
    share, peak = logs.softmax(0)[0, ..., 0], torch.maximum(old_peak, new_peak)
    if layout == "SBH":
        share = share.permute(2, 0, 1).repeat_interleave(old.shape[2] // share.shape[1], 2)
    elif statistics == "TND":
        share = share[..., None]
    else:
        share = torch.cat([x.reshape(x.shape[::-1]).T for x in share.split(ends.diff().tolist())])[..., None]
    return new.lerp(old, share), peak, (logs.logsumexp(0) - peak).exp()


def parts(shape, statistics, dtype="FLOAT", format="ND"):
    return (T(*shape, format=format), T(*statistics, dtype=dtype), T(*statistics, dtype=dtype, low=1)) * 2


SBH, TND = parts((5, 2, 12), (2, 3, 5, 8)), parts((7, 3, 64), (7, 3, 8))
ENDS, FLOATS = T(values=[0, 2, 2, 7], dtype="INT64"), accepted("", from_a2="FLOAT FLOAT16 BF16")
table(
    "RingAttentionUpdate",
    joined,
    FLOATS,
    [SBH, Case(*TND, ENDS, "TND", dtypes="BF16", dense=True)],
    [
        Refused(*parts((5, 2, 12), (2, 3, 5, 8), "FLOAT16"), match="none of the statistics"),
        Refused(*SBH, None, "BSH", match="inputLayoutOptional is 'BSH'"),
        Refused(*TND, match="must have 4 axes"),
        Refused(*parts((7, 3, 832), (7, 3, 8)), ENDS, "TND", match="D is 832"),
        Refused(*TND, None, "TND", status=NULL, match="actualSeqQlenOptional is needed"),
        Refused(*parts((5, 2, 12), (2, 3, 5, 8), format="FRACTAL_NZ"), match="has format FRACTAL_NZ"),
        Refused(*SBH, chip=P310, status=NULL, match="has no kernel"),
        Refused(*parts((4, 2, 12), (2, 3, 5, 8)), status=NULL, match="prevSoftmaxMax has shape"),
        Refused(*parts((5, 2, 13), (2, 3, 5, 8)), status=UNSUPPORTED, match="H % N is 1"),
    ],
)
table(
    "RingAttentionUpdateV2",
    joined,
    FLOATS,
    [Case(*TND, ENDS, "TND", "TND", dtypes="BF16", dense=True)],
    [Refused(*TND, ENDS, "TND", "NTD", status=NULL, match="inputSoftmaxOutLayout is 'NTD'")],
)


def convolved(x, weight, states, starts, lines, _, __, counts, computed, first, last, initial, *options):
    *_, residual, size, mode = options or (0, 0, 0)
    pieces, stored, results = x if x.dim() == 3 else x.split(starts.diff().tolist()), states.clone(), []
    for number, new in enumerate(pieces):
        source = target = number if lines is None else lines[number]
        if last is not None:
            source, target = lines[number, initial[number]], lines[number, last[number]]
        if source == -1:
            results.append(new * 0)
            continue
        done = 2 if computed is None else int(computed[number])
        past = states[source][: None if counts is None else counts[number] + 1] if done else states[0, :2] * 0
        whole = torch.cat([past, new])
        stored[target, -len(whole) :] = whole[-states.shape[1] :]
        for block in () if last is None else range(first[number], last[number]):
            end = len(past) + (block + 1) * size - done
            stored[lines[number, block], -2:] = whole[end - 2 : end]
        result = (whole[len(past) - 2 :].unfold(0, 3, 1) * weight.T).sum(2)
        result[: max(2 - done, 0) * mode] = 0
        results.append(result + new * residual)
    return stored, torch.cat(results).reshape(x.shape)


def ints(*values):
    return T(values=list(values), dtype="INT32")


def refused(*arguments, status=TILING, **options):
    return Refused(*arguments, status=status, dtype="BF16", **options)


WEIGHT, HALVES = T(3, 64), accepted("", on_950="FLOAT16 BF16")
DRAFTS = (
    T(3, 2, 64),
    WEIGHT,
    T(4, 5, 64),
    None,
    ints(3, 0, 1),
    None,
    None,
    ints(2, 1, 1),
    ints(9, 0, 1),
    None,
    None,
    None,
)
PREFIXES = ints([1, 2, 3, 4], [5, 6, 7, 0]), None, None, None, ints(3, 8), ints(0, 2), ints(2, 2), ints(0, 1)
table(
    "FusedCausalConv1d",
    convolved,
    HALVES,
    [
        Case(T(9, 64), WEIGHT, T(4, 2, 64), ints(0, 1, 4, 9), ints(2, -1, 0), *[None] * 7, chips=[A950]),
        Case(
            *(T(13, 64), WEIGHT, T(8, 3, 64), ints(0, 9, 13), *PREFIXES, 0, -1, 0, 9, 1, 4, 0),
            chips=[A950],
            dtypes="BF16",
            dense=True,
        ),
    ],
    [
        refused(*DRAFTS, chip=A2, status=561003, match="needs a 950"),
        refused(T(64), *DRAFTS[1:], match="must have 2 or 3 axes"),
        refused(*DRAFTS[:2], T(5, 64), match="convStates has shape"),
        refused(T(9, 64), *DRAFTS[1:], match="queryStartLoc is needed"),
        refused(T(3, 2, 72), *DRAFTS[1:], match="dim is 72"),
        refused(DRAFTS[0], T(4, 64), *DRAFTS[2:], match="weight has shape"),
    ],
)
table(
    "InplaceFusedCausalConv1d",
    lambda *given: convolved(*given)[::-1],
    HALVES,
    [Case(*DRAFTS, 0, -1, 0, 2, 1, 128, 1, chips=[A950], dtypes="BF16")],
)
