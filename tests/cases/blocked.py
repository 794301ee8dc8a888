"""Operators on FRACTAL_NZ. They check the storage shape, so the blocked tensors are made here, in FLOAT16."""

import numpy as np
import torch
from harness import INVALID, NULL, STEP_FAILED, UNSUPPORTED, meta
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, refuses, table

import aclnn

NZ = "FRACTAL_NZ"
HALVES = accepted("", from_a2="FLOAT16")
MATRICES = np.random.default_rng(0).uniform(-4, 4, (2, 21, 37)).astype("f2")
PADDED = np.pad(MATRICES, [(0, 0), (0, 11), (0, 11)], constant_values=np.nan)
BLOCKS = PADDED.reshape(2, 2, 16, 3, 16).transpose(0, 3, 1, 2, 4).copy()
BATCH = aclnn.Tensor.from_buffer(BLOCKS, "FLOAT16", (2, 21, 37), format=NZ, storage_shape=BLOCKS.shape)
WEIGHT = aclnn.Tensor.from_buffer(BLOCKS[0], "FLOAT16", (21, 37), format=NZ, storage_shape=BLOCKS.shape[1:])
VALUES = torch.from_numpy(MATRICES).double()


def one_block(*shape, dtype="FLOAT16", storage=(1, 1, 16, 16)):
    return meta(dtype, shape, format=NZ, storage_shape=storage)


def refused(*arguments, dtype="FLOAT16", **options):
    return Refused(*arguments, dtype=dtype, **options)


table(
    "MatmulWeightNz",
    lambda a, weight, mode: a @ VALUES[0],
    accepted("", on_310p="FLOAT16", from_a2="FLOAT16 FLOAT", not_on_950="FLOAT"),
    [(T(5, 21), WEIGHT, 0), Case(T(0, 21), WEIGHT, 0, dtypes="FLOAT16")],
    [
        refused(T(5, 21), WEIGHT, 5, chip=P310, match="cubeMathType is 5"),
        refused(T(5, 21, dtype="FLOAT"), WEIGHT, chip=A2, out=[T(5, 37)], match="KEEP_DTYPE"),
        refused(T(5, 21), T(21, 37), match="must have FRACTAL_NZ"),
        refused(T(1, 5, 21), WEIGHT, match="self has shape"),
        refused(T(5, 21), BATCH, match="mat2 has shape"),
        refused(T(5, 21), T(21, 37, format=NZ), match="must have 4 axes"),
        refused(T(5, 9), one_block(9, 1), match="more than one row and column"),
        refused(T(5, 9), one_block(9, 17), match="its blocks have 512 elements"),
        refused(T(5, 21), WEIGHT, out=[T(5, 36)], match="cannot hold the product"),
        refused(T(5, 16), one_block(16, 16, dtype="FLOAT"), chip=A2, status=UNSUPPORTED, match="mat2 in FRACTAL_NZ"),
        refused(T(5, 21), WEIGHT, out=[T(5, 37, dtype="BF16")], status=STEP_FAILED, match="the result is DT_FLOAT16"),
    ],
)
table(
    "BatchMatMulWeightNz",
    lambda a, weights, mode: a @ VALUES,
    HALVES,
    [(T(2, 5, 21), BATCH, 0), Case(T(1, 5, 21), BATCH, 0, out="FLOAT")],
    [
        refused(T(2, 5, 21), WEIGHT, match="must have 3 axes"),
        refused(
            T(2, 5, 0),
            one_block(2, 0, 16, storage=(2, 1, 0, 16, 16)),
            out=[T(2, 5, 16, dtype="FLOAT")],
            status=STEP_FAILED,
            match="the result is",
        ),
    ],
)
table(
    "AddmmWeightNz",
    lambda x, a, weight, beta, alpha, mode: beta * x + alpha * a @ VALUES[0],
    HALVES,
    [(T(37), T(5, 21), WEIGHT, 0.5, 2, 0)],
    [
        refused(T(37), T(5, 21, format="NC"), WEIGHT, match="mat1 has format NC"),
        refused(T(37), T(5, 21), T(21, 37), match="must have FRACTAL_NZ"),
        refused(T(17), T(5, 9), one_block(9, 17), match="its blocks have 512 elements"),
    ],
)

