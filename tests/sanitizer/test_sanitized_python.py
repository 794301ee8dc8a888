import ast
import os
import platform
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

TWINS = Path(__file__).parent / "programs" / "twins.py"
SOURCE = TWINS.read_text()
SCENARIOS = {
    node.name: node for node in ast.parse(SOURCE).body if isinstance(node, ast.FunctionDef) and ast.get_docstring(node)
}
PRELUDE = """
import aclnn, numpy as np
out, stream = np.ones(8, np.float32), aclnn.Stream()
aclnn.plan("Cast", np.ones(8, np.float16), "FLOAT", out).run(stream=stream)
"""


def run(setting, *arguments):
    environment = os.environ | {"ACLNN_SANITIZE": setting}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120)


def expectation(name):
    kind, count, words = re.fullmatch(r"([a-z-]+)(?: x(\d+))?: (.*)", ast.get_docstring(SCENARIOS[name])).groups()
    return kind, int(count or 1), words.split("; ")


@cache
def reports(twin, setting="1"):
    done = run(setting, TWINS, twin, *SCENARIOS)
    assert done.returncode == 0, done.stderr
    return {name: lines for name, *lines in map(str.splitlines, done.stderr.split("== ")[1:])}


@pytest.mark.parametrize("setting", ["1", ""])
@pytest.mark.parametrize("name", [*SCENARIOS, "end"])
def test_the_innocent_twin_is_silent(name, setting):
    assert reports("innocent", setting)[name] == []


@pytest.mark.parametrize("setting", ["1", ""])
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_guilty_twin_is_named_once(name, setting):
    if not setting and "Stream()" not in ast.unparse(SCENARIOS[name]):
        assert reports("guilty", setting)[name] == []
        return
    (finding,) = reports("guilty", setting)[name]
    kind, _, words = expectation(name)
    assert finding.startswith(f"aclnn: sanitizer: {kind} in ")
    lines = range(SCENARIOS[name].lineno, SCENARIOS[name].end_lineno + 1)
    sites = [f"{name} ({TWINS}:{line})" for line in lines if SOURCE.splitlines()[line - 1].endswith("# here")]
    assert sites and [part for part in (*words, *sites) if part not in finding] == []


def test_the_summary_counts_repeats():
    counts = Counter()
    for kind, count, _ in map(expectation, SCENARIOS):
        counts[kind] += count
    (summary,) = reports("guilty")["end"]
    assert f"{counts.total()} findings ({', '.join(f'{count} {kind}' for kind, count in counts.items())})" in summary


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc tells a handler the exit code")
@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("stream.synchronize(); aclnn.prod(out)", 0),
        ("aclnn.prod(out)", 66),
        ("aclnn.prod(out); raise SystemExit(3)", 3),
        ("aclnn.prod(out); 1 / 0", 1),
    ],
)
def test_strict_replaces_only_success(ending, code):
    done = run("strict", "-c", f"{PRELUDE}print('buffered'); {ending}")
    assert (done.returncode, done.stdout) == (code, "buffered\n")


def test_nothing_is_imported_when_it_is_off():
    script = "import sys, aclnn.toolkit.dispatch; print([name for name in sys.modules if 'sanitizer' in name])"
    done = run("0", "-c", f"{PRELUDE}aclnn.prod(out)\n{script if sys.platform == 'linux' else 'print([])'}")
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_by_default_it_is_loaded_with_the_first_stream():
    script = """
import sys, aclnn, numpy as np
x = np.ones(2, np.float32)
aclnn.prod(x), aclnn.plan("Cast", x, "FLOAT", x.copy()).run()
print("aclnn.observers.sanitizer" in sys.modules)
aclnn.Stream()
print("aclnn.observers.sanitizer" in sys.modules)
"""
    done = run("", "-c", script)
    assert (done.stdout, done.stderr) == ("False\nTrue\n", "")


def test_a_pytorch_storage_that_moved_is_forgotten():
    pytest.importorskip("torch")
    script = """
import aclnn, torch
from aclnn.observers.sanitizer import order
out = torch.ones(8)
aclnn.plan("Cast", torch.ones(8), "FLOAT", out).run(stream=aclnn.Stream())
aclnn.prod(out)
(access,) = next(iter(order.busy)).accesses()[1]._oldest_first.values()
assert access.owner()
out.resize_(1 << 20)
assert access.owner() is None
"""
    done = run("1", "-c", script)
    assert done.returncode == 0 and done.stderr.startswith("aclnn: sanitizer: missing-sync in aclnnProd"), done.stderr
