"""Whatever fusion makes of a graph gives the interpreter's values, and touches nothing else."""

import pytest
from ir.random_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(60))
def test_a_random_graph(seed):
    RandomGraph(seed).bench.check(is_thin=lambda product: seed % 2 == 0)
