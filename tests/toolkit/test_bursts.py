import re

import pytest


@pytest.mark.parametrize("scenario", ["overlap_is_noticed", "a_queue_keeps_the_order", "long_sums"])
def test_results(kit, scenario):
    assert kit.output(kit.program("bursts.c"), scenario) == "passed\n"


@pytest.mark.parametrize(
    ("scenario", "finding"),
    [("the_end_is_kept", "out-of-bounds"), ("a_missing_synchronise", "missing-sync"), ("a_race", "stream-race")],
)
def test_findings(kit, scenario, finding):
    done = kit.run(kit.program("bursts.c"), scenario)
    assert done.stdout == "passed\n", done.stderr
    assert re.findall(r"^aclnn: sanitizer: ([a-z-]+) in ", done.stderr, re.MULTILINE) == [finding], done.stderr


def test_a_fork_while_queued_launches_are_compiled(kit, tmp_path):
    scenario = "forks_while_helpers_compile"
    assert kit.output(kit.program("bursts.c"), scenario, ACLNN_CACHE_DIR=str(tmp_path)) == "passed\n"
