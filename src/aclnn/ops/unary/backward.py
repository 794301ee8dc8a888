"""The one declaration behind the activations' gradients, and the rules in which their contracts differ."""

from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.ir.array import Array, computed_in, full
from aclnn.ops import Composer, Operand, Operator, Results, Step, checks, operator, promotion, require_copyable
from aclnn.ops.terms import ByChip, DType, Scalar
from aclnn.ops.training import read_spread, require_broadcast_to


class Backward(NamedTuple):
    """`grad` is the gradient of the forward result, and `x` is that operator's input or result."""

    call: Composer
    takes: ByChip
    grad: Operand
    x: Operand
    out: Operand
    attributes: tuple[Any, ...]

    @property
    def dtype(self) -> DType:
        return promotion.common_dtype(self.grad, self.x)

    def run(
        self,
        step: str,
        formula: Callable[..., Array],
        cast_to: DType | None = None,
        *,
        spreads: bool = False,
        exact: bool = False,
    ) -> Array:
        """The formula gets scalars as FLOAT. With `spreads`, a card broadcasts first. `exact` never saturates."""
        dtype = cast_to or self.dtype
        shapes = ((each, self.out.shape if spreads else each.shape) for each in (self.grad, self.x))
        grad, x = (read_spread(self.call, each, cast_to, shape).to(computed_in(dtype)) for each, shape in shapes)
        wide = DType.FLOAT if x.dtype is DType.FLOAT else DType.DOUBLE
        given = (full((), a.value, DType.FLOAT).to(wide) if isinstance(a, Scalar) else a for a in self.attributes)
        values = formula(grad, x, *given)
        return self.call.step(Step(step), values.to(dtype) if exact else values, dtype)


Rule = Callable[[Backward], None]


def listed(job: Backward) -> None:
    checks.require_supported(job.call, job.takes, job.grad, job.x)


def all_listed(job: Backward) -> None:
    checks.require_supported(job.call, job.takes, job.grad, job.x, job.out)


def common_listed(job: Backward) -> None:
    promotion.require_computable(job.call, job.dtype, job.takes)


def inputs_alike(job: Backward) -> None:
    checks.require_one_dtype(job.call, job.takes, job.grad, job.x)


def one_dtype(job: Backward) -> None:
    checks.require_one_dtype(job.call, job.takes, job.grad, job.x, job.out)


def castable(job: Backward) -> None:
    promotion.require_result_fits(job.dtype, job.out)


def one_shape_of_any_rank(job: Backward) -> None:
    for each in (job.x, job.out):
        checks.require_shape(each, job.grad.shape)


def one_shape(job: Backward) -> None:
    checks.require_rank_at_most(job.call, checks.MOST_AXES, job.grad, job.x)
    one_shape_of_any_rank(job)


def broadcasts(job: Backward) -> None:
    require_broadcast_to(job.out, job.call, job.grad, job.x)


def backward(
    signature: str, source: str, takes: ByChip, *rules: Rule, casts: bool = True
) -> Callable[[Callable[[Backward], Array]], Operator]:
    """Declares the decorated kernel. The first two tensors are `grad` and `x`. With `casts`, a Cast follows it."""

    def results(*inputs: Any) -> Results:
        tensors = [x for x in inputs if isinstance(x, Operand)][:2]
        return [(promotion.promote(*(x.dtype for x in tensors)), checks.broadcast_shape(*tensors))]

    def declare(kernel: Callable[[Backward], Array]) -> Operator:
        def compose(call: Composer, *arguments: Any) -> None:
            grad, x, *_, out = (each for each in arguments if isinstance(each, Operand))
            job = Backward(call, takes, grad, x, out, tuple(a for a in arguments if not isinstance(a, Operand)))
            for rule in rules:
                rule(job)
            if grad.is_empty or x.is_empty:
                return
            result = kernel(job)
            if not casts:
                require_copyable(result, out)
            call.write(out, result, result.dtype if casts else None)

        return operator(signature, source, takes, results=results, step=None, doc=kernel.__doc__ or "")(compose)

    return declare
