"""Sums, products, quotients, remainders and powers."""

from math import inf, nan

import numpy as np
import torch
from harness import STEP_FAILED
from oracle import A2, A910, A950, P310
from tables import Case, Refused, T, accepted, in_place_table, table

NUMBERS = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8"
COMPLEX = "COMPLEX64 COMPLEX128"
REAL = accepted(f"{NUMBERS} BOOL", "BF16")
ANY = accepted(f"{NUMBERS} BOOL {COMPLEX}", "BF16")
NOT_BOOL = accepted(f"{NUMBERS} {COMPLEX}", "BF16")
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, inf, -inf, nan]
SPECIAL_PAIRS = T(values=np.reshape(SPECIAL, (-1, 1))), T(values=SPECIAL)
ONE_OF_EACH_KIND = "FLOAT BF16 INT32 UINT8"


def on(dtypes, *arguments, **options):
    return Case(*arguments, dtypes=dtypes, **options)


def in_place(base, dtypes=None):
    """The base's first case, on one dtype: it shares everything else with the base."""
    dtype = "FLOAT" if "FLOAT" in base.dtypes[A950] else "INT32"
    return in_place_table(base, dtypes=dtypes, cases=[on(dtype, *base.cases[0].arguments)])


def with_alpha(formula):
    def reference(x, y, alpha):
        if x.dtype is torch.bool:
            return formula(x.long(), torch.as_tensor(y).long(), int(alpha != 0)) != 0
        return formula(x, y, alpha)

    return reference


def with_float_results(dtypes):
    """For an operator in place: before the 950, it may truncate them."""
    return dtypes | {A950: {name for name in dtypes[A950] if "INT" not in name and name != "BOOL"}}


def positive(*shape):
    return T(*shape, low=1, high=5)


SUM, DIFFERENCE = with_alpha(lambda x, y, alpha: x + alpha * y), with_alpha(lambda x, y, alpha: x - alpha * y)
REVERSED = with_alpha(lambda x, y, alpha: y - alpha * x)

