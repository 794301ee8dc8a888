"""Folds, scans and sorts."""

import math

import numpy as np
import torch
from oracle import A2, A3, A910, A950, P310
from tables import SWEPT, Case, Refused, T, accepted, in_place_table, table

INF, NAN = math.inf, math.nan
INTEGERS = "INT8 INT16 INT32 INT64 UINT8"
REAL = f"FLOAT FLOAT16 DOUBLE {INTEGERS}"
UNSIGNED = "UINT16 UINT32 UINT64"
COMPLEX = "COMPLEX64 COMPLEX128"

SPECIAL = T(values=[[1, NAN, 3, NAN], [-INF, -INF, -INF, -INF], [2, INF, -INF, INF], [5, 0, 5, 0]])


def only_float(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", **options)


def same(swept):
    return swept


def every(x, dims):
    return list(dims) or list(range(x.dim()))


def bad_axes(*before, after=()):
    return [
        Refused(T(2, 3), *before, [0, 2], False, *after, match=r"\[1\] is 2"),
        Refused(T(2, 3), *before, [1, -1], False, *after, match="no axis twice"),
        Refused(T(2, 3), *before, [1], False, *after, out=[T(2, 1)], match="out has shape"),
        Refused(T(*[1] * 9), *before, [0], False, *after, match="9 axes"),
    ]


def reduce_sum(x, dims, keep, dtype):
    total = (x.long() if dtype.startswith("INT") else x).sum(every(x, dims), keep)
    return total != 0 if dtype == "BOOL" else total


table(
    "ReduceSum",
    reduce_sum,
    accepted(f"{REAL} BOOL {COMPLEX}", "BF16"),
    [
        (T(3, 37), [-1], False, SWEPT),
        only_float(T(3, 4, 5), [0, 2], True, SWEPT),
        only_float(T(260, 257, low=0), [], False, SWEPT),
        only_float(SPECIAL, [1], False, SWEPT),
        only_float(T(), [0], True, SWEPT),
        only_float(T(2, 0), [1], False, SWEPT),
        Case(T(5, 7), [0, 1], True, "INT64", dtypes="INT32 BOOL FLOAT", gives="INT64"),
    ],
    [
        *bad_axes(after=["FLOAT"]),
        Refused(T(2), [0], False, "FLOAT16", out=[T()], match="must match dtype"),
        Refused(T(0), [0], False, "COMPLEX64", match="self is empty"),
    ],
    gives=same,
)


def mean(x, dims, keep, dtype):
    result = (x if x.is_complex() else x.double()).mean(every(x, dims), keep)
    return result.long() if "INT" in dtype else result


table(
    "Mean",
    mean,
    accepted(f"{REAL} {COMPLEX}", "BF16"),
    [
        (T(3, 37, low=-120, high=80), [-1], True, SWEPT),
        only_float(T(3, 4, 5), [], False, SWEPT),
        only_float(T(), [], False, SWEPT),
        only_float(T(2, 0), [1], False, SWEPT),
        Case(T(5, 7), [0], False, "FLOAT", dtypes="INT32", gives="FLOAT"),
    ],
    [*bad_axes(after=["FLOAT"]), Refused(T(2), [0], False, "INT32", match="cannot be cast to dtype")],
)

table(
    "Sum",
    sum,
    accepted("FLOAT FLOAT16 INT8 INT32 UINT8"),
    [([T(3, 37), T(37), T(3, 1)],), only_float([T()]), only_float([T(0, 2), T(2)]), only_float([T(5)] * 18)],
    [
        Refused([], match="at least one"),
        Refused([T(2), T(3)], match="do not broadcast"),
        Refused([T(2), T(2, dtype="INT32")], match=r"tensors\[1\] is DT_INT32"),
    ],
)

for name, fold in (("All", torch.all), ("Any", torch.any)):
    table(
        name,
        lambda x, dims, keep, fold=fold: fold(x != 0, every(x, dims), keep),
        accepted(f"{REAL} BOOL", "BF16"),
        [
            (T(values=[[0, 0, 0], [0, 2, 0], [1, 2, 3]]), [1], False),
            only_float(T(values=[[NAN, 0.25], [-0.0, 0]]), [-1], True, out="UINT8"),
            Case(T(3, 4, 37), [], False, dtypes="BOOL"),
            only_float(T(), [0], False),
            only_float(T(2, 0), [1], False),
        ],
        [
            Refused(T(2, 3), [2], False, out=[T(2, dtype="BOOL")], match="is 2"),
            Refused(T(2, 3), [1], False, out=[T(2)], match="out is DT_FLOAT"),
            Refused(T(2, 3), [1], False, out=[T(3, dtype="BOOL")], match="out has shape"),
        ],
    )

table(
    "Norm",
    lambda x, p, dims, keep: torch.linalg.vector_norm(x.real.double(), p, every(x, dims) or None, keep),
    accepted(f"{REAL} BF16 BOOL {UNSIGNED} {COMPLEX}", not_on_950=f"DOUBLE {INTEGERS} BOOL {UNSIGNED} {COMPLEX}"),
    [
        Case(T(values=[[3, 4, 0], [0, 0, 0], [0, 7, 0]]), 1.0, [1], True),
        Case(T(3, 37, low=-900, high=900), 2.0, [-1], True, dtypes="FLOAT FLOAT16"),
        *(only_float(T(3, 4, 5), p, [0, 2], False) for p in (3, 0.5, -1.5)),
        *(only_float(SPECIAL, p, [1], False) for p in (0, INF, -INF)),
        only_float(T(), 2.0, [], False),
        only_float(T(2, 0), 2.0, [1], False),
    ],
    bad_axes(2.0),
    gives=lambda swept: "FLOAT" if swept in f"{INTEGERS} BOOL".split() else swept,
)

table(
    "LogSumExp",
    lambda x, dims, keep: x.double().logsumexp(every(x, dims) or 0, keep),
    accepted(f"FLOAT FLOAT16 {INTEGERS} BOOL", "BF16"),
    [
        (T(3, 37, high=120), [1], False),
        only_float(SPECIAL, [-1], True),
        only_float(T(3, 4, 5), [], False),
        only_float(T(), [0], False),
        only_float(T(2, 0), [1], False),
    ],
    bad_axes(),
)

for word, overall, along, place in (
    ("max", torch.max, torch.amax, torch.argmax),
    ("min", torch.min, torch.amin, torch.argmin),
):
    table(
        word.title(),
        overall,
        accepted(f"{REAL} BOOL", "BF16"),
        [(T(3, 37, low=-100, high=100),), only_float(SPECIAL), only_float(T())],
        [Refused(T(2, 3), out=[T(2)], match="out has shape")],
        exact=True,
    )
    table(
        f"A{word}",
        lambda x, dims, keep, along=along: along(x, dims, keep),
        accepted(f"{REAL} BOOL", "BF16"),
        [
            (T(3, 37, low=-100, high=100), [1], False),
            only_float(SPECIAL, [-1], True),
            only_float(T(3, 4, 5), [0, 2], False),
            only_float(T(), [], False),
            only_float(T(0, 2), [1], False),
        ],
        [*bad_axes(), Refused(T(2, 0), [1], False, match="must not be empty")],
        exact=True,
    )
    table(
        f"Arg{word.title()}",
        place,
        accepted(REAL, "BF16", "UINT16" if word == "max" else ""),
        [
            (T(3, 37), -1, False),
            only_float(SPECIAL, 1, True, out="INT32"),
            Case(T(300, 230, high=60), 0, False, dtypes="INT32"),
            only_float(T(), 0, False),
            only_float(T(0, 2), 1, False),
        ],
        [
            Refused(T(2, 3), 2, False, out=[T(2, dtype="INT64")], match="dim is 2"),
            Refused(T(2, 3), 1, False, out=[T(2)], match="out is DT_FLOAT"),
            Refused(T(2, 3), 1, False, out=[T(3, dtype="INT64")], match="out has shape"),
        ],
        gives=lambda swept: "INT64",
    )
    table(
        f"{word.title()}Dim",
        lambda x, dim, keep, overall=overall: tuple(overall(x, dim, keep)),
        accepted("FLOAT FLOAT16 INT64 BOOL", "BF16", "INT32"),
        [
            (T(3, 37), -1, False),
            only_float(SPECIAL, 1, True, out="FLOAT INT32"),
            Case(
                T(values=[2**24 + 1]),
                0,
                False,
                dtypes="INT64",
                chips=[P310],
                reference=lambda x, *rest: (torch.tensor(2**24), torch.tensor(0)),
            ),
            only_float(T(0, 2), 1, False),
        ],
        [
            Refused(T(2, 3), -3, False, match="dim is -3"),
            Refused(T(2, 3), 1, False, out=[T(2), T(3, dtype="INT32")], match="indices has shape"),
        ],
        exact=True,
    )

table(
    "Cumsum",
    lambda x, dim, dtype: x.cumsum(dim),
    accepted(f"{REAL} {COMPLEX}", "BF16"),
    [
        (T(3, 37), -1, SWEPT),
        only_float(T(5, 3, 21), 0, SWEPT),
        only_float(T(values=np.full(1 << 18, 0.1)), 0, SWEPT),
        only_float(SPECIAL, 1, SWEPT),
        only_float(T(), 0, SWEPT),
        only_float(T(2, 0), 0, SWEPT),
        Case(T(2, 300), 1, "INT64", dtypes="BOOL UINT16", gives="INT64"),
    ],
    [
        Refused(T(2, 3), 2, "FLOAT", match="dim is 2"),
        Refused(T(2, 3), 0, "FLOAT16", out=[T(2, 3)], match="must match dtype"),
        Refused(T(2, 3), 0, "FLOAT", out=[T(6)], match="out has shape"),
    ],
)

FACTORS = accepted(f"{REAL} BF16 {UNSIGNED}")
cumprod = table(
    "Cumprod",
    lambda x, dim, dtype=None: x.cumprod(dim),
    FACTORS,
    [
        (T(3, 7, low=1, high=3), -1, SWEPT),
        only_float(T(5, 21), 0, "DT_UNDEFINED"),
        only_float(SPECIAL, 1, SWEPT),
        only_float(T(), 0, SWEPT),
        Case(T(2, 9, low=2), 1, "INT64", dtypes="INT8", gives="INT64"),
    ],
    [Refused(T(2, 3), 2, "FLOAT", match="dim is 2"), Refused(T(2, 3), 1.0, "FLOAT", match="dim is DT_DOUBLE")],
)
in_place_table(cumprod, cases=[(T(3, 7, low=1, high=3), -1), only_float(T(5, 21), 0)])

# Many ties, in values that every dtype holds.
TIED = T(values=np.random.default_rng(0).integers(0, 9, (3, 37)))
UNROUNDED = P310, A2, A3, A950


def sort(x, stable, dim, descending):
    return tuple(x.sort(stable=True, dim=dim, descending=descending))


def topk(x, k, dim, largest, in_order):
    return tuple(each.narrow(dim, 0, k) if x.dim() else each for each in sort(x, True, dim, largest))


def in_float16(reference):
    return lambda x, *rest: reference(x.half().double(), *rest)


table(
    "Argsort",
    lambda x, dim, descending: sort(x, True, dim, descending)[1],
    accepted(f"FLOAT FLOAT16 {INTEGERS}", "BF16", UNSIGNED),
    [
        (T(3, 37), -1, False),
        (TIED, 1, True),
        *(only_float(SPECIAL, 1, descending) for descending in (False, True)),
        only_float(T(300, 2, 120), 0, True),
        only_float(T(), 0, True),
        only_float(T(2, 0), 0, False),
    ],
    [
        Refused(T(2, 3), 2, False, match="dim is 2"),
        Refused(T(2, 3), 0, False, out=[T(2, 3, dtype="INT32")], match="out is DT_INT32"),
        Refused(T(2, 1), 1, False, dtype="BF16", chip=A2, match="1 element along dim"),
    ],
    gives=lambda swept: "INT64",
)

table(
    "Sort",
    sort,
    accepted(f"FLOAT FLOAT16 BF16 BOOL {INTEGERS}", on_950=UNSIGNED),
    [
        (TIED, True, -1, False),
        only_float(SPECIAL, True, 1, True, chips=UNROUNDED),
        only_float(T(5, 2, 3), False, 0, True, chips=UNROUNDED, out="FLOAT16 INT64"),
        only_float(T(40), True, 0, False, chips=[A910], reference=in_float16(sort)),
        only_float(T(), True, 0, False, chips=UNROUNDED),
        only_float(T(*[1] * 38, 5, 2), True, -2, True, chips=UNROUNDED),
        only_float(T(2, 0), True, 0, False),
    ],
    [
        Refused(T(2, 3), True, 2, False, match="dim is 2"),
        Refused(T(2, 3), True, 0, False, out=[T(2, 3), T(2, 3, dtype="INT32")], match="indicesOut is DT_INT32"),
    ],
    exact=True,
)

table(
    "Topk",
    topk,
    accepted(REAL, "BF16", UNSIGNED),
    [
        (TIED, 5, -1, True, True),
        only_float(SPECIAL, 2, 1, True, True, chips=UNROUNDED),
        only_float(T(9, 2, 3), 4, 0, False, False, chips=UNROUNDED),
        only_float(T(40), 3, 0, False, True, chips=[A910], reference=in_float16(topk)),
        only_float(T(), 1, 0, True, True, chips=UNROUNDED),
        only_float(T(2, 3), 0, 1, True, True),
    ],
    [
        Refused(T(2, 3), 4, 1, True, True, match="k is 4"),
        Refused(T(2, 3), -1, 1, True, True, match="k is -1"),
        Refused(T(2, 3), 2, 1, True, True, out=[T(2, 3), T(2, 2, dtype="INT64")], match="valuesOut has shape"),
    ],
    exact=True,
)
