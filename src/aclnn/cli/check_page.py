"""`aclnn check --html`: the whole report as one page, which loads nothing and can be filtered."""

import os
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from aclnn.cli.check_wording import RANKS, TOTALS, Entry, Wording, by_operator, cell_of, rank, remarks, spelled
from aclnn.cli.display import counted
from aclnn.cli.markup import add
from aclnn.cli.source_lines import source_lines
from aclnn.cli.tally import Kind, calls_of
from aclnn.cli.verdicts import chip_heading
from aclnn.core.chips import Chip
from aclnn.observers.places import Place

_FILTERS = {
    "Everything": "",
    "Refused or other values": "refused other_values",
    "Not known": "not_known",
    "On the AI CPU": "aicpu",
}


def page_of(wording: Wording, trace: str) -> bytes:
    style, script = (files("aclnn.cli").joinpath(f"check_page.{kind}").read_text("utf-8") for kind in ("css", "js"))
    title = f"aclnn check: {'stdin' if trace == '-' else os.path.basename(trace)}"
    page = Element("html", lang="en")
    head, body = add(page, "head"), add(page, "body")
    add(head, "meta", charset="utf-8")
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    add(head, "meta", http_equiv="Content-Security-Policy", content=policy)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", title)
    add(head, "style").text = style
    add(body, "h1", title)
    _Body(wording, body, trace).fill()
    add(body, "script").text = script
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n".encode()


def _digest(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"


class _Body:
    """Whatever the filters hide has `data-says`: pairs of a chip's number and its outcome."""

    def __init__(self, wording: Wording, body: Element, trace: str) -> None:
        self._wording, self._body, self._chips = wording, body, list(wording.tally.chips)
        self._kinds = sorted(wording.tally.kinds, key=lambda kind: (rank(kind), -calls_of([kind])))
        self._texts = source_lines({site[-1] for kind in self._kinds for site in kind.uses if site}, trace)

    def fill(self) -> None:
        wording = self._wording
        add(self._body, "p", wording.title)
        rows = _table(self._body, "totals", "chip", *TOTALS)[1]
        for chip in self._chips:
            row = add(rows, "tr")
            add(row, "th", chip_heading(chip), title=chip.name)
            for count, outcome in wording.totals(chip):
                add(row, "td", count, class_=f"figure {outcome}")
        self._add_filters()
        self._add_entries("Refusals and warnings", wording.causes())
        self._add_entries("On the slow AI CPU", wording.fallbacks())
        self._add_operators()
        self._add_calls()
        footer = add(self._body, "footer")
        for remark in (*wording.limits(), "Nothing here has been compared with a real card."):
            add(footer, "p", remark)

    def _add_filters(self) -> None:
        bar = add(self._body, "search", hidden="")
        add(bar, "input", id="words", type="search", placeholder="Operator, dtype, file or reason", aria_label="Words")
        chips = {"All chips": ""} | {chip_heading(chip): str(number) for number, chip in enumerate(self._chips)}
        for name, options in ("chip", chips), ("outcome", _FILTERS):
            choice = add(bar, "select", id=name, aria_label=name)
            for label, value in options.items():
                add(choice, "option", label, value=value)

    def _section(self, title: str, is_empty: bool) -> Element:
        section = add(self._body, "section")
        add(section, "h2", title)
        add(section, "p", "None." if is_empty else "None that the filters let through.", class_="none")
        return section

    def _says(self, pairs: Iterable[tuple[Chip, str]]) -> str:
        return " ".join(dict.fromkeys(f"{self._chips.index(chip)}:{outcome}" for chip, outcome in pairs))

    def _add_entries(self, title: str, entries: Sequence[Entry]) -> None:
        section = self._section(title, not entries)
        for entry in entries:
            says = self._says((chip, entry.outcome) for chip in entry.chips)
            article = add(section, "article", class_=entry.outcome, data_says=says)
            add(article, "h3", entry.title)
            facts, own = add(article, "dl"), _own_places(entry.kinds)
            for name, text in entry.facts:
                add(facts, "dt", name)
                if name != "at" or not own:
                    add(facts, "dd", text)
                    continue
                places = add(facts, "dd")
                for place, calls in own.most_common():
                    line = add(places, "div")
                    add(line, "b", self._wording.names[place])
                    add(line, "small", counted(calls, "call"))
                    if text := self._texts.get(place, ""):
                        add(line, "code", text)
                own.clear()

    def _chip_row(self, rows: Element, kinds: Sequence[Kind], **attributes: str) -> Element:
        """With each chip's worst verdict, and how many of the calls have it."""
        pairs = ((chip, verdict["verdict"]) for kind in kinds for chip, verdict in kind.verdicts.items())
        row = add(rows, "tr", data_says=self._says(pairs), **attributes)
        add(row, "th", kinds[0].name)
        add(row, "td", f"{calls_of(kinds):,}", class_="figure")
        for number, chip in enumerate(self._chips):
            worst = min((kind.verdicts[chip] for kind in kinds), key=lambda verdict: RANKS[verdict["verdict"]])
            calls = calls_of(kind for kind in kinds if kind.verdicts[chip]["verdict"] == worst["verdict"])
            cell = add(
                row, "td", cell_of(worst), class_=worst["verdict"], title="; ".join(remarks(worst)), data_chip=number
            )
            if calls < calls_of(kinds):
                add(cell, "small", f"{calls:,} of {calls_of(kinds):,}")
        return row

    def _chip_table(self, title: str, name: str, *more: str) -> Element:
        chips = map(chip_heading, self._chips)
        headings, rows = _table(self._section(title, False), name, "operator", "calls", *chips, *more)
        for number, heading in enumerate(headings[2 : 2 + len(self._chips)]):
            heading.set("data-chip", str(number))
        return rows

    def _add_operators(self) -> None:
        rows = self._chip_table("Operators by chips", "operators")
        for kinds in by_operator(self._kinds).values():
            self._chip_row(rows, kinds, data_words=" ".join(map(self._wording.names.__getitem__, _own_places(kinds))))

    def _add_calls(self) -> None:
        rows = self._chip_table("Kinds of call", "calls", "first call")
        for kind in self._kinds:
            details = add(add(self._chip_row(rows, [kind]), "td"), "details")
            add(add(details, "summary"), "code", spelled(kind))
            facts = add(details, "dl")
            for name, text in self._wording.sites([kind]):
                add(facts, "dt", name)
                add(facts, "dd", text)
            for number, chip in enumerate(self._chips):
                for text in remarks(kind.verdicts[chip]):
                    add(facts, "dt", chip_heading(chip), data_chip=number)
                    add(facts, "dd", text, data_chip=number)


def _own_places(kinds: Iterable[Kind]) -> Counter[Place]:
    places = Counter[Place]()
    for site, use in (pair for kind in kinds for pair in kind.uses.items()):
        places.update(dict.fromkeys(site[-1:], use.calls))
    return places


def _table(parent: Element, name: str, *headings: str) -> tuple[Element, Element]:
    """Its row of headings, and its body."""
    table = add(add(parent, "div", class_="wide"), "table", id=name)
    row = add(add(table, "thead"), "tr")
    for heading in headings:
        add(row, "th", heading)
    return row, add(table, "tbody")
