"""Results cast to outputs with two elements in a byte."""

import numpy as np
import pytest

import aclnn

VALUES = np.float32([[0.5, 1, 1.5, 2], [3, 4, 6, -1]])  # FLOAT4_E2M1 holds each


def negated(strides):
    out = aclnn.Tensor.from_buffer(np.zeros(8, "u1"), "FLOAT4_E2M1", VALUES.shape, strides=strides)
    with aclnn.soc("950"):
        aclnn.plan("Neg", VALUES, out).run()
    return out.numpy().astype("f4")


@pytest.mark.parametrize("strides", [(4, 1), (1, 2)])
def test_a_contiguous_or_transposed_output_is_written(strides):
    assert np.array_equal(negated(strides), -VALUES)


@pytest.mark.parametrize("strides", [(8, 2), (5, 1)])
def test_an_output_with_gaps_is_refused_as_by_cast(strides):
    with pytest.raises(aclnn.AclnnError, match="must be contiguous, or a transposition") as caught:
        negated(strides)
    assert caught.value.status == 561103
