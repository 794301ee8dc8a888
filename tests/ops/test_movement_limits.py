"""Both sides of the rules of the operators that make, move and fold elements."""

from math import inf

import numpy as np
import pytest
from harness import STEP_FAILED, UNSUPPORTED, meta, plan
from limits import assert_limit, kernels, planned, warns
from oracle import A2, A910, A950, B310, P310
from table_runs import output_specs
from tables import T

import aclnn

NIBBLES = {"chip": A950, "dtype": "FLOAT4_E2M1"}


def places(*shape):
    return T(*shape, dtype="INT64")


def shaped(shape):
    """As `out`, where the number in question is its shape."""
    return [T(*shape)]


@pytest.mark.parametrize(
    "bounds",
    [(0, 7, 2), (7, 0, -2), (0, 6, 2), (3, 3, 1), (0, 7, 2.5), (0.5, 7, 2), (0, 1, 0.1), (0, 1.0, 1), (0, 0.5, 1)],
)
def test_the_length_of_a_range(bounds):
    assert output_specs("Arange", bounds)[0].shape == np.arange(*bounds).shape


def test_the_length_of_a_range_of_integers_is_exact():
    assert output_specs("Arange", (0, 2**60 + 1, 2**60))[0].shape == (2,)


@pytest.mark.parametrize(("bounds", "count"), [((0, 5, 1), 5), ((1, 13, 3), 4), ((9, 1, -2), 4), ((3, 3, 1), 0)])
def test_a_range_warns_from_two_elements_too_many(bounds, count):
    sizes = count, count + 1, count + 2, count + 3
    assert [warns("Arange", *bounds, out=[T(size)]) for size in sizes] == [False, False, True, True]


def test_a_step_must_lead_to_the_end():
    def limit(dtype, takes, refuses):
        assert_limit("Arange", lambda n: n, takes, refuses, "must lead", out=lambda n: [T(1)], dtype=dtype)

    never = [(1, 0, 1), (0, 1, -1), (0, 1, 0), (1, 0, 0), (1, 1, 0)]
    limit("INT32", [(0, 1, 1), (1, 0, -1), (1, 1, 1), (1, 1, -1), (1.5, 1, 1)], [*never, (0, 1, 0.5)])
    limit("DOUBLE", [(0, 1, 0.5), (1, 0, -0.5), (0, 1, 2.0**-200)], [*never, (1 + 1e-10, 1, 1)])
    limit("FLOAT", [(1 + 1e-10, 1, 1), (0, 1, 2.0**-149), (1, 0, -(2.0**-149))], [*never, (1, 2, 2.0**-150)])


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_float_is_true_from_its_epsilon_on(kind):
    epsilon, x = np.finfo(kind).eps, np.zeros(1, bool)
    for value, truth in [(epsilon, True), (np.nextafter(epsilon, kind(0)), False), (-epsilon, True), (kind(0), False)]:
        aclnn.call("InplaceFillScalar", x, value)
        assert x[0] == truth


def test_the_powers_of_two_that_can_pad():
    powers = {0: 0, 2.0**-126: 1, 0.5: 126, 1: 127, 2.0**127: 254}
    for value, code in powers.items():
        buffer = np.full(2, 9, np.uint8)
        x, out = (aclnn.Tensor.from_buffer(each, "FLOAT8_E8M0", each.shape) for each in (np.uint8([7]), buffer))
        plan(A950, "ConstantPadNd", x, [0, 1], value, out).run()
        assert buffer.tolist() == [7, code]
    others, options = [2.0**-127, 2.0**128, 3, -1, -0.75], {"chip": A950, "dtype": "FLOAT8_E8M0", "status": UNSUPPORTED}
    assert_limit("ConstantPadNd", lambda n: (T(1), [0, 1], n), [], others, "power of two", **options)


