"""Softmax and the norms."""

import math

import torch
from harness import NULL, STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A3, A910, A950, B310, BEFORE_A2, P310
from tables import Case, Refused, T, accepted, table

INF, NAN = math.inf, math.nan
FLOATS = accepted("FLOAT FLOAT16", "BF16")
FROM_A2 = A2, A3, A950

MASKED = T(
    values=[[0, -INF, 1], [-INF, -INF, -INF], [INF, 0, 1], [0, NAN, 1], [6e4, 6e4, -6e4], [-6e4, -6e4, -6e4]],
)


def only_float(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", **options)


for name, reference in (("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)):
    table(
        name,
        reference,
        accepted("FLOAT FLOAT16 DOUBLE", "BF16"),
        [
            (T(3, 37), -1),
            only_float(T(2, 5, 3), 1),
            only_float(MASKED, 1),
            Case(MASKED, 1, dtypes="FLOAT16", chips=BEFORE_A2),
            only_float(T(), 0),
            (T(2, 0), 1),
            only_float(T(70, 1001, low=-30, high=30), 1),
            Case(T(3, 37), 1, dtypes="FLOAT16", out="FLOAT", precision="FLOAT16" if name == "Softmax" else None),
        ],
        [
            Refused(T(2, 3), 2, match="dim is 2"),
            Refused(T(2, 3), 0, out=[T(3, 2)], match="out has shape"),
            Refused(T(2, 3), 0, out=[T(2, 3, dtype="INT32")], match="out is DT_INT32"),
            Refused(T(*[1] * 9), 0, match="9 axes"),
        ],
    )

table(
    "SoftmaxCrossEntropyWithLogits",
    lambda x, labels: (-(labels * x.log_softmax(1)).sum(1), x.softmax(1) - labels),
    FLOATS,
    [
        (T(5, 37), T(5, 37, low=0, high=1)),
        only_float(T(values=[[200, -200, 0], [-INF, 0, 1]]), T(values=[[0, 1, 0], [0.5, 0.5, 0]])),
        only_float(T(4, 1), T(4, 1)),
        only_float(T(4, 3), T(1, 3)),
        (T(0, 3), T(0, 3)),
    ],
    [
        Refused(T(3), T(3), match="must have 2 axes"),
        Refused(T(2, 3), T(3), match="labels has shape .* 2 axes"),
        Refused(T(2, 3), T(2, 3), out=[T(2, dtype="FLOAT16"), T(2, 3)], match="loss is DT_FLOAT16"),
        Refused(T(2, 3), T(2, 3), out=[T(2, *[1] * 8), T(2, 3)], match="9 axes"),
        Refused(T(2, 3), T(2, 3), out=[T(2), T(3, 2)], match="backprop has shape", status=STEP_FAILED),
        Refused(T(2, 3), T(2, 4), match="labels has shape", status=UNSUPPORTED),
        Refused(T(2, 3), T(2, 3, dtype="FLOAT16"), match="labels is DT_FLOAT16", status=UNSUPPORTED),
        Refused(T(2, 3), T(2, 3), out=[T(2, 1), T(2, 3)], match="loss has shape", status=STEP_FAILED),
    ],
)


def rms_norm(x, gamma, epsilon):
    rstd = (x.square().mean(list(range(-gamma.dim(), 0)), keepdim=True) + epsilon).rsqrt()
    return x * rstd * gamma, rstd


table(
    "RmsNorm",
    rms_norm,
    FLOATS | {B310: set()},
    [
        (T(2, 3, 37), T(37), 1e-6),
        only_float(T(2, 3, 5), T(3, 5), 0.5, chips=FROM_A2),
        only_float(T(2, 8), T(8), 0.5, chips=[P310]),
        Case(T(values=[[1] + [0] * 15]), T(values=[6e4] * 16), 1e-6, dtypes="FLOAT16", chips=[P310]),
        Case(T(3, 37), T(37, dtype="FLOAT"), 0.0, dtypes="BF16", chips=FROM_A2),
        Case(T(values=[[6e4, -6e4], [0, 0], [NAN, 1], [INF, 1]]), T(2), 1e-5, dtypes="FLOAT16", chips=FROM_A2),
        only_float(T(4, 1), T(1), 1e-6, chips=[A910, A950]),
        (T(0, 8), T(8), 1e-6),
        only_float(T(17, 4099), T(4099), 1e-6),
    ],
    [
        Refused(T(2, 8), T(4), 1e-6, match="gamma has shape", status=TILING),
        Refused(T(2, 8), T(), 1e-6, match="gamma has shape", status=TILING),
        Refused(T(2, 0), T(0), 1e-6, match="must not be empty", status=TILING),
        Refused(T(0, 8), T(8), 1e-6, out=[T(0, 8), T(1, 1)], match="unless both outputs are", status=TILING),
        Refused(T(2, 8), T(8), 1e-6, chip=B310, match="no kernel", status=561003),
        Refused(T(*[1] * 9), T(1), 1e-6, match="9 axes", status=TILING),
        Refused(T(2, 8), T(8), 1e-6, out=[T(8, 2), T(2, 1)], match="yOut has shape", status=TILING),
        Refused(T(2, 8), T(8), 1e-6, out=[T(2, 8, dtype="BF16"), T(2, 1)], match="yOut is DT_BFLOAT16"),
        Refused(T(2, 8), T(8), 1e-6, out=[T(2, 8), T(2, 1)], dtype="FLOAT16", match="rstdOut is DT_FLOAT16"),
        Refused(T(2, 8), T(8), -1.0, match="epsilon is -1", status=TILING),
        Refused(T(2, 8), T(8), 1e-6, out=[T(2, 8), T(3, 1)], match="rstdOut has shape", status=TILING),
        Refused(T(2, 8), T(8), 1e-6, out=[T(2, 8), T(1, 1)], match="there are 2 rows", status=UNSUPPORTED),
        Refused(T(2, 8), T(8, dtype="FLOAT16"), 1e-6, match="gamma is DT_FLOAT16"),
        Refused(T(2, 16), T(16, dtype="FLOAT"), 1e-6, dtype="FLOAT16", chip=P310, match="gamma is DT_FLOAT"),
    ],
)


def of_half_sum(x1, x2, gamma, epsilon):
    total = (x1 + x2).clamp(-65504, 65504).half().double()
    return *rms_norm(total, gamma, epsilon), total


HUGE = T(values=[[6e4, -3e4, 1e4, 1] * 4])
table(
    "AddRmsNorm",
    lambda x1, x2, gamma, epsilon: (*rms_norm(x1 + x2, gamma, epsilon), x1 + x2),
    accepted("", "FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16"),
    [
        Case(T(2, 3, 37), T(2, 3, 37), T(37), 1e-6, chips=[A950]),
        Case(T(3, 37), T(3, 37), T(37), 1e-6, dtypes="FLOAT BF16", chips=[A2]),
        Case(T(3, 37), T(3, 37), T(37), 1e-6, dtypes="FLOAT16", chips=[A2], reference=of_half_sum),
        Case(HUGE, HUGE, T(16), 1e-6, dtypes="FLOAT16", chips=[P310], reference=of_half_sum),
        only_float(T(2, 3, 5), T(2, 3, 5), T(3, 5), 0.5),
        (T(0, 8), T(0, 8), T(8), 1e-6),
    ],
    [
        Refused(T(2, 8), T(1, 8), T(8), 1e-6, match="x2 has shape"),
        Refused(T(2, 8), T(1, 8), T(8), 1e-6, chip=B310, match="x2 has shape"),
        Refused(T(2, 8), T(2, 8), T(8), 1e-6, chip=B310, dtype="BF16", match="no kernel", status=STEP_FAILED),
        Refused(T(2, 8), T(2, 8), T(8, dtype="BF16"), 1e-6, match="gamma is DT_BFLOAT16"),
        Refused(T(2, 8), T(2, 8), T(), 1e-6, match="gamma has 0 axes"),
        Refused(T(2, 8), T(2, 8), T(8), -1.0, match="epsilon is -1", status=STEP_FAILED),
        Refused(T(8), T(8), T(8), 0.1, dtype="BF16", out=[T(8), T(1), T(8)], match="rstdOut is DT_BFLOAT16"),
        Refused(T(8), T(8), T(8), 0.1, out=[T(8), T(2), T(8)], match="rstdOut has shape", status=STEP_FAILED),
        Refused(
            T(8), T(8), T(8), 0.1, dtype="BF16", out=[T(8), None, None], match="without rstdOut", status=STEP_FAILED
        ),
        Refused(T(8), T(8), T(1, 1, 8), 0.1, dtype="BF16", out=[T(8), None, None], match="gamma has 3 axes"),
        Refused(T(2, 8), T(2, 8), T(4), 1e-6, match="gamma has shape", status=STEP_FAILED),
        Refused(T(2, 8), T(2, 8), T(8), 1e-6, chip=A910, match="no kernel", status=STEP_FAILED),
        Refused(T(2, 8), T(2, 8), T(8), 1e-6, out=[T(2, 8), T(2, 1), None], match="xOut is null", status=NULL),
        Refused(T(2, 8), T(2, 8), T(1, 8), 1e-6, out=[T(2, 8), None, None], match="rstdOut is null and x1"),
    ],
)


def layer_norm(x, shape, weight, bias, epsilon, mode=0):
    return tuple(torch.native_layer_norm(x, shape, weight, bias, epsilon))


def of_equal_values(x, shape, weight, bias, eps):
    return torch.zeros_like(x), x[:, :1], torch.full_like(x[:, :1], eps**-0.5)


def of_nothing(x, *rest):
    return x, torch.zeros(2, 1), torch.full((2, 1), NAN)


table(
    "LayerNorm",
    layer_norm,
    FLOATS,
    [
        (T(2, 3, 37), [37], T(37), T(37), 1e-5),
        only_float(T(2, 3, 5), [3, 5], None, None, 0.5),
        only_float(T(3, 5), [3, 5], None, T(3, 5), 1e-5),
        Case(T(3, 37), [37], T(37, dtype="FLOAT"), None, 1e-5, dtypes="FLOAT16"),
        # A difference of sums would lose all of this variance.
        only_float(T(values=[[2**20 + step for step in (-3, -1, 1, 3)]] * 2), [4], None, None, 1e-5),
        only_float(T(values=[[3.3] * 37, [-1234.567] * 37]), [37], None, None, 1e-5, reference=of_equal_values),
        only_float(T(4, 1), [1], None, None, 1e-5),
        (T(0, 8), [8], None, None, 1e-5),
        Case(T(2, 0), [0], None, None, 1e-5, reference=of_nothing),
        only_float(T(90, 771), [771], T(771), T(771), 1e-5),
    ],
    [
        Refused(T(2, 8), [4], None, None, 1e-5, match="normalizedShape is"),
        Refused(T(2, 8), [], None, None, 1e-5, match="normalizedShape is"),
        Refused(T(2, 8), [8], T(1, 8), None, 1e-5, match="weightOptional has shape"),
        Refused(T(*[1] * 9), [1], None, None, 1e-5, match="9 axes"),
        Refused(T(2, 8), [8], T(8, dtype="BF16"), None, 1e-5, match="weightOptional is DT_BFLOAT16"),
        Refused(T(2, 8), [8], None, None, 1e-5, out=[T(16), None, None], match="out has shape"),
        Refused(T(2, 8), [8], T(8), T(8, dtype="FLOAT"), 1e-5, dtype="FLOAT16", match="must match weightOptional"),
        Refused(T(2, 8), [8], None, None, 1e-5, out=[T(2, 8), T(2), None], match="meanOutOptional has shape"),
        Refused(T(2, 8), [8], None, None, 0.1, out=[T(2, 8), None, T(2)], chip=A2, match="rstdOut", status=STEP_FAILED),
    ],
)

table(
    "LayerNormWithImplMode",
    layer_norm,
    FLOATS,
    [(T(2, 3, 37), [37], T(37), T(37), 1e-5, 1), Case(T(2, 3, 37), [37], T(37), T(37), 1e-5, 2, dtypes="FLOAT16")],
    [
        Refused(T(2, 8), [8], None, None, 1e-5, 3, match="implMode is 3"),
        Refused(T(2, 8), [8], None, None, 1e-5, 2, match="implMode 2"),
    ],
)


def of_saturated_variance(x, *rest):
    return x.sign(), torch.zeros(1, 1), torch.full((1, 1), 65504**-0.5)


SPREAD = T(values=[[[-1000, 1000]]]), None, None, 1, 1, 2, 1, 1e-5
table(
    "GroupNorm",
    lambda x, gamma, beta, *sizes: tuple(torch.native_group_norm(x.contiguous(), gamma, beta, *sizes)),
    FLOATS,
    [
        (T(2, 6, 3, 5), T(6), T(6), 2, 6, 15, 3, 1e-5),
        only_float(T(1, 4, 9, 9, format="NCHW"), None, None, 1, 4, 81, 4, 1e-6),
        only_float(T(3, 6), T(6), None, 3, 6, 1, 1, 1e-5),
        Case(T(2, 6, 5), T(6), T(6), 2, 6, 5, 3, 1e-5, dtypes="FLOAT FLOAT16", chips=[B310]),
        Case(*SPREAD, dtypes="FLOAT16", chips=[B310, A910], reference=of_saturated_variance),
        Case(*SPREAD, dtypes="FLOAT16", chips=[P310]),
        Case(T(2, 4, 0), None, None, 2, 4, 0, 1, 1e-5, reference=of_nothing),
    ],
    [
        Refused(T(2, 6, 5), None, None, 2, 6, 5, 4, 1e-5, match="group is 4"),
        Refused(T(2, 6, 5), None, None, 2, 6, 5, 0, 1e-5, match="group is 0"),
        Refused(T(2, 6, 5), None, None, 2, 6, 5, 3, 0.0, match="eps is 0"),
        Refused(T(2, 6, 5), None, None, 2, 6, 4, 3, 1e-5, match="N, C and HxW"),
        Refused(T(2, 6, 5), T(3), None, 2, 6, 5, 3, 1e-5, match="gamma has shape"),
        Refused(T(2, 6, 5, 1, format="NHWC"), None, None, 2, 6, 5, 3, 1e-5, match="channels second"),
        Refused(T(2, 6), T(6, dtype="FLOAT16"), None, 2, 6, 1, 3, 1e-5, match="gamma is DT_FLOAT16"),
        Refused(T(6), None, None, 6, 1, 1, 1, 1e-5, match="at least 2 axes"),
        Refused(T(*[1] * 9), None, None, 1, 1, 1, 1, 1e-5, match="9 axes"),
        Refused(T(2, 6), None, None, 2, 6, 1, 3, 1e-5, out=[T(12), T(2, 3), T(2, 3)], match="out has shape"),
        Refused(T(2, 6), None, None, 2, 6, 1, 3, 1e-5, out=[T(2, 6), T(2, 3), T(6)], match="rstdOut has shape"),
        Refused(T(2, 6, format="NC"), None, None, 2, 6, 1, 3, 1e-5, out=[T(2, 6), T(2, 3), T(2, 3)], match="format"),
        Refused(T(2, 6, format="FRACTAL_NZ"), None, None, 2, 6, 1, 3, 1e-5, match="plain one"),
    ],
)
