"""Reserving addresses, and mapping physical memory to them piece by piece.

The bytes are those of the reservation, so physical memory is mapped in one place at a time. They stay there when it is
unmapped, and are moved only if it is mapped elsewhere, or other memory is mapped over them.
"""

import struct
import threading
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from aclnn.core.status import AclnnError, Status, unsupported
from aclnn.device import memory, residence
from aclnn.device.commands import Fill
from aclnn.device.contexts import Release, holdings
from aclnn.device.devices import Device, find_device, process_chip, runs_the_program
from aclnn.device.handles import Handles
from aclnn.device.observer import observers
from aclnn.toolkit.api.refusals import require, require_chip, require_giant_pages, require_value
from aclnn.toolkit.c_types import ENUMS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import read_bytes, store_pointer, store_uint64

_PAGE = 2 << 20
_PROPERTIES = struct.Struct("iiiIi")
_ATTRIBUTES = {number: name for name, number in ENUMS["aclrtMemAttr"].items()}
_PLACES = {number: name.partition("TYPE_")[2] for name, number in ENUMS["aclrtMemLocationType"].items()}
_REFUSED = Status.ACL_ERROR_RT_PARAM_INVALID


class _Properties(NamedTuple):
    handle_type: int
    allocation_type: int
    attribute: int
    device_id: int
    place: int


@dataclass(eq=False)
class _Physical:
    """It is in use until it has been both freed and unmapped."""

    device: Device
    size: int
    users: int = 1
    saved: dict[int, bytes] | None = None  # by offset, while it lies nowhere: its pages that are not all zeros

    def drop(self) -> None:
        self.users -= 1
        if not self.users:
            if place := _left_behind.pop(self, None):
                memory.clear(place[1], self.size)
            memory.charge(self.device, -self.size)


_handles: Handles[_Physical] = Handles("aclrtDrvMemHandle", Status.ACL_ERROR_INVALID_PARAM, _REFUSED, "freed")
_mapped: dict[int, _Physical] = {}
_left_behind: dict[_Physical, tuple[memory.Allocation, int]] = {}  # the reservation is held, so its bytes stay
_lock = threading.Lock()


@runtime_api(
    "aclError aclrtMemGetAllocationGranularity("
    "aclrtPhysicalMemProp* prop, aclrtMemGranularityOptions option, size_t* granularity)",
    not_null="prop granularity",
)
def get_granularity(properties: int, option: int, granularity: int) -> None:
    _device_in(_read(properties))
    require_value(option in (0, 1), f"option is {option}, but must be 0 (minimum) or 1 (recommended)")
    store_uint64(granularity, _PAGE)


@runtime_api(
    "aclError aclrtReserveMemAddress(void** virPtr, size_t size, size_t alignment, void* expectPtr, uint64_t flags)",
    not_null="virPtr",
)
def reserve(pointer: int, size: int, alignment: int, expected: int, flags: int) -> None:
    require(size > 0, "size is 0")
    require(flags in (0, 1), f"flags is {flags}, but must be 0 or 1")
    require_chip(not runs_the_program(), "virtual memory")
    if expected:
        require_chip(not process_chip().is_950, "expectPtr")
        raise unsupported("an expectPtr other than null")
    reservation = memory.reserve(size + -size % _PAGE, find_device(0))  # it belongs to no device until it is mapped
    store_pointer(pointer, reservation.address)


@runtime_api("aclError aclrtReleaseMemAddress(void* virPtr)", not_null="virPtr")
def release(address: int) -> None:
    with _lock:
        reservation = _reservation_around(address)
        require_value(address == reservation.address, f"virPtr is {memory.whereabouts(address)}")
        require_value(not reservation.mapped, f"part of {reservation} is still mapped")
        memory.free(address, on_device=True)


@runtime_api(
    "aclError aclrtMallocPhysical("
    "aclrtDrvMemHandle* handle, size_t size, const aclrtPhysicalMemProp* prop, uint64_t flags)",
    not_null="handle prop",
)
def malloc_physical(handle: int, size: int, properties: int, flags: int) -> None:
    require(size > 0, "size is 0")
    require(flags == 0, f"flags is {flags}, but must be 0")
    given = _read(properties)
    require(not given.handle_type, f"prop's handleType is {given.handle_type}, but must be ACL_MEM_HANDLE_TYPE_NONE")
    require(not given.allocation_type, f"prop's allocationType is {given.allocation_type}, but must be pinned")
    place = _PLACES.get(given.place)
    require(place not in ("UNREGISTERED", "MANAGED"), f"prop's location is {place}, which has no physical memory")
    physical = _Physical(_device_in(given), size + -size % _PAGE)
    memory.charge(physical.device, physical.size)
    store_pointer(handle, _handles.add(physical))


