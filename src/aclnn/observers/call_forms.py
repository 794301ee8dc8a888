"""A recorded call with holes for its numbers. Filled with symbols, it gives a call that a template can be traced on."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.core.spec import raw_spec
from aclnn.core.symbolic.symbols import Shared, Symbol, opaque_call
from aclnn.observers.trace_format import Call, TraceError, UnknownCall, decode_argument, fields_of
from aclnn.observers.written_numbers import parse_json
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.signature import Param

Tokens = Sequence[Any]
"""The numbers of a line as they are written: bytes, or symbols for bytes."""

_REALS = {DType.DOUBLE: struct.Struct("<d"), DType.FLOAT: struct.Struct("<f")}


def holes_in(tree: Any) -> Iterator[int]:
    """In a JSON value that has, in place of each number, its place among the tokens."""
    if type(tree) is int:
        yield tree
    elif type(tree) in (list, dict):
        for member in tree.values() if type(tree) is dict else tree:
            yield from holes_in(member)


def filled(tree: Any, fill: Any) -> Any:
    """With `fill(hole)` in each hole."""
    if type(tree) is dict:
        return {key: filled(member, fill) for key, member in tree.items()}
    if type(tree) is list:
        return [filled(member, fill) for member in tree]
    return fill(tree) if type(tree) is int else tree


def number_in(token: bytes) -> Any:
    return parse_json(token.decode())


class Form(Shared):
    """Whatever `decode_call` would refuse, `call` refuses too, or leaves a guard against."""

    def __init__(self, arguments: Any) -> None:
        self._arguments = arguments
        self.example: Call | UnknownCall | None = None  # as `decode_call` read the line that is being traced
        self.is_changing = False  # whether it has come with other numbers

    def note(self, call: Call | UnknownCall) -> None:
        self.example, self.is_changing = call, self.example is not None

    def call(self, tokens: Tokens) -> Call | UnknownCall:
        assert self.example
        tokens = _shared(tokens)
        if isinstance(self.example, UnknownCall):
            return self.example._replace(arguments=filled(self._arguments, lambda hole: _any_number(tokens[hole])))
        operator, trees = self.example.operator, fields_of(self._arguments)
        pairs = zip(operator.params, self.example.arguments, strict=True)
        return Call(operator, tuple(_argument(param, trees[param.name.lower()], x, tokens) for param, x in pairs))


def _shared(tokens: Tokens) -> Tokens:
    """One size stands in many shapes. Comparing its digits is cheaper than reading and guarding it each time."""
    first: dict[bytes, Symbol] = {}
    twins = (first.setdefault(token.value, token) if type(token) is Symbol else token for token in tokens)
    return [twin if twin is token or twin == token else token for token, twin in zip(tokens, twins, strict=True)]


def _any_number(token: Any) -> Any:
    if type(token) is not Symbol:
        return number_in(token)
    return opaque_call(int if opaque_call(_is_integer, token) else float, token)


def _is_integer(token: bytes) -> bool:
    return token.lstrip(b"-").isdigit()


def _argument(param: Param, tree: Any, example: Any, tokens: Tokens) -> Any:
    if param.kind.is_sequence and example:
        return tuple(_item(param, member, x, tokens) for member, x in zip(tree, example, strict=True))
    return _item(param, tree, example, tokens)


def _item(param: Param, tree: Any, example: Any, tokens: Tokens) -> Any:
    own = [tokens[hole] for hole in holes_in(tree)]
    if Symbol not in map(type, own):
        return example
    if param.kind.item is Item.INTEGER:
        return _integer(own[0], param.kind)
    if param.kind.item is Item.REAL:
        return opaque_call(partial(_real, param, tree), *own)
    if param.kind.item is Item.SCALAR:
        return Scalar(example.dtype, opaque_call(partial(_content, param, tree, example.dtype, _is_plain(tree)), *own))

    def numbers(key: str) -> Any:
        value = filled(fields_of(tree).get(key), lambda hole: _integer(tokens[hole], ParamKind.INT64))
        return tuple(value) if type(value) is list else value

    offset = 0 if (given := numbers("offset")) is None else given
    return raw_spec(
        example.dtype, numbers("shape"), numbers("strides"), offset, example.format, numbers("storage_shape")
    )


def _integer(token: Any, kind: ParamKind) -> Any:
    value = opaque_call(int, token)
    if not kind.integers.start <= value < kind.integers.stop:
        raise TraceError("out of range")
    return value


def _decoded(param: Param, tree: Any, tokens: Tokens) -> Any:
    rest = iter(tokens)
    value = filled(tree, lambda _: number_in(next(rest)))
    return decode_argument(param, [value])[0] if param.kind.is_sequence else decode_argument(param, value)


def _exact(token: bytes, dtype: DType) -> bytes | None:
    """What a recorder writes needs no rounding, which would take longer than all the rest of a line."""
    value, codec = float(token), _REALS[dtype]
    content = codec.pack(value)
    return content if value and math.isfinite(value) and codec.unpack(content)[0] == value else None


def _real(param: Param, tree: Any, token: bytes) -> Any:
    is_exact = _exact(token, DType.FLOAT if param.kind.bits == 32 else DType.DOUBLE)
    return float(token) if is_exact else _decoded(param, tree, [token])


def _is_plain(scalar: Any) -> bool:
    return type(scalar) is dict and scalar.keys() == {"dtype", "value"} and type(scalar["value"]) is int


def _content(param: Param, tree: Any, dtype: DType, is_plain: bool, *tokens: bytes) -> bytes:
    if is_plain and dtype is DType.INT64:
        return int(tokens[0]).to_bytes(8, "little", signed=True)
    if is_plain and dtype in _REALS and (content := _exact(tokens[0], dtype)):
        return content
    scalar: Scalar = _decoded(param, tree, tokens)
    if scalar.dtype is not dtype:  # that of a bare number goes by how it is written
        raise TraceError("another dtype")
    return scalar.content
