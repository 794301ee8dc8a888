"""Any operator by its name: `plan` for the two phases, and `call` for arrays in and arrays out."""

from typing import Any

from aclnn.core.chips import current_chip
from aclnn.functions.binding import bind, fit_tensors, warn_caller
from aclnn.functions.eager import invoke
from aclnn.functions.executor import Executor
from aclnn.functions.portable import portable
from aclnn.ops.registry import find_operator
from aclnn.ops.signature import map_tensors
from aclnn.plans.planning import plan_call


def plan(name: str, /, *arguments: Any, **named: Any) -> Executor:
    """Phase 1: checks a call as the current chip would. Takes the C arguments; None is a null pointer."""
    operator = find_operator(name)
    bound = bind(operator, operator.params, operator.complete(operator.params, arguments, named), may_copy=False)
    specs = map_tensors(operator.params, bound, lambda param, tensor: param.as_on_a_card(tensor._spec))
    plan = plan_call(operator, current_chip(), tuple(specs))
    tensors = [tensor for _, _, tensor in operator.tensors_in(bound)]
    fit_tensors(plan, tensors)
    warn_caller(plan)
    return Executor(plan, tensors)


@portable
def call(name: str, /, *arguments: Any, out: Any = None, **named: Any) -> Any:
    """Runs an operator on its C arguments without the outputs, which it returns. It allocates what `out` lacks.

    Several come as a tuple. An in-place operator returns the argument that it changed.
    """
    operator = find_operator(name)
    is_enough = not named and out is None
    return invoke(operator, arguments if is_enough else operator.complete(operator.inputs, arguments, named), out)
