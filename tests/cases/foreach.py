"""The Foreach operators and the optimisers."""

import math

import numpy as np
import torch
from oracle import A2, A3, A950, P310
from tables import Case, Refused, T, accepted, refuses, table

NO_KERNEL, TILING, STEP_FAILED, NULL, UNSUPPORTED = 561003, 561002, 561103, 161001, 207000
REALS, SMALL = "FLOAT FLOAT16 BF16", "INT8 INT16 UINT8"


def from_a2(names, before_950=""):
    return accepted("", f"{names} {before_950}", not_on_950=before_950)


FLOATS, NUMBERS, WITH_SMALL = from_a2(REALS), from_a2(f"{REALS} INT32"), from_a2(f"{REALS} INT32", SMALL)
TWO = [A2, A3]


def tensors(low=-4, high=4, dtype=None):
    return [T(*shape, low=low, high=high, dtype=dtype) for shape in ((37,), (0, 2), (19,))]


X, POSITIVE, UNIT = tensors(), tensors(1, 4), tensors(-1, 1)


def each(function):
    """For lists of tensors, with a number for all of them, or one for each."""

    def reference(*arguments):
        count = len(next(x for x in arguments if isinstance(x, list)))
        columns = [x if isinstance(x, list) or getattr(x, "ndim", 0) else [x] * count for x in arguments]
        return [function(*row) for row in zip(*columns, strict=True)]

    return reference


def foreach(name, function, dtypes, *arguments, more=(), swept="FLOAT", exact=False):
    for case in more:
        case.chips = [chip for chip in case.chips if dtypes[chip]]
    table(f"Foreach{name}", each(function), dtypes, [Case(*arguments, dtypes=swept), *more], exact=exact)


for name in ("Atan", "Cos", "Cosh", "Erf", "Erfc", "Sigmoid", "Sin", "Sinh", "Tanh"):
    foreach(name, getattr(torch, name.lower()), FLOATS, X)
for name in ("Log", "Log10", "Log1p", "Log2", "Reciprocal", "Sqrt"):
    foreach(name, getattr(torch, name.lower()), FLOATS, POSITIVE)
for name in ("Acos", "Asin", "Tan"):
    foreach(name, getattr(torch, name.lower()), FLOATS, UNIT)
for name in ("Exp", "Expm1"):
    function = getattr(torch, name.lower())
    whole = Case(X[:1], dtypes="INT8", reference=each(lambda x, f=function: f(x.double()).round().to(x.dtype)))
    foreach(name, function, from_a2(REALS, SMALL), X, more=[whole])
foreach(
    "Abs",
    torch.abs,
    FLOATS,
    [T(3, 5), T(), T(0)],
    swept=REALS,
    exact=True,
    more=[
        Case([], dtypes="FLOAT"),
        Case([T(2, 3)], dtypes="FLOAT", out=[[T(6)]], reference=each(lambda x: x.abs().flatten())),
    ],
)
foreach("Neg", torch.neg, WITH_SMALL, X, swept="FLOAT UINT8", exact=True)
foreach("Sign", torch.sign, from_a2(f"{REALS} INT8 INT32 INT64"), X, swept="FLOAT INT64")

# A number's dtype follows the tensors', so a first case, which cannot change it, is accepted with only some.
SINGLE, WIDE_ON_950 = from_a2("FLOAT BF16"), accepted("", "FLOAT BF16", "FLOAT16")
THREE, INTEGER = T(values=3, dtype="FLOAT"), T(values=3, dtype="INT32")
BY_NAME = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Pow": torch.pow,
    "Maximum": torch.clamp_min,
    "Minimum": torch.clamp_max,
}
for name, function in BY_NAME.items():
    by_value, in_tensor = [Case(X[:1], 3, dtypes="INT32")], [Case(X[:1], INTEGER, dtypes="INT32")]
    if name == "Div":
        by_value, in_tensor = [], [Case(X[:1], T(values=3), dtypes="FLOAT16")]
    if name == "Add":
        by_value += [
            Case(X[:1], 3, dtypes="INT8", chips=TWO),
            Case(X[:1], np.float32(0.1), dtypes="FLOAT16", chips=[A950]),
        ]
    foreach(f"{name}Scalar", function, WIDE_ON_950 if name in ("Add", "Mul") else SINGLE, X, THREE, more=in_tensor)
    foreach(f"{name}ScalarV2", function, FLOATS, POSITIVE, 1.5, more=by_value)
    foreach(f"{name}ScalarList", function, FLOATS if name == "Div" else NUMBERS, POSITIVE, [2, 7.5, 3])
