"""The norms that add a residual first, or quantise their result."""

import math

import torch
from harness import NULL, STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, P310
from tables import T, accepted, table

from cases.codes import E4M3, E8M0, FLOATS, HALVES, INT8, INT32, Valid, dynamic, int8, micro, of, rounded, stored

X, ROW, STATISTIC = T(3, 32), T(32), of("FLOAT", 3, 1)
NO_KERNEL = 561003
FROM_310P = accepted("", FLOATS, on_310p="FLOAT FLOAT16")
# Their sum is 2 or -2 throughout, so that no chip's roundings on the way change a code.
X1, X2 = T(values=[[1.5, -3, 2.5, 0] * 8] * 3), T(values=[[0.5, 1, -0.5, -2] * 8] * 3)
WHOLE = T(values=range(-48, 48, 3))


def rms(x, gamma, epsilon, beta=None):
    rstd = (x.square().mean(tuple(range(-gamma.ndim, 0)), keepdim=True) + epsilon).rsqrt()
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, epsilon) + (0 if beta is None else beta), rstd


def layer(x, gamma, beta, epsilon):
    return torch.native_layer_norm(x, gamma.shape, gamma, beta, epsilon)


gemma = Valid("GemmaRmsNorm", X, ROW)
table(
    "GemmaRmsNorm",
    lambda x, gamma, epsilon: rms(x, 1 + gamma, epsilon),
    accepted("", FLOATS),
    [gemma.everywhere(), gemma.case(x=T(2, 3, 5), gamma=of("FLOAT", 3, 5))],
    [gemma.refused("gamma is DT_FLOAT,", gamma=of("FLOAT", 32), chip=A2)],
)


def in_place(x1, x2, gamma, epsilon):
    y, rstd = rms(x1 + x2, gamma, epsilon)
    return y, x1 + x2, rstd


both = Valid("InplaceAddRmsNorm", X1, X2, ROW)
table(
    "InplaceAddRmsNorm",
    in_place,
    FROM_310P,
    [both.everywhere(), both.case(x1Ref=X, x2Ref=X)],
    [
        both.refused("rstdOut is DT_FLOAT16", rstdOut=T(3, 1)),
        both.refused("9 axes", TILING, x1Ref=T(*[1] * 8, 32)),
        both.refused("must match the last axes", TILING, gamma=T(3)),
        both.refused("x2Ref has shape", TILING, x2Ref=ROW),
        both.refused("must not be empty", TILING, x1Ref=T(3, 0), x2Ref=T(3, 0), gamma=T(0)),
        both.refused("epsilon is -1", TILING, epsilon=-1),
    ],
)


def cast(x1, x2, gamma, epsilon):
    y, rstd = rms(x1 + x2, gamma, epsilon)
    return y, y, rstd, x1 + x2


def cast_of_halves(*arguments):
    y, *others = cast(*arguments)
    return rounded(y, "BF16"), *others


casting = Valid("AddRmsNormCast", X, X, ROW)
table(
    "AddRmsNormCast",
    cast,
    accepted("", HALVES),
    [
        casting.but(x1=X1, x2=X2, epsilon=0).everywhere(),
        casting.case(),
        casting.case(cast_of_halves, chip=A2, dtype="BF16"),
    ],
    [casting.refused("epsilon is -1", TILING, epsilon=-1)],
    gives=lambda swept: "FLOAT",
)


def add_layer_norm(x1, x2, gamma, beta, bias, epsilon, writes_sum):
    total = x1 + x2 + (0 if bias is None else bias)
    return *layer(total, gamma, beta, epsilon), total if writes_sum else None


