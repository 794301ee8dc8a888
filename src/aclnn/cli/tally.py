"""The distinct calls of a trace and their verdicts. They live in a temporary database, which spills to disk."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from aclnn.cli.verdicts import Verdict, judge
from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType
from aclnn.observers.trace_format import Call, UnknownCall, compact_json, encode_call
from aclnn.observers.trace_reader import Entry

_MOST_PENDING = 100_000
_RANKS = {"refused": 0, "other_values": 0, "not_known": 1, "aicpu": 2, "accepted": 3}


class Row(NamedTuple):
    line: int  # where the call first appears
    calls: int
    distinct: int  # how many distinct calls this one stands for
    call: dict[str, Any]
    verdicts: list[Verdict]


class Tally:
    def __init__(self, chips: Sequence[Chip]) -> None:
        self.chips, self.calls, self.distinct = chips, 0, 0
        self.outcomes: Counter[tuple[Chip, str]] = Counter()  # of the distinct calls
        self.on_ai_cpu: Counter[tuple[Chip, bool | None]] = Counter()  # of the accepted ones; None is not known
        self._database = sqlite3.connect("")
        self._database.execute(
            "CREATE TABLE calls (line INTEGER PRIMARY KEY, call TEXT UNIQUE, count INTEGER, kind TEXT, verdicts TEXT)"
        )

    def close(self) -> None:
        self._database.close()

    def register(self, call: Call | UnknownCall, line: int) -> int:
        """Judges a call if it is new. Gives the line where it first appeared."""
        text = compact_json(encode_call(call))
        if known := self._database.execute("SELECT line FROM calls WHERE call = ?", (text,)).fetchone():
            return int(known[0])
        verdicts = [judge(call, chip) for chip in self.chips]
        self.distinct += 1
        for chip, verdict in zip(self.chips, verdicts, strict=True):
            self.outcomes[chip, verdict["verdict"]] += 1
            if not verdict["status"]:
                self.on_ai_cpu[chip, verdict["on_ai_cpu"]] += 1
        row = line, text, _kind(call, verdicts), compact_json(verdicts)
        self._database.execute("INSERT INTO calls VALUES (?, ?, 0, ?, ?)", row)
        return line

    def count(self, entries: Iterable[Entry[int]]) -> None:
        pending: Counter[int] = Counter()
        for line, _, count in entries:
            pending[line] += count
            if len(pending) >= _MOST_PENDING:
                self._add(pending)
        self._add(pending)

    def _add(self, pending: Counter[int]) -> None:
        changes = ((count, line) for line, count in pending.items())
        self._database.executemany("UPDATE calls SET count = count + ? WHERE line = ?", changes)
        self.calls += pending.total()
        pending.clear()

    def rows(self) -> Iterator[Row]:
        return self._select("SELECT line, count, 1, call, verdicts FROM calls ORDER BY line")

    def folded_rows(self, most: int) -> Iterator[Row]:
        """The first call of each kind, with the worst kinds first."""
        return self._select(
            "SELECT line, total, members, call, verdicts FROM "
            "(SELECT min(line) AS first, sum(count) AS total, count(*) AS members FROM calls GROUP BY kind "
            f"ORDER BY substr(kind, 1, 1), first LIMIT {most}) JOIN calls ON line = first "
            "ORDER BY substr(kind, 1, 1), line"
        )

    def _select(self, query: str) -> Iterator[Row]:
        for line, calls, distinct, call, verdicts in self._database.execute(query):
            yield Row(line, calls, distinct, json.loads(call), json.loads(verdicts))


def _kind(call: Call | UnknownCall, verdicts: list[Verdict]) -> str:
    """Equal for calls with the same operator, dtypes and outcomes. The first character ranks them."""
    outcomes = [verdict["status"] or verdict["verdict"] for verdict in verdicts]
    rank = min(_RANKS[verdict["verdict"]] for verdict in verdicts)
    if isinstance(call, UnknownCall):
        return f"{rank}{call.name}"
    dtypes = [dtype.value for value in call.arguments if isinstance(dtype := getattr(value, "dtype", value), DType)]
    return f"{rank}{call.operator.name}{dtypes}{outcomes}"
