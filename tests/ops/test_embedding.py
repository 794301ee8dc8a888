import numpy as np
import pytest
import torch
from buffers import DENSE, TRANSPOSED, Layout, Placed, layouts, shapes
from harness import INVALID, NULL, STEP_FAILED, accepted_dtypes, assert_refused, meta, plan, refused
from hypothesis import given
from hypothesis import strategies as st
from oracle import A2, A3, A910, A950, B310, CHIPS, ORDINARY, P310, assert_same, by_chip, sample

import aclnn

WEIGHTS = [name for name in ORDINARY if name not in ("UINT16", "UINT32", "UINT64")]
IN_PLACE = ["Embedding", "ViewCopy"]
KERNEL, GATHER, FAST_GATHER = (
    ["Contiguous", "Contiguous", step, "ViewCopy"] for step in ("Embedding", "GatherV2", "GatherV2WithImplMode")
)


def check(name, table, lookups, index_dtype="int64", weight_layout=DENSE, index_layout=DENSE, out_layout=DENSE):
    weight = Placed(sample(name, table), weight_layout)
    picks = np.random.default_rng(1).integers(0, table[0], lookups).astype(index_dtype)
    picks.flat[0], picks.flat[-1] = 0, table[0] - 1  # the rows beside the unreadable pages
    indices, out = Placed(picks, index_layout), Placed.blank(name, (*lookups, table[1]), out_layout)
    aclnn.plan("Embedding", weight.tensor, indices.tensor, out.tensor).run()
    assert_same(out.read(), weight.values[indices.values], nan_payloads=True)
    weight.assert_untouched()


def test_worked_example():
    rows = aclnn.embedding(np.float32([[1, 2], [3, 4], [5, 6]]), np.int32([[2, 0], [1, 2]]))
    assert_same(rows, np.float32([[[5, 6], [1, 2]], [[3, 4], [5, 6]]]))


@pytest.mark.parametrize("chip", CHIPS)
def test_dtypes(chip):
    weights = accepted_dtypes(chip, "Embedding", lambda d: (meta(d, [3, 2]), meta("INT32", [4]), meta(d, [4, 2])))
    assert weights == by_chip(chip, WEIGHTS, ["BF16"])
    found = accepted_dtypes(chip, "Embedding", lambda d: (meta("INT8", [3, 2]), meta(d, [4]), meta("INT8", [4, 2])))
    assert found == {"INT32", "INT64"}


@pytest.mark.parametrize(
    ("weight", "indices", "out", "code", "match"),
    [
        (meta("STRING", [3, 2]), None, meta("FLOAT", [4, 2]), NULL, "indices"),
        (meta("UINT16", [3, 2]), meta("INT8", [4]), meta("FLOAT", [9]), INVALID, "weight is DT_UINT16"),
        (meta("INT32", [3, 2]), meta("INT8", [4]), meta("FLOAT", [9]), INVALID, "out is DT_FLOAT"),
        (meta("FLOAT", [1] * 9), meta("INT8", [4]), meta("FLOAT", [9]), INVALID, "indices is DT_INT8"),
        (meta("FLOAT", [3, 2]), meta("INT32", [1] * 8), meta("FLOAT", [1] * 9), INVALID, "out has 9 axes"),
        (meta("FLOAT", [0, 2]), meta("INT32", [4]), meta("FLOAT", [5, 2]), INVALID, "out has shape"),
        (meta("FLOAT", [3, 2]), meta("INT32", [4]), meta("FLOAT", [4, 3]), STEP_FAILED, "out has shape"),
        (meta("FLOAT", []), meta("INT32", [1]), meta("FLOAT", [1, 1]), STEP_FAILED, "weight"),
        (meta("FLOAT", [3]), meta("INT32", [4]), meta("FLOAT", [4, 1]), STEP_FAILED, "weight"),
        (meta("FLOAT", [3, 2, 2]), meta("INT32", [4]), meta("FLOAT", [4, 2]), STEP_FAILED, "weight"),
    ],
)
def test_the_first_failed_check_decides(weight, indices, out, code, match):
    assert_refused("Embedding", (weight, indices, out), code, match)


