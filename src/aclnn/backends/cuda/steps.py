"""The passes of a program, ready for one GPU: kernels of our own, cuBLAS's products, and exchanges with other ranks."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from aclnn.backends.cuda import cublas, ptx
from aclnn.backends.cuda.driver import Device
from aclnn.backends.cuda.frame import Schedule
from aclnn.backends.cuda.offers import BYTES_IN_A_WORD
from aclnn.backends.cuda.products import as_reduction, product_of
from aclnn.core import views
from aclnn.core.dtypes import DType
from aclnn.ir import exchanges
from aclnn.ir.kernels import LibraryCall, Pass, TunedPass

_FIRST_WITH_BF16 = 80


class Step(Protocol):
    scratch_bytes: int

    def __call__(self, slots: Sequence[int], scratch: int, stream: int) -> None: ...


class KernelStep:
    def __init__(self, step: Pass, device: Device) -> None:
        self._device = device
        self._places = [(access.slot, access.view.offset_bytes) if access else None for access in step.accesses]
        self._schedules = {aligned: ptx.schedule(step, aligned) for aligned in (True, False)}
        self._launches: dict[bool, list[tuple[Any, int, Sequence[int]]]] = {}
        self.scratch_bytes = max(schedule.scratch_bytes for schedule in self._schedules.values())

    def __call__(self, slots: Sequence[int], scratch: int, stream: int, stages: slice = slice(None)) -> None:
        addresses = [slots[place[0]] + place[1] if place else 0 for place in self._places]
        aligned = not any(addresses[counter] % size for counter, size in self._schedules[True].alignments.items())
        launches = self._launches.get(aligned) or self._launches.setdefault(
            aligned, self._load(self._schedules[aligned])
        )
        for function, blocks, words in launches[stages]:
            self._device.launch(function, blocks, [*addresses, scratch, *words], stream)

    def _load(self, schedule: Schedule) -> list[tuple[Any, int, Sequence[int]]]:
        code = ptx.form_ptx(schedule.form, self._device.gpu)
        stages = zip(schedule.stages, schedule.stage_words or [()] * len(schedule.stages), strict=True)
        return [(self._device.function(code, name), blocks, schedule.words + own) for (name, blocks), own in stages]


class ProductStep:
    """Its scratch is cuBLAS's workspace, and then the spare slot."""

    def __init__(self, step: TunedPass, device: Device) -> None:
        self._step, self._device, self._product = step, device, product_of(step)
        self._copy = self._product.copy and KernelStep(self._product.copy, device)
        dtype = self._product.accesses[0].view.dtype
        self._is_known = dtype is not DType.BF16 or device.capability >= _FIRST_WITH_BF16
        self._alignment = BYTES_IN_A_WORD if dtype is DType.INT8 else 1
        self.scratch_bytes = cublas.WORKSPACE_BYTES + self._product.spare_bytes

    @cached_property
    def _own_kernel(self) -> KernelStep:
        return KernelStep(as_reduction(self._step), self._device)

    def __call__(self, slots: Sequence[int], scratch: int, stream: int) -> None:
        slots = [*slots, scratch + cublas.WORKSPACE_BYTES]
        addresses = [slots[access.slot] + access.view.offset_bytes for access in self._product.accesses]
        if not self._is_known or any(address % self._alignment for address in addresses):
            with self._device.scratch(self._own_kernel.scratch_bytes, stream) as room:
                return self._own_kernel(slots, room, stream)
        cublas.cublas_on(self._device).multiply(self._product.multiplication, addresses, scratch, stream)
        if self._copy:
            self._copy(slots, 0, stream)


class ExchangeStep:
    """The network carries the host's memory."""

    scratch_bytes = 0

    def __init__(self, call: LibraryCall, device: Device) -> None:
        self._routine, self._accesses, self._device = call.routine, [each for each in call.accesses if each], device

    def __call__(self, slots: Sequence[int], scratch: int, stream: int) -> None:
        arrays = []
        for slot, view, writes, _ in self._accesses:
            low, high = view.byte_reach
            start, copy = slots[slot] + view.offset_bytes + low, np.empty(high - low, np.uint8)
            if not writes:
                self._device.download(copy.ctypes.data, start, copy.size, stream)
            arrays.append(views.values(view, copy.ctypes.data - low, copy, writes))
        exchanges.carry_out(self._routine, *arrays)
        self._device.upload(start, copy.tobytes(), stream)


def step_for(step: Pass, device: Device) -> Step:
    if ptx.is_generated(step):
        return KernelStep(step, device)
    if isinstance(step, TunedPass):
        return ProductStep(step, device)
    assert isinstance(step, LibraryCall)
    return ExchangeStep(step, device)
