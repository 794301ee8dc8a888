"""Records each phase-1 call in the file that ACLNN_TRACE names. A repeat from the same site only raises a count."""

import contextlib
import math
import os
import sys
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from aclnn.core.chips import Chip
from aclnn.core.dtypes import Kind
from aclnn.core.scalar import Scalar
from aclnn.core.status import AclnnError
from aclnn.observers.origins import Site, python_site
from aclnn.observers.sites import lacks_python_line, places_of
from aclnn.observers.trace_file import Line, TraceFile
from aclnn.observers.trace_format import VERSION, Call, compact_json, encode_call, encode_site
from aclnn.ops.declaration import Operator

if TYPE_CHECKING:
    from aclnn.plans.plan import Plan

MOST_REMEMBERED = 100_000  # lines, at about 400 bytes each
MOST_ALIKE = 8
_SHORT_FRACTION = 1 << 11  # as in FLOAT16
_FAR_FROM_OVERFLOW = 64
_OFFSET_STEP = 4  # a random offset has to be a multiple of it


class _Session:
    """What one process has written. A forked child makes its own, since the lock may have been left held."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.file: TraceFile | None = None
        self.lines: dict[int, Line] = {}  # by the hash of their start
        self.alike: dict[int, tuple[int, Line]] = {}  # how many lines there are, and the last

    def record(self, path: str, start: bytes, likeness: Callable[[], int]) -> None:
        file = self.file = self.file or TraceFile(path)
        if (line := self.lines.get(hash(start))) and file.count_again(line):
            return
        key = likeness()
        written, line = self.alike.get(key, (0, None))
        if line and written >= MOST_ALIKE and file.count_again(line):
            return
        if line := file.append(start):
            _remember(self.lines, line.start_hash, line)
            _remember(self.alike, key, (written % MOST_ALIKE + 1, line))


class Recorder:
    def __init__(self, path: str, locate: Callable[[], Site] = python_site) -> None:
        self._path, self._locate = os.path.expanduser(path), locate
        with contextlib.suppress(OSError):  # the program may change its folder before the first call
            self._path = os.path.abspath(self._path)
        self._sessions: dict[int, _Session] = {}
        self._has_failed = False

    def __call__(
        self, operator: Operator, chip: Chip, arguments: tuple[Any, ...], verdict: "Plan | AclnnError"
    ) -> None:
        process, call = os.getpid(), Call(operator, arguments)
        session = self._sessions.get(process) or self._sessions.setdefault(process, _Session())
        with session.lock:
            if self._has_failed:
                return
            try:
                if isinstance(verdict, AclnnError):
                    text = _text(call, chip, verdict)
                else:
                    text = verdict.derived.get(_text) or verdict.derived.setdefault(_text, _text(call, chip, verdict))
                site = _site_text(self._locate())
                start = b'%s%s,"count":' % (text, site)
                session.record(self._path, start, lambda: hash((site, _likeness(call, chip, verdict))))
            except (OSError, AclnnError) as error:
                self._has_failed = True
                cause = getattr(error, "strerror", None) or str(error)
                _warn(f"cannot write {self._path!r}: {cause}; recording has stopped")


def _warn(text: str) -> None:
    # Not `warnings.warn`, which a program may have turned into an exception.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"aclnn: ACLNN_TRACE: {text}\n")


_warn_once = lru_cache(_warn)


def _remember(table: dict[int, Any], key: int, value: Any) -> None:
    if len(table) >= MOST_REMEMBERED:
        table.popitem()  # the newest, so that a loop longer than the table still finds most
    table[key] = value


def _outcome(verdict: "Plan | AclnnError") -> dict[str, Any]:
    if isinstance(verdict, AclnnError):
        return {"status": verdict.status}
    return {"status": 0, "l0": verdict.steps, "kernels": [f"{name}:{core.value}" for name, core in verdict.kernels]}


def _text(call: Call, chip: Chip, verdict: "Plan | AclnnError") -> bytes:
    """Without its closing brace."""
    return compact_json({"version": VERSION, "soc": chip.name, **encode_call(call), **_outcome(verdict)}).encode()[:-1]


@lru_cache(maxsize=1 << 14)
def _site_text(site: Site) -> bytes:
    if places := places_of(site):
        return b',"site":' + compact_json(encode_site(places)).encode()
    if lacks_python_line(site) and os.environ.get("TASK_QUEUE_ENABLE") == "2":
        _warn_once("with TASK_QUEUE_ENABLE=2 most calls have no Python line; set it to 1 to get them")
    return b""


def _likeness(call: Call, chip: Chip, verdict: "Plan | AclnnError") -> Hashable:
    """Equal for calls that differ only as the steps of a training run do."""
    given = {param.name: value for param, value in zip(call.operator.params, call.arguments, strict=True)}
    if type(given.get("seed")) is type(given.get("offset")) is int:
        given.update(seed=None, offset=(given["offset"] < 0, given["offset"] % _OFFSET_STEP))
    return call.operator.name, chip.name, repr(_outcome(verdict)), repr([_roughly(each) for each in given.values()])


def _roughly(value: Any) -> Any:
    """A small fraction becomes its sign and exponent. Checks single out only round numbers and large ones."""
    if type(value) is tuple:
        return [_roughly(item) for item in value]
    if isinstance(value, Scalar) and value.dtype.kind is Kind.FLOAT and value.dtype.bits >= 32:
        return value.dtype, _roughly(value.value)
    if type(value) is float and abs(value) < _FAR_FROM_OVERFLOW:
        fraction, exponent = math.frexp(value)
        if not (fraction * _SHORT_FRACTION).is_integer():
            return fraction < 0, exponent
    return value
