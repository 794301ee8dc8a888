"""The grouped products, against a loop over the groups."""

from functools import partial

import numpy as np
import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED, meta
from oracle import A2, A3, A910, A950, P310
from tables import Case, Refused, T, accepted, table

import aclnn
from cases.scaled_products import E4M3, E8M0, floats, integers, packed, unpacked

OPERANDS = accepted("", from_a2="FLOAT FLOAT16 BF16 INT8", on_310p="FLOAT16")


def listed(*values, dtype="INT64"):
    return T(values=values, dtype=dtype)


def arguments(
    x, weight, groups=None, bias=None, scale=None, by_row=None, options=(3, 0, 0, 0), offset=None, more=(), alone=None
):
    x, weight, bias, scale, by_row, offset = (
        each if each is None or isinstance(each, list) else [each] for each in (x, weight, bias, scale, by_row, offset)
    )
    return x, weight, bias, scale, offset, alone, alone, by_row, groups, None, None, None, *options, *more


def product(x, weight, bias, scale, *rest):
    by_row, groups, (kind, has_sizes) = rest[3], rest[4], rest[9:11]
    weights, biases, scales = (each and (each if len(each) > 1 or kind else each[0]) for each in (weight, bias, scale))
    if groups is None:
        parts = [
            left @ right + (biases[n] if bias else 0) for n, (left, right) in enumerate(zip(x, weight, strict=True))
        ]
        return [torch.cat(parts)] if kind == 0 else parts, None, None
    ends = (groups.cumsum(0) if has_sizes else groups).tolist()
    spans = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
    if kind == 2:
        return [torch.stack([x[0][:, span] @ weight[0][span] for span in spans])], None, None
    out = torch.zeros(len(x[0]), weight[0].shape[-1]).double()
    for n, span in enumerate(spans):
        sums, added = x[0][span].double() @ weights[n].double(), biases[n] if bias else torch.zeros(())
        sums, added = (sums, added) if added.is_floating_point() else (sums + added, 0)
        factor = (by_row[0][span, None] if len(by_row[0]) == len(out) else by_row[0][n]) if by_row else 1
        out[span] = (unpacked(sums, scales[n], True) if scale else sums) * factor + added
    return [out], None, None


def without_bias(x, weight, bias, *rest):
    return product(x, weight, None, *rest)


def as_one_group(x, weight, bias, scale, *rest):
    return [(x[0].double() @ weight[0].double()) * scale[0] * rest[3][0][:, None]], None, None


def restored(dtype, x, weight, bias, scale, offset, weight_scale, weight_offset, *rest):
    """The vector unit hands the weights on in the dtype of x. It computes in FLOAT16 for that, and else in FLOAT."""
    computed = torch.half if dtype is torch.half else torch.float
    weights = [
        ((each.to(computed) + added.to(computed).unsqueeze(-2)) * by.to(computed).unsqueeze(-2)).to(dtype).double()
        for each, added, by in zip(weight, weight_offset, weight_scale, strict=True)
    ]
    return product(x, weights, bias, None, None, None, None, *rest)


def result_of(dtype):
    return "INT32" if dtype == "INT8" else dtype


def case(*given, dtypes, chips=(A2, A950), reference=None, gives=None, out=None, **options):
    out = out and [[out], None, None]
    return Case(
        *arguments(*given, **options), dtypes=dtypes, chips=chips, reference=reference, gives=gives, out=out, dense=True
    )


def refused(*given, match, status=161002, chip=A2, dtype="FLOAT16", out=None, **options):
    out = None if out is None else [out, None, None]
    return Refused(*arguments(*given, **options), match=match, status=status, chip=chip, dtype=dtype, out=out)


RANDOM = np.random.default_rng(0)
TURNED = RANDOM.uniform(-4, 4, (7, 3)).astype("f4").T
EXPONENTS = [RANDOM.integers(124, 131, shape, np.uint8) for shape in ((5, 2, 2), (2, 2, 3, 2))]
MICRO = [aclnn.Tensor.from_buffer(each, E8M0, each.shape) for each in EXPONENTS]


def with_scales(x, weight, first, second, *rest):
    return product([x[0] * first], [weight[0] * second], None, None, *[None] * 4, *rest[4:])


def micro(x, weight, *rest):
    first, second = (torch.from_numpy(2.0 ** (each - 127.0)) for each in EXPONENTS)
    first, second = first.flatten(1), second.transpose(2, 3).flatten(1, 2)
    return with_scales(x, weight, *(each.repeat_interleave(32, 1)[:, :100] for each in (first, second)), *rest[2:])


