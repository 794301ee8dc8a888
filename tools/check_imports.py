"""Fails if a layer of the package imports one that it may not. Usage: check_imports.py [package folder]"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = "aclnn"
MAY_IMPORT = {
    "core": "",
    "ir": "core",
    "level0": "core ir",
    "ops": "core ir level0",
    "backends": "core ir",
    "plans": "core ir level0 ops backends",
    "device": "core ir level0 ops backends plans",
    "observers": "core ir level0 ops backends plans device",
    "functions": "core ir level0 ops backends plans device observers",
    "toolkit": "core ir level0 ops backends plans device observers functions",
    "files": "core observers",
    "testing": "core ir level0 ops backends plans device observers functions files",
    "cli": "core ir level0 ops backends plans device observers functions toolkit files testing",
}
# The top `__init__` re-exports this layer, so importing it or one of its names counts as importing the layer.
PUBLIC_SURFACE = "functions"
LOADERS = ("import_module", "__import__")


def imported_names(tree: ast.AST, package: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    """Each line and absolute dotted name, also inside functions and under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from ((node.lineno, ".".join(filter(None, (*base, node.module, alias.name)))) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in LOADERS:
            yield from ((node.lineno, str(arg.value)) for arg in node.args[:1] if isinstance(arg, ast.Constant))


def violations(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).parts
        if parts == ("__init__.py",):
            continue
        layer = "cli" if parts == ("__main__.py",) else parts[0]
        if layer not in MAY_IMPORT:
            yield f"{path}:1: {layer} is not a layer; add it to MAY_IMPORT"
            continue
        allowed = {layer, *MAY_IMPORT[layer].split()}
        for line, name in imported_names(ast.parse(path.read_bytes(), str(path)), (PACKAGE, *parts[:-1])):
            top, below, *_ = *name.split("."), ""
            if top == PACKAGE and (below if below in MAY_IMPORT else PUBLIC_SURFACE) not in allowed:
                yield f"{path}:{line}: {layer} may not import {name}"


def main() -> int:
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent / "src" / PACKAGE
    found = list(violations(root)) if (root / "__init__.py").is_file() else [f"{root} is not a package"]
    print("\n".join(found) or "Every import points down the layers.")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