def test_joining():
    unlike = [(2, 2), (2, 4), (3,), (2, 3, 1)]
    assert_limit("Cat", lambda n: ([T(2, 3), T(*n)], 0), [(5, 3), (0, 3), (0,)], unlike, "may differ")
    assert_limit("Cat", lambda n: ([T(2), T(*n)], 0), [(3,)], [()], "may differ")
    assert_limit("Cat", lambda n: ([T(3, n)] * 2, 1), [2, 4, 6], [1, 3], "whole bytes", status=STEP_FAILED, **NIBBLES)
    assert_limit("Cat", lambda n: ([T(n, 3)], 0), [2], [1], "whole bytes", status=STEP_FAILED, **NIBBLES)
    assert_limit("Stack", lambda n: ([T(2, 3)], n), [-3, 2], [-4, 3], "from -3 to 2")
    assert_limit("Cat", lambda n: ([T(2)], 0), [(2,)], [(3,)], "has shape", out=shaped, status=STEP_FAILED)
    assert_limit("Cat", lambda n: ([T(2)] * 2, 0), [(4,)], [(3,)], "has shape", out=shaped)
    for dtype in ("FLOAT", "INT8"):
        assert [kernels("Cat", [T(n, 2), T(2, 2)], 0, dtype=dtype) for n in (0, 1)] == ["", "ConcatD"]
    assert kernels("Cat", [T(2)], 0, **NIBBLES) == "ConcatD"
    planned("Cat", [T(3)] * 2, 0, dtype="INT8")


@pytest.mark.parametrize("name", ["Cat", "Stack"])
@pytest.mark.parametrize("place", range(3))
def test_each_member_counts_for_the_dtype_of_a_join(name, place):
    members = [meta("FLOAT" if other == place else "INT8", [2]) for other in range(3)]
    assert output_specs(name, [members, 0])[0].dtype.name == "FLOAT"


def test_constant_padding():
    def limit(x, takes, refuses, match, **options):
        assert_limit("ConstantPadNd", lambda pad: (T(*x), pad, 0), takes, refuses, match, **options)

    limit((2, 3), [[], [1, 1], [1] * 4], [[1], [1] * 3, [1] * 6], "a pair each")
    limit((3,), [[-3, 0], [0, -3], [-1, -2], [-3, 1], [1, -3]], [[-4, 9], [9, -4], [-2, -2]], "by more than")
    limit((2, 3), [[-3, 0, 0, 0], [-3, 0, -1, 0], [-2, 0, 1, 0]], [[-3, 0, 1, 0], [1, 0, -2, 0]], "no positive")
    limit((3,), [[], [0, 0], [0, 1]], [[-1, 0], [2, -1]], "no negative", chip=A950, dtype="HIFLOAT8")
    limit((3, 4), [[2, 4], [0, 0, 1, 1], [6, 0]], [[1, 2], [2, 1]], "whole bytes", status=STEP_FAILED, **NIBBLES)
    limit((4, 3), [[0, 0]], [[2, 2]], "whole bytes", status=STEP_FAILED, **NIBBLES)
    steps = {
        (0, 0): "",
        (1, 0): "PadV3",
        (-1, 1): "PadV3 StridedSlice",
        (-1, 0): "StridedSlice",
        (-1, -1): "StridedSlice",
    }
    assert {pad: kernels("ConstantPadNd", T(3), list(pad), 0, dtype="INT8") for pad in steps} == steps


@pytest.mark.parametrize("axes", [1, 2])
def test_reflections(axes):
    name, rest, plane = f"ReflectionPad{axes}d", [0, 0] * (axes - 1), (4,) * axes
    assert_limit(name, lambda n: (T(*[2] * n), [0, 0, *rest]), [axes + 1, axes + 2], [axes, axes + 3], "axes")
    assert_limit(name, lambda n: (T(1, 2, *plane), [0] * n), [2 * axes], [2 * axes - 1, 2 * axes + 2], "entries")
    assert_limit(
        name, lambda n: (T(1, 2, *plane), n + rest), [[3, 3], [-2, -2]], [[4, 0], [0, 5], [-2, -3]], "its (axis|size)"
    )
    assert_limit(name, lambda n: (T(*n, *plane), [1, 1, *rest]), [(0, 2), (1,)], [(2, 0), (0,)], "only a batch")
    assert [kernels(name, T(1, *plane), [1, 1, *rest], dtype=each) for each in ("FLOAT", "COMPLEX64")] == [
        "MirrorPad",
        "PadV3",
    ]


