"""The quantisers whose scales belong to blocks: the MX formats, tiles, groups of rows, and whole matrices."""

import math

import torch
from harness import STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A950
from tables import T, accepted, table

from cases.codes import (
    E1M2,
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    FLOATS,
    HALVES,
    HIF8,
    INT8,
    INT32,
    LARGEST,
    LEAST_POWER,
    NAMED,
    Valid,
    codes,
    dynamic,
    in_pairs,
    in_tiles,
    int8,
    micro,
    micro_codes,
    of,
    power_for,
    rounded,
    strided,
)

X, ON_950 = T(3, 96), accepted("", on_950=HALVES)
SPECIAL = T(values=[[0] * 32, [math.inf, 1] * 16, [math.nan, 1] * 16, [6, 0.25, -0.25, 0.75, 1.25, -2.5, 5, -5] * 4])


def e2m1(swept):
    return "FLOAT4_E2M1"


def e5m2(swept):
    return "FLOAT8_E5M2"


first = Valid("DynamicMxQuant", X)
table(
    "DynamicMxQuant",
    micro,
    accepted("", on_950=FLOATS),
    [
        first.everywhere(),
        first.case(x=T(70, 6), axis=0, dstType=E4M3, blocksize=64, scaleAlg=1),
        first.case(x=SPECIAL, roundModeOptional="round"),
        first.case(x=T(2, 38), roundModeOptional="floor", dstType=E1M2),
    ],
    [
        first.refused("yOut is DT_INT8", dstType=INT8),
        first.refused("mxscaleOut is DT_UINT8", mxscaleOut=of("UINT8", 3, 2, 2)),
        first.refused("the rounding mode is 'floor'", TILING, roundModeOptional="floor", dstType=E5M2),
        first.refused("dstType is 40", TILING, yOut=of("FLOAT4_E1M2", 3, 96)),
        first.refused("scaleAlg is 1", TILING, scaleAlg=1),
        first.refused("a multiple of 32", TILING, blocksize=48),
        first.refused("blocksize is 64", TILING, blocksize=64, dtype="FLOAT"),
        first.refused("x has 8 axes", TILING, x=T(*[1] * 7, 32)),
        first.refused("axis is 2", TILING, axis=2),
        first.refused("a multiple of 2", TILING, x=T(3, 33)),
        first.refused("mxscaleOut has shape", TILING, mxscaleOut=of(E8M0, 3, 3)),
        first.refused("DT_FLOAT needs 32", TILING, axis=0, dtype="FLOAT"),
    ],
    gives=e2m1,
)
second = first.but("DynamicMxQuantV2", scaleAlg=2)
table(
    "DynamicMxQuantV2",
    micro,
    accepted("", on_950=FLOATS),
    [second.everywhere(), second.case(x=T(40, 32), dstTypeMax=7), second.case(x=T(40, 32), dstTypeMax=7.5)],
    [second.refused("from 6 to 12", TILING, dstTypeMax=5)],
    gives=e2m1,
)
third = first.but("DynamicMxQuantV3")
table(
    "DynamicMxQuantV3",
    micro,
    accepted("", on_950=FLOATS),
    [third.everywhere(), third.case(dstType=E4M3, scaleAlg=1, maxLowBound=20)],
    [third.refused("maxLowBound is 1", TILING, maxLowBound=1)],
    gives=e2m1,
)

