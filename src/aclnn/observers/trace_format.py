"""A call as one JSON object. This is a stored format: every later release must read all its versions."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from aclnn.core.dtypes import DType, Kind, as_dtype, numpy_dtype
from aclnn.core.scalar import NO_SCALAR, Scalar, make_scalar
from aclnn.core.spec import LARGEST_RANK, Format, Shape, Spec, raw_spec, row_major
from aclnn.core.status import AclnnError, Status, Unsupported
from aclnn.observers.places import Place, Places
from aclnn.observers.written_numbers import held_by, is_number
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.registry import find_operator
from aclnn.ops.signature import Param

VERSION = 2  # added `count`, which a reader of version 1 would overlook
RECORD_START = '{"version":'
CUT_OFF_END = "\t\n"
"""Ends a line that a recorder found unfinished. It is white space, so it does no harm to a whole record."""

_TENSOR_KEYS = ("dtype", "shape", "strides", "offset", "format", "storage_shape")
_IGNORED_TENSOR_KEYS = ("range", "special")  # the values to test with, in conformance tables
_SINGLE = Unsupported(
    Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
    "it takes the old single-operator path, for which CANN publishes no contract",
)

compact_json = json.JSONEncoder(separators=(",", ":")).encode


class TraceError(ValueError):
    """Text that should describe a call does not."""


class Call(NamedTuple):
    operator: Operator
    arguments: tuple[Any, ...]


class UnknownCall(NamedTuple):
    """Of an operator that we lack, so its arguments stay JSON."""

    name: str
    arguments: dict[str, Any]
    error: Unsupported


class Codec(NamedTuple):
    """Between an argument and its JSON value."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def _shown(value: Any) -> str:
    text = repr(value) if isinstance(value, float) else compact_json(value)
    return text if len(text) <= 40 else text[:40] + "..."


def _unexpected(wanted: str, value: Any) -> TraceError:
    return TraceError(f"expected {wanted}, not {_shown(value)}")


def _exactly(kind: type, wanted: str, value: Any) -> Any:
    if type(value) is not kind:
        raise _unexpected(wanted, value)
    return value


def _integer(bits: int, value: Any) -> int:
    if type(value) is not int or not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise _unexpected(f"an integer of {bits} bits", value)
    return value


def _integers(name: str, value: Any) -> Shape | None:
    if value is not None and (
        type(value) is not list or not set(map(type, value)) <= {int} or len(value) > LARGEST_RANK
    ):
        raise _unexpected(f"a list of at most {LARGEST_RANK} integers as {name}", value)
    return None if value is None else tuple(value)


def _dtype(value: Any) -> DType:
    return as_dtype(_exactly(str, "a dtype's name", value).strip())


def fields_of(value: Any, wanted: str = "a JSON object") -> dict[str, Any]:
    """An object's members, by their names in lower case."""
    return {key.lower(): member for key, member in _exactly(dict, wanted, value).items()}


def _encode_tensor(spec: Spec | None) -> dict[str, Any] | None:
    if spec is None:
        return None
    fields: dict[str, Any] = {"dtype": spec.dtype.name, "shape": spec.shape}
    usual_storage = spec.shape
    if spec.offset or spec.strides != row_major(spec.shape):
        fields.update(strides=spec.strides, offset=spec.offset)
        usual_storage = raw_spec(spec.dtype, spec.shape, spec.strides, spec.offset, spec.format, None).storage_shape
    if spec.format is not Format.ND:
        fields["format"] = spec.format.name
    if spec.storage_shape != usual_storage:
        fields["storage_shape"] = spec.storage_shape
    return fields


