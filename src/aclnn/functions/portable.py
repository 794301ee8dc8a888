"""Functions that take their chip along when they are pickled, as Dask and multiprocessing do to reach a worker."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import reduce, update_wrapper
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any, ParamSpec, TypeVar, cast

from aclnn.core.chips import CHIPS, Chip, choosing, chosen_chip, find_chip, is_chosen_since, next_moment

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class _LikeAFunction:
    """A plain function is always pickled by name alone, so these have to be objects."""

    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(cast(Any, self), function, updated=())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(cast(Any, self), instance)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class _Portable(_LikeAFunction):
    def __reduce__(self) -> str | tuple[Any, ...]:
        chip = chosen_chip()
        return (_Arrived, (self.__module__, self.__qualname__, chip.name)) if chip else self.__qualname__


def portable(function: F) -> F:
    """Pickled while a chip is chosen, the function arrives bound to that chip."""
    # A class of its own lets a call go straight to the function, with no frame between.
    return cast(F, type("function", (_Portable,), {"__call__": staticmethod(function)})(function))


class _Bound(_LikeAFunction):
    def __init__(self, function: Callable[..., Any], chip_name: str) -> None:
        super().__init__(function)
        self._chip = CHIPS[chip_name]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        with choosing(self._chip):
            return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        function = self.__wrapped__
        if isinstance(function, FunctionType) and _found_by_name(function) is self:
            function.__qualname__ += ".__wrapped__"  # `soc` decorated it, so this is where pickle finds it
        return _Bound, (function, self._chip.name)

    def __repr__(self) -> str:
        return f"aclnn.soc({self._chip.name!r})({self.__wrapped__!r})"


class _Arrived(_Bound):
    """Yields to a `soc` block that began after it arrived, since that is in the code that travelled with it."""

    def __init__(self, module: str, name: str, chip_name: str) -> None:
        super().__init__(getattr(import_module(module), name).__wrapped__, chip_name)
        self._arrival = next_moment()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Arrived, (self.__module__, self.__qualname__, self._chip.name)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if is_chosen_since(self._arrival):
            return self.__wrapped__(*arguments, **keywords)
        return super().__call__(*arguments, **keywords)


def _found_by_name(function: FunctionType) -> object:
    module: object = sys.modules.get(function.__module__)
    return reduce(lambda owner, name: getattr(owner, name, None), function.__qualname__.split("."), module)


class ChipChoice(AbstractContextManager[None]):
    """What `soc` returns."""

    def __init__(self, chip: Chip) -> None:
        self._chip, self._block = chip, choosing(chip)

    def __enter__(self) -> None:
        self._block.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._block.__exit__(None, None, None)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        if not callable(function):
            raise TypeError(f"expected a function to bind to {self._chip.name}, not {type(function).__name__}")
        return _Bound(function, self._chip.name)


def soc(name: str) -> ChipChoice:
    """Plans calls for the named chip inside a `with` block, in this thread or task only.

    `soc(name)(function)` is `function` bound to the chip, in whichever thread or process it is called.
    """
    return ChipChoice(find_chip(name))