def test_reordering():
    assert_limit("Slice", lambda n: (T(4), 0, 0, 4, n), [1, 2], [0, -1], "must be positive")
    assert_limit("Permute", lambda n: (T(2, 3), n), [[1, 0]], [[0], [0, 1, 2]], "each of", out=lambda n: [T(3, 2)])
    assert_limit("Roll", lambda n: (T(2, 3), [1] * n, []), [1], [0, 2], "must have 1,")
    assert_limit("Roll", lambda n: (T(2, 3), [1] * n, [0, 1]), [2], [1, 3], "must have 2,")
    assert_limit("Roll", lambda n: (T(), [1], n), [[]], [[0]], "must be empty")
    assert aclnn.call("Roll", np.int32([[1, 2, 3]]), [1, 1], [1, -1]).tolist() == [[2, 3, 1]]
    assert kernels("Roll", T(3), [1], [0], dtype="BOOL") == "Cast Roll Cast"


def test_repeating():
    assert_limit("Repeat", lambda n: (T(2, 3), [1] * n), [2, 8], [1, 9], "entries")
    assert_limit("Repeat", lambda n: (T(2), [n]), [0, 1], [-1], "negative")
    assert_limit("Repeat", lambda n: (T(), []), [(), (1,)], [(2,)], "has shape", out=shaped, status=STEP_FAILED)
    assert_limit("Repeat", lambda n: (T(2), [0]), [(5,)], [], "", out=shaped)
    assert_limit("Repeat", lambda n: (T(2), [2]), [(0,)], [(5,)], "has shape", out=shaped)
    assert_limit("Expand", lambda n: (T(1, 3), n), [(0, 3), (2, 1, 3)], [(-1, 3), (1, 1), (3,), (1, 4)], "broadcasts")
    assert_limit("Expand", lambda n: (T(), n), [()], [(-1,)], "broadcasts")


@pytest.mark.parametrize("dim", [(), (1,), (-1,)])
def test_interleaving(dim):
    name, length = "RepeatInterleaveInt" + "WithDim" * len(dim), 3 if dim else 6

    def call(repeats, size):
        return T(2, 3), repeats, *dim, size

    assert_limit(name, lambda n: call(n, n * length), [0, 1, 2], [-1], "must not be negative")
    assert_limit(name, lambda n: call(2, 2 * length + n), [0], [-1, 1], "out has shape")
    assert_limit(name, lambda n: call(n, 1), [1], [2], "out has shape")
    assert_limit(name, lambda n: call(2, n), [0] if dim else [], [-1] if dim else [0], "out has shape")
    assert [kernels(name, *call(n, n * length)) for n in (0, 1, 2)] == ["", "", "RepeatInterleave"]


def test_picking():
    assert_limit("Gather", lambda n: (T(3, 4), 0, places(*n)), [(9, 4), (1, 1)], [(1, 5)], "larger on axis 1")
    assert_limit("Gather", lambda n: (T(3, 4), 1, places(*n)), [(3, 9)], [(4, 1)], "larger on axis 0")
    ranks = [(0, 1), (1, 0), (2, 2)], [(0, 2), (2, 0), (1, 2), (2, 1)]
    assert_limit("Gather", lambda n: (T(*[1] * n[0]), 0, places(*[1] * n[1])), *ranks, "axes")
    assert_limit("IndexSelect", lambda n: (T(3), 0, places(*n)), [(), (2,)], [(1, 1)], "0 or 1 axes")
    assert_limit("IndexSelect", lambda n: (T(), 0, places(n)), [1], [2, 3], "must have one", status=STEP_FAILED)
    assert_limit("IndexSelect", lambda n: (T(*n), 0, places(2)), [(3, 0)], [(3, 1)], "shape", out=lambda n: [T(0)])
    assert [kernels("IndexSelect", T(3), 0, places(2), chip=chip) for chip in (A2, A950)] == ["GatherV3", "GatherV2"]
    assert [warns("GatherV2", T(n, 2), 0, places(2)) for n in (0, 1)] == [True, False]
    assert not warns("GatherV2", T(3, 2), 0, places(0))


