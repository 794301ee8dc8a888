"""Comparisons, and the logical and bitwise operators."""

import operator

import ml_dtypes
import numpy as np
import torch
from harness import NULL, STEP_FAILED
from oracle import A2, A910, A950, B310, P310
from tables import Refused, T, accepted, table

from cases.arithmetic import ANY, COMPLEX, NUMBERS, SPECIAL_PAIRS, gives, in_place, on

WIDE = "UINT16 UINT32 UINT64"
ORDERED = accepted(f"{NUMBERS} BOOL {WIDE}", "BF16")
EQUATABLE = f"{NUMBERS} BOOL {COMPLEX}"


def without(dtypes, names, *, also_on_950=False):
    return {chip: each - set(names.split()) if also_on_950 or chip != A950 else each for chip, each in dtypes.items()}


EXTRA = {
    "EqTensor": [
        on("COMPLEX64", T(values=[1 + 1j, 1 + 2j, 2 + 1j]), T(values=[1 + 1j])),
        on("INT32", T(300, 301), T(301), out="INT32"),
        on("FLOAT16", T(values=[0.1]), T(values=0.1, dtype="FLOAT"), chips=[A950], reference=gives(True)),
        on("FLOAT16", T(values=[0.1]), T(values=0.1, dtype="FLOAT"), chips=[A2], reference=gives(False)),
        on("FLOAT", T(values=[1, 2]), T(values=[1], dtype="BF16"), chips=[B310, P310]),
        on("UINT16", T(values=[1, 2]), T(values=[1], dtype="COMPLEX64"), chips=[A2]),
    ],
    "EqScalar": [on("FLOAT16", T(values=[0.1]), 0.1, reference=gives(True))],
    "LtTensor": [on("UINT64", T(values=np.uint64([1, 2**63])), T(values=[2]), reference=gives(True, False))],
    "LtScalar": [
        on("FLOAT", T(19), ml_dtypes.bfloat16(1), chips=[P310], reference=lambda x, y: x < 1),
        on("BOOL", T(19), True, reference=lambda x, y: ~x),
        on("UINT8", T(values=[200]), 300, chips=[A2], reference=gives(True)),
        on("UINT8", T(values=[200]), 300, chips=[A950], reference=gives(False)),
    ],
    "LeScalar": [on("INT32", T(19), 0.5), on("BOOL", T(19), False, reference=lambda x, y: ~x)],
    "GtScalar": [on("FLOAT", T(19), np.float32(0), out="FLOAT")],
    "GtTensor": [on("FLOAT", T(19), T(19, dtype="BF16"), chips=[B310, P310])],
    "GeTensor": [on("FLOAT", T(19), T(19, dtype="BF16"), chips=[A910])],
    "GeScalar": [
        on("BF16", T(19), 0.1, chips=[P310]),
        on("FLOAT", T(19), ml_dtypes.float8_e5m2(1), chips=[A950], reference=lambda x, y: x >= 1),
        on("FLOAT16", T(values=[0.1]), 0.1, chips=[A2]),
        on("FLOAT16", T(values=[0.1]), 0.1, chips=[A950], reference=gives(True)),
        on("FLOAT", T(values=[0.7]), 0.7, reference=gives(True)),
    ],
}
REFUSALS = {
    "EqTensor": [
        Refused(T(2), T(2), out=[T(2, dtype="UINT16")], chip=A2, match="out is DT_UINT16"),
        Refused(T(2), T(2, dtype="BF16"), chip=A910, match="other is DT_BFLOAT16"),
        Refused(T(2), T(2), dtype="BF16", chip=P310, match="common dtype is DT_BFLOAT16"),
        Refused(T(2, dtype="UINT16"), T(2), dtype="COMPLEX64", match="self is DT_UINT16"),
    ],
    "EqScalar": [Refused(T(2), 1, dtype="UINT32", chip=A910, match="no common dtype")],
    "NeScalar": [Refused(T(2), np.uint64(1), dtype="BOOL", match="no common dtype")],
    "GtTensor": [Refused(T(2, dtype="BF16"), T(2), chip=A910, match="self is DT_BFLOAT16")],
    "GeTensor": [
        Refused(T(2, dtype="UINT16"), T(dtype="FLOAT"), match="no common dtype"),
        Refused(T(2, dtype="COMPLEX64"), T(2, dtype="HIFLOAT8"), match="cannot be cast to DT_FLOAT"),
    ],
    "GeScalar": [Refused(T(2), 1, dtype="COMPLEX64", match="self is DT_COMPLEX64")],
    "LtScalar": [
        Refused(T(2), None, out=[T(2)], chip=A2, status=STEP_FAILED, match="other is null"),
        Refused(T(2), None, out=[T(2)], status=NULL, match="other is null"),
        Refused(T(2), 1, out=[None], chip=A2, status=NULL, match="out is null"),
    ],
    "LtTensor": [Refused(T(2), T(2, dtype="UINT32"), match="no common dtype")],
    "GtScalar": [Refused(T(2), 1j, match="other is DT_COMPLEX128")],
}

