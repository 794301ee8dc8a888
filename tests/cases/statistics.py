"""Moments, bounds, running extremes and special sums."""

import math
import warnings

import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, A910, A950
from tables import SWEPT, Case, Refused, T, accepted, table

from cases.creation import BASIC, COMPLEX, NINE_AXES, WIDE_UNSIGNED
from cases.reductions import idle_on_a2
from cases.subscripts import REAL, these

_SHORT = accepted("FLOAT FLOAT16", "BF16")
_WITH_NAN = T(values=[[1, math.nan, 3, math.nan], [2, 2, -math.inf, 2]])


def _moments(function):
    def reference(x, dims=None, correction=1, keep=False):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of too few degrees of freedom
            return function(x, dims or None, correction=correction, keepdim=keep)

    return reference


for _name, _function, _takes, _count in (
    ("Std", torch.std, _SHORT, 1),
    ("StdMeanCorrection", torch.std_mean, _SHORT, 2),
    ("VarCorrection", torch.var, _SHORT, 1),
    ("VarMean", torch.var_mean, accepted("FLOAT FLOAT16", "", "BF16"), 2),
):
    table(
        _name,
        _moments(_function),
        _takes,
        [
            (T(3, 37), [1]),
            Case(T(3, 5, 4), [0, -1], 0, True, dtypes="FLOAT"),
            Case(T(40, 9, low=100, high=110), None, 2, dtypes="FLOAT"),
            *(Case(T(3, 2), [1], 2, dtypes="FLOAT", chips=[chip]) for chip in (A2, A950)),
            Case(T(), [], dtypes="FLOAT"),
            Case(T(0, 3), [0], dtypes="FLOAT"),
        ],
        [
            Refused(T(2, 3), [0, -2], match="no axis twice"),
            Refused(NINE_AXES, [0], match="9 axes"),
            Refused(T(2, 3), [0], out=[T(2)] * _count, match="has shape"),
            *[Refused(T(2), [], out=[T(2)] * _count, status=STEP_FAILED, match="has shape")] * _name.startswith("Std"),
            *[Refused(T(2), [0], out=[T(), T(dtype="FLOAT16")], chip=A2, match="must match")]
            * ("Correction" in _name and _count == 2),
        ],
    )

table(
    "LinalgVectorNorm",
    lambda x, p, dims, keep, dtype: torch.linalg.vector_norm(x.double(), p, dims or None, keep),
    accepted(
        f"{BASIC} DOUBLE BF16 {WIDE_UNSIGNED}", not_on_950=f"DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL {WIDE_UNSIGNED}"
    ),
    [
        Case(T(3, 37), 2.0, [1], False, SWEPT, dtypes="FLOAT FLOAT16 BF16"),
        Case(T(3, 37), math.inf, [], True, "FLOAT", dtypes="BF16", gives="FLOAT"),
    ],
    [
        Refused(T(2), 2, [], False, "FLOAT", out=[T(dtype="BF16")], match="must match dtype"),
        Refused(T(2), 2, [], False, "FLOAT", dtype="COMPLEX64", chip=A2, match="must be real"),
        Refused(T(2), 2, [], False, "FLOAT16", match="self is DT_FLOAT, but must match dtype"),
    ],
    idle=idle_on_a2("COMPLEX32"),
)

