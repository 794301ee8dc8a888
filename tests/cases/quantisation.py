"""aclnnQuantize. The scales are powers of two, so that no quotient is rounded across a tie."""

from harness import STEP_FAILED
from oracle import A910, A950, FP8
from tables import Case, Refused, T, accepted, table

from cases.codes import codes

X, SCALES = T(2, 3, 37, low=-99, high=99), T(values=[0.25, 1, 4])
LARGE = T(2, 3, 37, low=-2e4, high=2e4)


def quantized(x, scales, zeros, dtype, axis):
    shape = (-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if len(scales) > 1 else ()
    values = x / scales.reshape(shape) + (0 if zeros is None else zeros.reshape(shape))
    return codes(values, dtype)


table(
    "Quantize",
    quantized,
    accepted("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16"),
    [
        Case(X, SCALES, None, "INT8", 1, gives="INT8"),
        Case(X, SCALES, T(3, dtype="INT32", low=100, high=130), "UINT8", -2, dtypes="FLOAT16", gives="UINT8"),
        Case(T(values=[0.5, 1.5, -2.5, 3e9, -3e9]), T(values=[1]), None, "INT32", 7, dtypes="FLOAT", gives="INT32"),
        *(Case(LARGE, SCALES, T(3), name, 1, dtypes="FLOAT", chips=[A950], gives=name) for name in FP8),
    ],
    [
        Refused(T(*[1] * 9), T(1), None, "INT8", match="9 axes"),
        Refused(X, SCALES, None, "INT8", out=[T(3, dtype="INT8")], match="out has shape"),
        Refused(X, SCALES, None, "INT8", 3, match="axis is 3"),
        Refused(X, SCALES, None, "INT8", 0, match=r"must have shape \[2\]"),
        Refused(X, SCALES, T(1, dtype="INT8"), "INT8", match="zeroPoints has shape"),
        Refused(X, SCALES, None, "INT8", out=[T(2, 3, 37, dtype="UINT8")], match="must match dtype"),
        Refused(X, T(3, dtype="BF16"), None, "INT8", match="must match scales"),
        Refused(X, T(3, format="FRACTAL_NZ"), None, "INT8", match="must have a plain one"),
        Refused(X, SCALES, None, "INT8", chip=A910, status=STEP_FAILED, match="no kernel"),
    ],
)
