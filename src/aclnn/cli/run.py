"""`aclnn run`: any operator, from files to files."""

import copy
import os
import warnings
from typing import Annotated, Any

import numpy as np
import typer

import aclnn
from aclnn.cli.call_syntax import ToDraw, parse_arguments, spell_tensor
from aclnn.cli.case_folder import Member, folders_for, input_file, manifest_text, output_file
from aclnn.cli.errors import InputError, note, plain, reading
from aclnn.cli.files import Force, place_of, require_replaceable, whole_files
from aclnn.cli.tensor_files import require_storable, write_tensor
from aclnn.core.chips import current_chip, find_chip
from aclnn.core.tensor import Tensor, make_tensor, memory_of
from aclnn.files import manifest
from aclnn.ops.declaration import Operator
from aclnn.ops.registry import find_operator
from aclnn.ops.signature import Param, map_tensors
from aclnn.testing.random_inputs import random_tensor, usual_range
from aclnn.testing.same_bytes import reproducible


def run(
    operator: Annotated[str, typer.Argument(help="Its name; `aclnn ops` lists them.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="In C order, or as NAME=VALUE.")] = None,
    output: Annotated[
        list[str] | None,
        typer.Option("--output", "--out", "-o", metavar="FILE", help="One for each output. Without it, they print."),
    ] = None,
    soc: Annotated[str | None, typer.Option(metavar="CHIP", help="The chip, such as 310p, 910b, A3 or 950.")] = None,
    seed: Annotated[
        int | None, typer.Option("--random", metavar="SEED", min=0, help="Draw the inputs that have no values.")
    ] = None,
    case: Annotated[
        str | None, typer.Option("--case", metavar="DIR", help="Write inputs, outputs and a manifest there.")
    ] = None,
    force: Force = False,
) -> None:
    """Run an operator on .npy, .safetensors or raw .bin files.

    A tensor is x.npy, x.safetensors:NAME, x.bin:float16[2,3], or values such as [1,2,3]:int32.

    Example: aclnn run ProdDim x.npy dim=1 keepDim=false dtype=float32 -o golden.bin

    Example: aclnn run Add float16[8,2048] float16[8,2048]:range=0,1 --random 7 --case add
    """
    with reading():
        declared, chip = find_operator(operator), find_chip(soc) if soc else current_chip()
    given, sources = parse_arguments(declared, chip, arguments or [])
    outputs = [name for param, name, _ in declared.tensors_in(given) if param.is_output]
    paths = output or []
    if paths and case is not None:
        raise InputError("give either -o or --case")
    if paths and not len(paths) == len({place_of(path) for path in paths}) == len(outputs):
        raise InputError(f"give one -o for each output of {declared.name}: {', '.join(outputs)}")
    if seed is not None:
        with aclnn.soc(chip.name), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            aclnn.plan(declared.name, *given)  # a refusal need not wait for the values
    given, inputs = _with_inputs(declared, given, seed)

    with reproducible():
        with aclnn.soc(chip.name), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            values = map_tensors(declared.params, given, _with_memory)
            executor = aclnn.plan(declared.name, *values)
        for warning in caught:
            note(f"warning: {warning.message}")
        results = [
            Member(name, f"output/{output_file('golden', name, len(outputs))}", tensor, {})
            for name, tensor in zip(outputs, executor.outputs, strict=True)
        ]
        files = dict(zip(paths, results, strict=False))
        if case is not None:
            files = {os.path.join(case, member.file): member for member in inputs + results}
            require_replaceable(os.path.join(case, manifest.NAME), sources, force)
        for path, member in files.items():
            require_storable(path, member.tensor._spec)
            require_replaceable(path, sources, force)
        executor.run()

    if case is not None:
        with folders_for(list(files)):
            text = manifest_text(declared, chip, values, seed, inputs, results)
            return _write(files, {os.path.join(case, manifest.NAME): text})
    if files:
        return _write(files, {})
    for name, _, tensor, _ in results:
        print(f"{name}: {_label(tensor)}\n{np.array2string(tensor.numpy(), separator=', ')}")


def _with_inputs(declared: Operator, given: list[Any], seed: int | None) -> tuple[list[Any], list[Member]]:
    """The arguments with values drawn for the inputs that have none, and all the inputs."""
    names, inputs = (name for _, name, _ in declared.tensors_in(given)), []

    def filled(param: Param, tensor: Tensor) -> Tensor:
        name, origin = next(names), {}
        if param.is_input and tensor._memory is None and seed is not None:
            asked = tensor.distribution if isinstance(tensor, ToDraw) else {}
            with reading(name):
                tensor = random_tensor(tensor._spec, seed, name, asked.get("range"), asked.get("normal"))
            origin = {"data_distribute": "uniform", "value_range": asked.get("range") or usual_range(tensor.dtype)}
            if "normal" in asked:
                origin = {"data_distribute": "normal", "mean_and_deviation": asked["normal"]}
        if param.is_input:
            inputs.append(Member(name, input_file(name), tensor, origin))
        return tensor

    return map_tensors(declared.params, given, filled), inputs


def _with_memory(param: Param, value: Tensor) -> Tensor:
    if param.is_input:
        if value._memory is None:
            advice = f"give a file, such as x.npy or x.bin:{_label(value)}, or draw them with --random SEED"
            raise InputError(f"{param.name}: it has no values; {advice}")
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


def _write(files: dict[str, Member], texts: dict[str, str]) -> None:
    lines = []
    with whole_files() as create:
        for path, (name, _, tensor, _) in files.items():
            with create(path) as file:
                stored = write_tensor(file, path, name, tensor)
            widened = f", widened exactly to {stored.numpy_name} (.bin keeps the bytes)" * (stored is not tensor.dtype)
            lines.append(plain(f"{path}: {_label(tensor)}{widened}"))
        for path, text in texts.items():
            with create(path) as file:
                file.write(text.encode())
            lines.append(plain(path))
    print(*lines, sep="\n")
