"""The tests that can kill a mutant, with the likeliest first."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tools.mutants.runs import ON_IMPORT, Baseline
from tools.mutants.sample import Mutant

REFERENCE_TESTS = "tests/test_operator_docs.py"  # these see every declaration, and run none of its lines


class Selector:
    def __init__(self, baseline: Baseline, patience: float) -> None:
        self.baseline, self.patience = baseline, patience
        self.kills: dict[Path, Counter[str]] = defaultdict(Counter)

    def tests_for(self, mutant: Mutant) -> dict[str, float]:
        """With their seconds, as many as `patience` allows. Leaving some out can only make a mutant survive."""
        seconds, by_line = self.baseline.seconds, self.baseline.tests_by_line[mutant.path]
        lines_run = Counter(test for tests in by_line.values() for test in tests)
        own_folder = f"tests/{mutant.path.parts[2]}/"

        def promise(test: str) -> tuple[float, ...]:
            lines_a_second = lines_run[test] / (seconds[test] + 0.01)
            return self.kills[mutant.path][test], test.startswith(own_folder), lines_a_second

        chosen, spent = {}, 0.0
        for group in self._groups(mutant):
            for test in sorted(sorted(seconds.keys() & group - chosen.keys()), key=promise, reverse=True):
                if spent < self.patience:
                    chosen[test], spent = seconds[test], spent + seconds[test]
        return chosen

    def _groups(self, mutant: Mutant) -> Iterator[set[str]]:
        by_line = self.baseline.tests_by_line[mutant.path]

        def running(lines: Iterable[int]) -> set[str]:
            return {test for line in lines for test in by_line.get(line, ())}

        tree = ast.parse(mutant.original)
        around = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and mutant.line in _lines(node)]
        # A constant on a line of its own is never run.
        yield (direct := running([mutant.line]) or running(_lines(around[-1])))
        if ON_IMPORT in direct:
            names = {
                node.id
                for node in ast.walk(around[0])
                if isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name)
            }
            users = (node.lineno for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in names)
            yield running([*_lines(around[0]), *users])
            yield {test for test in self.baseline.seconds if test.startswith(REFERENCE_TESTS)}
            yield running(by_line)
            yield set(self.baseline.seconds)


def _lines(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, statement.end_lineno + 1)
