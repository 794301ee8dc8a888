"""Device and pinned allocations: the one place where they are made, found and freed."""

import os
import threading
from collections import Counter
from collections.abc import Callable

from aclnn.core.status import AclnnError, Status
from aclnn.device.arena import AddressSpace, Arena
from aclnn.device.devices import Device, runs_the_program
from aclnn.device.observer import observers

HOST_PAGE = 4 << 10

_arena = Arena()
_lock = threading.Lock()
_used: Counter[Device | None] = Counter()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Allocation:
    """Its bytes go to no one else while anything refers to it, so queued work holds the allocations that it uses."""

    __slots__ = ("address", "device", "mapped", "reserved", "size")

    def __init__(self, address: int, size: int, reserved: int, device: Device | None) -> None:
        self.address, self.size, self.reserved = address, size, reserved
        self.device = device  # None for pinned host memory
        self.mapped: tuple[tuple[int, int], ...] | None = None  # for a reservation: its usable ranges, in order

    def is_mapped(self, start: int, end: int) -> bool:
        for low, high in self.mapped or ():
            if low <= start < high:
                start = high
        return start >= end

    def __del__(self, arena: Arena = _arena) -> None:  # bound early, because globals go first at exit
        arena.give_back(self.address)

    def __str__(self) -> str:
        if self.mapped is not None:
            count = sum(high - low for low, high in self.mapped)
            return f"the reservation of {self.size} bytes at {self.address:#x} ({count} mapped)"
        return f"the {'device' if self.device else 'pinned'} allocation of {self.size} bytes at {self.address:#x}"


live: dict[int, Allocation] = {}

on_release: list[Callable[[], object]] = []
"""Told when addresses that were valid no longer are."""


def use_address_space(space: AddressSpace) -> None:
    _arena.space = space


def round_shared_blocks_to(size: int) -> None:
    _arena.shared_step = size


def allocate(size: int, device: Device | None, *, padded: bool = False) -> Allocation:
    reserved = size + -size % 32 + 32 * padded
    with _lock:
        if device:
            _require_room(device, size, reserved)
        is_in_pages = device is None and size % HOST_PAGE == 0  # then it starts on one, and so can be mapped
        address = _take(size + (HOST_PAGE - 1) * is_in_pages, is_shared=device is None or runs_the_program())
        allocation = Allocation(address, size, reserved, device)
        commit(address, size)
        _used[device] += reserved
        live[address] = allocation
    return _announced(allocation)


def reserve(size: int, device: Device) -> Allocation:
    """Addresses that cost the device nothing, and cannot be used until they are mapped."""
    with _lock:
        reservation = Allocation(_take(size, is_shared=False), size, 0, device)
        reservation.mapped = ()
        live[reservation.address] = reservation
    return _announced(reservation)


def _announced(allocation: Allocation) -> Allocation:
    for observer in observers:
        observer.allocated(allocation)
    return allocation


def map_range(reservation: Allocation, address: int, size: int, device: Device) -> None:
    reservation.device = device
    reservation.mapped = tuple(sorted([*(reservation.mapped or ()), (address, address + size)]))
    for observer in observers:
        observer.mapped(reservation)


def unmap_range(reservation: Allocation, address: int, size: int) -> None:
    for observer in observers:
        observer.unmapping(reservation, address, size)
    reservation.mapped = tuple(piece for piece in reservation.mapped or () if piece[0] != address)
    _announce_release()


def commit(address: int, size: int) -> None:
    """Makes sure that there is memory behind these addresses."""
    _arena.space.commit(address, size, is_shared=_arena.is_shared(address))


def clear(address: int, size: int) -> None:
    """Whole pages of a reservation take none of this machine's memory, and are zeros when they are next committed."""
    _arena.space.discard(address, size, is_shared=False)


def _announce_release() -> None:
    for listener in on_release:
        listener()


def charge(device: Device, size: int) -> None:
    """Counts memory that has no address against a device. A negative size gives it back."""
    with _lock:
        _require_room(device, size, size)
        _used[device] += size


def _require_room(device: Device, size: int, reserved: int) -> None:
    if reserved > free_bytes(device):
        raise _out_of_memory(size, f"device {device.id} ({device.chip.name}) has {free_bytes(device)} bytes free")


def _take(size: int, *, is_shared: bool) -> int:
    try:
        return _arena.take(size + 1, is_shared=is_shared)  # the gap keeps one past the end from a neighbour's start
    except OSError as error:
        raise _out_of_memory(size, f"this machine gives no more ({error.strerror})") from None


def free(address: int, *, on_device: bool) -> None:
    for observer in observers:
        observer.freeing(address, on_device=on_device)
    with _lock:
        allocation = live.get(address)
        if allocation is None:
            raise _bad_address(f"no live allocation starts at {address:#x}: it is {whereabouts(address)}")
        if on_device != bool(allocation.device):
            raise _bad_address(f"{allocation} must go to {'aclrtFree' if allocation.device else 'aclrtFreeHost'}")
        del live[address]
        _used[allocation.device] -= allocation.reserved
    _announce_release()


def free_bytes(device: Device) -> int:
    return device.memory_size - _used[device]


def holding(start: int, end: int) -> Allocation | None:
    """The live allocation that holds all of these bytes."""
    allocation = live.get(start) or live.get(_arena.block_at(start))
    if allocation is None or end > allocation.address + allocation.size:
        return None
    return allocation if allocation.mapped is None or allocation.is_mapped(start, end) else None


def block_at(address: int) -> int:
    """Where the allocation around an address starts, or started. 0 if the address is not ours."""
    return _arena.block_at(address)


def pages_around(address: int) -> tuple[int, int]:
    return _arena.pages_around(address)


def is_ours(address: int) -> bool:
    """Whether this is, or once was, device or pinned memory."""
    return bool(_arena.block_at(address))


def is_shared(address: int) -> bool:
    """Whether this is ours, and the client's own loads and stores reach it."""
    return _arena.is_shared(address)


def whereabouts(address: int) -> str:
    block = _arena.block_at(address)
    if allocation := live.get(block):
        return f"{address - block} bytes into {allocation}"
    return "in memory that has been freed" if block else "not in memory from aclrtMalloc or aclrtMallocHost"


def describe_stray(name: str, start: int, end: int) -> str:
    return (
        f"{name} needs {end - start} bytes from {start:#x}, which no live allocation holds: "
        f"that address is {whereabouts(start)}"
    )


def _out_of_memory(size: int, why: str) -> AclnnError:
    return AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, f"out of memory: {size} bytes were asked for, but {why}")


def _bad_address(reason: str) -> AclnnError:
    return AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, reason)
