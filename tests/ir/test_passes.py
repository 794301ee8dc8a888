"""Which passes a graph becomes. Nothing is compiled here."""

from itertools import permutations

import pytest
from ir.benches import kinds, meta, program_of

from aclnn.core.dtypes import DType
from aclnn.ir import graph, structure, views
from aclnn.ir.array import Array, full
from aclnn.ir.expressions import counters_of, elements, has_lookup
from aclnn.ir.graph import Op
from aclnn.ir.kernels import Axis, in_memory_order, leading_counter, merge_axes, path_of

X, Y, ROW, PICKS = meta(0, 4, 6), meta(1, 4, 6), meta(2, 1, 6), meta(3, 4, 6, dtype="INT64")
JOINED = structure.concatenate([X, -Y], 0)
SORTED = structure.argsort(X)


def program_for(*values, **options):
    targets = (meta(8 + n, *value.shape, dtype=value.dtype.name) for n, value in enumerate(values))
    return program_of(*zip(targets, values, strict=True), **options)


ONE_STORE = {
    "views and arithmetic": ((X + ROW).flipped(0).moved(0, 1).to(DType.FLOAT16), "Map"),
    "what follows a reduction": (-(X * Y).sum(1), "Reduce"),
    "a reduction of a reduction": (X.sum(1).max(0), "Reduce Row"),
    "two reductions of a row": (X.sum(1) + Y.max(1), "Row"),
    "a row and its sum": (X - X.sum(1), "Row"),
    "the sums of other rows": (X - X.sum(1).flipped(0), "Reduce Map"),
    "two directions": (X - X.sum(1) - X.sum(0), "Reduce Row"),
    "a broadcast reduction": (meta(4, 5, 4, 6) + X.sum(1), "Reduce Map"),
    "what follows a scan": ((X * Y).scan(Op.ADD, 1) + Y, "Scan"),
    "a turned scan": (X.scan(Op.ADD, 1).moved(0, 1), "Scan"),
    "a scan from its second element": (X.scan(Op.ADD, 1).sliced(1, 1, None), "Scan Map"),
    "the diagonal of a scan": (Array(views.view(X.scan(Op.ADD, 0).node, (4,), [views.along(0)] * 2)), "Scan Map"),
    "a fold after a scan that is left": (X.scan(Op.ADD, 1).flipped(1) + Y.scan(Op.ADD, 0), "Scan Scan"),
    "a gather": (structure.gather(X, 0, PICKS) + Y, "Map"),
    "a gather in a term": (structure.gather(X, 0, PICKS).sum(1), "Map Reduce"),
    "a gather after a term": (X.sum(1) + structure.gather(Y, 1, PICKS.sliced(1, 0, 1)), "Reduce"),
    "a scatter": (structure.scatter(X, 0, PICKS, Y), "Map Scatter"),
    "pieces": (JOINED, "Map Map"),
    "turned pieces": (JOINED.split(0, (2, 4)).moved(0, 2).unsqueezed(0), "Map Map Map"),
    "pieces in another order": (JOINED.moved(0, 1).unsqueezed(0), "Map Map"),
    "split pieces": (JOINED.split(0, (2, 4)), "Map Map"),
    "reversed pieces": (JOINED.flipped(0), "Map Map Map"),
    "some of the pieces": (JOINED.sliced(0, 0, 7), "Map Map Map"),
    "pieces used twice": (JOINED * JOINED.flipped(0), "Map Map Map"),
    "a library's result": (SORTED, "LibraryCall"),
    "a library's result, turned": (SORTED.moved(0, 1), "LibraryCall Map"),
    "a compaction": (structure.compacted(X, Y > 0), "Map Compact"),
    "nothing": (X.sliced(0, 0, 0) + 1, ""),
}


@pytest.mark.parametrize("name", ONE_STORE)
def test_one_store(name):
    value, expected = ONE_STORE[name]
    assert kinds(program_for(value)) == expected


