import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import aclnn
from aclnn.cli.main import COMMANDS
from aclnn.ops.declaration import Operator
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import parse_signature

LINES = (Path(__file__).parents[1] / "data" / "trace-v1.jsonl").read_text().splitlines()


@pytest.mark.parametrize(
    "words",
    [
        "ProdDim float16[2,3] -1 false float32",
        "aclnnProdDim FLOAT16:2x3 -1 False ACL_FLOAT float[2]",
        "prod_dim half(2,3) --dim -1 --keep-dim=0 --dtype fp32",
        "proddim dtype=float keepdim=false dim=-1 self=fp16[2x3] out=float:2",
        'ProdDim {"dtype":"FLOAT16","shape":[2,3]} -1 false float',
        "ProdDim [[1,2,3],[4,5,6]]:float16 -1 false float",
    ],
)
def test_spellings_of_one_call(cli, words):
    assert json.loads(cli(f"explain {words} --json").out)["args"] == {
        "self": {"dtype": "FLOAT16", "shape": [2, 3]},
        "dim": -1,
        "keepDim": False,
        "dtype": "FLOAT",
        "out": {"dtype": "FLOAT", "shape": [2]},
    }


@pytest.mark.parametrize("line", LINES, ids=range(3))
def test_a_trace_line_is_explained_on_its_chip_and_printed_as_words_that_read_back(cli, line):
    recorded = json.loads(line)
    words = cli("explain", line).out.splitlines()[0]
    for result in cli("explain --json", line), cli(f"explain {words} --json --soc {recorded['soc']}"):
        report = json.loads(result.out)
        assert report["args"] == recorded["args"]
        assert report["chips"][recorded["soc"]]["status"] == recorded["status"]


def test_an_accepted_call_shows_what_the_executor_has(cli):
    executor = aclnn.plan("Cast", aclnn.Tensor.meta("uint64", 999), "half", aclnn.Tensor.meta("half", 999))
    code, out, _ = cli("explain Cast uint64[999] float16")
    assert code == 0
    for part in "Contiguous -> Cast -> ViewCopy", "Cast (AICPU)", "slow AI CPU", f"{executor.workspace_size} bytes":
        assert part in out


def test_outputs_that_are_left_out_suit_each_chip(cli):
    call = "CtcLoss float[4,1,3] int64[2] [4] [2]"
    chips = json.loads(cli(f"explain {call} --soc A2,950 --json").out)["chips"]
    assert [verdict["status"] for verdict in chips.values()] == [0, 0]
    assert "[1,1,8]" in cli("run CtcLoss [[[-1,-2]]]:float [1]:int64 [1] [1] --soc A2").out


def test_a_refusal_says_why_and_who_accepts(cli):
    code, out, _ = cli("explain Cast bf16[2] float --soc 310p")
    assert code == 1
    assert all(part in out for part in ("161002", "EZ1001", "DT_BFLOAT16", "Ascend910B3"))
    assert "161001" in cli("explain Cast null float").out


@pytest.mark.parametrize("word", ["561103", "aclnn_err_inner_nullptr", "EZ1001"])
def test_a_status(cli, word):
    assert "561103 ACLNN_ERR_INNER_NULLPTR\n  A step inside" in cli(f"explain {word}").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain 123", "not a status"),
        ("explain float[2] half", "not an operator's name"),
        ("explain Cast float[2]", "no value for dtype; the call is Cast self dtype [out]"),
        ("explain Cast float[2] half half[2] 1", "too many"),
        ("explain Cast float[2] half --sco 950", "--sco is not a parameter"),
        ("explain Cast float[2] dtype=half dtype=half", "twice"),
        ("explain Cast float half", "needs a dtype and a shape"),
        ("explain Cast float[2 half", "write a tensor as"),
        ("explain Cast float[a] half", "expected integers"),
        ("explain Cast float[2] half --soc 123", "unknown chip"),
        ("explain ProdDim float[2] x true half", "dim: expected an integer"),
        ("explain {", "not JSON"),
    ],
)
def test_mistakes(cli, line, message):
    assert cli(line).is_one_line_error(message)


