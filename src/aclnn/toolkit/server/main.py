"""The start of the device process. Until it is ready, its standard files are a socket to the client."""

import gc
import io
import os
import re
import resource
import socket
import sys
import threading
from contextlib import suppress

from aclnn.backends import helpers
from aclnn.device import contexts, devices, memory, replays, residence
from aclnn.observers import origins
from aclnn.observers.sanitizing import SANITIZING, THOROUGH, sanitizer
from aclnn.plans.planning import observers
from aclnn.toolkit import protocol
from aclnn.toolkit.server import bursts, channel, services, serving, staging
from aclnn.toolkit.server.address_space import SPACE

_STANDARD_FILES = ("/dev/stdin", "/dev/stdout", "/dev/stderr")
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # so that what a queue or a cache holds for some hundred calls is never looked at


class _ClientsStderr(io.TextIOBase):
    def write(self, text: str) -> int:
        channel.have_printed(protocol.Order.PRINT_ERROR, os.fsencode(text))
        return len(text)


def main(fingerprint: int, library: str, client_pid: str) -> None:
    _close_inherited_files()
    if fingerprint != protocol.fingerprint():
        raise ImportError("the installed aclnn has changed since the toolkit was built")
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))  # shared memory counts as a file
    channel.end.load(library)
    helpers.employ()
    memory.use_address_space(SPACE)
    if os.environ.get("ACLNN_GPU") == "1":
        from aclnn.device.gpu_residence import GpuResidence
        from aclnn.toolkit.server.gpu_space import GpuSpace

        residence.current = GpuResidence()
        memory.use_address_space(GpuSpace())
    contexts.on_change.append(channel.end.quick.aclnn_end_epoch)
    devices.read_variable = staging.clients_variable
    replays.bind = bursts.bound_together
    services.offer_services()
    if SANITIZING:
        sanitizer()
    if THOROUGH:
        from aclnn.toolkit.server.guards import guard_pinned_memory

        guard_pinned_memory()
    if trace := os.environ.get("ACLNN_TRACE"):
        from aclnn.observers.trace import Recorder

        observers[:] = [Recorder(_as_the_client_sees(trace, client_pid), lambda: origins.thread.call[1])]
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()  # it was off for the imports, which leave no garbage

    report, file = socket.socket(fileno=os.dup(0)), channel.new_file("channel")
    channel.open_channel(file, gate=report.fileno())
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nothing, standard)
    sys.stderr = _ClientsStderr()
    threading.excepthook = serving.end_abruptly
    report.sendall(b"\0" + channel.path_of(file))
    report.shutdown(socket.SHUT_WR)
    try:
        serving.start_servers()
    finally:
        serving.end_abruptly()


def _close_inherited_files() -> None:
    for file in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # one was the listing's own
            if file > 2 and os.get_inheritable(file):
                os.close(file)


def _as_the_client_sees(path: str, client_pid: str) -> str:
    if path in _STANDARD_FILES:
        path = f"/dev/fd/{_STANDARD_FILES.index(path)}"
    return re.sub(r"^/(dev|proc/self)/fd/", f"/proc/{client_pid}/fd/", path)
