"""What a framework asks before it starts: CANN's version, a device's make, and where an address lies."""

import hashlib
import struct

from aclnn.device import contexts, devices, memory
from aclnn.toolkit.api.host_registration import is_registered
from aclnn.toolkit.api.refusals import require, require_chip
from aclnn.toolkit.c_types import ENUMS, VERSION_PART_SIZE, VERSION_SIZE
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_bytes, store_int32, store_uint64
from aclnn.toolkit.server.channel import client_pid

CANN_VERSION = "9.1.0"
"""That of the sources that we follow. Clients choose their paths by it."""

_INTERFACE_VERSION = 1, 17, 0
_PLACES = ENUMS["aclrtMemLocationType"]
_DEVICE_PAGE = 2 << 20


@runtime_api(
    "aclError aclsysGetCANNVersion(aclCANNPackageName name, aclCANNPackageVersion* version)", not_null="version"
)
def get_version(package: int, version: int) -> None:
    require(package in ENUMS["aclCANNPackageName"].values(), f"name is {package}, which is no package of CANN's")
    layout = f"{VERSION_SIZE}s{f'{VERSION_PART_SIZE}s' * 4}{VERSION_SIZE}x"
    store_bytes(version, struct.pack(layout, CANN_VERSION.encode(), *CANN_VERSION.encode().split(b"."), b""))


@runtime_api(
    "aclError aclrtGetVersion(int32_t* majorVersion, int32_t* minorVersion, int32_t* patchVersion)",
    not_null="majorVersion minorVersion patchVersion",
)
def get_interface_version(*parts: int) -> None:
    for part, number in zip(parts, _INTERFACE_VERSION, strict=True):
        store_int32(part, number)


@runtime_api("aclError aclsysGetVersionStr(char* pkgName, char* versionStr)", not_null="pkgName versionStr")
def get_version_text(package: int, text: int) -> None:
    store_bytes(text, CANN_VERSION.encode() + b"\0")


@runtime_api(
    "aclError aclGetDeviceCapability(uint32_t deviceId, aclDeviceInfo deviceInfo, int64_t* value)", not_null="value"
)
def get_capability(device_id: int, info: int, value: int) -> None:
    require(device_id < devices.device_count(), f"deviceId is {device_id}, but there are {devices.device_count()}")
    chip = devices.process_chip()
    answers = chip.cube_cores, chip.vector_cores, chip.l2_mib << 20
    require(0 <= info < len(answers), f"deviceInfo is {info}, but must be from 0 to {len(answers) - 1}")
    store_uint64(value, answers[info])


@runtime_api(
    "aclError aclrtGetPrimaryCtxState(int32_t deviceId, uint32_t* flags, int32_t* active)",
    not_null="active",
    is_steady=True,  # torch_npu asks several times for each operator
)
def get_primary_context_state(device_id: int, flags: int, active: int) -> None:
    require(not flags, "flags is reserved, and must be null")
    store_int32(active, contexts.has_default_context(devices.find_device(device_id)))


@runtime_api("aclError aclrtDeviceGetUuid(int32_t deviceId, aclrtUuid* uuid)", not_null="uuid")
def get_uuid(device_id: int, uuid: int) -> None:
    """The same in every process that sees this card, under whichever number."""
    chip = devices.find_device(device_id).chip
    require_chip(not chip.is_before_a2, "a UUID")
    card = f"{chip.name} {devices.visible_cards()[device_id]}"
    store_bytes(uuid, hashlib.blake2b(card.encode(), digest_size=16).digest())


@runtime_api("aclError aclrtDeviceGetBareTgid(int32_t* pid)", not_null="pid")
def get_process_id(pid: int) -> None:
    store_int32(pid, client_pid())


@runtime_api(
    "aclError aclrtPointerGetAttributes(const void* ptr, aclrtPtrAttributes* attributes)", not_null="ptr attributes"
)
def get_pointer_attributes(address: int, attributes: int) -> None:
    allocation = memory.holding(address, address + 1)
    device = allocation.device if allocation else None
    is_pinned = allocation or is_registered(address, address + 1)
    place = _PLACES[f"ACL_MEM_LOCATION_TYPE_{'DEVICE' if device else 'HOST' if is_pinned else 'UNREGISTERED'}"]
    page = _DEVICE_PAGE if device else memory.HOST_PAGE
    store_bytes(attributes, struct.pack("IiI", device.id if device else 0, place, page))
