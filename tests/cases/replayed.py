"""The refusals of the six operators whose values have test modules of their own."""

from harness import STEP_FAILED, meta
from oracle import A2, P310
from tables import Refused, T, refuses

NINE_AXES = [1] * 9
LABELS, ONE, MASK = T(3, dtype="INT32"), T(1), T(3, dtype="BOOL")

refuses(
    "Cast",
    [
        Refused(T(3), "FLOAT", dtype="BF16", chip=P310, match="self is DT_BFLOAT16"),
        Refused(T(3), "INT4", dtype="INT32", chip=A2, match="dtype is DT_INT4"),
        Refused(T(*NINE_AXES), "INT8", match="9 axes"),
        Refused(T(3), "INT8", out=[T(4, dtype="INT8")], match="must have shape"),
        Refused(T(3), "INT8", out=[T(3)], match="the result is DT_INT8", status=STEP_FAILED),
        Refused(meta("INT32", [4], [2]), "INT4", match="must be contiguous"),
    ],
)
refuses(
    "Embedding",
    [
        Refused(T(4, 2), LABELS, dtype="UINT16", match="weight is DT_UINT16"),
        Refused(T(4, 2), LABELS, out=[T(3, 2, dtype="INT8")], match="must match weight"),
        Refused(T(4, 2), T(3), match="indices is DT_FLOAT"),
        Refused(T(*NINE_AXES), LABELS, match="9 axes"),
        Refused(T(4, 2), LABELS, out=[T(4, 2)], match="one more axis"),
        Refused(T(4, 1), T(dtype="INT32"), out=[T()], match="one more axis"),
        Refused(T(4, 2, 2), LABELS, match="must have two axes", status=STEP_FAILED),
        Refused(T(4, 2), LABELS, out=[T(3, 5)], match=r"the result has shape \[3, 2\]", status=STEP_FAILED),
    ],
)
refuses(
    "MaskedSelect",
    [
        Refused(T(3), MASK, dtype="UINT16", chip=A2, match="self is DT_UINT16"),
        Refused(T(3), T(3), match="mask is DT_FLOAT"),
        Refused(T(3), MASK, out=[T(3, dtype="COMPLEX64")], match="out is DT_COMPLEX64"),
        Refused(T(*NINE_AXES), MASK, match="9 axes"),
        Refused(T(2), MASK, match="do not broadcast"),
        Refused(T(2, 1), MASK, out=[T(3)], match=r"must have shape \[6\]"),
    ],
)
refuses(
    "OneHot",
    [
        Refused(T(3, dtype="UINT8"), 4, ONE, ONE, -1, chip=A2, match="self is DT_UINT8"),
        Refused(LABELS, 4, ONE, ONE, -1, dtype="INT8", chip=A2, match="out is DT_INT8"),
        Refused(LABELS, 4, ONE, ONE, -1, out=[T(3, 4, dtype="INT32")], match="onValue is DT_FLOAT"),
        Refused(LABELS, 4, ONE, T(1, dtype="INT32"), -1, match="offValue is DT_INT32"),
        Refused(T(*[1] * 8, dtype="INT32"), 4, ONE, ONE, -1, match="self has 8 axes"),
        Refused(T(*[1] * 8, dtype="INT32"), 4, ONE, ONE, -1, chip=A2, match="out has 9 axes"),
        Refused(T(0, dtype="INT32"), 0, ONE, ONE, -1, match="at least 1"),
        Refused(LABELS, -1, ONE, ONE, -1, match="must not be negative"),
        Refused(LABELS, 4, ONE, ONE, -2, match="axis is -2"),
        Refused(LABELS, 4, ONE, ONE, 0, out=[T(3, 4)], match=r"must have shape \[4, 3\]"),
        Refused(LABELS, 4, ONE, T(0), -1, match="offValue has shape", status=STEP_FAILED),
        Refused(LABELS, 4, T(1, format="NC"), ONE, -1, match="the result has NC", status=STEP_FAILED),
    ],
)
refuses(
    "Prod",
    [
        Refused(T(3), "FLOAT", dtype="UINT16", match="self is DT_UINT16"),
        Refused(T(3), "INT8", out=[T()], match="must match dtype"),
        Refused(T(*NINE_AXES), "FLOAT", match="9 axes"),
        Refused(T(0), "COMPLEX64", match="self is empty"),
        *(Refused(T(3), "FLOAT", out=[T(size)], match="must have shape") for size in (0, 3)),
        Refused(T(format="NC"), "FLOAT", out=[T()], match="the result has NC", status=STEP_FAILED),
    ],
)
refuses("ProdDim", [Refused(T(3), dim, False, "FLOAT", match=f"dim is {dim}") for dim in (-2, 1)])
refuses("ProdDim", [Refused(T(3, n), 0, False, "FLOAT", out=[T(1)], match="must have shape") for n in (2, 3)])
