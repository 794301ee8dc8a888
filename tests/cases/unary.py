"""The exact and the elementary unary operators."""

from math import inf, nan

import torch
from harness import meta
from oracle import A2, A910, A950, B310, BEFORE_A2, P310, PART
from tables import Case, Refused, T, accepted, in_place_table, refuses, table

FLOATS = "FLOAT FLOAT16"
REALS = f"{FLOATS} DOUBLE"
INEXACT = f"{REALS} COMPLEX64 COMPLEX128"
INTEGERS = "INT8 INT16 INT32 INT64 UINT8"
INTEGRAL = f"{INTEGERS} BOOL"
WIDE_UNSIGNED = "UINT16 UINT32 UINT64"

# As long as the first case, so that both run one kernel.
SPECIAL = T(values=[0, -0.0, inf, -inf, nan, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, -3, *(i / 4 - 3 for i in range(23))])
VECTOR = T(37)
EIGHT_AXES, NINE_AXES = T(*[1] * 7, 2), T(*[1] * 8, 2)
NO_KERNEL, AI_CPU_FAULT = 561103, 507018


def unary_table(
    name, reference, dtypes, *attributes, promoted="", cases=(), refusals=(), in_place=True, any_rank=False, **options
):
    """The cases that every unary operator has. `options` are those of `accepted` and `table`."""
    chips = {"from_a2": options.pop("from_a2", "BF16"), "on_950": options.pop("on_950", "")}
    first, rounds = options.pop("first", VECTOR), options.pop("rounds", None)
    common = [Case(first, *attributes)]
    swept = dtypes.split()[0]
    if swept == "FLOAT":
        common.append(Case(SPECIAL, *attributes, dtypes=swept))
        common.append(Case(SPECIAL, *attributes, dtypes="FLOAT16", chips=BEFORE_A2, rounds=rounds))
    common.append(Case(T(2, 0, 3), *attributes, dtypes=swept))
    common.append(Case(NINE_AXES if any_rank else EIGHT_AXES, *attributes, dtypes=swept, dense=True))
    misshapen = T(3, 2, dtype="BOOL" if name == "IsFinite" else None)
    refusals = [*refusals, Refused(T(2, 3), *attributes, dtype=swept, out=[misshapen], match="must have shape")]
    if not any_rank:
        refusals.append(Refused(NINE_AXES, *attributes, dtype=swept, match="9 axes"))
    base = table(name, reference, accepted(f"{dtypes} {promoted}", **chips), [*common, *cases], refusals, **options)
    if in_place:
        in_place_table(base, dtypes=accepted(dtypes, **chips), cases=[Case(first, *attributes, dtypes=swept)])


def on_inexact(function):
    return lambda x: function(x if x.is_complex() else x.double())


def on_floats(function):
    return lambda x: function(x) if x.is_floating_point() else x


def refused_output(out, match, *attributes, x=VECTOR, format="ND", **options):
    return Refused(x, *attributes, out=[T(*x.shape, dtype=out, format=format)], match=match, **options)


def lacks_bf16(status, *chips):
    return [Refused(VECTOR, dtype="BF16", chip=chip, match="no .* kernel for DT_BF", status=status) for chip in chips]


OTHER_DTYPE = refused_output("FLOAT16", "must match")
UNCASTABLE = refused_output("INT32", "cannot be cast")
UNLISTED = refused_output("INT32", "out is DT_INT32")
OTHER_FORMAT = refused_output("FLOAT", "has format NHWC", x=T(1, 2, 3, 4, format="NCHW"), format="NHWC")
BLOCKED = Refused(T(1, 1, 16, 16, format="FRACTAL_NZ"), match="plain")
COMPLEX_TO_REAL = refused_output("FLOAT", "cannot be cast", dtype="COMPLEX64")

