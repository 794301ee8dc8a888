"""The demo's PyTorch job, run as anyone would run it."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.padding import Padding

SCRIPT = """\
import torch, torch_npu
torch.manual_seed(0)
model, x = torch.nn.Linear(4, 1).to("npu"), torch.randn(64, 4).to("npu")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(21):
    loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    if step % 10 == 0:
        print(f"step {step:2} on {loss.device}: loss {loss.item():.4f}")
"""


def show_torch_job(console: Console) -> None:
    if importlib.util.find_spec("torch_npu") is None:
        return console.print('\nTo see PyTorch train on npu too: pip install ".[torch]", as docs/pytorch.md says')
    console.print("\n4. Train with PyTorch on npu, through the unmodified torch_npu wheel", style="bold")
    console.print(Padding.indent(SCRIPT.rstrip(), 3), style="dim")
    console.print("   $ aclnn exec --soc 910b -- python train.py", style="cyan")
    with tempfile.TemporaryDirectory() as folder, console.status("loading PyTorch"):
        (script := Path(folder, "train.py")).write_text(SCRIPT)
        command = [sys.executable, "-m", "aclnn", "exec", "--soc", "910b", "--", sys.executable, str(script)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    console.print(Padding.indent(done.stdout.rstrip(), 3))
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        console.print(Padding.indent(f"It failed: {cause}\ndocs/pytorch.md says what it needs.", 3), style="yellow")