adding = Valid("AddLayerNorm", X, X, ROW, ROW, ROW, additionalOutput=True)
WIDE = of("FLOAT", 3, 5)
table(
    "AddLayerNorm",
    add_layer_norm,
    FROM_310P,
    [
        adding.everywhere(),
        adding.case(x1=T(2, 3, 5), x2=of("FLOAT", 2, 3, 5), gamma=WIDE, beta=WIDE, biasOptional=None, chip=A2),
        adding.case(biasOptional=X, additionalOutput=False),
    ],
    [
        adding.refused("beta is DT_FLOAT,", beta=of("FLOAT", 32)),
        adding.refused("x2 is DT_INT8", x2=of("INT8", 3, 32), yOut=X, xOut=X),
        adding.refused("x1 is DT_FLOAT16, but must match x2", x2=of("BF16", 3, 32), yOut=X, xOut=X),
        adding.refused("gamma is DT_BFLOAT16", gamma=of("BF16", 32), beta=of("BF16", 32)),
        adding.refused("biasOptional has shape", TILING, biasOptional=T(3)),
    ],
)


def layer_gradients(grad, total, gamma, mean, rstd):
    """By autograd, so `mean` and `rstd` must be those of `total`."""
    inputs = [each.clone().requires_grad_() for each in (total, gamma, gamma)]
    return torch.autograd.grad(layer(*inputs, 0)[0], inputs, grad)


MEANS, RSTDS = T(values=[[0]] * 3, dtype="FLOAT"), T(values=[[0.5]] * 3, dtype="FLOAT")


def add_layer_norm_grad(grad, x1, x2, rstd, mean, gamma, extra):
    inner, *others = layer_gradients(grad, x1 + x2, gamma, mean, rstd)
    return inner + extra, *others


backward = Valid("AddLayerNormGrad", X, X1, X2, RSTDS, MEANS, ROW, X)
table(
    "AddLayerNormGrad",
    add_layer_norm_grad,
    FROM_310P,
    [backward.everywhere()],
    [backward.refused("dsumOptional has shape", UNSUPPORTED, dsumOptional=ROW)],
)


def deep_norm(x, gx, beta, gamma, alpha, epsilon):
    y, mean, rstd = layer(alpha * x + gx, gamma, beta, epsilon)
    return mean, rstd, y


deep = Valid("DeepNorm", T(3, 32, low=0), X, ROW, ROW, 2.0)
table(
    "DeepNorm",
    deep_norm,
    FROM_310P,
    [deep.everywhere()],
    [
        deep.refused("needs more axes than gamma", TILING, x=ROW, gx=ROW),
        deep.refused("meanOut has shape", TILING, meanOut=of("FLOAT", 3), chip=A2),
        deep.refused("must have 3 elements", UNSUPPORTED, meanOut=of("FLOAT", 3, 2), chip=A2),
    ],
    gives=lambda swept: "FLOAT",
)


def deep_norm_grad(grad, x, gx, gamma, mean, rstd, alpha):
    inner, of_gamma, of_beta = layer_gradients(grad, alpha * x + gx, gamma, mean, rstd)
    return alpha * inner, inner, of_beta, of_gamma


SHIFTED = T(values=[[4, -4, 6, 2] * 8] * 3), T(values=[[1, 1, 0, -2] * 8] * 3)  # give 3, -1, 3, -1
backward = Valid("DeepNormGrad", X, *SHIFTED, ROW, T(values=[[1]] * 3, dtype="FLOAT"), RSTDS, 0.5)
table("DeepNormGrad", deep_norm_grad, FROM_310P, [backward.everywhere()])


def static(values, scales, zeros, divides=True, number=INT8):
    if scales is None:
        return None
    return stored((values / scales if divides else values * scales) + (0 if zeros is None else zeros), number)


def add_and_quantise(x1, x2, gamma, scales1, scales2, zeros1, zeros2, beta, axis, epsilon, divides, number=INT8):
    y, _ = rms(x1 + x2, gamma.flatten() if len(gamma) == 1 else gamma, epsilon)
    values = y if beta is None else y + beta
    first, second = (static(values, *each, divides, number) for each in ((scales1, zeros1), (scales2, zeros2)))
    return first, second, x1 + x2, y


