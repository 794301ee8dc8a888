"""Writes docs/operators.md from the operators' declarations. Usage: write_operator_docs.py"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from aclnn.core.chips import REPRESENTATIVES, ByChip
from aclnn.core.dtypes import DType
from aclnn.ops.declaration import Operator
from aclnn.ops.evidence import evidence_for
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import REQUIRED, Param

PAGE = Path(__file__).resolve().parent.parent / "docs" / "operators.md"

# By package under aclnn.ops, with "" for the modules at its top.
FAMILIES = {
    "": "Casts, look-ups, selection and products of elements",
    "unary": "Functions of one tensor",
    "binary": "Functions of two or three operands",
    "reduction": "Reductions, scans and sorts",
    "norm": "Softmax and norms",
    "matmul": "Matrix products",
    "attention": "Attention",
    "rotary": "Rotary position embedding",
    "cache": "Caches of keys and values",
    "decoding": "Sampling tokens, and other steps of decoding",
    "image": "Convolution, pooling and resizing",
    "movement": "Filling and moving",
    "indexing": "Indexing and searching",
    "loss": "Losses",
    "foreach": "Lists of tensors, and optimisers",
    "random": "Random numbers and dropout",
    "linalg": "Linear algebra",
    "recurrent": "Recurrent layers",
    "quant": "Quantisation",
    "experts": "Mixtures of experts",
    "distributed": "Operators that communicate",
}
CHIP_NAMES = ("310B", "310P", "910A", "A2", "A3", "950")  # in the order of REPRESENTATIVES
CHIP_RANGES = {
    CHIP_NAMES: "",
    CHIP_NAMES[3:]: "from A2 on",
    CHIP_NAMES[:-1]: "before the 950",
    (*CHIP_NAMES[:2], *CHIP_NAMES[3:]): "on all but 910A",
}
SHORTHANDS = {
    "ints": "INT8 INT16 INT32 INT64 UINT8",
    "wide uints": "UINT16 UINT32 UINT64",
    "complex": "COMPLEX64 COMPLEX128",
    "FP8": "FLOAT8_E5M2 FLOAT8_E4M3FN",
    "FP4": "FLOAT4_E2M1 FLOAT4_E1M2",
}
USUAL_REF = "aclTensor* selfRef"
LONGEST_REPEATED_NOTE = 150  # characters; a link stands for a longer one

INTRODUCTION = """\
# Operators

<!-- Generated from the declarations in src/aclnn/ops by `python tools/write_operator_docs.py`. -->

There are {count} operators, each with CANN's name, parameters and header. `aclnn ops NAME` prints one of them.

| Family | Operators | Compared with host code |
|---|---:|---:|
{contents}

## From C and from Python

An entry shows the operator's own parameters, and its header in `aclnnop/`. For `Softmax`, with \
`(self, dim, out)`, the calls are:

| | Call |
|---|---|
| C, phase 1 | `aclnnSoftmaxGetWorkspaceSize(self, dim, out, &workspaceSize, &executor)` |
| C, phase 2 | `aclnnSoftmax(workspace, workspaceSize, executor, stream)` |
| Python, both phases | `aclnn.plan("Softmax", self, dim, out).run()` |
| Python, allocating | `out = aclnn.call("Softmax", self, dim)`; several outputs come as a tuple |

| C | [Python](python-api.md) |
|---|---|
| `aclTensor*` | an array or an `aclnn.Tensor` |
| `aclTensorList*` | a list of those |
| `aclScalar*` | a number. A Python `float` is a DOUBLE and an `int` an INT64; a NumPy scalar keeps its dtype |
| `aclScalarList*`, `aclIntArray*`, `aclFloatArray*`, `aclBoolArray*` | a sequence of numbers |
| `aclDataType` | a dtype or its name |
| `char*`, `bool`, integers, floats | `str`, `bool`, `int`, `float` |
| a null pointer | `None` |

## What all operators share

