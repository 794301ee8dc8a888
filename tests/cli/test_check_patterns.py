"""Lines that differ only in their numbers are answered by templates, with just what planning each would give."""

import io
import json
from pathlib import Path
from random import Random

import pytest

from aclnn.cli import tally
from aclnn.core.chips import find_chip
from aclnn.core.status import AclnnError, invalid
from aclnn.level0.steps import Core, Step
from aclnn.observers.trace_format import (
    TraceError,
    UnknownCall,
    compact_json,
    decode_call,
    decode_count,
    decode_site,
    encode_call,
)
from aclnn.observers.trace_reader import TraceReader
from aclnn.observers.written_numbers import parse_json
from aclnn.ops.declaration import Operator, like_first
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import parse_signature
from aclnn.plans.plan import Plan

X, H = '{"dtype":"FLOAT","shape":[<b>,<n>]}', '{"dtype":"BF16","shape":[<b>,<n>]}'
VIEW = '{"dtype":"FLOAT16","shape":[<b>,<n>],"strides":[1,<b>],"offset":<k>}'
CALLS = [
    f'"op":"Cast","args":{{"self":{VIEW},"dtype":"FLOAT","out":{X}}}',
    f'"op":"Add","args":{{"self":{H},"other":{H},"alpha":{{"dtype":"DOUBLE","value":<r>}},"out":{H}}}',
    f'"op":"Muls","args":{{"self":{X},"other":{{"dtype":"INT64","value":<k>}},"out":{X}}}',
    f'"op":"Muls","args":{{"self":{X},"other":{{"dtype":"FLOAT16","value":<r>}},"out":{X}}}',
    f'"op":"Muls","args":{{"self":{X},"other":<r>,"out":{X}}}',
    f'"op":"Flip","args":{{"self":{X},"dims":[<d>],"out":{X}}}',
    f'"op":"Exp","args":{{"self":{X},"out":{{"dtype":"FLOAT","shape":[<b>,<k>]}}}}',
    f'"op":"InplaceNormal","args":{{"selfRef":{X},"mean":<r>,"std":1.0,"seed":<k>,"offset":0}}',
    f'"op":"Future","args":{{"x":{X},"50%":[<r>,"1 %d"]}}',
]
ODD = ["0", "-0", "1", "-1", "007", "2.0", "1e3", "0.1", "-0.0", "1e999", "1e-999", "65520", str(2**63), str(2**31)]


def random_line(random, call, oddness):
    numbers = {"b": random.randint(1, 9), "n": random.randint(1, 3000), "k": random.randrange(500)}
    numbers |= {"d": random.randint(-3, 2), "r": random.choice([random.random(), random.randrange(64) / 8])}
    text = f'{{"version":2,"id":<k>,{call},"site":[{{"file":"a1.py","line":<b>}}],"count":<b>}}\n'
    for name, number in numbers.items():
        while f"<{name}>" in text:
            text = text.replace(f"<{name}>", random.choice(ODD) if random.random() < oddness else str(number), 1)
    return text


def decoded(line):
    try:
        fields = parse_json(line)
        return decode_call(fields), decode_site(fields), decode_count(fields)
    except ValueError:
        return None


def planned(call, chip):
    if isinstance(call, UnknownCall):
        return [207000, call.error.reason]
    try:
        plan = Plan(call.operator, find_chip(chip), call.arguments)
    except AclnnError as error:
        return [error.status, error.reason]
    return [0, list(plan.steps), [f"{name}:{core.value}" for name, core in plan.kernels], plan.workspace_size]


def test_every_verdict_is_that_of_planning_the_call(cli, monkeypatch):
    random = Random(0)
    lines = list(filter(decoded, (random_line(random, random.choice(CALLS), 0.005) for _ in range(2000))))
    Path("t").write_text("".join(lines))
    judged, judge = [], tally.judge
    monkeypatch.setattr(tally, "judge", lambda *given, **named: judged.append(1) or judge(*given, **named))
    report = json.loads(cli("check t --json --soc 310p,A2").out)
    assert len(judged) < len(lines)  # of two for each line

    expected = {}
    for number, (call, _, count) in enumerate(map(decoded, lines), 1):
        expected.setdefault(compact_json(encode_call(call)), [number, call, 0])[2] += count
    refused = 0
    for entry, (text, (number, call, count)) in zip(report["calls"], expected.items(), strict=True):
        assert (entry["line"], entry["count"]) == (number, count)
        assert compact_json({"op": entry["op"], "args": entry["args"]}) == text
        for chip, verdict in entry["chips"].items():
            keys = ["status", "reason"] if verdict["status"] else ["status", "l0", "kernels", "workspace_size"]
            assert [verdict[key] for key in keys] == planned(call, chip)
        refused += count * (entry["chips"]["Ascend310P3"]["verdict"] == "refused")
    assert cli("check t --soc 310p").out.splitlines()[3].split()[:2] == ["310P", f"{refused:,}"]


def test_a_route_that_depends_on_sizes_and_attributes_is_followed(cli, monkeypatch):
    def is_slow(rows, length, k, rate):
        return rows * length > 9000 or (length % 16 == 0 and k > 100) or rate > 0.9

    def compose(call, x, k, rate, y):
        if k == x.shape[0]:
            raise invalid("k counts the rows")
        if x.shape[1] < k:
            raise invalid(f"k is {k}, but x has shape {list(x.shape)}")
        core = Core.AICPU if is_slow(*x.shape, k, rate) else Core.AICORE
        call.write(y, call.step(Step("Routed", core), call.read(x)))

    name, params = parse_signature("Routed(Tensor x, int64_t k, double rate, out Tensor y)", {})
    monkeypatch.setitem(all_operators(), name, Operator(name, "", "", "", "", params, like_first, compose, Step(name)))
    random, call = Random(0), f'"op":"Routed","args":{{"x":{X},"k":<k>,"rate":<r>,"y":{X}}}'
    lines = [random_line(random, call, 0) for _ in range(1500)]
    Path("t").write_text("".join(lines))
    judged, judge = [], tally.judge
    monkeypatch.setattr(tally, "judge", lambda *given, **named: judged.append(1) or judge(*given, **named))
    out = cli("check t --soc A2").out
    refused = slow = elements = 0
    for record in map(json.loads, lines):
        (rows, length), k, count = record["args"]["x"]["shape"], record["args"]["k"], record["count"]
        if k == rows or length < k:
            refused += count
        elif is_slow(rows, length, k, record["args"]["rate"]):
            slow, elements = slow + count, elements + count * rows * length
    assert refused and out.splitlines()[3].split()[1] == str(refused) and len(judged) < len(lines) / 8
    assert f"AI CPU on A2, {slow:,} calls on {elements:,} elements" in out


@pytest.mark.parametrize("call", CALLS[:-1])
def test_a_template_reads_and_refuses_what_the_decoder_does(call):
    random, reader = Random(0), TraceReader(lambda call: call, print)
    for oddness in [0] * 30 + [0.05] * 300:
        line = random_line(random, call, oddness)
        try:
            ((_, entry),) = reader.read(io.BufferedReader(io.BytesIO(line.encode())))
        except TraceError:
            entry = None
        assert repr(entry and (entry[0].arguments, entry[1:])) == repr(
            (wanted := decoded(line)) and (wanted[0].arguments, wanted[1:])
        ), line