anti = Valid("AntiMxQuant", X, of(E8M0, 3, 2, 2, low=0.1, high=9), dtype="FLOAT4_E2M1")
table(
    "AntiMxQuant",
    lambda x, scales, axis, number: x * scales.flatten(-2).repeat_interleave(32, -1)[..., : x.shape[-1]],
    accepted("", on_950="FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E2M1 FLOAT4_E1M2"),
    [anti.everywhere(), anti.case(x=T(3, 70), dstType=0)],
    [
        anti.refused("dstType is 27", y=of("FLOAT", 3, 96)),
        anti.refused("x has 0 axes", x=T()),
        anti.refused("must have 3 axes", mxscale=of(E8M0, 3, 3)),
        anti.refused("axis is 2", axis=2),
        anti.refused("must be contiguous", x=strided("FLOAT4_E2M1", 3, 96)),
        anti.refused("a multiple of 2", STEP_FAILED, x=T(3, 95)),
        anti.refused("axis is 0", STEP_FAILED, axis=0),
        anti.refused("mxscale has shape", STEP_FAILED, mxscale=of(E8M0, 3, 1, 2)),
    ],
    gives=lambda swept: "BF16",
)

for version, options in (("", {}), ("V2", {"scaleAlg": 2, "dstTypeMax": 7})):
    both = Valid(f"DynamicMxQuantWithDualAxis{version}", T(32, 96), **options)
    table(
        both.name,
        lambda x, mode, number, *rule: (*micro(x, -1, mode, number, 32, *rule), *micro(x, -2, mode, number, 32, *rule)),
        ON_950,
        [both.everywhere()],
        [
            both.refused("x has 1 axes", TILING, x=T(96)),
            both.refused("y2Out has shape", TILING, y2Out=of("FLOAT4_E2M1", 96, 32)),
            both.refused("mxscale2Out has shape", TILING, mxscale2Out=of(E8M0, 96, 1, 2)),
        ],
        gives=e2m1,
    )


def in_squares(x, mode, number, *rule):
    _, spread = in_tiles(x, 32, 32, lambda tile: power_for(tile, NAMED[number], *rule))
    return micro_codes(x / spread, NAMED[number], mode), in_pairs(spread[:, ::32], -1), in_pairs(spread[::32], -2)


GROWING = T(values=[[math.sin(row * column) * (row + column) for column in range(70)] for row in range(40)])
squares = Valid("DynamicBlockMxQuant", GROWING)
table(
    "DynamicBlockMxQuant",
    in_squares,
    ON_950,
    [squares.everywhere()],
    [
        squares.refused("scaleAlg is 1", TILING, scaleAlg=1, dstType=E4M3),
        squares.refused("dstTypeMax is 6", TILING, dstTypeMax=6),
        squares.refused("2 or 3 axes", TILING, x=T(1, 1, 32, 32)),
        squares.refused("a multiple of 2", TILING, x=T(3, 33)),
        squares.refused("scale1Out has shape", TILING, scale1Out=of(E8M0, 2, 3)),
    ],
    gives=e2m1,
)


def in_two_levels(x, smooth, mode, outer, inner, dtype=None):
    x = x if smooth is None else rounded(x * smooth, dtype)
    scales, spread = in_tiles(x, 1, outer, lambda tile: tile.abs().max() / 6)
    y, exponents = micro(rounded(x / spread, dtype) if dtype else x / spread, -1, mode)
    return y, scales, exponents


levels = Valid("DynamicDualLevelMxQuant", T(values=[[3, -1, 0.3, 0.8] * 128 + [12, 1, -7, 2] * 8] * 2))
table(
    "DynamicDualLevelMxQuant",
    in_two_levels,
    ON_950,
    [levels.everywhere(), levels.case(lambda *given: in_two_levels(*given, "FLOAT16"), x=X, smoothScaleOptional=T(96))],
    [
        levels.refused("smoothScaleOptional is DT_BFLOAT16", smoothScaleOptional=of("BF16", 544)),
        levels.refused("level0ScaleOut is DT_FLOAT16", level0ScaleOut=T(2, 2)),
        levels.refused("level0BlockSize is 256", TILING, level0BlockSize=256),
        levels.refused("a multiple of 2", TILING, x=T(3, 33)),
        levels.refused("smoothScaleOptional has shape", TILING, smoothScaleOptional=T(3)),
    ],
    gives=e2m1,
)


