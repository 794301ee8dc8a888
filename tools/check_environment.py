"""Runs each operator's first case in another Python, and checks the values here against PyTorch.

Usage: check_environment.py COMMAND...    such as `old-venv/bin/python`, or `qemu-aarch64 -L root root/usr/bin/python3`

That Python needs only the package. This is how the bounds in pyproject.toml and other CPUs are tried.
"""

import os
import pickle
import sys
from pathlib import Path

import numpy as np

import aclnn
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar

SERVE = "--serve"


def answer(name, arguments):
    buffers = []

    def tensor(dtype, format, layout, content):
        *view, storage = layout
        buffers.append(np.frombuffer(content, np.uint8).copy())
        return aclnn.Tensor.from_buffer(buffers[-1], dtype[0], *view, format=format[0], storage_shape=storage)

    readers = {
        "aclTensor*": lambda value: tensor(**value),
        "aclTensorList*": lambda value: [member and tensor(**member) for member in value],
        "aclScalar*": lambda value: Scalar(DType[value[0][0]], value[1]),
        "aclDataType": lambda value: value[0],
    }
    executor = aclnn.plan(name, *(x if x is None or kind not in readers else readers[kind](x) for kind, x in arguments))
    executor.run()
    return {"buffers": [buffer.tobytes() for buffer in buffers], "entries": ptx_entries(executor)}


def ptx_entries(executor):
    """The text differs between versions of LLVM, so only the number of entry points in each kernel is compared."""
    try:
        return [source.count(".entry ") for source in executor.source("cuda")]
    except aclnn.AclnnError as error:
        return error.status


def serve():
    while sys.stdin.buffer.peek(1):
        try:
            reply = answer(*pickle.load(sys.stdin.buffer))
        except Exception as error:
            reply = {"error": repr(error)}
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.flush()


def main(command):
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
    from first_cases import TABLES, Remote, first_run, run_first_case

    remotes, failed = {}, 0
    for name in TABLES:
        chip, _ = first_run(name)
        if chip not in remotes:
            remotes[chip] = Remote([*command, __file__, SERVE], env=os.environ | {"ACLNN_SOC": chip})

        def runner(*call, remote=remotes[chip]):
            remote(*call)
            entries = ptx_entries(aclnn.plan(*call))
            assert remote.reply["entries"] == entries, f"PTX has {remote.reply['entries']} entries, not {entries}"

        try:
            run_first_case(name, runner)
        except AssertionError as error:
            failed += 1
            print(f"{name}: {error}", flush=True)
    exit_codes = [remote.finish() for remote in remotes.values()]
    print(f"{len(TABLES) - failed} passed, {failed} failed")
    return int(any([failed, *exit_codes]))


if __name__ == "__main__":
    sys.exit(serve() if sys.argv[1:] == [SERVE] else main(sys.argv[1:]) if sys.argv[1:] else __doc__)
