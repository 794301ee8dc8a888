"""What a C program pays for calling through the toolkit. `python -m benchmarks.c_calls` runs this part alone."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import aclnn
from benchmarks.c_program import Round, measured_from_c, rounds
from benchmarks.targets import Finding
from benchmarks.timing import batch

_LARGE = 2**25


def c_calls() -> Iterator[Finding]:
    yield from measured_from_c("Calls from C", Path(__file__).with_suffix(".c"), _from_c)


def _from_c(program: Path) -> Iterator[Finding]:
    def run(*arguments: object, cache: int = 0, checks: str = "") -> list[Round]:
        return rounds(program, *arguments, ACLNN_CACHE_DIR=f"{program.parent}/cache{cache}", ACLNN_SANITIZE=checks)

    def microseconds(habit: str, checks: str = "", elements: int = 64, calls: int = 10_000) -> float:
        """Of the later rounds, when a loop of 20,000 has been through twice."""
        return statistics.median(each.seconds for each in run(habit, elements, 9, calls, checks=checks)[5:]) * 1e6

    for state in ("cold", "warm"):
        first = statistics.median(run("repeat", 64, 0, 0, cache=cache)[0].seconds for cache in range(5))
        yield Finding(f"From C: first result after main, {state} cache", f"{first:.3f} s", "0.7 s", first <= 0.7)

    bare, checked = microseconds("repeat", "0"), microseconds("repeat")
    yield Finding("From C: two descriptors, both phases, destroy", f"{bare:.1f} µs", "at most 10 µs", bare <= 10)
    yield _ratio("the same with the default checks", checked, bare, 2)
    yield Finding("From C: the same and a synchronise", f"{microseconds('synchronised'):.1f} µs")
    yield _ratio("that call as a task of a replayed graph", microseconds("replayed"), checked, 0.5)
    scaled = microseconds("same_scalar")
    yield _ratio("Muls with a new scalar", microseconds("new_scalar"), scaled, 2)
    yield _ratio("a loop of 20,000 distinct calls", microseconds("long_loop"), scaled, 2)
    yield _ratio("a cast with a new length", microseconds("new_length"), checked, 3)

    _, first_round, *_, last_round = run("repeat", 64, 101, 10_000)
    growth = (last_round.resident - first_round.resident) / 2**20
    yield Finding("From C: memory growth over a million calls", f"{growth:.2f} MiB", "none (under 1)", growth < 1)

    speeds = [4e-3 * _LARGE / microseconds(way, "", _LARGE, 1) for way in ("upload", "download", "plain_copy")]
    value = "{:.1f} GB/s up, {:.1f} GB/s down (memcpy {:.1f})".format(*speeds)
    yield Finding("From C: copy of 128 MiB of pageable memory", value)
    value = "{:.1f} µs up, {:.1f} µs down".format(*(microseconds(way, calls=1000) for way in ("upload", "download")))
    yield Finding("From C: copy of 256 bytes of pageable memory", value)

    x, out = np.ones(_LARGE, np.float32), np.ones(_LARGE, np.float16)
    from_c, from_python = [], []
    for _ in range(3):
        from_c += [each.seconds for each in run("repeat", _LARGE, 15, 1)[1:]]
        from_python += [batch(lambda: aclnn.cast(x, "float16", out=out), 1) for _ in range(15)]
    ours, python = statistics.median(from_c), statistics.median(from_python)
    value = f"{ours / python:.2f}x ({ours * 1e3:.2f} ms against {python * 1e3:.2f} ms)"
    yield Finding("From C: cast of 2^25 elements", value, "as from Python (at most 1.1x)", ours <= 1.1 * python)


def _ratio(habit: str, microseconds: float, base: float, most: float) -> Finding:
    value = f"{microseconds / base:.2f}x ({microseconds:.1f} µs against {base:.1f} µs)"
    return Finding(f"From C: {habit}", value, f"at most {most}x", microseconds <= most * base)


if __name__ == "__main__":
    print(*c_calls(), sep="\n")
