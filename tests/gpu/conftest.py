"""These tests run on a simulated GPU, or with ACLNN_TEST_GPU=1 (`make test-gpu`) on a real one."""

import os
import sys

import pytest

IS_REAL = bool(os.environ.get("ACLNN_TEST_GPU"))


@pytest.fixture
def sim():
    if IS_REAL:
        pytest.skip("it needs the simulated driver")
    from simulator import simulator

    from aclnn.backends.cpu.target import host_target
    from aclnn.backends.cuda import driver

    if sys.platform != "linux" or not (host_target().converts_half and host_target().fuses_multiply_add):
        pytest.skip("the simulator needs Linux, and a CPU with a GPU's half conversions and multiply-add")
    made = simulator()
    driver.api()
    if "cuInit" not in made.calls:
        pytest.skip("this process has loaded a real driver; use `make test-gpu`")
    yield made
    made.finish()
    problems, made.problems = made.problems, []
    assert not problems and not made.context_stack


@pytest.fixture
def gpu(request, monkeypatch):
    """Device 0. The simulator gets a small grid, so that threads take several turns."""
    from aclnn.backends.cuda import cublas, driver, frame

    if not IS_REAL:
        request.getfixturevalue("sim")
        monkeypatch.setattr(frame, "MOST_BLOCKS", 3)
        monkeypatch.setattr(cublas, "WORKSPACE_BYTES", 1 << 16)
    return driver.device(0)


@pytest.fixture
def real_gpu():
    if not IS_REAL:
        pytest.skip("it needs a real GPU: make test-gpu")
