"""A call as words on the command line: `Cast float32[2,3] float16`. It derives from the operator's declaration."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from aclnn.cli.errors import InputError, reading
from aclnn.cli.tensor_files import SUFFIXES, read_tensor, tensor_of_values
from aclnn.core.dtypes import as_dtype
from aclnn.core.tensor import Tensor, make_tensor
from aclnn.functions.binding import specs_of
from aclnn.observers.trace_format import compact_json, decode_argument
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import ParamKind
from aclnn.ops.signature import Param
from aclnn.plans.operands import with_results

_NAMED = re.compile(r"(--)?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_DESCRIBED = re.compile(r"([A-Za-z]\w*) *(?::? *[\[(]([^\])]*)[\])]|:([-\dxX*, ]*)(?=:|$))?((?::[^:]+)*)")
_FILE = re.compile(f"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::(.*))?", re.IGNORECASE | re.DOTALL)
_VALUES = re.compile(r"(\[.*\]|[-+.\d][-+.\deE]*|true|false)(?::(\w+))?", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_LIST_SEPARATOR = re.compile(r"(?<![\d.][eE])\+(?![^\[]*\])")
_TENSOR_FORMS = "write a tensor as float16[2,3], x.npy, x.safetensors:NAME, x.bin:float16[2,3] or [1,2,3]:int32"


def usage(operator: Operator) -> str:
    return " ".join([operator.name, *(f"[{p.name}]" if _may_be_left_out(p) else p.name for p in operator.params)])


def _may_be_left_out(param: Param) -> bool:
    return param.is_optional or (param.is_output and not param.is_in_place)


def parse_arguments(operator: Operator, words: Sequence[str]) -> tuple[list[Any], list[str]]:
    """The C arguments, with a `Tensor` or None for each tensor, and the files read.

    Outputs may be left out, and so may optional arguments, which are then null.
    """
    given = _words_by_param(operator, words)
    files: list[str] = []
    values = {param: _parse(param, word, files) for param, word in given.items()}
    if any(param not in values for param in operator.outputs):
        inputs = specs_of(operator.inputs, [values.get(param) for param in operator.inputs])
        with reading():
            defaults = dict(zip(operator.params, with_results(operator, inputs), strict=True))
        values = {param: (spec := defaults[param]) and make_tensor(spec, None) for param in operator.outputs} | values
    return [values.get(param) for param in operator.params], files


def _simplified(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _words_by_param(operator: Operator, words: Sequence[str]) -> dict[Param, str]:
    params = {_simplified(param.name): param for param in operator.params}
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
    if len(unnamed) < sum(param in operator.inputs for param in free):
        free.sort(key=_may_be_left_out)
    if len(unnamed) > len(free):
        raise InputError(f"there are too many arguments; the call is {usage(operator)}")
    given.update(zip(free, unnamed, strict=False))
    if missing := [param.name for param in operator.inputs if param not in given and not param.is_optional]:
        raise InputError(f"no value for {', '.join(missing)}; the call is {usage(operator)}")
    return given


def _parse(param: Param, word: str, files: list[str]) -> Any:
    """Most words are their JSON value in a trace, without the quotes."""
    if word.lower() in ("null", "none", "nullptr") and param.kind.is_pointer:
        return None
    if param.kind is ParamKind.TENSOR:
        return _parse_tensor(param, word, files)
    if param.kind is ParamKind.TENSOR_LIST:
        member = replace(param, kind=ParamKind.TENSOR)
        parts = [] if word == "[]" else [word] if os.path.isfile(word) else _LIST_SEPARATOR.split(word)
        return tuple(_parse(member, part.strip(), files) for part in parts if part.strip())
    value = word if param.kind is ParamKind.STRING else _json_or_text(word)
    with reading(param.name):
        if param.kind is ParamKind.INT_ARRAY:
            value = _integers(word)
        elif param.kind is ParamKind.SCALAR and ":" in word and not isinstance(value, dict):
            number, _, dtype = word.rpartition(":")
            value = {"dtype": dtype, "value": _json_or_text(number)}
    with reading():
        return decode_argument(param, bool(value) if param.kind is ParamKind.BOOL and value in (0, 1) else value)


def _parse_tensor(param: Param, word: str, files: list[str]) -> Tensor:
    if file := _FILE.fullmatch(word):
        files.append(file[1])
        with reading(file[1]):
            return read_tensor(file[1], file[2], _described)
    with reading(param.name):
        if os.path.isfile(word):
            raise InputError(f"cannot read {word}; a tensor's file must end in {', '.join(SUFFIXES)}")
        if values := _VALUES.fullmatch(word):
            return tensor_of_values(_json_or_text(values[1]), values[2])
        fields = _json_or_text(word) if word.startswith("{") else _described(word)
    with reading():
        return make_tensor(decode_argument(param, fields), None)


def _json_or_text(word: str) -> Any:
    try:
        if _NUMBER.fullmatch(word):  # JSON lacks .5, 2. and +2
            return int(word) if word.lstrip("+-").isdigit() else float(word)
        return json.loads(word.lower())
    except (ValueError, RecursionError):
        return word


def _described(word: str) -> dict[str, Any]:
    """`float16[2,3]:strides=1,2` or `float16:2x3`, as a trace would have it. A bare dtype has no shape."""
    match = _DESCRIBED.fullmatch(word.strip())
    if not match:
        raise InputError(f"cannot read {word!r}; {_TENSOR_FORMS}")
    fields: dict[str, Any] = {"dtype": match[1]}
    if (shape := match[2] if match[3] is None else match[3]) is not None:
        fields["shape"] = _integers(shape)
    for option in match[4].split(":")[1:]:
        key, _, value = option.lower().partition("=")
        fields[key] = _json_or_text(value) if key in ("offset", "format") else _integers(value)
    return fields


def _integers(text: str) -> list[int]:
    try:
        return [
            int(number) for number in re.split("[,xX*]", text.strip("[]() ").removesuffix(",")) if text.strip("[]() ")
        ]
    except ValueError:
        raise InputError(f"expected integers such as 2,3 or 2x3, not {text!r}") from None


def spell_call(call: dict[str, Any]) -> str:
    """A trace's call, in the words that `parse_arguments` reads."""
    return " ".join([call["op"], *_spelled_arguments(call["args"])])


def spell_tensor(fields: dict[str, Any]) -> str:
    options = [
        f":{key}={compact_json(value).strip('[]') if key != 'format' else value}"
        for key, value in fields.items()
        if key not in ("dtype", "shape") and value != 0
    ]
    return "".join([as_dtype(fields["dtype"]).numpy_name, compact_json(fields["shape"]), *options])


def _spelled_arguments(arguments: dict[str, Any]) -> Iterator[str]:
    for name, value in arguments.items():
        if isinstance(value, dict) and "shape" in value:
            yield spell_tensor(value)
        elif isinstance(value, dict) and "value" in value:
            yield f"{name}={_unquoted(value['value'])}:{as_dtype(value['dtype']).numpy_name}"
        elif isinstance(value, list) and any(not isinstance(member, int) for member in value):
            members = "+".join(spell_tensor(member) if member else "null" for member in value)
            yield members + "+" * (members == "null")  # which alone would be no list at all
        else:
            yield f"{name}={_unquoted(value)}"


def _unquoted(value: Any) -> str:
    return value if isinstance(value, str) else compact_json(value)
