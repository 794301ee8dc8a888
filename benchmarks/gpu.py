"""The GPU back end beside PyTorch and a device-to-device copy: `make bench-gpu`."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

import aclnn

ROUNDS, CALLS = 7, 10
WANTED_SHARE = 0.8


class Row(NamedTuple):
    name: str
    ours: Callable[[], object]
    peer: Callable[[], torch.Tensor] | None
    moved_bytes: int
    is_streaming: bool = True  # so that it should reach the wanted share of the copy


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
    embedding = torch.nn.functional.embedding
    yield Row(
        "embedding, rows of 1024", lambda: aclnn.embedding(table, picks), lambda: embedding(picks, table), size * 4
    )

    for classes in (10, 1000):
        labels = torch.randint(classes, (size // classes // 2,), device=device)
        yield Row(
            f"one_hot, {classes} classes",
            lambda labels=labels, classes=classes: aclnn.one_hot(labels, classes),
            lambda labels=labels, classes=classes: torch.nn.functional.one_hot(labels, classes),
            len(labels) * (classes + 1) * 8,
        )

    signs = x.sign().view(-1, 4096)  # whose products are exact in any order
    yield Row("prod of all", lambda: aclnn.prod(signs), signs.prod, size * 4)
    for dim in (0, 1):
        yield Row(f"prod along {dim}", lambda d=dim: aclnn.prod(signs, d), lambda d=dim: signs.prod(d), size * 4)

    mask = x > 0
    yield Row(
        "masked_select, half kept", lambda: aclnn.masked_select(x, mask), lambda: x.masked_select(mask), size * 7, False
    )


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
        if row.peer:
            assert torch.equal(*(way().view(-1).view(torch.uint8) for way in (row.ours, row.peer))), row.name
        source = torch.zeros(row.moved_bytes // 2, dtype=torch.uint8, device=options.device)
        target = torch.empty_like(source)
        ours, copy, *peer = seconds([row.ours, lambda t=target, s=source: t.copy_(s), *filter(None, [row.peer])], wait)
        misses = (peer and peer[0] < ours) or (row.is_streaming and copy / ours < WANTED_SHARE)
        ratio = f"{peer[0] / ours:.2f}" if peer else "-"
        print(f"{row.name:32}{ours * 1e6:10.0f}{ratio:>11}{copy / ours:9.0%}{'  misses its target' if misses else ''}")


if __name__ == "__main__":
    main()
