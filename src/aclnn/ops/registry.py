"""Finds the operators: declaring one in any module of this package is all it takes."""

import importlib
import pkgutil
from functools import cache

import aclnn.ops
from aclnn.core.status import Status, Unsupported
from aclnn.core.undisturbed import undisturbed
from aclnn.ops.declaration import DECLARED, Operator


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
    by_lower_name = {known.lower(): found for known, found in operators.items()}
    wanted = name.lower().removeprefix("aclnn").removeprefix("acl").removesuffix("getworkspacesize").replace("_", "")
    if wanted in by_lower_name:
        return by_lower_name[wanted]

    with undisturbed():
        import difflib

    close = [by_lower_name[match].name for match in difflib.get_close_matches(wanted, by_lower_name)]
    hint = f"did you mean {', '.join(close)}" if close else "`aclnn ops` lists them all"
    reason = f"aclnn has no operator {name!r}; the limit is aclnn's, and a card may have it; {hint}"
    raise Unsupported(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
