"""Which lines have run. A probe before each statement, unlike tracing, does not slow down all other code."""

import ast
import builtins
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

_PROBE = "__probe__"


class Probes:
    """From now on, these files are imported with probes."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._places: list[tuple[Path, range]] = []
        self._reached: set[int] = set()
        by_name, plain_code = {str(path.resolve()): path for path in paths}, SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._probed(by_name[loader.path]) if loader.path in by_name else plain_code(loader, name)

        SourceFileLoader.get_code = get_code
        setattr(builtins, _PROBE, self._reached.add)

    def take(self) -> set[tuple[Path, int]]:
        """The lines that have run since the last call."""
        places = [self._places[number] for number in self._reached]
        self._reached.clear()
        return {(path, line) for path, lines in places for line in lines}

    def _probed(self, path: Path) -> CodeType:
        def probe(node: ast.AST) -> ast.Call:
            self._places.append((path, own_lines(node)))
            return ast.copy_location(
                ast.Call(ast.Name(_PROBE, ast.Load()), [ast.Constant(len(self._places) - 1)], []), node
            )

        def with_probes(block: list[ast.stmt]) -> Iterable[ast.stmt]:
            for statement in block:
                if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):  # a docstring
                    yield ast.Expr(probe(statement))
                yield statement

        tree = ast.parse(path.read_text())
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.Lambda):
                node.body = ast.BoolOp(ast.Or(), [probe(node), node.body])
            for name in ("body", "orelse", "finalbody"):
                if isinstance(block := getattr(node, name, None), list):
                    setattr(node, name, list(with_probes(block)))
        return compile(ast.fix_missing_locations(tree), path.resolve(), "exec")


def all_lines(node: ast.AST) -> range:
    return range(min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))), node.end_lineno + 1)


def own_lines(node: ast.AST) -> range:
    """Without those of a block inside it."""
    lines, body = all_lines(node), getattr(node, "body", None)
    return range(lines.start, max(all_lines(body[0]).start, node.lineno + 1)) if isinstance(body, list) else lines
