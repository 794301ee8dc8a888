"""The gradients of the activation functions, against PyTorch's autograd."""

from math import inf, nan

import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table
from torch.nn import functional as F

from cases.unary import FLOATS, INEXACT, NINE_AXES, REALS, SPECIAL, VECTOR

aten = torch.ops.aten
FINITE = T(values=[0, -0.0, 1e20, -1e20, 100, -100, 1, -1, 0.5, -0.5, 3, -3, *(i / 4 - 3 for i in range(25))])
MIXED = T(37, dtype="FLOAT16"), VECTOR


def gradients(function, grad, *inputs):
    leaves = [x.detach().clone().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*leaves), leaves, grad)


def through(function):
    def reference(grad, x, *attributes):
        grad, x = torch.broadcast_tensors(grad, x.double())
        return gradients(lambda x: function(x, *attributes), grad, x)[0]

    return reference


def gradient_table(name, reference, dtypes, *attributes, traits="", cases=(), refusals=(), **options):
    """`traits` has "broadcasts", "mixes" (two dtypes), "any_rank" and "finite" (PyTorch's NaN depends on the CPU)."""
    every = [
        Case(VECTOR, VECTOR, *attributes, dtypes=options.pop("first", "")),
        Case(VECTOR, FINITE, *attributes, dtypes="FLOAT"),
        Case(T(2, 0), T(2, 0), *attributes, dtypes="FLOAT"),
        Case(T(), T(), *attributes, dtypes="FLOAT"),
    ]
    refusals = [*refusals, Refused(T(3), T(2), *attributes, out=[T(3)], match="shape")]
    if "finite" not in traits:
        every.append(Case(VECTOR, SPECIAL, *attributes, dtypes="FLOAT"))
    if "broadcasts" in traits:
        every.append(Case(T(3, 1), T(5), *attributes, dtypes="FLOAT", chips=[A950]))
        refusals.append(Refused(T(3), T(1), *attributes, out=[T(1)], match="must have shape"))
    if "mixes" in traits:
        every.append(Case(*MIXED, *attributes, dtypes="FLOAT", chips=[A950]))
    else:
        refusals.append(Refused(*MIXED, *attributes, match="must match"))
    if "any_rank" not in traits:
        refusals.append(Refused(NINE_AXES, NINE_AXES, *attributes, match="9 axes"))
    dtypes = accepted(dtypes, "BF16") if isinstance(dtypes, str) else dtypes
    table(name, reference, dtypes, [*every, *cases], refusals, **options)


def refused_output(out, match, *attributes, **options):
    return Refused(VECTOR, VECTOR, *attributes, out=[T(37, dtype=out)], match=match, **options)