def test_placing():
    def fill(index):
        return T(2, 3), 1, index, 0

    assert_limit(
        "IndexFillTensor", fill, [[], [-3, 2]], [[-3, 2, -4], [2, -3, 3], [0, 0, 9]], r"\[2\] .* from -3 to 2 "
    )
    assert [kernels("IndexFillTensor", *fill([0]), chip=chip) for chip in (A2, A950)] == ["IndexFillD", "IndexFill"]
    assert [warns("IndexCopy", T(3), 0, places(n), T(n)) for n in (0, 1)] == [True, False]
    assert not warns("InplaceIndexCopy", T(3), 0, places(0), T(0))
    assert_limit("IndexCopy", lambda n: (T(3), 0, places(*n), T(1)), [(), (1,)], [(1, 1)], "0 or 1 axes")
    for dtype, missing in [("COMPLEX64", [3, 4, 5]), ("BOOL", [5])]:
        others, options = set(range(-1, 7)) - set(missing), {"dtype": dtype, "status": UNSUPPORTED}
        assert_limit("Scatter", lambda n: (T(3), 0, places(1), T(1), n), others, missing, "reduce", **options)
    assert aclnn.call("Scatter", np.float32(1), 0, np.int64(0), np.float32(2), 1) == 3


@pytest.mark.parametrize(
    ("reduce", "expected"), [(-1, 2), (0, 2), (1, -1), (2, -6), (3, 2), (4, -3), (5, -1), (6, 2), (7, 2)]
)
def test_each_way_to_scatter(reduce, expected):
    assert aclnn.call("Scatter", np.int32([-3, -4]), 0, np.int32([0]), np.int32([2]), reduce).tolist() == [expected, -4]


def test_the_core_that_scatters():
    def core(x=(3, 9), dim=1, rows=3, reduce=0, chip=P310):
        index = places(rows, *[1] * (len(x) - 1))
        return planned("ScatterValue", T(*x), dim, index, 1, reduce, chip=chip).kernels[0][1]

    assert {core(), core((3, 47999)), core((4, 9), rows=4), *(core(reduce=n) for n in (-1, 1, 6))} == {"AICORE"}
    others = core((3, 48000)), core((3, 48001)), core(dim=0), core(rows=2), core((3, 9, 1)), core((3,), dim=0)
    assert {*others, *(core(reduce=n) for n in (2, 3, 5)), core(chip=B310)} == {"AICPU"}


def test_triangles():
    assert_limit("Tril", lambda n: (T(*n), 0), [(1, 1), (0, 1)], [(), (1,), (0,)], "at least 2")
    assert_limit("Triu", lambda n: (T(*n), 0), [(1, 1), (0,)], [(), (1,)], "at least 2")


def test_filling():
    assert_limit("InplaceFillTensor", lambda n: (T(3), T(*n)), [(), (1,)], [(0,), (2,)], "value has shape")
    assert_limit("InplaceZero", lambda n: (T(*[1] * n),), [8], [9, 10], "axes", dtype="DOUBLE", status=STEP_FAILED)
    assert_limit("InplaceCopy", lambda n: (T(1, 3), T(*n)), [(1,), (1, 3)], [(0, 3), (2, 3), (1, 1, 3)], "broadcast")
    for source, steps in [((2, 3), []), ((3,), ["BroadcastTo"]), ((1, 3), ["BroadcastTo"])]:
        assert planned("InplaceCopy", T(2, 3), T(*source)).steps == ["Contiguous", *steps, "ViewCopy"]


def test_one_hot():
    def call(size):
        return lambda classes: (T(size, dtype="INT32"), classes, T(1), T(1), -1)

    assert_limit("OneHot", call(0), [1, 2], [0, -1], "at least 1")
    assert_limit("OneHot", call(2), [0, 1], [-1, -2], "not be negative")


