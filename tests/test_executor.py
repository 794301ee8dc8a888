import gc
import weakref

import numpy as np
import oracle
import pytest
from harness import meta, plan, refused
from oracle import A2, A950, P310, assert_same, sample

import aclnn
from aclnn.plans import planning

SIDEWAYS = {"shape": [100, 10], "strides": [1, 100]}
SPARE_STORAGE = meta("FLOAT16", [1000], storage_shape=[1001])


# An intermediate takes its bytes plus 32, rounded up to 512.
@pytest.mark.parametrize(
    ("chip", "call", "size"),
    [
        (A950, ("Cast", meta("FLOAT", [1000]), "FLOAT16", meta("FLOAT16", [1000])), 0),
        (A950, ("Cast", meta("FLOAT", [10, 12], [1, 10]), "INT8", meta("INT8", [10, 12])), 512),
        (A950, ("Cast", meta("FLOAT", [11, 11], [1, 11]), "INT8", meta("INT8", [11, 11])), 1024),
        (A950, ("Cast", meta("FLOAT", **SIDEWAYS), "FLOAT", meta("FLOAT", [100, 10])), 0),
        (A950, ("Cast", meta("FLOAT", [1000]), "FLOAT16", meta("FLOAT16", [1000], [2])), 2048),
        (A950, ("Cast", meta("FLOAT", **SIDEWAYS), "FLOAT16", meta("FLOAT16", **SIDEWAYS)), 4096 + 2048),
        (A950, ("Cast", meta("FLOAT", [100, 10]), "FLOAT4_E2M1", meta("FLOAT4_E2M1", **SIDEWAYS)), 1024),
        (A2, ("Cast", meta("FLOAT", [1000]), "FLOAT16", SPARE_STORAGE), 0),
        (P310, ("Cast", meta("FLOAT", [1000]), "FLOAT16", SPARE_STORAGE), 2048),
        (A2, ("Prod", meta("FLOAT16", [1000]), "FLOAT16", meta("FLOAT16", [])), 4096 + 512),
        # Four intermediates in two slots: the product reuses the copy's, and the last cast the first cast's.
        (A2, ("ProdDim", meta("FLOAT16", **SIDEWAYS), 0, False, "FLOAT16", meta("FLOAT16", [10], [2])), 2048 + 4096),
        (A2, ("MaskedSelect", meta("FLOAT", [1000]), meta("UINT8", [1000]), meta("FLOAT", [1000])), 1536),
        (A2, ("MaskedSelect", meta("FLOAT", [10, 1]), meta("BOOL", [100]), meta("FLOAT", [1000])), 4096 + 1536),
        (P310, ("MaskedSelect", meta("FLOAT", [10, 1]), meta("BOOL", [100]), meta("FLOAT", [1000])), 0),
        (A2, ("Embedding", meta("FLOAT", **SIDEWAYS), meta("INT32", [2, 2]), meta("FLOAT", [2, 2, 10])), 4096),
        (A950, ("Embedding", meta("FLOAT", **SIDEWAYS), meta("INT32", [2, 2]), meta("FLOAT", [2, 2, 10])), 0),
    ],
)
def test_workspace_size(chip, call, size):
    assert plan(chip, *call).workspace_size == size


def test_the_workspace_must_be_large_enough():
    out = np.zeros((12, 10), "i1")
    executor = aclnn.plan("Cast", np.ones((10, 12), "f4").T, "INT8", out)
    for workspace in (bytearray(511), bytes(512)):
        with refused(match="workspace"):
            executor.run(workspace)
    assert not out.any()
    executor.run(bytearray(b"\xff" * 512))
    assert out.all()


def test_printing_shows_steps_kernels_fallbacks_and_workspace():
    text = str(plan(A2, "Prod", meta("INT32", [1000]), "DOUBLE", meta("DOUBLE", [])))
    for fact in ("aclnnProd", A2, "Contiguous -> Cast -> ReduceProd", "ReduceProd (AICPU)", "AI CPU", "8192 bytes"):
        assert fact in text


def test_three_steps_fuse_into_one_vector_kernel():
    executor = aclnn.plan("Cast", meta("FLOAT", [999, 999], [1000, 1]), "BF16", meta("BF16", [999, 999], [1000, 1]))
    (source,) = executor.source("cpu")
    assert "define" in source and " x float>" in source
    with refused(match="meta"):
        executor.run()


