"""Signatures, the kinds of parameter, and finding an operator by name."""

import ctypes

import numpy as np
import pytest

import aclnn
from aclnn.core.chips import ByChip, Family
from aclnn.ops.kinds import ParamKind
from aclnn.ops.registry import all_operators, find_operator
from aclnn.ops.signature import REQUIRED, map_tensors, parse_param, parse_signature

FLOAT, INT8 = ByChip("FLOAT"), ByChip("INT8")


@pytest.mark.parametrize(
    ("text", "c", "default", "flags"),
    [
        ("Tensor x", "const aclTensor* x", REQUIRED, "input"),
        ("mut Tensor x", "aclTensor* x", REQUIRED, "input"),
        ("Tensor? x", "const aclTensor* x", None, "input optional"),
        ("out Tensor? x", "aclTensor* x", REQUIRED, "output optional"),
        ("out const dense Tensor x", "const aclTensor* x", REQUIRED, "output written_densely"),
        ("inout image Tensor x", "aclTensor* x", REQUIRED, "input output in_place image"),
        ("IntArray x = [1, 2]", "const aclIntArray* x", [1, 2], "input"),
        ("int64_t x = -1", "int64_t x", -1, "input"),
        ("DataType x", "aclDataType x", REQUIRED, "input"),
        ('char* x = "BSH"', "const char* x", "BSH", "input"),
    ],
)
def test_a_parameter(text, c, default, flags):
    param = parse_param(text, {})
    assert (param.c_declaration, param.default, param.unchecked_on) == (c, default, frozenset())
    known = "input", "output", "in_place", "optional", "written_densely", "image"
    assert [flag for flag in known if getattr(param, f"is_{flag}")] == flags.split()


def test_where_a_null_goes_unchecked():
    assert parse_param("unchecked Tensor x", {}).unchecked_on == set(Family)
    assert set(Family) - parse_param("unchecked_before_950 Tensor x", {}).unchecked_on == {Family.ASCEND950}


def test_dtypes_go_to_all_tensors_or_to_those_named():
    signature = "F(Tensor a, IntArray b = [1, 2], Scalar c, out Tensor d)"
    assert [param.dtypes for param in parse_signature(signature, FLOAT)[1]] == [FLOAT, None, None, FLOAT]
    assert [param.dtypes for param in parse_signature(signature, {"a c": FLOAT, "d": INT8})[1]] == [
        FLOAT,
        None,
        FLOAT,
        INT8,
    ]


@pytest.mark.parametrize(
    ("signature", "match"),
    [("F(Tensor a)", "F has no parameter b"), ("F(Tensr b)", "'Tensr b'"), ("F(Tensor)", "'Tensor'")],
)
def test_a_mistake_in_a_signature_is_named(signature, match):
    with pytest.raises(ValueError, match=match):
        parse_signature(signature, {"b": FLOAT})


def test_tensors_are_found_in_lists_and_nulls_are_passed_over():
    cat = find_operator("Cat")
    assert map_tensors(cat.params, [(1, None, 2), 7, 3], lambda param, x: -x) == [(-1, None, -2), 7, -3]
    assert map_tensors(cat.params, [None, 7, None], lambda param, x: -x) == [None, 7, None]
    assert [found[1:] for found in cat.tensors_in([(1, None, 2), 7, None])] == [("tensors[0]", 1), ("tensors[2]", 2)]
    for too_few in (lambda: map_tensors(cat.params, [None], print), lambda: list(cat.tensors_in([None]))):
        with pytest.raises(ValueError, match="shorter"):
            too_few()


@pytest.mark.parametrize("name", ["int8", "int", "int32", "int64", "uint8", "uint32", "uint64"])
def test_an_integer_has_the_range_of_its_c_type(name):
    kind, c_type = ParamKind[name.upper()], getattr(ctypes, f"c_{name}")
    first, last = kind.integers[0], kind.integers[-1]
    assert (c_type(first).value, c_type(last).value, c_type(last + 1).value) == (first, last, first)
    assert kind.bits == 8 * ctypes.sizeof(c_type)


def test_the_longest_sequences():
    longest = {kind.spelling: kind.most_items for kind in ParamKind if kind.is_sequence}
    lists, arrays = ("TensorList", "ScalarList"), ("IntArray", "FloatArray", "BoolArray")
    assert longest == dict.fromkeys(lists, 16_384) | dict.fromkeys(arrays, 1_048_576)


@pytest.mark.parametrize(
    ("given", "named", "problem"),
    [
        ([1, 2, 3], {}, "it got 3"),
        ([], {"dim": 1}, "it got no self"),
        ([1], {"self": 1}, "it got self twice"),
        ([1], {"axis": 1}, r"it has no axis; did you mean dim\?"),
        ([1], {"zeta": 1}, "it has no zeta"),
    ],
)
def test_wrong_arguments_are_named(given, named, problem):
    softmax = find_operator("Softmax")
    with pytest.raises(TypeError, match=rf"aclnnSoftmax takes 2 arguments here \(self, dim\), but {problem}$"):
        softmax.complete(softmax.inputs, given, named)


def test_arguments_come_by_place_by_name_or_by_default():
    softmax = find_operator("Softmax")
    calls = [([5, 6], {}), ([5], {"dim": 6}), ([], {"self": 5})]
    assert [softmax.complete(softmax.inputs, *call) for call in calls] == [[5, 6], [5, 6], [5, -1]]


def test_a_name_may_be_spelt_as_in_c_or_python():
    for spelling in ("one_hot", "aclnnOneHot", "aclnnOneHotGetWorkspaceSize"):
        assert find_operator(spelling) is all_operators()["OneHot"]
    for name, hint in [("Csat", "did you mean .*Cast"), ("Zzzzzzzzzz", "lists them all")]:
        with pytest.raises(aclnn.Unsupported, match=hint):
            find_operator(name)
    with pytest.raises(TypeError, match="not int"):
        find_operator(7)


def test_an_allocated_result_of_the_same_rank_keeps_the_format():
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    result = aclnn.call("Permute", aclnn.Tensor.from_buffer(values, "FLOAT", values.shape, format="NCL"), [2, 0, 1])
    assert np.array_equal(np.asarray(result), values.transpose(2, 0, 1))
