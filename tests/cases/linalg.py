"""Factorisations, cross products, distances, and the products that update a tensor."""

import math

import numpy as np
import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A2, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, in_place_table, table

WIDE = "FLOAT DOUBLE COMPLEX64 COMPLEX128"
REALS = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL"
NZ = "FRACTAL_NZ"
NINE_AXES = T(*[1] * 9)
NAN, INF = math.nan, math.inf
DEFINITE, SINGULAR = [[4.0, 2.0], [2.0, 3.0]], [[1.0, 2.0], [2.0, 4.0]]
NOT_FINITE = [[[INF, 1.0], [1.0, 2.0]], [[1.0, NAN], [NAN, 2.0]]]


def first_alone(reference):
    """For a batch in which only the first matrix has results."""

    def expected(x, *options):
        results = reference(x[:1].expand_as(x), *options)
        results = tuple(each.clone() for each in (results if isinstance(results, tuple) else [results]))
        for each in results:
            each[1:] = NAN
        return results if len(results) > 1 else results[0]

    return expected


def float_case(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", **options)


table(
    "Inverse",
    torch.linalg.inv,
    accepted(f"{WIDE} FLOAT16"),
    [
        (T(2, 4, 4),),
        float_case(T(1, 1), out="DOUBLE", precision="FLOAT"),
        float_case(T(0, 3, 3)),
        float_case(T(values=[DEFINITE, SINGULAR], dense=True), reference=first_alone(torch.linalg.inv)),
        float_case(T(values=[DEFINITE, *NOT_FINITE], dense=True), reference=first_alone(torch.linalg.inv)),
    ],
    [
        Refused(T(3), match="at least 2 axes"),
        Refused(T(2, 3), match="square matrices"),
        Refused(NINE_AXES, match="at most 8"),
        Refused(T(2, 2), out=[T(4)], match="out has shape"),
        Refused(T(2, 2), out=[T(2, 2, dtype="INT32")], match="cannot be cast"),
    ],
)


def slogdet(x):
    return tuple(each.to(x.dtype) for each in torch.linalg.slogdet(x))


table(
    "Slogdet",
    slogdet,
    accepted(WIDE),
    [
        (T(3, 4, 4),),
        float_case(T(5, 5), out="DOUBLE COMPLEX64", precision="FLOAT"),
        float_case(T(2, 0, 0)),
        float_case(T(0, 2, 2)),
        float_case(T(values=[DEFINITE, SINGULAR], dense=True)),
        float_case(T(values=[DEFINITE, *NOT_FINITE], dense=True), reference=first_alone(slogdet)),
    ],
    [
        Refused(T(2, 3), match="square matrices"),
        Refused(T(2, 2), out=[T(), T(1)], match="logOut has shape"),
        Refused(T(2, 2), dtype="COMPLEX64", out=[T(), T(dtype="FLOAT")], match="cannot be cast to logOut"),
    ],
)


def cholesky(x, upper=False):
    triangle = (x.mT if upper else x).tril()
    return torch.linalg.cholesky(triangle + triangle.tril(-1).mT, upper=upper)


DOMINANT = np.random.default_rng(0).uniform(-1, 1, (2, 5, 5)) + 6 * np.eye(5)
table(
    "LinalgCholesky",
    cholesky,
    accepted("", from_a2="FLOAT FLOAT16 BF16"),
    [
        (T(values=DOMINANT), False),
        float_case(T(values=DOMINANT), True),
        float_case(T(values=[[4.0, NAN], [2.0, 3.0]]), False),
        float_case(T(0, 0), False),
        float_case(
            T(values=[DEFINITE, [[1.0, 2.0], [2.0, 1.0]], *NOT_FINITE], dense=True), reference=first_alone(cholesky)
        ),
    ],
    [
        Refused(T(2, 3), match="square matrices"),
        Refused(NINE_AXES, match="at most 8"),
        Refused(T(0), match="at least 2 axes"),
        Refused(T(2, 2), out=[T(4)], match="out has shape"),
        Refused(T(2, 2), out=[T(2, 2, format="NC")], match="out has format"),
        Refused(T(8193, 8193), match="at most 8192"),
        Refused(T(2, 2, format=NZ), match="must have a plain one"),
    ],
)


def qr(x, mode=0):
    return tuple(torch.linalg.qr(x, {1: "complete", 2: "r"}.get(mode, "reduced")))


table(
    "LinalgQr",
    qr,
    accepted(f"{WIDE} FLOAT16"),
    [
        (T(2, 5, 3), 0),
        *(
            float_case(T(*shape, dense=True), mode)
            for shape, mode in [((3, 5), 7), ((2, 4, 3), 2), ((3, 0), 1), ((3, 0), 0)]
        ),
        # The last column is the only one that completes the others, so LAPACKs agree on it.
        float_case(T(4, 3, dense=True), 1),
        float_case(T(values=[DEFINITE, *NOT_FINITE], dense=True), reference=first_alone(qr)),
    ],
    [
        Refused(T(3), match="at least 2 axes"),
        Refused(NINE_AXES, match="at most 8"),
        Refused(T(3, 0, format="NC"), 1, out=[T(3, 3), T(3, 0)], status=STEP_FAILED, match="R has format ND"),
        Refused(T(4, 3), 2, out=[T(4, 3), T(3, 3)], match=r"shape \[0\]"),
    ],
)


def singular_values(x, *options):
    """The vectors are not unique. test_factorisations.py multiplies them out."""
    return torch.linalg.svdvals(x).to(x.dtype), None, None


table(
    "Svd",
    singular_values,
    accepted(WIDE),
    [(T(2, 5, 3), False, True), float_case(T(3, 5), True, True), float_case(T(2, 3, 4), True, False)],
    [
        Refused(T(3), match="at least 2 axes"),
        Refused(NINE_AXES, match="at most 8"),
        Refused(T(4, 3), out=[T(3), T(4, 3), T(3, 3)], match=r"shape \[4, 4\]"),
    ],
)


def cross(x, y, dim=-1):
    return torch.linalg.cross(*torch.broadcast_tensors(x, y), dim=dim % x.dim() - x.dim())


table(
    "LinalgCross",
    cross,
    accepted(f"{WIDE} FLOAT16 INT8 INT16 INT32 INT64 UINT8", from_a2="BF16"),
    [
        (T(5, 3), T(5, 3), -1),
        float_case(T(3, 1), T(2, 3, 4), 0, chips=[P310, A2]),
        float_case(T(1, 3, 1), T(2, 3, 4), 1),
        float_case(T(2, 1), T(2, 3), 1, chips=[A2]),
        float_case(T(0, 3), T(1, 3), 1),
        Case(T(4, 3, low=-900, high=900), T(4, 3, low=-900, high=900), 1, dtypes="FLOAT16", chips=[P310]),
    ],
    [
        Refused(T(2, 4), T(2, 4), 1, chip=A2, match="have 4 elements"),
        Refused(T(2, 1), T(2, 3), 1, match="have 1 elements"),
        Refused(T(2, 3), T(3), match="needs one rank", status=STEP_FAILED),
        Refused(T(2, 3), T(2, 1), match="3 elements of each", status=STEP_FAILED),
        Refused(NINE_AXES, T(3), match="at most 8"),
        Refused(T(2, 3), T(3), out=[T(3)], match="out has shape"),
        Refused(T(2, 3), T(2, 3), 2, match="dim is 2"),
    ],
)

ORDERS = (0, 0.5, 1, 3, INF)
TIED = [[1.0, 2.0, 3.0], [1.0, 0.0, 5.0], [1.0, 2.0, 3.0]]


def cdist(x, y, p=2, mode=2):
    return torch.cdist(x, y, p, compute_mode="donot_use_mm_for_euclid_dist")


table(
    "Cdist",
    cdist,
    accepted("", from_a2="FLOAT FLOAT16 BF16"),
    [
        (T(2, 4, 7), T(2, 5, 7), 2, 2),
        *(float_case(T(2, 1, 4, 3), T(values=[TIED] * 3), p, 0) for p in ORDERS),
        float_case(T(2, 0), T(3, 0)),
        float_case(T(0, 2), T(3, 2)),
    ],
    [
        Refused(T(3), T(2, 3), match=r"x1 has shape \[3\]"),
        Refused(T(2, 3), T(2, 4), match="3 columns, but x2 has 4"),
        Refused(T(2, 3), T(2, 3), -1, match="p is -1"),
        Refused(T(2, 3), T(2, 3), 2, 0, match="compute_mode is 0"),
        Refused(T(2, 2, 3), T(3, 2, 3), match="do not broadcast"),
        Refused(T(2, 3), T(4, 3), out=[T(4, 2)], status=STEP_FAILED, match="but the result has shape"),
    ],
)


def cdist_gradient(grad, x, y, distances, p=2):
    return torch.ops.aten._cdist_backward(grad, x, y, INF if p == -1 else p, distances)


def gradient_case(p):
    others = [[1.0, 2.0, 3.0], [-1.0, 0.5, 1.0]]
    distances = cdist(torch.tensor(TIED), torch.tensor(others), INF if p == -1 else p)
    return float_case(T(3, 2), T(values=TIED), T(values=others), T(values=distances.numpy()), p)


# Of 4,096, 4,097 and 4,099: exact, rounded down, and rounded up.
ROUNDED_DISTANCES = *(T(values=x) for x in ([[1, 2, 4]], [[4096]], [[0], [-1], [-3]], [[4096, 4096, 4100]])), -1
table(
    "CdistBackward",
    cdist_gradient,
    accepted("", from_a2="FLOAT FLOAT16 BF16"),
    [
        (T(2, 4, 5), T(2, 4, 7), T(2, 5, 7), T(2, 4, 5, low=1), 2),
        *map(gradient_case, (*ORDERS, 2, -1)),
        Case(*ROUNDED_DISTANCES, dtypes="FLOAT16", chips=[A2], reference=lambda *_: torch.tensor([[3.0]])),
        Case(*ROUNDED_DISTANCES, dtypes="FLOAT16", chips=[A950], reference=lambda *_: torch.tensor([[1.0]])),
        float_case(T(2, 0), T(2, 3), T(0, 3), T(2, 0), reference=lambda grad, x, *_: x * 0),
    ],
    [
        Refused(*[T(*[1] * 8)] * 4, match="grad has shape"),
        Refused(T(2, 4), T(1, 2, 3), T(4, 3), T(2, 4), match="must have 2 axes"),
        Refused(T(2, 4), T(2, 3), T(4, 3), T(4, 2), match="cdist has shape"),
        Refused(T(2, 4), T(2, 3), T(4, 3), T(2, 4), out=[T(4, 3)], match="out has shape"),
        Refused(T(2, 4), T(2, 3), T(4, 2), T(2, 4), match="3 columns, but x2 has 2"),
        Refused(T(2, 4), T(2, 3), T(4, 3), T(2, 4), -2, match="p is -2"),
        Refused(T(2, 4), T(2, 3), T(4, 3), T(2, 4), chip=A910, status=STEP_FAILED, match="no kernel"),
        Refused(T(2, 2, 4), T(1, 2, 3), T(2, 4, 3), T(2, 2, 4), status=STEP_FAILED, match="the result has shape"),
    ],
)
table(
    "Pdist",
    torch.pdist,
    accepted("", on_910="FLOAT FLOAT16", from_a2="FLOAT FLOAT16", not_on_950="FLOAT FLOAT16"),
    [
        (T(6, 5), 2),
        float_case(T(150, 2), 1),
        *(float_case(T(values=TIED), p) for p in (0, 3, INF)),
        *(float_case(T(*shape), 2) for shape in [(2, 3), (1, 3), (3, 0)]),
    ],
    [
        Refused(T(3), match="must have 2 axes"),
        Refused(T(4, 2), out=[T(4)], match=r"must have shape \[6\]"),
        Refused(T(3, 2), NAN, match="p is nan"),
        Refused(T(3, 2), status=STEP_FAILED, match="no kernel"),
    ],
)


def addmv(x, matrix, vector, alpha=1, beta=1):
    if x.dtype is torch.bool:
        return x | (matrix & vector).any(1)
    return torch.addmv(x, matrix, vector, alpha=alpha, beta=beta)


table(
    "Addmv",
    lambda x, matrix, vector, alpha, beta, mode: addmv(x, matrix, vector, alpha, beta),
    accepted(REALS.removeprefix("FLOAT "), from_a2="FLOAT BF16", on_310b="FLOAT"),
    [
        Case(T(5), T(5, 7), T(7), 1, 1, 0, chips=[P310, A910, A2, A950]),
        float_case(T(5), T(5, 7), T(7), 1, 1, 0, chips=[B310], precision="FLOAT16"),
        Case(T(1), T(5, 7), T(7), 3, -2, 0, dtypes="FLOAT INT32", chips=[A2, A950]),
        Case(T(), T(5, 7), T(7), 0.6, 0.2, 0, dtypes="FLOAT FLOAT16", chips=[A2, A950]),
        float_case(T(values=[NAN, INF]), T(2, 7), T(7), 2, 0, 0, chips=[A2, A950]),
        float_case(T(2), T(values=NOT_FINITE[0]), T(2), 0, 2, 0, reference=lambda x, *_: 2 * x),
        float_case(T(5), T(5, 0), T(0), 1, 2, 0),
        float_case(T(0), T(0, 3), T(3), 1, 1, 0),
    ],
    [
        Refused(T(2), T(2, 3), T(3), 0.5, dtype="INT32", match="cannot be cast to out"),
        Refused(T(2), T(2, 3, format="NCL"), T(3), 1, 1, 2, status=STEP_FAILED, match="needs ND"),
        Refused(T(2), T(2, 3), T(3), 1j, match="alpha is DT_COMPLEX"),
        Refused(T(2), T(2), T(2), match="mat has shape"),
        Refused(T(2), T(2, 3), T(3, 1), match="vec has shape"),
        Refused(T(2), T(2, 3), T(3), out=[T(3)], match="out has shape"),
        Refused(T(3), T(2, 3), T(3), match="does not broadcast"),
        Refused(T(1), T(2, 3), T(3), 0, match=r"must have shape \[2\]"),
        Refused(T(), T(2, 3), T(3), 0, status=STEP_FAILED, match="the result has shape"),
        Refused(T(2), T(2, 3), T(3), chip=P310, match="multiplies only in FLOAT16"),
    ],
)


def addr(x, column, row, beta=None, alpha=None):
    given = {name: factor for name, factor in [("beta", beta), ("alpha", alpha)] if factor is not None}
    return torch.addr(x, column, row, **given)


ADDR_CASES = [
    (T(4, 5), T(4), T(5), None, None),
    Case(T(4, 5), T(4), T(5), -2, 3, dtypes="FLOAT INT16"),
    Case(T(4, 5), T(4), T(5), True, False, dtypes="BOOL"),
    float_case(T(values=NOT_FINITE[1]), T(2), T(2), 0, 0.5),
    float_case(T(0, 5), T(0), T(5)),
]
in_place_table(
    table(
        "Addr",
        addr,
        accepted(REALS, from_a2="BF16"),
        [*ADDR_CASES, float_case(T(5), T(4, dtype="INT32"), T(5), 0.25, 2, chips=[A2, A950])],
        [
            Refused(T(2, 3), T(2), T(3), 1j, match="betaOptional is DT_COMPLEX"),
            Refused(T(2, 3), T(2, 1), T(3), match="vec1 has shape"),
            Refused(T(2, 3), T(2), T(3), True, match="betaOptional is DT_BOOL"),
            Refused(T(2, 3), T(2), T(3), 1, 0.5, dtype="INT32", match="cannot scale tensors of DT_INT32"),
            Refused(T(2), T(2), T(3), match="does not broadcast"),
        ],
    ),
    cases=ADDR_CASES[:2],
    refusals=[Refused(T(3), T(2), T(3), match=r"must have shape \[2, 3\]")],
)


def addbmm(x, left, right, beta, alpha, mode):
    return (beta * x if beta else 0) + alpha * (left @ right).sum(0)


ADDBMM_CASES = [(T(4, 5), T(3, 4, 6), T(3, 6, 5), 0.5, -2, 0), float_case(T(4, 5), T(1, 4, 6), T(3, 6, 5), 1, 1, 0)]
in_place_table(
    table(
        "Addbmm",
        addbmm,
        accepted("FLOAT16", from_a2="FLOAT BF16"),
        [
            *ADDBMM_CASES,
            float_case(T(50), T(3, 70, 40), T(3, 40, 50), 2, 1, 0),
            float_case(T(values=NOT_FINITE[1]), T(3, 2, 1), T(3, 1, 2), 0, 1, 0),
            float_case(T(), T(0, 2, 3), T(0, 3, 2), 2, 1, 0),
            float_case(T(), T(2, 2, 3), T(2, 3, 2), 2, 0, 0),
        ],
        [
            Refused(T(2), T(2, 3), T(2, 3, 2), match="must have 3 axes"),
            Refused(T(3), T(2, 2, 3), T(2, 3, 2), match="does not broadcast"),
            Refused(T(2), T(2, 2, 3), T(2, 3, 2), out=[T(2)], match="out has shape"),
            Refused(
                T(0, 2), T(2, 0, 3), T(2, 3, 2), out=[T(0, 2, dtype="BF16")], status=STEP_FAILED, match="out is DT_BF"
            ),
            Refused(T(1), T(2, 0, 3), T(2, 3, 2), match="must be empty"),
            Refused(T(2), T(2, 2, 3, format="NCL"), T(2, 3, 2), match="must match batch1"),
            Refused(T(2, format=NZ), T(2, 2, 3), T(2, 3, 2), status=UNSUPPORTED, match="self in the format"),
        ],
    ),
    cases=ADDBMM_CASES,
)
