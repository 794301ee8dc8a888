"""JSON for a call and its verdicts. Where they hold symbols, a template only has to fill in those numbers."""

import hashlib
import json
import math
import re
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.core.symbolic.symbols import Symbol, opaque_call
from aclnn.observers.trace_format import CODECS, Call, UnknownCall, compact_json
from aclnn.ops.kinds import Item, ParamKind

_MARK = secrets.token_hex(16)  # which no string in a trace will hold
_MARKED = re.compile(f'"{_MARK}"')


def call_fields(call: Call | UnknownCall) -> dict[str, Any]:
    """As `encode_call`, which would pin the numbers of attributes and scalars."""
    if isinstance(call, UnknownCall):
        return {"op": call.name, "args": call.arguments}
    pairs = zip(call.operator.params, call.arguments, strict=True)
    return {"op": call.operator.name, "args": {param.name: _argument(param.kind, value) for param, value in pairs}}


def _argument(kind: ParamKind, value: Any) -> Any:
    if value is None or kind.item is Item.INTEGER:
        return value
    if kind.item not in (Item.SCALAR, Item.REAL):
        return CODECS[kind].encode(value)
    one = _scalar if kind.item is Item.SCALAR else _real
    return list(map(one, value)) if kind.is_sequence else one(value)


def _real(number: Any) -> Any:
    return opaque_call(_real_text, number) if type(number) is Symbol else CODECS[ParamKind.DOUBLE].encode(number)


def _real_text(number: float) -> bytes:
    return (b"%r" if math.isfinite(number) else b'"%r"') % number


def _scalar(scalar: Scalar | None) -> Any:
    if scalar is None or type(scalar.content) is not Symbol:  # type: ignore[comparison-overlap]
        return CODECS[ParamKind.SCALAR].encode(scalar)
    if scalar.dtype in (DType.INT64, DType.DOUBLE, DType.FLOAT):
        return {
            "dtype": scalar.dtype.name,
            "value": scalar.value if scalar.dtype is DType.INT64 else _real(scalar.value),
        }
    return opaque_call(partial(_scalar_text, scalar.dtype), scalar.content)


def _scalar_text(dtype: DType, content: bytes) -> bytes:
    return compact_json(CODECS[ParamKind.SCALAR].encode(Scalar(dtype, content))).encode()


def json_text(tree: Any) -> bytes:
    return _rendered(tree, _text)


def json_digest(tree: Any) -> bytes:
    return _rendered(tree, _digest)


def _text(form: bytes, *values: Any) -> bytes:
    return form % values


def _digest(form: bytes, *values: Any) -> bytes:
    return hashlib.blake2b(form % values, digest_size=16).digest()


def _rendered(tree: Any, render: Callable[..., bytes]) -> bytes:
    """A symbol for bytes stands for JSON text."""
    values: list[Any] = []

    def mark(symbol: Symbol) -> str:
        values.append(opaque_call(_float_text, symbol) if isinstance(symbol, float) else symbol)
        return _MARK

    text = json.dumps(tree, separators=(",", ":"), default=mark).replace("%", "%%")
    fields = iter(["%d" if isinstance(value, int) else "%b" for value in values])
    rendered: bytes = opaque_call(render, _MARKED.sub(lambda _: next(fields), text).encode(), *values)
    return rendered


def _float_text(number: float) -> bytes:
    return compact_json(number).encode()
