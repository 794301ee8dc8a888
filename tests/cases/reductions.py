"""Folds, scans and sorts."""

import math

import numpy as np
import torch
from harness import INVALID, NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, A3, A910, A950, ALL_DTYPES, B310, BEFORE_A2, P310
from tables import SWEPT, Case, Refused, T, accepted, in_place_table, refuses, table

INF, NAN = math.inf, math.nan
INTEGERS = "INT8 INT16 INT32 INT64 UINT8"
REAL = f"FLOAT FLOAT16 DOUBLE {INTEGERS}"
UNSIGNED = "UINT16 UINT32 UINT64"
COMPLEX = "COMPLEX64 COMPLEX128"

SPECIAL = T(values=[[1, NAN, 3, NAN], [-INF, -INF, -INF, -INF], [2, INF, -INF, INF], [5, 0, 5, 0]])
LARGE = T(values=[[60000, 60000], [-60000, -60000], [INF, -INF], [1, 2]])
EIGHT_AXES, NINE_AXES = T(2, *[1] * 6, 3), T(*[1] * 9)


def only_float(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", **options)


def overflowing(*arguments, **options):
    """In saturation mode, and in the other."""
    return [Case(*arguments, dtypes="FLOAT16", chips=chips, **options) for chips in (BEFORE_A2, [A2, A950])]


def same(swept):
    return swept


def every(x, dims):
    return list(dims) or list(range(x.dim()))


def bad_axes(*before, after=()):
    return [
        Refused(T(2, 3), *before, [0, 2], False, *after, match=r"\[1\] is 2"),
        Refused(T(2, 3), *before, [1, -1], False, *after, match="no axis twice"),
        Refused(T(2, 3), *before, [1], False, *after, out=[T(2, 1)], match="out has shape"),
        Refused(NINE_AXES, *before, [0], False, *after, match="9 axes"),
    ]


def reduce_sum(x, dims, keep, dtype):
    as_dtype = torch.bool if dtype == "BOOL" else torch.int64 if dtype.startswith("INT") else None
    return x.sum(every(x, dims), keep, dtype=as_dtype)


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
        Case(T(values=[[1, -1], [0, 0], [0, 2]]), [1], False, "BOOL", dtypes="INT32", gives="BOOL"),
        only_float(EIGHT_AXES, [-8], False, SWEPT),
        *overflowing(LARGE, [1], False, SWEPT),
        *overflowing(T(values=INF), [], False, SWEPT, rounds=False),
    ],
    [
        *bad_axes(after=["FLOAT"]),
        Refused(T(2), [0], False, "FLOAT16", out=[T()], match="must match dtype"),
        Refused(T(0), [0], False, "COMPLEX64", match="self is empty"),
        Refused(T(), [], False, "FLOAT", out=[T(2)], match="out has shape", status=STEP_FAILED),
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
        only_float(T(5, 7), [0], False, SWEPT, out="DOUBLE", precision="FLOAT"),
        *overflowing(LARGE, [1], False, SWEPT),
        *overflowing(T(values=-INF), [], False, SWEPT, rounds=False),
    ],
    [
        *bad_axes(after=["FLOAT"]),
        Refused(T(2), [0], False, "INT32", match="cannot be cast to dtype"),
        Refused(T(2), [0], False, "BOOL", out=[T()], match="dtype is DT_BOOL"),
        Refused(T(2), [0], False, "FLOAT", out=[T(dtype="INT32")], match="cannot be cast to out"),
    ],
)

