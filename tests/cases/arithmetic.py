"""Sums, products, quotients, remainders and powers."""

from math import inf, nan

import ml_dtypes
import numpy as np
import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A2, A3, A910, A950, B310, BEFORE_A2, P310
from tables import Case, Refused, T, accepted, in_place_table, refuses, table

NUMBERS = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8"
COMPLEX = "COMPLEX64 COMPLEX128"
REAL = accepted(f"{NUMBERS} BOOL", "BF16")
ANY = accepted(f"{NUMBERS} BOOL {COMPLEX}", "BF16")
NOT_BOOL = accepted(f"{NUMBERS} {COMPLEX}", "BF16")
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, inf, -inf, nan]
SPECIAL_PAIRS = T(values=np.reshape(SPECIAL, (-1, 1))), T(values=SPECIAL)
FROM_A2, BEFORE_950 = (A2, A3, A950), (*BEFORE_A2, A2, A3)
LARGE = T(values=[6e4, -6e4, 1, inf, nan])
ONE_OF_EACH_KIND = "FLOAT BF16 INT32 UINT8"


def on(dtypes, *arguments, **options):
    return Case(*arguments, dtypes=dtypes, **options)


def gives(*values):
    return lambda *arguments: torch.from_numpy(np.array(values))


def overflowing(*arguments):
    """FLOAT16 on chips that saturate, and on some that do not."""
    return [on("FLOAT16", *arguments, chips=chips) for chips in (BEFORE_A2, [A2, A950])]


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
        on("FLOAT", T(*[1] * 7, 2), T(2), nan, reference=lambda x, y, alpha: x + y),
        on("FLOAT16", T(values=[-6e4]), T(values=[5e4]), 2, chips=BEFORE_A2),
        on("BF16", T(values=[-258]), T(values=[86.5]), 3, chips=[A2], reference=gives(2.0)),
        on("BF16", T(values=[-258]), T(values=[86.5]), 3, chips=[A950]),
        on("FLOAT16", LARGE, T(values=[6e4], dtype="FLOAT"), 1, gives="FLOAT"),
        *overflowing(LARGE, LARGE, 1),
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
SUB = table(
    "Sub",
    DIFFERENCE,
    ANY,
    [
        on(f"{ONE_OF_EACH_KIND} BOOL COMPLEX64", T(3, 37), T(37), 2),
        (T(9), T(9), 1),
        on("FLOAT16", LARGE, T(values=[6e4]), 2, out="FLOAT", chips=BEFORE_950),
        on("FLOAT16", T(values=[-6e4]), T(values=[6e4]), 2, out="FLOAT", chips=[A950], reference=gives(-inf)),
        *overflowing(LARGE, T(values=[6e4]), 2),
    ],
)
table(
    "Rsub",
    REVERSED,
    NOT_BOOL,
    [
        on(ONE_OF_EACH_KIND, T(3, 37), T(37), 2),
        on("FLOAT", T(5), T(5), nan, chips=BEFORE_950),
        on("FLOAT", T(5), T(5), nan, chips=[A950], reference=lambda x, y, alpha: y - x),
        on("FLOAT16", T(values=[5e4]), T(values=[6e4]), 2, chips=BEFORE_A2, reference=gives(6e4 - 65504)),
        on("FLOAT16", T(values=[5e4]), T(values=[6e4]), 2, chips=[A2], reference=gives(-inf)),
        on("FLOAT16", T(values=[5e4]), T(values=[6e4]), 2, chips=[A950]),
    ],
)
table(
    "Rsubs",
    REVERSED,
    NOT_BOOL,
    [
        on(ONE_OF_EACH_KIND, T(37), 3, 2),
        on("FLOAT", T(5), 3 + 1j, 1, out="FLOAT", chips=BEFORE_950, reference=lambda x, y, alpha: -x),
        on("FLOAT", T(5), 3 + 1j, 1, gives="COMPLEX64", chips=[A950]),
        on("INT32", T(5), 0.5, 1),
    ],
    [Refused(T(2), 1j, 1, out=[T(2)], match="result is DT_COMPLEX64")],
)
ADDS = table(
    "Adds",
    SUM,
    ANY,
    [
        on(f"{ONE_OF_EACH_KIND} BOOL", T(37), True, 2),
        on("FLOAT16 INT32", T(37), 0.1, 1),
        on("FLOAT", T(5), 2j, 1, gives="COMPLEX64"),
        on("BOOL", T(5), True, True, out="INT32", reference=lambda x, y, alpha: torch.ones(5).long()),
        on("BOOL", T(5), 2, 1, reference=lambda x, y, alpha: x + y),
        on("FLOAT16", T(values=[-6e4]), 1e5, 1, chips=[A950]),
        *overflowing(LARGE, 6e4, 1),
    ],
    [
        Refused(T(2), 0.5, 1, dtype="INT32", out=[T(2)], chip=A2, match="result is DT_DOUBLE"),
        Refused(T(2), np.uint16(1), 1, dtype="BOOL", match="no common dtype"),
        Refused(T(2), ml_dtypes.float8_e8m0fnu(2), 1, status=UNSUPPORTED, match="other of DT_FLOAT8_E8M0"),
    ],
)
SUBS = table(
    "Subs",
    DIFFERENCE,
    ANY,
    [on(f"{ONE_OF_EACH_KIND} BOOL", T(37), True, 2)],
)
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
        *overflowing(LARGE, T(values=[[2], [0]])),
    ],
    [
        Refused(T(2), T(2), out=[T(2, dtype="INT32")], chip=A2, match="cannot be cast"),
        Refused(T(*[1] * 9), T(1), match="9 axes"),
    ],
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
        on("FLOAT16", T(values=[6e4]), 2.0, out="FLOAT", reference=gives(inf), chips=FROM_A2),
        on("BF16", T(values=[3]), 86.5, out="FLOAT", reference=gives(260.0), chips=FROM_A2),
        on("BF16", T(values=[3]), np.float32(86.5), out="FLOAT", chips=[A2]),
        *overflowing(LARGE, 2),
    ],
    [
        Refused(T(2), 0.5, dtype="INT32", out=[T(2)], match="cannot be cast"),
        Refused(T(2), np.uint16(1), dtype="BOOL", out=[T(2)], chip=A2, status=STEP_FAILED, match="no kernel"),
    ],
)
for base in (ADD, ADDS, SUB, SUBS, MUL, MULS):
    in_place(base)
