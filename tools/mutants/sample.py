"""The mutants that Cosmic Ray's own operators make of some files, and a seeded sample of them."""

import ast
import difflib
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from parso.tree import NodeOrLeaf

# What is compared with `is` here is a singleton, and most of what is compared with `==` is a small integer.
_SAME_TEST = re.compile(r"_(Is_Eq|Eq_Is|IsNot_NotEq|NotEq_IsNot)$")


class Site(NamedTuple):
    path: Path
    line: int
    operator: str
    occurrence: int


class Mutant(NamedTuple):
    path: Path
    line: int
    original: str
    source: str

    def diff(self) -> str:
        # Some operators leave stray spaces.
        before, after = ([line.rstrip() for line in text.splitlines()] for text in (self.original, self.source))
        return "\n".join(islice(difflib.unified_diff(before, after, n=0, lineterm=""), 3, None))


def find_sites(paths: Iterable[Path]) -> tuple[list[Site], Counter[str]]:
    """With the number that each rule leaves out."""
    classes = {name: plugins.get_operator(name) for name in sorted(plugins.operator_names())}
    operators = {name: each() for name, each in classes.items() if not each.arguments()}
    sites, left_out = [], Counter()
    for path in paths:
        source = path.read_text()
        annotations = list(_annotations(ast.parse(source)))
        nodes = list(filter(_may_mutate, ast_nodes(get_ast(source))))
        for name, operator in operators.items():
            starts = (start for node in nodes for start, _ in operator.mutation_positions(node))
            for occurrence, start in enumerate(starts):
                if any(first <= start < last for first, last in annotations):
                    left_out["in annotations"] += 1
                elif _SAME_TEST.search(name):
                    left_out["that swap `is` and `==`"] += 1
                else:
                    sites.append(Site(path, start[0], name, occurrence))
    return sites, left_out


def draw(sites: list[Site], seed: int, count: int) -> list[Mutant]:
    """Whatever is not Python any more is passed over, since any test would kill it."""
    shuffled = random.Random(seed).sample(sites, len(sites))
    return list(islice(filter(_compiles, map(mutate, shuffled)), count))


def mutate(site: Site) -> Mutant:
    original = site.path.read_text()
    operator = plugins.get_operator(site.operator)()
    return Mutant(site.path, site.line, original, mutate_code(original, operator, site.occurrence))


def _may_mutate(node: NodeOrLeaf) -> bool:
    """Only for speed: no operator looks at these."""
    is_punctuation = node.type == "operator" and node.value in "()[]{},.:="
    return not is_punctuation and node.type not in ("name", "string", "newline", "trailer", "atom_expr", "param")


def _compiles(mutant: Mutant) -> bool:
    try:
        compile(mutant.source, mutant.path, "exec")
    except SyntaxError:
        return False
    return True


def _annotations(tree: ast.AST) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    for node in ast.walk(tree):
        if each := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield (each.lineno, each.col_offset), (each.end_lineno, each.end_col_offset)
