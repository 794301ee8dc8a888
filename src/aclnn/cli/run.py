"""`aclnn run`: any operator, from files to files."""

import copy
import warnings
from typing import Annotated

import numpy as np
import typer

import aclnn
from aclnn.cli.call_syntax import parse_arguments, spell_tensor
from aclnn.cli.errors import InputError, note, plain, reading
from aclnn.cli.files import Force, place_of, require_replaceable, whole_files
from aclnn.cli.tensor_files import require_storable, write_tensor
from aclnn.core.chips import current_chip, find_chip
from aclnn.core.tensor import Tensor, make_tensor, memory_of
from aclnn.ops.registry import find_operator
from aclnn.ops.signature import Param, map_tensors


def run(
    operator: Annotated[str, typer.Argument(help="Its name; `aclnn ops` lists them.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="In C order, or as NAME=VALUE.")] = None,
    output: Annotated[
        list[str] | None,
        typer.Option("--output", "--out", "-o", metavar="FILE", help="One for each output. Without it, they print."),
    ] = None,
    soc: Annotated[str | None, typer.Option(metavar="CHIP", help="The chip, such as 310p, 910b, A3 or 950.")] = None,
    force: Force = False,
) -> None:
    """Run an operator on .npy, .safetensors or raw .bin files.

    A tensor is x.npy, x.safetensors:NAME, x.bin:float16[2,3], or values such as [1,2,3]:int32.

    Example: aclnn run ProdDim x.npy dim=1 keepDim=false dtype=float32 -o golden.bin
    """
    with reading():
        declared, chip = find_operator(operator), find_chip(soc) if soc else current_chip()
    values, inputs = parse_arguments(declared, chip, arguments or [])
    outputs = [name for param, name, _ in declared.tensors_in(values) if param.is_output]
    paths = output or []
    if paths and not len(paths) == len({place_of(path) for path in paths}) == len(outputs):
        raise InputError(f"give one -o for each output of {declared.name}: {', '.join(outputs)}")

    with aclnn.soc(chip.name), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        values = map_tensors(declared.params, values, _with_memory)
        executor = aclnn.plan(declared.name, *values)
    for warning in caught:
        note(f"warning: {warning.message}")
    for path, tensor in zip(paths, executor.outputs, strict=False):
        require_storable(path, tensor._spec)
        require_replaceable(path, inputs, force)
    executor.run()

    results = dict(zip(outputs, executor.outputs, strict=True))
    if paths:
        return _write(paths, results)
    for name, tensor in results.items():
        print(f"{name}: {_label(tensor)}\n{np.array2string(tensor.numpy(), separator=', ')}")


def _with_memory(param: Param, value: Tensor) -> Tensor:
    if param.is_input:
        if value._memory is None:
            raise InputError(f"{param.name}: it has no values; give a file, such as x.npy or x.bin:{_label(value)}")
        return copy.deepcopy(value) if param.is_in_place else value  # its file stays as it is
    if value._memory is not None or value.offset or not value._spec.is_contiguous:
        raise InputError(f"{param.name}: an output takes only a dtype and a shape; name its file with -o")
    length = value._spec.byte_reach[1]
    try:
        return make_tensor(value._spec, memory_of(np.zeros(length, np.uint8)))
    except (MemoryError, ValueError):
        raise InputError(f"{param.name}: there is no memory for {_label(value)}, which is {length:,} bytes") from None


def _label(tensor: Tensor) -> str:
    return spell_tensor({"dtype": tensor.dtype, "shape": tensor.shape})


def _write(paths: list[str], results: dict[str, Tensor]) -> None:
    lines = []
    with whole_files() as create:
        for path, (name, tensor) in zip(paths, results.items(), strict=True):
            with create(path) as file:
                stored = write_tensor(file, path, name, tensor)
            widened = f", widened exactly to {stored.numpy_name} (.bin keeps the bytes)" * (stored is not tensor.dtype)
            lines.append(plain(f"{path}: {_label(tensor)}{widened}"))
    print(*lines, sep="\n")
