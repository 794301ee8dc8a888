"""Matrix products. What `cubeMathType` rounds, and the blocked and transposed weights, are in test_matmul.py."""

import math

import torch
from harness import STEP_FAILED, UNSUPPORTED, meta
from oracle import A2, A3, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, in_place_table, table

KEPT = accepted("FLOAT16", from_a2="FLOAT BF16")  # with cubeMathType 0
FROM_A2 = (A2, A3, A950)
SPECIAL = [[math.inf, 1.0], [math.nan, 2.0], [-0.0, 3.0]]
NZ = "FRACTAL_NZ"
LARGE = {"low": 150, "high": 250}


def product(a, b, mode):
    return a @ b


def cube_refusals(a, b):
    return [
        Refused(a, b, 5, match="cubeMathType is 5"),
        Refused(a, b, -2, match="cubeMathType is -2"),
        Refused(a, b, 0, chip=P310, match="multiplies only in FLOAT16"),
        Refused(a, b, -1, match="cubeMathType is -1"),
        Refused(a, b, 0, chip=B310, match="multiplies only in FLOAT16"),
        Refused(a, b, 3, chip=A910, match="multiplies only in FLOAT16"),
    ]


table(
    "Mm",
    product,
    KEPT,
    [
        (T(5, 19), T(19, 7), 0),
        (T(1, 300), T(300, 257), 0),
        (T(70, 90), T(90, 50), 0),
        (T(3, 1), T(1, 4), 0),
        (T(3, 0), T(0, 4), 0),
        (T(0, 3), T(3, 4), 0),
        (T(values=SPECIAL), T(2, 3), 0),
        Case(T(5, 19), T(19, 7, dtype="BF16"), 0, dtypes="FLOAT16", chips=FROM_A2, gives="FLOAT"),
        Case(T(5, 19), T(19, 7), 2, dtypes="FLOAT16", out="FLOAT"),
        Case(T(5, 19), T(19, 7), -1, dtypes="FLOAT16", chips=[A2, P310], out="FLOAT"),
        Case(T(2, 5, **LARGE), T(5, 3, **LARGE), 0, dtypes="FLOAT16", chips=[B310, A2]),
        Case(T(values=SPECIAL), T(2, 3), 0, dtypes="FLOAT16", chips=[A910]),
    ],
    [
        *cube_refusals(T(2, 3), T(3, 4)),
        Refused(T(2, 3), T(4, 3), 0, match="must match the rows"),
        Refused(T(2, 3), T(3, 4), 4, dtype="FLOAT16", chip=P310, status=UNSUPPORTED, match="only those from 0 to 3"),
        Refused(T(2, 3), T(3, 4, format="NC1HWC0"), 0, status=UNSUPPORTED, match="mat2 in the format"),
        Refused(T(1, 2**31), T(2**31, 1), 0, status=STEP_FAILED, match="sizes below"),
        Refused(meta("FLOAT", (2, 4), (8, 1), storage_shape=(16,)), T(4, 3), 2, status=STEP_FAILED, match="not cast"),
        Refused(T(2, 2, 3), T(3, 4), 0, match="must have 2 axes"),
        Refused(T(2, 3), T(3, 4), 0, out=[T(4, 2)], match=r"must have shape \[2, 4\]"),
        Refused(T(2, 3, format=NZ), T(3, 4), 0, dtype="FLOAT16", status=UNSUPPORTED, match="self in the format"),
        Refused(T(2, 3), T(3, 4), 0, out=[T(2, 4, format="NC1HWC0")], status=UNSUPPORTED, match="out in the format"),
        Refused(T(2, 3), T(3, 4, format=NZ), 0, status=UNSUPPORTED, match="not in the strips of 8"),
        Refused(T(2, 3), meta("FLOAT", (3, 4), (8, 1), format=NZ), 0, status=UNSUPPORTED, match="no whole matrix"),
    ],
)
table(
    "BatchMatMul",
    product,
    KEPT,
    [
        (T(3, 5, 19), T(3, 19, 7), 0),
        (T(1, 5, 19), T(3, 19, 7), 0),
        (T(3, 40, 50), T(1, 50, 45), 0),
        (T(2, 3, 0), T(2, 0, 4), 0),
        (T(0, 3, 2), T(0, 2, 4), 0),
    ],
    [
        Refused(T(2, 3), T(1, 3, 4), 0, match="must have 3 axes"),
        Refused(T(2, 2, 3, format=NZ), T(2, 3, 4), 0, match="self has format FRACTAL_NZ"),
        Refused(T(2, 2, 3), T(2, 3, 4), 0, out=[T(1, 2, 4)], match="out has shape"),
        Refused(T(1, 2, 0), T(2, 0, 4), 0, status=STEP_FAILED, match="out has shape"),
        Refused(T(2, 2, 3), T(3, 3, 4), 0, match="do not broadcast"),
        Refused(T(2, 2, 3), T(2, 3, 1, format="FRACTAL_NZ"), 0, dtype="FLOAT16", match="more than one row"),
    ],
)
table(
    "Matmul",
    product,
    KEPT,
    [
        (T(2, 1, 5, 19), T(3, 19, 7), 0),
        (T(19), T(19), 0),
        (T(19), T(2, 19, 7), 0),
        (T(2, 5, 19), T(19), 0),
        (T(2, 3, 40, 50), T(2, 1, 50, 45), 0),
        (T(0), T(0), 0),
    ],
    [
        Refused(T(2, 3), T(3, 4, dtype="BF16", format=NZ), 0, dtype="FLOAT16", match="mat2 is DT_BFLOAT16"),
        Refused(T(2, 3), T(3, 4), 0, out=[T(2, 4, format=NZ)], match="out has format FRACTAL_NZ"),
        Refused(T(3), T(3, format=NZ), 0, status=UNSUPPORTED, match="mat2 in the format"),
        Refused(T(), T(3), 0, match="each must have an axis"),
        Refused(T(1, 1, 1, 1, 1, 2, 3), T(3), 0, match="at most 6"),
        Refused(T(2, 3), T(3, 4), 0, out=[T(7)], status=STEP_FAILED, match="cannot hold the product"),
    ],
)
table(
    "Mv",
    product,
    KEPT,
    [(T(5, 19), T(19), 0), (T(300, 257), T(257), 0), (T(3, 0), T(0), 0), (T(0, 3), T(3), 0)],
    [
        *cube_refusals(T(2, 3), T(3)),
        Refused(T(2, 3), T(3, dtype="FLOAT16"), 0, match="must match"),
        Refused(T(2, 3), T(3), 0, out=[T(2, dtype="BF16")], match="out is DT_BFLOAT16"),
        Refused(T(2, 3), T(3), 0, out=[T(3)], match="out has shape"),
        Refused(T(2, 3), T(3, format="NC1HWC0"), 0, status=UNSUPPORTED, match="vec in the format"),
        Refused(T(2, 3, dtype="BF16"), T(3), 0, out=[T(2)], match="vec is DT_FLOAT, but must match self"),
        Refused(T(3), T(3), 0, match="must have 2 axes"),
        Refused(T(2, 3), T(3, 1), 0, match="must have 1 axes"),
    ],
)

