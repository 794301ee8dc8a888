"""The activation functions, plain and gated."""

from math import inf

import torch
from harness import TILING, UNSUPPORTED
from oracle import A2, A3, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, table
from torch.nn import functional as F

from cases.unary import (
    BF16_RESULT,
    BLOCKED,
    FLOATS,
    INEXACT,
    INTEGERS,
    INTEGERS_AS_BF16,
    INTEGRAL,
    OTHER_DTYPE,
    OTHER_FORMAT,
    REALS,
    SPECIAL,
    UNLISTED,
    VECTOR,
    on_inexact,
    refused_output,
    unary_table,
)

FROM_A2 = [A2, A3, A950]


def gelu(x, approximate):
    return F.gelu(x, approximate="tanh" if approximate == 1 else "none")


def elu(x, alpha, scale, input_scale):
    return torch.ops.aten.elu(x, alpha, scale, input_scale)


def hardsigmoid(x):
    return F.hardsigmoid(x.double()).to(x.dtype)


def ge_glu(x, dim, approximate, activate_left=False):
    gate, other = x.tensor_split(2, dim)[:: 1 if activate_left else -1]
    return gelu(gate, approximate) * other, gelu(gate, approximate)


def swi_glu(x, dim):
    gate, other = x.tensor_split(2, dim)
    return F.silu(gate) * other


unary_table("Relu", torch.relu, f"{FLOATS} INT8 INT32 INT64 UINT8", refusals=[OTHER_DTYPE], exact=True)
unary_table("LeakyRelu", F.leaky_relu, REALS, 0.125, refusals=[refused_output("INT32", "cannot be cast", 0.5)])
unary_table(
    "Elu",
    elu,
    f"{REALS} BF16",
    1.5,
    0.75,
    2,
    cases=[
        Case(VECTOR, 1.5, 2, inf, dtypes="FLOAT"),
        Case(VECTOR, 1.5, 2, 1e39, dtypes="DOUBLE", precision="FLOAT"),
        Case(T(values=[0, -1, 2]), inf, 2, 1, dtypes="FLOAT", reference=lambda x, *_: (x * 2).where(x > 0, -inf)),
        Case(T(values=[60000, -9]), 4e4, 2, 1, dtypes="FLOAT16", chips=[P310]),
    ],
    refusals=[
        Refused(VECTOR, 1, 1, 1j, match="inputScale is DT_COMPLEX128"),
        refused_output("INT32", "cannot be cast", 1, 1, 1),
    ],
)
unary_table(
    "Threshold",
    lambda x, threshold, value: x.where(~(x.double() <= threshold), value),
    f"{FLOATS} {INTEGERS}",
    1,
    7,
    cases=[
        Case(VECTOR, -1.5, 2.5, dtypes="INT32", reference=lambda x, *_: F.threshold(x, -1, 2)),
        Case(T(values=[0.3, 0.31]), 0.3, 0, dtypes="FLOAT16", reference=lambda x, *_: F.threshold(x, 0.305, 0)),
        Case(VECTOR, 65536, 7, dtypes="INT16", chips=[A2]),
        Case(VECTOR, 65536, 7, dtypes="INT16", chips=[A950], reference=lambda x, *_: F.threshold(x, 0, 7)),
        Case(VECTOR, 1, 7, dtypes="FLOAT", out="INT32", chips=[A950]),
    ],
    refusals=[refused_output("INT32", "cannot be cast", 1, 7, chip=A2)],
    exact=True,
)
unary_table(
    "Hardtanh",
    F.hardtanh,
    f"{REALS} {INTEGERS}",
    1,
    3,
    cases=[
        Case(SPECIAL, -inf, 0.5, dtypes="FLOAT"),
        Case(SPECIAL, 2.0, inf, dtypes="FLOAT"),
        Case(VECTOR, 0, -0.5, dtypes="FLOAT", reference=torch.clamp),  # compared as integers, so equal
    ],
    refusals=[
        Refused(VECTOR, 2, 1.5, match="must not exceed"),
        Refused(VECTOR, 0.0, -0.5, match="must not exceed"),
        Refused(VECTOR, 2, inf, match="must fit an INT64"),
        Refused(VECTOR, False, 1, match="clipValueMin is"),
        Refused(VECTOR, 0, True, match="clipValueMax is"),
        refused_output("FLOAT16", "must match", 0, 1),
    ],
    exact=True,
)
unary_table(
    "Gelu",
    lambda x: gelu(x, 1),
    FLOATS,
    cases=[Case(T(), dtypes="FLOAT"), Case(T(259, 257), dtypes="FLOAT16")],
    refusals=[OTHER_DTYPE, BLOCKED],
    in_place=False,
)
unary_table(
    "GeluV2",
    gelu,
    FLOATS,
    0,
    cases=[Case(VECTOR, 1, dtypes="FLOAT"), Case(VECTOR, 2, dtypes="FLOAT")],
    refusals=[refused_output("FLOAT16", "must match", 0)],
    in_place=False,
    any_rank=True,
)
unary_table(
    "Sigmoid",
    on_inexact(torch.sigmoid),
    INEXACT,
    promoted=INTEGRAL,
    cases=[BF16_RESULT],
    refusals=[UNLISTED, INTEGERS_AS_BF16],
)
unary_table("Silu", F.silu, FLOATS, refusals=[OTHER_DTYPE], in_place=False, any_rank=True)
unary_table(
    "Swish",
    lambda x, beta: x * torch.sigmoid(x * (1 if beta is None else beta)),
    FLOATS,
    1.75,
    cases=[Case(VECTOR, None, dtypes="FLOAT")],
    refusals=[Refused(VECTOR, 1j, match="betaOptional is"), refused_output("FLOAT16", "must match", 1)],
    in_place=False,
)
table(
    "FastGelu",
    lambda x: x * torch.sigmoid(1.702 * x),
    accepted("", f"{FLOATS} BF16"),
    [(VECTOR,), Case(SPECIAL, dtypes="FLOAT"), Case(T(2, 0), dtypes="FLOAT")],
    [OTHER_DTYPE, OTHER_FORMAT],
)
unary_table("Hardsigmoid", hardsigmoid, f"{FLOATS} INT32", refusals=[OTHER_DTYPE, OTHER_FORMAT])
unary_table("Hardswish", lambda x: F.hardswish(x).where(x != -inf, 0), FLOATS, refusals=[UNLISTED], any_rank=True)
unary_table(
    "Softplus",
    F.softplus,
    FLOATS,
    1.5,
    2,
    cases=[Case(VECTOR, -2, 20, dtypes="FLOAT"), Case(T(37, low=-200, high=200), 1, 1000, dtypes="FLOAT")],
    refusals=[Refused(VECTOR, 1j, 20, match="beta is"), refused_output("INT32", "cannot be cast", 1, 20)],
    in_place=False,
)
unary_table("Mish", F.mish, FLOATS, refusals=[OTHER_DTYPE])

