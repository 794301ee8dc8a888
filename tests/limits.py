"""Phase 1 on both sides of a rule. Inputs are written as in a table, and `out` is as for `Refused`."""

import warnings

from harness import INVALID, plan, refused
from oracle import A2
from table_runs import refused_arguments
from tables import Refused

import aclnn


def planned(name, *inputs, chip=A2, dtype="FLOAT", out=None):
    return plan(chip, name, *refused_arguments(name, Refused(*inputs, match="", dtype=dtype, out=out)))


def assert_limit(name, inputs, takes, refuses, match, *, status=INVALID, out=lambda n: None, **options):
    """`inputs(n)` is accepted for each `n` of `takes`. For those of `refuses`, `match` is found in the refusal."""
    __tracebackhide__ = True
    for n in takes:
        planned(name, *inputs(n), out=out(n), **options)
    for n in refuses:
        with refused(status, f"aclnn{name}: .*{match}"):
            planned(name, *inputs(n), out=out(n), **options)


def kernels(name, *inputs, **options):
    return " ".join(kernel for kernel, core in planned(name, *inputs, **options).kernels)


def warns(name, *inputs, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", aclnn.AclnnWarning)
        planned(name, *inputs, **options)
    return any(each.category is aclnn.AclnnWarning for each in caught)
