"""The distinct calls of a trace, which `--json` lists. They live in a temporary database, which spills to disk."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator

from aclnn.cli.tally import Kind, Line
from aclnn.observers.places import Places
from aclnn.observers.trace_format import compact_json, encode_site

_CACHE_KIB = 48 << 10
_SCHEMA = "CREATE TABLE calls (line INTEGER PRIMARY KEY, digest BLOB UNIQUE, origin INT, count INT, text BLOB)"
_ADD = "INSERT INTO calls VALUES (?, ?, ?, ?, ?) ON CONFLICT(digest) DO UPDATE SET count = count + excluded.count"


class DistinctCalls:
    def __init__(self) -> None:
        self._origins: dict[tuple[Kind, Places], int] = {}
        self._database = sqlite3.connect("")
        self._database.executescript(f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_mode = OFF; {_SCHEMA}")

    def close(self) -> None:
        self._database.close()

    def add(self, lines: Iterable[Line]) -> None:
        origins = self._origins
        rows = (
            (line, digest, origins.setdefault((kind, site), len(origins)), count, text)
            for line, ((kind, _, digest, text), site, count) in lines
        )
        self._database.executemany(_ADD, rows)

    def by_kind(self) -> Counter[Kind]:
        kinds = [kind for kind, _ in self._origins]
        return Counter(kinds[origin] for (origin,) in self._database.execute("SELECT origin FROM calls"))

    def entries(self) -> Iterator[str]:
        """Each as a JSON object, in the order of the trace."""
        sites = [compact_json(encode_site(site)) for _, site in self._origins]
        for line, origin, count, text in self._database.execute("SELECT line, origin, count, text FROM calls"):
            yield f'{{"line":{line},"site":{sites[origin]},"count":{count},{text[1:].decode()}'