for short, dtypes in {
    "Eq": accepted(
        EQUATABLE, "BF16", "UINT64", on_310b="UINT32 UINT64", on_310p="UINT32 UINT64", on_910="UINT32 UINT64"
    ),
    "Ne": accepted(EQUATABLE, "BF16", "UINT64"),
    "Lt": ORDERED,
    "Le": accepted(f"{NUMBERS} BOOL UINT16", "BF16", "UINT64"),
    "Gt": ORDERED,
    "Ge": ORDERED,
}.items():
    reference = getattr(operator, short.lower())
    swept = "" if short in ("Eq", "Lt") else "FLOAT16 INT8 UINT8 BOOL"
    # Before the 950, the wide unsigned dtypes have nothing in common with an INT64 scalar.
    for_scalars = (
        accepted(EQUATABLE, "BF16", "UINT64", on_310b="BF16", on_310p="BF16")
        if short == "Eq"
        else without(dtypes, WIDE)
    )
    for name, takes, cases in (
        (f"{short}Tensor", dtypes, [on(swept, T(3, 37), T(37)), on("FLOAT", *SPECIAL_PAIRS)]),
        (f"{short}Scalar", for_scalars, [on("FLOAT INT32", T(values=[-2, 0, 1, 2, 3] * 5), 1)]),
    ):
        in_place(table(name, reference, takes, cases + EXTRA.get(name, []), REFUSALS.get(name, ())))
    if short == "Le":
        table("LessScalar", reference, for_scalars, cases + EXTRA[name])

TRUTHS = T(values=[[0, 0, 2, -1, 0]] * 3), T(values=[0, 4, 0, 1, 0])
for word, dtypes in (("And", accepted(f"{EQUATABLE} BF16")), ("Or", ANY), ("Xor", ANY)):
    cases = [on("" if word == "And" else "FLOAT BOOL COMPLEX64", *TRUTHS), on("FLOAT", *SPECIAL_PAIRS)]
    refusals = [Refused(T(*[1] * 8), T(1), dtype="COMPLEX64", match="at most 7")] if word == "Xor" else []
    logical = table(f"Logical{word}", getattr(torch, f"logical_{word.lower()}"), dtypes, cases, refusals)
    if word != "Xor":
        in_place(logical)

INTEGRAL = "BOOL INT8 INT16 INT32 INT64 UINT8"
BITS = T(3, 37, low=-100, high=100)
for word, for_tensors, for_scalars in (
    ("And", accepted(f"{INTEGRAL} UINT16"), accepted(INTEGRAL, on_950="UINT16")),
    ("Or", accepted(f"{INTEGRAL} {WIDE}"), accepted(INTEGRAL, on_950=WIDE)),
    ("Xor", accepted(INTEGRAL, on_950=WIDE), accepted(INTEGRAL, on_950=WIDE)),
):
    reference = getattr(torch, f"bitwise_{word.lower()}")
    cases = [on("" if word == "Xor" else "BOOL INT32", BITS, T(37, high=100))]
    refusals = [Refused(T(2), T(2), dtype="INT32", out=[T(2, dtype="BOOL")], match="cannot be cast")]
    in_place(table(f"Bitwise{word}Tensor", reference, for_tensors, cases, refusals))
    with_scalar = table(f"Bitwise{word}Scalar", reference, for_scalars, [on("INT32 UINT8 BOOL", BITS, 21)])
    in_place(with_scalar, without(for_scalars, "BOOL", also_on_950=True))
