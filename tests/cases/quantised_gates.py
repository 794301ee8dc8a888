"""SwiGLU with a quantised result."""

import torch
from harness import INVALID, UNSUPPORTED
from oracle import A2, A950
from tables import T, accepted, table

from cases.block_quantisers import grouped_micro
from cases.codes import E2M1, E4M3, E8M0, INT4, INT8, NAMED, codes, dynamic, int8, micro, micro_codes, of, rounded
from cases.gates import FROM_A2, ON_950, gradient, only_first, swiglu, weighted
from cases.grouped_products import listed
from cases.scaled_products import floats
from cases.variants import Call, ints, singles


def by_row(factor, sizes, rows):
    """From a row or a value for each group, and zeros after the last."""
    if sizes is None:
        return factor.reshape(1, -1)
    owners, sizes = sizes.T if sizes.ndim == 2 else (torch.arange(len(sizes)), sizes)
    found = factor.reshape(len(factor), -1)[owners.repeat_interleave(sizes)]
    return torch.cat([found, found.new_zeros(rows - len(found), found.shape[1])])


def smoothed(x, smooth, offsets, groups, is_left, mode, list_type=0, number=INT8):
    sizes = groups if groups is None or list_type else groups.diff(prepend=groups.new_zeros(1))
    values = swiglu(x, 0, is_left) * (1 if smooth is None else by_row(smooth, sizes, len(x)))
    if mode == "static":
        return codes(values + by_row(offsets, sizes, len(x)), NAMED[number]), torch.zeros(len(x))
    y, scales = dynamic(values, number)
    return y, (1 / scales).nan_to_num(posinf=0)


OUTPUTS = {"out": of("INT8", 5, 6), "scales": singles(5)}
INPUTS = {"x": T(5, 12), "smooth": None, "offsets": None, "groups": None, "left": False, "mode": None}
ENDS = listed(1, 1, 4, dtype="INT32")
call = Call(OUTPUTS, **INPUTS)
table(
    "SwiGluQuant",
    smoothed,
    FROM_A2,
    [
        call.first(),
        call.case(smooth=floats(3, 6), groups=ENDS, left=True, mode="dynamic"),
        call.case(smooth=floats(3), offsets=singles(3), groups=ENDS, mode="static"),
    ],
    [
        call.refused("not static or dynamic", mode="fast"),
        call.refused("has no dynamic_msd", UNSUPPORTED, mode="dynamic_msd", smooth=floats(1), offsets=floats(1)),
        call.refused("smoothScalesOptional is null", UNSUPPORTED, mode="static"),
        call.refused("must have 2 or 3", x=T(12)),
        call.refused("yOut has shape", out=of("INT8", 5, 5)),
        call.refused("smoothScalesOptional has shape", UNSUPPORTED, smooth=floats(5)),
    ],
    gives=int8,
)
call = Call(OUTPUTS, **INPUTS, list_type=1, number=INT8)
table(
    "SwiGluQuantV2",
    smoothed,
    FROM_A2,
    [call.first(), call.case(gives="INT4", smooth=floats(3, 6), groups=listed(1, 0, 3, dtype="INT32"), number=INT4)],
    [call.refused("groupListType is 2", list_type=2)],
    gives=int8,
)


def dequantised(x, by_column, by_token, bias, scale, offset, sizes, is_left, mode, *options):
    number, rounding, dim, variant, *clamping = options or (INT8, None, -1, 0)

    def rows_of(factor, otherwise):
        return otherwise if factor is None else by_row(factor, sizes, len(x))

    is_early = bias is not None and not bias.is_floating_point()
    x = (x + rows_of(bias, 0) * is_early).double() * rows_of(by_column, 1)
    x = x * (1 if by_token is None else by_token.reshape(-1, 1)) + rows_of(bias, 0) * (not is_early)
    values = swiglu(x, variant, is_left, *clamping, dim=dim)
    if mode != "dynamic":
        values = (values / rows_of(scale, 1)).nan_to_num(0) + rows_of(offset, 0)
        return codes(values, NAMED[number]), torch.zeros(len(x))
    values = values * rows_of(scale, 1)
    values = values if sizes is None or sizes.ndim == 2 else only_first(values, sizes)
    y, scales = dynamic(values, number)
    return micro_codes(values / scales[:, None], NAMED[number], rounding) if rounding else y, scales