- **Outputs.** The output is `out`, unless the entry names others. An in-place twin has no output parameter: its first \
tensor, `{usual_ref}` unless the entry gives another, is read and then written. Otherwise it has the header, \
parameters and dtypes of the operator that it is listed with. Where that first tensor takes other dtypes, the lists \
name it.
- **Statuses.** A null pointer gives 161001, unless the entry allows it or gives another status. Most other refusals \
are 161002. An option that a card may accept but that is not implemented here gives 207000.
- **Verdicts.** Each operator says [how its verdicts are known](verdicts.md). *Compared* means that upstream's own \
host code gave our status, kernels and cores on that many calls, on every chip unless some are named. A call is \
*not proved* if it passed the public checks and then reached closed code. The other verdicts follow upstream's source \
and documentation. \
`aclnn ops NAME` has the figures by chip. Nothing has been compared with a real card; see the \
[differences](differences.md).
- **Steps and workspace.** Every operator reports the Contiguous and Cast of its inputs, its own steps, and the Cast \
and ViewCopy of its results, with the workspace between them. A step's core is `UNKNOWN` only where its rule is closed.
- **4-bit outputs.** As for Cast, a packed one must be contiguous or a transposition, or the status is 561103.
- **Precision.** Arithmetic on FLOAT16 and BF16 is done in FLOAT, and rounded where one of CANN's kernels stores it.

## How dtypes are listed

A list starts with what every chip takes, and then adds what only some do. The chips are the 310B, 310P, 910A, A2, A3 \
and 950, in that order. A parameter without a list is held only to the other arguments, as an output is to the \
result's dtype. A chip may refuse a combination of listed dtypes; `aclnn explain` checks a whole call.

