"""A simulated GPU behind the real cuda-bindings. It runs the kernels' own IR, compiled for this CPU.

Work on a stream is put off until something waits for that stream, so a missing wait gives wrong values.
"""

import ctypes
import os
import re
import subprocess
import tempfile
import threading
from collections import defaultdict
from ctypes import POINTER, c_char_p, c_int, c_uint, c_uint64, c_void_p
from functools import cache, wraps
from pathlib import Path

import numpy as np
from simulated_cublas import SimulatedCublas
from simulated_mappings import SimulatedMappings, is_in_window

from aclnn.backends.cpu import jit
from aclnn.backends.cuda import cublas, ptx

TAG = 1 << 62
INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, INVALID_CONTEXT, ILLEGAL_ADDRESS = 1, 2, 101, 201, 700
NOT_INITIALIZED = 3
_HOOKS = "access", "barrier", "bfly", "up", "tid", "ctaid", "nctaid"
_ACCESS = re.compile(r"^  (%\w+ = load|store) (<(\d+) x \D+(\d*)>|\w+)(.*), ptr (%v\d+|%p\d+), align (\d+)$", re.M)
_BITS = {"float": 32, "double": 64}


def for_the_host(source):
    """The same IR with the simulator in place of NVIDIA's intrinsics, and an entry that unpacks each kernel's words."""
    source = re.sub(
        r"llvm\.nvvm\.(?:read\.ptx\.sreg\.(\w+)\.x|shfl\.sync\.(\w+)\.i32|(barrier)0)", r"sim_\1\2\3", source
    )

    def checked(access):
        action, type, lanes, _, stored, pointer, alignment = access.groups()
        element = type.strip("<>").split()[-1]
        size, name = int(lanes or 1) * (_BITS.get(element) or int(element[1:])) // 8, f"%at{access.start()}"
        check = f"  {name} = call ptr @sim_access(ptr {pointer}, i64 {size}, i64 {alignment})"
        return f"{check}\n  {action} {type}{stored}, ptr {name}, align 1"

    entries = ["declare ptr @sim_access(ptr, i64, i64)"]
    for name, params in re.findall(r"define ptx_kernel void @(\w+)\((.*)\)", source):
        params = [param.split() for param in params.split(", ")]
        loads = [
            f"%a{n} = getelementptr i64, ptr %words, i64 {n}\n{param} = load {type}, ptr %a{n}"
            for n, (type, param) in enumerate(params)
        ]
        call = f"call void @{name}({', '.join(map(' '.join, params))})"
        entries += [f"define void @enter_{name}(ptr %words) {{", *loads, call, "ret void", "}"]
    source = source.replace("ptx_kernel ", "").replace(" addrspace(3)", "").replace("addrspacecast", "bitcast")
    return "\n".join([_ACCESS.sub(checked, source), *entries, ""])


def _write(pointer, value):
    pointer[0] = value


def build_libraries(folder):
    here, compiler = Path(__file__).parent, ["cc", "-O2", "-shared", "-fPIC"]
    for name, *sources in [
        ("libcuda.so.1", here / "simulator.c", "-ldl"),
        ("libcublas.so.12", here / "simulated_cublas.c", "libcuda.so.1"),
        ("libcublasLt.so.12", "-xc", os.devnull),
    ]:
        subprocess.run([*compiler, f"-Wl,-soname,{name}", *sources, "-o", name], cwd=folder, check=True)


def environment_for(folder, log, **settings):
    """Gives any Python process a simulator with these attributes, which lists its launches and problems in `log`."""
    start = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import simulator"
    start += f"; simulator.serve({str(folder)!r}, {str(log)!r}, {settings!r})"
    return {"LD_LIBRARY_PATH": str(folder), "SIMULATOR_START": start}


class _Log:
    def __init__(self, path):
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def append(self, entry):
        os.write(self._file, f"{entry[0] if isinstance(entry, tuple) else f'problem: {entry!r}'}\n".encode())


def serve(folder, log, settings):
    made = Simulator(folder)
    made.launches = made.problems = _Log(log)
    vars(made).update(settings)
    os.register_at_fork(after_in_child=lambda: made.failing.update(cuInit=NOT_INITIALIZED))