table(
    "Sum",
    sum,
    accepted("FLOAT FLOAT16 INT8 INT32 UINT8"),
    [
        ([T(3, 37), T(37), T(3, 1)],),
        only_float([T()]),
        only_float([T(0, 2), T(2)]),
        only_float([T(5)] * 18),
        Case([T(5), T(5, dtype="INT8")], dtypes="FLOAT16"),
        *overflowing([LARGE, T(values=[60000, -9])]),
    ],
    [
        Refused([], match="at least one"),
        Refused([T(2), T(3)], match="do not broadcast"),
        Refused([T(2), T(2, dtype="INT32")], match=r"tensors\[1\] is DT_INT32", status=UNSUPPORTED),
        Refused([T(2)], dtype="FLOAT16", out=[T(2, dtype="FLOAT")], match="out is DT_FLOAT", status=STEP_FAILED),
        Refused([NINE_AXES], match="9 axes"),
        Refused([T(2), T(1)], out=[T(1, 2)], match="out has shape"),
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
            Refused(NINE_AXES, [1], False, match="9 axes"),
        ],
    )
refuses(
    "All",
    [
        Refused(T(2, 3), [1, 1], False, match="no axis twice"),
        Refused(T(2, 3, format="FRACTAL_NZ"), [1], False, match="FRACTAL_NZ"),
    ],
)


def idle_on_a2(*others):
    """A2 and A3 ignore that they cannot cast these to FLOAT."""
    names = " ".join(
        sorted(set(ALL_DTYPES) - {*f"{REAL} BF16 BOOL {UNSIGNED} {COMPLEX}".split(), "DT_UNDEFINED", *others})
    )
    return accepted("", names, not_on_950=names)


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
        only_float(T(3, 9, low=1e11, high=1e12), 3, [1], False),
        *(
            only_float(T(9), p, [0], False, chips=[P310, A2], reference=lambda x, *rest, fold=fold: fold(x.abs()))
            for p, fold in ((2**31 - 1, torch.max), (-(2**31), torch.min))
        ),
        Case(T(3, 9), 2.0, [1], False, dtypes="FLOAT16", chips=[P310, A2], out="FLOAT"),
        *overflowing(LARGE, 2.0, [1], False),
    ],
    [
        *bad_axes(2.0),
        Refused(T(2), 2.0, [], False, dtype="UINT16", out=[T(dtype="FLOAT")], chip=A2, match="no common dtype"),
        Refused(T(2), 2.0, [], False, dtype="HIFLOAT8", chip=P310, match="no kernel that casts", status=STEP_FAILED),
        Refused(T(2), 2.0, [], False, out=[T(dtype="FLOAT16")], match="or the dtype of self", status=STEP_FAILED),
        Refused(T(0), 2.0, [], False, dtype="COMPLEX64", chip=A2, match="cannot make a zero", status=UNSUPPORTED),
    ],
    gives=lambda swept: "FLOAT" if swept in f"{INTEGERS} BOOL".split() else swept,
    idle=idle_on_a2(),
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
        *overflowing(LARGE, [1], False),
    ],
    [
        *bad_axes(),
        Refused(T(2), [], False, out=[T(dtype="DOUBLE")], match="out is DT_DOUBLE"),
        Refused(T(2, 3, format="FRACTAL_NZ"), [1], False, match="FRACTAL_NZ"),
    ],
)

