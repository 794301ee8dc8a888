"""Medians, histograms, bags, limits on norms, and chunks."""

import math

import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A2, A950, CHIPS, P310
from tables import Case, Refused, T, accepted, in_place_table, table

from cases.creation import BASIC, COMPLEX, NINE_AXES, WIDE_UNSIGNED
from cases.subscripts import NZ, any_below, these

_INTEGERS = "INT8 INT16 INT32 INT64 UINT8"
_SHORT = accepted("FLOAT FLOAT16", "BF16")
_ORDERED = accepted(f"FLOAT FLOAT16 {_INTEGERS}", "BF16")
_DISTINCT = T(values=[[5, 1, 4, 0, 9, 7], [2, 8, 3, 6, 11, 10]])
_WITH_NAN = T(values=[[1, math.nan, 3, math.nan, 0], [2, 5, -math.inf, 7, 1]])
_PLACES = these([0, 0])

table(
    "Kthvalue",
    lambda x, *options: tuple(torch.kthvalue(x, *options)),
    accepted(f"FLOAT FLOAT16 {_INTEGERS}", "BF16", WIDE_UNSIGNED),
    [(_DISTINCT, 3), Case(T(9, 4), 9, 0, True, dtypes="FLOAT"), Case(T(), 1, dtypes="FLOAT")],
    [
        Refused(T(2), 1, 1, match="dim is 1"),
        Refused(T(2), 3, match="k is 3"),
        Refused(T(2, 1), 1, dtype="BF16", chip=A2, match="needs more to sort", status=STEP_FAILED),
        Refused(T(2), 0, match="k is 0"),
        Refused(T(2), 1, out=[T(), T()], match="indicesOut is DT_FLOAT"),
        Refused(NINE_AXES, 1, match="9 axes"),
        Refused(T(2), 1, out=[T(), _PLACES], match="indicesOut has shape"),
    ],
    exact=True,
)

for _name, _function in (("Median", torch.median), ("NanMedian", torch.nanmedian)):
    table(
        _name,
        _function,
        _ORDERED,
        [(T(4, 9),), *(Case(x, dtypes="FLOAT") for x in (_WITH_NAN, T(values=[math.nan] * 2), T(), T(0)))],
        [Refused(NINE_AXES, match="9 axes"), Refused(T(2, 1), dtype="BF16", match="size 1")],
        exact=True,
    )
    table(
        f"{_name}Dim",
        lambda x, *options, function=_function: tuple(function(x, *options)),
        _ORDERED,
        [(_DISTINCT, 1), Case(T(8, 3), 0, True, dtypes="FLOAT"), Case(_WITH_NAN, -1, dtypes="FLOAT", chips=[A2])],
        [
            Refused(T(2), 0, out=[T(), T()], match="indicesOut is DT_FLOAT"),
            Refused(T(2), 1, match="dim is 1"),
            Refused(T(2), 0, out=[T(1), these(0)], match="must have 0 axes"),
            Refused(T(1, 2), 0, dtype="BF16", match="size 1"),
            Refused(T(2, 3), 0, out=[T(2), _PLACES], match="valuesOut has shape"),
            *[Refused(T(0, 2), 0, match="must not be empty")] * (_name == "NanMedian"),
        ],
        exact=True,
    )

