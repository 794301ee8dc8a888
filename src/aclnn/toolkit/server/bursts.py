"""Posted launches that follow one another on a stream, as one command that needs no Python for each."""

import ctypes
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from ctypes import c_char_p, c_int, c_int64, c_void_p
from functools import cache
from itertools import groupby
from typing import Any

from aclnn.device.commands import Burst, Posted
from aclnn.device.contexts import ContextStream
from aclnn.device.extents import extents_of
from aclnn.device.gate import writing
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan
from aclnn.toolkit.protocol import LONGEST_BURST
from aclnn.toolkit.server.channel import end
from aclnn.toolkit.server.recipes import Ranges, Recipe, recipe_for, recipes, table

_POST = struct.Struct("IIQQQQ")
_POST_FIELDS = 6  # before the addresses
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


@cache
def _post_with(slots: int) -> struct.Struct:
    return struct.Struct(f"{_POST.format}{slots}Q")


class _Launches:
    """Apart from the command, since an observer that keeps them must not keep their memory."""

    __slots__ = ("calls", "posts", "recipes")

    def __init__(self, posts: bytes, recipes: list[Recipe], calls: Mapping[int, Any]) -> None:
        self.posts, self.recipes, self.calls = posts, recipes, calls

    def __iter__(self) -> Iterator[Posted]:
        start, posts = 0, self.posts
        latest: dict[bytes, Plan] = {}
        for plan, _, _, _ in self.recipes:
            post = posts[start : (start := start + _POST.size + 8 * len(plan.specs))]
            latest[post] = latest.pop(post, plan)
        for post, plan in latest.items():
            words = _post_with(len(plan.specs)).unpack(post)
            yield self.calls[words[1]].origin, plan, words[_POST_FIELDS:], words[4]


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


def bound_together(launches: Iterable[Launch]) -> list[Callable[[], object]]:
    """As `Launch.bound` for each, but with one call for those in a row that need no Python."""
    known = cache(recipe_for)
    pairs = [(launch, known(launch.plan) if launch.is_plain else None) for launch in launches]
    calls: list[Callable[[], object]] = []
    for is_native, row in groupby(pairs, lambda pair: pair[1] is not None):
        if is_native:
            calls.append(_Row([(launch, recipe) for launch, recipe in row if recipe]))
        else:
            calls += [call for launch, _ in row for call in launch.bound()]
    return calls


class _Row:
    """Launches of a graph, as if they had been posted."""

    def __init__(self, row: list[tuple[Launch, Recipe]]) -> None:
        self.recipes = [recipe for _, recipe in row]
        self.needs = [*map(max, zip(*(recipe.needs for recipe in self.recipes), strict=True))]
        pointers = array("Q", (recipe.address for recipe in self.recipes))
        self.arguments = b"".join(_as_posted(launch) for launch, _ in row), pointers.tobytes(), len(row)

    def __call__(self) -> None:
        _, run, call_with_means = _native()
        call_with_means(run, self.arguments, *self.needs)


def _as_posted(launch: Launch) -> bytes:
    post, extents = _post_with(len(launch.addresses)), extents_of(launch.plan).by_slot
    bases = ((first - extent.offset) % 2**64 for first, extent in zip(launch.addresses, extents, strict=True))
    return post.pack(post.size, 0, 0, 0, 0, 0, *bases)
