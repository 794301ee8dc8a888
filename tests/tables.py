"""How an operator's cases are written. A case is the C arguments without the outputs, as `aclnn.call` takes them.

Each table runs on a swept dtype, which every `T` without a dtype of its own takes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from harness import INVALID
from oracle import A910, A950, B310, CHIPS, P310, STORED, by_chip

SWEPT = object()
"""As an argument, the swept dtype's name."""

TABLES = {}
REFUSALS = {}


class T:
    """A tensor of random values from `low` to `high`, or of the `values` given. `dense` keeps its layout plain."""

    def __init__(self, *shape, dtype=None, low=-4, high=4, values=None, format="ND", dense=False):
        self.shape = shape if values is None else np.shape(values)
        self.dtype, self.low, self.high, self.values, self.format, self.dense = dtype, low, high, values, format, dense

    def sample(self, swept, random):
        dtype = STORED[self.dtype or swept]
        if self.values is not None:
            with np.errstate(all="ignore"):
                return np.asarray(self.values).astype(dtype)
        if dtype.kind == "b":
            return np.asarray(random.random(self.shape) < 0.5)
        if dtype.kind in "iu" or dtype.name == "int4":
            low = max(int(np.ceil(self.low)), 0) if dtype.kind == "u" else int(np.ceil(self.low))
            return np.asarray(random.integers(low, int(self.high), self.shape, endpoint=True)).astype(dtype)
        real, imaginary = random.uniform(self.low, self.high, (2, *self.shape))
        return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


class Case:
    """`dtypes` and `chips` narrow where it runs. `gives` is the first result's dtype, where the usual rule is wrong.

    `out` names dtypes for the outputs other than those that `aclnn.call` chooses, with `-` for a null one; or it is a
    list with a `T`, a list of them, or None for each. `precision` is the dtype whose tolerance holds, where the
    operator rounds to something coarser than its result. `reference` replaces the table's.
    `dense` keeps every layout plain, the outputs' too. `rounds` says whether an AI Core rounds the result, so that
    FLOAT16 saturates before A2; by default it does unless the table is exact.
    """

    def __init__(
        self,
        *arguments,
        dtypes="",
        chips=CHIPS,
        gives=None,
        out=None,
        precision=None,
        reference=None,
        dense=False,
        rounds=None,
    ):
        self.arguments, self.dtypes, self.chips, self.dense = arguments, dtypes.split(), chips, dense
        self.gives, self.out, self.precision, self.reference = gives, out, precision, reference
        self.rounds = rounds

    def saturates(self, table):
        return not table.exact if self.rounds is None else self.rounds


class Refused:
    """`match` is searched for in the message. `out` gives each output, where those that `call` chooses will not do."""

    def __init__(self, *arguments, match, status=INVALID, chip=A950, dtype="FLOAT", out=None):
        self.arguments, self.match, self.status, self.chip, self.dtype = arguments, match, status, chip, dtype
        self.out = out


def accepted(everywhere, from_a2="", on_950="", on_310p="", on_910="", not_on_950="", on_310b="", not_on_310b=""):
    """The swept dtypes with which the first case is accepted, by chip. Any other must be refused."""
    extra = {B310: on_310b.split(), P310: on_310p.split(), A910: on_910.split()}
    takes = {chip: by_chip(chip, everywhere.split(), from_a2.split(), on_950.split()) for chip in CHIPS}
    takes[B310] -= set(not_on_310b.split())
    takes[A950] -= set(not_on_950.split())
    return {chip: names | set(extra.get(chip, ())) for chip, names in takes.items()}


@dataclass(frozen=True)
class Table:
    name: str
    reference: Callable | None
    dtypes: dict
    cases: list
    exact: bool = False
    gives: Callable | None = None
    idle: dict | None = None


def table(name, reference, dtypes, cases, refusals=(), *, exact=False, gives=None, idle=None):
    """`reference` takes a case's arguments, with PyTorch tensors, and gives the result or a tuple of them.

    The results are those of all written parameters, in-place ones too, in C order; for a list, a list. `reference` is
    None where values are tested elsewhere, as random ones are: the cases then only run. Defaults may be left out.

    Floats reach it as DOUBLE, complex numbers as COMPLEX128, and unsigned types beyond a byte as INT64. It gives None
    for a result that is not to be compared. `exact` is for operators that only move or choose values; integers are
    always exact. `gives` maps the swept dtype to the first result's. The usual rule is the swept dtype if the
    reference's result is of its kind, and else BOOL, INT64, or FLOAT (for complex numbers, their parts' type).
    `idle` is like `dtypes`, for those with which phase 1 passes although a card computes nothing.
    """
    assert name not in TABLES, f"{name} has two tables"
    cases = [case if isinstance(case, Case) else Case(*case) for case in cases]
    TABLES[name] = Table(name, reference, dtypes, cases, exact, gives, idle)
    refuses(name, refusals)
    return TABLES[name]


def refuses(name, refusals):
    """Also for an operator whose values are tested without a table."""
    if refusals:
        REFUSALS.setdefault(name, []).extend(refusals)


def in_place_table(base, name=None, *, dtypes=None, cases=None, refusals=()):
    """For `Inplace<base>`. By default, the base's cases that do not name a result's dtype."""
    kept = [case for case in base.cases if not (case.out or case.gives)] if cases is None else cases
    made = table(name or f"Inplace{base.name}", base.reference, dtypes or base.dtypes, kept, refusals)
    TABLES[made.name] = replace(made, exact=base.exact)
    return TABLES[made.name]
