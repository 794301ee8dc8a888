"""Runs a call's kernels as aarch64 code under QEMU. Each becomes a program that holds its memory, then prints it."""

import ctypes
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import aclnn
from aclnn.backends import codegen
from aclnn.backends.cpu import compiled
from aclnn.backends.cpu.target import Target
from aclnn.ir.kernels import LibraryCall

TARGET = Target("aarch64-unknown-linux-gnu", "generic", "")
ASSEMBLER, LINKER, QEMU = "aarch64-linux-gnu-as", "aarch64-linux-gnu-ld", "qemu-aarch64"
IMAGE_ADDRESS = 0x10000000

# The image starts with the first stage's count, and the kernel's addresses follow.
STAGE = """
    mov x19, 0
    mov x20, 0
1:  ldr x0, =image + 8
    ldr x1, =image + {params}
    ldr x2, =image + {scratch}
    mov x3, x19
    bl "{function}"
    add x20, x20, x0
    add x19, x19, 1
    ldr x0, ={tasks}
    cmp x19, x0
    b.lo 1b
    ldr x0, =image + {count}
    str x20, [x0]
"""
PROGRAM = """
    .global _start, memcpy
_start:
    {stages}
    mov x0, 1
    ldr x1, =image
    ldr x2, ={size}
    mov x8, 64  // write
    svc 0
    mov x0, 0
    mov x8, 93  // exit
    svc 0
memcpy:
    cbz x2, 2f
    sub x2, x2, 1
    ldrb w3, [x1, x2]
    strb w3, [x0, x2]
    b memcpy
2:  ret
    .section .image, "aw"
image:
    .incbin "image"
"""


def is_available():
    return all(map(shutil.which, (ASSEMBLER, LINKER, QEMU)))


def run(name, *arguments):
    """A runner for `run_case`. The steps that NumPy does stay in this process."""
    executor = aclnn.plan(name, *arguments)
    plan, native = executor._plan, compiled._compile_pass

    def emulated(each, schedule=None):
        return native(each) if isinstance(each, LibraryCall) else (_EmulatedLaunch(each), None, None, None)

    with mock.patch.object(compiled, "_compile_pass", emulated):
        program = compiled.compile_program(plan.program, len(plan.specs))
    with mock.patch.dict(vars(plan), compiled=program):
        executor.run()


class _EmulatedLaunch:
    def __init__(self, kernel):
        self._kernel = kernel

    def __call__(self, addresses, first, second, tell_count):
        kernel, firsts = self._kernel, memoryview(addresses).cast("Q")
        _, stages, scratch_bytes, _ = compiled._SCHEDULERS[type(kernel)](kernel, TARGET)
        image = bytearray(8 + len(addresses))

        def place(content, phase=0):
            image.extend(bytes((phase - len(image)) % 64) + content)
            return len(image) - len(content)

        copies = []
        for slot, (low, high) in _reach_by_slot(kernel).items():
            start = firsts[slot] + low
            offset = place(ctypes.string_at(start, high - low), phase=start)
            struct.pack_into("Q", image, 8 + 8 * slot, IMAGE_ADDRESS + offset - low)
            copies.append((start, offset, high - low))
        scratch, ignored = place(bytes(scratch_bytes)), place(bytes(8))
        calls = [
            STAGE.format(
                function=function,
                params=place(params.packed(kernel.accesses)),
                scratch=scratch,
                tasks=tasks,
                count=ignored if number else 0,
            )
            for number, (function, params, tasks) in enumerate(stages)
        ]
        driver = PROGRAM.format(stages="".join(calls), size=len(image))
        after = _emulate(codegen.object_code(compiled.kernel_source(kernel, TARGET), TARGET), driver, image)
        for start, offset, size in copies:
            if after[offset : offset + size] != image[offset : offset + size]:
                ctypes.memmove(start, after[offset : offset + size], size)
        (count,) = struct.unpack_from("q", after)
        if tell_count:
            tell_count(count)
        return count


def _reach_by_slot(kernel):
    reach = {}
    for access in filter(None, kernel.accesses):
        low, high = (access.view.offset_bytes + bound for bound in access.view.byte_reach)
        lowest, highest = reach.get(access.slot, (low, high))
        reach[access.slot] = min(low, lowest), max(high, highest)
    return reach


def _emulate(kernel_object, driver, image):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.o").write_bytes(kernel_object)
        Path(folder, "image").write_bytes(image)
        subprocess.run([ASSEMBLER, "-o", "driver.o"], input=driver.encode(), cwd=folder, check=True)
        placement = f"--section-start=.image={IMAGE_ADDRESS:x}"
        subprocess.run([LINKER, "-z", "noexecstack", placement, "driver.o", "kernel.o"], cwd=folder, check=True)
        after = subprocess.check_output([QEMU, "./a.out"], cwd=folder, timeout=120)
    assert len(after) == len(image)
    return after
