"""Matrix products. What `cubeMathType` rounds, and the blocked and transposed weights, are in test_matmul.py."""

import math

import torch
from harness import NULL, STEP_FAILED
from oracle import A2, A3, A910, A950, P310
from tables import Case, Refused, T, accepted, in_place_table, table

KEPT = accepted("FLOAT16", from_a2="FLOAT BF16")  # with cubeMathType 0
FROM_A2 = (A2, A3, A950)
SPECIAL = [[math.inf, 1.0], [math.nan, 2.0], [-0.0, 3.0]]


def product(a, b, mode):
    return a @ b


def cube_refusals(a, b):
    return [
        Refused(a, b, 5, match="cubeMathType is 5"),
        Refused(a, b, -2, match="cubeMathType is -2"),
        Refused(a, b, 0, chip=P310, match="multiplies only in FLOAT16"),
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
    ],
    [
        *cube_refusals(T(2, 3), T(3, 4)),
        Refused(T(2, 3), T(4, 3), 0, match="must match the rows"),
        Refused(T(2, 2, 3), T(3, 4), 0, match="must have 2 axes"),
        Refused(T(2, 3), T(3, 4), 0, out=[T(4, 2)], match=r"must have shape \[2, 4\]"),
        Refused(T(2, 3, format="FRACTAL_NZ"), T(3, 4), 0, match="self has format FRACTAL_NZ"),
        Refused(T(2, 3), T(3, 4, format="FRACTAL_NZ"), 0, match="FLOAT mat2 in FRACTAL_NZ is not implemented"),
        Refused(T(2, 3), T(3, 4, dtype="BF16", format="FRACTAL_NZ"), 0, dtype="FLOAT16", match="mat2 is DT_BFLOAT16"),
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
        (T(), T(5, 19), T(19, 7), 3, 0, 0),
        (T(values=SPECIAL), T(3, 4), T(4, 2), 0, 0, 0),
        (T(values=SPECIAL), T(3, 0), T(0, 2), 0, 1.5, 0),
    ],
    [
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
        Refused(T(4), T(1, 2, 3), T(2, 3, 4), 1, 1, 0, match="batch1 holds one matrix"),
        Refused(T(4), T(2, 0, 3), T(2, 3, 4), 1, 1, 0, match="must be empty"),
    ],
)
in_place_table(BADDBMM, cases=BADDBMM.cases[:3])

table(
    "Dot",
    torch.dot,
    accepted("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16"),
    [(T(37), T(37)), (T(70001, low=-1, high=1), T(70001)), (T(0), T(0)), (T(1), T(1))],
    [Refused(T(3), T(4), match=r"must have shape \[3\]"), Refused(T(3), T(3), out=[T(1)], match=r"shape \[\]")],
)
table(
    "Ger",
    torch.outer,
    accepted("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 INT32 INT64 BOOL COMPLEX64 COMPLEX128", on_950="BF16"),
    [(T(5), T(19)), (T(0), T(3)), Case(T(5), T(19, dtype="FLOAT16"), dtypes="INT32", gives="FLOAT16")],
    [
        Refused(T(2, 3), T(4), match="must have 1 axes"),
        Refused(T(3), T(4), out=[T(3, 4, dtype="INT32")], match="cannot be cast"),
    ],
)


def solved(b, a, upper, transpose, unit):
    matrix = a.mH if transpose else a
    x = torch.linalg.solve_triangular(matrix, b, upper=upper != transpose, unitriangular=unit)
    return x, a.expand(*x.shape[:-1], -1)


def well_conditioned(size):
    return T(values=(torch.eye(size) * 2 + torch.arange(size**2).reshape(size, size).sin() / size).numpy())


table(
    "TriangularSolve",
    solved,
    accepted("FLOAT DOUBLE COMPLEX64 COMPLEX128"),
    [
        (T(2, 5, 3), T(2, 5, 5, low=2, high=3), False, False, False),
        (T(2, 70, 9), well_conditioned(70), True, False, False),
        (T(5, 3), T(2, 5, 5, low=2, high=3), True, True, False),
        (T(5, 3), T(2, 5, 5, low=2, high=3), False, True, False),
        Case(T(5, 3), T(5, 5, low=-1, high=1), True, False, True, dtypes="FLOAT"),
        (T(1, 1), T(1, 1, low=2, high=3), True, False, False),
        (T(0, 3), T(0, 0), False, False, False),
    ],
    [
        Refused(T(5, 3), None, False, False, False, out=[T(5, 3), None], status=STEP_FAILED, match="A is null"),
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
        Refused(T(16), dtype="FLOAT16", match="must have 2 axes"),
        Refused(T(2, 16, 16), dtype="FLOAT16", match="must have 2 axes"),
        Refused(T(16, 16, format="FRACTAL_NZ"), dtype="FLOAT16", match="must have ND"),
    ],
    exact=True,
)


def dequantised_product(x, weight, scale, offset, quant_scale, quant_offset, bias, group):
    def spread(factor):
        return factor.repeat_interleave(group, 0)[: x.shape[-1]] if group else factor

    weight = (weight + (0 if offset is None else spread(offset))) * spread(scale)
    return x @ weight + (0 if bias is None else bias)


def quantised(x, weight, scale, offset=None, bias=None, group=0, kind=Case, **options):
    options |= {"dense": True} if kind is Case else {"dtype": "FLOAT16"}
    return kind(x, weight, scale, offset, None, None, bias, group, **options)


def int8(*shape):
    return T(*shape, dtype="INT8", low=-128, high=127)


def int4(*shape):
    return T(*shape, dtype="INT4", low=-8, high=7)


table(
    "WeightQuantBatchMatmulV2",
    dequantised_product,
    accepted("", on_310p="FLOAT16", from_a2="FLOAT16 BF16"),
    [
        quantised(T(3, 96), int8(96, 21), T(3, 21), group=32),
        quantised(T(3, 100), int4(100, 22), T(2, 22), T(2, 22), group=64, chips=FROM_A2),
        quantised(T(40, 128), int4(128, 70), T(4, 70), group=32, chips=FROM_A2),
        quantised(T(3, 19), int8(19, 21), T(21), T(21), T(1, 21), dtypes="FLOAT16"),
        quantised(T(3, 19), int8(19, 21), T(1), bias=T(21, dtype="FLOAT"), dtypes="BF16"),
        quantised(T(2, 1, 3, 19), int8(2, 19, 21), T(1, 21), dtypes="FLOAT16", chips=[P310]),
    ],
    [
        quantised(T(3, 32), int8(32, 4), T(1, 4), group=32, kind=Refused, match="antiquantGroupSize is 32"),
        quantised(T(3, 96), int8(96, 4), T(2, 4), group=32, kind=Refused, match=r"must have shape \[3, 4\]"),
        quantised(T(3, 8), int4(8, 5), T(5), kind=Refused, match="even length"),
        quantised(T(0, 8), int8(8, 4), T(4), kind=Refused, match="neither may be empty"),
        quantised(T(1, 8), int8(8, 65536), T(1), kind=Refused, chip=A2, match="at most 65535"),
        quantised(T(3, 8), int8(8, 4), T(4), kind=Refused, chip=A910, status=361001, match="does not have"),
        Refused(T(3, 8), int8(8, 4), T(4), None, T(4), None, None, 0, status=NULL, match="needs it to be null"),
        Refused(T(3, 8), int8(8, 4), T(4), None, T(4), None, None, 0, chip=A2, match="not implemented"),
    ],
)
