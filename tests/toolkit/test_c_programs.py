import shutil
import signal
import sys
import textwrap

import pytest

SCENARIOS = {
    "runtime.c": "init_and_finalize configuration devices_and_contexts allocation virtual_memory copies "
    "streams_are_asynchronous events faults messages converters faults_keep_their_place "
    "an_event_is_reset_in_stream_order a_host_function_cannot_wait_for_itself devices_are_chosen_after_the_first_call",
    "operators.cpp": "every_operator masked_select descriptors repeatable bad_calls stray_tensors "
    "weights_are_converted_at_once",
    "process.cpp": "eight_threads steady_memory rounding_mode_is_ignored_and_kept exit_with_a_stuck_stream",
}


@pytest.mark.parametrize(("program", "scenario"), [(p, s) for p, names in SCENARIOS.items() for s in names.split()])
def test_scenario(kit, tmp_path, program, scenario):
    (tmp_path / "broken.json").write_text("{")
    (tmp_path / "settings.json").write_text('{"defaultDevice": {"default_device": "1"}, "err_msg_mode": "1"}')
    assert kit.output(kit.program(program), scenario, cwd=tmp_path, ACLNN_SANITIZE="0") == "passed\n"


@pytest.mark.parametrize(
    ("scenario", "line"),
    [
        ("queue_much_work", "drained"),
        ("exit_from_a_thread", "drained"),
        ("exit_while_another_compiles", "exited"),
        ("main_ends_in_pthread_exit", "drained"),
        ("static_destructor", "late 7"),
        ("first_call_in_a_static_destructor", "late 7"),
        ("first_launch_in_a_static_destructor", "late 7"),
        ("forked_child", "passed"),
    ],
)
def test_exit_and_fork_with_kernels_still_to_compile(kit, tmp_path, scenario, line):
    assert line in kit.output(kit.program("process.cpp"), scenario, ACLNN_CACHE_DIR=str(tmp_path)).splitlines()


@pytest.mark.parametrize(("scenario", "code"), [("interrupt", -signal.SIGINT), ("interrupt_with_a_handler", 42)])
def test_ctrl_c_belongs_to_the_client(kit, scenario, code):
    done = kit.run(kit.program("process.cpp"), scenario)
    assert (done.returncode, done.stdout, done.stderr) == (code, "", "")


@pytest.mark.parametrize("settings", [{}, {"LANG": "C.UTF-8", "PYTHONHOME": "/nowhere", "PYTHONFAULTHANDLER": "1"}])
def test_locale_environment_and_signal_handlers_are_left_alone(kit, settings):
    assert kit.output(kit.program("process.cpp"), "settings_are_kept", **settings) == "passed\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "2 Ascend950PR_9579 128"),
        ({"ACLNN_SOC": "910b", "ACLNN_DEVICES": "8"}, "8 Ascend910B3 64"),
        ({"ACLNN_SOC": "310p", "ACLNN_DEVICES": "8", "ASCEND_RT_VISIBLE_DEVICES": "1,3,5,8,7"}, "3 Ascend310P3 22"),
        ({"ASCEND_RT_VISIBLE_DEVICES": "0, 1"}, "1 Ascend950PR_9579 128"),
        ({"ASCEND_RT_VISIBLE_DEVICES": "1,0"}, "ASCEND_RT_VISIBLE_DEVICES is '1,0', but"),
        ({"ACLNN_SOC": "H100"}, "ACLNN_SOC: unknown chip 'H100'"),
        ({"ACLNN_DEVICES": "many"}, "ACLNN_DEVICES is 'many'"),
    ],
)
def test_devices_come_from_the_environment(kit, settings, expected):
    done = kit.run(kit.program("runtime.c"), "describe", **settings)
    assert expected in (done.stderr if expected.startswith("A") else done.stdout)


@pytest.mark.parametrize(
    ("settings", "levels"),
    [
        ({}, []),
        ({"ASCEND_SLOG_PRINT_TO_STDOUT": "1", "ASCEND_GLOBAL_LOG_LEVEL": "nonsense"}, ["[ERROR]"]),
        ({"ASCEND_LOG_PRINT_TO_STDOUT": "1", "ASCEND_GLOBAL_LOG_LEVEL": "0"}, ["[INFO]", "[DEBUG]", "[ERROR]"]),
        ({"ASCEND_LOG_PRINT_TO_STDOUT": "1", "ASCEND_GLOBAL_LOG_LEVEL": "4"}, []),
        ({"ASCEND_LOG_PRINT_TO_STDOUT": "0", "ASCEND_SLOG_PRINT_TO_STDOUT": "1"}, []),
    ],
)
def test_log_on_stdout(kit, settings, levels):
    lines = kit.output(kit.program("runtime.c"), "write_log", **settings).splitlines()
    assert [line.split()[0] for line in lines] == ["before", *levels, "passed"]


def test_log_in_a_folder(kit, tmp_path):
    kit.output(kit.program("runtime.c"), "write_log", ASCEND_PROCESS_LOG_PATH=str(tmp_path / "logs"))
    (log,) = (tmp_path / "logs").iterdir()
    assert "aclrtFree: devPtr is null" in log.read_text()


