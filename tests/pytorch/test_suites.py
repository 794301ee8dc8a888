"""`make torch-suites` survives what tests do, and excuses only what a cause explains."""

import json
import sys
from pathlib import Path

import pytest
from harness import HAS_TORCH_NPU, python

ROOT = Path(__file__).parents[2]
SUITE = """
import multiprocessing, os, unittest, torch

class Broken(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise KeyError("no fixture")
    def test_never_starts(self): pass

class Each(unittest.TestCase):
    def test_1_writes(self): open(__file__ + ".left", "w").close()
    def test_2_crashes(self): os.abort()
    def test_3_faults(self): torch.ones(2).npu().gather(0, torch.tensor([5]).npu()).cpu()
    def test_4_adds(self): self.assertEqual((torch.ones(2).npu() + 1).tolist(), [2, 2])
    def test_5_is_wrong(self):
        with self.subTest(): self.assertEqual(1, 2)
    def test_6_skips(self): self.skipTest("not here")
    def test_7_loses_a_rank(self):
        (rank := multiprocessing.get_context("fork").Process(target=int, args=["x"])).start(), rank.join()

if __name__ == "__main__":
    unittest.main()
"""


@pytest.mark.parametrize(
    ("test", "ending", "message", "verdict"),
    [
        ("A.test_int", "passed", "", "PASSES"),
        ("A.test_int", "skipped", "no INT32", "SKIPPED"),
        ("A.test_int", "raised", "no INT32 [status 161002]", "CHIP_REFUSES"),
        ("A.test_int", "raised", "no INT8 [status 161002]", "OURS"),
        ("A.test_other", "raised", "no INT32 [status 161002]", "OURS"),
        ("A.test_int", "raised", "no INT32 [status 207000]", "OURS"),
        ("A.test_int", "left out", "too large", "LEFT_OUT"),
        ("A.test_int", "crashed", "no INT32", "OURS"),
    ],
)
def test_sorting(monkeypatch, test, ending, message, verdict):
    monkeypatch.syspath_prepend(ROOT)
    from tools.torch_suites.outcomes import Cause, Outcome, Verdict, judge

    cause = Cause(Verdict.CHIP_REFUSES, "/test_b.py::* /test_a.py::*int", "raised: .*INT32", "aclnn_a.cpp:1")
    assert judge(Outcome("ops/test_a.py", test, ending, message), [cause])[0].name == verdict


@pytest.mark.skipif(not HAS_TORCH_NPU, reason="it needs torch_npu and PyTorch's CPU build")
def test_each_test_gets_its_own_ending(tmp_path, monkeypatch):
    pytest.importorskip("expecttest")
    monkeypatch.chdir(ROOT)
    (folder := tmp_path / "npu").mkdir()
    (folder / "test_each.py").write_text(SUITE)
    (folder / "test_uce.py").write_text(SUITE.split("class Each")[0])  # a name that is left out
    (folder / "test_unloadable.py").write_text("import no_such_module")
    tool = sys.executable, "-m", "tools.torch_suites", folder, "--results", tmp_path / "results"
    done = python("-m", "aclnn", "exec", "--soc", "910b", "--", *tool, TASK_QUEUE_ENABLE=1)
    endings = [json.loads(line)["ending"] for line in (tmp_path / "results").read_text().splitlines()]
    assert endings == [
        "raised",
        "passed",
        "crashed",
        "raised",
        "passed",
        "failed",
        "skipped",
        "raised",
        "left out",
        "raised",
    ], done.stderr
    assert (done.returncode, done.stdout.splitlines()[-1].split()) == (1, ["6", "ours"])
    assert len(list(folder.iterdir())) == 3