@pytest.mark.parametrize(
    ("size", "dtype", "step"),
    [(32, "FLOAT", True), (40, "FLOAT", True), (36, "FLOAT", False), (96, "INT8", False), (128, "INT8", True)],
)
def test_which_rows_of_an_embedding_are_read_again(size, dtype, step):
    assert ("GatherV2WithImplMode" in planned("Embedding", T(999, size), places(10**6), dtype=dtype).steps) == step


def test_which_views_an_embedding_reads_in_place():
    def is_in_place(weight, indices):
        out = meta(weight.dtype, (*indices.shape, weight.shape[1]))
        return "Contiguous" not in plan(A950, "Embedding", weight, indices, out).steps

    many = meta("INT32", [1000, 100])
    assert [is_in_place(meta("INT8", [9, size], [999, 1]), many) for size in (127, 128, 129)] == [False, True, True]
    assert [is_in_place(meta("INT8", [9, 128], [999, step]), many) for step in (0, 1, 2)] == [False, True, False]
    assert not is_in_place(meta("INT8", [9, 128], [999, 1]), meta("INT32", [2, 2, 2]))
    # With rows of 2048, each of the 56 cores has a 56th of the indices, and one more.
    wide = meta("FLOAT", [9, 2048])
    assert [is_in_place(wide, meta("INT64", [56, n], [1, 56])) for n in (15359, 15360)] == [True, False]
    assert is_in_place(meta("FLOAT", [9, 2048], [4096, 1]), meta("INT64", [56, 15360]))


def test_sums():
    counted = [kernels("ReduceSum", T(3, n), [1], False, "INT64", dtype="BOOL") for n in (2**24 - 1, 2**24, 2**24 + 1)]
    assert counted == ["Cast ReduceSum Cast", "Cast ReduceSum", "Cast ReduceSum"]
    assert kernels("ReduceSum", T(3), [0], False, "INT32", dtype="BOOL") == "Cast ReduceSum"
    assert kernels("ReduceSum", T(3), [0], False, "INT64", dtype="INT32") == "Cast ReduceSum"
    assert [kernels("Sum", [T(2)] * n).count("AccumulateNV2") for n in (1, 2, 16, 17, 31, 32)] == [0, 1, 1, 2, 2, 3]
    assert kernels("Mean", T(), [], False, "FLOAT") == kernels("ReduceSum", T(), [], False, "FLOAT") == ""


@pytest.mark.parametrize("sign", [1, -1])
def test_the_orders_that_spell_infinity(sign):
    def norm(chip, p):
        with aclnn.soc(chip):
            return aclnn.call("Norm", np.float32([2, 0.5]), sign * p)

    for p in (2**31 - 64, 2**31 + 128):
        assert norm(A2, p) == 2.0**sign != norm(A950, p)
    for p in (2**31 - 65, 2**31 + 129):
        assert norm(A2, p) == norm(A950, p)


def test_extremes():
    assert_limit("Amax", lambda n: (T(2, 0, 1), n, False), [[], [0], [2]], [[1], [0, 1]], "must not be empty")
    assert_limit("Max", lambda n: (T(2),), [(), (1,), (0,)], [(2,)], "has shape", out=shaped)
    assert_limit("Max", lambda n: (T(0),), [(2,)], [], "", out=shaped)
    assert_limit(
        "ArgMax", lambda n: (T(n[0]), 0, False), [(0, 2), (2, 0)], [(2, 2)], "shape", out=lambda n: [places(n[1])]
    )
    assert_limit("Any", lambda n: (T(2, 3), n, False), [[1, 1]], [[2]], "is 2", out=lambda n: [T(2, dtype="BOOL")])
    assert aclnn.call("ArgMin", np.float32(inf), 0) == 0


