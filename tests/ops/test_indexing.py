"""What the tables of the moving operators cannot say: faults, bits, overlaps, and the memory that is used."""

import en_dtypes
import ml_dtypes
import numpy as np
import pytest
from buffers import Placed
from harness import STEP_FAILED, meta, plan, refused
from oracle import A2, A950, B310, P310, assert_same

import aclnn
from aclnn.core.status import Status

VECTOR_CORE_EXCEPTION = Status.ACL_ERROR_RT_VECTOR_CORE_EXCEPTION

# The lowest index that each takes for an axis of 4, and its arguments around `x`, `index` and `out`.
PICKERS = {
    "GatherV2": (-4, lambda x, index, out: (x, 0, index, out[:3])),
    "IndexSelect": (0, lambda x, index, out: (x, 0, index, out[:3])),
    "Gather": (-4, lambda x, index, out: (x, 0, index, out[:3])),
    "IndexCopy": (0, lambda x, index, out: (x, 0, index, x[:3], out)),
    "InplaceIndexCopy": (0, lambda x, index, out: (out, 0, index, x[:3])),
    "Scatter": (-4, lambda x, index, out: (x, 0, index, x, 0, out)),
    "InplaceScatter": (-4, lambda x, index, out: (out, 0, index, x, 0)),
    "ScatterValue": (-4, lambda x, index, out: (x, 0, index, 1.0, 0, out)),
    "InplaceScatterValue": (-4, lambda x, index, out: (out, 0, index, 1.0, 0)),
}

# What each makes of a matrix of 4 by 6, and NumPy's way to the same.
ROWS = np.array([3, 0, 2, 1])
MOVES = {
    "Cat": (lambda x: ([x, x], 1), lambda x: np.hstack([x, x])),
    "Stack": (lambda x: ([x, x], 1), lambda x: np.stack([x, x], 1)),
    "Permute": (lambda x: (x, [1, 0]), np.transpose),
    "Flip": (lambda x: (x, [0, 1]), np.flip),
    "Roll": (lambda x: (x, [1, 2], [0, 1]), lambda x: np.roll(x, (1, 2), (0, 1))),
    "Repeat": (lambda x: (x, [2, 3]), lambda x: np.tile(x, (2, 3))),
    "RepeatInterleaveInt": (lambda x: (x, 2, 48), lambda x: np.repeat(x, 2)),
    "RepeatInterleaveIntWithDim": (lambda x: (x, 2, 0, 8), lambda x: np.repeat(x, 2, 0)),
    "ConstantPadNd": (lambda x: (x, [1, 2, 2, 1], 0), lambda x: np.pad(x, ((2, 1), (1, 2)))),
    "ReflectionPad1d": (lambda x: (x, [2, 3]), lambda x: np.pad(x, ((0, 0), (2, 3)), "reflect")),
    "Tril": (lambda x: (x, 1), lambda x: np.tril(x, 1)),
    "IndexSelect": (lambda x: (x, 0, ROWS), lambda x: x[ROWS]),
    "Gather": (lambda x: (x, 0, ROWS[:, None]), lambda x: x[ROWS, :1]),
    "IndexCopy": (lambda x: (x, 0, ROWS, x), lambda x: x[np.argsort(ROWS)]),
}


def run(name, *arguments, chip=A950):
    planned = plan(chip, name, *arguments)
    planned.run()
    return planned


