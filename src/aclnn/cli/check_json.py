"""The report of `aclnn check --json`: one document, written a call at a time."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from aclnn.cli.distinct_calls import DistinctCalls
from aclnn.cli.findings import Cause, Fallback, causes, fallbacks
from aclnn.cli.tally import Kind, Tally, calls_of, elements_of
from aclnn.cli.verdicts import OUTCOMES, SCOPE
from aclnn.core.chips import Chip
from aclnn.observers.places import Places
from aclnn.observers.trace_format import encode_site
from aclnn.ops.evidence import evidence_for


def print_json(tally: Tally, calls: DistinctCalls) -> None:
    distinct = calls.by_kind()
    head = {
        "scope": SCOPE,
        "total": calls_of(tally.kinds),
        "distinct": distinct.total(),
        "as": {old.name: new.name for old, new in tally.changes.items()},
        "chips": {chip.name: _totals(distinct, chip) for chip in tally.chips},
        "evidence": {
            kind.name: {chip.name: evidence_for(kind.name, chip)._asdict() for chip in tally.chips}
            for kind in tally.kinds
        },
        "causes": list(map(_cause, causes(tally))),
        "ai_cpu": list(map(_fallback, fallbacks(tally))),
    }
    print(json.dumps(head)[:-1], '"calls": [', sep=", ", end="")
    for place, entry in enumerate(calls.entries()):
        print(",\n" + entry if place else "\n" + entry, end="")
    print("\n]}")


def _totals(distinct: Counter[Kind], chip: Chip) -> dict[str, int]:
    totals = dict.fromkeys([*OUTCOMES, "core_not_known"], 0)
    for kind, count in distinct.items():
        totals[kind.verdicts[chip]["verdict"]] += count
        totals["core_not_known"] += count * (kind.verdicts[chip].get("on_ai_cpu", False) is None)
    return totals


def _extent(chips: Sequence[Chip], kinds: Sequence[Kind]) -> dict[str, Any]:
    sites = Counter[Places]()
    for kind in kinds:
        sites.update({site: use.calls for site, use in kind.uses.items() if site})
    return {
        "chips": [chip.name for chip in chips],
        "ops": list(dict.fromkeys(kind.name for kind in kinds)),
        "count": calls_of(kinds),
        "line": min(kind.line for kind in kinds),
        "sites": [{"site": encode_site(site), "count": count} for site, count in sites.most_common()],
    }


def _cause(cause: Cause) -> dict[str, Any]:
    fields = {"verdict": cause.verdict, **_extent(cause.chips, cause.kinds), "reason": cause.reason}
    if cause.dtype:
        fields |= {"dtype": cause.dtype.name, "substitute": cause.substitute and cause.substitute.name}
    if cause.lacks_operators:
        fields["siblings"] = {name: [each.name for each in siblings] for name, siblings in cause.siblings.items()}
    return fields


def _fallback(fallback: Fallback) -> dict[str, Any]:
    ways = [{"from": old.name, "to": new.name, "only": list(names) or None} for old, new, names in fallback.ways]
    figures = {"elements": elements_of(fallback.kinds), "kernels": fallback.kernels, "to_ai_core": ways}
    return _extent(fallback.chips, fallback.kinds) | figures
