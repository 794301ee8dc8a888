"""A call's seed and offset: two numbers, or in the `...Tensor` forms two tensors and a further offset."""

from collections.abc import Callable, Sequence
from typing import Any

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType, log_name, log_names
from aclnn.core.status import AclnnError, Status, invalid, undefined, unsupported
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Operator, operator
from aclnn.ops.random.philox import Draws
from aclnn.ops.signature import Takes

State = Sequence[Any]

NOT_A_CARDS = (
    "The numbers come from Philox 4x32-10, and depend only on the seed, the offset and each element's place. They have "
    "the distribution that is asked for, but are not the numbers that a card draws."
)
SIGNED_SEEDS, ANY_SEEDS = ByChip("INT64"), ByChip("INT64 UINT64")
_ON_DEVICE = (
    "The seed and the offset are read from the device, and `offset` is added to the second. Only single 64-bit "
    "integers are implemented. Neither may be null where numbers are drawn."
)


def seeded(
    signature: str, source: str, takes: Takes, *, on_device: bool = False, checks_nulls: bool = True, **options: Any
) -> Callable[[Callable[..., None]], Operator]:
    """As `operator`, with a note on the numbers. `on_device` declares the `...Tensor` form too.

    Unless that `checks_nulls`, a null seed or offset matters only once it is needed.
    """

    def declare(compose: Callable[..., None]) -> Operator:
        summary, _, notes = (options.pop("doc", None) or compose.__doc__ or "").partition("\n\n")
        notes = f"{' '.join(notes.split())} {NOT_A_CARDS}".strip()
        if on_device:
            name, _, params = signature.partition("(")
            kind = "Tensor" if checks_nulls else "Tensor?"
            tensors = f"{kind} seedTensor, {kind} offsetTensor,"
            params = params.replace("uint64_t seed,", tensors).replace("int64_t seed,", tensors)
            doc = f"{name}, with its seed and offset in tensors.\n\n{_ON_DEVICE} {notes}"
            operator(f"{name}Tensor({params}", source, takes, doc=doc, **options)(compose)
        return operator(signature, source, takes, doc=f"{summary}\n\n{notes}", **options)(compose)

    return declare


def draws_of(call: Composer, state: State) -> Draws:
    if len(state) == 2:
        return Draws(*(full((), number, DType.UINT64) for number in state))
    seed, offset, further = state
    require_present("offsetTensor", offset)
    if not seed:
        raise undefined("seedTensor is null")
    return Draws(_read(call, seed), _read(call, offset) + further)


def _read(call: Composer, x: Operand) -> Array:
    if x.dtype not in ANY_SEEDS[call.chip] or x.size != 1:
        raise unsupported(f"{x.name} of {log_name(x.dtype)} with {x.size} elements")
    return Array(x.node).reshape(()).to(DType.UINT64)


def require_present(name: str, x: Operand | None) -> None:
    if not x:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{name} is null, but a tensor is required")


def tensors_of(state: State) -> list[tuple[str, Any]]:
    return [] if len(state) == 2 else [("seedTensor", state[0]), ("offsetTensor", state[1])]


def require_seeds(chip: Chip, state: State, takes: ByChip, failure: Callable[[str], AclnnError] = invalid) -> None:
    for name, x in tensors_of(state):
        require_present(name, x)
        if x.dtype not in takes[chip]:
            raise failure(f"{name} is {log_name(x.dtype)}; {chip.name} takes {log_names(takes[chip])}")


def require_whole_counter(offset: int) -> None:
    """Some kernels of the 950 count the offset in words, of which a counter gives four."""
    if offset % 4:
        raise checks.tiling_failed(f"offset is {offset}, but must be a multiple of 4")


def expect_whole_counter(call: Composer, offset: int) -> None:
    """The same, for a step that ignores the failure of its launch."""
    if offset % 4:
        call.depart(f"offset is {offset}, but must be a multiple of 4, though phase 1 does not say so")


def require_probability(name: str, value: float) -> None:
    if value < 0 or value > 1:
        raise invalid(f"{name} is {value}, but must be from 0 to 1")


def has_generator_unit(chip: Chip) -> bool:
    """A2 and A3 draw in hardware, which CANN calls DSA."""
    return not (chip.is_before_a2 or chip.is_950)


def drawn_in(dtype: DType) -> DType:
    return DType.DOUBLE if dtype is DType.DOUBLE else DType.FLOAT
