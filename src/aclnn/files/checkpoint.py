"""The layout of a safetensors file. The library validates it, but can only read and write whole tensors."""

import json
import math
import os
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape

LARGEST_HEADER = 32 << 20

DTYPES = {
    "F64": DType.DOUBLE,
    "F32": DType.FLOAT,
    "F16": DType.FLOAT16,
    "BF16": DType.BF16,
    "F8_E5M2": DType.FLOAT8_E5M2,
    "F8_E4M3": DType.FLOAT8_E4M3FN,
    "F8_E8M0": DType.FLOAT8_E8M0,
    "F4": DType.FLOAT4_E2M1,
    "C64": DType.COMPLEX64,
    "BOOL": DType.BOOL,
    **{f"I{bits}": DType[f"INT{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": DType[f"UINT{bits}"] for bits in (8, 16, 32, 64)},
}
CODES = {dtype: code for code, dtype in DTYPES.items()}


class Entry(NamedTuple):
    name: str
    code: str  # the file's name for the dtype, which may be none of ours
    shape: Shape
    length: int  # in bytes
    start: int = 0  # in the file that it was read from

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def read_header(file: BinaryIO) -> tuple[list[Entry], dict[str, str] | None]:
    """The tensors in the order of their bytes, and the metadata."""
    from safetensors import SafetensorError, safe_open

    length = int.from_bytes(file.read(8), "little")
    if 8 + length > os.fstat(file.fileno()).st_size:
        raise ValueError("it is not a safetensors file, or it was cut off within its header")
    if length > LARGEST_HEADER:
        raise ValueError(f"its header has {length:,} bytes, and the limit is {LARGEST_HEADER:,}")
    try:
        with safe_open(file.name, "numpy"):
            header = json.loads(file.read(length))
        metadata = header.pop("__metadata__", None)
        entries = [
            Entry(name, fields["dtype"], tuple(fields["shape"]), end - start, 8 + length + start)
            for name, fields in header.items()
            for start, end in [fields["data_offsets"]]
        ]
    except (SafetensorError, ValueError, TypeError, RecursionError) as error:
        cause = str(error).removeprefix("Error while deserializing").removeprefix(" header").lstrip(": ")
        raise ValueError(f"it is a damaged or cut-off safetensors file: {cause}") from None
    return sorted(entries, key=lambda entry: entry.start), metadata


def header_bytes(entries: Sequence[Entry], metadata: dict[str, str] | None) -> bytes:
    """For tensors that will be written in this order."""
    header: dict[str, object] = {} if metadata is None else {"__metadata__": metadata}
    end = 0
    for entry in entries:
        start, end = end, end + entry.length
        header[entry.name] = {"dtype": entry.code, "shape": entry.shape, "data_offsets": (start, end)}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)  # aligns the data
    return len(text).to_bytes(8, "little") + text