_NUMBERS = any_below(6, 40)
table(
    "Bincount",
    torch.bincount,
    accepted(_INTEGERS),
    [
        Case(T(40, low=0, high=5), None, 7, gives="INT64"),
        Case(_NUMBERS, T(40), 6, dtypes="FLOAT"),
        Case(these([200, 3], "UINT8"), T(2), 201, dtypes="FLOAT16", gives="DOUBLE", chips=[A2]),
        Case(any_below(1, 0), None, 3, dtypes="INT64"),
    ],
    [
        Refused(_NUMBERS, None, 2, out=[T(2, dtype="INT8")], match="out is DT_INT8"),
        Refused(T(2, 2, dtype="INT64", format="FRACTAL_NZ"), None, 2, match="FRACTAL_NZ"),
        Refused(these(1), None, 2, match="must have 1 axes"),
        Refused(_NUMBERS, T(40), 2, dtype="BF16", match="weights is DT_BFLOAT16"),
        Refused(_NUMBERS, T(40, format="NCHW"), 2, match="weights has format"),
        Refused(_NUMBERS, T(4), 2, match="weights has shape"),
        Refused(_NUMBERS, None, 2**31, match="fewer than"),
        Refused(_NUMBERS, None, 3, out=[_PLACES], status=STEP_FAILED, match="out has shape"),
    ],
)
table(
    "Histc",
    lambda x, *options: torch.histc(x.double(), *options),
    accepted(f"FLOAT FLOAT16 {_INTEGERS}"),
    [
        (T(5, 19), 4, 0, 3),
        Case(T(99), 7, dtypes="FLOAT"),
        Case(T(values=[2, 2]), 3, dtypes="FLOAT"),
        Case(_WITH_NAN, 2, 1, 7, dtypes="FLOAT"),
    ],
    [
        Refused(T(2), 2, 0, math.inf, match="finite"),
        Refused(T(2), 2, 1, 0, match="min at most max"),
        Refused(T(2), 2, dtype="INT32", out=[T(2, dtype="FLOAT")], match="cannot be cast"),
        Refused(T(2), 2, out=[T(3)], match="out has shape"),
        Refused(NINE_AXES, 2, match="9 axes"),
    ],
    exact=True,
    gives=lambda swept: swept,
)

in_place_table(
    table(
        "Renorm",
        torch.renorm,
        _SHORT,
        [
            (T(5, 19), 2, 0, 10),
            Case(T(3, 4, 5), 3, -2, 6.5, dtypes="FLOAT"),
            Case(T(3, 4), math.inf, 1, 3, dtypes="FLOAT"),
        ],
        [
            Refused(NZ, 2, 0, 1, out=[T(2, 3)], match="out has format"),
            Refused(T(2), 2, 0, 1, match="must have 2 or"),
            Refused(T(2, 2), 2, 0, 1, out=[T(2, 3)], match="out has shape"),
            Refused(T(2, 2), 2, 2, 1, match="dim is 2"),
            Refused(T(2, 2), -1, 0, 1, match="neither may be negative"),
            Refused(T(2, 2), 2, 0, 1, dtype="BF16", chip=P310, match="no kernel", status=STEP_FAILED),
        ],
    )
)
table(
    "EmbeddingRenorm",
    lambda x, indices, limit, p=2.0: torch.embedding_renorm_(x.clone(), indices, limit, p),
    _SHORT,
    [(T(7, 19), these([[1, 5], [1, 2]]), 10.0), Case(T(3, 4), these(2, "INT32"), 1.0, 1.0, dtypes="FLOAT")],
    [
        Refused(T(2, 2), T(1), 1.0, match="indices is DT_FLOAT"),
        Refused(T(2), _PLACES, 1.0, match="must have 2 axes"),
        Refused(T(2, 2), any_below(1, *[1] * 9), 1.0, match="9 axes"),
        Refused(NZ, _PLACES, 1.0, match="FRACTAL_NZ"),
    ],
)


def _bags(weight, indices, offsets, by_frequency=False, mode=0, is_sparse=False, factors=None, has_end=False, skip=-1):
    """PyTorch leaves some of the other results unset for a sum."""
    options = by_frequency, mode, is_sparse, factors, has_end, skip
    rows, owners, sizes, sources = torch.ops.aten._embedding_bag(weight, indices, offsets, *options)
    return rows, owners if mode else None, sizes if mode and not has_end else None, sources if mode == 2 else None


