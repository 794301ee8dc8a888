"""Scales of a weight that is transposed in memory, as a linear layer's is."""

import numpy as np
import pytest
from harness import meta, plan
from oracle import A950, NUMPY
from table_runs import assert_close

import aclnn

E4M3, E8M0 = "FLOAT8_E4M3FN", "FLOAT8_E8M0"


def planned(x, weight, x_scales, weight_scales, out):
    return plan(A950, "QuantMatmulV5", x, weight, x_scales, weight_scales, *[None] * 5, False, False, 0, out)


def test_micro_scales_follow_a_transposed_weight():
    random = np.random.default_rng(0)
    x, weight = (random.normal(size=(rows, 128)).astype(NUMPY[E4M3]) for rows in (3, 5))
    first, second = (random.integers(124, 131, (rows, 4), np.uint8) for rows in (3, 5))
    x_scales = aclnn.Tensor.from_buffer(first, E8M0, (3, 2, 2))
    weight_scales = aclnn.Tensor.from_buffer(second, E8M0, (2, 5, 2), (2, 4, 1))
    planned(x, weight.T, x_scales, weight_scales, out := np.zeros((3, 5), "f4")).run()
    a, b = (values.astype("f8") * 2 ** (bits.repeat(32, 1) - 127.0) for values, bits in ((x, first), (weight, second)))
    assert_close(out, a @ b.T)


@pytest.mark.parametrize("are_transposed", [True, False])
def test_block_scales_are_read_in_the_weights_order(are_transposed):
    x, weight = np.ones((3, 256), NUMPY[E4M3]), np.ones((256, 256), NUMPY[E4M3]).T
    stored, out = np.array([[1, 2], [4, 8]], "f4"), np.zeros((3, 256), "f4")
    planned(x, weight, np.ones((3, 2), "f4"), stored.T if are_transposed else stored, out).run()
    assert np.array_equal(out[0], np.repeat([3 * 128, 12 * 128], 128))


def test_scales_of_the_wrong_order_are_refused_where_their_shape_shows_it():
    weight = meta(E4M3, (256, 384), (1, 256))
    with pytest.raises(aclnn.AclnnError, match="group sizes") as error:
        planned(meta(E4M3, (3, 256)), weight, meta("FLOAT", (3, 2)), meta("FLOAT", (2, 3)), meta("FLOAT", (3, 384)))
    assert error.value.status == 161002


def test_a_result_scale_beside_micro_scales_is_reported_as_ignored():
    x = meta("FLOAT8_E4M3FN", (4, 128))
    weight = meta("FLOAT8_E4M3FN", (128, 32), format="FRACTAL_NZ", storage_shape=(1, 8, 16, 32))
    scales, out = (meta("FLOAT8_E8M0", (4, 2, 2)), meta("FLOAT8_E8M0", (2, 32, 2))), meta("FLOAT", (4, 32))

    def departures(y_scale):
        others = None, None, None, None, False, False, 0
        return plan(A950, "QuantMatmulWeightNz", x, weight, *scales, y_scale, *others, out)._plan.departures

    assert not departures(None)
    assert "ignores yScale" in departures(meta("UINT64", (1, 32)))[0]
