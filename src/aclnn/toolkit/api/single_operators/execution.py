"""`aclopCompileAndExecute`: a single operator's descriptions become a plan's arguments, and it is launched."""

import importlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType, log_name
from aclnn.core.scalar import NO_SCALAR, Scalar
from aclnn.core.spec import Format, Spec, dense_spec
from aclnn.core.status import Unsupported, unsupported
from aclnn.device.contexts import own_stream
from aclnn.device.devices import process_chip
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.signature import REQUIRED, Param
from aclnn.plans.planning import plan_call
from aclnn.toolkit.api.options import compile_option
from aclnn.toolkit.api.posted_launches import launch_on
from aclnn.toolkit.api.refusals import require
from aclnn.toolkit.api.single_operators.declaration import SERVED, Declined, SingleOperator
from aclnn.toolkit.api.single_operators.descriptions import (
    Buffer,
    Description,
    attributes,
    buffers,
    descriptions,
    read_items,
)
from aclnn.toolkit.declaration import link_only_api
from aclnn.toolkit.encoding import DTYPES
from aclnn.toolkit.pointers import read_bytes

_PARAMETERS = (
    "const char* opType, int numInputs, const void* inputDesc, const void* inputs, int numOutputs, "
    "const void* outputDesc, const void* outputs, const void* attr, int engineType, int compileFlag, "
    "const char* opPath, aclrtStream stream"
)
_FORMATS = {format.value: format for format in Format}
_CHANNELS_LAST = (Format.NHWC, Format.NDHWC, Format.HWCN)
_INTEGER_LETTERS = {DType.INT32: "i", DType.INT64: "q", DType.UINT64: "q"}  # seeds, whose bits alone count
_TYPES = {Item.TRUTH: int, Item.INTEGER: int, Item.REAL: float, Item.TEXT: str}
_WHEN = (
    "torch_npu takes that path for a few operators, with jit_compile=True, and for the private formats that "
    "`torch.npu.config.allow_internal_format = False` turns off"
)


class _Given(NamedTuple):
    description: Description
    buffer: Buffer

    @property
    def is_left_out(self) -> bool:
        return DTYPES.get(self.description.dtype) is DType.DT_UNDEFINED


@link_only_api(f"aclError aclopCompileAndExecute({_PARAMETERS})", not_null="opType")
@link_only_api(f"aclError aclopCompileAndExecuteV2({_PARAMETERS})", not_null="opType")
def compile_and_execute(op_type: bytes, *rest: Any) -> None:
    """None that we serve has an output whose shape depends on the data, so the two functions do the same."""
    importlib.import_module(f"{__package__}.table")
    name, inputs, outputs = op_type.decode(errors="replace"), _tensors(*rest[:3]), _tensors(*rest[3:6])
    named, stream = attributes[rest[6]] if rest[6] else {}, own_stream(rest[-1])
    if name not in SERVED:
        lack = unsupported(f"running {name} by the single-operator path")
        raise lack.reworded(f"{lack.reason}; {_WHEN}")
    single = SERVED[name]
    try:
        tensors = [*_matched(single.inputs, inputs), *_matched(single.outputs, outputs)]
        arguments = [_argument(param, given) for param, given in tensors]
        numbers = tuple(place for place, value in enumerate(arguments) if isinstance(value, Scalar))
        plan = plan_call(single.operator(numbers), process_chip(), (*arguments, *_attributes(single, named)))
    except Declined as error:
        raise single.lack(error) from None
    except Unsupported as error:
        raise error.reworded(error.reason.partition(": ")[2]) from None
    pairs = zip(tensors, arguments, strict=True)
    bases = [given.buffer.address for (_, given), value in pairs if given and isinstance(value, Spec)]
    stream.submit(launch_on(plan, stream, bases, 0))


def _tensors(count: int, described: int, held: int) -> list[_Given]:
    pairs = zip(read_items("Q", count, described), read_items("Q", count, held), strict=True)
    return [_Given(descriptions[description], buffers[buffer]) for description, buffer in pairs]


def _matched(params: tuple[Param, ...], tensors: list[_Given]) -> Iterator[tuple[Param, _Given | None]]:
    """A client may leave out the last optional tensors, and describes any other as being of no dtype."""
    if not all(each.is_left_out for each in tensors[len(params) :]):
        raise Declined(f"it is given {len(tensors)} tensors for {', '.join(param.name for param in params)}")
    for place, param in enumerate(params):
        given = tensors[place] if place < len(tensors) and not tensors[place].is_left_out else None
        if given is None and not param.is_optional:
            raise Declined(f"{param.name} is left out")
        yield param, given


def _argument(param: Param, given: _Given | None) -> object:
    """A tensor in the host's memory is a constant: an array of integers, or one number."""
    if given is None:
        return None
    spec, address = _spec(param.name, given), given.buffer.address
    is_on_host = given.description.is_on_host
    if param.kind is ParamKind.INT_ARRAY:
        if not (is_on_host and spec.dtype in _INTEGER_LETTERS):
            raise Declined(f"{param.name} is not of INT32, INT64 or UINT64 in the host's memory")
        return read_items(_INTEGER_LETTERS[spec.dtype], spec.size, address)
    if not is_on_host:
        return spec
    if spec.size != 1 or param.is_output or spec.dtype in NO_SCALAR:
        raise Declined(f"{param.name} is in the host's memory, but is not one number to read")
    require(address != 0, f"the buffer of {param.name} is null")
    return Scalar(spec.dtype, read_bytes(address, spec.dtype.bits // 8))


def _spec(name: str, given: _Given) -> Spec:
    """It has the tensor's own shape, and the format and shape of its storage."""
    described, room = given.description, given.buffer.size
    dtype = DTYPES.get(described.dtype)
    own, stored = _FORMATS.get(described.format), _FORMATS.get(described.storage_format)
    if dtype is None or dtype.bits < 8:
        raise Declined(f"{name} is {log_name(dtype) if dtype else f'of the dtype {described.dtype}'}")
    if stored is None or (own is not stored and own in _CHANNELS_LAST):
        raise Declined(f"{name} of the format {described.format} is stored in the format {described.storage_format}")
    require(min(described.shape + described.storage_shape, default=0) >= 0, f"{name} has a negative size")
    needed = math.prod(described.storage_shape) * dtype.bits // 8
    require(needed <= room, f"{name} needs {needed} bytes, but its buffer has {room}")
    spec = dense_spec(dtype, described.shape, Format.ND if own is stored else stored)
    return spec._replace(storage_shape=described.storage_shape)


def _attributes(single: SingleOperator, named: dict[str, Any]) -> Iterator[object]:
    """Those that start with `_` only advise CANN's compiler."""
    declared = {param.name for param in single.attributes}
    for name, value in named.items():
        allowed = single.only.get(name, ())
        if not (name in declared or name.startswith("_") or allowed is None or value in allowed):
            raise Declined(f"the attribute {name} is {value!r}")
    for param in single.attributes:
        value = compile_option(param.name) or named.get(param.name, param.default)
        if value is REQUIRED:
            raise Declined(f"the attribute {param.name} is left out")
        is_sequence = isinstance(value, tuple | list)
        items = tuple(value) if is_sequence else (value,)
        if is_sequence != param.kind.is_sequence or not all(isinstance(x, _TYPES[param.kind.item]) for x in items):
            raise Declined(f"the attribute {param.name} is {value!r}")
        yield items if is_sequence else value
