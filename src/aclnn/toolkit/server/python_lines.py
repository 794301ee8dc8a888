"""The device process's side of client/lines.c."""

import struct

from aclnn.observers import origins
from aclnn.observers.places import Place
from aclnn.observers.sanitizing import THOROUGH
from aclnn.plans.planning import observers
from aclnn.toolkit.server.serving import calls

_NUMBERS = struct.Struct("8xII")
_LINE = struct.Struct("i")
_TEXT = struct.Struct("HH")
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}  # by the bytes of a character, as CPython keeps them


def are_wanted(message: bytes) -> int:
    return int(THOROUGH or bool(observers))


def role(message: bytes) -> int:
    return origins.role_of(_text_at(message, 8)[0])


def define(message: bytes) -> None:
    number, native_number = _NUMBERS.unpack_from(message)
    places, at = [], _NUMBERS.size
    while at < len(message):
        (line,) = _LINE.unpack_from(message, at)
        path, at = _text_at(message, at + _LINE.size)
        function, at = _text_at(message, at)
        places.append(Place(path, line, function))
    native = calls[native_number]
    name, site = native.origin
    code = [part for part in site or () if isinstance(part, origins.Code)]
    calls[number] = native._replace(origin=(name, (*code, *places)))


def _text_at(message: bytes, at: int) -> tuple[str, int]:
    width, size = _TEXT.unpack_from(message, at)
    end = at + _TEXT.size + size
    return message[end - size : end].decode(_ENCODINGS.get(width, "latin-1"), "surrogatepass"), end