def decode_tensor(value: Any) -> Spec | None:
    if value is None:
        return None
    fields = fields_of(value, "a tensor or null")
    for key in fields:
        if key not in _TENSOR_KEYS and key not in _IGNORED_TENSOR_KEYS:
            raise TraceError(f"a tensor has no {key!r}; it has {', '.join(_TENSOR_KEYS)}")
    shape, strides, storage = (_integers(key, fields.get(key)) for key in ("shape", "strides", "storage_shape"))
    if shape is None or "dtype" not in fields:
        raise TraceError("a tensor needs a dtype and a shape")
    for size in shape:
        _integer(64, size)
    offset, layout = _integer(64, fields.get("offset", 0)), _exactly(str, "a format's name", fields.get("format", "ND"))
    return raw_spec(_dtype(fields["dtype"]), shape, strides, offset, layout, storage)


def _encode_real(number: float) -> float | str:
    """JSON has no infinity and no NaN."""
    return number if math.isfinite(number) else str(number)


def decode_number(dtype: DType, value: Any) -> int | float:
    if not is_number(value):
        raise _unexpected('a number, "inf", "-inf" or "nan"', value)
    if (held := held_by(dtype, value)) is None:
        raise TraceError(f"{dtype.name} cannot hold {_shown(value)}")
    return held


def _real(dtype: DType, value: Any) -> float:
    if type(value) is bool:
        raise _unexpected("a number", value)
    return decode_number(dtype, value)


def _encode_scalar(scalar: Scalar | None) -> dict[str, Any] | None:
    if scalar is None:
        return None
    if numpy_dtype(scalar.dtype) is None or scalar.dtype.kind is Kind.OPAQUE:
        return {"dtype": scalar.dtype.name, "code": scalar.content[0]}
    value = scalar.value
    if isinstance(value, complex):
        value = [_encode_real(value.real), _encode_real(value.imag)]
    return {"dtype": scalar.dtype.name, "value": _encode_real(value) if isinstance(value, float) else value}


def _decode_scalar(value: Any) -> Scalar | None:
    """A bare number has the dtype that it would have in Python."""
    if value is None:
        return None
    fields = fields_of(value) if type(value) is dict else {"value": value}
    dtype = _dtype(fields["dtype"]) if "dtype" in fields else None
    if fields.keys() == {"dtype", "code"} and dtype and dtype.bits <= 8 and dtype not in NO_SCALAR:
        return Scalar(dtype, bytes([_integer(9, fields["code"]) % 256]))
    if fields.keys() - {"dtype"} != {"value"}:
        raise TraceError("a scalar has a value, and perhaps a dtype")
    number = fields["value"]
    if dtype and (numpy_dtype(dtype) is None or dtype in NO_SCALAR):
        raise TraceError(f"a scalar of {dtype.name} cannot be made from a number")
    if type(number) is list and len(number) == 2:
        dtype = dtype or DType.COMPLEX128
        if dtype.kind is not Kind.COMPLEX:
            raise _unexpected(f"one number as a value of {dtype.name}", number)
        return make_scalar(complex(_real(dtype, number[0]), _real(dtype, number[1])), dtype)
    if not dtype and isinstance(number, int):
        return make_scalar(number)
    return make_scalar(decode_number(dtype or DType.DOUBLE, number), dtype or DType.DOUBLE)


def _list_of(wanted: str, item: Callable[[Any], Any], value: Any) -> tuple[Any, ...]:
    return tuple(map(item, _exactly(list, wanted, value)))


def _in_range(kind: ParamKind, value: Any) -> int:
    if type(value) is not int or value not in kind.integers:
        raise _unexpected(f"an {'unsigned ' * (kind.integers.start == 0)}integer of {kind.bits} bits", value)
    return value


def _codec(kind: ParamKind) -> Codec:
    precision = DType.FLOAT if kind.bits == 32 else DType.DOUBLE
    plural, encode, decode = {
        Item.TENSOR: ("tensors", _encode_tensor, decode_tensor),
        Item.SCALAR: ("scalars", _encode_scalar, _decode_scalar),
        Item.TEXT: ("strings", str, partial(_exactly, str, "a string")),
        Item.DTYPE: ("dtypes", str, _dtype),
        Item.TRUTH: ("booleans", bool, partial(_exactly, bool, "true or false")),
        Item.INTEGER: ("integers", int, partial(_in_range, kind)),
        Item.REAL: ("numbers", _encode_real, partial(_real, precision)),
    }[kind.item]
    one = Codec(cast(Any, encode), cast(Any, decode))
    if not kind.is_sequence:
        return one
    return Codec(lambda items: list(map(one.encode, items)), partial(_list_of, f"a list of {plural}", one.decode))


