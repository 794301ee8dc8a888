"""Findings and traces name the lines of a PyTorch script."""

import json
import re
import sys
from pathlib import Path

import pytest
from harness import HAS_TORCH_NPU, python

pytestmark = pytest.mark.skipif(not HAS_TORCH_NPU, reason="it needs torch_npu and PyTorch's CPU build")
SCRIPT = Path(__file__).parent / "mistakes.py"
SOURCE = SCRIPT.read_text()
KINDS = {
    "missing_wait": "stream-race",
    "early_read": "missing-sync",
    "changed_source": "missing-sync",
    "empty_memory": "uninitialized-read",
    "bad_index": "out-of-bounds",
}


def marked(function):
    """The number of each line of it that has a comment, with each word of that."""
    found = re.search(rf"def {function}\(.*?\n\n\n", SOURCE, re.DOTALL)
    lines = enumerate(found[0].splitlines(), SOURCE.count("\n", 0, found.start()) + 1)
    return [(word, number) for number, line in lines for word in line.partition("  # ")[2].split()]


def run(names, *options, through=(), **environment):
    """Gives the process, and what the sanitizer said of each name."""
    command = "-m", "aclnn", "exec", "--soc", "910b", *options, "--", *through, sys.executable, SCRIPT, *names
    done = python(*command, OMP_NUM_THREADS=1, **environment)
    sections = [section.splitlines() for section in done.stderr.split("== ")[1:]]
    assert [section[0] for section in sections] == names, done.stderr
    return done, {name: [line for line in lines if "sanitizer: " in line] for name, *lines in sections}


def lines_in(text):
    return [int(number) for number in re.findall(r"mistakes\.py:(\d+)", text)]


def assert_traced(trace):
    records = [json.loads(line) for line in trace.read_text().splitlines()]
    found = {(each["op"], *(place["line"] for place in each["site"])): each["count"] for each in records}
    expected = dict.fromkeys(marked("training") + marked("backward"), 3)
    assert len(expected) == 6 and {key: found.get(key) for key in expected} == expected


def test_each_mistake_is_named_by_its_lines_and_nothing_else_is(tmp_path):
    innocent = ["filled_memory", "awaited_copies", "training"]
    done, said = run([*innocent, *KINDS], "--sanitize", "strict", "--trace", tmp_path / "trace")
    assert done.returncode == 66 and [said[name] for name in innocent] == [[], [], []], done.stderr
    for name, kind in KINDS.items():
        (finding,) = said[name]
        assert f"sanitizer: {kind} in " in finding
        assert lines_in(finding) == [number for _, number in reversed(marked(name))], finding
    assert lines_in(done.stdout) == [marked("bad_index")[0][1]]
    assert_traced(tmp_path / "trace")


def test_a_launch_on_the_queue_has_the_line_of_its_first_phase(tmp_path):
    done, said = run(["training", "missing_wait"], "--trace", tmp_path / "trace", TASK_QUEUE_ENABLE=2)
    assert (done.returncode, said["training"]) == (0, []) and "TASK_QUEUE_ENABLE is 1 instead of 2" in done.stderr
    assert lines_in(said["missing_wait"][0]) == [number for _, number in reversed(marked("missing_wait"))]
    assert_traced(tmp_path / "trace")


def test_with_both_phases_on_the_queue_no_line_is_guessed(tmp_path):
    insisting = "env", "TASK_QUEUE_ENABLE=2"
    done, said = run(["training", "missing_wait"], "--trace", tmp_path / "trace", through=insisting)
    finding, advice = said["missing_wait"]
    assert "stream-race" in finding and not lines_in(finding) and "aclnn exec --sanitize 1" in advice
    records = [json.loads(line) for line in (tmp_path / "trace").read_text().splitlines()]
    assert [each.get("site") for each in records if each["op"] in ("Tanh", "TanhBackward")] == [None, None]
    assert done.stderr.count("TASK_QUEUE_ENABLE=2") == 1