unary_table(
    "Abs",
    lambda x: x if x.dtype is torch.bool else x.abs(),
    f"{REALS} {INTEGRAL}",
    from_a2="BF16 COMPLEX64",
    on_950="COMPLEX32",
    cases=[
        Case(T(values=[-128, 127, -1]), dtypes="INT8"),
        Case(T(values=[3 + 4j]), dtypes="COMPLEX64", chips=[A2]),
    ],
    refusals=[OTHER_DTYPE, OTHER_FORMAT, BLOCKED, refused_output("COMPLEX64", "the result", dtype="COMPLEX64")],
    gives=lambda swept: PART.get(swept, swept),
    rounds=False,
    in_place=False,
)
unary_table(
    "Neg",
    torch.neg,
    f"{INEXACT} INT8 INT32 INT64",
    cases=[Case(VECTOR, dtypes="INT32", out="FLOAT16")],
    refusals=[UNCASTABLE],
    exact=True,
)
unary_table(
    "Sign",
    torch.sgn,
    f"{INEXACT} INT32 INT64 BOOL",
    cases=[Case(T(0), dtypes="INT8", chips=[P310])],
    refusals=[
        OTHER_DTYPE,
        refused_output("FLOAT", "result is DT_FLOAT, but", dtype="BF16", status=NO_KERNEL),
        refused_output("INT16", "result is DT_INT16, but", dtype="INT8", chip=P310, status=NO_KERNEL),
        Refused(VECTOR, dtype="BF16", chip=A910, match="self is DT_BFLOAT16"),
        *(Refused(VECTOR, dtype="INT8", chip=chip, match="AI CPU", status=207000) for chip in (B310, P310)),
        *lacks_bf16(NO_KERNEL, B310, P310),
    ],
    in_place=False,
    any_rank=True,
)
_BF16_ON_THE_AI_CPU = [*lacks_bf16(AI_CPU_FAULT, B310, P310), Refused(VECTOR, dtype="BF16", chip=A910, match="takes")]
for name, function, dtypes, on_950, refusals in [
    ("Floor", on_floats(torch.floor), f"{REALS} {INTEGERS} {WIDE_UNSIGNED}", "", [BLOCKED]),
    ("Ceil", torch.ceil, REALS, "", []),
    ("Round", on_floats(torch.round), f"{REALS} INT32 INT64", "", [BLOCKED, *_BF16_ON_THE_AI_CPU]),
    ("Trunc", on_floats(torch.trunc), FLOATS, "INT8 UINT8 INT32", []),
    ("Frac", lambda x: x.frac() if x.is_floating_point() else x * 0, f"{FLOATS} {INTEGERS}", "", []),
]:
    refusals = [OTHER_DTYPE, *refusals]
    unary_table(name, function, dtypes, on_950=on_950, refusals=refusals, exact=True, rounds=name == "Frac")
unary_table("IsFinite", torch.isfinite, f"{REALS} {INTEGRAL}", refusals=[OTHER_DTYPE], in_place=False)
unary_table(
    "LogicalNot",
    torch.logical_not,
    f"{REALS} BF16 {INTEGRAL}",
    cases=[Case(VECTOR, dtypes="INT32", out="FLOAT16"), Case(VECTOR, dtypes="BOOL", out="BF16", chips=[A910])],
    refusals=[
        refused_output("COMPLEX64", "out is DT_COMPLEX64"),
        Refused(meta("BOOL", [2] * 9, [1] * 9), match="9 axes"),
    ],
    any_rank=True,
)
unary_table(
    "BitwiseNot",
    torch.bitwise_not,
    INTEGRAL,
    from_a2="",
    on_950=WIDE_UNSIGNED,
    refusals=[Refused(T(1, 1, 16, 16, format="FRACTAL_NZ"), dtype="INT8", match="plain")],
    in_place=False,
)

unary_table(
    "Exp",
    on_inexact(torch.exp),
    INEXACT,
    promoted="INT64 BOOL",
    cases=[
        Case(T(), dtypes="FLOAT"),
        Case(T(values=[11, 11.1, 20]), dtypes="FLOAT16", chips=BEFORE_A2),
        Case(T(3, 5, 2, 7), dtypes="FLOAT16"),
        Case(T(259, 257), dtypes="FLOAT"),
        Case(VECTOR, dtypes="FLOAT16", out="DOUBLE", precision="FLOAT16"),
        Case(VECTOR, dtypes="FLOAT", out="COMPLEX64"),
    ],
    refusals=[UNCASTABLE, COMPLEX_TO_REAL, refused_output("STRING", "no kernel that casts", status=561103)],
)
for name, function, dtypes in [("Expm1", torch.expm1, FLOATS), ("Erf", torch.erf, REALS), ("Erfc", torch.erfc, REALS)]:
    unary_table(name, on_inexact(function), dtypes, promoted="INT64 BOOL", refusals=[UNCASTABLE])

