"""Calls in odd circumstances: interrupts, forks, small stacks, PyTorch's transforms and unusual arguments."""

import tracemalloc

import en_dtypes
import numpy as np
import pytest
import torch
from harness import output_of, refused

import aclnn


def test_ctrl_c_leaves_a_stream_usable():
    code = """
        import signal
        executor, stream = aclnn.plan("Cast", np.ones(4, "f4"), "half", np.ones(4, "f2")), aclnn.Stream()
        executor.run()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for turn in range(400):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + turn * 1e-6)
                while True:
                    executor.run(stream=stream)
            except KeyboardInterrupt:
                if not stream.query():
                    print("stuck", flush=True)
                    __import__("os")._exit(0)
        print("usable")
    """
    assert output_of(code).strip() == "usable"


@pytest.mark.parametrize("delay", [0.002, 0.03, 0.07])
def test_a_child_forked_while_a_stream_compiles_can_compile(tmp_path, delay):
    code = f"""
        import os, signal, time, warnings
        warnings.simplefilter("ignore")
        aclnn.plan("Cast", np.ones(1 << 17, "f4"), "half", np.ones(1 << 17, "f2")).run(stream=aclnn.Stream())
        time.sleep({delay})
        if not os.fork():
            signal.alarm(20)
            os._exit(int(aclnn.cast([7.5], "int32")[0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert output_of(code, ACLNN_CACHE_DIR=str(tmp_path)).strip() == "7"


def test_workers_do_not_inherit_a_small_stack_size():
    code = """
        import threading
        threading.stack_size(65536)
        print(sum(int(aclnn.cast(np.ones((1024, 1024), "u1").T, "int8").min()) for _ in range(50)))
    """
    assert output_of(code, ACLNN_NUM_THREADS="2").strip() == "50"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("transform", [torch.func.functionalize, torch.func.grad])
def test_a_result_without_real_memory_is_refused(transform):
    real = torch.ones(4)
    with refused(match="memory"):
        transform(lambda _: aclnn.cast(real, "double"))(torch.ones(()))


def test_autograd_notices_an_executor_that_overwrites_what_it_saved():
    saved = torch.ones(4)
    loss = (torch.ones(4, requires_grad=True) * saved).sum()
    aclnn.plan("Cast", np.arange(4, dtype="f4"), "float", saved).run()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("dtype", [en_dtypes.hifloat8, en_dtypes.float4_e1m2])
def test_printing_decodes_only_what_it_shows(dtype):
    values = np.random.default_rng(0).uniform(-2, 2, (3, 1, 1001, 1001)).astype("f4").astype(dtype).astype("f4")
    tensor = aclnn.cast(values, dtype)
    tracemalloc.start()
    text, peak = repr(tensor), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array2string(values, separator=", ", prefix="Tensor(") in text and peak < 1 << 20


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_selecting_from_a_strided_input_and_from_narrow_rows(dtype):
    x = np.arange(180_000).astype(dtype)
    for values, mask in [(x[:10:2], np.arange(5) != 2), (x.reshape(-1, 3), np.arange(60_000)[:, None] % 3 == 0)]:
        np.testing.assert_array_equal(aclnn.masked_select(values, mask), values[np.broadcast_to(mask, values.shape)])


def test_the_front_of_an_output_that_cannot_be_sliced():
    class Opaque:
        __dlpack__ = np.zeros(3).__dlpack__

    assert aclnn.masked_select([1.0, 2.0, 3.0], [True, False, True], out=Opaque()).numpy().tolist() == [1, 3]


def test_an_empty_view_may_have_any_offset():
    assert aclnn.prod(aclnn.Tensor.from_buffer(np.ones(1), "float", 0, offset=-(2**60))).numpy() == 1


@pytest.mark.parametrize(
    ("call", "status", "message"),
    [
        (lambda: aclnn.cast([torch.ones(4, requires_grad=True)], "half"), 161002, "self: it is not a regular array"),
        (lambda: aclnn.cast(np.broadcast_to(np.ones(1, ">f4"), 2**58), "half"), 207001, "no memory"),
        (lambda: aclnn.Tensor.from_buffer(torch.eye(2).to_sparse(), "float", 1), 161002, "dense"),
        (
            lambda: aclnn.Tensor.from_buffer(torch.ones(2, dtype=torch.cfloat).conj(), "complex64", 2),
            161002,
            "resolved",
        ),
        (lambda: aclnn.Tensor.from_buffer(memoryview(np.ones(2, ">f4")), "float", 2), 161002, "big-endian"),
        (lambda: aclnn.one_hot([1], 2, dtype="f4"), 161002, "aclnnOneHot: dtype"),
        (lambda: aclnn.prod(np.ones(3, "M8[s]")), 161002, "aclnnProd: self"),
    ],
)
def test_odd_arguments_are_named(call, status, message):
    with refused(status, message):
        call()
