"""A call as words on the command line: `Cast float32[2,3] float16`. It derives from the operator's declaration."""

import os
import re
from collections.abc import Sequence
from typing import Any

from aclnn.cli.errors import InputError, reading
from aclnn.cli.tensor_files import read_tensor, tensor_of_values
from aclnn.core.chips import Chip
from aclnn.core.dtypes import as_dtype
from aclnn.core.status import AclnnError
from aclnn.core.tensor import Tensor, make_tensor
from aclnn.files.descriptions import DISTRIBUTIONS, FILE, SUFFIXES, described, integers
from aclnn.functions.binding import attribute, number_named, specs_of
from aclnn.observers.trace_format import CODECS, TraceError, compact_json, decode_argument, decode_tensor, fields_of
from aclnn.observers.written_numbers import NOT_FINITE, Written, parse_json
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item
from aclnn.ops.registry import operator_named
from aclnn.ops.signature import REQUIRED, Param, map_tensors
from aclnn.plans.operands import with_results

_NAMED = re.compile(r"(--)?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_VALUES = re.compile(rf"(\[.*\]|[-+.\d][-+.\deE]*|true|false|{NOT_FINITE.pattern})(?::(\w+))?", re.I | re.DOTALL)
_BARE_NOT_FINITE = re.compile(rf'(?<![\w"+-]){NOT_FINITE.pattern}(?![\w"])')
_MEMBER = re.compile(r"(?:\{[^{}]*\}|\[[^][]*\]|[^,])+")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_LIST_SEPARATOR = re.compile(r"(?<![\d.][eE])\+(?![^\[]*\])")
_NULL = ("null", "none", "nullptr")


class ToDraw(Tensor):
    """A tensor without values, whose word says how to draw them: `int64[8]:range=0,99`."""

    __slots__ = ("distribution",)
    distribution: dict[str, Any]


def usage(operator: Operator) -> str:
    return " ".join([operator.name, *map(_usage_of, operator.params)])


def _usage_of(param: Param) -> str:
    if param.default is not REQUIRED and param.default is not None:
        return f"[{param.name}={_unquoted(param.default)}]"
    return f"[{param.name}]" if _may_be_left_out(param) else param.name


def _may_be_left_out(param: Param) -> bool:
    return param.default is not REQUIRED or param.is_optional or not param.is_input


def parse_arguments(operator: Operator, chip: Chip, words: Sequence[str]) -> tuple[list[Any], list[str]]:
    """The C arguments, with a `Tensor` or None for each tensor, and the files read.

    Outputs may be left out, and so may arguments with a default, and optional ones, which are then null.
    """
    given = _words_by_param(operator, words)
    files: list[str] = []
    values = {param: _parse(param, _numbered(operator, param, word), files) for param, word in given.items()}
    for param in operator.inputs:
        if param not in values and param.default is not REQUIRED and param.default is not None:
            values[param] = attribute(param.kind, param.default, param.name)
    if any(param not in values for param in operator.outputs):
        inputs = specs_of(operator.inputs, [values.get(param) for param in operator.inputs])
        with reading():
            specs = with_results(operator, chip, inputs)
        usual = map_tensors(operator.params, specs, lambda _, x: make_tensor(x, None))
        values = {param: x for param, x in zip(operator.params, usual, strict=True) if not param.is_input} | values
    return [values.get(param) for param in operator.params], files


def _numbered(operator: Operator, param: Param, word: str) -> str:
    """An enumeration's name as its number."""
    if param.kind.item is not Item.INTEGER or not word[:1].isalpha():
        return word
    with reading():
        return str(number_named(operator, param, word, param.name))


def _simplified(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _words_by_param(operator: Operator, words: Sequence[str]) -> dict[Param, str]:
    params = {_simplified(name): param for param, name in operator.keywords.items()}
    params |= {_simplified(param.name): param for param in operator.params}
    given: dict[Param, str] = {}
    unnamed, rest = [], iter(words)
    for word in rest:
        named = _NAMED.fullmatch(word)
        if not named or not (named[1] or named[3] is not None) or os.path.exists(word):
            unnamed.append(word)
        elif (param := params.get(_simplified(named[2]))) is None or param in given:
            problem = "is given twice" if param else "is not a parameter"
            raise InputError(f"{word.partition('=')[0]} {problem}; the call is {usage(operator)}")
        else:
            given[param] = next(rest, "") if named[3] is None else named[3]
    free = [param for param in operator.params if param not in given]
    if len(unnamed) < len(free):
        free.sort(key=lambda param: param in operator.outputs)
    if (too_few := sum(param.is_input for param in free) - len(unnamed)) > 0:
        left_out = [param for param in free if param.is_input and _may_be_left_out(param)][-too_few:]
        free = [param for param in free if param not in left_out]
    if len(unnamed) > len(free):
        raise InputError(f"there are too many arguments; the call is {usage(operator)}")
    given.update(zip(free, unnamed, strict=False))
    if missing := [param.name for param in operator.inputs if param not in given and not _may_be_left_out(param)]:
        raise InputError(f"no value for {', '.join(missing)}; the call is {usage(operator)}")
    return given


def _parse(param: Param, word: str, files: list[str]) -> Any:
    """Most words are their JSON value in a trace, without the quotes."""
    item = param.kind.item
    is_text = item is Item.TEXT and word.lower() == "none"  # as in approximate=none
    if word.lower() in _NULL and param.kind.is_pointer and not is_text:
        return None
    if item is Item.TENSOR and param.kind.is_sequence:
        parts = [] if word == "[]" else [word] if os.path.isfile(word) else _LIST_SEPARATOR.split(word)
        members = filter(None, map(str.strip, parts))
        return tuple(None if member.lower() in _NULL else _parse_tensor(param, member, files) for member in members)
    if item is Item.TENSOR:
        return _parse_tensor(param, word, files)
    with reading(param.name):
        if not param.kind.is_sequence:
            value = _item(item, word)
        else:
            value = integers(word) if item is Item.INTEGER else [_item(item, member) for member in _members(word)]
    with reading():
        return decode_argument(param, value)


def _members(word: str) -> list[str]:
    inner = (word[1:-1] if word[:1] + word[-1:] in ("[]", "()") else word).strip().removesuffix(",")
    if ",".join(members := _MEMBER.findall(inner)) != inner:
        raise InputError(f"expected values with one comma between them, not {word!r}")
    return [member.strip() for member in members]


def _item(item: Item, word: str) -> Any:
    value = word if item is Item.TEXT else _json_or_text(word)
    if item is Item.SCALAR and ":" in word and not isinstance(value, dict):
        number, _, dtype = word.rpartition(":")
        return {"dtype": dtype, "value": _json_or_text(number)}
    return bool(value) if item is Item.TRUTH and type(value) is int and value in (0, 1) else value


def _parse_tensor(param: Param, word: str, files: list[str]) -> Tensor:
    if file := FILE.fullmatch(word):
        files.append(file[1])
        with reading(file[1]):
            return read_tensor(file[1], file[2])
    with reading(param.name):
        if os.path.isfile(word):
            raise InputError(f"cannot read {word}; a tensor's file must end in {', '.join(SUFFIXES)}")
        if values := _VALUES.fullmatch(word):
            return tensor_of_values(_json_or_text(values[1]), values[2])
        fields = _json_or_text(word) if word.startswith("{") else described(word)
        distribution = {key: fields.pop(key) for key in DISTRIBUTIONS if not word.startswith("{") and key in fields}
        spec = decode_tensor(fields)
    assert spec
    if not distribution:
        return make_tensor(spec, None)
    tensor = object.__new__(ToDraw)
    tensor._spec, tensor._memory, tensor.distribution = spec, None, distribution
    return tensor


def _json_or_text(word: str) -> Any:
    try:
        if _NUMBER.fullmatch(word):  # JSON lacks .5, 2. and +2
            return int(word) if word.lstrip("+-").isdigit() else Written(word)
        return parse_json(_BARE_NOT_FINITE.sub(r'"\g<0>"', word.lower()))
    except (ValueError, RecursionError):
        return word


def spell_call(call: dict[str, Any]) -> str:
    """A trace's call, in the words that `parse_arguments` reads."""
    arguments = call["args"]
    if operator := operator_named(call["op"]):
        return " ".join([operator.name, *(_spelled(param, arguments[param.name]) for param in operator.params)])
    return " ".join([call["op"], *(_spelled_without_a_kind(name, value) for name, value in arguments.items())])


def spell_briefly(call: dict[str, Any]) -> str:
    """As `spell_call`, without optional arguments that are null, and those with their default. Outputs may be gone."""
    arguments = call["args"]
    if not (operator := operator_named(call["op"])):
        return spell_call(call | {"args": {name: value for name, value in arguments.items() if value is not None}})
    given = (param for param in operator.params if param.name in arguments)
    shown = [param for param in given if not _goes_without_saying(param, arguments[param.name])]
    words = [operator.name]
    for place, param in enumerate(shown):
        word = _spelled(param, arguments[param.name])
        is_in_place = len(shown) == len(operator.params) or (param is operator.params[place] and param.is_input)
        words.append(word if is_in_place or word.startswith(f"{param.name}=") else f"{param.name}={word}")
    return " ".join(words)


def _goes_without_saying(param: Param, value: Any) -> bool:
    if param.default is REQUIRED or param.default is None:
        return value is None and param.is_optional
    default = CODECS[param.kind].encode(attribute(param.kind, param.default, param.name))
    return compact_json(value) == compact_json(default)


def spell_tensor(fields: dict[str, Any]) -> str:
    options = [
        f":{key}={compact_json(value).strip('[]') if key != 'format' else value}"
        for key, value in fields.items()
        if key not in ("dtype", "shape") and value != 0
    ]
    return "".join([as_dtype(fields["dtype"]).numpy_name, compact_json(fields["shape"]), *options])


def _spelled(param: Param, value: Any) -> str:
    item = param.kind.item
    if value is None:
        return f"{param.name}=null"
    if not param.kind.is_sequence:
        return f"{param.name}=" * (item is not Item.TENSOR) + _spelled_item(item, value)
    members = [_spelled_item(item, member) for member in value]
    if item is Item.TENSOR and members:
        return "+".join(members) + "+" * (members == ["null"])  # which alone would be no list at all
    return f"{param.name}=[{','.join(members)}]"


def _spelled_item(item: Item, value: Any) -> str:
    if item is Item.TENSOR and value:
        return spell_tensor(value)
    if item is Item.SCALAR and value and "value" in value:
        return f"{_unquoted(value['value'])}:{as_dtype(value['dtype']).numpy_name}"
    return _unquoted(value)


def _spelled_without_a_kind(name: str, value: Any) -> str:
    try:
        return spell_tensor(fields_of(value)) if decode_tensor(value) else f"{name}=null"
    except (TraceError, AclnnError):
        return f"{name}={_unquoted(value)}"


def _unquoted(value: Any) -> str:
    return value if isinstance(value, str) else compact_json(value)
