"""All that is generated from the declarations, by its path."""

import json
from pathlib import Path

from aclnn.ops.declaration import HOMES
from aclnn.ops.description import ROUNDINGS
from aclnn.ops.registry import INDEX, all_operators
from tools.reference.pages import pages
from tools.reference.stubs import stub_text
from tools.reference.survey import ROOT, survey

DOCS = ROOT / "docs"
STUBS = ROOT / "src/aclnn/functions/operators.pyi"


def generated_files() -> dict[Path, str]:
    roundings = {name: survey(operator).rounding for name, operator in all_operators().items()}
    files = {STUBS: stub_text(), ROUNDINGS.resolve(): json.dumps(roundings, indent=0, ensure_ascii=False) + "\n"}
    return files | {INDEX.resolve(): index_text()} | {DOCS / name: text for name, text in pages().items()}


def index_text() -> str:
    modules: dict[str, list[str]] = {}
    for name in all_operators():
        modules.setdefault(HOMES[name].removeprefix("aclnn.ops."), []).append(name)
    return "".join(f"{module} {' '.join(names)}\n" for module, names in sorted(modules.items()))


def leftovers(files: dict[Path, str]) -> list[Path]:
    """Pages of operators that are gone."""
    return [page for page in (DOCS / "operators").rglob("*.md") if page not in files]


def write_all() -> None:
    files = generated_files()
    for page in leftovers(files):
        page.unlink()
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
