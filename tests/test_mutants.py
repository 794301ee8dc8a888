"""`make mutants` tells a mutant that a test finds from one that it does not."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("cosmic_ray")
ROOT = Path(__file__).parent.parent
SOURCE = """
FOUND, MISSED = True, True


def found(x: int | None):
    return not x


def missed(x):
    return not x
"""
TESTS = """
from aclnn.ops import planted


def test_some():
    planted.missed(0)
    assert planted.FOUND and planted.found(0)
"""


def test_survivors_are_listed_and_the_checkout_is_left_alone(tmp_path):
    for name in ("src", "tools"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("tests", "docs"):
        (tmp_path / name).mkdir()
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (planted := tmp_path / "src/aclnn/ops/planted.py").write_text(SOURCE)
    (tmp_path / "tests/test_planted.py").write_text(TESTS)
    command = [sys.executable, "-m", "tools.mutants", planted, "--tests", "tests"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert [line.rpartition("/")[2] for line in done.stdout.splitlines() if line.endswith("survives")] == [
        "planted.py:2 survives",
        "planted.py:10 survives",
    ], done.stderr
    assert "+FOUND, MISSED = True, False" in done.stdout and "not 11 in annotations" in done.stdout
    assert "Killed 2 of 4" in done.stdout and done.returncode == 1 and planted.read_text() == SOURCE
