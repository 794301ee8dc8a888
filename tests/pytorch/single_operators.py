"""Calls for which torch_npu takes the single-operator path, as further names for scripts.py."""

import copy
import ctypes

import torch
import torch_npu
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves


def agree(function, *inputs, reference=None, gradients=False, tolerance=1e-5):
    def results(function, device):
        function = copy.deepcopy(function).to(device) if isinstance(function, nn.Module) else function
        given = [x.detach().to(device).requires_grad_(gradients) for x in inputs]
        outputs = tree_leaves(function(*given))
        if not gradients:
            return outputs
        weights = [torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y) for y in outputs]
        leaves = [*given, *(function.parameters() if isinstance(function, nn.Module) else ())]
        return [*outputs, *torch.autograd.grad(outputs, leaves, weights)]

    for ours, expected in zip(results(function, "npu"), results(reference or function, "cpu"), strict=True):
        assert_close(ours.cpu().double(), expected.double(), rtol=tolerance, atol=tolerance)


def raises(work, *words):
    try:
        work().cpu()
    except RuntimeError as error:
        assert all(word in str(error) for word in words) and "has no context" not in str(error), error
    else:
        raise AssertionError(f"no error that says {words}")


def storage_of(x):
    stored = torch.empty(torch_npu.get_storage_size(x), dtype=x.dtype)
    torch.npu.synchronize()
    size, library = ctypes.c_size_t(stored.nbytes), ctypes.CDLL("libascendcl.so")
    assert library.aclrtMemcpy(ctypes.c_void_p(stored.data_ptr()), size, ctypes.c_void_p(x.data_ptr()), size, 2) == 0
    return stored


def private_formats():
    torch.npu.config.allow_internal_format = True
    image, volume = torch.randn(18, 20, 2, 3).half(), torch.randn(3, 17, 2, 3, 2)
    planes = F.pad(image, (0, 0, 0, 0, 0, 12)).reshape(18, 2, 16, 2, 3)
    filters = F.pad(planes, (0,) * 8 + (0, 14)).reshape(2, 16, 2, 16, 2, 3)
    volumes = F.pad(volume, (0,) * 6 + (0, 15)).reshape(3, 2, 16, 2, 3, 2)
    for x, format, expected in (
        (image, "NC1HWC0", planes.permute(0, 1, 3, 4, 2)),
        (image, "FRACTAL_Z", filters.permute(2, 4, 5, 0, 1, 3)),
        (image.float(), "FRACTAL_NZ", F.pad(image.float(), (0, 13, 0, 14))),
        (volume, "NDC1HWC0", volumes.permute(0, 3, 1, 4, 5, 2)),
        (volume, "FRACTAL_Z_3D", F.pad(volumes, (0,) * 10 + (0, 13)).permute(3, 1, 4, 5, 0, 2)),
        (volume, "NDHWC", volume.permute(0, 2, 3, 4, 1)),
        (torch.arange(3), "NC1HWC0", F.pad(torch.arange(3), (0, 13))),
    ):
        cast = torch_npu.npu_format_cast(x.npu(), torch_npu.Format[format])
        assert storage_of(cast).equal(expected.flatten()) and cast.cpu().equal(x), format
    blocked = lambda x: torch_npu.npu_format_cast(x, 3)  # noqa: E731
    agree(lambda x: (blocked(x).relu() * 2 + blocked(x)).abs(), image, reference=lambda x: (x.relu() * 2 + x).abs())
    torch.npu.config.allow_internal_format = False
    assert blocked(image.npu()).cpu().equal(image)


def convolutions():
    torch.npu.config.allow_internal_format = True
    x, is_exact = torch.randn(2, 4, 7, 6), torch.npu.get_device_name() != "Ascend910A"
    layer = nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2)
    assert 1e-5 < (copy.deepcopy(layer).npu()(x.npu()).cpu() - layer(x)).abs().max() < 1e-2  # HF32, or FLOAT16
    torch.npu.conv.allow_hf32, tolerance = False, 1e-5 if is_exact else 2e-2
    agree(layer, x, gradients=True, tolerance=tolerance)
    agree(nn.ConvTranspose2d(4, 3, 3, 2, 1, output_padding=1), x, gradients=True, tolerance=tolerance)
    volume, weight, bias = torch.randn(1, 2, 4, 5, 4), torch.randn(3, 2, 2, 3, 2), torch.randn(3)
    slow = lambda x, w, b: torch.ops.aten.slow_conv3d_forward(x, w, [2, 3, 2], b, [1, 2, 1], [0, 1, 1])  # noqa: E731
    agree(slow, volume, weight, bias, tolerance=tolerance)
    torch.npu.config.allow_internal_format = False


def distances():
    for p in (1, 1.5, 2, float("inf")):
        agree(lambda x, y, p=p: torch.cdist(x, y, p), torch.randn(2, 3, 4), torch.randn(2, 5, 4), gradients=True)