def in_halves(x1, x2, gamma, scales, *others):
    total = rounded(x1 + x2, "FLOAT16")
    unit = rounded(total * rms(total, gamma, 1e-6)[1], "FLOAT16")
    return static(rounded(unit * gamma, "FLOAT16"), scales, None), None, total


SCALES, ZEROS = of("FLOAT", 32, low=0.03, high=0.1), of("INT32", 32)
HALVING = T(values=[0.5] * 32, dtype="FLOAT")
added = Valid("AddRmsNormQuant", X, X, ROW, SCALES)
table(
    "AddRmsNormQuant",
    lambda *given: add_and_quantise(*given[:7], None, *given[7:])[:3],
    accepted("", HALVES, "FLOAT", on_310p="FLOAT16"),
    [
        added.but(x1=X1, x2=X2, gamma=WHOLE, scales1=HALVING).everywhere(),
        added.case(scales2Optional=SCALES, zeroPoints1Optional=ZEROS, zeroPoints2Optional=ZEROS),
        added.case(in_halves, chip=A2),
    ],
    [
        added.refused("y2Out is DT_HIFLOAT8", y2Out=of("HIFLOAT8", 3, 32)),
        added.refused("scales1 has 0 axes", scales1=T()),
        added.refused("y1Out has shape", STEP_FAILED, y1Out=of("INT8", 3)),
        added.refused("y1Out is DT_HIFLOAT8", NO_KERNEL, y1Out=of("HIFLOAT8", 3, 32), y2Out=of("HIFLOAT8", 1), chip=A2),
        added.refused("scales2Optional is DT_FLOAT16", NO_KERNEL, scales2Optional=ROW),
        added.refused("scales1 is DT_BFLOAT16", NO_KERNEL, scales1=of("BF16", 32)),
        added.refused("zeroPoints1Optional is DT_FLOAT16", NO_KERNEL, zeroPoints1Optional=ROW),
        added.refused("x2 has shape", UNSUPPORTED, x2=ROW),
        added.refused("no row of x1", UNSUPPORTED, gamma=T(3)),
        added.refused("scales1 has shape", UNSUPPORTED, scales1=of("FLOAT", 1)),
    ],
    gives=int8,
)
second = added.but("AddRmsNormQuantV2", betaOptional=ROW)
exact = second.but(x1=X1, x2=X2, gamma=WHOLE, scales1=HALVING, betaOptional=WHOLE)
single = exact.but(scales1=T(values=[0.5]), zeroPoints1Optional=of("INT8", 1), chip=A2)
NARROW = of("FLOAT8_E4M3FN", 3, 32)
table(
    "AddRmsNormQuantV2",
    lambda *given: (*add_and_quantise(*given)[:3], None),
    accepted("", HALVES, "FLOAT", on_310p="FLOAT16"),
    [
        exact.everywhere(),
        second.case(
            lambda *given: add_and_quantise(*given, E4M3), divMode=False, y1Out=NARROW, y2Out=NARROW, rmsNormOut=X
        ),
        single.case(),
        single.case(add_and_quantise, betaOptional=None, xOut=None, rmsNormOut=X),
    ],
    [
        second.refused("needs xOut", NULL, rmsNormOut=X, chip=A2),
        second.refused("y2Out has shape", y2Out=of("INT8", 1)),
        second.refused("x2 is DT_BFLOAT16", x2=of("BF16", 3, 32)),
        second.refused("9 axes", scales1=of("FLOAT", *[1] * 9)),
        second.refused("scales1 has shape", scales1=of("FLOAT", 1), chip=A2),
        second.refused("must match the last axes", x1=T(3, 5), x2=T(3, 5), chip=A2),
        second.refused("needs 32", x1=T(8), x2=T(8), gamma=T(8), scales1=T(8), betaOptional=None, chip=P310),
        second.refused("without scales2Optional", UNSUPPORTED, zeroPoints2Optional=ZEROS),
    ],
    gives=int8,
)


