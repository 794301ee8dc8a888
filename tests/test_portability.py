"""Every kind of kernel compiles for other CPUs, needs no helper that a process might lack, and runs on aarch64."""

import os
import re

import emulated_arm
import ml_dtypes
import numpy as np
import pytest
from first_cases import TABLES, run_first_case
from shares import IS_WHOLE
from table_runs import with_meta_outputs

import aclnn
from aclnn.backends import codegen
from aclnn.backends.cpu import compiled, pool_code
from aclnn.backends.cpu.target import Target

X86 = "x86_64-unknown-linux-gnu"
AVX2 = "+ssse3,+avx2,+f16c,+fma"
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl"
TARGETS = {
    "sse2": Target(X86, "x86-64", ""),
    "ssse3": Target(X86, "x86-64-v2", "+ssse3"),
    "avx2": Target(X86, "znver2", AVX2),
    "skylake": Target(X86, "skylake-avx512", AVX512),
    "sapphire": Target(X86, "sapphirerapids", AVX512 + ",+avx512vbmi,+avx512vbmi2"),
    "aarch64": emulated_arm.TARGET,
}
TAKING_TURNS = [TARGETS[name] for name in ("ssse3", "avx2", "skylake", "sapphire")]  # the poorest two take all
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


def calls_of_other_kinds():
    yield "Softmax", meta("BF16", (4096, 4096)), -1
    yield "RmsNorm", meta("FLOAT16", (4096, 4096)), meta("FLOAT16", 4096), 1e-6
    yield "Cumsum", meta("FLOAT", (4096, 4096)), 0, "FLOAT"
    yield "Cumsum", meta("FLOAT16", (4096, 4096)), 1, "FLOAT16"
    yield "Topk", meta("FLOAT16", (64, 4096)), 5, -1, True, True
    yield "Nonzero", meta("FLOAT16", (4096, 4096))
    yield "Scatter", meta("FLOAT16", N), 0, meta("INT64", N), meta("FLOAT16", N), 1
    yield "Matmul", meta("FLOAT16", (4, 4096)), meta("FLOAT16", (4096, 4096)), 0
    yield "Matmul", meta("FLOAT16", (512, 4096)), meta("FLOAT16", (4096, 4096), (1, 4096)), 0
    yield "Matmul", meta("BF16", (1, 4096)), meta("BF16", (4096, 4096), (1, 4096)), 0
    for groups in (1, 16):
        x, weight = np.empty((2, 16, 14, 14), "f2"), np.empty((16, 16 // groups, 3, 3), "f2")
        yield "Convolution", x, weight, None, [2, 2], [1, 1], [1, 1], False, [0, 0], groups, 0
    for dtype, names in [("FLOAT", "Expm1 Log1p Sin Erf Tanh Floor"), ("DOUBLE", "Exp Log Cos Atan")]:
        yield from ((name, meta(dtype, N)) for name in names.split())
    yield from ((name, meta("FLOAT", N), meta("FLOAT", N)) for name in ("PowTensorTensor", "FmodTensor"))


def kernels_of(calls):
    plans = [aclnn.plan(*call)._plan for call in calls]
    return [kernel for plan in plans for kernel in (*plan.program.guards, *plan.generated)]


def other_kernels():
    return kernels_of((name, *with_meta_outputs(name, inputs)) for name, *inputs in calls_of_other_kinds())


def functions_called(source, target):
    """Of those that the source does not define."""
    called = re.findall(r"^\s+(?:callq|bl)\s+([A-Za-z_]\w*)", codegen.assembly(source, target), re.MULTILINE)
    return set(called) - set(re.findall(r'^define [^@]*@"?(\w+)', source, re.MULTILINE))


def test_the_calls_reach_every_kind_of_kernel():
    kernels = other_kernels()
    forms = {type(compiled._SCHEDULERS[type(k)](k, emulated_arm.TARGET).form).__name__ for k in kernels}
    assert {"DotForm", "StripForm", "ImageForm", "DepthwiseForm"} <= forms
    assert {type(kernel) for kernel in kernels + kernels_of(calls())} == set(compiled._SCHEDULERS)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_kernels_call_only_memcpy(target):
    kernels = kernels_of(calls()) + other_kernels()
    if target in TAKING_TURNS and not IS_WHOLE:
        kernels = kernels[TAKING_TURNS.index(target) :: len(TAKING_TURNS)]
    called = [functions_called(compiled.kernel_source(kernel, target), target) for kernel in kernels]
    assert set().union(*called) == {"memcpy"}


@pytest.mark.parametrize("target", [TARGETS["sse2"], TARGETS["aarch64"]], ids=["x86", "aarch64"])
def test_the_pool_calls_only_what_it_imports(target):
    called = functions_called(pool_code.pool_source(target), target)
    assert called == {"sched_yield", "PyThread_acquire_lock", "PyThread_release_lock"}


needs_qemu = pytest.mark.skipif(
    not emulated_arm.is_available(), reason="needs qemu-user and binutils-aarch64-linux-gnu"
)
ON_ARM = """Add ArgMax Atan ConvolutionBackward Cumsum Erf Exp Floor FmodTensor Gather LayerNorm Log Matmul Mv
    Nonzero PowTensorTensor ReduceSum RmsNorm Scatter Sin Softmax Tanh"""


@needs_qemu
@pytest.mark.parametrize("name", TABLES if os.environ.get("ACLNN_TEST_ARM") == "all" else ON_ARM.split())
def test_a_table_on_aarch64(name):
    run_first_case(name, emulated_arm.run)


@needs_qemu
def test_casts_gathers_and_compactions_on_aarch64():
    def result(name, *inputs, like):
        out = np.zeros_like(like)
        emulated_arm.run(name, *inputs, out)
        return out

    random = np.random.default_rng(0)
    x = random.uniform(-400, 400, (515, 517)).astype("f4")  # enough for several tasks
    for source, dtype in [(x, ml_dtypes.float8_e4m3fn), (x.T, np.float16), (x.astype(ml_dtypes.float8_e5m2), "f4")]:
        expected = source.astype(dtype, order="C")
        assert result("Cast", source, expected.dtype, like=expected).tobytes() == expected.tobytes()
    rows = random.integers(515, size=99)
    assert np.array_equal(result("Embedding", x, rows, like=x[rows]), x[rows])
    kept = x[x > 0]
    assert np.array_equal(result("MaskedSelect", x, x > 0, like=x.ravel())[: kept.size], kept)
