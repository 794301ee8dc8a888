"""Both sides of each limit of convolution, pooling and resizing, and of each choice among their kernels."""

from functools import partial

import pytest
from cases.image import CUBE, NONE, ONES, POINT, ZEROS, conv, image
from harness import STEP_FAILED, TILING
from limits import assert_limit, kernels, planned
from oracle import A2, A910, A950, B310, P310
from table_runs import metas, output_specs
from tables import T

from aclnn.ir.kernels import ReduceKernel

limit = partial(assert_limit, "Convolution", dtype="FLOAT16")
LINE, PLANE = (1, 1, 4), (1, 1, 4, 4)
BEYOND = 361001


def test_the_arrays_of_a_convolution():
    limit(lambda n: conv(LINE, (1, 1, 1), stride=[n]), [1], [0], "stride is")
    limit(lambda n: conv(LINE, (1, 1, 1), dilation=[n]), [1], [0], "dilation is")
    limit(lambda n: conv(LINE, (1, 1, 1), stride=[3], extra=[n]), [0, 2], [-1, 3, 4], "outputPadding is")
    limit(lambda n: conv(LINE, (1, 1, 1), dilation=[3], extra=[n]), [2], [3], "outputPadding is")
    limit(lambda n: conv((1, 2, 4), (2, 2, 1), groups=n), [1], [-1, 0, 3], "groups is")
    limit(lambda n: conv((1, n, 4), (6, 2, 1), groups=3), [6], [5, 7], "must have 6")
    for x, is_transposed, takes in [(LINE, 0, [1, 2]), (LINE, 1, [1]), (PLANE, 1, [2, 4]), (CUBE, 0, [3])]:
        extra, refuses = [0] * (len(x) - 2) if is_transposed else None, sorted({1, 2, 3, 4, 6} - set(takes))
        limit(lambda n, x=x, extra=extra: conv(x, x, padding=[0] * n, extra=extra), takes, refuses, "padding is")


def test_how_small_a_result_may_be():
    limit(lambda n: conv(LINE, (1, 1, n), stride=[2]), [4], [5, 7], "leaves the output")
    limit(lambda n: conv((1, 1, 1), (1, 1, n), padding=[1], extra=[0]), [2], [1], "leaves the output")
    limit(lambda n: conv((0, 1, 2), (1, 1, n), stride=[2]), [5], [6], "leaves the output")


@pytest.mark.parametrize("size", range(1, 14))
def test_the_size_of_an_empty_result_is_divided_as_in_c(size):
    (out,) = output_specs("Convolution", metas(conv((0, 1, 5), (1, 1, size), None, [3], [1, 2]), "FLOAT16"))
    assert out.shape == (0, 1, int((5 + 1 + 2 - size) / 3) + 1)


def test_what_may_be_empty_in_a_transposed_convolution():
    def call(x):
        return conv(x, (x[1], 1, 1), extra=[0])

    limit(call, [(0, 1, 2), (1, 1, 0)], [(1, 0, 2)], "too empty")
    limit(call, [(0, 1, 2)], [(1, 0, 2), (1, 1, 0)], "too empty", chip=A950)
    limit(lambda n: conv((1, 1, n), (1, 1, 0), extra=[0]), [1], [2], "kernel must not be empty", chip=A950)
    limit(lambda n: conv((1, 1, n), (1, 1, 0), extra=[0]), [], [1], "kernel must not be empty")
    limit(lambda n: conv((1, 1, 0), (1, 1, 1), padding=[n]), [0], [1], "output must be too")


def test_how_far_a_transposed_window_reaches():
    limit(lambda n: conv(LINE, (1, 1, 3), None, None, [n], [128], [0]), [1, 2], [0], "is 256, .* at most 255")
    for axis in range(3):
        padding = [int(other == axis) for other in range(3)]
        takes, refuses = ([1, 2], []) if axis == 0 else ([2], [1])
        call = partial(lambda n, padding: conv((1, 1, 3, 3, 3), (1, 1, n, n, n), None, None, padding, None, NONE))
        limit(partial(call, padding=padding), takes, refuses, "is -1, .* from 0 to 255")
    planned("Convolution", *conv(PLANE, (1, 1, 1, 1), padding=ONES, extra=ZEROS))