def by_block(x, weight, bias, scale, *rest):
    first, second = (each[0].repeat_interleave(128, 1)[:, :130] for each in (rest[3], scale))
    return with_scales(x, weight, first, second.repeat_interleave(128, 2)[..., :129], *rest)


PLAIN, APART = (T(7, 5), T(3, 5, 16), listed(2, 2, 7)), (0, -1, 0, 0)
BYTES, SEVERAL = (T(5, 8), T(2, 8, 3), listed(1, 5)), ([T(2, 5), T(3, 5)], [T(5, 4)] * 2)
TURNED_X = meta("FLOAT16", (3, 7), (1, 3))
OUTSIDE = aclnn.Tensor.from_buffer(np.zeros(70, "f2"), "FLOAT16", (7, 5), strides=(10, 2), storage_shape=(7, 5))
NIBBLES, HALF_OUT = (T(5, 8), T(2, 8, 8), BYTES[2], None, packed(2, 8)), T(5, 8, dtype="FLOAT16")
BY_DEPTH = meta("INT8", (3, 7), (1, 3)), T(7, 2), listed(7)
table(
    "GroupedMatmulV4",
    product,
    OPERANDS,
    [
        Case(*arguments(*PLAIN), dense=True),
        case(T(9, 5), [T(5, 4)] * 3, listed(1, 6, 0), [T(4)] * 3, options=(2, 0, 1, 0), dtypes="FLOAT16"),
        case(T(2, 5), T(6, 5, 4), listed(0, 0, 1, 1, 1, 2), T(6, 4), dtypes="FLOAT", chips=[A3]),
        case(*SEVERAL, None, [floats(4)] * 2, dtypes="BF16"),
        case(*SEVERAL, None, [None, T(4)], dtypes="FLOAT16", reference=without_bias, out=T(5, 4)),
        case(
            T(5, 8),
            [T(8, 3)] * 2,
            listed(1, 5),
            [integers(3)] * 2,
            [floats(3)] * 2,
            floats(5),
            dtypes="INT8",
            chips=[A2],
            gives="FLOAT16",
        ),
        case(*SEVERAL, None, [integers(4)] * 2, dtypes="INT8", chips=[A3]),
        case(
            T(5, 8),
            T(8, 3),
            None,
            None,
            floats(3),
            floats(5),
            options=APART,
            dtypes="INT8",
            chips=[A2],
            gives="FLOAT16",
            reference=as_one_group,
        ),
        case(
            T(5, 8),
            T(2, 8, 3, dtype="INT8"),
            listed(1, 5),
            alone=[T(2, 3)],
            dtypes="BF16",
            chips=[A2],
            reference=partial(restored, torch.bfloat16),
        ),
        case(
            SEVERAL[0],
            [T(5, 4, dtype="INT8")] * 2,
            alone=[T(4)] * 2,
            dtypes="FLOAT16",
            chips=[A3],
            reference=partial(restored, torch.half),
        ),
        case([T(2, 3, 5), T(1, 2)], [T(5, 4), T(2, 3)], options=APART, dtypes="FLOAT16"),
        case(
            TURNED,
            T(7, 2),
            listed(5, 5, 6),
            options=(3, 2, 0, 0),
            dtypes="FLOAT",
            chips=[A2],
            reference=lambda x, *rest: product([torch.from_numpy(TURNED).double()], *rest),
        ),
        case(*BYTES, integers(2, 3), floats(2, 3), floats(5), dtypes="INT8", gives="FLOAT16"),
        case(*BYTES, integers(2, 3), dtypes="INT8"),
        case(*BYTES, None, packed(2, 3), dtypes="INT8", gives="INT8"),
        case(*BYTES, None, floats(2, 3), floats(5), dtypes=E4M3, chips=[A950], out=floats(5, 3)),
        case(*BYTES, None, floats(2), floats(2, 1), dtypes="HIFLOAT8", chips=[A950], gives="BF16"),
        case(
            *(T(5, 100), T(2, 100, 3), listed(4, 5), None, MICRO[1], MICRO[0]),
            dtypes=E4M3,
            chips=[A950],
            out=floats(5, 3),
            reference=micro,
        ),
        case(
            *(T(3, 130), T(2, 130, 129), listed(1, 3), None, floats(2, 2, 2), floats(3, 2)),
            dtypes=E4M3,
            chips=[A950],
            out=floats(3, 129),
            reference=by_block,
        ),
    ],
    [
        refused(*PLAIN, out=[], status=NULL, match="must each have a tensor"),
        refused(*SEVERAL, chip=P310, match="takes only groupType 0"),
        refused(*PLAIN, options=(3, 1, 0, 0), match="groupType is 1"),
        refused(*PLAIN, options=(0, 0, 0, 0), match="splitItem is 0"),
        refused(*PLAIN, options=(3, 0, 2, 0), match="must have 2 axes"),
        refused(*PLAIN, options=(3, 0, 0, 3), match="actType is 3"),
        refused(*PLAIN, options=(3, 0, 0, 1), match="actType is 1, but must be 0"),
        refused(PLAIN[0], T(3, 5, 16, dtype="INT8"), PLAIN[2], match="needs antiquantScaleOptional"),
        refused(T(7, 1), T(3, 8, 2), PLAIN[2], dtype="INT32", out=[T(7, 16)], match="need scaleOptional"),
        refused(PLAIN[0], T(3, 5, 16, dtype="BF16"), PLAIN[2], chip=A950, match="must match x"),
        refused(T(7, 5, format="NC"), *PLAIN[1:], out=[T(7, 16)], status=STEP_FAILED, match="the result has NC"),
        refused(PLAIN[0], T(3, 5, 16, dtype="BF16"), PLAIN[2], match="must match x"),
        refused(*PLAIN, None, floats(3, 16), match=r"scaleOptional\[0\] is given"),
        refused(TURNED_X, [T(7, 2)] * 2, options=(3, 2, 0, 0), status=UNSUPPORTED, match="fit into x"),
        refused(SEVERAL[0], T(2, 5, 4), match=r"have \[2, 1, 1\] tensors"),
        refused(T(7, 5, format="FRACTAL_NZ"), *PLAIN[1:], match="must have a plain one"),
        refused(T(1, 7, 5), *PLAIN[1:], match=r"x\[0\] has shape"),
        refused(T(3, 7), T(7, 2), listed(7), options=(3, 2, 0, 0), match="must be transposed in memory if"),
        refused(PLAIN[0], T(5, 16), listed(7), match="must have 3 axes"),
        refused(T(7, 4), *PLAIN[1:], match=r"must have shape \[3, 4, 16\]"),
        refused(SEVERAL[0], [T(5, 4), meta("FLOAT16", (5, 4), (1, 5))], match="must all be transposed"),
        refused(*PLAIN[:2], match="groupListOptional is null"),
        refused(*PLAIN[:2], listed(2, 7), match="has 2 groups"),
        refused(*PLAIN[:2], listed(2, 2, 7, dtype="INT32"), match="groupListOptional is DT_INT32"),
        refused(*PLAIN, out=[T(7, 15)], match=r"must have shape \[7, 16\]"),
        refused(*PLAIN, [T(16)] * 3, match="a tensor for each weight"),
        refused(*PLAIN, T(16), match=r"must have shape \[3, 16\]"),
        refused(T(1, 65536), T(1, 65536, 2), listed(1), match="rows of 65536"),
        refused([T(1, 2)] * 129, [T(2, 2)] * 129, match="has 129 tensors"),
        refused(*BYTES, chip=P310, match="only a multiple of 16"),
        refused(*PLAIN, chip=A910, status=STEP_FAILED, match="no kernel"),
        refused(*PLAIN, floats(3, 16), status=STEP_FAILED, match="the kernel for this x takes FLOAT16"),
        refused(*SEVERAL, dtype="INT8", chip=A950, match="must each have one tensor"),
        refused(T(5, 8), T(8, 3), options=APART, dtype="INT8", chip=A950, match="groupType is -1"),
        refused(
            T(2, 5, 8),
            T(8, 3),
            None,
            None,
            floats(3),
            floats(2),
            options=APART,
            dtype="INT8",
            status=UNSUPPORTED,
            match="more than 2 axes",
        ),
        refused(*BY_DEPTH, options=(3, 2, 0, 0), dtype="INT8", status=STEP_FAILED, match="is 2"),
        refused(*BY_DEPTH, options=(3, 2, 0, 0), dtype="INT8", chip=A950, match="is 2"),
        refused(TURNED_X, T(7, 2), listed(7), options=(4, 2, 0, 0), status=STEP_FAILED, match="splitItem is 4"),
        refused(
            TURNED_X,
            [T(7, 2)] * 3,
            options=(3, 2, 0, 0),
            out=[T(3, 2)] * 2,
            status=STEP_FAILED,
            match="an out for each",
        ),
        refused(*SEVERAL, listed(2, 5), options=APART, status=STEP_FAILED, match="reads it on the host"),
        refused(
            *PLAIN[:2], T(3, 2, dtype="INT64"), options=(3, 0, 2, 0), status=STEP_FAILED, match="groupListType is 2"
        ),
        refused([T(2, 5), None], SEVERAL[1], out=[T(5, 4)], match=r"x\[1\] is null"),
        refused(*PLAIN, None, [None], out=[T(7, 16)], match=r"scaleOptional\[0\] is null"),
        refused(*BYTES, offset=floats(2, 3), dtype="INT8", status=STEP_FAILED, match=r"offsetOptional\[0\] is given"),
        refused(*BYTES, by_row=floats(4), dtype="INT8", status=STEP_FAILED, match="a value for each row"),
        refused(*BYTES, dtype="INT8", chip=A950, out=[T(5, 3)], match="scaleOptional must have one tensor"),
        refused(*BYTES, dtype="INT8", out=[T(5, 3)], match="scaleOptional is null"),
        refused(*BYTES, None, floats(2, 3), dtype="INT8", out=[T(5, 3, dtype="BF16")], match="takes DT_BFLOAT16"),
        refused(*BYTES, None, floats(2), dtype="INT8", match=r"must have shape \[2, 3\]"),
        refused(*BYTES, None, floats(2, 3), integers(5), dtype="INT8", match="is DT_INT32"),
        refused(*BYTES, T(2, 3, dtype="BF16"), dtype="INT8", status=UNSUPPORTED, match="a BF16 bias"),
        refused(*BYTES, floats(2, 3), floats(2, 3), dtype=E4M3, chip=A950, match="take no bias"),
        refused(*BYTES, None, MICRO[1], dtype=E4M3, chip=A950, match="need it"),
        refused(OUTSIDE, *PLAIN[1:], match="outside its storage"),
        refused(*PLAIN[:2], T(0, dtype="INT64"), match="has no groups"),
        refused(*PLAIN, out=[T(7, 16, format="FRACTAL_NZ")], match="must have a plain one"),
        Refused(*arguments(*PLAIN)[:9], [T(7, 16)], None, None, 3, 0, 0, 0, dtype="FLOAT16", match="activationInput"),
        refused(*BYTES, None, packed(2, 3), dtype="INT4", match="need an even number"),
        refused(*NIBBLES[:4], packed(3, 8), dtype="INT4", status=UNSUPPORTED, match=r"must have shape \[2, 8\]"),
        refused(T(7, 5), T(1, 5, 16), listed(2, 7), status=UNSUPPORTED, match=r"must have shape \[1\]"),
        refused(*NIBBLES, dtype="INT4", out=[HALF_OUT], offset=floats(2, 8), match=r"offsetOptional\[0\] is given"),
        refused(
            T(5, 8),
            T(8, 8),
            None,
            None,
            packed(8),
            options=APART,
            dtype="INT4",
            out=[HALF_OUT],
            match="need groupType 0",
        ),
        refused(
            T(5, 8),
            T(2, 8, 8, dtype="INT4"),
            BYTES[2],
            floats(2, 8),
            packed(2, 1, 8),
            floats(5, 1),
            offset=floats(2, 1, 8),
            alone=[floats(2, 8)],
            dtype="INT8",
            out=[HALF_OUT],
            match=r"antiquantScaleOptional\[0\] is given",
        ),
        refused(
            T(5, 8),
            T(2, 8, 3, dtype="INT8"),
            BYTES[2],
            floats(2, 3),
            alone=[T(2, 3)],
            match=r"biasOptional\[0\] is DT_FLOAT",
        ),
        refused(*BYTES, None, floats(2, 3), offset=floats(2, 3), dtype="INT8", match="is given"),
        refused(*BYTES, None, floats(2, 3), offset=floats(2, 3), dtype="INT8", chip=A950, match="is given"),
        refused(*BYTES, None, floats(2, 3), integers(5), dtype="INT8", chip=A950, match="is DT_INT32"),
        refused(*BYTES, None, floats(2, 4), dtype="INT8", chip=A950, match=r"must have shape \[2, 3\]"),
        refused(
            *(T(5, 100), meta(E4M3, (2, 100, 3), (300, 1, 100)), listed(4, 5), None, MICRO[1], MICRO[0]),
            dtype=E4M3,
            chip=A950,
            match="only one of weight",
        ),
    ],
    gives=result_of,
)


