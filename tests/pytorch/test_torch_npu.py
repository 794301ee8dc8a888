"""The unmodified torch_npu wheel under `aclnn exec`. `pip install ".[torch]"` brings it."""

import json
import sys
from pathlib import Path

import pytest
from harness import HAS_TORCH_NPU, python

pytestmark = pytest.mark.skipif(not HAS_TORCH_NPU, reason="it needs torch_npu and PyTorch's CPU build")
SCRIPTS = Path(__file__).parent / "scripts.py"


def run(names, *options, **environment):
    command = "-m", "aclnn", "exec", "--soc", "910b", *options, "--", sys.executable, SCRIPTS, *names.split()
    done = python(*command, OMP_NUM_THREADS=1, **environment)
    assert (done.returncode, done.stdout.split()) == (0, names.split()), done.stderr
    assert "sanitizer" not in done.stderr
    return done.stderr


def test_training_and_the_runtime_by_default():
    eager = "training mixed_precision queue devices streams allocator seeds saving workers polling"
    graphed = "graph_replays graph_updates graphed_training graphed_serving graph_refusals"
    run(f"{eager} {graphed} refusal lack", "--devices", "3")


def test_with_both_phases_on_the_queue_and_expandable_segments():
    printed = run(
        "training recurrent queue streams allocator queued_refusal",
        TASK_QUEUE_ENABLE=2,
        PYTORCH_NPU_ALLOC_CONF="expandable_segments:True",
    )
    assert "aclnnMatmul: self is DT_INT32; Ascend910B3 takes" in printed


def test_single_operators_and_refusals_without_the_queue():
    served = "private_formats convolutions distances gru adam adam_w gathered_statistics overlaps"
    served += " compiled_ctc_loss draws own_operators latent_prolog"
    run(f"queue streams {served} what_we_lack graph_updates graph_refusals refusal lack", TASK_QUEUE_ENABLE=0)


@pytest.mark.parametrize(
    ("names", "chip"), [("training_in_private_formats quantised_weights", "910b"), ("packed_floats", "950")]
)
def test_weights_in_private_formats(names, chip):
    run(names, "--soc", chip)


def test_a_convolutional_network_before_a2():
    run("images_before_a2", "--soc", "310p")


def test_blocking_launches_and_a_trace(tmp_path):
    run("queue refusal lack", "--trace", tmp_path / "calls.jsonl", ASCEND_LAUNCH_BLOCKING=1)
    records = map(json.loads, (tmp_path / "calls.jsonl").read_text().splitlines())
    names = [record["op"] for record in records for _ in range(record["count"])]
    assert (names.count("Adds"), names.count("Mul")) == (200, 200)


def test_torch_alone_still_imports_and_loads_the_wheel_again_under_exec(monkeypatch):
    monkeypatch.delenv("TORCH_DEVICE_BACKEND_AUTOLOAD", raising=False)
    inner = [
        sys.executable,
        "-m",
        "aclnn",
        "exec",
        "--",
        sys.executable,
        "-c",
        "import torch; print(torch.ones(1).npu())",
    ]
    done = python("-c", f"import subprocess, torch; print(hasattr(torch, 'npu'), flush=True); subprocess.run({inner})")
    assert done.stdout == "False\ntensor([1.], device='npu:0')\n", done.stderr