def rms_norm_quant(x, gamma, beta, scale, offset, epsilon, number=INT8):
    return static(rms(x, gamma.flatten(), epsilon, beta)[0], scale, offset, True, number)


def by_way_of_halves(x, gamma, beta, scale, offset, epsilon):
    return stored(rounded(rms(x, gamma, epsilon, beta)[0] / scale + offset, "FLOAT16"), INT32)


UNIT = T(values=[[2, -2] * 16] * 3)
one = Valid("RmsNormQuant", UNIT, WHOLE, WHOLE, T(values=[0.5]), of("INT8", 1))
table(
    "RmsNormQuant",
    rms_norm_quant,
    accepted("", HALVES, on_310p="FLOAT16", on_310b="FLOAT16"),
    [
        one.everywhere(),
        one.case(x=X, gamma=T(1, 32), beta=T(1, 32), scale=SCALES, offset=ZEROS),
        one.case(by_way_of_halves, x=X, gamma=ROW, beta=ROW, y=of("INT32", 3, 4), chip=A2),
    ],
    [
        one.refused("just one row", STEP_FAILED, gamma=X),
        one.refused("offset is DT_INT32", offset=of("INT32", 1), chip=A2),
        one.refused("offset is DT_INT32", offset=of("INT32", 1)),
        one.refused("gamma has 3 axes", gamma=T(1, 1, 32)),
        one.refused("beta has shape", beta=T(3)),
        one.refused("offset has shape", offset=of("INT8", 32)),
        one.refused("y has shape", y=of("INT8", 32)),
        one.refused("do not hold those of x", y=of("INT32", 3, 32), chip=A2),
        one.refused("y has shape", STEP_FAILED, y=of("INT8", 32), chip=A2),
        one.refused("the result is DT_INT32", STEP_FAILED, y=of("INT4", 3, 32), chip=A2),
        one.refused("epsilon is not positive", UNSUPPORTED, epsilon=0, chip=A2),
    ],
    gives=int8,
)


def keeping_rstd(x, gamma, scale, offset, beta, epsilon, divides, has_rstd):
    y, rstd = rms(x, gamma, epsilon, beta)
    return static(y, scale, offset, divides), rstd


third = Valid("RmsNormQuantV3", X, ROW, T(values=[9]), divMode=False, outputRstd=True)
table(
    "RmsNormQuantV3",
    keeping_rstd,
    accepted("", on_950=FLOATS),
    [third.everywhere()],
    [
        third.refused("rstd is null", NULL, rstd=None),
        third.refused("scale has 2 axes", scale=T(1, 1)),
        third.refused("do not hold those of x", y=of("INT32", 3, 32)),
        third.refused("just one row", STEP_FAILED, beta=X),
        third.refused("scale is DT_BFLOAT16", STEP_FAILED, scale=of("BF16", 1)),
        third.refused("y is DT_UINT8", STEP_FAILED, y=of("UINT8", 3, 32)),
        third.refused("x has 9 axes", STEP_FAILED, x=T(*[1] * 8, 32)),
        third.refused("y has shape", STEP_FAILED, y=of("INT8", 32)),
        third.refused("gamma has shape", STEP_FAILED, gamma=T(3)),
        third.refused("rstd is .* but must be", STEP_FAILED, rstd=of("FLOAT", 3)),
        third.refused("scale has shape", STEP_FAILED, scale=T(3)),
        third.refused("must not be empty", STEP_FAILED, x=T(0, 32)),
    ],
    gives=int8,
)


def quantised_gradient(grad, x, rstd, gamma, scale, offset, mode, divides):
    inputs = [each.clone().requires_grad_() for each in (x, gamma)]
    of_x, of_gamma = torch.autograd.grad(rms(*inputs, 0)[0], inputs, grad)
    return static(of_x, scale, offset, divides), of_gamma


