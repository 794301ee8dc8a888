"""Each operator's first case through the built libraries, sanitized and traced. A process has one chip."""

import json
import os
import sys
from pathlib import Path

import pytest
from first_cases import Remote, first_run, run_first_case
from harness import python
from tables import TABLES

PROGRAM = Path(__file__).parent / "programs" / "any_call.py"
CHIP_OF = {name: first_run(name)[0] for name in TABLES}


@pytest.mark.parametrize("chip", sorted(set(CHIP_OF.values())))
def test_values_findings_and_trace(kit, tmp_path, chip):
    names = [name for name in TABLES if CHIP_OF[name] == chip]
    trace, log, wrong = tmp_path / "calls.jsonl", tmp_path / "stderr", {}
    settings = {"ACLNN_SOC": chip, "ACLNN_SANITIZE": "strict", "ACLNN_TRACE": str(trace)}
    with log.open("w") as stderr:
        environment = os.environ | settings | {"LD_LIBRARY_PATH": f"{kit.root}/lib64"}
        remote = Remote([sys.executable, PROGRAM], env=environment, stderr=stderr)
    try:
        for name in names:
            try:
                run_first_case(name, remote)
            except AssertionError as error:
                wrong[name] = str(error)
    finally:
        exit_code = remote.finish()
        print(log.read_text())
    assert (wrong, exit_code, log.read_text()) == ({}, 0, "")

    records = [json.loads(line) for line in trace.read_text().splitlines()]
    assert [record["op"] for record in records] == names
    assert all(record["soc"].startswith(chip) and record["status"] == 0 for record in records)
    checked = python("-m", "aclnn", "check", trace, "--soc", chip)
    assert checked.returncode == 0 and checked.stdout.startswith(f"{len(names):,} call"), (
        checked.stdout + checked.stderr
    )
