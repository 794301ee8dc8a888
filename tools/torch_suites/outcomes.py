"""What became of a test, and whose fault that is."""

import re
from collections.abc import Iterable
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

WHOLE_FILE = ""  # stands for the tests of a file that cannot be loaded
_OUR_LIMIT = r"the limit is aclnn's|(status|error code is) 207000\b"


def label(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


class Outcome(NamedTuple):
    file: str  # its label
    test: str  # Class.method
    ending: str  # passed, skipped, left out, failed (an assertion), raised, crashed, hung, or warned (the sanitizer)
    message: str = ""
    where: str = ""  # the lines of the test's file that led there, and their small variables
    seconds: float = 0

    @property
    def name(self) -> str:
        return f"{self.file}::{self.test}"


class Verdict(Enum):
    PASSES = "passes"
    SKIPPED = "skipped"
    LEFT_OUT = "left out, as unsafe to run"
    CHIP_REFUSES = "refused as the chip refuses"
    TORCH_NPU = "torch_npu's own fault"
    THE_TEST = "the test's own fault"
    OURS = "ours"


class Cause(NamedTuple):
    """A failure that a card would show too. `why` names the line of upstream's source that shows it.

    With OURS, `why` names what we lack, even where a test skips itself for that. With LEFT_OUT, the tests never start.
    """

    verdict: Verdict
    tests: str  # patterns with spaces between them, for the end of `folder/file.py::Class.method`
    message: str  # a regular expression, searched in `ending: message`
    why: str

    def names(self, test: str) -> bool:
        return any(fnmatchcase(test, f"*{pattern}") for pattern in self.tests.split())

    def explains(self, outcome: Outcome) -> bool:
        is_named = self.verdict != Verdict.LEFT_OUT and self.names(outcome.name)
        return is_named and bool(re.search(self.message, f"{outcome.ending}: {outcome.message}"))


def judge(outcome: Outcome, causes: Iterable[Cause]) -> tuple[Verdict, str]:
    """A failure is ours until a cause explains it, even with a chip's status. Nothing excuses what we lack."""
    explaining = [cause for cause in causes if cause.explains(outcome)]
    if own := [cause.why for cause in explaining if cause.verdict == Verdict.OURS]:
        return Verdict.OURS, own[0]
    if outcome.ending in ("passed", "skipped"):
        return Verdict.PASSES if outcome.ending == "passed" else Verdict.SKIPPED, ""
    if outcome.ending == "left out":
        return Verdict.LEFT_OUT, outcome.message
    if re.search(_OUR_LIMIT, outcome.message):
        return Verdict.OURS, "not implemented"
    return (explaining[0].verdict, explaining[0].why) if explaining else (Verdict.OURS, "no known cause")
