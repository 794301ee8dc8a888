"""What a C program pays for calling through the toolkit. `python -m benchmarks.c_calls` runs this part alone."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import aclnn
from benchmarks.c_program import measured_from_c
from benchmarks.targets import Finding
from benchmarks.timing import batch

_LARGE = 2**25


def c_calls() -> Iterator[Finding]:
    yield from measured_from_c("Calls from C", Path(__file__).with_suffix(".c"), _from_c)


def _from_c(program: Path) -> Iterator[Finding]:
    def run(argument: object, cache: int = 0) -> Any:
        settings = {
            "ACLNN_CACHE_DIR": f"{program.parent}/cache{cache}",
            "ACLNN_NUM_THREADS": str(aclnn.get_num_threads()),
        }
        return json.loads(subprocess.check_output([program, str(argument)], env=os.environ | settings))

    for state in ("cold", "warm"):
        first = statistics.median(run("first", cache)[0] for cache in range(5))
        yield Finding(f"From C: first result after main, {state} cache", f"{first:.3f} s", "0.7 s", first <= 0.7)

    times, resident = zip(*run("small")[1:], strict=True)
    each, growth = statistics.median(times) * 1e6, (resident[-1] - resident[0]) / 2**20
    yield Finding("From C: two descriptors, both phases, destroy", f"{each:.1f} µs", "at most 40 µs", each <= 40)
    yield Finding("From C: memory growth over a million calls", f"{growth:.2f} MiB", "none (under 1)", growth < 1)

    x, out = np.ones(_LARGE, np.float32), np.ones(_LARGE, np.float16)
    from_c, from_python = [], []
    for _ in range(3):
        from_c += run(_LARGE)[1:]
        from_python += [batch(lambda: aclnn.cast(x, "float16", out=out), 1) for _ in range(15)]
    ours, python = statistics.median(from_c), statistics.median(from_python)
    value = f"{ours / python:.2f}x ({ours * 1e3:.2f} ms against {python * 1e3:.2f} ms)"
    yield Finding("From C: cast of 2^25 elements", value, "as from Python (at most 1.1x)", ours <= 1.1 * python)


if __name__ == "__main__":
    print(*c_calls(), sep="\n")
