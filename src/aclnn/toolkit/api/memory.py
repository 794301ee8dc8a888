"""Allocating, copying and setting memory."""

from aclnn.core.chips import Family
from aclnn.core.status import AclnnError, Status
from aclnn.device import memory
from aclnn.device.contexts import current_context, own_stream
from aclnn.device.transfers import Copy, Fill
from aclnn.observers.sanitizing import SANITIZING
from aclnn.toolkit.c_types import ENUMS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_pointer, store_uint64

if SANITIZING:
    from aclnn.observers.sanitizer import blocks, device_work

_KINDS = ENUMS["aclrtMemcpyKind"]
_KINDS_IN_2D = range(_KINDS["ACL_MEMCPY_HOST_TO_DEVICE"], _KINDS["ACL_MEMCPY_DEFAULT"] + 1)
_LAST_KIND_IN_1D = _KINDS["ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE"]
_UNPADDED_POLICIES = [policy for name, policy in ENUMS["aclrtMemMallocPolicy"].items() if "1G" in name]
_ATTRIBUTES = {number: name for name, number in ENUMS["aclrtMemAttr"].items()}

_MALLOC = "void** devPtr, size_t size, aclrtMemMallocPolicy policy"
_MEMCPY = "void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind"
_MEMCPY_2D = (
    "void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height, aclrtMemcpyKind kind"
)
_MEMSET = "void* devPtr, size_t maxCount, int32_t value, size_t count"


@runtime_api(f"aclError aclrtMalloc({_MALLOC})", not_null="devPtr")
@runtime_api(f"aclError aclrtMallocCached({_MALLOC})", not_null="devPtr")
def malloc(pointer: int, size: int, policy: int, *, may_pad: bool = True) -> None:
    _require(size > 0, "size is 0")
    device = current_context().device
    padded = may_pad and not device.chip.is_950 and policy & 0xFF not in _UNPADDED_POLICIES
    _hand_out(pointer, memory.allocate(size, device, padded=padded))


@runtime_api(f"aclError aclrtMallocAlign32({_MALLOC})", not_null="devPtr")
def malloc_unpadded(pointer: int, size: int, policy: int) -> None:
    malloc(pointer, size, policy, may_pad=False)


@runtime_api("aclError aclrtMallocHost(void** hostPtr, size_t size)", not_null="hostPtr")
def malloc_host(pointer: int, size: int) -> None:
    _require(size > 0, "size is 0")
    current_context()
    _hand_out(pointer, memory.allocate(size, None))


def _hand_out(pointer: int, allocation: memory.Allocation) -> None:
    if SANITIZING:
        blocks.note_allocated(allocation)
    store_pointer(pointer, allocation.address)


@runtime_api("aclError aclrtFree(void* devPtr)", not_null="devPtr")
def free(address: int, *, on_device: bool = True) -> None:
    if (found := memory.live.get(address)) and found.mapped is not None:
        raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, f"{found} must go to aclrtReleaseMemAddress")
    if SANITIZING:
        blocks.note_freeing(address, on_device=on_device)
    memory.free(address, on_device=on_device)


@runtime_api("aclError aclrtFreeHost(void* hostPtr)", not_null="hostPtr")
def free_host(address: int) -> None:
    free(address, on_device=False)


@runtime_api("aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* free, size_t* total)", not_null="free total")
def get_memory_info(attribute: int, free: int, total: int) -> None:
    _require(attribute in _ATTRIBUTES, f"attr {attribute} is not an aclrtMemAttr", Status.ACL_ERROR_RT_PARAM_INVALID)
    device = current_context().device
    # The 310P has DDR, which also answers for HBM. The others have only HBM.
    is_present = "DDR" not in _ATTRIBUTES[attribute] or device.chip.family is Family.ASCEND310P
    store_uint64(free, memory.free_bytes(device) * is_present)
    store_uint64(total, device.memory_size * is_present)


@runtime_api(f"aclError aclrtMemcpy({_MEMCPY})")
@runtime_api(f"aclError aclrtMemcpyAsync({_MEMCPY}, aclrtStream stream)")
def copy(target: int, room: int, source: int, count: int, kind: int, stream: int | None = None) -> None:
    if not count:
        return
    _require(target != 0, "dst is null")
    _require(source != 0, "src is null")
    _require(0 <= kind <= _LAST_KIND_IN_1D, f"kind {kind} is not one that this function takes")
    if SANITIZING and count > room:
        blocks.report_overrun("dst", target, count, room)
    _require(count <= room, f"count {count} exceeds destMax {room}", Status.ACL_ERROR_RT_PARAM_INVALID)
    if target != source:
        _transfer(Copy, (target, count, source, count, count, 1), stream)


@runtime_api(f"aclError aclrtMemcpy2d({_MEMCPY_2D})")
@runtime_api(f"aclError aclrtMemcpy2dAsync({_MEMCPY_2D}, aclrtStream stream)")
def copy_2d(
    target: int, dpitch: int, source: int, spitch: int, width: int, height: int, kind: int, stream: int | None = None
) -> None:
    if not (width and height):
        return
    _require(target != 0, "dst is null")
    _require(source != 0, "src is null")
    _require(width <= min(dpitch, spitch), f"width {width} exceeds dpitch {dpitch} or spitch {spitch}")
    _require(kind in _KINDS_IN_2D, f"kind {kind} is not one that this function takes")
    _transfer(Copy, (target, dpitch, source, spitch, width, height), stream)


@runtime_api(f"aclError aclrtMemset({_MEMSET})")
@runtime_api(f"aclError aclrtMemsetAsync({_MEMSET}, aclrtStream stream)")
def fill(address: int, room: int, value: int, count: int, stream: int | None = None) -> None:
    if not count:
        return
    _require(address != 0, "devPtr is null")
    if SANITIZING and count > room:
        blocks.report_overrun("devPtr", address, count, room)
    _require(count <= room, f"count {count} exceeds maxCount {room}", Status.ACL_ERROR_RT_PARAM_INVALID)
    _transfer(Fill, (address, value, count), stream)


def _transfer(make: type[Copy] | type[Fill], arguments: tuple[int, ...], stream: int | None) -> None:
    """With no stream, as opposed to the null stream, it runs at once and waits for nothing."""
    current_context()
    chosen = None if stream is None else own_stream(stream)
    transfer = make(*arguments)
    if SANITIZING:
        device_work.check_transfer(transfer, chosen)
    if chosen:
        transfer.submit(chosen)
    else:
        transfer.run()


def _require(holds: bool, reason: str, status: Status = Status.ACL_ERROR_INVALID_PARAM) -> None:
    if not holds:
        raise AclnnError(status, reason)
