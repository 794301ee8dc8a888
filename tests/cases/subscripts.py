"""Operators whose places come from the values of a tensor."""

import math

import numpy as np
import torch
from harness import STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A3, A910, A950, BEFORE_A2
from tables import Case, Refused, T, accepted, in_place_table, table

from cases.creation import BASIC, COMPLEX, NINE_AXES, WIDE_UNSIGNED

REAL = accepted(f"{BASIC} DOUBLE", "BF16")
NZ = T(2, 3, format="FRACTAL_NZ")
_ALL = T(0)


def these(values, dtype="INT64"):
    return T(values=values, dtype=dtype)


def any_below(below, *shape, low=0, dtype="INT64"):
    return T(*shape, dtype=dtype, low=low, high=below - 1)


def truths(*shape):
    return T(*shape, dtype="BOOL")


def _key(indices):
    return tuple(index if index.numel() else slice(None) for index in indices)


def _tensor(values):
    return torch.from_numpy(np.array(values))


def _index(x, indices):
    """NumPy's rule is PyTorch's, and it does not take an index without axes for a number."""
    return _tensor(x.numpy()[tuple(i if isinstance(i, slice) else i.numpy() for i in _key(indices))])


_MASK = these([[1, 0, 1], [0, 0, 1]], "BOOL")
table(
    "Index",
    _index,
    accepted(f"{BASIC} DOUBLE", "BF16", "COMPLEX64", on_310b="BF16", on_310p="BF16"),
    [
        (T(7, 5), [any_below(7, 9, low=-7)]),
        Case(T(4, 5, 3), [_ALL, any_below(5, 2, 3, dtype="INT32")], dtypes="FLOAT"),
        Case(T(2, 4, 5, 3), [_ALL, any_below(4, 6, 1), any_below(5, 7, low=-5)], dtypes="FLOAT"),
        Case(T(2, 4, 5, 3), [_ALL, any_below(4, 6), _ALL, any_below(3, 6)], dtypes="FLOAT"),
        Case(T(4, 5), [these(-1)], dtypes="FLOAT"),
    ],
    [
        Refused(T(3), [T(2)], match=r"indices\[0\] is DT_FLOAT"),
        Refused(NZ, [these([0])], match="FRACTAL_NZ"),
        Refused(NINE_AXES, [these([0])], match="9 axes"),
        Refused(T(*[1] * 8), [these([[0]])], match="a result of 9 axes"),
        Refused(T(4, 5), [_ALL], status=UNSUPPORTED, match="no tensor with an element"),
        Refused(T(3), [these([0]), these([0])], status=UNSUPPORTED, match="reaches axis 1"),
        Refused(T(3, 3), [these([0, 1]), these([0, 1, 2])], status=UNSUPPORTED, match="do not broadcast"),
        Refused(T(3), [truths(2)], out=[T(1)], status=UNSUPPORTED, match=r"must have shape \[3\]"),
        Refused(T(3, 2), [these([0])], out=[T(2, 2)], status=UNSUPPORTED, match="out has shape"),
        Refused(T(3, 2), [_ALL, these([0])], out=[T(3, 2)], chip=A2, status=STEP_FAILED, match="out has shape"),
        Refused(T(3, 3), [these([0]), these([0, 1])], dtype="COMPLEX64", status=STEP_FAILED, match="one shape"),
    ],
    exact=True,
)


def _index_put(x, indices, values, accumulate=False):
    return torch.ops.aten.index_put(x, [index if index.numel() else None for index in indices], values, accumulate)


