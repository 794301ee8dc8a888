"""torchrun with the hccl back end, and nothing set."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import HAS_TORCH_NPU

pytestmark = pytest.mark.skipif(not HAS_TORCH_NPU, reason="it needs torch_npu and PyTorch's CPU build")
TOOL = Path(__file__).parents[2] / "tools" / "torch_ranks.py"
# torchrun's own store listens on every interface, so the job gets a network of its own.
ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def test_training_and_generation_on_two_ranks():
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"], capture_output=True).returncode:
        pytest.skip("it needs iproute2, and the right to make a network namespace")
    jobs = ["ddp", "fsdp", "generate"]
    under_exec = sys.executable, "-m", "aclnn", "exec", "--soc", "910b", "--", sys.executable
    torchrun = "-m", "torch.distributed.run", "--master-port", "29500", "--nproc-per-node", "2"
    command = [*ALONE, *under_exec, *torchrun, TOOL, "--tiny", "--steps", "3", *jobs]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    verdicts = [line.partition(":")[0] for line in done.stdout.splitlines()]
    assert (done.returncode, verdicts) == (0, [f"{job} on 2 ranks agrees" for job in jobs]), done.stderr
    assert "sanitizer" not in done.stderr
