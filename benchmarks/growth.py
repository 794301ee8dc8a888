"""How time and memory grow with each family of the models' work. `python -m benchmarks.growth` runs this part alone."""

import ctypes
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import aclnn
from aclnn.backends.cpu.compiled import arenas
from aclnn.backends.cpu.pool import private_rooms
from aclnn.functions import recycling
from benchmarks import model_cases as cases
from benchmarks.model_cases import Layer, Work
from benchmarks.probes import memory_in_use
from benchmarks.targets import Finding
from benchmarks.timing import batch

_MIB, _SLACK = 2**20, 1.5


def _one_row(rows: int) -> Work:
    table, index, values = (
        np.ones((rows, 1024), np.float16),
        np.zeros((1, 1024), np.int64),
        np.ones((1, 1024), np.float16),
    )

    def add(*inputs: cases.Array) -> tuple[()]:
        aclnn.plan("ScatterAdd", table, 0, index, values, table).run()
        return ()

    return Work([table], add, add)


# By family: its work at a size, and how much more work ten times the size is. What memory bounds starts beyond the
# caches, or the ratio would be that of their speeds.
_FAMILIES: dict[str, tuple[Callable[[int], Work], int]] = {
    "linear, rows": (lambda n: cases.linear("f32", 256 * n, 768, 3072), 10),
    "INT8 product, rows": (lambda n: cases.int8_product(256 * n, 2048, 2048), 10),
    "convolution, batch": (lambda n: cases.convolution(Layer(4 * n, 64, 56, 64, 3)), 10),
    "its gradients, batch": (lambda n: cases.convolution_backward(Layer(4 * n, 64, 56, 64, 3)), 10),
    "attention, length": (lambda n: cases.attention((1, 4, 1024 * n, 64), True), 100),
    "its gradients, length": (lambda n: cases.attention_backward((1, 4, 1024 * n, 64), True), 100),
    "top-k, row": (lambda n: cases.top_k((64, 151_936 * n), 50), 10),
    "sort, row": (lambda n: cases.sort((8, 100_000 * n)), 10),
    "gather, rows": (lambda n: cases.gather((4096 * n, 1024), 1, (4096 * n, 1024)), 10),
    "scatter-add, rows": (lambda n: cases.scatter_add((4096 * n, 1024), 1, (4096 * n, 1024)), 10),
    "FLOAT16 scatter-add into one row, table": (lambda n: _one_row(10_000 * n), 1),
    "LayerNorm's gradients, rows": (lambda n: cases.layer_norm_backward(8192 * n, 768), 10),
    "AdamW, weights": (lambda n: cases.adamw((8192 * n, 768)), 10),
}


def _forget_free_memory() -> None:
    """What making the inputs left behind would hide the work's own needs."""
    for kept in recycling._kept, arenas._kept, private_rooms._kept:
        kept.clear()
    ctypes.CDLL(None).malloc_trim(0)


def _measure(family: str, size: int) -> tuple[float, int]:
    """Seconds, and the most memory beyond inputs and results."""
    work = _FAMILIES[family][0](size)
    aclnn.cast(np.ones(1 << 20, np.float32), "float16")  # loads the compiler and starts the threads
    _forget_free_memory()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, results = memory_in_use("VmRSS"), work.ours(*work.inputs)
    kept = sum(x.nbytes for x in (results if isinstance(results, tuple | list) else [results]) if x is not None)
    extra = memory_in_use("VmHWM") - before - kept
    del results
    return min(batch(lambda: work.ours(*work.inputs)) for _ in range(3)), max(extra, 0)


def growth() -> Iterator[Finding]:
    if sys.platform != "linux":
        yield Finding("Ten times the work", "not measured: needs Linux")
        return
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.growth"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        for family, (_, work) in _FAMILIES.items():
            pool.apply(_measure, (family, 1))  # compiles
            (small, few), (large, many) = (pool.apply(_measure, (family, size)) for size in (1, 10))
            value = (
                f"{large / small:.1f}x the time, from {small * 1e3:.2f} ms; {few / _MIB:.0f} then {many / _MIB:.0f} MiB"
            )
            is_met = large <= _SLACK * work * small and many <= _SLACK * 10 * max(few, _MIB)
            yield Finding(f"Ten times: {family}", value, f"{work}x, and 10x the memory (at most half more)", is_met)


if __name__ == "__main__":
    from benchmarks.report import finding_line

    print(*map(finding_line, growth()), sep="\n")
