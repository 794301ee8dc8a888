"""`aclnn exec`, with programs that need no PyTorch."""

import json
import signal
import subprocess
import sys

import pytest
from harness import python

from aclnn.toolkit import build, cached
from aclnn.toolkit.environment import ToolkitError

EXEC = "-m", "aclnn", "exec"
ASK_THE_LIBRARY = """
import ctypes, json, os, sys
acl, count = ctypes.CDLL("libascendcl.so"), ctypes.c_uint32()
acl.aclrtGetSocName.restype = ctypes.c_char_p
acl.aclrtGetDeviceCount(ctypes.byref(count))
print(json.dumps([acl.aclrtGetSocName().decode(), count.value, os.environ["ACLNN_TRACE"], sys.argv[1:]]))
sys.exit(7)
"""


def test_the_program_gets_its_chip_its_words_and_its_exit_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["--soc", "a b", "$HOME"]
    options = "--soc", "310p", "--devices", "5", "--trace", "t.jsonl"
    done = python(*EXEC, *options, "--", sys.executable, "-c", ASK_THE_LIBRARY, *words)
    assert (done.returncode, done.stderr) == (7, "aclnn: playing Ascend310P3\n")
    assert json.loads(done.stdout) == ["Ascend310P3", 5, str(tmp_path / "t.jsonl"), words]


def test_the_environment_is_that_of_set_env():
    undo = "LD_LIBRARY_PATH=/mine; unset PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH ASCEND_OPP_PATH"
    script = f'env | sort >&2; {undo}; . "$ASCEND_HOME_PATH/set_env.sh"; env | sort'
    emptied = dict.fromkeys(("PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "PYTHONPATH"), "")
    done = python(*EXEC, "sh", "-c", script, LD_LIBRARY_PATH="/mine", **emptied)
    assert done.stderr.splitlines()[1:] == done.stdout.splitlines() and "/lib64:/mine\n" in done.stdout


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ])  # Python ignores the last two
def test_a_signal_reaches_the_program(sent):
    command = [sys.executable, *EXEC, "sh", "-c", "ulimit -c 0; echo; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        program.send_signal(sent)
    assert program.returncode == -sent


def test_beside_a_cuda_build_of_pytorch_it_says_what_to_install(tmp_path):
    for name in "torch/__init__.py", "torch/lib/libtorch_cuda.so", "torch_npu/__init__.py":
        (tmp_path / name).parent.mkdir(exist_ok=True), (tmp_path / name).touch()
    done = python(*EXEC, "true", PYTHONPATH=tmp_path)
    assert done.returncode == 0 and "this CUDA build" in done.stderr and "download.pytorch.org/whl/cpu" in done.stderr


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("no-such-program", 127, "cannot run no-such-program"),
        ("--soc Ascend910B true", 2, "ambiguous"),
        ("--sanitize all true", 2, "must be one of 0, 1, strict"),
    ],
)
def test_mistakes(words, code, message):
    done = python(*EXEC, *words.split())
    assert done.returncode == code and message in done.stderr and "Traceback" not in done.stderr


def test_the_toolkit_is_built_again_only_when_the_package_changes(tmp_path, monkeypatch):
    built, source = [], tmp_path / "package" / "a.py"

    def fake_build(root):
        built.append(root.mkdir(exist_ok=True) or (root / "set_env.sh").touch())

    source.parent.mkdir(), source.touch()
    monkeypatch.setenv("ACLNN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(build, "build_toolkit", fake_build)
    monkeypatch.setattr(cached, "_PACKAGE", source.parent)
    root = cached.cached_toolkit()
    assert cached.cached_toolkit() == root and len(built) == 1
    source.write_text("# changed")
    assert cached.cached_toolkit() == root and len(built) == 2
    root.parent.chmod(0o777)
    with pytest.raises(ToolkitError, match="another user could have written"):
        cached.cached_toolkit()
