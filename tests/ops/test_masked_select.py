import math

import numpy as np
import oracle
import pytest
import torch
from buffers import DENSE, TRANSPOSED, Layout, Placed, layouts, shapes
from harness import INVALID, NULL, accepted_dtypes, assert_refused, meta, plan, refused
from hypothesis import given
from hypothesis import strategies as st
from oracle import A950, BEFORE_A2, CHIPS, P310, assert_same, by_chip, sample

import aclnn

VALUES = ["FLOAT", "FLOAT16", "DOUBLE", "INT8", "INT16", "INT32", "INT64", "UINT8", "BOOL"]
ONE_PER_WIDTH = ["INT8", "BF16", "FLOAT", "INT64"]


def coins(shape, share):
    return np.asarray(np.random.default_rng(2).random(shape, np.float32) < share)


def check(values, keep, x_layout=DENSE, mask_layout=DENSE, out_layout=DENSE, target=None, chip=A950):
    x, mask, target = Placed(values, x_layout), Placed(keep, mask_layout), target or oracle.NAMES[values.dtype]
    values, keep = np.broadcast_arrays(x.values, mask.values != 0)
    expected, out = oracle.cast(values[keep], target, chip), Placed.blank(target, (values.size,), out_layout)
    plan(chip, "MaskedSelect", x.tensor, mask.tensor, out.tensor).run()
    assert out.tensor.shape == expected.shape
    assert_same(out.read(), np.concatenate([expected, out.values[expected.size :]]))  # the tail is never written


def test_worked_examples():
    x = np.int32([[1, 2, 3], [4, 5, 6]])
    assert_same(aclnn.masked_select(x, np.array([True, False, True])), np.int32([1, 3, 4, 6]))
    assert_same(aclnn.masked_select(x, np.uint8([[0], [200]])), np.int32([4, 5, 6]))
    assert_same(aclnn.masked_select(x, x > 9), np.int32([]))
    assert_same(aclnn.masked_select(x[:0], x[:0] > 0), np.int32([]))


@pytest.mark.parametrize("chip", CHIPS)
def test_dtypes(chip):
    values, x, mask = by_chip(chip, VALUES, ["BF16"], ["UINT16", "UINT32", "UINT64"]), meta("FLOAT", 2), meta("BOOL", 2)
    assert accepted_dtypes(chip, "MaskedSelect", lambda d: (meta(d, 2), mask, x)) == values
    assert accepted_dtypes(chip, "MaskedSelect", lambda d: (x, mask, meta(d, 2))) == values
    assert accepted_dtypes(chip, "MaskedSelect", lambda d: (x, meta(d, 2), x)) == {"BOOL", "UINT8"}


@pytest.mark.parametrize(
    ("x", "mask", "out", "code", "match"),
    [
        (meta("STRING", [2]), meta("BOOL", [2]), None, NULL, "out"),
        (meta("STRING", [2]), meta("INT8", [3]), meta("STRING", [2]), INVALID, "self is DT_STRING"),
        (meta("FLOAT", [2]), meta("INT8", [3]), meta("STRING", [2]), INVALID, "mask is DT_INT8"),
        (meta("FLOAT", [2]), meta("BOOL", [3] * 9), meta("STRING", [2]), INVALID, "out is DT_STRING"),
        (meta("FLOAT", [2]), meta("BOOL", [3] * 9), meta("FLOAT", [2]), INVALID, "mask has 9 axes"),
        (meta("FLOAT", [2]), meta("BOOL", [3]), meta("FLOAT", [2]), INVALID, "broadcast"),
        (meta("FLOAT", [2, 1]), meta("BOOL", [3]), meta("FLOAT", [2, 3]), INVALID, r"shape \[6\]"),
        (meta("FLOAT", [0]), meta("BOOL", [1]), meta("FLOAT", [1]), INVALID, r"shape \[0\]"),
    ],
)
def test_the_first_failed_check_decides(x, mask, out, code, match):
    assert_refused("MaskedSelect", (x, mask, out), code, match)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("mask_shape", [(2, 3), (3,)])
def test_steps_and_kernels(chip, mask_shape):
    executor = plan(chip, "MaskedSelect", meta("FLOAT", (2, 3)), meta("BOOL", mask_shape), meta("FLOAT16", [6]))
    kernel = ("MaskedSelect", "AICPU") if chip in BEFORE_A2 else ("MaskedSelectV3", "AICORE")
    broadcasts = ["BroadcastTo"] * 2 * (mask_shape == (3,) and kernel[1] == "AICORE")
    assert executor.steps == ["Contiguous", "Contiguous", "Cast", "Cast", *broadcasts, kernel[0]]
    assert executor.kernels == [("Cast", "AICORE"), kernel]


def test_another_format_warns_on_every_call_and_reads_as_nd():
    x = aclnn.Tensor.from_buffer(np.float32([1, 2]), "FLOAT", (1, 1, 1, 2), format="NCHW")
    for _ in range(2):
        out = np.zeros(2, "f4")
        with pytest.warns(aclnn.AclnnWarning, match="NCHW") as caught:
            aclnn.plan("MaskedSelect", x, np.array([False, True]), out).run()
        assert out.tolist() == [2, 0]
        assert [warning.filename for warning in caught] == [__file__]


