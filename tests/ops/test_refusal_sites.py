"""Every place in `ops/` that can refuse a call does so for the tables, or for a sampled call."""

import ast
import re
import traceback
from itertools import takewhile
from pathlib import Path

import cases  # noqa: F401
from oracle import ALL_DTYPES, CHIPS
from table_runs import refused_arguments, swept_arguments
from tables import REFUSALS, TABLES

import aclnn.ops
from aclnn.core.chips import find_chip
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.registry import find_operator
from aclnn.plans.operands import compose
from tools.verdicts.calls import read_call
from tools.verdicts.samples import kept_samples

OPS = Path(aclnn.ops.__file__).parent
NO_CONTRACTS = {"declaration.py", "enumerations.py", "registry.py", "signature.py"}
CHECK = re.compile(r"_?require_\w+|axis_of|axes_of|broadcast_shape|common_dtype|defined")


def sites():
    """Each `raise`, and each call of a check, as its file and lines. Those in a `results` function only predict."""
    for path in sorted(OPS.rglob("*.py")):
        pending = [] if path.name in NO_CONTRACTS else [ast.parse(path.read_text())]
        while pending:
            node = pending.pop()
            if (getattr(node, "arg", None) or getattr(node, "name", None) or "").endswith("results"):
                continue
            is_check = isinstance(node, ast.Call) and CHECK.fullmatch(ast.unparse(node.func).rpartition(".")[2])
            if is_check or (isinstance(node, ast.Raise) and node.exc):
                yield str(path), range(node.lineno, node.end_lineno + 1)
            pending += ast.iter_child_nodes(node)


def specs_for(name, arguments):
    operator = find_operator(name)
    return operator, tuple(specs_of(operator.params, bind(operator, operator.params, arguments, may_copy=False)))


def calls_meant_to_be_refused():
    for name, refusals in REFUSALS.items():
        for refusal in refusals:
            operator, specs = specs_for(name, refused_arguments(name, refusal))
            yield operator, find_chip(refusal.chip), specs
    for name, lines in kept_samples().items():
        yield from (read_call(find_operator(name), line.partition(" => ")[0]) for line in lines if "=> ws" not in line)


def swept_calls(name, dtypes):
    for operator, specs in (specs_for(name, swept_arguments(TABLES[name], dtype)) for dtype in dtypes):
        yield from ((operator, find_chip(chip), specs) for chip in CHIPS)


def lines_that_refuse(calls):
    for call in calls:
        try:
            compose(*call)
        except aclnn.AclnnError as error:
            for cause in filter(None, (error, error.__context__)):
                frames = traceback.walk_tb(cause.__traceback__)
                yield from ((frame.f_code.co_filename, line) for frame, line in frames)


def test_every_refusal_fires():
    silent = list(sites())

    def try_out(calls):
        fired = set(lines_that_refuse(calls))
        silent[:] = [(path, lines) for path, lines in silent if not any((path, line) in fired for line in lines)]

    try_out(calls_meant_to_be_refused())
    try_out(call for name in TABLES for call in swept_calls(name, ["STRING"]))
    # The whole sweep is long, so it starts with the operators that live where sites are left, and ends with the sites.
    for name in TABLES:
        contract = find_operator(name).compose
        if getattr(contract, "func", contract).__code__.co_filename in dict(silent):
            try_out(swept_calls(name, ALL_DTYPES))
    for name in takewhile(lambda _: silent, TABLES):
        try_out(swept_calls(name, ALL_DTYPES))
    assert not silent, "no call makes these refuse:\n" + "\n".join(f"{path}:{lines[0]}" for path, lines in silent)
