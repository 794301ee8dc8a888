"""Distinct elements and slices."""

import math

import torch
from harness import UNSUPPORTED
from tables import Case, Refused, T, accepted, table

from cases.creation import BASIC, COMPLEX, NINE_AXES, WIDE_UNSIGNED
from cases.subscripts import these

_ORDERED = accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", "BF16")
_SOME = T(values=[[3, 1, 1, 0], [0, 0, 7, 3]])
_PLACES = these([0, 0])


def _wanted(results, *wants):
    return results[0], *(result if want else None for result, want in zip(results[1:], wants, strict=False))


table(
    "Unique",
    lambda x, is_sorted=True, inverse=False: _wanted(torch.unique(x, True, True), inverse),
    _ORDERED,
    [
        Case(_SOME, True, True, dtypes="FLOAT BF16 UINT8 BOOL INT64"),
        Case(T(values=[math.nan, 1, math.nan, 1]), dtypes="FLOAT"),
        Case(T(), dtypes="FLOAT"),
    ],
    [
        Refused(T(2), out=[T(2), T(2)], match="inverseOut is DT_FLOAT"),
        Refused(NINE_AXES, match="9 axes"),
        Refused(T(3), True, True, out=[T(3), _PLACES], match="inverseOut has shape"),
        Refused(T(2), out=[_PLACES, _PLACES], status=UNSUPPORTED, match="valueOut is DT_INT64"),
    ],
    exact=True,
)
table(
    "Unique2",
    lambda x, is_sorted, *wants: _wanted(torch.unique(x, True, True, True), *wants),
    _ORDERED,
    [Case(_SOME, True, True, True, dtypes="FLOAT INT64"), Case(T(300, high=40), False, False, True, dtypes="INT32")],
    [
        Refused(T(2), out=[T(2), _PLACES, T(2)], match="countsOut is DT_FLOAT"),
        Refused(T(2), True, True, True, out=[T(3), _PLACES, _PLACES], match="countsOut has shape"),
        Refused(T(3), True, False, True, out=[T(2), _PLACES, _PLACES], match="inverseOut has shape"),
    ],
    exact=True,
)


def _consecutive(x, inverse, counts, dim=None):
    if x.is_complex():
        values, *others = _consecutive(x.real, inverse, counts, dim)
        return values.to(x.dtype), *others
    return _wanted(torch.unique_consecutive(x, True, True, dim), inverse, counts)


table(
    "UniqueConsecutive",
    _consecutive,
    accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", "BF16"),
    [
        (_SOME, True, True),
        Case(T(2, 19, low=0, high=1), True, True, -1, dtypes="INT32"),
        Case(T(1), False, False, dtypes="FLOAT"),
    ],
    [
        Refused(T(2), out=[_PLACES] * 3, match="must match self"),
        Refused(T(2), False, False, 1, match="dim is 1"),
        Refused(T(3), True, out=[T(3), _PLACES, _PLACES], status=UNSUPPORTED, match="inverseOut has 2"),
    ],
    exact=True,
)
table(
    "UniqueDim",
    lambda x, is_sorted, inverse, dim: _wanted(torch.unique(x, True, True, True, dim), inverse, True),
    _ORDERED,
    [
        Case(T(values=[[3, 1], [0, 7], [3, 1], [3, 0]]), True, True, 0, dtypes="FLOAT BOOL"),
        Case(T(5, 40, low=0, high=1), True, True, 1, dtypes="INT32"),
    ],
    [Refused(T(2), out=[_PLACES] * 3, match="must match self"), Refused(T(2), True, False, 1, match="dim is 1")],
    exact=True,
)