refuses("InplaceAdd", [Refused(T(2), T(3), None, match="does not broadcast")])

for name, formula, dtypes in (
    ("Addcmul", torch.mul, accepted("FLOAT FLOAT16 DOUBLE INT8 INT32 INT64 UINT8", "BF16")),
    (
        "Addcdiv",
        lambda y, z: y / z if y.is_floating_point() else y // z,
        accepted("FLOAT FLOAT16 DOUBLE INT64", "BF16"),
    ),
):
    cases = [(T(3, 19), positive(19), positive(3, 1), -2), on("FLOAT", T(5), T(2, 5), positive(), 1)]
    cases += overflowing(LARGE, T(values=[3e4]), T(values=[1]), 1)
    refusals = [
        Refused(T(2), T(2), T(3), 1, match="do not broadcast"),
        Refused(T(2), T(2), T(2), 1, out=[T(2, dtype="INT32")], match="cannot be cast"),
    ]
    if name == "Addcmul":
        cases.append(on("FLOAT", T(5), T(5), T(5), nan, chips=[A2, A3], reference=lambda x, y, z, value: x + y * z))
        cases += [on("FLOAT", T(5), T(5), T(2, 5), nan, chips=[A2]), on("FLOAT", T(5), T(5), T(5), nan, chips=[A950])]
        refusals.append(Refused(T(2), T(2), T(2, dtype="UINT8"), 1, dtype="INT8", match="common dtype is DT_INT16"))
        refusals.append(Refused(T(2), T(2), T(2, format="FRACTAL_NZ"), 1, match="format"))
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
        on("FLOAT16", T(19), T(19, dtype="BF16"), gives="FLOAT", chips=FROM_A2),
        *overflowing(T(values=[1, -1, 0, 6e4]), T(values=[[0], [0.5]])),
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
    [
        on(f"{ONE_OF_EACH_KIND} FLOAT16 COMPLEX64", T(37), 3),
        on("FLOAT16", T(9), np.float32(1e5), chips=[A2, A950]),
        on("FLOAT", T(values=SPECIAL), -0.0),
        on("INT32", T(9), np.int32(3)),
        on("BOOL", T(9), True),
        on("FLOAT", T(9), 2j, gives="COMPLEX64"),
        *overflowing(LARGE, 0.5),
    ],
    [Refused(T(2), 2, dtype="INT32", out=[T(2)], match="result is DT_FLOAT")],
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
REMAINDER = accepted("FLOAT FLOAT16 DOUBLE INT32 INT64", "BF16") | {B310: set()}
DIVIDENDS, DIVISORS = T(4, 9, low=-50, high=50), T(values=[[3], [-3], [7], [-1]])
for tensors, scalars, reference, dtypes in (
    ("FloorDivide", "FloorDivides", floored, REAL),
    ("FmodTensor", "FmodScalar", torch.fmod, FMOD),
    ("RemainderTensorTensor", "RemainderTensorScalar", torch.remainder, REMAINDER),
):
    cases = [(DIVIDENDS, DIVISORS), on("FLOAT", *SPECIAL_PAIRS)]
    cases.append(on("FLOAT16", T(values=[6e4, 0]), T(values=[[0], [0.5]]), chips=[P310, A910]))
    narrowed = Refused(T(2), T(2), out=[T(2, dtype="INT32")], match="cannot be cast")
    widened = Refused(T(2), T(2, dtype="UINT8"), dtype="INT8", out=[T(2)], match="common dtype is DT_INT16")
    refusals = [narrowed if reference is floored else widened]
    if reference is torch.remainder:
        cases.append(on("INT32", T(5), T(values=[0]), reference=lambda x, y: x))
        cases.append(on("FLOAT", DIVIDENDS, T(values=[3], dtype="BF16"), chips=[P310]))
        refusals += [
            narrowed,
            Refused(T(2), T(2), chip=B310, match="does not have this operator"),
            Refused(T(), T(1), out=[T()], match="must have shape"),
            Refused(T(), T(1), out=[T(1, 1)], chip=A2, match="must have shape"),
        ]
    in_place(table(tensors, reference, dtypes, cases, refusals))
    # On the 950, a BOOL cannot take the integer result.
    in_place_dtypes = dtypes | {A950: dtypes[A950] - {"BOOL"}}
    if reference is torch.remainder:
        dtypes = {chip: names and names | {"BOOL"} for chip, names in dtypes.items()}
    refusals = [Refused(None, None, out=[T(2)], status=STEP_FAILED, match="other is null")] * (reference is torch.fmod)
    in_place(table(scalars, reference, dtypes, [on("FLOAT FLOAT16 INT32", DIVIDENDS, -3)], refusals), in_place_dtypes)
