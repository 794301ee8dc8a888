"""Allocating, copying and setting memory."""

from aclnn.core.chips import Family
from aclnn.core.status import Status
from aclnn.device import memory
from aclnn.device.addressing import checked_fill, checked_rows
from aclnn.device.capture import require_synchronous_access
from aclnn.device.commands import Copy
from aclnn.device.contexts import current_context, own_stream
from aclnn.device.devices import process_chip, runs_the_program
from aclnn.device.observer import Misuse, announce_refusal
from aclnn.device.stream import perform
from aclnn.toolkit.api.refusals import (
    require,
    require_chip,
    require_feature,
    require_giant_pages,
    require_live,
    require_value,
)
from aclnn.toolkit.c_types import ENUMS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_pointer, store_uint64
from aclnn.toolkit.server.staging import PageableCopy, is_mapped_by_client
from aclnn.toolkit.status_codes import STATUS_CODES

_POLICIES = ENUMS["aclrtMemMallocPolicy"]
_GIANT, _GIANT_FOR_PEERS = _POLICIES["ACL_MEM_MALLOC_HUGE1G_ONLY"], _POLICIES["ACL_MEM_MALLOC_HUGE1G_ONLY_P2P"]
_ATTRIBUTES = {number: name for name, number in ENUMS["aclrtMemAttr"].items()}
_ALIGNMENT = _PADDING = 32

_MALLOC = "void** devPtr, size_t size, aclrtMemMallocPolicy policy"

_KIND_NAMES = list(ENUMS["aclrtMemcpyKind"])
_WITHIN_HOST, _TO_DEVICE, _TO_HOST, _WITHIN_DEVICES, _DEFAULT, _THROUGH_BUFFER = range(6)
_MOST_ROWS, _WIDEST_ROW = 5 << 20, 5_000_000

_MEMCPY = "void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind"
_MEMCPY_2D = (
    "void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height, aclrtMemcpyKind kind"
)
_MEMSET = "void* devPtr, size_t maxCount, int32_t value, size_t count"


@runtime_api(f"aclError aclrtMalloc({_MALLOC})", not_null="devPtr")
def malloc(pointer: int, size: int, policy: int, *, may_pad: bool = True) -> None:
    require(size > 0, "size is 0")
    is_giant = policy in (_GIANT, _GIANT_FOR_PEERS)  # with any flag added, a policy counts as the default one
    padded = may_pad and not is_giant and not process_chip().is_950
    require(size + _ALIGNMENT + _PADDING * padded < 2**64, f"size {size} overflows when it is rounded up")
    device = current_context().device
    if is_giant:
        require_giant_pages()
    store_pointer(pointer, memory.allocate(size, device, padded=padded).address)


@runtime_api(f"aclError aclrtMallocCached({_MALLOC})", not_null="devPtr")
def malloc_cached(pointer: int, size: int, policy: int) -> None:
    is_ignored = policy == _GIANT_FOR_PEERS  # but for the padding
    malloc(pointer, size, 0 if is_ignored else policy, may_pad=not is_ignored)


@runtime_api(f"aclError aclrtMallocAlign32({_MALLOC})", not_null="devPtr")
def malloc_unpadded(pointer: int, size: int, policy: int) -> None:
    malloc(pointer, size, policy, may_pad=False)


@runtime_api("aclError aclrtMallocHost(void** hostPtr, size_t size)", not_null="hostPtr")
def malloc_host(pointer: int, size: int) -> None:
    require(size > 0, "size is 0")
    current_context()
    store_pointer(pointer, memory.allocate(size, None).address)


@runtime_api("aclError aclrtFree(void* devPtr)", not_null="devPtr")
def free(address: int, *, on_device: bool = True) -> None:
    if found := memory.live.get(address):
        require_value(found.mapped is None, "a reservation must go to aclrtReleaseMemAddress")
    memory.free(address, on_device=on_device)


@runtime_api("aclError aclrtFreeHost(void* hostPtr)", not_null="hostPtr")
def free_host(address: int) -> None:
    free(address, on_device=False)


@runtime_api("aclError aclrtMemFlush(void* devPtr, size_t size)", not_null="devPtr")
@runtime_api("aclError aclrtMemInvalidate(void* devPtr, size_t size)", not_null="devPtr")
def keep_coherent(address: int, size: int) -> None:
    """No cache lies between the host and our device."""
    require(size > 0, "size is 0")
    current_context()


@runtime_api("aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* free, size_t* total)", not_null="free total")
def get_memory_info(attribute: int, free: int, total: int) -> None:
    name = _ATTRIBUTES.get(attribute, "")
    require(bool(name), f"attr {attribute} is not an aclrtMemAttr", STATUS_CODES["ACL_ERROR_RT_INVALID_MEMORY_TYPE"])
    device = current_context().device
    has_ddr = device.chip.family in (Family.ASCEND310B, Family.ASCEND310P)  # which answers for every attribute
    if "1G" in name and not has_ddr:
        require_giant_pages()
    is_present = has_ddr or "DDR" not in name
    store_uint64(free, memory.free_bytes(device) * is_present)
    store_uint64(total, device.memory_size * is_present)


