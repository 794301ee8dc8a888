import os
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from harness import output_of, refused

import aclnn
from aclnn.device import observer
from aclnn.device.commands import HostFunction, Run


@contextmanager
def held(stream):
    """Keeps the stream busy, which no public call can do without relying on time."""
    gate = threading.Event()
    stream.submit(HostFunction(gate.wait))
    try:
        yield
    finally:
        gate.set()


def copy(x, out):
    return aclnn.plan("Cast", x, out.dtype, out)


def bad_lookup(index, count=1):
    return aclnn.plan("Embedding", np.ones((2, 1), "f4"), np.full(count, index), np.ones((count, 1), "f4"))


def test_runs_in_order_whatever_the_sizes():
    stream, rows = aclnn.Stream(), np.zeros((20, 300_000), "f4")
    rows[0] = 1
    for row in range(1, len(rows)):
        copy(rows[row - 1], rows[row]).run(stream=stream)
        copy(np.float32([row + 1]), rows[row, row : row + 1]).run(stream=stream)
    stream.synchronize()
    assert rows[-1, :20].tolist() == list(range(1, 21)) and (rows[:, 20:] == 1).all()


def test_run_returns_first_and_other_streams_go_on():
    stream, other, out = aclnn.Stream(), aclnn.Stream(), np.zeros((2, 4), "i4")
    with held(stream):
        copy(np.ones(4, "f4"), out[0]).run(stream=stream)  # only the stream keeps the executor and its input alive
        copy(np.ones(4, "f4"), out[1]).run(stream=other)
        other.synchronize()
        assert out[:, 0].tolist() == [0, 1] and not stream.query()
    stream.synchronize()
    assert out.all() and stream.query()


@pytest.mark.parametrize("count", [1, 300_000])
def test_the_next_synchronize_reports_the_first_fault_once(count):
    stream, out = aclnn.Stream(), np.zeros(1, "i4")
    copy(np.float32([1]), out).run(stream=stream)
    bad_lookup(7, count).run(stream=stream)
    bad_lookup(8, count).run(stream=stream)
    aclnn.Stream().synchronize()
    with refused(507035, r"aclnnEmbedding.* is 7.*launch 2"):
        stream.synchronize()
    copy(np.float32([2]), out).run(stream=stream)
    stream.synchronize()
    assert out[0] == 2


def test_an_observer_reads_each_command_and_wait_in_order():
    seen = []

    class Listener(observer.Observer):
        def submitting(self, stream, command):
            seen.append((type(command), command.launch.plan.name, command.launch.addresses[-1]))
            return running()

        def performing(self, command):
            seen.append("at once")

        def waiting(self, stream):
            return lambda: seen.append("waited")

    @contextmanager
    def running():
        seen.append(int(out[0]))
        yield
        seen.append(int(out[0]))

    stream, out, listener = aclnn.Stream(), np.zeros(1, "i4"), Listener()
    executor = copy(np.float32([5]), out)
    observer.observers.append(listener)
    try:
        executor.run(stream=stream)
        stream.synchronize()
        executor.run()
    finally:
        observer.observers.remove(listener)
    assert seen == [(Run, "aclnnCast", out.ctypes.data), 0, 5, "waited", "at once"]


def test_queued_work_finishes_before_the_process_exits(tmp_path):
    code = f"""
        out = np.memmap({str(tmp_path / "out")!r}, "i1", "w+", shape=1_000_000)
        aclnn.plan("Cast", np.ones(out.size, "f4"), "INT8", out).run(stream=aclnn.Stream())
    """
    output_of(code)
    assert (tmp_path / "out").read_bytes() == b"\1" * 1_000_000


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_streams_and_threads_work_on_both_sides_of_a_fork():
    code = """
        import os, signal
        aclnn.set_num_threads(3)
        stream = aclnn.Stream()
        def works(dtype):
            out = np.zeros(1_000_000, dtype)
            aclnn.plan("Cast", np.ones(out.size, "f4"), dtype, out).run(stream=stream)
            stream.synchronize()
            return out.all()
        before = works("int8")
        if not (child := os.fork()):
            signal.alarm(120)
            os._exit(0 if works("int8") and works("int16") else 1)
        print(before, os.waitpid(child, 0)[1], works("int8"))
    """
    assert output_of(code, PYTHONWARNINGS="ignore::DeprecationWarning") == "True 0 True"
