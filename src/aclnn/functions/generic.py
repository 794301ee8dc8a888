"""Any operator by its name: `plan` for the two phases, and `call` for arrays in and arrays out."""

from typing import Any

from aclnn.core.chips import current_chip
from aclnn.functions.binding import bind, fit_tensors, warn_caller
from aclnn.functions.eager import invoke
from aclnn.functions.portable import portable
from aclnn.ops.declaration import map_tensors
from aclnn.ops.registry import find_operator
from aclnn.runtime.executor import Executor
from aclnn.runtime.program import plan_program


def plan(name: str, /, *arguments: Any) -> Executor:
    """Phase 1: checks a call as the current chip would. Takes the C arguments in order; None is a null pointer."""
    operator = find_operator(name)
    bound = bind(operator, operator.params, arguments, may_copy=False)
    specs = map_tensors(operator.params, bound, lambda param, tensor: param.as_on_a_card(tensor._spec))
    program = plan_program(operator, current_chip(), tuple(specs))
    tensors = [tensor for _, _, tensor in operator.tensors_in(bound)]
    fit_tensors(program, tensors)
    warn_caller(program)
    return Executor(program, tensors)


@portable
def call(name: str, /, *arguments: Any) -> Any:
    """Runs an operator on its C arguments without the outputs, which it allocates and returns.

    Several come as a tuple. An in-place operator returns the argument that it changed.
    """
    return invoke(find_operator(name), arguments)
