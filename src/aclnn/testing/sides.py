"""One side of a comparison: an array or a file, which is read a box at a time."""

import itertools
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core import views
from aclnn.core.dtypes import COMPLEX_PART, DType, as_dtype
from aclnn.core.spec import Shape, Spec, make_spec
from aclnn.core.status import AclnnError
from aclnn.files import manifest
from aclnn.files.descriptions import FILE, SUFFIXES, described
from aclnn.files.stored import Stored, in_npy, in_raw, in_safetensors, open_input
from aclnn.functions.exchange import as_tensor, is_torch

BOX = 1 << 18
"""Elements that are read at once."""

Box = tuple[slice, ...]
MANIFEST = re.compile(r"(.*?\.json)(?::(.*))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Side:
    label: str
    spec: Spec
    content: Callable[[], NDArray[np.uint8]]  # a file is mapped anew each time, so that its pages do not pile up
    is_big_endian: bool = False
    is_untyped: bool = False
    is_named: bool = False  # the user has said what its dtype is
    holds_nibbles: bool = False  # integers that are taken as one 4-bit code each

    def codes(self, box: Box) -> NDArray[Any]:
        """Each element's bits, in row order."""
        items = self._items(box)
        codes = np.ascontiguousarray(items.view(f"u{items.itemsize}") if items.itemsize <= 8 else items).reshape(-1)
        dtype = self.spec.dtype
        if self.is_big_endian:
            codes = codes.view(f"u{COMPLEX_PART.get(dtype, dtype).bits // 8 or 1}").byteswap().view(codes.dtype)
        if self.holds_nibbles and codes.view(np.uint8).max() > 15:
            raise ValueError(f"{self.label}: its bytes hold two {dtype.numpy_name} each; give the shape in elements")
        return codes

    def values(self, codes: NDArray[Any]) -> NDArray[Any]:
        """In a type of NumPy's own."""
        dtype = self.spec.dtype
        if dtype is DType.BOOL:
            return np.asarray(codes.view(np.uint8) != 0)
        values = views.values(make_spec(dtype, codes.shape, unpacked=dtype.bits < 8), codes.ctypes.data, codes)
        return values.astype(np.float32) if values.dtype.isbuiltin == 2 or dtype is DType.FLOAT16 else values

    def _items(self, box: Box) -> NDArray[Any]:
        spec, content = self.spec, self.content()
        if spec.stored_bits >= 8:
            return views.element_view(spec, content.ctypes.data + spec.offset_bytes, content)[box or ...]
        indices = np.ix_(*(np.arange(part.start, part.stop) for part in box))
        places = np.asarray(sum(map(np.multiply, indices, spec.strides)) + 2 * spec.offset_bytes)
        return np.asarray(content[places >> 1] >> 4 * (places & 1) & 15, np.uint8)


@dataclass(frozen=True)
class Raw:
    """A file of bytes, which may have to take its dtype and its shape from the other side."""

    label: str
    fields: dict[str, Any]


def boxes(a: Spec, b: Spec) -> Iterator[Box]:
    """They cover the shape. Each grows along the innermost axes of either layout, so it is long runs in both."""
    sizes = [1] * a.rank
    orders = [sorted(range(a.rank), key=lambda axis: abs(spec.strides[axis])) for spec in (a, b)]
    for order in itertools.cycle(orders):
        growing = [axis for axis in order if sizes[axis] < a.shape[axis]]
        if not growing or 2 * math.prod(sizes) > BOX:
            break
        sizes[growing[0]] = min(2 * sizes[growing[0]], a.shape[growing[0]])
    for starts in itertools.product(*(range(0, length, size) for length, size in zip(a.shape, sizes, strict=True))):
        yield tuple(slice(at, min(at + size, end)) for at, size, end in zip(starts, sizes, a.shape, strict=True))


@contextmanager
def blaming(label: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, AclnnError) as error:
        raise ValueError(f"{label}: {error.reason if isinstance(error, AclnnError) else error}") from None


def side_of(given: Any, role: str) -> tuple[Side | Raw, str | None]:
    """And the dtype that was written after a .npy file's name."""
    if isinstance(given, Side):
        return given, None
    if not isinstance(given, str | os.PathLike):
        return _of_array(given, role), None
    word = os.fspath(given)
    if file := FILE.fullmatch(word):
        with blaming(file[1]):
            if file[1].lower().endswith(".npy"):
                return of_stored(in_npy(file[1]), file[1]), file[2]
            if file[1].lower().endswith(".safetensors"):
                return of_stored(in_safetensors(file[1], file[2]), word), None
            return _of_raw(file[1], file[2]), None
    if not (file := MANIFEST.fullmatch(word)):
        raise ValueError(f"{word}: a tensor's file must end in {', '.join(SUFFIXES)}")
    with blaming(file[1]):
        outputs = manifest.outputs_in(file[1])
        found = [output for output in outputs if file[2] in (None, output.name)]
        if len(found) != 1:
            raise ValueError(f"name one output, as in {file[1]}:NAME; it lists {', '.join(x.name for x in outputs)}")
    return Raw(found[0].path, {"dtype": found[0].dtype.name, "shape": list(found[0].shape)}), None


def of_stored(stored: Stored, label: str) -> Side:
    return Side(label, stored.spec, stored.mapped, stored.is_big_endian, stored.is_untyped)


def _of_raw(path: str, detail: str | None) -> Raw:
    with open_input(path) as file:
        start = file.read(6)
        if start == b"\x93NUMPY":
            raise ValueError("it is a .npy file, and not raw bytes; give it that ending")
        if start.startswith(b"PK\3\4") and zipfile.is_zipfile(file):
            raise ValueError("it is an archive, as torch.save and numpy.savez write, and not raw bytes; use tofile")
    if detail:
        fields = described(detail)
        as_dtype(fields["dtype"])
        return Raw(path, fields)
    listed = manifest.listing_of(path)
    return Raw(path, {"dtype": listed.dtype.name, "shape": list(listed.shape)} if listed else {})


def opened(raw: Raw, dtype: DType | None, shape: Shape | None) -> Side:
    """With this dtype and shape, unless it has its own."""
    if dtype is None and "dtype" not in raw.fields:
        raise ValueError(f"{raw.label}: a raw file needs its dtype, as in {raw.label}:float16[2,3]")
    fields = ({"dtype": dtype.name} if dtype else {}) | ({} if shape is None else {"shape": list(shape)}) | raw.fields
    length = os.path.getsize(raw.label)
    with blaming(raw.label):
        if not length and "shape" not in fields:
            raise ValueError("it is empty")
        try:
            stored = in_raw(raw.label, fields)
        except ValueError as error:
            raise ValueError(f"{error}{_advice_on_size(raw.label, fields, length)}") from None
    return Side(raw.label, stored.spec, stored.mapped, is_named="dtype" in raw.fields)


_OF_WIDTH = {4: "int4", 8: "int8", 16: "float16", 32: "float32", 64: "float64"}


def _advice_on_size(path: str, fields: dict[str, Any], length: int) -> str:
    size, dtype = math.prod(fields.get("shape", [0])), as_dtype(fields["dtype"])
    if size <= 0 or not length or fields.keys() - {"dtype", "shape"}:
        return ""
    if 8 * length % size == 0 and (bits := 8 * length // size) in _OF_WIDTH:
        return f". If its elements have {bits} bits, name their dtype, as in {path}:{_OF_WIDTH[bits]}"
    if 8 * length > size * dtype.bits:
        shape = ",".join(map(str, fields["shape"]))
        return f". If the rest is padding at its end, write {path}:{dtype.numpy_name}[{shape}]:offset=0"
    return ""


def _of_array(given: Any, role: str) -> Side:
    is_big_endian = is_untyped = False
    if isinstance(given, np.ndarray):
        is_untyped = given.dtype.type is np.void and not given.dtype.names and given.itemsize in (1, 2, 4, 8)
        is_big_endian = not given.dtype.isnative
        if is_untyped or is_big_endian:
            given = given.view(f"u{given.itemsize}" if is_untyped else given.dtype.newbyteorder("="))
    elif is_torch(given):
        given = given.detach().cpu()
    tensor = as_tensor(given, role, is_output=False, may_copy=True)
    content = tensor.raw()
    return Side(role, tensor._spec_of_raw(), lambda: content, is_big_endian, is_untyped)
