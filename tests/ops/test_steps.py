"""The record of what a card would do. Each workspace is worked out by hand from CANN's rule.

An intermediate takes its bytes plus 32, rounded up to 512: for 1,000 elements, 1536 as INT8, 2048 as FLOAT16, 4096 as
FLOAT and 8192 as INT64. It shares a slot with one that was last read by an earlier kernel.
"""

import numpy as np
import pytest
from harness import STEP_FAILED, meta, plan, status
from oracle import A2, A910, A950, B310, BEFORE_A2, CHIPS, P310

import aclnn
from aclnn.core.chips import ByChip, find_chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import make_spec
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Composer
from aclnn.level0.layouts import copies_before_broadcast
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step

OWN = Step("Own")
FLOAT, FLOAT16, INT64 = DType.FLOAT, DType.FLOAT16, DType.INT64


def dense(dtype="FLOAT", size=1000):
    return make_spec(dtype, [size])


def gapped(dtype="FLOAT", size=1000):
    return make_spec(dtype, [size], [2])


def record(body, *specs, own=OWN, chip=A2):
    """The steps, the workspace, and whether a memory copy is among them."""
    call = Composer(find_chip(chip), own)
    body(call, *(Operand(f"tensor {slot}", spec, slot) for slot, spec in enumerate(specs)))
    call.finish()
    return " ".join(call.ledger.steps), call.ledger.workspace.total(), call.ledger.copies_between_arguments


def add(call, x, y, out):
    call.write(out, call.read(x, FLOAT) + call.read(y, FLOAT), FLOAT)


@pytest.mark.parametrize(
    ("x", "y", "out", "workspace"),
    [
        (dense(), dense(), dense(), 0),
        (gapped(), gapped(), dense(), 4096 + 4096),
        (dense(), dense(), gapped(), 4096),
        (dense(), dense(), dense("FLOAT16"), 4096),
        (dense("INT8"), dense(), dense("FLOAT16"), 4096 + 4096),
        # The copy of y takes the slot of the copy of x, and the sum takes it again.
        (gapped("INT8"), gapped("FLOAT16"), dense("FLOAT16"), 4096 + 4096 + 4096),
        # The sum's Cast takes the slot of the copy of x.
        (gapped(), dense(), gapped("INT64"), 8192 + 4096),
    ],
)
def test_two_inputs(x, y, out, workspace):
    assert record(add, x, y, out) == ("Contiguous Cast Contiguous Cast Own Cast ViewCopy", workspace, False)


@pytest.mark.parametrize(("size", "workspace"), [(2, 512), (120, 512), (121, 1024)])
def test_an_intermediate_is_padded(size, workspace):
    assert record(add, gapped(size=size), dense(size=size), dense(size=size))[1] == workspace


@pytest.mark.parametrize(("x", "workspace"), [(dense(), 0), (gapped(), 4096 + 4096)])
def test_in_place(x, workspace):
    found = record(lambda call, x: call.write(x, call.read(x) * call.read(x)), x)
    assert found == ("Contiguous Own ViewCopy", workspace, False)


@pytest.mark.parametrize(
    ("first", "second", "workspace"),
    [(dense(), dense("INT64"), 0), (dense(), gapped("INT64"), 8192), (gapped(), gapped("INT64"), 4096 + 8192)],
)
def test_one_kernel_gives_two_outputs(first, second, workspace):
    def body(call, x, first, second):
        call.write(first, -call.read(x))
        call.write(second, call.read(x).to(INT64))

    assert record(body, dense(), first, second) == ("Contiguous Own ViewCopy ViewCopy", workspace, False)


def test_a_result_that_is_widened_or_reshaped_is_still_written_in_place():
    def body(call, x, out):
        result = call.step(Step("Twice"), call.read(x) * 2, FLOAT16)
        call.write(out, result.to(FLOAT).reshape((10, 100)))

    assert record(body, dense("FLOAT16"), dense("FLOAT16")) == ("Contiguous Twice ViewCopy", 0, False)


