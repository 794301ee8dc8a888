"""Streams, devices, libraries and errors, against the simulated driver."""

import gc
import pickle
import threading

import numpy as np
import pytest
import stand_ins
import torch
from harness import output_of, refused
from oracle import assert_same, cast
from stand_ins import CudaTensor, CupyArray, ForeignArray, current, torch_on_gpu

import aclnn
from aclnn.backends.cuda import driver
from aclnn.functions import eager
from aclnn.plans import planning

X = np.linspace(-3, 3, 1000, dtype=np.float32)


@pytest.fixture(autouse=True)
def libraries(sim, monkeypatch):
    stand_ins.install(monkeypatch)
    sim.launches.clear()
    yield
    sim.failing.clear()
    sim.capturing.clear()
    sim.finish()
    stand_ins.take_back_memory()
    eager.forget_calls()


@pytest.fixture
def fresh_driver(sim, monkeypatch):
    """For a driver or a GPU of another kind."""

    def forget():
        driver._forget()
        eager.forget_calls()
        planning.forget_plans()

    forget()
    yield lambda **facts: [monkeypatch.setattr(sim, name, value) for name, value in facts.items()]
    forget()


def test_pytorch_tensors_stay_on_their_device_and_their_stream(sim):
    for number, stream in [(0, 0), (1, 0x70), (1, 0x80), (0, 0x70)]:  # a repeat takes a short cut
        current.stream, x = stream, torch_on_gpu(torch.zeros(1000), number)
        sim.queues[stream].append(lambda x=x: x.on_host.copy_(torch.from_numpy(X)))  # the caller's earlier work
        result = aclnn.cast(x, "float16")
        assert type(result) is CudaTensor and result.device == x.device
        assert sim.launches[-1] == ("map", stream, number) and len(sim.queues[stream]) == 2, "it does not wait"
        sim.finish(stream)
        assert_same(result.on_host.numpy(), X.astype("f2"))


def test_the_five_functions_on_pytorch_tensors(sim):
    labels, x = torch.tensor([[2, 0], [1, 3]]), torch.from_numpy(X).reshape(4, 250)
    on_gpu = {
        name: torch_on_gpu(value) for name, value in {"labels": labels, "x": x, "mask": x > 1, "few": x[:, :3]}.items()
    }
    results = [
        (aclnn.embedding(on_gpu["x"], on_gpu["labels"]), x[labels]),
        (aclnn.masked_select(on_gpu["x"], on_gpu["mask"]), x[x > 1]),
        (aclnn.one_hot(on_gpu["labels"], 5), torch.nn.functional.one_hot(labels, 5)),
        (aclnn.prod(on_gpu["few"], 1), x[:, :3].prod(1)),
        (aclnn.cast(on_gpu["x"], "bf16", out=torch_on_gpu(x.bfloat16() * 0)), x.bfloat16()),
        (aclnn.call("Softmax", on_gpu["x"], -1), x.softmax(-1)),
    ]
    sim.finish()
    for result, expected in results:
        torch.testing.assert_close(result.on_host, expected)


def test_a_dtype_that_pytorch_lacks_stays_on_the_gpu_and_on_the_stream(sim):
    current.stream, x = 0x70, torch_on_gpu(torch.from_numpy(X))
    small = aclnn.cast(x, "hifloat8")
    back = aclnn.cast(small, "float32")
    assert (small.device, back.device, {stream for _, stream, _ in sim.launches}) == ("cuda:0", "cuda:0", {0x70})
    expected = cast(cast(X, "HIFLOAT8"), "FLOAT")
    assert_same(back.numpy(), expected)
    assert_same(pickle.loads(pickle.dumps(small)).numpy(), expected)
    assert "device=cuda:0" in repr(small) and not small.raw().flags.writeable
    with refused(match="must be on the CPU"):
        aclnn.Tensor.from_buffer(small, "UINT8", 1000)


def test_cupy_arrays(sim):
    for stream in (0x70, 0x80):
        current.stream, x = stream, CupyArray(X)
        result = aclnn.cast(x, "int32")
        assert type(result) is CupyArray and sim.launches[-1] == ("map", stream, 0)
        assert getattr(x, "consumer_stream", -1) == -1, "else CuPy makes the default stream wait, which ends a capture"
        sim.finish(stream)
        assert_same(result.values, X.astype("i4"))


