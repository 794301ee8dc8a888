"""Checks each contestant's result, then times them all in turns."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks import peak
from benchmarks.cases import Case, raw
from benchmarks.contestants import Contest, Way, contest_of
from benchmarks.model_rows import MODEL_WORK
from benchmarks.rows import Row

ROUNDS, ROUNDS_OF_MODEL_WORK = 7, 15
_BATCH_SECONDS = 0.005
_BUDGET_SECONDS = 0.35  # for one contestant on one row; it is what cuts a scalar peer's repeats
_SLOW_SECONDS = 0.03  # beyond this, waking threads and filling caches do not show


@dataclass
class Result:
    name: str
    group: str
    operator: str
    elements: int
    moved: int
    samples: dict[str, list[float]]  # seconds a call, by contestant
    multiply_adds: int = 0
    share_of_peak: float | None = None  # of the cores' multiply-adds, which are measured in the same turns

    def seconds(self, contestant: str) -> float | None:
        return statistics.median(self.samples[contestant]) if contestant in self.samples else None

    def against(self, *contestants: str) -> float | None:
        """How many times as fast as the fastest of these we are."""
        times = [seconds for name in contestants if (seconds := self.seconds(name))]
        return min(times) / statistics.median(self.samples["aclnn"]) if times else None

    @property
    def speedup(self) -> float | None:
        return self.against("torch", "numpy", "ort")

    @property
    def share(self) -> float | None:
        return self.against("copy")


def settle() -> None:
    """Sleeps until this process stops using the CPU, which means that no pool is spinning any more."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.0005:
            return


def batch(way: Way, calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        way()
    return (time.perf_counter() - start) / calls


def measure(row: Row, peers: Iterable[str]) -> Result:
    case = row.build()
    contest = contest_of(case) if isinstance(case, Case) else case
    ways = [(name, way) for name in ("aclnn", *peers) for way in contest.ways(name)]
    estimates = [_trial(row, contest, name, way) for name, way in ways]
    timings: list[list[float]] = [[] for _ in ways]
    shares = []
    for turn in range(ROUNDS_OF_MODEL_WORK if row.group == MODEL_WORK else ROUNDS):
        for (name, way), estimate, times in zip(ways, estimates, timings, strict=True):
            if turn * estimate > _BUDGET_SECONDS and name not in ("aclnn", "copy"):
                continue
            settle()
            if estimate < _SLOW_SECONDS:
                way()
            times.append(batch(way, max(1, int(_BATCH_SECONDS / estimate))))
            if contest.multiply_adds and name == "aclnn":  # at once, since the cores' speed changes by the moment
                shares.append(contest.multiply_adds / times[-1] / max(peak.multiply_adds_a_second() for _ in range(2)))
    samples: dict[str, list[float]] = {}
    for (name, _), times in zip(ways, timings, strict=True):
        samples[name] = min(times, samples.get(name, times), key=statistics.median)
    share = statistics.median(shares) if shares else None
    return Result(
        row.name, row.group, contest.operator, contest.elements, contest.moved, samples, contest.multiply_adds, share
    )


def _trial(row: Row, contest: Contest, name: str, way: Way) -> float:
    """Checks the result, and returns a rough time."""
    if contest.out is not None:
        raw(contest.out).fill(0xA5)  # or the last contestant's result would pass for this one's
    settle()
    start = time.perf_counter()
    result = way()
    first = time.perf_counter() - start
    if name != "copy" and not contest.is_right(result):
        raise SystemExit(f"{row.name}: the result of {name} differs from the reference")
    if first > 4 * _SLOW_SECONDS and name != "aclnn":  # our first call may have compiled
        return first
    second = batch(way)
    return second if second > _SLOW_SECONDS else min(second, batch(way), batch(way))
