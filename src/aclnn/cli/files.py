"""Inputs are ordinary files. Outputs appear whole or not at all, and never replace an input unasked."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Annotated, BinaryIO

import typer

from aclnn.cli.errors import InputError

Force = Annotated[bool, typer.Option("--force", help="Let the output replace an input.")]


def place_of(path: str) -> str:
    """The name that an output takes. A link there is replaced, since other links may share its target."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def require_replaceable(path: str, inputs: Iterable[str], force: bool) -> None:
    if os.path.basename(path) in ("", ".", ".."):
        raise InputError(f"{path!r} names a folder; give the name of a file")
    place = place_of(path)
    if not os.path.exists(place):
        return
    if not os.path.isfile(place) or os.path.dirname(place) == "/dev":  # /dev/stdout may be a link to a file
        raise InputError(f"{path}: it is not an ordinary file")
    if not force and any(os.path.samefile(place, source) for source in inputs):
        raise InputError(f"{path}: it is also an input; choose another name, or replace it with --force")


@contextmanager
def whole_files() -> Iterator[Callable[[str], AbstractContextManager[BinaryIO]]]:
    """Gives a function that opens an output. None gets its name until all are on the disk."""
    finished: dict[str, str] = {}
    with ExitStack() as clean_up:

        @contextmanager
        def create(path: str) -> Iterator[BinaryIO]:
            unfinished = _scratch_name(path, clean_up)
            with _writing(path), open(unfinished, "xb") as file:
                with suppress(OSError):  # a private file stays private
                    shutil.copymode(place_of(path), unfinished)
                yield file
                file.flush()
                os.fsync(file.fileno())
            finished[path] = unfinished

        yield create
        _give_names(finished, clean_up)


def _give_names(finished: dict[str, str], clean_up: ExitStack) -> None:
    """If one cannot take its name, the earlier ones give theirs back."""
    with ExitStack() as undo:
        for path, unfinished in finished.items():
            place = place_of(path)
            existed, older = os.path.lexists(place), _scratch_name(path, clean_up)
            if existed and len(finished) > 1:
                with suppress(OSError):  # not every file system has hard links
                    os.link(place, older, follow_symlinks=False)
            with _writing(path):
                os.replace(unfinished, place)
            if existed:
                undo.callback(_try, os.replace, older, place)
            else:
                undo.callback(_try, os.unlink, place)
        undo.pop_all()


def _scratch_name(path: str, clean_up: ExitStack) -> str:
    name = os.path.join(os.path.dirname(place_of(path)), f".aclnn-{os.urandom(8).hex()}.tmp")
    clean_up.callback(_try, os.unlink, name)
    return name


def _try(action: Callable[..., None], *paths: str) -> None:
    with suppress(OSError):
        action(*paths)


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None
