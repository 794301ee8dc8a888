"""Finds the operators: declaring one in any module of this package is all it takes."""

import importlib
from functools import cache
from pathlib import Path

import aclnn.ops
from aclnn.core.status import Status, Unsupported
from aclnn.core.undisturbed import undisturbed
from aclnn.ops.declaration import DECLARED, Operator
from aclnn.ops.spelling import meant_by

INDEX = Path(__file__).with_name("index.txt")
"""Each module and its operators, by `python -m tools.reference`. Where it is out of date, that only costs time."""

_loaded: dict[str, Operator] = {}


@cache
def all_operators() -> dict[str, Operator]:
    with undisturbed():
        import pkgutil

        for module in pkgutil.walk_packages(aclnn.ops.__path__, "aclnn.ops."):
            importlib.import_module(module.name)
    return dict(sorted(DECLARED.items()))


def indexed_operator(name: str) -> Operator | None:
    """By its name in any letter case. Loads only its own module, since all together take longer than NumPy."""
    if (entry := _index().get(name.lower())) is None:
        return None
    exact, module = entry
    if exact in _loaded:
        return _loaded[exact]
    try:
        with undisturbed():
            importlib.import_module(f"aclnn.ops.{module}")
    except ModuleNotFoundError:
        return None
    return _loaded.setdefault(exact, DECLARED[exact]) if exact in DECLARED else None


@cache
def _index() -> dict[str, tuple[str, str]]:
    lines = map(str.split, INDEX.read_text("ascii").splitlines())
    return {name.lower(): (name, module) for module, *names in lines for name in names}


def operator_named(name: str) -> Operator | None:
    """By its exact name."""
    found = indexed_operator(name)
    return found if found and found.name == name else all_operators().get(name)


def find_operator(name: str) -> Operator:
    """By its C name, with or without `aclnn`, in any letter case."""
    if not isinstance(name, str):
        raise TypeError(f"expected an operator's name, such as 'Cast', not {type(name).__name__}")
    if name in _loaded:
        return _loaded[name]
    wanted = name.lower().removeprefix("aclnn").removeprefix("acl").removesuffix("getworkspacesize").replace("_", "")
    if found := indexed_operator(wanted):
        return found
    operators = all_operators()
    if name in operators:
        return operators[name]
    if found := next((operator for known, operator in operators.items() if known.lower() == wanted), None):
        return found
    close = meant_by(wanted, operators)
    hint = f"did you mean {', '.join(close)}" if close else "`aclnn ops` lists them all"
    reason = f"aclnn has no operator {name!r}; the limit is aclnn's, and a card may have it; {hint}"
    raise Unsupported(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
