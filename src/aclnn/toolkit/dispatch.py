"""Every C function, by its prototype."""

import importlib
import re
from functools import cache

from aclnn.core.undisturbed import undisturbed
from aclnn.ops.declaration import SIZING
from aclnn.ops.registry import all_operators, indexed_operator
from aclnn.toolkit.api import MODULES, operators
from aclnn.toolkit.declaration import DECLARED, CFunction, parse

_AROUND_OPERATOR = re.compile(r"^acl(nn)?|Get(Max)?WorkspaceSize$")


@cache
def all_functions() -> dict[str, CFunction]:
    for module in sorted(MODULES):
        _load(module)
    numbered = enumerate(all_operators().values())
    phases = [phase for number, operator in numbered for phase in operators.phases(operator, number)]
    phases += [operators.sizing_phase(each, number) for number, each in enumerate(SIZING.values(), len(phases))]
    return {**DECLARED, **{phase.prototype: phase for phase in phases}}


def find(prototype: str) -> CFunction | None:
    """Loads little more than the function needs. An operator's number is left out, which only the stubs use."""
    if operator := indexed_operator(_AROUND_OPERATOR.sub("", parse(prototype).name)):
        sizing = [operators.sizing_phase(SIZING[operator.name], 0)] if operator.name in SIZING else []
        for phase in (*operators.phases(operator, 0), *sizing):
            if phase.prototype == prototype:
                return phase
    for module in MODULES:
        if prototype in DECLARED:
            break
        _load(module)
    return DECLARED.get(prototype) or all_functions().get(prototype)


def _load(module: str) -> None:
    with undisturbed():
        importlib.import_module(f"aclnn.toolkit.api.{module}")
