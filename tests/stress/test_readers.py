"""The trace reader and the command line's call syntax, on every operator's cases and on damaged text."""

import io
import json
import math
import re
from functools import cache
from random import Random

import cases  # noqa: F401
import numpy as np
import pytest
import torch
from harness import meta
from oracle import A2
from table_runs import metas, with_meta_outputs
from tables import TABLES

from aclnn.cli.call_syntax import parse_arguments, spell_briefly, spell_call
from aclnn.cli.errors import InputError
from aclnn.cli.main import execute
from aclnn.cli.verdicts import judge
from aclnn.core.chips import DEFAULT_CHIP, find_chip
from aclnn.functions.binding import bind, specs_of
from aclnn.observers.trace_format import Call, TraceError, compact_json, encode_call
from aclnn.observers.trace_reader import TraceReader
from aclnn.ops.registry import find_operator

ODD_VALUES = [
    *(None, True, 0, -1, 2, 2**31, 2**63 - 1, -(2**63), 2**63, 10**400, 1.5, 1e999, math.nan, "", "-", "nan", "\ud800"),
    *([], [[]], [None], [0], [-1, -1], [1, "a"], [2**62, 2**62], [2**63], [1] * 65, {}, {"value": []}, {"code": 300}),
    *("BOOL", "INT4", "STRING", "COMPLEX32", "UINT64", "FLOAT8_E8M0", "FLOAT4_E1M2", "FRACTAL_NZ"),
    {"dtype": "HIFLOAT8", "code": 255},
    {"dtype": "INT8", "value": [1, 2]},
    {"dtype": "FLOAT", "shape": [0]},
    {"dtype": "FLOAT", "shape": [2, 3], "strides": [2**62, -(2**62)]},
]
ODD_TEXT = [
    *'+:,=[]{}()-.x0 "\0é',
    "",
    "null",
    "nan",
    "1e999",
    "9" * 30,
    "9" * 5000,
    ":int8",
    ":bool",
    ":strides=",
    "--",
]


def call_of(name, arguments):
    operator = find_operator(name)
    return Call(operator, tuple(specs_of(operator.params, bind(operator, operator.params, arguments, may_copy=False))))


@cache
def table_calls():
    rows = [(table.name, row) for table in TABLES.values() for row in table.cases]
    return [call_of(name, with_meta_outputs(name, metas(row.arguments, "FLOAT"))) for name, row in rows]


def read_trace(text):
    reader = TraceReader(lambda call: call, lambda line: None)
    return [call for _, (call, _, _) in reader.read(io.BufferedReader(io.BytesIO(text.encode())))]


def read_words(name, words):
    operator = find_operator(name)
    return Call(operator, tuple(specs_of(operator.params, parse_arguments(operator, DEFAULT_CHIP, words)[0])))


def spelled(call):
    return spell_call(encode_call(call)).split(" ")


def assert_survives(call):
    (from_trace,) = read_trace(compact_json(encode_call(call)) + "\n")
    name, *words = spelled(from_trace)
    assert repr(read_words(name, words).arguments) == repr(call.arguments), " ".join([name, *words])


def test_every_case_survives_a_trace_and_the_command_line():
    for call in table_calls():
        assert_survives(call)
        name, *words = spell_briefly(encode_call(call)).split(" ")
        pairs = zip(call.operator.params, read_words(name, words).arguments, call.arguments, strict=True)
        assert all(repr(read) == repr(x) or (x is None and not param.is_input) for param, read, x in pairs), words


X, VIEW = meta("FLOAT", (2, 3)), meta("FLOAT", (2, 3), (-1, 10), 1, format="NCHW")
SCALARS = [
    1e300,
    -0.0,
    math.nan,
    -math.inf,
    True,
    2**64 - 1,
    1 - 2j,
    complex(math.inf, 1),
    np.float16(0.1),
    np.int8(-3),
]


@pytest.mark.parametrize(
    "name, arguments",
    [
        *(("Muls", [X, number, X]) for number in SCALARS),
        *(("Cat", [members, 0, X]) for members in ([], [None], [None, None], [X, None], [VIEW, VIEW, X], None)),
        *(("Flip", [X, dims, X]) for dims in ([], [-1], [-(2**63), 2**63 - 1], None)),
        *(("RmsNorm", [X, X, real, X, None]) for real in (1e-300, 1e22, math.inf, math.nan, -0.0)),
    ],
)
def test_odd_arguments_survive(name, arguments):
    assert_survives(call_of(name, arguments))


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def test_a_damaged_record_is_read_or_named(rounds=4000, seed=0):
    random, read = Random(seed), 0
    for _ in range(rounds):
        record = json.loads(compact_json(encode_call(random.choice(table_calls()))))
        for holder, key in random.choices(list(_places(record["args"])), k=random.choice([1, 1, 2])):
            holder[key] = random.choice(ODD_VALUES)
        try:
            (call,) = read_trace(json.dumps(record) + "\n")
        except TraceError as error:
            assert str(error).startswith("line 1: ")
            continue
        read += 1
        assert judge(call, find_chip(random.choice(["310p", "910b", "950"])))["verdict"], record
        if "inputLayout" not in record["args"]:  # a string may have spaces, or spell null
            assert_survives(call)
    assert rounds / 20 < read < rounds / 2