def first_version(x, weight, ends=None, split_item=0, bias=None, scale=None):
    return x, weight, bias, scale, None, None, None, ends, split_item


def listed_product(x, weight, bias, *rest):
    ends, split_item = rest[-2:]
    parts = x if len(x) == len(weight) else x[0].tensor_split(ends[:-1])
    products = [part.double() @ weight[n].double() + (bias[n] if bias else 0) for n, part in enumerate(parts)]
    return [torch.cat(products)] if split_item > 1 else products


def refused_first(*given, match, out=None, chip=A2, status=161002):
    return Refused(*first_version(*given), match=match, status=status, chip=chip, dtype="FLOAT16", out=out and [out])


JOINED, TURNED_WEIGHTS = ([T(7, 5)], [T(5, 4)] * 3), [meta("FLOAT16", (5, 4), (1, 5))] * 2
table(
    "GroupedMatmul",
    listed_product,
    accepted("", from_a2="FLOAT16 BF16 INT8", not_on_950="INT8"),
    [
        Case(*first_version(*JOINED, [2, 2, 7], 3), dense=True),
        Case(*first_version([T(7, 5)], [T(5, 4), T(5, 3)], [3, 7], 1, [T(4), T(3)]), dtypes="FLOAT16", dense=True),
        Case(*first_version(*SEVERAL, None, 2, [floats(4)] * 2), dtypes="BF16", dense=True),
        Case(*first_version(*SEVERAL, [2, 5]), dtypes="FLOAT16", dense=True),
        Case(*first_version([T(2, 3, 5)], [T(5, 4)]), dtypes="FLOAT16", dense=True),
    ],
    [
        refused_first([], SEVERAL[1], out=[T(2, 4)], status=NULL, match="must each have a tensor"),
        refused_first([OUTSIDE], JOINED[1], [2, 2, 7], 3, match="outside its storage"),
        refused_first(*SEVERAL, chip=P310, match="only the later versions"),
        refused_first(SEVERAL[0], [T(5, 4)], out=[T(5, 4)], match=r"have \[2, 1, 1\] tensors"),
        refused_first([T(2, 5)], [T(5, 4)], None, 2, match="splitItem is 2"),
        refused_first([T(2, 3, 5)], [T(5, 4)], [2], match="must have 2 axes"),
        refused_first(SEVERAL[0], TURNED_WEIGHTS, match=r"weight\[0\] is transposed"),
        refused_first(*JOINED, None, 3, match="groupListOptional is null"),
        refused_first(*JOINED, [3, 2, 7], 3, match="must have 3 ends"),
        refused_first(*JOINED, [2, 2, 6], 3, match=r"must have shape \[6, 5\]"),
        refused_first(*SEVERAL, [3, 5], match=r"must have shape \[3, 5\]"),
        refused_first([T(2, 5, format="FRACTAL_NZ")], [T(5, 4)], match="must have a plain one"),
        refused_first(*SEVERAL, None, 0, None, [floats(4)] * 2, match=r"scaleOptional\[0\] is given"),
        refused_first([T(2, 5, dtype="INT8")], [T(5, 4)], chip=A950, status=UNSUPPORTED, match="first version"),
        refused_first([T(2, 5)], [T(5, 4, dtype="INT8")], match="needs antiquantScaleOptional"),
    ],
    gives=result_of,
)


