"""What the tables of the image operators cannot say."""

import numpy as np
import pytest
import torch
from cases.image import CUBE, LIMITS, NONE, POINT, conv
from harness import status
from oracle import A2, A910, A950
from table_runs import metas, with_meta_outputs

import aclnn


def test_plain_arrays_take_the_format_of_their_rank():
    x, weight = np.arange(10, dtype="f4").reshape(1, 1, 10), np.ones((1, 1, 3), "f4")
    sums = aclnn.call("Convolution", x, weight, None, [1], [0], [1], False, None, 1, 0)
    assert sums.tolist() == [[list(range(3, 27, 3))]]

    image, out = torch.arange(4.0).reshape(1, 1, 2, 2), torch.empty(1, 1, 2, 4)
    aclnn.plan("UpsampleNearest2d", image, [2, 4], out).run()
    assert out.tolist() == [[[[0, 0, 1, 1], [2, 2, 3, 3]]]]


@pytest.mark.parametrize(
    ("chip", "arguments"),
    [
        *((chip, call(most)) for chip, _, most, call in LIMITS),
        (A2, conv(CUBE, CUBE, stride=[64] * 3)),  # one matrix product
        (A2, conv((1, 1, 4, 4), (1, 1, 1, 1), stride=[64, 64], dilation=[256, 256])),
        (A950, conv(CUBE, POINT, stride=[64] * 3, dilation=[256] * 3, extra=NONE)),
        (A950, conv((1, 1, 10**6 - 512), (1, 1, 1), padding=[256])),
    ],
)
def test_convolutions_within_a_chips_limits_are_accepted(chip, arguments):
    assert status(chip, "Convolution", *with_meta_outputs("Convolution", metas(arguments, "FLOAT16"))) == 0


def test_an_infinity_reaches_only_its_own_window_of_a_transposed_convolution():
    x, weight = np.array([[[1, np.inf, 2, 3]]], "f4"), np.ones((1, 1, 3), "f4")
    result = aclnn.call("Convolution", x, weight, None, [2], [0], [1], True, [0], 1, 0)
    assert result.tolist() == [[[1, 1, np.inf, np.inf, np.inf, 2, 5, 3, 3]]]


def test_the_gradient_of_a_bias_is_a_count_where_a_tbc_input_is_empty():
    grad, x, weight, bias = (np.full(shape, 3, "f4") for shape in ((4, 2, 5), (0, 2, 3), (1, 3, 5), (5,)))
    with pytest.warns(Warning, match="the number of rows"):
        _, of_weight, of_bias = aclnn.call("ConvTbcBackward", grad, x, weight, bias, 2)
    assert not of_weight.any() and of_bias.tolist() == [8] * 5


def test_a_missing_kernel_that_phase_1_overlooks_is_a_warning():
    with aclnn.soc(A910), pytest.warns(aclnn.AclnnWarning, match="has no kernel UpsampleNearest for"):
        doubled = aclnn.call("UpsampleNearestExact1d", np.float32([[[1, 2]]]), [4])
    assert doubled.tolist() == [[[1, 1, 2, 2]]]


def test_the_a2_fills_adaptive_maxima_in_its_own_order_whatever_their_shape():
    x, out, places = np.arange(8, dtype="f4").reshape(1, 2, 4), np.empty((1, 4, 1), "f4"), np.empty((1, 4, 1), "i8")
    with aclnn.soc(A2), pytest.warns(aclnn.AclnnWarning, match="fills it as one of"):
        aclnn.plan("AdaptiveMaxPool2d", x, [2, 2], out, places).run()
    assert out.ravel().tolist() == places.ravel().tolist() == [1, 3, 5, 7]


def test_sums_saturate_before_the_310p_divides_them_by_uneven_counts():
    x = np.full((1, 4, 4), 4e4, "f2")
    with aclnn.soc("Ascend310P3"):
        even, uneven = (aclnn.call("AvgPool2d", x, [2], [], [0], False, counts, 0, 0) for counts in (True, False))
    assert (even == x[0, 0, 0]).all() and (uneven == 65504 / 4).all()