OUTPUTS = {"out": of("INT8", 5, 32), "scales": singles(5)}
NAMES = "by_column", "by_token", "bias", "scale", "offset", "groups"
INPUTS = {"x": T(5, 64), **dict.fromkeys(NAMES), "left": False, "mode": "dynamic"}
SUMS = {"x": ints(5, 64, low=-300, high=300), "by_column": singles(3, 64, low=0.005, high=0.01), "by_token": floats(5)}
SUMS |= {"groups": listed(1, 0, 3)}
ROW = {"x": SUMS["x"], "by_column": singles(64, low=0.005, high=0.01)}
SHORT = accepted("", from_a2="FLOAT16 BF16")
call = Call(OUTPUTS, **INPUTS)
table(
    "DequantSwigluQuant",
    dequantised,
    SHORT,
    [
        call.first(),
        call.case("FLOAT16", **ROW, bias=ints(64, high=50), scale=floats(1), offset=singles(1), mode=None),
        call.case("FLOAT16", **SUMS, bias=singles(3, 64), scale=floats(3, 32), left=True),
        call.case("FLOAT16", **SUMS | {"groups": listed([2, 3], [0, 1], [1, 0])}),
    ],
    [
        call.refused("must be 'static' or 'dynamic'", mode="fast"),
        call.refused("weightScaleOptional is null", x=SUMS["x"]),
        call.refused("needs a multiple of 64", dtype="BF16", x=T(5, 32), groups=listed(5)),
        call.refused("of pairs needs an x of DT_INT32", dtype="BF16", groups=listed([0, 5])),
        call.refused("weightScaleOptional has shape", **ROW | {"by_column": singles(63)}),
        call.refused("size of activationScaleOptional is 4", **ROW, by_token=floats(4)),
        call.refused("must be null for an x of DT_FLOAT16", chip=A950, by_token=floats(5)),
        call.refused("must be null in the dynamic mode", chip=A950, offset=singles(1)),
        call.refused("quantScaleOptional is null", chip=A950, mode="static"),
        call.refused("quantScaleOptional has shape", scale=floats(31)),
        call.refused("x is DT_FLOAT16", groups=listed(5)),
        call.refused("must have 2 or 3", x=T(64)),
        call.refused("number of groups is 0", groups=of("INT64", 0)),
        call.refused("yOut has shape", chip=A950, out=of("INT8", 5, 31)),
        call.refused("yOut has shape", UNSUPPORTED, out=of("INT8", 5, 31)),
    ],
    gives=int8,
)
call = Call(OUTPUTS, **INPUTS, number=INT8, rounding=None, dim=-1, variant=0, limit=2.0, alpha=1.5, shift=0.5)
table(
    "DequantSwigluQuantV2",
    dequantised,
    SHORT,
    [
        call.first(),
        call.case("FLOAT16", [A2], **SUMS, variant=1, left=True),
        call.case("FLOAT16", [A950], gives="FLOAT8_E4M3FN", x=T(4, 6), number=E4M3, dim=0),
        call.case("BF16", [A950], gives="FLOAT4_E2M1", number=E2M1, rounding="round", variant=3, left=True),
    ],
    [
        call.refused("dstType must be 2", chip=A950, number=E4M3),
        call.refused("positive and finite", chip=A950, limit=0.0),
        call.refused("swigluMode is 4", variant=4),
        call.refused("unless activateDim is the last", chip=A950, x=T(4, 64), dim=0, groups=listed(2)),
        call.refused("odd half byte", chip=A950, x=T(5, 6), out=of("FLOAT4_E2M1", 5, 3), number=E2M1),
    ],
    gives=int8,
)


def along(values, axis, ends, mode, number, algorithm):
    """The cases sweep FLOAT16 alone, or have values that both 16-bit dtypes hold."""
    values = rounded(values, "FLOAT16")
    if ends is None or axis == -1:
        return micro(values, axis, mode, number, 32, algorithm)
    return grouped_micro(values, ends, mode, number, 32, algorithm)


def micro_gated(x, sizes, dim, is_left, variant, limit, alpha, bias, kind, axis, number, mode, algorithm, most):
    values = only_first(swiglu(x, variant, is_left, limit, alpha, bias, dim), sizes)
    return along(values, axis, None if sizes is None else sizes.cumsum(0), mode, number, algorithm)


def along_both(values, ends, is_left, mode, algorithm, number, most):
    return tuple(each for axis in (-1, -2) for each in along(values, axis, ends, mode, number, algorithm))


def e4m3(swept):
    return "FLOAT8_E4M3FN"


def on_950(call, **changes):
    return call.case("FLOAT16", [A950], **changes)


