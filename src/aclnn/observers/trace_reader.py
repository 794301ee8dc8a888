"""Streams the calls of a trace in bounded memory."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from aclnn.observers.places import Places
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
    require_known_version,
)
from aclnn.observers.written_numbers import parse_json

LONGEST_LINE = 1 << 20
MOST_REMEMBERED = 300_000  # in each of two tables, at about 110 bytes an entry

Handle = TypeVar("Handle")
Entry = tuple[Handle, Places, int]
"""What a line holds: a call, where it was made, and how often."""


class TraceReader(Generic[Handle]):
    """Gives one handle for each line. Decoding is slow, so the handles of recent calls are remembered.

    `register` gets a call and its line number, and must give the same handle if it gets that call again.
    `on_cut_off` gets the number of each line that a crash left unfinished.
    """

    def __init__(
        self, register: Callable[[Call | UnknownCall, int], Handle], on_cut_off: Callable[[int], None]
    ) -> None:
        self._register, self._on_cut_off = register, on_cut_off
        self._by_line: dict[bytes, Entry[Handle]] = {}
        self._by_call: dict[bytes, Handle] = {}  # for lines that differ only in an id, a chip or a verdict

    def read(self, file: "io.BufferedReader") -> Iterator[Entry[Handle]]:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
            key = _digest(line)
            handle = self._by_line.get(key)
            try:
                if handle is None:
                    handle = self._read_new(line, key, number)
            except TraceError as error:
                raise TraceError(f"line {number}: {error}") from None
            except RecursionError:
                raise TraceError(f"line {number}: it is nested too deeply to be a call") from None
            if handle is not None:
                yield handle

    def _read_new(self, line: str, key: bytes, number: int) -> Entry[Handle] | None:
        if len(line) == LONGEST_LINE:
            raise TraceError(f"it has over {LONGEST_LINE - 1:,} characters, too many for a call")
        record = line.lstrip("\ufeff").rstrip()  # files that were joined have a byte-order mark each
        if not record:
            return None
        try:
            value = parse_json(record)
        except ValueError as error:
            return self._salvage(line, number, error)
        return _remember(self._by_line, key, self._handle(fields_of(value), number))

    def _salvage(self, line: str, number: int, error: ValueError) -> Entry[Handle] | None:
        """Reads what a crash can leave: the start of a record, perhaps with another process's record after it."""
        start = line.rfind(RECORD_START)
        if line.lstrip("\ufeff").startswith(("{", "\0")):
            if start > 0 and not _parsed(line[:start]) and (following := _parsed(line[start:])):
                self._on_cut_off(number)
                return self._handle(following, number)
            is_unfinished = line.endswith(CUT_OFF_END) or not line.endswith("\n")
            if is_unfinished and _fails_at_its_end(error):
                self._on_cut_off(number)
                return None
        detail = f" ({error.msg} at column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
        raise TraceError(f"it is not JSON{detail.replace(' at at ', ' at ')}; a trace has one JSON object on each line")

    def _handle(self, fields: dict[str, Any], number: int) -> Entry[Handle]:
        require_known_version(fields)
        key = _digest(repr((fields.get("op"), fields.get("args"))))
        handle = self._by_call.get(key)
        if handle is None:
            handle = _remember(self._by_call, key, self._register(decode_call(fields), number))
        return handle, decode_site(fields), decode_count(fields)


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


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=15).digest()  # with its header, an object of 48 bytes


def _remember(table: dict[bytes, Handle], key: bytes, handle: Handle) -> Handle:
    if len(table) >= MOST_REMEMBERED:
        table.popitem()  # the newest, so that a loop longer than the table still finds most of its lines
    table[key] = handle
    return handle
