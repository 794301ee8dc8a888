"""Runs of pytest, each in a fork of this process, which has imported everything but the code under test."""

import importlib
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import coverage
import pytest

ON_IMPORT = ""
"""Stands for a test, among those that ran a line."""

_HEAVY = "torch", "hypothesis.strategies", "hypothesis.extra.numpy", "ml_dtypes", "llvmlite.binding", "numpy.testing"
_OPTIONS = "-q", "--tb=no", "-p", "no:cacheprovider", "-W", "ignore"
_SPARE_SECONDS = 20  # of CPU time, so that a busy machine kills nothing
_DEADLOCK_SECONDS = 600
_MOST_BYTES = 8 << 30


class Baseline(NamedTuple):
    seconds: dict[str, float]  # of each test that passes
    failed: set[str]
    tests_by_line: dict[Path, dict[int, list[str]]]


class Verdict(NamedTuple):
    outcome: str  # "failed", "hung", "crashed" or "survived"
    killer: str = ""


def preload() -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for name in _HEAVY:
        importlib.import_module(name)
    # Else each fork might compile every module again.
    sys.dont_write_bytecode, sys.pycache_prefix = False, os.path.abspath("bytecode")


def measure(tests: Sequence[str], paths: Sequence[Path]) -> Baseline:
    """Runs the tests with no mutant."""

    def run() -> Baseline:
        tracer = coverage.Coverage(data_file=None, include=list(map(str, paths)), config_file=False)
        recorder = _Recorder(tracer)
        tracer.start()
        code = pytest.main([*_OPTIONS, *tests], [recorder])
        tracer.stop()
        if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            raise RuntimeError(f"pytest ended with {code!r}")
        data = tracer.get_data()
        lines = {path: data.contexts_by_lineno(str(path.resolve())) for path in paths}
        passing = {test: seconds for test, seconds in recorder.seconds.items() if test not in recorder.failed}
        return Baseline(passing, recorder.failed, lines)

    baseline, _ = _in_a_fork(run)
    if baseline is None:
        sys.exit(f"The tests do not run even without a mutant; try: pytest {' '.join(tests)}")
    return baseline


def judge(seconds: dict[str, float]) -> Verdict:
    """Runs these tests in their order, until one fails. `seconds` is what each took with no mutant."""

    def run() -> Verdict:
        _allow(0)
        judging = _Judge(seconds)
        files = dict.fromkeys(test.partition("::")[0] for test in seconds)
        code = pytest.main([*_OPTIONS, "-x", *files], [judging])
        return Verdict("survived" if code == pytest.ExitCode.OK else "failed", judging.killer)

    verdict, ending = _in_a_fork(run) if seconds else (Verdict("survived"), 0)
    return verdict or Verdict("hung" if -ending in (signal.SIGPROF, signal.SIGALRM) else "crashed")


class _Recorder:
    def __init__(self, tracer: coverage.Coverage) -> None:
        self.tracer, self.seconds, self.failed = tracer, {}, set()

    def pytest_collection_finish(self) -> None:
        importlib.import_module("aclnn.ops.registry").all_operators()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterable[None]:
        # A call that is remembered from an earlier test would run no line.
        importlib.import_module("aclnn.plans.planning").forget_plans()
        importlib.import_module("aclnn.functions.eager").forget_calls()
        self.tracer.switch_context(item.nodeid)
        start = time.process_time()
        try:
            return (yield)
        finally:
            self.seconds[item.nodeid] = time.process_time() - start

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.add(report.nodeid)


class _Judge:
    def __init__(self, seconds: dict[str, float]) -> None:
        self.seconds, self.killer = seconds, ""

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        collected = {item.nodeid: item for item in items}
        items[:] = [collected[test] for test in self.seconds if test in collected]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        _allow(10 * self.seconds[nodeid])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.killer = report.nodeid


def _allow(seconds: float) -> None:
    """Both signals end the process, even inside a kernel."""
    signal.setitimer(signal.ITIMER_PROF, seconds + _SPARE_SECONDS)
    signal.alarm(_DEADLOCK_SECONDS)


def _in_a_fork(work: Callable[[], Any]) -> tuple[Any, int]:
    """What `work` gives, or None if it never returns; and the exit code."""
    sys.stdout.flush()
    with tempfile.TemporaryFile() as reply, open(os.devnull, "w") as nowhere:
        if not (child := os.fork()):
            try:
                os.dup2(nowhere.fileno(), 1), os.dup2(nowhere.fileno(), 2)
                resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                pickle.dump(work(), reply)
                reply.flush()
            finally:
                os._exit(0)
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        reply.seek(0)
        content = reply.read()
    return pickle.loads(content) if content else None, ending
