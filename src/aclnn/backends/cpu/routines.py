"""Functions that many kernels call. Each is compiled once, so a new dtype or layout costs only the code around it."""

from collections.abc import Callable
from typing import NamedTuple

from aclnn.backends.builder import I64, Module, Type, Value
from aclnn.backends.cpu.target import Target

_BY_NAME: dict[str, "Routine"] = {}


class Routine(NamedTuple):
    """Its body takes the target and then the parameters, and may give a word. It is a `Form` too."""

    name: str
    body: Callable[..., Value | None]
    params: tuple[Type, ...]

    def __call__(self, *arguments: Value | int) -> Value:
        code = next(x for x in arguments if isinstance(x, Value)).code
        typed = zip(arguments, self.params, strict=True)
        return code.call(I64, self.name, *(x if isinstance(x, Value) else code.constant(type, x) for x, type in typed))

    def emit(self, module: Module, target: Target) -> None:
        code = module.function(self.name, I64, self.params)
        result = self.body(target, *code.params)
        code.returns(code.i64(0) if result is None else result)


def routine(*params: Type, name: str = "") -> Callable[[Callable[..., Value | None]], Routine]:
    def declare(body: Callable[..., Value | None]) -> Routine:
        declared = Routine(f"aclnn_{name or body.__name__.lstrip('_')}", body, params)
        return _BY_NAME.setdefault(declared.name, declared)

    return declare


def lacked_by(module: Module) -> list[Routine]:
    return [_BY_NAME[name] for name in module.imported_names if name in _BY_NAME]
