"""Finds a PyTorch script's own loads and stores of pinned memory that a queued copy still owns.

The client loses its access to those pages until it has waited for the copy. A system call would fail on them too, so
this is done only where a page holds nothing else: for torch_npu, which gives each pinned tensor its own allocation.
"""

import mmap
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from aclnn.device import memory
from aclnn.observers.origins import Call
from aclnn.observers.sanitizer.blocks import Block
from aclnn.observers.sanitizer.findings import Kind, lock, report_as
from aclnn.observers.sanitizer.order import Queued
from aclnn.observers.sites import is_by_framework

_MOST_GUARDS = 4096  # each splits a mapping, and a process may have only so many
_NO_ACCESS, _FULL_ACCESS = 0, mmap.PROT_READ | mmap.PROT_WRITE


class _Guard(NamedTuple):
    copy: Queued
    pages: range


_guards: dict[int, _Guard] = {}  # by their first page
protectors: list[Callable[[int, int, int], None]] = []
"""Give the client's pages at an address, and of a size, this protection."""


def guard(copy: Queued, block: Block) -> None:
    """Of the latest work on its stream. The caller holds the lock."""
    footprint = copy.use.footprint
    if block.device is not None or not is_by_framework(block.made_by[1]) or len(_guards) >= _MOST_GUARDS:
        return
    start, end = copy.start, copy.start + footprint.span
    is_whole_tensor = start == block.address and 2 * footprint.span > block.size  # it rounds up to a power of two
    if is_whole_tensor or end == block.address + block.size:
        end += -end % mmap.PAGESIZE
    if pages := range(start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE):
        made = _guards[pages.start] = _Guard(copy, pages)
        _protect(pages, _NO_ACCESS if copy.use.writes else mmap.PROT_READ)
        copy.stream.once_settled.append((copy.stream.tick, partial(_lift, made)))


def _lift(made: _Guard) -> None:
    pages, present = made.pages, _guards.get(made.pages.start)
    if present is made:
        del _guards[pages.start]
    elif present:  # a later copy guards these pages, or the first of them
        pages = range(present.pages.stop, pages.stop)
    if pages:
        _protect(pages, _FULL_ACCESS)


def _protect(pages: range, protection: int) -> None:
    for protect in protectors:
        protect(pages.start, len(pages), protection)


def check_touch(call: Call, address: int) -> bool:
    """The client has faulted there. Gives whether it may have the page back."""
    with lock:
        for made in [each for each in _guards.values() if address in each.pages]:
            if address < made.copy.start + made.copy.use.footprint.span:
                _report(call, address, made.copy)
                _lift(made)  # one mistake, one finding
    return memory.is_shared(address)


def _report(call: Call, address: int, copy: Queued) -> None:
    def explain() -> str:
        touches = "reads or writes" if copy.use.writes else "writes"
        return f"it {touches} pinned memory at {address:#x}, but {copy}, which has not been synchronised"

    report_as(Kind.MISSING_SYNC, (call, copy.call), call, explain, copy.call)
