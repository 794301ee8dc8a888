"""Calls that differ from a table's case only in their numbers."""

import math

from table_runs import substituted, with_meta_outputs

import aclnn
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.registry import find_operator

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 1e-9, 65520.0, 1e39, math.inf, math.nan]


def arguments_of(name, inputs):
    """As phase 1 takes them, with the usual outputs."""
    operator = find_operator(name)
    return tuple(
        specs_of(operator.params, bind(operator, operator.params, with_meta_outputs(name, inputs), may_copy=False))
    )


def varied(case, dtype, size=lambda size: size, number=lambda number: number, layout=lambda shape: {}):
    """The case's inputs as meta tensors, with `size` applied to each size and `number` to each other number."""

    def tensor(t):
        shape = [size(each) for each in t.shape]
        return aclnn.Tensor.meta(t.dtype or dtype, shape, format=t.format, **layout(shape))

    def changed(x):
        return (
            [changed(item) for item in x] if type(x) in (list, tuple) else number(x) if type(x) in (int, float) else x
        )

    return changed(substituted(case.arguments, dtype, tensor))