def gru():
    x, layer = torch.randn(4, 3, 5), nn.GRU(5, 6)
    weights = layer.weight_ih_l0.T, layer.weight_hh_l0.T, layer.bias_ih_l0, layer.bias_hh_l0
    agree(
        lambda x, h, *weights: torch_npu.npu_gru(x, h[0], *weights, x.detach(), True, 1, 0.0, True, False, False)[0],
        *(x, torch.randn(1, 3, 6), *weights),
        reference=lambda x, h, a, b, *biases: torch.gru(x, h, [a.T, b.T, *biases], True, 1, 0.0, True, False, False)[0],
        gradients=True,
    )


def images_before_a2():
    x = torch.randn(2, 3, 8, 8)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(2)
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 3))
    network(x)
    agree(network.eval().half(), x.half(), tolerance=2e-3)
    agree(lambda x: F.unfold(x, (2, 3), (2, 1), (1, 0), (1, 2)), x)
    agree(lambda x: F.avg_pool3d(x[None], (2, 3, 2), (1, 2, 2), (1, 1, 0), count_include_pad=False), x)


def adam():
    """PyTorch's first step is that of both, with these betas."""
    weights, grad = nn.Parameter(torch.randn(9)), torch.randn(9)
    states = [[each.npu() for each in (weights.detach(), torch.zeros(9), torch.zeros(9))] for _ in range(2)]
    torch_npu.npu_apply_adam(0.9, 0.99, 0.1, 0.9, 0.99, 1e-9, grad.npu(), False, False, out=states[0])
    torch_npu.npu_bert_apply_adam(0.1, 0.9, 0.99, 1e-9, grad.npu() * 4, 1.0, 4.0, 0.0, out=states[1])
    weights.grad, optimiser = grad, torch.optim.Adam([weights], 0.1, (0.9, 0.99))
    optimiser.step()
    for state in states:
        assert_close([each.cpu() for each in state], [weights.detach(), grad * 0.1, grad * grad * 0.01])


def draws():
    def drawn(is_compiled):
        torch.npu.set_compile_mode(jit_compile=is_compiled)
        torch.manual_seed(2**63 + 5)
        return [draw(2000, device="npu").cpu() for draw in (torch.randn, torch.rand, torch.randn)]

    normal, uniform, _ = compiled = drawn(True)
    assert abs(normal.std() - 1) < 0.1 and abs(uniform.mean() - 0.5) < 0.03
    assert_close(compiled[0], drawn(False)[0])
    assert not compiled[0].equal(compiled[2])


def compiled_ctc_loss():
    torch.npu.set_compile_mode(jit_compile=True)
    loss = lambda x, targets: F.ctc_loss(x.log_softmax(2), targets, (9, 7), (3, 2), 4, "mean", True)  # noqa: E731
    agree(loss, torch.randn(9, 2, 5), torch.tensor([[1, 1, 3], [2, 0, 0]]))
    torch.npu.set_compile_mode(jit_compile=False)


def adam_w():
    weights, grad = nn.Parameter(torch.randn(9)), torch.randn(9)
    state = [each.npu() for each in (weights.detach(), torch.zeros(9), torch.zeros(9))]
    optimiser = torch.optim.AdamW([weights], 0.1, (0.9, 0.99), 1e-8, 0.2, maximize=True)
    for step in range(2):
        weights.grad, numbers = grad + step, (0.9**step, 0.99**step, 0.1, 0.2, 0.9, 0.99, 1e-8)
        torch_npu.npu_apply_adam_w(*numbers, weights.grad.npu(), None, False, True, out=state)
        optimiser.step()
    assert_close(state[0].cpu(), weights.detach())


def gathered_statistics():
    x, running = torch.randn(2, 4, 3, 5), [torch.randn(3), torch.rand(3)]
    sums, ours = [each.sum((1, 3)).npu() for each in (x, x * x)], [each.npu() for each in running]
    results = torch_npu.batch_norm_gather_stats_update(x[0].npu(), *sums, *ours, 0.3, 0.1, torch.tensor([20, 20]).npu())
    expected = torch.native_batch_norm(x.flatten(0, 1), None, None, *running, True, 0.3, 0.1)[1:]
    assert_close([each.cpu() for each in (*results, *ours)], [*expected, *running])


def _overlap_measures(x, y):
    (low, high), (other_low, other_high) = ((box[:2] - box[2:] / 2, box[:2] + box[2:] / 2) for box in (x, y))
    shared = (high.minimum(other_high) - low.maximum(other_low)).clamp(0).prod(0)
    hull, union = high.maximum(other_high) - low.minimum(other_low), x[2:].prod(0) + y[2:].prod(0) - shared
    by_distance = shared / union - (x[:2] - y[:2]).square().sum(0) / hull.square().sum(0)
    mismatch = (2 / torch.pi * (x[2].atan2(x[3]) - y[2].atan2(y[3]))).square()
    complete = by_distance - mismatch.square() / (1 - shared / union + mismatch)
    return (shared / union - 1 + union / hull.prod(0))[:, None], by_distance[None], complete[None]


