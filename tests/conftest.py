import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("buffers", "harness", "oracle")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "values: checks computed values, and runs again with fewer CPU features")
    os.environ.pop("ACLNN_SOC", None)
    if kept := os.environ.get("ACLNN_TEST_CACHE_DIR"):  # kernels that outlive a run, for quicker ones
        os.environ["ACLNN_CACHE_DIR"] = kept
    elif not hasattr(config, "workerinput"):  # xdist's workers inherit the folder, and share its kernels
        folder = os.environ["ACLNN_CACHE_DIR"] = tempfile.mkdtemp(prefix="aclnn-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture
def set_threads():
    """`aclnn.set_num_threads`, undone after the test."""
    import aclnn

    before = aclnn.get_num_threads()
    yield aclnn.set_num_threads
    aclnn.set_num_threads(before)