ADD = table(
    "Add",
    SUM,
    ANY,
    [
        (T(3, 37), T(37), 2),
        on("FLOAT", T(300, 1), T(1, 301), 1),
        on("FLOAT", T(), T(), -0.3),
        on("FLOAT", T(0, 3), T(3), 1),
        on("FLOAT", *SPECIAL_PAIRS, 1),
        on("COMPLEX64", T(5), T(5), 1 - 2j),
        on("FLOAT16", T(19), T(19, dtype="BF16"), 1, gives="FLOAT", chips=[A2, A950]),
        on("INT8", T(19, low=-100), T(19, dtype="UINT8", high=250), 1, gives="INT16"),
        on("INT32", T(19), T(19), 3, out="DOUBLE"),
    ],
    [
        Refused(T(2), T(3), 1, match="do not broadcast"),
        Refused(T(2), T(2), 1, out=[T(1, 2)], match="must have shape"),
        Refused(T(*[1] * 9), T(1), 1, match="9 axes"),
        Refused(T(2), T(2), 1.0, dtype="INT32", match="alpha is DT_DOUBLE"),
        Refused(T(2), T(2), 1, out=[T(2, dtype="INT32")], match="cannot be cast to out"),
        Refused(T(2), T(2), 1, out=[T(2, dtype="HIFLOAT8")], chip=A2, status=STEP_FAILED, match="no kernel"),
    ],
)
SUB = table("Sub", DIFFERENCE, ANY, [on(f"{ONE_OF_EACH_KIND} BOOL COMPLEX64", T(3, 37), T(37), 2), (T(9), T(9), 1)])
table("Rsub", REVERSED, NOT_BOOL, [on(ONE_OF_EACH_KIND, T(3, 37), T(37), 2)])
table("Rsubs", REVERSED, NOT_BOOL, [on(ONE_OF_EACH_KIND, T(37), 3, 2)])
ADDS = table(
    "Adds",
    SUM,
    ANY,
    [
        on(f"{ONE_OF_EACH_KIND} BOOL", T(37), True, 2),
        on("FLOAT16 INT32", T(37), 0.1, 1),
        on("FLOAT", T(5), 2j, 1, gives="COMPLEX64"),
        on("BOOL", T(5), 2, 1, reference=lambda x, y, alpha: x + y),
    ],
    [Refused(T(2), 0.5, 1, dtype="INT32", out=[T(2)], chip=A2, match="result is DT_DOUBLE")],
)
SUBS = table("Subs", DIFFERENCE, ANY, [on(f"{ONE_OF_EACH_KIND} BOOL", T(37), True, 2)])
MUL = table(
    "Mul",
    torch.mul,
    ANY,
    [
        (T(3, 37), T(3, 1)),
        on("FLOAT", *SPECIAL_PAIRS),
        on("FLOAT FLOAT16", T(9), T(dtype="DOUBLE")),
        on("INT8", T(dtype="INT64"), T(9)),
        on("INT32", T(9), T(dtype="DOUBLE"), gives="DOUBLE"),
        on("FLOAT", T(), T(dtype="DOUBLE"), gives="DOUBLE"),
        on("FLOAT", T(values=[1.5, -2.5]), T(values=[3, 3]), out="INT32", chips=[A950]),
    ],
    [Refused(T(2), T(2), out=[T(2, dtype="INT32")], chip=A2, match="cannot be cast")],
)
MULS = table(
    "Muls",
    torch.mul,
    ANY,
    [
        on(f"{ONE_OF_EACH_KIND} BOOL", T(37), True),
        on("FLOAT16 BF16 INT8", T(37), -0.3),
        on("FLOAT16", T(values=[60000, -30000]), 2e-8, chips=[A950]),
        on("FLOAT", T(*[1] * 8, 3), 2),
        on("INT32", T(values=[3, -3]), 0.5, out="INT32", chips=[A2]),
    ],
    [Refused(T(2), 0.5, dtype="INT32", out=[T(2)], match="cannot be cast")],
)
for base in (ADD, ADDS, SUB, SUBS, MUL, MULS):
    in_place(base)

for name, formula, dtypes in (
    ("Addcmul", torch.mul, accepted("FLOAT FLOAT16 DOUBLE INT8 INT32 INT64 UINT8", "BF16")),
    (
        "Addcdiv",
        lambda y, z: y / z if y.is_floating_point() else y // z,
        accepted("FLOAT FLOAT16 DOUBLE INT64", "BF16"),
    ),
):
    cases = [(T(3, 19), positive(19), positive(3, 1), -2), on("FLOAT", T(5), T(2, 5), positive(), 1)]
    refusals = [Refused(T(2), T(2), T(3), 1, match="do not broadcast")]
    in_place(table(name, lambda x, y, z, value, f=formula: x + value * f(y, z), dtypes, cases, refusals))


def true_quotient(x, y):
    return (x if x.is_complex() else x.double()) / y


DIV = table(
    "Div",
    true_quotient,
    ANY,
    [
        (T(3, 37), T(37)),
        on("FLOAT", *SPECIAL_PAIRS),
        on("INT32", T(values=[7, -7]), T(values=[2, 2]), out="INT32", chips=[A2]),
    ],
    [
        Refused(T(2), T(2), dtype="INT32", out=[T(2)], match="result is DT_FLOAT"),
        Refused(T(2, format="FRACTAL_NZ"), T(2), match="format"),
    ],
)
DIVS = table(
    "Divs",
    true_quotient,
    ANY,
    [on(f"{ONE_OF_EACH_KIND} FLOAT16 COMPLEX64", T(37), 3), on("FLOAT16", T(9), np.float32(1e5), chips=[A2, A950])],
)
in_place(DIV, with_float_results(ANY))
in_place(DIVS, with_float_results(ANY))

ATAN2 = table(
    "Atan2",
    lambda x, y: torch.atan2(x.double(), y.double()),
    REAL,
    [on(f"{ONE_OF_EACH_KIND} DOUBLE BOOL", T(3, 37), T(37)), on("FLOAT", *SPECIAL_PAIRS)],
)
in_place(ATAN2)


