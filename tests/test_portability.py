"""Every kind of kernel compiles for CPUs other than this one, and needs no helper that a process might lack."""

import re

import pytest

import aclnn
from aclnn.backends import codegen
from aclnn.backends.cpu import jit, launch, pool_code
from aclnn.backends.cpu.target import Target

X86 = "x86_64-unknown-linux-gnu"
AVX2 = "+ssse3,+avx2,+f16c"
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl"
TARGETS = {
    "sse2": Target(X86, "x86-64", ""),
    "ssse3": Target(X86, "x86-64-v2", "+ssse3"),
    "avx2": Target(X86, "znver2", AVX2),
    "skylake": Target(X86, "skylake-avx512", AVX512),
    "sapphire": Target(X86, "sapphirerapids", AVX512 + ",+avx512vbmi,+avx512vbmi2"),
    "aarch64": Target("aarch64-unknown-linux-gnu", "generic", ""),
}
N = 1 << 24
meta = aclnn.Tensor.meta


def calls():
    for wide, narrow in [("FLOAT", "HIFLOAT8"), ("FLOAT16", "FLOAT4_E2M1"), ("BF16", "FLOAT8_E4M3FN")]:
        yield "Cast", meta(wide, N), narrow, meta(narrow, N)
        yield "Cast", meta(narrow, N), wide, meta(wide, N)
    yield "Cast", meta("DOUBLE", (4096, 4096), (1, 4096)), "FLOAT16", meta("FLOAT16", (4096, 4096))
    yield "Embedding", meta("COMPLEX128", (N, 3)), meta("INT64", N), meta("COMPLEX128", (N, 3))
    yield "OneHot", meta("INT64", N), 11, meta("INT8", ()), meta("INT8", ()), -1, meta("INT8", (N, 11))
    yield "MaskedSelect", meta("INT8", 5, 2), meta("BOOL", 5), meta("INT8", 5)
    for dtype in ("FLOAT16", "INT64"):
        yield "MaskedSelect", meta(dtype, N), meta("BOOL", N), meta(dtype, N)
        yield "Prod", meta(dtype, N), dtype, meta(dtype, ())
        yield "ProdDim", meta(dtype, (N, 5)), 1, False, dtype, meta(dtype, N)


def functions_called(source, target):
    return set(re.findall(r"^\s+(?:callq|bl)\s+([A-Za-z_]\w*)", codegen.assembly(source, target), re.MULTILINE))


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_kernels_call_only_memcpy(target):
    kernels = [kernel for call in calls() for kernel in aclnn.plan(*call)._program.fused]
    called = [functions_called(launch.kernel_source(kernel, target), target) for kernel in kernels]
    assert set().union(*called) == {"memcpy"}


@pytest.mark.parametrize("target", [TARGETS["sse2"], TARGETS["aarch64"]], ids=["x86", "aarch64"])
def test_the_pool_calls_only_what_it_imports(target):
    called = functions_called(pool_code.pool_source(target), target)
    assert called == {"work", "sched_yield", "PyThread_acquire_lock", "PyThread_release_lock"}