gradient_table(
    "GeluBackward",
    through(lambda x: F.gelu(x, approximate="tanh")),
    FLOATS,
    traits="broadcasts mixes",
    cases=[Case(T(3, 1), T(5, dtype="INT32"), dtypes="FLOAT", chips=[A2])],
)
gradient_table(
    "GeluBackwardV2",
    through(lambda x, form: F.gelu(x, approximate=form)),
    FLOATS,
    "none",
    traits="broadcasts mixes any_rank",
    cases=[Case(VECTOR, VECTOR, "tanh", dtypes="FLOAT")],
    refusals=[Refused(VECTOR, VECTOR, "erf", match="approximate is"), refused_output("BF16", "must match", "none")],
)
gradient_table(
    "FastGeluBackward",
    through(lambda x: x * torch.sigmoid(1.702 * x)),
    accepted("", f"{FLOATS} BF16"),
    refusals=[Refused(T(3, format="NCHW"), T(3), match="has format")],
)
gradient_table("TanhBackward", aten.tanh_backward, REALS, traits="broadcasts")
gradient_table(
    "SigmoidBackward",
    aten.sigmoid_backward,
    INEXACT,
    traits="broadcasts mixes",
    refusals=[refused_output("INT32", "gradInput is"), refused_output("FLOAT", "cannot be cast", dtype="COMPLEX64")],
)
gradient_table(
    "SiluBackward",
    through(F.silu),
    FLOATS,
    traits="broadcasts mixes",
    refusals=[
        Refused(*MIXED, chip=A2, match="must match"),
        Refused(*MIXED, out=MIXED[:1], match="must match"),
        Refused(T(3), T(1), chip=A2, match="must have shape"),
    ],
)
gradient_table("MishBackward", through(F.mish), FLOATS, traits="broadcasts mixes")
gradient_table(
    "SoftplusBackward",
    through(F.softplus),
    REALS,
    1.5,
    2,
    traits="mixes",
    first=f"{FLOATS} BF16",
    cases=[Case(VECTOR, T(37, dtype="INT8"), 1, 2, dtypes="DOUBLE", precision="FLOAT")],
    refusals=[Refused(VECTOR, T(37, dtype="UINT16"), 1, 20, out=[VECTOR], match="self is")],
)
gradient_table(
    "ThresholdBackward",
    aten.threshold_backward,
    accepted(f"{FLOATS} INT8 UINT8 INT32", "BF16", "INT64"),
    0,
    traits="broadcasts",
    cases=[
        Case(VECTOR, SPECIAL, 0.5, dtypes="FLOAT"),
        Case(VECTOR, VECTOR, 1, dtypes="INT32"),
        Case(T(values=[inf, nan, inf]), T(values=[-1, 0, 1]), 0, dtypes="FLOAT16", chips=[P310]),
    ],
    refusals=[Refused(VECTOR, VECTOR, 1, dtype="INT64", match="DT_INT64")],
    exact=True,
)
gradient_table(
    "LeakyReluBackward",
    aten.leaky_relu_backward,
    REALS,
    0.125,
    False,
    traits="broadcasts mixes",
    cases=[
        Case(VECTOR, VECTOR, -2, False, dtypes="FLOAT"),
        Case(VECTOR, VECTOR, 0, True, dtypes="FLOAT"),
        Case(T(2, 0), T(1), 0.5, False, dtypes="FLOAT"),
    ],
    refusals=[Refused(VECTOR, VECTOR, -1, True, match="negative"), Refused(VECTOR, VECTOR, 1j, False, match="Slope")],
)
gradient_table(
    "HardtanhBackward",
    through(F.hardtanh),
    FLOATS,
    -1,
    2.5,
    traits="finite",
    refusals=[
        refused_output("FLOAT16", "result is", -1, 1, status=STEP_FAILED),
        refused_output("FLOAT16", "not known", -1, 1, status=UNSUPPORTED, chip=A2),
    ],
    exact=True,
)
gradient_table("HardsigmoidBackward", through(F.hardsigmoid), FLOATS, traits="mixes")
gradient_table(
    "HardswishBackward",
    lambda grad, x: (grad * (x / 3 + 0.5)).where(x.abs() == 3, through(F.hardswish)(grad, x)),
    FLOATS,
    traits="finite",
)
gradient_table("HardswishBackwardV2", through(F.hardswish), FLOATS, traits="finite")
gradient_table(
    "HardshrinkBackward",
    through(F.hardshrink),
    FLOATS,
    0.5,
    traits="broadcasts mixes finite",
    cases=[Case(VECTOR, FINITE, -1, dtypes="FLOAT", reference=lambda grad, x, _: grad * (x != 0))],
    exact=True,
)
gradient_table(
    "SoftshrinkBackward",
    through(F.softshrink),
    accepted(FLOATS, "BF16", on_310b="BF16"),
    0.5,
    traits="broadcasts mixes finite",
    refusals=[Refused(VECTOR, VECTOR, -1, match="negative")],
    exact=True,
)
table(
    "LogSigmoidBackward",
    lambda grad, x, buffer: through(F.logsigmoid)(grad, x),
    accepted(FLOATS, "BF16"),
    [(VECTOR, VECTOR, T(0)), Case(VECTOR, FINITE, T(0), dtypes="FLOAT"), (NINE_AXES, NINE_AXES, T(3))],
)
table(
    "EluBackward",
    aten.elu_backward,
    accepted(FLOATS, "BF16"),
    [
        (VECTOR, 1.5, 0.75, 2, False, VECTOR),
        Case(VECTOR, -1.5, 0.75, 2, False, FINITE, dtypes="FLOAT"),
        Case(VECTOR, 1.5, 0.75, 2, True, VECTOR, dtypes="FLOAT"),
    ],
    [Refused(VECTOR, -1, 1, 1, True, VECTOR, match="negative"), Refused(VECTOR, 1, 1j, 1, True, VECTOR, match="scale")],
)
