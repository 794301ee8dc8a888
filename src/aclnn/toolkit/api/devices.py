"""Devices, contexts, the overflow mode and peer access."""

from contextlib import suppress

from aclnn.core.status import AclnnError, Status
from aclnn.device import contexts, devices
from aclnn.toolkit.api.refusals import require, require_chip, require_value
from aclnn.toolkit.c_types import ENUMS
from aclnn.toolkit.declaration import base_api, runtime_api
from aclnn.toolkit.pointers import store_int32, store_pointer

_SATURATION, _INF_NAN, _ = ENUMS["aclrtFloatOverflowMode"].values()
_latest_overflow_mode: int | None = None


@base_api("const char* aclrtGetSocName(void)", is_steady=True)
def soc_name() -> bytes:
    return devices.process_chip().name.encode()


@runtime_api("aclError aclrtGetDeviceCount(uint32_t* count)", not_null="count", is_steady=True)
def get_device_count(count: int) -> None:
    visible = devices.visible_list()
    reason = f"ASCEND_RT_VISIBLE_DEVICES is {visible!r}, but must list cards in ascending order, each once"
    require(devices.device_count() > 0 or visible is None, reason, Status.ACL_ERROR_RT_NO_DEVICE)
    store_int32(count, devices.device_count())


@runtime_api("aclError aclrtGetRunMode(aclrtRunMode* runMode)", not_null="runMode", is_steady=True)
def get_run_mode(mode: int) -> None:
    store_int32(mode, ENUMS["aclrtRunMode"]["ACL_DEVICE" if devices.runs_the_program() else "ACL_HOST"])


@runtime_api("aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode)")
def set_overflow_mode(mode: int) -> None:
    """It holds for the streams that are made later on this thread's device, so never for that context's default one."""
    global _latest_overflow_mode
    require_value(mode in (_SATURATION, _INF_NAN), f"mode is {mode}, but must be saturation (0) or Inf/NaN (1)")
    chip = devices.process_chip()
    if mode == _SATURATION:
        require_chip(chip.in_saturation_mode.saturates, "saturation mode")
    else:
        require_chip(not chip.saturates, "Inf/NaN mode")
    _latest_overflow_mode = mode
    with suppress(AclnnError):  # without a context a card succeeds too, and switches no device
        contexts.current_context().open_device.saturates = mode == _SATURATION and not chip.saturates


@runtime_api("aclError aclrtGetDeviceSatMode(aclrtFloatOverflowMode* mode)", not_null="mode")
def get_overflow_mode(mode: int) -> None:
    """As in CANN, the mode that was set last, whichever device that was for."""
    default = _SATURATION if devices.process_chip().saturates else _INF_NAN
    store_int32(mode, default if _latest_overflow_mode is None else _latest_overflow_mode)


@runtime_api("aclError aclrtSetDevice(int32_t deviceId)")
def set_device(device_id: int) -> None:
    contexts.set_device(device_id)


@runtime_api("aclError aclrtGetDevice(int32_t* deviceId)", not_null="deviceId", is_steady=True)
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


@runtime_api("aclError aclrtSetCurrentContext(aclrtContext context)", is_steady=True)
def set_current_context(context: int) -> None:
    contexts.make_current(contexts.contexts[context])


@runtime_api("aclError aclrtGetCurrentContext(aclrtContext* context)", not_null="context", is_steady=True)
def get_current_context(context: int) -> None:
    store_pointer(context, contexts.current_context().handle)


@runtime_api("aclError aclrtDeviceCanAccessPeer(int32_t* canAccessPeer, int32_t deviceId, int32_t peerDeviceId)")
def can_access_peer(answer: int, device_id: int, peer_id: int) -> None:
    _require_peers(device_id, peer_id)
    require_value(answer != 0, "canAccessPeer is null")
    require_chip(not devices.runs_the_program(), "peer access")
    store_int32(answer, 1)


@runtime_api("aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags)")
@runtime_api("aclError aclrtDeviceDisablePeerAccess(int32_t peerDeviceId)")
def switch_peer_access(peer_id: int, flags: int | None = None) -> None:
    """All devices share this machine's memory, so only the sanitizer minds."""
    require(not flags, f"flags is {flags}, but is reserved and must be 0", Status.ACL_ERROR_FEATURE_UNSUPPORTED)
    context = contexts.current_context()
    _require_peers(context.device.id, peer_id)
    require_chip(not devices.runs_the_program(), "peer access")
    peers = context.open_device.peers
    (peers.discard if flags is None else peers.add)(peer_id)


def _require_peers(device_id: int, peer_id: int) -> None:
    require(device_id != peer_id, f"device {device_id} cannot be its own peer")
    devices.find_device(peer_id)
    devices.find_device(device_id)
