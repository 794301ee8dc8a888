"""Any operator by its name: `plan` for the two phases, and `call` for arrays in and arrays out."""

from typing import Any

from aclnn.core.chips import current_chip
from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Tensor
from aclnn.functions.binding import bind, warn_caller
from aclnn.functions.eager import invoke
from aclnn.ops.registry import find_operator
from aclnn.runtime.executor import Executor
from aclnn.runtime.program import plan_program


def plan(name: str, /, *arguments: Any) -> Executor:
    """Phase 1: checks a call as the current chip would. Takes the C arguments in order; None is a null pointer."""
    operator = find_operator(name)
    bound = bind(operator, operator.params, arguments, may_copy=False)
    specs = [
        param.as_on_a_card(value._spec) if isinstance(value, Tensor) else value
        for param, value in zip(operator.params, bound, strict=True)
    ]
    program = plan_program(operator, current_chip(), tuple(specs))
    tensors = [value for value in bound if isinstance(value, Tensor)]
    for param, tensor, spec in zip(operator.tensors, tensors, program.specs, strict=True):
        if param.is_written_densely and tensor._memory:
            try:
                tensor._memory.require_holds(spec)
            except AclnnError as error:
                raise invalid(f"{program.name}: {param.name} is written densely, and {error.reason}.") from None
    warn_caller(program)
    return Executor(program, tensors)


def call(name: str, /, *arguments: Any) -> Any:
    """Runs an operator on its C arguments without the outputs, which it allocates and returns."""
    return invoke(find_operator(name), arguments)