table(
    "IndexPutImpl",
    _index_put,
    accepted(f"{BASIC} DOUBLE", "BF16", on_310b="BF16", on_310p="BF16"),
    [
        (T(7, 5), [these([1, -1, 1, 3])], T(4, 5), True),
        Case(T(7, 5), [these([1, -1, 3], "INT32")], T(5), dtypes="FLOAT BF16"),
        Case(T(2, 4, 5, 3), [_ALL, these([[0], [3]]), these([4, 0, -2])], T(2, 2, 3, 3), dtypes="FLOAT"),
        Case(T(2, 4, 5, 3), [_ALL, any_below(4, 6), _ALL, any_below(3, 6)], T(6, 2, 5), True, dtypes="FLOAT"),
        Case(T(3, 4, 5, 2), [these([2, 0]), _ALL, these([-1, 4])], T(2, 4, 2), dtypes="BF16"),
        Case(T(4, 5), [_ALL, these(2)], T(), dtypes="FLOAT"),
        Case(T(4, 2, 3, 5), [_ALL, _MASK], T(4, 3, 5), dtypes="FLOAT BF16"),
        Case(T(2, 3), [_MASK], T(), True, dtypes="FLOAT FLOAT16"),
        Case(T(2, 3), [these([0, 0], "BOOL")], T(3), dtypes="FLOAT"),
        Case(T(2, 3), [these([0])], T(0), reference=lambda x, *others: x, dtypes="FLOAT"),
    ],
    [
        Refused(T(3), [T(1)], T(1), match=r"indices\[0\] is DT_FLOAT"),
        Refused(NINE_AXES, [these([0])], T(1), match="9 axes"),
        Refused(T(3), [_ALL, _ALL], T(1), match="only 1 axes"),
        Refused(T(), [], T(), status=UNSUPPORTED, match="no axes"),
        Refused(T(3, 2), [these([0])], T(3), status=UNSUPPORTED, match="does not broadcast"),
        Refused(T(3, 3), [these([0, 1]), these([0, 1, 2])], T(), status=STEP_FAILED, match="do not broadcast"),
        Refused(T(3, 2), [truths(3), these([0])], T(), match="beside a mask must match"),
        Refused(T(3, 2), [truths(3), these([0, 1])], T(), status=UNSUPPORTED, match="mask beside"),
    ],
)

_INFINITE = T(values=[math.inf, 6e4, 1])
_SATURATED = torch.tensor([math.inf, 65504, 1], dtype=torch.float64)
_ONLY_THERE = {"dtypes": "FLOAT16", "chips": [A910], "rounds": False, "reference": lambda *inputs: _SATURATED}

table(
    "IndexAdd",
    lambda x, dim, index, source, alpha=1: x.index_add(dim, index % (x.shape or (1,))[dim], source, alpha=alpha),
    REAL,
    [
        (T(5, 6), 0, these([4, 0, 4]), T(3, 6)),
        Case(T(2, 5, 3), -2, any_below(5, 9, low=-5, dtype="INT32"), T(2, 9, 3), 3, dtypes="FLOAT INT32 BF16"),
        Case(T(), 0, these(0), T(), 0.5, dtypes="FLOAT"),
        Case(_INFINITE, 0, these([1]), T(values=[6e4]), **_ONLY_THERE),
    ],
    [
        Refused(T(3), 0, T(1), T(1), match="index is DT_FLOAT"),
        Refused(NINE_AXES, 0, these([0]), T(1), match="9 axes"),
        Refused(T(3), 1, these([0]), T(1), match="dim is 1"),
        Refused(T(3), 0, these([[0]]), T(1), match="0 or 1 axes"),
        Refused(T(3), 0, these([0]), T(2), match="source has shape"),
        Refused(T(), 0, these([0]), T(1, 2), status=UNSUPPORTED, match="0 or 1 axes"),
        Refused(T(), -1, these([0]), T(1), match="must be 0, as self has no axes"),
        Refused(T(3), 0, these([0]), T(1), out=[T(2)], match="out has shape"),
    ],
)
table(
    "IndexAddV2",
    lambda x, dim, index, source, alpha, mode: x.index_add(dim, index, source, alpha=alpha if mode else 1),
    REAL,
    [
        (T(5, 6), 1, these([4, 0, 4]), T(5, 3), 1, 1),
        Case(T(5, 6), 0, these([4, 0, 4]), T(3, 6), 1, 0, dtypes="FLOAT FLOAT16 INT16"),
    ],
    [Refused(T(3), 0, these([0]), T(1), 1, 0, status=STEP_FAILED, match="only the rows of a matrix")],
)

