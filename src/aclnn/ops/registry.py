"""Finds the operators: declaring one in any module of this package is all it takes."""

import importlib
import pkgutil
from functools import cache

import aclnn.ops
from aclnn.core.status import Status, Unsupported
from aclnn.core.undisturbed import undisturbed
from aclnn.ops.declaration import DECLARED, Operator
from aclnn.ops.spelling import meant_by


@cache
def all_operators() -> dict[str, Operator]:
    with undisturbed():
        for module in pkgutil.walk_packages(aclnn.ops.__path__, "aclnn.ops."):
            importlib.import_module(module.name)
    return dict(sorted(DECLARED.items()))


def find_operator(name: str) -> Operator:
    """By its C name, with or without `aclnn`, in any letter case."""
    if not isinstance(name, str):
        raise TypeError(f"expected an operator's name, such as 'Cast', not {type(name).__name__}")
    operators = all_operators()
    if name in operators:
        return operators[name]
    wanted = name.lower().removeprefix("aclnn").removeprefix("acl").removesuffix("getworkspacesize").replace("_", "")
    if found := next((operator for known, operator in operators.items() if known.lower() == wanted), None):
        return found
    close = meant_by(wanted, operators)
    hint = f"did you mean {', '.join(close)}" if close else "`aclnn ops` lists them all"
    reason = f"aclnn has no operator {name!r}; the limit is aclnn's, and a card may have it; {hint}"
    raise Unsupported(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
