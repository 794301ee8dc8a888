"""The few functions of UCX that move our bytes. A worker's callers take turns, under a lock of their own."""

import ctypes
import os
import struct
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_int8, c_size_t, c_ssize_t, c_uint, c_uint64, c_void_p
from functools import cache

from aclnn.core.status import AclnnError, HcclResult, Unsupported

ALL_BITS = 2**64 - 1
_IN_PROGRESS = 1
_API_VERSION = 1, 18
_FEATURES_FIELD, _TAGS_AND_WAKEUP = 1, 1 | 16
_THREAD_MODE_FIELD, _SERIALIZED = 1, 1
_ADDRESS_AND_HANDLER_FIELDS, _PEERS_MAY_FAIL = 1 | 2 | 4, 1
_STRUCT_BYTES = 512  # more than any of UCX's parameter blocks, of which it reads only the fields that a mask names

_SETTINGS = {
    "TLS": "tcp",
    "MODULES": "^cuda,cma",
    "RNDV_THRESH": "inf",  # a send then needs no answer, so a rank that has all its data may end at once
    "TCP_PUT_ENABLE": "n",
    "TCP_BRIDGE_ENABLE": "y",
    "TCP_CONN_NB": "y",
    "TCP_TX_SEG_SIZE": "256K",
    "TCP_RX_SEG_SIZE": "256K",
    "KEEPALIVE_INTERVAL": "1s",
    "HANDLE_ERRORS": "none",
    "MEM_EVENTS": "n",
    "MEMTYPE_CACHE": "n",
    "RCACHE_ENABLE": "n",
    "VFS_ENABLE": "n",
}
# A host that loses its power or its link closes nothing, so the kernel is to give up on it.
_BETWEEN_HOSTS = {"TCP_KEEPIDLE": "2s", "TCP_KEEPINTVL": "1s", "TCP_KEEPCNT": "6", "TCP_USER_TIMEOUT": "8s"}

_P = c_void_p
_ErrorHandler = CFUNCTYPE(None, _P, _P, c_int8)
_PROTOTYPES: dict[str, tuple[type | None, ...]] = {
    "config_read": (c_int8, _P, _P, _P),
    "config_release": (None, _P),
    "init_version": (c_int8, c_uint, c_uint, _P, _P, _P),
    "worker_create": (c_int8, _P, _P, _P),
    "worker_get_address": (c_int8, _P, _P, _P),
    "worker_get_efd": (c_int8, _P, _P),
    "worker_arm": (c_int8, _P),
    "worker_signal": (c_int8, _P),
    "worker_progress": (c_uint, _P),
    "ep_create": (c_int8, _P, _P, _P),
    "tag_send_nbx": (c_ssize_t, _P, _P, c_size_t, c_uint64, _P),
    "tag_recv_nbx": (c_ssize_t, _P, _P, c_size_t, c_uint64, c_uint64, _P),
    "tag_probe_nb": (_P, _P, c_uint64, c_uint64, c_int, _P),
    "tag_msg_recv_nbx": (c_ssize_t, _P, _P, c_size_t, _P, _P),
    "request_check_status": (c_int8, _P),
    "request_cancel": (None, _P, _P),
    "request_free": (None, _P),
}


def _block(layout: str = "", *fields: int) -> "ctypes.Array[ctypes.c_char]":
    return ctypes.create_string_buffer(struct.pack(layout, *fields), _STRUCT_BYTES)


_NO_OPTIONS = _block()


@cache
def _library() -> ctypes.CDLL:
    for name in [name for name in os.environ if name.startswith("UCX_")]:  # they are meant for the client's own MPI
        del os.environ[name]
    os.environ.update({f"UCX_{name}": value for name, value in _SETTINGS.items()})
    try:
        import libucx
    except ImportError:
        reason = "aclnn moves HCCL's bytes with UCX, which is not installed: install aclnn with its extra 'hccl'"
        raise Unsupported(HcclResult.HCCL_E_NOT_SUPPORT, reason) from None
    # Not its own loader, which adds signal handlers. These calls are brief, so they keep the GIL.
    library = ctypes.PyDLL(os.path.join(os.path.dirname(libucx.__file__), "lib", "libucp.so.0"))
    for name, (result, *parameters) in _PROTOTYPES.items():
        function = getattr(library, f"ucp_{name}")
        function.restype, function.argtypes = result, parameters
    library.ucs_status_string.restype = c_char_p
    return library


