"""Products that are permuted, fused with what follows, or summed."""

import numpy as np
import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED, meta
from oracle import A2, A3, NUMPY, P310
from tables import Case, Refused, T, accepted, table
from torch.nn.functional import gelu

from cases.scaled_products import (
    CODES,
    E4M3,
    FP4,
    NZ,
    blocked,
    floats,
    in_words,
    integers,
    micro,
    packed,
    powers,
    unpacked,
)

SAME, ROWS_FIRST, TURNED = [0, 1, 2], [1, 0, 2], [0, 2, 1]
BATCH = CODES[:128, :21].reshape(2, 64, 21)
VALUES = torch.from_numpy(BATCH).double()
ON_A2 = {chip: {"INT8"} if chip in (A2, A3) else set() for chip in accepted("")}


def whole(*shape):
    return T(values=np.random.default_rng(3).integers(-4, 5, shape))


def permuted(x1, x2, scale=None, first=ROWS_FIRST, second=SAME, parts=1, bias=None, last=ROWS_FIRST, mode=0):
    return x1, x2, bias, scale, first, second, last, mode, parts


def permuted_product(x1, x2, bias, scale, first, second, last, mode, parts):
    product = torch.einsum("bmk,bkn->mbn", x1.permute(first), x2.permute(second))
    if scale is not None:
        return unpacked(product.flatten(1), scale, True)[:, None]
    return torch.stack(product.flatten(1).chunk(parts, 1)) if parts > 1 else product


def refusing(arguments_of, **usual):
    def refused(*given, match, **options):
        own = {name: options.pop(name) for name in ("status", "chip", "dtype", "out") if name in options}
        return Refused(*arguments_of(*given, **options), match=match, **usual | own)

    return refused


PAIR = T(3, 2, 8), T(2, 8, 5)
refused = refusing(permuted, dtype="FLOAT16", out=[T(3, 2, 5)])
IN_HALVES = T(3, 2, 64), blocked(BATCH.astype("f2"))
table(
    "TransposeBatchMatMul",
    permuted_product,
    accepted("", from_a2="FLOAT FLOAT16 BF16"),
    [
        permuted(*PAIR),
        Case(*permuted(T(3, 2, 8), T(2, 5, 8), second=TURNED), dtypes="BF16"),
        Case(*permuted(T(4, 3, 8), T(4, 8, 5), first=SAME, parts=2), dtypes="FLOAT16"),
        Case(*permuted(whole(3, 2, 8), whole(2, 8, 5), packed(10)), dtypes="FLOAT16", gives="INT8"),
    ],
    [
        refused(*PAIR, first=TURNED, match="permX1 is"),
        refused(*PAIR, second=ROWS_FIRST, match="permX2 is"),
        refused(*PAIR, last=SAME, match="permY is"),
        refused(*PAIR, mode=5, match="cubeMathType is 5"),
        refused(*PAIR, out=[integers(3, 2, 5)], match="out is DT_INT32"),
        refused(*PAIR, out=[T(2, 3, 5)], match="out has shape"),
        refused(T(3, 8), PAIR[1], match="must have 3 axes"),
        refused(*PAIR, first=SAME, match="no match"),
        refused(*PAIR, parts=3, match="must divide the batch"),
        refused(*PAIR, floats(10), match="scale is DT_FLOAT"),
        refused(*PAIR, packed(10), dtype="BF16", match="what a scale needs"),
        refused(*PAIR, packed(5), match="scale has shape"),
        refused(*PAIR, bias=T(5), match="bias is given, but"),
        refused(PAIR[0], T(2, 8, 65536), chip=A2, match="takes 65535"),
        refused(PAIR[0], T(2, 5, 8), second=TURNED, parts=2, chip=A2, match="a batchSplitFactor of 1"),
        refused(*IN_HALVES, status=UNSUPPORTED, match="relabels as ND"),
    ],
)
table(
    "TransposeBatchMatMulWeightNz",
    lambda x1, x2, *others: permuted_product(x1, VALUES, *others),
    accepted("", from_a2="FLOAT16"),
    [permuted(*IN_HALVES), permuted(T(3, 2, 21), IN_HALVES[1], second=TURNED)],
    [
        refused(*PAIR, match="must have FRACTAL_NZ"),
        refused(PAIR[0], T(2, 8, 5, format=NZ), match="must have 5 axes"),
        refused(*IN_HALVES, out=[floats(3, 2, 21)], match="out the dtype of x1"),
    ],
)


