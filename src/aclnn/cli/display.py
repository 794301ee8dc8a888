"""Tables of plain text."""

import sys
from collections.abc import Collection, Iterable, Sequence

from aclnn.cli.errors import plain

Cell = str | tuple[str, str]
"""A text, or a text and its style."""


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, wraps: str, figures: Collection[str]
) -> None:
    """On a terminal the column `wraps` gives way. In a pipe a row is one line, so that grep finds it whole."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in headers:
        table.add_column(name, justify="right" if name in figures else "left", no_wrap=name != wraps, overflow="fold")
    for row in rows:
        cells = ((cell, "") if isinstance(cell, str) else cell for cell in row)
        table.add_row(*(Text(plain(text), style) for text, style in cells))
    console = Console(width=None if sys.stdout.isatty() else 1 << 16)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_facts(facts: Iterable[tuple[str, object]], indent: str = "") -> None:
    for name, value in facts:
        print(f"{indent}{name + ':':14}{plain(value)}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