def overlaps():
    boxes = torch.rand(2, 4, 37) * torch.tensor([2, 2, 1, 1])[:, None] + 0.2
    for place, ours in enumerate((torch_npu.npu_giou, torch_npu.npu_diou, torch_npu.npu_ciou)):
        reference = lambda x, y, place=place: _overlap_measures(x, y)[place]  # noqa: E731
        agree(lambda x, y, f=ours: f(x, y, True, False, 0), *boxes, reference=reference, gradients=place < 2)
    own, true = torch.tensor([[0, 0, 10, 10], [40, 0, 50, 9]]).half(), torch.tensor([[5, 0, 25, 10]]).half()
    for mode, share in enumerate((50 / 250, 50 / 200)):
        assert_close(
            torch_npu.npu_iou(own.npu(), true.npu(), mode).cpu().float(), torch.tensor([[share, 0]]), rtol=3e-3, atol=0
        )


def own_operators():
    x, labels = torch.randn(4, 5, 6), torch.tensor([2, 0, 1], dtype=torch.int32)
    for ours, reference, *inputs in (
        (lambda x: torch_npu.npu_transpose(x, (2, 0, 1)), lambda x: x.permute(2, 0, 1), x),
        (lambda x: torch_npu.npu_slice(x, (1, 0, 2), (2, 5, 3)), lambda x: x[1:3, :, 2:5], x),
        (lambda x: torch_npu.npu_indexing(x, (1, 0, 1), (3, 5, 6), (1, 2, 3)), lambda x: x[1:3, ::2, 1::3], x),
        (lambda x: torch_npu.npu_layer_norm_eval(x, (5, 6)), lambda x: F.layer_norm(x, (5, 6)), x),
        (lambda x: torch_npu.npu_broadcast(x, (2, 4, 5, 6)), lambda x: x.expand(2, 4, 5, 6), x),
        (lambda x: torch_npu.npu_pad(x, (1, 1, 2, 2)), lambda x: F.pad(x, (2, 2, 1, 1)), x[0]),
        (lambda x: torch_npu.npu_one_hot(x, depth=4), lambda x: F.one_hot(x.long(), 4), labels),
        (lambda x: torch_npu.npu_max(x, 1), lambda x: tuple(x.max(1)), x),
        (lambda x: torch_npu.npu_sort_v2(x, descending=True), lambda x: x.sort(descending=True)[0], x),
        (lambda x, y: torch_npu.npu_bmmV2(x, y.mT, []), lambda x, y: x @ y.mT, x, x + 1),
    ):
        agree(ours, *inputs, reference=reference)
    for ours, reference, *inputs in (
        (torch_npu.npu_silu, F.silu, x),
        (torch_npu.npu_mish, F.mish, x),
        (torch_npu.fast_gelu, lambda x: x * (1.702 * x).sigmoid(), x),
        (lambda x: torch_npu.npu_min(x, 2)[0], lambda x: x.amin(2), x),
        (lambda x: torch_npu.npu_confusion_transpose(x, (1, 0), (20, 6), False), lambda x: x.flatten(0, 1).T, x),
    ):
        agree(ours, *inputs, reference=reference, gradients=True)


def latent_prolog():
    torch.npu.config.allow_internal_format = True
    shapes = (3, 1024), (1024, 1536), (1536, 2 * 192), (2, 128, 512), (1024, 576), (1536,), (512,), (3, 64), (3, 64)
    given = [(torch.randn(shape) / 8).bfloat16() for shape in shapes]
    placed = [
        torch_npu.npu_format_cast(x.npu(), 29) if place in (1, 2, 4) else x.npu() for place, x in enumerate(given)
    ]
    slots, caches = torch.tensor([17, 30, 2]), [torch.randn(2, 16, 1, size).bfloat16() for size in (512, 64)]
    *_, latents, ropes = torch_npu.npu_mla_prolog(*placed, slots.npu(), *(x.npu() for x in caches))
    rows = F.rms_norm((given[0].float() @ given[4].float())[:, :512], (512,), given[6].float(), 1e-5)
    expected = caches[0].float().view(32, 512).index_copy(0, slots, rows)
    assert_close(latents.cpu().float().view(32, 512), expected, rtol=2**-6, atol=2**-7)
    assert (ropes.cpu() != caches[1]).view(32, 64).any(1).nonzero().flatten().tolist() == sorted(slots.tolist())


def what_we_lack():
    """Even where aclnn's own operator would be refused, the chip is not blamed."""
    x = torch.ones(2, 2, 2).npu()
    raises(lambda: torch_npu.npu_alloc_float_status(x), "running NPUAllocFloatStatus by", "status 207000")
    raises(lambda: torch_npu.npu_bmmV2(x.int(), x.int(), []), "running BatchMatMul", "x1 is DT_INT32", "status 207000")
    raises(lambda: torch_npu.npu_slice(x, (1, 0, 0), (2, 2, 2)), "running Slice by", "status 207000")
