"""The operators that NumPy-like libraries call, and PyTorch does not."""

import math

import torch
from harness import STEP_FAILED, TILING
from oracle import A910
from tables import Case, Refused, T, accepted, table

SPECIAL = T(values=[-math.inf, -2, -0.0, 0, 0.5, math.inf, math.nan])
NINE_AXES, PAIR = T(*[1] * 9), [T(1, 1, 1, 4), T(1, 1, 1, 2, 4)]
OUTER, BATCHED = "i,j->ij", "bhqd,bhqkd->bhqk"

table(
    "Einsum",
    lambda tensors, equation: torch.einsum(equation, *tensors),
    accepted("FLOAT16 INT16 INT32 INT64 UINT16 UINT32 UINT64", from_a2="FLOAT"),
    [
        ([T(3), T(5)], OUTER),
        Case([T(2, 1, 3, 4), T(2, 1, 3, 5, 4)], BATCHED, dtypes="FLOAT FLOAT16 INT32"),
    ],
    [
        Refused([T(3)], OUTER, match="must have 2"),
        Refused([T(3, format="NC"), T(3)], OUTER, match="must have ND"),
        Refused([T(3), T(3, dtype="FLOAT16")], OUTER, match="must match"),
        Refused([T(2, 3), T(3, 4)], "ij,jk->ik", match="equation is 'ij,jk->ik'"),
        Refused([T(3), T(5)], "i, j->ij", match="equation is"),
        Refused([T(3, 1), T(5)], OUTER, match="must have 1 axes"),
        Refused([T(3), T(5)], OUTER, out=[T(5, 3)], status=STEP_FAILED, match=r"the result has shape \[3, 5\]"),
        Refused([T(1, 1, 1, 4), T(1, 1, 1, 2, 3)], BATCHED, match=r"must have shape \[1, 1, 1, 2, 4\]"),
        Refused([T(1, 1, 1, 4), T(1, 1, 1, 0, 4)], BATCHED, match="must not be empty"),
        Refused([T(1, 4), T(1, 2, 4)], BATCHED, match="must have 4 axes"),
        Refused(PAIR, BATCHED, out=[T(2, 1, 1, 2)], match=r"must have shape \[1, 1, 1, 2\]"),
        Refused(PAIR, BATCHED, out=[T(1, 1, 2, 1)], status=STEP_FAILED, match="the result has shape"),
    ],
)
table(
    "Flatten",
    lambda x, axis: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    accepted("FLOAT FLOAT16 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL", from_a2="BF16"),
    [(T(2, 3, 4), -1), Case(T(5), 0, dtypes="FLOAT"), Case(T(), 0, dtypes="FLOAT"), Case(T(2, 0), 1, dtypes="FLOAT")],
    [
        Refused(T(5), 1, out=[T(5, 1)], match="axis is 1"),
        Refused(NINE_AXES, 0, match="has 9 axes"),
        Refused(T(2, 3), 0, out=[T(6)], match=r"must have shape \[1, 6\]"),
    ],
    exact=True,
)
table(
    "Heaviside",
    torch.heaviside,
    accepted("", from_a2="FLOAT FLOAT16 BF16"),
    [(SPECIAL, T(7)), Case(SPECIAL, T(2, 1), dtypes="FLOAT16"), Case(SPECIAL, T(), dtypes="FLOAT")],
    [
        Refused(T(3), T(3), out=[T(4)], match="cannot hold"),
        Refused(NINE_AXES, T(1), match="has 9 axes"),
        Refused(T(3), T(2), out=[T(3)], match="do not broadcast"),
        Refused(T(3), T(3), chip=A910, status=STEP_FAILED, match="has no kernel"),
        Refused(T(3), T(3, dtype="FLOAT16"), status=STEP_FAILED, match="values is DT_FLOAT16"),
        Refused(T(3), T(3), out=[T(3, dtype="FLOAT16")], status=STEP_FAILED, match="the result is DT_FLOAT"),
        Refused(T(3), T(1, 1), status=STEP_FAILED, match=r"the result has shape \[3\]"),
    ],
    exact=True,
)
table(
    "IsInf",
    torch.isinf,
    accepted("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16"),
    [(T(2, 3),), (SPECIAL,)],
    [
        Refused(T(3), out=[T(3)], match="must match the result"),
        Refused(T(3), out=[T(4, dtype="BOOL")], match=r"must have shape \[3\]"),
        Refused(NINE_AXES, status=TILING, match="has 9 axes"),
    ],
    exact=True,
)
table(
    "Real",
    torch.real,
    accepted("COMPLEX64 COMPLEX128", from_a2="FLOAT FLOAT16 COMPLEX32", not_on_950="COMPLEX128"),
    [(T(2, 5),)],
    [Refused(T(3), dtype="COMPLEX64", out=[T(3, dtype="DOUBLE")], match="must match the result")],
    exact=True,
)
