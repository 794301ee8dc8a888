"""Brings in what a kernel will need next while it multiplies, so that waiting for memory costs no time of its own."""

from collections.abc import Callable

from aclnn.backends.builder import I64, PTR, Value, Variable
from aclnn.backends.cpu import memory

_LINE = 64
_MOST, _LONGEST_TAKING = 4096, 1024
WISHES_BYTES = (_MOST + 2 * _LONGEST_TAKING) * 8


class Wishes:
    """A list of cache lines. Asking for many at once would stall the core, so each step of a sum asks for one."""

    def __init__(self, room: Value) -> None:
        """Until the list is first cleared, the room may hold anything."""
        code = room.code
        self._room, self._count, self._done = room, Variable(code.i64(0)), Variable(code.i64(0))
        self._idle = room.at((_MOST + _LONGEST_TAKING) * 8)
        with code.count(0, _LONGEST_TAKING, 8) as place:
            self._idle.at(place * 8).store(room.cast("ptrtoint", I64).splat(8))

    def clear(self) -> None:
        self._count.set(0)
        self._done.set(0)

    def add(self, first: Value, pitch: Value, rows: Value, size: Value) -> None:
        """Rows of `size` bytes, as many as there is room for."""
        code = first.code
        with code.count(0, rows) as row:
            start = first.at(row * pitch).cast("ptrtoint", I64)
            lines = ((start & _LINE - 1) + size + (_LINE - 1) >> 6).min(
                self._count.get().like(_MOST) - self._count.get()
            )
            with code.count(0, lines, 8) as line:
                addresses = (memory.lane_numbers(line, 8) + line) * _LINE + start
                self._room.at((self._count.get() + line) * 8).store(addresses)
            self._count.add(lines)

    def taken(self, steps: Value) -> Callable[[Value], None]:
        """What asks for a line at each of so many steps."""
        done, count = self._done.get(), self._count.get()
        # The last ones overlap those before, or run on into an older list, which is as harmless.
        part = (done < count).select(self._room.at(done.min((count - steps).max(0)) * 8), self._idle)
        self._done.add(steps)
        return lambda step: memory.prefetch(part.word(step, PTR), level=2)