for word, overall, along, place in (
    ("max", torch.max, torch.amax, torch.argmax),
    ("min", torch.min, torch.amin, torch.argmin),
):
    table(
        word.title(),
        overall,
        accepted(f"{REAL} BOOL", "BF16"),
        [(T(3, 37, low=-100, high=100),), only_float(SPECIAL), only_float(T()), *overflowing(LARGE)],
        [Refused(T(2, 3), out=[T(2)], match="out has shape"), Refused(NINE_AXES, match="9 axes")],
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
            *overflowing(SPECIAL, [1], False),
        ],
        [*bad_axes(), Refused(T(2, 0), [1], False, match="must not be empty")],
        exact=True,
    )
    table(
        f"Arg{word.title()}",
        place,
        accepted(REAL, "BF16", "UINT16" if word == "max" else "", on_310b="BF16"),
        [
            (T(3, 37), -1, False),
            only_float(SPECIAL, 1, True, out="INT32"),
            Case(T(300, 230, high=60), 0, False, dtypes="INT32"),
            only_float(T(), 0, False),
            only_float(T(0, 2), 1, False),
        ],
        [
            Refused(T(2, 3), 2, False, out=[T(2, dtype="INT64")], match="dim is 2"),
            Refused(
                T(2, 3), 1, False, out=[T(2)], match="out is DT_FLOAT", status=STEP_FAILED if word == "max" else INVALID
            ),
            Refused(T(2, 3), 1, False, out=[T(3, dtype="INT64")], match="out has shape"),
            Refused(NINE_AXES, 1, False, match="9 axes"),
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
                chips=[B310, P310],
                reference=lambda x, *rest: (torch.tensor(2**24), torch.tensor(0)),
            ),
            Case(T(values=[2**24 + 1]), 0, False, dtypes="INT64", chips=[A910, A2]),
            only_float(T(0, 2), 1, False),
            only_float(T(3, 9), 1, False, chips=[P310, A2], out="FLOAT INT16"),
            *overflowing(SPECIAL, 1, False),
        ],
        [
            Refused(NINE_AXES, 1, False, match="9 axes"),
            Refused(T(2, 3), 1, False, out=[T(2), T(2, dtype="INT16")], match="indices is DT_INT16", status=NULL),
            Refused(T(2, 3), -3, False, match="dim is -3"),
            Refused(T(2, 3), 1, False, out=[T(2), T(3, dtype="INT32")], match="indices has shape"),
        ],
        exact=True,
    )
refuses(
    "ArgMax",
    [Refused(T(2, 3), 1, False, dtype="INT8", out=[T(2)], match="no dtype of indices", status=UNSUPPORTED)],
)
refuses(
    "ArgMin",
    [
        Refused(T(2, 3), 1, False, out=[T(2, dtype="INT64", format="NCL")], match="for 3 axes", status=STEP_FAILED),
        Refused(T(2, 0), 1, False, match="must not be empty"),
        Refused(T(2, 3, format="FRACTAL_NZ"), 1, False, match="FRACTAL_NZ"),
        Refused(T(), 0, False, out=[T(2, dtype="INT64")], match="out has shape", status=STEP_FAILED),
    ],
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
        Case(T(9), 0, "FLOAT", dtypes="FLOAT8_E5M2", chips=[A950], gives="FLOAT"),
        *overflowing(LARGE, 1, SWEPT),
    ],
    [
        Refused(T(9), 0, "FLOAT", dtype="FLOAT8_E5M2", chip=A2, match="no kernel that casts", status=STEP_FAILED),
        Refused(NINE_AXES, 0, "FLOAT", match="9 axes"),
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
        Case(T(3, 7, low=1, high=3), -1, SWEPT, chips=[A950]),  # the others refuse some strides for UINT16 and wider
        only_float(T(5, 21), 0, "DT_UNDEFINED"),
        only_float(T(2, *[1] * 7, 3), 8, SWEPT),
        only_float(SPECIAL, 1, SWEPT),
        only_float(T(), 0, SWEPT),
        Case(T(2, 9, low=2), 1, "INT64", dtypes="INT8", gives="INT64"),
        *overflowing(LARGE, 1, SWEPT, rounds=False),
    ],
    [
        Refused(T(2, 3), 2, "FLOAT", match="dim is 2"),
        Refused(T(2, 3), 1.0, "FLOAT", match="dim is DT_DOUBLE"),
        Refused(T(2), 0, "FLOAT16", out=[T(2)], match="does not match dtype", status=UNSUPPORTED),
        Refused(T(2), 2**32, "FLOAT", match="dim is 4294967296", status=UNSUPPORTED),
    ],
)
in_place_table(
    cumprod,
    cases=[
        Case(T(3, 7, low=1, high=3), -1, chips=[A950]),
        only_float(T(5, 21), 0),
        *overflowing(LARGE, 1, rounds=False),
    ],
)

