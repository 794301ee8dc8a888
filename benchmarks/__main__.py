"""Times aclnn beside PyTorch, NumPy, ONNX Runtime and a threaded copy, and holds the results against the targets."""

import argparse
import json
import re
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import aclnn
from benchmarks import report, targets, timing
from benchmarks.contestants import CONTESTANTS, Unavailable
from benchmarks.model_rows import MODEL_ROWS
from benchmarks.operator_rows import OPERATOR_ROWS
from benchmarks.overheads import OVERHEADS
from benchmarks.rows import ROWS

_PEERS = [name for name in CONTESTANTS if name != "aclnn"]
_ALL_ROWS = MODEL_ROWS + ROWS + OPERATOR_ROWS
_GROUPS = {
    **{row.group: [r for r in _ALL_ROWS if r.group == row.group] for row in _ALL_ROWS},
    "operators": OPERATOR_ROWS,
}


def main() -> None:
    measures = {f"overhead {measure.__name__}": measure for measure in OVERHEADS}
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", metavar="REGEX", default="", help="run the rows and overheads whose names match")
    parser.add_argument(
        "--group",
        nargs="+",
        choices=_GROUPS,
        help="run only these rows; 'operators' is all but 'functions' and 'model-work'",
    )
    parser.add_argument("--peers", nargs="+", choices=_PEERS, default=_PEERS, help="'copy' alone is quick, for tuning")
    parser.add_argument("--no-overheads", action="store_true", help="run only rows")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write every sample and finding")
    parser.add_argument(
        "--update-docs", action="store_true", help="rewrite the tables and chart of the performance page"
    )
    options = parser.parse_args()
    try:
        is_chosen = re.compile(options.only).search
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    grouped = dict.fromkeys(row for group in options.group or _GROUPS for row in _GROUPS[group])
    rows = [row for row in grouped if is_chosen(row.name)]
    overheads = [name for name in measures if is_chosen(name) and not (options.no_overheads or options.group)]
    if not rows and not overheads:
        parser.error(f"no name matches {options.only!r}; --list prints them")
    if options.update_docs and (options.only or options.group or options.no_overheads or options.peers != _PEERS):
        parser.error("--update-docs needs a whole run")
    if options.list:
        print(*(row.name for row in rows), *overheads, sep="\n")
        return

    if torch.get_num_threads() != aclnn.get_num_threads():
        torch.set_num_threads(aclnn.get_num_threads())
    threadpool_limits(aclnn.get_num_threads(), "blas")
    print(report.hardware())
    if rows:
        print(f"\n{report.row_line(report.COLUMNS)}")
    results, skipped = [], []
    for row in rows:
        try:
            results.append(timing.measure(row, options.peers))
        except Unavailable as reason:
            skipped.append(targets.Finding(row.name, f"not measured: {reason}"))
        else:
            print(report.row_line(report.cells(results[-1])), flush=True)
    print()
    findings = []
    for finding in chain(targets.evaluate(results), skipped, *(measures[name]() for name in overheads)):
        findings.append(finding)
        print(report.finding_line(finding), flush=True)

    if options.json:
        record = {"hardware": report.hardware(), "rows": results, "findings": findings}
        options.json.write_text(json.dumps(record, default=asdict, indent=1))
    if options.update_docs:
        report.update_docs(results, findings)


if __name__ == "__main__":
    main()
