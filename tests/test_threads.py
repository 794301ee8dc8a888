from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import output_of, python, refused
from oracle import assert_same, sample

import aclnn

_WINDOW = [1, 1], [1, 1], [1, 1], False, [0, 0], 1


def _images(x):
    return x.ravel()[: 9 * 8 * 50 * 51].reshape(9, 8, 50, 51)


def _weight(x):
    return x.ravel()[: 8 * 8 * 9].reshape(8, 8, 3, 3)


def _gradients(images, weight):
    return aclnn.call("ConvolutionBackward", images, images, weight, [8], *_WINDOW, [True, True, False], 0)[:2]


CALLS = {
    "prod": aclnn.prod,
    "prod of a view": lambda x: aclnn.prod(x[:, 1:].T),
    "prod of columns": lambda x: aclnn.prod(x, 0),
    "prod of rows": lambda x: aclnn.prod(x, 1),
    "prod of few columns": lambda x: aclnn.prod(x.reshape(-1, 3), 0),
    "prod of few rows": lambda x: aclnn.prod(x.reshape(3, -1), 1),
    "complex prod": lambda x: aclnn.prod(x + (x - 1) * 1j),
    "cast": lambda x: aclnn.cast(x.T, "float4_e1m2").raw(),
    "masked_select": lambda x: aclnn.masked_select(x, x > 1),
    "embedding": lambda x: aclnn.embedding(x, np.arange(999)[::-1]),
    "one_hot": lambda x: aclnn.one_hot((x > 1).astype("i4"), 2, dtype="int8"),
    "product": lambda x: aclnn.call("Mm", x[:200], x.T, 0),
    "convolution": lambda x: aclnn.call("Convolution", _images(x), _weight(x), None, *_WINDOW, 0),
    "its gradients": lambda x: np.concatenate([each.ravel() for each in _gradients(_images(x), _weight(x))]),
}


@pytest.mark.values
@pytest.mark.parametrize("name", CALLS)
def test_same_bits_for_any_thread_count(name, set_threads):
    # Every multiplication of these rounds, so any change of order shows.
    x = np.exp(np.random.default_rng(0).normal(0, 1e-3, (1503, 1301))).astype("f4")
    results = []
    for count in (1, 2, 7):
        set_threads(count)
        results.append(CALLS[name](x))
    assert np.isfinite(results[0]).all() and results[0].any()
    for result in results[1:]:
        assert_same(result, results[0])


def test_concurrent_callers_share_the_pool(set_threads):
    def work(seed):
        x = sample("INT32", (400_001,), seed) | 1
        for _ in range(10):
            assert_same(aclnn.cast(x, "int64"), x.astype("i8"))
            assert_same(aclnn.masked_select(x, x > 0), x[x > 0])
            assert_same(aclnn.prod(x), x.prod(dtype="i8"))

    set_threads(3)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_the_thread_count_is_checked(set_threads):
    set_threads(5)
    with refused(match="at least 1"):
        set_threads(0)
    with pytest.raises(TypeError):
        set_threads(2.0)
    assert aclnn.get_num_threads() == 5


def test_the_environment_gives_the_default_thread_count():
    code = "print(aclnn.get_num_threads()); aclnn.set_num_threads(2); print(aclnn.get_num_threads())"
    assert output_of(code, ACLNN_NUM_THREADS=11).split() == ["11", "2"]
    failed = python("-c", "import aclnn; aclnn.get_num_threads()", ACLNN_NUM_THREADS="many")
    assert "AclnnError: ACLNN_NUM_THREADS is 'many'" in failed.stderr


def test_a_thread_that_flushes_subnormals_gets_the_same_values_and_keeps_its_mode():
    import torch

    tiny = np.full(1 << 20, 2.0**-140, np.float32)
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush subnormals")
    try:
        widened = aclnn.cast(tiny, "float64")
        still_flushes = tiny[:64].astype(np.float64)[0] == 0
    finally:
        torch.set_flush_denormal(False)
    assert (widened == 2.0**-140).all() and still_flushes
