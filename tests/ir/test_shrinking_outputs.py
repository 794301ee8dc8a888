"""Outputs whose length depends on the data, from `Composer.write_kept` to the caller."""

import numpy as np
import pytest
import torch

import aclnn
from aclnn.core.dtypes import DType
from aclnn.ir import structure
from aclnn.ir.formulas import iota
from aclnn.observers.sanitizer.launches import Selection, _exact_uses
from aclnn.ops.declaration import DECLARED, operator
from aclnn.ops.registry import all_operators


def _tally(call, x, distinct, counts, ordered):
    values = structure.gather(call.view(x), 0, structure.argsort(call.view(x))).stored()
    place = iota(x.shape, 0)
    is_last = structure.padded(values.sliced(0, 1, None).differs(values.sliced(0, 0, -1)), 0, 0, 1, True)
    ends = structure.compacted(place + 1, is_last)
    call.write_kept(distinct, values, is_last)
    call.write_kept(counts, ends - structure.padded(ends.sliced(0, 0, -1), 0, 1, 0), ends > 0)
    call.write(ordered, values)


def _sift(call, x, mask, planes, rows):
    values, keep = call.view(x), call.view(mask)
    call.write_kept(planes, values, keep, axis=1)
    call.write_kept(rows, values.sliced(0, 0, 1).squeezed(0), ~keep)


@pytest.fixture(scope="module", autouse=True)
def _declared():
    known = all_operators()
    tally = operator(
        "Tally(Tensor self, out dense Tensor distinct, out dense Tensor counts, out Tensor ordered)",
        "math/tally",
        results=lambda x: [(x.dtype, x.shape), (DType.INT64, x.shape), (x.dtype, x.shape)],
    )
    sift = operator(
        "Sift(Tensor self, Tensor mask, out dense Tensor planes, out dense Tensor rows)",
        "math/sift",
        results=lambda x, mask: [(x.dtype, x.shape), (x.dtype, x.shape[1:])],
    )
    with pytest.MonkeyPatch.context() as patch:
        for declared in (tally(_tally), sift(_sift)):
            patch.setitem(known, declared.name, DECLARED.pop(declared.name))
        yield


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
def test_fresh_results_have_their_real_lengths(library):
    for size in range(20, 32):  # the later ones come from a template
        x = np.random.default_rng(size).integers(0, 15, size)
        results = aclnn.call("Tally", library(x))
        for result, expected in zip(results, [*np.unique(x, return_counts=True), np.sort(x)], strict=True):
            np.testing.assert_array_equal(result, expected)
            assert (result.untyped_storage().nbytes() if torch.is_tensor(result) else result.nbytes) == expected.nbytes


@pytest.mark.parametrize("mask", [[1, 0, 1, 1], [0] * 4, [1] * 4])
def test_any_axis_shrinks_and_each_output_by_its_own_count(mask):
    x, mask = np.arange(24.0).reshape(2, 4, 3), np.array(mask, bool)
    planes, rows = aclnn.call("Sift", x, mask)
    np.testing.assert_array_equal(planes, x[:, mask], strict=True)
    np.testing.assert_array_equal(rows, x[0, ~mask], strict=True)


@pytest.mark.parametrize("is_on_stream", [False, True])
def test_each_run_of_an_executor_reshapes_its_outputs(is_on_stream):
    x, mask, planes, rows = np.arange(24.0).reshape(2, 4, 3), np.zeros(4, bool), np.empty((2, 4, 3)), np.empty((4, 3))
    executor = aclnn.plan("Sift", x, mask, planes, rows)
    for kept in (1, 3):
        mask[:kept], planes[:] = True, -1
        executor.run(stream=aclnn.Stream() if is_on_stream else None)
        assert [(out.shape, out.strides) for out in executor.outputs] == [
            ((2, kept, 3), (3 * kept, 3, 1)),
            ((4 - kept, 3), (3, 1)),
        ]
        np.testing.assert_array_equal(planes.ravel(), [*x[:, mask].ravel(), *[-1] * 6 * (4 - kept)])


def test_the_sanitizer_follows_only_a_mask_of_single_elements():
    def selections(name, *arguments):
        return {use.selection for use in _exact_uses(aclnn.plan(name, *arguments)._plan) if use.slot == 0}

    x, mask = np.ones((2, 4, 3)), np.ones(4, bool)
    assert selections("MaskedSelect", x, mask[:3], np.empty(24)) == {Selection(1, None)}
    assert selections("Sift", x, mask, x.copy(), x[0].copy()) == {Selection(None, None)}
    assert selections("Nonzero", x, np.empty((24, 3), int)) == {None}


def test_an_output_may_lie_on_the_input():
    x = np.array([0, 7, 0, 7, 7, 0])
    aclnn.plan("Nonzero", x, x.reshape(6, 1)).run()
    assert list(x) == [1, 3, 4, 7, 7, 0]


@pytest.mark.parametrize(("name", "shape"), [("Nonzero", (3, 2)), ("NonzeroV2", (2, 3))])
def test_an_output_needs_room_for_the_result_alone(name, shape):
    x, out = np.eye(3, dtype="f4"), np.full(6, -1)
    with pytest.raises(aclnn.AclnnError, match=rf"aclnn{name}: out has 5 elements, too few for a result of shape"):
        aclnn.plan(name, x, out[:5]).run()
    assert (out == -1).all()
    executor = aclnn.plan(name, x, out)
    executor.run()
    assert executor.outputs[0].shape == shape and sorted(out) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("chip", "dtype", "shape", "core"),
    [
        *[("310P", "FLOAT", (2,), "AICPU"), ("A2", "FLOAT", (2,), "AICORE"), ("A2", "INT32", (2,), "AICPU")],
        *[("A2", "FLOAT", (), "AICPU"), ("950", "INT32", (), "AICORE"), ("950", "DOUBLE", (2,), "AICPU")],
    ],
)
def test_the_core_of_nonzero(chip, dtype, shape, core):
    with aclnn.soc(chip):
        executor = aclnn.plan("Nonzero", aclnn.Tensor.meta(dtype, shape), aclnn.Tensor.meta("INT64", (2, 1)))
    assert (executor.steps, executor.kernels) == (["Contiguous", "Nonzero"], [("NonZero", core)])
