"""What pyACL's manual says of each call, as assertions."""

import ctypes
import threading

import acl
import numpy as np
from acl.rt import memcpy

TO_DEVICE, TO_HOST = 1, 2


def ok(results):
    *values, status = results if isinstance(results, tuple) else [results]
    assert status == 0, (status, acl.get_recent_err_msg())
    return values[0] if len(values) == 1 else values


def raised(kind, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")


ok(acl.init())
assert acl.init() == 100002 and acl.get_version() == (1, 17, 0, 0)
assert acl.get_soc_name() == "Ascend910B3" and acl.rt.get_device_count() == (2, 0) and acl.rt.get_run_mode() == (1, 0)
assert (acl.data_type_size(1), acl.float_to_float16(1.5), acl.float16_to_float(0xC000)) == (2, 0x3E00, -2.0)
assert acl.rt.get_primary_ctx_state(1) == (0, 0, 0) and acl.rt.set_device(7) == 107001
ok(acl.rt.set_device(1))
context, stream = ok(acl.rt.create_context(1)), ok(acl.rt.create_stream())
assert acl.rt.get_context() == (context, 0) and len(ok(acl.rt.device_get_uuid(1))["bytes"]) == 16

# One state with the C libraries.
libraries, device = ctypes.CDLL("libascendcl.so"), ctypes.c_int32()
assert libraries.aclrtGetDevice(ctypes.byref(device)) == 0 and device.value == 1

x = np.arange(6, dtype=np.float16).reshape(2, 3)
data, before = x.tobytes(), ok(acl.rt.get_mem_info(1))[0]
on_device, pinned = ok(acl.rt.malloc(x.nbytes, 0)), ok(acl.rt.malloc_host(np.int64(x.nbytes)))
assert ok(acl.rt.get_mem_info(1))[0] < before
assert ok(acl.rt.pointer_get_attributes(on_device))["location"] == {"id": 1, "type": 1}
ok(memcpy(on_device, 12, acl.util.bytes_to_ptr(data), 12, TO_DEVICE))
start, end = ok(acl.rt.create_event()), ok(acl.rt.create_event())
ok(acl.rt.record_event(start, stream))
ok(acl.rt.memset_async(on_device + 10, 2, 0, 2, stream))
ok(acl.rt.memcpy_async(pinned, 12, on_device, 12, TO_HOST, stream))
ok(acl.rt.record_event(end, stream))
ok(acl.rt.synchronize_stream(stream))
assert acl.rt.query_event_status(end) == (1, 0) and isinstance(ok(acl.rt.event_elapsed_time(start, end)), float)
assert acl.util.ptr_to_bytes(pinned, 12) == data[:10] + bytes(2)
assert acl.util.ptr_to_numpy(pinned, (2, 3), 23).tolist() == [[0, 1, 2], [3, 4, 0]]
address, whole = acl.util.numpy_contiguous_to_ptr(x.T)
assert acl.util.ptr_to_bytes(address, 12) == x.T.tobytes() and acl.util.numpy_to_ptr(whole) == address
assert acl.rt.mem_flush(on_device, 12) == acl.rt.mem_invalidate(on_device, 12) == 0 != acl.rt.mem_flush(on_device, 0)

physical = {"handleType": 0, "allocationType": 0, "memAttr": 4, "location": {"id": 1, "type": 1}, "reserve": 0}
size = ok(acl.rt.mem_get_allocation_granularity(physical, 0))
handle, reserved = ok(acl.rt.malloc_physical(size, physical, 0)), ok(acl.rt.reserve_mem_address(size, 0, 0, 1))
ok(acl.rt.map_mem(reserved, size, 0, handle, 0))
ok(acl.rt.unmap_mem(reserved))
ok(acl.rt.free_physical(handle))
ok(acl.rt.release_mem_address(reserved))
key = ok(acl.rt.ipc_mem_get_export_key(shared := ok(acl.rt.malloc(4096, 0)), 4096, 65, 0))
ok(acl.rt.ipc_mem_set_import_pid(key, [ok(acl.rt.device_get_bare_tgid())]))
ok(acl.rt.ipc_mem_close(key))

seen, is_subscribed = [], threading.Event()


def serve(arguments):
    is_subscribed.wait()
    ok(acl.rt.set_context(*arguments))
    while not seen:
        acl.rt.process_report(100)


assert acl.rt.launch_callback(seen.append, [0], 1, stream) == 107015
thread = ok(acl.util.start_thread(serve, [context]))
ok(acl.rt.subscribe_report(thread, stream))
is_subscribed.set()
ok(acl.rt.launch_callback(lambda data: seen.append((data, threading.get_ident())), ["mine"], 1, stream))
ok(acl.rt.synchronize_stream(stream))
ok(acl.util.stop_thread(thread))
ok(acl.rt.unsubscribe_report(thread, stream))
assert seen == [(["mine"], thread)]

assert "malloc(size, policy) was given 1" in raised(TypeError, acl.rt.malloc, 8)
assert "this src" in raised(TypeError, memcpy, on_device, 12, data, 12, TO_DEVICE)
assert "keys handleType" in raised(TypeError, acl.rt.malloc_physical, size, {}, 0)
assert "the limit is ours" in raised(AttributeError, getattr, acl, "mdl")
ok(acl.rt.free(on_device))
assert acl.rt.free(on_device) == 107000 and "aclrtFree" in acl.get_recent_err_msg()
for status in acl.rt.free_host(pinned), acl.rt.destroy_stream(stream), acl.rt.destroy_context(context):
    ok(status)
ok(acl.rt.reset_device(1))
ok(acl.finalize())
print("done")
