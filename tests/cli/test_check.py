import json
import sys
from pathlib import Path

import pytest

from aclnn.cli import tally
from aclnn.core.status import invalid, unsupported
from aclnn.level0.steps import Step
from aclnn.observers import trace_reader
from aclnn.ops.declaration import Operator, like_first
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import parse_signature

TRACE = Path(__file__).parents[1] / "data" / "trace-v1.jsonl"


def cast_line(source, target, size, **more):
    args = {"self": {"dtype": source, "shape": [size]}, "dtype": target, "out": {"dtype": target, "shape": [size]}}
    return json.dumps({**more, "op": "Cast", "args": args}) + "\n"


def test_the_table_has_a_verdict_for_each_call_and_chip(cli):
    code, out, _ = cli("check", TRACE)
    header, cast, prod, one_hot = (" ".join(line.split()) for line in out.splitlines()[:4])
    assert header.endswith("310B 310P 910A A2 A3 950")
    assert cast == "1 1 Cast bfloat16[2,3] dtype=FLOAT16 float16[2,3] 161002 161002 161002 ok ok ok"
    assert prod.count("AI CPU") == one_hot.count("161001") == 6
    assert "line 1, Cast on Ascend310B4, Ascend310P3, Ascend910A: refused with 161002: self is DT_BFLOAT16" in out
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
    assert report["chips"]["Ascend310P3"] == {"refused": 10} | dict.fromkeys(
        ["accepted", "aicpu", "other_values", "not_known", "core_not_known"], 0
    )
    assert report["calls"][3]["chips"]["Ascend310P3"]["status"] == 161002
    assert report["calls"][3]["chips"]["Ascend950PR_9579"]["kernels"] == ["Cast:AICORE"]


def test_a_line_counts_as_often_as_it_says(cli):
    lines = [cast_line("FLOAT", "FLOAT16", 2, version=version, count=40) for version in (2, 2, 1)]
    Path("t").write_text("".join(lines))
    report = json.loads(cli("check t --json").out)
    assert (report["total"], report["distinct"], report["calls"][0]["count"]) == (81, 1, 81)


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


def line(op, **args):
    return json.dumps({"op": op, "args": args}) + "\n"


X = {"dtype": "FLOAT16", "shape": [1, 1, 1, 8]}
GOOD, REFUSED = cast_line("FLOAT", "FLOAT16", 2), line("Neg", self=None, out=X)
NO_OPERATOR = line("FutureOp", x=X, rest=[{"shape": None}, "\x1b[2J"])
NO_OPTION = line("Picky", x=X, lacking=True, y=X)
OTHER_VALUES = line("RotaryPositionEmbedding", x=X, cos=X, sin=X, mode=3, out=X)


@pytest.fixture
def picky(monkeypatch):
    """An operator that the older chips refuse, with an option that we lack and a kernel of unknown core."""

    def compose(call, x, lacking, y):
        if call.chip.is_before_a2:
            raise invalid("the chip is too old")
        if lacking:
            raise unsupported("lacking")
        all_operators()["Neg"].compose(call, x, y)

    name, params = parse_signature("Picky(Tensor x, bool lacking, out Tensor y)", {})
    monkeypatch.setitem(all_operators(), name, Operator(name, "", "", "", "", params, like_first, compose, Step(name)))


@pytest.mark.parametrize(
    ("lines", "code", "counts"),
    [
        ([NO_OPERATOR, GOOD], 3, {"not_known": 1, "accepted": 1}),
        ([NO_OPTION], 3, {"not_known": 1}),
        ([NO_OPERATOR, NO_OPERATOR, REFUSED], 1, {"not_known": 1, "refused": 1}),
        ([OTHER_VALUES, NO_OPTION], 1, {"other_values": 1, "not_known": 1}),
    ],
)
def test_the_exit_status_tells_refused_from_not_known(cli, picky, lines, code, counts):
    Path("t").write_text("".join(lines))
    result = cli("check t --soc A2 --json")
    totals = json.loads(result.out)["chips"]["Ascend910B3"]
    assert {key: count for key, count in totals.items() if count and key != "core_not_known"} == counts
    assert result.code == cli("check t --soc A2").code == code


