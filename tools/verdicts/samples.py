"""What is kept of a comparison that agrees: a few answers for the tests, and the counts for `aclnn.ops.evidence`.

A sample's line is a call, `=>`, and the status; or the workspace (`?` if ours differs) and the compute kernels. They
end in `...` where closed code came next.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from random import Random

from aclnn.ops.declaration import Operator
from aclnn.ops.evidence import TABLES
from aclnn.ops.registry import all_operators, find_operator
from tools.verdicts.answers import computing
from tools.verdicts.calls import CHIPS, read_call
from tools.verdicts.comparison import Compared, Kind, our_verdict
from tools.verdicts.mutations import tensors_of
from tools.verdicts.report import written_route
from tools.verdicts.seeds import ROOT

SAMPLES = ROOT / "tests/data/verdicts"
MOST_BYTES = 2900  # of one operator's sample
_PROVED = (Kind.AGREES, Kind.WORKSPACE)


def package_of(operator: Operator) -> str:
    """Its package in `ops/`, or "others"."""
    base = all_operators().get(operator.name.removeprefix("Inplace"), operator)
    return "".join(base.compose.__module__.split(".")[2:-1][:1]) or "others"


def keep(operator: Operator, results: Sequence[Compared]) -> None:
    SAMPLES.mkdir(parents=True, exist_ok=True)
    (SAMPLES / f"{operator.name}.txt").write_text("".join(sorted(_chosen(results))), "ascii")
    compared = Counter(each.call.chip for each in results if each.kind in _PROVED)
    unproved = Counter(each.call.chip for each in results if each.theirs.closed)
    cells = (f"{compared[chip]}+{unproved[chip]}".removesuffix("+0") for chip in CHIPS.values())
    table = TABLES / f"{package_of(operator)}.txt"
    rows = table.read_text("ascii").splitlines() if table.exists() else []
    rows = [row for row in rows if row.split()[0] != operator.name] + [" ".join([operator.name, *cells])]
    table.write_text("".join(f"{row}\n" for row in sorted(rows)), "ascii")


@cache
def kept_samples() -> dict[str, list[str]]:
    """Each operator's lines."""
    return {file.stem: file.read_text("ascii").splitlines() for file in sorted(SAMPLES.glob("*.txt"))}


def departures(name: str, lines: Sequence[str]) -> Iterator[str]:
    """The lines of a sample that our phase 1 no longer agrees with."""
    for line in lines:
        call, _, expected = line.partition(" => ")
        ours = our_verdict(read_call(find_operator(name), call))
        workspace = "?" if expected.startswith("ws ?") else ours.workspace
        given = f"ws {workspace} {written_route(computing(ours.route))}" if ours.status == 0 else str(ours.status)
        words = expected.split()
        if words[-1] == "...":
            words = words[:-1] + given.split()[len(words) - 1 :]
        if given.split() != words:
            yield f"{name} {line}, but we give {given} {ours.reason}"


def _line(result: Compared) -> str:
    theirs = result.theirs
    workspace = theirs.workspace if result.kind is Kind.AGREES else "?"
    accepted = f"ws {workspace} {written_route(computing(theirs.route))}{' ...' * bool(theirs.closed)}"
    return f"{result.call} => {theirs.status or ' '.join(accepted.split())}\n"


def _traits(result: Compared) -> Iterator[tuple[object, int]]:
    """What a call shows, and how much each is worth."""
    call, theirs, ours, _ = result
    first = next((spec.dtype for spec in tensors_of(call)), None)
    if theirs.status:
        yield from ((ours.site, 30), (theirs.site, 20), ((theirs.site, call.chip), 1))
        return
    route = computing(theirs.route)
    yield from ((kernel, 30) for kernel in route)
    yield from (((kernel, call.chip), 3) for kernel in route if kernel[0] != "Cast")
    yield from ((call.chip, 10), (route, 5), (theirs.steps, 3), (first, 3), ((first, call.chip), 1))


def _chosen(results: Sequence[Compared]) -> Iterator[str]:
    """Greedily, the lines that show most for their length."""
    shortest: dict[frozenset[tuple[object, int]], str] = {}
    for result in Random(0).sample(results, len(results)):
        is_known = result.kind in _PROVED or (result.kind is Kind.UNPROVED and result.ours.status == 0)
        if is_known and not result.theirs.crash:
            traits, line = frozenset(_traits(result)), _line(result)
            shortest[traits] = min(shortest.get(traits, line), line, key=len)
    left, room = [(line, traits) for traits, line in shortest.items()], MOST_BYTES
    while left := [(line, traits) for line, traits in left if traits and len(line) <= room]:
        best, shown = max(left, key=lambda each: sum(worth for _, worth in each[1]) / (len(each[0]) + 60))
        left, room = [(line, traits - shown) for line, traits in left], room - len(best)
        yield best
