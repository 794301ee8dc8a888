"""Every C function, by its prototype."""

from functools import cache

from aclnn.ops.declaration import SIZING
from aclnn.ops.registry import all_operators
from aclnn.toolkit.api import operators
from aclnn.toolkit.declaration import DECLARED, CFunction


@cache
def all_functions() -> dict[str, CFunction]:
    numbered = enumerate(all_operators().values())
    phases = [phase for number, operator in numbered for phase in operators.phases(operator, number)]
    phases += [operators.sizing_phase(each, number) for number, each in enumerate(SIZING.values(), len(phases))]
    return {**DECLARED, **{phase.prototype: phase for phase in phases}}


def find(prototype: str) -> CFunction | None:
    return DECLARED.get(prototype) or all_functions().get(prototype)
