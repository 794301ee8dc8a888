"""A program that is ready to run on one GPU."""

import ctypes
from collections.abc import Sequence
from typing import Any

from aclnn.backends.cuda import ptx
from aclnn.backends.cuda.driver import Device
from aclnn.backends.cuda.frame import Schedule
from aclnn.ir.kernels import Pass
from aclnn.ir.program import Place, Program

_ALIGNMENT = 256


class _CompiledKernel:
    def __init__(self, step: Pass, device: Device) -> None:
        self._step, self._device = step, device
        self._places = [(access.slot, access.view.offset_bytes) if access else None for access in step.accesses]
        self._schedules = {aligned: ptx.schedule(step, aligned) for aligned in (True, False)}
        self._functions: dict[bool, list[Any]] = {}
        self.scratch_bytes = max(schedule.scratch_bytes for schedule in self._schedules.values())

    def __call__(self, slots: Sequence[int], scratch: int, stream: int, stages: slice = slice(None)) -> None:
        addresses = [slots[place[0]] + place[1] if place else 0 for place in self._places]
        aligned = not any(addresses[counter] % size for counter, size in self._schedules[True].alignments.items())
        schedule = self._schedules[aligned]
        words = [*addresses, scratch, *schedule.words]
        functions = self._functions.get(aligned) or self._functions.setdefault(aligned, self._load(schedule))
        for function, (_, blocks) in zip(functions[stages], schedule.stages[stages], strict=True):
            self._device.launch(function, blocks, words, stream)

    def _load(self, schedule: Schedule) -> list[Any]:
        code = ptx.form_ptx(schedule.form, self._device.gpu)
        return [self._device.function(code, name) for name, _ in schedule.stages]


class CompiledProgram:
    """Its memory is the plan's arena, then the constants, then one kernel's scratch at a time."""

    def __init__(self, program: Program, device: Device) -> None:
        self._device = device
        self._guards, self._steps = (
            [_CompiledKernel(step, device) for step in part] for part in (program.guards, program.passes)
        )
        self._shrinking = program.shrinking
        self.waits = bool(self._guards or self._shrinking)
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
                if place and number in self._shrinking:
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
