"""Ctrl-C while the command starts."""

import signal
from pathlib import Path

import pytest
from harness import python

SITE = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.{handler})

class Press:
    def find_spec(self, name, *rest):
        if name == {module!r}:
            os.kill(os.getpid(), signal.SIGINT)

sys.meta_path.insert(0, Press())
"""
STARTS = [["-c", "from aclnn_command import main; main()"], ["-m", "aclnn"]]


@pytest.fixture
def pressed_at(tmp_path):
    def run(module, *words, handler="default_int_handler"):
        (tmp_path / "sitecustomize.py").write_text(SITE.format(module=module, handler=handler))
        return python(*words, PYTHONPATH=tmp_path)

    return run


def test_the_script_is_the_one_tested_here():
    assert 'aclnn = "aclnn_command:main"' in (Path(__file__).parents[2] / "pyproject.toml").read_text()


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("module", ["numpy", "typer", "aclnn.cli.verdicts", "aclnn.ops.attention"])
def test_there_is_no_traceback(pressed_at, start, module):
    done = pressed_at(module, *start, "ops")
    assert done.returncode in (130, -signal.SIGINT) and done.stderr == ""


@pytest.mark.parametrize("start", STARTS)
def test_a_background_job_still_ignores_it(pressed_at, start):
    assert pressed_at("numpy", *start, "--version", handler="SIG_IGN").returncode == 0


def test_a_program_that_imports_the_package_keeps_its_handler(pressed_at, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "__init__.py").write_text("import aclnn")
    (tmp_path / "mine" / "__main__.py").write_text("import signal; print(signal.getsignal(signal.SIGINT).__name__)")
    assert pressed_at("", "-m", "mine", "aclnn").stdout == "default_int_handler\n"