def test_the_310b_has_only_planes():
    limit(lambda x: conv(x, x), [PLANE], [LINE, CUBE], "only over two axes", chip=B310)


def test_limits_that_only_some_convolutions_have():
    on_310p = partial(limit, chip=P310)
    on_310p(lambda n: conv((1, 1, 5000), (1, 1, n)), [256], [], "")
    on_310p(lambda n: conv((1, 1, 2, n), (1, 1, 1, 1), extra=ZEROS), [4096], [4097], "4096", status=BEYOND)
    on_310p(lambda n: conv((1, 1, n, 2, 2), POINT), [4097], [], "")
    flat, strides = (1, 1, 1, 2, 2), [1, 64, 1]
    on_310p(lambda n: conv(flat, POINT, None, strides, [n, 0, 0]), [0], [1], "most 63", status=TILING)
    on_310p(lambda n: conv((1, 1, n, 2, 2), POINT, None, strides), [1], [2], "most 63", status=TILING)
    on_310p(lambda n: conv((1, 1, 2, 2, 2), (1, 1, n, 1, 1), None, strides), [], [2], "most 63", status=TILING)
    on_310p(lambda n: conv(flat, POINT, None, strides, extra=NONE), [], [0], "most 63", status=BEYOND)
    limit(lambda n: conv(flat, POINT, None, strides), [], [0], "most 63", status=TILING)
    limit(lambda n: conv(CUBE, POINT, padding=[n, 0, 0]), [499_999], [500_000], "the result", status=TILING, chip=A950)
    planned("Convolution", *conv(CUBE, POINT, stride=[10**6 + 1, 1, 1]))
    on_950 = partial(limit, status=TILING, chip=A950)
    on_950(lambda n: conv(PLANE, (1, 1, 1, 1), stride=[n, 1]), [10**6], [10**6 + 1], "a stride")
    on_950(lambda n: conv((1, 1, n), (1, 1, 2)), [10**6], [10**6 + 1], "an axis of input")
    planned("Convolution", *conv((1, 1, 600), (1, 1, 1), padding=[256], extra=[0]))


@pytest.mark.parametrize(
    ("chip", "dtype", "call", "expected"),
    [
        (A2, "FLOAT", conv(PLANE, (2, 1, 4, 4)), "BatchMatMul"),
        (A950, "FLOAT", conv(CUBE, CUBE), "MatMulV3"),
        (P310, "FLOAT16", conv(PLANE, PLANE), "Conv2D"),
        (A2, "FLOAT", conv(LINE, LINE), "Conv2D"),
        (A2, "FLOAT", conv(CUBE, POINT), "Conv3DV2"),
        (A2, "FLOAT", conv(PLANE, (1, 1, 4, 3)), "Conv2D"),
        (A2, "FLOAT", conv((1, 2, 4, 4), (2, 1, 4, 4), groups=2), "Conv2D"),
        (A2, "FLOAT", conv(PLANE, PLANE, padding=[0, 1]), "Conv2D"),
        (A2, "FLOAT", conv((1, 1, 1, 1), (1, 1, 1, 1), dilation=[1, 2]), "Conv2D"),
        (A950, "FLOAT", conv((1, 1, 1), LINE, extra=[0]), "Mul"),
        (A950, "FLOAT", conv((1, 1, 1), (1, 1, 1), T(1), extra=[0]), "MatMulV3"),
        (A950, "FLOAT", conv((1, 1, 1), (1, 1, 2), T(1), extra=[0]), "Conv3DTransposeV2"),
        (A950, "FLOAT", conv((1, 1, 1), LINE, stride=[2], extra=[1]), "Conv3DTransposeV2"),
        (A950, "FLOAT", conv((1, 1, 2), LINE, extra=[0]), "Conv3DTransposeV2"),
        (A2, "FLOAT", conv((1, 1, 1), LINE, extra=[0]), "Conv2DTranspose"),
        (A2, "FLOAT16", conv(LINE, LINE, T(1, dtype="FLOAT")), "Cast Conv2D"),
        (A2, "BF16", conv(LINE, LINE, T(1, dtype="FLOAT")), "Conv2D"),
        (A950, "BF16", conv(LINE, LINE, T(1, dtype="FLOAT")), "Cast Conv2DV2"),
        (A2, "FLOAT16", conv(LINE, LINE, T(1, dtype="FLOAT"), extra=[0]), "Conv2DTranspose"),
        (A910, "FLOAT16", conv(LINE, LINE, T(1, dtype="FLOAT"), extra=[0]), "Cast Conv2DTranspose"),
        (A2, "FLOAT", conv(LINE, LINE, cube=2), "Cast Cast Conv2D Cast"),
        (A2, "FLOAT16", conv((1, 1, 4, 4096), (1, 1, 3, 1)), "Conv2D"),
        (A2, "FLOAT16", conv((1, 1, 4, 4097), (1, 1, 3, 1)), "Conv3DV2"),
        (A2, "BF16", conv((1, 4, 4, 4097), (1, 4, 3, 1)), "Conv2D"),
        (A2, "BF16", conv((1, 5, 4, 4097), (1, 5, 3, 1)), "Conv3DV2"),
        (A2, "FLOAT", conv(CUBE, POINT, T(1), extra=NONE), "Conv3DTranspose Add"),
        (A2, "FLOAT", conv(LINE, LINE, cube=3), "Conv2D"),
    ],
)
def test_the_kernel_of_a_convolution(chip, dtype, call, expected):
    assert kernels("Convolution", *call, chip=chip, dtype=dtype) == expected