CODECS = {kind: _codec(kind) for kind in ParamKind}


def encode_call(call: Call | UnknownCall) -> dict[str, Any]:
    if isinstance(call, UnknownCall):
        return {"op": call.name, "args": call.arguments}
    pairs = zip(call.operator.params, call.arguments, strict=True)
    encoded = {param.name: None if value is None else CODECS[param.kind].encode(value) for param, value in pairs}
    return {"op": call.operator.name, "args": encoded}


def decode_argument(param: Param, value: Any) -> Any:
    try:
        return None if value is None and param.kind.is_pointer else CODECS[param.kind].decode(value)
    except (TraceError, AclnnError) as error:
        raise TraceError(f"{param.name}: {error.args[-1]}") from None


def encode_site(places: Places) -> list[dict[str, Any]]:
    return [
        ({"binary": path, "offset": offset} if line is None else {"file": path, "line": line})
        | ({"function": function} if function else {})
        for path, line, function, offset in places
    ]


def _natural(name: str, least: int, value: Any) -> int:
    if type(value) is not int or not least <= value < 1 << 63:
        raise _unexpected(f"an integer from {least} as {name}", value)
    return value


def _decode_place(value: Any) -> Place:
    fields = fields_of(value, "a place in the site")
    function = _exactly(str, "a function's name", fields.get("function", ""))
    if "file" in fields:
        return Place(_exactly(str, "a file's path", fields["file"]), _natural("line", 0, fields.get("line")), function)
    path = _exactly(str, 'a "file" or a "binary" in each place of the site', fields.get("binary"))
    return Place(path, None, function, _natural("offset", 0, fields.get("offset")))


def _added_in_version_2(fields: dict[str, Any], key: str, default: Any) -> Any:
    """Version 1 left such a key to its users."""
    return default if fields.get("version", 1) == 1 else fields.get(key, default)


def decode_site(fields: dict[str, Any]) -> Places:
    """From `fields_of` a line. Empty if it is not known."""
    return _list_of("a list of places as site", _decode_place, _added_in_version_2(fields, "site", []))


def decode_count(fields: dict[str, Any]) -> int:
    """From `fields_of` a line: how many calls it stands for."""
    return _natural("count", 1, _added_in_version_2(fields, "count", 1))


def require_known_version(fields: dict[str, Any]) -> None:
    version = _exactly(int, "an integer as version", fields.get("version", 1))  # conformance tables have none
    if not 1 <= version <= VERSION:
        raise TraceError(f"the format version is {version}, but this release of aclnn reads up to {VERSION}")


def decode_call(fields: dict[str, Any]) -> Call | UnknownCall:
    """From `fields_of` a line. The recorded chip and verdict are no part of the call."""
    require_known_version(fields)
    if "op" not in fields or "args" not in fields:
        raise TraceError('a call needs "op" and "args"')
    name = _exactly(str, "an operator's name", fields["op"]).strip()
    if not name.isidentifier():
        raise _unexpected("an operator's name", name)
    given = fields_of(fields["args"], "the arguments by name")
    try:
        operator = find_operator(name)
    except Unsupported as error:
        return UnknownCall(name, fields["args"], _SINGLE if name.startswith("aclop") else error)
    if given.keys() != {param.name.lower() for param in operator.params}:
        names = ", ".join(param.name for param in operator.params)
        raise TraceError(f"{operator.name} takes {names}, but the call has {', '.join(fields['args']) or 'nothing'}")
    return Call(operator, tuple(decode_argument(param, given[param.name.lower()]) for param in operator.params))
