"""An operator as a Python function: its parameters, their types and its docstring, all as text."""

import inspect
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from aclnn.functions import arrays
from aclnn.ops.declaration import Operator
from aclnn.ops.description import dtype_lines, rounding_of
from aclnn.ops.enumerations import DTYPE_NUMBERS, Enumeration, enumeration_of
from aclnn.ops.implied import copies_of_one
from aclnn.ops.kinds import Item
from aclnn.ops.signature import REQUIRED, Param

# Names in `annotations.py`.
_ONE = {
    Item.TENSOR: "ArrayLike",
    Item.SCALAR: "Scalar",
    Item.DTYPE: "DTypeLike",
    Item.TEXT: "str",
    Item.TRUTH: "Bool",
    Item.INTEGER: "Int",
    Item.REAL: "Float",
}
_SEVERAL = {Item.TENSOR: "Arrays", Item.INTEGER: "Ints"}


class _Parameter(NamedTuple):
    name: str
    annotation: str
    default: str | None

    def text(self, is_typed: bool) -> str:
        named, equals = (f"{self.name}: {self.annotation}", " = ") if is_typed else (self.name, "=")
        return named if self.default is None else named + equals + self.default


def parameter_list(operator: Operator, *, is_typed: bool) -> list[str]:
    """In C's order, as `call` has them. So a required one after a default goes by keyword, with all that follow."""
    listed, has_default = [], False
    for each in (_input(operator, param) for param in operator.inputs):
        if has_default and each.default is None and "*" not in listed:
            listed.append("*")
        has_default |= each.default is not None
        listed.append(each.text(is_typed))
    if operator.outputs:
        listed += ["*"] * ("*" not in listed) + [_out(operator).text(is_typed)]
    return listed


def definition(operator: Operator) -> str:
    """The first line of a `def`."""
    results = [_result_type(param) for param in operator.params if param.is_output]
    returns = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    return f"def {operator.python_name}({', '.join(parameter_list(operator, is_typed=True))}) -> {returns}:"


def usage_in_python(operator: Operator) -> str:
    """That of its derived function, or of the hand-written one that has its name."""
    if is_hand_written(operator):
        signature = inspect.signature(getattr(arrays, operator.python_name))
        bare = [param.replace(annotation=param.empty) for param in signature.parameters.values()]
        return f"aclnn.{operator.python_name}{inspect.Signature(bare)} -> out"
    listed = ", ".join(parameter_list(operator, is_typed=False))
    return f"aclnn.{operator.python_name}({listed}) -> {result_names(operator)}"


def is_hand_written(operator: Operator) -> bool:
    return hasattr(arrays, operator.python_name)


def result_names(operator: Operator) -> str:
    return ", ".join(operator.keywords[param] for param in operator.params if param.is_output)


def enumerations_in(operator: Operator) -> dict[Param, Enumeration]:
    return {param: found for param in operator.inputs if (found := enumeration_of(operator.name, param))}


def type_alias(enumeration: Enumeration) -> str:
    if enumeration is DTYPE_NUMBERS:
        return f"{enumeration.title} = DTypeLike"
    names = (json.dumps(spelt) for name in enumeration.numbers for spelt in (name, name.lower()))
    return f"{enumeration.title} = Int | Literal[{', '.join(names)}]"


def argument_lines(operator: Operator) -> Iterator[str]:
    """What the signature does not show."""
    for param, enumeration in enumerations_in(operator).items():
        choices = "a dtype, or its number" if enumeration is DTYPE_NUMBERS else enumeration.listed
        yield f"`{operator.keywords[param]}`: {choices}"
    for param in () if is_hand_written(operator) else operator.inputs:
        if implied := operator.implied.get(operator.keywords[param]):
            yield f"`{operator.keywords[param]}`, by default: {implied.words}"


def docstring(operator: Operator) -> str:
    in_place = [f"`{operator.keywords[param]}`" for param in operator.inputs if param.is_in_place]
    facts = [*argument_lines(operator), *[f"Changed in place: {', '.join(in_place)}"] * bool(in_place)]
    paragraphs = [
        operator.summary,
        operator.notes,
        "\n".join([f"Runs {operator.c_name}, and returns {result_names(operator)}.", *facts]),
        "\n  ".join(["Dtypes:", *dtype_lines(operator, operator.keywords.__getitem__)]),
        f"Rounding: {rounding_of(operator)}" * bool(rounding_of(operator)),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _input(operator: Operator, param: Param) -> _Parameter:
    name, kind = operator.keywords[param], param.kind
    enumeration, is_implied = enumeration_of(operator.name, param), name in operator.implied
    one = enumeration.title if enumeration else "Writable" if param.is_in_place else _ONE[kind.item]
    types = [_SEVERAL.get(kind.item, f"Sequence[{one}]") if kind.is_sequence else one]
    if kind.is_sequence and (is_implied or copies_of_one(operator.name, param.name, kind)):
        types.append(one)
    types += ["None"] * (is_implied or param.is_optional)
    default = "None" if is_implied else None if param.default is REQUIRED else _literal(param.default, enumeration)
    return _Parameter(name, " | ".join(types), default)


def _literal(value: Any, enumeration: Enumeration | None) -> str:
    value = (enumeration and enumeration.name_of(value)) or value
    return json.dumps(value) if isinstance(value, str) else repr(tuple(value) if isinstance(value, list) else value)


def _out(operator: Operator) -> _Parameter:
    each = [f"{'Arrays' if param.kind.is_sequence else 'Writable'} | None" for param in operator.outputs]
    return _Parameter("out", each[0] if len(each) == 1 else f"tuple[{', '.join(each)}] | None", "None")


def _result_type(param: Param) -> str:
    return "list[Array]" if param.kind.is_sequence and not param.is_in_place else "Array"