def test_the_second_copy_of_one_result_is_a_memory_copy():
    def body(call, x, first, second):
        result = call.step(Step("Twice"), call.read(x) * 2)
        call.write(first, result)
        call.write(second, result)

    assert record(body, dense(), dense(), dense()) == ("Contiguous Twice ViewCopy ViewCopy", 0, True)


@pytest.mark.parametrize(("reads_again", "workspace"), [(False, 2 * 4096), (True, 3 * 4096)])
def test_an_input_lives_until_its_last_reader(reads_again, workspace):
    def body(call, x, out):
        first = call.step(Step("A"), -call.read(x))
        call.write(out, call.step(Step("B"), first * (call.read(x) if reads_again else 2)))

    assert record(body, gapped(), gapped()) == ("Contiguous A B ViewCopy", workspace, False)


def test_casting_a_view_of_an_input_comes_before_the_own_step():
    def body(call, x, out):
        call.write(out, -call.cast(call.view(x).reshape((10, 100)), FLOAT))

    assert record(body, dense("INT8"), dense()) == ("Contiguous Cast Own ViewCopy", 4096, False)


def test_casting_a_result_comes_after_the_own_step():
    def body(call, x, out):
        call.write(out, call.cast(-call.read(x), INT64))

    assert record(body, dense(), dense("INT64")) == ("Contiguous Own Cast ViewCopy", 4096, False)


@pytest.mark.parametrize("x", [dense(), gapped()])
def test_an_own_step_that_only_moves_is_a_kernel(x):
    found = record(lambda call, x, out: call.write(out, call.view(x)), x, dense())
    assert found == ("Contiguous Own ViewCopy", 0 if x.is_contiguous else 4096, False)


def test_a_list_is_read_by_one_kernel():
    def body(call, out, *members):
        call.write(out, sum(map(call.read, members), full((), 0, FLOAT)))

    found = record(body, dense(), *[gapped(), dense()] * 50)
    assert found == ("Contiguous " * 100 + "Own ViewCopy", 50 * 4096, False)


@pytest.mark.parametrize(
    ("x", "y", "workspace", "is_memcpy"),
    [(gapped(), gapped(), 0, False), (gapped(), dense(), 0, True), (dense(), gapped(), 0, True)],
)
def test_without_a_step_each_output_is_a_copy_of_its_own_input(x, y, workspace, is_memcpy):
    def body(call, x, y, first, second):
        a, b = call.view(x), call.view(y)
        call.write(first, a.reshape((10, 100)))
        call.write(second, b.reshape((10, 100)))

    found = record(body, x, y, dense(), dense(), own=None)
    assert found == ("Contiguous Contiguous ViewCopy ViewCopy", workspace, is_memcpy)


def test_an_output_made_in_blocks_is_one_result():
    def body(call, x, out):
        for start in (0, 500):
            call.write_part(out, Array(out.node).sliced(0, start, start + 500), call.view(x))

    assert record(body, dense(size=500), gapped()) == ("Contiguous Own ViewCopy", 4096, False)


@pytest.mark.parametrize(("chip", "most"), [(B310, 0), (P310, 31), (A910, 800_000), (A2, 400_000), (A950, 400_000)])
def test_only_a_small_plain_copy_is_a_memory_copy(chip, most):
    def is_memcpy(size):
        spec = dense("INT8", size)
        return record(lambda call, x, out: call.write(out, call.view(x)), spec, spec, own=None, chip=chip)[2]

    assert (is_memcpy(most), is_memcpy(most + 1)) == (most > 0, False)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("offset", [0, 8])
def test_two_chips_write_in_place_only_at_the_end_of_a_storage(chip, offset):
    out = make_spec("FLOAT", [1000], offset=offset, storage_shape=[1008])
    is_copied = chip in (P310, A910) and offset == 0
    assert record(add, dense(), dense(), out, chip=chip)[1:] == (4096 * is_copied, is_copied)


