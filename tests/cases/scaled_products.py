"""Products of 8-bit floats with scales."""

import numpy as np
import torch
from harness import NULL, UNSUPPORTED, meta
from oracle import A910, FP8
from tables import Case, Refused, T, accepted, table

import aclnn

E4M3, E8M0 = "FLOAT8_E4M3FN", "FLOAT8_E8M0"


def floats(*shape, **options):
    return T(*shape, dtype="FLOAT", low=0.5, high=2, **options)


def arguments(x1, x2, scale1, scale2, bias=None, swaps=(False, False), groups=0, y_scale=None, offset=None):
    return x1, x2, scale1, scale2, y_scale, None, offset, None, bias, *swaps, groups


def product(x1, x2, scale1, scale2, *others):
    *_, bias, swaps_x1, swaps_x2, _ = others
    x1, x2 = x1.mT if swaps_x1 else x1, x2.mT if swaps_x2 else x2
    return (x1 * scale1[:, None]) @ (x2 * scale2) + (0 if bias is None else bias)


def spread(x, scales, rows, columns):
    return x * torch.kron(scales.contiguous(), torch.ones(rows, columns).double())[: x.shape[0], : x.shape[1]]


EXPONENTS = np.random.default_rng(0).integers(124, 131, (3, 2, 2), np.uint8)
BY_ROW, BY_COLUMN = EXPONENTS, np.ascontiguousarray(EXPONENTS.swapaxes(0, 1))
POWERS = torch.from_numpy(2.0 ** (EXPONENTS.reshape(3, 4) - 127.0))
MICRO = [aclnn.Tensor.from_buffer(each, E8M0, each.shape) for each in (BY_ROW, BY_COLUMN)]


def exact_sums(*given, **options):
    return Case(*given, dtypes=E4M3, out="FLOAT", **options)


def refused(*given, match, status=161002, chip="Ascend950PR", out=None, dtype=E4M3, **options):
    return Refused(*arguments(*given, **options), match=match, status=status, chip=chip, dtype=dtype, out=out)


PLAIN = T(3, 8), T(8, 5), floats(3), floats(5)
BLOCKS = T(3, 128), T(128, 128), floats(3, 1), floats(1, 1)
table(
    "QuantMatmulV5",
    product,
    accepted("", on_950=" ".join(FP8)),
    [
        Case(*arguments(*PLAIN, floats(5)), gives="BF16"),
        exact_sums(*arguments(T(2, 8, 3), T(5, 8), floats(1), floats(1), floats(2, 1, 5), (True, True))),
        exact_sums(
            *arguments(
                T(3, 200), T(130, 200), floats(3, 2), floats(2, 2), None, (False, True), 1 << 32 | 128 << 16 | 128
            ),
            reference=lambda a, b, s, t, *_: spread(a, s, 1, 128) @ spread(b, t, 128, 128).T,
            dense=True,
        ),
        exact_sums(
            *arguments(T(128, 256), T(256, 128), floats(1, 2), floats(2, 1)),
            reference=lambda a, b, s, t, *_: spread(a, s, 128, 128) @ spread(b, t, 128, 128),
            dense=True,
        ),
        exact_sums(
            *arguments(T(3, 100), T(100, 3), *MICRO, groups=32),
            reference=lambda a, b, *_: spread(a, POWERS, 1, 32) @ spread(b.T, POWERS, 1, 32).T,
            dense=True,
        ),
    ],
    [
        refused(T(3, 8), T(8, 5, format="FRACTAL_NZ"), *PLAIN[2:], match="must have a plain one"),
        refused(T(3, 8), T(8, 5, dtype="FLOAT4_E2M1"), *PLAIN[2:], status=UNSUPPORTED, match="a 4-bit x2"),
        refused(*PLAIN, y_scale=floats(1), status=NULL, match="yScale must be null or empty"),
        refused(T(8), *PLAIN[1:], match="x1 has shape"),
        refused(*PLAIN, chip=A910, status=361001, match="does not have this operator"),
        refused(T(3, 8, dtype="HIFLOAT8"), *PLAIN[1:], match="must match x1"),
        refused(*PLAIN, out=[T(3, 5, dtype="INT8")], match="out is DT_INT8"),
        refused(*PLAIN[:2], None, floats(5), match="x2Scale is DT_FLOAT"),
        refused(*PLAIN[:2], None, T(5, dtype="UINT64"), status=UNSUPPORTED, match="a null x1Scale"),
        refused(*PLAIN, T(5, dtype="BF16"), match="bias is DT_BFLOAT16"),
        refused(*PLAIN, offset=floats(5), match="x2Offset must be null"),
        refused(*BLOCKS, floats(128), match="bias must be null"),
        refused(T(3, 7), *PLAIN[1:], out=[floats(3, 5)], match="which do not match"),
        refused(*PLAIN, floats(1, 5), match="bias has shape"),
        refused(*PLAIN, out=[floats(5, 3)], match="out has shape"),
        refused(T(3, 8, format="NC"), *PLAIN[1:], match="must have ND"),
        refused(T(3, 0), T(0, 5), *PLAIN[2:], match="neither may be empty"),
        refused(*PLAIN, groups=32, match="must be 0 for scales that are vectors"),
        refused(*PLAIN[:3], floats(4), match=r"must have shape \[5\]"),
        refused(T(3, 100), T(100, 3), *MICRO, match=r"group sizes \[1, 1, 25\]"),
        refused(*BLOCKS[:3], floats(1, 1, 1), match="must have 2 axes"),
        refused(*BLOCKS[:3], floats(2, 1), match="does not match its operand's groups"),
        refused(T(3, 64), T(64, 3), meta(E8M0, (3, 1, 3)), MICRO[1], match=r"must have shape \[3, 1, 2\]"),
    ],
)