table(
    "RemainderScalarTensor",
    lambda x, y: torch.remainder(torch.tensor(x), y),
    accepted("FLOAT FLOAT16 DOUBLE INT32 INT64 BOOL", "BF16") | {B310: set()},
    [on("FLOAT INT32", -17, DIVISORS), on("UINT16", 17, positive(9), out="INT32", chips=[A2])],
    [
        Refused(1j, T(2), out=[T(2)], match="self is DT_COMPLEX128"),
        Refused(1, T(2), out=[T(2, dtype="INT32")], match="cannot be cast"),
        Refused(1, T(2, dtype="INT8"), out=[T(2)], status=STEP_FAILED, match="no kernel"),
        Refused(None, T(2), out=[T(2)], status=STEP_FAILED, match="self is null"),
    ],
)


def clamped_power(dtype):
    limits = np.iinfo(dtype)
    return lambda x, y: torch.pow(x.double(), y).clamp(limits.min, limits.max).round().long()


CLAMPING, LARGEST = (P310, A910), float(np.finfo("f4").max)
BASES = T(values=[[-6], [-2], [0], [2], [3], [100]])
POW = table(
    "PowTensorTensor",
    torch.pow,
    NOT_BOOL,
    [
        (positive(3, 19), T(19, low=0, high=3)),
        on("FLOAT DOUBLE", *SPECIAL_PAIRS, chips=(B310, *FROM_A2)),
        on("INT32", T(values=[[-2], [-1], [1], [2]]), T(values=[-3, -2, 0, 31]), chips=(B310, *FROM_A2)),
        on("INT32", BASES, T(values=[0, 3, 19, 30, 31, 32]), chips=CLAMPING, reference=clamped_power("i4")),
        on("INT8", BASES, T(values=[0, 2, 3, 6, 7, 8]), chips=CLAMPING, reference=clamped_power("i1")),
        on("UINT8", T(values=[2]), T(values=[7, 8]), chips=CLAMPING, reference=gives(128, 255)),
        on("INT16", T(values=[2]), T(values=[14, 15]), chips=CLAMPING),
        on("FLOAT", T(values=[-1e30]), T(values=[2, 3]), chips=CLAMPING, reference=gives(LARGEST, -LARGEST)),
        *overflowing(T(values=[300, -300]), T(values=[[3], [0.5]])),
        on("COMPLEX64", T(values=[0, 0, 2j]), T(values=[0, 2, 0]), reference=lambda x, y: torch.tensor([1, 0, 1 + 0j])),
    ],
    [
        Refused(T(2), T(2), dtype="BOOL", match="both DT_BOOL"),
        Refused(T(2), T(2), out=[T(2, dtype="INT32")], match="cannot be cast"),
    ],
)
POWS = table(
    "PowTensorScalar",
    torch.pow,
    ANY,
    [
        on(f"{ONE_OF_EACH_KIND} COMPLEX64", T(19, low=-3, high=3), 5),
        *(
            on("FLOAT", T(values=SPECIAL), exponent, chips=FROM_A2)
            for exponent in (0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1.7)
        ),
        on("INT8 COMPLEX64 BOOL", T(19), 3),
        on("COMPLEX64", T(19), -2),
        on("INT8", BASES, 3, chips=CLAMPING, reference=clamped_power("i1")),
        on("INT8", BASES, 2, out="INT32", chips=BEFORE_950, reference=lambda x, y: x.long() ** y),
        on("INT8", BASES, 2, chips=CLAMPING),
        on("INT32", T(values=[46340, 46341]), 2, chips=CLAMPING, reference=clamped_power("i4")),
        on("INT8", T(values=[1, -1]), 127, chips=[A950]),
        on("FLOAT16", LARGE, 1, chips=BEFORE_A2, rounds=False),
        *overflowing(LARGE, 2),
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
        on("FLOAT INT8", 1, T(19)),
        on("INT16", 0.5, T(19), out="DOUBLE", chips=[A2]),
        on("UINT8", 2, T(values=[7, 8]), chips=CLAMPING, reference=gives(128, 255)),
    ],
    [
        Refused(2, T(2), out=[T(2, dtype="HIFLOAT8")], chip=A2, status=561000, match="no kernel that casts"),
        Refused(1, T(2), dtype="INT32", out=[T(2, dtype="UINT16")], status=561000, match="no kernel to fill"),
    ],
)
in_place(POW)
in_place(POWS, NOT_BOOL)
