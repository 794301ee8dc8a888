import numpy as np
import pytest
import torch
from buffers import DENSE, TRANSPOSED, Layout, Placed, layouts, shapes
from harness import INVALID, NULL, STEP_FAILED, accepted_dtypes, assert_refused, meta, plan, refused
from hypothesis import given
from hypothesis import strategies as st
from oracle import CHIPS, NUMPY, assert_same, by_chip, sample

import aclnn

VALUES = ["FLOAT", "FLOAT16", "INT32", "INT64", "INT8", "UINT8"]
ONE = meta("FLOAT", [1])


def check(name, shape, classes, axis, label_dtype="int64", label_layout=DENSE, out_layout=DENSE):
    labels = Placed(np.random.default_rng(3).integers(-1, classes + 1, shape).astype(label_dtype), label_layout)
    on, off = (Placed(np.array([value], NUMPY[name])) for value in (7, 3))
    is_hot = np.moveaxis(labels.values[..., None] == np.arange(classes), -1, axis)
    out = Placed.blank(name, is_hot.shape, out_layout)
    aclnn.plan("OneHot", labels.tensor, classes, on.tensor, off.tensor, axis, out.tensor).run()
    assert_same(out.read(), np.where(is_hot, on.values[0], off.values[0]))


def test_worked_examples():
    labels = np.int64([2, -1, 3, 2**32])
    assert_same(aclnn.one_hot(labels, 3), np.int64([[0, 0, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]]))
    smoothed = aclnn.one_hot(np.int32([1, 0, 1]), 2, on_value=0.75, off_value=0.25, axis=0, dtype="float16")
    assert_same(smoothed, np.float16([[0.25, 0.75, 0.25], [0.75, 0.25, 0.75]]))
    assert aclnn.one_hot(labels, 0).shape == (4, 0)
    assert aclnn.one_hot(labels[:1], 3, out=np.ones((1, 3), "f4")).tolist() == [[0, 0, 1]]
    assert aclnn.one_hot(labels[:1], 3, on_value=2**63 - 1).tolist() == [[0, 0, 2**63 - 1]]


def test_only_the_first_element_of_each_value_is_read():
    on, off = sample("FLOAT", (2, 3))[::-1, 1:], np.array(-0.0, "f4")
    assert_same(aclnn.call("OneHot", np.int32([1]), 2, on, off, -1), np.float32([[-0.0, on[0, 0]]]))


@pytest.mark.parametrize(("value", "dtype"), [(0.9, "int64"), (256, "uint8"), (-1, "uint8"), (np.nan, "int32")])
@pytest.mark.parametrize("name", ["on_value", "off_value"])
def test_refuses_a_value_that_an_integer_cannot_hold(name, value, dtype):
    with refused(match=name):
        aclnn.one_hot(np.int32([0]), 2, dtype=dtype, **{name: value})


@pytest.mark.parametrize("chip", CHIPS)
def test_dtypes(chip):
    labels = accepted_dtypes(chip, "OneHot", lambda d: (meta(d, []), 1, ONE, ONE, -1, ONE))
    assert labels == by_chip(chip, ["INT32", "INT64"], [], ["UINT8"])
    values = accepted_dtypes(chip, "OneHot", lambda d: (meta("INT32", []), 1, meta(d, 1), meta(d, 1), -1, meta(d, 1)))
    assert values == by_chip(chip, VALUES[:4], [], VALUES[4:])


