"""Calls that CANN's own host code has answered: its status, or else its kernels, their cores and the workspace."""

import pytest

from aclnn.ops.evidence import all_evidence
from tools.verdicts.samples import SAMPLES, departures, kept_samples


@pytest.mark.parametrize("name", kept_samples())
def test_we_answer_as_the_host_code_did(name):
    assert not list(departures(name, kept_samples()[name]))


def test_each_compared_operator_has_a_sample():
    assert set(kept_samples()) == set(all_evidence())


def test_a_wrong_answer_is_noticed():
    call = "A2 f32[2,3] f16 f16[2,3]"
    assert not list(departures("Cast", [f"{call} => ws 0 Cast"]))
    wrong = [f"{call} => {answer}" for answer in ("161002", "ws 512 Cast", "ws 0 Cast:cpu", "ws 0", "ws 0 Add ...")]
    assert len(list(departures("Cast", wrong))) == len(wrong)


def test_the_samples_stay_small():
    assert sum(file.stat().st_size for file in SAMPLES.iterdir()) < 2_000_000
