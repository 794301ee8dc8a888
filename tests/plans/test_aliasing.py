"""Which inputs are copied before a launch, among many."""

import numpy as np
import pytest

import aclnn
from aclnn.core import views


def test_a_long_list_that_lies_within_its_output():
    storage = np.arange(4000, dtype=np.float32)
    parts = [storage[start : start + 4] for start in range(3996, -1, -4)]
    expected = np.concatenate(parts)
    aclnn.plan("Cat", parts, 0, storage).run()
    assert storage.tolist() == expected.tolist()


@pytest.mark.parametrize("overlapping", [(), (0,), (17, 999)])
def test_only_neighbours_are_compared(monkeypatch, overlapping):
    compared, overlap = [], views.overlap
    monkeypatch.setattr(views, "overlap", lambda *pair: compared.append(1) or overlap(*pair))
    storage = np.arange(9000, dtype=np.float32)
    out, parts = storage[4000:8000], [storage[start : start + 4] for start in range(0, 4000, 4)]
    for place in overlapping:
        parts[place] = storage[3998:4002] if place else storage[7998:8002]
    expected = np.concatenate(parts)
    aclnn.plan("Cat", parts, 0, out).run()
    assert out.tolist() == expected.tolist() and len(compared) == len(overlapping)
