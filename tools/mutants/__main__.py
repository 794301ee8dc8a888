"""Usage: python -m tools.mutants [--seed N] [--count N] [PATH ...]"""

import argparse
import importlib.util
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools import mutants
from tools.mutants import runs
from tools.mutants.sample import Mutant, draw, find_sites
from tools.mutants.selection import REFERENCE_TESTS, Selector

ROOT = Path(__file__).resolve().parents[2]
LEAST_PERCENT = 95
_COPIED = "src", "tests", "tools", "docs"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.mutants", description=mutants.__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / "src/aclnn/ops", ROOT / "src/aclnn/ir"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--tests", nargs="+", default=["tests/ops", "tests/ir", REFERENCE_TESTS], metavar="PATH")
    parser.add_argument("--patience", type=float, default=20, help="seconds of tests after which a mutant survives")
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


@contextmanager
def planted(mutant: Mutant) -> Iterator[None]:
    def write(source: str) -> None:
        mutant.path.write_text(source)
        # Python would trust bytecode of the same second and length.
        Path(importlib.util.cache_from_source(mutant.path)).unlink(missing_ok=True)

    write(mutant.source)
    yield
    write(mutant.original)


def run(sample: list[Mutant], selector: Selector) -> Counter[str]:
    outcomes = Counter()
    for mutant in sample:
        tests = selector.tests_for(mutant)
        with planted(mutant):
            outcome, killer = runs.judge(tests)
        outcomes[outcome] += 1
        selector.kills[mutant.path][killer] += 1
        if outcome == "survived":
            print(f"{mutant.path}:{mutant.line} survives {len(tests)} tests\n{mutant.diff()}\n")
    return outcomes


def main() -> int:
    options = parse_options()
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
        outcomes = run(sample, Selector(baseline, options.patience))
    killed, seconds = len(sample) - outcomes["survived"], (sum(os.times()[:4]) - start) / len(sample)
    print(f"Killed {killed} of {len(sample)}, {killed / len(sample):.1%}; {LEAST_PERCENT}% must be.", end=" ")
    print(f"Of those, {outcomes['hung']} hung and {outcomes['crashed']} crashed. {seconds:.1f} CPU-seconds each.")
    return int(100 * killed < LEAST_PERCENT * len(sample))


if __name__ == "__main__":
    sys.exit(main())
