"""The random operators' dtypes and refusals. Their distributions are in ops/test_random.py."""

import math

import numpy as np
import torch
from oracle import A2, A910, P310
from tables import Case, Refused, T, accepted, in_place_table, table

NULL, TILING, STEP_FAILED, UNSUPPORTED = 161001, 561002, 561103, 207000
INTEGERS = "INT8 INT16 INT32 INT64 UINT8"
REALS = "FLOAT FLOAT16 DOUBLE"
FLOATS = accepted("FLOAT FLOAT16", "BF16")
X, NINE_AXES = T(3, 37), T(*[1] * 9)
SEEDS = 7, 12
ON_DEVICE = T(values=[7], dtype="INT64"), T(values=[8], dtype="INT64"), 4
NARROW_SEEDS = T(values=[7], dtype="INT32"), *ON_DEVICE[1:]


def both_forms(name, dtypes, cases, refusals, on_device_refusals):
    """`cases` and `refusals` are functions of the seed and offset arguments."""
    table(name, None, dtypes, cases(SEEDS), refusals(SEEDS))
    table(f"{name}Tensor", None, dtypes, cases(ON_DEVICE)[:1], [*refusals(ON_DEVICE), *on_device_refusals])


def floats(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", **options)


both_forms(
    "InplaceUniform",
    accepted(f"{REALS} {INTEGERS}", "BF16"),
    lambda seeds: [(X, 1.0, 9.0, *seeds), floats(T(), 2.0, 2.0, *seeds), floats(T(0, 3), 0.0, 1.0, *seeds)],
    lambda seeds: [
        Refused(X, 1.0, 0.5, *seeds, match="from is 1.0, but must not exceed"),
        Refused(NINE_AXES, 0.0, 1.0, *seeds, match="9 axes"),
    ],
    [
        Refused(X, 0.0, 1.0, *NARROW_SEEDS, match="seedTensor is DT_INT32"),
        Refused(X, 0.0, 1.0, ON_DEVICE[0], None, 4, match="offsetTensor is null", status=NULL),
        Refused(X, 0.0, 1.0, ON_DEVICE[0], None, 4, match="offsetTensor is null", chip=A2, status=NULL),
        Refused(X, 0.0, 1.0, None, *ON_DEVICE[1:], match="seedTensor is null", chip=A2, status=UNSUPPORTED),
        Refused(X, 0.0, 1.0, *NARROW_SEEDS, match="seedTensor of DT_INT32", chip=A2, status=UNSUPPORTED),
    ],
)
both_forms(
    "InplaceRandom",
    accepted(f"{REALS} {INTEGERS} BF16 BOOL COMPLEX64 COMPLEX128", not_on_950="COMPLEX64 COMPLEX128"),
    lambda seeds: [(X, 0, 100, *seeds), floats(T(0), 0, 1, *seeds)],
    lambda seeds: [
        Refused(X, 1, 1, *seeds, match="from is 1, but must be less"),
        Refused(NINE_AXES, 0, 1, *seeds, match="9 axes"),
    ],
    [Refused(X, 0, 1, *NARROW_SEEDS, match="seedTensor is DT_INT32", status=STEP_FAILED)],
)
both_forms(
    "InplaceRandomWithoutFromTo",
    accepted(f"{REALS} {INTEGERS} BF16 BOOL COMPLEX64 COMPLEX128", not_on_950="COMPLEX64 COMPLEX128"),
    lambda seeds: [(X, *seeds)],
    lambda seeds: [
        Refused(NINE_AXES, *seeds, match="9 axes"),
    ],
    [
        Refused(X, *NARROW_SEEDS, match="seedTensor is DT_INT32"),
        Refused(X, None, *ON_DEVICE[1:], match="seedTensor is null", status=NULL),
    ],
)
both_forms(
    "InplaceNormal",
    accepted(f"{REALS} {INTEGERS} BOOL", "BF16"),
    lambda seeds: [(X, 50.0, 2.0, *seeds), floats(T(), 0.0, 0.0, *seeds), floats(T(0), 0.0, 1.0, *seeds)],
    lambda seeds: [
        Refused(X, 0.0, -1.0, *seeds, match="std is -1.0"),
        Refused(NINE_AXES, 0.0, 1.0, *seeds, match="9 axes"),
    ],
    [
        Refused(X, 0.0, 1.0, *NARROW_SEEDS, match="seedTensor is DT_INT32"),
        Refused(X, 0.0, 1.0, None, *ON_DEVICE[1:], match="seedTensor is null", status=NULL),
        Refused(X, 0.0, 1.0, T(dtype="INT64"), *ON_DEVICE[1:], match=r"must have shape \[1\]"),
    ],
)

NORMAL, ZERO = accepted(f"{REALS} BF16"), T(37, low=0, high=0)
table("NormalFloatFloat", None, NORMAL, [Case(1.0, 2.0, *SEEDS, out=[X])])
table(
    "NormalTensorFloat",
    lambda mean, *rest: mean,
    NORMAL,
    [(X, 0.0, *SEEDS), floats(X, 1.0, *SEEDS, out=[T(2, 3, 37)], reference=lambda *rest: None)],
    [Refused(X, 1.0, *SEEDS, out=[T(37)], match="out has shape"), Refused(NINE_AXES, 1.0, *SEEDS, match="9 axes")],
)
table(
    "NormalFloatTensor",
    lambda mean, std, *seeds: std + mean,
    NORMAL,
    [(1.5, ZERO, *SEEDS)],
    [Refused(0.0, T(0), *SEEDS, match="std is empty"), Refused(0.0, X, *SEEDS, out=[T(37)], match="out has shape")],
)
table(
    "NormalTensorTensor",
    lambda mean, std, *seeds: mean + std,
    NORMAL,
    [(T(3, 1), ZERO, *SEEDS)],
    [Refused(X, T(2), *SEEDS, match="do not broadcast")],
)
table(
    "SimThreadExponential",
    None,
    accepted("", "FLOAT FLOAT16 BF16"),
    [(X, 111, 2.0, *SEEDS), floats(X, 111, 2.0, 7, 10, chips=[A2])],
    [
        Refused(X, 110, 2.0, *SEEDS, match="count is 110", status=TILING),
        Refused(X, 111, 0.0, *SEEDS, match="lambda is 0.0", status=TILING, chip=A2),
        Refused(X, 111, -1.0, *SEEDS, match="lambda is -1.0", status=TILING),
        Refused(X, 111, 2.0, 7, 10, match="offset is 10, but must be a multiple of 4", status=TILING),
    ],
)
table(
    "Randperm",
    None,
    accepted(f"{REALS} {INTEGERS}", "BF16"),
    [Case(37, *SEEDS, out=[T(37)]), Case(0, *SEEDS, dtypes="INT64")],
    [Refused(5, *SEEDS, out=[T(4)], match=r"must have shape \[5\]"), Refused(-1, *SEEDS, match=r"shape \[-1\]")],
)


def _rrelu(x, noise, lower, upper, training, *seeds):
    """Where the range is one slope, or outside training."""
    slopes = torch.where(x < 0, (lower + upper) / 2, torch.ones_like(x))
    if training:
        noise = torch.cat([slopes.flatten(), noise.flatten()[x.numel() :]]).reshape(noise.shape)
    return noise, x * slopes


RRELU_CASES = [
    (X, X, 0.25, 0.25, True, *SEEDS),
    floats(X, T(120), 0.25, 0.25, True, *SEEDS),
    floats(X, T(1), 0.1, 0.4, False, *SEEDS),
]
table(
    "RReluWithNoise",
    _rrelu,
    FLOATS,
    RRELU_CASES,
    [
        Refused(X, T(110), 0.1, 0.3, True, *SEEDS, match="noise has 110 elements"),
        Refused(X, X, 0, 0.3, True, *SEEDS, match="lower is DT_INT64"),
        Refused(X, X, 0.1, 0.3, True, *SEEDS, out=[T(111)], match="out has shape"),
        Refused(X, T(*[1] * 33), 0.1, 0.3, False, *SEEDS, match="33 axes"),
        Refused(X, T(3, 37, format="NCHW"), 0.1, 0.3, True, *SEEDS, match="noise has format NCHW"),
    ],
)
table("InplaceRReluWithNoise", lambda *arguments: _rrelu(*arguments)[::-1], FLOATS, RRELU_CASES)

FROM_910 = f"{REALS} {INTEGERS} BOOL"
TOSSES = accepted("", f"{FROM_910} BF16", "UINT16 UINT32 UINT64", on_910=FROM_910)
SURE = np.arange(111).reshape(3, 37) % 3 == 0


def _like(x, chances):
    return (chances + torch.zeros(x.shape)).to(x.dtype)


BERNOULLI = table(
    "Bernoulli",
    lambda x, chance, *seeds: _like(x, chance),
    TOSSES,
    [(X, 1.0, *SEEDS), floats(X, 0.0, 7, 10, chips=[A910, A2])],
    [
        Refused(X, 1, *SEEDS, match="prob is DT_INT64"),
        Refused(X, 1.5, *SEEDS, match="prob is 1.5, but must be from 0 to 1"),
        Refused(X, 0.5, *SEEDS, out=[T(3, 37, dtype="INT8")], match="out is DT_INT8"),
        Refused(X, 0.5, *SEEDS, out=[T(3)], match="out has shape"),
        Refused(NINE_AXES, 0.5, *SEEDS, match="9 axes"),
        Refused(T(3, format="FRACTAL_NZ"), 0.5, *SEEDS, match="format FRACTAL_NZ"),
    ],
)
BERNOULLI_TENSOR = table(
    "BernoulliTensor",
    lambda x, chance, *seeds: _like(x, chance.flatten()[: x.numel()].view(x.shape)),
    TOSSES,
    [
        (X, T(values=SURE, dtype="FLOAT"), *SEEDS),
        floats(T(2, 5), T(values=SURE), *SEEDS),
        floats(X, T(values=[[[1]]]), *SEEDS, reference=lambda x, *rest: _like(x, 1)),
    ],
    [
        Refused(X, NINE_AXES, *SEEDS, match="prob has 9 axes"),
        Refused(X, T(1, format="FRACTAL_NZ"), *SEEDS, match="prob has format"),
        Refused(X, T(5), *SEEDS, match="does not broadcast", status=UNSUPPORTED),
    ],
)
in_place_table(BERNOULLI)
in_place_table(BERNOULLI_TENSOR)

WEIGHTS = T(3, 37, low=0.1)
both_forms(
    "Multinomial",
    accepted(REALS, "BF16"),
    lambda seeds: [
        Case(WEIGHTS, 50, True, *seeds, gives="INT64"),
        floats(WEIGHTS, 37, False, *seeds, gives="INT64"),
        floats(T(values=[0, 0, 2, 0]), 1, False, *seeds, reference=lambda *rest: torch.tensor([2])),
    ],
    lambda seeds: [
        Refused(WEIGHTS, 38, False, *seeds, match="numsamples is 38"),
        Refused(WEIGHTS, 0, True, *seeds, match="numsamples is 0"),
        Refused(T(2, 2, 2), 1, True, *seeds, match="1 or 2 axes"),
        Refused(T(2**24 + 1), 1, True, *seeds, match="16777217 categories"),
        Refused(WEIGHTS, 1, True, *seeds, out=[T(3, 1, dtype="INT32")], match="out is DT_INT32"),
        Refused(WEIGHTS, 1, True, *seeds, out=[T(3, 2, dtype="INT64")], match="out has shape"),
    ],
    [
        Refused(WEIGHTS, 1, True, *NARROW_SEEDS, match="seedTensor is DT_INT32"),
        Refused(T(5001), 1, True, *NARROW_SEEDS, match="seedTensor is DT_INT32", status=NULL),
    ],
)

MASK, LONG_MASK = (T(size, dtype="UINT8", low=0, high=255) for size in (16, 32))
BYTES = accepted("UINT8")


def _filled(byte):
    return lambda shape, *rest: torch.full((-(-math.prod(shape) // 128) * 16,), byte, dtype=torch.uint8)


def _mask_table(name, dtypes, *rest, refusals=()):
    cases = [
        Case([3, 37], 0.3, *rest, out=[T(16)]),
        Case([128], 0.0, *rest, dtypes="UINT8", reference=_filled(255)),
        Case([], 1.0, *rest, dtypes="UINT8", reference=_filled(0)),
    ]
    refusals = [
        Refused([129], 0.3, *rest, out=[MASK], match="out has 16 bytes, but 129 elements take 32"),
        Refused([128], 0.3, *rest, out=[LONG_MASK], match="out has 32 bytes"),
        Refused([8], -0.1, *rest, match="prob is -0.1"),
        Refused([2**62 + 1, 4], 0.3, *rest, out=[MASK], match="beyond 63 bits", status=UNSUPPORTED),
        *refusals,
    ]
    table(name, None, dtypes, cases, refusals)


_mask_table("DropoutGenMask", BYTES, *SEEDS)
_mask_table(
    "DropoutGenMaskV2",
    BYTES,
    *SEEDS,
    "FLOAT16",
    refusals=[Refused([8], 0.3, *SEEDS, "DOUBLE", match="probDataType is DT_DOUBLE", chip=A2, status=STEP_FAILED)],
)
_mask_table(
    "DropoutGenMaskV2Tensor",
    BYTES,
    *ON_DEVICE,
    "FLOAT",
)


def _scaled(x, mask, scale):
    kept = np.unpackbits(mask.numpy(), bitorder="little")[: x.numel()].reshape(x.shape)
    return torch.where(torch.from_numpy(kept) == 1, x * scale, 0)


SPECIAL = T(values=[np.inf, -np.inf, np.nan, 6e4] * 8)
table(
    "DropoutDoMask",
    lambda x, mask, p: _scaled(x if p else x.clone(), mask if p else mask | 255, 1 / (1 - p) if p < 1 else 0),
    FLOATS,
    [
        (X, MASK, 0.25),
        floats(T(5, 3, 17), LONG_MASK, 0.1),
        floats(T(), LONG_MASK, 0.5),
        floats(X, MASK, 0.0),
        floats(X, MASK, 1.0),
        Case(SPECIAL, MASK, 0.5, dtypes="FLOAT16", chips=[P310, A2]),
    ],
    [
        Refused(T(129), MASK, 0.5, match="mask has 16 bytes"),
        Refused(X, T(16, dtype="BOOL"), 0.5, match="mask is DT_BOOL"),
        Refused(X, MASK, 1.5, match="prob is 1.5"),
        Refused(NINE_AXES, MASK, 0.5, match="9 axes"),
        Refused(X, MASK, 0.5, out=[T(3)], match="out has shape"),
        Refused(X, MASK, 0.5, out=[T(3, 37, dtype="INT32")], match="cannot be cast"),
    ],
)
table(
    "DropoutBackward",
    _scaled,
    FLOATS,
    [(X, MASK, 2.0), floats(X, MASK, 1.25), floats(X, MASK, 0.0)],
    [Refused(X, MASK, 0.5, match="scale is 0.5"), Refused(X, LONG_MASK, 2.0, match="mask has 32 bytes")],
)
table(
    "DropoutV3Grad",
    _scaled,
    accepted("", on_950="FLOAT FLOAT16 BF16"),
    [(X, MASK, 1.3)],
    [Refused(X, LONG_MASK, 2.0, match="mask has 32 bytes"), Refused(X, T(16), 2.0, match="mask is DT_FLOAT")],
)
table(
    "Dropout",
    None,
    accepted("FLOAT FLOAT16", "BF16", not_on_950="BF16"),
    [
        (X, 0.3, True, *SEEDS),
        floats(X, 0.3, False, *SEEDS, reference=lambda x, *rest: (x, None)),
        floats(X, 1.0, True, *SEEDS, reference=lambda x, *rest: (x * 0, None)),
    ],
    [
        Refused(X, 2.0, True, *SEEDS, match="p is 2.0"),
        Refused(X, 0.3, True, *SEEDS, out=[X, LONG_MASK], match="maskOut has 32 bytes"),
    ],
)
table(
    "DropoutV3",
    None,
    FLOATS,
    [
        (X, None, 0.3, *SEEDS),
        floats(X, None, 0.0, *SEEDS, chips=[A2], reference=lambda x, *rest: (x, _filled(255)(x.shape))),
        floats(X, None, 1.0, *SEEDS, reference=lambda x, *rest: (x * 0, _filled(0)(x.shape))),
    ],
    [
        Refused(X, T(2, dtype="INT64"), 0.3, *SEEDS, match="must be null"),
        Refused(X, None, 2.0, *SEEDS, match="p is 2.0"),
        Refused(X, None, 0.3, *SEEDS, out=[X, LONG_MASK], match="maskOut has 32 bytes"),
    ],
)
