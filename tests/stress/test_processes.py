"""Processes that share a cache, are killed, or run out of disk."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import output_of, python
from safetensors.numpy import save_file

CAST = "print(aclnn.cast(np.float32([1.5, -2]), 'int8'))"
COMMANDS = {
    "run": ["run", "Cast", "x.safetensors:x", "float16", "-o", "out.npy"],
    "run, raw": ["run", "Cast", "x.safetensors:x", "float16", "-o", "out.bin"],
    "run, safetensors": ["run", "Cast", "x.safetensors:x", "float16", "-o", "out.safetensors"],
    "cast": ["cast", "x.safetensors", "--to", "float16", "-o", "out.safetensors"],
}


def disk_full_at(size):
    return f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))\n"


def test_processes_fill_one_cold_cache(tmp_path):
    command = [sys.executable, Path(__file__).with_name("hard_use.py"), "everything", "0", "1"]
    environment = os.environ | {"ACLNN_CACHE_DIR": str(tmp_path)}
    racers = [subprocess.Popen(command, env=environment) for _ in range(3)]
    assert [racer.wait(600) for racer in racers] == [0] * 3
    filled = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    assert {path.suffix for path in filled} == {".kernel"}
    subprocess.run(command, env=environment, check=True, timeout=600)
    assert {path: path.stat().st_ino for path in tmp_path.iterdir()} == filled  # none had to be replaced


def test_what_a_killed_writer_leaves_is_removed_once_it_is_old(tmp_path):
    killed = f"import aclnn, os, numpy as np; os.replace = lambda *_: os.kill(os.getpid(), 9); {CAST}"
    for _ in range(2):
        assert python("-B", "-c", killed, ACLNN_CACHE_DIR=tmp_path).returncode == -signal.SIGKILL
    old, recent = tmp_path.iterdir()
    (foreign := tmp_path / "notes.tmp").touch()
    for path in (old, foreign):
        os.utime(path, (0, 0))
    assert output_of(CAST, ACLNN_CACHE_DIR=tmp_path) == "[ 1 -2]"
    assert set(tmp_path.glob("*.tmp")) == {recent, foreign}


def test_a_full_disk_costs_the_cache_and_the_trace_but_no_result(tmp_path):
    cache, trace = tmp_path / "cache", tmp_path / "trace"
    code = f"import aclnn, numpy as np\n{disk_full_at(600)}" + f"{CAST}\n" * 9
    done = python("-B", "-c", code, ACLNN_CACHE_DIR=cache, ACLNN_TRACE=trace)
    assert (done.returncode, done.stdout) == (0, "[ 1 -2]\n" * 9)
    assert done.stderr.count("\n") == 1 and "recording has stopped" in done.stderr
    assert not list(cache.iterdir())
    assert json.loads(trace.read_text().splitlines()[0])["status"] == 0


@pytest.mark.parametrize(
    ("command", "mishap", "status"),
    [
        *(pytest.param(name, disk_full_at(50_000), 2, id=f"{name}: full disk") for name in COMMANDS),
        pytest.param("cast", "os.fsync = lambda _: signal.raise_signal(signal.SIGINT)\n", 130, id="cast: Ctrl-C"),
    ],
)
def test_a_command_that_cannot_finish_keeps_the_old_output(tmp_path, monkeypatch, command, mishap, status):
    monkeypatch.chdir(tmp_path)
    save_file({"x": np.ones(100_000, "f4")}, "x.safetensors")
    (output := tmp_path / COMMANDS[command][-1]).write_text("old")
    code = "import os, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    done = python("-B", "-c", f"{code}{mishap}from aclnn.cli.main import main; main()", *COMMANDS[command])
    assert done.returncode == status and len(done.stderr.splitlines()) <= 1, done.stderr
    assert status == 130 or f"{output.name}: cannot write it" in done.stderr
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 2
