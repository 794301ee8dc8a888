import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from shares import left_out

pytest.register_assert_rewrite("buffers", "harness", "oracle")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.register_profile("short", settings.get_profile("seeded"), max_examples=20)
settings.load_profile("seeded")

# Idle threads of PyTorch and of NumPy's BLAS would otherwise spin on the cores that other workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

WITH_LONG_TESTS = (
    "test_cpu_features.py",
    "test_docs.py",
    "test_torch_npu.py",
    "test_refusal_sites.py",
    "test_templates.py",
    "test_toolkit_build.py",
)


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, metavar="N", help="run one in N variants of each test not marked `share`")


def pytest_configure(config):
    config.addinivalue_line("markers", "values: checks computed values, and runs again with fewer CPU features")
    config.addinivalue_line("markers", "share(count): only `make test-all` runs all its variants; see shares.py")
    os.environ.pop("ACLNN_SOC", None)
    if kept := os.environ.get("ACLNN_TEST_CACHE_DIR"):  # kernels that outlive a run, for quicker ones
        os.environ["ACLNN_CACHE_DIR"] = kept
    elif not hasattr(config, "workerinput"):  # xdist's workers inherit the folder, and share its kernels
        folder = os.environ["ACLNN_CACHE_DIR"] = tempfile.mkdtemp(prefix="aclnn-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection loads stays to the end, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # before -k, which would change the draw
def pytest_collection_modifyitems(config, items):
    """Leaves out what is for `make test-all`. Long tests go first, so that the workers finish together."""
    unshared = set(left_out(items, config.getoption("--one-in")))
    config.hook.pytest_deselected(items=list(unshared))
    items[:] = [item for item in items if item not in unshared]
    if hasattr(config, "workerinput"):
        ranks = {name: rank for rank, name in enumerate(WITH_LONG_TESTS)}
        items.sort(key=lambda item: ranks.get(item.path.name, len(ranks)))


@pytest.fixture
def set_threads():
    """`aclnn.set_num_threads`, undone after the test."""
    import aclnn

    before = aclnn.get_num_threads()
    yield aclnn.set_num_threads
    aclnn.set_num_threads(before)