def test_a_tensor_is_not_copied_onto_itself():
    assert kinds(program_of((X, X))) == kinds(program_of((ROW, meta(2, 1, 6, strides=(9, 1))))) == ""
    assert kinds(program_of((X, structure.scatter(X, 0, PICKS, Y)))) == "Scatter"
    assert kinds(program_of((X, Y))) == "Map"
    for one, other in permutations([X.sliced(0, 0, 2), X.sliced(0, 0, 4, 2)]):
        assert kinds(program_of((one, other))) == "Map Map"
    assert kinds(program_of((X.sliced(0, 0, 2), X.sliced(0, 2, 4)))) == "Map Map"


def test_memory_has_one_counter_for_each_way_that_it_is_read():
    (kernel,) = program_for(X * X.reshape([24]).reshape([4, 6]) + X.flipped(1)).passes
    assert [(access.slot, access.writes) for access in kernel.accesses] == [(8, True), (0, False), (0, False)]
    assert kernel.nest == (Axis(4, (6, 6, 6)), Axis(6, (1, 1, -1)))
    assert counters_of(*kernel.values) == [1, 2] and not has_lookup(*kernel.values)


def test_nodes_are_compared_by_identity():
    """To compare or hash their trees could take exponential time."""
    assert all(kind.__eq__ is object.__eq__ for kind in graph.Node.__subclasses__())


def test_one_tuned_pass_gives_all_its_results():
    call = graph.TunedCall((X.node,), "settings", [])
    call.results.extend(graph.Tuned(X.dtype, X.shape, call) for _ in range(2))
    first, second = map(Array, call.results)
    tuned, rest = program_for(second, -first).passes
    assert [(access.slot, access.writes) for access in tuned.accesses] == [(0, False), (16, True), (8, True)]
    assert [access.slot for access in rest.accesses] == [9, 16]


def test_numbers_are_not_part_of_an_expression():
    small, large = (program_for(meta(0, size) * size).passes[0] for size in (4, 1000))
    assert small.stores == large.stores and small.scalars != large.scalars
    assert program_for(full((2,), -1, DType.INT64)).passes[0].scalars == (-1,)


def test_loops_follow_the_target_of_a_map_and_the_source_of_a_reduction():
    (kernel,) = program_of((meta(8, 4, 6, strides=(1, 4)), X)).passes
    assert kernel.nest == (Axis(6, (4, 1)), Axis(4, (1, 6)))
    (kernel,) = program_for(meta(0, 2, 3, 4, 5, strides=(1, 2, 6, 24)).sum([0, 1])).passes
    assert (kernel.nest, kernel.inner) == ((Axis(5, (1, 24)), Axis(4, (5, 6))), (Axis(6, (0, 1)),))
    assert kernel.loops == kernel.nest + kernel.inner


def test_the_algebra_of_loops():
    nest = (Axis(2, (12, 0)), Axis(1, (5, 5)), Axis(3, (4, 4)), Axis(4, (1, 1)))
    assert merge_axes(nest) == (Axis(2, (12, 0)), Axis(12, (1, 1)))
    assert path_of(nest, 0) == (Axis(24, (1,)),)
    assert in_memory_order((Axis(4, (1,)), Axis(2, (0,)), Axis(3, (-8,))), 0) == (
        Axis(2, (0,)),
        Axis(3, (-8,)),
        Axis(4, (1,)),
    )
    (kernel,) = program_for(ROW + X).passes
    assert kernel.accesses[leading_counter(kernel.nest, kernel.values[0])].slot == 0


def test_what_the_data_picks_is_marked():
    (kernel,) = program_for(structure.gather(X, 0, PICKS)).passes
    assert {access.slot: access.is_picked for access in kernel.accesses} == {8: False, 0: True, 3: False}
    assert kernel.scalars == (3, 6) and has_lookup(*kernel.values)
    table = next(access.view for access in kernel.accesses if access.is_picked)
    assert table.byte_reach == (0, 4 * 24) and len(elements(*kernel.values)) == 2


@pytest.mark.parametrize(("bounds", "expected"), [((-5, 9), (-5, 9)), ((-(2**40), 2**40), (-(2**31), 2**31 - 1))])
def test_a_guards_bounds_fit_its_indices(bounds, expected):
    (guard,) = program_of(checks=[graph.IndexCheck(meta(0, 3, dtype="INT32").node, *bounds)]).guards
    assert guard.scalars == expected


