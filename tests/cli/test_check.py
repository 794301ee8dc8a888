import json
from pathlib import Path

import pytest

from aclnn.cli import tally
from aclnn.observers import trace_reader

TRACE = Path(__file__).parents[1] / "data" / "trace-v1.jsonl"


def cast_line(source, target, size, **more):
    args = {"self": {"dtype": source, "shape": [size]}, "dtype": target, "out": {"dtype": target, "shape": [size]}}
    return json.dumps({**more, "op": "Cast", "args": args}) + "\n"


def test_the_table_has_a_verdict_for_each_call_and_chip(cli):
    code, out, _ = cli("check", TRACE)
    header, cast, prod, one_hot = (" ".join(line.split()) for line in out.splitlines()[:4])
    assert header.endswith("310P3 910A 910B3 910_9391 950PR_9579")
    assert cast == "1 1 Cast bfloat16[2,3] dtype=FLOAT16 float16[2,3] 161002 161002 ok ok ok"
    assert prod.count("AI CPU") == one_hot.count("161001") == 5
    assert "line 1, Cast on Ascend310P3, Ascend910A: refused with 161002: self is DT_BFLOAT16" in out
    assert "not tiling or missing kernels" in out
    assert code == 1


@pytest.mark.parametrize(("socs", "code"), [("910b", 0), ("A2,950 --soc a3", 0), ("950 --soc 310p", 1), ("all", 1)])
def test_only_a_refusal_on_a_chosen_chip_fails(cli, socs, code):
    Path("t").write_text(cast_line("BF16", "FLOAT", 2) + cast_line("UINT64", "FLOAT", 2))
    assert cli(f"check t --soc {socs}").code == code


def test_counts_stay_exact_when_the_tables_overflow(cli, monkeypatch):
    monkeypatch.setattr(trace_reader, "MOST_REMEMBERED", 4)
    monkeypatch.setattr(tally, "_MOST_PENDING", 3)
    lines = [cast_line("bf16" if n % 3 else "BF16", "FLOAT", n % 10, id=n) for n in range(50)]
    Path("t").write_text("".join(lines))
    report = json.loads(cli("check t --json --soc 310p,950").out)
    assert (report["total"], report["distinct"]) == (50, 10)
    assert [(call["line"], call["count"]) for call in report["calls"]] == [(n + 1, 5) for n in range(10)]
    assert report["chips"]["Ascend310P3"] == {"accepted": 0, "aicpu": 0, "refused": 10}
    assert report["calls"][3]["chips"]["Ascend310P3"]["status"] == 161002
    assert report["calls"][3]["chips"]["Ascend950PR_9579"]["kernels"] == ["Cast:AICORE"]


def test_many_calls_fold_without_hiding_a_late_refusal(cli):
    lines = [cast_line("FLOAT", "FLOAT16", size) for size in range(1, 151)]
    Path("t").write_text("".join(lines) + cast_line("BF16", "FLOAT16", 7))
    code, out, _ = cli("check t --soc 310p")
    refused, folded = out.splitlines()[1:3]
    assert code == 1 and refused.split()[0] == "151" and "(and 149 alike)" in folded


def test_a_cut_off_line_is_reported_and_the_rest_checked(cli):
    Path("t").write_text((cast_line("FLOAT", "FLOAT16", 2) * 2)[:-9])
    assert cli("check t").is_one_line_error("line 2", "cut off", code=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no calls"), (b"\x93NUMPY\xff\x1b[2J", "line 1"), (b"\n\n{]\n", "line 3"), (None, "No such file")],
)
def test_an_unusable_trace(cli, content, message):
    if content is not None:
        Path("t").write_bytes(content)
    assert cli("check t").is_one_line_error("aclnn: t: ", message)
