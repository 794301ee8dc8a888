import json
import re

import pytest


@pytest.mark.parametrize("settings", [{"ACLNN_SOC": "910b"}, {"ACLNN_SANITIZE": "1"}])
def test_replays_give_the_right_values_and_no_finding(kit, tmp_path, settings):
    done = kit.run(kit.program("graphs.c"), "right_programs", cwd=tmp_path, **settings)
    assert done.stdout == "passed\n", done.stderr
    assert set(re.findall(r"sanitizer: (\S+) in", done.stderr)) <= {"leak"}, done.stderr
    tasks = json.loads((tmp_path / "graph.json").read_text())
    launches = [task["tid"] for task in tasks if task["name"].startswith("aclnnAdd")]
    assert launches[0] != launches[1] == launches[2]


def test_what_a_card_forbids_is_refused(kit):
    assert kit.output(kit.program("graphs.c"), "refusals") == "passed\n"


def test_the_sanitizer_finds_mistakes_in_replays(kit):
    done = kit.run(kit.program("graphs.c"), "mistakes")
    assert done.stdout == "passed\n", done.stderr
    assert re.findall(r"sanitizer: (.*?) at ", done.stderr) == [
        "use-after-free in a replay of aclnnAdd",
        "use-after-free in a replay of aclrtMemcpyAsync",
        "stream-race in a replay of aclrtMemcpyAsync",
        "stream-race in a replay of aclnnAdd",
        "missing-sync in aclrtMemset",
        "missing-sync in aclrtMemcpy",
        "stream-race in aclnnAdd",
    ]
