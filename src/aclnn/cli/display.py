"""Tables of plain text."""

import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

from aclnn.cli.errors import plain

Cell = str | tuple[str, str]
"""A text, or a text and its style."""

GLUE = "\N{NO-BREAK SPACE}"
"""A space at which no line ends."""

_LEAST_ROOM = 44  # columns, for text that wraps
_MOST_LINES = 8  # of one text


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


def page_width() -> int:
    """The terminal's, or COLUMNS. A pipe gets what a log can show."""
    return max(shutil.get_terminal_size((120, 24)).columns, 40)


class _Wrapper(textwrap.TextWrapper):
    wordsep_simple_re = re.compile(r"( +|(?<=\+)(?=[a-z])|(?<=,)(?=[\d.e+-]+:))")  # also within lists


def wrapped(text: str, width: int, hanging: str = "", most_lines: int | None = None) -> list[str]:
    wrapper = _Wrapper(width, "", hanging, break_on_hyphens=False, max_lines=most_lines, placeholder=" ...")
    lines = wrapper.wrap(GLUE.join(map(plain, text.split(GLUE))))
    return [line.replace(GLUE, " ") for line in lines]


def print_lines(*lines: Iterable[Cell]) -> None:
    """Each is pieces of text, which get their styles on a terminal."""
    from rich.console import Console
    from rich.text import Text

    with (console := Console()).capture() as captured:
        for line in lines:
            console.print(Text.assemble(*line), soft_wrap=True)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n")


def print_paragraph(text: str, indent: str = "", style: str = "", hanging: str = "", *, whole: bool = False) -> None:
    lines = wrapped(text, page_width() - len(indent), hanging, None if whole else _MOST_LINES)
    print_lines(*([(indent, ""), (line, style)] for line in lines))


def print_rows(
    headers: Sequence[str], rows: Sequence[Sequence[Cell]], *, figures: Collection[str], whole: bool = False
) -> None:
    """Fits the page. The last column wraps, and goes below the others where they leave it too little room."""
    styled = [[(name, "bold") for name in headers]]
    styled += [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(len(plain(row[column][0])) for row in styled) for column in range(len(headers) - 1)]
    margin = sum(widths) + 2 * len(widths)
    is_beside = page_width() - margin >= min(_LEAST_ROOM, max(len(row[-1][0]) for row in styled))
    margin = margin if is_beside else 4
    room = max(page_width() - margin, _LEAST_ROOM)  # what stands beside in less is short enough as it is
    lines: list[list[Cell]] = []
    for *cells, (last, last_style) in styled:
        start: list[Cell] = []
        for name, width, (text, style) in zip(headers, widths, cells, strict=False):
            gap = " " * (width - len(plain(text)))
            start += [gap, (plain(text), style), "  "] if name in figures else [(plain(text), style), gap + "  "]
        rest = [(line, last_style) for line in wrapped(last, room, "  ", None if whole else _MOST_LINES)]
        lines.append([*start, rest.pop(0)] if is_beside and rest else start[:-1])
        lines += ([" " * margin, line] for line in rest)
    print_lines(*lines)


def listed(names: Iterable[str], most: int) -> str:
    every = list(names)
    return ", ".join(every) if len(every) <= most + 1 else f"{', '.join(every[:most])} and {len(every) - most:,} more"


def print_facts(facts: Iterable[tuple[str, object]], indent: str = "") -> None:
    for name, value in facts:
        print(f"{indent}{name + ':':14}{plain(value)}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