@runtime_api("aclError aclrtFreePhysical(aclrtDrvMemHandle handle)")
def free_physical(handle: int) -> None:
    with _lock:
        _handles.remove(handle).drop()


@runtime_api(
    "aclError aclrtMapMem(void* virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle, uint64_t flags)",
    not_null="virPtr",
)
def map_memory(address: int, size: int, offset: int, handle: int, flags: int) -> None:
    require(size > 0, "size is 0")
    require(flags == 0, f"flags is {flags}, but must be 0")
    with _lock:
        physical, reservation, end = _handles[handle], _reservation_around(address), address + size
        require_value(offset == 0, f"offset is {offset}, but must be 0")
        require_value(size == physical.size, f"size is {size}, but the physical memory has {physical.size} bytes")
        require_value(address % _PAGE == 0, f"virPtr {address:#x} is no multiple of the granularity, {_PAGE}")
        require_value(end <= reservation.address + reservation.size, f"{size} bytes leave {reservation}")
        pieces = reservation.mapped or ()
        is_free = all(high <= address or end <= low for low, high in pieces)
        require_value(is_free, f"some of the {size} bytes from {address:#x} are already mapped")
        is_same_device = not pieces or physical.device == reservation.device
        require_value(is_same_device, f"{reservation} is mapped to another device's memory")
        if physical.users > 1:
            raise unsupported("mapping physical memory a second time, before it is unmapped,")
        has_content = _move_in(physical, address)
        physical.users, _mapped[address] = physical.users + 1, physical
        memory.map_range(reservation, address, size, physical.device)
        for observer in observers if has_content else ():  # to whom these addresses now count as written
            observer.performing(Fill(address, 0, size, reservation))


def _move_in(physical: _Physical, address: int) -> bool:
    """False for memory that has never been mapped."""
    if physical in _left_behind and _left_behind[physical][1] == address:
        del _left_behind[physical]
        return True
    for other, (_, start) in list(_left_behind.items()):
        if other is physical or (start < address + physical.size and address < start + other.size):
            _save(other, start)
            del _left_behind[other]
    memory.clear(address, physical.size)
    memory.commit(address, physical.size)
    if physical.saved is None:
        return False
    for offset, page in physical.saved.items():
        residence.current.write(address + offset, page)
    physical.saved = None
    return True


def _save(physical: _Physical, start: int) -> None:
    physical.saved, zeros = {}, bytes(_PAGE)
    for offset in range(0, physical.size, _PAGE):
        if (page := residence.current.read(start + offset, _PAGE)) != zeros:
            physical.saved[offset] = page
        memory.clear(start + offset, _PAGE)


@runtime_api("aclError aclrtUnmapMem(void* virPtr)", not_null="virPtr")
def unmap_memory(address: int) -> None:
    with _lock:
        reservation = _reservation_around(address)
        require_value(address in _mapped, f"no mapping starts at {address:#x}")
        memory.unmap_range(reservation, address, _mapped[address].size)
        _left_behind[physical := _mapped.pop(address)] = reservation, address
        physical.drop()


def _physical_memory_of(device: Device) -> list[Release]:
    """Reserved addresses are the process's, and outlast the device."""
    return [
        *(partial(unmap_memory, address) for address, each in _mapped.copy().items() if each.device == device),
        *(partial(free_physical, handle) for handle, each in _handles.copy().items() if each.device == device),
    ]


holdings.append(_physical_memory_of)


def _read(properties: int) -> _Properties:
    return _Properties(*_PROPERTIES.unpack(read_bytes(properties, _PROPERTIES.size)))


def _device_in(given: _Properties) -> Device:
    name, place = _ATTRIBUTES.get(given.attribute, str(given.attribute)), _PLACES.get(given.place)
    advice = "use ACL_HBM_MEM_HUGE, ACL_HBM_MEM_NORMAL or their ACL_MEM_ forms"
    is_taken = ("HUGE" in name or "NORMAL" in name) and "HBM_MEM_P2P" not in name
    require(is_taken, f"prop's memAttr {name} is not one for physical memory; {advice}")
    require(place != "DEVICE" or "DDR" not in name, f"prop's memAttr {name} is only for the host's memory; {advice}")
    device = find_device(given.device_id) if place == "DEVICE" else None
    require_chip(not runs_the_program(), "virtual memory")
    if "1G" in name:
        require_giant_pages()
        raise unsupported("physical memory in pages of 1 GiB")
    if device is None:
        raise unsupported("physical memory other than a device's")
    return device


def _reservation_around(address: int) -> memory.Allocation:
    found = memory.live.get(memory.block_at(address))
    if found is None or found.mapped is None:
        raise AclnnError(_REFUSED, f"virPtr must be from aclrtReserveMemAddress, but is {memory.whereabouts(address)}")
    return found