def test_runs_again_on_new_data_and_keeps_its_arrays_alive():
    x = np.zeros(3, "f4")
    executor, alive = aclnn.plan("Cast", x, "INT8", np.zeros(3, "i1")), weakref.ref(x)
    del x
    gc.collect()
    for value in (4, 5):
        alive()[:] = value
        executor.run()
        assert executor.outputs[0].numpy().tolist() == [value] * 3


def test_a_cached_plan_behaves_like_a_new_one():
    arguments = "Cast", meta("BF16", [2]), "FLOAT", meta("FLOAT", [2])
    messages = set()
    for _ in range(2):
        executor = plan(A2, *arguments)
        assert (executor.steps, executor.kernels) == (["Contiguous", "Cast", "ViewCopy"], [("Cast", "AICORE")])
        executor.steps.clear()
        executor.kernels.clear()
        with refused() as caught:
            plan(P310, *arguments)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_a_cached_plan_holds_neither_values_nor_arrays():
    labels, x = np.int32([0]), np.ones(7, "f4")
    for value in (1, True, 2.0, 0.0, -0.0):
        assert_same(aclnn.one_hot(labels, 1, on_value=value, dtype="float32"), np.float32([[value]]))
    aclnn.cast(x, "int8")
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


def test_the_plan_cache_is_bounded(monkeypatch):
    planning.forget_plans()
    monkeypatch.setattr(planning._plans, "most_bytes", 1 << 17)

    def objects_after(sizes):
        for size in sizes:
            aclnn.plan("Cast", meta("FLOAT", [size]), "INT8", meta("INT8", [size]))
        gc.collect()
        return len(gc.get_objects())

    full = objects_after(range(1, 5000))
    assert objects_after(range(5000, 8000)) - full < 1000


@pytest.mark.values
@pytest.mark.parametrize("side", [9, 701])
class TestOverlap:
    """The result is as if every input had been read first."""

    @pytest.mark.parametrize(
        ("source", "target"),
        [
            (lambda x: x, lambda x: x),
            (lambda x: x, lambda x: x.view("f4")),
            (lambda x: x[:-1], lambda x: x[1:].view("f4")),
            (lambda x: x[1:], lambda x: x[:-1]),
            (lambda x: x[::-1], lambda x: x),
            (lambda x: x.T, lambda x: x),
            (lambda x: x.ravel().view("i2")[: x.size], lambda x: x.ravel()),
            (lambda x: x.ravel(), lambda x: x.ravel().view("i2")[: x.size]),
            (lambda x: np.broadcast_to(x[0], x.shape), lambda x: x.view("f4")),
        ],
    )
    def test_cast(self, side, source, target):
        storage = sample("INT32", (side, side))
        x, out = source(storage), target(storage)
        expected = oracle.cast(x.copy(), oracle.NAMES[out.dtype])
        aclnn.cast(x, out.dtype, out=out)
        assert_same(out, expected)

    def test_embedding_into_its_table_and_over_its_indices(self, side):
        table = sample("INT32", (side, side))
        table[0] = np.arange(side)[::-1]
        expected = table[table[0]]
        assert_same(aclnn.embedding(table, table[0], out=table), expected)

    @pytest.mark.parametrize("shift", [0, 1])
    def test_masked_select_over_its_input_and_mask(self, side, shift):
        storage = sample("UINT8", (side * side + shift,)) & 3
        x = storage[: side * side]
        expected = x[x != 0]
        assert_same(aclnn.masked_select(x, x, out=storage[shift:]), expected)

    def test_one_hot_over_its_labels_and_values(self, side):
        out = np.arange(side * side, dtype="i4").reshape(side, side)
        aclnn.plan("OneHot", out[0], side, out[1], out[2], -1, out).run()
        assert_same(out, np.where(np.eye(side), side, 2 * side).astype("i4"))

    @pytest.mark.parametrize("dim", [0, 1])
    def test_prod_into_a_row_of_its_input(self, side, dim):
        x = sample("INT32", (side, side)) | 1
        expected = x.prod(dim, "i4")
        assert_same(aclnn.prod(x, dim, out=x[-1]), expected)
