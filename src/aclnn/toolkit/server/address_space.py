"""Addresses that are the same here and in the client.

Device memory is private to this process, which gives it huge pages and a cheap fork. The client holds the same range
with no access, so that its loads and stores fault. Pinned memory is part of a file that both map.
"""

import ctypes
import errno
import mmap
import os
from ctypes import c_int, c_long, c_size_t
from functools import cached_property

from aclnn.device.shared_files import SharedFile, new_shared_file
from aclnn.toolkit.protocol import Order
from aclnn.toolkit.server.channel import new_file, path_of, thread

_FIRST_CHOICE = 0x1200_0000_0000  # far from where either process maps anything else
_ATTEMPTS = 32
_DETOUR = 1 << 30
_PIECE = 1 << 20
_MAP_FIXED = 0x10
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)

_libc = ctypes.CDLL(None)
_mmap = ctypes.CFUNCTYPE(c_long, c_size_t, c_size_t, c_int, c_int, c_int, c_long, use_errno=True)(("mmap", _libc))
_munmap = ctypes.CFUNCTYPE(c_int, c_size_t, c_size_t)(("munmap", _libc))
_madvise = ctypes.CFUNCTYPE(c_int, c_size_t, c_size_t, c_int)(("madvise", _libc))


def _map_pages(address: int, size: int, flags: int = _PRIVATE, file: int = -1, offset: int = 0) -> int:
    mapped: int = _mmap(address, min(size, 1 << 63), mmap.PROT_READ | mmap.PROT_WRITE, flags, file, offset)
    if mapped == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return mapped


class SharedSpace:
    def __init__(self) -> None:
        self._next_choice = _FIRST_CHOICE
        self._owner = os.getpid()
        self.shared: list[tuple[int, int, int]] = []  # each range's address, size and offset in the file
        self._in_files: dict[int, tuple[int, SharedFile]] = {}  # device memory that other processes have too, by start

    @cached_property
    def _file(self) -> int:
        return new_file("pinned")

    def reserve(self, size: int, *, is_shared: bool, wants_huge_pages: bool) -> int:
        start = self._agree_on_addresses(size)
        if is_shared:
            self._share(start, size)
        if wants_huge_pages:
            _madvise(start, size, mmap.MADV_HUGEPAGE)
        return start

    def commit(self, start: int, size: int, *, is_shared: bool) -> None:
        """The system gives each page when it is touched."""

    def _agree_on_addresses(self, size: int) -> int:
        choice = self._next_choice
        for attempt in range(_ATTEMPTS):
            here = _map_pages(choice, size)
            there = 0
            try:
                there = thread.mailbox.ask(Order.RESERVE, here, size)
            finally:
                if there != here:
                    _munmap(here, size)
            if there == here:
                self._next_choice = here + size
                return here
            choice = max(0, there - attempt * (size + _DETOUR))
        raise OSError(errno.ENOMEM, "no addresses are free in both processes")

    def _share(self, start: int, size: int) -> None:
        offset = os.fstat(self._file).st_size
        os.ftruncate(self._file, offset + size)
        _map_pages(start, size, mmap.MAP_SHARED | _MAP_FIXED, self._file, offset)
        mailbox = thread.mailbox
        theirs = mailbox.ask(Order.OPEN, content=path_of(self._file))
        try:
            mailbox.ask(Order.SHARE, theirs, start, size, offset)
        finally:
            mailbox.order(Order.CLOSE, theirs)
        self.shared.append((start, size, offset))

    def lend(self, start: int, size: int) -> SharedFile:
        """Moves these pages into a file, unless they are in one. Nothing may write them meanwhile."""
        if start not in self._in_files:
            file = new_shared_file()
            os.ftruncate(file.descriptor, size)
            for offset in range(0, size, _PIECE):  # what is untouched goes on taking no memory
                piece = ctypes.string_at(start + offset, min(_PIECE, size - offset))
                if piece != bytes(len(piece)):
                    os.pwrite(file.descriptor, piece, offset)
            self.borrow(start, size, file)
        return self._in_files[start][1]

    def borrow(self, start: int, size: int, file: SharedFile) -> None:
        _map_pages(start, size, mmap.MAP_SHARED | _MAP_FIXED, file.descriptor)
        self._in_files[start] = size, file

    def _make_private(self, start: int) -> None:
        size, _ = self._in_files.pop(start)
        _map_pages(start, size, _PRIVATE | _MAP_FIXED)
        _madvise(start, size, mmap.MADV_HUGEPAGE)

    def discard(self, start: int, size: int, *, is_shared: bool) -> None:
        if start in self._in_files:
            self._make_private(start)
        if os.getpid() == self._owner:  # else the pages are still those of the parent
            _madvise(start, size, mmap.MADV_REMOVE if is_shared else mmap.MADV_DONTNEED)

    def leave_parent(self, copy: int) -> None:
        """In a forked child: goes on with the shared ranges in this file."""
        size = os.fstat(self._file).st_size
        os.ftruncate(copy, size)
        # A description of its own, since seeking moves the position of all who share one.
        with open(f"/proc/self/fd/{self._file}", "rb", buffering=0) as original:
            _copy_all_but_holes(original.fileno(), copy)
        os.close(self._file)
        self._file, self._owner = copy, os.getpid()
        for start, size, offset in self.shared:
            _map_pages(start, size, mmap.MAP_SHARED | _MAP_FIXED, copy, offset)
        for start, (size, file) in self._in_files.copy().items():
            self._make_private(start)
            for offset in range(0, size, _PIECE):
                piece = os.pread(file.descriptor, _PIECE, offset)
                if piece != bytes(len(piece)):
                    ctypes.memmove(start + offset, piece, len(piece))


def _copy_all_but_holes(source: int, target: int) -> None:
    position = 0
    while True:
        try:
            position = os.lseek(source, position, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # only a hole is left
                return
            raise
        end = os.lseek(source, position, os.SEEK_HOLE)
        os.lseek(target, position, os.SEEK_SET)
        position += os.sendfile(target, source, position, end - position)


SPACE = SharedSpace()
