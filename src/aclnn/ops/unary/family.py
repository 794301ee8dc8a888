"""The one declaration behind every unary operator, and the rules in which their contracts differ."""

from collections.abc import Callable
from typing import Any

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, Results, checks, declare_in_place, operator, undefined
from aclnn.ops.promotion import require_result_fits, require_scalar_fits
from aclnn.ops.terms import DType, Format, Shape
from aclnn.ops.unary.job import Domain, Job

Kernel = Callable[[Job], Array | None]  # None where there is nothing to do
Rule = Callable[[Job], None]

_OLDEST_BLOCKED_FORMATS = frozenset(
    Format[name] for name in ("NC1HWC0", "NC1HWC0_C04", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D", "FRACTAL_NZ")
)


def same_dtype(job: Job) -> None:
    result = job.domain.gives(job.x.dtype)
    checks.require_same_dtype(job.out, job.x.name if result is job.x.dtype else "the result", result)


def castable(job: Job) -> None:
    require_result_fits(job.domain.gives(job.x.dtype), job.out)


def same_format(job: Job) -> None:
    checks.require_same_format(job.out, job.x)


def plain_format(job: Job) -> None:
    checks.require_plain_format(job.x, job.out)


def plain_format_on_950(job: Job) -> None:
    """The hyperbolic functions have a list of their own, which lacks the rarer blocked formats."""
    if job.call.chip.is_950:
        checks.require_plain_format(*(x for x in (job.x, job.out) if x.spec.format in _OLDEST_BLOCKED_FORMATS))


def real_scalars(job: Job) -> None:
    for name, value in job.attributes.items():
        if value is not None:
            require_scalar_fits(name, value, DType.FLOAT)


def any_rank(job: Job) -> None:
    """Lifts the limit of eight axes."""


def require_unchecked_shape(shape: Shape, *operands: Operand) -> None:
    """For tensors whose shape neither the host code nor any public tiling looks at."""
    for x in operands:
        if x.shape != shape:
            raise undefined(f"{x.name} has shape {list(x.shape)}, but should have shape {list(shape)}")


def unary(signature: str, source: str, domain: Domain, *rules: Rule, ref: str = "Tensor selfRef") -> Callable[..., Any]:
    """Declares the decorated kernel, and its in-place twin unless `ref` is empty.

    A bare name stands for `Name(Tensor self, out Tensor out)`. A Cast follows the kernel unless `out` must match.
    """
    signature = signature if "(" in signature else f"{signature}(Tensor self, out Tensor out)"
    first, *attributes, last = (text.split("=")[0].split()[-1] for text in signature.rstrip(")").split(","))
    takes = {first: domain.takes} | ({last: domain.outs} if domain.outs else {})

    def results(x: Operand, *values: Any) -> Results:
        return [(domain.gives(x.dtype), x.shape)]

    def declare(kernel: Kernel, doc: str = "") -> Kernel:
        def compose(call: Composer, x: Operand, *values: Any) -> None:
            job = Job(call, domain, x, values[-1], dict(zip(attributes, values[:-1], strict=True)))
            _require_contract(job, rules)
            if not x.is_empty and (result := kernel(job)) is not None:
                call.write(job.out, result, None if same_dtype in rules else result.dtype)

        base = operator(signature, source, takes, results=results, step=None, doc=doc or kernel.__doc__ or "")(compose)
        if ref:
            declare_in_place(base, ref, domain.in_place)
        return kernel

    return declare


def _require_contract(job: Job, rules: tuple[Rule, ...]) -> None:
    call, domain, x, out, _ = job
    if x is out and domain.in_place:
        checks.require_supported(call, domain.in_place, x)
    if not (domain.passes and x.dtype in domain.passes[call.chip]):
        checks.require_supported(call, domain.takes, x)
    if domain.outs:
        checks.require_supported(call, domain.outs, out)
    for rule in rules:
        rule(job)
    if any_rank not in rules:
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