_WIDER_RESULT = Case(VECTOR, dtypes="INT64", out="DOUBLE")
BF16_RESULT = Case(VECTOR, dtypes="FLOAT", out="BF16", chips=BEFORE_A2)  # by a Cast on the AI CPU
_NO_BF16_RESULT = refused_output("BF16", "out is DT_BFLOAT16", chip=P310)
INTEGERS_AS_BF16 = refused_output("BF16", "no .* kernel for DT_BF", dtype="INT8", chip=P310, status=NO_KERNEL)
_EXTRA_CASES = {
    "Sqrt": [_WIDER_RESULT],
    "Rsqrt": [_WIDER_RESULT, BF16_RESULT],
    "Exp2": [Case(VECTOR, dtypes="BF16", out="FLOAT", chips=[A2])],  # which no BF16 rounds
    "Log1p": [_WIDER_RESULT],
    "Sin": [BF16_RESULT],
    "Asin": [Case(T(37, low=-1, high=1), dtypes="BF16", out="FLOAT", chips=[A2])],
    "Acos": [BF16_RESULT],
    "Atan": [BF16_RESULT],
    "Sinh": [_WIDER_RESULT],
    "Cosh": [
        BF16_RESULT,
        Case(T(1, 1, 16, 16, format="FRACTAL_NZ"), dtypes="FLOAT", chips=[A2]),
        Case(T(1, 1, 16, 16, format="FRACTAL_NZ_C0_16"), dtypes="FLOAT", chips=[A950]),
    ],
}
_LOG10 = [OTHER_DTYPE, refused_output("DOUBLE", "must match the result", dtype="INT64")]
for name, dtypes, refusals in [
    ("Reciprocal", INEXACT, [UNLISTED, OTHER_FORMAT, _NO_BF16_RESULT]),
    ("Sqrt", INEXACT, [UNCASTABLE, *_BF16_ON_THE_AI_CPU]),
    ("Rsqrt", INEXACT, [UNLISTED, INTEGERS_AS_BF16]),
    ("Exp2", REALS, [UNCASTABLE]),
    ("Log", INEXACT, [_NO_BF16_RESULT, UNLISTED, COMPLEX_TO_REAL]),
    ("Log2", INEXACT, [_NO_BF16_RESULT, UNLISTED, COMPLEX_TO_REAL]),
    ("Log10", INEXACT, [*_LOG10, *lacks_bf16(NO_KERNEL, *BEFORE_A2)]),
    ("Log1p", REALS, [_NO_BF16_RESULT, UNLISTED]),
    ("Sin", INEXACT, [UNLISTED]),
    ("Cos", INEXACT, [_NO_BF16_RESULT, UNLISTED]),
    ("Tan", INEXACT, [UNCASTABLE]),
    ("Asin", REALS, [_NO_BF16_RESULT, UNLISTED]),
    ("Acos", REALS, [UNLISTED]),
    ("Atan", REALS, [UNLISTED]),
    ("Sinh", INEXACT, [_NO_BF16_RESULT, UNLISTED]),
    ("Cosh", INEXACT, [UNLISTED, BLOCKED]),
    ("Tanh", FLOATS, [_NO_BF16_RESULT, UNLISTED, OTHER_FORMAT, BLOCKED]),
]:
    function = on_inexact(getattr(torch, name.lower()))
    first = T(37, low=-1.25, high=1.25) if name in ("Asin", "Acos") else VECTOR
    cases = _EXTRA_CASES.get(name, ())
    unary_table(name, function, dtypes, promoted=INTEGRAL, first=first, cases=cases, refusals=refusals)
for name in ("InplaceSqrt", "InplaceLog10"):
    refuses(name, [Refused(VECTOR, dtype="BF16", chip=P310, match="takes")])
