"""What the tables of the image operators cannot say."""

import numpy as np
import torch

import aclnn


def test_plain_arrays_take_the_format_of_their_rank():
    x, weight = np.arange(10, dtype="f4").reshape(1, 1, 10), np.ones((1, 1, 3), "f4")
    sums = aclnn.call("Convolution", x, weight, None, [1], [0], [1], False, None, 1, 0)
    assert sums.tolist() == [[list(range(3, 27, 3))]]

    image, out = torch.arange(4.0).reshape(1, 1, 2, 2), torch.empty(1, 1, 2, 4)
    aclnn.plan("UpsampleNearest2d", image, [2, 4], out).run()
    assert out.tolist() == [[[[0, 0, 1, 1], [2, 2, 3, 3]]]]
