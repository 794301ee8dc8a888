"""Operators that overwrite a whole tensor."""

import math

import numpy as np
import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A2, A950, ALL_DTYPES, B310, BEFORE_A2, CHIPS, NIBBLES, NUMPY, P310
from tables import Case, Refused, T, accepted, table

BASIC = "FLOAT FLOAT16 INT8 INT16 INT32 INT64 UINT8 BOOL"
WIDE_UNSIGNED = "UINT16 UINT32 UINT64"
COMPLEX = "COMPLEX64 COMPLEX128"
FP8 = "HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN"
NINE_AXES = T(*[1] * 9)
EXTREMES = T(values=[[math.inf, -math.inf, math.nan], [60000, -60000, 1], [60000, 0, 2]])


def each_dtype(takes, *arguments):
    """FLOAT8_E8M0 and FLOAT4 are tested by their bits, elsewhere. Only the 950 takes any strides for some others."""
    names = [name for name in NUMPY if name not in NIBBLES and any(name in takes[chip] for chip in CHIPS)]
    newer = [name for name in names if name in f"{WIDE_UNSIGNED} {FP8}".split()]
    older = " ".join(name for name in names if name not in newer)
    return [Case(*arguments, dtypes=older), Case(*arguments, dtypes=" ".join(newer), chips=[A950])]


def on_old_chips(*arguments, **options):
    """FLOAT16 in saturation mode."""
    return [Case(*arguments, dtypes="FLOAT16", chips=[chip], **options) for chip in BEFORE_A2]


def _filled(x, value):
    return torch.zeros_like(x) + torch.as_tensor(np.asarray(value)).to(x.dtype).reshape(())


_COPIED = accepted(f"{BASIC} DOUBLE BF16 {WIDE_UNSIGNED} {COMPLEX} {FP8} FLOAT8_E8M0")
table(
    "InplaceCopy",
    lambda x, source: x.clone().copy_(source),
    _COPIED,
    [
        *each_dtype(_COPIED, T(3, 37), T(3, 37)),
        (T(2, 3, 5), T(3, 1)),
        (T(), T()),
        (T(0, 3), T(3)),
        Case(T(300, 257), T(300, 257), dtypes="FLOAT16"),
        Case(T(19), T(19, dtype="FLOAT"), dtypes="FLOAT16 INT32 BOOL COMPLEX64"),
        Case(T(4, 19), T(19, dtype="INT8"), dtypes="BF16"),
        *on_old_chips(T(3, 3), EXTREMES),
        *on_old_chips(T(2), T(values=[1e5, math.nan], dtype="FLOAT"), rounds=True),
    ],
    [
        Refused(T(3), T(2, 3), match="does not broadcast to selfRef's"),
        Refused(T(3), T(2), match="do not broadcast"),
        Refused(NINE_AXES, T(1), match="9 axes"),
        Refused(T(3), T(3, dtype="FLOAT8_E5M2"), chip=P310, status=561103, match="no kernel that casts src"),
    ],
    exact=True,
)

table(
    "InplaceFillScalar",
    _filled,
    accepted(f"{BASIC} DOUBLE {COMPLEX}", f"BF16 {WIDE_UNSIGNED}", not_on_950=WIDE_UNSIGNED),
    [
        Case(T(3, 37), 1j, dtypes="COMPLEX64"),  # only a complex value has a common dtype with each
        Case(T(3, 37), 3, dtypes=f"{BASIC} DOUBLE BF16 COMPLEX128"),
        Case(T(5), np.uint32(7), dtypes="UINT32", chips=[A2]),
        Case(T(), -2.75, dtypes="FLOAT INT32"),
        Case(T(0, 2), 1, dtypes="FLOAT"),
        Case(T(5), -math.inf, dtypes="FLOAT FLOAT16"),
        *on_old_chips(T(5), math.inf),
        Case(T(5), 2**62 + 1, dtypes="INT64"),
        Case(T(5), np.float32(1e-8), dtypes="BOOL", reference=lambda x, value: torch.zeros_like(x)),
    ],
    [
        Refused(NINE_AXES, 1, match="9 axes"),
        Refused(T(3), 1, dtype="UINT32", match="no common dtype"),
        Refused(T(3), np.uint32(1), dtype="UINT32", status=STEP_FAILED, match="no Fill kernel"),
    ],
    exact=True,
)

