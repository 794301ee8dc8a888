"""Collects a dense run of results on the stack, and writes it out in whole cache lines.

Loops may write past their last result here, so their tails need no mask. Packing 4-bit results, and aligning the
stores that bypass the cache, are then done in this one place.
"""

from aclnn.backends.builder import VOID, Value, Variable, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.schedule import Frame

BLOCK_BYTES = 1024
"""The most that may be added between two drains. Small blocks keep loads and stores in flight together."""

_DRAIN_FROM = 512
_LINE = 64
_ROOM = _DRAIN_FROM + BLOCK_BYTES + 1024


def block_points(bits: int) -> int:
    return BLOCK_BYTES * 8 // max(bits, 8)


class Sink:
    def __init__(self, frame: Frame, bits: int, start: Value, *, end: Value | None = None) -> None:
        """Nothing is written at or beyond `end`."""
        self._frame, self._bits, self._end = frame, bits, end
        self._element_bytes = max(bits, 8) // 8
        self._stage = frame.code.stack_bytes(_ROOM)
        self._target, self._filled = Variable(start), Variable(frame.code.i64(0))
        self._streams = frame.param("stream").differs(0)

    def place(self, index: Value | int = 0) -> Value:
        """Where to put the result that is `index` after the next one. A 4-bit result takes a byte."""
        return self._stage.at(self._filled.get() + index * self._element_bytes)

    def advance(self, count: Value) -> None:
        self._filled.add(count * self._element_bytes)

    def drain(self, is_last: Value) -> None:
        code, filled = self._frame.code, self._filled.get()
        with code.when((filled >= _DRAIN_FROM) | is_last):
            source, size = self._packed(filled, is_last) if self._bits == 4 else (self._stage, filled)
            target = self._target.get()
            address = target.cast("ptrtoint", integer(64))
            if self._end is not None:
                size = size.min(self._end.cast("ptrtoint", integer(64)) - address)
            head = self._streams.select((address * -1 & _LINE - 1).min(size), size)
            done = head + (size - head & -_LINE)
            with code.when(head > 0):
                code.copy_bytes(target, source, head)
            with code.count(head, done, _LINE) as at:
                line = source.at(at).load(integer(64, 8))
                code.statement(f"store {line}, {target.at(at)}, align {_LINE}, !nontemporal !{{i32 1}}")
            with code.when(is_last & (done < size), rarely=True):
                code.copy_bytes(target.at(done), source.at(done), size - done)
            self._target.set(target.at(done))
            self._keep_rest(done * 2 if self._bits == 4 else done)

    def drain_strided(self, stride: Value, most: Variable) -> None:
        """Instead of `drain`, for a target with gaps. It writes no more than `most` further elements."""
        count = (self._filled.get() // self._element_bytes).min(most.get())
        memory.copy_strided(self._target.get(), self._stage, self._bits, stride, count)
        self._target.set(self._target.get().at(count * stride * self._element_bytes))
        most.set(most.get() - count)
        self._filled.set(0)

    def _packed(self, filled: Value, is_last: Value) -> tuple[Value, Value]:
        code = self._frame.code
        packed = code.stack_bytes(_ROOM // 2)
        self._stage.at(filled).store(code.constant(integer(8), 0))  # the spare nibble after an odd count
        with code.count(0, filled, 2 * _LINE) as at:
            packed.at(at >> 1).store(memory.pack_nibbles(self._stage.at(at).load(integer(8, 2 * _LINE))))
        return packed, filled + is_last.resized(64) >> 1

    def _keep_rest(self, used: Value) -> None:
        most = 2 * _LINE if self._bits == 4 else _LINE
        self._stage.store(self._stage.at(used).load(integer(8, most)))
        self._filled.set((self._filled.get() - used).min(most))


def finish_streaming(frame: Frame) -> None:
    """x86 does not order streaming stores with the others, so they must be complete before a task reports."""
    if frame.target.is_x86:
        frame.code.call(VOID, "llvm.x86.sse.sfence")
