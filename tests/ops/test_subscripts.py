"""What the tables cannot say of the indexing operators: masks that decide a shape, bad indices, and empty sources."""

import numpy as np
import pytest
from cases.subscripts import these
from oracle import A950
from table_runs import run_case
from tables import TABLES, Case, T

import aclnn

MASK = these([[1, 0, 1], [0, 0, 1]], "BOOL")


@pytest.mark.parametrize(
    "case",
    [
        Case(T(4, 2, 3, 5), [T(0), MASK], out=[T(4, 3, 5)]),
        Case(T(2, 3, 5), [MASK, these([4, 0, 2])], out=[T(3)]),
        Case(T(3, 5), [these([0, 1, 0], "BOOL"), these([4, 0])], out=[T(2)]),
    ],
)
def test_a_mask_stands_for_its_true_places(case):
    run_case(TABLES["Index"], case, A950, "FLOAT", odd=True)


def test_the_shape_beside_a_mask_is_not_guessed():
    with pytest.raises(TypeError, match="needs `out`"):
        aclnn.call("Index", np.zeros(3, "f4"), [np.array([True, False, True])])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Index", ([np.array([0]), np.array([3])],)),
        ("IndexPutImpl", ([np.array([0, -3])], np.ones(3, "f4"))),
        ("IndexAdd", (1, np.array([3]), np.ones((2, 1), "f4"))),
        ("InplaceIndexFill", (0, np.array([1, 2]), 1)),
        ("Take", (np.array([6]),)),
        ("InplacePut", (np.array([0, -7]), np.ones(2, "f4"))),
        ("EmbeddingDenseBackward", (np.array([0, 4]), 4)),
    ],
)
def test_a_bad_index_faults_and_nothing_is_written(name, arguments):
    x = np.zeros((2, 3), "f4")
    with pytest.raises(aclnn.AclnnError, match="outside the range"):
        aclnn.call(name, x, *arguments)
    assert not x.any()


def test_adding_nothing_copies_and_warns():
    with pytest.warns(aclnn.AclnnWarning, match="leaves out unwritten"):
        result = aclnn.call("IndexAdd", np.arange(3, dtype="f4"), 0, np.zeros(0, "i8"), np.zeros(0, "f4"))
    assert result.tolist() == [0, 1, 2]
