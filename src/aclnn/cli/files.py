"""Inputs are ordinary files. Outputs appear whole or not at all, and never replace an input unasked."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, BinaryIO

import typer

from aclnn.cli.errors import InputError

Force = Annotated[bool, typer.Option("--force", help="Let the output replace an input.")]


def open_input(path: str) -> BinaryIO:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise InputError("it is not an ordinary file")
    return open(path, "rb")


def require_replaceable(path: str, inputs: Iterable[str], force: bool) -> None:
    target = os.path.realpath(path)  # what `whole_file` will replace
    if os.path.basename(path) in ("", ".", ".."):
        raise InputError(f"{path!r} names a folder; give the name of a file")
    if not os.path.exists(target):
        return
    if not os.path.isfile(target):
        raise InputError(f"{path}: it is not an ordinary file")
    if not force and any(os.path.samefile(target, source) for source in inputs):
        raise InputError(f"{path}: it is also an input; choose another name, or replace it with --force")


@contextmanager
def whole_file(path: str) -> Iterator[BinaryIO]:
    target = os.path.realpath(path)
    unfinished = os.path.join(os.path.dirname(target), f".aclnn-{os.urandom(8).hex()}.tmp")
    try:
        with open(unfinished, "xb") as file:
            with suppress(OSError):  # a private file stays private
                shutil.copymode(target, unfinished)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(unfinished, target)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            os.unlink(unfinished)
