"""Windows over a padded axis, against plain loops."""

import itertools

import numpy as np
import pytest
from ir.benches import Bench, meta

import aclnn
from aclnn.ir.windows import Window, framed, slide

VALUES = np.arange(1, 15).reshape(2, 7)


def element(row, place, fill):
    return row[place] if 0 <= place < len(row) else fill


@pytest.mark.parametrize("rounds_up", [False, True])
def test_the_count_of_windows(rounds_up):
    for size, stride, before, after, dilation in itertools.product([1, 2, 3], [1, 2, 3, 5], [0, 1, 2], [0, 1], [1, 3]):
        starts = range(-before, 7 if rounds_up else 99, stride)
        end = 7 + after + (stride - 1) * rounds_up
        expected = sum(start + (size - 1) * dilation < end for start in starts)
        if after < size or not rounds_up:  # pooling, which alone rounds up, pads less than a window
            assert Window(size, stride, before, after, dilation).count(7, rounds_up) == expected
    assert Window(3).count(7) == 5 and Window(2, 2).count(7) == 3


def test_a_frame():
    bench = Bench()
    x = bench.tensor(VALUES)
    for start, length in itertools.product(range(-4, 10), [1, 2, 3, 9]):
        expected = [[element(row, place, -1) for place in range(start, start + length)] for row in VALUES]
        assert bench.value(framed(x, 1, start, length, -1)).tolist() == expected
    assert bench.value(framed(x, 0, -1, 2)).tolist() == [[0] * 7, list(VALUES[0])]


@pytest.mark.parametrize(("window", "count"), [(Window(3, 2, 1, 1), 4), (Window(2, 3, 2, 0, 3), 3), (Window(3, 4), 2)])
def test_sliding(window, count):
    bench = Bench()
    places = np.add.outer(np.arange(count) * window.stride, np.arange(window.size) * window.dilation) - window.before
    expected = [[[element(row, place, 0) for place in each] for each in places] for row in VALUES]
    assert bench.value(slide(bench.tensor(VALUES), 1, [window], (count,))).tolist() == expected


def test_windows_that_fit_read_the_tensor_itself():
    node = slide(meta(0, 8, 7), 0, [Window(2, 3), Window(3, 2)], (3, 3)).node
    assert (node.base, node.shape, node.strides) == (0, (3, 3, 2, 3), (21, 2, 7, 1))


def test_the_most_elements():
    assert framed(meta(0, 4, 3), 1, 0, 2**46).size == 2**48
    with pytest.raises(aclnn.Unsupported, match="padding included"):
        framed(meta(0, 4, 3), 1, 0, 2**46 + 1)
    with pytest.raises(aclnn.Unsupported, match="padding included"):
        slide(meta(0, 2**26), 0, [Window(2**25)], (2**25,))
