"""Python functions for the C functions that `functions.json` describes."""

import ctypes
import json
import operator
import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).resolve().parent
_SCALARS: dict[str, Any] = {
    "int32_t": ctypes.c_int32,
    "uint16_t": ctypes.c_uint16,
    "uint32_t": ctypes.c_uint32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "float": ctypes.c_float,
    "char": ctypes.c_int8,
    "string": ctypes.c_char_p,
}
_KEYS = {"pageSize": "page_size"}  # of the dictionaries that stand for structs


@cache
def _declared() -> Any:
    return json.loads((_FOLDER / "functions.json").read_bytes())


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(_FOLDER.parents[2] / "lib64" / "libascendcl.so"))


@cache
def _type(name: str) -> Any:
    if name in _SCALARS:
        return _SCALARS[name]
    members = _declared()["structs"][name]
    fields = [(_KEYS.get(key, key), _type(kind) * count if count else _type(kind)) for key, kind, count in members]
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def _to_c(kind: Any, value: Any) -> Any:
    """Unlike ctypes alone, this takes no other object's address for a pointer."""
    if issubclass(kind, ctypes.Structure):
        if not isinstance(value, Mapping) or any(key not in value for key, *_ in kind._fields_):
            raise TypeError(f"it must be a dict with the keys {', '.join(key for key, *_ in kind._fields_)}")
        return kind(*(_to_c(member, value[key]) for key, member, *_ in kind._fields_))
    if issubclass(kind, ctypes.Array):
        return kind(*value)
    if kind is ctypes.c_char_p:
        return kind(os.fsencode(value))
    return kind(value if kind is ctypes.c_float else operator.index(value))


def _from_c(value: Any) -> Any:
    if isinstance(value, ctypes.Structure):
        return {key: _from_c(getattr(value, key)) for key, *_ in value._fields_}
    if isinstance(value, ctypes.Array):
        return list(value)
    value = getattr(value, "value", value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def raw(c_name: str, *arguments: Any) -> int:
    """For a function that gives a status, with arguments that ctypes understands."""
    status: int = _library()[c_name](*arguments)
    return status


def functions_of(module: str) -> dict[str, Callable[..., Any]]:
    return {name: _function(module, name, *rest) for name, rest in _declared()["modules"][module].items()}


def _function(module: str, name: str, c_name: str, result: str, parameters: list[list[str]]) -> Callable[..., Any]:
    """A parameter is its name, its type, and "value", "reference" or "result"."""
    inputs = [label for label, _, role in parameters if role != "result"]
    c_function = _library()[c_name]
    c_function.restype = _type(result)

    def function(*arguments: Any) -> Any:
        if len(arguments) != len(inputs):
            raise TypeError(f"{module}.{name}({', '.join(inputs)}) was given {len(arguments)} arguments")
        given, passed, results = iter(arguments), [], []
        for label, kind, role in parameters:
            if role == "result":
                results.append(value := _type(kind)())
            else:
                try:
                    value = _to_c(_type(kind), next(given))
                except TypeError as error:
                    raise TypeError(f"{module}.{name} cannot take this {label}: {error}") from None
            passed.append(value if role == "value" else ctypes.byref(value))
        last = _from_c(c_function(*passed))
        return (*map(_from_c, results), last) if results else last

    outputs = [label for label, _, role in parameters if role == "result"]
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = module, f"{', '.join([*outputs, 'ret'])} = {name}({', '.join(inputs)})"
    return function


def lacking(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> Any:
        raise AttributeError(
            f"aclnn's pyACL has no {module}.{name}. If CANN's has it, the limit is ours, not the chip's"
        )

    return refuse
