import json
import re
from pathlib import Path

import pytest

from aclnn.core.status import invalid, unsupported
from aclnn.level0.steps import Step
from aclnn.observers import trace_patterns, trace_reader
from aclnn.ops.declaration import Operator, like_first
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import parse_signature

TRACE = Path(__file__).parents[1] / "data" / "trace-v1.jsonl"


def cast_line(source, target, size, **more):
    args = {"self": {"dtype": source, "shape": [size]}, "dtype": target, "out": {"dtype": target, "shape": [size]}}
    return json.dumps({**more, "op": "Cast", "args": args}) + "\n"


def table_of(out):
    """Its rows, each on one line."""
    (table,) = (part for part in out.split("\n\n") if "first call" in part)
    return [" ".join(row.split()) for row in re.split(r"\n(?! )", table)]


def test_the_table_has_a_verdict_for_each_call_and_chip(cli):
    code, out, _ = cli("check", TRACE)
    header, cast, one_hot, prod = table_of(out)
    assert header.startswith("310B 310P 910A A2 A3 950")
    assert cast == "161002 161002 161002 ok ok ok 1 trace line 1 Cast bfloat16[2,3] dtype=FLOAT16"
    assert prod.count("AI CPU") == one_hot.count("161001") == 6 and "=null" in one_hot
    assert "Refused on 310B, 310P, 910A with 161002, 1 call: no bfloat16" in out
    assert "A card may refuse more" in out
    assert code == 1


@pytest.mark.parametrize(("socs", "code"), [("910b", 0), ("A2,950 --soc a3", 0), ("950 --soc 310p", 1), ("all", 1)])
def test_only_a_refusal_on_a_chosen_chip_fails(cli, socs, code):
    Path("t").write_text(cast_line("BF16", "FLOAT", 2) + cast_line("UINT64", "FLOAT", 2))
    assert cli(f"check t --soc {socs}").code == code


def test_counts_stay_exact_when_the_tables_overflow(cli, monkeypatch):
    monkeypatch.setattr(trace_reader, "MOST_REMEMBERED", 4)
    monkeypatch.setattr(trace_patterns, "MOST_BYTES", 4000)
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
    refused, folded = table_of(out)[1:]
    assert code == 1 and refused.startswith("161002 1 trace line 151") and folded.startswith("ok 150 trace line 1 ")


def test_counts_beyond_63_bits_are_refused(cli):
    Path("t").write_text(cast_line("FLOAT", "FLOAT16", 2, version=2, count=2**62) * 2)
    assert cli("check t --json").is_one_line_error("63 bits")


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
        call.write(y, call.read(x))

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
    assert [row.split()[:2] for row in table_of(out)[1:]] == [["?", "?"], ["?", "?"], ["ok", "ok"]]
    assert "FutureOp float16[1,1,1,8] rest=" in out and "\x1b" not in out and "Refused" not in out
    assert "Not known on A2, 950, 1 call: aclnn has no operator" in out
    assert "Not known on A2, 950, 1 call: lacking is not implemented" in out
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
        ([GOOD], "0 0 0 1 0 0"),
        ([GOOD, unknown_core], "0 0 0 2 0 1"),
        ([cast_line("DOUBLE", "FLOAT", 2), unknown_core, NO_OPERATOR], "0 0 1 2 1 1"),
    ]:
        Path("t").write_text("".join(lines))
        assert cli("check t --soc A2").out.splitlines()[3].split() == ["A2", *expected.split()]
    report = json.loads(cli("check t --soc A2 --json").out)
    assert report["chips"]["Ascend910B3"]["core_not_known"] == 1
    assert [call["chips"]["Ascend910B3"]["on_ai_cpu"] for call in report["calls"][:2]] == [True, None]
    assert "not known for Picky" in cli("explain", unknown_core).out


def test_a_call_that_gives_other_values_is_marked_and_fails(cli):
    Path("t").write_text(OTHER_VALUES)
    code, out, _ = cli("check t --soc A2,950")
    assert code == 1 and table_of(out)[1].startswith("differs ok")
    assert out.count("mode is 3") == 1 and "Other values on A2, 1 call: mode is 3" in out
    assert cli("check t --soc 950").code == 0
    code, out, _ = cli("explain --soc A2", OTHER_VALUES)
    assert code == 1 and "accepted, but it gives other values" in out


def test_a_long_table_hides_no_failure(cli):
    names = ["FLOAT", "FLOAT16", "INT32", "INT8", "UINT8"]
    Path("t").write_text("".join(cast_line(a, b, 2) for a in names for b in names) + NO_OPERATOR + OTHER_VALUES)
    differs, unknown, rest = table_of(cli("check t --soc A2").out)[1:]
    assert "line 27" in differs and "line 26" in unknown and rest.startswith("... and 25 more")
    assert len(table_of(cli("check t --soc A2 --all").out)) == 28


def test_totals_too_wide_for_the_terminal_are_still_printed(cli, monkeypatch):
    Path("t").write_text(cast_line("FLOAT", "FLOAT16", 2, version=2, count=2**40))
    for columns in range(70, 100):
        monkeypatch.setenv("COLUMNS", str(columns))
        assert f"{2**40:,}" in cli("check t --soc A2").out.splitlines()[3]


@pytest.mark.parametrize("columns", [80, 120])
def test_six_families_fit_a_terminal(cli, monkeypatch, columns):
    long_list = line("Cat", tensors=[X] * 300, dim=0, out=X)
    Path("t").write_text(TRACE.read_text() + NO_OPERATOR + OTHER_VALUES + long_list)
    monkeypatch.setenv("COLUMNS", str(columns))
    out = cli("check t").out
    assert max(map(len, out.splitlines())) <= columns and len(out.splitlines()) < 100 and "bfloat16[2,3]" in out
