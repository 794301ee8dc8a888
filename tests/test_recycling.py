"""Large results take over the memory of dead ones, and never that of one still in use."""

import gc
import os
import pickle

import numpy as np
import pytest
from harness import output_of

import aclnn
from aclnn.functions import recycling

SIZE = 1 << 18


def filled(value, size=SIZE):
    return aclnn.cast(np.full(size, value, np.int32), "FLOAT")


def test_a_dead_result_gives_its_memory_to_the_next():
    first = filled(1)
    address = first.ctypes.data
    del first
    second = filled(2)
    assert second.ctypes.data == address and address % 64 == 0
    assert second.flags.writeable and second.flags.c_contiguous
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(second)), 2)


def _through_torch(x):
    import torch

    return torch.from_numpy(x)[5:]


@pytest.mark.parametrize(
    "keep",
    [lambda x: x[5:][::2].T, memoryview, np.from_dlpack, lambda x: x.view(np.int32).view(np.float32), _through_torch],
)
def test_any_view_keeps_the_memory(keep):
    view = keep(filled(1))
    gc.collect()
    others = [filled(2) for _ in range(20)]
    np.testing.assert_array_equal(np.asarray(view), 1)
    assert len({x.ctypes.data for x in others}) == len(others)


def test_a_result_may_be_collected_at_any_point_of_the_next_call():
    code = """
        import gc
        x = np.ones(1 << 17, np.int32)
        [aclnn.cast(x, "FLOAT") for _ in range(15)]
        gc.freeze()
        for objects in range(60):
            gc.collect()
            gc.disable()
            cycle = [aclnn.cast(x, "FLOAT")]
            cycle.append(cycle)
            del cycle
            spare_tuples = [tuple(range(size)) for size in range(1, 18) for _ in range(30)]  # so that new ones count
            gc.set_threshold(gc.get_count()[0] + objects)
            gc.enable()
            assert (aclnn.cast(x, "FLOAT") == 1).all()
            del spare_tuples
        print("done")
    """
    assert output_of(code) == "done"


def test_what_is_kept_is_bounded():
    for sizes in [recycling.RECYCLED_FROM] * 40, [100 << 20] * 5, [1 << 30]:
        arrays = [recycling.recycled_bytes(size) for size in sizes]
        arrays.clear()
        assert 0 < len(recycling._kept) <= 16 and sum(map(len, recycling._kept)) <= 256 << 20


def test_memory_that_was_offered_back_holds_its_next_result():
    filled(1, 5 << 20)
    np.testing.assert_array_equal(filled(2, 5 << 20), 2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_writes_to_its_own_copy():
    result = filled(1)
    if not (child := os.fork()):
        result[:] = 2
        os._exit(0)
    os.waitpid(child, 0)
    np.testing.assert_array_equal(result, 1)