def block_quant(x, least, mode, number, height, width, limit=0):
    most = limit or LARGEST[NAMED[number]]
    scales, spread = in_tiles(
        x, height, width, lambda tile: min(tile.abs().max() / most, 1 / least if least else math.inf)
    )
    return codes(x / spread, NAMED[number]), scales


tiles = Valid("DynamicBlockQuant", T(2, 256, low=-3), dstType=INT8)
table(
    "DynamicBlockQuant",
    block_quant,
    accepted("", HALVES, "FLOAT"),
    [tiles.everywhere(), tiles.case(x=T(2, 130, 70), minScale=128, dstType=E4M3, rowBlockSize=128, colBlockSize=64)],
    [
        tiles.refused("minScale is -1", TILING, minScale=-1),
        tiles.refused("dstType is 2", TILING, yOut=of("HIFLOAT8", 2, 256)),
        tiles.refused("rowBlockSize is 128", TILING, rowBlockSize=128, chip=A2),
        tiles.refused("colBlockSize is 32", TILING, colBlockSize=32),
        tiles.refused("2 or 3 axes", TILING, x=T(1, 1, 2, 256)),
        tiles.refused("yOut has shape", TILING, yOut=of("INT8", 2)),
        tiles.refused("scaleOut has shape", TILING, scaleOut=of("FLOAT", 2)),
    ],
    gives=int8,
)
limited = tiles.but("DynamicBlockQuantV2")
table(
    "DynamicBlockQuantV2",
    block_quant,
    accepted("", HALVES, "FLOAT"),
    [limited.everywhere(), limited.case(dstType=HIF8, roundModeOptional="round", dstTypeMax=15)],
    [limited.refused("dstTypeMax is 15", TILING, dstTypeMax=15)],
    gives=int8,
)


