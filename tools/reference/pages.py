"""The reference: an index, a table for each family, and a page for each operator with its versions and gradients."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from aclnn.core.chips import REPRESENTATIVES
from aclnn.functions.signatures import argument_lines, usage_in_python
from aclnn.ops.declaration import Operator
from aclnn.ops.description import CHIP_NAMES, SHORTHANDS, dtype_lines, grouped
from aclnn.ops.evidence import evidence_for
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import Param
from tools.reference.survey import survey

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
_VARIANT = re.compile(
    r"_(v\d|backward|grad|scalar|tensor|list|weight_nz|nz|dim|with_dim)(?=_|$)|_?[123]d(?=_|$)"
    r"|(?:(?<=add|sub|mul|div|mod)|(?<=lerp)|(?<=shift)|(?<=divide|sorted))s$"
)
_GENERATED = "<!-- Generated from the declarations in src/aclnn/ops by `python -m tools.reference`. -->"
_MARKS = {True: "✓", False: "-", None: "?"}
_CHIP_COLUMNS = " | ".join(CHIP_NAMES)
_WIDTH = 100  # of a signature

_INDEX = """\
# Operators

{generated}

There are {count} operators, each with CANN's name, parameters and header, and each a \
[Python function](python-api.md). `aclnn ops NAME` and `help(aclnn.softmax)` show one of them.

The table counts the operators that each chip has. A family's page says which they are.

| Family | Operators | {chips} | Compared with host code |
|---|---:|{chip_rules}---:|
{families}

## From C and from Python

An entry shows the operator's own C parameters, and its header in `aclnnop/`. For `Softmax`, with \
`(self, dim, out)`, the calls are:

| | Call |
|---|---|
| C, phase 1 | `aclnnSoftmaxGetWorkspaceSize(self, dim, out, &workspaceSize, &executor)` |
| C, phase 2 | `aclnnSoftmax(workspace, workspaceSize, executor, stream)` |
| Python | `out = aclnn.softmax(x, dim)` |
| Python, in two phases | `aclnn.plan("Softmax", x, dim, out).run()` |

Notes, like error messages, use the C names. Lists of dtypes and roundings use the Python names.

## What all operators share

- **Statuses.** A null pointer gives 161001, unless the entry allows it or gives another status. Most other refusals \
are 161002. An option that a card may accept but that is not implemented here gives 207000.
- **Verdicts.** Each operator says [how its verdicts are known](verdicts.md). *Compared* means that upstream's own \
host code gave our status, kernels and cores on that many calls, on every chip unless some are named. A call is \
*not proved* if it passed the public checks and then reached closed code. The other verdicts follow upstream's source \
and documentation. `aclnn ops NAME` has the figures by chip. Nothing has been compared with a real card; see the \
[differences](differences.md).
- **Chips.** A chip has an operator (✓) if phase 1 accepts one of that operator's test calls on it, and lacks it (-) \
if it refuses them all. A question mark means that those calls do not tell.
- **Steps and workspace.** Every operator reports the Contiguous and Cast of its inputs, its own steps, and the Cast \
and ViewCopy of its results, with the workspace between them. A step's core is `UNKNOWN` only where its rule is closed.
- **4-bit outputs.** As for Cast, a packed one must be contiguous or a transposition, or the status is 561103.

## Where an operator rounds

Arithmetic on FLOAT16 and BF16 is done in FLOAT, and each result is rounded once, to its own dtype. An entry's \
*Rounding* lists the values that are rounded before that, to the inputs' dtype unless it names another. In a formula, \
`scalar` is an attribute or a constant, and `…` a part that is left out. It also says where one result is computed \
from another's unrounded value, so that feeding the stored one to a second operator gives other bits. Given an \
`out` of another dtype, many operators round to their usual one first; `Executor.steps` then ends in a Cast.

These lines are read off the graphs of the operator's test calls, in FLOAT16 and BF16 on every chip. They say what \
aclnn computes. A card's kernel may round in more places, and so may an option that no test call has. Rounding that \
is done on bits, as to HF32, is in the notes.

## How dtypes are listed

A list starts with what every chip takes, and then adds what only some do. The chips are the 310B, 310P, 910A, A2, A3 \
and 950, in that order. A parameter without a list is held only to the other arguments, as an output is to the \
result's dtype. A chip may refuse a combination of listed dtypes; `aclnn explain` checks a whole call.

