"""Usage: aclnn exec -- python mistakes.py NAME... A comment marks each line that a finding or a trace has to name."""

import faulthandler
import sys
import tempfile
import threading

import torch
import torch_npu  # noqa: F401
from torch.utils.checkpoint import checkpoint


def missing_wait():
    x, side = torch.ones(9).npu(), torch.npu.Stream()
    y = x + 1  # first
    with torch.npu.stream(side):
        y.mul_(2)  # second


def early_read():
    on_host = torch.ones(3).npu().to("cpu", non_blocking=True)  # first
    on_host.tolist()  # second


def changed_source():
    source = torch.ones(5000).pin_memory()
    source.to("npu", non_blocking=True)  # first
    source.sum()
    source[4500] = 2  # second


def empty_memory():
    never_written = torch.empty(3 << 20, device="npu")  # first
    never_written.sum()  # second


def filled_memory():
    x, mask = torch.empty(5 << 20, device="npu")[:4], torch.tensor([True, False] * 2).npu()
    x.half()
    x.masked_fill_(mask, 1)
    assert x.masked_fill_(~mask, 2).sum().item() == 6


def awaited_copies():
    """System calls reach the memory again, and so do loads and stores beside a copy."""
    source, target, done = torch.arange(4096.0).pin_memory(), torch.zeros(2, 700).pin_memory(), torch.npu.Event()
    x = source[1500:2200].to("npu", non_blocking=True)
    target[0].copy_(x, non_blocking=True)
    source[1499] = source[2200] = target[1, 0] = 7
    whole = x.to("cpu", non_blocking=True)
    done.record()
    done.synchronize()
    with tempfile.TemporaryFile(buffering=0) as file:
        assert file.write(whole.numpy()) == 2800 and target[0].equal(torch.arange(1500.0, 2200))


def bad_index():
    torch.nn.functional.embedding(torch.tensor([7]).npu(), torch.ones(3, 4).npu())  # second
    try:
        torch.npu.synchronize()
    except RuntimeError as error:
        print(error)


class Cosine(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient.cos()  # Cos


def training():
    x = torch.ones(4).npu().requires_grad_()
    idle = threading.Thread(target=threading.Event().wait, daemon=True)
    idle.start()
    for _ in range(3):
        y = torch.nn.Tanh()(Cosine.apply(x))  # Tanh
        y = checkpoint(torch.sigmoid, y, use_reentrant=True)  # Sigmoid
        y.sum().backward()  # TanhBackward SigmoidBackward Sigmoid


faulthandler.enable()  # as pytest does
for name in sys.argv[1:]:
    print("==", name, file=sys.stderr, flush=True)
    globals()[name]()
    if name != "bad_index":
        torch.npu.synchronize()
        torch.npu.empty_cache()
