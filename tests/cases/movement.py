"""Operators that join, reorder, repeat, pad or mask elements."""

import math

import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A950
from tables import Case, Refused, T, accepted, in_place_table, refuses, table
from torch.nn.functional import pad

from cases.creation import BASIC, COMPLEX, EXTREMES, FP8, NINE_AXES, WIDE_UNSIGNED, each_dtype, on_old_chips

_FEW = accepted("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 BOOL", "BF16")
_FP4 = "FLOAT4_E2M1 FLOAT4_E1M2"
_BLOCKED = T(2, 3, format="FRACTAL_NZ")
_NCL = T(1, 2, 3, format="NCL")
_HUGE = 2**63 - 1
_MIXED = [T(2, 5, dtype="INT8"), T(2, 5, dtype="FLOAT16")]

_JOINED = accepted(f"{BASIC} DOUBLE COMPLEX64", "BF16", f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0 {_FP4}", on_310b="BF16")
table(
    "Cat",
    torch.cat,
    _JOINED,
    [
        *each_dtype(_JOINED, [T(3, 18), T(3, 20)], 1),
        *on_old_chips([EXTREMES, EXTREMES], 1),
        ([T(2, 3, 4), T(2, 0, 4), T(0), T(2, 1, 4)], -2),
        ([T(5)], 0),
        ([T(0, 3), T(0, 2)], 1),
        ([T(0), T(0)], 0),
        Case([T(2, 3)] * 40, 0, dtypes="FLOAT"),
        Case([T(200, 257), T(100, 257)], 0, dtypes="FLOAT"),
        Case(_MIXED, 0, dtypes="FLOAT16"),
        Case(_MIXED, 1, dtypes="FLOAT16", out="FLOAT"),
    ],
    [
        Refused([T(2, 3), T(3, 3)], 1, match="only on axis 1"),
        Refused([T(2, 3), T(3)], 0, match=r"tensors\[1\] has shape"),
        Refused([T(2, 3)], 2, match="dim is 2"),
        Refused([T(), T()], 0, match="no axes"),
        Refused([T(2), T(2)], 0, out=[T(5)], match=r"must have shape \[4\]"),
        Refused([T(2)], 0, out=[T(5)], status=STEP_FAILED, match=r"must have shape \[2\]"),
        Refused([T(2), T(2)], 0, out=[T(4, dtype="INT32")], match="cannot be cast"),
        Refused([T(2, dtype="DOUBLE"), T(2, dtype="COMPLEX64")], 0, out=[T(4)], match="COMPLEX128"),
        Refused([T(1, 2, 3), T(1, 2, 3, format="NCL")], 0, match="format NCL"),
        Refused([T(2, 2), T(2, 3)], 1, dtype="FLOAT4_E2M1", status=STEP_FAILED, match="whole bytes"),
        Refused([T(2), T(2, dtype="UINT16")], 0, match="no common dtype"),
        Refused([_BLOCKED], 0, match="FRACTAL_NZ"),
        Refused([NINE_AXES], 0, match="9 axes"),
    ],
    exact=True,
)

_STACKED = accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", "BF16")
table(
    "Stack",
    torch.stack,
    _STACKED,
    [
        *each_dtype(_STACKED, [T(3, 17), T(3, 17)], 1),
        ([T(5), T(5), T(5)], -1),
        ([T(), T()], 0),
        ([T(2, 3)], 0),
        ([T(0), T(0)], 0),
        Case(_MIXED, 0, dtypes="FLOAT16"),
    ],
    [
        Refused([T(2), T(2, dtype="UINT16")], 0, match="no common dtype"),
        Refused([T(2)], 0, out=[T(1, 2, dtype="INT32")], match="cannot be cast"),
        Refused([NINE_AXES], 0, match="9 axes"),
        Refused([T(2)], 0, out=[T(2, 1)], match="out has shape"),
        Refused([], 0, match="at least one"),
        Refused([T(2), T(3)], 0, match="must have shape"),
        Refused([T(2)], 2, match="dim is 2"),
    ],
    exact=True,
)

_PERMUTED = accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX} {FP8}", "BF16")
table(
    "Permute",
    torch.permute,
    _PERMUTED,
    [*each_dtype(_PERMUTED, T(3, 5, 17), [1, 0, 2]), (T(2, 33, 19), [0, -1, 1]), (T(), []), (T(0, 3), [1, 0])],
    [
        Refused(T(2, 3), [1, 0], out=[T(6)], match="2 axes"),
        Refused(NINE_AXES, list(range(9)), match="9 axes"),
        Refused(T(2, 3), [0], match="each of the 2 axes"),
        Refused(T(2, 3), [1, -1], match="no axis twice"),
        Refused(T(2, 3), [0, 2], match=r"dims\[1\] is 2"),
        Refused(T(2, 3), [1, 0], out=[T(2, 3)], match="must have shape"),
        Refused(T(0, 3), [1, 0], out=[T(2, 3)], status=STEP_FAILED, match="must be empty"),
    ],
    exact=True,
)

