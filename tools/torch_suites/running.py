"""Gives each file a forked child, and another whenever that one crashes, hangs or can no longer use the device."""

import contextlib
import faulthandler
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing import resource_sharer
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerProcess
from pathlib import Path

from tools.torch_suites.outcomes import WHOLE_FILE, Outcome, label


def import_torch_npu() -> None:
    """Once for all children. It starts no device, so each of them still can."""
    os.environ.setdefault("TASK_QUEUE_ENABLE", "0")  # with the queue, an error surfaces in a later line or test
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # some tests start `python`
    for name in "torch", "torch_npu.testing.testcase", "tools.torch_suites.child":
        importlib.import_module(name)
    gc.freeze()


class _ForkedRank(ForkServerProcess):
    def run(self) -> None:
        """Tests fetch a rank's tensors from it while it ends, and count on that being slow."""
        super().run()
        for _ in range(25):
            time.sleep(0.2)
            if not resource_sharer._resource_sharer._cache:
                break


def spawn_from_a_server() -> None:
    """The ranks that tests spawn are then forks of a process that has imported torch_npu, in its environment."""
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(["torch", "torch_npu.testing.testcase", "torch_npu.testing.common_distributed"])
    server.Process = _ForkedRank
    sys.path.append(str(Path(__file__).parents[2]))  # a rank unpickles that class
    multiprocessing.context._concrete_contexts["spawn"] = server


@contextlib.contextmanager
def copy_of(folder: Path) -> Iterator[Path]:
    """Tests write beside their files, and read from the two folders above."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, folder.relative_to(folder.parent.parent))
        shutil.copytree(folder, copy, ignore_dangling_symlinks=True)
        for given, made in (folder, copy), (folder.parent, copy.parent):
            for neighbour in set(given.parent.iterdir()) - {given} if given.name else ():
                (made.parent / neighbour.name).symlink_to(neighbour)
        yield copy


def start(path: Path, is_wanted: Callable[[str], bool], log: str) -> tuple[int, Connection]:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    sys.stdout.flush()
    if pid := os.fork():
        sender.close()
        return pid, receiver
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in 1, 2:
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        faulthandler.register(signal.SIGUSR1, 2, all_threads=False)  # so that a hang says where it was
        sys.modules["tools.torch_suites.child"].run(path, is_wanted, log, sender)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def messages(pid: int, receiver: Connection, timeout: float) -> Iterator[Outcome | list[str] | None]:
    """Until the child ends, or TimeoutError. Its own children may keep the pipe open."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        has_ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if receiver.poll(0 if has_ended else 1):
            try:
                yield receiver.recv()
            except EOFError:
                return
            deadline = time.monotonic() + timeout
        elif has_ended:
            return
    raise TimeoutError


def outcomes(path: Path, is_wanted: Callable[[str], bool], timeout: float) -> Iterator[Outcome]:
    done: set[str] = set()
    pending = [WHOLE_FILE]
    while pending:
        with tempfile.NamedTemporaryFile("r", errors="replace") as log:
            pid, receiver = start(path, lambda test: test not in done and is_wanted(test), log.name)
            ending, has_given_up = "crashed", False
            try:
                for message in messages(pid, receiver, timeout):
                    if isinstance(message, list):
                        pending = message
                    elif isinstance(message, Outcome):
                        pending = [test for test in pending if message.test not in (test, WHOLE_FILE)]
                        done.add(message.test)
                        yield message
                    has_given_up = message is None
            except TimeoutError:
                ending = "hung"
                os.kill(pid, signal.SIGUSR1)
                time.sleep(1)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
                code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                receiver.close()
            if pending and not has_given_up:
                done.add(test := pending.pop(0))
                printed, _, stack = log.read().partition("Stack (most recent call first):")
                last_words = " ".join(f"{printed[-1000:]} {stack[:1000]}".split())
                yield Outcome(label(path), test, ending, f"exit code {code}: {last_words}")
