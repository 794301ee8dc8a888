"""Products whose weight alone is quantised, and the packing of 4-bit weights."""

import numpy as np
import torch
from harness import NULL, UNSUPPORTED, meta
from oracle import A2, A3, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, table

import aclnn
from cases.scaled_products import E8M0, FP4, NZ, blocked, in_blocks, in_words, packed, unpacked

FROM_A2 = [A2, A3, A950]


def dequantised_product(x, weight, scale, offset, quant_scale, quant_offset, bias, group):
    def spread(factor):
        return factor.repeat_interleave(group, 0)[: x.shape[-1]] if group else factor

    weight = (weight + (0 if offset is None else spread(offset))) * spread(scale)
    return x @ weight + (0 if bias is None else bias)


def quantised(x, weight, scale, offset=None, bias=None, group=0, kind=Case, quant=(None, None), **options):
    options |= {"dense": True} if kind is Case else {"dtype": options.get("dtype", "FLOAT16")}
    return kind(x, weight, scale, offset, *quant, bias, group, **options)


def int8(*shape, **options):
    return T(*shape, dtype="INT8", low=-128, high=127, **options)


def int4(*shape, **options):
    return T(*shape, dtype="INT4", low=-8, high=7, **options)


def _refused(*arguments, chip=A2, **options):
    return quantised(*arguments, kind=Refused, chip=chip, **options)


X, WEIGHT, SCALE = T(3, 8), int8(8, 4), T(4)
WORDS, BYTES, FP8 = T(4, dtype="UINT64"), [int8(3, 4)], T(8, 4, dtype="HIFLOAT8")

LARGE = {"low": 200, "high": 250}
SQUARE = np.random.default_rng(0).integers(-8, 8, (64, 64), np.int8)


def transposed(values):
    return aclnn.Tensor.from_buffer(values.T.copy(), "INT8", values.shape, (1, len(values)))