@pytest.mark.parametrize("name", PICKERS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_bad_index_faults_before_anything_is_written(name, dtype):
    lowest, arguments = PICKERS[name]
    x, out = np.arange(4, dtype="f4"), np.full(4, 9, "f4")
    for bad in (4, lowest - 1, np.iinfo(dtype).min):
        with refused(VECTOR_CORE_EXCEPTION, rf"index\[2\] is {bad}, outside the range \[{lowest}, 4\) of axis 0"):
            run(name, *arguments(x, np.array([1, 3, bad], dtype), out), chip=A2)
        assert (out == 9).all()
    run(name, *arguments(x, np.array([1, 3, lowest], dtype), out), chip=A2)


@pytest.mark.parametrize("name", MOVES)
@pytest.mark.parametrize(("dtype", "signalling"), [("f4", 0xFF800001), ("f2", 0xFC01), (ml_dtypes.bfloat16, 0xFF81)])
def test_moves_keep_nan_payloads_and_need_no_temporary(name, dtype, signalling):
    arguments, reference = MOVES[name]
    codes = np.arange(signalling, signalling + 48, dtype=f"u{np.dtype(dtype).itemsize}").reshape(4, 12)[:, :6]
    expected = reference(codes)
    out = np.zeros(expected.shape, dtype)
    planned = run(name, *arguments(codes.view(dtype)), out)
    assert_same(out.view(codes.dtype), expected)
    assert planned._plan.program.arena_bytes == 0


@pytest.mark.parametrize("name", ["Cat", "ConstantPadNd", "ReflectionPad1d", "Gather"])
def test_scales_are_moved_as_bytes(name):
    arguments, reference = MOVES[name]
    codes = np.arange(232, 256, dtype="u1").reshape(4, 6)
    assert_same(aclnn.call(name, *arguments(codes.view(ml_dtypes.float8_e8m0fnu))).view("u1"), reference(codes))


@pytest.mark.parametrize("name", ["Flip", "Roll", "Tril", "IndexSelect", "IndexCopy"])
def test_the_output_may_be_the_input(name):
    arguments, reference = MOVES[name]
    x = np.arange(24, dtype="f4").reshape(4, 6)
    expected = reference(x.copy())
    run(name, *arguments(x), x)
    assert_same(x, expected)


def test_a_copy_reads_its_source_before_overwriting_it():
    x = np.arange(100, dtype="f4")
    run("InplaceCopy", x[1:], x[:-1])
    assert x.tolist() == [0, *range(99)]


def test_rows_are_replaced_in_place_without_a_pass_over_the_others():
    planned = plan(A2, "InplaceIndexCopy", meta("FLOAT", (4096, 64)), 0, meta("INT64", (2,)), meta("FLOAT", (2, 64)))
    assert len(planned._plan.program.passes) == 1


def test_of_two_rows_for_one_place_the_last_stays():
    x = np.zeros((2, 3), "f4")
    run("InplaceIndexCopy", x, 0, np.array([1, 1]), np.arange(6, dtype="f4").reshape(2, 3))
    assert x.tolist() == [[0, 0, 0], [3, 4, 5]]


@pytest.mark.parametrize("name", ["GatherV2", "IndexSelect"])
def test_picking_from_an_empty_axis_warns_that_nothing_is_written(name):
    with pytest.warns(aclnn.AclnnWarning, match="a card sets none, as self is empty"):
        aclnn.call(name, np.zeros((3, 0), "f4"), 1, np.array([0]))


def test_the_output_of_arange_decides_its_length():
    short, long = np.zeros((2, 2), "i4"), np.zeros(8, "i4")
    run("Arange", 0, 6, 1, short)
    with pytest.warns(aclnn.AclnnWarning, match="a card sets only 6"):
        run("Arange", 0, 6, 1, long)
    assert (short.tolist(), long.tolist()) == ([[0, 1], [2, 3]], list(range(8)))


def test_stack_gives_an_inner_status_for_a_null_argument():
    with refused(STEP_FAILED, "tensors is null"):
        plan(A2, "Stack", None, 0, meta("FLOAT", [1, 2]))
    with refused(STEP_FAILED, "out is null"):
        plan(A2, "Stack", [meta("FLOAT", [2])], 0, None)


@pytest.mark.parametrize(("value", "code"), [(1, 127), (2.0**-126, 1), (2.0**127, 254)])
def test_scales_are_padded_with_a_power_of_two(value, code):
    padded = aclnn.call("ConstantPadNd", np.ones(1, ml_dtypes.float8_e8m0fnu), [1, 0], value)
    assert padded.view("u1").tolist() == [code, 127]


def test_an_empty_index_copy_is_marked_because_a_card_copies_nothing():
    x, out = np.ones((3, 2), "f4"), np.zeros((3, 2), "f4")
    with pytest.warns(aclnn.AclnnWarning, match="a card leaves outRef unwritten"):
        planned = run("IndexCopy", x, 0, np.zeros(0, "i8"), x[:0], out)
    assert planned._plan.departures and (out == 1).all()


@pytest.mark.parametrize(
    ("chip", "name", "arguments", "expected"),
    [
        (B310, "Arange", (0, 4, 1, meta("INT64", [4])), [("Range", "AICPU")]),
        (P310, "Arange", (0, 4, 1, meta("INT64", [4])), [("Range", "AICORE")]),
        (A2, "InplaceZero", (meta("INT16", [4]),), [("ZerosLike", "AICPU")]),
        (A2, "InplaceCopy", (meta("FLOAT", [4]), meta("FLOAT", [4])), []),
        (A2, "InplaceCopy", (meta("FLOAT", [4]), meta("DOUBLE", [1])), [("Cast", "AICPU")]),
        (A2, "Cat", ([meta("INT8", [4])], 0, meta("FLOAT", [4])), [("Cast", "AICORE")]),
        (A2, "Cat", ([meta("INT8", [2])] * 2, 0, meta("FLOAT", [4])), [("ConcatD", "AICORE"), ("Cast", "AICORE")]),
    ],
)
def test_the_kernels_of_a_card(chip, name, arguments, expected):
    assert [(kernel, getattr(core, "name", core)) for kernel, core in plan(chip, name, *arguments).kernels] == expected


@pytest.mark.parametrize(("name", "reference"), [("Cat", np.concatenate), ("Stack", np.stack), ("Sum", sum)])
def test_a_list_of_a_thousand_tensors(name, reference):
    tensors = list(np.arange(3000, dtype="i4").reshape(1000, 3))
    assert_same(aclnn.call(name, tensors), reference(tensors))


@pytest.mark.parametrize(
    ("name", "dtype"), [("FLOAT4_E2M1", ml_dtypes.float4_e2m1fn), ("FLOAT4_E1M2", en_dtypes.float4_e1m2)]
)
def test_packed_elements_are_joined_and_padded(name, dtype):
    codes = np.arange(24, dtype="u1").reshape(4, 6) % 16
    x, wide = Placed(codes.view(dtype)).tensor, codes.view(dtype).astype("f4")
    for operator, arguments, expected in [
        ("Cat", ([x, x], 1), np.hstack([codes, codes])),
        ("Cat", ([wide, wide], 1), np.hstack([codes, codes])),
        ("ConstantPadNd", (x, [2, 4, 1, 0], 0), np.pad(codes, ((1, 0), (2, 4)))),
    ]:
        out = Placed.blank(name, expected.shape)
        run(operator, *arguments, out.tensor)
        assert_same(out.read().view("u1"), expected)


@pytest.mark.parametrize(("shape", "out"), [((0, 2, 4), (0, 3, 6)), ((0, 2, 4), (5, 2, 6)), ((1, 2, 4), (0, 2, 6))])
def test_a_reflection_of_nothing_checks_only_the_padded_axes(shape, out):
    assert plan(A950, "ReflectionPad1d", meta("FLOAT", shape), [1, 1], meta("FLOAT", out)).steps == []


@pytest.mark.values
@pytest.mark.parametrize(("axis", "dtype"), [(1, "f4"), (0, "i8")])
def test_a_large_scatter_adds_at_repeated_places_in_order(axis, dtype):
    random = np.random.default_rng(0)
    table, values = ((random.standard_normal(shape) * 99).astype(dtype) for shape in [(300, 301), (299, 293)])
    index, expected = random.integers(7, size=values.shape), table.copy()
    places = [*np.indices(index.shape)]
    places[axis] = index
    np.add.at(expected, tuple(places), values)
    np.testing.assert_array_equal(aclnn.call("ScatterAdd", table, axis, index, values), expected)


@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize(
    ("table_shape", "axis", "picks", "calls"),
    [
        ((50, 33, 20), 1, (50, 40, 20), 1),
        ((50, 33, 20), 1, (50, 40, 19), 1),
        ((300, 99), 1, (299, 99), 2),
        ((99, 300), 0, (99, 300), 2),
    ],
)
def test_a_table_is_filled_slab_by_slab_where_each_has_its_own_stores(table_shape, axis, picks, calls, is_in_place):
    random = np.random.default_rng(0)
    for more in range(8):  # the later lengths come from a template
        shapes = [(shape[0] + more, *shape[1:]) for shape in (table_shape, picks)]
        table, values = (random.standard_normal(shape, "f4") for shape in shapes)
        index, expected = random.integers(table.shape[axis], size=values.shape), table.copy()
        places = [*np.indices(index.shape)]
        places[axis] = index
        np.add.at(expected, tuple(places), values)
        out = table if is_in_place else np.full_like(table, np.nan)
        executor = aclnn.plan("ScatterAdd", table, axis, index, values, out)
        assert len(executor._plan.compiled.passes) == calls
        executor.run()
        np.testing.assert_array_equal(out, expected)
