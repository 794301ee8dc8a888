"""Replacing slices of a table. The references go slice by slice."""

import torch
from harness import INVALID
from oracle import A2, A950, B310, NUMPY, P310
from tables import Case, T, accepted, table

from cases.paged_caches import FROM_A2, TILING, UNKNOWN, ints, refused, spoiled

BYTES = "HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN"


def _by_coordinates(x, indices, updates):
    x, depth = x.clone(), indices.shape[-1]
    for point, update in zip(indices.reshape(-1, depth).tolist(), updates.reshape(-1, *x.shape[depth:]), strict=False):
        if all(0 <= place < size for place, size in zip(point, x.shape, strict=False)):
            x[tuple(point)] = update
    return x


def _carrying(x, indices, updates):
    return _by_coordinates(x.flatten(0, 1), indices[:, :1] * x.shape[1] + indices[:, 1:], updates).reshape(x.shape)


ROWS, BEYOND = (T(5, 3), ints([4], [-1], [0], [5]), T(4, 3)), (T(3, 2, 3), ints([0, 3], [2, 0], [-1, 1]), T(3, 3))
table(
    "ScatterNdUpdate",
    _by_coordinates,
    accepted("FLOAT FLOAT16 BOOL", "BF16 INT8 INT16 INT32 INT64", f"UINT8 {BYTES}", not_on_950="INT16 INT32"),
    [
        ROWS,
        Case(T(3, 2, 4), ints([[2, 1, 3], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]], dtype="INT64"), T(2, 2), dtypes="FLOAT"),
        Case(*BEYOND, dtypes="FLOAT", chips=[A950]),
        Case(*BEYOND, dtypes="FLOAT", chips=[A2], reference=_carrying),
        Case(T(5, 3), ints(2), T(1, 3), dtypes="FLOAT", chips=[A2]),
    ],
    [
        *spoiled(ROWS, [(1, T(4, 1), "indices is DT_FLOAT16")], status=INVALID),
        *spoiled(ROWS, [(1, ints([0, 0, 0]), "1 to 2 coordinates"), (2, T(12), "updates has shape")], chip=A950),
        *spoiled(ROWS, [(2, T(3, 3), "12 are read")], status=UNKNOWN),
    ],
    exact=True,
)


def _by_runs(x, indices, updates, axis):
    x = x.clone()
    points = indices.tolist() if indices.dim() == 2 else enumerate(indices.reshape(-1).tolist())
    for (member, start), update in zip(points, updates, strict=True):
        x[member : member + 1].narrow(axis, start, updates.shape[axis]).copy_(update)
    return x


RUNS, PAIRS = (T(3, 2, 5, 4), ints(3, 0), T(2, 2, 2, 4), -2), ints([2, 1], [0, 3], dtype="INT64")
table(
    "InplaceScatterUpdate",
    _by_runs,
    accepted("FLOAT FLOAT16 INT8 INT32", "BF16", f"UINT8 {BYTES}"),
    [
        RUNS,
        Case(T(3, 2, 5), PAIRS, T(2, 2, 2), -1, dtypes="FLOAT"),
        Case(T(2, 4), T(values=1, dtype="INT32"), T(1, 2), 1),
    ],
    [
        *spoiled(
            RUNS,
            [(1, T(2), "indices is"), (0, T(0, 2), "not be empty"), (2, T(2, 2), "4 axes"), (1, ints([[0]]), "1 or 2")],
            status=INVALID,
        ),
        *spoiled(
            RUNS,
            [(3, 0, "axis is 0"), (2, T(2, 2, 6, 4), "updates has shape"), (1, ints(0), "indices has shape")],
            status=UNKNOWN,
        ),
    ],
    exact=True,
)


def _quantised_runs(dtype):
    def reference(x, indices, updates, scales, zeros=None, axis=-2, *options):
        values = updates.float() / scales.float().flatten() + (0 if zeros is None else zeros.float())
        values = (
            values.round().clamp(-128, 127) if dtype == "INT8" else values.numpy().astype(NUMPY[dtype]).astype("f8")
        )
        return _by_runs(x, indices, torch.as_tensor(values), axis)

    return reference


def quantising(*options, codes="INT8", scales="FLOAT", zeros="INT32", indices=RUNS[1], low=0.01):
    factors = T(1, 4, dtype=scales, low=low, high=low * 9), zeros and T(4, dtype=zeros)
    return T(*RUNS[0].shape, dtype=codes), indices, RUNS[2], *factors, *options


QUANTISING = quantising(-2, -1)
table(
    "InplaceQuantScatter",
    _quantised_runs("INT8"),
    accepted("", "FLOAT16", on_310p="FLOAT16"),
    [QUANTISING, Case(*quantising(scales="BF16", zeros="BF16", indices=PAIRS), dtypes="BF16", chips=FROM_A2)],
    [
        *spoiled(QUANTISING, [(0, T(3), "selfRef is"), (1, T(2), "indices is"), (2, T(2), "4 axes")], status=INVALID),
        refused(*QUANTISING, match="does not have this operator", chip=B310),
        *spoiled(QUANTISING, [(6, 1, "the last axis"), (3, T(3, dtype="FLOAT"), "4 elements")], chip=A950),
    ],
)
table(
    "InplaceQuantScatterV2",
    _quantised_runs("INT8"),
    accepted("", on_950="FLOAT16"),
    [
        QUANTISING,
        *(
            Case(
                *quantising(2, 3, 1, mode, codes=codes, zeros=None, low=0.1),
                dtypes="FLOAT16",
                chips=[A950],
                reference=_quantised_runs(codes),
            )
            for codes, mode in (("FLOAT8_E4M3FN", "rint"), ("HIFLOAT8", "round"))
        ),
    ],
    [refused(*QUANTISING, 1, "round", match="must be rint", status=INVALID, chip=A950)],
)


def _in_lists(tables, indices, updates, mask=None, reduction=None, axis=-2):
    results = [each.clone() for each in tables]
    for number, result in enumerate(results):
        start, length = [*indices[number].reshape(-1).tolist(), updates.shape[axis]][:2]
        if mask is None or mask[number]:
            result[None].narrow(axis, start, length).copy_(updates[number][None].narrow(axis, 0, length))
    return results


IN_LISTS = "FLOAT FLOAT16 INT8 INT16 INT32 UINT8 UINT16 UINT32"
LISTED = [T(2, 5, 3), T(2, 5, 3)], ints(3, 0), T(2, 2, 2, 3), None, "update", -2
table(
    "ScatterList",
    _in_lists,
    accepted("", f"{IN_LISTS} BF16", on_310p=IN_LISTS),
    [
        LISTED,
        Case(
            [T(2, 5)] * 3,
            ints([4, 1], [77, 2], [1, 2]),
            T(3, 2, 2),
            ints(1, 0, 2, dtype="UINT8"),
            None,
            2,
            dtypes="FLOAT",
            chips=[P310],
        ),
    ],
    [
        *spoiled(LISTED, [(3, T(2), "maskOptional is")], status=INVALID),
        *spoiled(
            LISTED,
            [
                (0, [T(2, 5, 3)], "for 1 tensors"),
                (0, [T(2, 5, 3), T(2, 4, 3)], r"varRef\[1\] has shape"),
                (1, ints(0), "indice has shape"),
                (2, T(2, 2, 6, 3), "do not fit"),
                (4, "add", "must be update"),
                (5, 0, "axis is 0"),
            ],
            status=TILING,
        ),
    ],
    exact=True,
)
