"""`case.json`, which lists a golden case's files. It has the fields of msOpST's test cases, and some of ours."""

import json
import os
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType, as_dtype
from aclnn.core.spec import Shape, Spec
from aclnn.core.status import AclnnError
from aclnn.files.stored import open_input
from aclnn.observers.trace_format import decode_tensor

NAME = "case.json"
_LARGEST = 32 << 20


class Listed(NamedTuple):
    name: str
    path: str
    dtype: DType
    shape: Shape


def description(name: str, file: str, spec: Spec) -> dict[str, Any]:
    """`file` is relative to the manifest."""
    kind = "double" if spec.dtype is DType.DOUBLE else spec.dtype.numpy_name
    return {"name": name, "format": spec.format.name, "type": kind, "shape": spec.shape, "value": file}


def outputs_in(path: str) -> list[Listed]:
    with open_input(path) as file:
        text = file.read(_LARGEST)
    try:
        (case,) = json.loads(text)
        return [_listed(os.path.dirname(path), fields) for fields in case["output_desc"]]
    except (ValueError, TypeError, KeyError, RecursionError, AclnnError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"it is not a manifest of one case, as `aclnn run --case` writes: {cause}") from None


def _listed(folder: str, fields: dict[str, Any]) -> Listed:
    spec = decode_tensor({"dtype": as_dtype(fields["type"]).name, "shape": fields["shape"]})
    assert spec
    return Listed(str(fields["name"]), os.path.join(folder, fields["value"]), spec.dtype, spec.shape)


def listing_of(path: str) -> Listed | None:
    """From a manifest in the file's folder, or in the one above."""
    for above in (os.curdir, os.pardir):
        manifest = os.path.join(os.path.dirname(path), above, NAME)
        try:
            outputs = outputs_in(manifest)
        except (OSError, ValueError):  # there is none, or it is some other program's
            continue
        for output in outputs:
            if os.path.realpath(output.path) == os.path.realpath(path):
                return output
    return None
