"""What `ACLNN_SANITIZE` costs. `python -m benchmarks.sanitizer_cost` runs this part alone."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.c_program import measured_from_c, rounds
from benchmarks.targets import Finding

_FROM_PYTHON = """
import sys, timeit, aclnn, numpy as np
x, stream = np.ones(64, np.float32), aclnn.Stream()
executor = aclnn.plan("Cast", x, "FLOAT16", np.ones(64, np.float16))
if sys.argv[1] != "idle":
    executor.run(stream=stream)
call = (lambda: executor.run(stream=stream)) if sys.argv[1] == "stream" else lambda: aclnn.cast(x, "float16")
for _ in range(10):
    print(timeit.timeit(call, number=2000) / 2000, flush=True), input()
"""
_PYTHON_HABITS = {
    "small array function": "idle",
    "small array function beside an unsynchronised stream": "beside",
    "small Executor.run on a stream": "stream",
}
_C_HABITS = {
    "small C call": ("unsynchronised", 64, 10, 1000),
    "small C call and a synchronise": ("synchronised", 64, 10, 1000),
    "small C call, two streams, new addresses, no synchronise": ("roaming", 64, 10, 4000),
    "C cast of 2^25 elements": ("synchronised", 2**25, 10, 1),
}


def _cost(habit: str, *command: object) -> Finding:
    """The best of the later rounds of alternating processes, when the sanitizer's tables have filled."""
    times: dict[str, list[float]] = {"0": [], "": [], "strict": []}
    for setting in [*times] * 3:
        times[setting] += [each.seconds for each in rounds(*command, ACLNN_SANITIZE=setting)[5:]]
    off, default, strict = map(min, times.values())
    value = f"{default / off:.2f}x ({default * 1e6:,.1f} µs against {off * 1e6:,.1f} µs); {strict / off:.2f}x with all"
    return Finding(f"Sanitizer: {habit}", value, "at most 2x", default <= 2 * off)


def sanitizer_cost() -> Iterator[Finding]:
    for habit, argument in _PYTHON_HABITS.items():
        yield _cost(habit, sys.executable, "-c", _FROM_PYTHON, argument)
    yield from measured_from_c("Sanitizer: calls from C", Path(__file__).with_suffix(".c"), _from_c)


def _from_c(program: Path) -> Iterator[Finding]:
    for habit, arguments in _C_HABITS.items():
        yield _cost(habit, program, *arguments)
    times, resident = zip(*rounds(program, "roaming", 64, 21, 50_000, ACLNN_SANITIZE="strict")[1:], strict=True)
    growth, early, late = (resident[-1] - resident[0]) / 2**20, min(times[:5]) * 1e6, min(times[-5:]) * 1e6
    value = f"{growth:.2f} MiB ({early:.1f} µs a call at first, {late:.1f} µs at last)"
    yield Finding("Sanitizer: growth over a million unsynchronised calls", value, "none (under 1)", growth < 1)


if __name__ == "__main__":
    for finding in sanitizer_cost():
        print(finding, flush=True)