@pytest.mark.parametrize(
    ("labels", "classes", "off", "axis", "out_shape", "code", "match"),
    [
        (meta("FLOAT", [2]), -1, None, 5, [9], NULL, "offValue"),
        (meta("FLOAT", [2]), -1, meta("INT32", [1]), 5, [9], INVALID, "self is DT_FLOAT"),
        (meta("INT32", [2]), -1, meta("INT32", [1]), 5, [9], INVALID, "offValue is DT_INT32"),
        (meta("INT32", [1] * 8), 1, ONE, -1, [1] * 9, INVALID, "axes"),
        (meta("INT32", [2]), -1, ONE, 5, [9], INVALID, "numClasses is -1"),
        (meta("INT32", [0]), 0, ONE, -1, [0, 0], INVALID, "numClasses is 0"),
        (meta("INT32", [2]), 3, ONE, 2, [2, 3], INVALID, "axis is 2"),
        (meta("INT32", [2]), 3, ONE, -2, [3, 2], INVALID, "axis is -2"),
        (meta("INT32", [2]), 3, meta("FLOAT", [0]), 0, [2, 3], INVALID, r"shape \[3, 2\]"),
        (meta("INT32", [2]), 3, meta("FLOAT", [0]), 0, [3, 2], STEP_FAILED, "offValue"),
    ],
)
@pytest.mark.parametrize("chip", CHIPS[::2])
def test_the_first_failed_check_decides(chip, labels, classes, off, axis, out_shape, code, match):
    assert_refused("OneHot", (labels, classes, ONE, off, axis, meta("FLOAT", out_shape)), code, match, chip)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("format", ["ND", "NCHW"])
def test_steps_and_kernels(chip, format):
    executor = plan(chip, "OneHot", meta("INT32", [1] * 4, format=format), 1, ONE, ONE, 4, meta("FLOAT", [1] * 5))
    assert executor.steps == ["Contiguous", "ReFormat", "OneHot", "ViewCopy"]
    assert executor.kernels == [("OneHot", "AICORE")]
    assert plan(chip, "OneHot", meta("INT32", [0]), 3, meta("FLOAT", [0]), ONE, -1, meta("FLOAT", [0, 3])).steps == []


@pytest.mark.share
@pytest.mark.values
@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("label_dtype", ["uint8", "int32", "int64"])
def test_every_dtype_and_narrow_row(name, label_dtype):
    for classes in [*range(1, 19), 33, 64, 65, 300]:  # 300 classes would wrap a comparison in bytes
        check(name, (41,), classes, -1, label_dtype)


@pytest.mark.values
@given(st.data(), st.sampled_from(["INT8", "FLOAT16", "FLOAT", "INT64"]), shapes(0, 3, 600), shapes(1, 1))
def test_any_layout_and_axis(data, name, shape, classes):
    drawn = map(data.draw, (layouts(len(shape)), layouts(len(shape) + 1, output=True)))
    check(name, shape, *classes, data.draw(st.integers(-1, len(shape))), "int32", *drawn)


@pytest.mark.values
@given(shapes(0, 3, 600), st.integers(1, 70))
def test_agrees_with_torch(shape, classes):
    labels = torch.randint(classes, shape, generator=torch.Generator().manual_seed(0))
    assert torch.equal(aclnn.one_hot(labels, classes), torch.nn.functional.one_hot(labels, classes))


@pytest.mark.values
@pytest.mark.parametrize(
    ("name", "shape", "classes", "axis", "both_layouts"),
    [
        ("INT64", (4301,), 1001, -1, ()),
        ("FLOAT", (8501,), 1001, 0, (DENSE, Layout(skew=1))),
        ("INT64", (1_500_001,), 3, -1, ()),
        ("UINT8", (3,), 400_001, -1, ()),
        ("FLOAT16", (101, 103), 67, 1, (TRANSPOSED,)),
        ("FLOAT", (4001,), 130, -1, (DENSE, TRANSPOSED)),
        *[(name, (100_003,), classes, -1, ()) for name in ("INT8", "FLOAT") for classes in range(1, 10)],
        *[("FLOAT", (20_001, width), 5, 1, ()) for width in (2, 3, 9)],
    ],
)
def test_large(name, shape, classes, axis, both_layouts, set_threads):
    set_threads(3)
    check(name, shape, classes, axis, "int64", *both_layouts)
