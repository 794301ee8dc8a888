"""Posted launches that follow one another on a stream, as one command that needs no Python for each."""

import ctypes
import struct
from collections.abc import Callable, Iterator, Mapping
from ctypes import c_char_p, c_int, c_int64, c_void_p
from functools import cache
from typing import Any

from aclnn.device.commands import Burst, Posted
from aclnn.device.contexts import ContextStream
from aclnn.device.gate import writing
from aclnn.toolkit.protocol import LONGEST_BURST
from aclnn.toolkit.server.channel import end
from aclnn.toolkit.server.recipes import Ranges, Recipe, recipes, table

_POST = struct.Struct("IIQQQQ")
_FOUND = struct.Struct("5Q")
_RECIPES_START = _FOUND.size + 8 * LONGEST_BURST

_found: Any = (ctypes.c_char * (_RECIPES_START + 8 * LONGEST_BURST))()  # the `Burst` of client/bursts.c
_plans = memoryview(_found).cast("B")[_FOUND.size : _RECIPES_START].cast("Q")


@cache
def _native() -> tuple[Callable[..., None], Callable[..., None], Callable[..., None]]:
    from aclnn.backends.cpu.native import call_with_means

    find, run = end.quick.aclnn_find_burst, end.waiting.aclnn_run_burst
    find.argtypes, find.restype = [c_void_p, c_char_p, c_int, c_int, c_void_p, c_void_p, c_int], None
    run.argtypes, run.restype = [c_char_p, c_char_p, c_int, *[c_void_p] * 4, c_int64], None
    return find, run, call_with_means


class _Launches:
    """Apart from the command, since an observer that keeps them must not keep their memory."""

    __slots__ = ("calls", "posts", "recipes")

    def __init__(self, posts: bytes, recipes: list[Recipe], calls: Mapping[int, Any]) -> None:
        self.posts, self.recipes, self.calls = posts, recipes, calls

    def __iter__(self) -> Iterator[Posted]:
        start, posts, latest = 0, self.posts, dict[bytes, Recipe]()
        for recipe in self.recipes:
            post = posts[start : (start := start + _POST.size + 8 * len(recipe.plan.specs))]
            latest[post] = latest.pop(post, recipe)
        for post, recipe in latest.items():
            _, call, _, _, workspace, _ = _POST.unpack_from(post)
            yield Posted(self.calls[call].origin, recipe.plan, memoryview(post)[_POST.size :].cast("Q"), workspace)


class _Burst(Burst):
    __slots__ = ("arguments", "launches", "needs", "numbers", "ranges")

    def __init__(self, launches: _Launches, pointers: bytes, needs: list[int], ranges: Ranges) -> None:
        self.launches, self.numbers, self.needs, self.ranges = launches, len(launches.recipes), needs, ranges
        self.arguments = launches.posts, pointers, self.numbers

    def run(self) -> None:
        _, run, call_with_means = _native()
        with writing:
            call_with_means(run, self.arguments, *self.needs)


def submit_burst(posts: bytes, start: int, stream: ContextStream, ranges: Ranges, calls: Mapping[int, Any]) -> int:
    """Gives where the posts go on, which is `start` if the first is not plain. One thread at a time."""
    _native()[0](_found, posts, start, len(posts), table, *ranges.bounds.buffer_info())
    count, stop, *needs = _FOUND.unpack_from(_found)
    if count:
        launches = _Launches(posts[start:stop], [*map(recipes.__getitem__, _plans[:count])], calls)
        stream.submit(_Burst(launches, _found[_RECIPES_START : _RECIPES_START + 8 * count], needs, ranges), True)
    return int(stop)
