"""Fake quantisation. The scales are powers of two, so that no quotient lies nearer to a tie in one precision."""

import math

import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import P310
from tables import Case, Refused, T, accepted, table

FLOATS = accepted("", from_a2="FLOAT FLOAT16")
SCALE, ZERO = T(values=[0.25]), T(values=[3], dtype="INT32")
SCALES, ZEROS = T(values=[0.25, 0.5, 2]), T(values=[3, 0, -1], dtype="INT32")


def per_tensor(x, scale, zero, enabled, low, high):
    quantise = torch._fake_quantize_per_tensor_affine_cachemask_tensor_qparams
    return quantise(x.float(), scale.float(), zero, torch.tensor([int(enabled)]), low, high)


def per_channel(x, scale, zero, axis, low, high):
    zero = zero.float() if zero.is_floating_point() else zero
    return torch.ops.aten.fake_quantize_per_channel_affine_cachemask(
        x.float(), scale.float(), zero, axis % x.dim(), low, high
    )


table(
    "FakeQuantPerTensorAffineCachemask",
    per_tensor,
    FLOATS,
    [
        (T(4, 9), SCALE, ZERO, 1, -4, 11),
        Case(T(values=[0.125, 0.375, -1.875, 2.125, 2.25, 1e6, -math.inf]), SCALE, ZERO, 1, -4, 11, dtypes="FLOAT"),
        Case(T(4, 9), T(values=[0.5], dtype="FLOAT"), ZERO, 1, 3, 3, dtypes="FLOAT16"),
        Case(T(4, 9), SCALE, ZERO, 0, -4, 11, dtypes="FLOAT", chips=[P310]),
        Case(T(0, 9), SCALE, ZERO, 1, -4, 11, dtypes="FLOAT"),
    ],
    [
        Refused(T(4), SCALES, ZERO, 1, 0, 7, match="must have one element"),
        Refused(T(), SCALE, ZERO, 1, 0, 7, status=UNSUPPORTED, match="self has no axes"),
        Refused(T(4), SCALE, T(1), 1, 0, 7, match="zeroPoint is DT_FLOAT"),
        Refused(T(4), SCALE, ZERO, 1, 0, 7, out=[T(4), T(4)], match="mask is DT_FLOAT"),
        Refused(T(4), SCALE, ZERO, 1, 0, 7, out=[T(4), T(5, dtype="BOOL")], match="mask has shape"),
        Refused(T(4), SCALE, ZERO, 1, 8, 7, match="quantMin is 8"),
        Refused(T(4), SCALE, ZERO, 1, 0, 7, out=[T(4, dtype="COMPLEX64"), T(4, dtype="BOOL")], match="not be complex"),
    ],
    exact=True,
)
table(
    "FakeQuantPerChannelAffineCachemask",
    per_channel,
    FLOATS,
    [
        (T(2, 3, 9), SCALES, ZEROS, 1, -4, 11),
        Case(T(9, 3), SCALES, T(values=[0.25, 1.5, -2]), -1, -4, 11, dtypes="FLOAT"),
    ],
    [
        Refused(T(3), SCALES, T(3, dtype="INT64"), 0, 0, 7, match="zeroPoint is DT_INT64"),
        Refused(T(3, 2), SCALES, ZEROS, 1, 0, 7, match=r"must have shape \[2\]"),
        Refused(T(3), SCALES, T(3, dtype="FLOAT16"), 0, 0, 7, status=STEP_FAILED, match="no kernel"),
    ],
    exact=True,
)