foreach("PowScalarAndTensor", torch.pow, NUMBERS, 2, POSITIVE, swept="FLOAT INT32")
foreach("MulList", torch.mul, from_a2(f"{REALS} INT32 {SMALL}"), X, X, swept="FLOAT BF16 INT16")
foreach("DivList", torch.div, FLOATS, X, POSITIVE)
foreach("PowList", torch.pow, NUMBERS, POSITIVE, X)
foreach("MaximumList", torch.maximum, NUMBERS, X, X, exact=True)
foreach("MinimumList", torch.minimum, NUMBERS, X, X, exact=True)
for name, function in (("Add", lambda x, y, alpha: x + alpha * y), ("Sub", lambda x, y, alpha: x - alpha * y)):
    foreach(f"{name}List", function, SINGLE, X, X, THREE, more=[Case(X[:1], X[:1], INTEGER, dtypes="INT32")])
    foreach(f"{name}ListV2", function, FLOATS, X, X, 0.5, more=[Case(X[:1], X[:1], 3, dtypes="INT16", chips=TWO)])
for name, function in (("mul", lambda x, y, z, s: x + s * y * z), ("div", lambda x, y, z, s: x + s * y / z)):
    foreach(f"Addc{name}Scalar", function, WIDE_ON_950 if name == "mul" else SINGLE, X, X, POSITIVE, THREE)
    foreach(f"Addc{name}ScalarV2", function, FLOATS, X, X, POSITIVE, -0.5)
    foreach(f"Addc{name}ScalarList", function, NUMBERS if name == "mul" else FLOATS, X, X, POSITIVE, T(3))
foreach("LerpList", torch.lerp, FLOATS, X, X, UNIT)
foreach("LerpScalar", torch.lerp, FLOATS, X, X, 0.1, swept="FLOAT FLOAT16")

HALVES = [T(values=[-2.5, -1.5, -0.7, 0.49999997, 0.5, 1.2, 2, 2.2, 2.5, 3, 8388609])]
ROUNDINGS = {
    1: torch.round,
    2: torch.floor,
    3: torch.ceil,
    4: lambda x: (x.abs() + 0.5).floor() * x.sign(),
    5: torch.trunc,
    6: lambda x: torch.where(x.floor() % 2 == 1, x.floor(), x.ceil()),
    7: lambda x: x - x.trunc() if x.is_floating_point() else x * 0,
}
ROUNDED = from_a2(REALS, "INT16")


def _rounded(x, mode):
    return ROUNDINGS.get(int(mode), torch.clone)(x)


MODES = [Case(HALVES, mode, dtypes="FLOAT", dense=True) for mode in range(8)] + [Case(X[:1], 7, dtypes="INT16")]
foreach("RoundOffNumber", _rounded, ROUNDED, X, T(values=2, dtype="INT8"), exact=True)
foreach("RoundOffNumberV2", _rounded, ROUNDED, X, 1, exact=True, more=MODES)

COPIED = from_a2(f"{REALS} DOUBLE {SMALL} INT32 INT64 UINT16 UINT32 BOOL")
CONVERSIONS = [Case(X, dtypes="FLOAT", out="BF16"), Case(X, dtypes="FLOAT16", out="FLOAT")]
foreach("Copy", torch.clone, COPIED, X, swept="FLOAT BOOL", exact=True, more=CONVERSIONS)
foreach("ZeroInplace", torch.zeros_like, from_a2(f"{REALS} INT16 INT32"), X, swept="FLOAT INT16")
foreach(
    "Norm",
    lambda x, order: torch.linalg.vector_norm(x, order),
    FLOATS,
    [T(5, 37), T(), T(0)],
    2,
    swept="FLOAT BF16",
    more=[Case(X, 1.0, dtypes="FLOAT"), Case(X[:1], math.inf, dtypes="FLOAT", chips=[A950])],
)

