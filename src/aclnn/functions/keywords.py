"""Answers a misspelt keyword with the right one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from aclnn.ops.spelling import suggestion

F = TypeVar("F", bound=Callable[..., Any])


def suggesting_keywords(function: F) -> F:
    """Python's own hint needs 3.13, and knows neither C's spellings nor synonyms such as `axis` for `dim`."""

    @wraps(function)
    def checked(*arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except TypeError:
            known = inspect.signature(function).parameters
            if (stranger := next((name for name in named if name not in known), None)) is None:
                raise
        hint = suggestion(stranger, known) or f"; it takes {', '.join(known)}"
        raise TypeError(f"aclnn.{function.__name__}() has no argument {stranger!r}{hint}")

    return cast(F, checked)
