import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import pytest

from aclnn.ops.kinds import ParamKind

DEFAULT, A2, A310P = "Ascend950PR_9579:0", "Ascend910B3:0", "Ascend310P3:161002"


@pytest.mark.parametrize(
    "scenario",
    [
        "is_no_child",
        "ignores_signals_to_the_group",
        "holds_no_pipe",
        "needs_no_open_file",
        "shares_one_core",
        "sleeps_when_idle",
        "a_child_has_a_copy",
        "forks_while_others_call",
        "copies_in_pieces",
        "a_long_list",
        "kept_launches_still_overlap",
        "plans_outlive_the_cache",
    ],
)
def test_scenario(kit, scenario):
    assert kit.output(kit.program("hosting.c"), scenario) == "passed\n"


@pytest.mark.parametrize("scenario", ["remembered_answers_expire", "kept_launches_expire"])
def test_what_is_remembered_expires(kit, scenario):
    assert kit.output(kit.program("hosting.c"), scenario, ACLNN_SANITIZE="0") == "passed\n"


def test_every_call_fails_once_the_device_process_is_dead(kit):
    done = kit.run(kit.program("hosting.c"), "outlives_a_dead_device")
    assert (done.returncode, done.stdout, done.stderr.count("has ended")) == (0, "passed\n", 1)


@pytest.mark.parametrize(
    ("scenario", "setting", "line"),
    [
        ("load_from_the_device", "", r"8 bytes into the allocation of 16 bytes .* from aclrtMalloc at load_from_the"),
        ("load_from_the_device", "0", "8 bytes into the device allocation of 16 bytes"),
        ("store_to_freed_memory", "", "3145728 bytes into .* already freed by aclrtFree"),
        ("load_from_null", "", None),
        ("sent_a_fault", "", None),
    ],
)
def test_the_host_cannot_touch_device_memory(kit, scenario, setting, line):
    done = kit.run(kit.program("hosting.c"), scenario, ACLNN_SANITIZE=setting)
    assert done.returncode == -signal.SIGSEGV
    assert re.fullmatch(f"aclnn: the host loaded or stored at 0x.* {line}.*\n" if line else "", done.stderr)


def test_a_handler_of_the_programs_own_gets_the_fault(kit):
    done = kit.run(kit.program("hosting.c"), "load_with_a_handler")
    assert (done.returncode, done.stderr) == (signal.SIGSEGV, "")


@pytest.mark.parametrize("scenario", ["load_from_the_device", "a_child_has_a_copy"])
def test_the_310b_shares_its_memory_with_the_host(kit, scenario):
    assert kit.output(kit.program("hosting.c"), scenario, ACLNN_SOC="310b") == "passed\n"


def _await_no_device(mark):
    def is_device(process):
        with suppress(OSError):
            return mark in (process / "environ").read_bytes() and b"acl_client" in (process / "cmdline").read_bytes()

    deadline = time.monotonic() + 60
    while left := [process for process in Path("/proc").glob("[0-9]*") if is_device(process)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.02)


@pytest.mark.parametrize(("scenario", "code"), [("exits", 0), ("is_killed", -9), ("a_child_has_a_copy", 0)])
def test_no_process_is_left_behind(kit, tmp_path, scenario, code):
    assert kit.run(kit.program("hosting.c"), scenario, MARK=str(tmp_path)).returncode == code
    _await_no_device(bytes(tmp_path))