def test_a_client_with_address_sanitizer_is_blamed_for_nothing(kit):
    program = kit.program("process.cpp", "-fsanitize=address")
    assert kit.output(program, "settings_are_kept") == kit.output(program, "eight_threads") == "passed\n"


@pytest.mark.parametrize("scenario", ["eight_threads", "queue_much_work"])
def test_a_client_with_thread_sanitizer_is_blamed_for_nothing(kit, scenario):
    program = kit.program("process.cpp", "-fsanitize=thread")
    # GCC's runtime for it cannot start under the wider address randomisation of newer kernels.
    assert "passed" in kit.output(shutil.which("setarch"), "-R", program, scenario)


def test_dlopen_reaches_one_state_through_every_library(kit):
    assert kit.output(kit.program("plugin.c")) == "41\n"


def _python(kit, code):
    start = """
        import ctypes, os, signal, sys, threading
        from ctypes import byref, c_int64, c_size_t, c_void_p
        rt, ops = ctypes.CDLL("libascendcl.so"), ctypes.CDLL("libopapi.so")
        assert rt.aclrtSetDevice(0) == 0
    """
    return kit.output(sys.executable, "-c", textwrap.dedent(start) + textwrap.dedent(code)).splitlines()


def test_ctypes_needs_nothing_imported(kit):
    code = """
        memory, executor, size, two = c_void_p(), c_void_p(), c_size_t(), byref(c_int64(2))
        assert rt.aclrtMallocHost(byref(memory), c_size_t(16)) == 0
        values = (ctypes.c_int32 * 4).from_address(memory.value)
        values[:] = 6, 7, 0, 0
        ops.aclCreateTensor.restype = c_void_p
        x = ops.aclCreateTensor(two, c_size_t(1), 3, None, c_int64(0), 2, two, c_size_t(1), memory)
        out = ops.aclCreateTensor(None, c_size_t(0), 3, None, c_int64(3), 2, two, c_size_t(1), memory)
        assert ops.aclnnProdGetWorkspaceSize(c_void_p(x), 3, c_void_p(out), byref(size), byref(executor)) == 0
        workspace = c_void_p()
        assert rt.aclrtMalloc(byref(workspace), c_size_t(size.value + 1), 0) == 0
        assert ops.aclnnProd(workspace, size, executor, None) == rt.aclrtSynchronizeDevice() == 0
        thread = threading.Thread(target=lambda: print(rt.aclrtSynchronizeDevice()))
        thread.start(), thread.join()
        print(values[3], {"aclnn", "numpy"} & set(sys.modules))
    """
    assert _python(kit, code) == ["107002", "42 set()"]


def test_ctrl_c_reaches_a_python_that_waits_in_the_library(kit):
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gate = threading.Event()
        wait = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: gate.wait())
        assert rt.aclrtLaunchHostFunc(None, wait, None) == 0
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            rt.aclrtSynchronizeStream(None)
            threading.Event().wait(60)
        except KeyboardInterrupt:
            gate.set()
            print("interrupted", rt.aclrtSynchronizeStream(None))
    """
    assert _python(kit, code) == ["interrupted 0"]


def test_a_host_function_in_python_runs_before_the_interpreter_ends(kit):
    code = """
        late = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: (threading.Event().wait(0.2), print("called"))[1])
        assert rt.aclrtLaunchHostFunc(None, late, None) == 0
    """
    assert _python(kit, code) == ["called"]


def test_a_finaliser_can_call_whenever_the_collector_runs(kit):
    code = """
        import aclnn, gc
        statuses, device = set(), ctypes.c_int()

        class Cycle:
            def __del__(self):
                statuses.add(rt.aclrtGetDevice(byref(device)))

        def call(_):  # Python makes a frame's object only when the library asks for it
            garbage = Cycle()
            garbage.itself = garbage
            del garbage
            return rt.aclrtSetDevice(0)

        for threshold in range(1, 9):
            gc.set_threshold(threshold, 1, 1)
            statuses.update(list(map(call, range(50))))
        print(statuses)
    """
    assert _python(kit, code) == ["{0}"]


def test_the_half_converters_agree_with_numpy(kit):
    code = """
        import numpy as np
        widen, narrow = rt.aclFloat16ToFloat, rt.aclFloatToFloat16
        widen.restype, narrow.restype, narrow.argtypes = ctypes.c_float, ctypes.c_uint16, [ctypes.c_float]
        codes = np.r_[0:0x7C00, 0x8000:0xFC00].astype(np.uint16)
        values = codes.view(np.float16).astype(np.float32)
        print(np.array([widen(int(code)) for code in codes], np.float32).tobytes() == values.tobytes())
        ties = (values[: 0x7C00 - 1] + values[1:0x7C00]) / 2
        probes = np.r_[-ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.float32([0, -0.0, 1e-40])]
        print([narrow(probe) for probe in probes.tolist()] == probes.astype(np.float16).view(np.uint16).tolist())
    """
    assert _python(kit, code) == ["True", "True"]
