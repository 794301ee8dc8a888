"""Tensors in any layout, with an unreadable page touching one end and guard bytes at the other."""

import ctypes
import math
import mmap
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from oracle import NAMES, NIBBLES, STORED, assert_same

import aclnn

GUARD = 0xA5
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Layout(NamedTuple):
    order: tuple = ()  # the axes in memory, outermost first
    steps: tuple = ()  # for each axis, as in a slice; 0 repeats one element
    padding: int = 0  # elements after each innermost run
    lead: int = 0  # elements before the lowest
    at_start: bool = False  # which end touches the unreadable page
    skew: int = 0  # bytes between that page and the buffer, to misalign it

    def strides(self, shape):
        strides, pitch, padding = [0] * len(shape), 1, self.padding
        for axis in reversed(self.order or range(len(shape))):
            step = self.steps[axis] if self.steps else 1
            strides[axis], pitch, padding = pitch * step, pitch * max(shape[axis] * abs(step), 1) + padding, 0
        return strides


DENSE, TRANSPOSED = Layout(), Layout(order=(1, 0))


def layouts(rank, *, output=False, dense=False):
    """An output never repeats elements. `dense` gives only permutations."""
    steps = st.tuples(*[st.sampled_from([1, 1, 1, 2, 3, -1, -2] + [0] * (not output))] * rank)
    return st.builds(
        Layout,
        st.just(()) | st.permutations(range(rank)).map(tuple),
        st.just(()) if dense else st.just(()) | steps,
        st.sampled_from([0] if dense else [0, 0, 1, 3]),
        st.integers(0, 5),
        st.booleans(),
        st.sampled_from([0, 0, 0, 1, 3]),
    )


def shapes(min_rank=0, max_rank=4, most=6000):
    """Sizes on both sides of the vector widths."""
    sizes = st.sampled_from([3, 2, 1, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 130, 257])
    return st.lists(sizes, min_size=min_rank, max_size=max_rank).map(tuple).filter(lambda s: math.prod(s) <= most)


def _fenced(size, layout):
    """The readable pages, and where the buffer starts in them."""
    page = mmap.PAGESIZE
    inner = (size + 64) // page * page + page
    whole = np.frombuffer(mmap.mmap(-1, inner + 2 * page, flags=mmap.MAP_PRIVATE), np.uint8)
    for start in (0, page + inner):
        assert _mprotect(whole.ctypes.data + start, page, 0) == 0
    return whole[page:-page], layout.skew if layout.at_start else inner - size - layout.skew


class Placed:
    """`tensor` holds `values`, which differ from those given only where the layout repeats elements."""

    def __init__(self, values, layout=DENSE):
        self._dtype, self._shape, self._strides = values.dtype, values.shape, layout.strides(values.shape)
        self._is_packed = NAMES[values.dtype] in NIBBLES
        spans = [(size - 1) * stride for size, stride in zip(self._shape, self._strides, strict=True) if values.size]
        self._offset = layout.lead - sum(span for span in spans if span < 0)
        self._offset += self._offset % 2 * self._is_packed  # an odd offset would round down to its byte
        count = self._offset + sum(span for span in spans if span > 0) + bool(values.size)
        items = np.full(count * values.itemsize, GUARD & 15 if self._is_packed else GUARD, np.uint8)
        self.values = self._view(items)
        self.values[...] = values
        self._items = items = np.append(items, np.zeros(count % 2, np.uint8)) if self._is_packed else items
        raw = items[::2] | items[1::2] << 4 if self._is_packed else items
        self._pages, self._start = _fenced(raw.size, layout)
        self._pages[: self._start] = self._pages[self._start + raw.size :] = GUARD
        self._raw = self._pages[self._start : self._start + raw.size]
        self._raw[:] = raw
        self.tensor = aclnn.Tensor.from_buffer(self._raw, NAMES[self._dtype], self._shape, self._strides, self._offset)

    @classmethod
    def blank(cls, name, shape, layout=DENSE):
        filler = np.full(math.prod(shape) * STORED[name].itemsize, 0x0B if name in NIBBLES else 0x5B, np.uint8)
        return cls(filler.view(STORED[name]).reshape(shape), layout)

    def _view(self, items):
        size = self._dtype.itemsize
        return np.ndarray(self._shape, self._dtype, items, self._offset * size, [s * size for s in self._strides])

    def read(self):
        """The values now, after checking that no byte outside the view has changed."""
        assert (self._pages[: self._start] == GUARD).all(), "wrote before the buffer"
        assert (self._pages[self._start + self._raw.size :] == GUARD).all(), "wrote after the buffer"
        items = np.stack([self._raw & 15, self._raw >> 4], -1).reshape(-1) if self._is_packed else self._raw.copy()
        values = self._view(items).copy()
        self._view(items)[...] = self.values
        assert np.array_equal(items, self._items), "wrote between the view's elements"
        return values

    def assert_untouched(self):
        assert_same(self.read(), self.values, nan_payloads=True)
