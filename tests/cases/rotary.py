"""The kin of RotaryPositionEmbedding."""

import torch
from harness import INVALID
from oracle import A2, A3, A950, B310, P310
from tables import Case, Refused, T, accepted, table

from cases.paged_caches import FROM_A2, spoiled

TILING, NO_KERNEL, UNKNOWN = 561002, 561003, 207000
FLOATS = "FLOAT FLOAT16 BF16"


def rotate(x, cos, sin, mode="half"):
    """As much of the last axis as `cos` covers."""
    front, rest = x[..., : cos.shape[-1]], x[..., cos.shape[-1] :]
    if mode == "interleave-half":
        front, mode = torch.cat([front[..., ::2], front[..., 1::2]], -1), "half"
    if mode == "interleave":
        others = torch.stack([-front[..., 1::2], front[..., ::2]], -1).flatten(-2)
    else:
        parts = front.chunk(2 if mode == "half" else 4, -1)
        others = torch.cat([part for a, b in zip(parts[::2], parts[1::2], strict=True) for part in (-b, a)], -1)
    return torch.cat([front * cos + others * sin, rest], -1)


def angles(*shape):
    return T(*shape, low=-1, high=1), T(*shape, low=-1, high=1)


def _apply(query, key, cos, sin, layout=1, mode="half"):
    return rotate(query, cos, sin, mode), rotate(key, cos, sin, mode)


def applying(query=(1, 3, 2, 64), key=(1, 3, 1, 64), cos=(1, 3, 1, 64), *options):
    return T(*query), T(*key), *angles(*cos), *options


_APPLIED = accepted("FLOAT FLOAT16", "BF16", not_on_310b="FLOAT FLOAT16")
table(
    "ApplyRotaryPosEmb",
    _apply,
    _APPLIED,
    [applying()],
    [
        Refused(*applying(), match="needs a 310P", status=NO_KERNEL, chip=B310),
        Refused(T(1, 3, 2, 64, format="FRACTAL_NZ"), *applying()[1:], match="a plain one"),
        Refused(*applying(), 4, match="must have 3 axes", status=TILING),
        Refused(*applying()[:3], T(1, 3, 1, 32), match="sin has shape", status=TILING),
        Refused(*applying(key=(1, 2, 1, 64)), match="keyRef has shape", status=TILING),
        Refused(*applying(cos=(1, 3, 2, 64)), match="cos has shape", status=TILING),
        Refused(*applying(), 2, match="takes 1 .BSND., 4", status=TILING, chip=A2),
        Refused(*applying(cos=(1, 3, 1, 32)), match="needs 64 or 128", status=TILING, chip=P310),
        Refused(*applying(key=(1, 3, 1, 128)), match="keyRef has shape", status=UNKNOWN, chip=A2),
        Refused(*applying((1, 3, 200, 64)), match="201 heads need", status=TILING, chip=A2),
        Refused(*applying(cos=(1, 3, 1, 66)), match="at most the head's size", status=TILING),
    ],
)
table(
    "ApplyRotaryPosEmbV2",
    _apply,
    _APPLIED,
    [
        applying((3, 2, 128), (3, 1, 128), (3, 1, 64), 4),
        Case(*applying((3, 2, 2, 6), (3, 2, 1, 6), (3, 1, 1, 6), 2, "interleave"), dtypes="FLOAT", chips=[A950]),
        Case(*applying((2, 2, 3, 12), (2, 1, 3, 12), (2, 1, 3, 8), 3, "quarter"), dtypes="FLOAT", chips=[A950]),
    ],
    [Refused(*applying(), 1, "third", match="one of half", status=TILING)],
)


def _by_position(positions, query, key, cache, sections, size, pairs_halves=True, cache_mode=0):
    halves = cache[positions].chunk(2, -1)
    if positions.dim() == 2 and cache_mode:
        mixed = [each[0].clone() for each in halves]
        for into, each in zip(mixed, halves, strict=True):
            for turn in (1, 2):
                into[:, turn : 3 * sections[turn] : 3] = each[turn, :, turn : 3 * sections[turn] : 3]
        halves = mixed
    elif positions.dim() == 2:
        halves = [torch.cat([part[n] for n, part in enumerate(each.split(sections, -1))], -1) for each in halves]
    cos, sin = ((each.repeat(1, 2) if pairs_halves else each.repeat_interleave(2, -1))[:, None] for each in halves)
    mode = "half" if pairs_halves else "interleave"
    return tuple(rotate(x.unflatten(1, (-1, size)), cos, sin, mode).flatten(1) for x in (query, key))


def positioned(sections=None, size=32, *options, width=32, tokens=3, heads=2):
    rows = (len(sections),) if sections and sections[0] else ()
    positions, cache = T(*rows, tokens, dtype="INT64", low=0, high=4), T(5, width, low=-1, high=1)
    return positions, T(tokens, int(heads * size)), T(tokens, size), cache, sections, size, *options