def _check(status: int, action: str) -> None:
    if status:
        reason = f"UCX could not {action}: {_library().ucs_status_string(status).decode()}"
        raise AclnnError(HcclResult.HCCL_E_NETWORK, reason)


class Request:
    """A send or a receive. `holder` keeps its bytes alive."""

    __slots__ = ("_handle", "has_failed", "holder")

    def __init__(self, handle: int, holder: object) -> None:
        self._handle, self.has_failed, self.holder = max(handle, 0), handle < 0, holder

    @property
    def is_over(self) -> bool:
        if self._handle and (status := _library().ucp_request_check_status(self._handle)) != _IN_PROGRESS:
            _library().ucp_request_free(self._handle)
            self._handle, self.has_failed = 0, status != 0
        return not self._handle

    @property
    def has_succeeded(self) -> bool:
        return self.is_over and not self.has_failed


class Worker:
    """It listens on one interface's address, at a port that the kernel chooses."""

    def __init__(self, interface: str, *, is_ipv6: bool, is_loopback: bool) -> None:
        ucp = self._ucp = _library()
        config, context, self._worker, address, size, file = _P(), _P(), _P(), _P(), c_size_t(), c_int()
        own = {"NET_DEVICES": interface, "TCP_AF_PRIO": "inet6" if is_ipv6 else "inet"}
        own |= dict.fromkeys(_BETWEEN_HOSTS, "auto") if is_loopback else _BETWEEN_HOSTS
        os.environ.update({f"UCX_{name}": value for name, value in own.items()})
        _check(ucp.ucp_config_read(None, None, byref(config)), "read its settings")
        features = _block("QQ", _FEATURES_FIELD, _TAGS_AND_WAKEUP)
        _check(ucp.ucp_init_version(*_API_VERSION, features, config, byref(context)), f"start on {interface}")
        ucp.ucp_config_release(config)
        mode = _block("Qi", _THREAD_MODE_FIELD, _SERIALIZED)
        _check(ucp.ucp_worker_create(context, mode, byref(self._worker)), f"listen on {interface}")
        _check(ucp.ucp_worker_get_address(self._worker, byref(address), byref(size)), "give its address")
        _check(ucp.ucp_worker_get_efd(self._worker, byref(file)), "give a file to wait on")
        self.address, self.file = ctypes.string_at(address, size.value), file.value
        self._handlers: list[object] = []
        self._found = (c_uint64 * 2)()  # a message's tag and length

    def connect(self, address: bytes, on_loss: Callable[[], None]) -> int:
        """Gives an endpoint, or 0 where there is no way to that address."""
        self._handlers.append(handler := _ErrorHandler(lambda *unused: on_loss()))
        packed, endpoint = ctypes.create_string_buffer(address), _P()
        pointers = ctypes.addressof(packed), _PEERS_MAY_FAIL, ctypes.cast(handler, _P).value or 0
        fields = _block("QPiP", _ADDRESS_AND_HANDLER_FIELDS, *pointers)
        return 0 if self._ucp.ucp_ep_create(self._worker, fields, byref(endpoint)) else endpoint.value or 0

    def send(self, endpoint: int, tag: int, source: int | bytes, size: int, holder: object) -> Request:
        return Request(self._ucp.ucp_tag_send_nbx(endpoint, source, size, tag, _NO_OPTIONS), holder)

    def receive(self, tag: int, target: int, size: int, holder: object) -> Request:
        return Request(self._ucp.ucp_tag_recv_nbx(self._worker, target, size, tag, ALL_BITS, _NO_OPTIONS), holder)

    def arrivals(self, tag: int) -> Iterator[Request]:
        """Receives each message with this tag that has begun to arrive, into its request's holder."""
        while message := self._ucp.ucp_tag_probe_nb(self._worker, tag, ALL_BITS, 1, self._found):
            room = ctypes.create_string_buffer(self._found[1])
            yield Request(self._ucp.ucp_tag_msg_recv_nbx(self._worker, room, len(room), message, _NO_OPTIONS), room)

    def cancel(self, request: Request) -> None:
        """It stops only a receive of which nothing has arrived."""
        if not request.is_over:
            self._ucp.ucp_request_cancel(self._worker, request._handle)

    def progress(self) -> bool:
        return bool(self._ucp.ucp_worker_progress(self._worker))

    def arm(self) -> bool:
        """True if `file` will tell of the next event, and False if there is more to do first."""
        return not self._ucp.ucp_worker_arm(self._worker)

    def wake(self) -> None:
        self._ucp.ucp_worker_signal(self._worker)