@pytest.mark.parametrize(("dtype", "core"), [("FLOAT16", Core.AICORE), ("FLOAT", Core.AICPU)])
def test_the_first_input_decides_the_own_core_and_so_saturation(dtype, core):
    call = Composer(find_chip(P310), Step("Own", ByChip("FLOAT16")))
    values = call.read(Operand("x", dense(dtype), 0))
    assert call.saturates == (core is Core.AICORE)
    call.write(Operand("out", dense("FLOAT16"), 1), values * 2)
    call.finish()
    assert call.ledger.kernels == [("Own", core)]


@pytest.mark.parametrize(
    ("shape", "strides", "offset", "storage", "copies"),
    [
        ([4, 6], [1, 4], 0, 24, 1),  # Transpose
        ([4, 6], [0, 1], 0, 6, 0),  # only BroadcastTo
        ([4, 6], [8, 1], 2, 32, 1),  # Slice
        ([4, 6], [8, 1], 3, 40, None),  # its rows cross those of the storage
        ([4, 6], [8, 1], 0, 30, None),  # the storage lacks the end of the last row
        ([4], [2], 1, 8, 1),
        ([4], [2], 0, 7, None),
        ([4], [-1], 3, 4, None),
        ([4, 3], [8, 2], 0, 32, 1),  # StridedSlice
        ([4, 3], [5, 2], 0, 20, None),  # three steps of 2 do not fit a row of 5
        ([2, 3, 4], [20, 8, 1], 0, 40, 1),  # every other row of a [2, 5, 4]
        ([2, 3, 5], [20, 8, 1], 0, 48, None),
        ([3, 2, 32], [64, 192, 1], 0, 384, 2),  # Slice and Transpose
        ([3, 2, 64], [128, 384, 1], 0, 768, None),  # the same, but with aligned rows
    ],
)
def test_the_kernels_that_make_a_view_dense(shape, strides, offset, storage, copies):
    assert copies_before_broadcast(make_spec("FLOAT", shape, strides, offset, storage_shape=[storage])) == copies
    for dtype, is_gathered in [("FLOAT4_E2M1", copies is not None), ("FLOAT8_E5M2", True)]:
        x = meta(dtype, shape, strides, offset, storage_shape=[storage])
        assert status(A950, "Cast", x, "FLOAT", meta("FLOAT", shape)) == (0 if is_gathered else STEP_FAILED)


@pytest.mark.parametrize(
    ("shape", "strides", "is_written"),
    [
        ([4, 6], [1, 4], True),  # a Transpose, not the ViewCopy kernel
        ([6], [2], True),
        ([6], [-1], False),
        ([6], [0], False),
        ([4, 6], [7, 1], True),
        ([4, 6], [6 * 3, 3], True),
        ([4, 6], [19, 3], False),
        ([4, 6], [5, 1], False),  # runs that overlap
        ([2, 4, 6], [28, 7, 1], True),
        ([1, 4, 6], [99, 7, 1], False),  # even the stride of an axis of size 1 counts
        ([2, 4, 31], [200, 40, 1], False),
        ([2, 4, 32], [200, 40, 1], True),
        ([2, 2, 4, 32], [500, 200, 40, 1], True),
        ([2, 2, 2, 4, 32], [1100, 500, 200, 40, 1], False),
        ([3, 4, 2], [9, 1, 4], True),  # a plane is one whole block
        ([3, 5, 2], [18, 1, 5], True),  # planes lie a block apart
        ([3, 5, 2], [17, 1, 5], False),
        ([3, 12284, 2], [30000, 1, 12284], True),
        ([3, 12288, 2], [30000, 1, 12288], False),  # too large for the buffer
        ([1, 8, 3], [1, 1, 9], True),
        ([1, 5, 3], [1, 1, 13], True),
        ([1, 5, 3], [1, 1, 12], False),
        ([1, 8, 6142], [1, 1, 9], True),
        ([1, 8, 6143], [1, 1, 9], False),
    ],
)
def test_the_strides_of_a_uint32_output(shape, strides, is_written):
    for chip in CHIPS:
        for dtype in ("UINT32", "INT32"):
            found = status(chip, "Cast", meta("FLOAT", shape), dtype, meta(dtype, shape, strides, 8))
            assert found == (0 if is_written or chip == A950 or dtype == "INT32" else STEP_FAILED), (chip, dtype)


