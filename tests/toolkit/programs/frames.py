"""Calls from the frames that client/frames.c has to read. It needs no package, so that any Python can run it."""

import _thread
import ctypes
import threading
from ctypes import byref, c_uint64, c_void_p
from functools import partial

opapi = ctypes.CDLL("libopapi.so")
done = threading.Lock()
done.acquire()


def function_in(path, name="call", first="pass", last="pass"):
    names = {"libc": ctypes.CDLL(None), "done": done}
    exec(compile(f"def {name}(work):\n    {first}\n    work()\n    {last}\n", path, "exec"), names)
    return names[name]


def planner(dim):
    """Its call has no frame of its own. The trace tells it from the others by `dim`."""
    return partial(opapi.aclnnSoftmaxGetWorkspaceSize, None, c_uint64(dim), None, byref(c_uint64()), byref(c_void_p()))


def for_autograd(dim):
    """Starts a thread that has only a framework's frames, and waits for it as PyTorch does."""
    worker = function_in("<frozen worker>", first="libc.prctl(15, b'pt_autograd_0')", last="done.release()")
    return partial(backward, lambda: (_thread.start_new_thread(worker, (planner(dim),)), done.acquire()))


backward = function_in("<frozen torch>", "_engine_run_backward")
installed = function_in("/site-packages/library/layers.py")

planner(0)()  # 0
installed(partial(installed, planner(1)))  # 1
function_in("/é.py", "größe")(planner(2))
function_in("/模型.py", "前向")(planner(3))
function_in("/\U0001f600\udcff.py")(planner(4))
list(planner(5)() for _ in range(2))  # 5 # noqa: C400
installed(for_autograd(6))  # 6

may_leave = threading.Lock()
may_leave.acquire()
threading.Thread(target=backward, args=(lambda: (done.release(), may_leave.acquire()),)).start()
done.acquire()
for_autograd(7)()
may_leave.release()
