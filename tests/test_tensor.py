import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from buffers import Layout, Placed
from harness import meta, refused
from oracle import NUMPY, assert_same, sample

import aclnn
from aclnn import DType, Tensor


@pytest.mark.parametrize(
    ("dtype", "number", "names"),
    [
        (DType.FLOAT, 0, ["FLOAT", "float", "ACL_FLOAT", "Float32", np.float32, np.dtype("f4"), torch.float32]),
        (DType.DOUBLE, 11, [float, "float64", "double"]),
        (DType.INT64, 9, [int, torch.long]),
        (DType.BOOL, 12, [bool, np.bool_, torch.bool]),
        (DType.BF16, 27, ["acl_bf16", "bfloat16", ml_dtypes.bfloat16, torch.bfloat16]),
        (DType.HIFLOAT8, 34, ["hifloat8", NUMPY["HIFLOAT8"]]),
        (DType.FLOAT4_E2M1, 40, ["float4_e2m1", ml_dtypes.float4_e2m1fn]),
        (DType.FLOAT6_E3M2, 38, ["ACL_FLOAT6_E3M2"]),
        (DType.DT_UNDEFINED, -1, ["ACL_DT_UNDEFINED"]),
    ],
)
def test_dtype_names(dtype, number, names):
    assert {meta(name, [1]).dtype for name in [dtype, *names]} == {dtype}
    assert dtype.value == number


def test_a_view_counts_elements_and_shares_memory():
    storage = np.arange(12, dtype="i2")
    tensor = Tensor.from_buffer(storage, "INT16", (2, 3), (-6, 2), 7)
    assert (tensor.shape, tensor.strides, tensor.offset, tensor.storage_shape) == ((2, 3), (-6, 2), 7, (12,))
    assert_same(tensor.numpy(), np.int16([[7, 9, 11], [1, 3, 5]]))
    assert np.shares_memory(tensor.numpy(), storage) and np.shares_memory(np.asarray(tensor), storage)
    assert not Tensor.from_buffer(bytes(4), "FLOAT", [1]).numpy().flags.writeable


@pytest.mark.parametrize(
    ("dtype", "raw", "values"),
    [
        ("HIFLOAT8", [0x08, 0x18, 0x7E, 0xEF], np.float32([1, 0.5, 2**-15, -np.inf])),
        ("FLOAT4_E2M1", [0xF1, 0x05], np.float32([0.5, -6, 3])),
        ("FLOAT4_E1M2", [0x87], np.float32([1.75, -0.0])),
        ("INT4", [0x87], np.int8([7, -8])),
        ("COMPLEX32", [0x00, 0x3C, 0x00, 0xC0], np.complex64([1 - 2j])),
        ("BF16", [0xC0, 0x3F], np.array([1.5], NUMPY["BF16"])),
    ],
)
def test_values_and_bytes_of_narrow_types(dtype, raw, values):
    tensor = Tensor.from_buffer(bytes(raw), dtype, values.shape)
    assert_same(tensor.numpy(), values)
    assert_same(tensor.raw(), np.uint8(raw))


@pytest.mark.parametrize("name", ["HIFLOAT8", "FLOAT4_E2M1", "FLOAT4_E1M2"])
def test_numpy_decodes_every_code_of_a_strided_view(name):
    codes = np.arange(256, dtype="u1").reshape(16, 16) & (255 if name == "HIFLOAT8" else 15)
    x = Placed(codes.view(NUMPY[name]), Layout(steps=(-1, 3), padding=1))
    assert_same(x.tensor.numpy(), x.values.astype("f4"))


def test_an_odd_four_bit_offset_rounds_down_to_its_byte():
    tensor = Tensor.from_buffer(bytes([0x21, 0x43]), "FLOAT4_E1M2", [2], offset=3)
    assert tensor.numpy().tolist() == aclnn.cast(tensor, "float32").numpy().tolist() == [0.75, 1]


def test_printing():
    assert repr(Tensor.from_buffer(b"\x87", "INT4", [2])) == "Tensor([ 7, -8], dtype=INT4, shape=(2,))"
    assert repr(meta("BF16", (2, 3), (1, 2))) == "Tensor.meta(dtype=BF16, shape=(2, 3), strides=(1, 2))"
    assert "..." in str(Tensor.from_buffer(bytes(10**5), "HIFLOAT8", [10**5]))


@pytest.mark.parametrize("name", ["FLOAT", "HIFLOAT8", "FLOAT4_E2M1", "COMPLEX32"])
@pytest.mark.parametrize("layout", [Layout(lead=3), Layout(order=(1, 0), steps=(-1, 2), padding=1)])
def test_pickles_by_value(name, layout):
    tensor = Placed(sample(name, (4, 5)), layout).tensor
    copy = pickle.loads(pickle.dumps(tensor))
    assert copy.dtype is tensor.dtype and not np.shares_memory(copy.raw(), tensor.raw())
    assert_same(copy.numpy(), tensor.numpy())