def test_damaged_words_are_read_or_refused(rounds=4000, seed=0):
    random, read = Random(seed), 0
    for _ in range(rounds):
        name, *words = spelled(random.choice(table_calls()))
        for place in random.choices(range(len(words)), k=random.choice([1, 1, 2])):
            pieces = re.findall(r"\w+|.", words[place])
            start = random.randint(0, len(pieces))
            pieces[start : start + random.randrange(3)] = [random.choice(ODD_TEXT)]
            words[place] = "".join(pieces)
        try:
            call = read_words(name, words[: random.choice([None, None, -1])])
        except InputError:
            continue
        read += 1
        assert judge(call, find_chip(A2))["verdict"], words
    assert rounds / 50 < read < rounds / 2


@pytest.mark.parametrize(
    "words, arguments",
    [
        ("Muls float32[2,3] 1.5", [X, 1.5, X]),
        ("Muls float32[2,3] 2:int32", [X, np.int32(2), X]),
        ("Muls float32[2,3] -1e+2:float16", [X, np.float16(-100), X]),
        ("Muls float32[2,3] .5", [X, 0.5, X]),
        ("Muls float32[2,3] +2", [X, 2, X]),
        ("Muls float32[2,3] 2.:float32", [X, np.float32(2), X]),
        ("Flip float32[2,3] 0,-1", [X, [0, -1], X]),
        ("Flip float32[2,3] --dims 1", [X, [1], X]),
        ("Clamp float32[2,3] clipValueMax=6", [X, None, 6, X]),
        ("Sum float32[2,3]+float32:2x3", [[X, X], X]),
        ("InplaceMuls float32[2,3] true", [X, True]),
    ],
)
def test_words_as_people_type_them(words, arguments):
    name, *rest = words.split()
    assert repr(read_words(name, rest).arguments) == repr(call_of(name, arguments).arguments)


@pytest.mark.parametrize("word", ["1.5:int32", "300:int8", "-1:uint8", "nan:int64", "2:bool", "[1,2]:float32", "1,5"])
def test_a_scalar_that_its_dtype_cannot_hold_is_refused(word):
    with pytest.raises(InputError, match="other: "):
        read_words("Muls", ["float32[2]", word])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, values in FILES.items():
        np.save(name, values.numpy())

    def run(line):
        with pytest.raises(SystemExit) as end:
            execute(["run", *line.split()])
        printed = capsys.readouterr()
        assert not end.value.code, printed.err
        return printed.out

    return run


A, B, ROW = (
    torch.randn(shape, generator=torch.Generator().manual_seed(n)) for n, shape in enumerate([(2, 5)] * 2 + [(5,)])
)
FILES = {"a.npy": A, "b.npy": B, "row.npy": ROW, "a+b.npy": A + B}
NORMED = torch.native_layer_norm(A, [5], ROW, None, 1e-5)


@pytest.mark.parametrize(
    "line, expected",
    [
        ("Topk a.npy 2 -1 true true", torch.topk(A, 2)),
        ("LayerNorm a.npy 5 row.npy null 1e-5", NORMED),
        ("LayerNorm a.npy 5 weightOptional=row.npy eps=1e-5 meanOutOptional=null", NORMED[::2]),
        ("InplaceAdd a.npy row.npy 2:int32", [A + 2 * ROW]),
        ("InplaceAdd a.npy a.npy 1", [2 * A]),
        ("Cat a.npy+b.npy+a.npy -1", [torch.cat([A, B, A], -1)]),
        ("Cat a+b.npy 0", [A + B]),
        ("Sum a.npy+[1e+1,2,3,4,5]+1e+2", [A + torch.tensor([10, 2, 3, 4, 5]) + 100]),
        ("Permute a.npy 1,0", [A.T]),
        ("Clamp a.npy null 0.5", [A.clamp(max=0.5)]),
        ("Arange 0 2 0.5 out=float32[4]", [torch.arange(0, 2, 0.5)]),
    ],
)
def test_run_with_each_kind_of_argument(run, line, expected):
    run(line + "".join(f" -o out{n}.npy" for n in range(len(expected))))
    for n, wanted in enumerate(expected):
        torch.testing.assert_close(torch.from_numpy(np.load(f"out{n}.npy")), wanted)
    assert np.array_equal(np.load("a.npy"), A.numpy())


def test_run_prints_each_output(run):
    assert run("MaxDim [[1,7],[9,2]]:float32 1 false") == "out: float32[2]\n[7., 9.]\nindices: int64[2]\n[1, 0]\n"
