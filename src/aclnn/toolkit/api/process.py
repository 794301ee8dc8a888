"""Initialising and finalising, messages, and helpers that need no device."""

import os
import threading
from dataclasses import dataclass
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.status import AclnnError, Status
from aclnn.device import contexts, devices
from aclnn.toolkit import messages
from aclnn.toolkit.declaration import aclnn_api, base_api, runtime_api
from aclnn.toolkit.pointers import store_uint64
from aclnn.toolkit.server.channel import clients_path

_LARGEST_CONFIG = 10 << 20


@dataclass
class _Life:
    inits: int = 0
    is_finalized: bool = False
    config: bytes | None = None


_life = _Life()
_lock = threading.RLock()


@runtime_api("aclError aclInit(const char* configPath)")
def init(path: bytes | None) -> None:
    with _lock:
        if _life.inits:
            _life.inits += 1
            raise AclnnError(Status.ACL_ERROR_REPEAT_INITIALIZE, "already initialised, which callers may ignore")
        config = _read_config(path) if path else b""
        if _life.config not in (None, config):
            raise AclnnError(Status.ACL_ERROR_INVALID_PARAM, "the configuration differs from that of the first aclInit")
        devices.process_chip()  # a bad environment is best reported by the first call
        devices.device_count()
        if config.strip():
            _apply_config(config)
        _life.inits, _life.is_finalized, _life.config = 1, False, config


def _read_config(path: bytes) -> bytes:
    try:
        with open(clients_path(os.fsdecode(path)), "rb") as file:
            return file.read(_LARGEST_CONFIG)
    except OSError as error:
        raise AclnnError(Status.ACL_ERROR_INVALID_FILE, f"cannot read {os.fsdecode(path)}: {error.strerror}") from None


def _apply_config(config: bytes) -> None:
    import json  # most programs pass no file

    try:
        settings: Any = json.loads(config)
        named = settings.get("defaultDevice", {}).get("default_device")
        device_id = None if named is None else int(named)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise AclnnError(Status.ACL_ERROR_PARSE_FILE, f"the configuration is not the JSON expected: {error}") from None
    contexts.set_implicit_device(None if device_id is None else devices.find_device(device_id).id)
    messages.share_between_threads(settings.get("err_msg_mode") == "1")


@runtime_api("aclError aclFinalize(void)")
def finalize() -> None:
    with _lock:
        if _life.is_finalized:
            raise AclnnError(Status.ACL_ERROR_REPEAT_FINALIZE, "already finalised")
        _life.inits, _life.is_finalized = 0, True
        contexts.set_implicit_device(None)


@runtime_api("aclError aclFinalizeReference(uint64_t* refCount)")
def finalize_reference(remaining: int) -> None:
    with _lock:
        if _life.inits > 1:
            _life.inits -= 1
        else:
            finalize()
        if remaining:
            store_uint64(remaining, _life.inits)


@aclnn_api("aclnnStatus aclnnInit(const char* configPath)")
@aclnn_api("aclnnStatus aclnnFinalize(void)")
def always_succeed(path: bytes | None = None) -> None:
    """As in CANN, whatever the file holds and however often they are called."""


@runtime_api("const char* aclGetRecentErrMsg(void)")
def recent_message() -> bytes | None:
    return messages.take_recent()


@runtime_api("aclError aclrtPeekAtLastError(aclrtLastErrLevel level)", is_steady=True)
def peek_at_last_error(level: int) -> int:
    if level:
        raise AclnnError(Status.ACL_ERROR_INVALID_PARAM, f"level is {level}, but must be ACL_RT_THREAD_LEVEL")
    return messages.thread.last_status


@runtime_api("aclError aclrtGetLastError(aclrtLastErrLevel level)", is_steady=True)
def take_last_error(level: int) -> int:
    status = peek_at_last_error(level)
    messages.set_last_status(0)
    return status


@base_api("size_t aclDataTypeSize(aclDataType dataType)", is_steady=True)
def dtype_size(number: int) -> int:
    if number in (DType.STRING.value, DType.DT_UNDEFINED.value):
        return 0
    dtype = next((dtype for dtype in DType if dtype.value == number), None)
    if dtype is None or dtype.name.startswith(("FLOAT4", "FLOAT6")):
        return 8  # CANN's answer for the types that it does not list
    return -(-dtype.bits // 8)


base_api.in_client("float aclFloat16ToFloat(aclFloat16 value)", "half_to_float")
base_api.in_client("aclFloat16 aclFloatToFloat16(float value)", "float_to_half")