HALVES = accepted("", on_950="FLOAT16 BF16")
LARGE = T(values=[[32, 64] * 16 + [3, -5, 0.5, 7] * 8] * 3)  # whose sigmoid is 1, so that nothing is rounded
call = Call(
    {"out": of("FLOAT8_E4M3FN", 3, 32), "scales": of(E8M0, 3, 1, 2)},
    **{"x": LARGE, "groups": None, "dim": -1, "left": True, "variant": 0, "limit": 2.0, "alpha": 1.5, "bias": 0.5}
    | {"kind": 0, "axis": -1, "number": E4M3, "mode": None, "algorithm": 0, "most": 0.0},
)
table(
    "SwigluMxQuant",
    micro_gated,
    HALVES,
    [
        call.first(),
        on_950(call, x=T(6, 70), groups=listed(1, 1), dim=0, left=False, algorithm=1),
        on_950(call, gives="FLOAT4_E2M1", x=T(80, 12), groups=listed(5, 0, 75), variant=1, axis=-2, number=E2M1),
    ],
    [
        call.refused("swigluMode is 1", chip=A950, x=T(6, 32), dim=0, variant=1),
        call.refused("yOut is DT_INT8", INVALID, A950, out=of("INT8", 3, 32)),
        call.refused("axis is 2", chip=A950, axis=2),
        call.refused("x has shape .* must have 2 axes", chip=A950, x=T(2, 6, 32), dim=-2, groups=listed(3)),
        call.refused("yOut has 1 axes", chip=A950, x=T(64), out=of("FLOAT8_E4M3FN", 32)),
        call.refused("groupIndexOptional has shape", chip=A950, groups=listed([1], [2])),
        call.refused("mxscaleOut has shape", chip=A950, scales=of(E8M0, 3, 2, 2)),
        call.refused("a multiple of 2", chip=A950, x=T(3, 6), out=of("FLOAT4_E2M1", 3, 3), number=E2M1),
    ],
    gives=e4m3,
)
BOTH = {
    "y1": call.outputs["out"],
    "by_row": call.outputs["scales"],
    "y2": call.outputs["out"],
    "down": of(E8M0, 1, 32, 2),
}
OPTIONS = {"ends": None, "left": True, "mode": None, "algorithm": 1, "number": E4M3, "most": 0.0}
call = Call(BOTH, x=LARGE, **OPTIONS)
table(
    "SwigluMxQuantWithDualAxis",
    lambda x, ends, is_left, *rest: along_both(swiglu(x, 0, is_left), ends, is_left, *rest),
    HALVES,
    [call.first(), on_950(call, x=T(70, 12), ends=listed(5, 70), left=False)],
    [
        call.refused("maxDtypeValue is 1.0", chip=A950, most=1.0),
        call.refused("x has shape .* must have 2 axes", chip=A950, x=T(2, 3, 64)),
        call.refused("number of groups is 0", chip=A950, ends=of("INT64", 0)),
    ],
    gives=e4m3,
)
call = Call(BOTH, x=LARGE, grad=T(values=[[1, -2] * 16] * 3), **OPTIONS)
table(
    "SwigluBackwardMxQuantWithDualAxis",
    lambda x, grad, *rest: along_both(gradient(swiglu, x, grad), *rest),
    HALVES,
    [call.first(), on_950(call, x=T(5, 64), grad=T(5, 32), ends=listed(2, 5))],
    [
        call.refused("needs activateLeft", chip=A950, left=False),
        call.refused("yGrad is DT_FLOAT;", INVALID, A950, grad=singles(3, 32)),
        call.refused("yGrad has shape", chip=A950, grad=T(3, 31)),
    ],
    gives=e4m3,
)


def group_quantised(x, weights, sizes, factors, number, mode, block, to_powers, limit, most, keeps_origin):
    values, origin = (weighted(x, weights, each, limit) for each in (sizes, None))
    origin = origin if keeps_origin else None
    if mode == 0:
        scales = values.unflatten(1, (-1, 128)).abs().amax(2).clamp(min=1e-4) / 448
        scales = scales.log2().ceil().exp2() if to_powers else scales
        return codes(values / scales.repeat_interleave(128, 1), NAMED[number]), scales, origin
    if mode == 1:
        return *micro(values, -1, None, number, 32, 1, 0, 1e-4), origin
    if mode == 2:
        return codes(values * by_row(factors, sizes, len(x)), "HIFLOAT8"), None, origin
    parts = [values] if sizes is None else values.tensor_split(sizes.cumsum(0))[:-1]
    scales = torch.stack([part.abs().max() for part in parts]) / most
    return codes((values / by_row(scales, sizes, len(x))).nan_to_num(0), "HIFLOAT8"), scales, origin


call = Call(
    {"out": of("HIFLOAT8", 4, 3), "scales": singles(1), "origin": T(4, 3)},
    **{"x": T(4, 6), "weights": None, "sizes": None, "factors": None, "number": E4M3, "mode": 3, "block": 0}
    | {"powers": False, "limit": -1.0, "most": 15.0, "keeps": True},
)
BYTES = {"gives": "FLOAT8_E4M3FN", "x": T(2, 512)}
table(
    "SwigluGroupQuant",
    group_quantised,
    ON_950,
    [
        call.first(),
        on_950(call, **BYTES, mode=0, weights=floats(2), limit=2.0),
        on_950(call, **BYTES, mode=0, powers=True, keeps=False),
        on_950(call, **BYTES, mode=1, powers=True),
        on_950(call, mode=2, sizes=listed(1, 2), factors=floats(2)),
        on_950(call, sizes=listed(1, 2), weights=floats(4)),
    ],
    [
        call.refused("rows of a multiple of 256", chip=A950, mode=0),
        call.refused("a scaleOptional for each group", chip=A950, mode=2),
        call.refused("quantMode is 4", chip=A950, mode=4),
        call.refused("x has 1 axes", chip=A950, x=T(6)),
        call.refused("x is DT_FLOAT;", chip=A950, dtype="FLOAT", mode=0),
        call.refused("dstType is 40", chip=A950, mode=0, number=E2M1),
        call.refused("blockSize is 32", chip=A950, mode=0, block=32),
        call.refused("yOut is DT_INT8", chip=A950, out=of("INT8", 4, 3)),
        call.refused("yScaleOut has shape", chip=A950, scales=singles(2)),
    ],
    gives=lambda swept: "HIFLOAT8",
)