in_place_table(
    table(
        "IndexFill",
        lambda x, dim, index, value: x.index_fill(dim, index.long(), value),
        accepted("", "FLOAT FLOAT16 BF16 INT32 INT64 BOOL", "DOUBLE INT8 INT16 UINT8"),
        [
            (T(5, 6), 1, these([4, -1, 4]), 3),
            Case(T(5, 6), 0, these(2, "INT32"), -math.inf, dtypes="FLOAT"),
            Case(T(), 0, these([0]), 2, dtypes="FLOAT"),
            Case(T(3), 0, any_below(1, 0), 2, dtypes="FLOAT"),
        ],
        [
            Refused(T(3), 0, T(1), 1, match="index is DT_FLOAT"),
            Refused(T(3), 0, these([0]), 1, out=[T(2)], match="out has shape"),
            Refused(NINE_AXES, 0, these([0]), 1, match="9 axes"),
            Refused(T(3), 1, these([0]), 1, match="dim is 1"),
        ],
        exact=True,
    )
)


def _embedding_gradient(grad, indices, rows, padding=-1, by_frequency=False):
    weight = torch.zeros(rows, grad.shape[-1], dtype=grad.dtype, requires_grad=True)
    looked_up = torch.embedding(weight, indices.long(), padding, by_frequency)
    return torch.autograd.grad(looked_up, weight, grad)[0]


table(
    "EmbeddingDenseBackward",
    _embedding_gradient,
    accepted("FLOAT FLOAT16", "BF16"),
    [
        (T(2, 9, 19), any_below(6, 2, 9), 7),
        Case(T(30, 5), any_below(4, 30, dtype="INT32"), 6, 2, True, dtypes="FLOAT"),
        Case(T(3, 5), these([2, 0, 2], "FLOAT"), 3, 0, True, dtypes="FLOAT"),
        Case(T(values=[[math.nan], [1]]), these([0, 1]), 2, 0, dtypes="FLOAT"),
        Case(T(5), these(1), 2, dtypes="FLOAT"),
        Case(T(0, 5), any_below(1, 0), 2, dtypes="FLOAT"),
    ],
    [
        Refused(T(1, 2), these([0], "BF16"), 3, match="indices is DT_BFLOAT16"),
        Refused(NINE_AXES, these([0]), 3, match="9 axes"),
        Refused(T(2, 2), these([0]), 3, match="a row for each"),
        Refused(T(1, 2), these([0]), 3, out=[T(2, 2)], match="out has shape"),
        Refused(NZ, these([0, 1]), 3, match="FRACTAL_NZ"),
    ],
)

