"""The module `acl` itself."""

from typing import Any

from . import _calls, rt, util

_functions = _calls.functions_of("acl")


def init(config_path: str | None = None) -> Any:
    return _calls.raw("aclInit", None) if config_path is None else _functions["init"](config_path)


EXPORTS = _functions | {"init": init, "rt": rt, "util": util, "__getattr__": _calls.lacking("acl")}
