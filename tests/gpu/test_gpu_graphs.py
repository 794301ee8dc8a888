"""The GPU's kernels give the interpreter's values for graphs that no operator makes."""

import pytest
from ir.benches import run_on_device
from ir.random_graphs import RandomGraph
from ir.scenes import NIBBLES, SCENES, check_nibbles

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("seed", range(6))
def test_a_random_graph(seed):
    RandomGraph(seed).bench.check(run_on_device, is_thin=lambda product: True)


@pytest.mark.parametrize("name", SCENES)
def test_a_scene(name):
    SCENES[name](33, 37).check(run_on_device)


@pytest.mark.parametrize("name", NIBBLES)
def test_a_packed_target(name):
    check_nibbles(name, run_on_device)
