"""Each limit takes its largest value and refuses the next, from Python, C and the command line."""

import itertools
import json

import cases  # noqa: F401
import numpy as np
import pytest
from harness import INVALID, UNSUPPORTED, meta, output_of, refused
from table_runs import metas
from tables import TABLES

import aclnn
from aclnn.cli.main import execute
from aclnn.ops.kinds import ParamKind
from aclnn.ops.registry import find_operator

RANK, OPERATOR_RANK, BYTES, ARRAY, LIST, LINE = 64, 8, 2**63 - 1, 2**20, 2**14, 2**20 - 1
NO_MEMORY = 207001
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)


def test_rank():
    assert len(meta("FLOAT", [1] * RANK).shape) == RANK
    for shape in ([1] * (RANK + 1), itertools.repeat(1)):
        with refused(INVALID, "more than 64 axes"):
            meta("FLOAT", shape)
    assert aclnn.call("Add", ones(*[1] * OPERATOR_RANK), ones(1), 1).item() == 2
    with refused(INVALID, "at most 8"):
        aclnn.call("Add", ones(*[1] * (OPERATOR_RANK + 1)), ones(1), 1)


def test_bytes():
    assert meta("INT8", [BYTES]).shape == (BYTES,)
    with refused(INVALID, "63 bits"):
        meta("INT16", [BYTES // 2 + 1])
    with refused(INVALID, r"aclnnRepeat: a FLOAT result of shape \[2199023255552, 3298534883328\] has a size beyond"):
        aclnn.call("Repeat", X, [2**40, 2**40])


def test_array_length():
    assert aclnn.call("IndexFillTensor", X, 1, [1] * ARRAY, 9).tolist() == [[0, 9, 2], [3, 9, 5]]
    for index in ([1] * (ARRAY + 1), range(10**12), itertools.count()):
        with refused(UNSUPPORTED, "aclnnIndexFillTensor: index.* more than 1,048,576 entries"):
            aclnn.call("IndexFillTensor", X, 1, index, 9)


def test_list_length():
    assert aclnn.plan("Cat", [meta("FLOAT", [1])] * LIST, 0, meta("FLOAT", [LIST])).steps.count("Contiguous") == LIST
    with refused(UNSUPPORTED, "aclnnCat: tensors with more than 16,384 entries"):
        aclnn.call("Cat", [X] * (LIST + 1), 0)


def test_a_refusal_of_a_long_array_is_short():
    for table in TABLES.values():
        inputs = find_operator(table.name).inputs
        for place, param in enumerate(inputs):
            if param.kind is ParamKind.INT_ARRAY and not param.is_optional:
                arguments = metas(table.cases[0].arguments, "FLOAT")
                arguments += [left_out.default for left_out in inputs[len(arguments) : place + 1]]
                arguments[place] = [2**62] * 2000
                with pytest.raises(aclnn.AclnnError) as caught:
                    aclnn.call(table.name, *arguments)
                assert len(str(caught.value)) < 1100, table.name


@pytest.mark.parametrize(
    "name, argument", [("Softmax", 2**20000), ("Muls", 2**20000), ("Flip", [0, 2**20000])], ids=range(3)
)
def test_an_integer_too_long_to_print(name, argument):
    with refused(INVALID, "an integer of 20001 bits"):
        aclnn.call(name, X, argument)


@pytest.mark.parametrize(
    "name, arguments, what",
    [
        ("Neg", [ones(2**30, 2**30)], "a FLOAT result"),
        ("Arange", [0, 2**59, 1], "a INT64 result"),
        ("Median", [ones(2**56)], "intermediate results"),
        ("Median", [ones(2**60)], "intermediate results"),  # beyond 63 bits
        ("Mm", [ones(64, 2**54), ones(2**54, 64), 0], "intermediate results"),
    ],
    ids=range(5),
)
def test_more_memory_than_there_is(name, arguments, what):
    with aclnn.soc("Ascend910B3"), refused(NO_MEMORY, f"aclnn{name}: there is no memory for .*{what}"):
        aclnn.call(name, *arguments)
    assert aclnn.call("Neg", X).tolist() == (-X).tolist()


@pytest.fixture
def cli(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as end:
            execute(list(map(str, words)))
        printed = capsys.readouterr()
        return end.value.code or 0, printed.out + printed.err

    return run


@pytest.mark.parametrize(
    "words, code, message",
    [
        (["explain", "Neg", f"float32{[1] * (RANK + 1)}"], 2, "at most 64 integers"),
        (["explain", "Neg", f"float32[{BYTES}]"], 2, "63 bits"),
        (["explain", "Cat", "+".join(["float32[1]"] * (LIST + 1)), 0], 3, "more than 16,384 entries"),
        (["run", "Arange", 0, 2**59, 1], 2, "there is no memory"),
    ],
    ids=range(4),
)
def test_the_command_line(cli, words, code, message):
    status, printed = cli(*words)
    assert status == code and message in " ".join(printed.split())


def test_line_length(cli, tmp_path):
    tensor, path = {"dtype": "FLOAT", "shape": [2]}, tmp_path / "calls.jsonl"
    record = json.dumps({"op": "Neg", "args": {"self": tensor, "out": tensor}})
    path.write_text(record.ljust(LINE - 1) + "\n")
    assert cli("check", path)[0] == 0
    path.write_text(record.ljust(LINE) + "\n")
    code, printed = cli("check", path)
    assert code == 2 and "line 1: it has over 1,048,575 characters" in printed


def test_c():
    from aclnn.toolkit.cached import cached_toolkit

    root = cached_toolkit()
    program = f"""
        from ctypes import *
        libraries = [CDLL("{root}/lib64/lib%s.so" % name) for name in ("nnopbase", "ascendcl", "opapi_math")]

        def c(name, *arguments, gives=c_void_p):
            function = next(getattr(each, name) for each in libraries if hasattr(each, name))
            function.restype = gives
            return function(*(c_int64(x) if type(x) is int else x for x in arguments))

        def tensor(rank):
            return c("aclCreateTensor", ones, rank, 0, None, 0, 2, ones, rank, None)

        ones = (c_int64 * {ARRAY})(*[1] * {ARRAY})
        print(bool(tensor({RANK})), bool(tensor({RANK + 1})))
        print(*(bool(c("aclCreateIntArray", ones, size)) for size in ({ARRAY}, (1 << 28) + 1, 1 << 40, -1)))
        members = c("aclCreateTensorList", (c_void_p * {LIST + 1})(*[tensor(1)] * {LIST + 1}), {LIST + 1})
        size, executor = pointer(c_uint64()), pointer(c_void_p())
        print(c("aclnnCatGetWorkspaceSize", members, 0, tensor(1), size, executor, gives=c_int))
        print(b"more than 16,384 entries" in c("aclGetRecentErrMsg", gives=c_char_p))
    """
    assert output_of(program).splitlines() == ["True False", "True False False False", str(UNSUPPORTED), "True"]
