"""What the array functions take and give back, and what they refuse."""

import tracemalloc

import numpy as np
import pytest
import torch
from harness import meta, refused
from oracle import FP4, NUMPY, assert_same, sample

import aclnn

X = np.float32([[1, 2, 3], [4, 5, 6]])
FUNCTIONS = {
    "cast": (lambda x, **out: aclnn.cast(x, "float32", **out), X),
    "embedding": (lambda x, **out: aclnn.embedding(x, [1, 0], **out), X[::-1]),
    "masked_select": (lambda x, **out: aclnn.masked_select(x, [True, True, True], **out), X.ravel()),
    "one_hot": (
        lambda x, **out: aclnn.one_hot(aclnn.cast(x, "int32"), 7, dtype="float32", **out),
        np.eye(7)[X.astype(int)],
    ),
    "prod": (lambda x, **out: aclnn.prod(x, 0, **out), X.prod(0)),
}
every_function = pytest.mark.parametrize(("function", "expected"), FUNCTIONS.values(), ids=FUNCTIONS)


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def unaligned(values):
    array = np.ndarray(values.shape, values.dtype, bytearray(values.nbytes + 1), 1)
    array[...] = values
    return array


def in_a_record(values):
    """Strides that are no multiple of the element's size."""
    records = np.zeros(values.shape, [("tag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


INPUTS = {
    "big-endian": lambda: X.astype(">f4"),
    "unaligned": lambda: unaligned(X),
    "record field": lambda: in_a_record(X),
    "read-only": lambda: read_only(X),
    "negative strides": lambda: X[::-1, ::-1].copy()[::-1, ::-1],
    "Fortran": lambda: np.asfortranarray(X),
    "list": X.tolist,
    "torch view": lambda: torch.tensor([[0, 0], *X.T.tolist()])[1:].T,
    "requires grad": lambda: torch.tensor(X, requires_grad=True),
    "lazily negated": lambda: torch.tensor(X * -1j).conj().imag,
    "DLPack": lambda: OnlyDLPack(np.asfortranarray(X)),
    "Tensor": lambda: aclnn.Tensor.from_buffer(X, "FLOAT", X.shape),
}


@every_function
@pytest.mark.parametrize("kind", INPUTS)
def test_awkward_inputs_give_the_right_values(function, expected, kind):
    for _ in range(3):  # a repeated call takes a shorter path
        assert np.asarray(function(INPUTS[kind]())).tolist() == expected.tolist()


@every_function
@pytest.mark.parametrize("make", [np.copy, unaligned, torch.tensor, lambda zeros: zeros[::-1]])
def test_out_is_filled_and_returned(function, expected, make):
    out = make(np.zeros(expected.shape, "f4"))
    result = function(X, out=out)
    assert type(result) is type(out) and np.shares_memory(np.asarray(result), np.asarray(out))
    assert out.tolist() == expected.tolist()


@every_function
@pytest.mark.parametrize(
    ("make", "match"),
    [
        (read_only, "read-only"),
        (lambda zeros: zeros.astype(">f4"), "big-endian"),
        (lambda zeros: np.lib.stride_tricks.as_strided(zeros, strides=[0] * zeros.ndim), "overlap"),
        (lambda zeros: torch.tensor(zeros, requires_grad=True), "grad"),
        (lambda zeros: zeros[1:], "shape"),
    ],
)
def test_a_bad_out_is_named_and_left_alone(function, expected, make, match):
    for good in (np.zeros(expected.shape, "f4"), torch.zeros(expected.shape)) * 2:  # a cached plan must check too
        function(X, out=good)
    out = make(np.zeros(expected.shape, "f4"))
    with refused(match=match):
        function(X, out=out)
    assert not out.any()


def test_a_repeated_call_tells_equal_arguments_of_other_types_apart():
    for _ in range(3):
        assert aclnn.prod(X, 1).tolist() == [6, 120]
        assert [aclnn.cast(X, dtype).dtype for dtype in (float, "float", np.dtype("f8"))] == ["f8", "f4", "f8"]
    with pytest.raises(TypeError):
        aclnn.prod(X, 1.0)


def test_a_repeated_call_follows_the_chip():
    for chip, expected in [("950", np.inf), ("310p", 65504)] * 3:
        with aclnn.soc(chip):
            assert aclnn.cast(np.float32([1e9]), "half").tolist() == [expected]


def test_a_result_too_large_for_memory():
    with refused(207001, "no memory"):
        aclnn.cast(np.broadcast_to(np.int8(1), [2**59]), "float32")


def test_dlpack_carries_types_that_numpy_lacks_and_keeps_read_only():
    for dtype in (torch.bfloat16, torch.float8_e4m3fn):
        assert np.asarray(aclnn.cast(OnlyDLPack(torch.tensor(X).to(dtype).T), "float32")).tolist() == X.T.tolist()
    with refused(match="read-only"):
        aclnn.cast(X, "float32", out=OnlyDLPack(read_only(X)))


def test_torch_packs_two_float4_elements_in_each_of_its_own():
    packed = torch.tensor([[0xF1], [0x25]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert aclnn.cast(packed, "float32").tolist() == [[0.5, -6], [3, 1]]


def test_memory_mapped_files(tmp_path):
    X.tofile(tmp_path / "x")
    x, out = np.memmap(tmp_path / "x", "f4", "r"), np.memmap(tmp_path / "out", "i1", "w+", shape=6)
    aclnn.cast(x, "int8", out=out)
    out.flush()
    assert (tmp_path / "out").read_bytes() == bytes([1, 2, 3, 4, 5, 6])
    with refused(match="read-only"):
        aclnn.plan("Cast", out, "FLOAT", x)


@pytest.mark.parametrize("x", [np.array(2.5), np.float32(2.5), 2.5, torch.tensor(2.5)])
def test_zero_dimensions(x):
    assert_same(aclnn.cast(x, "int8"), np.int8(2))
    assert aclnn.prod(x).tolist() == 2.5
    assert aclnn.masked_select(x, np.array(True)).tolist() == [2.5]


def test_a_lazily_conjugated_tensor_gives_its_shown_values():
    assert aclnn.cast(torch.tensor([1 + 2j]).conj(), "complex128").tolist() == [1 - 2j]


def test_the_first_tensor_decides_the_kind_of_result():
    assert type(aclnn.embedding(torch.tensor(X), np.int32([0]))) is torch.Tensor
    assert type(aclnn.embedding(X, torch.tensor([0]))) is np.ndarray
    assert aclnn.cast(torch.tensor(X), "float8_e4m3fn").dtype == torch.float8_e4m3fn
    assert aclnn.cast(X, torch.bfloat16).dtype == NUMPY["BF16"]
    for dtype in ("HIFLOAT8", *FP4):
        assert type(aclnn.cast(X, dtype)) is type(aclnn.cast(torch.tensor(X), dtype)) is aclnn.Tensor
    assert type(aclnn.cast(X.astype("f2"), "COMPLEX32")) is aclnn.Tensor


@pytest.mark.parametrize("name", [*FP4, "HIFLOAT8"])
def test_arrays_with_one_narrow_element_to_a_byte(name):
    x = sample(name, (7, 45))
    for view in (x, x.T, x[::-2, 1:]):
        assert_same(aclnn.cast(view, "float32"), view.astype("f4"))
    out = np.zeros_like(x)
    aclnn.cast(x.astype("f4"), name, out=out)
    assert_same(out, x)
    assert_same(np.asarray(aclnn.cast(x, name)).astype("f4"), x.astype("f4"))


def test_int4_is_packed_low_nibble_first_or_fills_a_byte_per_element_out():
    x, out = np.int32([1, -2, 7, -8]), np.zeros(4, NUMPY["INT4"])
    assert aclnn.cast(x, "int4").raw().tolist() == [0xE1, 0x87]
    aclnn.cast(x, "int4", out=out)
    assert_same(out, x.astype(out.dtype))


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, OnlyDLPack])
def test_plan_binds_arrays_without_a_copy(wrap):
    x, out = X.copy(), np.zeros((2, 3), "i4")
    executor = aclnn.plan("Cast", wrap(x), "INT32", wrap(out))
    x += 1
    executor.run()
    assert_same(out, x.astype("i4"))


def test_strided_arguments_are_not_copied():
    x, out = np.ones((2000, 2000), "f4"), np.zeros((2000, 2000), "f2")
    aclnn.cast(x.T, "half", out=out[::-1])  # compiling allocates too
    tracemalloc.start()
    try:
        aclnn.cast(x.T, "half", out=out[::-1])
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_torch_storage_that_shrank_after_planning_is_refused():
    x = torch.ones(1000)
    executor = aclnn.plan("Cast", x, "INT8", np.zeros(1000, "i1"))
    x.untyped_storage().resize_(0)
    with refused(match="resized"):
        executor.run()


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: aclnn.plan("Cast", X.astype(">f4"), "FLOAT", X.copy()), "big-endian"),
        (lambda: aclnn.cast(X, "float7"), "float7"),
        (lambda: aclnn.cast(meta("FLOAT", [2]), "half"), "meta"),
        (lambda: aclnn.cast(torch.ones(2, device="meta"), "half"), "meta"),
        (lambda: aclnn.cast(torch.ones(2).to_sparse(), "half"), "sparse"),
        (lambda: aclnn.cast(np.ma.masked_less(X, 2), "half"), "masked"),
        (lambda: aclnn.cast([[1], [2, 3]], "half"), "regular"),
        (lambda: aclnn.cast(np.array(["a"]), "half"), "DT_STRING"),
        (lambda: aclnn.prod(X, 2**70), "dim"),
        (lambda: aclnn.one_hot([0], 2**32 + 2), "numClasses|num_classes"),
        (lambda: aclnn.one_hot([0], -1), "numClasses"),
        (lambda: aclnn.one_hot(np.broadcast_to(np.int32(0), [2**40]), 2**30), "63 bits"),
        (lambda: aclnn.masked_select(X, [True, False]), "broadcast"),
        (lambda: aclnn.embedding(X, [0.5]), "indices is DT_DOUBLE"),
    ],
)
def test_bad_values(call, match):
    with refused(match=match):
        call()


