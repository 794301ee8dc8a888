"""Rounded quotients, shifts, logarithms, complex numbers and closeness."""

import math

import torch
from harness import STEP_FAILED
from oracle import A2, A910, A950, BEFORE_A2
from tables import Case, Refused, T, accepted, in_place_table, table

from cases.creation import BASIC, COMPLEX, NINE_AXES, WIDE_UNSIGNED
from cases.subscripts import NZ, REAL, these, truths

_SHORT = accepted("FLOAT FLOAT16", "BF16")
_SPECIAL = T(values=[math.inf, -math.inf, math.nan, 0, 1, -1])
_SPECIAL_COLUMN = T(values=[[each] for each in _SPECIAL.values])


def _floating(x):
    return x if not torch.is_tensor(x) or x.is_floating_point() or x.is_complex() else x.double()


def _floated(swept):
    return "FLOAT" if "INT" in swept or swept == "BOOL" else swept


def _divide(x, y, mode=0):
    return torch.div(x if mode else _floating(x), y, rounding_mode=[None, "trunc", "floor"][mode])


_DIVIDENDS = T(values=[7, -7, 6, -6, 0, 1, 100, -100])
for _name, _other, _negative in (("DivMod", T(values=[[2], [3]]), T(values=[-3])), ("DivMods", 3, -3)):
    _dividends = T(values=[_DIVIDENDS.values] * 2)
    _rounded = [
        Case(_dividends, other, mode, dtypes=dtypes, chips=chips)
        for mode in (1, 2)
        for other, dtypes, chips in (
            (_other, "FLOAT INT32 FLOAT16", [A2, A950]),
            (_negative, "FLOAT INT64", [A910, A950]),
        )
    ]
    _rounded.append(Case(_dividends, _negative, 2, dtypes="INT16", chips=[A950]))
    _divided = table(
        _name,
        _divide,
        accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16"),
        [Case(T(2, 9), _other, dtypes="FLOAT FLOAT16 BF16 INT8 INT32 COMPLEX64"), *_rounded],
        [
            Refused(T(2, 2), _other, 3, match="mode is 3"),
            Refused(T(2, 2), _other, 2, dtype="COMPLEX64", match="must be 0"),
            Refused(T(2, 2), _other, 2, out=[T(2, 2, dtype="INT32")], match="cannot be cast"),
            Refused(T(2, 2), _other, 1, out=[T(2, 2, dtype="INT32")], chip=A2, match="cannot be cast"),
        ],
    )
    _in_place = _divided.dtypes | {A950: {"FLOAT", "FLOAT16", "BF16", "DOUBLE", *COMPLEX.split()}}
    in_place_table(_divided, dtypes=_in_place, cases=[Case(T(2, 9), _other, dtypes="FLOAT"), _rounded[0]])

_ADDENDS = accepted("FLOAT FLOAT16 INT8 INT32 BF16")
in_place_table(
    table(
        "AddV3",
        lambda x, y, alpha=1: x + alpha * y,
        _ADDENDS,
        [(3, T(2, 19)), Case(3, T(19), -2, dtypes="FLOAT INT32 INT8"), Case(0.5, T(19), 0.25, dtypes="BF16")],
        [
            Refused(1, T(2), 0.5, dtype="INT32", match="alpha is DT_DOUBLE"),
            Refused(1, T(2), out=[these([0, 0])], match="cannot be cast"),
        ],
    )
)

in_place_table(
    table(
        "Lerps",
        torch.lerp,
        _SHORT,
        [(T(3, 19), T(19), 0.25), Case(T(19), T(19), 0.75, dtypes="FLOAT"), Case(T(5), T(5), 1, dtypes="FLOAT")],
        [Refused(T(2), T(2, dtype="FLOAT16"), 0.5, match="must match self")],
    )
)

table(
    "MaskedScale",
    lambda x, mask, scale: x * mask * scale,
    accepted("", "", "FLOAT FLOAT16 BF16"),
    [(T(3, 19), T(3, 19, dtype="UINT8", high=1), 1.25), Case(T(9), T(9, dtype="FLOAT16"), -2.0, dtypes="FLOAT")],
    [
        Refused(T(2), T(2), 1.0, out=[T(2, dtype="BF16")], match="must match self"),
        Refused(T(2), T(1), 1.0, match="mask has shape"),
        Refused(NZ, T(2, 3), 1.0, out=[T(2, 3)], match="out has format"),
    ],
)

_INTEGERS = "INT8 INT16 INT32 INT64 UINT8"
_COUNTS = T(19, low=0, high=7)
_SHIFTED = accepted(f"{_INTEGERS} {WIDE_UNSIGNED}")
table("LeftShift", torch.bitwise_left_shift, _SHIFTED, [(T(2, 19), _COUNTS)])
table("RightShift", torch.bitwise_right_shift, _SHIFTED, [(T(2, 19, low=-99, high=99), _COUNTS)])
table(
    "LeftShifts",
    torch.bitwise_left_shift,
    accepted(_INTEGERS),
    [(T(19), 3)],
    [Refused(T(2), 1, dtype="UINT32", match="no common dtype")],
)


