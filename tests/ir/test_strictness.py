"""The primitives refuse what an operator should have settled, and nothing that is built can be changed."""

import importlib
import pkgutil
from dataclasses import is_dataclass

import pytest
from ir.benches import meta, program_of

import aclnn.ir
import aclnn.ops
from aclnn.core.dtypes import DType
from aclnn.ir import graph, structure, views
from aclnn.ir.array import Array
from aclnn.ir.fuser import access_to
from aclnn.ir.graph import Affine, Op

X, PICKS = meta(0, 2, 3), meta(1, 2, 3, dtype="INT64")
UNLIKE = [meta(1, 2, 2), meta(1, 2, 4), meta(1, 2, 3, 2), meta(1, 2, 3, dtype="DOUBLE")]


def of(*shape, dtype="FLOAT", **options):
    return meta(1, *shape, dtype=dtype, **options)


MISTAKES = {
    "a map": (lambda y: graph.apply(Op.ADD, y.node, X.node), UNLIKE),
    "arithmetic": (lambda y: X + y, UNLIKE),
    "a choice": (lambda y: graph.apply(Op.SELECT, (X > 0).node, y.node, X.node), UNLIKE),
    "joining": (lambda y: structure.concatenate([X, y], 0), UNLIKE),
    "a reshape": (X.reshape, [(5,), (7,)]),
    "a broadcast": (X.broadcast_to, [(2, 2), (2, 4), (1, 3)]),
    "a negative size": (lambda shape: views.view(X.node, shape, [Affine()] * 2), [(-1,), (0, -2)]),
    "reinterpreting": (X.reinterpreted, [DType.INT16, DType.INT64]),
    "a narrow sum": (lambda x: x.sum(0), [of(2, dtype="FLOAT16")]),
    "a gather": (lambda picks: structure.gather(X, 1, picks), [of(3, 3), of(1, 2, 3)]),
    "a scatter": (lambda y: structure.scatter(X, 0, PICKS, y), [*UNLIKE, of(1, 2, 3)]),
    "a scatter of too few axes": (lambda y: structure.scatter(X, 0, of(3, dtype="INT64"), y), [of(3)]),
    "a product": (lambda y: structure.contract(X, y, [1]), [*UNLIKE, of(3), of(1, 2, 3), of(2, 1), of(3, 3)]),
    "a product of a broadcast": (lambda x: structure.contract(x, X, [1]), [of(2, 1)]),
    "a product of integers": (lambda x: structure.contract(x, x, [1]), [PICKS]),
    "a system": (lambda a: structure.solve_lower(a, X), [of(1, 1), of(3, 3), of(2, 3), of(2, 2, dtype="DOUBLE")]),
    "systems": (lambda a: structure.solve_lower(a, of(2, 2, 3)), [of(3, 2, 2)]),
    "a packed target": (lambda out: program_of((out, of(2, dtype="INT4"))), [meta(2, 2, dtype="INT4", strides=(2,))]),
    "a packed view": (lambda at: access_to(None, of(8, dtype="INT4").sliced(0, at, None).node), [1, 3]),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_caught_where_it_is_made(name):
    build, wrong = MISTAKES[name]
    for each in wrong:
        with pytest.raises(AssertionError):
            build(each)


def test_a_view_may_reach_the_ends_of_its_source():
    for index in (views.along(0, 1, 1), views.along(0, -1, 2), Affine(0), Affine(3)):
        assert Array(views.view(of(4).node, (3,), [index])).shape == (3,)


def dataclasses_of(package):
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        classes = (each for each in vars(importlib.import_module(found.name)).values() if isinstance(each, type))
        yield from (each for each in classes if each.__module__ == found.name and is_dataclass(each))


def test_what_plans_share_is_frozen():
    kinds = [*dataclasses_of(aclnn.ir), *dataclasses_of(aclnn.ops)]
    assert [kind for kind in kinds if not kind.__dataclass_params__.frozen] == []


def test_what_holds_a_graph_is_compared_by_identity():
    holders = [
        kind for kind in dataclasses_of(aclnn.ir) if kind.__module__.startswith(("aclnn.ir.graph", "aclnn.ir.comp"))
    ]
    assert len(holders) > 20 and [kind for kind in holders if kind.__eq__ is not object.__eq__] == []