def test_meta_tensors_and_errors_pickle():
    with refused(match="no memory") as caught:
        pickle.loads(pickle.dumps(meta("FLOAT", [2]))).numpy()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status, str(copy)) == (161002, str(caught.value))


@pytest.mark.parametrize(
    ("view", "match"),
    [
        (("FLOAT", [5]), "outside"),
        (("FLOAT", [4], None, 1), "outside"),
        (("FLOAT", [1], None, -1), "outside"),
        (("FLOAT", [2], [-1]), "outside"),
        (("FLOAT", [2, 2], [3, 1]), "outside"),
        (("INT4", [33]), "outside"),
        (("INT4", [2], [-1]), "outside"),
        (("FLOAT", [2**32, 2**32], [0, 0]), "63 bits"),
        (("FLOAT", [2], [2**62]), "63 bits"),
        (("FLOAT", [1], None, 2**64), "63 bits"),
        (("FLOAT", [-1]), "negative"),
        (("FLOAT", [2, 2], [1]), "strides"),
        (("float7", [1]), "float7"),
    ],
)
def test_bad_views(view, match):
    with refused(match=match):
        Tensor.from_buffer(bytearray(16), *view)


@pytest.mark.parametrize(
    ("buffer", "dtype", "match"),
    [
        (np.zeros(4, ">f4"), "FLOAT", "big-endian"),
        (np.zeros(8, "f4")[::2], "FLOAT", "contiguous"),
        (np.zeros(4, NUMPY["FLOAT4_E2M1"]), "FLOAT4_E2M1", "pack"),
    ],
)
def test_buffers_that_would_be_misread(buffer, dtype, match):
    with refused(match=match):
        Tensor.from_buffer(buffer, dtype, [4])


def test_a_buffer_cannot_shrink_under_its_tensor():
    buffer = bytearray(16)
    tensor = Tensor.from_buffer(buffer, "FLOAT", [4])
    with pytest.raises(BufferError):
        buffer.clear()
    assert tensor.numpy().tolist() == [0] * 4


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("library", [np, torch])
@pytest.mark.parametrize(("strides", "offset"), [((3, 1), 0), ((1, 2), 0), ((0, -1), 4)])
def test_dlpack_copies_on_request(library, strides, offset):
    source = np.arange(6, dtype="f4")
    expected = [[offset + row * strides[0] + column * strides[1] for column in range(3)] for row in range(2)]
    source.flags.writeable = False
    copy = library.from_dlpack(Tensor.from_buffer(source, "FLOAT", (2, 3), strides, offset), copy=True)
    assert copy.tolist() == expected
    copy[0] = -1
    assert (copy[1].tolist(), source.tolist()) == (expected[1], [0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_dlpack_copies_a_scalar_and_an_empty_tensor(shape):
    assert_same(np.from_dlpack(Tensor.from_buffer(np.ones(1), "DOUBLE", shape), copy=True), np.ones(shape))


def test_packed_float4_comes_from_pytorch_through_dlpack():
    packed = torch.tensor([[0xF1, 0], [0x25, 0]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert np.asarray(aclnn.cast(OnlyDLPack(packed[:, :1]), "FLOAT")).tolist() == [[0.5, -6], [3, 1]]
    with refused(match="contiguous along its last axis"):
        aclnn.cast(OnlyDLPack(packed.T), "FLOAT")


@pytest.mark.parametrize("copy", [None, True])
def test_packed_float4_goes_to_pytorch_through_dlpack(copy):
    source = np.arange(6, dtype="u1")
    shared = torch.from_dlpack(Tensor.from_buffer(source, "FLOAT4_E2M1", (2, 4), (6, 1)), copy=copy)
    assert (shared.dtype, shared.view(torch.uint8).tolist()) == (torch.float4_e2m1fn_x2, [[0, 1], [3, 4]])
    assert (shared.data_ptr() == source.ctypes.data) == (not copy)


@pytest.mark.parametrize(
    ("shape", "strides", "expected"),
    [((3,), (1,), [0.5, -6, 3]), ((2, 2), (1, 2), [[0.5, 3], [-6, 1]]), ((), (), 0.5)],
)
def test_float4_views_that_are_not_whole_pairs_pass_through_dlpack(shape, strides, expected):
    tensor = Tensor.from_buffer(bytes([0xF1, 0x25]), "FLOAT4_E2M1", shape, strides)
    assert np.asarray(aclnn.cast(OnlyDLPack(tensor), "FLOAT")).tolist() == expected
