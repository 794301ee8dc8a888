"""Arguments as the client sends them: a word for each, and then the content of each string and descriptor."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.core.spec import Format, Spec, row_major
from aclnn.ops.kinds import Item, ParamKind
from aclnn.toolkit.c_types import CALLBACKS, ENUMS, STRUCTS, VOID_HANDLES
from aclnn.toolkit.hccl_types import HCCL_ENUMS
from aclnn.toolkit.protocol import DESCRIPTORS, member_kind

DTYPES = {dtype.value: dtype for dtype in DType}
_FORMATS = {format.value: format for format in Format}
_DESCRIPTORS = {kind.c_type: kind for kind in DESCRIPTORS}
_SIZE = struct.Struct("q")
_HEADING = "8x"
_LAYOUT_FIELDS = 5

Reader = Callable[[Any], Any]


def letter(c_type: str) -> str:
    """How the client treats a parameter. See client/stubs.h."""
    plain = c_type.removeprefix("const ")
    if plain in _DESCRIPTORS:
        return str(DESCRIPTORS.index(_DESCRIPTORS[plain]))
    return "s" if c_type == "const char*" else "p" if plain.endswith("*") or plain in STRUCTS else "n"


def as_read_only(c_type: str) -> str:
    return "const char*" if c_type == "char*" else c_type


def word_format(c_type: str) -> str:
    """For `struct`. That of a string or descriptor is its size, or -1 for null."""
    plain = c_type.removeprefix("const ")
    if plain in ("float", "double"):
        return "d"
    if plain in ENUMS or plain in HCCL_ENUMS:
        return "i4x"
    is_unsigned = plain.startswith("uint") or plain in (*VOID_HANDLES, *CALLBACKS, "size_t", "HcclComm")
    return "Q" if is_unsigned or letter(c_type) == "p" else "q"


def content_reader(kind: ParamKind, read_tensor: Reader | None = None) -> Reader:
    """For the content of a descriptor of this kind."""
    if member := member_kind(kind):
        return partial(_members, content_reader(member, read_tensor))
    if kind.is_sequence:
        return partial(_items, kind.letter)
    return (read_tensor or read_spec) if kind.item is Item.TENSOR else _scalar


def decoder(c_types: Sequence[str], readers: dict[int, Reader] | None = None) -> Callable[[bytes], list[Any]]:
    """By default a string becomes bytes, and a descriptor its value. `readers` replace that, or convert a number."""
    words, readers = struct.Struct(_HEADING + "".join(map(word_format, c_types))), dict(readers or {})
    contents = [
        (place, readers.pop(place) if place in readers else _default_reader(c_type))
        for place, c_type in enumerate(c_types)
        if letter(c_type) not in "np"
    ]
    unpack, numbers, first_content = words.unpack_from, list(readers.items()), words.size

    def decode(message: bytes) -> list[Any]:
        values, start = [*unpack(message)], first_content
        for place, read in contents:
            size = values[place]
            values[place] = None if size < 0 else read(message[start : (start := start + size)])
        for place, read in numbers:
            values[place] = read(values[place])
        return values

    return decode


def _default_reader(c_type: str) -> Reader:
    return bytes if letter(c_type) == "s" else content_reader(_DESCRIPTORS[c_type.removeprefix("const ")])


def _items(item_format: Any, content: bytes) -> tuple[Any, ...]:
    return tuple(memoryview(content).cast(item_format))


def _members(read: Reader, content: bytes) -> tuple[Any, ...]:
    members, start = [], 0
    while start < len(content):
        (size,) = _SIZE.unpack_from(content, start)
        start += _SIZE.size
        members.append(None if size < 0 else read(content[start : (start := start + size)]))
    return tuple(members)


def _scalar(content: bytes) -> Scalar:
    return tuple.__new__(Scalar, (DTYPES[content[0]], content[8:]))


@lru_cache(maxsize=4096)
def read_spec(layout: bytes) -> Spec:
    """From the `Layout` of client/descriptors.c."""
    words = _items("q", layout)
    dtype, format, offset, rank, has_strides = words[:_LAYOUT_FIELDS]
    strides_at, storage_at = _LAYOUT_FIELDS + rank, _LAYOUT_FIELDS + 2 * rank
    shape = words[_LAYOUT_FIELDS:strides_at]
    strides = words[strides_at:storage_at] if has_strides else row_major(shape)  # the client's may have wrapped around
    return tuple.__new__(Spec, (DTYPES[dtype], shape, strides, offset, _FORMATS[format], words[storage_at:], False))


def relabelling(specs: dict[int, Spec]) -> bytes:
    """The end of an answer: new layouts for the caller's tensors in these slots. One with no strides keeps theirs."""
    words: list[int] = []
    for slot, spec in specs.items():
        fields = spec.dtype.value, spec.format.value, spec.offset, spec.rank, bool(spec.strides)
        layout = (*fields, *spec.shape, *(spec.strides or row_major(spec.shape)), *spec.storage_shape)
        words += slot, _SIZE.size * len(layout), *layout
    return struct.pack(f"{len(words)}Q", *(word % 2**64 for word in words))
