"""A compiled program as plain numbers, for a caller that runs it without Python."""

import ctypes
from typing import Any, NamedTuple

from aclnn.backends.cpu import compiled, pool
from aclnn.backends.cpu.compiled import CompiledProgram, address_of
from aclnn.backends.cpu.threads import get_num_threads


class Step(NamedTuple):
    """One stage. The shared scratch lasts from the step that zeroes it to the next that does."""

    stage: int
    params: int
    tasks: int
    private_bytes: int = 0
    zeroed_bytes: int = 0


def steps_of(program: CompiledProgram) -> list[Step] | None:
    """None if a run needs Python. They hold while `program` lives."""
    if program.guards or program.shrinking:
        return None
    steps: list[Step] = []
    for function, first, second, third in program.passes:
        if function is compiled.run_shared:
            steps.append(Step(first, address_of(second), third))
        elif function is compiled.run_with_private_scratch:
            steps.append(Step(first[0], address_of(first[2]), first[3], second))
        elif function is compiled.run_stages:
            zeroed = second and 1 << second.bit_length()
            for address, _, params, tasks in first:
                steps.append(Step(address, address_of(params), tasks, 0, zeroed))
                zeroed = 0
        elif isinstance(function, compiled.STAGE):
            steps.append(Step(ctypes.cast(function, ctypes.c_void_p).value or 0, address_of(first), 1))
        else:
            return None
    return steps


def call_with_means(
    function: Any, arguments: tuple[Any, ...], arena_bytes: int, private_bytes: int, tasks: int
) -> None:
    """After the arguments come an arena, the threads' own scratch, the pool's `run` and state, and how many threads."""
    arena = compiled.arenas.borrow(arena_bytes) if arena_bytes else None
    threads = min(tasks, get_num_threads())
    room = pool.private_rooms.borrow(private_bytes * threads) if private_bytes else None
    run, state = pool.grown_to(threads).entry if tasks > 1 else (0, 0)
    function(*arguments, arena and arena.address, room and room.address, run, state, threads)
    if arena:
        compiled.arenas.give_back(arena)
    if room:
        pool.private_rooms.give_back(room)
