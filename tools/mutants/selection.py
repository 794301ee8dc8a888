"""The tests that can kill a mutant, with the likeliest first."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tools.mutants.probes import all_lines, own_lines
from tools.mutants.runs import ON_IMPORT, Baseline
from tools.mutants.sample import Mutant

# These look at what was declared, and so run none of its lines.
DECLARATION_TESTS = "tests/ops/test_declarations.py", "tests/ir/test_strictness.py", "tests/test_operator_docs.py"


class Selector:
    def __init__(self, baseline: Baseline, patience: float) -> None:
        self.baseline, self.patience = baseline, patience
        self.kills: dict[Path, Counter[str]] = defaultdict(Counter)

    def tests_for(self, mutant: Mutant) -> dict[str, float]:
        """With their seconds, as many as `patience` allows. Leaving some out can only make a mutant survive."""
        seconds, by_line = self.baseline.seconds, self.baseline.tests_by_line[mutant.path]
        lines_run = Counter(test for tests in by_line.values() for test in tests)
        kills, own_folder = self.kills[mutant.path], f"tests/{mutant.path.parts[2]}/"

        def promise(test: str) -> tuple[float, ...]:
            lines_a_second = lines_run[test] / (seconds[test] + 0.01)
            return kills[test], test.startswith(own_folder), lines_a_second

        chosen, spent = {}, 0.0
        for group in self._groups(mutant):
            for test in sorted(sorted(seconds.keys() & group - chosen.keys()), key=promise, reverse=True):
                if spent < self.patience:
                    chosen[test], spent = seconds[test], spent + (0 if kills[test] else seconds[test])
        return chosen

    def runs_on_import(self, mutant: Mutant) -> bool:
        return ON_IMPORT in self._running(mutant, [mutant.line])

    def _running(self, mutant: Mutant, lines: Iterable[int]) -> set[str]:
        return {test for line in lines for test in self.baseline.tests_by_line[mutant.path].get(line, ())}

    def _groups(self, mutant: Mutant) -> Iterator[set[str]]:
        around = _statements_around(mutant)
        # An `except` line is no statement.
        yield self._running(mutant, [mutant.line]) or self._running(mutant, own_lines(around[-1]))
        if self.runs_on_import(mutant):
            bound = {name.id for name in _names(around[0]) if isinstance(name.ctx, ast.Store)}
            users = (name.lineno for name in _names(ast.parse(mutant.original)) if name.id in bound)
            yield self._running(mutant, [*all_lines(around[0]), *users])
            yield {test for test in self.baseline.seconds if test.startswith(DECLARATION_TESTS)}
            yield self._running(mutant, self.baseline.tests_by_line[mutant.path])


def _statements_around(mutant: Mutant) -> list[ast.stmt]:
    """From the outermost to the innermost."""
    nodes = ast.walk(ast.parse(mutant.original))
    return [node for node in nodes if isinstance(node, ast.stmt) and mutant.line in all_lines(node)]


def _names(tree: ast.AST) -> Iterator[ast.Name]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Name))
