"""Usage: python -m tools.verdicts {compare,cores,keep,unreached} NAME ... | ask NAME CALL"""

import argparse
import gc
import os
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from aclnn.ops.declaration import Operator
from aclnn.ops.registry import all_operators
from tools import verdicts
from tools.verdicts import report, samples
from tools.verdicts.answers import Answer, Answerer, read_answer
from tools.verdicts.calls import Call, read_call
from tools.verdicts.comparison import WRONG, Compared, Kind, Verdict, compare
from tools.verdicts.generation import Answered, answered_calls
from tools.verdicts.seeds import ROOT

LEAST_CALLS = 2000
_SECONDS_FOR_A_CALL = 3
_OLDER_THAN_THE_950 = "GroupedMatmul*"  # their source has no word of that chip, so its answers for it prove nothing
_ACTIONS = {
    "compare": "report the disagreements, by kind and cause",
    "cores": "print each kernel's dtypes on the AI Core, as a Step",
    "keep": "write the sample and the evidence of each operator that agrees",
    "unreached": "print the lines of their source that no call has reached",
    "ask": "show both answers to one call",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.verdicts", description=verdicts.__doc__)
    add, kinds = parser.add_argument, [kind.name.lower() for kind in Kind]
    add("action", choices=_ACTIONS, help="; ".join(f"{name}: {what}" for name, what in _ACTIONS.items()))
    add("names", nargs="+", help="operators, patterns such as 'Foreach*', or packages of ops/; for ask, one and a call")
    add("--command", default=os.environ.get("ACLNN_VERDICT_COMMAND"), help="answers calls, as answers.py describes")
    add("--cache", type=Path, default=os.environ.get("ACLNN_VERDICT_CACHE", ROOT / "build/verdicts"))
    add("--calls", type=int, default=LEAST_CALLS, help="for each operator, over all chips")
    add("--seed", type=int, nargs="+", default=[0], help="each gives that many calls")
    add("--fresh", action="store_true", help="generate anew, though the cache has answers")
    add("--kinds", nargs="+", choices=kinds, default=kinds[: len(WRONG) + 1], help="whose causes are shown")
    add("--causes", type=int, default=4, help="the most that are shown of each kind")
    add("--unreached", action="store_true", help="end a comparison with the lines that no call has reached")
    options = parser.parse_intermixed_args()
    if not options.command:
        parser.error("name the command that answers, with --command or ACLNN_VERDICT_COMMAND")
    if options.action == "keep" and options.calls * len(options.seed) < LEAST_CALLS:
        parser.error(f"an operator counts as compared only after {LEAST_CALLS} calls")
    return options


def selected(patterns: list[str]) -> list[Operator]:
    chosen = {}
    for pattern in patterns:
        found = {
            n: o for n, o in all_operators().items() if fnmatchcase(n, pattern) or samples.package_of(o) == pattern
        }
        chosen |= found or sys.exit(f"{pattern} names no operator and no package of ops/")
    return list(chosen.values())


def answers(operator: Operator, answerer: Answerer, options: argparse.Namespace) -> Answered:
    runs = (
        answered_calls(operator, answerer, options.calls, seed, options.cache, fresh=options.fresh)
        for seed in options.seed
    )
    answered = dict(pair for run in runs for pair in run).items()
    is_older = fnmatchcase(operator.name, _OLDER_THAN_THE_950)
    return [(call, answer) for call, answer in answered if not (is_older and call.chip.is_950)]


def compared_in_time(call: Call, answer: Answer) -> Compared:
    signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_FOR_A_CALL)
    try:
        return compare(call, answer)
    except TimeoutError as error:
        return Compared(call, answer, Verdict(None, reason=str(error)), Kind.SLOW)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def too_slow(*details: object) -> None:
    raise TimeoutError(f"phase 1 took more than {_SECONDS_FOR_A_CALL} s")


def comparisons(operators: list[Operator], answerer: Answerer, options: argparse.Namespace) -> Iterator[str]:
    """The report's lines. Exits with 1 after the last if any operator is wrong."""
    totals: dict[str, Counter[Kind]] = defaultdict(Counter)
    wrong, closed = [], []
    for operator in operators:
        answered = answers(operator, answerer, options)
        if all(answer.closed for _, answer in answered):
            closed.append(operator.name)
            continue
        results = [compared_in_time(*pair) for pair in answered]
        counts = Counter(result.kind for result in results)
        totals[samples.package_of(operator)] += counts
        is_wrong = any(counts[kind] for kind in WRONG)
        wrong += [operator.name] * is_wrong
        accepted = sum(answer.status == 0 for _, answer in answered)
        yield f"{operator.name} {'DIFFERS' if is_wrong else 'agrees'}; they accept {accepted} of {report.tally(counts)}"
        if options.action == "keep" and not is_wrong:
            samples.keep(operator, results)
        elif options.causes:
            yield from report.causes(results, [Kind[name.upper()] for name in options.kinds], options.causes)
    if len(operators) > 1:
        yield from (f"{package}: {report.tally(counts)}" for package, counts in sorted(totals.items()))
        agreeing = len(operators) - len(closed) - len(wrong)
        yield f"{agreeing} operators agree and {len(wrong)} differ; {report.tally(sum(totals.values(), Counter()))}"
    if closed:
        yield f"No public host code: {' '.join(closed)}"
    if options.unreached:
        yield answerer.unreached([operator.name for operator in operators])
    sys.exit(bool(wrong))


def lines_of(options: argparse.Namespace, answerer: Answerer) -> Iterator[str]:
    operators = selected(options.names[:1] if options.action == "ask" else options.names)
    if options.action == "ask":
        call = read_call(operators[0], " ".join(options.names[1:]))
        result = compared_in_time(call, read_answer(answerer.ask([call])[0]))
        yield from (*report.described(result), result.kind.value)
    elif options.action == "cores":
        yield from report.cores([pair for operator in operators for pair in answers(operator, answerer, options)])
    elif options.action == "unreached":
        yield answerer.unreached([operator.name for operator in operators])
    else:
        yield from comparisons(operators, answerer, options)


if __name__ == "__main__":
    gc.set_threshold(200_000)  # the collector would spend its time on the answers and on PyTorch
    signal.signal(signal.SIGVTALRM, too_slow)
    given = parse_options()
    with closing(Answerer(given.command)) as answering:
        for line in lines_of(given, answering):
            print(line, flush=True)