ONE, NINE = [T(4)], [T(*[1] * 9)]
refuses(
    "ForeachAbs",
    [
        Refused(ONE, match="has no kernel", chip=P310, status=NO_KERNEL),
        Refused(ONE, out=[ONE * 2], match="must be as long", status=TILING),
        Refused(ONE, out=[[T(4, dtype="BF16")]], match=r"out\[0\] is DT_BFLOAT16"),
        Refused([T(4), T(4, dtype="BF16")], match=r"x\[1\] is DT_BFLOAT16", status=TILING),
        Refused(NINE, match="9 axes", status=TILING),
        Refused(ONE, out=[[T(3)]], match="needs at least 4", status=TILING),
        Refused(ONE * 257, match="at most 256", status=TILING),
        Refused([T(4), None], out=[ONE * 2], match=r"x\[1\] is null", status=NULL),
    ],
)
refuses(
    "ForeachSqrt",
    [
        Refused(ONE, match="does not have this operator", chip=P310),
        Refused(ONE, out=[[T(5)]], match=r"out\[0\] has shape \[5\]"),
        Refused([T(4, format="FRACTAL_NZ")], match="format FRACTAL_NZ"),
    ],
)
refuses("ForeachMaximumList", [Refused(ONE, [T(1)], match=r"x2\[0\] has shape \[1\]", status=TILING)])
refuses("ForeachAddListV2", [Refused(ONE, ONE, 1, dtype="INT8", match="no kernel for DT_INT8", status=STEP_FAILED)])
refuses("ForeachAddList", [Refused(ONE, ONE, T(dtype="DOUBLE"), match="alpha as DT_DOUBLE", status=STEP_FAILED)])
refuses("ForeachAddScalar", [Refused(ONE, T(2), match="scalar has 2 elements", status=TILING)])
refuses(
    "ForeachAddScalarV2",
    [
        Refused(ONE, 1, match="scalar is DT_INT64, but must be DT_FLOAT or DT_DOUBLE"),
        Refused(ONE, np.float32(1), dtype="FLOAT16", chip=A2, match="scalar is DT_FLOAT"),
    ],
)
refuses("ForeachAddScalarList", [Refused(ONE, [1, 2], match="2 scalars for 1 tensors", status=TILING)])
refuses(
    "ForeachAddcmulScalarList",
    [
        Refused(ONE, ONE, ONE, T(1, dtype="BF16"), match="scalars is DT_BFLOAT16"),
        Refused(*[ONE * 129] * 3, T(129), match="at most 128", status=TILING),
        Refused(ONE, ONE, ONE, T(2), match="scalars has 2 elements", status=TILING),
    ],
)
refuses(
    "ForeachMinimumScalarV2",
    [
        Refused([], 1.0, out=[[]], match="the lists are empty"),
        Refused([T(4), None], 1.0, out=[ONE * 2], match=r"x\[1\] is null"),
        Refused(ONE, 65505.0, dtype="FLOAT16", match="beyond the range"),
    ],
)
refuses("ForeachSubScalarV2", [Refused(ONE, 1.0, out=[[T(4, format="NCHW")]], match="has format NCHW")])
refuses("ForeachLog1p", [Refused(ONE * 129, match="at most 128", status=TILING)])
refuses("ForeachMulScalarV2", [Refused(ONE * 257, 1.0, match="at most 256")])
refuses("ForeachLerpScalar", [Refused(ONE, ONE, 1, match="weight is DT_INT64")])
refuses("ForeachRoundOffNumberV2", [Refused(ONE, 1.0, match="roundMode is DT_DOUBLE")])
refuses(
    "ForeachCopy",
    [
        Refused(ONE, out=[[]], match=r"have \[1, 0\] tensors"),
        Refused(ONE, out=[[T(4, dtype="DOUBLE")]], match="cannot convert"),
        Refused(ONE * 257, match="at most 256", status=STEP_FAILED),
    ],
)
refuses("ForeachZeroInplace", [Refused(ONE * 257, match="at most 256", status=TILING)])
refuses(
    "ForeachNorm",
    [
        Refused(ONE, 2, out=[ONE], match="has 4 elements, but must have 1", status=TILING),
        Refused(ONE * 257, 2, match="at most 256", status=TILING),
    ],
)


def _unscaled(grads, found, factor):
    return [x * factor for x in grads], found if all(x.isfinite().all() for x in grads) else torch.ones_like(found)


def single(value, dtype="FLOAT"):
    return T(values=value, dtype=dtype)


table(
    "ForeachNonFiniteCheckAndUnscale",
    _unscaled,
    accepted("", REALS, on_310p="FLOAT FLOAT16"),
    [
        (X, single([0]), single(0.25)),
        *(
            Case([T(5), T(values=[1, special, 2])], single(before), single(0.5), dtypes="FLOAT", dense=True)
            for before, special in ((0, math.inf), (0, -math.inf), (0, math.nan), (1, 3e38))
        ),
    ],
    [
        Refused(ONE, T(dtype="BF16"), T(), match="foundInf is DT_BFLOAT16"),
        Refused(ONE, T(), T(2), match="invScale has 2 elements", status=TILING),
        Refused(ONE * 257, T(), T(), chip=A2, match="at most 256", status=TILING),
    ],
)


def _adam_w(w, m, v, peak, grad, step, *numbers):
    names = "lr", "beta1", "beta2", "weight_decay", "eps"
    options = {name: float(np.float32(x)) for name, x in zip(names, numbers, strict=False)}
    w, m, v, grad = (x.contiguous() for x in (w, m, v, grad))
    peaks = [peak.contiguous()] if numbers[5] else []
    steps = [step.float().reshape(()) + 1]
    torch._fused_adamw_([w], [grad], [m], [v], peaks, steps, **options, amsgrad=numbers[5], maximize=numbers[6])
    return w, m, v, peaks[0] if peaks else peak


