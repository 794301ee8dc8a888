"""Builds a benchmark's C program against a fresh toolkit, and runs it."""

import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import aclnn
from benchmarks.targets import Finding


class Round(NamedTuple):
    seconds: float  # for each call
    resident: int  # bytes, in the program and its device process


def rounds(*command: object, **settings: str) -> list[Round]:
    environment = os.environ | {"ACLNN_NUM_THREADS": str(aclnn.get_num_threads())} | settings
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    found: list[Round] = []
    with subprocess.Popen(list(map(str, command)), env=environment, bufsize=0, **pipes) as program:
        for line in program.stdout:
            if not found:
                processes = [Path(f"/proc/{program.pid}"), *_device_processes(program.pid)]
            pages = sum(int((process / "statm").read_text().split()[1]) for process in processes)
            found.append(Round(float(line), pages * mmap.PAGESIZE))
            program.stdin.write(b"\n")
    if program.returncode:
        raise subprocess.CalledProcessError(program.returncode, program.args)
    return found


def _device_processes(client: int) -> Iterator[Path]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().endswith(f"libacl_client.so\0{client}\0".encode()):
                yield process


def measured_from_c(title: str, source: Path, measure: Callable[[Path], Iterator[Finding]]) -> Iterator[Finding]:
    """`measure` gets the program, in a scratch folder. Where it cannot be built, one finding says why."""
    if sys.platform != "linux":
        yield Finding(title, "not measured: needs Linux")
        return
    from aclnn.toolkit.build import build_toolkit
    from aclnn.toolkit.environment import ToolkitError

    with tempfile.TemporaryDirectory() as folder:
        try:
            root = build_toolkit(Path(folder, "toolkit"))
        except ToolkitError as error:
            yield Finding(title, f"not measured: {error}")
            return
        program = Path(folder, source.stem)
        libraries = [f"-L{root}/lib64", "-lopapi", "-lnnopbase", "-lascendcl", f"-Wl,-rpath,{root}/lib64"]
        subprocess.run(["cc", "-O2", f"-I{root}/include", source, "-o", program, *libraries], check=True)
        yield from measure(program)