table(
    "Slice",
    lambda x, dim, start, end, step: x.movedim(dim, 0)[start:end][:: min(step, 99)].movedim(0, dim),
    _FEW,
    [(T(3, 40), -1, 2, 39, 1), (T(9, 4), 0, -7, 99, 3), (T(9), 0, -99, -1, _HUGE - 7), (T(9, 2), 0, 5, 2, 1)],
    [
        Refused(T(4), 1, 0, 4, 1, match="dim is 1"),
        Refused(NINE_AXES, 0, 0, 1, 1, match="9 axes"),
        Refused(T(4), 0, 0, 4, 0, match="step is 0"),
        Refused(T(9), 0, 0, 8, _HUGE - 6, match="overflows"),
        Refused(T(), 0, 0, 1, 1, match="no axes"),
        Refused(T(4), 0, 0, 2, 1, out=[T(3)], match="must have shape"),
    ],
    exact=True,
)

table(
    "Flip",
    torch.flip,
    accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16", WIDE_UNSIGNED),
    [(T(3, 37), [0]), (T(2, 3, 19), [-1, 0]), (T(4), []), (T(), [0]), (T(0, 2), [1])],
    [
        Refused(T(2), [0], out=[T(3)], match="out has shape"),
        Refused(T(2, 3), [0, -2], match="no axis twice"),
        Refused(NINE_AXES, [0], match="9 axes"),
    ],
    exact=True,
)

_ROLLED = accepted("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 UINT32 BOOL", "BF16 INT16", "COMPLEX64")
table(
    "Roll",
    torch.roll,
    _ROLLED,
    [
        *each_dtype(_ROLLED, T(3, 37), [5], [1]),
        (T(4, 5, 6), [-1, 13, 2], [0, -1, 2]),
        (T(4, 5), [7], []),
        (T(2, 9, 2), [1], [2]),
        (T(4), [8], [0]),
        (T(), [1], []),
        (T(0, 2), [1], [0]),
    ],
    [
        Refused(T(2), [1], [0], out=[T(3)], match="out has shape"),
        Refused(NINE_AXES, [1], [], match="9 axes"),
        Refused(T(2, 3), [1], [0, 1], match="shifts has 1 entries"),
        Refused(T(2, 3), [1, 1], [], match="shifts has 2 entries"),
        Refused(T(2, 3), [1], [2], match=r"dims\[0\] is 2"),
        Refused(T(), [1], [0], match="must be empty"),
    ],
    exact=True,
)

_REPEATS = [(T(2, 1), [2, 1, 5]), (T(), [3]), (T(3), [0]), (T(*[2] * 8), [2] * 8)]
table(
    "Repeat",
    lambda x, repeats: x.repeat(repeats),
    accepted(f"{BASIC} DOUBLE BF16 UINT32 UINT64 {COMPLEX}", "UINT16", FP8, on_310p="UINT16"),
    [
        (T(), []),
        Case(T(3, 17), [2, 2], dtypes=f"{BASIC} BF16 {COMPLEX}", chips=[A950]),
        *(Case(*case, dtypes="FLOAT INT16") for case in _REPEATS),
    ],
    [
        Refused(T(), [], out=[T(2)], status=STEP_FAILED, match="out has shape"),
        Refused(T(2, 3), [2], match="repeats has 1 entries"),
        Refused(T(2), [1] * 9, match="at most 8"),
        Refused(T(2), [-1], match="negative"),
        Refused(T(2), [2], out=[T(2, 2)], match="must have shape"),
    ],
    exact=True,
)

