"""What `aclGetRecentErrMsg` returns, and the log."""

import os
import re
import threading
import time
from contextlib import suppress
from enum import IntEnum
from functools import cache

from aclnn.core.status import AclnnError, HcclResult, Status, Unsupported, log_code
from aclnn.device.contexts import announce_change
from aclnn.toolkit.protocol import Order
from aclnn.toolkit.server.channel import client_pid, clients_path, have_printed

_MOST_PENDING = 32  # a client that never reads them must not grow
_LONGEST_TEXT = 1023
# Clients go on after these, having called to find out, or to try again with more memory free. So no later failure
# follows from them.
_PROBE = re.compile(r"\): (aclrtGet(Device|CurrentContext):|aclrtDeviceGetUuid|aclnnNpuFormatCastCalc|\w+: out of mem)")
_TITLES = {
    "EZ1001": "AclNN_Parameter_Error",
    "EZ9903": "AclNN_Runtime_Error",
    "EZ9999": "AclNN_Inner_Error",
    "EH0007": "Invalid_Argument",
    "EH0008": "Invalid_Argument_Null_Pointer",
    "EH9999": "Inner_Error",
    "EE1001": "Invalid_Argument",
    "EE1016": "Not_Supported",
    "EI0003": "Invalid_Argument",
    "EI9999": "Inner_Error",
    "EL0004": "Memory_Allocation_Failure",
    "EE9999": "Runtime_Error",
}


class Level(IntEnum):
    DEBUG = 0
    INFO = 1
    WARNING = 2
    ERROR = 3
    NONE = 4


class _Thread(threading.local):
    def __init__(self) -> None:
        self.pending: list[str] = []
        self.last_status = 0


thread = _Thread()
_shared_pending: list[str] | None = None


def share_between_threads(shared: bool) -> None:
    global _shared_pending
    _shared_pending = [] if shared else None


def _pending() -> list[str]:
    return thread.pending if _shared_pending is None else _shared_pending


def as_refusal(error: Exception, internal_status: int) -> AclnnError:
    if isinstance(error, AclnnError):
        return error
    if isinstance(error, MemoryError):
        return AclnnError(Status.ACL_ERROR_BAD_ALLOC, "out of host memory")
    return AclnnError(internal_status, f"stopped by {error!r}")


def record(error: AclnnError) -> None:
    names = {int(status): status.name for status in (*Status, *HcclResult)}
    code = _code(error, names.get(error.status, ""))
    ending = f" [status {error.status}, {names.get(error.status)}]"
    text = error.reason.encode(errors="replace")[: _LONGEST_TEXT - len(ending)].decode(errors="ignore") + ending
    pending = _pending()
    pending[:] = [each for each in pending[: _MOST_PENDING - 1] if not _PROBE.search(each)]
    pending.append(f"[PID: {client_pid()}] {_now()} {_TITLES[code]}({code}): {text}")
    # torch_npu goes on after a failure whose last error is 207000, as if only a card's driver were old.
    if not code.startswith("EI"):  # HCCL's results are not the runtime's
        set_last_status(Status.ACL_ERROR_FEATURE_UNSUPPORTED if isinstance(error, Unsupported) else error.status)
    log(Level.ERROR, f"{code}: {text}")


def set_last_status(status: int) -> None:
    if thread.last_status != status:
        thread.last_status = status
        announce_change()


def take_recent() -> bytes | None:
    pending = _pending()
    taken = pending[:]
    del pending[: len(taken)]
    if not taken:
        return None
    first, *others = taken
    lines = [first, "TraceBack (most recent call last):", *(" " * 8 + other for other in others)] if others else [first]
    return "\n".join([*lines, ""]).encode()


def _code(error: AclnnError, name: str) -> str:
    if name.startswith("HCCL_"):
        return "EI0003" if name.endswith(("_PARA", "_PTR", "_NOT_SUPPORT")) else "EI9999"
    if name.startswith("ACLNN_"):
        return log_code(error.status)
    if error.status == Status.ACL_ERROR_RT_MEMORY_ALLOCATION:
        return "EL0004"
    if name.endswith(("STREAM_CAPTURED", "EVENT_CAPTURED")) or "_CAPTURE_" in name:
        return "EE1016"
    if name.startswith(("ACL_ERROR_RT_", "ACL_ERROR_STREAM_")):
        return "EE1001" if error.status < 200_000 else "EE9999"
    return "EH9999" if error.status >= 200_000 else "EH0008" if error.reason.endswith("is null") else "EH0007"


def _now() -> str:
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    day_and_time = time.strftime("%Y-%m-%d-%H:%M:%S", time.localtime(seconds))
    return f"{day_and_time}.{microseconds // 1000:03}.{microseconds % 1000:03}"


@cache
def log_level() -> Level:
    by_module = dict(pair.partition("=")[::2] for pair in os.environ.get("ASCEND_MODULE_LOG_LEVEL", "").split(":"))
    given = by_module.get("OP", os.environ.get("ASCEND_GLOBAL_LOG_LEVEL", ""))
    return next((level for level in Level if str(level.value) == given.strip()), Level.ERROR)


def log(level: Level, text: str) -> None:
    if level < log_level():
        return
    environment = os.environ
    line = f"[{level.name}] OP({client_pid()},aclnn):{_now()} {text}".encode(errors="replace")
    if environment.get("ASCEND_LOG_PRINT_TO_STDOUT", environment.get("ASCEND_SLOG_PRINT_TO_STDOUT")) == "1":
        have_printed(Order.PRINT, line + b"\n")
    elif folder := environment.get("ASCEND_PROCESS_LOG_PATH") or environment.get("ASCEND_WORK_PATH"):
        with suppress(OSError):  # a log that cannot be written must not change a call's result
            folder = clients_path(folder)
            os.makedirs(folder, exist_ok=True)
            with open(os.path.join(folder, f"plog-{client_pid()}.log"), "ab") as file:
                file.write(line + b"\n")