table(
    "Take",
    lambda x, index: x.take(index.long()),
    accepted(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", "BF16"),
    [(T(4, 5), any_below(20, 3, 7, low=-20)), Case(T(), these(0, "INT32"), dtypes="FLOAT"), (T(3), any_below(1, 0))],
    [
        Refused(T(3), T(1), match="index is DT_FLOAT"),
        Refused(T(3), any_below(1, *[1] * 9), match="9 axes"),
        Refused(T(3), these([0]), out=[T(2)], match="out has shape"),
        Refused(T(0), these([0]), match="nothing for index"),
        Refused(NZ, these([0]), match="FRACTAL_NZ"),
    ],
    exact=True,
)

table(
    "InplacePut",
    lambda x, index, source, accumulate=False: x.put(index.long(), source, accumulate),
    accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16"),
    [
        Case(T(4, 5), these([[3, -1], [7, 0]]), T(4), rounds=False),
        Case(T(2, 3), any_below(6, 11, dtype="INT32"), T(11), True, dtypes="FLOAT INT8 BOOL COMPLEX64"),
        Case(_INFINITE, these([1]), T(values=[6e4]), True, **_ONLY_THERE),
    ],
    [
        Refused(T(3), these([0]), T(1), True, dtype="BF16", match="selfRef is DT_BFLOAT16"),
        Refused(T(3), T(1), T(1), match="index is DT_FLOAT"),
        Refused(NINE_AXES, these([0]), T(1), match="9 axes"),
        Refused(T(3), these([0]), T(2), match="as many as index"),
        Refused(T(0), these([0]), T(1), match="nothing for index"),
    ],
)

table(
    "InplaceMaskedFillTensor",
    torch.masked_fill,
    accepted("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", "BF16"),
    [(T(3, 19), truths(19), T()), Case(T(4, 3), truths(4, 1), these(-math.inf, "FLOAT"), dtypes="FLOAT BF16")],
    [
        Refused(T(3), truths(3), these(1, "DOUBLE"), match="value is DT_DOUBLE"),
        Refused(T(3), T(3), T(), match="mask is DT_FLOAT"),
        Refused(NINE_AXES, truths(1), T(), match="9 axes"),
        Refused(T(3), truths(3), T(1), match="must have 0 axes"),
        Refused(T(3), truths(2, 3), T(), match="does not broadcast"),
    ],
    exact=True,
)

table(
    "InplaceMaskedScatter",
    lambda x, mask, source: x.masked_scatter(mask.bool(), source),
    REAL,
    [
        (T(3, 19), truths(3, 19), T(6, 10)),
        Case(T(4, 2, 3), these([[2], [0]], "UINT8"), T(12), dtypes="FLOAT"),
        Case(T(), these(1, "BOOL"), T(), dtypes="FLOAT"),
    ],
    [
        Refused(T(3), T(3), T(3), match="mask is DT_FLOAT"),
        Refused(T(3), truths(3), NINE_AXES, match="9 axes"),
        Refused(T(3), truths(2), T(3), match="do not broadcast"),
        Refused(T(3), truths(2, 3), T(6), match="does not broadcast"),
        Refused(T(3), truths(3, 3), T(9), status=UNSUPPORTED, match="does not broadcast"),
    ],
    exact=True,
)

_SCATTERED = accepted(f"{BASIC} DOUBLE {COMPLEX}", "BF16")
_SCATTER = T(3, 5), 1, any_below(5, 2, 7), T(3, 8)
table("ScatterAdd", torch.scatter_add, _SCATTERED, [_SCATTER])


def _scatter_reduce(x, dim, index, source, reduce, with_self=True):
    how = ["sum", "prod", "amax", "amin", "mean"][reduce - 1]
    return x.scatter_reduce(dim, index, source, how, include_self=with_self)


_FOR_ANY_REDUCE = [*BEFORE_A2, A950]
in_place_table(
    table(
        "ScatterReduce",
        _scatter_reduce,
        _SCATTERED | {A2: {"FLOAT"}, A3: {"FLOAT"}},
        [
            (*_SCATTER, 1),
            *(Case(*_SCATTER, how, False, dtypes="FLOAT INT32", chips=_FOR_ANY_REDUCE) for how in range(1, 6)),
            Case(*_SCATTER, 2, False, dtypes="BOOL COMPLEX64 BF16", chips=[A950]),
        ],
        [
            Refused(*_SCATTER, 1, False, chip=A2, match="takes only DT_FLOAT, 1 and True"),
            Refused(*_SCATTER, 6, match="reduce is 6"),
        ],
    )
)

_INTERLEAVED = accepted(BASIC, "BF16", WIDE_UNSIGNED)
_REPEATS = these([0, 2, 0, 3, 1, 0])
table(
    "RepeatInterleave",
    lambda x, repeats, total: x.repeat_interleave(repeats).view(total),
    _INTERLEAVED,
    [
        (T(2, 3), _REPEATS, 6),
        Case(T(2, 3), these(3, "INT32"), 18, dtypes="FLOAT"),
        Case(T(2, 3), these([1]), 6, dtypes="FLOAT"),
    ],
    [
        Refused(T(2), T(2), 2, match="repeats is DT_FLOAT"),
        Refused(T(2), these([[1]]), 2, match="0 or 1 axes"),
        Refused(T(2), _REPEATS, 6, match="must have 1 or 2"),
        Refused(NINE_AXES, these(2), 2, match="9 axes"),
        Refused(T(2), these(2), 4, out=[T(3)], match="out has shape"),
        Refused(T(2), these(1), 2, out=[T(3)], status=STEP_FAILED, match="out has shape"),
    ],
    exact=True,
)
table(
    "RepeatInterleaveWithDim",
    lambda x, repeats, dim, total: x.repeat_interleave(repeats, dim),
    _INTERLEAVED,
    [(T(2, 6, 3), _REPEATS, -2, 6), Case(T(2, 3), these([2]), 0, 4, dtypes="FLOAT")],
    [Refused(T(), these(1), 0, 1, match="no axes"), Refused(T(2), these(2), 0, 4, out=[T(3)], match="out has shape")],
    exact=True,
)
table(
    "RepeatInterleaveTensor",
    lambda repeats, total: torch.repeat_interleave(repeats),
    accepted("INT32 INT64"),
    [(T(values=[0, 2, 0, 30, 1, 0]), 33)],
    [
        Refused(these(1), 1, match="must have 1 axes"),
        Refused(these([1]), 1, out=[these([0, 0])], match="out has shape"),
    ],
)


def _run_sums(grad, repeats, axis):
    lengths = repeats.tolist() if repeats.numel() > 1 else int(repeats)
    return torch.stack([run.sum(axis) for run in torch.atleast_1d(grad).split(lengths, axis)], axis)


table(
    "RepeatInterleaveGrad",
    _run_sums,
    accepted("", "FLOAT FLOAT16 BF16"),
    [
        (T(2, 6, 3), _REPEATS, -2),
        Case(T(3, 40), these([39, 1], "INT32"), 1, dtypes="FLOAT"),
        Case(T(0, 3), these([0, 0]), 0, dtypes="FLOAT"),
        Case(T(2, 0), these([1, 1]), 0, dtypes="FLOAT"),
        Case(T(2, 6, 3), these([3]), 1, dtypes="FLOAT FLOAT16", out=[T(2, 2, 3)]),
        Case(T(), these(1), 0, dtypes="FLOAT", out=[T(1)]),
        Case(T(values=[1, 2, 3, 4]), these(2), 0, dtypes="FLOAT", reference=lambda *_: torch.tensor([3.0, 7, 0, 0])),
    ],
    [
        Refused(T(6), _REPEATS, 0, chip=A910, status=561003, match="needs an A2"),
        Refused(T(6), T(6), 0, match="repeats is DT_FLOAT"),
        Refused(T(6), _REPEATS, 0, out=[T(6, dtype="FLOAT16")], match="must match yGrad"),
        Refused(T(6), these([]), 0, status=TILING, match="repeats is empty"),
        Refused(T(6), _REPEATS, 1, out=[T(6)], status=TILING, match="axis is 1"),
        Refused(T(*[1] * 9), these([1, 0]), 0, status=TILING, match="9 axes"),
        Refused(T(6), these([[2, 4]]), 0, status=TILING, match="must have 0 or 1 axes"),
        Refused(T(6), _REPEATS, 0, out=[T(5)], status=UNSUPPORTED, match="size is not"),
        Refused(T(6), these([2]), 0, out=[T(4)], status=UNSUPPORTED, match="size is not"),
        Refused(T(6, 2), these([2]), 0, out=[T(7)], status=UNSUPPORTED, match="size is not"),
    ],
)


def _search(sequence, x, is_narrow=False, right=False, sorter=None):
    sequence, x, sorter = (each.contiguous() if torch.is_tensor(each) else each for each in (sequence, x, sorter))
    return torch.searchsorted(sequence, x, right=right, sorter=sorter)


_SEARCHED = accepted("FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8")
_ASCENDING = T(values=[0, 1, 1, 1, 2, 4, 4])
_WHOLE = T(values=[[0, 1, 2], [3, 4, 5]])
table(
    "SearchSorted",
    _search,
    _SEARCHED,
    [
        Case(_ASCENDING, T(3, 9, high=6), dtypes="FLOAT16 DOUBLE UINT8 INT64"),
        Case(_ASCENDING, _WHOLE, True, True, dtypes="FLOAT", gives="INT32"),
        Case(_ASCENDING, T(values=[1, math.nan, math.inf, -math.inf]), dtypes="FLOAT"),
        Case(T(values=np.arange(2048).reshape(2, -1)), T(2, 50, high=2100), dtypes="FLOAT"),
        Case(these([[5, 1, 3], [0, 9, 4]]), _WHOLE, False, False, these([[1, 2, 0], [0, 2, 1]]), dtypes="FLOAT"),
        Case(T(0), T(3), dtypes="FLOAT"),
        Case(T(1), T(), dtypes="FLOAT"),
    ],
    [
        Refused(T(3), truths(3), match="self is DT_BOOL"),
        Refused(T(3), T(3), out=[T(3, dtype="INT32")], match="outInt32"),
        Refused(NINE_AXES, T(3), match="9 axes"),
        Refused(T(3), NINE_AXES, match="9 axes"),
        Refused(T(3), T(3), False, False, T(3), match="sorter is DT_FLOAT"),
        Refused(T(3), T(3), False, False, these([0]), match="sorter has shape"),
        Refused(T(3), T(3), out=[these([0])], match="out has shape"),
        Refused(T(2, 3), T(3, 3), match="only their last axes"),
    ],
    gives=lambda swept: "INT64",
)
table(
    "SearchSorteds",
    _search,
    _SEARCHED,
    [
        Case(_ASCENDING, 1, dtypes="FLOAT16 UINT8"),
        Case(_ASCENDING, 1, False, True, dtypes="FLOAT"),
        Case(_ASCENDING, 1.5, dtypes="FLOAT"),
    ],
    [Refused(T(3), 1, out=[any_below(1, 0)], match="out is empty"), Refused(T(2, 3), 1, match="must have 1 axes")],
    gives=lambda swept: "INT64",
)
table(
    "Bucketize",
    lambda x, boundaries, *options: _search(boundaries, x, *options),
    accepted("", "", "FLOAT FLOAT16 BF16 INT8 INT16 INT32 INT64 UINT8"),
    [
        (T(3, 9, high=6), _ASCENDING),
        Case(_WHOLE, _ASCENDING, True, True, dtypes="FLOAT", gives="INT32"),
        Case(T(), T(0), dtypes="FLOAT"),
    ],
    [
        Refused(T(3), T(3), chip=A2, status=561000, match="needs a 950"),
        Refused(T(3), T(3), out=[T(3)], match="outInt32"),
        Refused(NINE_AXES, T(3), match="9 axes"),
        Refused(T(3), T(3), out=[these([0])], match="out has shape"),
        Refused(T(3), T(), match="must have 1 axes"),
    ],
    gives=lambda swept: "INT64",
)


def _is_in(x, tests, is_unique=False, invert=False):
    return _tensor(np.isin(x, tests, invert=invert))


_MEMBERS = accepted("FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8", "BF16")
table(
    "IsInTensorScalar",
    _is_in,
    _MEMBERS,
    [(_WHOLE, 2), Case(_WHOLE, 2.5, False, True, dtypes="INT32")],
)
table(
    "IsInScalarTensor",
    _is_in,
    _MEMBERS,
    [
        (2, _WHOLE),
        Case(2.5, _WHOLE, False, True, dtypes="INT32"),
        Case(2, T(0), False, True, dtypes="FLOAT"),
        Case(0.1, T(values=[0.1] * 10), dtypes="FLOAT"),
        Case(0.1, T(values=[0.1] * 9), dtypes="FLOAT", reference=lambda *inputs: torch.tensor(True)),
    ],
    [
        Refused(True, T(3), match="element is DT_BOOL"),
        Refused(1, T(3), out=[T()], match="out is DT_FLOAT"),
        Refused(1, NINE_AXES, match="9 axes"),
        Refused(1, T(3), out=[truths(1)], match="must have 0 axes"),
    ],
)
