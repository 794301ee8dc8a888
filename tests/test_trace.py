import contextlib
import io
import json
import math
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from disks import disk_full_at

import aclnn
from aclnn.core.chips import DEFAULT_CHIP
from aclnn.core.spec import make_spec, raw_spec
from aclnn.observers import trace_reader
from aclnn.observers.trace import Recorder
from aclnn.observers.trace_format import CODECS, TraceError, compact_json, encode_call
from aclnn.ops.kinds import ParamKind
from aclnn.ops.registry import find_operator
from aclnn.plans import planning

# Version 1 is a stored format: never change this file.
VERSION_1 = (Path(__file__).parent / "data" / "trace-v1.jsonl").read_text()
FIRST, SECOND, THIRD = VERSION_1.splitlines(keepends=True)
KINDS = (Path(__file__).parent / "data" / "trace-v1-kinds.jsonl").read_text()  # as release 0.1.0 recorded it
meta = aclnn.Tensor.meta

PLAN = """
import aclnn, os, threading
def plan(size):
    aclnn.plan("Cast", aclnn.Tensor.meta("float", size), "half", aclnn.Tensor.meta("half", size))
"""


def start(code, trace, *options):
    environment = os.environ | {"ACLNN_TRACE": str(trace)}
    command = [sys.executable, *options, "-c", PLAN + code]
    return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def read(data):
    calls, cut_off = [], []
    reader = trace_reader.TraceReader(lambda call: call, cut_off.append)
    for _, (call, _, count) in reader.read(
        io.BufferedReader(io.BytesIO(data if isinstance(data, bytes) else data.encode()))
    ):
        calls += [call] * count
    return calls, cut_off


@pytest.fixture
def trace(tmp_path):
    planning.observers.append(Recorder(str(tmp_path / "calls.jsonl")))
    yield tmp_path / "calls.jsonl"
    planning.observers.pop()


def test_every_kind_of_parameter_has_a_codec():
    assert set(CODECS) == set(ParamKind)


def test_version_1_is_read():
    cast, prod, one_hot = read(VERSION_1)[0]
    assert cast.arguments == (make_spec("bf16", (2, 3)), aclnn.DType.FLOAT16, make_spec("half", (2, 3)))
    assert prod.arguments[:3] == (make_spec("double", (2, 3), (1, 2), 4, "NCHW", (4, 4)), -1, True)
    assert (one_hot.operator.name, one_hot.arguments[1], one_hot.arguments[3]) == ("OneHot", 3, None)


def test_every_kind_that_version_1_had_is_read():
    calls, cut_off = read(KINDS)
    recorded = [json.loads(line)["args"] for line in KINDS.splitlines()]
    assert [json.loads(compact_json(encode_call(call)))["args"] for call in calls] == recorded and not cut_off
    scalars = [call.arguments[1].value for call in calls[:7]]
    assert scalars == [1.5, 2**63 - 1, 2**64 - 1, True, 1638 / 2**14, -math.inf, 1 - 2j]


def test_every_operator_still_has_the_parameters_that_version_1_recorded():
    """A trace names them, so a renamed one would stop the reader. A parameter without a kind is a tensor."""
    for row in (Path(__file__).parent / "data" / "trace-v1-parameters.txt").read_text().splitlines():
        names, recorded = (part.split() for part in row.split("="))
        for name in names:
            present = [
                f"{param.name}:{param.kind.name}".removesuffix(":TENSOR") for param in find_operator(name).params
            ]
            assert set(map(str.lower, present)) == set(map(str.lower, recorded)), name


def test_a_single_operator_is_not_taken_for_a_misspelled_one():
    (call,) = read('{"op":"aclopSort","args":{}}')[0]
    assert call.error.status == 207000 and "single-operator path" in call.error.reason


def test_an_unknown_operator_stops_nothing():
    first, unknown, third = read(VERSION_1.replace("ProdDim", "ProdDims"))[0]
    assert [first, third] == read(FIRST + THIRD)[0]
    assert encode_call(unknown) == {"op": "ProdDims", "args": json.loads(SECOND)["args"]}