@pytest.mark.parametrize("dtype", ["UINT16", "UINT32", "UINT64"])
def test_every_operator_keeps_to_those_strides(dtype):
    assert status(A2, "Floor", meta(dtype, [4, 6]), meta(dtype, [4, 6], [19, 3])) == STEP_FAILED


@pytest.mark.parametrize(
    ("chip", "name", "dtype", "out", "steps"),
    [
        (A2, "Exp", "FLOAT", "FLOAT", "Contiguous Exp Cast ViewCopy"),
        (A2, "Exp", "INT64", "FLOAT", "Contiguous Cast Exp Cast ViewCopy"),
        (A2, "Sin", "FLOAT", "FLOAT", "Contiguous Cast Sin Cast ViewCopy"),
        (A2, "Log10", "INT32", "FLOAT", "Contiguous Log ViewCopy"),
        (A2, "Exp2", "BF16", "BF16", "Contiguous Cast Pow Cast ViewCopy"),
        (A2, "Asin", "BF16", "BF16", "Contiguous Cast Asin Cast ViewCopy"),
        (A950, "Asin", "BF16", "BF16", "Contiguous Asin Cast ViewCopy"),
        (A2, "Abs", "UINT8", "UINT8", "Contiguous ViewCopy"),
        (A2, "Abs", "COMPLEX64", "FLOAT", "Contiguous ComplexAbs ViewCopy"),
        (A950, "Abs", "COMPLEX64", "FLOAT", "Contiguous Abs ViewCopy"),
        (A2, "Relu", "UINT8", "UINT8", "Contiguous ViewCopy"),
        (A2, "Floor", "INT32", "INT32", "Contiguous ViewCopy"),
        (A2, "Sign", "BOOL", "BOOL", "Contiguous Cast Sign Cast ViewCopy"),
        (A2, "Frac", "FLOAT", "FLOAT", "Contiguous Trunc Sub ViewCopy"),
        (A2, "Frac", "INT8", "INT8", "Contiguous ZerosLike ViewCopy"),
        (A2, "IsFinite", "INT8", "BOOL", "Fill ViewCopy"),
        (A2, "LogicalNot", "FLOAT", "BOOL", "Contiguous Cast LogicalNot Cast ViewCopy"),
        (A2, "BitwiseNot", "BOOL", "BOOL", "Contiguous LogicalNot ViewCopy"),
        (A2, "BitwiseNot", "INT8", "INT8", "Contiguous Invert ViewCopy"),
        (A2, "Silu", "FLOAT", "FLOAT", "Contiguous Swish ViewCopy"),
    ],
)
def test_the_steps_of_unary_operators(chip, name, dtype, out, steps):
    assert plan(chip, name, meta(dtype, [4]), meta(out, [4])).steps == steps.split()


@pytest.mark.values
@pytest.mark.parametrize("chip", BEFORE_A2)
def test_a_cast_on_the_ai_cpu_does_not_saturate(chip):
    with aclnn.soc(chip):
        out = np.zeros(1, np.float16)
        aclnn.plan("Elu", aclnn.Tensor.from_buffer(np.uint16([0x4800]), "BF16", [1]), 1, 1, 1, out).run()  # 2 ** 17
    assert out[0] == np.inf