def scaled(
    x1, x2, scale1, scale2, groups=0, second=SAME, result=1, first=ROWS_FIRST, last=ROWS_FIRST, parts=1, bias=None
):
    return x1, x2, bias, scale1, scale2, result, groups, first, second, last, parts


def scaled_product(x1, x2, bias, scale1, scale2, dtype, groups, first, second, *others):
    x2 = x2.permute(second).mT
    if groups:
        return torch.einsum("mbk,bnk->mbn", micro(x1, scale1), micro(x2, scale2.permute(0, second[2], second[1], 3)))
    return torch.einsum("mbk,bnk,m,n->mbn", x1, x2, scale1, scale2)


FIXED = T(3, 2, 512), T(2, 512, 128), floats(3), floats(128)
MICRO = T(3, 2, 64), T(2, 64, 21), powers(3, 2, 1, 2), powers(2, 1, 21, 2)
refused = refusing(scaled, dtype=E4M3, out=[T(3, 2, 21, dtype="FLOAT16")])
table(
    "TransposeQuantBatchMatMul",
    scaled_product,
    accepted("", on_950=f"{E4M3} FLOAT8_E5M2"),
    [
        Case(*scaled(*FIXED), gives="FLOAT16"),
        Case(*scaled(*MICRO, 32, result=27), dtypes=E4M3, gives="BF16"),
        Case(*scaled(MICRO[0], T(2, 5, 64), MICRO[2], powers(2, 5, 1, 2), 32, TURNED), dtypes=E4M3, gives="FLOAT16"),
        Case(
            *scaled(T(3, 2, 8, dtype="HIFLOAT8"), T(2, 8, 5, dtype="HIFLOAT8"), None, packed(5)),
            reference=lambda x1, x2, bias, _, words, *others: unpacked(torch.einsum("mbk,bkn->mbn", x1, x2), words),
            dtypes=E4M3,
            gives="FLOAT16",
        ),
    ],
    [
        refused(*FIXED[:2], None, FIXED[3], status=NULL, match="x1Scale is null"),
        refused(*FIXED, first=SAME, match="permX1 is"),
        refused(*FIXED, second=TURNED, match="permX2 is"),
        refused(*FIXED, last=SAME, match="permY is"),
        refused(*MICRO[:2], *FIXED[2:], match=r"need \[512, 128\]"),
        refused(*FIXED[:3], packed(128), match="x2Scale is DT_UINT64"),
        refused(*FIXED[:2], floats(2), FIXED[3], match="x1Scale has shape"),
        refused(*FIXED[:3], floats(1), match="x2Scale has shape"),
        refused(*FIXED, result=27, match="dtype is 27"),
        refused(*FIXED, parts=2, match="batchSplitFactor is 2"),
        refused(*FIXED, bias=floats(128), match="bias is given, but"),
        refused(*MICRO, 32, dtype="FLOAT8_E5M2", match="x1 is DT_FLOAT8_E5M2"),
        refused(*MICRO, match="a groupSize of 32"),
        refused(*MICRO[:2], MICRO[3], MICRO[3], 32, match="x1Scale has shape"),
        refused(*MICRO[:3], MICRO[2], 32, match="x2Scale has shape"),
    ],
)
table(
    "TransposeQuantBatchMatMulWeightNz",
    lambda x1, x2, *others: scaled_product(x1, VALUES, *others),
    accepted("", on_950=E4M3),
    [Case(*scaled(MICRO[0], blocked(BATCH.astype(NUMPY[E4M3])), *MICRO[2:], 32), gives="FLOAT16")],
    [
        refused(*MICRO, 32, match="must have FRACTAL_NZ"),
        refused(FIXED[0], T(2, 512, 128, format=NZ), *FIXED[2:], match="what FRACTAL_NZ needs"),
        refused(MICRO[0], T(2, 64, 21, format=NZ), *MICRO[2:], 32, match="must have 5 axes"),
    ],
)

