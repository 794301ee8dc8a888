"""What the tables cannot show of the Foreach operators and the optimisers: aliasing, long lists, and templates."""

import numpy as np
import pytest
import torch
from oracle import A2, A950

import aclnn
from aclnn.plans import plan as plans


def arrays(count, seed=0):
    random = np.random.default_rng(seed)
    return [random.uniform(1, 2, (3, 2 + place % 5)).astype("f4") for place in range(count)]


@pytest.fixture
def planned(monkeypatch):
    calls, compose = [], plans.compose
    monkeypatch.setattr(plans, "compose", lambda *call: calls.append(1) or compose(*call))
    return calls


def test_the_outputs_may_be_the_inputs_in_any_order():
    for order in (1, -1):
        xs = [np.full((4, 9), value, "f4").T for value in range(12)]
        aclnn.plan("ForeachAddListV2", xs, xs, 2.0, xs[::order]).run()
        assert [set(x.flat) for x in xs[::order]] == [{3 * value} for value in range(12)]


@pytest.mark.parametrize("step", [1, 2])
def test_a_larger_output_is_written_at_its_front(step):
    out = np.full(8 * step, 5, "f4")[::step]
    aclnn.plan("ForeachNeg", [np.ones((2, 3), "f4")], [out]).run()
    assert out.tolist() == [-1] * 6 + [5] * 2


def test_a_thousand_tensors_in_place():
    xs, before = arrays(1000), arrays(1000)
    with aclnn.soc(A2), pytest.warns(aclnn.AclnnWarning, match="only the first 256 of these 1000"):
        aclnn.plan("ForeachMulScalarList", xs, range(1000), xs).run()
    assert all(np.array_equal(x, old * np.float32(n)) for n, (x, old) in enumerate(zip(xs, before, strict=True)))


def test_a_norm_that_the_chip_lacks_says_what_it_gives():
    with aclnn.soc(A2), pytest.warns(aclnn.AclnnWarning, match="no norm of order inf, and gives that of order 2"):
        assert aclnn.call("ForeachNorm", [np.array([3, -4], "f4")], np.inf) == [5]


def test_spare_outputs_are_left_as_they_are():
    outs = [np.zeros(2, "f4"), np.zeros(2, "f4")]
    with aclnn.soc(A2), pytest.warns(aclnn.AclnnWarning, match="results for only 1"):
        aclnn.plan("ForeachSubScalarV2", [np.full(2, 5, "f4")], 2.0, outs).run()
    assert [x.tolist() for x in outs] == [[3, 3], [0, 0]]


def test_new_scalars_hit_a_template(planned):
    xs = arrays(24)
    for step in range(1, 60):
        scalars = [step / (place + 7) for place in range(len(xs))]
        results = aclnn.call("ForeachDivScalarList", xs, scalars)
        assert all(np.array_equal(y, x / np.float32(s)) for x, s, y in zip(xs, scalars, results, strict=True))
        aclnn.plan("ForeachAddcdivScalarV2", xs, xs, xs, -step / 7, results).run()
        assert np.array_equal(results[-1], xs[-1] + np.float32(-step / 7))
    assert len(planned) < 25


@pytest.mark.parametrize("name", ["AdamW", "SGD"])
def test_an_optimiser_follows_pytorch_through_a_schedule(planned, name):
    ours = arrays(3)
    theirs = [torch.tensor(x, dtype=torch.float64) for x in ours]
    optimiser = getattr(torch.optim, name)(theirs, weight_decay=0.01, **({"momentum": 0.9} if name == "SGD" else {}))
    means, squares = ([np.zeros_like(x) for x in ours] for _ in range(2))
    for step in range(80):
        optimiser.param_groups[0]["lr"] = lr = 0.01 / (1 + step / 7)
        grads = [x - 1.5 for x in arrays(3, step + 1)]
        for x, grad in zip(theirs, grads, strict=True):
            x.grad = torch.tensor(grad, dtype=torch.float64)
        optimiser.step()
        if name == "SGD":
            aclnn.call("FusedSgd", ours, grads, means, None, 0.01, 0.9, lr, isFirstStep=not step)
        else:
            for w, m, v, grad in zip(ours, means, squares, grads, strict=True):
                aclnn.call("ApplyAdamWV2", w, m, v, None, grad, np.array(step), lr)
    assert all(np.allclose(x, y, rtol=1e-5, atol=0) for x, y in zip(ours, theirs, strict=True))
    assert len(planned) < 30


@pytest.mark.parametrize(
    ("name", "count", "formula"),
    [
        ("AddList", 2, lambda x, y: x + 3 * y),
        ("SubList", 2, lambda x, y: x - 3 * y),
        ("AddcmulScalar", 3, lambda x, y, z: x + 3 * (y * z)),
        ("AddcdivScalar", 3, lambda x, y, z: x + 3 * (y / z)),
    ],
)
def test_an_a2_rounds_each_step_in_float16_and_the_950_only_the_last(name, count, formula):
    halves = np.random.default_rng(0).uniform(1, 2, (count, 99)).astype("f2")
    for chip, dtype in (A2, "f2"), (A950, "f4"):
        with aclnn.soc(chip):
            (result,) = aclnn.call(f"Foreach{name}V2", *([x] for x in halves), 3.0)
        np.testing.assert_array_equal(result, formula(*halves.astype(dtype)).astype("f2"))
