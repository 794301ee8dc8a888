"""Times `aclnn check` on traces in which no two calls are alike: `python -m benchmarks.chip_check`."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

from aclnn.cli.verdicts import judge
from aclnn.core.chips import find_chip
from aclnn.observers.trace_format import compact_json, decode_call
from aclnn.ops.registry import find_operator

Recorded = tuple[Any, ...]
"""An operator's name, and its arguments as a trace has them."""


def tensor(dtype: str, *shape: int, **view: Any) -> dict[str, Any]:
    """As torch_npu describes it."""
    layout = {"format": name} if (name := {3: "NCL", 4: "NCHW"}.get(len(shape))) else {}
    return {"dtype": dtype, "shape": shape, **(view or {"storage_shape": [math.prod(shape)]}), **layout}


def scalar(value: float) -> dict[str, Any]:
    return {"dtype": "INT64" if isinstance(value, int) else "DOUBLE", "value": value}


def one_operator() -> Iterator[Recorded]:
    for size in count(1):
        yield "Cast", tensor("BF16", size, 64), "FLOAT16", tensor("FLOAT16", size, 64)


def decoder(b: int, n: int, rate: float) -> Iterator[Recorded]:
    """A BF16 language model on `b` sequences of `n` tokens. The chips before A2 refuse about half of its calls."""
    ids, mask = tensor("INT64", b, n), tensor("BOOL", b, n)
    x, wide, row = tensor("BF16", b, n, 512), tensor("FLOAT", b, n, 512), tensor("FLOAT", b, n, 1)
    inner, heads, scores = tensor("BF16", b, n, 1376), tensor("BF16", b, 8, n, 64), tensor("FLOAT", b, 8, n, n)
    swapped = {"strides": [512 * n, 64, 512, 1], "offset": 0}
    half, stats = tensor("BF16", b, 8, n, 32), tensor("FLOAT", b, 8, n, 8)
    yield "NeScalar", ids, scalar(0), mask
    yield "Cumsum", ids, -1, "INT64", ids
    yield "Subs", ids, scalar(n), scalar(1), ids
    yield "InplaceMaskedFillScalar", ids, mask, scalar(1)
    yield "Embedding", tensor("BF16", 32000, 512), ids, x
    yield "Cast", x, "FLOAT", wide
    yield "PowTensorScalar", wide, scalar(2), wide
    yield "Mean", wide, [-1], True, "FLOAT", row
    yield "Adds", row, scalar(1e-6), scalar(1), row
    yield "Rsqrt", row, row
    yield "Mul", wide, row, wide
    yield "Cast", wide, "BF16", x
    yield "RmsNorm", x, tensor("BF16", 512), 1e-6, x, row
    yield "Matmul", x, tensor("BF16", 512, 512, strides=[1, 512], offset=0), x, 0
    yield "Neg", tensor("BF16", b, 8, n, 32, **swapped | {"offset": 32}), half
    yield "Cat", [half, half], -1, heads
    yield "Mul", tensor("BF16", b, 8, n, 64, **swapped), tensor("BF16", 1, 1, n, 64), heads
    yield "Add", heads, heads, scalar(1), heads
    attributes = [], 0.125, 1.0, 2**31 - 1, 2**31 - 1, 8, "BNSD", 0, 0
    yield "FlashAttentionScore", *[heads] * 3, *[None] * 4, *attributes, stats, stats, tensor("BF16", 0), heads
    yield "Softmax", scores, -1, scores
    yield "InplaceCopy", heads, tensor("BF16", b, 8, n, 64, **swapped)
    yield "Matmul", x, tensor("BF16", 512, 1376, strides=[1, 512], offset=0), inner, 0
    yield "Silu", inner, inner
    yield "Mul", inner, inner, inner
    yield "InplaceAdd", wide, wide, scalar(-rate)
    yield "ArgMax", wide, -1, False, ids
    yield "Topk", wide, 5, -1, True, True, tensor("FLOAT", b, n, 5), tensor("INT64", b, n, 5)
    yield "Cast", row, "DOUBLE", tensor("DOUBLE", b, n, 1)


def model(*, with_mistakes: bool = False) -> Iterator[Recorded]:
    random = Random(0)
    for step, place in enumerate(random.sample(range(64 * 8192), 64 * 8192), 1):
        b, n = place % 64 + 1, place // 64 + 1
        yield from decoder(b, n, 1e-3 / math.sqrt(step))
        if with_mistakes:  # whose reasons quote the numbers
            yield "Add", tensor("FLOAT", b, n + 1), tensor("FLOAT", b, n + 2), scalar(1), tensor("FLOAT", b, n + 1)
            yield "Exp", tensor("FLOAT", b, n), tensor("FLOAT", b, n + 1)


TRACES = {"one": one_operator, "model": model, "mistakes": lambda: model(with_mistakes=True)}


def write_trace(path: Path, calls: Iterator[Recorded]) -> None:
    """Each operator has a site of its own, and the steps and kernels of its first call."""
    chip, rests = find_chip("A2"), dict[str, dict[str, Any]]()
    with path.open("w") as file:
        for name, *arguments in calls:
            names = (param.name for param in find_operator(name).params)
            record = {"version": 2, "soc": chip.name, "op": name, "args": dict(zip(names, arguments, strict=True))}
            if name not in rests:
                verdict = judge(decode_call(json.loads(compact_json(record))), chip)
                site = [{"file": "/home/user/project/model.py", "line": 10 + len(rests), "function": "forward"}]
                rests[name] = {key: verdict.get(key) for key in ("status", "l0", "kernels")} | {
                    "site": site,
                    "count": 1,
                }
            print(compact_json(record | rests[name]), file=file)


def measure(path: Path, *options: str) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "aclnn", "check", str(path), *options]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{' '.join(command)} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{wall:6.1f} s, {cpu:6.1f} s of CPU, {usage.ru_maxrss >> 10} MiB"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chip_check", description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--traces", nargs="+", choices=TRACES, default=list(TRACES))
    parser.add_argument("--socs", nargs="+", default=["310p", "all"], help="each is one run's --soc")
    parser.add_argument("--json", action="store_true", help="time the JSON output")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.traces:
            write_trace(path := Path(folder, "calls.jsonl"), islice(TRACES[name](), options.calls))
            for soc in options.socs:
                figures = measure(path, "--soc", soc, *["--json"] * options.json)
                print(f"{name:9}{options.calls:,} calls, --soc {soc:5}{figures}", flush=True)


if __name__ == "__main__":
    main()