AFTERWARDS = {
    "": lambda x, _: x,
    "16cast32": lambda x, _: x,
    "relu": lambda x, _: x.relu(),
    "gelu_erf": lambda x, _: gelu(x),
    "gelu_tanh": lambda x, _: gelu(x, approximate="tanh"),
    "add": torch.add,
    "mul": torch.mul,
}


def fused(x1, x2, kind="", bias=None, x3=None, mode=0):
    return x1, x2, bias, x3, kind, mode


def rounded_first(x1, x2, bias, x3, *others):
    return (x1 @ x2).bfloat16() + x3


PAIR, SQUARES = (T(3, 8), T(8, 5)), (T(16, 8), T(8, 16))
CANCELLING = T(values=[[256, 1]] * 16), T(values=np.ones((2, 16))), "add", None, T(values=np.full((16, 16), -256))
refused = refusing(fused, dtype="BF16", out=[T(3, 5)])
table(
    "FusedMatmul",
    lambda x1, x2, bias, x3, kind, mode: AFTERWARDS[kind](x1 @ x2 + (0 if bias is None else bias), x3),
    accepted("", on_950="FLOAT16 BF16"),
    [
        fused(T(2, 2, 3, 8), T(2, 2, 8, 5), "relu", T(5)),
        Case(*fused(*PAIR, "16cast32", floats(1, 5)), dtypes="BF16", gives="FLOAT"),
        *(Case(*fused(*PAIR, kind), dtypes="FLOAT16") for kind in ("gelu_erf", "gelu_tanh")),
        Case(*fused(*SQUARES, "mul", T(16), T(16, 16)), dtypes="BF16"),
        Case(*fused(T(2, 3, 8), T(2, 8, 5), "add", T(5), T(3, 5)), dtypes="BF16"),
        Case(*fused(*PAIR, "mul", None, T(3, 5)), dtypes="BF16"),
        Case(*fused(*CANCELLING), dtypes="BF16", reference=rounded_first),
        Case(*fused(*CANCELLING, 4), dtypes="BF16"),
        Case(*fused(T(3, 0), T(0, 5), "add", None, T(3, 5)), dtypes="BF16"),
        Case(*fused(floats(3, 8), floats(8, 5), mode=3), dtypes="BF16", gives="FLOAT", precision="FLOAT16"),
    ],
    [
        refused(*PAIR, "silu", match="fusedOpType is 'silu'"),
        refused(*PAIR, "add", status=NULL, match="needs x3"),
        refused(T(1, 3, 8), T(1, 8, 5), "gelu_erf", match="must have 2 axes"),
        refused(PAIR[0], T(1, 8, 5), match="needs the batch of x1"),
        refused(*PAIR, "add", None, T(5), match="x3 has shape"),
        refused(*PAIR, "", T(1, 1, 5), match="needs 1 or 2 axes"),
        refused(*PAIR, "16cast32", match="y is DT_BFLOAT16"),
        refused(*PAIR, "", T(5, dtype="FLOAT16"), match="bias is DT_FLOAT16"),
        refused(PAIR[0], T(8, 5, format=NZ), match="x2 has format FRACTAL_NZ"),
        refused(*PAIR, dtype="FLOAT", match="must be 3"),
        refused(*PAIR, mode=5, match="cubeMathType is 5"),
        refused(*PAIR, "", T(4), status=STEP_FAILED, match="bias has shape"),
        refused(*PAIR, "relu", None, T(3, 5), status=STEP_FAILED, match="takes no x3"),
        refused(*PAIR, out=[T(3, 4)], status=STEP_FAILED, match="cannot hold"),
    ],
)