table(
    "WeightQuantBatchMatmulV2",
    dequantised_product,
    accepted("", on_310p="FLOAT16", from_a2="FLOAT16 BF16"),
    [
        quantised(T(3, 96), int8(96, 21), T(3, 21), group=32),
        quantised(T(3, 100), int4(100, 22), T(2, 22), T(2, 22), group=64, chips=FROM_A2),
        quantised(T(40, 128), int4(128, 70), T(4, 70), group=32, chips=FROM_A2),
        quantised(T(3, 19), int8(19, 21), T(21), T(21), T(1, 21), dtypes="FLOAT16"),
        quantised(T(3, 19), int8(19, 21), T(1), bias=T(21, dtype="FLOAT"), dtypes="BF16"),
        quantised(T(2, 1, 3, 19), int8(2, 19, 21), T(1, 21), dtypes="FLOAT16", chips=[P310]),
        quantised(T(2, 8, **LARGE), WEIGHT, T(4, **LARGE), dtypes="FLOAT16", chips=[P310]),
        quantised(T(2, 3, 19), int8(19, 21), T(21), bias=T(2, 1, 21), dtypes="FLOAT16", chips=[P310]),
        quantised(T(3, 19), T(19, 21, dtype="FLOAT8_E4M3FN"), T(21), bias=T(21), chips=[A950], dtypes="BF16"),
        quantised(T(3, 96), T(96, 22, dtype=FP4), T(3, 22, dtype=E8M0, low=0.1), group=32, chips=[A950]),
        quantised(
            *(T(values=np.arange(24).reshape(3, 8) % 5 - 2), int4(8, 4), T(values=[1, 2, 0.5, 4])),
            quant=(packed(4), None),
            chips=[A2],
            gives="INT8",
            dtypes="FLOAT16",
            reference=lambda x, weight, scale, _, words, *others: unpacked(x @ (weight * scale), words, True),
        ),
        quantised(
            *(T(3, 64), transposed(SQUARE.T), packed(64), T(64, dtype="INT32")),
            chips=[A2],
            dtypes="FLOAT16",
            reference=lambda x, _, words, offset, *others: (
                x @ unpacked(torch.from_numpy(SQUARE.T) + offset, words).double()
            ),
        ),
    ],
    [
        quantised(T(3, 32), int8(32, 4), T(1, 4), group=32, kind=Refused, match="antiquantGroupSize is 32"),
        quantised(T(3, 96), int8(96, 4), T(2, 4), group=32, kind=Refused, match=r"must have shape \[3, 4\]"),
        quantised(T(3, 8, format="NC1HWC0"), int8(8, 4), T(4), kind=Refused, status=UNSUPPORTED, match="x in the"),
        quantised(T(3, 8), T(8, 4, dtype="HIFLOAT8"), T(1), kind=Refused, match="a value for each column"),
        quantised(
            T(3, 96),
            T(96, 4, dtype="FLOAT4_E2M1"),
            T(2, 4, dtype="FLOAT8_E8M0"),
            group=64,
            kind=Refused,
            match="must be 32",
        ),
        quantised(T(3, 8), int4(8, 5), T(5), kind=Refused, match="even length"),
        quantised(T(0, 8), int8(8, 4), T(4), kind=Refused, match="neither may be empty"),
        quantised(T(1, 8), int8(8, 65536), T(1), kind=Refused, chip=A2, match="at most 65535"),
        quantised(T(3, 8), int8(8, 4), T(4), kind=Refused, chip=A910, status=361001, match="does not have"),
        _refused(X, WEIGHT, SCALE, chip=B310, status=361001, match="does not have"),
        _refused(X, WEIGHT, SCALE, quant=(WORDS, None), chip=A950, status=NULL, match="needs a null"),
        _refused(X, WEIGHT, SCALE, quant=(T(0, dtype="UINT64"), None), out=BYTES, status=UNSUPPORTED, match="empty"),
        _refused(X, WEIGHT, SCALE, quant=(WORDS, None), out=[T(3, 4)], match="must match a quantised result"),
        _refused(X, WEIGHT, T(4, format="NC"), match="must have ND"),
        _refused(X, WEIGHT, SCALE, quant=(T(4), None), out=BYTES, match="quantScaleOptional is DT_FLOAT16"),
        _refused(X, WEIGHT, SCALE, quant=(WORDS, T(1)), out=BYTES, match="quantOffsetOptional has shape"),
        _refused(X, WEIGHT, T(3), quant=(WORDS, None), out=BYTES, match="antiquantScale has shape"),
        _refused(X, WEIGHT, SCALE, quant=(None, T(4)), match="quantScaleOptional is null"),
        _refused(X, WEIGHT, WORDS, match="multiples of 64"),
        _refused(X, int4(8, 4), WORDS, match="integer scales need DT_INT8"),
        _refused(T(3, 64), int8(64, 64), T(64, dtype="UINT64"), match="must be plain and transposed"),
        _refused(T(3, 128), T(128, 4, dtype=FP4), T(2, 4), group=96, chip=A950, match="32, 64, 128 or 256"),
        _refused(X, FP8, SCALE, SCALE, chip=A950, match="takes no offset"),
        _refused(X, FP8, SCALE, match="weight is DT_HIFLOAT8"),
        _refused(X, WEIGHT, T(4, dtype="BF16"), match="antiquantScale is DT_BFLOAT16"),
        _refused(X, WEIGHT, SCALE, bias=T(4, dtype="FLOAT"), match="biasOptional is DT_FLOAT"),
        _refused(X, WEIGHT, SCALE, bias=T(4), dtype="BF16", match="biasOptional is DT_BFLOAT16"),
        _refused(X, WEIGHT, SCALE, bias=T(1, 1, 4), chip=P310, status=UNSUPPORTED, match="does not broadcast"),
        _refused(X, WEIGHT, SCALE, bias=T(1, 1, 4), match="biasOptional has shape"),
        _refused(T(1, 3, 8), WEIGHT, SCALE, match="must have 2 axes"),
        _refused(X, WEIGHT, T(1, 1, 4), match="must have 1 or 2 axes"),
        _refused(X, WEIGHT, SCALE, T(1, 4), match="antiquantOffsetOptional has shape"),
        _refused(X, WEIGHT, SCALE, out=[T(4, 3)], match="y has shape"),
        _refused(T(8000001, 64), int8(64, 4), T(2, 4), group=32, chip=P310, match="512000000 elements"),
        _refused(T(3, 8, format=NZ), WEIGHT, SCALE, match="x has format FRACTAL_NZ"),
        _refused(X, int8(8, 4, format=NZ), SCALE, chip=A950, match="weight has format FRACTAL_NZ"),
        _refused(X, int8(8, 4, format=NZ), T(1), match="nor a single antiquantScale"),
        _refused(X, int4(8, 4, format=NZ), SCALE, match="must be transposed unless it has groups"),
        _refused(T(3, 512), int4(512, 64, format=NZ), T(2, 64), group=256, match="is 256, but .* 64 or 128"),
        _refused(T(3, 512), T(512, 8, dtype="INT32", format=NZ), T(2, 64), group=256, match="64 or 128"),
        _refused(T(3, 64), int8(64, 64, format=NZ), T(2, 64), group=32, match="is 32, but .* 64 or 128"),
        _refused(T(3, 192), int4(192, 64, format=NZ), T(2, 64), group=128, match="divide 192 rows"),
        _refused(T(3, 128), int4(128, 96, format=NZ), T(2, 96), group=64, match="a multiple of 64"),
        _refused(
            meta("FLOAT16", (3, 128), (1, 3)), int4(128, 64, format=NZ), T(2, 64), group=64, match="may be transposed"
        ),
        _refused(meta("FLOAT16", (3, 8), (9, 1)), WEIGHT, SCALE, match="must be contiguous or transposed"),
        _refused(meta("FLOAT16", (3, 8), (1, 3)), WEIGHT, SCALE, chip=A950, match="x is .* must be contiguous"),
        _refused(
            T(3, 64), meta("INT8", (64, 4), (1, 64)), T(2, 4), group=32, chip=A950, match="so must antiquantScale"
        ),
    ],
)

