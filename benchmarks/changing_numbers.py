"""What a call costs when one of its numbers is new, beside a repeat. Also runs alone, as a module."""

import itertools
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import aclnn
from benchmarks.targets import Finding

_ROUNDS = 7
_Call = tuple[Any, ...]


def _seconds_each(calls: Sequence[_Call]) -> float:
    call, start = aclnn.call, time.perf_counter()
    for arguments in calls:
        call(*arguments)
    return (time.perf_counter() - start) / len(calls)


def _against_repeats(
    name: str, make: Callable[[int], _Call], count: int, most: float, *, loops: bool = False
) -> Finding:
    """Each round has `count` calls that were never made, or with `loops` the same again. A first round is not timed.

    The repeats are a sample of that very round, so both do the same work.
    """
    pairs = []
    for turn in range(_ROUNDS + 1):
        calls = [make(place * (_ROUNDS + 1) + (0 if loops else turn)) for place in range(count)]
        new, sample = _seconds_each(calls), calls[count // 20 :: count // 10]
        for arguments in sample:
            _seconds_each([arguments] * 200)  # until it is in the cache
        pairs.append((new, statistics.mean(_seconds_each([arguments] * 50) for arguments in sample)))
    new, repeat = map(statistics.median, zip(*pairs[1:], strict=True))
    value = f"{new / repeat:.2f}x ({new * 1e6:.1f} µs against {repeat * 1e6:.1f} µs)"
    return Finding(name, value, f"at most {most:g}x a repeat", new <= most * repeat)


def _attention(cache: Any, keys: int, mask: Any = None, lengths: list[int] | None = None) -> _Call:
    """One decoded token: 8 heads of 64."""
    query, held = cache[:, :, :1], [cache[:, :, :keys]]
    options = 8, 0.125, 2**31 - 1, 2**31 - 1, "BNSD", 0, 0, 0, 0, 0, False, 0, 0
    return "FusedInferAttentionScoreV2", query, held, held, None, mask, None, lengths, *[None] * 17, *options


def changing_numbers() -> Iterator[Finding]:
    x, halves, storage = np.ones(64, np.float32), np.ones(64, np.float16), np.ones(1 << 16, np.float32)
    yield _against_repeats("Muls with a new scalar", lambda n: ("Muls", x, 1.5 + n / 4096), 2000, 2)
    yield _against_repeats("The same in FLOAT16", lambda n: ("Muls", halves, 1.5 + n / 4096), 2000, 2)

    def at_offset(n: int) -> _Call:
        return "Muls", aclnn.Tensor.from_buffer(storage, "FLOAT", [64], offset=n), 1.5

    yield _against_repeats("Muls with a new offset", at_offset, 2000, 2)
    yield _against_repeats("Muls with a new length", lambda n: ("Muls", storage[: n + 2], 1.5), 500, 3)
    with aclnn.soc("A2"):
        cache, batch = (np.ones((size, 8, 640, 64), np.float16) for size in (1, 4))
        mask = np.zeros((1, 600), bool)
        tokens: dict[str, Callable[[int], _Call]] = {
            "a new key length": lambda n: _attention(cache, n + 17),
            "a growing mask": lambda n: _attention(cache, n + 17, mask[:, : n + 17].copy()),
            "a new actual length": lambda n: _attention(cache, 640, None, [n + 17]),
            "new actual lengths for 4 batches": lambda n: _attention(batch, 640, None, [n + 17, n + 3, n + 150, n + 9]),
        }
        for what, token in tokens.items():
            yield _against_repeats(f"Attention with {what}", token, 60, 3)
    shapes = list(itertools.product(range(2, 42), range(2, 52), range(10)))

    def distinct(n: int) -> _Call:
        rows, columns, kind = shapes[n // (_ROUNDS + 1)]
        array = storage[: rows * columns].reshape(rows, columns)
        return ("Neg", array) if kind == 0 else ("Mul", array, array) if kind == 1 else ("Muls", array, kind + 0.5)

    yield _against_repeats("A loop of 20,000 distinct calls", distinct, len(shapes), 2, loops=True)
    yield _long_lists()


def _long_lists() -> Finding:
    x = np.zeros(60_000, np.float32)
    aclnn.call("InplaceIndexFillTensor", x, 0, [0], 1.0)
    tracemalloc.start()
    for start in range(120):
        aclnn.call("InplaceIndexFillTensor", x, 0, list(range(start, start + 50_000)), 1.0)
        if start == 59:
            half = tracemalloc.get_traced_memory()[0]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    value = f"{half / 2**20:.0f} MiB after 60 calls, {held / 2**20:.0f} MiB after 120"
    return Finding("Memory held by calls with 50,000 new indices each", value, "bounded (under 256)", held < 256 << 20)


if __name__ == "__main__":
    for finding in changing_numbers():
        print(f"{finding.measure}: {finding.value}")