table(
    "RopeWithSinCosCache",
    _by_position,
    accepted("", FLOATS),
    [positioned(), Case(*positioned([16] * 4, 128, width=128), dtypes="FLOAT", chips=FROM_A2)],
    [
        *spoiled(
            positioned(),
            [
                (0, T(3, dtype="INT32"), "positions is DT_INT32"),
                (0, T(4, dtype="INT64"), "positions has shape"),
                (1, T(3, 2, 32), "must have 2 axes"),
                (2, T(4, 32), "keyIn has shape"),
            ],
            status=INVALID,
        ),
        Refused(*positioned(), out=[T(3, 32), T(3, 32)], match="queryOut has shape"),
        Refused(*positioned(), out=[T(3, 64), T(3, 64)], match="keyOut has shape"),
        Refused(*positioned(tokens=0), match="must not be empty"),
        Refused(*positioned()[:5], 0, match="must be positive"),
        Refused(*positioned([8, 8]), match="3 or 4 sizes"),
        Refused(*positioned([8, 4, 4]), match="must be one of"),
        Refused(*positioned(None, 40), match="multiples of 16", status=UNKNOWN, chip=A2),
        Refused(*positioned(heads=1.5), match="no whole heads", status=UNKNOWN),
    ],
)
table(
    "RopeWithSinCosCacheV2",
    _by_position,
    accepted("", FLOATS),
    [
        positioned([0, 0, 0], 64, False),
        Case(*positioned([11, 11, 10], 64, True, 1, width=64), dtypes="FLOAT", chips=FROM_A2),
        Case(*positioned([24, 20, 20], 128, True, 1, width=128), dtypes="FLOAT", chips=FROM_A2),
    ],
    [
        Refused(*positioned(None, 32, True, 2), match="must be 0 or 1"),
        Refused(*positioned([16] * 4, 128, True, 1, width=128), match="four sections", status=UNKNOWN),
    ],
)

MODES = ["half", "interleave", "quarter", "interleave-half"]


def _by_matrix(x, cos, sin, mode=0, matrix=None):
    return rotate(x, cos, sin, MODES[mode]) if matrix is None else x * cos + x @ matrix * sin


def turning(x=(2, 3, 2, 32), cos=(1, 3, 1, 32), *options):
    return T(*x), *angles(*cos), *options


BY_MATRIX = turning((2, 3, 2, 32), (1, 3, 1, 32), 1, T(32, 32, low=-1, high=1))
table(
    "RotaryPositionEmbeddingV2",
    _by_matrix,
    accepted("", FLOATS, on_310p="FLOAT FLOAT16"),
    [turning(), Case(*BY_MATRIX, dtypes="FLOAT BF16", chips=[A2, A3])],
    [
        Refused(*BY_MATRIX, match="only a null pointer"),
        *spoiled(BY_MATRIX, [(4, T(32, 32, dtype="FLOAT"), "must match x")], status=INVALID),
        *spoiled(BY_MATRIX, [(0, T(3, 2, 32), "must have 4 axes"), (4, T(32, 16), "rotate has shape")], status=TILING),
    ],
)

HEADS = turning((2, 2, 3, 64), (2, 1, 3, 64))
table(
    "InterleaveRope",
    lambda x, cos, sin: rotate(x, cos, sin, "interleave-half"),
    accepted("", "FLOAT16 BF16", "FLOAT"),
    [HEADS, Case(*turning((2, 2, 3, 64), (2, 1, 1, 64)), dtypes="FLOAT16", chips=FROM_A2)],
    [
        Refused(*turning(), match="cos has shape", status=TILING, chip=A2, dtype="BF16"),
        Refused(T(2, 2, 3, 64, format="FRACTAL_NZ"), *HEADS[1:], match="a plain one"),
        Refused(*HEADS, out=[T(2, 64)], match="out has shape", status=TILING),
    ],
)


def _gradients(dy, cos, sin, x=None, mode=0):
    inputs = [each.clone().requires_grad_() for each in (dy if x is None else x, cos, sin)]
    gradients = torch.autograd.grad(rotate(*inputs, MODES[mode]), inputs, dy)
    return (gradients[0], None, None) if x is None else gradients


def backwards(x=(2, 3, 2, 8), cos=(1, 3, 1, 8), mode=0):
    return turning(x, cos, T(*x), mode)


table(
    "RotaryPositionEmbeddingGrad",
    _gradients,
    accepted("", FLOATS),
    [
        backwards(),
        Case(*turning((3, 2, 8), (3, 1, 8)), dtypes="FLOAT", chips=FROM_A2),
        Case(*backwards(mode=1), dtypes="FLOAT", chips=FROM_A2),
        *(Case(*backwards(cos=(2, 1, 2, 8), mode=mode), dtypes="FLOAT", chips=[A950]) for mode in (2, 3)),
    ],
    [
        Refused(*backwards(cos=(2, 1, 2, 8)), match="cannot sum", status=TILING, chip=A2),
        Refused(*backwards()[:3], T(2, 3, 8), match="xOptional has shape", status=TILING),
        Refused(*backwards(), out=[T(2, 3, 2, 8)] * 3, match="dcosOut has shape", status=TILING),
    ],
)
