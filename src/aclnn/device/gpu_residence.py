"""Device memory on a GPU, for `aclnn exec --gpu`. All work goes to one CUDA stream, and is waited for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.backends.cuda import driver
from aclnn.core import views
from aclnn.core.spec import Spec
from aclnn.device import memory
from aclnn.device.residence import Cell, Residence
from aclnn.plans.gpu import GpuRun
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan

_KEPT_POOL_BYTES = 1 << 30  # the pool shrinks to this at every wait, and so after every launch
_LONGEST_PITCH = (1 << 31) - 1


def the_gpu() -> driver.Device:
    """The driver starts only here, so a client may fork until it first allocates."""
    device = driver.device(0)
    device.kept_pool_bytes = _KEPT_POOL_BYTES
    return device


class GpuResidence(Residence):
    def is_out_of_reach(self, address: int) -> bool:
        return memory.is_ours(address) and not memory.is_shared(address)

    def launch(self, plan: Plan, addresses: Sequence[int]) -> Launch:
        return _GpuLaunch(self, plan, addresses)

    def move(self, target: int, source: int, size: int) -> None:
        writes, reads = self.is_out_of_reach(target), self.is_out_of_reach(source)
        if not (size and (writes or reads)):
            return super().move(target, source, size)
        with (device := the_gpu()).current():
            if not writes:
                return device.download(target, source, size, 0)
            if not reads:
                device.upload_from(target, source, size, 0)
            elif abs(target - source) >= size:
                device.copy(target, source, size, 0)
            else:
                with device.scratch(size, 0) as room:
                    device.copy(room, source, size, 0)
                    device.copy(target, room, size, 0)
            device.wait(0)

    def move_rows(self, target: tuple[int, int], source: tuple[int, int], width: int, height: int) -> None:
        to, at = ((*side, self.is_out_of_reach(side[0])) for side in (target, source))
        if not (to[2] or at[2]):
            return super().move_rows(target, source, width, height)
        if max(target[1], source[1]) > _LONGEST_PITCH:
            for row in range(height):
                self.move(target[0] + row * target[1], source[0] + row * source[1], width)
            return
        ends = [address + pitch * (height - 1) + width for address, pitch in (target, source)]
        overlaps = max(target[0], source[0]) < min(ends)
        with (device := the_gpu()).current(), device.scratch(width * height * overlaps, 0) as room:
            if overlaps:
                device.copy_rows((room, width, True), at, width, height)
            device.copy_rows(to, (room, width, True) if overlaps else at, width, height)
            device.wait(0)

    def fill(self, address: int, byte: int, count: int) -> None:
        if not self.is_out_of_reach(address):
            return super().fill(address, byte, count)
        with (device := the_gpu()).current():
            device.clear(address, count, 0, byte)
            device.wait(0)

    def _fetched(self, address: int, size: int) -> NDArray[np.uint8]:
        copy = np.empty(size, np.uint8)
        self.move(copy.ctypes.data, address, size)
        return copy

    def read(self, address: int, size: int) -> bytes:
        return self._fetched(address, size).tobytes()

    def values(self, spec: Spec, first: int) -> NDArray[Any]:
        low, high = spec.byte_reach
        copy = self._fetched(first + low, high - low)
        return views.values(spec, copy.ctypes.data - low, copy)

    def cell(self, address: int) -> Cell:
        return _GpuCell(self, address)


class _GpuCell:
    def __init__(self, residence: Residence, address: int) -> None:
        self._residence, self._address = residence, address

    @property
    def value(self) -> int:
        return int.from_bytes(self._residence.read(self._address, 8), "little")

    @value.setter
    def value(self, value: int) -> None:
        self._residence.write(self._address, (value % 2**64).to_bytes(8, "little"))


class _GpuLaunch(Launch):
    """A kernel cannot use a tensor that lies in the host's memory, or off its elements' alignment. It gets a copy."""

    __slots__ = ("_residence",)

    def __init__(self, residence: Residence, plan: Plan, addresses: Sequence[int]) -> None:
        super().__init__(plan, addresses)
        self._residence = residence

    @property
    def is_plain(self) -> bool:
        return False

    def run_to_end(self, cuda_stream: int | None = None) -> None:
        plan, device, addresses = self.plan, the_gpu(), list(self.addresses)
        copied = [slot for slot, spec in enumerate(plan.specs) if spec.size and not self._is_usable(spec, slot)]
        reaches = [plan.specs[slot].byte_reach for slot in copied]
        sizes = [high - low + (low - high) % 256 for low, high in reaches]

        def place(slot: int, count: int) -> int:
            self._place(slot, count)
            return addresses[slot]

        with device.current(), device.scratch(sum(sizes), 0) as room:
            for slot, (low, high), size in zip(copied, reaches, sizes, strict=True):
                device.upload(room, self._residence.read(addresses[slot] + low, high - low), 0)
                addresses[slot], room = room - low, room + size
            GpuRun(plan, device.number, [], []).run_on(
                0, addresses, place, may_alias=not self.is_apart, waits=True, origins=self.addresses
            )
            for slot in set(copied).intersection(plan.written_slots):
                self._copy_back(device, plan.specs[slot], self.addresses[slot], addresses[slot])

    def _is_usable(self, spec: Spec, slot: int) -> bool:
        address = self.addresses[slot]
        return address * 8 % max(spec.stored_bits, 8) == 0 and self._residence.is_out_of_reach(address)

    def _copy_back(self, device: driver.Device, spec: Spec, first: int, copy: int) -> None:
        """What lies between its elements may have changed since."""
        residence, (low, high) = self._residence, spec.byte_reach
        made = np.empty(high - low, np.uint8)
        device.download(made.ctypes.data, copy + low, made.size, 0)
        if spec.is_contiguous or spec.stored_bits < 8:
            return residence.move(first + low, made.ctypes.data, made.size)
        elements = views.element_view(spec, made.ctypes.data - low, made)
        if not residence.is_out_of_reach(first):
            views.element_view(spec, first, writable=True)[...] = elements
            return
        whole = np.frombuffer(residence.read(first + low, made.size), np.uint8).copy()
        views.element_view(spec, whole.ctypes.data - low, writable=True)[...] = elements
        residence.move(first + low, whole.ctypes.data, whole.size)