| Shorthand | Dtypes |
|---|---|
{shorthands}
"""


def pages() -> dict[str, str]:
    """By their paths under docs/."""
    families = grouped(all_operators().values(), _family_of)
    if untitled := families.keys() - FAMILIES.keys():
        raise SystemExit(f"Give {', '.join(sorted(untitled))} a title in FAMILIES.")
    texts, rows = {}, []
    for family in (family for family in FAMILIES if family in families):
        title, folder = FAMILIES[family], f"operators/{family or 'basic'}"
        members = sorted(families[family], key=lambda each: (_stem_of(each), *_place_on_page(each)))
        texts[f"{folder}/README.md"] = _family_page(title, members)
        for stem, siblings in grouped(members, _stem_of).items():
            texts[f"{folder}/{stem}.md"] = _page(stem, title, siblings)
        counts = (sum(bool(survey(each).chips[chip]) for each in members) for chip in CHIP_NAMES)
        rows.append(_row(f"[{title}]({folder}/README.md)", len(members), *counts, compared_count(members)))
    texts["operators.md"] = _INDEX.format(
        generated=_GENERATED,
        count=len(all_operators()),
        chips=_CHIP_COLUMNS,
        chip_rules="---:|" * len(CHIP_NAMES),
        families="\n".join(rows),
        shorthands="\n".join(_row(name, ", ".join(members.split())) for name, members in SHORTHANDS.items()),
    )
    return texts


def _row(*cells: object) -> str:
    return f"| {' | '.join(str(cell).replace('|', chr(92) + '|') for cell in cells)} |"


def _family_of(operator: Operator) -> str:
    base = all_operators().get(operator.name.removeprefix("Inplace"), operator)
    compose = getattr(base.compose, "func", base.compose)  # of a partial
    return ".".join(compose.__module__.split(".")[2:-1][:1])


def _stem_of(operator: Operator) -> str:
    return _VARIANT.sub("", operator.python_name.removeprefix("inplace_"))


def _place_on_page(operator: Operator) -> tuple[bool, str, bool]:
    """Gradients come last, and an in-place twin straight after its base."""
    base = operator.name.removeprefix("Inplace")
    return bool(re.search("Grad|Backward", base)), base, base != operator.name


def _family_page(title: str, members: Sequence[Operator]) -> str:
    lines = [f"# {title}", "", _GENERATED, "", "[All families, and how to read these pages](../../operators.md)", ""]
    lines += [f"| Operator | {_CHIP_COLUMNS} | |", "|---|" + ":-:|" * len(CHIP_NAMES) + "---|"]
    for operator in members:
        link = f"[{operator.name}]({_stem_of(operator)}.md#{operator.name.lower()})"
        lines.append(_row(link, *(_MARKS[has] for has in survey(operator).chips.values()), operator.summary))
    return "\n".join(lines) + "\n"


def _page(stem: str, title: str, siblings: Sequence[Operator]) -> str:
    parts = [f"# {stem}", _GENERATED, f"[Operators](../../operators.md) / [{title}](README.md)"]
    first_with_notes: dict[str, str] = {}
    for operator in siblings:
        notes = "\n\n".join(" ".join(paragraph.split()) for paragraph in operator.notes.split("\n\n"))
        if notes and (first := first_with_notes.setdefault(notes, operator.name)) != operator.name:
            notes = f"The notes of [{first}](#{first.lower()}) apply."
        facts = "\n".join(f"- {fact}" for fact in _facts(operator))
        parts += [f"## {operator.name}", operator.summary, _signatures(operator), facts, notes]
    return "\n\n".join(filter(None, parts)) + "\n"


def _signatures(operator: Operator) -> str:
    def wrapped(text: str) -> str:
        """Only after commas."""
        joined = re.sub("(?<!,) ", "\0", text)
        lines = textwrap.fill(joined, _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
        return lines.replace("\0", " ")

    params = [
        *(param.c_declaration for param in operator.params),
        "uint64_t* workspaceSize",
        "aclOpExecutor** executor",
    ]
    prototype = wrapped(f"aclnnStatus {operator.c_name}GetWorkspaceSize({', '.join(params)});")
    in_python, in_c = wrapped(usage_in_python(operator)), f"#include <aclnnop/{operator.header}>\n{prototype}"
    return f"```py\n{in_python}\n```\n\n```c\n{in_c}\n```"


def _facts(operator: Operator) -> Iterator[str]:
    def names_of(params: Iterable[Param]) -> str:
        return ", ".join(f"`{operator.keywords[param]}`" for param in params)

    params, surveyed = operator.params, survey(operator)
    chips = [chip for chip, has in surveyed.chips.items() if has]
    yield f"**Chips:** {'all' if len(chips) == len(CHIP_NAMES) else ', '.join(chips) or 'none is known to have it'}"
    yield from dtype_lines(operator, operator.keywords.__getitem__, is_shortened=True)
    yield from argument_lines(operator)
    marked = {
        "Changed in place": [param for param in params if param.is_in_place],
        "Outputs that may be null": [param for param in operator.outputs if param.is_optional],
        "Written densely, whatever its strides": [param for param in params if param.is_written_densely],
    }
    for families, members in grouped((p for p in params if p.unchecked_on), lambda p: p.unchecked_on).items():
        marked[f"Status 561103 if null{' before the 950' * (len(families) < len(REPRESENTATIVES))}"] = members
    yield from (f"{label}: {names_of(members)}" for label, members in marked.items() if members)
    yield f"**Rounding:** {surveyed.rounding}"
    yield f"**Verdicts:** {verdicts_text(operator)}"


def verdicts_text(operator: Operator) -> str:
    known = {name: evidence_for(operator.name, chip) for name, chip in zip(CHIP_NAMES, REPRESENTATIVES, strict=True)}
    if not (chips := [name for name, evidence in known.items() if evidence.is_compared]):
        return "from source and documentation only"
    calls, closed = (sum(figures) for figures in zip(*known.values(), strict=True))
    where = "" if len(chips) == len(known) else f" for {', '.join(chips)} only"
    return f"compared on {calls:,} calls{f' ({closed:,} more not proved)' * bool(closed)}{where}"


def compared_count(operators: Iterable[Operator]) -> int:
    return sum(any(evidence_for(each.name, chip).is_compared for chip in REPRESENTATIVES) for each in operators)