def test_no_process_is_left_behind_by_exec(kit, tmp_path):
    settings = {"LD_LIBRARY_PATH": f"{kit.root}/lib64", "MARK": str(tmp_path)}
    command = [kit.program("hosting.c"), "forks_and_execs"]
    with subprocess.Popen(command, env=os.environ | settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == client.stdout.readline() == b"replaced\n"
        _await_no_device(bytes(tmp_path))
        assert client.poll() is None


def test_a_repeated_call_is_traced_and_logged_each_time(kit):
    def printed(**settings):
        return kit.output(kit.program("hosting.c"), "repeats_a_call", **settings)

    assert printed(ACLNN_TRACE="/dev/stdout").count('"op":"Cast"') == 6
    assert printed(ASCEND_LOG_PRINT_TO_STDOUT="1", ASCEND_GLOBAL_LOG_LEVEL="1").count("aclnnCast on") == 6


def _with_extension(kit, code, **settings):
    start = f"""
        import ctypes, threading

        def load():
            extension = ctypes.PyDLL({str(kit.program("extension.c", "-shared", "-fPIC"))!r})  # it keeps the GIL
            extension.chip_here.restype = extension.chip_on_a_thread.restype = ctypes.c_char_p
            return extension

        def chips(extension):
            print(extension.chip_here().decode(), extension.chip_on_a_thread().decode())
    """
    return kit.output(sys.executable, "-c", textwrap.dedent(start) + textwrap.dedent(code), **settings).split()


def test_no_call_needs_the_gil(kit, tmp_path):
    code = "print(load().work_on_a_thread(1000), load().work_on_a_thread(1000))"
    assert _with_extension(kit, code, ACLNN_CACHE_DIR=str(tmp_path)) == ["10", "10"]


@pytest.mark.parametrize("start", ["extension = load(); import aclnn", "import aclnn; extension = load()"])
def test_the_libraries_follow_soc(kit, start):
    code = f"""
        {start}
        chips(extension)
        with aclnn.soc("310p"):
            chips(extension)
            with aclnn.soc("A2"):
                chips(extension)
            chips(extension)
        chips(extension)
    """
    assert _with_extension(kit, code) == [chip for chip in (DEFAULT, A310P, A2, A310P, DEFAULT) for _ in range(2)]


def test_each_python_thread_has_its_own_soc(kit):
    code = """
        import aclnn
        turn = threading.Barrier(2)

        def other():
            print(name().decode())
            with aclnn.soc("A2"):
                turn.wait(), turn.wait()

        with aclnn.soc("310p"):
            extension, name = load(), ctypes.CDLL("libacl_rt.so").aclrtGetSocName
            name.restype = ctypes.c_char_p
            chips(extension)
            threading.Thread(target=other).start()
            turn.wait(), chips(extension), print(name().decode()), turn.wait()
    """
    assert _with_extension(kit, code) == [A310P, A310P, "Ascend950PR_9579", A310P, A2, "Ascend310P3"]


EVERY_KIND = '''
from aclnn.ops.declaration import operator

@operator(
    "EveryKind(Tensor self, Tensor? absent, Scalar scalar, ScalarList scalars, IntArray ints, FloatArray floats, "
    "BoolArray bools, mut char* text, DataType dtype, bool truth, int8_t i8, int i, int32_t i32, int64_t i64, "
    "uint8_t u8, uint32_t u32, uint64_t u64, float single, double real, out TensorList outs, out Tensor? spare)",
    "math/every_kind",
)
def every_kind(call, x, *others):
    """Copies."""
    *_, outs, spare = others
    for out in (*outs, spare) if spare else outs:
        call.write(out, call.read(x))
'''


def test_every_kind_of_parameter_arrives(kit, tmp_path, install_copy):
    assert all(f"{kind.spelling} " in EVERY_KIND for kind in ParamKind)
    (install_copy(tmp_path / "env") / "ops/every_kind.py").write_text(EVERY_KIND)
    root, program, trace = tmp_path / "kit", tmp_path / "program", tmp_path / "trace"
    build = "import sys, aclnn.toolkit.build as build; build.build_toolkit(sys.argv[1])"
    subprocess.run([tmp_path / "env/bin/python", "-c", build, root], check=True)
    flags = [f"-I{root}/include", f"-L{root}/lib64", "-lopapi", "-lnnopbase", "-lascendcl"]
    subprocess.run(["gcc", Path(__file__).parent / "programs/every_kind.c", "-o", program, *flags])
    for settings in {}, {"ACLNN_TRACE": str(trace)}:
        assert kit.output(program, LD_LIBRARY_PATH=f"{root}/lib64", **settings) == "passed\n"

    *_, without, given = (json.loads(line)["args"] for line in trace.read_text().splitlines())
    tensor, three = given["self"], {"dtype": "INT16", "value": -3}
    assert (tensor["dtype"], tensor["shape"], without) == ("FLOAT", [4], given | {"spare": None})
    assert list(given.values()) == [
        *(tensor, None, three, [three, {"dtype": "DOUBLE", "value": 0.5}], [-(2**63), 2], [1.5, 2.5, 3.5]),
        *([True, False, True], "né", "BF16", True, -128, -1, -(2**31), -(2**63), 255, 2**32 - 1, 2**64 - 1),
        *(0.25, 0.1, [tensor, tensor], tensor),
    ]
