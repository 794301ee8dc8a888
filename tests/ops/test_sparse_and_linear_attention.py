"""What the tables of the sparse and the linear attentions cannot say."""

import cases  # noqa: F401
import numpy as np
import pytest
from harness import meta, refused
from oracle import A2, NUMPY
from table_runs import run_case
from tables import TABLES

import aclnn
from aclnn.ops.attention import delta, sparse_layouts

NO_LIMIT = 2**63 - 1


@pytest.mark.parametrize(
    "name",
    [
        "ChunkGatedDeltaRule",
        "LightningIndexer",
        "SparseFlashAttention",
        "NsaSelectedAttentionGrad",
        "NsaCompressAttention",
    ],
)
def test_a_job_in_several_blocks(name, monkeypatch):
    """No other test plays this chip, so no plan is at hand."""
    monkeypatch.setattr(sparse_layouts, "_BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(sparse_layouts, "_MANY_BLOCKS", 2)
    monkeypatch.setattr(delta, "_BLOCK_ROWS", 1)
    case = TABLES[name].cases[0]
    run_case(TABLES[name], case, "Ascend910_9362", (*case.dtypes, "BF16")[0], odd=False)


def recurrent(lengths, indices):
    tokens, states = np.ones((9, 1, 4), NUMPY["BF16"]), np.zeros((9, 1, 4, 4), np.float32)
    with aclnn.soc(A2):
        aclnn.call("RecurrentGatedDeltaRule", *[tokens] * 3, tokens[..., 0], states, *map(np.int32, (lengths, indices)))


def test_a_recurrent_sequence_of_nine_tokens_faults():
    with refused(507035, r"actualSeqLengths\[0\] is 9"):
        recurrent([9], range(9))


def test_a_state_beyond_the_cache_faults():
    with refused(507035, r"ssmStateIndices\[8\] is 9"):
        recurrent([8, 1], range(1, 10))


def test_the_indexer_s_memory_grows_with_the_length():
    def arena(length):
        tensors = (meta("BF16", shape) for shape in ([1, length, 64, 128], [1, length, 1, 128], [1, length, 64]))
        options = None, None, None, "BSND", "BSND", 16, 3, NO_LIMIT, NO_LIMIT, False
        with aclnn.soc(A2):
            planned = aclnn.plan("LightningIndexer", *tensors, *options, meta("INT32", [1, length, 1, 16]), None)
        return planned._plan.program.arena_bytes

    assert arena(1 << 16) < 2.1 * arena(1 << 15)