def floored(x, y):
    if x.dtype is torch.bool:
        return floored(x.double(), torch.as_tensor(y).double()) != 0
    return torch.floor(x / y) if x.is_floating_point() else x // y


FMOD = accepted("FLOAT FLOAT16 DOUBLE INT8 INT32 INT64 UINT8", "BF16")
REMAINDER = accepted("FLOAT FLOAT16 DOUBLE INT32 INT64", "BF16")
DIVIDENDS, DIVISORS = T(4, 9, low=-50, high=50), T(values=[[3], [-3], [7], [-1]])
for tensors, scalars, reference, dtypes in (
    ("FloorDivide", "FloorDivides", floored, REAL),
    ("FmodTensor", "FmodScalar", torch.fmod, FMOD),
    ("RemainderTensorTensor", "RemainderTensorScalar", torch.remainder, REMAINDER),
):
    cases = [(DIVIDENDS, DIVISORS), on("FLOAT", *SPECIAL_PAIRS)]
    if reference is torch.remainder:
        cases.append(on("INT32", T(5), T(values=[0]), reference=lambda x, y: x))
    in_place(table(tensors, reference, dtypes, cases))
    # On the 950, a BOOL cannot take the integer result.
    in_place_dtypes = dtypes | {A950: dtypes[A950] - {"BOOL"}}
    if reference is torch.remainder:
        dtypes = {chip: names | {"BOOL"} for chip, names in dtypes.items()}
    in_place(table(scalars, reference, dtypes, [on("FLOAT FLOAT16 INT32", DIVIDENDS, -3)]), in_place_dtypes)
table(
    "RemainderScalarTensor",
    lambda x, y: torch.remainder(torch.tensor(x), y),
    accepted("FLOAT FLOAT16 DOUBLE INT32 INT64 BOOL", "BF16"),
    [on("FLOAT INT32", -17, DIVISORS)],
    [Refused(1j, T(2), out=[T(2)], match="self is DT_COMPLEX128")],
)

POW = table(
    "PowTensorTensor",
    torch.pow,
    NOT_BOOL,
    [
        (positive(3, 19), T(19, low=0, high=3)),
        on("FLOAT DOUBLE", *SPECIAL_PAIRS),
        on("INT32", T(values=[[-2], [-1], [1], [2]]), T(values=[-3, -2, 0, 31])),
        on("COMPLEX64", T(values=[0, 0, 2j]), T(values=[0, 2, 0]), reference=lambda x, y: torch.tensor([1, 0, 1 + 0j])),
    ],
    [Refused(T(2), T(2), dtype="BOOL", match="both DT_BOOL")],
)
POWS = table(
    "PowTensorScalar",
    torch.pow,
    ANY,
    [
        on(f"{ONE_OF_EACH_KIND} COMPLEX64", T(19), 5),
        *(on("FLOAT", T(values=SPECIAL), exponent) for exponent in (0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1.7)),
        on("INT8 COMPLEX64 BOOL", T(19), 3),
        on("COMPLEX64", T(19), -2),
        on("INT32", positive(19), 0.5),
        on("INT32", T(values=[1, -1, 2]), -1, chips=[A2], reference=lambda x, y: torch.tensor([1, -1, 0])),
    ],
    [
        Refused(T(2), -1, dtype="INT32", match="must not be negative"),
        Refused(T(2), 128, dtype="INT8", match="cannot hold"),
        Refused(T(2), 1e5, dtype="FLOAT16", match="cannot hold"),
        Refused(T(2), 2, dtype="BF16", chip=P310, match="self is DT_BFLOAT16"),
    ],
)
table(
    "PowScalarTensor",
    torch.pow,
    ANY,
    [
        on(f"{ONE_OF_EACH_KIND} COMPLEX64", 2, T(19, low=0)),
        on("FLOAT FLOAT16", np.float32(0.75), T(19), chips=[A910, A2]),
    ],
)
in_place(POW)
in_place(POWS, NOT_BOOL)