def test_a_misspelt_operator_is_not_known_and_gets_a_hint(cli):
    code, out, _ = cli("explain Csat float[2] half")
    assert code == 3 and "did you mean Cat, Cast" in out
    assert cli("ops Softmaks").is_one_line_error("did you mean Softmax", code=3)


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        *((word, "is missing or is for another chip") for word in ("561000", "561003", "561112", "EZ1013")),
        ("561107", "ASCEND_OPP_PATH is not set"),
        ("207000", "The limit is aclnn's"),
    ],
)
def test_a_status_names_its_usual_cause(cli, word, cause):
    assert cause in json.loads(cli(f"explain {word} --json").out)[0]["meaning"]


@pytest.mark.parametrize(
    "line", ["explain Neg float[2]", "run Neg [1]", "ops Neg", "check t", "cast x --to half -o y", "info"]
)
def test_the_ambiguous_chip_name_is_refused_with_both_meanings(cli, monkeypatch, line):
    if line != "info":
        assert cli(f"{line} --soc Ascend910B").is_one_line_error("ambiguous", "Ascend910A", "A2")
    if line.startswith(("explain", "run", "info")):
        monkeypatch.setenv("ACLNN_SOC", "Ascend910B")
        assert cli(line).is_one_line_error("ACLNN_SOC", "ambiguous", "Ascend910A", "A2")


def test_ops_shows_every_declaration(cli):
    listed = cli("ops").out
    for name, operator in all_operators().items():
        assert operator.summary in listed
        assert f"aclnn{name}GetWorkspaceSize(" in cli(f"ops {name}").out
    rows = [line.split() for line in cli("ops cast --soc 310p,910b").out.splitlines()]
    assert ["-", "yes", "BF16"] in rows


def test_a_new_operator_needs_no_code_here(cli, monkeypatch):
    def compose(call, x, wide, out):
        all_operators()["Cast"].compose(call, x, out.dtype, out)

    def results(x, wide):
        return [(aclnn.DType.INT64 if wide else aclnn.DType.INT32, x.shape)]

    _, params = parse_signature("Whole(Tensor x, bool wide, out Tensor y)", {})
    monkeypatch.setitem(
        all_operators(), "Whole", Operator("Whole", "", "", "whole.h", "math", params, results, compose)
    )
    assert "const aclTensor* x, bool wide, aclTensor* y" in cli("ops whole").out
    assert cli("explain Whole float[2] true").code == 0
    assert cli("run Whole [1.5,2.5] wide=true").out == "y: int64[2]\n[1, 2]\n"


def test_info(cli, monkeypatch):
    monkeypatch.setenv("ACLNN_SOC", "910b")
    monkeypatch.setenv("PATH", "")
    facts = json.loads(cli("info --json").out)
    assert (facts["version"], facts["chip"]) == (aclnn.__version__, "Ascend910B3")
    assert facts["threads"] == aclnn.get_num_threads() and facts["cache"].startswith(os.environ["ACLNN_CACHE_DIR"])
    assert "none found" in cli("info").out


def test_every_command_has_help(cli):
    listed = cli("--help").out
    assert all(f"  {name} " in listed and cli(f"{name} --help").code == 0 for name in COMMANDS)


def test_a_command_loads_only_what_it_needs_and_asking_is_not_traced(tmp_path):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from aclnn.cli.main import main; main()"
    command = [sys.executable, "-c", code, "explain", "Cast", "float[2]", "half"]
    loaded = subprocess.check_output(command, text=True, env=os.environ | {"ACLNN_TRACE": str(tmp_path / "t")})
    assert not {"aclnn.cli.cast", "aclnn.cli.demo", "sqlite3", "safetensors", "llvmlite"} & set(loaded.split())
    assert not os.listdir(tmp_path)
