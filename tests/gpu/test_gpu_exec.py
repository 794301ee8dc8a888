"""`aclnn exec --gpu`. The simulated driver's memory faults if the device process itself touches it."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import HAS_TORCH_NPU, python
from toolkit.conftest import PROGRAMS, Kit
from twins import IS_REAL

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the toolkit needs Linux")
TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    return Kit(tmp_path_factory.mktemp("on_a_gpu"))


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    from simulator import build_libraries

    build_libraries(folder := tmp_path_factory.mktemp("driver"))
    return folder


@pytest.fixture
def driver_for(gpu, libraries, tmp_path):
    """Gives the variables with which a process finds the driver. Its `launches` are the simulator's so far."""
    from simulator import environment_for

    def variables(**settings):
        if IS_REAL:
            return {
                name: os.environ[name] for name in ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES") if name in os.environ
            }
        return environment_for(libraries, log, **{"free_bytes": 1 << 30} | settings)

    (log := tmp_path / "launches").touch()
    variables.launches = lambda: set(log.read_text().splitlines())
    yield variables
    assert not [line for line in variables.launches() if line.startswith("problem")]


@pytest.fixture
def run(kit, driver_for, tmp_path):
    def on_the_gpu(program, *arguments, driver=(), **settings):
        variables = driver_for(**dict(driver))
        variables["LD_LIBRARY_PATH"] = f"{kit.root}/lib64:{variables.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        command = [sys.executable, PROGRAMS / program] if program.endswith(".py") else [kit.program(program)]
        return kit.run(*command, *arguments, cwd=tmp_path, ACLNN_GPU="1", **variables, **settings)

    return on_the_gpu


@pytest.mark.parametrize(
    ("program", "scenario", "computes"),
    [
        ("runtime.c", "copies", False),
        ("runtime.c", "virtual_memory", False),
        ("operators.cpp", "masked_select", True),
        ("graphs.c", "right_programs", True),
        ("collectives.c", "one_thread", True),
        ("on_a_gpu.c", "all_is_well", True),
    ],
)
def test_c_programs(run, driver_for, program, scenario, computes):
    done = run(program, scenario, ACLNN_SANITIZE="0")
    assert (done.stdout, done.stderr) == ("passed\n", "")
    assert IS_REAL or not computes or driver_for.launches()


def test_freed_memory_goes_back_to_the_gpu(sim, run):
    done = run("on_a_gpu.c", "freed_memory_goes_back", driver={"free_bytes": 64 << 20})
    assert done.stdout == "passed\n", done.stderr


def test_operators_that_communicate(run):
    done = run("fused.py", "products", ACLNN_DEVICES="4", HCCL_BUFFSIZE="2")
    assert (done.stdout, done.stderr) == ("products\n", "")


def test_the_host_cannot_touch_it(run):
    done = run("hosting.c", "load_from_the_device")
    assert done.returncode == -signal.SIGSEGV
    assert re.fullmatch(
        "aclnn: the host loaded or stored at .* 8 bytes into the allocation of 16 bytes.*\n", done.stderr
    )


def test_the_sanitizer_reads_the_data_there(run):
    done = run("on_a_gpu.c", "mistakes_in_the_data", ACLNN_SANITIZE="1")
    address, ending = done.stdout.split()
    assert ending == "passed" and re.search("uninitialized-read in aclnnEmbedding.* row 1", done.stderr)
    assert re.search(rf"out-of-bounds in aclnnEmbedding.*indices\[0\] is 2.*{address}", done.stderr), done.stderr


def execute(*command, **variables):
    return python("-m", "aclnn", "exec", "--gpu", "--soc", "910b", "--", *command, OMP_NUM_THREADS=1, **variables)


@pytest.mark.skipif(not HAS_TORCH_NPU, reason="it needs torch_npu and PyTorch's CPU build")
def test_torch_npu(driver_for):
    names = ["sorted_products"] + ["training", "mixed_precision", "streams", "workers", "graph_replays"] * IS_REAL
    done = execute(sys.executable, TESTS / "pytorch/scripts.py", *names, **driver_for())
    assert (done.returncode, done.stdout.split()) == (0, names), done.stderr
    assert "on a GPU" in done.stderr and "sanitizer" not in done.stderr
    assert IS_REAL or driver_for.launches() >= {"sort", "cublas"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"failing": {"cuInit": 100}}, "the NVIDIA driver finds no GPU"), ({"has_mappings": False}, "cannot reserve")],
)
def test_an_unfit_driver_is_one_error_before_the_command_starts(sim, driver_for, settings, words):
    done = execute("echo", "started", **driver_for(**settings))
    assert done.returncode and not done.stdout and re.fullmatch(f".*--gpu: .*{words}.*\n", done.stderr)


def test_so_is_a_missing_one():
    done = execute("echo", "started", CUDA_VISIBLE_DEVICES="")
    assert done.returncode and not done.stdout and re.fullmatch(".*--gpu: .*NVIDIA driver.*\n", done.stderr)
