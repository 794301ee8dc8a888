"""Large products go to cuBLAS, with their operands where they lie if it can read them there."""

import sys

import numpy as np
import pytest
import torch
from buffers import DENSE, TRANSPOSED, Layout, Placed
from harness import meta, refused
from ir.benches import Bench, kinds, run_on_device
from oracle import NUMPY
from table_runs import assert_close
from twins import run_on_gpu

import aclnn
from aclnn.backends.cuda import cublas, offers
from aclnn.backends.cuda.compiled import CompiledProgram
from aclnn.core.dtypes import DType
from aclnn.ir import structure

pytestmark = pytest.mark.usefixtures("gpu")
PADDED, STEPPED = Layout(padding=3), Layout(steps=(-1, 2))
ON_GPU = {"is_thin": lambda product: True, "offers": offers.OFFERS, "substitute": offers.with_cublas}


def values(dtype, *shape):
    return np.random.default_rng(shape).normal(size=shape).astype(NUMPY[dtype])


def multiplied(dtype, shapes, layouts=(DENSE,) * 3, phase=0):
    """Gives the kinds of its passes."""
    a, b = (Placed(values(dtype, *shape), layout) for shape, layout in zip(shapes, layouts, strict=False))
    expected = a.values.astype("f8") @ b.values.astype("f8")
    out = Placed.blank(dtype, expected.shape, layouts[2])
    call = "Matmul", a.tensor, b.tensor, out.tensor, 0
    run_on_gpu(*call, phase=phase)
    assert_close(out.read(), expected)
    return kinds(aclnn.plan(*call)._plan.gpu_program)


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BF16"])
@pytest.mark.parametrize(
    "layouts",
    [
        (DENSE, DENSE, DENSE),
        (TRANSPOSED, PADDED, PADDED),
        (PADDED, TRANSPOSED, TRANSPOSED),
        (TRANSPOSED, TRANSPOSED, STEPPED),
    ],
)
def test_plain_sides_are_read_in_place(dtype, layouts):
    assert multiplied(dtype, [(67, 81), (81, 53)], layouts, phase=1) == "TunedPass"


def test_other_sides_are_first_made_plain():
    assert multiplied("FLOAT", [(67, 81), (81, 53)], (STEPPED, STEPPED, DENSE)) == "Map Map TunedPass"


@pytest.mark.parametrize(
    "shapes",
    [[(3, 40, 50), (3, 50, 60)], [(3, 40, 50), (50, 60)], [(40, 50), (3, 50, 60)], [(2, 1, 30, 50), (3, 50, 40)]],
)
def test_batches(shapes):
    assert "TunedPass" in multiplied("FLOAT16", shapes)


def test_a_few_rows_use_cublas_only_if_that_needs_no_copy_of_the_weights():
    shapes = [(3, 300), (300, 400)]
    assert multiplied("FLOAT", shapes) == "TunedPass"
    assert "TunedPass" not in multiplied("FLOAT", shapes, (DENSE, STEPPED, DENSE))


def test_a_convolution_with_a_bias():
    x, weight, bias = (Placed(values("FLOAT", *shape)) for shape in [(2, 8, 12, 12), (16, 8, 3, 3), (16,)])
    out = Placed.blank("FLOAT", (2, 16, 12, 12))
    for each in (x, weight, out):
        each.tensor._spec = each.tensor._spec._replace(format=type(each.tensor._spec.format).NCHW)
    call = "Convolution", x.tensor, weight.tensor, bias.tensor, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, out.tensor, 0
    run_on_gpu(*call)
    expected = torch.conv2d(*(torch.tensor(each.values.astype("f8")) for each in (x, weight, bias)), padding=1)
    assert_close(out.read(), expected.numpy())
    assert "TunedPass" in kinds(aclnn.plan(*call)._plan.gpu_program)


@pytest.mark.share
@pytest.mark.parametrize(
    ("dtype", "wide", "terms", "columns", "is_taken"),
    [
        ("DOUBLE", "DOUBLE", 9, 17, True),
        ("FLOAT16", "FLOAT", 9, 17, True),
        ("INT8", "INT32", 12, 20, True),
        ("INT4", "INT32", 12, 20, True),
        ("INT8", "INT32", 13, 20, False),
        ("INT8", "INT32", 12, 19, False),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_each_dtype_in_any_layout(dtype, wide, terms, columns, is_taken, seed, monkeypatch):
    monkeypatch.setattr(offers, "LEAST_WORK", 0)
    bench = Bench(random := np.random.default_rng(seed))
    a, b = (bench.tensor(random.integers(-8, 8, (2, *shape)), dtype) for shape in [(21, terms), (terms, columns)])
    bench.store(structure.matmul(a.to(DType[wide]), b.to(DType[wide])))
    assert ("TunedPass" in kinds(bench.check(run_on_device, **ON_GPU))) == is_taken


def test_quantised_weights():
    random = np.random.default_rng(0)
    x, weight = (Placed(random.integers(-128, 128, shape).astype("i1")) for shape in [(33, 128), (128, 64)])
    out = Placed.blank("INT32", (33, 64))
    call = (
        "QuantMatmulV3",
        x.tensor,
        weight.tensor,
        Placed(np.ones(64, "f4")).tensor,
        None,
        None,
        False,
        False,
        out.tensor,
    )
    run_on_gpu(*call)
    assert (out.read() == x.values.astype("i4") @ weight.values).all()
    assert "TunedPass" in kinds(aclnn.plan(*call)._plan.gpu_program)


def test_bytes_that_are_not_aligned_go_through_our_own_kernel(monkeypatch):
    monkeypatch.setattr(offers, "LEAST_WORK", 0)
    bench = Bench()
    a = bench.tensor(np.random.default_rng(0).integers(-128, 128, (20, 16)), "INT8").sliced(1, 1, 13).to(DType.INT32)
    bench.store(structure.matmul(a, a.moved(0, 1)))
    assert "TunedPass" in kinds(bench.check(run_on_device, **ON_GPU))


def test_so_does_bf16_on_a_gpu_without_it(sim, gpu, monkeypatch):
    monkeypatch.setattr(sim, "capability", (7, 5))
    monkeypatch.setattr(gpu, "capability", 75)
    multiplied("BF16", [(65, 64), (64, 66)])


def test_it_runs_on_the_launchs_stream(sim, gpu):
    plan = aclnn.plan("Mm", *[meta("FLOAT", (64, 64))] * 3, 0)._plan
    addresses = [sim.allocate(4 * 64 * 64) for _ in range(3)]
    with gpu.current():
        CompiledProgram(plan.gpu_program, gpu).run(addresses, 0x77)
        gpu.wait(0x77)
        for address in addresses:
            gpu.free(address)
    assert sim.launches[-1] == ("cublas", 0x77, 0)


def test_a_missing_cublas_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    with refused(207000, "its extra 'cuda'"):
        getattr(cublas.library_path, "__wrapped__", cublas.library_path)()
