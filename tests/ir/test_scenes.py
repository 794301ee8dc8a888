"""Several stores, compactions and packed targets, on the CPU."""

import pytest
from ir.scenes import NIBBLES, SCENES, check_nibbles

from aclnn.backends.cpu import compact_loops, map_loops, tile_loops


@pytest.mark.parametrize("name", SCENES)
def test_a_small_one(name):
    SCENES[name](5, 37).check()


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("name", [name for name in SCENES if "later" not in name and "cannot" not in name])
def test_one_with_tasks_and_code_of_its_own(name, streams, monkeypatch):
    for module in (compact_loops, map_loops, tile_loops) if streams else ():
        monkeypatch.setattr(module, "STREAM_FROM_BYTES", 0)
    SCENES[name](259, 301).check()


@pytest.mark.parametrize("name", NIBBLES)
def test_a_packed_target(name):
    check_nibbles(name)