def activated(x1, x2, scale1, scale2, bias=None, kind="gelu_erf", groups=0, x3=None):
    return x1, x2, scale1, scale2, None, None, None, None, bias, x3, kind, groups


def activated_product(x1, x2, scale1, scale2, *others):
    *_, bias, _, kind, _ = others
    return AFTERWARDS[kind](x1.double() @ x2.double() * scale2 * scale1[:, None] + (0 if bias is None else bias), None)


def small(*shape, dtype="FLOAT"):
    return T(*shape, dtype=dtype, low=0.01, high=0.1)


SCALED = *PAIR, floats(3), small(5)
refused = refusing(activated, dtype="INT8", chip=A2, out=[T(3, 5, dtype="FLOAT16")])
table(
    "FusedQuantMatmul",
    activated_product,
    ON_A2,
    [
        Case(*activated(*SCALED, floats(5)), gives="FLOAT16"),
        Case(
            *activated(
                T(3, 8, dtype="INT4"), T(8, 6, dtype="INT4"), floats(3), small(1, dtype="BF16"), None, "gelu_tanh"
            ),
            gives="BF16",
        ),
    ],
    [
        refused(*SCALED, kind="relu", match="fusedOpType is 'relu'"),
        refused(*SCALED, x3=floats(1), status=NULL, match="x3Optional must be null"),
        refused(*SCALED, groups=1, status=NULL, match="groupSizeOptional is 1"),
        refused(T(8), *SCALED[1:], match="x1 has shape"),
        refused(*PAIR, floats(1), small(5), match="x1Scale has shape"),
    ],
)
table(
    "FusedQuantMatmulWeightNz",
    lambda x1, x2, *others: activated_product(x1, VALUES[0], *others),
    ON_A2,
    [Case(*activated(T(3, 64), blocked(BATCH[0]), small(3), small(21)), gives="FLOAT16")],
    [refused(PAIR[0], T(8), *SCALED[2:], match="x2 has shape")],
)


def summed(x1, x2, scale1, scale2, bias=None, keeps_dims=False):
    return x1, x2, scale1, scale2, None, None, None, None, bias, False, False, 0, [0], keeps_dims


TERMS = T(2, 3, 64), blocked(BATCH), floats(2, 3), small(21, dtype="BF16")
refused = refusing(summed, dtype="INT8", chip=A2, out=[T(3, 21, dtype="BF16")])
table(
    "QuantMatmulReduceSumWeightNz",
    lambda x1, x2, scale1, scale2, *others: torch.einsum("bmk,bkn,bm,n->mn", x1.double(), VALUES, scale1, scale2),
    ON_A2,
    [Case(*summed(*TERMS), gives="BF16")],
    [
        refused(*TERMS, floats(21), match="bias must be null"),
        refused(*TERMS, keeps_dims=True, match="must be false"),
        refused(TERMS[0], T(2, 64, 21), *TERMS[2:], match="must have FRACTAL_NZ"),
        refused(T(3, 64), *TERMS[1:], match="must have 3 axes"),
        refused(T(2, 3, 63), *TERMS[1:], match="x2 has shape"),
        refused(*TERMS[:3], small(1, dtype="BF16"), match="x2Scale has shape"),
        refused(*TERMS[:2], floats(3), TERMS[3], match="x1Scale has shape"),
        refused(T(2, 0, 64), TERMS[1], floats(2, 0), TERMS[3], status=UNSUPPORTED, match="one is empty"),
        refused(*TERMS, out=[T(1, 3, 21, dtype="BF16")], status=STEP_FAILED, match="out has shape"),
    ],
)


def added(x1, x2, scale1, scale2, total=None, swaps=True, groups=32):
    return x1, x2, scale1, scale2, total or floats(3, 5), swaps, False, groups