def _longest(dtype, bits):
    """Neighbours among Fibonacci's numbers, which take Euclid longest."""
    a, b = 1, 2
    while a + b < 2**bits:
        a, b = b, a + b
    return Case(these([a, b], dtype), these([b, a], dtype), dtypes=dtype, chips=[A950], dense=True)


table(
    "Gcd",
    torch.gcd,
    accepted("INT32", "INT16 INT64", "INT8 UINT8", on_310b="INT16 INT64", on_310p="INT16 INT64"),
    [
        Case(T(values=[[0], [12], [35], [-18]]), T(values=[0, 1, 6, 7, 90, -4]), dtypes="INT8"),
        *(_longest(*each) for each in (("UINT8", 8), ("INT64", 63))),
    ],
    [Refused(T(2), T(2, dtype="UINT32"), dtype="INT32", out=[T(2)], match="no common dtype")],
)

for _name, _reference in (("LogAddExp", torch.logaddexp), ("LogAddExp2", torch.logaddexp2)):
    table(
        _name,
        lambda x, y, reference=_reference: reference(x.double(), y.double()),
        accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", "BF16"),
        [
            (T(3, 19), T(19)),
            Case(T(40, low=-200, high=200), T(40, low=-200, high=200), dtypes="FLOAT"),
            Case(_SPECIAL, _SPECIAL_COLUMN, dtypes="FLOAT"),
        ],
        [Refused(NZ, T(2, 3), match="has format"), Refused(NZ, NZ, out=[NZ], match="plain one")],
        gives=lambda swept: swept if swept in ("FLOAT16", "BF16") else "FLOAT",
    )


def _x_log_y(x, y):
    return torch.xlogy(_floating(x), _floating(y))


_FACTORS = accepted(BASIC, "BF16")
_POSITIVE = T(19, low=1, high=9)
_with_tensor = table(
    "XLogYTensor",
    _x_log_y,
    _FACTORS,
    [(T(3, 19), T(values=[1, 2, 3] * 6 + [9])), Case(_SPECIAL, _SPECIAL_COLUMN, dtypes="FLOAT")],
    gives=_floated,
)
in_place_table(_with_tensor, cases=[Case(T(3, 19), _POSITIVE, dtypes="FLOAT FLOAT16")])
_with_scalar = table(
    "XLogYScalarOther",
    _x_log_y,
    _FACTORS,
    [(T(19), 2.5), Case(_SPECIAL, 0, dtypes="FLOAT")],
    [Refused(T(2), 2, out=[these([0, 0])], match="cannot be cast")],
    gives=_floated,
)
in_place_table(_with_scalar, dtypes=_SHORT)
table("XLogYScalarSelf", _x_log_y, _FACTORS, [(2.5, _POSITIVE), Case(0, _SPECIAL, dtypes="FLOAT")], gives=_floated)

table(
    "Complex",
    torch.complex,
    accepted("FLOAT DOUBLE", "FLOAT16"),
    [(T(3, 19), T(19)), Case(_SPECIAL, _SPECIAL_COLUMN, dtypes="FLOAT")],
    [
        Refused(T(2), T(2, dtype="DOUBLE"), match="must match real"),
        Refused(T(2), T(2), dtype="FLOAT16", chip=A910, status=STEP_FAILED, match="no kernel"),
        Refused(T(2), T(2), out=[T(2, dtype="COMPLEX128")], match="out is DT_COMPLEX128"),
    ],
    exact=True,
    gives={"FLOAT16": "COMPLEX32", "FLOAT": "COMPLEX64", "DOUBLE": "COMPLEX128"}.get,
)
table("Polar", torch.polar, accepted("FLOAT"), [(T(3, 19), T(19))], gives=lambda swept: "COMPLEX64")

_SOME = T(values=[[1, 0, 3], [4, 5, 6]])
table(
    "Equal",
    lambda x, y: torch.tensor([x.shape == y.shape and bool((x == y).all())]),
    accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", "BF16"),
    [
        (_SOME, _SOME),
        Case(_SOME, these([[1, 0, 3], [4, 5, 7]]), dtypes="FLOAT"),
        *(Case(x, y, dtypes="FLOAT") for x, y in ((_SPECIAL, _SPECIAL), (T(1), T()), (T(0), T(0)), (T(), T()))),
    ],
    [
        Refused(T(2), T(2, dtype="UINT32"), match="no common dtype"),
        Refused(T(2), T(2), out=[T(1)], match="out is DT_FLOAT"),
        Refused(NINE_AXES, T(2), match="9 axes"),
        Refused(T(2), T(2), out=[truths()], match="out has shape"),
    ],
)
table(
    "IsClose",
    torch.isclose,
    REAL,
    [
        (T(5, 19), T(19), 0.5, 0.25),
        Case(_SPECIAL, _SPECIAL_COLUMN, dtypes="FLOAT", chips=BEFORE_A2),
        Case(_SPECIAL, _SPECIAL_COLUMN, 0.5, 1.0, True, dtypes="FLOAT"),
    ],
    [
        Refused(T(2), these([0, 0]), match="must match self"),
        Refused(T(2), T(2), out=[T(2)], status=STEP_FAILED, match="result is DT_BOOL"),
        Refused(T(2), T(2), -0.5, 0.0, False, status=STEP_FAILED, match="rtol is -0.5"),
    ],
)
