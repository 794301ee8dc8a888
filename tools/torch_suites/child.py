"""Runs one file as `python FILE` would, in a forked child, and sends the names of its tests and then each outcome."""

import itertools
import os
import re
import sys
import time
import traceback
import types
import unittest
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from tools.torch_suites.causes import known_causes
from tools.torch_suites.outcomes import WHOLE_FILE, Outcome, Verdict, label

_UNSAFE = [cause for cause in known_causes() if cause.verdict == Verdict.LEFT_OUT]
_DEAD_RANK = re.compile(r"^Process \S+:\nTraceback .*\n(?:[ \t].*\n)+(.*)", re.MULTILINE)
_probes = itertools.count(1)


def is_usable() -> bool:
    """After a failure in its task queue, torch_npu drops all further work, and results keep their old bytes."""
    mark = next(_probes) << 32
    try:
        return torch.full([1], mark, device="npu").item() == mark
    except RuntimeError:
        return False


def flattened(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for each in suite:
        yield from flattened(each) if isinstance(each, unittest.TestSuite) else [each]


def name_of(test: unittest.TestCase) -> str:
    return test.id().removeprefix("__main__.")


def difference(variables: dict[str, Any]) -> str:
    """torch_npu's comparison of `x` with `y` says only "result error"."""
    x, y = (variables.get(name) for name in "xy")
    if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
        return ""
    if (x.dtype, x.shape) != (y.dtype, y.shape) or x.size == 0:
        return f" ({x.dtype}{list(x.shape)} and {y.dtype}{list(y.shape)})"
    with np.errstate(all="ignore"):
        is_same = (x == y) | (np.isnan(x) & np.isnan(y))
        worst = np.where(is_same, 0, np.abs(x.astype(complex) - y)).argmax()
    return f" ({(~is_same).sum()} of {x.dtype}{list(x.shape)} differ, most {x.flat[worst]} and {y.flat[worst]})"


def described(error: BaseException, path: Path) -> tuple[str, str, str]:
    """The ending, message and place of an outcome."""
    frames = list(traceback.walk_tb(error.__traceback__))
    places = []
    for frame, line in frames:
        if frame.f_code.co_filename == str(path):
            small = [f"{name}={value!r}" for name, value in frame.f_locals.items() if _is_small(value)]
            places.append(f"line {line}" + (f" ({', '.join(small)})" if frame.f_code.co_name != "<module>" else ""))
    message = " ".join(f"{type(error).__name__}: {error}".split())[:4000]
    if isinstance(error, AssertionError):
        details = (difference(frame.f_locals) for frame, _ in reversed(frames))
        return "failed", message + next(filter(None, details), ""), "; ".join(places)
    return "skipped" if isinstance(error, unittest.SkipTest) else "raised", message, "; ".join(places)


def _is_small(value: Any) -> bool:
    """Printing a tensor would run operators."""
    is_plain = isinstance(value, int | float | str | list | tuple | torch.dtype)
    return is_plain and not any(map(torch.is_tensor, tree_leaves(value))) and len(repr(value)) <= 160


class Reporter(unittest.TestResult):
    def __init__(self, path: Path, tests: list[unittest.TestCase], log: IO[str], parent: Connection) -> None:
        super().__init__()
        self.path, self.pending, self.log, self.parent = path, list(tests), log, parent
        self.numpy_state = np.random.get_state()
        self.endings: list[tuple[str, str, str]] = []

    def startTest(self, test: unittest.TestCase) -> None:
        np.random.set_state(self.numpy_state)  # so that a test draws the same values when it runs alone
        self.endings, self.start = [], time.monotonic()

    def stopTest(self, test: unittest.TestCase) -> None:
        printed = self.log.read()
        if finding := re.search(r"aclnn: sanitizer: .*", printed):
            self.endings.append(("warned", finding[0], ""))
        if death := _DEAD_RANK.search(printed):  # many tests never look at how their ranks ended
            self.endings.append(("raised", f"in a process that it started, {death[1]}", ""))
        ending = min(self.endings, key=lambda each: each[0] == "skipped", default=("passed", "", ""))
        self.send(test, ending, round(time.monotonic() - self.start, 2))
        if ending[0] not in ("passed", "skipped") and torch.npu.is_initialized() and not is_usable():
            self.parent.send(None)  # the rest need a new process
            os._exit(0)

    def send(self, test: unittest.TestCase, ending: tuple[str, str, str], seconds: float = 0) -> None:
        if test in self.pending:
            self.pending.remove(test)
            self.parent.send(Outcome(label(self.path), name_of(test), *ending, seconds))

    def note(self, test: Any, ending: tuple[str, str, str]) -> None:
        if isinstance(test, unittest.TestCase):
            self.endings.append(ending)
        elif fixture := re.match(r"setUp(?:Class|Module) \((.*)\)", test.id()):  # its tests will never start
            for each in [each for each in self.pending if each.id().startswith(f"{fixture[1]}.")]:
                self.send(each, ending)

    def addError(self, test: Any, err: Any) -> None:
        self.note(test, described(err[1], self.path))

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.addError(test, err)

    def addSkip(self, test: Any, reason: str) -> None:
        self.note(test, ("skipped", reason, ""))

    def addUnexpectedSuccess(self, test: Any) -> None:
        self.note(test, ("failed", "it passed, but is expected to fail", ""))


def run(path: Path, is_wanted: Callable[[str], bool], log: str, parent: Connection) -> NoReturn:
    module = types.ModuleType("__main__")
    module.__file__ = str(path)

    def main(*args: Any, **kwargs: Any) -> NoReturn:
        found = flattened(unittest.defaultTestLoader.loadTestsFromModule(module))
        tests = list({name_of(test): test for test in found if is_wanted(name_of(test))}.values())
        parent.send([name_of(test) for test in tests])
        with open(log, errors="replace") as printed:
            reporter = Reporter(path, tests, printed, parent)
            for test, cause in itertools.product(tests, _UNSAFE):
                if cause.names(f"{label(path)}::{name_of(test)}"):
                    reporter.send(test, ("left out", cause.why, ""))
            unittest.TestSuite(reporter.pending).run(reporter)
        os._exit(0)

    os.chdir(path.parent)
    sys.modules["__main__"], sys.argv, sys.path[0] = module, [str(path)], str(path.parent)
    unittest.main = main
    np.random.seed(0)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException as error:
        parent.send(Outcome(label(path), WHOLE_FILE, *described(error, path)))
        os._exit(0)
    main()
