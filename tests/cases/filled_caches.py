"""Norms, rotations and quantisers on the way into a cache. The references go token by token."""

import itertools

import torch
from harness import INVALID
from oracle import A2, A3, A950, ALL_DTYPES, CHIPS
from tables import Case, Refused, T, accepted, table

from cases.paged_caches import FROM_A2, NULL, TILING, UNKNOWN, ints, refused, slot_in, spoiled
from cases.rotary import angles, rotate

HALVES = accepted("", "FLOAT16 BF16")
ON_A2, ON_950 = {"dtypes": "FLOAT16", "chips": [A2, A3]}, {"dtypes": "FLOAT16", "chips": [A950]}


def factors(*shape):
    """Powers of two, so that a code is far from a tie in any precision."""
    return T(values=2.0 ** (torch.arange(torch.Size(shape).numel()).reshape(shape) % 3 - 1), dtype="FLOAT")


def codes(values, scale, offset):
    return values if scale is None else (values * scale + (0 if offset is None else offset)).round().clamp(-128, 127)


def normal(x, gamma, epsilon):
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, epsilon)


def _latent(kv, gamma, cos, sin, index, *others):
    caches, (*codings, v, epsilon, layout, gives_both) = [each.contiguous().clone() for each in others[:2]], others[2:]
    values = normal(kv[..., : len(gamma)], gamma, epsilon)
    results = (
        rotate(kv[..., len(gamma) :] if v is None else values, cos, sin, "interleave-half"),
        values if v is None else v,
    )
    index, block_size = index.reshape(len(kv), -1), caches[0].shape[1]
    for cache, result, scale, offset in zip(caches, results, codings[:2], codings[2:], strict=True):
        strip = 16 if scale is None else 32
        for b, s in itertools.product(range(kv.shape[0]), range(kv.shape[2])):
            token, given = codes(result[b, :, s], scale, offset), index[b, s // block_size if "BLK" in layout else s]
            slot = given + s % block_size if "BLK" in layout else given
            if given < 0:
                continue
            if layout == "Norm":
                cache[b, :, slot] = token
            elif "NZ" in layout:
                slot_in(cache.view(len(cache), -1, block_size, strip), slot, "PA_NZ")[:] = token.reshape(-1, strip)
            else:
                slot_in(cache, slot, None)[:] = token
    return *caches, *(results if gives_both else (None, None))


def latent(
    layout="PA", sizes=(64, 512), *, coded=(), heads=0, length=2, index=(17, -1, 0, 33), offsets=False, block=32
):
    """With `heads`, for the values apart."""
    outer, turned = (2, heads or 1, length), 64 if heads else sizes[0]
    shape = (2, heads or 1, 40) if layout == "Norm" else (4, block, heads or 1)
    caches = [T(*shape, size, dtype="INT8" if n in coded else None) for n, size in enumerate(sizes)]
    scales = [factors(heads or 1, size) if n in coded else None for n, size in enumerate(sizes)]
    inputs = T(*outer, sizes[0] if heads else sum(sizes)), T(sizes[not heads]), *angles(*outer, turned)
    options = T(*outer, sizes[1]) if heads else None, 1e-5, layout, layout != "Norm"
    return *inputs, ints(*index, dtype="INT64"), *caches, *scales, *(scales if offsets else [None] * 2), *options


def joined(*arguments, **options):
    whole = latent(*arguments, **options)
    return whole[:11] + whole[12:]


JOINED, SMALL, APART = joined(), joined("PA_NZ", (16, 32), block=16), latent("PA", (192, 128), heads=2)
table(
    "KvRmsNormRopeCache",
    lambda *arguments: _latent(*arguments[:11], None, *arguments[11:]),
    HALVES,
    [
        JOINED,
        Case(*joined("Norm"), **ON_A2),
        Case(*joined("PA_NZ", coded=[1]), **ON_A2),
        Case(*SMALL, **ON_950),
        Case(*joined("PA_BLK_NZ", (16, 32), length=17, index=(48, 0, -1, 16), block=16), **ON_950),
        Case(*joined("PA_BLK_BNSD", (6, 5), coded=[0, 1], index=(64, 0), offsets=True), **ON_950),
    ],
    [
        *spoiled(JOINED, [(4, ints(0), "index is"), (5, T(1, dtype="BF16"), "each must be like kv")], status=INVALID),
        *spoiled(
            JOINED,
            [
                (0, T(2, 576), "4 axes"),
                (0, T(2, 2, 2, 576), "2 heads"),
                (3, T(2, 1, 1, 64), "sin has shape"),
                (4, ints(0, dtype="INT64"), "4 elements"),
                (1, T(256), r"sizes \[576, 512, 64\]"),
                (7, factors(32), "kRopeScaleOptional has shape"),
            ],
            status=TILING,
        ),
        refused(*joined("Norm", coded=[0]), match="only beside vOptional", status=TILING),
        *spoiled(
            SMALL,
            [
                (1, T(24), "do not fill"),
                (1, T(16), "one head"),
                (7, factors(3), "16 elements"),
                (6, T(4, 16, 1, 32, dtype="INT8"), "needs a scale"),
                (6, T(4, 16, 1, 16), "ckvCacheRef has shape"),
            ],
            status=TILING,
            chip=A950,
        ),
        refused(*joined(block=8), match="multiple of 16", status=TILING, chip=A950),
        *spoiled(JOINED, [(7, factors(64), "go with 8-bit codes")], status=UNKNOWN),
        refused(*JOINED[:2], *angles(2, 1, 1, 64), *joined("PA_NZ")[4:], match="cos has shape", status=UNKNOWN),
        Refused(*JOINED, out=[T(1), T(1)], match="kRopeOut has shape", status=UNKNOWN, dtype="BF16"),
    ],
)
table(
    "KvRmsNormRopeCacheV2",
    _latent,
    HALVES,
    [
        latent(),
        Case(*APART, **ON_A2),
        Case(*latent("Norm", (192, 128), heads=2, coded=[1], offsets=True), **ON_A2),
        Case(*latent("PA_NZ", (192, 128), heads=2), **ON_A2),
    ],
    [
        *spoiled(APART, [(0, T(2, 2, 2, 200), "kv has shape")], status=UNKNOWN),
        refused(
            *latent("PA", (192, 128), heads=2, coded=[1])[:8],
            factors(128),
            *APART[9:],
            match="256 elements",
            status=UNKNOWN,
        ),
    ],
)


def _normalised(qkv, query_gamma, key_gamma, cos, sin, index, query, *others):
    caches, (*codings, _, heads) = [each.contiguous().clone() for each in others[:2]], others[2:]
    *parts, values = qkv.unflatten(1, (-1, 128)).split(heads, 1)
    cos, sin = (each.repeat_interleave(len(qkv) // len(each), 0)[:, None] for each in (cos, sin))
    query, keys = (rotate(normal(x, g, 1e-6), cos, sin) for x, g in zip(parts, (query_gamma, key_gamma), strict=True))
    for cache, result, scale, offset in zip(caches, (keys, values), codings[:2], codings[2:], strict=True):
        for token, slot in zip(codes(result, None if scale is None else 1 / scale, offset), index, strict=True):
            if slot >= 0:
                slot_in(cache, slot, "PA_NZ")[:] = token.reshape(cache.shape[1], -1)
    return query.flatten(1), *caches, query.flatten(1), keys.flatten(1), values.flatten(1)


def projected(rows=4, *, is_coded=False):
    cache = T(2, 8, 32, 32, dtype="INT8", dense=True) if is_coded else T(2, 16, 32, 16, dense=True)
    inputs = T(4, 768), T(128), T(128), *angles(rows, 128), ints(40, -1, 0, 7, dtype="INT64"), T(4, 256, dense=True)
    scale = factors(2, 128) if is_coded else None
    return *inputs, cache, cache, scale, scale, None, scale, [2, 2, 6, 128], [2, 2, 2]


PROJECTED, CODED = projected(), projected(2, is_coded=True)
table(
    "QkvRmsNormRopeCache",
    _normalised,
    HALVES,
    [Case(*PROJECTED, out=[T(4, 256)] * 3, chips=FROM_A2), Case(*CODED, out=[None] * 3, **ON_A2)],
    [
        *spoiled(PROJECTED, [(5, ints(0), "index is"), (14, [6], "headNums 3")], status=INVALID, chip=A950),
        *spoiled(
            (*CODED, 1e-6, None),
            [
                (13, [2, 2, 12, 64], "end in 128"),
                (14, [3, 2, 1], "add up to 6"),
                (16, "PA", "must be PA_NZ"),
                (1, T(64), "qGamma has shape"),
                (8, T(2, 16, 32, 16), "go with DT_INT8"),
                (8, T(2, 4, 32, 32, dtype="INT8"), "vCache has shape"),
                (9, factors(128), "256 elements"),
                (9, factors(256), "kScaleOptional has shape"),
            ],
            status=UNKNOWN,
            chip=A950,
        ),
        refused(*PROJECTED[:7], *[T(1, 16, 32, 16)] * 2, *PROJECTED[9:], match="needs 2", status=UNKNOWN, chip=A950),
        Refused(*PROJECTED, out=[T(4, 256), None, None], match="each output", status=NULL, dtype="BF16"),
    ],
    idle={chip: set() if chip == A950 else set(ALL_DTYPES) for chip in CHIPS},
)


def _dequantised(x, cos, sin, *others):
    caches, (indices, *codings) = [each.contiguous().clone() for each in others[:2]], others[2:7]
    by_column, by_token, bias, splits, _, _, gives_both, mode = others[7:]
    if by_column is not None:
        x = (x * by_column * by_token[:, None] + bias) if bias.is_floating_point() else (x + bias) * by_column
    x, size = x.reshape(len(x), -1, x.shape[-1]), cos.shape[-1]
    query, keys, values = (each.unflatten(2, (-1, size)) for each in x.split(splits, -1))
    query, keys = (rotate(each, *(a.reshape(len(x), -1, 1, size) for a in (cos, sin))) for each in (query, keys))
    for cache, result, scale, offset in zip(caches, (keys, values), codings[:2], codings[2:], strict=True):
        tokens = codes(result, 1 / scale, offset)
        for n, start in enumerate(indices.tolist()):
            if mode == "page" and start >= 0:
                slot_in(cache, start, None)[:] = tokens.flatten(0, 1)[n]
            elif start >= 0:
                cache[n, start : start + x.shape[1]] = tokens[n]
    query, keys, values = (each[:, 0] if cos.dim() == 2 else each for each in (query, keys, values))
    return *caches, query, *((keys, values) if gives_both else (None, None))


def whole(*shape, dtype=None, step=1):
    """Few enough bits that no product is rounded."""
    return T(
        values=torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(sum(shape))) * step, dtype=dtype
    )


def split(x, indices, *dequantising, mode="contiguous", offset=None):
    turns = (*x.shape[:-1], *[1] * (len(x.shape) - 2), 16)
    caches, scale = [T(3, 4, 2, 16, dtype="INT8")] * 2, factors(2, 16)
    inputs = x, whole(*turns, step=0.25), whole(*turns, step=-0.5), *caches, indices, scale, scale, offset, offset
    return *inputs, *(dequantising or [None] * 3), [48, 32, 32], None, None, offset is None, mode


SPLIT, SUMS = split(whole(2, 2, 112), ints(2, 0)), (whole(2, 112, dtype="INT32"), ints(9, -1), factors(112))
table(
    "DequantRopeQuantKvcache",
    _dequantised,
    HALVES,
    [
        SPLIT,
        Case(*split(*SUMS, factors(2), whole(112), mode="page", offset=factors(2, 16)), **ON_A2),
        Case(*split(*SUMS, None, whole(112, dtype="INT32"), mode="page"), dtypes="BF16", chips=[A950]),
    ],
    [
        *spoiled(SPLIT, [(5, T(2), "indices is")], status=INVALID),
        *spoiled(
            SPLIT,
            [
                (0, T(112), "2 or 3 axes"),
                (3, T(3, 4, 4, 8, dtype="INT8"), "multiple of 16"),
                (13, [40, 32, 40], "sizeSplits is"),
                (5, ints(0), "indices has shape"),
                (6, factors(16), "32 elements"),
                (0, T(2, 2, 112, dtype="INT32"), "needs weightScaleOptional"),
            ],
            status=TILING,
        ),
        refused(*split(T(4, 112), ints(0, 0, 0, 0)), match="only 3", status=TILING),
        refused(T(2, 2, 65600), *SPLIT[1:13], [65536, 32, 32], match="a core's buffer", status=TILING),
        Refused(*SPLIT, out=[T(1)] * 3, match="192 elements", status=UNKNOWN, dtype="BF16"),
    ],
)
