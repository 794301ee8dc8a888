"""The quantisers with given scales, which are powers of two here, and those that find one for each row."""

import torch
from harness import NULL, STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A950, P310
from tables import T, accepted, table

from cases.codes import (
    E4M3,
    E5M2,
    FLOATS,
    HALVES,
    HIF8,
    INT4,
    INT8,
    INT32,
    LARGEST,
    NAMED,
    Valid,
    codes,
    dynamic,
    int8,
    of,
    rounded,
    stored,
    strided,
)

X, POWERS = T(3, 16, low=-40, high=40), T(values=[0.25, 1, 4, 2] * 4)


def ascend_quant(x, scale, offset, is_root, mode, number, axis=-1):
    shape = (-1, 1) if axis == -2 else (-1,)
    values = x * scale.reshape(shape) ** (2 if is_root else 1) + (0 if offset is None else offset.reshape(shape))
    return stored(values, number, mode)


v1 = Valid("AscendQuant", X, POWERS, T(16), chip=A2)
table(
    "AscendQuant",
    ascend_quant,
    accepted("", FLOATS, on_310p="FLOAT FLOAT16", not_on_950=FLOATS),
    [
        v1.everywhere(dense=True),
        v1.case(scale=T(values=[0.5]), offset=None, sqrtMode=True, roundMode="floor", dstType=INT32),
    ],
    [
        v1.refused("must be one number, or a row", scale=T(2, 16)),
        v1.refused("offset has shape", offset=T(1)),
        v1.refused("9 axes", x=T(*[1] * 8, 16)),
        v1.refused("y has shape", y=of("INT8", 3)),
        v1.refused("must have 1 or 16 elements", STEP_FAILED, scale=T(1, 1, 16), offset=None),
        v1.refused("not contiguous", UNSUPPORTED, scale=strided("FLOAT16", 16)),
    ],
    gives=int8,
)
v3 = v1.but("AscendQuantV3", chip=A950)
table(
    "AscendQuantV3",
    ascend_quant,
    accepted("", FLOATS, on_310p="FLOAT FLOAT16"),
    [
        v3.everywhere(),
        v3.case(scale=T(values=[0.5, 1, 2]), offset=None, axis=-2, roundMode="ceil", dstType=INT4),
        v3.case(scale=T(values=[16]), offset=None, dstType=E4M3),
        v3.case(scale=T(values=[16]), offset=None, dstType=HIF8),
        v3.case(
            lambda *given: torch.tensor([1.125, 20.0, 16.0]),  # from 16 on, the last 14 bits are the threshold
            x=T(values=[1.0625, 17, 17 + 16383 / 2**19]),
            scale=T(values=[1]),
            offset=None,
            roundMode="hybrid",
            dstType=HIF8,
            dtype="FLOAT",
        ),
        v3.case(x=T(values=[0.5, 1.5, 2.5, -0.5, -300, 300]), scale=T(values=[1]), offset=None),
    ],
    [
        v3.refused("x has 0 axes", x=T()),
        v3.refused("y is DT_UINT8", dstType=4),
        v3.refused("offset is DT_FLOAT,", offset=of("FLOAT", 16)),
        v3.refused("dstType is 2, but must be 29", y=of("INT4", 3, 16)),
        v3.refused("axis is 2", axis=2),
        v3.refused("takes only the last axis", axis=0, chip=P310),
        v3.refused("multiple of 8", x=T(3, 12), dstType=INT32),
        v3.refused("must have 1 or 16 elements", scale=T(3)),
        v3.refused("offset has shape", offset=T(1)),
        v3.refused("the rounding mode is 'floor'", roundMode="floor", dstType=E5M2),
        v3.refused("format FRACTAL_NZ", UNSUPPORTED, x=T(3, 16, format="FRACTAL_NZ")),
    ],
    gives=int8,
)