_INTERLEAVED = accepted(BASIC, "BF16", WIDE_UNSIGNED)
table(
    "RepeatInterleaveInt",
    lambda x, repeats, size: x.repeat_interleave(repeats),
    _INTERLEAVED,
    [(T(3, 2), 17, 102), (T(), 3, 3), (T(2, 2), 1, 0), (T(2), 0, 0)],
    [
        Refused(NINE_AXES, 2, 2, match="9 axes"),
        Refused(T(2), 2, 4, out=[T(2, 2)], match="out has shape"),
        Refused(T(2), -1, 2, match="repeats is -1"),
        Refused(T(2), 2, 5, out=[T(5)], status=UNSUPPORTED, match="outputSize is 5"),
    ],
    exact=True,
)

table(
    "RepeatInterleaveIntWithDim",
    lambda x, repeats, dim, size: x.repeat_interleave(repeats, dim),
    _INTERLEAVED,
    [(T(3, 17), 2, 0, 6), (T(1, 5, 1, 19), 2, -1, 38), (T(2, 2), 1, 1, 2), (T(2), 0, 0, 0), (T(0, 2), 2, 1, 4)],
    [
        Refused(T(), 2, 0, 2, match="no axes"),
        Refused(T(2), 2, 1, 4, match="dim is 1"),
        Refused(T(2), 2, 0, 3, out=[T(3)], status=UNSUPPORTED, match="outputSize is 3"),
        Refused(T(2), 1, 0, 2, out=[T(3)], status=STEP_FAILED, match="must have shape"),
    ],
    exact=True,
)

table(
    "Expand",
    lambda x, size: x.expand(size),
    _FEW,
    [(T(1, 17), [2, 3, 17]), (T(3, 1), [3, 19]), (T(), []), (T(1), [0])],
    [
        Refused(T(1), [1] * 9, match="9 axes"),
        Refused(T(2), [3], match="broadcasts to"),
        Refused(T(2), [2, -1], match=r"size is \[2, -1\]"),
    ],
    exact=True,
)

_PADDED = accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", "BF16", f"{FP8} FLOAT8_E8M0 {_FP4}")
table(
    "ConstantPadNd",
    lambda x, amounts, value: pad(x, amounts, value=value),
    _PADDED,
    [
        *each_dtype(_PADDED, T(3, 18), [2, 4, 1, 0], 1),
        (T(3, 17), [2, 3, 1, 0], 0),
        *on_old_chips(EXTREMES, [1, 0], -math.inf),
        (T(2, 4, 9), [-2, 3, 1, -1], 3),
        Case(T(5), [-1, -2], 1, dtypes="FLOAT BOOL"),
        Case(T(2, 0), [1, 2], 2, dtypes="FLOAT BOOL"),
        Case(T(3), [-3, 2], 1, dtypes="FLOAT INT8"),
        (T(0, 2), [1, 1], 0),
        (T(), [], 1),
        Case(T(2, 2, 2, 2), [1] * 8, -math.inf, dtypes="FLOAT16"),
    ],
    [
        Refused(T(3), [1], 0, match="pad has 1 entries"),
        Refused(T(3), [1] * 4, 0, match="pad has 4 entries"),
        Refused(T(3), [-4, 2], 0, match="crops axis 0"),
        Refused(T(2, 3), [1, 1, -1, -1], 0, match="no positive entry"),
        Refused(T(3), [-1, 0], 0, dtype="HIFLOAT8", match="no negative entry"),
        Refused(T(3), [1, 0], 3, dtype="FLOAT8_E8M0", status=UNSUPPORTED, match="power of two"),
        *(
            Refused(T(size), amounts, 0, dtype="FLOAT4_E2M1", status=STEP_FAILED, match="whole bytes")
            for size, amounts in ((3, [2, 2]), (2, [1, 2]), (2, [2, 1]))
        ),
        Refused(_NCL, [0, 0], 0, out=[T(1, 2, 3)], match="format ND"),
        Refused(NINE_AXES, [], 0, match="9 axes"),
        Refused(T(0), [1, 0], 0, dtype="UINT16", status=STEP_FAILED, match="no Fill kernel"),
        Refused(T(3), [2**31, 0], 0, dtype="INT8", status=STEP_FAILED, match="must be below"),
        Refused(T(3), [1, 0], 0, out=[T(3)], match="out has shape"),
    ],
    exact=True,
)


