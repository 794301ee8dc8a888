"""Generates an operator's calls and has them answered. A call that reaches new code is mutated further."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from random import Random

from aclnn.core.chips import REPRESENTATIVES
from aclnn.ops.declaration import Operator
from tools.verdicts import mutations
from tools.verdicts.answers import Answer, Answerer, read_answer
from tools.verdicts.calls import Call, read_call
from tools.verdicts.seeds import cases_for, hints_for, refusals_for

Answered = list[tuple[Call, Answer]]

_CALLS_IN_A_ROUND = 100


def answered_calls(
    operator: Operator, answerer: Answerer, count: int, seed: int, cache: Path, *, fresh: bool
) -> Answered:
    """From the cache, unless the signature or the hints have changed, or it holds too few."""
    facts = [*(param.kind.name for param in operator.params), *map(str, hints_for(operator))]
    file = cache / f"{operator.name}-{seed}-{zlib.crc32(repr(facts).encode()):08x}.txt"
    asked, *rows = file.read_text("utf-8").splitlines() if file.exists() and not fresh else ["0"]
    if int(asked) >= count:
        return [(read_call(operator, call), read_answer(answer)) for call, answer in (row.split("\t") for row in rows)]
    search = _Search(operator, answerer, Random(f"{operator.name} {seed}"))
    search.run(count)
    cache.mkdir(parents=True, exist_ok=True)
    file.with_suffix(".part").write_text("\n".join([str(count), *search.rows]), "utf-8")
    file.with_suffix(".part").replace(file)
    return search.answered


class _Search:
    def __init__(self, operator: Operator, answerer: Answerer, random: Random) -> None:
        self.answered: Answered = []
        self.rows: list[str] = []
        self._operator, self._answerer, self._random = operator, answerer, random
        self._texts: set[str] = set()
        self._outcomes: set[object] = set()
        self._passed: list[Call] = []  # of the calls that reached something new
        self._stopped: list[Call] = []

    def run(self, count: int) -> None:
        seeds = [*hints_for(self._operator), *cases_for(self._operator)]
        if not seeds:
            raise SystemExit(f"{self._operator.name} has neither a table of cases nor a hint to start from")
        self._ask([call._replace(chip=chip) for call in seeds for chip in REPRESENTATIVES][: count // 4] + seeds)
        self._ask(list(refusals_for(self._operator)))
        if self.answered[0][1].closed == "the entry point":
            return
        self._ask(self._some(list(self._each_dtype(seeds[0])), count // 4))
        self._ask(self._some(list(self._each_argument(seeds[0])), count // 8))
        mutator = mutations.Mutator(self._random, seeds)
        for _ in range(3 * count // _CALLS_IN_A_ROUND + 1):
            if (left := count - len(self.answered)) > 0:
                self._ask([self._offspring(mutator, seeds) for _ in range(min(left + 5, _CALLS_IN_A_ROUND))])

    def _some(self, calls: list[Call], most: int) -> list[Call]:
        return calls if len(calls) <= most else self._random.sample(calls, most)

    def _each_dtype(self, call: Call) -> Iterator[Call]:
        for first in mutations.tensors_of(call)[:1]:
            for chip in REPRESENTATIVES:
                for dtype in mutations.DTYPES:
                    alike = mutations.retyped(call._replace(chip=chip), first.dtype, dtype)
                    yield from (alike, mutations.with_fitting_outputs(alike))

    def _each_argument(self, call: Call) -> Iterator[Call]:
        def anywhere(changed: Call) -> Call:
            return changed._replace(chip=self._random.choice(REPRESENTATIVES))

        for place, param in enumerate(self._operator.params):
            if param.kind.is_pointer:
                yield from (anywhere(mutations.with_argument(call, place, None)) for _ in range(3))
        for slot in range(len(mutations.tensors_of(call))):
            for dtype in mutations.DTYPES:
                yield anywhere(mutations.with_tensors(call, lambda x, new=dtype: x._replace(dtype=new), slot))

    def _offspring(self, mutator: mutations.Mutator, seeds: list[Call]) -> Call:
        random = self._random
        call = random.choice(random.choices([seeds, self._passed, self._stopped], [3, 6, 1])[0] or seeds)
        if random.random() < 0.6:
            call = call._replace(chip=random.choice(REPRESENTATIVES))
        for _ in range(random.choice((1, 1, 1, 2, 2, 3))):
            call = mutator.mutated(call)
        return call

    def _ask(self, calls: list[Call]) -> None:
        new = {
            text: call for call in calls if (text := str(call)) not in self._texts and mutations.fits_in_memory(call)
        }
        self._texts |= new.keys()
        for (text, call), line in zip(new.items(), self._answerer.ask(list(new.values())), strict=True):
            answer = read_answer(line)
            self.answered.append((call, answer))
            self.rows.append(f"{text}\t{line}")
            outcome = (call.chip, answer.status, answer.site, answer.route)
            if answer.new or outcome not in self._outcomes:
                (self._stopped if answer.status or answer.crash else self._passed).append(call)
            self._outcomes.add(outcome)
