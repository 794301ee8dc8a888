"""Putting a mutant into the copy's files, and into a process that has imported them already."""

import gc
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType

from tools.mutants.sample import Mutant


@contextmanager
def on_disk(mutant: Mutant) -> Iterator[None]:
    def write(source: str) -> None:
        mutant.path.write_text(source)
        # Python would trust bytecode of the same second and length.
        Path(importlib.util.cache_from_source(mutant.path.resolve())).unlink(missing_ok=True)

    write(mutant.source)
    yield
    write(mutant.original)


def can_swap_code(mutant: Mutant) -> bool:
    """Whether it has the same functions, which close over the same variables."""
    before, after = ([code.co_freevars for code in codes] for codes in _both_codes(mutant))
    return before == after


def swap_code(mutant: Mutant) -> None:
    """As good as importing it, if its line has not run yet."""
    swaps, name = dict(zip(*_both_codes(mutant), strict=True)), str(mutant.path.resolve())
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__code__.co_filename == name:
            each.__code__ = swaps[each.__code__]


def _both_codes(mutant: Mutant) -> list[list[CodeType]]:
    def walk(code: CodeType) -> Iterator[CodeType]:
        yield code
        for each in code.co_consts:
            if isinstance(each, CodeType):
                yield from walk(each)

    return [list(walk(compile(text, mutant.path.resolve(), "exec"))) for text in (mutant.original, mutant.source)]