_WHOLE = "INT8 INT16 INT32 INT64 UINT8 BOOL"
table(
    "ReduceNansum",
    lambda x, dims, keep, dtype: x.nansum(dims or None, keep),
    accepted("", f"FLOAT FLOAT16 BF16 {_WHOLE}", not_on_950=_WHOLE),
    [
        (T(3, 37), [1], False, SWEPT),
        Case(_WITH_NAN, [-1], True, "FLOAT", dtypes="BF16", gives="FLOAT"),
        Case(T(0, 2), [0], False, SWEPT, dtypes="FLOAT"),
        Case(T(), [], False, SWEPT, dtypes="FLOAT"),
        Case(T(values=math.nan), [], False, SWEPT, dtypes="FLOAT", reference=lambda x, *rest: x),
    ],
    [
        Refused(T(2), [], False, "FLOAT", out=[T(dtype="BF16")], match="must match dtype"),
        Refused(T(2), [], False, "INT32", chip=A2, match="cannot be cast"),
        Refused(NINE_AXES, [], False, "FLOAT", match="9 axes"),
        Refused(T(2), [], False, "FLOAT", out=[T(2)], match="out has shape"),
    ],
    gives=lambda swept: swept,
)

table(
    "Trace",
    lambda x: x.diagonal().sum(),
    accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16"),
    [(T(19, 23),), Case(T(0, 2), dtypes="FLOAT")],
    [
        Refused(T(2), match="must have 2 axes"),
        Refused(T(2, 2), out=[T(1)], match="must have 0 axes"),
        Refused(T(2, 2), dtype="INT32", out=[T()], match="which is DT_INT64"),
    ],
    gives=lambda swept: "INT64" if swept in _WHOLE.split() else swept,
)


def _bounds(x, dims=(), keep=False):
    return x.amin(dims, keep), x.amax(dims, keep)


_EXTREMES = Case(T(values=[math.inf, -math.inf]), dtypes="FLOAT16", chips=[A910])
table(
    "Aminmax",
    _bounds,
    REAL,
    [
        (T(3, 37), [1]),
        Case(T(3, 4, 5), [0, 2], True, dtypes="FLOAT"),
        Case(_WITH_NAN, [1], dtypes="FLOAT"),
        Case(T(2, 3), [], dtypes="FLOAT", reference=lambda x, *rest: (x, x)),
    ],
    [
        Refused(T(2, 3), [0, 2], out=[T(3), T(3)], match="only 2 axes", status=NULL),
        Refused(T(2, 3), [0, 1, 2], out=[T(), T()], match="only 2 axes", status=UNSUPPORTED),
        Refused(T(2, 3), [0, 1, 2], out=[T(2), T()], match="minOut has shape"),
        Refused(T(0, 2), [], match="must name one axis"),
        Refused(T(0, 2), [0], match="must not be empty"),
        Refused(NINE_AXES, [0], match="9 axes"),
        Refused(T(2, 3), [0], out=[T(3), T(2)], match="maxOut has shape"),
    ],
    exact=True,
)
table("AminmaxAll", _bounds, REAL, [(T(3, 7),), Case(T(), dtypes="FLOAT"), _EXTREMES], exact=True)
table(
    "AminmaxDim",
    _bounds,
    REAL,
    [(T(3, 37), -1), Case(T(3, 4), 0, True, dtypes="FLOAT")],
    [Refused(T(), 0, match="must be -1")],
    exact=True,
)

_PLACES = these([0, 0])
for _name, _function, _takes, _own in (
    ("Cummax", torch.cummax, REAL, Refused(T(), 0, match="no axes")),
    (
        "Cummin",
        torch.cummin,
        accepted(f"{BASIC} DOUBLE", "BF16"),
        Refused(T(2), 0, out=[T(2, dtype="BF16"), _PLACES], status=STEP_FAILED, match="result is DT_FLOAT"),
    ),
):
    table(
        _name,
        lambda x, dim, function=_function: tuple(function(x, dim)),
        _takes,
        [(T(3, 37), 1), Case(T(9, 4), 0, dtypes="INT32", out="INT32 INT32"), Case(_WITH_NAN, -1, dtypes="FLOAT")],
        [
            _own,
            Refused(T(2), 0, out=[T(2), T(2)], match="indicesOut is DT_FLOAT"),
            Refused(NINE_AXES, 0, match="9 axes"),
            Refused(T(3), 0, out=[T(3), _PLACES], match="indicesOut has shape"),
        ],
        exact=True,
    )
