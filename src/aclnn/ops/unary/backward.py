"""The one declaration behind the activations' gradients, and the rules in which their contracts differ."""

from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.ir.array import Array, computed_in
from aclnn.ops import (
    Composer,
    Operand,
    Operator,
    Results,
    Step,
    checks,
    operator,
    promotion,
    require_copyable,
)
from aclnn.ops.binary.elementwise import number
from aclnn.ops.failures import failing_as_null
from aclnn.ops.terms import ByChip, DType, Format, Scalar
from aclnn.ops.training import require_broadcast_to
from aclnn.ops.unary.job import Formula, on_ai_core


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

    def spread(self, x: Operand, values: Array | None = None, *, even_if_whole: bool = False) -> Array:
        """The BroadcastTo step for `x`, or for `values` that were cast from it.

        With `even_if_whole`, an input of the output's shape takes it too, unless both have that shape.
        """
        values = self.call.view(x) if values is None else values
        if x.shape == self.out.shape and (self.grad.shape == self.x.shape or not even_if_whole):
            return values
        values = self.call.broadcast(values, self.out.shape)
        self.call.reformat(values, Format.FRACTAL_NZ if x.spec.format is Format.FRACTAL_NZ else Format.ND)
        return values

    def promoted(self, grad: Array, x: Array, *, x_first: bool = False) -> tuple[Array, Array]:
        """The Cast steps to the common dtype."""
        if x_first:
            x = self.call.cast(x, self.dtype, self.x.name)
        grad = self.call.cast(grad, self.dtype, self.grad.name)
        return grad, x if x_first else self.call.cast(x, self.dtype, self.x.name)

    def run(self, step: Step | str, formula: Formula, cast_to: DType | None = None, *, exact: bool = False) -> Array:
        """For a kernel that reads its inputs in their own shapes."""
        grad, x = self.call.view(self.grad, cast_to), self.call.view(self.x, cast_to)
        return self.compute(step, formula, grad, x, exact=exact)

    def compute(
        self, step: Step | str, formula: Formula, grad: Array, x: Array, *, exact: bool = False, like_x: bool = False
    ) -> Array:
        """An exact kernel never saturates. With `like_x`, it is `x` whose format the step keeps."""
        dtype, values = promotion.promote(grad.dtype, x.dtype), self.apply(formula, grad, x)
        reads = (x, grad) if like_x else (grad, x)
        return self.call.step(on_ai_core(step), values.to(dtype) if exact else values, dtype, reads=reads)

    def apply(self, formula: Formula, grad: Array, x: Array) -> Array:
        """The formula gets scalars as FLOAT."""
        dtype = computed_in(promotion.promote(grad.dtype, x.dtype))
        wide = DType.FLOAT if dtype is DType.FLOAT else DType.DOUBLE
        given = (number(self.call, a, DType.FLOAT).to(wide) if isinstance(a, Scalar) else a for a in self.attributes)
        return formula(grad.to(dtype), x.to(dtype), *given)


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


def unreadable_is_null(job: Backward) -> None:
    """These report a failed Contiguous step as a null argument."""
    with failing_as_null():
        job.call.make_contiguous(job.grad, job.x)


def backward(
    signature: str,
    source: str,
    takes: ByChip,
    *rules: Rule,
    casts: bool = True,
    skips_empty_grad: bool = True,
    before_nulls: Callable[..., bool] | None = None,
) -> Callable[[Callable[[Backward], Array | None]], Operator]:
    """Declares the decorated kernel. The first two tensors are `grad` and `x`. With `casts`, a Cast follows it.

    It gives None if it has written the output itself.
    """

    def results(*inputs: Any) -> Results:
        tensors = [x for x in inputs if isinstance(x, Operand)][:2]
        return [(promotion.promote(*(x.dtype for x in tensors)), checks.broadcast_shape(*tensors))]

    def declare(kernel: Callable[[Backward], Array | None]) -> Operator:
        def compose(call: Composer, *arguments: Any) -> None:
            grad, x, *_, out = (each for each in arguments if isinstance(each, Operand))
            job = Backward(call, takes, grad, x, out, tuple(a for a in arguments if not isinstance(a, Operand)))
            for rule in rules:
                rule(job)
            if x.is_empty or (grad.is_empty and skips_empty_grad):
                return
            if (result := kernel(job)) is None:
                return
            if not casts:
                require_copyable(result, out)
            call.write(out, result, result.dtype if casts else None)

        doc = kernel.__doc__ or ""
        return operator(signature, source, takes, results=results, step=None, doc=doc, before_nulls=before_nulls)(
            compose
        )

    return declare
