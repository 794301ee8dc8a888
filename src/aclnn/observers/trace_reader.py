"""Streams the calls of a trace in bounded memory."""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic

from aclnn.observers.trace_format import (
    CUT_OFF_END,
    RECORD_START,
    Call,
    TraceError,
    UnknownCall,
    decode_call,
    decode_count,
    decode_site,
    fields_of,
)
from aclnn.observers.trace_patterns import Entry, Handle, Patterns
from aclnn.observers.written_numbers import parse_json

LONGEST_LINE = 1 << 20
MOST_REMEMBERED = 64 << 20  # roughly the bytes of the lines that are known by heart

_BYTES_PER_CHARACTER = 8  # of a line and its handle
_ONE_IN = 31  # so many lines is remembered, so that mostly those are that come again


class TraceReader(Generic[Handle]):
    """Gives each line's number and entry.

    `examine` turns a call into its handle. It must be a pure function, since most handles are remembered or come from
    templates, for which it is given symbols. `on_cut_off` gets the number of each line that a crash left unfinished.
    """

    def __init__(self, examine: Callable[[Call | UnknownCall], Handle], on_cut_off: Callable[[int], None]) -> None:
        self._examine, self._on_cut_off = examine, on_cut_off
        self._patterns = Patterns(examine)

    def read(self, file: "io.BufferedReader") -> Iterator[tuple[int, Entry[Handle]]]:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")
        known: dict[str, Entry[Handle]] = {}
        room, find = MOST_REMEMBERED, self._patterns.find
        for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE), ""), 1):
            if (entry := known.get(line)) is None:
                if len(line) == LONGEST_LINE:
                    raise TraceError(f"line {number}: it has over {LONGEST_LINE - 1:,} characters, too many for a call")
                if (entry := find(line.encode())) is None:
                    if entry := self._read_new(line, number):
                        yield number, entry
                    continue
                if number % _ONE_IN == 0:
                    known[line] = entry
                    if (room := room - _BYTES_PER_CHARACTER * len(line)) < 0:
                        known, room = {}, MOST_REMEMBERED
            yield number, entry

    def _read_new(self, line: str, number: int) -> Entry[Handle] | None:
        record = line.lstrip("\ufeff").rstrip()  # files that were joined have a byte-order mark each
        if not record:
            return None
        try:
            try:
                value = parse_json(record)
            except ValueError as error:
                return self._salvage(line, number, error)
            return self._entry(fields_of(value), line)
        except TraceError as error:
            raise TraceError(f"line {number}: {error}") from None
        except RecursionError:
            raise TraceError(f"line {number}: it is nested too deeply to be a call") from None

    def _salvage(self, line: str, number: int, error: ValueError) -> Entry[Handle] | None:
        """Reads what a crash can leave: the start of a record, perhaps with another process's record after it."""
        start = line.rfind(RECORD_START)
        if line.lstrip("\ufeff").startswith(("{", "\0")):
            if start > 0 and not _parsed(line[:start]) and (following := _parsed(line[start:])):
                self._on_cut_off(number)
                return self._entry(following, line)
            is_unfinished = line.endswith(CUT_OFF_END) or not line.endswith("\n")
            if is_unfinished and _fails_at_its_end(error):
                self._on_cut_off(number)
                return None
        detail = f" ({error.msg} at column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
        raise TraceError(f"it is not JSON{detail.replace(' at at ', ' at ')}; a trace has one JSON object on each line")

    def _entry(self, fields: dict[str, Any], line: str) -> Entry[Handle]:
        call = decode_call(fields)
        entry = self._examine(call), decode_site(fields), decode_count(fields)
        self._patterns.learn(call, entry[0], _BYTES_PER_CHARACTER * len(line))
        return entry


def _fails_at_its_end(error: ValueError) -> bool:
    """Whether more text could have made it JSON. A crash can also leave zeros where the text should be."""
    if not isinstance(error, json.JSONDecodeError) or error.msg == "Extra data":
        return False
    rest = error.doc[error.pos :].partition("\0")[0].removesuffix(CUT_OFF_END.rstrip()).rstrip()
    is_cut_word = any(word.startswith(rest) for word in ("true", "false", "null", "-", ".", "e-", "e+"))
    is_cut_escape = error.msg.startswith("Invalid \\") and len(rest) <= len("u0000")
    return is_cut_word or is_cut_escape or error.msg.startswith("Unterminated string")


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return fields_of(parse_json(text))
    except ValueError:
        return None
