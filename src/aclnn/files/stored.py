"""Where and how .npy, .safetensors and raw .bin files hold a tensor. Only headers are read here."""

import io
import os
import stat
import warnings
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aclnn.core.dtypes import DType, as_dtype
from aclnn.core.spec import Spec, make_spec, row_major
from aclnn.core.tensor import memory_of
from aclnn.files import checkpoint
from aclnn.observers.trace_format import decode_tensor


class Stored(NamedTuple):
    path: str
    start: int
    length: int
    spec: Spec
    is_big_endian: bool = False
    is_untyped: bool = False  # as NumPy saves the types of ml_dtypes. The spec then has an unsigned dtype of that size

    def mapped(self) -> NDArray[np.uint8]:
        """A new mapping, which goes when the array does."""
        if not self.length:
            return np.empty(0, np.uint8)
        return np.memmap(self.path, np.uint8, "r", self.start, (self.length,))


def open_input(path: str) -> BinaryIO:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ValueError("it is not an ordinary file")
    return open(path, "rb")


def in_raw(path: str, fields: dict[str, Any]) -> Stored:
    """`fields` are a dtype, and perhaps a shape and a layout."""
    with open_input(path) as file:
        length, bits = os.fstat(file.fileno()).st_size, as_dtype(fields["dtype"]).bits
    spec = decode_tensor({"shape": [length * 8 // bits], **fields})
    assert spec
    needed = spec.byte_reach[1]
    if not fields.keys() & {"strides", "offset", "storage_shape"} and needed != length:
        raise ValueError(f"it has {length:,} bytes, but {spec.dtype} of shape {list(spec.shape)} takes {needed:,}")
    stored = Stored(path, 0, length, spec)
    memory_of(stored.mapped()).require_holds(spec)
    return stored


def entries_of(path: str) -> list[checkpoint.Entry]:
    with open_input(path) as file:
        return checkpoint.read_header(file)[0]


def in_safetensors(path: str, name: str | None) -> Stored:
    entries = entries_of(path)
    found = [entry for entry in entries if name in (None, entry.name)]
    if len(found) != 1:
        names = ", ".join(entry.name for entry in entries[:8]) + ", ..." * (len(entries) > 8)
        problem = f"name one tensor, as in {path}:NAME" if name is None else f"it has no tensor {name!r}"
        raise ValueError(f"{problem}; it holds {names or 'none'}")
    return of_entry(path, found[0])


def of_entry(path: str, entry: checkpoint.Entry) -> Stored:
    if entry.code not in checkpoint.DTYPES:
        raise ValueError(f"{entry.name} is {entry.code}, which no operator takes")
    return Stored(path, entry.start, entry.length, make_spec(checkpoint.DTYPES[entry.code], entry.shape))


def in_npy(path: str) -> Stored:
    with open_input(path) as file:
        start = file.read(4096)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            array = _mapped_npy(path, start)
    except OSError:  # such as no memory to map it, which is no fault of the file
        raise
    except Exception as error:  # a damaged header fails in many ways, as far down as Python's tokenizer
        raise ValueError(f"it is damaged, cut off, or not a .npy file of numbers: {error}") from None
    is_untyped = array.dtype.kind == "V"
    if array.dtype.kind not in "biufcV" or array.dtype.names or (is_untyped and array.itemsize not in (1, 2, 4, 8)):
        raise ValueError(f"it holds {array.dtype}, not numbers")
    dtype = DType[f"UINT{8 * array.itemsize}"] if is_untyped else as_dtype(array.dtype)
    strides = None if array.flags.c_contiguous else row_major(array.shape[::-1])[::-1]
    spec = make_spec(dtype, array.shape, strides)
    return Stored(path, array.offset, array.nbytes, spec, not array.dtype.isnative, is_untyped)


def _mapped_npy(path: str, start: bytes) -> "np.memmap[Any, Any]":
    if not start[10:].startswith(b"{'descr': '<f1'"):
        return np.lib.format.open_memmap(path, "r")  # refuses pickled objects
    # NumPy saves float8_e5m2 under a name that it cannot read back.
    header = io.BytesIO(start.replace(b"<f1", b"|V1", 1))
    np.lib.format.read_magic(header)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
    return np.memmap(path, dtype, "r", header.tell(), shape, "F" if is_fortran else "C")
