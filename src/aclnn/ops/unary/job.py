"""One call of a unary operator, as its rules and its kernel see it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ops import AclnnError, Composer, Core, Operand, Status, Step, step_failed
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


class Job(NamedTuple):
    call: Composer
    domain: Domain
    x: Operand
    out: Operand
    attributes: dict[str, Any]

    def run(self, step: Step | str, formula: Formula, cast_to: DType | None = None, *, exact: bool = False) -> Array:
        """An exact kernel never saturates, and takes scalars in its own dtype. Any other takes them as FLOAT."""
        x, dtype, chip = self.call.read(self.x, cast_to), cast_to or self.x.dtype, self.call.chip
        step = Step(step) if isinstance(step, str) else step
        if dtype not in self.domain.takes[chip]:
            reason = f"{chip.name} has no {step.name} kernel for {log_name(dtype)}"
            if step.core(chip, dtype) is Core.AICPU:
                raise AclnnError(Status.ACL_ERROR_RT_AICPU_EXCEPTION, f"{reason}, which a card finds only as it runs")
            raise step_failed(reason)
        held_as, result, given = dtype if exact else DType.FLOAT, self.domain.gives(dtype), self.attributes.values()
        values = formula(x, *(full((), a.value, held_as).to(x.dtype) if isinstance(a, Scalar) else a for a in given))
        return self.call.step(step, values.to(result) if exact else values, result, by=dtype)
