"""Extremes, clamps and choices by a mask."""

from math import inf, nan

import torch
from harness import NULL, STEP_FAILED
from oracle import A2, A950, BEFORE_A2
from tables import Refused, T, accepted, table

from cases.arithmetic import COMPLEX, LARGE, NUMBERS, REAL, SPECIAL, SPECIAL_PAIRS, gives, in_place, on

CLAMPED = accepted(NUMBERS, "BF16")

for name, swept, wrapped in (("Maximum", "", 1), ("Minimum", "FLOAT16 INT8 UINT8 BOOL", -56)):
    table(
        name,
        getattr(torch, name.lower()),
        REAL,
        [
            on(swept, T(3, 37), T(37)),
            on("FLOAT", *SPECIAL_PAIRS),
            on("FLOAT16", *SPECIAL_PAIRS, chips=BEFORE_A2),
            on("INT32", T(values=[200]), T(values=[1]), out="INT8", chips=[A2]),
            on("INT32 UINT8", T(values=[200]), T(values=[1]), out="INT8", chips=[A950], reference=gives(wrapped)),
        ],
        [Refused(T(2), T(2), out=[T(2, dtype="INT32")], match="cannot be cast")],
        exact=True,
    )

table(
    "Clamp",
    torch.clamp,
    CLAMPED,
    [
        (T(3, 37), 1, 3),
        on("FLOAT", T(300, 301), -0.5, None),
        on("FLOAT", T(values=SPECIAL), None, 0.5),
        on("FLOAT", T(5), 2, 1),
        on("FLOAT16", T(values=SPECIAL), None, 0.5, chips=BEFORE_A2),
        on("FLOAT", T(5), nan, 1),
        on("FLOAT", T(0), 0, 1),
        on("INT32", T(19), -1.5, 1.5),
        on("INT32", T(19), -1.5, 1.5, out="INT32", chips=[A2]),
    ],
    [
        Refused(T(2), None, None, status=NULL, match="at least one"),
        Refused(T(2), 0, 1, out=[T(2, dtype="INT32")], chip=A2, match="cannot be cast"),
        Refused(T(2, 2, 2, format="NCL"), 0, 1, out=[T(2, 2, 2)], status=STEP_FAILED, match="result has NCL"),
        Refused(T(0), 0, 1, out=[T(2)], match="must have shape"),
        Refused(T(2), 0.5, 1, dtype="INT32", out=[T(2)], chip=A950, match="cannot be cast"),
        Refused(T(2), 1j, 1, out=[T(2)], match="common dtype is DT_COMPLEX64"),
    ],
    exact=True,
)
table(
    "ClampTensor",
    torch.clamp,
    CLAMPED,
    [
        on("FLOAT BF16 INT64", T(3, 37), T(37), T(3, 1)),
        on("INT8", T(19), None, T(dtype="FLOAT")),
        on("FLOAT", T(19), T(19, dtype="FLOAT8_E5M2"), None, chips=[A950]),
    ],
    [
        Refused(T(2), T(2), T(3), match="do not broadcast"),
        Refused(T(2), T(2), None, out=[T(2, format="NCHW")], status=STEP_FAILED, match="is for 4 axes"),
        Refused(T(2), T(2, dtype="UINT32"), None, out=[T(2)], match="no common dtype"),
    ],
    exact=True,
)
for word, reference in (("Min", torch.clamp_min), ("Max", torch.clamp_max)):
    with_scalar = table(f"Clamp{word}", reference, CLAMPED, [on("FLOAT INT16", T(37), 1)], exact=True)
    in_place(table(f"Clamp{word}Tensor", reference, CLAMPED, [on("FLOAT INT16", T(3, 37), T(37))], exact=True))
    if word == "Max":
        in_place(with_scalar)

MASK = T(37, dtype="BOOL")
table(
    "SWhere",
    lambda condition, x, y: torch.where(condition != 0, x, y),
    accepted(f"{NUMBERS} BOOL {COMPLEX} UINT16 UINT32 UINT64", "BF16", on_310b="BF16", on_310p="BF16"),
    [
        on("", MASK, T(3, 37), T(3, 1), chips=[A950]),
        on("INT32", T(2, 1, 9, dtype="UINT8"), T(3, 9), T(dtype="FLOAT")),
        on("FLOAT16", T(values=[[True], [False]], dtype="BOOL"), LARGE, T(values=-inf), chips=BEFORE_A2),
    ],
    [
        Refused(T(2), T(2), T(2), match="condition is DT_FLOAT"),
        Refused(MASK, T(37), T(37, dtype="UINT32"), out=[T(37)], status=STEP_FAILED, match="no common dtype"),
        Refused(MASK, MASK, MASK, out=[T(37)], status=STEP_FAILED, match="out must be too"),
    ],
    exact=True,
)
table(
    "InplaceMaskedFillScalar",
    torch.masked_fill,
    accepted("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", "BF16"),
    [
        (T(3, 37), MASK, 7),
        on("FLOAT16", T(37), MASK, -inf, chips=BEFORE_A2),
        on("INT32", T(), T(dtype="BOOL", values=True), -2.7),
    ],
    [Refused(T(1), MASK, 0, match="selfRef has shape"), Refused(T(2), T(2, dtype="UINT8"), 0, match="mask is")],
    exact=True,
)