_BAGS = T(6, 19), these([1, 5, 1, 2, 0, 2, 4]), these([0, 3, 3, 4])
table(
    "EmbeddingBag",
    _bags,
    accepted("FLOAT FLOAT16", "BF16", on_310b="BF16"),
    [
        _BAGS,
        Case(*_BAGS, False, 0, False, T(7), dtypes="FLOAT"),
        *(Case(*_BAGS, False, mode, False, None, False, 2, dtypes="FLOAT") for mode in (1, 2)),
        *(
            Case(*_BAGS[:2], these([0, 2, 7]), False, 1, False, None, True, dtypes="FLOAT", chips=[c])
            for c in (A2, A950)
        ),
    ],
    [
        Refused(T(2, 2), T(2), _PLACES, match="indices is DT_FLOAT"),
        Refused(T(2, 2), these([0], "INT8"), these([0], "INT16"), match="offsets is DT_INT16"),
        Refused(T(2, 2, 2), _PLACES, _PLACES, match="must have 2 axes"),
        Refused(T(2, 2), these([[0]]), _PLACES, chip=A2, match="indices has 2 axes"),
        Refused(T(2, 2), _PLACES, these([[0]]), match="offsets has 2 axes"),
        Refused(*_BAGS, False, 1, False, T(7), chip=A2, match="must be 0 with"),
        Refused(*_BAGS, False, 0, False, T(6), match="perSampleWeights has 6"),
        Refused(*_BAGS, out=[T(3, 19), any_below(1, 0), _PLACES, _PLACES], match="output has shape"),
        Refused(T(2, 2), these([[0]]), _PLACES, status=UNSUPPORTED, match="two axes"),
        Refused(
            T(2, 2),
            _PLACES,
            these([2]),
            False,
            0,
            False,
            None,
            True,
            out=[T(0, 2), _PLACES, *[any_below(1, 0)] * 2],
            chip=A2,
            status=STEP_FAILED,
            match="must have a bag",
        ),
    ],
)

table(
    "ChunkCat",
    torch._chunk_cat,
    accepted("", "FLOAT FLOAT16 BF16"),
    [([T(6, 5), T(4), T(1, 2, 3)], 0, 3), Case([T(5, 2)], 0, 2, dtypes="BF16", out="FLOAT")],
    [
        Refused([T(2, 2)], 1, 2, match="dim is 1"),
        Refused([T(2)], 0, 2, out=[T(2, 1, dtype="DOUBLE")], match="out is DT_DOUBLE"),
        Refused([T(2)], 0, 2, out=[T(2, 1, dtype="BF16")], match="must match the tensors"),
        Refused([NZ], 0, 2, match="FRACTAL_NZ"),
        Refused([T()], 0, 2, match="must have 1 or"),
        Refused([T(2)], 0, 0, status=STEP_FAILED, match="must be positive"),
        Refused([T(2)], 0, 2, out=[T(2, 2)], match="out has shape"),
    ],
    exact=True,
)
table(
    "ChannelShuffle",
    torch.channel_shuffle,
    accepted(f"{BASIC} DOUBLE BF16 {COMPLEX}"),
    [(T(2, 6, 5), 2)],
    [
        Refused(T(2, 2), 1, match="must have 3 or"),
        Refused(T(1, 3, 1), 2, match="divide the 3 channels"),
        Refused(T(1, 2, 1), 2, out=[T(2)], match="out has shape"),
    ],
    exact=True,
)
table(
    "UnfoldGrad",
    torch.ops.aten.unfold_backward,
    accepted("FLOAT FLOAT16 BF16"),
    [(T(2, 4, 5, 3), [2, 10, 5], 1, 3, 2), Case(T(2, 2), [7], 0, 2, 4, dtypes="FLOAT", chips=CHIPS[3:])],
    [
        Refused(NINE_AXES, [1], 0, 1, 1, match="9 axes"),
        Refused(T(2), [2], 0, 1, 1, match="must have 2 axes"),
        Refused(T(2, 1), [2], 0, 1, 1, out=[T(3)], match="gradIn has shape"),
        Refused(T(2, 1), [2], -1, 1, 1, match="dim is -1"),
        Refused(T(2, 1), [2], 0, 1, 0, match="must be positive"),
        Refused(T(2, 1), [2], 0, 1, 1, out=[T(2, dtype="BF16")], status=STEP_FAILED, match="gradIn is DT_BFLOAT16"),
        Refused(T(3, 1), [2], 0, 1, 1, status=UNSUPPORTED, match="gradOut has shape"),
    ],
)