def test_numbers_keep_their_digits():
    line = KINDS.splitlines(keepends=True)[1]
    calls, _ = read("".join(line.replace(str(2**63 - 1), f"{2**53 + n}.0") for n in range(2)))
    assert [call.arguments[1].value for call in calls] == [2**53, 2**53 + 1]
    with pytest.raises(TraceError, match="FLOAT16 cannot hold 1e6"):
        read(line.replace(str(2**63 - 1), "1e6").replace("INT64", "FLOAT16"))


def test_the_sign_of_a_zero_is_recorded(trace):
    for eps in (0.0, -0.0):
        with pytest.raises(aclnn.AclnnError):
            aclnn.plan("RmsNorm", None, None, eps, None, None)
    assert [repr(call.arguments[2]) for call in read(trace.read_bytes())[0]] == ["0.0", "-0.0"]


def test_a_disk_that_fills_anywhere_in_a_line_is_reported_and_loses_no_other(tmp_path, monkeypatch, capsys):
    def record(limit=1 << 20):
        monkeypatch.setattr(planning, "observers", [Recorder(str(path))])
        with disk_full_at(limit):
            aclnn.plan("Muls", meta("float", 2), 1e-30, meta("float", 2))

    path = tmp_path / "t"
    record()
    line, (call,) = path.read_bytes(), read(path.read_bytes())[0]
    for kept in range(len(line)):
        path.write_bytes(line)
        record(len(line) + kept)
        assert capsys.readouterr().err.count("recording has stopped") == 1
        record()
        is_whole = kept == len(line) - 1
        assert read(path.read_bytes()) == ([call] * (2 + is_whole), [2] if kept and not is_whole else []), kept


def as_version_1(text):
    """Version 2 only adds to it."""
    return re.sub(r',"site":.*,"count":1 +', "", text).replace('"version":2', '"version":1')


def test_version_2_is_written(trace):
    aclnn.plan("Cast", meta("bf16", (2, 3)), "half", meta("half", (2, 3)))
    with aclnn.soc("910b"):
        view = meta("double", (2, 3), (1, 2), 4, format="NCHW", storage_shape=(4, 4))
        aclnn.plan("ProdDim", view, -1, True, "double", meta("double", (2, 1)))
    with aclnn.soc("310p"), pytest.raises(aclnn.AclnnError):
        aclnn.plan("OneHot", meta("int32", 2), 3, meta("float", ()), None, -1, meta("float", (2, 3)))
    assert as_version_1(trace.read_text()) == VERSION_1 and trace.read_text().count('{"version":2,') == 3


def test_repeats_of_an_array_function_are_each_counted(trace):
    import numpy as np

    for _ in range(3):
        aclnn.cast(np.ones((4, 6), np.float32)[:, ::-2], "half")
    record = json.loads(trace.read_text())
    assert record["args"]["self"] == {"dtype": "FLOAT", "shape": [4, 3], "strides": [6, -2], "offset": 4}
    assert record["count"] == 3


def test_threads_and_processes_share_a_file_and_a_kill_loses_nothing(tmp_path):
    code = """
threads = [threading.Thread(target=lambda n=n: [plan(n) for _ in range(100)]) for n in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
os.kill(os.getpid(), 9)
"""
    for process in [start(code, tmp_path / "t") for _ in range(3)]:
        assert process.communicate() == ("", "")
    calls, cut_off = read((tmp_path / "t").read_bytes())
    assert Counter(call.arguments[0].size for call in calls) == dict.fromkeys(range(4), 300)
    assert not cut_off


@pytest.mark.parametrize("kept", [1, 12, 90, len(FIRST) - 1])
def test_appending_after_an_unfinished_line(trace, kept):
    trace.write_text(SECOND + FIRST[:kept])
    aclnn.plan("Cast", meta("bf16", (2, 3)), "half", meta("half", (2, 3)))
    assert as_version_1(trace.read_text()).endswith("\n" + FIRST)
    calls, cut_off = read(trace.read_bytes())
    assert (len(calls), cut_off) == ((3, []) if kept == len(FIRST) - 1 else (2, [2]))


def test_a_record_straight_after_the_remains_of_another_process_is_read():
    assert read(FIRST[:70] + SECOND + THIRD) == (read(SECOND + THIRD)[0], [1])


@pytest.mark.parametrize("path", ["missing/t", "pipe"])
def test_an_unwritable_trace_warns_once(tmp_path, path):
    os.mkfifo(tmp_path / "pipe")
    out, err = start("plan(1), plan(2), print('done')", tmp_path / path, "-W", "error").communicate()
    assert out == "done\n"
    assert err.startswith("aclnn: ACLNN_TRACE: cannot write") and err.count("\n") == 1


