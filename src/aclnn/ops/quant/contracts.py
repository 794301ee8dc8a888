"""What the quantising operators share in their checks, and in the way from a kernel's results to the outputs."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from aclnn.ir.array import Array
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import AclnnError, Composer, Core, Interim, Operand, Status, Step, checks, invalid, require_copyable
from aclnn.ops.declaration import Result
from aclnn.ops.failures import refusing_with
from aclnn.ops.quant.blocks import MicroRule
from aclnn.ops.quant.codes import NIBBLES_IN_WORD, Rounding, packed_as, stored_shape
from aclnn.ops.rules import require_among
from aclnn.ops.terms import FP4, ByChip, DType, Shape, log_name
from aclnn.ops.training import present

EXPONENTS = ByChip("FLOAT8_E8M0")
HALVES_ON_950, FLOATS_ON_950 = ByChip("", on_950="FLOAT16 BF16"), ByChip("", on_950="FLOAT FLOAT16 BF16")
MICRO_CODES = ByChip(f"FLOAT8_E5M2 FLOAT8_E4M3FN {FP4}")
MOST_MICRO_AXES = checks.MOST_AXES - 1  # the scales have one more

_MICRO_ROUNDINGS = {"rint": Rounding.NEAREST, "round": Rounding.AWAY, "floor": Rounding.FLOOR}
_WIDER_LIMITS = {DType.FLOAT4_E1M2: (1.75, 3.5)}


def require_like(dtype: DType, shape: Shape, x: Operand | None) -> None:
    if x and (x.dtype is not dtype or x.shape != shape):
        given, wanted = (
            f"{log_name(each)} of shape {list(sizes)}" for each, sizes in ((x.dtype, x.shape), (dtype, shape))
        )
        raise invalid(f"{x.name} is {given}, but must be {wanted}")


def require_output(name: str, out: Operand | None, is_wanted: bool) -> Operand | None:
    """None for one that is not wanted."""
    if is_wanted and not out:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{name} is null, but this call needs it")
    return out if is_wanted else None


def require_named_dtype(out: Operand, name: str, number: int) -> None:
    if number != out.dtype.value:
        raise invalid(f"{name} is {number}, but must be {out.dtype.value}, as {out.name} is {log_name(out.dtype)}")


def require_codes_shape(codes: Operand, x: Operand) -> None:
    """That of `x`, where INT32 stands for eight INT4. A row fills whole bytes."""
    together = NIBBLES_IN_WORD if codes.dtype is DType.INT32 else 2 if codes.dtype.bits == 4 else 1
    if together > 1 and (not x.rank or x.shape[-1] % together):
        needs = f"{log_name(codes.dtype)} needs a last axis that is a multiple of {together}"
        raise invalid(f"{x.name} has shape {list(x.shape)}, but {codes.name} of {needs}")
    checks.require_shape(codes, stored_shape(x.shape, codes.dtype))


def rounding_of(mode: str | None, out: Operand, choices: Mapping[str, Rounding]) -> Rounding:
    """Null stands for "rint"."""
    mode = "rint" if mode is None else mode
    require_among("the rounding mode", mode, list(choices), f"for {log_name(out.dtype)}")
    return choices[mode]


def micro_rule(
    y: Operand, number: int, mode: str | None, algorithm: int, limit: float = 0, *, widens_e1m2: bool = False
) -> MicroRule:
    """From the attributes that the MX operators share."""
    is_byte = y.dtype.bits == 8
    rounding = rounding_of(mode, y, {"rint": Rounding.NEAREST} if is_byte else _MICRO_ROUNDINGS)
    require_named_dtype(y, "dstType", number)
    algorithms = (0, 1) if is_byte else (0, 2) if y.dtype is DType.FLOAT4_E2M1 or widens_e1m2 else (0,)
    require_among("scaleAlg", algorithm, algorithms, f"for {log_name(y.dtype)}")
    least, most = (widens_e1m2 and _WIDER_LIMITS.get(y.dtype)) or (6, 12)
    if limit != 0 and (limit < least or limit > most):
        raise invalid(f"dstTypeMax is {limit}, but must be 0, or from {least} to {most}")
    return MicroRule(algorithm, rounding, limit)


def shifted(
    call: Composer,
    values: Array,
    scales: Operand,
    zeros: Operand | None,
    row: Shape,
    divides: bool,
    inverts: bool = False,
) -> Array:
    """By one scale and zero point, or a row of them. A kernel that `inverts` divides by way of the reciprocal."""
    factors, *offsets = (
        call.read(x).to(DType.FLOAT).reshape(() if x.size == 1 else row) for x in present(scales, zeros)
    )
    values = values * (1 / factors) if inverts else values / factors if divides else values * factors
    return values + offsets[0] if offsets else values


def lacking_kernel_unnoticed() -> AbstractContextManager[None]:
    """For a kernel's list of dtypes, where host code queues the launch whether or not a kernel was found."""
    status = Status.ACLNN_ERR_INNER_FIND_KERNEL_ERROR
    return refusing_with(lambda reason: KernelRefusal(status, f"{reason}; a card fails only in phase 2"))


def launch(call: Composer, name: str, inputs: Sequence[Operand | None], *results: Result) -> list[Interim]:
    """The one kernel of an entry point that is written by hand."""
    reads = [call.view(x) for x in present(*inputs)]
    call.launch(Step(name, Core.AICORE), reads[0].dtype, *reads)
    return [call.record_result(*result) for result in results]


def copy_out(call: Composer, out: Operand, values: Array, made: Interim) -> None:
    """ViewCopy, with its own checks. INT4 goes to an INT32 output in words of eight."""
    if made.dtype is DType.INT4 and out.dtype is DType.INT32:
        values, made = packed_as(values, out.dtype), Interim(made.held, out.dtype, stored_shape(made.shape, out.dtype))
    require_copyable(made, out)
    call.write(out, values, made=made)


def codes_like(x: Operand, number: int) -> tuple[DType, Shape]:
    """For the `aclDataType` with that number."""
    return DType(number), stored_shape(x.shape, DType(number))
