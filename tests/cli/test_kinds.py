"""Every kind of parameter, on operators that are declared here."""

import json

import numpy as np
import pytest

from aclnn.ops.declaration import Operator, like_first
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import parse_signature

TENSOR = {"dtype": "INT8", "shape": [2]}
TWO_OF = {
    Item.TENSOR: {"int8[2]": TENSOR, "int8:2": TENSOR},
    Item.SCALAR: {
        "2:int32": {"dtype": "INT32", "value": 2},
        "[1,-inf]:complex64": {"dtype": "COMPLEX64", "value": [1, "-inf"]},
    },
    Item.DTYPE: {"half": "FLOAT16", "bf16": "BF16"},
    Item.TEXT: {"BSND": "BSND", "1,2": "1,2"},
    Item.TRUTH: {"True": True, "0": False},
    Item.REAL: {".5": 0.5, "-inf": "-inf"},
}


@pytest.fixture
def declare(monkeypatch):
    def declare(signature, results=like_first):
        def compose(call, x, *others):
            for out in others[-1] if params[-1].kind.is_sequence else others[-1:]:
                all_operators()["Cast"].compose(call, x, out.dtype, out)

        name, params = parse_signature(signature, {})
        monkeypatch.setitem(all_operators(), name, Operator(name, "", "", "new.h", "math", params, results, compose))

    return declare


def arguments(result):
    assert result.code == 0, result.err
    return json.loads(result.out)["args"]


@pytest.mark.parametrize("kind", ParamKind, ids=lambda kind: kind.name)
def test_a_kind_is_read_spelled_and_traced(cli, declare, kind):
    declare(f"New(Tensor x, {kind.spelling} given, out Tensor y)")
    samples = TWO_OF.get(kind.item) or {str(end): end for end in (kind.integers[0], kind.integers[-1])}
    if kind.is_sequence:
        samples = {("+" if kind.item is Item.TENSOR else ",").join(samples): [*samples.values()], "[]": []}
    for word, expected in samples.items():
        read = arguments(cli("explain --json New float[2]", word))
        assert read["given"] == expected
        spelled = cli("explain", json.dumps({"op": "New", "args": read})).out.splitlines()[0]
        assert arguments(cli(f"explain --json {spelled}")) == read


@pytest.mark.parametrize(
    ("kind", "word", "message"),
    [
        ("uint8_t", "256", "unsigned integer of 8 bits"),
        ("uint64_t", "-1", "unsigned integer of 64 bits"),
        ("float", "1e39", "FLOAT cannot hold 1e39"),
        ("double", "1e309", "DOUBLE cannot hold 1e309"),
        ("FloatArray", "1,,2", "one comma"),
        ("FloatArray", "1,true", "expected a number"),
        ("BoolArray", "1,2", "true or false"),
        ("ScalarList", "1,300:int8", "INT8 cannot hold 300"),
    ],
)
def test_a_value_that_does_not_fit_its_kind(cli, declare, kind, word, message):
    declare(f"New(Tensor x, {kind} given, out Tensor y)")
    assert cli("explain New float[2]", word).is_one_line_error("given: ", message)


@pytest.mark.parametrize(
    ("words", "expected"),
    [("7", [-1, 7, [0.5, 2]]), ("3 7", [3, 7, [0.5, 2]]), ("3 7 1", [3, 7, [1]]), ("7 scales=4", [-1, 7, [4]])],
)
def test_defaults_may_be_left_out_and_the_rest_keep_their_order(cli, declare, words, expected):
    declare("New(Tensor x, int64_t dim = -1, int64_t k, FloatArray scales = [0.5, 2], out Tensor y)")
    assert list(arguments(cli(f"explain --json New float[2] {words}")).values())[1:4] == expected
    assert "New x [dim=-1] k [scales=[0.5,2]] [y]" in cli("ops New").out


def test_a_list_of_outputs(cli, declare):
    def results(x, dtype):
        return [[(x.dtype, x.shape), (dtype, x.shape)]]

    declare('New(Tensor x, DataType dtype = "int32", out TensorList ys)', results)
    assert cli("run New [1.5]").out == "ys[0]: float32[1]\n[1.5]\nys[1]: int32[1]\n[1]\n"
    assert cli("run New [1.5] -o a.npy").is_one_line_error("ys[0], ys[1]")
    assert cli("run New [1.5] ys=int8[1]+half[1]+double[1] -o a.npy -o b.npy -o c.npy").code == 0
    assert [(x := np.load(f"{name}.npy"), x.dtype.name)[::-1] for name in "abc"] == [
        ("int8", 1),
        ("float16", 1.5),
        ("float64", 1.5),
    ]