TERMS = T(96, 3), T(96, 5), powers(2, 3, 2), powers(2, 5, 2)
refused = refusing(added, dtype=E4M3)
table(
    "QuantBatchMatmulInplaceAdd",
    lambda a, b, s, t, y, *_: y + micro(a.T, s.transpose(0, 1)) @ micro(b.T, t.transpose(0, 1)).T,
    accepted("", on_950=f"{E4M3} FLOAT8_E5M2"),
    [
        Case(*added(*TERMS), dense=True),
        Case(
            *added(T(9, 3, dtype="HIFLOAT8"), T(9, 5, dtype="HIFLOAT8"), floats(1), floats(1), groups=0),
            reference=lambda a, b, s, t, y, *_: y + a.T @ b * s * t,
            dtypes=E4M3,
            dense=True,
        ),
    ],
    [
        refused(*TERMS, floats(15), match="must have 2 axes"),
        refused(*TERMS, floats(3, 5, format="NC"), match="must have ND"),
        refused(*TERMS, T(3, 5, dtype="BF16"), match="yRef is DT_BFLOAT16"),
        refused(*TERMS, swaps=False, match="x1 must be transposed"),
        refused(*TERMS, floats(5, 3), match="yRef has shape"),
        refused(*TERMS[:3], powers(5, 2, 2), match="x2Scale has shape"),
        refused(*TERMS, groups=0, match=r"group sizes are \[1, 1, 24\]"),
    ],
)

SIZES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]).double()
FIELDS = CODES.reshape(-1, 1024)[:5, :544] & 7
LEVELS = T(3, 544), blocked(in_words(FIELDS).view("i1")), floats(3, 2), floats(2, 5), powers(3, 9, 2), powers(5, 9, 2)


def two_levels(x1, x2, coarse1, coarse2, fine1, fine2, bias):
    x1, x2 = micro(x1, fine1), micro(SIZES[torch.from_numpy(FIELDS).long()], fine2)
    parts = zip(x1.split(512, 1), x2.split(512, 1), coarse1.T, coarse2, strict=True)
    return sum(a @ b.T * s[:, None] * t for a, b, s, t in parts) + bias


refused = refusing(lambda *given: given, dtype=FP4, out=[T(3, 5, dtype="BF16")])
table(
    "DualLevelQuantMatmulWeightNz",
    two_levels,
    accepted("", on_950=FP4),
    [Case(*LEVELS, floats(5), out="BF16", dense=True)],
    [
        refused(LEVELS[0], T(5, 272, dtype="INT8"), *LEVELS[2:], match="must have FRACTAL_NZ"),
        refused(*LEVELS, meta("FLOAT", (5,), (2,)), match="must be contiguous"),
        refused(*LEVELS, floats(5, format="NC"), match="must have ND"),
        refused(T(544), *LEVELS[1:], match="must have 2 axes"),
        refused(T(3, 272), *LEVELS[1:], match="no match"),
        refused(*LEVELS, None, True, match="only x2 must be transposed"),
        refused(*LEVELS[:3], floats(5, 2), *LEVELS[4:], match="x2Level0Scale has shape"),
    ],
)


def requantised(x, weight, scale, by_row=None, smoothing=None, mode="pertoken", bias=None, is_transposed=True):
    return x, weight, scale, bias, by_row, None, smoothing, mode, is_transposed


def requantised_product(x, weight, scale, bias, by_row, offset, smoothing, *others):
    x = (x if smoothing is None else x * smoothing).float()
    steps = x.abs().amax(1, True) / 127 if by_row is None else by_row[:, None].float()
    sums = (x / steps).round().clamp(-128, 127).double() @ torch.from_numpy(CODES[:16, :48]).double().T
    return unpacked(sums, scale) * (steps if scale.is_floating_point() else 1)


