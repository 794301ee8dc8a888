import re
import textwrap

import pytest
from harness import output_of


@pytest.mark.parametrize("scenario", ["overlap_is_noticed", "a_queue_keeps_the_order", "long_sums"])
def test_results(kit, scenario):
    assert kit.output(kit.program("bursts.c"), scenario) == "passed\n"


@pytest.mark.parametrize(
    ("scenario", "finding"),
    [
        ("the_end_is_kept", "out-of-bounds"),
        ("a_missing_synchronise", "missing-sync"),
        ("a_race", "stream-race"),
        ("a_shared_workspace", "stream-race"),
    ],
)
def test_findings(kit, scenario, finding):
    done = kit.run(kit.program("bursts.c"), scenario)
    assert done.stdout == "passed\n", done.stderr
    assert re.findall(r"^aclnn: sanitizer: ([a-z-]+) in ", done.stderr, re.MULTILINE) == [finding], done.stderr


def test_a_fork_while_queued_launches_are_compiled(kit, tmp_path):
    scenario = "forks_while_helpers_compile"
    assert kit.output(kit.program("bursts.c"), scenario, ACLNN_CACHE_DIR=str(tmp_path)) == "passed\n"


def _as_in_a_device_process(kit, code):
    start = f"""
        from aclnn.core.chips import DEFAULT_CHIP
        from aclnn.core.spec import dense_spec
        from aclnn.ops.registry import find_operator
        from aclnn.plans.launch import Launch
        from aclnn.plans.planning import plan_call
        from aclnn.toolkit.server import bursts, channel, recipes

        channel.end.load({str(kit.root / "lib64/libacl_client.so")!r})
        INT32 = aclnn.DType.INT32

        def plan_of(name, *arguments):
            return plan_call(find_operator(name), DEFAULT_CHIP, arguments)
    """
    return output_of(textwrap.dedent(start) + textwrap.dedent(code))


def test_plans_whose_numbers_collide_are_all_known_until_forgotten(kit):
    code = """
        import itertools, struct, types
        plan, x = plan_of("Neg", *[dense_spec(INT32, (1,))] * 2), np.zeros(2, "i4").ctypes.data
        ranges, stream = recipes.Ranges(), types.SimpleNamespace(submit=lambda *arguments: None)
        ranges.bounds.extend([1, 2**63])
        numbers = [5 + turn * recipes.RECIPES for turn in range(3)]

        def is_known(number):
            post = struct.pack("II6Q", 56, 99, number, 1, 4096, 0, x, x + 4)
            return bursts.submit_burst(post, 0, stream, ranges, {}) == len(post)

        for order in itertools.permutations(numbers):
            for number in numbers:
                recipes.learn(number, plan)
            for place, number in enumerate(order):
                assert set(filter(is_known, numbers)) == set(order[place:])
                recipes.forget(number)
        print(any(recipes.table))
    """
    assert _as_in_a_device_process(kit, code) == "False"


def test_a_graphs_launches_are_one_call_but_for_those_that_need_python(kit):
    """The first is a sum of several tasks, the second has an offset, and the third overlaps its input."""
    code = """
        values, cells = np.arange(1 << 20, dtype="i4") % 7, np.zeros(1001, "i4")
        one, row, first = dense_spec(INT32, (1,)), dense_spec(INT32, (1000,)), cells.ctypes.data
        launches = [
            Launch(plan_of("ReduceSum", dense_spec(INT32, values.shape), (0,), True, INT32, one),
                   [values.ctypes.data, first]),
            Launch(plan_of("Neg", one, one._replace(offset=1, storage_shape=(2,))), [first, first + 4]),
            Launch(plan_of("Neg", row, row), [first, first + 4]),
            Launch(plan_of("Neg", one, one), [first + 8, first + 4000]),
        ]
        calls, expected = bursts.bound_together(launches), cells.copy()
        for _ in range(2):
            values += 1
            for call in calls:
                call()
            expected[:2] = values.sum(), -values.sum()
            expected[1:] = -expected[:-1]
            expected[1000] = -expected[2]
            assert np.array_equal(cells, expected)
        print(len(calls))
    """
    assert _as_in_a_device_process(kit, code) == "3"
