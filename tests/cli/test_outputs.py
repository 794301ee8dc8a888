"""No writer loses data: on a full disk, on a failing one, or through links."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from disks import disk_full_at
from safetensors.numpy import load_file, save_file

from aclnn.cli import files

X = np.arange(6, dtype=np.float32).reshape(2, 3)
WRITERS = [
    "run Neg x.npy -o x.npy --force",
    "run Neg x.npy -o a.bin",
    "run Neg x.npy -o a.safetensors",
    "run MaxDim x.npy 0 false -o a.bin -o new.bin",  # the second is the longer
    "run MaxDim x.npy 0 false -o new.npy -o a.bin",  # the first is
    "cast x.safetensors --to half -o x.safetensors --force",
]


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def fill_folder(x):
    for name in os.listdir():
        os.unlink(name)
    np.save("x.npy", x)
    save_file({"x": x}, "x.safetensors")
    for name in ("a.bin", "a.safetensors"):
        Path(name).write_text("old")
    return contents()


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("columns", [3, 5000], ids=["every distance", "longer than a buffer"])
def test_a_full_disk_changes_nothing(cli, line, columns):
    x = np.ones((2, columns), "f4")
    before = fill_folder(x)
    assert cli(line).code == 0
    after = contents()
    needed = max(len(data) for name, data in after.items() if data != before.get(name))
    fill_folder(x)
    for missing in range(1, needed + 1) if columns == 3 else (1, 2, 511, 4095, 4096, 4097, 8192, 8193, needed):
        with disk_full_at(needed - missing):
            result = cli(line)
        assert result.is_one_line_error("cannot write it") and not result.out, missing
        assert contents() == before, missing
    with disk_full_at(needed):
        result = cli(line)
    assert result.code == 0 and contents() == after


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("step", ["flush", "fsync", "close", "replace"])
def test_a_failure_at_the_end_of_any_output_changes_nothing(cli, monkeypatch, line, step):
    def failing(real):
        def act(*arguments):
            calls.append(arguments)
            if len(calls) == failing_call:
                raise OSError(errno.EIO, "Input/output error")
            return real(*arguments)

        return act

    class Faulty(io.BufferedWriter):
        def __exit__(self, *error):
            (failing(self.close) if step == "close" else self.close)()

        def flush(self):  # closing flushes too, and by then the bytes have been written
            (failing(super().flush) if step == "flush" and not self.raw.tell() else super().flush)()

    def opened(path, mode):
        return Faulty(io.FileIO(path, mode)) if mode == "xb" else open(path, mode)

    before = fill_folder(X)
    monkeypatch.setattr(files, "open", opened, raising=False)
    if step in ("fsync", "replace"):
        assert cli(line).code == 0  # the kernel cache renames files too
        fill_folder(X)
        monkeypatch.setattr(os, step, failing(getattr(os, step)))
    for failing_call in range(1, line.count(" -o ") + 1):
        calls = []
        assert cli(line).is_one_line_error("cannot write it: Input/output error"), failing_call
        assert contents() == before, failing_call


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    "line",
    [
        "run Cast model.safetensors half -o model.safetensors --force",
        "run Cast x.safetensors half -o model.safetensors",
        "cast model.safetensors --to half -o model.safetensors --force",
        "cast x.safetensors --to half -o model.safetensors",
    ],
)
def test_an_output_replaces_a_link_and_leaves_what_it_shares(cli, link, line):
    fill_folder(X)
    save_file({"w": X}, "blob")
    os.chmod("blob", 0o600)
    blob = Path("blob").read_bytes()
    link("blob", "model.safetensors")
    assert cli(line).code == 0
    assert Path("blob").read_bytes() == blob
    assert [tensor.dtype for tensor in load_file("model.safetensors").values()] == [np.float16]
    assert os.lstat("model.safetensors").st_mode == 0o100600


@pytest.mark.parametrize("target", ["absent.npy", "y.npy"], ids=["dangling", "a loop"])
def test_a_link_to_nothing_is_replaced(cli, target):
    os.symlink(target, "y.npy")
    assert cli("run Neg [1] -o y.npy").code == 0
    assert os.listdir() == ["y.npy"] and np.load("y.npy").tolist() == [-1]


@pytest.mark.parametrize("source", ["link.npy", "hard.npy", "here/x.npy"])
def test_an_input_under_another_name_is_still_an_input(cli, source):
    np.save("x.npy", X)
    os.symlink("x.npy", "link.npy"), os.link("x.npy", "hard.npy"), os.symlink(".", "here")
    for words in f"{source} -o x.npy", f"x.npy -o {source}":
        assert cli(f"run Neg {words}").is_one_line_error("--force")
    assert np.load("x.npy").tolist() == X.tolist()


def test_two_outputs_cannot_share_a_name_but_may_share_a_target(cli):
    os.symlink(".", "here"), os.symlink("a.npy", "b.npy")
    assert cli("run MaxDim [3,7] 0 false -o a.npy -o here/a.npy").is_one_line_error("one -o for each")
    assert cli("run MaxDim [3,7] 0 false -o a.npy -o b.npy").code == 0
    assert (np.load("a.npy"), np.load("b.npy")) == (7, 1)


@pytest.mark.parametrize("name", ["y.npy", "y.bin", "y.safetensors"])
def test_a_view_that_was_changed_in_place_is_written_in_order(cli, name):
    X.T.copy().tofile("t.bin")
    assert cli(f"run InplaceMuls t.bin:float[2,3]:strides=1,2 2 -o {name}").code == 0
    read = {"y.npy": np.load, "y.bin": lambda path: np.fromfile(path, "f4")}.get(name)
    assert (read(name) if read else load_file(name)["selfRef"]).ravel().tolist() == [0, 2, 4, 6, 8, 10]


def command(*words, before="", **options):
    code = f"from aclnn.cli.main import main\n{before}\nmain()"
    return subprocess.run(
        [sys.executable, "-B", "-u", "-c", code, *words], stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize("words", ["explain 561000 --json", "explain Cast bf16[2] half --soc 310p --json", "--version"])
def test_a_report_that_does_not_fit_is_a_failure(cli, words):
    limit = len(cli(words).out) - 2
    with open("report", "w") as report:
        full = f"from resource import *; setrlimit(RLIMIT_FSIZE, ({limit}, {limit}))"
        done = command(*words.split(), before=full, stdout=report)
    assert (done.returncode, done.stderr) == (2, "aclnn: stdout: cannot write it: File too large\n")


def test_a_closed_pipe_is_not_a_refusal():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = command("explain", "0", stdout=pipe)
    assert (done.returncode, done.stderr) == (-13, "")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the address space's size from /proc")
@pytest.mark.parametrize(
    "words",
    [
        "run Neg big.npy",
        "run Neg big.bin:float32",
        "run Neg big.safetensors",
        "cast big.safetensors --to half -o small.safetensors",
    ],
)
def test_a_file_that_does_not_fit_in_memory_is_not_called_damaged(cli, words):
    count = 1 << 30
    header = b'{"x":{"dtype":"F32","shape":[%d],"data_offsets":[0,%d]}}' % (count, 4 * count)
    np.lib.format.open_memmap("big.npy", "w+", "f4", (count,))
    for name, start in ("big.bin", b""), ("big.safetensors", len(header).to_bytes(8, "little") + header):
        Path(name).write_bytes(start)
        os.truncate(name, len(start) + 4 * count)  # a hole, which takes no disk
    scarce = """from resource import *
most = int(open("/proc/self/statm").read().split()[0]) * getpagesize() + (1 << 30)
setrlimit(RLIMIT_AS, (most, most))"""
    done = command(*words.split(), before=scarce)
    name = words.split()[2 if words.startswith("run") else 1].partition(":")[0]
    assert (done.returncode, done.stderr) == (2, f"aclnn: {name}: there is not enough memory to read it\n")
