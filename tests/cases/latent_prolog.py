"""MlaProlog. Its quantised results may be a code from any reference, so tests/ops/test_mla_prolog.py has them."""

import torch
from harness import UNSUPPORTED
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table

TILING, HIDDEN, RANK = 561002, 1024, 1536


def bf16(x):
    return x.bfloat16().double()


def normalised(x, gamma):
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, 1e-5)


def rotated(x, sin, cos):
    even, odd = x[..., ::2], x[..., 1::2]
    return torch.cat([even, odd], -1) * cos + torch.cat([-odd, even], -1) * sin


def from_strips(memory):
    return memory.reshape(-1, len(memory), 16).transpose(0, 1).reshape(memory.shape)


def cached(cache, rows, slots, mode):
    cache, rows = cache.clone(), rows.flatten(0, -2)
    if slots is None:
        return rows.reshape(cache.shape)
    for slot, row in zip(slots, rows, strict=True):
        block, place = divmod(slot, cache.shape[1])
        if slot >= 0 and "NZ" in mode:
            cache[block].view(-1, cache.shape[1], 16)[:, place] = row.view(-1, 16)
        elif slot >= 0:
            cache[block, place, 0] = row
    return cache


def prolog(x, down, up, absorbed, keys, gamma, key_gamma, sin, cos, latents, ropes, slots, mode, factors=(1, 1)):
    low = bf16(normalised(bf16(x @ from_strips(down)), gamma) * factors[0])
    heads = bf16(low @ from_strips(up)).unflatten(-1, (len(absorbed), -1))
    query = torch.einsum("...nd,ndc->...nc", heads[..., :-64], absorbed)
    keys = bf16(x @ from_strips(keys))
    latents = cached(latents, normalised(keys[..., :512], key_gamma) * factors[1], slots, mode)
    ropes = cached(ropes, rotated(keys[..., 512:], sin, cos), slots, mode)
    return latents, ropes, query, rotated(heads[..., -64:], sin[..., None, :], cos[..., None, :]), None, low, None


def first_versions(*given):
    return prolog(*given[:9], *given[10:12], given[9].flatten().tolist(), given[-1])


def third_version(*given):
    index, ends, mode = given[11], given[19], given[23]
    slots = None if index is None else index.flatten().tolist()
    if "BLK" in mode:
        lengths = [given[0].shape[1]] * len(given[0]) if ends is None else ends.diff(prepend=ends[:1] * 0).tolist()
        blocks = [min(length - start, 16) for length in lengths for start in range(0, length, 16)]
        slots = [block * 16 + place for block, size in zip(slots, blocks, strict=True) for place in range(size)]
    return prolog(*given[:11], slots, mode, given[30:] or (1, 1))


def weight(*shape, dtype="BF16", format="FRACTAL_NZ"):
    return T(*shape, low=-0.1, high=0.1, dtype=dtype, format=format, dense=True)


def operands(*tokens, hidden=HIDDEN, dtype="BF16", rotary=64, format="FRACTAL_NZ"):
    down, up, keys = (weight(*s, dtype=dtype, format=format) for s in ((hidden, RANK), (RANK, 384), (hidden, 576)))
    angles = T(*tokens, rotary, low=-1, high=1, dtype="BF16")
    absorbed, *gammas = (T(*shape, dtype="BF16") for shape in ((2, 128, 512), (RANK,), (512,)))
    return T(*tokens, hidden), down, up, absorbed, keys, *gammas, angles, angles


def caches(*front, dtype="BF16"):
    return T(*front, 1, 512, dtype=dtype), T(*front, 1, 64, dtype="BF16")


def longs(*values):
    return T(values=list(values), dtype="INT64")


def refused(*arguments, status=TILING, dtype="BF16", chip=A2, **options):
    return Refused(*arguments, status=status, dtype=dtype, chip=chip, **options)


SLOTS, PAGES, UNSCALED = longs(17, -1, 2), caches(3, 16), (*[None] * 7, 1e-5, 1e-5)
BEFORE_950 = accepted("", from_a2="BF16", not_on_950="BF16")
table(
    "MlaProlog",
    lambda *given: first_versions(*given)[:4],
    BEFORE_950,
    [Case(*operands(3), SLOTS, *PAGES, *UNSCALED, "PA_BSND", dense=True)],
    [
        refused(*operands(3), SLOTS, *PAGES, status=561003, chip=P310, match="has no kernel"),
        refused(*operands(3), SLOTS, *caches(3, 16, dtype="INT8"), dtype="INT8", status=161002, match="kvCacheRef is"),
        refused(*operands(3), SLOTS, *PAGES, *UNSCALED, "TND", match="cacheModeOptional is 'TND'"),
        refused(*operands(1, 1, 3), SLOTS, *PAGES, match="must have 2 or 3 axes"),
        refused(*operands(3, format="ND"), SLOTS, *PAGES, match="must have FRACTAL_NZ"),
        refused(*operands(3)[:4], weight(1, HIDDEN, 576), *operands(3)[5:], SLOTS, *PAGES, match="2 or 4 axes"),
        refused(*operands(3), SLOTS, *caches(48), match="must have 4 axes"),
        refused(*operands(3, hidden=512), SLOTS, *PAGES, match="He is 512"),
        refused(*operands(3), SLOTS, *PAGES, T(3, 1, dtype="FLOAT"), match="dequantScaleXOptional must be null"),
        refused(*operands(3), longs(1), *PAGES, match="cacheIndex has shape"),
    ],
)
table(
    "MlaPrologV2WeightNz",
    lambda *given: first_versions(*given)[:5],
    BEFORE_950,
    [Case(*operands(1, 3), longs([17, -1, 2]), *PAGES, *UNSCALED, "PA_NZ", dense=True)],
)


def options(mode, ends=None):
    return *[None] * 7, ends and T(values=ends, dtype="INT32"), None, 1e-5, 1e-5, mode


table(
    "MlaPrologV3WeightNz",
    third_version,
    accepted("", from_a2="BF16"),
    [
        (*operands(3), *PAGES, SLOTS, *options("PA_BSND"), 0, 0, 0, 0, 0, 128, 0.5, 3.0),
        Case(*operands(20), *PAGES, longs(2, 0, 1), *options("PA_BLK_NZ", [17, 17, 20]), dense=True),
        Case(*operands(2, 2), *PAGES, longs([2], [0]), *options("PA_BLK_BSND"), dense=True),
        Case(*operands(3), *caches(3), None, *options("TND"), dense=True),
    ],
    [
        refused(*operands(3), *PAGES, SLOTS, *options("PA_BSND"), 3, status=-1, match="weightQuantMode is 3"),
        refused(
            *(*operands(3), *PAGES, SLOTS),
            out=[T(3, 2, 512), T(3, 2, 64), T(3, 2, 1, dtype="FLOAT"), None, None],
            status=-1,
            chip=A950,
            match="dequantScaleQNopeOutOptional must be null",
        ),
        refused(*operands(3, rotary=0), *PAGES, SLOTS, *options("PA_BSND"), 2, 3, status=UNSUPPORTED, match="rotary"),
        refused(*operands(3), *PAGES, longs(), *options("PA_BLK_NZ", [3]), status=UNSUPPORTED, match="have 0 blocks"),
    ],
)
