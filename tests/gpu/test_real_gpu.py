"""PyTorch and CuPy themselves, on hardware."""

import pytest
import torch
from harness import refused

import aclnn

pytestmark = pytest.mark.usefixtures("real_gpu")


def test_the_five_functions_match_pytorch():
    x, labels = torch.randn(1000, 768, device="cuda"), torch.randint(1000, (64, 33), device="cuda")
    assert torch.equal(aclnn.cast(x.T, "bf16"), x.T.bfloat16())
    assert torch.equal(aclnn.embedding(x, labels), x[labels])
    assert torch.equal(aclnn.masked_select(x, x > 0), x[x > 0])
    assert torch.equal(aclnn.one_hot(labels, 1000), torch.nn.functional.one_hot(labels, 1000))
    torch.testing.assert_close(aclnn.prod(1 + x / 100, 1), (1 + x / 100).prod(1), rtol=2**-13, atol=0)
    assert (aclnn.cast(x, "hifloat8").raw() == aclnn.cast(x.cpu(), "hifloat8").raw()).all()


def test_sorting_at_full_size():
    x = torch.randn(64, 151_936, device="cuda").bfloat16()
    values, order = x.sort(dim=1, descending=True, stable=True)
    assert all(map(torch.equal, aclnn.call("Sort", x, True, 1, True), (values, order)))
    assert all(map(torch.equal, aclnn.call("Topk", x, 50, 1, True, True), (values[:, :50], order[:, :50])))


def test_float_products_are_not_tf32_and_can_be_captured():
    x, graph = torch.randn(2048, 2048, device="cuda"), torch.cuda.CUDAGraph()
    aclnn.call("Mm", x, x.T, 0)
    with torch.cuda.graph(graph):
        product = aclnn.call("Mm", x, x.T, 0)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(product.double(), x.double() @ x.double().T, rtol=1e-5, atol=2e-3)


def test_work_is_ordered_on_the_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 20, device="cuda")
        for step in range(1, 20):
            torch.cuda._sleep(1_000_000)
            assert (aclnn.cast(x.add_(1), "int32") == step).all()


def test_a_cuda_graph_replays_the_calls():
    x, graph = torch.ones(1 << 20, device="cuda"), torch.cuda.CUDAGraph()

    def work():
        return aclnn.call("ReduceSum", aclnn.call("Mul", x, torch.tensor(2.0)), [0], False, "FLOAT")

    work()
    with torch.cuda.graph(graph):
        total = work()
    x.fill_(3)
    graph.replay()
    assert total == 6 << 20


def test_indices_beyond_32_bits():
    x = torch.zeros((1 << 32) + 77, dtype=torch.int8, device="cuda")
    x[-1] = 3
    result = aclnn.cast(x, "uint8")
    assert result[-1] == 3 and not result[:-1].max()


def test_errors_leave_the_context_usable():
    x = torch.ones(4, 4, device="cuda")
    with refused(507035):
        aclnn.embedding(x, torch.tensor([4], device="cuda"))
    with refused(207001):
        aclnn.one_hot(torch.zeros(1 << 20, dtype=torch.int64, device="cuda"), 1 << 30)
    assert aclnn.prod(x + 1) == 2**16


def test_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1 << 20, dtype="float32")
        result = aclnn.cast(x[::2], "int64")
        assert type(result) is cupy.ndarray and (result == x[::2]).all()