@pytest.mark.parametrize(
    ("shape", "axis", "is_one_kernel"),
    [
        *[((2**13 - 1, 2), 1, True), ((2**13, 2), 1, False), ((127, 128), 0, True), ((128, 128), 0, False)],
        *[((2**13, 11), 1, False), ((2**13, 12), 1, True)],
        *[((7, 2**17), 1, True), ((7, 2**17 + 1), 1, False), ((8, 2**20), 1, True), ((8, 2**20 + 1), 1, False)],
        ((2**17,), 0, True),
    ],
)
def test_where_rows_are_fused(shape, axis, is_one_kernel):
    x = meta(0, *shape)
    assert kinds(program_for(x - x.sum(axis))) == ("Row" if is_one_kernel else "Reduce Map")


@pytest.mark.parametrize(("run", "expected"), [(12, "Row"), (11, "Reduce Map")])
def test_a_row_with_gaps_is_judged_by_its_runs(run, expected):
    x = meta(0, 64, 40, 16).sliced(2, 0, run)
    assert kinds(program_for(x - x.sum([1, 2]))) == expected


SHARED, TOTAL = X * Y, X.sum(1)
SEVERAL_STORES = {
    "an input": ([X + 1, X * 2], [2]),
    "work": ([-(filled := full((4, 6), 1, DType.FLOAT) + 1), filled], [2]),
    "something with each one before": ([-X, SHARED, -Y], [3]),
    "indices": ([structure.gather(X, 0, PICKS), -PICKS], [2]),
    "nothing": ([-X, -Y], [1, 1]),
    "a broadcast tensor": ([X + ROW, Y + ROW], [1, 1]),
    "broadcast work": ([X * (scale := -ROW), Y * scale], [1, 1]),
    "an input in another shape": ([-X, X.moved(0, 1)], [1, 1]),
    "an input, but one ends a scan": ([-X, X.scan(Op.ADD, 0), X], [1, 0, 1]),
    "an input, but one is in pieces": ([-X, structure.concatenate([X.sliced(0, 0, 1), Y.sliced(0, 1, 4)], 0)], [1] * 3),
    "a result that is in memory": ([X.moved(0, 1) + TOTAL.moved(0, 1), -TOTAL, TOTAL + 1], [0, 1, 2]),
    "too much": ([X + n for n in range(9)], [8, 1]),
}


@pytest.mark.parametrize("name", SEVERAL_STORES)
def test_stores_that_share(name):
    values, expected = SEVERAL_STORES[name]
    assert [len(getattr(each, "stores", ())) for each in program_for(*values, tensors=20).passes] == expected


def test_a_row_kernel_takes_the_stores_that_belong_to_it():
    rows, other = program_for(X - TOTAL, -TOTAL, X * TOTAL, Y - Y.sum(1)).passes
    assert (len(rows.stores), len(rows.row_stores), len(rows.folds), len(other.stores)) == (2, 1, 1, 1)
    assert kinds(program_for(X - TOTAL, X.moved(0, 1))) == "Row Map"


def test_only_what_would_be_read_too_late_waits_in_a_temporary():
    assert program_of((X, X + Y), (Y, X - Y)).arena_bytes == 0
    assert program_of((X, X - TOTAL)).arena_bytes == 0
    assert program_of((X, X.flipped(0)), (ROW, -ROW)).arena_bytes == 4 * 24


@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_long_list_gives_small_passes_of_one_form(is_reversed):
    scale, pairs = meta(2000, 1, 1), []
    for slot in range(0, 2000, 2):
        weight, moment = meta(slot, 4, 6), meta(slot + 1, 4, 6)
        step = (moment.flipped(0) if is_reversed else moment) * scale
        pairs += (moment, step), (weight, weight - step)
    passes = program_of(*pairs, tensors=2001).passes
    assert len(passes) == 1000 * (1 + is_reversed) and len({each.stores for each in passes}) == 1 + is_reversed
