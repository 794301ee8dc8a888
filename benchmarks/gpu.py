"""The GPU back end beside PyTorch, cuBLAS and a device-to-device copy: `make bench-gpu`."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

import aclnn

ROUNDS, CALLS = 7, 10
WANTED_SHARE = 0.8
WANTED_SHARE_OF_CUBLAS = 0.9


class Row(NamedTuple):
    name: str
    ours: Callable[[], Any]
    peer: Callable[[], torch.Tensor] | None
    moved_bytes: int
    is_streaming: bool = True  # so that it should reach the wanted share of the copy
    is_exact: bool = True


def rows(size: int, device: str) -> Iterator[Row]:
    x = torch.randn(size, device=device)
    for dtype in (torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.int32):
        name = f"cast float32 to {str(dtype).removeprefix('torch.')}"
        yield Row(name, lambda d=dtype: aclnn.cast(x, d), lambda d=dtype: x.to(d), size * (4 + dtype.itemsize))
    yield Row("cast float32 to hifloat8", lambda: aclnn.cast(x, "hifloat8"), None, size * 5)
    yield Row("cast float32 to float4_e2m1", lambda: aclnn.cast(x, "float4_e2m1"), None, size * 9 // 2)
    half = x.half()
    yield Row("cast float16 to float32", lambda: aclnn.cast(half, "float32"), half.float, size * 6)

    table = half.view(-1, 1024)
    picks = torch.randperm(len(table), device=device)
    yield Row(
        "embedding, rows of 1024", lambda: aclnn.embedding(table, picks), lambda: F.embedding(picks, table), size * 4
    )

    for classes in (10, 1000):
        labels = torch.randint(classes, (size // classes // 2,), device=device)
        yield Row(
            f"one_hot, {classes} classes",
            lambda labels=labels, classes=classes: aclnn.one_hot(labels, classes),
            lambda labels=labels, classes=classes: F.one_hot(labels, classes),
            len(labels) * (classes + 1) * 8,
        )

    signs = x.sign().view(-1, 4096)  # whose products are exact in any order
    yield Row("prod of all", lambda: aclnn.prod(signs), signs.prod, size * 4)
    for dim in (0, 1):
        yield Row(f"prod along {dim}", lambda d=dim: aclnn.prod(signs, d), lambda d=dim: signs.prod(d), size * 4)

    wide, gain = half.view(-1, 4096), half[:4096]
    for name, ours, peer, bytes_each in [
        ("add, float32", lambda: aclnn.call("Add", *x.view(2, -1), 1), lambda: torch.add(*x.view(2, -1)), 6),
        ("gelu, float16", lambda: aclnn.call("GeluV2", half, 0), lambda: F.gelu(half), 4),
        ("softmax, rows of 4096", lambda: aclnn.call("Softmax", wide, -1), lambda: wide.softmax(-1), 4),
        (
            "rms_norm, rows of 4096",
            lambda: aclnn.call("RmsNorm", wide, gain, 1e-6)[0],
            partial(F.rms_norm, wide, [4096], gain, 1e-6),
            4,
        ),
        ("sum, rows of 4096", lambda: aclnn.call("ReduceSum", wide, [1], False, "FLOAT16"), lambda: wide.sum(1), 2),
    ]:
        yield Row(name, ours, peer, size * bytes_each, is_exact=False)

    for name, length, count in (("a vocabulary", 151_936, 50), ("experts", 256, 8)):
        keys = x[: max(1, size // 16 // length) * length].view(-1, length)
        yield Row(
            f"top-k of {name}",
            lambda keys=keys, count=count: aclnn.call("Topk", keys, count, 1, True, True)[0],
            lambda keys=keys, count=count: keys.topk(count)[0],
            keys.nbytes,
            False,
        )
    for length in (256, size // 16):
        keys = x[: size // 16].view(-1, length)
        yield Row(
            f"sort, rows of {length}",
            lambda keys=keys: aclnn.call("Sort", keys, True, 1, False)[0],
            lambda keys=keys: keys.sort(stable=True)[0],
            keys.numel() * 16,
            False,
        )

    mask = x > 0
    yield Row(
        "masked_select, half kept", lambda: aclnn.masked_select(x, mask), lambda: x.masked_select(mask), size * 7, False
    )


def products(side: int, device: str) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        a, b = torch.randn(2, side, side, device=device, dtype=dtype) / 8
        name, batch = str(dtype).removeprefix("torch."), (64, side // 8, side // 8)
        yield f"{name}, {side} cubed", a, b
        yield f"{name}, transposed weights", a, b.T
        yield f"{name}, 64 of {side // 8} cubed", a.view(batch), b.view(batch).mT
        yield f"{name}, 16 rows", a[:16], b.T
        yield f"{name}, 1 row", a[:1], b.T


def require_close(name: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
    torch.testing.assert_close(ours, theirs, rtol=2e-2, atol=2e-2, msg=lambda text: f"{name}: {text}")


def seconds(ways: list[Callable[[], object]], wait: Callable[[], None]) -> list[float]:
    """Medians of rounds that the ways take in turn."""
    samples: list[list[float]] = [[] for _ in ways]
    for _ in range(ROUNDS + 1):
        for way, taken in zip(ways, samples, strict=True):
            wait()
            start = time.perf_counter()
            for _ in range(CALLS):
                way()
            wait()
            taken.append((time.perf_counter() - start) / CALLS)
    return [statistics.median(taken[1:]) for taken in samples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-size", type=int, default=28)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    is_gpu = options.device != "cpu"
    if is_gpu and not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU. This needs one, and a build of PyTorch with CUDA.")
    wait = (lambda: torch.cuda.synchronize(options.device)) if is_gpu else lambda: None
    print(f"{torch.cuda.get_device_name(options.device) if is_gpu else 'CPU'}, 2^{options.log2_size} elements")
    print(f"{'':32}{'aclnn µs':>10}{'x PyTorch':>11}{'of copy':>9}")
    for row in rows(1 << options.log2_size, options.device):
        if row.peer and not row.is_exact:
            require_close(row.name, row.ours(), row.peer())
        elif row.peer:
            assert torch.equal(*(way().view(-1).view(torch.uint8) for way in (row.ours, row.peer))), row.name
        source = torch.zeros(row.moved_bytes // 2, dtype=torch.uint8, device=options.device)
        target = torch.empty_like(source)
        ours, copy, *peer = seconds([row.ours, lambda t=target, s=source: t.copy_(s), *filter(None, [row.peer])], wait)
        misses = (peer and peer[0] < ours) or (row.is_streaming and copy / ours < WANTED_SHARE)
        ratio = f"{peer[0] / ours:.2f}" if peer else "-"
        print(f"{row.name:32}{ours * 1e6:10.0f}{ratio:>11}{copy / ours:9.0%}{'  misses its target' if misses else ''}")

    # PyTorch's products are cuBLAS's. These settings give them our arithmetic.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    print(f"\n{'':32}{'aclnn µs':>10}{'TFLOP/s':>11}{'x cuBLAS':>9}")
    for name, a, b in products(1 << options.log2_size // 2 - 1, options.device):
        ways = [partial(aclnn.call, "Matmul", a, b, 0), partial(torch.matmul, a, b)]
        require_close(name, ways[0](), ways[1]())
        ours, theirs = seconds(ways, wait)
        verdict = "  misses its target" * (theirs / ours < WANTED_SHARE_OF_CUBLAS)
        print(f"{name:32}{ours * 1e6:10.0f}{2e-12 * a.numel() * b.shape[-1] / ours:11.1f}{theirs / ours:9.2f}{verdict}")


if __name__ == "__main__":
    main()
