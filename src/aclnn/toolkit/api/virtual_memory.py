"""Reserving addresses, and mapping physical memory to them piece by piece.

The bytes are those of the reservation. Physical memory only counts against its device, and so is mapped just once.
"""

import struct
import threading
from dataclasses import dataclass

from aclnn.core.status import AclnnError, Status
from aclnn.device import memory
from aclnn.device.contexts import current_context
from aclnn.device.devices import Device, find_device
from aclnn.device.handles import Handles
from aclnn.observers.sanitizing import SANITIZING
from aclnn.toolkit.c_types import ENUMS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import read_bytes, store_pointer, store_uint64

if SANITIZING:
    from aclnn.observers.sanitizer import blocks

_PAGE = 2 << 20
_PROPERTIES = struct.Struct("iiiIi")
_ATTRIBUTES = {number: name for name, number in ENUMS["aclrtMemAttr"].items()}
_REFUSED, _UNSUPPORTED = Status.ACL_ERROR_RT_PARAM_INVALID, Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT


@dataclass
class _Physical:
    """It is in use until it has been both freed and unmapped."""

    device: Device
    size: int
    users: int = 1
    was_mapped: bool = False

    def drop(self) -> None:
        self.users -= 1
        if not self.users:
            memory.charge(self.device, -self.size)


_handles: Handles[_Physical] = Handles("aclrtDrvMemHandle", Status.ACL_ERROR_INVALID_PARAM, _REFUSED, "freed")
_mapped: dict[int, _Physical] = {}
_lock = threading.Lock()


@runtime_api(
    "aclError aclrtMemGetAllocationGranularity("
    "aclrtPhysicalMemProp* prop, aclrtMemGranularityOptions option, size_t* granularity)",
    not_null="prop granularity",
)
def get_granularity(properties: int, option: int, granularity: int) -> None:
    _require(option in (0, 1), f"option is {option}, but must be 0 (minimum) or 1 (recommended)", _REFUSED)
    _device_in(properties)
    store_uint64(granularity, _PAGE)


@runtime_api(
    "aclError aclrtReserveMemAddress(void** virPtr, size_t size, size_t alignment, void* expectPtr, uint64_t flags)",
    not_null="virPtr",
)
def reserve(pointer: int, size: int, alignment: int, expected: int, flags: int) -> None:
    _require(size > 0, "size is 0")
    _require(flags in (0, 1), f"flags is {flags}, but must be 0 or 1")
    _require(not expected, "expectPtr is not supported; pass null", _UNSUPPORTED)
    reservation = memory.reserve(size + -size % _PAGE, current_context().device)
    if SANITIZING:
        blocks.note_allocated(reservation)
    store_pointer(pointer, reservation.address)


@runtime_api("aclError aclrtReleaseMemAddress(void* virPtr)", not_null="virPtr")
def release(address: int) -> None:
    with _lock:
        reservation = _reservation_around(address)
        _require(address == reservation.address, f"virPtr is {memory.whereabouts(address)}", _REFUSED)
        _require(not reservation.mapped, f"part of {reservation} is still mapped", _REFUSED)
        if SANITIZING:
            blocks.note_freeing(address, on_device=True)
        memory.free(address, on_device=True)


@runtime_api(
    "aclError aclrtMallocPhysical("
    "aclrtDrvMemHandle* handle, size_t size, const aclrtPhysicalMemProp* prop, uint64_t flags)",
    not_null="handle prop",
)
def malloc_physical(handle: int, size: int, properties: int, flags: int) -> None:
    _require(size > 0, "size is 0")
    _require(flags == 0, f"flags is {flags}, but must be 0")
    physical = _Physical(_device_in(properties), size + -size % _PAGE)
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
    _require(size > 0, "size is 0")
    _require(flags == 0, f"flags is {flags}, but must be 0")
    with _lock:
        physical, reservation, end = _handles[handle], _reservation_around(address), address + size
        _require(offset == 0, f"offset is {offset}, but must be 0", _REFUSED)
        _require(size == physical.size, f"size is {size}, but the physical memory has {physical.size} bytes", _REFUSED)
        _require(address % _PAGE == 0, f"virPtr {address:#x} is no multiple of the granularity, {_PAGE}", _REFUSED)
        _require(end <= reservation.address + reservation.size, f"{size} bytes leave {reservation}", _REFUSED)
        pieces = reservation.mapped or ()
        is_free = all(high <= address or end <= low for low, high in pieces)
        _require(is_free, f"some of the {size} bytes from {address:#x} are already mapped", _REFUSED)
        is_same_device = not pieces or physical.device == reservation.device
        _require(is_same_device, f"{reservation} is mapped to another device's memory", _REFUSED)
        _require(not physical.was_mapped, "mapping physical memory a second time is not supported", _UNSUPPORTED)
        physical.users, physical.was_mapped, _mapped[address] = physical.users + 1, True, physical
        reservation.device, reservation.mapped = physical.device, tuple(sorted([*pieces, (address, end)]))
        if SANITIZING:
            blocks.note_mapped(reservation)


@runtime_api("aclError aclrtUnmapMem(void* virPtr)", not_null="virPtr")
def unmap_memory(address: int) -> None:
    with _lock:
        reservation = _reservation_around(address)
        _require(address in _mapped, f"no mapping starts at {address:#x}", _REFUSED)
        if SANITIZING:
            blocks.note_unmapping(reservation, address, _mapped[address].size)
        reservation.mapped = tuple(piece for piece in reservation.mapped or () if piece[0] != address)
        _mapped.pop(address).drop()


def _device_in(properties: int) -> Device:
    handle_type, allocation_type, attribute, device, place = _PROPERTIES.unpack(
        read_bytes(properties, _PROPERTIES.size)
    )
    _require(handle_type == 0, f"prop's handleType is {handle_type}, but must be ACL_MEM_HANDLE_TYPE_NONE")
    _require(allocation_type == 0, f"prop's allocationType is {allocation_type}, but must be pinned")
    _require(attribute in _ATTRIBUTES, f"prop's memAttr {attribute} is not an aclrtMemAttr")
    is_on_device = place == ENUMS["aclrtMemLocationType"]["ACL_MEM_LOCATION_TYPE_DEVICE"]
    _require(is_on_device, "physical memory other than a device's is not supported", _UNSUPPORTED)
    _require("1G" not in _ATTRIBUTES[attribute], "pages of 1 GiB are not supported", _UNSUPPORTED)
    return find_device(device)


def _reservation_around(address: int) -> memory.Allocation:
    found = memory.live.get(memory.block_at(address))
    if found is None or found.mapped is None:
        raise AclnnError(_REFUSED, f"virPtr must be from aclrtReserveMemAddress, but is {memory.whereabouts(address)}")
    return found


def _require(holds: bool, reason: str, status: Status = Status.ACL_ERROR_INVALID_PARAM) -> None:
    if not holds:
        raise AclnnError(status, reason)
