"""Single tensors in .npy, .safetensors and raw .bin files. Inputs are mapped, so only the bytes used are read."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from aclnn.cli.errors import InputError
from aclnn.core.dtypes import DType, as_dtype, is_integer, numpy_dtype
from aclnn.core.spec import Spec, make_spec
from aclnn.core.tensor import Tensor, make_tensor, memory_of
from aclnn.files import checkpoint
from aclnn.files.descriptions import SUFFIXES, described
from aclnn.files.stored import in_npy, in_raw, in_safetensors, open_input
from aclnn.observers.trace_format import decode_number
from aclnn.observers.written_numbers import is_number


def read_tensor(path: str, detail: str | None) -> Tensor:
    """`detail` is what followed the path."""
    open_input(path).close()
    if path.lower().endswith(".npy"):
        return _read_npy(path, detail)
    if path.lower().endswith(".safetensors"):
        stored = in_safetensors(path, detail)
    elif detail:
        stored = in_raw(path, described(detail))
    else:
        raise InputError(f"a raw file needs its dtype and shape, as in {path}:float16[2,3]")
    return _over(stored.mapped(), stored.spec)


def _over(buffer: NDArray[Any], spec: Spec) -> Tensor:
    memory = memory_of(buffer)
    memory.require_holds(spec)
    return make_tensor(spec, memory)


def _read_npy(path: str, named_dtype: str | None) -> Tensor:
    stored = in_npy(path)
    held, shape = stored.spec.dtype, stored.spec.shape
    if stored.is_untyped and not named_dtype:
        raise InputError(f"it does not say what its {held.bits // 8}-byte items are; add that, as in {path}:bfloat16")
    dtype = as_dtype(named_dtype or held)
    holds_bits = stored.is_untyped or (is_integer(held) and not is_integer(dtype))
    if max(dtype.bits, 8) != held.bits or not (holds_bits or held is dtype):
        raise InputError(f"it holds {held.numpy_name}, which cannot be read as {dtype}; run Cast to convert it")
    items = stored.mapped().view(np.dtype(held.numpy_name).newbyteorder(">" if stored.is_big_endian else "<"))
    array = items.reshape(shape, order="C" if stored.spec.is_contiguous else "F")
    return _over(np.asarray(array, held.numpy_name, order="C"), make_spec(dtype, shape, unpacked=dtype.bits < 8))


def tensor_of_values(values: Any, named_dtype: str | None) -> Tensor:
    """From a JSON number or nested lists. Without a dtype, they are int64, float32 or bool, as in PyTorch."""
    given = np.array(values, object)  # any one dtype would change some of them
    numbers = given.ravel().tolist()
    if not all(map(is_number, numbers)):
        raise InputError("expected numbers in rows of one length, such as 1.5 or [[1,2],[3,4]]")
    dtype = as_dtype(named_dtype) if named_dtype else _usual_dtype(numbers)
    if (stored := numpy_dtype(dtype)) is None:
        raise InputError(f"{dtype} values can only come from a file")
    array = np.array([decode_number(dtype, number) for number in numbers], stored).reshape(given.shape)
    return _over(array, make_spec(dtype, array.shape))


def _usual_dtype(numbers: list[Any]) -> DType:
    kinds = set(map(type, numbers))
    if kinds == {bool}:
        return DType.BOOL
    if int in kinds and kinds <= {bool, int}:
        return DType.INT64 if max(numbers) < 2**63 else DType.UINT64
    return DType.FLOAT


def require_storable(path: str, spec: Spec) -> None:
    if not path.lower().endswith(SUFFIXES):
        raise InputError(f"{path}: an output's name must end in {', '.join(SUFFIXES)}")
    if path.lower().endswith(".safetensors") and (
        spec.dtype not in checkpoint.CODES or spec.size * spec.dtype.bits % 8
    ):
        raise InputError(f"{path}: safetensors cannot hold {spec.dtype} of shape {list(spec.shape)}; use .bin or .npy")
    if not path.lower().endswith(".npy") and spec.dtype.bits < 8 and (spec.unpacked or not spec.is_contiguous):
        raise InputError(f"{path}: a {spec.dtype} result that is not packed in order can only go to a .npy file")


def write_tensor(file: BinaryIO, path: str, name: str, tensor: Tensor) -> DType:
    """Gives the dtype stored. It is wider, with the same values, where .npy has no name for the tensor's."""
    if path.lower().endswith(".npy"):
        values = tensor.numpy()
        values = values if values.dtype.isbuiltin == 1 else values.astype(np.float32)
        # Not np.save, which writes through a C stream of its own and ignores a failure when it closes that.
        header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(values.ravel().view(np.uint8).data)
        return as_dtype(values.dtype)
    raw = dense_bytes(tensor)
    if path.lower().endswith(".safetensors"):
        entry = checkpoint.Entry(name, checkpoint.CODES[tensor.dtype], tensor.shape, raw.size)
        file.write(checkpoint.header_bytes([entry], None))
    file.write(raw.data)
    return tensor.dtype


def dense_bytes(tensor: Tensor) -> NDArray[np.uint8]:
    return (tensor if tensor._spec.is_contiguous else tensor._copied()).raw()
