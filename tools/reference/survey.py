"""Plans the calls of `tests/cases/`, to learn which chips have an operator and where it rounds."""

import sys
from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from aclnn.core.chips import REPRESENTATIVES, choosing, find_chip
from aclnn.core.dtypes import DType
from aclnn.core.scalar import make_scalar, rounded
from aclnn.core.status import AclnnError, Status, Unsupported
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.declaration import Operator
from aclnn.ops.description import CHIP_NAMES
from aclnn.ops.kinds import ParamKind
from aclnn.ops.signature import REQUIRED
from aclnn.plans.operands import Arguments, compose
from tools.reference.roundings import NARROW, Findings, findings_in
from tools.reference.wording import Setting, in_words

ROOT = Path(__file__).resolve().parents[2]
CHIPS = dict(zip(CHIP_NAMES, REPRESENTATIVES, strict=True))
_NAMES = {chip.family: name for name, chip in CHIPS.items()}
_NARROW = {dtype.name for dtype in NARROW}
_NO_KERNEL = Status.ACLNN_ERR_INNER_FIND_KERNEL_ERROR  # the one refusal that holds beyond a single sample
_PROBED = (ParamKind.SCALAR, ParamKind.FLOAT, ParamKind.DOUBLE)


class Survey(NamedTuple):
    chips: dict[str, bool | None]  # whether it accepts a call; None if we cannot tell
    rounding: str


@cache
def survey(operator: Operator) -> Survey:
    chips: dict[str, bool | None] = dict.fromkeys(CHIPS, False if _table(operator).cases else None)
    has_table = operator.name in _test_modules()[0].TABLES
    found: dict[Setting, list[Findings]] = {}
    for number, (chip, dtype), arguments in _calls(operator):
        try:
            stores = compose(operator, CHIPS[chip], arguments).stores
        except AclnnError as error:
            is_verdict = not isinstance(error, Unsupported) if has_table else error.status == _NO_KERNEL
            chips[chip] = chips[chip] or (chips[chip] if is_verdict else None)
            continue
        chips[chip] = True if stores or number == 0 else chips[chip]  # any chip may pass an empty call
        if stores:
            cases, findings = found.setdefault((chip, dtype), []), findings_in(stores, _names(operator, arguments), {})
            cases.append(findings if cases else _with_probes(operator, chip, arguments, findings))
    for name, dtypes in _table(operator).dtypes.items() if has_table else ():
        chips |= {_NAMES[find_chip(name).family]: True} if dtypes else {}  # the tests hold phase 1 to these
    narrow = {setting: cases for setting, cases in found.items() if setting[1] in _NARROW}
    return Survey(chips, in_words(narrow or found))


@cache
def _test_modules() -> tuple[Any, Any]:
    sys.path.insert(0, str(ROOT / "tests"))
    import_module("cases")
    return import_module("tables"), import_module("table_runs")


@cache
def _table(operator: Operator) -> Any:
    tables, _ = _test_modules()
    if operator.name in tables.TABLES:
        return tables.TABLES[operator.name]
    return tables.Table(operator.name, None, tables.accepted("FLOAT16", from_a2="BF16"), _own_cases(operator))


