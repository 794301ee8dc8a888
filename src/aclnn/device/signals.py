"""Words that one stream writes and another waits for. Unlike a wait for a record, that wait may be queued first."""

import ctypes
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from enum import IntEnum

from aclnn.device import memory, residence
from aclnn.device.commands import Command, Stray, holding_up
from aclnn.device.gate import writing
from aclnn.device.memory import Allocation
from aclnn.device.work_queue import waiter

WORD_BYTES = 8
_SIGN, _ALL = 1 << 63, (1 << 64) - 1
# Seconds. A kernel, a copy, a record or another process may end a wait too, and tells nobody.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0005, 0.02

_written = threading.Condition()
os.register_at_fork(after_in_child=_written._at_fork_reinit)  # type: ignore[attr-defined]
_event_keys = itertools.count(-1, -1)


class Word:
    """Of device memory, or else an external event's own."""

    __slots__ = ("allocation", "cell", "key")

    def __init__(self, address: int = 0, allocation: Allocation | None = None) -> None:
        self.allocation, self.key = allocation, address or next(_event_keys)
        self.cell = residence.current.cell(address) if address else ctypes.c_uint64()

    def stray(self) -> Stray | None:
        return Stray.unless_held("devAddr", self.key, self.key + WORD_BYTES) if self.allocation else None


def word_at(address: int) -> Word | None:
    allocation = memory.holding(address, address + WORD_BYTES)
    return Word(address, allocation) if allocation and allocation.device else None


class Comparison(IntEnum):
    GEQ = 0
    EQ = 1
    AND = 2
    NOR = 3


class WriteValue(Command):
    __slots__ = ("value", "word")

    def __init__(self, word: Word, value: int) -> None:
        self.word, self.value = word, value

    def stand_in(self) -> Command | None:
        return self.word.stray()

    def run(self) -> None:
        with writing, _written:
            self.word.cell.value = self.value
            _written.notify_all()


class WaitValue(Command):
    __slots__ = ("comparison", "value", "word")
    may_wait = True

    def __init__(self, word: Word, value: int, comparison: Comparison = Comparison.EQ) -> None:
        self.word, self.value, self.comparison = word, value, comparison

    def accepts(self, found: int) -> bool:
        wanted = self.value
        outcomes = not (found - wanted) & _SIGN, found == wanted, found & wanted != 0, found | wanted != _ALL
        return outcomes[self.comparison]

    @property
    def is_ready(self) -> bool:
        return self.accepts(self.word.cell.value)

    @property
    def is_brief(self) -> bool:
        return False  # even if it is ready: another stream may change the word before it runs

    def stand_in(self) -> Command | None:
        return self.word.stray()

    def run(self) -> None:
        await_any([self])


def await_any(commands: Sequence[Command]) -> None:
    holding_up.append(commands[0])
    try:
        await_truth(lambda: any(command.is_ready for command in commands))
    finally:
        holding_up.remove(commands[0])


def await_truth(is_true: Callable[[], bool], timeout: float | None = None) -> bool:
    """False if the time ran out."""
    pause, deadline = _FIRST_PAUSE, math.inf if timeout is None else time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        with _written:
            if is_true():
                return True
            _written.wait(min(pause, left))
        if check := waiter.check:
            check()
        pause = min(2 * pause, _LONGEST_PAUSE)
    return is_true()