# Many ties, in values that every dtype holds.
TIED = T(values=np.random.default_rng(0).integers(0, 9, (3, 37)))
UNROUNDED = B310, P310, A2, A3, A950


def sort(x, stable, dim, descending):
    return tuple(x.sort(stable=True, dim=dim, descending=descending))


def topk(x, k, dim, largest, in_order):
    return tuple(each.narrow(dim, 0, k) if x.dim() else each for each in sort(x, True, dim, largest))


def saturated_sort(x, *rest):
    return sort(x.clamp(max=65504), *rest)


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
        Refused(T(2**31), 0, False, match="fewer than 2"),
        Refused(T(2, 3, format="FRACTAL_NZ"), 0, False, match="FRACTAL_NZ"),
        Refused(NINE_AXES, 0, False, match="9 axes"),
        Refused(T(2, 3), 0, False, out=[T(6, dtype="INT64")], match="out has shape"),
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
        only_float(T(*[1] * 23, 5, 2), True, -2, True, chips=UNROUNDED),
        only_float(T(2, 0), True, 0, False),
        only_float(T(3, 1), True, 1, False),
        only_float(T(), True, 0, False, out="FLOAT16 INT64"),
        Case(T(values=[3, 1e5]), True, 0, False, dtypes="BF16", chips=[A910], reference=saturated_sort),
        *overflowing(SPECIAL, True, 1, False),
    ],
    [
        Refused(
            T(1),
            True,
            0,
            False,
            out=[T(1, dtype="BF16"), T(1, dtype="INT64")],
            match="the result is DT_FLOAT",
            status=NULL,
        ),
        Refused(T(2), True, 0, False, out=[T(2, dtype="DOUBLE"), T(2, dtype="INT64")], match="valuesOut is DT_DOUBLE"),
        Refused(T(2), True, 0, False, out=[T(3), T(2, dtype="INT64")], match="valuesOut has shape"),
        Refused(T(2), True, 0, False, out=[T(2), T(3, dtype="INT64")], match="indicesOut has shape"),
        Refused(T(*[1] * 26), True, 0, False, match="holds only 25", status=UNSUPPORTED),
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
        only_float(T(2, 1), 1, 1, True, True, chips=[A950]),
        only_float(
            T(2, 3), 3, 1, True, False, chips=[A950], reference=lambda x, *rest: (x, torch.arange(3).expand(2, 3))
        ),
        only_float(T(32768), 7, 0, True, True, chips=[A910], reference=in_float16(topk)),
        only_float(T(32769), 8, 0, True, True, chips=[A910], reference=in_float16(topk)),
        only_float(T(32769), 7, 0, True, True, chips=[A910]),
        *overflowing(SPECIAL, 4, 1, True, True),
    ],
    [
        Refused(NINE_AXES, 1, 1, True, True, match="9 axes"),
        Refused(T(3), 2, 0, True, True, out=[T(2), T(2, dtype="INT32")], match="indicesOut is DT_INT32"),
        Refused(T(3), 2, 0, True, True, out=[T(2), T(3, dtype="INT64")], match="indicesOut has shape"),
        Refused(T(2), 2, 0, True, False, out=[T(3), T(2, dtype="INT64")], match="valuesOut has", status=UNSUPPORTED),
        Refused(
            T(1, 1, 2, 3, format="NCHW"),
            1,
            3,
            True,
            True,
            out=[T(1, 1, 2, 1), T(1, 1, 2, 1, dtype="INT64")],
            chip=A2,
            match="the result has NCHW",
            status=STEP_FAILED,
        ),
        Refused(T(2, 3), 4, 1, True, True, match="k is 4"),
        Refused(T(2, 3), -1, 1, True, True, match="k is -1"),
        Refused(T(2, 3), 1, 2, True, True, match="dim is 2"),
        Refused(T(2, 3), 2, 1, True, True, out=[T(2, 3), T(2, 2, dtype="INT64")], match="valuesOut has shape"),
    ],
    exact=True,
)
