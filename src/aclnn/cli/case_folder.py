"""A golden case as Ascend C samples lay it out: input/input_x.bin and output/golden.bin, and a manifest."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import aclnn
from aclnn.cli.call_syntax import spell_call
from aclnn.cli.errors import reading
from aclnn.cli.tensor_files import dense_bytes
from aclnn.core.chips import Chip
from aclnn.core.tensor import Tensor
from aclnn.files import manifest
from aclnn.functions.binding import specs_of
from aclnn.observers.trace_format import Call, encode_call
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item
from aclnn.ops.signature import Param

_ATTRIBUTE_TYPES = {Item.DTYPE: "data_type", Item.TEXT: "string", Item.TRUTH: "bool", Item.INTEGER: "int"}


class Member(NamedTuple):
    name: str
    file: str  # within the folder
    tensor: Tensor
    origin: dict[str, Any]  # how its values were drawn, in the manifest's fields


def _in_file_name(name: str) -> str:
    return name.replace("[", "").replace("]", "")


def input_file(name: str) -> str:
    return f"input/input_{_in_file_name(name)}.bin"


def output_file(stem: str, name: str, outputs: int) -> str:
    return f"{stem}.bin" if outputs == 1 else f"{stem}_{_in_file_name(name)}.bin"


@contextmanager
def folders_for(paths: Sequence[str]) -> Iterator[None]:
    """Those that it makes go again if the writing fails."""
    with ExitStack() as undo:
        for path in paths:
            _make(os.path.dirname(path), undo)
        yield
        undo.pop_all()


def _make(folder: str, undo: ExitStack) -> None:
    if folder and not os.path.isdir(folder):
        _make(os.path.dirname(folder), undo)
        with reading(folder):
            os.makedirs(folder, exist_ok=True)
        undo.callback(_remove, folder)


def _remove(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def manifest_text(
    operator: Operator, chip: Chip, values: Sequence[Any], seed: int | None, inputs: list[Member], outputs: list[Member]
) -> str:
    call = encode_call(Call(operator, tuple(specs_of(operator.params, values))))
    given = [param for param in operator.params if call["args"][param.name] is not None]
    case = {
        "case_name": f"Test_{operator.name}_001",
        "op": operator.name,
        "input_desc": list(map(_description, inputs)),
        "output_desc": list(map(_description, outputs)),
        "attr": [_attribute(param, call["args"][param.name]) for param in given if param.kind.item is not Item.TENSOR],
        "aclnn": {"version": aclnn.__version__, "soc": chip.name, "seed": seed, "call": spell_call(call)},
    }
    return json.dumps([case], indent=2) + "\n"


def _description(member: Member) -> dict[str, Any]:
    digest = hashlib.sha256(dense_bytes(member.tensor).data).hexdigest()
    return manifest.description(member.name, member.file, member.tensor._spec) | member.origin | {"sha256": digest}


def _attribute(param: Param, value: Any) -> dict[str, Any]:
    item, members = param.kind.item, value if param.kind.is_sequence else [value]
    kind = _ATTRIBUTE_TYPES.get(item, "float")
    if item is Item.DTYPE:
        members = [aclnn.DType[name].numpy_name for name in members]
    if item is Item.SCALAR:
        members = [scalar and scalar.get("value", scalar) for scalar in members]
        kinds = set(map(type, members))
        kind = "bool" if kinds == {bool} else "int" if kinds == {int} else "float"
    if param.kind.is_sequence:
        return {"name": param.name, "type": f"list_{kind}", "value": members}
    return {"name": param.name, "type": kind, "value": members[0]}
