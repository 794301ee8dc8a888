import re

import pytest


@pytest.mark.parametrize("level", ["", "1"])
def test_two_processes_share_an_event_and_memory(kit, level):
    done = kit.run(kit.program("sharing.c"), "exporter", ACLNN_SANITIZE=level)
    assert done.stdout == "passed\n", done.stderr
    assert set(re.findall(r"sanitizer: (\S+) in", done.stderr)) <= {"leak"}, done.stderr


@pytest.mark.parametrize("scenario", ["no_write_is_lost", "refusals"])
def test_in_one_process(kit, scenario):
    assert kit.output(kit.program("sharing.c"), scenario, ACLNN_SANITIZE="0") == "passed\n"
