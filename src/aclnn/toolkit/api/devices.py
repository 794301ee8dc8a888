"""Devices, contexts and peer access."""

import ctypes
from functools import cache

from aclnn.core.status import AclnnError, Status
from aclnn.device import contexts, devices
from aclnn.observers.sanitizing import SANITIZING
from aclnn.toolkit.c_types import ENUMS
from aclnn.toolkit.declaration import base_api, runtime_api
from aclnn.toolkit.pointers import store_int32, store_pointer

if SANITIZING:
    from aclnn.observers.sanitizer.device_work import note_peer_access


@base_api("const char* aclrtGetSocName(void)")
def soc_name() -> int:
    return ctypes.addressof(_lasting_name())


@cache
def _lasting_name() -> "ctypes.Array[ctypes.c_char]":
    return ctypes.create_string_buffer(devices.process_chip().name.encode())


@runtime_api("aclError aclrtGetDeviceCount(uint32_t* count)", not_null="count")
def get_device_count(count: int) -> None:
    store_int32(count, devices.device_count())


@runtime_api("aclError aclrtGetRunMode(aclrtRunMode* runMode)", not_null="runMode")
def get_run_mode(mode: int) -> None:
    store_int32(mode, ENUMS["aclrtRunMode"]["ACL_HOST"])


@runtime_api("aclError aclrtSetDevice(int32_t deviceId)")
def set_device(device_id: int) -> None:
    contexts.set_device(device_id)


@runtime_api("aclError aclrtGetDevice(int32_t* deviceId)", not_null="deviceId")
def get_device(device_id: int) -> None:
    store_int32(device_id, contexts.current_context().device.id)


@runtime_api("aclError aclrtResetDevice(int32_t deviceId)")
def reset_device(device_id: int) -> None:
    contexts.reset_device(device_id)


@runtime_api("aclError aclrtResetDeviceForce(int32_t deviceId)")
def reset_device_by_force(device_id: int) -> None:
    contexts.reset_device(device_id, force=True)


@runtime_api("aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId)", not_null="context")
def create_context(context: int, device_id: int) -> None:
    store_pointer(context, contexts.make_current(contexts.Context(devices.find_device(device_id))).handle)


@runtime_api("aclError aclrtDestroyContext(aclrtContext context)")
def destroy_context(context: int) -> None:
    contexts.destroy_context(contexts.contexts[context])


@runtime_api("aclError aclrtSetCurrentContext(aclrtContext context)")
def set_current_context(context: int) -> None:
    contexts.make_current(contexts.contexts[context])


@runtime_api("aclError aclrtGetCurrentContext(aclrtContext* context)", not_null="context")
def get_current_context(context: int) -> None:
    store_pointer(context, contexts.current_context().handle)


@runtime_api(
    "aclError aclrtDeviceCanAccessPeer(int32_t* canAccessPeer, int32_t deviceId, int32_t peerDeviceId)",
    not_null="canAccessPeer",
)
def can_access_peer(answer: int, device_id: int, peer_id: int) -> None:
    _require_peers(device_id, peer_id)
    store_int32(answer, 1)


@runtime_api("aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags)")
@runtime_api("aclError aclrtDeviceDisablePeerAccess(int32_t peerDeviceId)")
def switch_peer_access(peer_id: int, flags: int | None = None) -> None:
    """All devices share this machine's memory, so there is only the checking to do."""
    if flags:
        raise AclnnError(Status.ACL_ERROR_FEATURE_UNSUPPORTED, f"flags is {flags}, but is reserved and must be 0")
    device_id = contexts.current_context().device.id
    _require_peers(device_id, peer_id)
    if SANITIZING:
        note_peer_access(device_id, peer_id, is_enabled=flags is not None)


def _require_peers(device_id: int, peer_id: int) -> None:
    if devices.find_device(device_id) == devices.find_device(peer_id):
        raise AclnnError(Status.ACL_ERROR_INVALID_PARAM, f"device {device_id} cannot be its own peer")