def by_groups(x, ends, height, quantise, unused):
    """Each group on its own, with its scales from row `first_row // height + group` on."""
    starts = [0, *ends.tolist()]
    parts = [(group, quantise(rows)) for group, rows in enumerate(x.tensor_split(starts[1:-1])) if len(rows)]
    scales = torch.full((len(x) // height + len(ends), *parts[0][1][1].shape[1:]), unused, dtype=x.dtype)
    for group, (_, found) in parts:
        scales[starts[group] // height + group :][: len(found)] = found
    return torch.cat([y for _, (y, _) in parts]), scales


def grouped_block_quant(x, ends, least, mode, number, height, width, kind, limit=0):
    return by_groups(x, ends, height, lambda rows: block_quant(rows, least, mode, number, height, width, limit), 0)


ENDS = T(values=[5, 5, 140, 150], dtype="INT32")
groups = Valid("GroupedDynamicBlockQuant", T(150, 70), ENDS, rowBlockSize=128, colBlockSize=64)
table(
    "GroupedDynamicBlockQuant",
    grouped_block_quant,
    ON_950,
    [groups.everywhere()],
    [
        groups.refused("groupListType is 1", TILING, groupListType=1),
        groups.refused("at least one element", TILING, groupList=of("INT32", 0)),
        groups.refused("scaleOut has shape", TILING, scaleOut=of("FLOAT", 2, 2)),
    ],
    gives=e5m2,
)
limited = groups.but("GroupedDynamicBlockQuantV2", dstType=HIF8, roundModeOptional="round", dstTypeMax=56)
table(
    limited.name,
    grouped_block_quant,
    ON_950,
    [limited.everywhere()],
    [limited.refused("from 0 to 32768", TILING, dstTypeMax=-1)],
    gives=lambda swept: "HIFLOAT8",
)


def grouped_micro(x, ends, mode, number, block, *rule):
    return by_groups(x, ends, 64, lambda rows: micro(rows, 0, mode, number, block, *rule), LEAST_POWER)


groups = Valid("GroupedDynamicMxQuant", T(150, 6), ENDS)
table(
    groups.name,
    grouped_micro,
    ON_950,
    [groups.everywhere()],
    [
        groups.refused("blocksize is 64", blocksize=64),
        groups.refused("dstType is 35", y=of("FLOAT8_E4M3FN", 150, 6)),
        groups.refused("x must be a matrix", x=T(150, 6, 1)),
        groups.refused("mxscale has shape", mxscale=of(E8M0, 3, 6, 2)),
        groups.refused("must be contiguous", mxscale=strided(E8M0, 6, 6, 2)),
    ],
    gives=e5m2,
)
groups = groups.but("GroupedDynamicMxQuantV2", dstType=E2M1, scaleAlg=2)
table(
    groups.name,
    grouped_micro,
    ON_950,
    [groups.everywhere()],
    [groups.refused("a multiple of 2", STEP_FAILED, x=T(150, 5))],
    gives=e2m1,
)


def flat_quant(x, left, right, ratio, limit=0):
    return dynamic(left @ x @ right, INT32, (1, 2), 7 / ratio)


def flat_micro(x, left, right, ratio, limit):
    return micro((left @ x @ right).flatten(1), -1, None, E2M1, 32, 2, limit)


def small_integers(*shape):
    """Whose products every dtype holds exactly."""
    return T(values=torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(len(shape))).numpy())


flat = Valid("FlatQuant", small_integers(2, 4, 16), small_integers(4, 4), small_integers(16, 16), 0.87)
table(
    "FlatQuant",
    flat_quant,
    accepted("", HALVES),
    [flat.everywhere()],
    [
        flat.refused("out is DT_INT8", out=of("INT8", 2, 4, 16)),
        flat.refused("three sizes", x=T(2, 257, 16)),
        flat.refused("kroneckerP1 has shape", kroneckerP1=T(3, 3)),
        flat.refused("out has shape", out=of("INT32", 2, 4, 16)),
        flat.refused("kroneckerP2 has shape", kroneckerP2=T(4, 4)),
        flat.refused("FRACTAL_NZ", x=T(2, 4, 16, format="FRACTAL_NZ")),
        flat.refused("clipRatio is 0", clipRatio=0),
    ],
    gives=lambda swept: "INT32",
)
nibbles = flat.but("FlatQuantV2", dstTypeMax=7, out=of("FLOAT4_E2M1", 2, 64), quantScale=of(E8M0, 2, 1, 2))
table(
    "FlatQuantV2",
    flat_quant,
    accepted("", HALVES),
    [flat.but("FlatQuantV2").everywhere(), nibbles.case(flat_micro, quantScale=of(E8M0, 2, 1, 2))],
    [
        nibbles.refused("from 6 to 12", dstTypeMax=5),
        nibbles.refused("an out of 2 axes", out=of("FLOAT4_E2M1", 2, 4, 16)),
        nibbles.refused("quantScale is DT_FLOAT;", STEP_FAILED, quantScale=of("FLOAT", 2, 1, 2)),
        nibbles.refused("kroneckerP2 has shape", STEP_FAILED, kroneckerP2=T(4, 4)),
        nibbles.refused("out has shape", UNSUPPORTED, out=of("FLOAT4_E2M1", 2, 32)),
        nibbles.refused("not contiguous", UNSUPPORTED, quantScale=strided(E8M0, 2, 1, 2)),
    ],
    gives=lambda swept: "INT32",
)


def flat_groups(x, left, right, groups, ratio, limit, kind):
    results = flat_quant(x, left, right, ratio)
    for each in results:
        each[len(x) if groups is None else 1 :] = 0
    return results


some = flat.but("FlatQuantV3", chip=A2, groupListOptional=T(values=[1, 1], dtype="INT64"))
table(
    some.name,
    flat_groups,
    accepted("", HALVES),
    [
        flat.but(some.name).everywhere(),
        some.case(),
        some.case(groupListOptional=T(values=[[7, 1], [3, 0]], dtype="INT64"), groupListType=2),
    ],
    [
        some.refused("must be null", chip=A950),
        some.refused("groupListType is 3", groupListType=3),
        some.refused("groupListOptional is DT_INT64 of shape", groupListType=2),
    ],
    gives=lambda swept: "INT32",
)


def rotated(x, rotation, alpha, axis, mode, algorithm, limit, trans):
    values = (x.unflatten(-1, (-1, 1, rotation.shape[-1])) @ rotation).flatten(1)
    if alpha is not None:
        groups = values.unflatten(-1, (-1, 32))
        bound = groups.abs().amax(-1, keepdim=True) * alpha
        values = groups.clamp(-bound, bound).flatten(1)
    return values


turned = Valid("RotateQuant", small_integers(2, 128), small_integers(32, 32), None, -1, None)
table(
    turned.name,
    lambda *given: micro(rotated(*given), number=E4M3),
    ON_950,
    [
        turned.everywhere(),
        turned.case(lambda *given: dynamic(rotated(*given), INT32), chip=A2, yOut=of("INT32", 2, 16)),
        turned.case(
            rotation=small_integers(4, 32, 32),
            alpha=T(values=[0.5], dtype="BF16"),
        ),
    ],
    [
        turned.refused("yOut is DT_INT8", yOut=of("INT8", 2, 128)),
        turned.refused("x has 1 axes", chip=A2, x=T(128)),
        turned.refused("rotation has 16 columns", rotation=T(16, 16)),
        turned.refused("rotation has shape", rotation=T(3, 32, 32)),
        turned.refused("FRACTAL_NZ", rotation=T(32, 32, format="FRACTAL_NZ")),
        turned.refused("alpha is given", chip=A2, alpha=T(1)),
        turned.refused("alpha is DT_FLOAT16", alpha=T(1)),
        turned.refused("axis is 0", axis=0),
        turned.refused("trans must be false", trans=True),
        turned.refused("width of x is 64", STEP_FAILED, chip=A2, x=T(2, 64)),
    ],
    gives=lambda swept: "FLOAT8_E4M3FN",
)
both = Valid("GroupedDynamicMxQuantWithDualAxis", T(70, 64), T(values=[5, 70], dtype="INT64"), None)
table(
    both.name,
    lambda x, ends, mode, algorithm, number, limit: (
        *micro(x, -1, mode, number, 32, algorithm),
        *grouped_micro(x, ends, mode, number, 32, algorithm),
    ),
    ON_950,
    [both.everywhere()],
    [both.refused("the pair of scaleAlg", TILING, scaleAlg=0), both.refused("64 columns", TILING, x=T(70, 32))],
    gives=e5m2,
)


def widened_blocks(x, scales, number):
    """E4M3 has 6 binades more above 1 than E2M1."""
    by_row = scales.flatten(1)[:, :3].repeat_interleave(32, 1)
    shared, spread = in_tiles(by_row, 32, 32, lambda tile: tile.max().item() / 2**6)
    by_rows, by_columns = shared.repeat_interleave(32, 0), shared.repeat_interleave(32, 1)
    return codes(x * by_row / spread, NAMED[number]), in_pairs(by_rows, 1), in_pairs(by_columns, 0)


POWERS = T(values=[[[2.0 ** (row % 5), 2.0 ** (row // 20)], [0.25, LEAST_POWER]] for row in range(64)], dtype=E8M0)
wider = Valid("MxToBlockMxQuant", T(64, 96), POWERS, dtype="FLOAT4_E2M1")
table(
    wider.name,
    None,
    accepted("", on_950="FLOAT4_E2M1 FLOAT4_E1M2"),
    [wider.everywhere(), wider.case(widened_blocks)],
    [
        wider.refused("dstType is 36", TILING, y=of("FLOAT8_E5M2", 64, 96)),
        wider.refused("64 . m rows", TILING, x=T(32, 96)),
        wider.refused("mxscale has shape", TILING, x=T(64, 32)),
    ],
    gives=lambda swept: "FLOAT8_E4M3FN",
)