def _own_cases(operator: Operator) -> list[Any]:
    """For the operators whose values are tested without a table."""
    tables, _ = _test_modules()
    T, name = tables.T, operator.name
    x, ints = T(4, 4), partial(T, dtype="INT32")
    places = {"groupEp": "ep", "epWorldSize": 8, "epRankId": 1, "moeExpertNum": 16, "sharedExpertNum": 0}
    places |= {"expertIds": ints(2, 3)}
    known = {"self": x, "weight": x, "indices": ints(4), "mask": T(4, dtype="BOOL"), "dtype": tables.SWEPT, "dim": 0}
    known |= {"x1": T(8, 256), "x2": T(256, 16), "bias": T(16), "x3": T(8, 16), "group": "tp"} | places
    known |= {"x": T(2, 1024), "expandX": T(32, 1024), "assistInfoForCombine": ints(4096), "epSendCounts": ints(16)}
    known |= {"expertScales": T(2, 3, dtype="FLOAT"), "numClasses": 4, "onValue": T(), "offValue": T()}
    known |= {"self": ints(4) if name == "OneHot" else T(4, dtype="FLOAT") if name == "Cast" else x}
    if "Quant" in name:
        known |= {"x2": T(256, 16, dtype="INT8"), "antiquantScale": T(16), "dequantScale": T(16, dtype="FLOAT")}
    if name.startswith("Quant"):
        known |= {"x1": T(8, 256, dtype="INT8"), "bias": ints(16)}
    every = [param.name for param in operator.inputs if param.name in known]
    needed = [param.name for param in operator.inputs if param.default is REQUIRED]
    calls = ({name: known[name] for name in names} for names in (every, needed) if set(needed) <= set(known))
    return [tables.Case(*operator.complete(operator.inputs, (), named)) for named in calls]


def _calls(operator: Operator) -> Iterator[tuple[int, Setting, Arguments]]:
    """Each case, with its number, on each chip: in FLOAT16 and BF16, or in another dtype if the chip takes neither."""
    table, (_, runs) = _table(operator), _test_modules()
    by_chip = {_NAMES[find_chip(name).family]: dtypes for name, dtypes in table.dtypes.items()}
    idle = {_NAMES[find_chip(name).family] for name, dtypes in (table.idle or {}).items() if dtypes}
    for number, case in enumerate(table.cases):
        known: dict[object, Arguments] = {}
        for chip, taken in by_chip.items():
            for dtype in _dtypes_for(set(case.dtypes), taken) if taken or chip not in idle else ():
                key = dtype, operator.results_depend_on_chip and chip
                if key not in known:
                    with choosing(CHIPS[chip]):
                        inputs = runs.metas(case.arguments, dtype)
                        outputs = runs.metas(runs.outputs_of(operator.name, inputs, case.out), dtype)
                    given = runs.in_c_order(operator.name, inputs, outputs)
                    bound = bind(operator, operator.params, given, may_copy=False)
                    known[key] = tuple(specs_of(operator.params, bound))
                yield number, (chip, dtype), known[key]


def _dtypes_for(of_case: set[str], of_chip: set[str]) -> list[str]:
    """A case that names FLOAT mostly does so only to spare the tests some compiles."""
    if not of_case or of_case & {"FLOAT", *_NARROW}:
        return sorted((of_case | of_chip) & _NARROW) or sorted(of_chip, key=_plainest)[:1] or ["FLOAT16"]
    return [] if of_chip & _NARROW else sorted(of_case, key=_plainest)[:1]


def _plainest(dtype: str) -> int:
    return list(DType).index(DType[dtype])


def _names(operator: Operator, arguments: Arguments) -> list[str]:
    """By slot."""
    return [operator.keywords[param] for param, _, _ in operator.tensors_in(arguments)]


def _with_probes(operator: Operator, chip: str, arguments: Arguments, plain: Findings) -> Findings:
    """Phase 1 rounds some scalars itself, which shows only for a value that needs it."""
    found = set(plain.rounded)
    for place, (param, value) in enumerate(zip(operator.params, arguments, strict=True)):
        if param.kind in _PROBED and value is not None:
            probe = rounded(0.71234 + place / 37, DType.FLOAT)
            changed = (*arguments[:place], make_scalar(probe) if param.kind is ParamKind.SCALAR else probe)
            name = operator.keywords[param]
            try:
                stores = compose(operator, CHIPS[chip], (*changed, *arguments[place + 1 :])).stores
            except AclnnError:
                continue
            probed = findings_in(stores, _names(operator, arguments), {name: probe})
            found |= {each for each in probed.rounded if each[0] == f"`{name}`"}
    return plain._replace(rounded=frozenset(found))
