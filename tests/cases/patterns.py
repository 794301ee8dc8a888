"""Diagonals, evenly spaced numbers and splits."""

import numpy as np
import torch
from harness import STEP_FAILED
from oracle import A910, A950, ALL_DTYPES, B310
from tables import Case, Refused, T, accepted, table

from cases.creation import BASIC, COMPLEX, NINE_AXES, WIDE_UNSIGNED
from cases.subscripts import REAL

_ANY_SWEPT = accepted(" ".join(ALL_DTYPES))  # for operators with no tensor to take the swept dtype


def _into(dtypes, *arguments, **options):
    return [Case(*arguments, dtypes="FLOAT", out=dtype, **options) for dtype in dtypes.split()]


table(
    "Eye",
    lambda rows, columns: torch.eye(rows, columns, dtype=torch.float64),
    _ANY_SWEPT,
    [Case(5, 19, dtypes="FLOAT"), *_into("BF16 INT8 BOOL", 7, 3, chips=[A950]), Case(0, 2, dtypes="FLOAT")],
    [
        Refused(1, 1, out=[T(1, 1, dtype="DOUBLE")], match="out is DT_DOUBLE"),
        Refused(1, -1, out=[T(1, 1)], match="out has shape"),
    ],
    exact=True,
)

table(
    "InplaceFillDiagonal",
    lambda x, value, wrap=False: x.contiguous().clone().fill_diagonal_(value, wrap),
    REAL,
    [
        (T(4, 6), 3),
        Case(T(11, 3), -2.5, True, dtypes="FLOAT"),
        Case(T(3, 3, 3), 1, True, dtypes="FLOAT"),
        Case(T(2, 2), -255, dtypes="UINT8"),
        Case(T(2, 2), 65504, dtypes="FLOAT16"),
        Case(T(2, 2), 2**24 + 1, dtypes="INT64", reference=lambda x, value: x.clone().fill_diagonal_(2**24)),
    ],
    [
        Refused(NINE_AXES, 1, match="9 axes"),
        Refused(T(2, 2, 3), 1, match="more of one size"),
        Refused(T(2, 2), 1j, match="cannot be cast"),
        Refused(T(2, 2), 128, dtype="INT8", match="cannot hold"),
        Refused(T(2, 2), 65505, dtype="FLOAT16", match="cannot hold"),
    ],
    exact=True,
)


def _linspace(start, end, steps):
    return torch.from_numpy(np.linspace(start, end, steps))


table(
    "Linspace",
    _linspace,
    _ANY_SWEPT | {B310: set()},
    [
        Case(-1.5, 7, 37, dtypes="FLOAT", chips=[A950]),
        *_into("FLOAT16 DOUBLE INT32 INT64", 10, -8, 7, chips=[A950]),
        *(Case(2, 3, steps, dtypes="FLOAT", chips=[A910]) for steps in (0, 1)),
    ],
    [
        Refused(1j, 1, 2, match="start is DT_COMPLEX128"),
        Refused(0, 1, 2, chip=B310, match="does not have"),
        Refused(0, 1, 2, out=[T(3)], match="steps is 2"),
        Refused(0, 1, 2, out=[T(1, 2)], status=STEP_FAILED, match="out has shape"),
    ],
)
table(
    "LogSpace",
    lambda start, end, steps, base=10.0: base ** _linspace(start, end, steps),
    _ANY_SWEPT,
    [
        Case(-2, 2, 33, dtypes="FLOAT"),
        *_into("FLOAT16", 0, 3, 4, 2.0),
        Case(2, 3, 1, dtypes="FLOAT"),
        Case(0, 3, 4, 2.0, dtypes="FLOAT", chips=[A910], out="BF16"),
    ],
    [
        Refused(0, 1, 2, out=[T(2, dtype="DOUBLE")], match="result is DT_DOUBLE"),
        Refused(0, 1, -1, out=[T(2)], match="steps is -1"),
        Refused(0, 1, 2, out=[T(3)], status=STEP_FAILED, match="result has shape"),
    ],
)
table(
    "Range",
    lambda start, end, step=1: torch.arange(start, end + step / 2, step, dtype=torch.float64),
    _ANY_SWEPT,
    [Case(1, 4, 0.5, dtypes="FLOAT"), *_into("INT32", 5, -3, -2), Case(2, 2, dtypes="FLOAT")],
    [Refused(0, 0, out=[T()], match="no axes"), Refused(0, 1, 0, match="step must not be 0")],
)

table(
    "SplitWithSize",
    lambda x, sizes, dim=0: list(x.split(sizes, dim)),
    accepted(f"{BASIC} DOUBLE BF16 {COMPLEX}", "", WIDE_UNSIGNED),
    [
        (T(3, 19), [4, 0, 15], -1),
        Case(T(5, 2), [5], dtypes="FLOAT"),
        Case(T(5, 2), [2, 3], dtypes="FLOAT", out="DOUBLE"),
    ],
    [
        Refused(NINE_AXES, [1], match="9 axes"),
        Refused(T(), [1], match="no axes"),
        Refused(T(3), [1, 1], match="adds up to 2"),
        Refused(T(3), [1, 2], out=[[T(3)]], match="out has 1 tensors"),
        Refused(T(3), [1, 2], out=[[T(2), T(1)]], match=r"out\[0\] has shape"),
    ],
    exact=True,
)
