"""Costs other than throughput. To add one, write a function that yields findings and list it in OVERHEADS."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import aclnn
from benchmarks.c_calls import c_calls
from benchmarks.changing_numbers import changing_numbers
from benchmarks.growth import growth
from benchmarks.probes import HUGE, OPERATORS
from benchmarks.sanitizer_cost import sanitizer_cost
from benchmarks.targets import Finding
from benchmarks.timing import batch

_MIB = 2**20
_HANDFUL = 8
_FIRST_RESULT = """
import time
start = time.perf_counter()
import aclnn, numpy as np
x, labels = np.ones((8, 8), np.float32), np.arange(8)
aclnn.cast(x, "float16")
first = time.perf_counter()
aclnn.cast(x, "hifloat8"), aclnn.embedding(x, labels), aclnn.masked_select(x, x > 0)
aclnn.one_hot(labels, 8), aclnn.prod(x), aclnn.prod(x, 0)
print([first - start, time.perf_counter() - start])
"""


def run_python(cache: str, *arguments: str) -> Any:
    """The JSON that a fresh interpreter prints, given that folder for its kernels."""
    settings = {"ACLNN_CACHE_DIR": cache, "ACLNN_NUM_THREADS": str(aclnn.get_num_threads())}
    root = Path(__file__).parent.parent
    return json.loads(subprocess.check_output([sys.executable, *arguments], env=os.environ | settings, cwd=root))


def small_call() -> Iterator[Finding]:
    array, tensor = np.ones(64, np.float32), torch.ones(64)
    ways = {
        "Tensor.to": lambda: tensor.to(torch.float16),
        "NumPy": lambda: aclnn.cast(array, np.float16),
        "PyTorch": lambda: aclnn.cast(tensor, torch.float16),
    }
    rounds = [[batch(way, 2000) for way in ways.values()] for _ in range(15)]
    theirs, *ours = map(statistics.median, zip(*rounds, strict=True))
    for kind, seconds in zip(list(ways)[1:], ours, strict=True):
        value = f"{seconds / theirs:.2f}x ({seconds * 1e6:.2f} µs against {theirs * 1e6:.2f} µs)"
        yield Finding(
            f"Repeated cast of 64 elements, {kind} input", value, "at most 3x Tensor.to", seconds <= 3 * theirs
        )


def start_up() -> Iterator[Finding]:
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([*run_python(cache, "-c", _FIRST_RESULT), *run_python(cache, "-c", _FIRST_RESULT)])
            kernels = len(list(Path(cache).glob("*.kernel")))
    cold, all_cold, warm, all_warm = map(statistics.median, zip(*runs, strict=True))
    each = (all_cold - all_warm) / kernels
    yield Finding("Import plus first result, warm cache", f"{warm:.3f} s", "under 0.5 s", warm < 0.5)
    yield Finding("Import plus first result, cold cache", f"{cold:.3f} s")
    yield Finding("Cold cost per kernel", f"{each * 1e3:.0f} ms (mean of {kernels})", "under 100 ms", each < 0.1)


def _probe(name: str) -> dict[str, dict[str, float]]:
    found = {}
    for operator in OPERATORS:
        with tempfile.TemporaryDirectory() as cache:
            found[operator] = run_python(cache, "-m", "benchmarks.probes", name, operator)
    return found


def _each(found: dict[str, dict[str, float]], key: str, form: str, unit: int = 1) -> tuple[str, float]:
    """One figure for every operator, and the worst."""
    values = {operator: facts[key] / unit for operator, facts in found.items()}
    return ", ".join(f"{operator} {value:{form}}" for operator, value in values.items()), max(values.values())


def many_shapes() -> Iterator[Finding]:
    if sys.platform != "linux":
        yield Finding("1,000 different shapes", "not measured: needs Linux")
        return
    found = _probe("shapes")
    text, worst = _each(found, "compiles", ".0f")
    yield Finding("Compiles for 1,000 different shapes", text, f"a handful (at most {_HANDFUL})", worst <= _HANDFUL)
    text, worst = _each(found, "growth", ".1f", _MIB)
    yield Finding("Memory growth from 5,000 to 10,000 shapes, MiB", text, "none (under 2)", worst < 2)


def scaling() -> Iterator[Finding]:
    if sys.platform != "linux" or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 3 * HUGE:
        yield Finding("Ten times the elements", "not measured: needs Linux and 7 GB of memory")
        return
    found = _probe("scaling")
    text, worst = _each(found, "ratio", ".1f")
    yield Finding("Time for 2.2e9 elements over that for 2.2e8", text, "10x (at most 12x)", worst <= 12)
    text, worst = _each(found, "extra", ".1f", _MIB)
    yield Finding("Memory beyond inputs and outputs at those sizes, MiB", text, "under 16", worst < 16)


OVERHEADS: list[Callable[[], Iterator[Finding]]] = [
    small_call,
    changing_numbers,
    start_up,
    many_shapes,
    scaling,
    growth,
    c_calls,
    sanitizer_cost,
]
