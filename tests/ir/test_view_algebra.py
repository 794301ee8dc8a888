"""Views of memory and of computed values index as NumPy's do."""

import itertools

import numpy as np
import pytest
from ir.benches import Bench, meta

from aclnn.ir import graph, views
from aclnn.ir.array import Array, full
from aclnn.ir.graph import Affine

VALUES = np.arange(48, dtype="f4").reshape(2, 4, 1, 6)
VIEWS = {
    "permute": (lambda x: x.permute([-1, 0, 2, 1]), lambda x: x.transpose(3, 0, 2, 1)),
    "moved back": (lambda x: x.moved(0, -1), lambda x: np.moveaxis(x, 0, -1)),
    "moved ahead": (lambda x: x.moved(-1, 1), lambda x: np.moveaxis(x, -1, 1)),
    "unsqueezed": (lambda x: x.unsqueezed(-1).unsqueezed(1), lambda x: x[:, None, ..., None]),
    "squeezed": (lambda x: x.squeezed(-2), lambda x: x[:, :, 0]),
    "split": (lambda x: x.split(-1, (3, 1, 2)).split(1, (2, 2)), lambda x: x.reshape(2, 2, 2, 1, 3, 1, 2)),
    "merged": (lambda x: x.reshape([8, 6]), lambda x: x.reshape(8, 6)),
    "regrouped": (lambda x: x.reshape([3, 16]), lambda x: x.reshape(3, 16)),
    "turned and merged": (lambda x: x.moved(0, 3).reshape([48]), lambda x: np.moveaxis(x, 0, 3).ravel()),
    "flipped": (lambda x: x.flipped(-3), lambda x: x[:, ::-1]),
    "broadcast": (lambda x: x.broadcast_to([3, 2, 4, 5, 6]), lambda x: np.broadcast_to(x, (3, 2, 4, 5, 6))),
    "windows": (lambda x: x.windows(-1, 2, 2, 3, 2), lambda x: x[..., [[0, 2], [3, 5]]]),
    "plain windows": (lambda x: x.windows(1, 3, 2), lambda x: np.moveaxis(x[:, [[0, 1], [1, 2], [2, 3]]], 2, -1)),
    "emptied": (lambda x: x.sliced(1, 0, 0).reshape([0, 5]), lambda x: x[:, :0].reshape(0, 5)),
    "box": (lambda x: Array(views.box(x.node, (1, 1, 0, 2), (1, 2, 1, 3))), lambda x: x[1:, 1:3, :, 2:5]),
    "first": (lambda x: Array(views.first_element(x.flipped(0).node, (3,))), lambda x: x[1, 0, 0, [0, 0, 0]]),
    "repeated": (
        lambda x: Array(views.repeat_along(x.node, (2, 3, 4, 1, 6), [1])),
        lambda x: np.repeat(x[:, None], 3, 1),
    ),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view(name):
    ours, numpys = VIEWS[name]
    for seed in range(6):
        bench = Bench(np.random.default_rng(seed))
        x = bench.tensor(VALUES)
        for source, values in [(x, VALUES), (-x, -VALUES), (x + x, 2 * VALUES), (x.stored(), VALUES)]:
            np.testing.assert_array_equal(bench.value(ours(source)), numpys(values), strict=True)


@pytest.mark.parametrize("size", [0, 1, 2, 5])
def test_sliced_is_pythons_slice(size):
    ends = [None, *range(-size - 2, size + 3)]
    for start, stop, step in itertools.product(ends, ends, [1, 2, 3, -1, -2]):
        node, expected = meta(0, size).sliced(-1, start, stop, step).node, range(size)[start:stop:step]
        assert [node.start + n * node.strides[0] for n in range(node.shape[0])] == list(expected)


@pytest.mark.parametrize(
    "index", [Affine(-1), Affine(4), views.along(0, 1, 2), views.along(0, -1, 1), views.along(0, 2)]
)
def test_a_view_cannot_leave_its_source(index):
    with pytest.raises(AssertionError, match="leaves its source"):
        views.view(meta(0, 4).node, (3,), [index])


def test_what_changes_nothing_makes_no_node():
    x = meta(0, 2, 3) + 1
    for same in (x.permute([0, 1]), x.reshape([2, 3]), x.broadcast_to([2, 3]), x.to(x.dtype), x.sum([])):
        assert same.node is x.node
    assert views.in_memory(tensor := meta(0, 2).node) is tensor


def test_a_reshape_copies_only_where_no_view_will_do():
    x, with_gaps = meta(0, 2, 1, 3, 4, strides=(12, 7, 4, 1)), meta(0, 2, 3, 4, strides=(16, 4, 1))
    assert (x.reshape([4, 6]).node.base, x.reshape([4, 6]).node.strides) == (0, (6, 1))
    assert with_gaps.reshape([2, 12]).node.strides == (16, 1)
    assert views.reshaped_in_place(with_gaps.node, (6, 4)) is None
    assert isinstance((-x).reshape([24]).node, graph.Map)
    assert isinstance((x + x).reshape([2, 3, 2, 2]).node, graph.View)
    assert isinstance((x + x).reshape([24]).node.base, graph.Temporary)
    assert isinstance(full((2, 3), 1, x.dtype).reshape([3, 2]).node, graph.Number)


def test_steps_that_cancel_are_dropped():
    index = [Affine(1, ((1, 2), (0, 3))), Affine(2, ((1, -1), (2, 1)))]
    assert views.combined(index, [1, 2], 10) == Affine(15, ((0, 3), (2, 2)))
