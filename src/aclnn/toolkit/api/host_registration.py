"""Registering the host's memory with a device.

Our kernels reach pinned memory at its own address. The client's own memory stays out of their reach, so it can be
registered, but a copy treats it as pageable, and it has no device address.
"""

import threading

from aclnn.core.status import unsupported
from aclnn.device import memory
from aclnn.device.contexts import current_context
from aclnn.toolkit.api.refusals import require, require_chip, require_feature, require_value
from aclnn.toolkit.c_types import FLAGS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_pointer
from aclnn.toolkit.server.staging import is_mapped_by_client
from aclnn.toolkit.status_codes import STATUS_CODES

_MAPPED, _IO, _READ_ONLY, _PINNED = (bit for name, bit in FLAGS.items() if name.startswith("ACL_HOST_REG_"))

_ends: dict[int, int] = {}  # of the registered ranges, by their starts
_lock = threading.Lock()


def is_registered(start: int, end: int) -> bool:
    """Whether any of these bytes is."""
    return any(low < end and start < high for low, high in _ends.copy().items())


@runtime_api("aclError aclrtHostRegisterV2(void* ptr, uint64_t size, uint32_t flag)", not_null="ptr")
def register(address: int, size: int, flags: int) -> None:
    require(size > 0, "size is 0")
    is_known = flags and not flags & ~(_MAPPED | _IO | _READ_ONLY | _PINNED)
    require_value(bool(is_known), f"flag is {flags:#x}, but must be one or more of the ACL_HOST_REG_ flags")
    _register(address, size, flags, needs_address=False)


@runtime_api(
    "aclError aclrtHostRegister(void* ptr, uint64_t size, aclrtHostRegisterType type, void** devPtr)",
    not_null="ptr devPtr",
)
def register_and_map(address: int, size: int, kind: int, pointer: int) -> None:
    require(size > 0, "size is 0")
    require_feature(not kind & ~(_IO | _READ_ONLY), f"type is {kind}, which is no aclrtHostRegisterType")
    _register(address, size, kind | _MAPPED, needs_address=True)
    store_pointer(pointer, address)


def _register(address: int, size: int, flags: int, *, needs_address: bool) -> None:
    require_chip(not current_context().device.chip.is_before_a2, "registering the host's memory")
    is_aligned = flags == _PINNED or address % memory.HOST_PAGE == 0
    require_value(is_aligned, f"ptr is {address:#x}, but only whole pages of {memory.HOST_PAGE} bytes can be mapped")
    end = address + size
    allocation = memory.holding(address, end)
    is_pinned = bool(allocation and not allocation.device)
    is_clients = not memory.is_ours(address) and is_mapped_by_client(address, end)
    require_value(is_pinned or is_clients, f"the {size} bytes from {address:#x} are not all live memory of the host's")
    if flags & (_IO | _READ_ONLY):
        raise unsupported("registering memory as read-only, or as another device's")
    if needs_address and not is_pinned:
        raise unsupported("a device address for memory that is not from aclrtMallocHost")
    with _lock:
        reason = f"some of the {size} bytes from {address:#x} are already registered"
        require(not is_registered(address, end), reason, STATUS_CODES["ACL_ERROR_HOST_MEMORY_ALREADY_REGISTERED"])
        _ends[address] = end


@runtime_api("aclError aclrtHostUnregister(void* ptr)", not_null="ptr")
def unregister(address: int) -> None:
    current_context()
    reason = f"no registered memory starts at {address:#x}"
    require(_ends.pop(address, None) is not None, reason, STATUS_CODES["ACL_ERROR_HOST_MEMORY_NOT_REGISTERED"])