| Shorthand | Dtypes |
|---|---|
{shorthands}"""

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def link(text: str, heading: str) -> str:
    return f"[{text}](#{re.sub(r'[^a-z0-9 -]', '', heading.lower()).replace(' ', '-')})"


def names_of(params: Iterable[Param]) -> str:
    return ", ".join(f"`{param.name}`" for param in params)


def shortened(dtypes: Sequence[DType]) -> str:
    names = [dtype.name for dtype in dtypes]
    for shorthand, members in SHORTHANDS.items():
        if set(members.split()) <= set(names):
            names = list(dict.fromkeys(shorthand if name in members.split() else name for name in names))
    return ", ".join(names)


def dtypes_text(supported: ByChip) -> str:
    def chips_taking(dtype: DType) -> tuple[str, ...]:
        return tuple(name for name, chip in zip(CHIP_NAMES, REPRESENTATIVES, strict=True) if dtype in supported[chip])

    by_chips = grouped(filter(chips_taking, DType), chips_taking)
    parts = []
    for chips in sorted(by_chips, key=lambda chips: (-len(chips), list(map(CHIP_NAMES.index, chips)))):
        where = CHIP_RANGES.get(chips, f"on {', '.join(chips)}")
        parts.append(f"*{where}:* " * bool(where) + shortened(by_chips[chips]))
    return "; ".join(parts) or "no chip"


def parameters_text(operator: Operator, twin: Operator | None) -> str:
    """Operators for which this is the same share an entry."""
    params = operator.params
    own_ref = twin.params[:1] if twin and twin.params[0].dtypes is not operator.inputs[0].dtypes else ()
    typed = grouped((p for p in params + own_ref if p.dtypes), lambda p: dtypes_text(p.dtypes))
    facts = [f"{names_of(members)}: {text}" for text, members in typed.items()]
    marked = {
        "Outputs": operator.outputs if names_of(operator.outputs) != "`out`" else (),
        "Changed in place": [p for p in params if p.is_in_place],
        "May be null": [p for p in params if p.is_optional],
        "Written densely, whatever its strides": [p for p in params if p.is_written_densely],
    }
    for families, members in grouped((p for p in params if p.unchecked_on), lambda p: p.unchecked_on).items():
        marked[f"Status 561103 if null{' before the 950' * (len(families) < len(REPRESENTATIVES))}"] = members
    if defaults := [f"`{p.name}` {json.dumps(p.default)}" for p in params if p.default not in (REQUIRED, None)]:
        facts.append(f"Defaults in Python and on the command line: {', '.join(defaults)}")
    facts += [f"{label}: {names_of(members)}" for label, members in marked.items() if members]
    return f"`({', '.join(p.c_declaration for p in params)})`\n\n" + "\n".join(f"- {fact}" for fact in facts)


def base_of(operator: Operator) -> str | None:
    """For an in-place twin, the operator whose entry describes it. One with parameters of its own gets its own."""

    def facts(params: Sequence[Param]) -> list[object]:
        return [(vars(p) | {"dtypes": None}, p.dtypes and dtypes_text(p.dtypes)) for p in params]

    base = all_operators().get(operator.name.removeprefix("Inplace"))
    if base in (None, operator) or operator.notes or operator.header != base.header:
        return None
    return base.name if facts(operator.params[1:]) == facts(base.inputs[1:]) else None


def family_of(operator: Operator) -> str:
    base = all_operators().get(operator.name.removeprefix("Inplace"), operator)
    return ".".join(base.compose.__module__.split(".")[2:-1][:1])


def verdicts_text(operator: Operator) -> str:
    known = {name: evidence_for(operator.name, chip) for name, chip in zip(CHIP_NAMES, REPRESENTATIVES, strict=True)}
    if not (chips := [name for name, evidence in known.items() if evidence.is_compared]):
        return "from source and documentation only"
    calls, closed = (sum(figures) for figures in zip(*known.values(), strict=True))
    where = "" if len(chips) == len(known) else f" for {', '.join(chips)} only"
    return f"compared on {calls:,} calls{f' ({closed:,} more not proved)' * bool(closed)}{where}"


def compared_count(operators: Iterable[Operator]) -> int:
    return sum(any(evidence_for(each.name, chip).is_compared for chip in REPRESENTATIVES) for each in operators)


def entries(operators: Sequence[Operator], twins: dict[str | None, Operator]) -> Iterator[str]:
    first_with_notes: dict[str, str] = {}
    for parameters, siblings in grouped(operators, lambda o: parameters_text(o, twins.get(o.name))).items():
        heading = ", ".join(operator.name for operator in siblings)
        yield f"### {heading}"
        for operator in siblings:
            aside, verdicts = f"`{operator.header}`", verdicts_text(operator)
            if twin := twins.get(operator.name):
                ref = twin.params[0].c_declaration
                aside += f"; in place: **{twin.name}**" + f", with `{ref}`" * (ref != USUAL_REF)
                verdicts += f"; in place, {verdicts_text(twin)}" * (verdicts_text(twin) != verdicts)
            notes = " ".join(operator.notes.split())
            if notes in first_with_notes and len(notes) > LONGEST_REPEATED_NOTE:
                notes = f"The notes of {first_with_notes[notes]} apply."
            first_with_notes.setdefault(notes, link(operator.name, heading))
            yield f"**{operator.name}** ({aside}): {operator.summary} {notes}".rstrip() + f" *Verdicts: {verdicts}.*"
        yield parameters.rstrip()


def page() -> str:
    operators = list(all_operators().values())
    twins = {base_of(operator): operator for operator in operators if base_of(operator)}
    families = grouped((operator for operator in operators if not base_of(operator)), family_of)
    if untitled := families.keys() - FAMILIES.keys():
        raise SystemExit(f"Give {', '.join(sorted(untitled))} a title in FAMILIES.")
    contents, sections = [], []
    for family, title in (pair for pair in FAMILIES.items() if pair[0] in families):
        members = families[family] + [twins[base.name] for base in families[family] if base.name in twins]
        contents.append(f"| {link(title, title)} | {len(members)} | {compared_count(members)} |")
        sections += [f"## {title}", *entries(families[family], twins)]
    introduction = INTRODUCTION.format(
        count=len(operators),
        contents="\n".join(contents),
        usual_ref=USUAL_REF,
        shorthands="\n".join(f"| {name} | {', '.join(members.split())} |" for name, members in SHORTHANDS.items()),
    )
    return "\n\n".join([introduction, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
