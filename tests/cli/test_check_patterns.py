"""Lines that differ only in their numbers are answered by templates, with just what planning each would give."""

import io
import json
from pathlib import Path
from random import Random

import pytest

from aclnn.cli import tally
from aclnn.core.chips import find_chip
from aclnn.core.status import AclnnError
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
