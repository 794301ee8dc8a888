"""Measurements that need a process to themselves: `python -m benchmarks.probes NAME ARGUMENT` prints JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import aclnn

OPERATORS = ("cast", "embedding", "masked_select", "one_hot", "prod", "prod_dim")
HUGE = 2_200_000_000  # past 2^31


def memory_in_use(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def _compiles() -> int:
    return len(list(Path(os.environ["ACLNN_CACHE_DIR"]).glob("*.kernel")))


def shapes(operator: str) -> dict[str, float]:
    """Counts compiles over 1,000 shapes; then, once the caches have had 5,000 to fill, growth over 5,000 more."""
    values, labels = np.ones(2**16, np.float32), np.zeros(256, np.int64)
    call: Callable[[Any], object] = {
        "cast": lambda x: aclnn.cast(x, "float16"),
        "embedding": lambda x: aclnn.embedding(x, labels[: len(x)]),
        "masked_select": lambda x: aclnn.masked_select(x, x > 0),
        "one_hot": lambda x: aclnn.one_hot(labels[: len(x)], x.shape[1]),
        "prod": aclnn.prod,
        "prod_dim": lambda x: aclnn.prod(x, x.size % 2),
    }[operator]
    compiles, resident = [], []
    for round_ in np.random.default_rng(0).permutation(np.argwhere(np.ones((100, 100))) + 1).reshape(10, 1000, 2):
        for rows, columns in round_:
            call(values[: rows * columns].reshape(rows, columns))
        compiles.append(_compiles())
        resident.append(memory_in_use("VmRSS"))
    return {"compiles": compiles[0], "growth": resident[-1] - resident[4]}


def _one_byte_call(operator: str, size: int) -> Callable[[], bool]:
    """A call over `size` elements that says whether the end of its result is right."""
    width = 1000
    x = np.ones(width**2 if operator in ("embedding", "one_hot") else size, np.int8)
    x[-1] = 3
    out = np.full(size // width if operator.startswith("prod") else size, 9, np.int8)
    table, rows, labels = x.reshape(-1, width), out.reshape(-1, width), np.full(size // width, width - 1, np.int32)
    return {
        "cast": lambda: aclnn.cast(x, "uint8", out=out.view(np.uint8))[-1] == 3,
        "embedding": lambda: aclnn.embedding(table, labels, out=rows)[-1, -1] == 3,
        "masked_select": lambda: aclnn.masked_select(x, x.view(np.uint8), out=out)[size - 1] == 3,
        "one_hot": lambda: aclnn.one_hot(labels, width, out=rows)[-1, -1] == 1,
        "prod": lambda: aclnn.prod(x, dtype="int8") == 3,
        "prod_dim": lambda: aclnn.prod(table, 1, out=out)[-1] == 3,
    }[operator]


def scaling(operator: str) -> dict[str, float]:
    """The time for ten times the elements, and the most memory used beyond inputs and outputs."""
    _one_byte_call(operator, 10**6)()  # loads the compiler, which is no cost of size
    seconds, extra = [], []
    for size in (HUGE // 10, HUGE):
        call = _one_byte_call(operator, size)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, times = memory_in_use("VmRSS"), []
        for _ in range(4):
            start = time.perf_counter()
            if not call():
                raise SystemExit(f"{operator} of {size} elements gave a wrong result")
            times.append(time.perf_counter() - start)
        seconds.append(min(times))
        extra.append(memory_in_use("VmHWM") - before)
        del call
    return {"ratio": seconds[1] / seconds[0], "extra": max(0, *extra)}


if __name__ == "__main__":
    print(json.dumps({"shapes": shapes, "scaling": scaling}[sys.argv[1]](sys.argv[2])))
