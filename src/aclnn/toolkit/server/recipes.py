"""What client/bursts.c must know to check and run a launch by itself: its plan, and which addresses are valid."""

import ctypes
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from aclnn.device.extents import extents_of
from aclnn.device.memory import Allocation
from aclnn.plans.plan import Plan
from aclnn.toolkit.protocol import MOST_RECIPE_SLOTS, RECIPES

_LARGEST_ROOM = 64 << 20  # bytes. Python asks for more, since it can say which launch found none


class Recipe(NamedTuple):
    plan: Plan
    program: object  # which the words point into
    words: "array[int]"  # the `Recipe` of client/bursts.c
    needs: tuple[int, int, int]  # its `Needs`

    @property
    def address(self) -> int:
        return self.words.buffer_info()[0]


recipes: dict[int, Recipe] = {}
"""By the client's number for the plan."""

table = (ctypes.c_uint64 * RECIPES)()
"""By the remainder of their numbers, the first of a chain. Each one's first word is the address of the next."""


def learn(number: int, plan: Plan) -> None:
    """Of a plan that has been compiled."""
    if Recipe in plan.derived:
        return
    if recipe := recipe_for(plan, number):
        recipe.words[0] = table[number % RECIPES]
        recipes[number], table[number % RECIPES] = recipe, recipe.address
    else:
        plan.derived[Recipe] = None


def forget(number: int) -> None:
    if recipe := recipes.pop(number, None):
        link = ctypes.c_uint64.from_buffer(table, 8 * (number % RECIPES))
        while link.value != recipe.address:
            link = ctypes.c_uint64.from_address(link.value)
        link.value = recipe.words[0]


def recipe_for(plan: Plan, number: int = 0) -> Recipe | None:
    """None if its launches need Python."""
    from aclnn.backends.cpu.compiled import address_of  # these load LLVM, which phase 1 does not need
    from aclnn.backends.cpu.native import steps_of

    program = plan.compiled  # once, since a thread that compiled it at the same time may yet put its own there
    if program is None:
        return None
    extents, hazards = extents_of(plan).by_slot, plan.hazards
    if len(extents) + len(program.own_slots) > MOST_RECIPE_SLOTS or not (steps := steps_of(program)):
        return None
    _, _, tasks, private_bytes, zeroed_bytes = map(max, zip(*steps, strict=True))
    scratch_start = program.arena_bytes + 63 & -64
    needs = scratch_start + zeroed_bytes, private_bytes, tasks
    if max(needs) > _LARGEST_ROOM:
        return None
    meetings = hazards.meetings()
    own_slots = [(1, own) if isinstance(own, int) else (0, address_of(own)) for own in program.own_slots]
    parts: tuple[Sequence[Sequence[int]], ...]
    parts = [extent[:3] for extent in extents], meetings, own_slots, steps
    heading = [0, number, plan.workspace_size, scratch_start, *needs, *(len(part) for part in parts)]
    try:
        return Recipe(plan, program, array("q", chain(heading, *chain(*parts))), needs)
    except OverflowError:  # the offset of an empty view, for one
        return None


class Ranges:
    """Valid addresses, which it keeps from going to anyone else."""

    def __init__(self) -> None:
        self.bounds = array("Q")  # the start and the end of each range, in order
        self._mapped: dict[Allocation, object] = {}

    def add(self, allocation: Allocation) -> None:
        if self._mapped.get(allocation, self) is allocation.mapped:
            return
        self._mapped[allocation] = mapped = allocation.mapped
        start, end = allocation.address, allocation.address + allocation.size
        known = slice(bisect_left(self.bounds, start), bisect_right(self.bounds, end))
        self.bounds[known] = array("Q", (start, end) if mapped is None else _joined(mapped))


def _joined(pieces: Iterable[tuple[int, int]]) -> list[int]:
    bounds: list[int] = []
    for start, end in pieces:
        if bounds and bounds[-1] == start:
            bounds[-1] = end
        else:
            bounds += start, end
    return bounds
