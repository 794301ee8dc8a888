"""`aclnn exec`."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from aclnn.cli.errors import InputError, note, reading
from aclnn.core.chips import current_chip, find_chip
from aclnn.core.status import AclnnError
from aclnn.device.devices import MOST_DEVICES
from aclnn.observers.sanitizing import is_thorough

_LEVELS = ("0", "1", "strict")
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # as in a shell
_OTHER_BUILDS = {"CUDA": "libtorch_cuda.so", "ROCm": "libtorch_hip.so", "XPU": "libtorch_xpu.so"}
_CPU_TORCH = "pip install --force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu"


def exec(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: python train.py")],
    soc: Annotated[str | None, typer.Option(metavar="CHIP", help="A chip, such as 910b, A3 or 950.")] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Add each call to this trace.")] = None,
    sanitize: Annotated[str | None, typer.Option(metavar="LEVEL", help="0, 1 or strict.")] = None,
    devices: Annotated[int | None, typer.Option(min=0, max=MOST_DEVICES, help="How many devices there are.")] = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="Keep device memory on an NVIDIA GPU, and compute there.")] = False,
) -> None:
    """Run a program that was written for an Ascend card, such as a PyTorch script that imports torch_npu."""
    if sys.platform != "linux":
        raise InputError("this needs Linux, as CANN does; use a container or WSL.")
    if sanitize not in (None, *_LEVELS):
        raise InputError(f"--sanitize is {sanitize!r}, but must be one of {', '.join(_LEVELS)}")
    with reading("--soc" if soc else None):
        chip = find_chip(soc) if soc else current_chip()
    if gpu := gpu or os.environ.get("ACLNN_GPU") == "1":
        _require_gpu()
    from aclnn.toolkit.build_files import environment_for
    from aclnn.toolkit.cached import cached_toolkit
    from aclnn.toolkit.environment import ToolkitError

    try:
        root = cached_toolkit()
    except ToolkitError as error:
        raise InputError(str(error)) from None
    settings = {"SOC": chip.name, "TRACE": trace and trace.absolute(), "SANITIZE": sanitize, "DEVICES": devices}
    environment = environment_for(root, os.environ) | ({"ACLNN_GPU": "1"} if gpu else {})
    environment |= {f"ACLNN_{name}": str(value) for name, value in settings.items() if value is not None}
    if trace and environment.get("TASK_QUEUE_ENABLE") == "2":
        environment["TASK_QUEUE_ENABLE"] = "1"
        note("TASK_QUEUE_ENABLE is 1 instead of 2, so that the trace has the script's lines")
    if is_thorough(environment.get("ACLNN_SANITIZE", "")):
        environment.setdefault("TASK_QUEUE_ENABLE", "0")  # on torch_npu's queue, a copy has no Python line
    note(f"playing {chip.name}{' on a GPU' * gpu}")
    if build := _build_in_torch_npus_way():
        note(f"torch_npu will not load beside this {build} build of PyTorch; install the CPU's: {_CPU_TORCH}")
    sys.stderr.flush()
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    try:
        os.execvpe(command[0], command, environment)  # so signals and the exit code are the program's own
    except OSError as error:
        note(f"cannot run {command[0]}: {error.strerror}")
        raise typer.Exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE) from None


def _require_gpu() -> None:
    """With all that the device process will ask of it."""
    from aclnn.backends.cuda import cublas, driver
    from aclnn.backends.cuda.mappings import Mappings

    try:
        with (device := driver.device(0)).current():
            Mappings(device)
        cublas.library_path()
    except AclnnError as error:
        raise InputError(f"--gpu: {error.reason}") from None


def _build_in_torch_npus_way() -> str | None:
    """PyTorch is not imported for this, as that takes seconds."""
    torch = importlib.util.find_spec("torch_npu") and importlib.util.find_spec("torch")
    if not (torch and torch.origin):
        return None
    libraries = Path(torch.origin).with_name("lib")
    return next((name for name, library in _OTHER_BUILDS.items() if (libraries / library).exists()), None)