ADDMM = table(
    "Addmm",
    lambda x, a, b, beta, alpha, mode: (
        (beta * x if beta else 0) + alpha * (a @ b if alpha else (a @ b).nan_to_num(0, 0, 0))
    ),
    KEPT,
    [
        (T(5, 7), T(5, 19), T(19, 7), 0.5, -2, 0),
        (T(70, 50), T(70, 90), T(90, 50), 1, 1, 0),
        (T(values=SPECIAL), T(3, 4), T(4, 2), 0, 1.5, 0),
        (T(3, 4), T(values=SPECIAL), T(2, 4), 2, 0, 0),
        (T(3, 4), T(3, 0), T(0, 4), 2, 1, 0),
        (T(0, 4), T(0, 3), T(3, 4), 2, 1, 0),
        (T(7), T(5, 19), T(19, 7), 1, 1, 0),
        (T(1), T(5, 19), T(19, 7), 3, 0, 0),
        Case(T(values=SPECIAL), T(3, 4), T(4, 2), 0, 0, 0, reference=lambda x, *_: 0 * x),
        Case(T(values=SPECIAL), T(3, 0), T(0, 2), 0, 1.5, 0, reference=lambda x, *_: 0 * x),
        Case(T(5, 7), T(5, 19), T(19, 7), 0.5, -2, 4, dtypes="FLOAT16 BF16", chips=FROM_A2),
        Case(T(5, 7), T(5, 19), T(19, 7), 0.5, -2, 0, dtypes="FLOAT16", chips=FROM_A2, out="FLOAT"),
        Case(T(values=[-4e4]), T(values=[[300]]), T(values=[[300]]), 1, 1, 0, dtypes="FLOAT16", chips=[P310]),
        Case(
            T(1),
            T(values=[[300]]),
            T(values=[[300]]),
            0,
            0.5,
            0,
            dtypes="FLOAT16",
            chips=[P310],
            reference=lambda *_: torch.tensor([[65504 / 2]]),
        ),
    ],
    [
        Refused(T(4), T(1, 2, 3), T(3, 4), 1, 1, 0, match="must have 2 axes"),
        Refused(T(1, 1, 4), T(2, 3), T(3, 4), 1, 1, 0, match="at most 2"),
        Refused(T(2, 4, format="NC1HWC0"), T(2, 3), T(3, 4), 2, 0, 0, status=UNSUPPORTED, match="self in the"),
        Refused(T(2, 4, format="NC1HWC0"), T(2, 3), T(3, 4), 2, 1, 0, status=UNSUPPORTED, match="self in the"),
        Refused(T(), T(2, 3), T(3, 4), 1, 1, 0, match="storage shape without axes"),
        Refused(T(2, 4), T(1, 3), T(3, 4), 2, 1, 0, status=STEP_FAILED, match=r"does not broadcast to \[1, 4\]"),
        Refused(T(2, 4, format=NZ), T(2, 3), T(3, 4), 1, 1, 0, match="self has format FRACTAL_NZ"),
        Refused(T(4), T(2, 3), T(3, 4), 1, 1, 0, out=[T(2, 4, format=NZ)], status=UNSUPPORTED, match="out in the"),
        Refused(T(4), T(0, 3), T(3, 4), 1, 1, 4, dtype="FLOAT16", chip=B310, match="USE_FP32_ADD"),
        Refused(T(3), T(2, 3), T(3, 4), 1, 1, 0, match="does not broadcast"),
        Refused(T(4), T(2, 3), T(3, 4), 1, 1, 4, dtype="FLOAT16", chip=P310, match="USE_FP32_ADD"),
    ],
)
in_place_table(
    ADDMM, cases=ADDMM.cases[:6], refusals=[Refused(T(4), T(2, 3), T(3, 4), 1, 1, 0, match="selfRef has shape")]
)
BADDBMM = table(
    "Baddbmm",
    ADDMM.reference,
    KEPT,
    [
        (T(3, 5, 7), T(3, 5, 19), T(3, 19, 7), 0.5, -2, 0),
        (T(values=[SPECIAL]), T(1, 3, 4), T(1, 4, 2), 0, 1.5, 0),
        (T(2, 3, 4), T(2, 3, 0), T(2, 0, 4), 2, 1, 0),
        (T(5, 1), T(3, 5, 19), T(1, 19, 7), 1, 1, 0),
    ],
    [
        Refused(T(4), T(2, 3), T(2, 3, 4), 1, 1, 0, match="must have 3 axes"),
        Refused(T(3), T(2, 2, 3), T(2, 3, 4), 1, 1, 0, match="does not broadcast"),
        Refused(T(4, format="NC1HWC0"), T(2, 2, 3), T(2, 3, 4), 2, 1, 0, status=UNSUPPORTED, match="self in the"),
        Refused(T(4), T(2, 2, 3), T(2, 3, 4, format="NCL"), 1, 1, 0, match="batch2 has format NCL"),
        Refused(T(4), T(1, 2, 3), T(2, 3, 4), 1, 1, 0, match=r"must have shape \[1, 2, 4\]"),
        Refused(T(), T(2, 2, 3), T(2, 3, 4), 1, 1, 4, dtype="FLOAT16", chip=A2, status=STEP_FAILED, match="no axes"),
        Refused(T(4), T(2, 0, 3), T(2, 3, 4), 1, 1, 0, match="must be empty"),
    ],
)
in_place_table(BADDBMM, cases=BADDBMM.cases[:3])

