"""NVIDIA's assembler takes each kind of kernel, and keeps all of it in registers."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from harness import meta

import aclnn
from aclnn.backends.cuda import ptx
from aclnn.backends.cuda.target import GPUS

N = 1 << 26
PACKAGED = Path(sysconfig.get_path("purelib"), "nvidia/cuda_nvcc/bin/ptxas")
PTXAS = shutil.which("ptxas") or str(PACKAGED)


def _cast(source, target):
    return "Cast", meta(source, N), target, meta(target, N)


def _product(dtype, shape, dim):
    return "ProdDim", meta(dtype, shape), dim, False, dtype, meta(dtype, shape[1 - dim])


def _square(dtype):
    return meta(dtype, (99, 99))


CALLS = {
    "to half": _cast("FLOAT", "FLOAT16"),
    "to hifloat8": _cast("BF16", "HIFLOAT8"),
    "from fp8": _cast("FLOAT8_E4M3FN", "FLOAT"),
    "to fp4": _cast("FLOAT", "FLOAT4_E2M1"),
    "from fp4": _cast("FLOAT4_E1M2", "FLOAT16"),
    "to complex": _cast("INT8", "COMPLEX128"),
    "transposed": ("Cast", meta("FLOAT", (4096, 4096), (1, 4096)), "BF16", meta("BF16", (4096, 4096))),
    "embedding": ("Embedding", meta("FLOAT16", (N, 768)), meta("INT64", N), meta("FLOAT16", (N, 768))),
    "one hot": ("OneHot", meta("INT64", N), 11, meta("INT8", ()), meta("INT8", ()), -1, meta("INT8", (N, 11))),
    "select": ("MaskedSelect", meta("FLOAT", N), meta("BOOL", N), meta("FLOAT", N)),
    "whole product": ("Prod", meta("BF16", N), "BF16", meta("BF16", ())),
    "along": _product("FLOAT", (1 << 16, 1024), 1),
    "across": _product("FLOAT", (1 << 16, 1024), 0),
    "complex": _product("COMPLEX128", (3, N), 1),
    "softmax": ("Softmax", meta("FLOAT16", (4096, 4096)), -1, meta("FLOAT16", (4096, 4096))),
    "scan": ("Cumsum", meta("FLOAT", (8, N)), 1, "FLOAT", meta("FLOAT", (8, N))),
    "scatter": ("InplaceIndexCopy", meta("BF16", (99, 64)), 0, meta("INT64", 7), meta("BF16", (7, 64))),
    "matrix product": ("Mm", meta("BF16", (1, 4096)), meta("BF16", (4096, 999), (1, 4096)), meta("BF16", (1, 999)), 0),
    "gelu": ("Gelu", meta("BF16", N), meta("BF16", N)),
    "sine": ("Sin", meta("FLOAT", N), meta("FLOAT", N)),
    "top-k": ("Topk", meta("BF16", (8, N)), 9, 1, True, True, meta("BF16", (8, 9)), meta("INT64", (8, 9))),
    "argsort": ("Argsort", meta("INT64", N), 0, False, meta("INT64", N)),
    "solve": ("TriangularSolve", *[_square("COMPLEX64")] * 2, False, False, False, *[_square("COMPLEX64")] * 2),
    "inverse": ("Inverse", _square("COMPLEX64"), _square("COMPLEX64")),
    "determinant": ("Slogdet", _square("DOUBLE"), meta("DOUBLE", ()), meta("DOUBLE", ())),
    "cholesky": ("LinalgCholesky", _square("FLOAT"), False, _square("FLOAT")),
    "qr": ("LinalgQr", _square("FLOAT"), 0, _square("FLOAT"), _square("FLOAT")),
    "svd": ("Svd", _square("COMPLEX64"), True, True, meta("COMPLEX64", 99), *[_square("COMPLEX64")] * 2),
    "power": ("PowTensorTensor", meta("DOUBLE", N), meta("DOUBLE", N), meta("DOUBLE", N)),
}


@pytest.mark.share
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_assembles_without_spills(call, capability, tmp_path):
    plan = aclnn.plan(*call)._plan.gpu_program
    for step in (*plan.guards, *plan.passes):
        for form in {ptx.schedule(step, aligned).form for aligned in (True, False)}:
            (tmp_path / "kernel.ptx").write_text(ptx.form_ptx(form, GPUS[capability]))
            command = [PTXAS, "-v", f"-arch=sm_{capability}", "kernel.ptx"]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert set(re.findall(r"(\d+) bytes spill (?:stores|loads)", done.stderr)) == {"0"}, done.stderr


@pytest.mark.parametrize(
    "name", ["to half", "to hifloat8", "to fp4", "embedding", "whole product", "across", "softmax"]
)
def test_memory_moves_16_bytes_at_a_time(name):
    (source,) = aclnn.plan(*CALLS[name]).source("cuda")
    assert re.search(r"ld\.global(\.nc)?\.(v4\.[bfu]32|v2\.[bfu]64)", source)
    assert not re.search(r"\.local|\bcall\b|\.ftz|\.approx", source)


def test_no_rounding_is_left_for_the_driver_to_fuse_away():
    x = meta("FLOAT", N)
    (source,) = aclnn.plan("Add", x, x, 0.3, x).source("cuda")
    assert "mul.rn.f32" in source and "add.rn.f32" in source and "fma" not in source


def test_a_new_shape_needs_no_new_code():
    sources = {aclnn.plan("Cast", meta("FLOAT", n), "BF16", meta("BF16", n)).source("cuda")[0] for n in (77, 2**40)}
    assert len(sources) == 1
