"""Reads a line that differs from earlier ones only in its numbers, without parsing it and without examining its call.

A line is cut into its numbers and the *frame* around them. The frame names a form of call, and the form's templates
give what examining the call would. Anything else is declined, and the reader then takes the ordinary way.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from struct import Struct
from typing import Generic, TypeVar

from aclnn.observers.call_forms import Form, filled, holes_in, number_in
from aclnn.observers.places import Places
from aclnn.observers.trace_format import (
    Call,
    UnknownCall,
    compact_json,
    decode_count,
    decode_site,
    fields_of,
    require_known_version,
)
from aclnn.observers.written_numbers import parse_json
from aclnn.plans.cache import Cache
from aclnn.plans.templates import Key, Templates

Handle = TypeVar("Handle")
Entry = tuple[Handle, Places, int]
"""What a line holds: a call, where it was made, and how often."""

MOST_BYTES = 32 << 20  # in each of three tables

_Span = tuple[int, int]
_Parts = tuple[bytes, ...]

_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_STRING_OR_NUMBER = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|(-?(\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?)')
_FROM_DIGIT_TO_DIGIT = re.compile(rb"0(?:.*0)?")


def _cutter(spans: Iterable[_Span], length: int) -> Callable[[bytes], _Parts]:
    """Takes these spans out of a line, far quicker than slices or a regular expression would."""
    edges = [0, *(edge for span in spans for edge in span), length]
    return Struct("".join(f"{b - a}{'xs'[place % 2]}" for place, (a, b) in enumerate(pairwise(edges)))).unpack


def _between(spans: Iterable[_Span], length: int) -> list[_Span]:
    edges = [0, *(edge for span in spans for edge in span), length]
    return list(zip(edges[::2], edges[1::2], strict=True))


class _Frame:
    """What a line says apart from its numbers. Each hole is the place of one among them."""

    def __init__(self, texts: _Parts, forms: dict[str, Form]) -> None:
        """Raises unless any numbers between the texts make a JSON object."""
        numbered = b"".join(b"%b %d " % (text, hole) for hole, text in enumerate(texts[:-1])) + texts[-1]
        fields = fields_of(parse_json(numbered.decode().lstrip("\ufeff")))
        self.argument_holes = sorted(holes_in(fields["args"]))
        arguments = filled(fields["args"], {hole: place for place, hole in enumerate(self.argument_holes)}.get)
        self.form = forms.setdefault(compact_json([fields["op"], arguments]), Form(arguments))
        self.origin = {key: fields[key] for key in ("version", "site", "count") if key in fields}
        self.fixed_holes = set(holes_in([fields.get("version"), fields.get("site")]))
        self.count_hole: int | None = fields["count"] if type(fields.get("count")) is int else None
        self.roles = self.argument_holes, self.fixed_holes, self.count_hole


class _Cut:
    """Serves all lines that have digits in the same columns, and are otherwise equal."""

    def __init__(self, outline: bytes, numbers: Sequence[re.Match[bytes]], frame: _Frame) -> None:
        self.spans, self.roles, length = [number.span() for number in numbers], frame.roles, len(outline)
        self.leading_digits = _cutter(((n.start(2), n.start(2) + 1) for n in numbers if len(n[2]) > 1), length)
        self.arguments = _cutter((self.spans[hole] for hole in frame.argument_holes), length)
        self.count = None if frame.count_hole is None else slice(*self.spans[frame.count_hole])
        free = (span for hole, span in enumerate(self.spans) if hole not in frame.fixed_holes)
        digits = (_FROM_DIGIT_TO_DIGIT.search(outline, *span) for span in _between(free, length))
        self.other_digits = _cutter((found.span() for found in digits if found), length)  # as in FLOAT16, or a site
        self.meanings: dict[_Parts, tuple[Form, Places, bool]] = {}  # by those; with whether `count` counts


class Patterns(Generic[Handle]):
    def __init__(self, examine: Callable[[Call | UnknownCall], Handle]) -> None:
        self._templates: Templates[Handle] = Templates(lambda key: examine(key[0].call(key[1])), MOST_BYTES)
        self._examined: Cache[Handle] = Cache(MOST_BYTES)
        self._cuts: dict[bytes, _Cut] = {}
        self._frames: dict[_Parts, _Frame] = {}
        self._forms: dict[str, Form] = {}
        self._bytes = 0  # roughly, of the cuts, the frames and the forms
        self._missed: Key | None = None

    def find(self, line: bytes) -> Entry[Handle] | None:
        self._missed = None
        try:
            cut = self._cuts.get(line.translate(_AS_ZEROS)) or self._new_cut(line)
            form, site, has_count = cut.meanings.get(cut.other_digits(line)) or self._new_meaning(cut, line)
            count = int(line[cut.count]) if has_count and cut.count else 1
        except (ValueError, KeyError, RecursionError):
            return None
        if not 0 < count < 1 << 63 or b"0" in cut.leading_digits(line):  # which is not JSON
            return None
        key = form, cut.arguments(line)
        handle = self._templates.find(key) if form.is_changing else None
        if (handle := handle or self._examined.get(key)) is None:
            self._missed = key
            return None
        return handle, site, count

    def learn(self, call: Call | UnknownCall, handle: Handle, size: int) -> None:
        """Of the line that `find` has just declined."""
        if key := self._missed:
            key[0].note(call)
            self._examined.keep(key, handle, size)
            self._templates.learn(key, lambda: handle)

    def _new_cut(self, line: bytes) -> _Cut:
        self._make_room(4 * len(line))
        outline = line.translate(_AS_ZEROS)
        numbers = [found for found in _STRING_OR_NUMBER.finditer(outline) if found[1]]
        frame = self._frame(line, [number.span() for number in numbers])
        return self._cuts.setdefault(outline, _Cut(outline, numbers, frame))

    def _new_meaning(self, cut: _Cut, line: bytes) -> tuple[Form, Places, bool]:
        self._make_room(len(line))
        frame = self._frame(line, cut.spans)
        if frame.roles != cut.roles:
            raise ValueError("digits have changed a key, as those of an escape can")
        fields = filled(frame.origin, lambda hole: number_in(line[slice(*cut.spans[hole])]))
        require_known_version(fields)
        decode_count(fields)
        meaning = frame.form, decode_site(fields), decode_count(fields | {"count": 2}) == 2
        return cut.meanings.setdefault(cut.other_digits(line), meaning)

    def _frame(self, line: bytes, spans: Sequence[_Span]) -> _Frame:
        texts = tuple(line[start:end] for start, end in _between(spans, len(line)))
        if (frame := self._frames.get(texts)) is None:
            self._make_room(16 * len(line))
            frame = self._frames[texts] = _Frame(texts, self._forms)
        return frame

    def _make_room(self, size: int) -> None:
        self._bytes += size + 512
        if self._bytes > MOST_BYTES:
            self._bytes = 0
            self._cuts.clear()
            self._frames.clear()
            if len(self._forms) > MOST_BYTES // 4096:  # their templates are dear, so they stay if they can
                self._forms.clear()
                self._templates.clear()
