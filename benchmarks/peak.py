"""The most FLOAT multiply-adds that the cores can do: independent ones, on registers alone."""

import ctypes
import time
from functools import cache

import aclnn
from aclnn.backends.builder import Module, Variable, floating
from aclnn.backends.cpu import jit
from aclnn.backends.cpu.pool import run_tasks
from aclnn.backends.cpu.schedule import Frame
from aclnn.backends.cpu.target import host_target

_CHAINS, _TURNS = 12, 2_000_000


@cache
def _kernel() -> int:
    target = host_target()
    module = Module(f'"min-legal-vector-width"="{target.register_bits}"')
    frame, vector = Frame(module, target, "peak"), floating(32, target.register_bits // 32)
    factor, *starts = (frame.scratch.at(64 * number).load(vector) for number in range(1 + _CHAINS))
    sums = [Variable(start) for start in starts]
    with frame.code.count(0, _TURNS):
        for each in sums:
            each.set(target.multiply_add(factor, factor, each.get()))
    for number, each in enumerate(sums):
        frame.scratch.at(64 * number).store(each.get())
    frame.finish()
    return jit.load(str(module), ["peak"])["peak"]


def multiply_adds_a_second() -> float:
    kernel, threads = _kernel(), aclnn.get_num_threads()
    start = time.perf_counter()
    run_tasks(kernel, b"", b"", ctypes.create_string_buffer(64 * (1 + _CHAINS)), threads)
    return threads * _CHAINS * _TURNS * (host_target().register_bits // 32) / (time.perf_counter() - start)