def test_a_blocked_weight_has_the_dtype_of_the_input():
    def call(dtypes):
        return conv(image(*PLANE, dtype=dtypes[0]), T(1, 1, 1, 1, dtype=dtypes[1], format="FRACTAL_Z"), cube=1)

    limit(call, [], [("FLOAT", "FLOAT16"), ("FLOAT16", "FLOAT")], "the dtype of input", chip=P310)


def test_only_use_fp16_lets_a_transpose_widen():
    def call(mode):
        return conv(LINE, (1, 1, 1), extra=[0], cube=mode)

    wide = {"out": lambda n: [image(*LINE, dtype="FLOAT")], "status": BEYOND}
    limit(call, [2], [0, 1, 3], "only into the same dtype", **wide)
    limit(call, [0], [], "", chip=P310, **wide)


def averaging(lengths, kernel, *, channels=1, padding=0, ceil=False, divisor=0, mode=0):
    return image(channels, *lengths), list(kernel), [], [padding], ceil, True, divisor, mode


@pytest.mark.parametrize(
    ("chip", "step", "calls"),
    [
        (A950, "AvgPoolV2", [averaging((4, 4), (4, 4)), averaging((4, 4), (2, 2))]),
        (A2, "ReduceMean", [averaging((4, 9), (4, 9))]),
        (
            A2,
            "Pooling",
            [
                *(averaging((300, 300), kernel) for kernel in [(20, 20), (51, 5), (5, 51), (255, 1)]),
                *(averaging((5, 9), (2, 2), divisor=divisor) for divisor in (-255, 255)),
                averaging((4, 4), (4, 4), padding=1),
                averaging((4, 4), (2, 2), channels=65535),
            ],
        ),
        (
            A2,
            "Transpose AvgPool3D Transpose",
            [
                *(averaging((300, 300), kernel) for kernel in [(21, 13), (32, 8), (8, 32), (1, 256)]),
                *(averaging((4, 4), (2, 2), divisor=divisor) for divisor in (-256, 256)),
                *(averaging(lengths, (2, 2)) for lengths in [(5, 10), (11, 5)]),
                *(averaging((4, 4), (2, 2), channels=channels) for channels in (65536, 65537)),
                averaging((4, 4), (2, 2), ceil=True),
            ],
        ),
        (P310, "Pooling", [averaging(lengths, (21, 13)) for lengths in [(22, 14), (21, 26), (42, 26), (63, 39)]]),
        (P310, "Pooling", [averaging((40, 21), (20, 20))]),
        (P310, "AvgPoolV2", [averaging((42, 14), (21, 13)), averaging((63, 14), (21, 13))]),
        (P310, "AvgPoolV2", [averaging((256, 2), (256, 1))]),
    ],
)
def test_the_kernel_that_averages(chip, step, calls):
    assert [kernels("AvgPool2d", *call, chip=chip, dtype="FLOAT16") for call in calls] == [step] * len(calls)


