"""One call of a unary operator, as its rules and its kernel see it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import Composer, Core, Operand, Status, Step, kernel_refused
from aclnn.ops.binary.elementwise import number
from aclnn.ops.promotion import is_complex
from aclnn.ops.terms import ByChip, DType, Scalar, log_name

FLOATS = "FLOAT FLOAT16"
REALS = f"{FLOATS} DOUBLE"
INEXACT = f"{REALS} COMPLEX64 COMPLEX128"

Formula = Callable[..., Array]


class Domain(NamedTuple):
    takes: ByChip
    gives: Callable[[DType], DType] = lambda dtype: dtype
    outs: ByChip | None = None  # where the output has a list of its own
    passes: ByChip | None = None  # what the host code lets through, though no kernel takes it
    in_place: ByChip | None = None  # where the twin takes fewer


def with_bf16(names: str) -> Domain:
    return Domain(ByChip(names, from_a2="BF16"))


def on_ai_core(step: Step | str) -> Step:
    """A bare name stands for a kernel that never runs on the AI CPU, and whose result is ND."""
    return Step(step, Core.AICORE) if isinstance(step, str) else step


def real_value(scalar: Scalar) -> float:
    """CANN makes 0 of a complex scalar where it needs a real one."""
    return 0.0 if is_complex(scalar.dtype) else scalar.value.real


class Job(NamedTuple):
    call: Composer
    domain: Domain
    x: Operand
    out: Operand
    attributes: dict[str, Any]

    def run(self, step: Step | str, formula: Formula, cast_to: DType | None = None, *, exact: bool = False) -> Array:
        """An exact kernel never saturates, and takes scalars in its own dtype. Any other takes them as FLOAT."""
        x, dtype, chip = self.call.read(self.x, cast_to), cast_to or self.x.dtype, self.call.chip
        step = on_ai_core(step)
        if dtype not in self.domain.takes[chip]:
            reason = f"{chip.name} has no {step.name} kernel for {log_name(dtype)}"
            if step.core(chip, dtype) is Core.AICPU:
                raise KernelRefusal(Status.ACL_ERROR_RT_AICPU_EXCEPTION, f"{reason}, as a card finds only when it runs")
            raise kernel_refused(reason)
        held_as, result, given = dtype if exact else DType.FLOAT, self.domain.gives(dtype), self.attributes.values()
        scalars = (number(self.call, a, held_as).to(x.dtype) if isinstance(a, Scalar) else a for a in given)
        values = formula(x, *scalars)
        return self.call.step(step, values.to(result) if exact else values, result, by=dtype)
