"""Brings in what a kernel will need next while it multiplies, so that waiting for memory costs no time of its own."""

from aclnn.backends.builder import I64, PTR, Value, Variable
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.routines import routine
from aclnn.backends.cpu.target import Target

_LINE = 64
_MOST = 4096
WISHES_BYTES = (_MOST + 8) * 8


class Wishes:
    """A list of cache lines. Asking for many at once would stall the core, so they are spread over a product."""

    def __init__(self, room: Value) -> None:
        self.room, self.size = room, Variable(room.code.i64(0))

    def add(self, first: Value, pitch: Value, rows: Value, size: Value) -> None:
        """Rows of `size` bytes, as many as there is room for."""
        self.size.set(_add_wishes(self.room, self.size.get(), first, pitch, rows, size))


@routine(PTR, I64, PTR, I64, I64, I64)
def _add_wishes(target: Target, room: Value, had: Value, first: Value, pitch: Value, rows: Value, size: Value) -> Value:
    code, count = room.code, Variable(had)
    with code.count(0, rows) as row:
        start = first.at(row * pitch).cast("ptrtoint", I64)
        lines = ((start & _LINE - 1) + size + (_LINE - 1) >> 6).min(code.i64(_MOST) - count.get())
        with code.count(0, lines, 8) as line:
            room.at((count.get() + line) * 8).store((memory.lane_numbers(line, 8) + line) * _LINE + start)
        count.add(lines)
    return count.get()


class WishReader:
    def __init__(self, room: Value, size: Value, turns: Value) -> None:
        self._room, self._size, self._done = room, size, Variable(room.code.i64(0))
        self._share = (size + turns - 1) // turns

    def fetch_some(self) -> None:
        done = self._done.get()
        self._done.set((done + self._share).min(self._size))
        with done.code.count(done, self._done.get()) as place:
            memory.prefetch(self._room.word(place, PTR), level=2)
