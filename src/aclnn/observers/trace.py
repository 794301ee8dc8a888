"""Appends each phase-1 call to the file that ACLNN_TRACE names."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Any

from aclnn.core.chips import Chip
from aclnn.core.status import AclnnError
from aclnn.observers.trace_format import CUT_OFF_END, Call, compact_json, encode_call
from aclnn.ops.declaration import Operator

if TYPE_CHECKING:
    from aclnn.plans.plan import Plan


class Recorder:
    """One unbuffered O_APPEND write a line: the system keeps threads and processes apart, and a crash loses nothing.

    There is no lock, which a fork could leave held. `dict.setdefault` picks one winner where threads race.
    """

    def __init__(self, path: str) -> None:
        self._path = os.path.expanduser(path)
        with contextlib.suppress(OSError):  # the program may change its folder before the first call
            self._path = os.path.abspath(self._path)
        self._once: dict[str, Any] = {}

    def __call__(
        self, operator: Operator, chip: Chip, arguments: tuple[Any, ...], verdict: "Plan | AclnnError"
    ) -> None:
        if "failure" in self._once:
            return
        try:
            call = Call(operator, arguments)
            if isinstance(verdict, AclnnError):
                line = _line(call, chip, verdict.status)
            else:
                line = verdict.derived.get(_line) or verdict.derived.setdefault(_line, _line(call, chip, verdict))
            if os.write(self._file(), line) < len(line):
                raise OSError("only part of a line fitted")
        except (OSError, AclnnError) as error:
            if self._once.setdefault("failure", error) is error:
                self._warn(getattr(error, "strerror", None) or str(error))

    def _file(self) -> int:
        """A daemon closes all its descriptors, after which ours may be the number of one of its own files."""
        opened, identity = self._once.get("file") or self._open()
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(opened), identity):
                return int(opened)
        self._once.pop("file", None)
        return self._open()[0]

    def _open(self) -> tuple[int, os.stat_result]:
        # Without O_NONBLOCK a pipe that nobody reads would hang the program.
        opened = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)
        os.set_blocking(opened, True)
        if _ends_within_a_line(self._path):
            os.write(opened, CUT_OFF_END.encode())
        kept: tuple[int, os.stat_result] = self._once.setdefault("file", (opened, os.fstat(opened)))
        if kept[0] != opened:
            os.close(opened)
        return kept

    def _warn(self, cause: str) -> None:
        # Not `warnings.warn`, which a program may have turned into an exception.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stderr.write(f"aclnn: ACLNN_TRACE: cannot write {self._path!r}: {cause}; recording has stopped\n")


def _ends_within_a_line(path: str) -> bool:
    with contextlib.suppress(OSError):  # it may be empty, or writable only
        if os.path.isfile(path):
            with open(path, "rb") as file:
                file.seek(-1, os.SEEK_END)
                return file.read(1) != b"\n"
    return False


def _line(call: Call, chip: Chip, verdict: "Plan | int") -> bytes:
    record = {"version": 1, "soc": chip.name, **encode_call(call)}
    if isinstance(verdict, int):
        record["status"] = verdict
    else:
        record.update(status=0, l0=verdict.steps, kernels=[f"{name}:{core.value}" for name, core in verdict.kernels])
    return compact_json(record).encode() + b"\n"
