"""A trace as a file that several threads and processes write at once, and that a crash leaves whole."""

import contextlib
import os
import stat
from typing import NamedTuple

from aclnn.observers.trace_format import CUT_OFF_END

_DIGITS = 13
_FIRST_COUNT = b"1".ljust(_DIGITS) + b"}\n"


class Line(NamedTuple):
    """Where one was written, and how to know it again. Its start ends where the count begins."""

    offset: int
    start_size: int
    start_hash: int


class TraceFile:
    """Of one process, and for one thread at a time. Each change is one unbuffered write."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._open()

    def _open(self) -> None:
        # Without O_NONBLOCK a pipe that nobody reads would hang the program.
        self._appender = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)
        os.set_blocking(self._appender, True)
        self._identity = os.fstat(self._appender)
        self._editor = None
        if stat.S_ISREG(self._identity.st_mode):
            with contextlib.suppress(OSError):  # it may be writable only
                self._editor = os.open(self._path, os.O_RDWR)
        size = self._identity.st_size
        if self._editor is not None and size and os.pread(self._editor, 1, size - 1) != b"\n":
            os.write(self._appender, CUT_OFF_END.encode())

    def append(self, start: bytes) -> Line | None:
        """With a count of 1. Gives None if that cannot be raised later, as in a pipe."""
        if not self._is_still_ours(self._appender):
            self._open()
        line = start + _FIRST_COUNT
        if os.write(self._appender, line) < len(line):
            raise OSError("only part of a line fitted")
        if self._editor is None:
            return None
        return Line(os.lseek(self._appender, 0, os.SEEK_CUR) - len(line), len(start), hash(start))

    def count_again(self, line: Line) -> bool:
        """False if the line is no longer there, since someone has emptied or rewritten the file."""
        if self._editor is None or not self._is_still_ours(self._editor):
            return False
        offset, start_size, start_hash = line
        found = os.pread(self._editor, start_size + _DIGITS, offset)
        count = found[start_size:].rstrip(b" ")
        if hash(found[:start_size]) != start_hash or not count.isdigit():
            return False
        os.pwrite(self._editor, b"%d" % (int(count) + 1), offset + start_size)
        return True

    def _is_still_ours(self, descriptor: int) -> bool:
        """A daemon closes all its descriptors, after which ours may be the number of one of its own files."""
        try:
            return os.path.samestat(os.fstat(descriptor), self._identity)
        except OSError:
            return False
