"""Operators that read or write at the places that indices name."""

import math

import numpy as np
import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, in_place_table, table

from cases.creation import BASIC, COMPLEX, EXTREMES, NINE_AXES, WIDE_UNSIGNED, each_dtype, on_old_chips


def _any(*shape, below, low=0, dtype="INT64"):
    return T(*shape, dtype=dtype, low=low, high=below - 1)


def _these(values, dtype="INT64"):
    return T(values=values, dtype=dtype)


def _from_start(index, x, dim):
    return index.long() % max(torch.atleast_1d(x).shape[dim], 1)


def _taken(x, dim, index):
    if not x.dim():
        return x
    return torch.from_numpy(np.take(x.numpy(), torch.atleast_1d(index).numpy(), dim))


_TAKES = [
    (T(9, 37), 0, _any(5, below=9, dtype="INT32")),
    (T(2, 7, 3), -2, _any(11, below=7)),
    (T(3, 7), 1, _any(19, below=7)),
    (T(4, 3), 0, _any(below=4)),
    (T(), 0, _these([0])),
    (T(4, 3), 0, _any(0, below=4)),
    *on_old_chips(EXTREMES, 0, _these([1, 0])),
]
_BAD_TAKES = [
    Refused(NINE_AXES, 0, _these([0]), match="9 axes"),
    Refused(T(3), 1, _these([0]), match="dim is 1"),
    Refused(T(3), 0, T(2), match="index is DT_FLOAT"),
    Refused(T(3, 2), 0, _these([0]), out=[T(2)], match="must have shape"),
]

table(
    "GatherV3",
    lambda x, dim, index, shared, mode: (
        torch.stack([each[:, places] for each, places in zip(x, index, strict=True)]) if shared else x[index]
    ),
    accepted(f"{BASIC} DOUBLE {COMPLEX} BF16"),
    [
        (T(5, 3), 0, _any(4, 2, below=5), 0, 1),
        Case(T(2, 3, 5, 2), 2, _any(2, 4, 3, below=5), 1, 0, dtypes="FLOAT", chips=[A950]),
    ],
    [
        Refused(T(5), 0, T(2), 0, 1, match="index is DT_FLOAT"),
        Refused(T(*[1] * 9), 0, _these([0]), 0, 1, match="9 axes"),
        Refused(T(5), 0, _these([0]), 0, 0, match="takes only", chip=A2),
        Refused(T(5), 1, _these([0]), 0, 1, match="dim is 1", out=[T(1)]),
        Refused(T(5, 2), 1, _these([0]), 1, 1, match="batchDims is 1"),
        Refused(T(5), 0, _these([0]), 0, 1, match="out has shape", out=[T(2)]),
    ],
    exact=True,
)
table(
    "GatherV2",
    _taken,
    accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16", "UINT16"),
    [
        *_TAKES,
        (T(2, 5, 3), 1, _any(4, 2, low=-5, below=5)),
        Case(T(), 0, _these([0, -1]), dtypes="FLOAT"),
        Case(T(50, 257), 0, _any(300, below=50, dtype="INT32"), dtypes="FLOAT"),
    ],
    _BAD_TAKES,
    exact=True,
)

_SELECTED = accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", "BF16")
table(
    "IndexSelect",
    _taken,
    _SELECTED,
    [*each_dtype(_SELECTED, *_TAKES[0]), *_TAKES[1:]],
    [
        *_BAD_TAKES,
        Refused(T(2, 3, format="FRACTAL_NZ"), 0, _these([0]), match="FRACTAL_NZ"),
        Refused(T(3), 0, _these([[0]]), match="0 or 1 axes"),
        Refused(T(), 0, _these([0, 0]), status=STEP_FAILED, match="must have one"),
    ],
    exact=True,
)

_GATHERED = accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", "BF16", "FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0")
table(
    "Gather",
    lambda x, dim, index: x.gather(dim, _from_start(index, x, dim)),
    _GATHERED,
    [
        *each_dtype(_GATHERED, T(3, 9), 1, _any(3, 19, below=9)),
        (T(4, 5, 6), 0, _any(7, 2, 5, low=-4, below=4, dtype="INT32")),
        (T(), -1, _these([0, -1])),
        (T(5), 0, _any(below=5)),
        (T(2, 2), 0, _any(0, 5, below=1)),
    ],
    [
        Refused(T(3), 0, T(2), match="index is DT_FLOAT"),
        Refused(NINE_AXES, 0, _any(*[1] * 9, below=1), match="9 axes"),
        Refused(T(3), 0, _these([0]), out=[T(2)], match="out has shape"),
        Refused(T(3), 1, _these([0]), match="dim is 1"),
        Refused(T(2, 3), 0, _these([0]), match="index has 1 axes"),
        Refused(T(2, 3), 0, _any(1, 4, below=1), match="larger on axis 1"),
        Refused(T(0, 3), 0, _any(1, 3, below=1), match="nothing along axis 0"),
    ],
    exact=True,
)