@pytest.mark.parametrize(
    ("chip", "weight", "indices", "steps"),
    [
        # Rows of 2048 bytes with 32 indices, and more than INT32_MAX elements, leave the 950's own kernel.
        (A950, meta("FLOAT", [9, 511]), meta("INT32", [32]), KERNEL),
        (A950, meta("FLOAT", [9, 512]), meta("INT32", [31]), KERNEL),
        (A950, meta("FLOAT", [9, 512]), meta("INT32", [32]), GATHER),
        (A950, meta("INT8", [2**31 - 1, 1]), meta("INT32", [2**31 - 1]), KERNEL),
        (A950, meta("INT8", [2**31, 1]), meta("INT32", [4]), GATHER),
        (A950, meta("INT8", [9, 2]), meta("INT32", [2**30]), GATHER),
        (A950, meta("COMPLEX128", [9, 2]), meta("INT32", [4]), GATHER),
        # Over 98304 bytes of table, in aligned rows of 128 bytes or more, each read at least 101 times.
        *[(chip, meta("FLOAT", [769, 32]), meta("INT32", [769 * 101]), FAST_GATHER) for chip in (A2, A3)],
        *[(chip, meta("FLOAT", [769, 32]), meta("INT32", [769 * 101]), GATHER) for chip in (B310, P310, A910)],
        (A2, meta("FLOAT", [769, 32]), meta("INT32", [769 * 101 - 1]), GATHER),
        (A2, meta("FLOAT", [768, 32]), meta("INT32", [10**6]), GATHER),
        (A2, meta("FLOAT", [2000, 24]), meta("INT32", [10**6]), GATHER),
        (A2, meta("FLOAT", [2000, 33]), meta("INT32", [10**6]), GATHER),
        # Views are read in place with runs of 128 bytes, or below 8192 bytes of output a core.
        (A950, meta("FLOAT", [9, 32], [40, 1]), meta("INT32", [1000, 100]), IN_PLACE),
        (A950, meta("FLOAT", [9, 31], [40, 1]), meta("INT32", [1000, 100]), KERNEL),
        (A950, meta("FLOAT", [9, 512], [600, 1]), meta("INT32", [8, 8]), IN_PLACE),
        (A950, meta("FLOAT", [9, 2], [1, 9]), meta("INT32", [1, 56 * 1024 - 1]), IN_PLACE),
        (A950, meta("FLOAT", [9, 2], [1, 9]), meta("INT32", [1, 56 * 1024]), KERNEL),
        ("Ascend950PR_9599", meta("FLOAT", [9, 2], [1, 9]), meta("INT32", [1, 56 * 1024]), IN_PLACE),
        (A950, meta("FLOAT", [9, 32], [40, 1]), meta("INT32", [4]), KERNEL),
        (A950, meta("FLOAT", [9, 32], [40, 1]), meta("INT32", [4, 4], [0, 1]), KERNEL),
        (A950, meta("FLOAT", [9, 32]), meta("INT32", [4, 4]), KERNEL),
        (A2, meta("FLOAT", [9, 32], [40, 1]), meta("INT32", [4, 4]), GATHER),
        # Strided indices must fit 120 KiB a core: 15360 of them, one being spare, and counted here in 64s.
        (A950, meta("FLOAT", [9, 32]), meta("INT64", [56, 15296], [1, 56]), IN_PLACE),
        (A950, meta("FLOAT", [9, 32]), meta("INT64", [56, 15297], [1, 56]), KERNEL),
    ],
)
def test_routes(chip, weight, indices, steps):
    executor = plan(chip, "Embedding", weight, indices, meta(weight.dtype, (*indices.shape, weight.shape[1])))
    assert executor.steps == steps
    assert [name for name, _ in executor.kernels] == ["Embedding" if "Embedding" in steps else "GatherV2"]


def test_a_strided_out_rules_out_reading_in_place():
    out = meta("FLOAT", [4, 4, 32], [256, 64, 1])
    assert aclnn.plan("Embedding", meta("FLOAT", [9, 32], [40, 1]), meta("INT32", [4, 4]), out).steps == KERNEL


def test_an_empty_table_leaves_out_alone():
    out = Placed.blank("FLOAT", (2, 3))
    executor = aclnn.plan("Embedding", np.zeros((0, 3), "f4"), np.int32([5, 6]), out.tensor)
    executor.run()
    assert executor.steps == []
    out.assert_untouched()
    assert_same(aclnn.embedding(np.zeros((0, 3), "f4"), [5, 6]), np.zeros((2, 3), "f4"))  # never stale memory


