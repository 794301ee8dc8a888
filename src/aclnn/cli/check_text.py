"""The report of `aclnn check` on a terminal, for someone who ports a program."""

from collections.abc import Sequence

from aclnn.cli.check_wording import MOST_ROWS, RANKS, TOTALS, Entry, Wording, cell_of, rank, spelled
from aclnn.cli.display import Cell, print_paragraph, print_rows
from aclnn.cli.tally import Kind, calls_of
from aclnn.cli.verdicts import chip_heading

_STYLES = {
    "refused": "bold red",
    "other_values": "bold red",
    "not_known": "magenta",
    "aicpu": "yellow",
    "accepted": "green",
}
_INDENT = "  "
_LONGEST_SITE = 24


class Report:
    def __init__(self, wording: Wording) -> None:
        self._wording, self._tally, self._shows_all = wording, wording.tally, wording.shows_all

    def print(self) -> None:
        wording = self._wording
        print_paragraph(wording.title)
        print()
        rows: list[list[Cell]] = [
            [chip_heading(chip), *((count, _STYLES.get(outcome, "")) for count, outcome in wording.totals(chip)), ""]
            for chip in self._tally.chips
        ]
        print_rows(["chip", *TOTALS, ""], rows, figures=TOTALS)
        self._print_entries(wording.causes(), "cause", "causes")
        self._print_entries(wording.fallbacks(), "use of the AI CPU", "uses of the AI CPU")
        self._print_calls()
        print()
        for remark in wording.limits():
            print_paragraph(remark, hanging=_INDENT, whole=True)

    def _print_entries(self, entries: Sequence[Entry], noun: str, plural: str) -> None:
        shown = entries if self._shows_all else entries[:MOST_ROWS]
        for entry in shown:
            print()
            print_paragraph(entry.title, style=f"bold {_STYLES.get(entry.outcome, '')}", hanging=_INDENT)
            for name, text in entry.facts:
                print_paragraph(f"{name:4}{text}", _INDENT, hanging=" " * 4, whole=self._shows_all)
        if left := len(entries) - len(shown):
            print_paragraph(f"... and {left:,} more {noun if left == 1 else plural}, which --all lists")

    def _print_calls(self) -> None:
        """Where they do not all fit, those that every chip takes are the first to go."""
        chips, kinds = self._tally.chips, sorted(self._tally.kinds, key=rank)
        shown = kinds
        if len(kinds) > MOST_ROWS and not self._shows_all:
            shown = [kind for kind in kinds[:MOST_ROWS] if rank(kind) < RANKS["accepted"]]
        print()
        if shown:
            # One line of the user's, such as a call of `generate`, tells the rows apart less than a package's lines.
            depth = 0 if len({next(iter(kind.uses))[-1:] for kind in shown}) == 1 else -1
            rows = [self._row(kind, depth) for kind in shown]
            print_rows(
                [*map(chip_heading, chips), "calls", "first at", "first call"],
                rows,
                figures=["calls"],
                whole=self._shows_all,
            )
        if left := len(kinds) - len(shown):
            kinds_left = f"{left:,} {'more ' * bool(shown)}kind{'s' * (left > 1)} of call"
            print_paragraph(f"... and {kinds_left}, which --all lists" if shown else f"--all lists the {kinds_left}.")

    def _row(self, kind: Kind, depth: int) -> list[Cell]:
        site = next(iter(kind.uses))
        place = self._wording.names[site[depth]] if site else f"trace line {kind.line}"
        place = place if len(place) <= _LONGEST_SITE else "..." + place[3 - _LONGEST_SITE :]
        cells = ((cell_of(verdict), _STYLES[verdict["verdict"]]) for verdict in kind.verdicts.values())
        return [*cells, f"{calls_of([kind]):,}", place, spelled(kind)]