def test_sorts():
    assert_limit("Argsort", lambda n: (T(n), 0, False), [2**31 - 1], [2**31, 2**31 + 1], "fewer than")
    assert_limit("Argsort", lambda n: (T(*n), 0, False), [(), (0,), (2,)], [(1,)], "1 element", dtype="BF16")
    planned("Argsort", T(1), 0, False, dtype="BF16", chip=A950)
    assert_limit("Topk", lambda k: (T(3), k, 0, True, True), [0, 3], [-1, 4], "from 0 to 3")
    assert_limit("Topk", lambda k: (T(), k, 0, True, True), [0, 1], [2], "from 0 to 1")
    for size, k, is_narrowed in [
        (32767, 7, True),
        (32768, 7, True),
        (32769, 7, False),
        (32769, 8, True),
        (32769, 9, True),
    ]:
        assert kernels("Topk", T(size), k, 0, True, True, chip=A910).startswith("Cast") == is_narrowed
    for sizes in [(0, 2), (2, 0)]:
        assert planned("Topk", T(3), 2, 0, True, True, out=[T(sizes[0]), places(sizes[1])]).steps == []
    assert kernels("Sort", T(2), False, 0, False, dtype="BOOL", chip=A950) == "Cast Sort Cast"
    assert [kernels("Sort", T(n), False, 0, False) for n in (0, 1, 2)] == ["", "Fill", "Sort Cast"]


@pytest.mark.parametrize(
    ("name", "arguments", "dtype", "chip"),
    [
        ("Repeat", (T(2), [2]), "BF16", P310),
        ("Roll", (T(2), [1], [0]), "INT16", A950),
        ("UnfoldGrad", (T(2, 1), [2], 0, 1, 1), "FLOAT", A910),
    ],
)
def test_a_missing_kernel_that_phase_one_does_not_report_is_a_warning(name, arguments, dtype, chip):
    assert [warns(name, *arguments, dtype=dtype, chip=each) for each in (chip, A2)] == [True, False]


def test_long_lists_are_joined_in_batches():
    def launches(name, count, width, chip):
        return kernels(name, [T(1, width)] * count, 0, chip=chip).split()

    assert [launches("Cat", count, 3, A2) for count in (32, 33, 34)] == [["ConcatD"] * n for n in (1, 2, 3)]
    assert launches("Cat", 33, 8, A2) == ["ConcatDV2"]
    assert launches("Cat", 33, 8, A950) == ["ConcatD"]
    assert launches("Stack", 33, 8, A950) == ["Pack", "Pack", "ConcatD"]


def test_the_950_adds_to_self_beside_an_index_that_is_broadcast_along_rows():
    x, source, index = np.ones((3, 2), "f"), np.full((2, 2), 5, "f"), np.int64([[2], [2]])
    with aclnn.soc(A950):
        replaced = aclnn.call("ScatterReduce", x, 0, np.tile(index, 2), source, 1, False)
        with pytest.warns(match="whatever includeSelf says"):
            added = aclnn.call("ScatterReduce", x, 0, np.broadcast_to(index, (2, 2)), source, 1, False)
    assert (replaced[2].tolist(), added[2].tolist()) == ([10, 10], [11, 11])


@pytest.mark.parametrize(
    ("chip", "dtype", "dim", "expected"),
    [
        (A950, "FLOAT", 0, [("ScatterElementsV2", "AICORE")]),
        (A950, "DOUBLE", 0, [("ScatterElements", "AICPU")]),
        (A2, "FLOAT16", 1, [("LinearIndex", "AICORE"), ("ScatterElementsV2", "AICORE")]),
        (A2, "INT64", 1, [("ScatterElements", "AICPU")]),
        (P310, "FLOAT", 1, [("ScatterElementsV2", "AICORE")]),
        (P310, "FLOAT", 0, [("ScatterElements", "AICPU")]),
        (A910, "FLOAT", 1, [("ScatterElements", "AICORE")]),
        (B310, "FLOAT", 1, [("ScatterElements", "AICPU")]),
    ],
)
def test_the_kernels_that_add_scattered_elements(chip, dtype, dim, expected):
    assert planned("ScatterAdd", T(3, 5), dim, places(3, 2), T(3, 2), chip=chip, dtype=dtype).kernels == expected