backward = Valid("RmsNormGradQuant", X, UNIT, T(values=[0.5] * 3, dtype="FLOAT"), ROW, T(values=[0.13]), of("INT32", 1))
table(
    "RmsNormGradQuant",
    quantised_gradient,
    accepted("", on_950=FLOATS),
    [backward.everywhere()],
    [
        backward.refused("gamma is DT_BFLOAT16", STEP_FAILED, gamma=of("BF16", 32)),
        backward.refused("dxOut is DT_FLOAT8", STEP_FAILED, dxOut=NARROW),
        backward.refused("quantMode is", STEP_FAILED, quantMode="dynamic"),
        backward.refused("must match the last axes", STEP_FAILED, gamma=T(3)),
        backward.refused("x has 1 axes", STEP_FAILED, x=ROW),
        backward.refused("scalesX has shape", STEP_FAILED, scalesX=ROW),
        backward.refused("rstd is .* but must be", STEP_FAILED, rstd=STATISTIC),
    ],
    gives=int8,
)


def twice_dynamic(x1, x2, gamma, first, second, beta, epsilon, mask=None, number=INT8):
    y, _ = rms(x1 + x2, gamma, epsilon, beta)
    wanted = mask or (True, second is not None)
    sides = [dynamic(y if each is None else y * each, number) for each in (first, second)]
    (y1, scale1), (y2, scale2) = (side if is_set else (None, None) for side, is_set in zip(sides, wanted, strict=True))
    return y1, y2, x1 + x2, scale1, scale2


found = Valid("AddRmsNormDynamicQuant", X, X, ROW, ROW, ROW)
table(
    found.name,
    lambda *given: twice_dynamic(*given[:5], None, *given[5:]),
    accepted("", HALVES),
    [found.everywhere()],
    [
        found.refused("y2Out is DT_HIFLOAT8", y2Out=of("HIFLOAT8", 3, 32)),
        found.refused("scale1Out is DT_FLOAT16", scale1Out=T(3)),
        found.refused("x2 has shape", TILING, x2=ROW),
        found.refused("must be a row of x1", TILING, gamma=T(3)),
        found.refused("y2Out has shape", STEP_FAILED, smoothScale2Optional=None, y2Out=of("INT8", 3, 32)),
        found.refused("scale2Out has shape", STEP_FAILED, smoothScale2Optional=None, scale2Out=of("FLOAT", 3)),
        found.refused("without smoothScale1Optional", UNSUPPORTED, smoothScale1Optional=None),
    ],
    gives=int8,
)
masked = Valid("AddRmsNormDynamicQuantV2", X, X, ROW, None, None, ROW)
EMPTY = T(3, 0)
table(
    masked.name,
    twice_dynamic,
    accepted("", HALVES),
    [
        masked.everywhere(),
        masked.case(
            lambda *given: twice_dynamic(*given, INT32),
            outputMask=[False, True],
            y1Out=of("INT32"),
            y2Out=of("INT32", 3, 4),
            chip=A2,
        ),
        masked.case(
            lambda *given: (None, None, None, torch.full((3,), -math.inf), None),
            x1=EMPTY,
            x2=EMPTY,
            gamma=T(0),
            betaOptional=None,
        ),
    ],
    [
        masked.refused("at least one result", outputMask=[False, False]),
        masked.refused("y2Out is not asked for", smoothScale2Optional=ROW),
        masked.refused("scale1Out is null", NULL, scale1Out=None),
        masked.refused("not asked for is null", UNSUPPORTED, y2Out=None),
        masked.refused("y2Out is DT_INT4", outputMask=[True, True], y2Out=of("INT4", 3, 32)),
        masked.refused("y1Out has shape", TILING, y1Out=of("INT8", 3)),
        masked.refused("do not hold those of x1", y1Out=of("INT32", 3, 32)),
        masked.refused("x1 has 1 axes", UNSUPPORTED, x1=ROW, x2=ROW),
        masked.refused("must be a row of x1", UNSUPPORTED, betaOptional=T(3)),
        masked.refused("x2 has shape", UNSUPPORTED, x2=ROW),
        masked.refused("epsilon is 0", UNSUPPORTED, epsilon=0, chip=A2),
        masked.refused("scale1Out is DT_FLOAT16", NO_KERNEL, scale1Out=T(3)),
        masked.refused("dtype is DT_UINT8", NO_KERNEL, y1Out=of("UINT8", 3, 32), y2Out=of("UINT8", 1)),
        masked.refused("y1Out has shape", UNSUPPORTED, y1Out=of("INT32", 4), y2Out=of("INT32", 1)),
        masked.refused("must have 3 elements", UNSUPPORTED, scale1Out=of("FLOAT", 4)),
    ],
    gives=int8,
)
alone = Valid("RmsNormDynamicQuant", X, ROW, ROW, ROW, chip=A2)
table(
    alone.name,
    lambda x, gamma, smooth, beta, epsilon, number: dynamic(rms(x, gamma, epsilon, beta)[0] * smooth),
    accepted("", HALVES, not_on_950=HALVES),
    [alone.everywhere()],
    [
        alone.refused("yOut is DT_INT4", yOut=of("INT4", 3, 32)),
        alone.refused("epsilon is 0", TILING, epsilon=0),
        alone.refused("must be a row of x", TILING, betaOptional=T(3)),
        alone.refused("scaleOut has shape", TILING, scaleOut=STATISTIC),
        alone.refused("must not be empty", TILING, x=EMPTY, gamma=T(0), smoothScalesOptional=None, betaOptional=None),
    ],
    gives=int8,
)