def test_what_we_lack_is_never_shown_as_a_refusal(cli, picky):
    Path("t").write_text(NO_OPERATOR + NO_OPTION + GOOD)
    out = cli("check t --soc A2,950").out
    assert [row.split()[-2:] for row in out.splitlines()[1:4]] == [["?", "?"], ["?", "?"], ["ok", "ok"]]
    assert "FutureOp float16[1,1,1,8] rest=" in out and "\x1b" not in out and "refused with" not in out
    assert "line 1, FutureOp on Ascend910B3, Ascend950PR_9579: not known: aclnn has no operator" in out
    assert "line 2, Picky on Ascend910B3, Ascend950PR_9579: not known: lacking is not implemented" in out
    for words in ["explain", NO_OPERATOR], ["explain", NO_OPTION], ["explain FutureOp float[2]"]:
        code, out, _ = cli(*words)
        assert code == 3 and "Ascend950PR_9579: not known" in out and "refused" not in out
    for words in "run Picky [1.0] true", "run FutureOp [1.0]", "ops FutureOp":
        assert cli(words).is_one_line_error("the limit is aclnn's", code=3)


def test_no_chip_is_said_only_when_every_verdict_is_known(cli, picky):
    out = cli("explain --soc 310p", NO_OPTION).out
    assert "not known on: Ascend910B3, Ascend910_9391, Ascend950PR_9579" in out and "no chip" not in out
    assert "no chip" in cli("explain", REFUSED).out
    assert "verdict is not known on Ascend910B3" in cli("run Picky [1.0] true --soc 310p").err


def test_the_ai_cpu_count_leaves_open_what_is_not_known(cli, picky):
    unknown_core = line("Picky", x=X, lacking=False, y=X)
    for lines, expected in [
        ([GOOD], "1 0 0 0 0"),
        ([GOOD, unknown_core], "2 0 0 0 not known for 1"),
        ([cast_line("DOUBLE", "FLOAT", 2), unknown_core, NO_OPERATOR], "2 0 0 1 1; not known for 2"),
    ]:
        Path("t").write_text("".join(lines))
        assert cli("check t --soc A2").out.splitlines()[-3].split() == ["Ascend910B3", *expected.split()]
    report = json.loads(cli("check t --soc A2 --json").out)
    assert report["chips"]["Ascend910B3"]["core_not_known"] == 1
    assert [call["chips"]["Ascend910B3"]["on_ai_cpu"] for call in report["calls"][:2]] == [True, None]
    assert "not known for Neg" in cli("explain", unknown_core).out


def test_a_call_that_gives_other_values_is_marked_and_fails(cli):
    Path("t").write_text(OTHER_VALUES)
    code, out, _ = cli("check t --soc A2,950")
    assert code == 1 and out.splitlines()[1].split()[-2:] == ["differs", "ok"]
    assert out.count("mode is 3") == 1 and "on Ascend910B3: it gives other values: mode is 3" in out
    assert cli("check t --soc 950").code == 0
    code, out, _ = cli("explain --soc A2", OTHER_VALUES)
    assert code == 1 and "accepted, but it gives other values" in out


def test_folding_hides_no_failure(cli):
    lines = [cast_line("FLOAT", "FLOAT16", size) for size in range(1, 151)]
    Path("t").write_text("".join(lines) + NO_OPERATOR + OTHER_VALUES)
    assert [row.split()[0] for row in cli("check t --soc A2").out.splitlines()[1:4]] == ["152", "151", "1"]


def test_six_families_fit_a_terminal(cli, monkeypatch):
    Path("t").write_text(TRACE.read_text() + NO_OPERATOR + OTHER_VALUES)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no styles, which would count as width
    table, _, totals, _ = cli("check t").out.split("\n\n")
    assert max(map(len, f"{table}\n{totals}".splitlines())) <= 80 and "…" not in table + totals
    assert table.splitlines()[0].endswith("950") and "bfloat16[2,3]" in table