TRANSPOSED = meta("FLOAT16", (16, 16), (1, 16))
table(
    "NpuFormatCast",
    lambda source, target: VALUES,
    HALVES,
    [(BATCH, T(2, 21, 37, format="NCL", dense=True))],
    [
        refused(TRANSPOSED, one_block(16, 16), chip=A2, match="must be contiguous"),
        refused(TRANSPOSED, T(16, 16), match="must be contiguous"),
        refused(T(16, 16), T(16, 16, format="NC1HWC0"), status=STEP_FAILED, match="format ND to NC1HWC0"),
        refused(T(16, 16), T(16, 16, format="NC1HWC0"), chip=A2, status=UNSUPPORTED, match="makes no executor"),
        refused(T(16, 16), T(16, 15), status=STEP_FAILED, match="the result has shape"),
        refused(T(16, 16, format="FRACTAL_NZ_C0_16"), T(16, 16), match="from 4 to 8 axes"),
        refused(T(16, 16), T(16, 16, format=NZ), match="from 4 to 8 axes"),
        refused(T(1, 1, 16, 16, format="FRACTAL_NZ_C0_32"), T(16, 16), match="must have strips of 32"),
        refused(one_block(16, 16), T(1, 16, 16), match="must have 2 axes"),
        refused(T(16, 32), one_block(16, 32), chip=A2, status=UNSUPPORTED, match="has no storage shape"),
        refused(T(16, 16), one_block(16, 16, dtype="UINT8"), dtype="INT8", match="must match"),
        refused(T(16), one_block(16), match="srcTensor has shape"),
        refused(one_block(9, 17), T(9, 17), match=r"must have \[2, 1, 16, 16\]"),
        refused(
            one_block(9, 9, dtype="HIFLOAT8", storage=(1, 1, 16, 32)), T(9, 9, dtype="HIFLOAT8"), match="only into"
        ),
        refused(T(1, 1, 9, 9, format="NCHW"), one_block(1, 1, 9, 9), match="must have ND or NCL"),
    ],
    exact=True,
)


def preprocessing(match, status=INVALID, chip=A950, **changes):
    weight, scale = meta("FLOAT4_E2M1", (128, 4), strides=(1, 128)), meta("FLOAT8_E8M0", (2, 4, 2), strides=(2, 4, 1))
    strips = meta("FLOAT4_E2M1", (128, 4), format="FRACTAL_NZ_C0_32", storage_shape=(4, 1, 16, 32))
    given = {
        "weight": weight,
        "scale": scale,
        "offset": None,
        "bias": None,
        "x": "FLOAT8_E4M3FN",
        "of_x": "FLOAT8_E8M0",
    }
    *inputs, out, scale_out = (given | {"group": 32, "out": strips, "scale_out": scale} | changes).values()
    return Refused(*inputs, out=[out, scale_out, None, None], match=match, status=status, chip=chip)


refuses(
    "WeightQuantPreprocess",
    [
        preprocessing("outBiasOptional is null", NULL, bias=T(4, dtype="BF16")),
        preprocessing("needs a 950", 361001, A2),
        preprocessing("weightScale is DT_FLOAT;", scale=T(2, 4, 2)),
        preprocessing("kGroupSize is", group=64),
        preprocessing("weightOffsetOptional is given", offset=T(4)),
        preprocessing("transposed matrices", weight=meta("FLOAT4_E2M1", (128, 4))),
        preprocessing("weightScale has shape", scale=meta("FLOAT8_E8M0", (4, 4))),
        preprocessing("transposed as the weight is", scale=meta("FLOAT8_E8M0", (2, 4, 2))),
        preprocessing("outWeightScale is DT_FLOAT", scale_out=T(2, 4, 2)),
        preprocessing("outWeight has format ND", out=meta("FLOAT4_E2M1", (128, 4))),
        preprocessing("not that of its strips", out=meta("FLOAT4_E2M1", (128, 4), format="FRACTAL_NZ_C0_32")),
    ],
)