def _reflected(x, padding):
    """By indices, since PyTorch reflects only some dtypes."""
    return x.flatten()[pad(torch.arange(x.numel()).reshape(x.shape), padding, mode="reflect")]


_REFLECTED = accepted(f"{BASIC} DOUBLE", f"BF16 {COMPLEX}", f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0")
table(
    "ReflectionPad1d",
    _reflected,
    _REFLECTED,
    [
        *each_dtype(_REFLECTED, T(2, 3, 17), [1, 1]),
        (T(2, 19), [18, 18]),
        (T(2, 1), [0, 0]),
        (T(0, 2, 3), [1, 2]),
        *((T(2, 5), amounts) for amounts in ([-2, 4], [3, -5], [-1, -2], [-6, 3])),
    ],
    [
        Refused(T(4), [1, 1], match="2 or 3 axes"),
        Refused(T(2, 4), [4, 1], match="less than the size of its axis, 4"),
        Refused(T(2, 4), [1] * 4, match="must have 2"),
        Refused(T(0, 4), [1, 1], match="only a batch"),
        Refused(T(1, 2, 4), [-2, -3], match="by more than its size"),
        Refused(T(2, 4), [-2, -2], match="only a batch"),
        Refused(_NCL, [0, 0], out=[T(1, 2, 3)], match="format ND"),
        *(Refused(T(2, 4), [1, 1], out=[T(*shape)], match="out has shape") for shape in ((2, 5), (3, 6), (1, 2, 6))),
        *(Refused(T(0, 2, 4), [1, 1], out=[T(*shape)], match="out has shape") for shape in ((0, 2, 5), (0, 6))),
    ],
    exact=True,
)

table(
    "ReflectionPad2d",
    _reflected,
    _REFLECTED,
    [
        *each_dtype(_REFLECTED, T(2, 3, 17), [1, 1, 2, 1]),
        (T(2, 2, 4, 5), [4, 0, 0, 3]),
        (T(0, 1, 2, 2), [1] * 4),
        (T(2, 4, 5), [-1, 2, 3, -2]),
    ],
    [Refused(T(2, 4), [1] * 4, match="3 or 4 axes"), Refused(T(1, 2, 4), [1, 1, 2, 0], match="size of its axis, 2")],
    exact=True,
)

_TRIANGULAR = accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", "BF16", "COMPLEX32 COMPLEX64")
for _name, _reference in (("Tril", torch.tril), ("Triu", torch.triu)):
    _base = table(
        _name,
        lambda x, diagonal, keep=_reference: keep(x, max(-99, min(diagonal, 99))),
        _TRIANGULAR,
        [
            *each_dtype(_TRIANGULAR, T(2, 5, 19, dense=True), 1),
            (T(7, 3), -2),
            Case(T(values=[[math.nan, math.inf]] * 2), 0, dtypes="FLOAT"),
            *(Case(T(3, 3), diagonal, dtypes="FLOAT", chips=[A950]) for diagonal in (_HUGE, -_HUGE - 1)),
            (T(0, 3), 0),
            *on_old_chips(EXTREMES, 0),
        ],
        [
            Refused(_NCL, 0, out=[T(1, 2, 3)], match="format ND"),
            Refused(NINE_AXES, 0, match="9 axes"),
            Refused(T(3), 0, match="at least 2 axes"),
            Refused(T(3, 3), 0, out=[T(3, 2)], match="must have shape"),
        ],
        exact=True,
    )
    in_place_table(_base)
refuses("Tril", [Refused(T(0), 0, match="at least 2 axes")])
refuses("Triu", [Refused(_BLOCKED, 0, match="FRACTAL_NZ")])