def test_the_dtype_in_which_a_chip_averages():
    assert kernels("AvgPool2d", *averaging((4, 4), (2, 2)), dtype="BF16") == "Cast Pooling Cast"
    assert kernels("AvgPool2d", *averaging((4, 4), (2, 2), mode=2)) == "Cast Pooling Cast"
    assert kernels("AvgPool2d", *averaging((4, 8), (2, 2), mode=2)) == "Transpose AvgPool3D Transpose"


def test_the_arrays_of_a_pooling():
    x = image(1, 4, 4)
    for name, place, takes, refuses, least in [
        ("MaxPool", 1, [1, 2], [0, 3], 1),
        ("MaxPool", 2, [0, 1, 2], [3], 1),
        ("MaxPool", 5, [0, 1, 2, 4], [3, 5], 1),
        ("AvgPool2d", 1, [1, 2, 3], [0], 1),
        ("AvgPool2d", 2, [0, 1, 2], [3], 1),
        ("AvgPool2d", 3, [1, 2], [0, 3], 0),
    ]:
        usual = (x, [2], [], 0, [], [], 0) if name == "MaxPool" else averaging((4, 4), (2,))

        def call(values, usual=usual, place=place):
            return *usual[:place], values, *usual[place + 1 :]

        wrong = [[least] * n for n in refuses] + [[least - 1]]
        assert_limit(name, call, [[least] * n for n in takes], wrong, r" is \[")


def test_padding_is_at_most_the_kernel():
    assert_limit("MaxPool", lambda n: (T(1, 4, 4), [3], [], 0, [0] * n, [], 0), [0, 1, 2, 4], [3, 5], "pads is")
    assert_limit(
        "MaxPool", lambda pads: (T(1, 4, 4), [3], [], 0, pads, [], 0), [[0, 0, 3, 3]], [[0, 1, 0, 3]], "padded"
    )


def test_channels_last_fails_only_with_a_batch():
    def call(shape):
        return T(*shape, format="NHWC"), [2], [], 0, [], [], 0

    assert_limit("MaxPool", call, [(0, 4, 4, 4)], [(1, 4, 4, 4)], "the result has NCHW", status=STEP_FAILED)


def test_the_arrays_of_im2col():
    for place, least in enumerate([1, 1, 0, 1]):

        def call(values, place=place):
            return T(1, 4, 4), *[values if other == place else ONES for other in range(4)]

        assert_limit("Im2col", call, [[least] * 2], [[1], [1] * 3, [1, least - 1]], r" is \[")
    assert_limit("Im2col", lambda x: (T(*x), *[ONES] * 4), [(0, 1, 1, 1)], [(1, 0, 1, 1), (1, 1, 0)], "only its batch")


@pytest.mark.parametrize(("size", "gathers"), [(3, False), (6, False), (9, False), (1, True), (4, True), (7, True)])
def test_an_even_repeat_needs_no_indices(size, gathers):
    passes = planned("UpsampleNearest2d", image(1, 1, 2, 3), [2, size])._plan.program.passes
    assert any(access.is_picked for each in passes for access in each.accesses if access) == gathers


@pytest.mark.parametrize(("size", "folds"), [(2, False), (7, False), (8, True), (9, True)])
def test_only_a_long_window_is_folded_in_a_loop(size, folds):
    passes = planned("MaxPool", T(1, 1, 99), [1, size], [], 0, [], [], 0)._plan.program.passes
    assert any(isinstance(each, ReduceKernel) for each in passes) == folds


def test_the_longest_axis_of_a_resized_image():
    def call(n):
        return image(1, 1, 1, n[0]), [1, n[1]]

    most = 2**31 - 1
    assert_limit("UpsampleNearest2d", call, [(1, most), (most, 1)], [(1, most + 1), (most + 2, 1)], f"most {most}")
    planned("UpsampleNearest2d", *call((1, most + 1)), chip=A950)
