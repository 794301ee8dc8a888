"""What `aclnn check` tells someone who ports a program."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from aclnn.core.chips import Family
from aclnn.ops import evidence
from aclnn.ops.registry import find_operator
from tools.reference.pages import verdicts_text


def tensor(dtype, *shape):
    return {"dtype": dtype, "shape": shape}


def line(op, at=None, times=1, **args):
    site = {"site": [{"file": f"/work/{file}", "line": number} for file, number in at]} if at else {}
    return json.dumps({"version": 2, "op": op, "args": args, **site, "count": times}) + "\n"


def write(*lines):
    Path("t").write_text("".join(lines))


def flat(out):
    return " ".join(out.split())


B, H, ONE = tensor("BF16", 2, 8), tensor("FLOAT16", 2, 8), {"dtype": "INT64", "value": 1}


def test_refusals_for_one_dtype_are_one_cause_with_the_users_lines(cli):
    write(
        line("Neg", [("llama.py", 88), ("model.py", 17)], 5, self=B, out=B),
        line("Add", [("model.py", 20)], 2, self=B, other=B, alpha=ONE, out=B),
        line("Cast", [("model.py", 17)], self=H, dtype="BF16", out=B),
        line("Neg", self=H, out=tensor("FLOAT16", 3)),
    )
    out = flat(cli("check t --soc 310p").out)
    assert out.count("Refused") == 2 and "1 call: out has shape [3]" in out and "at trace line 4" in out
    assert (
        "8 calls: no bfloat16 in Neg (5), Add (2), Cast (1) at model.py:17 (6), model.py:20 (2) via llama.py:88" in out
    )
    assert "try float16, which passes in all of these. Check that with --as bfloat16=float16" in out
    report = json.loads(cli("check t --soc 310p --json").out)
    cause = report["causes"][0]
    assert (cause["count"], cause["dtype"], cause["substitute"], len(cause["sites"])) == (8, "BF16", "FLOAT16", 3)
    assert report["calls"][1]["site"] == [{"file": "/work/model.py", "line": 20}]


def test_advice_says_how_many_calls_it_helps(cli):
    write(line("Neg", times=3, self=B, out=B), line("Abs", self=B, out=tensor("BF16", 3)))
    assert "float16, which passes in 3 of these, but not in all of Abs." in flat(cli("check t --soc 310p").out)


def test_files_of_one_name_are_told_apart(cli):
    files = "text/model.py", "vision/model.py", "vision/head.py"
    write(*(line("Neg", [(file, 17)], self=B, out=B) for file in files))
    assert "at  text/model.py:17 (1), vision/model.py:17 (1), head.py:17 (1)\n" in cli("check t --soc 310p").out


def test_dtypes_that_only_fail_to_match_are_not_called_missing(cli):
    write(line("Flip", self=H, dims=[0], out=tensor("FLOAT", 2, 8)))
    (cause,) = json.loads(cli("check t --soc A2 --json").out)["causes"]
    assert "dtype" not in cause and "DT_FLOAT16" in cause["reason"]


def test_as_changes_tensors_attributes_and_scalars_at_once(cli):
    lowest, wide = {"dtype": "BF16", "value": -3.3895313892515355e38}, tensor("DOUBLE", 2, 8)
    write(
        line("InplaceFillScalar", selfRef=B, value=lowest),
        line("Cast", self=wide, dtype="BF16", out=B),
        line("Cat", tensors=[B, B], dim=0, out=tensor("BF16", 4, 8)),
        line("Muls", self=tensor("INT64", 2), other={"dtype": "INT64", "value": 2**40}, out=tensor("INT64", 2)),
    )
    assert cli("check t --soc 310p").code == 1
    result = cli("check t --soc 310p --json --as bf16=float16,float16=int8 --as double=float --as int64=int32")
    fill, cast, cat, muls = (call["args"] for call in json.loads(result.out)["calls"])
    assert fill["value"] == {"dtype": "FLOAT16", "value": -65504} and muls["other"]["value"] == 2**31 - 1
    assert (cast["self"]["dtype"], cast["dtype"], cast["out"]["dtype"]) == ("FLOAT", "FLOAT16", "FLOAT16")
    assert [x["dtype"] for x in cat["tensors"]] == ["FLOAT16"] * 2 and result.code == 0


def test_advice_builds_on_the_changes_that_were_given(cli):
    write(line("Neg", self=tensor("FLOAT", 2), out=tensor("FLOAT", 2)))
    assert "--as float32=float16" in flat(cli("check t --soc 310p --as float32=bf16").out)


@pytest.mark.parametrize("option", ["bf16", "bf16=", "bf16=half=int8", "bf16=triple", "bf16=half,bf16=float"])
def test_a_bad_as_is_named(cli, option):
    assert cli("check missing --as", option).is_one_line_error("--as: ")


def test_fallbacks_are_listed_by_calls_then_elements_with_a_dtype_that_helps(cli):
    def prod(size, times):
        x, out = tensor("DOUBLE", 4, size), tensor("DOUBLE", 4)
        return line("ProdDim", [("model.py", 3)], times, self=x, dim=1, keepDim=False, dtype="DOUBLE", out=out)

    def cast(source, size):
        return line("Cast", self=tensor(source, size), dtype="DOUBLE", out=tensor("DOUBLE", size))

    write(cast("FLOAT", 5), cast("FLOAT16", 9), prod(10, 2), prod(100, 1))
    first, second, third = json.loads(cli("check t --soc A2 --json").out)["ai_cpu"]
    assert [(each["count"], each["elements"]) for each in (first, second, third)] == [(3, 480), (1, 9), (1, 5)]
    assert first["kernels"] == ["ReduceProd"]
    assert first["to_ai_core"][0] == {"from": "DOUBLE", "to": "FLOAT", "only": None}
    assert third["to_ai_core"][0]["to"] != "FLOAT"  # which would be no cast at all
    assert "3 calls on 480 elements: ProdDim of float64 (its ReduceProd) at model.py:3 try float32" in flat(
        cli("check t --soc A2").out
    )
    assert not json.loads(cli("check t --soc A2 --json --as float64=float32").out)["ai_cpu"]


def test_a_missing_operator_is_not_hidden_by_its_dtype_and_has_its_sibling_named(cli):
    write(line("ForeachExp", x=[H, H], out=[H, H]), line("ForeachSqrt", x=[B], out=[B]))
    (cause,) = json.loads(cli("check t --soc 310p --json").out)["causes"]
    assert cause["siblings"] == {"ForeachExp": ["Exp"], "ForeachSqrt": ["Sqrt"]}
    out = cli("check t --soc 310p").out
    assert "try Exp for ForeachExp: the chip has it, and it takes the same operands" in out
    assert "record on that chip" in out and "record on that chip" not in cli("check t --soc A2").out


def test_the_table_leaves_out_what_says_nothing(cli):
    x = tensor("FLOAT", 1, 2, 8) | {"format": "NCL", "storage_shape": [16]}
    write(line("Clamp", self=x, clipValueMin=None, clipValueMax=ONE, out=x))
    assert "trace line 1  Clamp float32[1,2,8] clipValueMax=1:int64\n" in cli("check t --soc A2").out


def test_the_report_the_operator_and_the_page_say_how_a_verdict_is_known(cli, monkeypatch):
    monkeypatch.setattr(evidence, "all_evidence", lambda: {"Neg": {Family.A2: evidence.Evidence(400, 7)}})
    write(line("Neg", self=H, out=H), line("Abs", self=H, out=H))
    out = flat(cli("check t --soc A2,950").out)
    assert "on A2: compared with CANN's host code for 1 of 2 operators. From source and documentation only: Abs." in out
    assert "on 950: compared with CANN's host code for 0 of 2" in out
    known = json.loads(cli("check t --soc A2 --json").out)["evidence"]
    assert known["Neg"] == {"Ascend910B3": {"compared": 400, "unproved": 7}}
    assert "A2: compared with host code on 400 calls; 7 more reached closed code A3: from the source" in flat(
        cli("ops neg").out
    )
    assert verdicts_text(find_operator("Neg")) == "compared on 400 calls (7 more not proved) for A2 only"
    assert verdicts_text(find_operator("Abs")) == "from source and documentation only"


def test_a_terminal_gets_a_progress_bar_beside_a_clean_report(tmp_path):
    (tmp_path / "t").write_text(line("Neg", self=H, out=H))
    ours, theirs = pty.openpty()
    command, environment = [sys.executable, "-m", "aclnn", "check", "t", "--json"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while text := terminal.read(4096):
                shown += text
        assert json.load(process.stdout)["total"] == 1
    assert b"checking" in shown and b"100%" in shown
