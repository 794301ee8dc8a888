"""Events and device memory that processes share."""

import json
import os
import struct
import threading
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

from aclnn.core.status import AclnnError, Status, unsupported
from aclnn.device import memory, residence
from aclnn.device.collectives import network
from aclnn.device.contexts import Release, current_context, holdings
from aclnn.device.devices import Device, find_device, process_chip, runs_the_program, visible_cards
from aclnn.device.events import Event, events
from aclnn.device.gate import writing
from aclnn.device.observer import observers
from aclnn.device.shared_events import Log
from aclnn.device.shared_files import SharedFile, new_shared_file, open_shared_file
from aclnn.toolkit.api.refusals import require, require_chip, require_value
from aclnn.toolkit.c_types import EVENT_HANDLE_SIZE, FLAGS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import read_bytes, store_bytes, store_pointer
from aclnn.toolkit.server.address_space import SPACE
from aclnn.toolkit.server.channel import client_pid
from aclnn.toolkit.status_codes import STATUS_CODES

_IPC = FLAGS["ACL_EVENT_IPC"]
_ON_A_GPU = "sharing memory between processes, while it lies on a GPU,"
_KEY_SIZE = 65
_PAGE = 4096  # a card's smallest
_MOST_PIDS = 1 << 16


@runtime_api("aclError aclrtIpcGetEventHandle(aclrtEvent event, aclrtIpcEventHandle* handle)", not_null="handle event")
def export_event(handle: int, result: int) -> None:
    require_chip(not process_chip().is_before_a2, "ACL_EVENT_IPC")
    event = events[handle]
    require_value(event.is_shareable, "only an event made with ACL_EVENT_IPC can be shared")
    store_bytes(result, event.share().file.key.encode().ljust(EVENT_HANDLE_SIZE, b"\0"))


@runtime_api("aclError aclrtIpcOpenEventHandle(aclrtIpcEventHandle handle, aclrtEvent* event)", not_null="event")
def import_event(handle: int, result: int) -> None:
    require_chip(not process_chip().is_before_a2, "ACL_EVENT_IPC")
    event = Event(current_context(), _IPC, is_timed=False, is_extended=True)
    key = read_bytes(handle, EVENT_HANDLE_SIZE).rstrip(b"\0").decode("latin-1")
    event.is_shareable, event.log = True, Log(open_shared_file(key, "handle"))
    store_pointer(result, events.add(event))


@dataclass
class _Offer:
    """What an importer reads under a key."""

    pages: str  # the key of the file that holds the bytes
    offset: int
    size: int
    card: int
    pids: list[int] | None  # of those who may import it; None for all


class _Export(NamedTuple):
    allocation: memory.Allocation
    offer: _Offer
    file: SharedFile

    def publish(self) -> None:
        os.pwrite(self.file.descriptor, json.dumps(asdict(self.offer)).encode(), 0)  # it only ever grows


class _Import(NamedTuple):
    reservation: memory.Allocation
    importer: Device


_exports: dict[bytes, _Export] = {}
_imports: dict[bytes, list[_Import]] = {}
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
os.register_at_fork(after_in_child=_exports.clear)  # a child's memory is a copy


def _require_shared_memory() -> None:
    current_context()
    require_chip(not runs_the_program(), "sharing memory between processes")


@runtime_api(
    "aclError aclrtIpcMemGetExportKey(void* devPtr, size_t size, char* key, size_t len, uint64_t flags)",
    not_null="devPtr key",
)
def export_memory(address: int, size: int, result: int, room: int, is_for_all: int) -> None:
    require_value(size > 0 and room > 0, "size or len is 0")
    require_value(is_for_all <= 1, f"flags is {is_for_all}, but must be 0 or 1")
    _require_shared_memory()
    require_value(room >= _KEY_SIZE, f"len is {room}, but a key needs {_KEY_SIZE} bytes")
    allocation = memory.holding(address, address + size)
    if allocation is None or allocation.device is None:
        reason = f"devPtr must hold {size} bytes of device memory, but is {memory.whereabouts(address)}"
        raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, reason)
    if allocation.mapped is not None:
        raise unsupported("sharing virtual or imported memory")
    is_aligned = (address - allocation.address) % _PAGE == 0
    require_value(is_aligned, f"devPtr must start a page of {_PAGE} bytes, but is {memory.whereabouts(address)}")
    if residence.current.is_out_of_reach(address):
        raise unsupported(_ON_A_GPU)
    start, length = memory.pages_around(address)
    with _lock:
        with writing.paused(), network.changed:  # HCCL receives under the second
            pages = SPACE.lend(start, length)
        card, pids = visible_cards()[allocation.device.id], None if is_for_all else list[int]()
        export = _Export(allocation, _Offer(pages.key, address - start, size, card, pids), new_shared_file())
        export.publish()
        _exports[key := export.file.key.encode()] = export
    for observer in observers:
        observer.shared(allocation)
    store_bytes(result, key.ljust(_KEY_SIZE, b"\0"))