def test_each_run_finds_its_own_length():
    x, mask = np.float32([1, 2, 3]), np.array([True, False, False])
    executor = aclnn.plan("MaskedSelect", x, mask, np.zeros(3, "f4"))
    executor.run()
    (out,) = executor.outputs
    assert out.numpy().tolist() == [1]
    with refused(match="out has shape"):
        aclnn.plan("MaskedSelect", x, mask, out)
    mask[:] = True
    executor.run(stream=aclnn.Stream())  # no synchronize: phase 2 waits for the length
    assert out.numpy().tolist() == [1, 2, 3]


def test_plan_writes_a_strided_out_densely_but_the_function_follows_its_strides():
    x, mask, storage = np.float32([1, 2, 3]), np.array([True, False, True]), np.zeros(6, "f4")
    aclnn.plan("MaskedSelect", x, mask, aclnn.Tensor.from_buffer(storage, "FLOAT", [3], [2])).run()
    assert storage.tolist() == [1, 3, 0, 0, 0, 0]
    storage[:] = 0
    front = aclnn.masked_select(x, mask, out=storage[::2])
    assert storage.tolist() == [1, 0, 3, 0, 0, 0]
    assert front.tolist() == [1, 3] and np.shares_memory(front, storage)


@pytest.mark.parametrize("step", [0, -1])
def test_a_dense_write_may_not_leave_the_buffer(step):
    out = Placed.blank("FLOAT", (3,), Layout(steps=(step,)))
    with refused(match="out"):
        aclnn.plan("MaskedSelect", np.ones(3, "f4"), np.ones(3, bool), out.tensor).run()
    out.assert_untouched()


@pytest.mark.values
@pytest.mark.parametrize("name", ONE_PER_WIDTH)
def test_every_mask_of_sixteen_elements(name):
    keep = np.unpackbits(np.arange(1 << 16, dtype="u2").view("u1")).view(bool)
    check(sample(name, keep.shape), keep)


@pytest.mark.values
@pytest.mark.parametrize("name", ONE_PER_WIDTH)
def test_every_tail_length_against_an_unreadable_page(name):
    for size in range(1, 132):
        check(sample(name, (size,)), coins(size, 1 if size % 3 else 0.5))


@pytest.mark.values
@pytest.mark.parametrize(("target", "chip"), [("FLOAT16", P310), ("FLOAT16", A950), ("INT64", A950), ("BOOL", A950)])
def test_converts_to_the_dtype_of_out(target, chip):
    check(sample("FLOAT", (999,)), sample("UINT8", (999,)) & 0x82, target=target, chip=chip)


@pytest.mark.values
@given(st.data(), st.sampled_from(ONE_PER_WIDTH), shapes(), st.sampled_from([0.5, 0, 0.05, 1]))
def test_any_layout_and_broadcast(data, name, shape, share):
    squeezed = st.tuples(*[st.sampled_from([size, size, 1]) for size in shape])
    x_shape, mask_shape = (data.draw(squeezed)[data.draw(st.sampled_from([0, 0, 1])) :] for _ in range(2))
    drawn = [data.draw(layouts(len(own))) for own in (x_shape, mask_shape)]
    check(sample(name, x_shape), coins(mask_shape, share), *drawn)


@pytest.mark.values
@given(shapes(1, 3))
def test_agrees_with_torch(shape):
    x, mask = torch.arange(math.prod(shape)).reshape(shape), torch.from_numpy(coins(shape[-1], 0.5))
    assert torch.equal(aclnn.masked_select(x, mask), torch.masked_select(x, mask))


@pytest.mark.values
@pytest.mark.parametrize(
    ("name", "shape", "mask_shape", "share", "three_layouts"),
    [
        ("INT64", (4_400_003,), (4_400_003,), 0.99, (DENSE, DENSE, Layout(skew=3))),
        *[(name, (1_000_003,), (1_000_003,), share, ()) for name in ONE_PER_WIDTH for share in (0, 1e-4, 0.5, 1)],
        ("FLOAT", (1031, 517), (1031, 517), 0.5, (TRANSPOSED,)),
        ("FLOAT", (1031, 517), (1031, 517), 0.5, (DENSE, TRANSPOSED)),
        ("FLOAT", (1031, 517), (517,), 0.5, ()),
        ("FLOAT", (1031, 1), (1, 517), 0.5, ()),
        ("FLOAT", (500_001,), (), 1, ()),
        *[("FLOAT", (60_001, n), mask, 0.5, ()) for n in range(2, 10) for mask in ((60_001, 1), (n,))],
    ],
)
def test_large(name, shape, mask_shape, share, three_layouts, set_threads):
    set_threads(3)
    check(sample(name, shape), coins(mask_shape, share), *three_layouts)
