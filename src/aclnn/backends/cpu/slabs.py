"""Runs a scatter together with the map that fills its table, so that each slab of the table goes to memory only once.

That needs tasks whose stores all fall in a stretch of their own, as those of a scatter along the rows do.
"""

import struct
import sys

from aclnn.backends.builder import I64, PTR, Value
from aclnn.backends.cpu.map_loops import schedule_map
from aclnn.backends.cpu.routines import routine
from aclnn.backends.cpu.schedule import Schedule
from aclnn.backends.cpu.target import Target
from aclnn.core.symbolic.symbols import opaque
from aclnn.ir.kernels import MapKernel, ScatterKernel, path_of, points_in

_HEAD = struct.Struct("5q")


def schedule_fill(fill: MapKernel, scatter: ScatterKernel, scattering: Schedule, target: Target) -> Schedule | None:
    """One whose every task fills just what the scatter's task of that number stores to, if there is such."""
    ((_, params, tasks),), element, (out, *others) = scattering.stages, scatter.target.element, fill.targets
    filled, table = fill.accesses[out.counter], scatter.accesses[element.counter]
    assert filled and table
    if others or tasks == 1 or params.parts > 1 or [axis.strides[out.counter] for axis in fill.nest] != [1]:
        return None
    if (filled.slot, filled.view.offset, out.bits) != (table.slot, table.view.offset, element.bits):
        return None
    slabs, (last_row, stride) = (
        path_of(params.nest, element.counter),
        (scatter.scalars[n] for n in scatter.target.scalars),
    )
    moves = [last_row * stride, *((axis.size - 1) * axis.strides[element.counter] for axis in params.inner)]
    if len(slabs) != 1 or sum(x is not None and x.slot == table.slot for x in scatter.accesses) > 1:
        return None
    ((count, (slab,)),) = slabs
    if count * slab != points_in(fill.nest) or min(moves) < 0 or sum(moves) >= slab:
        return None
    schedule = schedule_map(fill, target, stream_from=sys.maxsize)
    (stage,) = schedule.stages
    return schedule._replace(
        stages=(stage._replace(params=stage.params._replace(chunk=params.chunk * slab), tasks=tasks),)
    )


@routine(PTR, PTR, PTR, I64)
def fill_and_scatter(target: Target, addresses: Value, params: Value, scratch: Value, task: Value) -> None:
    """A stage, whose params come from `joined`."""
    code, (fill, scatter) = task.code, (params.word(number, PTR) for number in range(2))
    size, out, source = (params.word(number) for number in range(2, 5))
    with code.when((source < 0) | addresses.word(out).differs(addresses.word(source.max(0)))):
        code.call_pointer(I64, fill, addresses, params.at(_HEAD.size), scratch, task)
    code.call_pointer(I64, scatter, addresses, params.at(size + _HEAD.size), scratch, task)


@opaque
def joined(fill: int, of_fill: bytes, scatter: int, of_scatter: bytes, out: int = 0, source: int = -1) -> bytes:
    """From two stages and their params. The first is left out if those slots have one address."""
    return _HEAD.pack(fill, scatter, len(of_fill), out, source) + of_fill + of_scatter