_index_copy = table(
    "IndexCopy",
    lambda x, dim, index, source: x.index_copy(dim, index.long(), source),
    accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16", "UINT32 UINT64"),
    [
        (T(6, 37), 0, _these([4, 0, 3]), T(3, 37)),
        (T(2, 5, 3), -2, _these([1, 4], "INT32"), T(2, 2, 3)),
        (T(3, 5), 1, _these([4, 2, 0]), T(3, 3)),
        (T(4), 0, _these(2), T()),
        (T(), 0, _these([0]), T(1)),
    ],
    [
        Refused(T(3), 0, T(1), T(1), match="index is DT_FLOAT"),
        Refused(NINE_AXES, 0, _these([0]), NINE_AXES, match="9 axes"),
        Refused(T(3), 0, _these([0]), T(1), out=[T(2)], match="outRef has shape"),
        Refused(T(3), -2, _these([0]), T(1), match="dim is -2"),
        Refused(T(1, 1, 1), 0, _these([0]), T(1, 1, 1), out=[T(1, 1, 1, format="NCL")], match="format NCL"),
        Refused(T(3, 2), 0, _these([0]), T(2, 2), match=r"source has shape \[2, 2\]"),
        Refused(T(3, 2), 0, _these([0]), T(2), match="source has 1 axes"),
        Refused(T(), 0, _these([0]), T(1, 1), status=UNSUPPORTED, match="source has 2 axes"),
        Refused(T(3), 0, _these([[0]]), T(1), match="0 or 1 axes"),
        Refused(T(3), 0, _these([0]), T(1, dtype="FLOAT16"), match="must match"),
    ],
    exact=True,
)
in_place_table(_index_copy, cases=[*_index_copy.cases, (T(3, 2), 0, _these([]), T(0, 2))])

_index_fill = table(
    "IndexFillTensor",
    lambda x, dim, index, value: x.index_fill(dim, torch.tensor(index, dtype=torch.int64), value),
    accepted("FLOAT FLOAT16 INT32 INT64 BOOL", "BF16", "DOUBLE INT8 INT16 UINT8"),
    [
        (T(6, 19), 0, [4, -1, 4], 3),
        (T(1, 1, 1, 8), 3, [0, 0, 2, 2, 4, 4, 6, 6], -1.0),
        (T(), 0, [-1], 2),
        (T(3), 0, [], 2),
        (T(0, 2), 1, [1], 2),
        (T(3, 2), 0, [-3, 2], 2),
        *on_old_chips(T(3), 0, [1], -math.inf, rounds=True),
        *on_old_chips(EXTREMES, 0, [1], 2),
        Case(T(2), 0, [1], 2**24 + 1, dtypes="INT32", chips=[A950]),
        Case(T(1), 0, [0], 2**24 + 1, dtypes="INT32", chips=[A2], reference=lambda *_: torch.tensor([2**24])),
    ],
    [
        Refused(T(3), 0, [-4], 1, match="is -4"),
        Refused(T(3), 0, [0], 1, out=[T(2)], match="out has shape"),
        Refused(NINE_AXES, 0, [0], 1, match="9 axes"),
        Refused(T(3), 1, [0], 1, match="dim is 1"),
        Refused(T(3), 0, [0, 3], 1, match=r"index\[1\] is 3"),
        Refused(T(3), 0, [0], 1j, match="must be real"),
    ],
    exact=True,
)
in_place_table(_index_fill)

_SCATTERED = accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16")
_REDUCTIONS = {1: "sum", 2: "prod", 3: "amax", 4: "amin", 5: "mean"}
_SCATTERS = [
    (T(3, 5), 1, _these([[4, 0, 1], [2, -1, 0]]), T(3, 4)),
    (T(4, 3), -2, _these([[3, 0, 1], [0, 1, -1]], "INT32"), T(2, 3)),
    (T(), 0, _these(0), T()),
    (T(2, 2), 0, _these([]), T(2, 2)),
]


def _scattered(x, dim, index, source, reduce):
    if not index.numel():
        return x
    index = _from_start(index, x, dim)
    if reduce not in _REDUCTIONS:
        return x.scatter(dim, index, source)
    source = source if torch.is_tensor(source) else torch.full(index.shape, source).to(x.dtype)
    return x.scatter_reduce(dim, index, source, _REDUCTIONS[reduce])


