"""Runs unittest files through torch_npu, unchanged, and says whose each failure is.

Usage: aclnn exec --soc 910b -- python -m tools.torch_suites [--results FILE [--only ours]] FOLDER_OR_FILE...

Each `test_*.py` runs as a script, in a copy of its folder. The task queue is off unless TASK_QUEUE_ENABLE is set. A
failure is ours unless tools/torch_suites/causes/ explains it, and then the exit code is 1.
"""

import argparse
import itertools
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from tools.torch_suites import running
from tools.torch_suites.causes import known_causes
from tools.torch_suites.outcomes import WHOLE_FILE, Outcome, Verdict, judge, label

CAUSES = known_causes()
RUN_AGAIN = {"failed": set(Verdict) - {Verdict.PASSES, Verdict.SKIPPED}, "ours": {Verdict.OURS}, "new": set()}

Results = dict[str, dict[str, Outcome]]  # by file and test


def add(results: Results, outcome: Outcome) -> None:
    tests = results.setdefault(outcome.file, {})
    tests.pop(WHOLE_FILE, None)
    tests[outcome.test] = outcome


def read(path: str) -> Results:
    """A test's last line counts."""
    results: Results = {}
    with open(path) as file:
        for row in map(json.loads, file):
            add(results, Outcome(*(row[field] for field in Outcome._fields)))
    return results


def run(files: list[Path], earlier: Results, options: argparse.Namespace) -> Iterator[Outcome]:
    chosen: dict[Path, set[str]] = {}
    for file in files:
        tests = earlier.get(label(file))
        if tests is None:
            chosen[file] = {WHOLE_FILE}
        elif again := {test for test in tests if judge(tests[test], CAUSES)[0] in RUN_AGAIN[options.only]}:
            chosen[file] = again
    if chosen:
        running.import_torch_npu()
    for folder, its_files in itertools.groupby(chosen, lambda file: file.parent):
        with running.copy_of(folder) as copy:
            for file in its_files:

                def is_wanted(test: str, names: set[str] = chosen[file]) -> bool:
                    return fnmatchcase(test, f"*{options.k}*") and not names.isdisjoint({test, WHOLE_FILE})

                # All at once, so that an interrupted run leaves no file half recorded.
                yield from list(running.outcomes(copy / file.name, is_wanted, options.timeout))


def report(outcomes: list[Outcome]) -> Counter[Verdict]:
    judged = [(outcome, *judge(outcome, CAUSES)) for outcome in outcomes]
    explained = Counter((verdict, why) for _, verdict, why in judged if why)
    for (verdict, why), count in sorted(explained.items(), key=lambda item: item[0][0].name):
        print(f"{verdict.name}, {count}: {why}")
    for outcome, verdict, _ in judged:
        if verdict == Verdict.OURS:
            print(f"OURS: {outcome.name} {outcome.ending}: {outcome.message[:400]}")
    counts = Counter(verdict for _, verdict, _ in judged)
    print(f"\n{len(outcomes)} tests of {len({outcome.file for outcome in outcomes})} files")
    for verdict in Verdict:
        print(f"{counts[verdict]:6} {verdict.value}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="FOLDER_OR_FILE")
    parser.add_argument("-k", default="", metavar="PATTERN", help="only tests with this in their Class.method")
    parser.add_argument("--timeout", type=float, default=300, help="the seconds after which a test hangs")
    parser.add_argument("--results", default=os.devnull, help="a file to add each test's outcome to, as JSON lines")
    parser.add_argument(
        "--only", choices=RUN_AGAIN, help="go on from --results: run the files that it lacks, and these tests again"
    )
    parser.add_argument("--fork-ranks", action="store_true", help="fork what tests spawn, to spare each its imports")
    options = parser.parse_args()
    if options.fork_ranks:
        running.spawn_from_a_server()
    files = []
    for path in map(Path.resolve, options.paths):
        files += [path] if path.is_file() else sorted(path.glob("test_*.py")) or parser.error(f"no tests in {path}")
    if options.only and not os.path.isfile(options.results):
        parser.error("--only needs the --results of an earlier run")
    results = read(options.results) if options.only else {}
    with open(options.results, "a") as file:
        for outcome in run(files, results, options):
            add(results, outcome)
            verdict, why = judge(outcome, CAUSES)
            print(json.dumps(outcome._asdict() | {"verdict": verdict.name, "why": why}), file=file, flush=True)
    labels = dict.fromkeys(map(label, files))
    return bool(report([outcome for each in labels for outcome in results.get(each, {}).values()])[Verdict.OURS])


if __name__ == "__main__":
    sys.exit(main())