def rms_micro(x, gamma, beta, epsilon, algorithm, mode, number, has_rstd, dtype="BF16"):
    y, rstd = rms(x, gamma, epsilon, beta)
    return *micro(rounded(y, dtype), -1, mode, number, 32, algorithm), rstd


def added_micro(x1, x2, *others):
    y, scales, rstd = rms_micro(x1 + x2, *others)
    return y, x1 + x2, scales, rstd


blocks = Valid("RmsNormDynamicMxQuant", UNIT, WHOLE, outputRstd=True, dtype="BF16")
table(
    blocks.name,
    rms_micro,
    accepted("", on_950=HALVES),
    [
        blocks.everywhere(),
        blocks.case(x=T(3, 70), gamma=of("FLOAT", 70), beta=of("FLOAT", 70), scaleAlg=1, dstType=E4M3),
    ],
    [
        blocks.refused("rstdOut is null", NULL, rstdOut=None),
        blocks.refused("gamma is DT_FLOAT16", STEP_FAILED, gamma=of("FLOAT16", 32)),
        blocks.refused("yOut is DT_INT8", STEP_FAILED, dstType=INT8),
        blocks.refused("scaleAlg is 2", STEP_FAILED, scaleAlg=2),
        blocks.refused("x has 8 axes", STEP_FAILED, x=T(*[1] * 7, 32)),
        blocks.refused("must be a row of x", STEP_FAILED, gamma=T(3)),
        blocks.refused("a multiple of 2", STEP_FAILED, x=T(3, 3), gamma=T(3)),
        blocks.refused("mxscaleOut is .* but must be", STEP_FAILED, mxscaleOut=of(E8M0, 3, 1)),
    ],
    gives=lambda swept: "FLOAT4_E2M1",
)
blocks = Valid("AddRmsNormDynamicMxQuant", X1, X2, WHOLE, outputRstd=True, dtype="BF16")
table(
    blocks.name,
    added_micro,
    accepted("", on_950=HALVES),
    [blocks.everywhere(), blocks.case(x1=X, x2=X, gamma=ROW)],
    gives=lambda swept: "FLOAT4_E2M1",
)