W, SQUARES, NARROW = T(3, 37), T(3, 37, low=0.1), T(3, 37, dtype="BF16")
ADAM = 0.1, 0.9, 0.999, 0.1, 1e-3
table(
    "ApplyAdamWV2",
    _adam_w,
    accepted("FLOAT FLOAT16", "BF16"),
    [
        (W, W, SQUARES, None, W, single([0]), *ADAM, False, False),
        Case(W, W, SQUARES, SQUARES, W, single(99, "INT64"), *ADAM, True, True, dtypes="FLOAT"),
        Case(W, W, SQUARES, SQUARES, NARROW, single(3), *ADAM, False, False, dtypes="FLOAT", dense=True),
    ],
    [
        Refused(W, W, W, None, W, T(), *ADAM, True, match="amsgrad needs it", status=NULL),
        Refused(W, W, W, None, W, T(dtype="INT32"), 0.1, match="step is DT_INT32"),
        Refused(W, W, W, None, T(37), T(), 0.1, match="grad has shape"),
        Refused(W, W, W, None, W, T(2), 0.1, match="step has 2 elements"),
    ],
)


def _sgd(params, grads, buffers, scale, *numbers):
    names = "weight_decay", "momentum", "lr", "dampening", "nesterov", "maximize", "is_first_step"
    options = dict(zip(names, numbers, strict=True))
    torch._fused_sgd_(params, grads, buffers or [], **options, grad_scale=scale and scale.float())
    return params, grads, buffers


table(
    "FusedSgd",
    _sgd,
    FLOATS,
    [
        (X, X, X, None, 0.25, 0.875, 0.5, 0.25, False, False, False),
        Case(X, X, X, single(4), 0.25, 0.5, 0.5, 0.0, True, True, False, dtypes="FLOAT"),
        Case(X, X, X, None, 0.0, 0.5, 0.5, 0.25, False, False, True, dtypes="FLOAT", dense=True),
        Case(X, X, None, None, 0.0, 0.0, 0.5, 0.0, False, False, False, dtypes="FLOAT", dense=True),
    ],
    [
        Refused(ONE, ONE, None, None, 0.0, 0.0, -1.0, match="lr is -1.0"),
        Refused(ONE, ONE, ONE, None, 0.0, 0.5, 1.0, 0.5, True, match="nesterov needs"),
        Refused(ONE, ONE, [], None, 0.0, 0.5, 1.0, match="must be momentum buffers"),
        Refused(ONE, ONE, ONE, None, 0.0, 0.0, 1.0, match="must be no momentum buffers"),
        Refused([], [], None, None, 0.0, 0.0, 1.0, match="not empty"),
        Refused([T(0)], [T(0)], None, None, 0.0, 0.0, 1.0, match="every tensor of paramsRef is empty"),
        Refused(ONE, ONE, None, None, 0.0, 0.0, 1.0, match="no kernel", chip=P310, status=STEP_FAILED),
        Refused(NINE, NINE, None, None, 0.0, 0.0, 1.0, match="9 axes"),
        Refused(ONE, [T(5)], None, None, 0.0, 0.0, 1.0, match=r"gradsRef\[0\] has shape"),
        Refused(ONE, ONE, None, T(2), 0.0, 0.0, 1.0, match="several elements", status=UNSUPPORTED),
    ],
)


def _new_scale(scale, tracker, found, *numbers):
    scale = scale.float()
    torch._amp_update_scale_(scale, tracker, found.float(), *numbers)
    return scale, tracker


COUNT = single([2], "INT32")
table(
    "AmpUpdateScale",
    _new_scale,
    FLOATS,
    [
        (T(values=[1024]), COUNT, T(values=[0]), 2.0, 0.5, 3),
        Case(single(1024), COUNT, single(0), 2.0, 0.5, 4, dtypes="FLOAT"),
        Case(single(1024), COUNT, single(1), 2.0, 0.5, 3, dtypes="FLOAT"),
        Case(single(3e38), COUNT, single(0), 2.0, 0.5, 3, dtypes="FLOAT"),
    ],
    [
        Refused(T(), T(), T(), 2.0, 0.5, 3, match="growthTracker is DT_FLOAT"),
        Refused(T(), COUNT, T(), 2.0, 0.5, 0, match="growthInterval is 0", status=TILING),
        Refused(T(1, 1), COUNT, T(), 2.0, 0.5, 3, match="0 or 1 axes", status=TILING),
        Refused(T(), COUNT, T(), 2.0, 0.5, 3, out=[T(2), COUNT], match="one element", status=UNSUPPORTED),
    ],
)