table(
    "SwiGlu",
    swi_glu,
    accepted("", from_a2=f"{FLOATS} BF16", on_310p=FLOATS),
    [
        (T(3, 64), -1),
        Case(T(2, 6, 5), 1, chips=FROM_A2),
        Case(T(0, 4), 1, chips=FROM_A2),
        Case(T(3, 64, low=300, high=400), -1, dtypes="FLOAT16", chips=[P310]),
    ],
    [
        Refused(T(4, 3), 1, match="must be even", status=TILING),
        Refused(T(4, 2), 2, match="dim is 2", status=TILING),
        Refused(T(), 0, match="no axes", status=TILING),
        Refused(T(4, 2), 0, out=[T(4, 1)], match="should have shape", status=UNSUPPORTED),
        Refused(T(4, 2), 0, out=[T(2, 2, dtype="FLOAT16")], match="must match"),
        Refused(T(4, 16), 1, chip=P310, match="halves of 32 bytes", status=TILING),
        Refused(T(0, 32), 1, chip=P310, match="no empty tensor", status=TILING),
        *(Refused(T(4, 32), 1, chip=chip, match="no kernel", status=561003) for chip in (B310, A910)),
    ],
)
for name, sides in [("GeGlu", [(), ()]), ("GeGluV3", [(True,), (False,)])]:
    table(
        name,
        ge_glu,
        accepted(FLOATS, "BF16"),
        [
            (T(3, 38), -1, 0, *sides[0]),
            (T(2, 6, 5), 1, 1, *sides[1]),
            (T(0, 4), 0, 1, *sides[0]),
            Case(T(3, 38, low=300, high=400), -1, 0, *sides[0], dtypes="FLOAT16", chips=[P310]),
        ],
        [
            Refused(T(4, 3), 1, 0, *sides[0], match="must be even"),
            Refused(T(4, 2), -3, 0, *sides[0], match="dim is -3"),
            Refused(T(4, 2), 0, 2, *sides[0], match="approximate is 2"),
            Refused(T(4, 2), 0, 0, *sides[0], out=[T(2, 2), T(4, 2)], match="outGelu has shape"),
            Refused(T(4, 2), 0, 0, *sides[0], out=[T(2, 2), T(2, 2, dtype="BF16")], match="must match"),
            Refused(T(*[2] * 9), 0, 0, *sides[0], match="9 axes"),
        ],
    )
