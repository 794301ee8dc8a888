"""Nonzero and NonzeroV2."""

import numpy as np
import torch
from oracle import A2
from tables import Case, Refused, T, accepted, table

EVERYWHERE = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL"
WIDE_UNSIGNED = "UINT16 UINT32 UINT64"
SOME = np.random.default_rng(0).integers(0, 2, (3, 5, 37)) * 3

CASES = [
    Case(T(values=SOME[0])),
    Case(T(values=SOME), dtypes="FLOAT BOOL"),
    Case(T(values=[0.0, -0.0, np.nan, 1e-45, np.inf, -2]), dtypes="FLOAT"),
    Case(T(values=np.arange(4).reshape(2, 1, 1, 1, 1, 1, 1, 2)), dtypes="INT32"),
    Case(T(values=np.zeros((2, 3))), dtypes="FLOAT"),
    Case(T(values=np.ones((2, 3))), dtypes="FLOAT"),
    Case(T(values=2), dtypes="FLOAT"),
    Case(T(values=0), dtypes="FLOAT"),
    Case(T(0, 3), dtypes="FLOAT"),
]
REFUSALS = [
    Refused(T(3), dtype="COMPLEX64", chip=A2, match="self is DT_COMPLEX64"),
    Refused(T(3), out=[T(3, 1, dtype="INT32")], match="out is DT_INT32"),
    Refused(T(*[1] * 9), match="self has 9 axes"),
    Refused(T(3), out=[T(*[1] * 9, dtype="INT64")], match="out has 9 axes"),
    Refused(T(2, 2**31), match="no axis may be longer"),
]


def _places(swept):
    return "INT64"


table("Nonzero", torch.nonzero, accepted(EVERYWHERE, "BF16", WIDE_UNSIGNED), CASES, REFUSALS, exact=True, gives=_places)
table(
    "NonzeroV2",
    lambda x: torch.nonzero(x).T,
    accepted(f"{EVERYWHERE} {WIDE_UNSIGNED}", "BF16"),
    CASES,
    REFUSALS,
    exact=True,
    gives=_places,
)