@runtime_api(f"aclError aclrtMemcpy({_MEMCPY})")
@runtime_api(f"aclError aclrtMemcpyAsync({_MEMCPY}, aclrtStream stream)")
def copy(target: int, room: int, source: int, count: int, kind: int, stream: int | None = None) -> None:
    if not count:
        return
    require(target != 0, "dst is null")
    require(source != 0, "src is null")
    require(0 <= kind <= _THROUGH_BUFFER, f"kind {kind} is not one that this function takes")
    require_live(stream)
    _require_room("dst", target, count, room, "destMax")
    if stream is not None:
        current_context()
        if not runs_the_program():  # else there is only one memory
            require_feature(_direction(target, source, kind) != _WITHIN_HOST, "a stream cannot copy from host to host")
    if target != source:
        _copy(target, count, source, count, count, 1, stream)


@runtime_api(f"aclError aclrtMemcpy2d({_MEMCPY_2D})")
@runtime_api(f"aclError aclrtMemcpy2dAsync({_MEMCPY_2D}, aclrtStream stream)")
def copy_2d(
    target: int, dpitch: int, source: int, spitch: int, width: int, height: int, kind: int, stream: int | None = None
) -> None:
    if not (width and height):
        return
    require(target != 0, "dst is null")
    require(source != 0, "src is null")
    require(width <= min(dpitch, spitch), f"width {width} exceeds dpitch {dpitch} or spitch {spitch}")
    require(_TO_DEVICE <= kind <= _DEFAULT, f"kind {kind} is not one that this function takes")
    require_live(stream)
    require_value(height <= _MOST_ROWS, f"height is {height}, but must be at most {_MOST_ROWS}")
    require_value(width <= _WIDEST_ROW, f"width is {width}, but must be at most {_WIDEST_ROW}")
    only_across = "a synchronous copy of rows must be between the host and a device"
    require_feature(stream is not None or kind != _WITHIN_DEVICES, only_across)
    current_context()
    require_chip(not runs_the_program(), "copies of rows")
    direction = _direction(target, source, kind)
    require_value(direction != _WITHIN_HOST, "rows cannot be copied from host to host")
    if direction == _WITHIN_DEVICES:
        require_value(stream is not None, only_across)
        chip = process_chip()
        require(not chip.is_before_a2, f"{chip.name} copies rows only between the host and a device")
    _copy(target, dpitch, source, spitch, width, height, stream)


@runtime_api(f"aclError aclrtMemset({_MEMSET})")
@runtime_api(f"aclError aclrtMemsetAsync({_MEMSET}, aclrtStream stream)")
def fill(address: int, room: int, value: int, count: int, stream: int | None = None) -> None:
    if not count:
        return
    require(address != 0, "devPtr is null")
    if stream is None:
        current_context()
    require_live(stream)
    _require_room("devPtr", address, count, room, "maxCount")
    if stream is None:
        require_synchronous_access(current_context())
        perform(checked_fill(address, value, count))
    else:
        own_stream(stream).submit(checked_fill(address, value, count))


def _copy(target: int, dpitch: int, source: int, spitch: int, width: int, height: int, handle: int | None) -> None:
    """With no stream, as opposed to the null stream, it runs at once and waits for nothing."""
    context = current_context()
    stream = None if handle is None else own_stream(handle)
    if stream is None:
        require_synchronous_access(context)
    written = checked_rows("dst", target, dpitch, width, height, is_mapped_by_client)
    read = checked_rows("src", source, spitch, width, height, is_mapped_by_client)
    is_pageable = not (written.allocation and read.allocation)
    command = (PageableCopy if is_pageable else Copy)(written, read, width, height)
    if stream and not is_pageable:
        stream.submit(command)
        return
    if stream:  # as on a card, pageable memory is done with when the call returns
        name = "src" if written.allocation else "dst"
        pinned_only = f"stream {stream.id} is being captured, and a graph copies only pinned host memory"
        require_value(not stream.is_captured, f"{name} is pageable, but {pinned_only}")
        stream.synchronize()
        require_synchronous_access(context, Status.ACL_ERROR_RT_CAPTURE_MODE_BLOCK_ASYNC)
    perform(command)


def _direction(target: int, source: int, kind: int) -> int:
    """The addresses overrule `kind`. Pageable memory is unknown to the runtime, so for that side it believes `kind`."""
    to_device, from_device = _is_on_device(target), _is_on_device(source)
    if kind == _THROUGH_BUFFER:
        require_value(bool(to_device) and not from_device, f"{_KIND_NAMES[kind]} must go from the host to a device")
        return _TO_DEVICE
    if kind == _DEFAULT or None not in (to_device, from_device):
        return _TO_DEVICE * bool(to_device) + _TO_HOST * bool(from_device)
    sides = ("dst", to_device, kind in (_TO_DEVICE, _WITHIN_DEVICES)), ("src", from_device, kind >= _TO_HOST)
    for name, is_there, is_said_to_be in sides:
        place = "device" if is_there else "pinned host"
        require_value(is_there in (None, is_said_to_be), f"kind is {_KIND_NAMES[kind]}, but {name} is {place} memory")
    return kind


def _is_on_device(address: int) -> bool | None:
    """None for pageable memory."""
    if not (block := memory.block_at(address)):
        return None
    allocation = memory.live.get(block)
    return allocation is None or allocation.device is not None  # freed memory is refused later, and named


def _require_room(name: str, start: int, count: int, room: int, limit: str) -> None:
    if count > room:
        needs = f"{name} needs {count} bytes [{start:#x}, {start + count:#x})"
        announce_refusal(Misuse.BOUNDS, name, f"{needs}, but is said to have room for {room}")
    require_value(count <= room, f"count {count} exceeds {limit} {room}")