def _reducing_scatters(source):
    """Indices repeat, along the last axis and across rows. Halves keep every sum and product exact."""
    x, across = T(values=np.arange(57).reshape(3, 19) % 5 / 2), _any(4, 19, low=-3, below=3)
    along, ordered = _these([[4, 4, -1, 4], [0, 18, -1, 2]]), "FLOAT FLOAT16 BF16 INT8 INT64 BOOL"
    return [
        *(Case(x, 1, along, source, mode, dtypes=f"{ordered} COMPLEX64") for mode in (1, 2)),
        *(Case(x, 0, across, source, mode, dtypes="FLOAT INT32") for mode in (1, 2)),
        *(Case(x, 0, across, source, mode, dtypes="FLOAT16 INT8 BOOL") for mode in (3, 4)),
        Case(x, 1, _these([[4, 4, -1, 4], [0, 18, 1, 2]]), source, 5, dtypes="FLOAT FLOAT16 INT32"),
        Case(
            T(values=[-8, 7]),
            0,
            _these([0, 1]),
            T(values=[3, 3]) if isinstance(source, T) else source,
            5,
            dtypes="INT8",
        ),
        Case(T(5), 0, _these([1, 3]), T(2) if isinstance(source, T) else source, 6),
    ]


def _overflowing_scatters(source):
    """Only a sum that the AI Core makes saturates, and only at the places that the indices name."""

    def saturated_sums(x, dim, index, *rest):
        result = _scattered(x, dim, index, *rest)
        return result.scatter(dim, index, result.gather(dim, index).clamp(-65504, 65504))

    def case(chip, rows, reduce, reference=None):
        return Case(
            EXTREMES, 1, _these([[0]] * rows), source, reduce, dtypes="FLOAT16", chips=[chip], reference=reference
        )

    on_ai_core = [case(chip, 3, 1, saturated_sums) for chip in (P310, A910)]
    return [*on_ai_core, case(P310, 2, 1), case(P310, 3, 2), case(B310, 3, 1), case(A910, 3, 3), case(A2, 3, 1)]


def _bad_scatters(source):
    return [
        Refused(T(3), 0, _these([0]), source, 5, dtype="BOOL", status=UNSUPPORTED, match="reduce 5 for DT_BOOL"),
        Refused(
            T(3), 0, _these([0]), source, 3, dtype="COMPLEX64", status=UNSUPPORTED, match="reduce 3 for DT_COMPLEX64"
        ),
        Refused(T(3), 0, T(1), source, 0, match="index is DT_FLOAT"),
        Refused(NINE_AXES, 0, _any(*[1] * 9, below=1), source, 0, match="9 axes"),
        Refused(T(3), 0, _these([0]), source, 0, out=[T(2)], match="out has shape"),
        Refused(T(3), 0, _these([0]), source, 0, out=[T()], status=STEP_FAILED, match="out has shape"),
        Refused(T(3), 0, _these([]), source, 0, out=[T(2)], status=STEP_FAILED, match="out has shape"),
        Refused(T(3), 1, _these([0]), source, 0, match="dim is 1"),
        Refused(T(3, 1), 0, _these([[0, 0]]), source, 0, match="larger on axis 1"),
        Refused(T(3), 0, _these(0), source, 0, chip=A2, match="index has 0 axes"),
    ]


_scatter = table(
    "Scatter",
    _scattered,
    _SCATTERED,
    [(*case, 0) for case in _SCATTERS]
    + _reducing_scatters(T(values=np.arange(76).reshape(4, 19) % 7 / 2))
    + _overflowing_scatters(T(values=[[60000]] * 3)),
    [
        *_bad_scatters(T(1)),
        Refused(T(3), 0, _these([0, 1]), T(), 0, status=STEP_FAILED, match="only one value"),
        Refused(T(3), 0, _these([0]), T(1, 1), 0, match="src has 2 axes"),
        Refused(T(3), 0, _these([0, 1]), T(1), 0, match="larger on axis 0 than src's"),
    ],
    exact=True,
)
in_place_table(_scatter)

_scatter_value = table(
    "ScatterValue",
    _scattered,
    _SCATTERED,
    [
        *((*case[:3], 3, 0) for case in _SCATTERS),
        *_reducing_scatters(3),
        *_overflowing_scatters(60000),
        Case(T(3), 0, _these([]), 1, 0, dtypes="UINT32", chips=[A950]),  # unlisted, but only copied
    ],
    [
        *_bad_scatters(1),
        Refused(T(3), 0, _these([0]), 1j, 0, match="must be real"),
        Refused(T(), 0, _these(0), 1, 0, dtype="INT4", status=NULL, match="cannot make a tensor"),
        Refused(T(3), 0, _these([]), 1, 0, out=[T(3, dtype="INT8")], status=STEP_FAILED, match="out is DT_INT8"),
    ],
    exact=True,
)
in_place_table(_scatter_value)