def add_layer_norm_quant(x1, x2, gamma, beta, bias, scales1, scales2, zeros1, zeros2, mode, epsilon, writes, divides):
    y, *_, total = add_layer_norm(x1, x2, gamma, beta, bias, epsilon, writes)
    if mode == "static":
        return static(y, scales1, zeros1, divides), static(y, scales2, zeros2, divides), total, None, None
    (y1, found1), (y2, found2) = dynamic(y * scales1), dynamic(y * scales2)
    return y1, y2, total, found1, found2


layered = Valid("AddLayerNormQuant", X, X, ROW, ROW, ROW, ROW, ROW, additionalOutput=True)
fixed = layered.but(quantMode="static", scales1Optional=SCALES, scales2Optional=None)
table(
    layered.name,
    add_layer_norm_quant,
    accepted("", on_950=HALVES),
    [layered.everywhere(), fixed.case(zeroPoints1Optional=of("FLOAT", 32), dtype="FLOAT")],
    [
        layered.refused("y1Out is DT_INT4", y1Out=of("INT4", 3, 32)),
        layered.refused("x1 has 1 axes", x1=ROW),
        layered.refused("must match the last axes", gamma=T(3)),
        layered.refused("biasOptional has shape", biasOptional=T(3)),
        layered.refused("takes zero points", zeroPoints1Optional=ROW),
        fixed.refused("scales1Optional is DT_BFLOAT16", NO_KERNEL, scales1Optional=of("BF16", 32)),
        fixed.refused("epsilon is 0", UNSUPPORTED, epsilon=0),
    ],
    gives=int8,
)


def add_layer_norm_quant_v2(x1, x2, gamma, beta, bias, scale, _, zero, *rest):
    y = layer(x1 + x2, gamma[0], beta[0], 1e-5)[0]
    return static(y, scale, zero, False), None, None, None, None, None


LINE = T(1, 32)
single = Valid(
    "AddLayerNormQuantV2", X, X, LINE, LINE, None, T(values=[8]), None, T(values=[3]), None, "static", divMode=False
)
twice = layered.but(single.name)
table(
    single.name,
    add_layer_norm_quant_v2,
    FROM_310P,
    [
        single.everywhere(),
        single.case(lambda x1, x2, g, b, *_: (*[None] * 3, layer(x1 + x2, g[0], b[0], 1e-5)[0], None, None), chip=A2),
        twice.case(lambda *given: (*add_layer_norm_quant(*given)[:3], None, *add_layer_norm_quant(*given)[3:])),
    ],
    [
        twice.refused("quantMode is 'dynamic'", chip=A2),
        twice.refused("x1 has 1 axes", x1=ROW),
        single.refused("needs scales like gamma", gamma=ROW),
        single.refused("beta has shape", beta=ROW),
        single.refused("has one scale", UNSUPPORTED, chip=A2, divMode=True),
        twice.refused("scales1Optional has shape", UNSUPPORTED, scales1Optional=T(3), scales2Optional=None),
    ],
    gives=int8,
)
plain = Valid("LayerNormQuant", X, LINE, LINE, T(values=[0.125]), T(values=[3], dtype="INT8"))
table(
    plain.name,
    lambda x, gamma, beta, scale, zero, mode, eps: (
        static(layer(x, gamma[0], beta[0], eps)[0], scale, zero, True),
        None,
    ),
    accepted("", HALVES, on_950="FLOAT", on_310p="FLOAT16"),
    [plain.everywhere()],
    [
        plain.refused("zeroPointsOptional is null", NULL, zeroPointsOptional=None),
        plain.refused("res is DT_INT32", res=of("INT32", 3, 32)),
        plain.refused("x has 0 axes", x=T()),
        plain.refused("quantMode is 1", quantMode=1),
        plain.refused("scale has shape", scale=T(2)),
        plain.refused("gammma has shape", UNSUPPORTED, gammma=X, beta=X),
    ],
    gives=int8,
)
