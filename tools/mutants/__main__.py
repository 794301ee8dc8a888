"""Usage: python -m tools.mutants [--seed N] [--count N] [PATH ...]"""

import argparse
import os
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools import mutants
from tools.mutants import runs
from tools.mutants.planting import can_swap_code, on_disk, swap_code
from tools.mutants.runs import Verdict
from tools.mutants.sample import Mutant, draw, find_sites
from tools.mutants.selection import Selector

ROOT = Path(__file__).resolve().parents[2]
LEAST_PERCENT = 95
_TESTS = "tests/ops", "tests/ir", "tests/test_operator_docs.py"
_COPIED = "src", "tests", "tools", "docs"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.mutants", description=mutants.__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / "src/aclnn/ops", ROOT / "src/aclnn/ir"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--tests", nargs="+", default=_TESTS, metavar="PATH")
    parser.add_argument("--patience", type=float, default=10, help="seconds of tests after which a mutant survives")
    options = parser.parse_args()
    files = set()
    for path in map(Path.resolve, options.paths):
        if not (path.exists() and path.is_relative_to(ROOT / "src/aclnn")):
            parser.error(f"{path} is no file or folder of src/aclnn")
        files.update(path.rglob("*.py") if path.is_dir() else [path])
    options.paths = sorted(path.relative_to(ROOT) for path in files)
    return options


@contextmanager
def in_a_copy() -> Iterator[None]:
    """The copy is the working directory, and where this process and its children find the package."""
    with tempfile.TemporaryDirectory(prefix="aclnn-mutants-") as folder:
        for name in _COPIED:
            shutil.copytree(ROOT / name, Path(folder, name), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        sys.path.insert(0, f"{folder}/src")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (sys.path[0], os.environ.get("PYTHONPATH"))))
        os.environ.setdefault("ACLNN_TEST_CACHE_DIR", f"{folder}/kernels")
        os.chdir(folder)
        yield


def run(sample: list[Mutant], selector: Selector) -> list[tuple[Mutant, str]]:
    """Each mutant with its outcome. Most need no import of their own, and share one collection of the tests."""
    seconds = selector.baseline.seconds

    def try_afresh(mutant: Mutant) -> Verdict:
        tests = selector.tests_for(mutant)
        with on_disk(mutant):
            return runs.with_collected(tests, lambda items: runs.judge(items, tests)) or Verdict("failed")

    def try_late(items: runs.Items, mutant: Mutant) -> Verdict:
        with on_disk(mutant):
            verdict = runs.judge(items, selector.tests_for(mutant), lambda: swap_code(mutant))
        selector.kills[mutant.path][verdict.killer] += 1
        return verdict

    def finish(items: runs.Items) -> list[tuple[Mutant, str]]:
        verdicts = early | {mutant: try_late(items, mutant) for mutant in sample if mutant not in early}
        # A test that passes only after some other one would kill anything.
        killers = {killer for _, killer in verdicts.values() if killer}
        unsound = {test for test in killers if runs.judge(items, {test: seconds[test]}).outcome != "survived"}
        return [(each, "survived" if verdicts[each].killer in unsound else verdicts[each].outcome) for each in sample]

    early = {each: try_afresh(each) for each in sample if selector.runs_on_import(each) or not can_swap_code(each)}
    return runs.with_collected(seconds, finish)


def main() -> int:
    options = parse_options()
    warnings.simplefilter("ignore", SyntaxWarning)  # some mutants compare a literal by `is`
    with in_a_copy():
        sites, left_out = find_sites(options.paths)
        if options.count < 1 or not (sample := draw(sites, options.seed, options.count)):
            sys.exit("There is nothing to mutate.")
        rules = "".join(f"; not {number} {rule}" for rule, number in left_out.items())
        print(f"{len(sample)} of {len(sites)} mutants in {len(options.paths)} files, seed {options.seed}{rules}.\n")
        runs.preload()
        baseline = runs.measure(options.tests, options.paths)
        for test in sorted(baseline.failed):
            print(f"Not used, as it fails with no mutant: {test}")
        start = sum(os.times()[:4])
        results = run(sample, Selector(baseline, options.patience))
    for mutant in sorted(mutant for mutant, outcome in results if outcome == "survived"):
        print(f"{mutant.path}:{mutant.line} survives\n{mutant.diff()}\n")
    outcomes = Counter(outcome for _, outcome in results)
    killed, seconds = len(sample) - outcomes["survived"], (sum(os.times()[:4]) - start) / len(sample)
    print(f"Killed {killed} of {len(sample)}, {killed / len(sample):.1%}; {LEAST_PERCENT}% must be.", end=" ")
    print(f"Of those, {outcomes['hung']} hung and {outcomes['crashed']} crashed. {seconds:.1f} CPU-seconds each.")
    return int(100 * killed < LEAST_PERCENT * len(sample))


if __name__ == "__main__":
    sys.exit(main())
