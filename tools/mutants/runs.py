"""Runs of pytest, each in a fork of this process, which has imported everything but the code under test."""

import importlib
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from tools.mutants.probes import Probes

ON_IMPORT = ""
"""Stands for a test, among those that ran a line."""

_HEAVY = "torch", "hypothesis.strategies", "hypothesis.extra.numpy", "ml_dtypes", "llvmlite.binding", "numpy.testing"
_OPTIONS = "-q", "--tb=no", "--capture=no", "-p", "no:cacheprovider", "-W", "ignore"
_SPARE_SECONDS = 20  # of CPU time, so that a busy machine kills nothing
_DEADLOCK_SECONDS = 600
_MOST_BYTES = 8 << 30


Items = dict[str, pytest.Item]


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
        recorder = _Recorder(paths)
        code = pytest.main([*_OPTIONS, *tests], [recorder])
        if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            raise RuntimeError(f"pytest ended with {code!r}")
        passing = {test: seconds for test, seconds in recorder.seconds.items() if test not in recorder.failed}
        return Baseline(passing, recorder.failed, recorder.tests_by_line)

    baseline, _ = _in_a_fork(run)
    if baseline is None:
        sys.exit(f"The tests do not run even without a mutant; try: pytest {' '.join(tests)}")
    return baseline


def with_collected(tests: Iterable[str], work: Callable[[Items], Any]) -> Any:
    """What `work` gives in a fork that has collected these tests. None if they cannot be collected."""
    results = []

    class Collected:
        def pytest_sessionstart(self) -> None:
            _load_operators()

        def pytest_runtestloop(self, session: pytest.Session) -> bool:
            if not session.testsfailed:
                signal.setitimer(signal.ITIMER_PROF, 0)
                results.append(work({item.nodeid: item for item in session.items}))
            return True

    def run() -> Any:
        signal.setitimer(signal.ITIMER_PROF, 3 * _SPARE_SECONDS)
        pytest.main([*_OPTIONS, *dict.fromkeys(test.partition("::")[0] for test in tests)], [Collected()])
        return results[0] if results else None

    return _in_a_fork(run)[0]


def judge(items: Items, seconds: dict[str, float], prepare: Callable[[], None] = lambda: None) -> Verdict:
    """Runs these tests in a fork, in their order, until one fails. `seconds` is what each took with no mutant."""

    def run() -> Verdict:
        prepare()
        for test in filter(items.__contains__, seconds):
            # Both signals end the process, even inside a kernel.
            signal.setitimer(signal.ITIMER_PROF, 10 * seconds[test] + _SPARE_SECONDS)
            signal.alarm(_DEADLOCK_SECONDS)
            item = items[test]
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            if item.session.testsfailed:
                return Verdict("failed", test)
        return Verdict("survived")

    verdict, ending = _in_a_fork(run)
    return verdict or Verdict("hung" if -ending in (signal.SIGPROF, signal.SIGALRM) else "crashed")


def _load_operators() -> None:
    importlib.import_module("aclnn.ops.registry").all_operators()


class _Recorder:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.probes, self.seconds, self.failed = Probes(paths), {}, set()
        self.tests_by_line = {path: {} for path in paths}

    def note_lines(self, test: str) -> None:
        for path, line in self.probes.take():
            self.tests_by_line[path].setdefault(line, []).append(test)

    def pytest_collection_finish(self) -> None:
        _load_operators()
        self.note_lines(ON_IMPORT)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterable[None]:
        # A call that is remembered from an earlier test would run no line.
        importlib.import_module("aclnn.plans.planning").forget_plans()
        importlib.import_module("aclnn.functions.eager").forget_calls()
        start = time.process_time()
        try:
            return (yield)
        finally:
            self.seconds[item.nodeid] = time.process_time() - start
            self.note_lines(item.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.add(report.nodeid)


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
            except Exception as error:  # a fault of this tool must not count as a kill
                pickle.dump(RuntimeError("".join(traceback.format_exception(error))), reply)
            finally:
                reply.flush()
                os._exit(0)
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        reply.seek(0)
        result = pickle.loads(content) if (content := reply.read()) else None
    if isinstance(result, RuntimeError):
        raise result
    return result, ending
