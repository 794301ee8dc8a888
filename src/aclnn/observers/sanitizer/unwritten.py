"""Finds inputs that nothing wrote. Where the data picks what is read, only what it picks counts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core.spec import Shape, Spec
from aclnn.device import residence
from aclnn.observers.origins import Call
from aclnn.observers.sanitizer.blocks import Block
from aclnn.observers.sanitizer.findings import Kind, report
from aclnn.observers.sanitizer.footprints import describe_range
from aclnn.observers.sanitizer.launches import TensorUse
from aclnn.observers.sites import is_by_framework
from aclnn.plans.plan import Plan

_MOST_TABLES = 64

_Search = Callable[[NDArray[Any]], str | None]
"""Given the indices or the mask, names an unwritten part that they pick."""


def check_input(
    call: Call, plan: Plan, addresses: Sequence[int], tensor: TensorUse, block: Block
) -> Callable[[], None] | None:
    """Judges by what has been written so far. May give a check to make on the stream, once the data is there."""
    use, slot, low, selection = tensor
    picker, axis, is_moved = selection or (None, None, False)
    if is_moved and is_by_framework(call[1]):  # PyTorch moves and converts empty tensors, as `Module.to` does
        return None
    if selection and picker is None and not is_moved:
        return None
    spec, first, written = plan.specs[slot], addresses[slot] - block.address, block.written
    if axis:
        spec = spec._replace(shape=_to_front(spec.shape, axis), strides=_to_front(spec.strides, axis))
    known = written.searches.get((spec, first)) if axis is not None else None
    if not known and written.covers(use.footprint, first + low):
        return None

    def complain(part: Callable[[], str]) -> None:
        reads = use.describe(addresses[slot] + low)
        report(Kind.UNINITIALIZED_READ, call, use.name, lambda: f"it {reads}, but nothing wrote {part()} in {block}")

    search: _Search
    if axis is not None and spec.rank:
        search = known or partial(_picked_row, spec.shape[0], *_unwritten_rows(block, spec, first))
        if len(written.searches) < _MOST_TABLES:  # a lookup must not cost a pass over its table
            written.searches[spec, first] = search
    elif picker is not None and axis is None:
        search = partial(_kept_element, written.unwritten_elements(spec, first))
    else:
        complain(lambda: describe_range(*(block.address + at for at in written.first_hole(use.footprint, first + low))))
        return None

    def check_picked() -> None:
        assert picker is not None
        if part := search(residence.current.values(plan.specs[picker], addresses[picker])):
            complain(lambda: part)

    return check_picked


def _to_front(numbers: Shape, axis: int) -> Shape:
    return (numbers[axis], *numbers[:axis], *numbers[axis + 1 :])


def _unwritten_rows(block: Block, table: Spec, first: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The starts and ends of the ranges of rows with an unwritten byte."""
    if table.is_contiguous and block.written.is_all_in_ranges:
        size = table.byte_reach[1]
        gaps, row = np.array(block.written.gaps(first, first + size)) - first, size // table.shape[0]
        return gaps[:, 0] // row, -(-gaps[:, 1] // row)
    rows = np.flatnonzero(block.written.unwritten_elements(table, first).reshape(table.shape[0], -1).any(axis=1))
    return rows, rows + 1


def _picked_row(rows: int, starts: NDArray[Any], ends: NDArray[Any], indices: NDArray[Any]) -> str | None:
    indices = np.where(indices < 0, indices + np.int64(rows), indices)
    picked = indices[starts.searchsorted(indices, "right") > ends.searchsorted(indices, "right")]
    return f"all of its row {picked[0]}" if picked.size else None


def _kept_element(unwritten: NDArray[np.bool_], mask: NDArray[Any]) -> str | None:
    kept = unwritten & (mask != 0)
    return f"its element {list(map(int, np.unravel_index(kept.argmax(), kept.shape)))}" if kept.any() else None