@pytest.mark.parametrize("table", [(3,), (3, 1, 1)])
def test_any_rank_of_weight_gives_a_single_element(table):
    out = np.zeros((1, 1), "f4")
    aclnn.plan("Embedding", np.float32([4, 5, 6]).reshape(table), np.int32([2]), out).run()
    assert out.item() == 6


@pytest.mark.parametrize(
    ("chip", "dtype", "core", "code"),
    [
        (A950, "f8", "AICORE", 507035),
        (A2, "f4", "AICORE", 507035),
        (P310, "f4", "AICORE", 507015),
        (A910, "f4", "AICORE", 507015),
        (A2, "f8", "AICPU", 507018),
        (A950, "c16", "AICPU", 507018),
    ],
)
def test_the_status_of_a_bad_index_follows_the_core(chip, dtype, core, code):
    executor = plan(chip, "Embedding", np.ones((5, 2), dtype), np.int32([[0, 1], [7, 2]]), np.ones((2, 2, 2), dtype))
    assert executor.kernels[0][1] == core
    with refused(code, r"indices\[1, 0\] is 7.*\[0, 5\)"):
        executor.run()


@pytest.mark.values
@pytest.mark.parametrize("bad", [np.int32(-1), np.int32(5), np.int32(-(2**31)), np.int64(2**32), np.int64(-(2**63))])
@pytest.mark.parametrize(("count", "position"), [(1, 0), (67, 66), (300_001, 150_000), (300_001, 300_000)])
@pytest.mark.parametrize("step", [1, -2])
def test_a_bad_index_writes_nothing(bad, count, position, step):
    picks = np.zeros(count, bad.dtype)
    picks[position] = bad
    weight, out = Placed(sample("FLOAT", (5, 3))), Placed.blank("FLOAT", (count, 3))
    with refused(507035, rf"\[{position}\] is {bad}"):
        aclnn.plan("Embedding", weight.tensor, Placed(picks, Layout(steps=(step,))).tensor, out.tensor).run()
    out.assert_untouched()


@pytest.mark.values
@pytest.mark.parametrize("name", [*WEIGHTS, "BF16"])
def test_copies_rows_of_every_width_bit_for_bit(name):
    for width in [*range(1, 20), 31, 32, 33, 63, 64, 65, 129, 300]:
        check(name, (11, width), (37,), "int32", Layout(at_start=width % 4 == 0))


@pytest.mark.values
@given(st.data(), st.sampled_from(["INT8", "BF16", "FLOAT", "INT64", "COMPLEX128"]), shapes(2, 2), shapes(0, 3, 300))
def test_any_layout(data, name, table, lookups):
    drawn = map(data.draw, (layouts(2), layouts(len(lookups)), layouts(len(lookups) + 1, output=True)))
    check(name, table, lookups, data.draw(st.sampled_from(["int32", "int64"])), *drawn)


@pytest.mark.values
@given(shapes(2, 2), shapes(0, 2, 300))
def test_agrees_with_torch(table, lookups):
    seeded = torch.Generator().manual_seed(0)
    weight, indices = torch.randn(table, generator=seeded), torch.randint(table[0], lookups, generator=seeded)
    assert torch.equal(aclnn.embedding(weight, indices), torch.nn.functional.embedding(indices, weight))


@pytest.mark.values
@pytest.mark.parametrize(
    ("name", "table", "lookups", "three_layouts"),
    [
        ("FLOAT", (1000, 768), (11, 1001), ()),
        ("FLOAT16", (1000, 771), (22_001,), (DENSE, DENSE, Layout(skew=1))),
        ("DOUBLE", (1000, 3), (1_500_001,), ()),
        ("FLOAT", (3, 400_001), (5,), ()),
        ("FLOAT", (1001, 130), (61, 67), (TRANSPOSED, TRANSPOSED)),
        ("FLOAT", (1001, 130), (4001,), (DENSE, DENSE, TRANSPOSED)),
        *[(name, (5003, width), (100_003,), ()) for name in ("INT8", "FLOAT") for width in range(1, 10)],
    ],
)
def test_large(name, table, lookups, three_layouts, set_threads):
    set_threads(3)
    check(name, table, lookups, "int64", *three_layouts)