def early(x, weight, groups, split_item=3, kind=0, bias=None):
    return x, weight, bias, None, None, None, None, groups, split_item, kind


def early_product(x, weight, bias, *rest):
    groups, split_item, kind = rest[-3:]
    if kind == 0 and split_item < 2:
        return listed_product(x, weight, bias, groups, split_item)
    groups = None if groups is None else torch.as_tensor(groups)
    return product(x, weight, bias, None, None, None, None, None, groups, None, None, None, split_item, kind, 0)[0]


table(
    "GroupedMatmulV3",
    early_product,
    OPERANDS,
    [Case(*early([PLAIN[0]], [PLAIN[1]], PLAIN[2]), dense=True)],
    gives=result_of,
)
table(
    "GroupedMatmulV2",
    early_product,
    accepted("", from_a2="FLOAT FLOAT16 BF16 INT8"),
    [
        Case(*early([PLAIN[0]], [PLAIN[1]], [2, 2, 7]), dense=True),
        Case(*early(*JOINED, [2, 2, 7], 0), dtypes="FLOAT16", dense=True),
        Case(*early(*SEVERAL, None, 0, -1), dtypes="FLOAT16", dense=True),
    ],
    [
        Refused(*early(*JOINED, [2, 2, 6]), match="ends that divide x"),
        Refused(*early([T()], JOINED[1], [2, 2, 6]), out=[[T(7, 4)]], match="must have 2 or 3"),
    ],
    gives=result_of,
)
