"""Rectifiers, Glu, the inverse functions, and what goes by sign, infinities or digits."""

from math import inf, nan, pi

import torch
from harness import STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A910, A950, BEFORE_A2, P310
from tables import Case, Refused, T, accepted, in_place_table, refuses, table
from torch.nn import functional as F

from cases.activation_gradients import FINITE, gradients, through
from cases.norm_gradients import half, only_float
from cases.unary import (
    BLOCKED,
    FLOATS,
    INEXACT,
    INTEGERS,
    INTEGRAL,
    NINE_AXES,
    REALS,
    SPECIAL,
    UNLISTED,
    VECTOR,
    WIDE_UNSIGNED,
    on_inexact,
    refused_output,
    unary_table,
)

SHORT, ALSO_310B = accepted(FLOATS, "BF16"), accepted(FLOATS, "BF16", on_310b="BF16")

FROM_A2 = accepted("", from_a2=f"{FLOATS} BF16")

in_place_table(
    table(
        "Celu",
        F.celu,
        ALSO_310B,
        [(VECTOR, 1.5), only_float(SPECIAL, 1.5), only_float(VECTOR, -2), only_float(VECTOR, 1e-8, chips=[A2])],
        [
            Refused(VECTOR, 0, match="alpha is 0"),
            Refused(VECTOR, nan, match="alpha is nan"),
            Refused(VECTOR, 1e-8, match="within 1e-7", status=STEP_FAILED),
        ],
    )
)
table(
    "Hardshrink",
    F.hardshrink,
    ALSO_310B,
    [(VECTOR, 0.5), only_float(SPECIAL, 0.5), only_float(SPECIAL, -1)],
    exact=True,
)
table(
    "Softshrink",
    F.softshrink,
    SHORT,
    [(VECTOR, 0.5), only_float(SPECIAL, 0.5)],
    [Refused(VECTOR, -1, match="negative")],
)
unary_table("LogSigmoid", F.logsigmoid, FLOATS, in_place=False, any_rank=True)
table("LogSigmoidForward", lambda x: (F.logsigmoid(x), None), SHORT, [(VECTOR,), only_float(FINITE)])


def prelu(x, weight):
    return F.prelu(x, weight.flatten())


table(
    "Prelu",
    prelu,
    SHORT,
    [(T(2, 3, 5), T(1, 3, 1)), only_float(SPECIAL, half(1)), only_float(T(), T()), only_float(T(0, 3), T(3))],
    [
        Refused(T(3), T(3), match="1 element"),
        Refused(NINE_AXES, T(1), match="9 axes"),
        Refused(T(3), T(1, 1), match="no more axes", status=STEP_FAILED),
        Refused(T(3), T(1), out=[T(1)], match="out has shape"),
    ],
)
table(
    "PreluBackward",
    lambda grad, x, weight: gradients(prelu, grad, x, weight),
    SHORT,
    [
        (T(2, 3, 5), T(2, 3, 5), T(3)),
        only_float(T(2, 3), T(2, 3), T(1)),
        only_float(T(), T(), T()),
        only_float(T(0, 3), T(0, 3), T(3)),
    ],
    [
        Refused(T(3), T(3), T(1), out=[T(1), T(1)], match="gradInput has shape"),
        Refused(T(3), T(3), T(1), out=[T(3), T()], match="gradWeight has shape"),
        Refused(T(2, 3), T(3), T(1), match="self has shape"),
    ],
)
in_place_table(
    table(
        "AddRelu",
        lambda x, y, alpha: torch.add(x, y, alpha=alpha).relu(),
        accepted(f"{FLOATS} {INTEGERS}", "BF16"),
        [
            (T(3, 5), T(5), 2),
            only_float(SPECIAL, half(37), 1),
            only_float(T(0), T(1), 1),
        ],
        [
            Refused(VECTOR, VECTOR, 0.5, dtype="INT32", match="alpha is"),
            Refused(VECTOR, VECTOR, 1, out=[T(37, dtype="INT32")], match="cannot be cast"),
            Refused(T(1), VECTOR, 1, out=[T(1)], match="out has shape"),
        ],
    )
)
refuses("InplaceAddRelu", [Refused(T(1), VECTOR, None, match="must broadcast")])
table(
    "Glu",
    F.glu,
    accepted(REALS, "BF16"),
    [(T(3, 38), -1), only_float(T(2, 6, 5), 1, chips=[P310, A950]), only_float(T(0, 4), 1)],
    [
        Refused(T(4, 3), 1, match="must be even"),
        Refused(T(), 0, match="no axes"),
        Refused(NINE_AXES, 8, match="9 axes"),
        Refused(T(4), 0, out=[T(4)], match="out has shape"),
    ],
)
table(
    "GluBackward",
    lambda grad, x, dim: gradients(lambda x: F.glu(x, dim), grad, x)[0],
    accepted(REALS, "BF16"),
    [
        Case(T(3, 19), T(3, 38), -1, chips=[A950]),
        Case(T(2, 3, 5), T(2, 6, 5), 1, dtypes=FLOATS, chips=[A2]),
        only_float(T(0, 2), T(0, 4), 1),
    ],
    [Refused(T(4), T(4), 0, match="gradOut has shape"), Refused(T(2), T(4), 0, out=[T(2)], match="out has shape")],
)

