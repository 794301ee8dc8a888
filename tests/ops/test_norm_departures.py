"""Calls of the norms that pass phase 1 on a card, and then do not give what was asked."""

import pytest

from aclnn.ops.registry import find_operator
from aclnn.plans.operands import compose
from tools.verdicts.calls import read_call

GRADIENT = "{0}[3,5] {0}[3,5] [5] f32[3,1] f32[3,1] {0}[5] - [1,0,0] {0}[3,5] - -"
GATHER = "f32[2,3] f32[4,3] f32[4,3] f32[3] f32[3] {} 0.1 f32[4] f32[3] f32[3]"
RMS = "310P f16[2,{0}] f16[{0}] 0.1 f16[2,{0}] f32[2,1]"
FAST = "f32[2,8] [8] - - 0.1 f32[2,8] - -"


@pytest.mark.parametrize(
    ("name", "departing", "sound"),
    [
        ("FastLayerNorm", f"910A {FAST}", f"A2 {FAST}"),
        ("LayerNormBackward", f"310P {GRADIENT.format('bf16')}", f"310P {GRADIENT.format('f16')}"),
        ("BatchNormGatherStatsWithCounts", f"950 {GATHER.format(2.0)}", f"950 {GATHER.format(0.5)}"),
        ("RmsNorm", RMS.format(15), RMS.format(16)),
    ],
)
def test_a_departure_is_noted(name, departing, sound):
    assert compose(*read_call(find_operator(name), departing)).departures
    assert not compose(*read_call(find_operator(name), sound)).departures
