"""The runtime functions against the checks in CANN's sources, for each family of chips."""

from itertools import product

import pytest

CHIPS = ["310b", "310p", "910a", "A2", "950"]  # A3's runtime is A2's
BY_CHIP = """event_flags event_uses stream_flags failure_modes scarce_things allocations physical_memory copy_directions
    peers_and_run_mode overflow_modes weight_size blocked_shapes""".split()  # noqa: SIM905
FROM_A2 = ["host_registration", "uuids_and_timestamps"]
ON_ANY_CHIP = [
    "waits",
    "reset_frees",
    "scales_are_packed_on_the_host",
    "a_launch_on_the_default_stream_has_run_when_it_returns",
]
INFINITY, LARGEST = "7c00", "7bff"


@pytest.mark.parametrize(
    ("scenario", "chip"),
    [*product(BY_CHIP, CHIPS), *product(FROM_A2, ["310p", "A2"]), *product(ON_ANY_CHIP, ["A2"])],
)
def test_scenario(kit, scenario, chip):
    assert kit.output(kit.program("arguments.c"), scenario, ACLNN_SOC=chip, ACLNN_SANITIZE="0") == "passed\n"


@pytest.mark.parametrize(
    ("chip", "sums"),
    [
        ("A2", [INFINITY, INFINITY, LARGEST, INFINITY, LARGEST, INFINITY]),
        ("310p", [LARGEST] * 6),
        ("950", [INFINITY] * 6),
    ],
)
def test_a_stream_keeps_the_overflow_mode_that_its_device_had_when_it_was_made(kit, chip, sums):
    assert kit.output(kit.program("arguments.c"), "saturation", ACLNN_SOC=chip).split() == [*sums, "passed"]