def test_an_executor_waits_for_the_per_thread_stream_of_the_thread_that_called(sim):
    current.stream, x, out = 2, CupyArray(np.zeros_like(X)), CupyArray(np.zeros(1000, "f2"))
    sim.queues["stream 2 of this thread"].append(lambda: np.copyto(x.values, X))
    aclnn.plan("Cast", x, "half", out).run(stream=(stream := aclnn.Stream()))
    stream.synchronize()
    assert_same(out.values, X.astype("f2"))


def test_a_captured_graph_outlives_the_numbers_that_went_along(sim):
    current.stream, x = 0x70, torch_on_gpu(torch.from_numpy(X))
    sim.capturing.add(0x70)
    results = [aclnn.call("Mul", x, torch.tensor(factor)) for factor in (2.0, 3.0, 4.0)]
    sim.finish()
    for factor, result in enumerate(results, 2):
        assert_same(result.on_host.numpy(), X * factor)


def test_a_call_that_waits_leaves_a_capture_unharmed(sim):
    current.stream, x, mask = 0x70, torch_on_gpu(torch.ones(4, 4)), torch_on_gpu(torch.ones(4, 4).bool())
    sim.capturing.add(0x70)
    for call in (
        lambda: aclnn.embedding(x, torch_on_gpu(torch.arange(3))),
        lambda: aclnn.masked_select(x, mask),
        aclnn.plan("Cast", x, "bool", mask).run,
    ):
        with refused(200006, "waits for the GPU, so it cannot be captured"):
            call()
    assert not sim.queues[0x70]


def test_a_result_that_pytorch_does_not_really_allocate(sim, monkeypatch):
    def failing(*shape, **options):
        raise RuntimeError("CUDA error: device-side assert triggered")

    x = torch_on_gpu(torch.ones(3))
    for empty, status, message in [
        (lambda shape, **options: x.to("meta"), 161002, "no real memory"),
        (failing, 507899, "device-side assert"),
    ]:
        eager.forget_calls()
        monkeypatch.setattr(torch, "empty", empty)
        with refused(status, message):
            aclnn.cast(x, "half")
    assert not sim.launches


def test_empty_tensors(sim):
    x, mask, labels = (torch_on_gpu(torch.zeros(0, 3, dtype=dtype)) for dtype in (torch.float, torch.bool, torch.long))
    results = aclnn.cast(x, "half"), aclnn.masked_select(x, mask), aclnn.one_hot(labels, 2), aclnn.prod(x, 0)
    sim.finish()
    assert [result.shape for result in results] == [(0, 3), (0,), (0, 3, 2), (3,)]
    assert results[-1].on_host.tolist() == [1, 1, 1]


def test_any_other_library_is_waited_for_on_both_sides(sim):
    x = ForeignArray(np.zeros_like(X), device=1)
    sim.queues[0x90].append(lambda: np.copyto(x.values, X))
    result = aclnn.cast(x, "float16")
    assert (type(result), result.device_id) == (ForeignArray, 1)
    assert_same(result.values, X.astype("f2"))
    lacking = aclnn.cast(x, "bfloat16")
    assert_same(lacking.numpy(), cast(X, "BF16"))
    address = lacking._memory.address
    del lacking
    gc.collect()
    assert address not in sim.allocations


def test_an_executor_returns_when_done_and_follows_the_callers_stream(sim):
    current.stream, x, out = 0x70, torch_on_gpu(torch.from_numpy(X)), torch_on_gpu(torch.zeros(1000).half())
    executor = aclnn.plan("Cast", x, "half", out)
    executor.run(workspace=torch_on_gpu(torch.zeros(8)))
    assert_same(out.on_host.numpy(), X.astype("f2"))
    stream = aclnn.Stream()
    x.on_host.neg_()
    executor.run(stream=stream)
    stream.synchronize()
    assert_same(out.on_host.numpy(), (-X).astype("f2"))
    assert {stream for _, stream, _ in sim.launches} == {0x70} and ".target sm_90" in executor.source("cuda")[0]