table(
    "WeightQuantBatchMatmulV3",
    lambda *arguments: dequantised_product(*arguments[:-1]),
    accepted("", on_310p="FLOAT16", from_a2="FLOAT16 BF16"),
    [Case(T(3, 96), int8(96, 21), T(3, 21), None, None, None, None, 32, 1, dense=True)],
    [Refused(X, WEIGHT, SCALE, None, None, None, None, 0, 2, dtype="BF16", match="innerPrecise is 2")],
)

CODES = SQUARE[:, :24]
HALVES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]).double()


def with_weight(weight):
    return lambda x, _, *others: dequantised_product(x, weight, *others)


def _in_blocks(weight, scale, **options):
    return _refused(T(3, 16), weight, scale, chip=A950, **options)


table(
    "WeightQuantBatchMatmulNz",
    with_weight(torch.from_numpy(CODES)),
    accepted("", on_950="FLOAT16 BF16"),
    [
        quantised(T(3, 64), blocked(CODES), T(24), T(24)),
        quantised(T(3, 64), blocked(in_words(CODES), width=2, format="FRACTAL_NZ_C0_2"), T(2, 24), group=32),
        quantised(
            *(T(3, 64), blocked(in_words(CODES & 7).view("f4"), width=2, format="FRACTAL_NZ_C0_2"), T(2, 24)),
            group=32,
            reference=with_weight(HALVES[torch.from_numpy(CODES & 7).long()]),
        ),
    ],
    [
        _in_blocks(int8(16, 32), T(32), match="must have FRACTAL_NZ"),
        _in_blocks(in_blocks("HIFLOAT8", (16, 32), (1, 1, 16, 32)), T(32), match="does not go with FRACTAL_NZ"),
        _in_blocks(in_blocks("INT8", (16, 32), (1, 1, 16, 32)), T(1), match="a scale for each column"),
        _in_blocks(in_blocks("INT4", (16, 64), (1, 1, 16, 64)), T(64), status=UNSUPPORTED, match="strips of 16"),
    ],
)

ROUGH = [[0.5, -1.5, 6, 0.7, 5, 8, 0.25, -3]]
WORDS_OF_ROUGH = torch.from_numpy(np.array([[0xD00617B1]], "u4").view("f4"))
table(
    "ConvertWeightToINT4Pack",
    lambda x: torch.from_numpy(in_words(x.numpy())) if x.dtype is torch.int32 else None,
    accepted("INT32 FLOAT"),
    [
        Case(T(2, 3, 16, low=-99, high=99), dense=True),
        Case(T(values=ROUGH), dtypes="FLOAT", dense=True, reference=lambda x: WORDS_OF_ROUGH.double()),
        Case(T(3, 6, low=-8, high=7), dtypes="INT32", dense=True, out=[int4(3, 6)], reference=lambda x: x),
    ],
    [
        Refused(meta("INT32", (8, 8), (1, 8)), match="must be contiguous"),
        Refused(T(2, 8), out=[int4(2, 8)], match="weightInt4Pack is DT_INT4"),
        Refused(T(2, 8, format="NC"), match="must have ND"),
        Refused(T(2, 8), out=[T(2, 1, format="NC")], match="must have ND or FRACTAL_NZ"),
        Refused(T(8), match="must have 2 or 3 axes"),
        Refused(T(2, 12), match="a multiple of 8"),
        Refused(T(2, 8), out=[T(2, 8)], match=r"must have shape \[2, 1\]"),
        Refused(T(2, 8), out=[T(2, 1, format=NZ)], match="needs 4 or 5 axes"),
        Refused(T(3, 2, 8), out=[T(2, 1)], status=UNSUPPORTED, match="another batch"),
        Refused(T(3, 2, 8), out=[in_blocks("FLOAT", (3, 2, 1), (3, 1, 1, 16, 2))], status=UNSUPPORTED, match="no room"),
    ],
    exact=True,
)