table(
    "InplaceFillTensor",
    _filled,
    accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16"),
    [(T(3, 37), T(1)), (T(), T(1)), (T(0), T()), Case(T(5), T(dtype="INT32"), dtypes="FLOAT16")],
    [Refused(NINE_AXES, T(1), match="9 axes"), Refused(T(3), T(1, 1), match=r"must have shape \[\] or \[1\]")],
    exact=True,
)

table(
    "InplaceZero",
    torch.zeros_like,
    accepted(f"{BASIC} DOUBLE BF16 UINT16 {COMPLEX}", on_950=f"{FP8} FLOAT4_E2M1 FLOAT4_E1M2"),
    [(T(3, 38, dense=True),), (T(3, 37),), (T(),), (T(2, 0),), Case(NINE_AXES, dtypes="FLOAT INT8")],
    [Refused(NINE_AXES, dtype="INT16", status=STEP_FAILED, match="9 axes")],
    exact=True,
)

table(
    "InplaceOne",
    torch.ones_like,
    accepted(f"{BASIC} DOUBLE", "BF16"),
    [(T(3, 37),), (T(),), (T(2, 0),)],
    [Refused(NINE_AXES, match="9 axes")],
    exact=True,
)


def _arange(*bounds, out=None):
    return Case(*bounds, dtypes="FLOAT", chips=[A950], out=out)


table(
    "Arange",
    lambda *bounds: torch.arange(*bounds, dtype=torch.float64 if float in map(type, bounds) else torch.int64),
    accepted(" ".join(ALL_DTYPES)),  # it has no tensor to take the swept dtype
    [
        *(_arange(-5, 70, 2, out=name) for name in ("FLOAT", "FLOAT16", "BF16", "DOUBLE", "INT32", "INT64")),
        _arange(0.5, -3.0, -0.1),
        _arange(0.0, 7000.0, 0.1),
        _arange(2**60 + 1, 2**60 + 9, 3),
        _arange(3, 3, 1),
        Case(0, 90000, 30000, dtypes="FLOAT", chips=[A2], out="FLOAT16"),
        Case(0, 120000, 30000, dtypes="FLOAT", chips=[P310], out="FLOAT16"),
        Case(
            0, 9e4, 1000.3, dtypes="FLOAT", chips=[B310], out="FLOAT16", reference=lambda *_: torch.arange(90) * 1000.5
        ),
    ],
    [
        Refused(0, 5, 0, match="step must not be 0"),
        Refused(0, 5, -1, match="lead from start to end"),
        Refused(0, 2, 0.5, out=[T(4, dtype="INT32")], match="for DT_INT32, step must not be 0"),
        Refused(0, math.inf, 1, out=[T(4)], match="not finite", status=UNSUPPORTED),
        Refused(0, math.inf, 1, out=[T(4, dtype="INT32")], match="lead from start to end"),
        Refused(0, math.inf, -1, out=[T(4)], match="lead from start to end"),
        Refused(0, 1, math.nan, out=[T(4, dtype="DOUBLE")], match="step is nan"),
        Refused(0, 1e-50, 1e-50, out=[T(1)], match="step must not be 0"),
        Refused(0, 1j, 1, match="end is DT_COMPLEX128"),
        Refused(0, 5, 1, out=[T(5, dtype="INT8")], match="out is DT_INT8"),
        Refused(0, 5, 1, out=[T(5, dtype="BF16")], chip=P310, match="out is DT_BFLOAT16"),
    ],
)