@runtime_api("aclError aclrtIpcMemSetImportPid(const char* key, int32_t* pid, size_t num)", not_null="key pid")
def admit_importers(key: bytes, pids: int, count: int) -> None:
    require_value(0 < count <= _MOST_PIDS, f"num is {count}, but must be from 1 to {_MOST_PIDS}")
    _require_shared_memory()
    admitted = struct.unpack(f"{count}i", read_bytes(pids, 4 * count))
    with _lock:
        require_value(key in _exports, "key is not one that this process has exported")
        if (offer := _exports[key].offer).pids is not None:
            offer.pids += set(admitted) - set(offer.pids)
            _exports[key].publish()


@runtime_api("aclError aclrtIpcMemImportByKey(void** devPtr, const char* key, uint64_t flags)", not_null="devPtr key")
def import_memory(result: int, key: bytes, wants_peer_access: int) -> None:
    require_value(wants_peer_access <= 1, f"flags is {wants_peer_access}, but must be 0 or 1")
    _require_shared_memory()
    file, context, cards = open_shared_file(key.decode("latin-1"), "key"), current_context(), visible_cards()
    offer = _Offer(**json.loads(os.pread(file.descriptor, os.fstat(file.descriptor).st_size, 0)))
    reason = f"the exporter has not admitted process {client_pid()} with aclrtIpcMemSetImportPid"
    require(offer.pids is None or client_pid() in offer.pids, reason, STATUS_CODES["ACL_ERROR_RT_NO_PERMISSION"])
    pages = open_shared_file(offer.pages, "key")
    device = find_device(cards.index(offer.card)) if offer.card in cards else context.device
    if wants_peer_access and device != context.device:
        context.open_device.peers.add(device.id)
    reservation = memory.reserve(length := os.fstat(pages.descriptor).st_size, device)
    if residence.current.is_out_of_reach(reservation.address):
        memory.free(reservation.address, on_device=True)
        raise unsupported(_ON_A_GPU)
    SPACE.borrow(reservation.address, length, pages)
    memory.map_range(reservation, reservation.address + offer.offset, offer.size, device)
    for observer in observers:
        observer.shared(reservation)
    with _lock:
        _imports.setdefault(key, []).append(_Import(reservation, context.device))
    store_pointer(result, reservation.address + offer.offset)


@runtime_api("aclError aclrtIpcMemClose(const char* key)", not_null="key")
def close_memory(key: bytes) -> None:
    _require_shared_memory()
    if imports := _imports.get(key):
        _close_import(key, imports[0])
    else:
        require_value(_exports.pop(key, None) is not None, "key is not one that this process has exported or imported")


def _close_import(key: bytes, closed: _Import) -> None:
    with _lock:
        require_value(closed in _imports.get(key, ()), "another thread has closed this key")
        _imports[key].remove(closed)
        if not _imports[key]:
            del _imports[key]
    memory.free(closed.reservation.address, on_device=True)


def _shared_memory_of(device: Device) -> list[Release]:
    exported = [key for key, export in _exports.copy().items() if export.allocation.device == device]
    imported = [(key, each) for key, imports in _imports.copy().items() for each in imports if each.importer == device]
    return [
        *(partial(_exports.pop, key, None) for key in exported),
        *(partial(_close_import, *each) for each in imported),
    ]


holdings.append(_shared_memory_of)
