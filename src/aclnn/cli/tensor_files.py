"""Single tensors in .npy, .safetensors and raw .bin files. Inputs are mapped, so only the bytes used are read."""

import io
import os
import warnings
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from aclnn.cli import checkpoint
from aclnn.cli.errors import InputError
from aclnn.cli.files import open_input
from aclnn.core.dtypes import DType, Kind, as_dtype, numpy_dtype
from aclnn.core.spec import Spec, make_spec
from aclnn.core.tensor import Tensor, make_tensor, memory_of
from aclnn.observers.trace_format import decode_number, decode_tensor
from aclnn.observers.written_numbers import is_number

SUFFIXES = (".npy", ".safetensors", ".bin")


def read_tensor(path: str, detail: str | None, describe: Callable[[str], dict[str, Any]]) -> Tensor:
    """`detail` is what followed the path. `describe` reads it where it is a dtype and shape."""
    with open_input(path) as file:
        if path.lower().endswith(".safetensors"):
            return _read_safetensors(file, detail)
        if path.lower().endswith(".npy"):
            return _read_npy(path, detail)
        if not detail:
            raise InputError(f"a raw file needs its dtype and shape, as in {path}:float16[2,3]")
        return _read_raw(file, describe(detail))


def _over(buffer: NDArray[Any], spec: Spec) -> Tensor:
    memory = memory_of(buffer)
    memory.require_holds(spec)
    return make_tensor(spec, memory)


def _mapped(file: BinaryIO, start: int, length: int) -> NDArray[np.uint8]:
    return np.memmap(file, np.uint8, "r", start, (length,)) if length else np.empty(0, np.uint8)


def _read_raw(file: BinaryIO, fields: dict[str, Any]) -> Tensor:
    length, bits = os.fstat(file.fileno()).st_size, as_dtype(fields["dtype"]).bits
    spec = decode_tensor({"shape": [length * 8 // bits], **fields})
    assert spec
    needed = spec.byte_reach[1]
    if not fields.keys() & {"strides", "offset", "storage_shape"} and needed != length:
        raise InputError(f"it has {length:,} bytes, but {spec.dtype} of shape {list(spec.shape)} takes {needed:,}")
    return _over(_mapped(file, 0, length), spec)


def _read_safetensors(file: BinaryIO, name: str | None) -> Tensor:
    entries, _ = checkpoint.read_header(file)
    found = [entry for entry in entries if name in (None, entry.name)]
    if len(found) != 1:
        names = ", ".join(entry.name for entry in entries[:8]) + ", ..." * (len(entries) > 8)
        problem = f"name one tensor, as in {file.name}:NAME" if name is None else f"it has no tensor {name!r}"
        raise InputError(f"{problem}; it holds {names or 'none'}")
    (entry,) = found
    if entry.code not in checkpoint.DTYPES:
        raise InputError(f"{entry.name} is {entry.code}, which no operator takes")
    return _over(_mapped(file, entry.start, entry.length), make_spec(checkpoint.DTYPES[entry.code], entry.shape))


def _mapped_npy(path: str) -> "np.ndarray[Any, Any]":
    with open(path, "rb") as file:
        start = file.read(4096)
    if not start[10:].startswith(b"{'descr': '<f1'"):
        return np.lib.format.open_memmap(path, "r")  # refuses pickled objects
    # NumPy saves float8_e5m2 under a name that it cannot read back.
    header = io.BytesIO(start.replace(b"<f1", b"|V1", 1))
    np.lib.format.read_magic(header)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
    return np.memmap(path, dtype, "r", header.tell(), shape, "F" if is_fortran else "C")


def _read_npy(path: str, named_dtype: str | None) -> Tensor:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            array = _mapped_npy(path)
    except OSError:  # such as no memory to map it, which is no fault of the file
        raise
    except Exception as error:  # a damaged header fails in many ways, as far down as Python's tokenizer
        raise InputError(f"it is damaged, cut off, or not a .npy file of numbers: {error}") from None
    if array.dtype.kind not in "biufcV" or array.dtype.names:
        raise InputError(f"it holds {array.dtype}, not numbers")
    if array.dtype.kind == "V" and not named_dtype:  # how NumPy saves the types of ml_dtypes
        raise InputError(f"it does not say what its {array.itemsize}-byte items are; add that, as in {path}:bfloat16")
    dtype = as_dtype(named_dtype or array.dtype)
    holds_bits = array.dtype.kind in "Vui" and dtype.kind not in (Kind.SIGNED, Kind.UNSIGNED)
    if max(dtype.bits, 8) != 8 * array.itemsize or not (
        holds_bits or array.dtype.kind == "V" or as_dtype(array.dtype) is dtype
    ):
        raise InputError(f"it holds {array.dtype}, which cannot be read as {dtype}; run Cast to convert it")
    native = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return _over(native, make_spec(dtype, array.shape, unpacked=dtype.bits < 8))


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
    raw = (tensor if tensor._spec.is_contiguous else tensor._copied()).raw()  # in place, it may be a view
    if path.lower().endswith(".safetensors"):
        entry = checkpoint.Entry(name, checkpoint.CODES[tensor.dtype], tensor.shape, raw.size)
        file.write(checkpoint.header_bytes([entry], None))
    file.write(raw.data)
    return tensor.dtype