WEIGHT = T(values=CODES[:16, :48], dtype="INT8")
STRIPS = np.pad(CODES[:16, :48], [(0, 0), (0, 16)]).reshape(1, 16, 2, 32).transpose(2, 0, 1, 3)
USUAL = T(3, 48), WEIGHT, floats(16)
refused = refusing(requantised, dtype="FLOAT16", chip=P310, out=[T(3, 16)])
table(
    "QuantMatmulDequant",
    requantised_product,
    accepted("", on_310p="FLOAT16"),
    [
        Case(*requantised(*USUAL, smoothing=T(48)), dense=True),
        Case(*requantised(USUAL[0], T(values=STRIPS, dtype="INT8", format=NZ), USUAL[2], small(3)), dense=True),
        Case(
            *requantised(
                *USUAL[:2], T(values=packed(16).values, dtype="INT64"), small(1, dtype=None), None, "pertensor"
            ),
            dense=True,
        ),
    ],
    [
        refused(*USUAL, is_transposed=False, match="must be true"),
        refused(*USUAL, bias=integers(16), status=NULL, match="must be null"),
        refused(*USUAL, T(3), match="xScaleOptional is DT_FLOAT16"),
        refused(USUAL[0], T(15, 48, dtype="INT8"), USUAL[2], match="multiples of 16"),
        refused(T(48), *USUAL[1:], status=UNSUPPORTED, match="must have 2 axes"),
        refused(T(3, 32), *USUAL[1:], status=UNSUPPORTED, match="weight has shape"),
        refused(*USUAL, mode="both", status=UNSUPPORTED, match="xQuantMode is 'both'"),
        refused(*USUAL, mode="pertensor", status=UNSUPPORTED, match="the right size"),
    ],
)

EXPERTS = CODES[:48, :48].reshape(3, 16, 48)


def by_experts(x, weight, scale, ends=(2, 2, 5), *others, **options):
    first, second, third, *rest = requantised(x, weight, scale, *others, **options)
    return first, second, third, T(values=ends, dtype="INT64"), *rest


def experts_product(x, weight, scale, ends, bias, by_row, offset, smoothing, *others):
    x = (x if smoothing is None else x * smoothing).float()
    steps = x.abs().amax(1, True) / 127 if by_row is None else by_row[:, None].float()
    codes, out = (x / steps).round().clamp(-128, 127).double(), torch.zeros(len(x), 16, dtype=torch.float64)
    for expert, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        out[start:end] = unpacked(codes[start:end] @ torch.from_numpy(EXPERTS[expert]).double().T, scale[expert])
    return out * (steps if scale.is_floating_point() else 1)


GROUPED = T(6, 48), T(values=EXPERTS, dtype="INT8"), floats(3, 16)
BLOCKS = np.pad(EXPERTS, [(0, 0), (0, 0), (0, 16)]).reshape(3, 1, 16, 2, 32).transpose(0, 3, 1, 2, 4)
MERGED = T(values=packed(3, 16).values, dtype="INT64"), (1, 4, 6), small(1, dtype=None), None, "pertensor"
refused = refusing(by_experts, dtype="FLOAT16", chip=P310, out=[T(6, 16)])
table(
    "QuantGroupedMatmulDequant",
    experts_product,
    accepted("", on_310p="FLOAT16"),
    [
        Case(*by_experts(*GROUPED, smoothing=T(48)), dense=True),
        Case(*by_experts(GROUPED[0], blocked(EXPERTS), GROUPED[2], by_row=small(6)), dense=True),
        Case(*by_experts(*GROUPED[:2], *MERGED), dense=True),
    ],
    [
        refused(GROUPED[0], T(3, 15, 48, dtype="INT8"), GROUPED[2], match="multiples of 16"),
        refused(*GROUPED[:2], floats(48), status=UNSUPPORTED, match="must have 2 axes"),
        refused(*GROUPED, (2, 5), status=UNSUPPORTED, match="groupList has shape"),
        refused(T(6, 16), blocked(EXPERTS), GROUPED[2], status=UNSUPPORTED, match="need the blocks"),
    ],
)
table(
    "QuantGroupedMatmulDequantWeightNZ",
    experts_product,
    accepted("", on_310p="FLOAT16"),
    [Case(*by_experts(GROUPED[0], T(values=BLOCKS, dtype="INT8", format="FRACTAL_NZ"), GROUPED[2]), dense=True)],
    [refused(*GROUPED, match="five axes")],
)