@pytest.mark.parametrize("function", [aclnn.plan, aclnn.call])
@pytest.mark.parametrize(("name", "match"), [("Csat", "Csat.*did you mean .*Cast"), ("Frobnicate", "limit is aclnn's")])
def test_an_operator_that_we_lack_is_not_the_chips_refusal(function, name, match):
    with pytest.raises(aclnn.Unsupported, match=match) as caught:
        function(name, X)
    assert caught.value.status == 207000 and isinstance(caught.value, aclnn.AclnnError)


@pytest.mark.parametrize(
    "call",
    [
        lambda: aclnn.cast(object(), "half"),
        lambda: aclnn.cast(X, 1.5),
        lambda: aclnn.cast(X, "half", out=X.tolist()),
        lambda: aclnn.prod(X, 0.5),
        lambda: aclnn.one_hot([0], "3"),
        lambda: aclnn.plan(7),
        lambda: aclnn.plan("Cast", X, "FLOAT"),
        lambda: aclnn.call("Cast", X, "FLOAT", X),
        lambda: aclnn.plan("Cast", X, "FLOAT", X.copy()).run(stream=0),
        lambda: aclnn.plan("Cast", X, "FLOAT", X.copy()).run(workspace=512),
        lambda: aclnn.Tensor.from_buffer([1.0], "DOUBLE", [1]),
        lambda: aclnn.Tensor.from_buffer(np.array([None]), "INT64", [1]),
        lambda: meta("FLOAT", [1.5]),
    ],
)
def test_wrong_python_types(call):
    with pytest.raises(TypeError):
        call()