WIDE = T(values=[sign * 10.0**power for sign in (1, -1) for power in range(-34, 39, 4)][:37])
CUTS = T(values=[complex(x, y) for x in (-2, -0.5, 0.5, 2) for y in (0.0, -0.0)] + [2j, -2j, 1e10 + 1e10j])
for name, function, refusals in [
    ("Acosh", torch.acosh, [BLOCKED, refused_output("FLOAT", "cannot be cast", dtype="COMPLEX64")]),
    ("Asinh", torch.asinh, [BLOCKED]),
    ("Atanh", torch.atanh, []),
]:
    cases = [only_float(WIDE), only_float(T(37, low=-1, high=1)), Case(CUTS, dtypes="COMPLEX64")]
    unary_table(name, on_inexact(function), INEXACT, promoted=INTEGRAL, cases=cases, refusals=[UNLISTED, *refusals])
unary_table(
    "Erfinv",
    on_inexact(torch.erfinv),
    FLOATS,
    promoted=INTEGRAL,
    first=T(37, low=-1, high=1),
    cases=[only_float(T(values=[1 - 2.0**-power for power in range(1, 38)])), only_float(T(37, low=0, high=1e-30))],
    refusals=[refused_output("INT32", "cannot be cast")],
)


def sinc_in_steps(x):
    angle = (x.half() * torch.tensor(pi).half()).double()
    return angle.sin().half() / angle


SINC = table(
    "Sinc",
    on_inexact(torch.sinc),
    accepted(f"{REALS} {INTEGRAL}", "BF16"),
    [
        Case(VECTOR, chips=[A950]),
        only_float(SPECIAL, chips=[A2]),
        only_float(SPECIAL, chips=[A950]),
        Case(VECTOR, dtypes="FLOAT16", chips=[A2], reference=sinc_in_steps),
    ],
)
in_place_table(SINC, dtypes=accepted(REALS, "BF16"), cases=[only_float(VECTOR)])

CHANCES = T(37, low=0.01, high=0.99)
table(
    "Logit",
    lambda x, eps: torch.logit(x, None if eps < 0 else eps),
    FROM_A2,
    [(CHANCES, -1), only_float(SPECIAL, -1), only_float(SPECIAL, 0.125)],
    [Refused(VECTOR, -1, out=[T(3)], match="out has shape", status=UNSUPPORTED)],
)
table(
    "LogitGrad",
    lambda x, grad, eps: through(torch.logit)(grad, x, None if eps < 0 else eps),
    FROM_A2,
    [(CHANCES, VECTOR, -1), only_float(FINITE, VECTOR, -1), only_float(FINITE, VECTOR, 0.125)],
)

HALVES = T(values=[0.125, 0.375, -0.625, 12.3456, 1250, 1350, inf, nan])
ROUND = table(
    "RoundDecimals",
    lambda x, decimals: torch.round(x.double(), decimals=decimals).to(x.dtype),
    accepted(f"{REALS} INT32 INT64", "BF16"),
    [
        (T(values=[0.125, 0.375, -0.625, 12.3456, 100]), 2),
        only_float(HALVES, 0),
        only_float(HALVES, -2),
        Case(T(values=[15, 25, -149]), -1, dtypes="INT32"),
    ],
    exact=True,
)
in_place_table(ROUND, cases=[only_float(HALVES, 2)])
NAN_TO_NUM = table(
    "NanToNum",
    torch.nan_to_num,
    accepted("", from_a2=f"{FLOATS} BF16 {INTEGRAL}"),
    [(VECTOR, 1, 2, 3), Case(SPECIAL, 0.5, 7, -inf, dtypes=f"{FLOATS} BF16")],
    exact=True,
)
in_place_table(NAN_TO_NUM, cases=[only_float(SPECIAL, 1, 2, 3, chips=[A950])])
for name, function in [("IsPosInf", torch.isposinf), ("IsNegInf", torch.isneginf)]:
    dtypes = accepted("", from_a2=f"{FLOATS} BF16 {INTEGRAL}", on_310p=f"{FLOATS} {INTEGRAL}")
    table(name, function, dtypes, [(VECTOR,), only_float(SPECIAL)])
table(
    "Signbit",
    torch.signbit,
    accepted(f"{REALS} {INTEGRAL} {WIDE_UNSIGNED}", "BF16"),
    [
        (VECTOR,),
        only_float(SPECIAL, chips=[A950]),
        only_float(SPECIAL, chips=[*BEFORE_A2, A2], reference=lambda x: x < 0),
        only_float(VECTOR, out="INT32"),
    ],
)
table(
    "AngleV2",
    on_inexact(torch.angle),
    accepted("", from_a2=f"{FLOATS} BF16 COMPLEX64 {INTEGRAL}", on_910=f"{FLOATS} COMPLEX64 {INTEGRAL}"),
    [(VECTOR,), only_float(SPECIAL, chips=[A910]), Case(CUTS, dtypes="COMPLEX64")],
    [
        refused_output("FLOAT16", "must match"),
        Refused(VECTOR, out=[T(3)], match="out has shape", status=UNSUPPORTED),
        Refused(NINE_AXES, match="9 axes", status=TILING),
    ],
)