table(
    "Dot",
    torch.dot,
    accepted("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16"),
    [
        (T(37), T(37)),
        (T(70001, low=-1, high=1), T(70001)),
        (T(0), T(0)),
        (T(1), T(1)),
        Case(T(5, **LARGE), T(5, **LARGE), dtypes="FLOAT16", chips=[P310]),
    ],
    [
        Refused(T(1, 3), T(1, 3), match="must have 1 axes"),
        Refused(T(3), T(4), match=r"must have shape \[3\]"),
        Refused(T(3), T(3), out=[T(1)], match=r"shape \[\]"),
    ],
)
table(
    "Ger",
    torch.outer,
    accepted("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 INT32 INT64 BOOL COMPLEX64 COMPLEX128", on_950="BF16"),
    [
        (T(5), T(19)),
        (T(0), T(3)),
        Case(T(5), T(19, dtype="FLOAT16"), dtypes="INT32", gives="FLOAT16"),
        Case(T(5, low=300, high=400), T(3, **LARGE), dtypes="FLOAT16", chips=[B310]),
        Case(T(5), T(3), dtypes="FLOAT", chips=[P310], out="BF16"),
    ],
    [
        Refused(T(3), T(4), out=[T(4, 3)], match="out has shape"),
        Refused(T(2, 3), T(4), match="must have 1 axes"),
        Refused(T(3), T(4), out=[T(3, 4, dtype="INT32")], match="cannot be cast"),
    ],
)


