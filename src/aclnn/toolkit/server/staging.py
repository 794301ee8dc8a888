"""Copies to and from the client's own memory, which this process cannot reach.

They go in pieces through shared memory. The client fills or empties one buffer while this thread does the other.
"""

import ctypes
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from aclnn.device import memory, residence
from aclnn.device.commands import Copy, Rows
from aclnn.toolkit.protocol import STAGING_BYTES, Order
from aclnn.toolkit.server.channel import end, thread

_PIECE = 1 << 19
_LONGEST_VARIABLE = 1024
_SENT_ALONG = 1 << 12  # so few bytes travel in the reply itself

_free_pairs: SimpleQueue[int]


def _free_all() -> None:
    global _free_pairs
    _free_pairs = SimpleQueue()
    for start in range(0, STAGING_BYTES, 2 * _PIECE):
        _free_pairs.put(start)


_free_all()
os.register_at_fork(after_in_child=_free_all)


class PageableCopy(Copy):
    """At least one side is the client's own memory. It runs only inside the client's call."""

    __slots__ = ()

    def _move(self) -> None:
        target, source, width, height = self.target, self.source, self.width, self.height
        rows = target.address, target.pitch, source.address, source.pitch, width, height
        if target.allocation and not memory.is_shared(target.address):
            fetch(*rows)
        elif source.allocation and not memory.is_shared(source.address):
            _deliver(*rows)
        else:
            thread.mailbox.ask(Order.COPY, *rows)


def is_mapped_by_client(start: int, end: int) -> bool:
    page = start - start % mmap.PAGESIZE
    return not end >> 63 and bool(thread.mailbox.ask(Order.PROBE, page, end - page))


def fetch(target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int) -> None:
    mailbox, arrived = thread.mailbox, None
    with _buffers() as buffers:
        for turn, (to, at, columns, rows) in enumerate(_pieces(target_pitch, source_pitch, width, height)):
            ours, theirs = buffers[turn % 2]
            mailbox.order(Order.COPY, theirs, columns, source + at, source_pitch, columns, rows)
            mailbox.hand_over()
            if arrived:
                arrived.run()
            mailbox.await_found()
            arrived = Copy(Rows(target + to, target_pitch, None), Rows(ours, columns, None), columns, rows)
        if arrived:
            arrived.run()


def clients_variable(name: str) -> str | None:
    """As it is by now. This process has only the environment of the client's first call."""
    with _buffers() as buffers:
        ours, theirs = buffers[0]
        is_set = thread.mailbox.ask(Order.READ_VARIABLE, theirs, _LONGEST_VARIABLE, content=name.encode() + b"\0")
        return ctypes.string_at(ours).decode(errors="replace") if is_set else None


def _deliver(target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int) -> None:
    mailbox = thread.mailbox
    if height == 1 and width <= _SENT_ALONG:
        return mailbox.order(Order.STORE, target, content=residence.current.read(source, width))
    with _buffers() as buffers:
        for turn, (to, at, columns, rows) in enumerate(_pieces(target_pitch, source_pitch, width, height)):
            ours, theirs = buffers[turn % 2]
            Copy(Rows(ours, columns, None), Rows(source + at, source_pitch, None), columns, rows).run()
            if turn:
                mailbox.await_found()
            mailbox.order(Order.COPY, target + to, target_pitch, theirs, columns, columns, rows)
            mailbox.hand_over()
        mailbox.await_found()


def _pieces(target_pitch: int, source_pitch: int, width: int, height: int) -> Iterator[tuple[int, int, int, int]]:
    """Each one's offset in the target and in the source, its width and its height."""
    if target_pitch == source_pitch == width:
        width, height = width * height, 1
    most_rows = max(1, _PIECE // width)
    for row in range(0, height, most_rows):
        for column in range(0, width, _PIECE):
            offsets = row * target_pitch + column, row * source_pitch + column
            yield *offsets, min(_PIECE, width - column), min(most_rows, height - row)


@contextmanager
def _buffers() -> Iterator[list[tuple[int, int]]]:
    """Two, each with its address here and in the client."""
    start = _free_pairs.get()
    ours, theirs = end.quick.aclnn_staging() + start, end.quick.aclnn_clients_staging() + start
    try:
        yield [(ours, theirs), (ours + _PIECE, theirs + _PIECE)]
    finally:
        _free_pairs.put(start)