def test_threads_keep_their_own_streams(sim):
    results = {}

    def work(stream):
        current.stream, x = stream, torch_on_gpu(torch.from_numpy(X) * stream)
        results[stream] = x, aclnn.call("ReduceSum", aclnn.call("Abs", x), [0], False, "FLOAT"), aclnn.call("Neg", x)

    threads = [threading.Thread(target=work, args=(stream,)) for stream in range(16, 24)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    for stream, (x, total, negated) in results.items():
        sim.finish(stream)
        torch.testing.assert_close((total.on_host, negated.on_host), (x.on_host.abs().sum(), -x.on_host))
    assert len(results) == 8


def test_tensors_on_two_devices(sim):
    table, indices = torch.ones(4, 4), torch.zeros(3, dtype=torch.int64)
    with refused(match="aclnnEmbedding: weight is on cuda:0, but indices is on cuda:1; move them"):
        aclnn.embedding(torch_on_gpu(table), torch_on_gpu(indices, 1))
    with refused(match="indices is on cuda:0, but weight is on the CPU"):
        aclnn.embedding(table, torch_on_gpu(indices))
    with refused(match="self is on cuda:0, but out is on the CPU"):
        aclnn.plan("Prod", torch_on_gpu(table), "FLOAT", torch.zeros(()))
    assert not sim.launches


def test_memory_that_would_fault_the_gpu_is_refused(sim):
    x = ForeignArray(X)
    x.address += 2
    with refused(match="aclnnCast: self starts at .* no multiple of its element's size"):
        aclnn.cast(x, "half")


def test_a_full_gpu(sim, monkeypatch):
    x, foreign = torch_on_gpu(torch.ones(100_000)), ForeignArray(X)
    out = torch_on_gpu(torch.zeros(()))
    with monkeypatch.context() as patch:
        patch.setattr(sim, "free_bytes", 4)
        for array in (x, foreign):
            with refused(207001, "aclnnCast: there is no memory for a DOUBLE result"):
                aclnn.cast(array, "double")
        with refused(207001, "aclnnProd: the GPU is out of memory"):
            aclnn.prod(x, out=out)
    aclnn.prod(x, out=out)
    sim.finish()
    assert out.on_host == 1


def test_every_driver_call_is_checked(sim, fresh_driver):
    def work():
        table, indices = ForeignArray(X.reshape(10, 100)), ForeignArray(np.arange(3))
        aclnn.one_hot(indices, 4)
        overlapping = torch_on_gpu(torch.ones(3, 3))
        aclnn.plan("Permute", overlapping, [1, 0], overlapping).run()
        return aclnn.embedding(table, indices).values

    sim.calls.clear()
    work()
    used = set(sim.calls) - {"cuMemFree"}  # that one is left to the garbage collector
    assert len(used) >= 20
    for name in used:
        driver._forget(), eager.forget_calls(), planning.forget_plans()
        sim.failing = {name: 999}
        with refused(507899, f"{name} gave CUDA_ERROR_UNKNOWN"):
            work()
        sim.failing, sim.queues = {}, type(sim.queues)(list)
        assert not sim.context_stack or name == "cuCtxPopCurrent"
        sim.context_stack.clear()
        assert_same(work(), X.reshape(10, 100)[:3])


@pytest.mark.parametrize(
    ("facts", "status", "message"),
    [
        ({"version": 11080}, 207000, "driver is too old: it has CUDA 11.8, and 12.0 is needed"),
        ({"failing": {"cuModuleLoadData": 222}}, 207000, "driver is too old .*UNSUPPORTED_PTX_VERSION"),
        ({"failing": {"cuInit": 100}}, 207004, "finds no GPU"),
        ({"capability": (6, 1)}, 207000, "compute capability 6.1, and 7.0 is needed"),
    ],
)
def test_a_driver_or_gpu_that_will_not_do(fresh_driver, facts, status, message):
    fresh_driver(**facts)
    with refused(status, f"aclnnCast: .*{message}"):
        aclnn.cast(torch_on_gpu(torch.ones(3)), "half")


def test_a_gpu_without_memory_pools(fresh_driver):
    fresh_driver(has_pools=False, capability=(7, 5))
    assert aclnn.prod(ForeignArray(np.full(50_001, -1, np.int32))).values == -1


@pytest.mark.parametrize(
    ("setup", "message"),
    [("sys.modules['cuda.bindings'] = None", "its extra 'cuda'"), ("", "NVIDIA driver")],
    ids=["no bindings", "no driver"],
)
def test_a_machine_without_cuda(setup, message):
    code = f"""
        import sys
        from aclnn.functions.gpu_arrays import GpuMemory
        {setup}
        x = aclnn.Tensor.meta("FLOAT", 4)
        x._memory = GpuMemory(256, 16, True, None).on(0, None)
        try:
            aclnn.cast(x, "half")
        except aclnn.AclnnError as error:
            print(error)
    """
    assert message in output_of(code, CUDA_VISIBLE_DEVICES="")