class Simulator(SimulatedCublas, SimulatedMappings):
    """Methods named as the driver's functions are those functions. Their annotations are their C types."""

    def __init__(self, folder):
        SimulatedCublas.__init__(self)
        SimulatedMappings.__init__(self)
        names = "libcuda.so.1", "libcublas.so.12", "libcublasLt.so.12"
        self._library, self.cublas, _ = (ctypes.CDLL(f"{folder}/{name}") for name in names)
        self.version, self.capability, self.has_pools, self.free_bytes = 12080, (9, 0), True, 1 << 40
        self.has_mappings = True
        self.failing = {}  # a function's name, and the status that it gives
        self.calls, self.launches, self.problems = [], [], []
        self.queues = defaultdict(list)
        self.capturing = set()  # streams whose queues are graphs, to be replayed
        self.allocations = {}
        self._sources, self._modules, self._functions, self._callbacks = {}, [], [], {}
        self._contexts, self._lock = threading.local(), threading.RLock()
        self._find = ctypes.CFUNCTYPE(c_void_p, c_char_p)(self._address_of)
        c_void_p.in_dll(self._library, "sim_find").value = ctypes.cast(self._find, c_void_p).value
        self._form_ptx, ptx.form_ptx = ptx.form_ptx, self._remembering_ptx

    def _remembering_ptx(self, form, gpu=ptx.DEFAULT_GPU):
        code = self._form_ptx(form, gpu)
        self._sources.setdefault(code, (form, gpu))
        return code

    def _address_of(self, name):
        method = getattr(self, name.decode(), None)
        if method is None:
            return None

        def call(*arguments):
            self.calls.append(method.__name__)
            needs_context = not re.match("cu(Init|Driver|Device|CtxPush)", method.__name__)
            if needs_context and not self.context_stack:
                return INVALID_CONTEXT
            try:
                with self._lock:
                    return self.failing.get(method.__name__) or method(*arguments) or 0
            except Exception as error:
                self.problems.append(error)
                return ILLEGAL_ADDRESS

        if name not in self._callbacks:
            self._callbacks[name] = ctypes.CFUNCTYPE(c_int, *method.__annotations__.values())(call)
        return ctypes.cast(self._callbacks[name], c_void_p).value

    @property
    def context_stack(self):
        return self._contexts.__dict__.setdefault("stack", [])

    def allocate(self, size, phase=0):
        """Exactly `size` bytes, full of rubbish, that start `phase` after a multiple of 256."""
        pages = np.full(size + 512, 0xCD, np.uint8)
        content = pages[-pages.ctypes.data % 256 + phase :][:size]
        address = pages.ctypes.data + -pages.ctypes.data % 256 + phase | TAG
        self.allocations[address] = content
        return address

    def bytes_at(self, address, size):
        if is_in_window(address):
            return self.mapped_bytes(address, size)
        for start, content in list(self.allocations.items()):
            if start <= address and address + size <= start + content.size:
                return content[address - start :][:size]
        raise AssertionError(f"{size} bytes at {address:#x} are not device memory")

    def finish(self, stream=None):
        with self._lock:
            for queue in list(self.queues.values()) if stream is None else [self.queues[stream]]:
                while queue:
                    queue.pop(0)()

    def _run(self, entry, words, blocks):
        ranges = [(start, start + content.size) for start, content in list(self.allocations.items())]
        (c_uint64 * 2 * len(ranges)).in_dll(self._library, "sim_ranges")[:] = ranges
        c_uint64.in_dll(self._library, "sim_range_count").value = len(ranges)
        fault = c_char_p.in_dll(self._library, "sim_fault")
        fault.value = None
        self._library.sim_launch(c_void_p(entry), words, blocks)
        assert not fault.value, f"{fault.value} at {c_uint64.in_dll(self._library, 'sim_fault_address').value:#x}"

    def cuInit(self, flags: c_uint):
        pass

    def cuDriverGetVersion(self, version: POINTER(c_int)):
        _write(version, self.version)

    def cuDeviceGet(self, device: POINTER(c_int), number: c_int):
        return _write(device, number) if 0 <= number < 2 else INVALID_DEVICE

    def cuDeviceGetAttribute(self, value: POINTER(c_int), attribute: c_int, device: c_int):
        _write(
            value,
            {75: self.capability[0], 76: self.capability[1], 102: self.has_mappings, 115: self.has_pools}[attribute],
        )

    def cuDevicePrimaryCtxRetain(self, context: POINTER(c_uint64), device: c_int):
        _write(context, 0x100 + device)

    def cuCtxPushCurrent(self, context: c_uint64):
        self.context_stack.append(context)

    def cuCtxPopCurrent(self, context: POINTER(c_uint64)):
        _write(context, self.context_stack.pop())

    def cuCtxSynchronize(self):
        self.finish()

    def cuStreamIsCapturing(self, stream: c_uint64, status: POINTER(c_int)):
        _write(status, stream in self.capturing)

    def cuStreamSynchronize(self, stream: c_uint64):
        assert stream not in self.capturing, "this ends the capture with an error"
        self.finish(stream)

    def cuModuleLoadData(self, module: POINTER(c_uint64), image: c_char_p):
        source = for_the_host(ptx.form_source(*self._sources[image.decode()]))
        hooks = {f"sim_{name}": ctypes.cast(self._library[f"sim_{name}"], c_void_p).value for name in _HOOKS}
        self._modules.append((source, jit.load(source, re.findall(r"define void @(enter_\w+)", source), hooks)))
        _write(module, len(self._modules))

    def cuModuleGetFunction(self, function: POINTER(c_uint64), module: c_uint64, name: c_char_p):
        source, entries = self._modules[module - 1]
        params = re.search(rf"define void @{name.decode()}\((.*)\)", source)[1]
        self._functions.append(
            (entries[f"enter_{name.decode()}"], params.count("ptr "), params.count("%"), name.decode())
        )
        _write(function, len(self._functions))

    def cuLaunchKernel(
        self,
        function: c_uint64,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared_bytes: c_uint,
        stream: c_uint64,
        params: c_uint64,
        extra: POINTER(c_uint64),
    ):
        entry, pointers, count, name = self._functions[function - 1]
        assert grid_x and (grid_y, grid_z, block_x, block_y, block_z, params) == (1, 1, 256, 1, 1, 0)
        assert (extra[0], extra[2], extra[4], c_uint64.from_address(extra[3]).value) == (1, 2, 0, 8 * count)
        words = ctypes.string_at(extra[1], 8 * count)
        assert count <= 512, "a launch takes 4 KiB of parameters at most"
        addresses = memoryview(words).cast("Q")[:pointers]
        assert all(word & TAG or is_in_window(word) or not word for word in addresses), "a host address"
        self.launches.append((name, stream, self.context_stack[-1] - 0x100))
        self.queues[stream].append(lambda: self._run(entry, words, grid_x))

    def cuMemAlloc(self, address: POINTER(c_uint64), size: c_uint64):
        if not 0 < size <= self.free_bytes:
            return OUT_OF_MEMORY if size else INVALID_VALUE
        _write(address, self.allocate(size))

    def cuMemFree(self, address: c_uint64):
        del self.allocations[address]

    def cuMemPoolCreate(self, pool: POINTER(c_uint64), kind: POINTER(c_int)):
        assert self.has_pools and kind[:4] == [1, 0, 1, self.context_stack[-1] - 0x100]
        _write(pool, 0x200)

    def cuMemPoolSetAttribute(self, pool: c_uint64, attribute: c_int, value: POINTER(c_uint64)):
        assert (pool, attribute) == (0x200, 4) and value[0] > 0

    def cuMemAllocFromPoolAsync(self, address: POINTER(c_uint64), size: c_uint64, pool: c_uint64, stream: c_uint64):
        assert pool == 0x200
        return self.cuMemAlloc(address, size)

    def cuMemFreeAsync(self, address: c_uint64, stream: c_uint64):
        self.queues[stream].append(lambda: self.cuMemFree(address))

    def cuMemsetD8Async(self, address: c_uint64, value: ctypes.c_ubyte, size: c_uint64, stream: c_uint64):
        self.queues[stream].append(lambda: self.bytes_at(address, size).fill(value))

    def cuMemcpyDtoDAsync(self, target: c_uint64, source: c_uint64, size: c_uint64, stream: c_uint64):
        self.queues[stream].append(lambda: np.copyto(self.bytes_at(target, size), self.bytes_at(source, size)))

    def cuMemcpyHtoDAsync(self, target: c_uint64, source: c_uint64, size: c_uint64, stream: c_uint64):
        staged = np.frombuffer((ctypes.c_char * size).from_address(source), np.uint8)
        staged = staged if stream in self.capturing else staged.copy()
        self.queues[stream].append(lambda: np.copyto(self.bytes_at(target, size), staged))

    def cuMemcpyDtoHAsync(self, target: c_uint64, source: c_uint64, size: c_uint64, stream: c_uint64):
        self.queues[stream].append(lambda: ctypes.memmove(target, self.bytes_at(source, size).ctypes.data, size))


@cache
def simulator():
    with tempfile.TemporaryDirectory() as folder:
        build_libraries(folder)
        made = Simulator(folder)
    cublas.library_path = wraps(cublas.library_path)(lambda: made.cublas._name)  # PyTorch may have loaded NVIDIA's
    return made
