"""The named functions, for editors and type checkers."""

import json

from aclnn.functions import annotations, signatures
from aclnn.ops.registry import all_operators

_HEAD = """\
# Generated from the declarations in aclnn/ops by `python -m tools.reference`.
# ruff: noqa
# fmt: off

from collections.abc import Sequence
from typing import Literal

from aclnn.functions.annotations import {types}
"""


def stub_text() -> str:
    operators = [each for each in all_operators().values() if not signatures.is_hand_written(each)]
    aliases = {signatures.type_alias(each) for one in operators for each in signatures.enumerations_in(one).values()}
    lines = [_HEAD.format(types=", ".join(annotations.__all__)), *sorted(aliases), "", "__all__ = ["]
    lines += [*(f'    "{operator.python_name}",' for operator in operators), "]", ""]
    for operator in operators:
        about = f"{operator.summary} Returns {signatures.result_names(operator)}."
        lines += [signatures.definition(operator), f"    {json.dumps(about, ensure_ascii=False)}"]
    return "\n".join(lines) + "\n"
