"""What a PyTorch user writes. Usage: aclnn exec -- python scripts.py NAME... The CPU gives the expected values."""

import copy
import io
import re
import sys
import threading
import time
from pathlib import Path

import graphs
import private_weights
import single_operators
import torch
import torch_npu  # noqa: F401
from torch import nn
from torch.testing import assert_close

TIMER_SLACK = Path("/proc/self/timerslack_ns").read_text()


class Net(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2))
        self.words, self.norm, self.dropout = nn.Embedding(11, 16), nn.LayerNorm(16), nn.Dropout(dropout)
        self.mix, self.head = nn.Linear(16, 48), nn.Linear(16, 4)

    def forward(self, images, words):
        x = self.norm(self.image(images).flatten(2).mT + self.words(words))
        attended = nn.functional.scaled_dot_product_attention(*self.mix(x).unsqueeze(1).chunk(3, -1), is_causal=True)
        return self.head(self.dropout(nn.functional.gelu(attended)).mean((1, 2)))


def losses_of(model, device, steps, dtype=None, scaler=None):
    generator = torch.Generator().manual_seed(1)
    batch = torch.randn(8, 3, 8, 8, generator=generator), torch.randint(11, (8, 16), generator=generator)
    batch, labels, losses = [x.to(device) for x in batch], (torch.arange(8) % 4).to(device), []
    optimiser = torch.optim.AdamW(model.to(device).parameters(), 0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        with torch.autocast(device, dtype, enabled=bool(dtype)):
            loss = nn.functional.cross_entropy(model(*batch), labels)
        if scaler:
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
        else:
            loss.backward()
            optimiser.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def training():
    torch.npu.conv.allow_hf32 = False
    model = Net()
    assert_close(losses_of(copy.deepcopy(model), "npu", 6), losses_of(model, "cpu", 6), rtol=1e-3, atol=0)


def mixed_precision():
    for dtype, scaler in ((torch.bfloat16, None), (torch.float16, torch.amp.GradScaler("npu"))):
        losses = losses_of(Net(dropout=0.1), "npu", 30, dtype, scaler)
        assert losses[-1] < losses[0] / 3, losses


def recurrent():
    """torch_npu takes the single-operator path for the LSTMs after the first."""

    def packed(layers, x):
        """torch_npu's packed rows keep their padding, which PyTorch's gradient of the packing does not know."""
        return nn.utils.rnn.pad_packed_sequence(layers(nn.utils.rnn.pack_padded_sequence(x.detach(), [3, 1]))[0])[:1]

    for layers, work in (
        (nn.LSTM(4, 3), lambda layers, x: layers(x)[1]),
        (nn.GRU(4, 3), nn.GRU.forward),
        (nn.LSTM(4, 3, bias=False), lambda layers, x: layers(x)[1]),
        (nn.LSTM(4, 3, bidirectional=True), packed),
        (nn.LSTMCell(4, 3), lambda cell, x: cell(x[1], cell(x[0]))),
    ):
        x, results = torch.randn(3, 2, 4), []
        for device in ("npu", "cpu"):
            leaves = x.to(device).requires_grad_(), *(moved := copy.deepcopy(layers).to(device)).parameters()
            outputs = work(moved, leaves[0])
            loss = sum(each.sin().sum() for each in outputs)
            results.append([*outputs, *torch.autograd.grad(loss, leaves, materialize_grads=True)])
        assert_close(*results, check_device=False)


def sorted_products():
    x, weight = torch.randint(-9, 9, (2, 70, 64)).float()
    found, expected = ((a @ b.T).sort(dim=1, stable=True) for a, b in ((x.npu(), weight.npu()), (x, weight)))
    assert all(torch.equal(ours.cpu(), theirs) for ours, theirs in zip(found, expected, strict=True))


def queue():
    """The main thread waits for torch_npu's own with the GIL held."""
    x = torch.arange(6.0).npu()
    for step in range(200):
        y = (x + step) * x
        assert torch.npu.current_stream().npu_stream
    assert y.tolist() == [(n + 199.0) * n for n in range(6)]


def devices():
    facts = torch.npu.get_device_properties(1)
    assert (torch.npu.device_count(), facts.name, facts.total_memory) == (3, "Ascend910B3", 64 << 30)
    assert (facts.cube_core_num, facts.vector_core_num, facts.L2_cache_size) == (20, 40, 192 << 20)
    with torch.npu.device(2):
        assert (torch.ones(2, device="npu") * 3).to("npu:0").tolist() == [3, 3]


def streams():
    side, start, end = torch.npu.Stream(), torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    pinned = torch.arange(300_000.0).pin_memory()
    start.record()
    x = pinned.to("npu", non_blocking=True)
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        y = x * 2
        end.record()
    end.wait()
    assert pinned.is_pinned() and (y + 1).cpu().equal(pinned * 2 + 1) and start.elapsed_time(end) > 0


def allocator():
    for size in (5, 3_000_000, 40_000_000, 7):
        assert torch.full((size,), 2, dtype=torch.int8, device="npu")[-1].item() == 2
    assert torch.npu.max_memory_allocated() >= 40_000_000
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() < 40_000_000


def seeds():
    def draws(seed):
        torch.manual_seed(seed)
        return torch.cat([torch.randn(500, device="npu"), torch.randn(500, device="npu")]).cpu()

    assert draws(3).equal(draws(3)) and not draws(3).equal(draws(4)) and draws(3).unique().numel() > 990
    assert abs(draws(3).mean()) < 0.15 and abs(draws(3).std() - 1) < 0.1


def saving():
    model, file = nn.Linear(3, 2).npu(), io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    weight = torch.load(file)["weight"]
    assert weight.device.type == "npu" and weight.cpu().equal(model.weight.cpu())


def workers():
    total = torch.zeros((), device="npu")
    for batch in torch.utils.data.DataLoader(torch.arange(20.0), batch_size=4, num_workers=2, pin_memory=True):
        total += batch.npu(non_blocking=True).sum()
    thread = threading.Thread(target=lambda: total.add_(10))
    thread.start()
    thread.join()
    assert total.item() == 200


def refusal(words="aclnnMatmul: self is DT_INT32; Ascend910B3 takes"):
    x = torch.ones(2, 2, dtype=torch.int32).npu()
    single_operators.raises(lambda: x @ x, words)


def queued_refusal():
    """With phase 1 on its queue, torch_npu prints our message, and then raises an error that points to it."""
    refusal("operator name is aclnnMatmul")


def polling():
    """Each device's release thread wakes seldom, and the program's timers are as they were."""
    torch.ones(1).npu().item()
    tasks = [task for task in Path("/proc/self/task").iterdir() if (task / "comm").read_text() == "release_thread\n"]

    def wakings():
        found = (re.search(r"\svoluntary_ctxt_switches:\s+(\d+)", (task / "status").read_text()) for task in tasks)
        return [int(each[1]) for each in found]

    start, before = time.monotonic(), wakings()
    time.sleep(0.2)
    most = max(now - then for now, then in zip(wakings(), before, strict=True))
    assert most < 4000 * (time.monotonic() - start)
    assert Path("/proc/self/timerslack_ns").read_text() == TIMER_SLACK


def lack():
    """This ends torch_npu's queue, if it has one."""
    torch.npu.set_compile_mode(jit_compile=True)
    single_operators.raises(lambda: torch.ones(3).npu().cumsum(0), "Cumsum by the single-operator path", "207000")


for name in sys.argv[1:]:
    torch.manual_seed(0)
    (globals() | vars(single_operators) | vars(private_weights) | vars(graphs))[name]()
    print(name, flush=True)
