"""Reads a line that differs from earlier ones only in its numbers, without parsing it and without examining its call.

A line is cut into its numbers and the *frame* around them. The frame names a form of call, and the form's templates
give what examining the call would. Anything else is declined, and the reader then takes the ordinary way.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from struct import Struct
from typing import Any, Generic, TypeVar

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

_Pieces = tuple[bytes, ...]
"""A line's text and its numbers by turns."""

_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_STRING_OR_NUMBER = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|(-?(\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?)')
_ZERO = ord("0")


def _picker(places: Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    """`itemgetter` gives no tuple for fewer than two."""
    return itemgetter(*places) if len(places) > 1 else lambda items: tuple([items[place] for place in places])


class _Cut:
    """Serves all lines that have digits in the same columns, and are otherwise equal."""

    def __init__(self, outline: bytes) -> None:
        numbers = [found for found in _STRING_OR_NUMBER.finditer(outline) if found[1]]
        edges = [0, *(edge for number in numbers for edge in number.span()), len(outline)]
        self.pieces = Struct("".join(f"{end - start}s" for start, end in pairwise(edges))).unpack
        self.leading_digits = _picker([number.start(2) for number in numbers if len(number[2]) > 1])


class _Frame:
    def __init__(self, texts: _Pieces, forms: dict[str, Form]) -> None:
        """Raises unless any numbers between the texts make a JSON object."""
        numbered = b"".join(b"%b %d " % (text, 2 * place + 1) for place, text in enumerate(texts[:-1])) + texts[-1]
        fields = fields_of(parse_json(numbered.decode().lstrip("\ufeff")))
        holes = list(holes_in(fields["args"]))
        arguments = filled(fields["args"], {hole: place for place, hole in enumerate(holes)}.get)
        self.form = forms.setdefault(compact_json([fields["op"], arguments]), Form(arguments))
        self.numbers = _picker(holes)
        self._origin = {key: fields[key] for key in ("version", "site", "count") if key in fields}
        self.numbers_of_origin = _picker(list(holes_in(self._origin)))

    def origin(self, tokens: _Pieces) -> tuple[Places, int]:
        rest = iter(tokens)
        fields = filled(self._origin, lambda _: number_in(next(rest)))
        require_known_version(fields)
        return decode_site(fields), decode_count(fields)


class Patterns(Generic[Handle]):
    def __init__(self, examine: Callable[[Call | UnknownCall], Handle]) -> None:
        self._templates: Templates[Handle] = Templates(lambda key: examine(key[0].call(key[1])), MOST_BYTES)
        self._examined: Cache[Handle] = Cache(MOST_BYTES)
        self._cuts: dict[bytes, _Cut] = {}
        self._frames: dict[_Pieces, _Frame] = {}
        self._forms: dict[str, Form] = {}
        self._origin = lru_cache(maxsize=1 << 14)(_Frame.origin)
        self._bytes = 0  # roughly, of the cuts, the frames and the forms
        self._missed: Key | None = None

    def find(self, line: bytes) -> Entry[Handle] | None:
        self._missed = None
        outline = line.translate(_AS_ZEROS)
        cut = self._cuts.get(outline) or self._new_cut(outline)
        if _ZERO in cut.leading_digits(line):  # which is not JSON
            return None
        pieces = cut.pieces(line)
        try:
            frame = self._frames.get(pieces[::2]) or self._new_frame(pieces[::2])
            site, count = self._origin(frame, frame.numbers_of_origin(pieces))
        except (ValueError, KeyError, RecursionError):
            return None
        key = frame.form, frame.numbers(pieces)
        if (handle := self._examined.get(key) or self._templates.find(key)) is None:
            self._missed = key
            return None
        return handle, site, count

    def learn(self, call: Call | UnknownCall, handle: Handle, size: int) -> None:
        """Of the line that `find` has just declined."""
        if key := self._missed:
            key[0].example = call
            self._examined.keep(key, handle, size)
            self._templates.learn(key, lambda: handle)

    def _new_cut(self, outline: bytes) -> _Cut:
        self._make_room(3 * len(outline))
        return self._cuts.setdefault(outline, _Cut(outline))

    def _new_frame(self, texts: _Pieces) -> _Frame:
        self._make_room(16 * sum(map(len, texts)))
        return self._frames.setdefault(texts, _Frame(texts, self._forms))

    def _make_room(self, size: int) -> None:
        self._bytes += size + 512
        if self._bytes > MOST_BYTES:
            self._bytes = 0
            self._cuts.clear()
            self._frames.clear()
            if len(self._forms) > MOST_BYTES // 4096:  # their templates are dear, so they stay if they can
                self._forms.clear()
                self._templates.clear()