def test_no_recorder_is_loaded_without_a_path():
    assert "trace" not in start("import sys; print([m for m in sys.modules if 'aclnn' in m])", "").communicate()[0]


@pytest.mark.parametrize(
    "data",
    [
        VERSION_1.replace("\n", "\r\n"),
        VERSION_1.replace("\n", "\n \n\n"),
        VERSION_1.replace('"version":1,', ""),
        VERSION_1.replace('{"version"', '\ufeff{"version"'),
        VERSION_1.rstrip(),
        VERSION_1.lower(),
        VERSION_1.upper().replace("TRUE", "true").replace("NULL", "null"),
        VERSION_1.encode("utf-16"),
    ],
    ids=["crlf", "blank lines", "no version", "boms", "no last newline", "lower", "upper", "utf-16"],
)
def test_other_spellings_are_the_same_calls(data):
    assert read(data) == read(VERSION_1)


@pytest.mark.parametrize("line", [SECOND, '{"op":"Any","args":{"a":[-1.5e-05,1e+22,false,null,"\\u00e9\\n"]}}\n'])
def test_a_last_line_may_be_cut_anywhere(line):
    for kept in range(1, len(line) - 1):
        assert read(FIRST + line[:kept]) == (read(FIRST)[0], [2])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SECOND[50:-1], "", "not JSON"),
        ("\n", FIRST, "not JSON"),
        (SECOND, "[1]\n", "expected a JSON object"),
        (SECOND, "[" * 100_000 + "\n", "nested too deeply"),
        (SECOND, " " * 2**20 + "\n", "too many"),
        ('"version":1', '"version":3', "version is 3"),
        ("ProdDim", "Prod Dim", "expected an operator's name"),
        ('"op"', '"name"', 'needs "op"'),
        ('"dim":-1,', "", "ProdDim takes self, dim"),
        ('"dim":-1', '"dim":true', "dim: expected an integer"),
        ('"dim":-1', f'"dim":{2**63}', "dim: expected an integer of 64 bits"),
        ("true", '"false"', "keepDim: expected true or false"),
        ("DOUBLE", "TRIPLE", "self: 'TRIPLE' is not a CANN dtype"),
        ("strides", "stride", "no 'stride'"),
        ("[2,3]", "[2,3.5]", "integers as shape"),
        ("[2,3]", str([1] * 65), "at most 64 integers"),
        (SECOND, '{"op":"Cast","args":{oops}}\t\n', "not JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_is_named_by_its_number(old, new, message):
    with pytest.raises(TraceError, match=f"^line 3: .*{message}"):
        read(FIRST + "\n" + SECOND.replace(old, new) + THIRD)


@pytest.mark.parametrize(
    ("shape", "strides", "storage", "status"),
    [
        ((-1, 4), None, None, 161002),
        ((4, 4), (2**62, 1), (16,), 561103),
        ((4,), None, (-1,), 0),
        ((2**40, 2**40), None, None, 0),
    ],
)
def test_descriptors_that_only_c_can_make_are_recorded_and_read_back(
    tmp_path, monkeypatch, shape, strides, storage, status
):
    path = tmp_path / "trace"
    monkeypatch.setattr(planning, "observers", [Recorder(str(path))])
    x = raw_spec(aclnn.DType.FLOAT, shape, strides, 0, "ND", storage)
    arguments = x, aclnn.DType.FLOAT, x.densified()
    with contextlib.suppress(aclnn.AclnnError):
        planning.plan_call(find_operator("Cast"), DEFAULT_CHIP, arguments)
    assert json.loads(path.read_text())["status"] == status
    assert [call.arguments for call in read(path.read_bytes())[0]] == [arguments]


def test_a_program_that_closes_our_descriptor_keeps_its_own_file_clean(tmp_path):
    own = tmp_path / "own"
    code = f"plan(1); os.closerange(3, 256); mine = open({str(own)!r}, 'w'); plan(2)"
    assert start(code, tmp_path / "trace").communicate() == ("", "")
    assert own.read_text() == "" and len(read((tmp_path / "trace").read_bytes())[0]) == 2
