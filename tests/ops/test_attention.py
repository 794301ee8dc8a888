"""What the tables of the attention operators cannot say."""

import numpy as np
import pytest
from cases.attention import attention
from oracle import A2
from table_runs import metas, with_meta_outputs
from tables import T

import aclnn

ATTENTION = "FusedInferAttentionScoreV2"


@pytest.mark.parametrize("mode", range(4))
def test_rotation_may_overwrite_its_input(mode):
    x, cos, sin = np.random.default_rng(0).random((3, 1, 2, 3, 8), "f4")
    expected = aclnn.call("RotaryPositionEmbedding", x, cos, sin, mode)
    aclnn.plan("RotaryPositionEmbedding", x, cos, sin, mode, x).run()
    assert np.array_equal(x, expected)


@pytest.mark.parametrize("mode", [2, 3])
def test_other_chips_take_the_modes_of_the_950_for_mode_0(mode):
    x, cos, sin = np.random.default_rng(0).random((3, 1, 2, 3, 8), "f4")
    with aclnn.soc(A2):
        with pytest.warns(Warning, match="computes mode 0 instead"):
            result = aclnn.call("RotaryPositionEmbedding", x, cos, sin, mode)
        assert np.array_equal(result, aclnn.call("RotaryPositionEmbedding", x, cos, sin, 0))


def test_the_scores_of_a_long_prompt_are_never_held_whole():
    inputs = metas(attention((1, 32, 4096, 128), (1, 8, 4096, 128)), "FLOAT16")
    with aclnn.soc(A2):
        plan = aclnn.plan(ATTENTION, *with_meta_outputs(ATTENTION, inputs))._plan.program
    assert plan.arena_bytes < 80 << 20  # of 2 GiB
    assert len(plan.passes) < 1000


def test_a_single_query_whose_mask_has_more_rows_departs():
    def departures(mask):
        inputs = metas(attention((2, 4, 1, 16), (2, 2, 7, 16), mask=T(*mask, dtype="BOOL")), "FLOAT16")
        with aclnn.soc(A2):
            return aclnn.plan(ATTENTION, *with_meta_outputs(ATTENTION, inputs))._plan.departures

    assert not departures((2, 1, 1, 7))
    with pytest.warns(Warning, match="several rows for each batch"):
        assert departures((2, 1, 4, 7))


def test_attention_needs_only_its_tensors():
    query, values = np.zeros((1, 1, 16), "f2"), np.arange(32, dtype="f2").reshape(1, 2, 16)
    with aclnn.soc(A2):
        result, _ = aclnn.call(ATTENTION, query, [values], [values])
    assert np.array_equal(result, values.mean(1, keepdims=True))