def anti_quant(x, scale, offset, number, is_root):
    if x.dtype is torch.int32:
        x = ((x[..., None].long() // 16 ** torch.arange(8) + 8) % 16 - 8).flatten(-2)
    shape = (-1,) if len(scale) in (1, x.shape[-1]) else (-1, 1)
    return (x + (0 if offset is None else offset.reshape(shape))) * scale.reshape(shape) ** (2 if is_root else 1)


anti = Valid("AscendAntiQuant", T(3, 16), of("FLOAT", 1), of("FLOAT", 1), dtype="INT8")
table(
    "AscendAntiQuant",
    anti_quant,
    accepted("", "INT4 INT8 INT32", "HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN", on_310p="INT8"),
    [
        anti.everywhere(),
        anti.case(scale=of("BF16", 16), offset=None, dstType=27, sqrtMode=True, chip=A2),
        anti.case(scale=of("FLOAT", 3), offset=of("FLOAT", 3)),
    ],
    [
        anti.refused("y is DT_FLOAT;", dstType=0),
        anti.refused("scale is DT_FLOAT16", scale=of("FLOAT16", 1)),
        anti.refused("dstType is 1", y=of("BF16", 3, 16)),
        anti.refused("sqrtMode is true", sqrtMode=True, dtype="HIFLOAT8"),
        anti.refused("y has shape", y=of("FLOAT16", 3)),
        anti.refused("multiple of 2", x=T(3), dtype="INT4"),
        anti.refused("y has 0 axes", x=T()),
        anti.refused("offset has shape", offset=of("FLOAT", 16)),
        anti.refused("scale has shape", scale=of("FLOAT", 3), offset=None, chip=A2),
        anti.refused("does not fit a result", scale=of("FLOAT", 0), offset=None),
        anti.refused("must be contiguous", x=strided("INT4", 3, 16)),
        anti.refused("does not run along", STEP_FAILED, scale=of("FLOAT", 5), offset=None),
        anti.refused("does not run along", UNSUPPORTED, scale=of("FLOAT", 5, 1), offset=None),
    ],
    gives=lambda swept: "FLOAT16",
)


def by_group(table, ends):
    return table.repeat_interleave(ends.diff(prepend=ends.new_zeros(1)).long(), 0)


ENDS = T(values=[1, 1, 3], dtype="INT32")
grouped = Valid("GroupQuant", X, T(values=[[0.5] * 16, [9] * 16, [1, 2] * 8]), ENDS, T(1))
table(
    "GroupQuant",
    lambda x, scale, ends, offset, number: stored(
        x * by_group(scale, ends) + (0 if offset is None else offset), number
    ),
    accepted("", FLOATS),
    [grouped.everywhere(), grouped.case(offsetOptional=None, dstType=INT32)],
    [
        grouped.refused("offsetOptional is DT_FLOAT,", offsetOptional=of("FLOAT", 1)),
        grouped.refused("groupIndex is DT_FLOAT16", groupIndex=T(3)),
        grouped.refused("y is DT_HIFLOAT8", dstType=HIF8),
        grouped.refused("dstType is 2", y=of("INT4", 3, 16)),
        grouped.refused("must be one number", offsetOptional=T(2)),
        grouped.refused("must have 2 axes", x=T(16)),
        grouped.refused("scale has shape", scale=T(16)),
        grouped.refused("y has shape", y=of("INT8", 3)),
        grouped.refused("at least one group", STEP_FAILED, offsetOptional=T(1, 1)),
    ],
    gives=int8,
)


def dequant_bias(x, by_column, by_row, bias, number):
    before, after = (0, 0) if bias is None else (0, bias) if bias.is_floating_point() else (bias, 0)
    return (x + before) * by_column * (1 if by_row is None else by_row[:, None]) + after


sums = Valid("DequantBias", X, of("FLOAT", 16), of("FLOAT", 3), of("INT32", 16), chip=A2, dtype="INT32")
table(
    "DequantBias",
    dequant_bias,
    accepted("", "INT32"),
    [sums.everywhere(), sums.case(weightScale=of("BF16", 16), biasOptional=of("BF16", 16), outputDtype=27)],
    [
        sums.refused("out is DT_BFLOAT16", outputDtype=27),
        sums.refused("must have 2 axes", TILING, x=T(16)),
        sums.refused("weightScale has shape", TILING, weightScale=of("FLOAT", 3)),
        sums.refused("outputDtype is 0", TILING, outputDtype=0, out=of("FLOAT16", 3, 16)),
        sums.refused("at most 25000", TILING, x=T(25001, 16), activateScaleOptional=None),
    ],
    gives=lambda swept: "FLOAT16",
)


def dynamic_quant(x, smooth, ends=None, number=INT8, is_symmetric=True, mode="pertoken", limit=0):
    if smooth is not None:
        x = x * (by_group(smooth, ends) if ends is not None else smooth[:, None] if mode == "perchannel" else smooth)
    axes = {"pertoken": -1, "perchannel": -2, "pertensor": tuple(range(x.ndim))}[mode]
    if is_symmetric:
        y, scale = dynamic(x, number, axes, limit)
        return y, scale.reshape(1) if mode == "pertensor" else scale, None
    most, highest = LARGEST[NAMED[number]], x.amax(axes, keepdim=True)
    scale = (highest - x.amin(axes, keepdim=True)) / (2 * most + (number in (INT8, INT4)))
    offset = most - highest / scale
    return stored(x / scale + offset, number), scale.squeeze(axes), offset.squeeze(axes)


def in_halves(x, smooth):
    peak = x.abs().amax(-1, keepdim=True)
    scaled = rounded(x * rounded(127 / peak, "FLOAT16"), "FLOAT16")
    return (scaled + scaled.sign() / 2).trunc().long(), peak.squeeze(-1) / 127


WHOLE_ROWS = T(values=[[127, -3, 50, 1] * 8, [-63.5, 0, 2, 7.5] * 8, [0] * 32])
plain = Valid("DynamicQuant", T(2, 3, 32), T(32), chip=A2)
table(
    "DynamicQuant",
    lambda *arguments: dynamic_quant(*arguments)[:2],
    accepted("", HALVES, on_310p="FLOAT16", on_910="FLOAT16"),
    [
        plain.but(x=WHOLE_ROWS, smoothScalesOptional=None).everywhere(),
        plain.case(),
        plain.case(in_halves, smoothScalesOptional=None, chip=P310),
    ],
    [
        plain.refused("yOut is DT_HIFLOAT8", yOut=of("HIFLOAT8", 2, 3, 32)),
        plain.refused("scaleOut is DT_FLOAT16", scaleOut=T(2, 3)),
        plain.refused("x has 1 axes", x=T(32)),
        plain.refused("smoothScalesOptional has shape", smoothScalesOptional=T(3)),
        plain.refused("yOut has shape", yOut=of("INT8", 3)),
        plain.refused("scaleOut has shape", scaleOut=of("FLOAT", 6)),
        plain.refused("a multiple of 32", STEP_FAILED, x=X, smoothScalesOptional=None, chip=P310),
    ],
    gives=int8,
)
second = Valid("DynamicQuantV2", X, T(3, 16), ENDS, chip=A2)
table(
    "DynamicQuantV2",
    dynamic_quant,
    accepted("", HALVES),
    [
        second.everywhere(),
        second.case(dstType=INT32),
        second.case(lambda *given: dynamic_quant(*given, False), "FLOAT16", offsetOut=of("FLOAT", 3)),
    ],
    [
        second.refused("groupIndexOptional is DT_FLOAT16", groupIndexOptional=T(3)),
        second.refused("must have 1 axes", groupIndexOptional=of("INT32", 1, 3)),
        second.refused("groupIndexOptional is DT_INT64", STEP_FAILED, groupIndexOptional=of("INT64", 3)),
        second.refused("from 1 to 1024", STEP_FAILED, groupIndexOptional=of("INT32", 1025)),
        second.refused("smoothScalesOptional has shape", STEP_FAILED, smoothScalesOptional=T(16)),
        second.refused("offsetOut on", UNSUPPORTED, x=T(3, 32), offsetOut=of("FLOAT", 3), chip=P310),
    ],
    gives=int8,
)
third = Valid("DynamicQuantV3", X, None)
table(
    "DynamicQuantV3",
    dynamic_quant,
    accepted("", on_950=HALVES),
    [
        third.everywhere(),
        third.case(quantMode="pertensor", dstType=E4M3),
        third.case(None, "FLOAT16", quantMode="perchannel", smoothScalesOptional=T(3), isSymmetrical=False),
    ],
    [
        third.refused("needs a 950", 561000, chip=A2),
        third.refused("offsetOut must be null", offsetOut=of("FLOAT", 3)),
        third.refused("quantMode is 'each'", quantMode="each"),
    ],
    gives=int8,
)
fourth = third.but("DynamicQuantV4")
table(
    "DynamicQuantV4",
    dynamic_quant,
    accepted("", on_950=HALVES),
    [fourth.everywhere(), fourth.case(dstType=HIF8, dstTypeMax=15)],
    [fourth.refused("from 0 to 32768", STEP_FAILED, dstTypeMax=-1)],
    gives=int8,
)


def gelu_quant(x, scale, offset, form, mode, rounding, number):
    values = torch.nn.functional.gelu(x, approximate=form) * (1 if scale is None else scale)
    return dynamic(values, number) if mode == "dynamic" else (stored(values + offset, number), None)


gelu = Valid("GeluQuant", T(3, 16), T(16))
table(
    "GeluQuant",
    gelu_quant,
    accepted("", on_950=FLOATS),
    [gelu.everywhere(), gelu.case(inputOffsetOptional=T(16), approximate="tanh", quantMode="static", dstType=E5M2)],
    [
        gelu.refused("needs a 950", 361001, chip=A2),
        gelu.refused("quantMode is", quantMode="fixed"),
        gelu.refused("outScaleOptional is null", NULL, outScaleOptional=None),
        gelu.refused("an offset needs a scale", inputScaleOptional=None, inputOffsetOptional=T(16)),
        gelu.refused("inputScaleOptional is DT_INT8", inputScaleOptional=of("INT8", 16)),
        gelu.refused("must match self", inputScaleOptional=of("BF16", 16)),
        gelu.refused("approximate is", approximate="erf"),
        gelu.refused("dstType is 2", y=of("HIFLOAT8", 3, 16)),
        gelu.refused("self has 1 axes", self=T(16)),
        gelu.refused("y has shape", y=of("INT8", 3)),
        gelu.refused("must not be empty", inputScaleOptional=T(0)),
        gelu.refused("one number or a row", STEP_FAILED, inputScaleOptional=T(3)),
    ],
    gives=int8,
)

peak = Valid("QuantMax", X, T(values=[4096], dtype="FLOAT"))
table(
    "QuantMax",
    lambda x, scale, mode, number: (codes(x * scale, NAMED[number]), x.abs().max().reshape(1)),
    accepted("", on_950=FLOATS),
    [peak.everywhere()],
    [
        peak.refused("scale is DT_FLOAT16", scale=T(1)),
        peak.refused("dstType is 35", y=of("HIFLOAT8", 3, 16)),
        peak.refused("y has shape", y=of("FLOAT8_E5M2", 3)),
        peak.refused("x has 0 axes", x=T()),
        peak.refused("amax has shape", amax=T(3)),
    ],
    gives=lambda swept: "FLOAT8_E5M2",
)


def grouped_quant_max(x, scale, ends, mode, number):
    groups = x.tensor_split(ends[:-1].tolist())
    peaks = torch.tensor([max(group.abs().flatten().tolist(), default=0) for group in groups], dtype=x.dtype)
    return codes(x * by_group(scale, ends)[:, None], NAMED[number]), peaks


peaks = Valid("GroupedQuantMax", X, T(values=[2, 3, 0.5], dtype="FLOAT"), T(values=[2, 2, 3], dtype="INT64"))
table(
    "GroupedQuantMax",
    grouped_quant_max,
    accepted("", on_950=FLOATS),
    [peaks.everywhere()],
    [
        peaks.refused("x has 1 axes", x=T(3)),
        peaks.refused("groupList must be DT_INT64", groupList=ENDS),
        peaks.refused("scale is .* but must be", STEP_FAILED, scale=of("FLOAT", 2)),
        peaks.refused("at most 384", STEP_FAILED, scale=of("FLOAT", 385), groupList=of("INT64", 385)),
    ],
    gives=lambda swept: "FLOAT8_E5M2",
)
