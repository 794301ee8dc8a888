"""A program that is ready to run on one GPU."""

import ctypes
from collections.abc import Sequence
from itertools import pairwise

from aclnn.backends.cuda.driver import Device
from aclnn.backends.cuda.steps import ExchangeStep, KernelStep, step_for
from aclnn.ir.kernels import ScatterKernel
from aclnn.ir.overwrites import copied_slots
from aclnn.ir.program import Place, Program

_ALIGNMENT = 256


class CompiledProgram:
    """Its memory is the plan's arena, then the constants, then one kernel's scratch at a time."""

    def __init__(self, program: Program, device: Device) -> None:
        self._device = device
        self._guards = [step_for(guard, device) for guard in program.guards]
        self._steps = [step_for(each, device) for each in program.passes]
        self._copies = {  # a scatter first copies its table to its result, which in place is the table itself
            number: slots
            for number, (each, following) in enumerate(pairwise(program.passes))
            if isinstance(following, ScatterKernel) and (slots := copied_slots(each))
        }
        self._shrinking = program.shrinking
        self.waits = bool(self._guards or self._shrinking) or ExchangeStep in map(type, self._steps)
        self._constants_at, self._constants, self._offsets = _padded(program.arena_bytes), b"", []
        for own in program.own_slots:
            self._offsets.append(own if isinstance(own, int) else self._constants_at + len(self._constants))
            self._constants += b"" if isinstance(own, int) else own.ljust(_padded(len(own)), b"\0")
        self._scratch_at = self._constants_at + len(self._constants)
        self._bytes = self._scratch_at + max((each.scratch_bytes for each in self._guards + self._steps), default=0)

    def run(self, addresses: Sequence[int], stream: int, place: Place | None = None) -> int | None:
        """As the CPU's `CompiledProgram.run`. It waits for the stream only to learn a guard's verdict or a length."""
        device = self._device
        with device.scratch(self._bytes, stream) as start:
            slots, scratch = [*addresses, *(start + offset for offset in self._offsets)], start + self._scratch_at
            if self._constants:
                device.upload(start + self._constants_at, self._constants, stream)
            for number, guard in enumerate(self._guards):
                device.clear(scratch, 8, stream)
                guard(slots, scratch, stream)
                if self._word_at(scratch, stream):
                    return number
            for number, step in enumerate(self._steps):
                if (copied := self._copies.get(number)) and slots[copied[0]] == slots[copied[1]]:
                    continue
                if place and number in self._shrinking:
                    assert isinstance(step, KernelStep)
                    step(slots, scratch, stream, slice(-1))
                    slot = self._shrinking[number]
                    slots[slot] = place(slot, self._word_at(scratch, stream))
                    step(slots, scratch, stream, slice(-1, None))
                else:
                    step(slots, scratch, stream)
        return None

    def _word_at(self, address: int, stream: int) -> int:
        word = ctypes.c_int64()
        self._device.download(ctypes.addressof(word), address, 8, stream)
        return word.value


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT
