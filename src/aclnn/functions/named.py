"""Every operator as a function of the package, made from its declaration when it is first asked for."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from aclnn.functions import annotations as types
from aclnn.functions.eager import invoke
from aclnn.functions.keywords import suggesting_keywords
from aclnn.functions.portable import portable
from aclnn.functions.signatures import definition, docstring, enumerations_in, type_alias
from aclnn.ops.declaration import DECLARED, Operator
from aclnn.ops.implied import LEFT_OUT
from aclnn.ops.registry import all_operators, indexed_operator
from aclnn.ops.spelling import suggestion

# In this folder, so that a trace passes over its lines as it does ours.
_FILE = os.path.join(os.path.dirname(__file__), "<named function>")


def operators_by_python_name() -> dict[str, Operator]:
    all_operators()
    return {operator.python_name: operator for operator in tuple(DECLARED.values())}


def function_named(name: str, other_names: list[str]) -> Callable[..., Any]:
    """`other_names` are the package's own, which a misspelling may be meant for too."""
    if (operator := indexed_operator(name.replace("_", ""))) and operator.python_name == name:
        return _function_of(operator)
    operators = operators_by_python_name()
    if name not in operators:
        hint = suggestion(name.removeprefix("aclnn"), [*operators, *other_names]) or "; `aclnn ops` lists the operators"
        raise AttributeError(f"module 'aclnn' has no attribute {name!r}{hint}", name=None)  # or Python adds its own
    return _function_of(operators[name])


@cache
def _function_of(operator: Operator) -> Callable[..., Any]:
    """Its source is written out, since Python binds arguments to real parameters many times faster than we could."""
    names = (operator.keywords[param] for param in operator.inputs)
    inputs = "".join(f"_LEFT_OUT if {x} is None else {x}, " if x in operator.implied else f"{x}, " for x in names)
    lines = [
        "from __future__ import annotations",
        *map(type_alias, enumerations_in(operator).values()),
        f"{definition(operator)} return _invoke(_OPERATOR, ({inputs}){', out' * bool(operator.outputs)})",
    ]
    scope: dict[str, Any] = vars(types) | {"Literal": Literal}
    scope |= {"_invoke": invoke, "_OPERATOR": operator, "_LEFT_OUT": LEFT_OUT}
    exec(compile("\n".join(lines), _FILE, "exec"), scope)
    function: Callable[..., Any] = scope[operator.python_name]
    function.__module__, function.__doc__ = "aclnn", docstring(operator)
    return portable(suggesting_keywords(function))