def solved(b, a, upper, transpose, unit):
    matrix = a.mT if transpose else a
    x = torch.linalg.solve_triangular(matrix, b, upper=upper != transpose, unitriangular=unit)
    return x, a.expand(*x.shape[:-1], -1)


def well_conditioned(size):
    return T(values=(torch.eye(size) * 2 + torch.arange(size**2).reshape(size, size).sin() / size).numpy())


def with_nan_beyond(size, upper):
    unused = torch.full((size, size), math.nan)
    return T(values=well_conditioned(size).values + (unused.tril(-1) if upper else unused.triu(1)).numpy())


table(
    "TriangularSolve",
    solved,
    accepted("FLOAT DOUBLE COMPLEX64 COMPLEX128"),
    [
        (T(2, 5, 3), T(2, 5, 5, low=2, high=3), False, False, False),
        (T(2, 70, 9), well_conditioned(70), True, False, False),
        *(
            Case(T(70, 3), with_nan_beyond(70, upper), upper, transpose, False, dtypes="FLOAT DOUBLE")
            for upper in (False, True)
            for transpose in (False, True)
        ),
        Case(
            T(5, 3), T(values=torch.full((5, 5), math.nan).triu().add(0.5).numpy()), False, False, True, dtypes="FLOAT"
        ),
        (T(2, 5, 0), T(5, 5), False, False, False),
        Case(T(5, 3), T(5, 5, low=-1, high=1), True, False, True, dtypes="FLOAT"),
        (T(1, 1), T(1, 1, low=2, high=3), True, False, False),
        (T(0, 3), T(0, 0), False, False, False),
    ],
    [
        Refused(T(5, 3), None, False, False, False, out=[T(5, 3), None], status=STEP_FAILED, match="A is null"),
        Refused(T(*[1] * 9), T(1, 1), False, False, False, match="at most 8"),
        Refused(T(5, 3), T(5, 5), False, False, False, out=[T(5, 3), T(5, 3)], match="mOut has shape"),
        Refused(T(4, 3), T(5, 5), False, False, False, match="square matrices"),
        Refused(T(2, 5, 3), T(3, 5, 5), False, False, False, match="do not broadcast"),
        Refused(T(5, 3), T(5, 5), False, False, True, dtype="DOUBLE", match="unitriangular needs FLOAT"),
    ],
)

# A weight that is one whole strip wide keeps its order.
table(
    "TransMatmulWeight",
    lambda weight: weight,
    accepted("FLOAT16", on_310p="INT8", from_a2="BF16 INT8 UINT8 FLOAT8_E4M3FN HIFLOAT8"),
    [
        Case(T(32, 16), dtypes="FLOAT16 BF16", dense=True),
        Case(T(2, 16, 32), dtypes="INT8", dense=True),
        Case(T(0, 16), dtypes="FLOAT16"),
    ],
    [
        Refused(T(*[1] * 9), dtype="FLOAT16", match="at most 8"),
        Refused(T(16), dtype="FLOAT16", match="must have 2 axes"),
        Refused(T(2, 16, 16), dtype="FLOAT16", match="must have 2 axes"),
        Refused(T(16, 16, format="FRACTAL_NZ"), dtype="FLOAT16", match="must have ND"),
    ],
    exact=True,
)
