"""Runs PyTorch's own OpInfo samples on `npu`, through torch_npu, against the CPU, and says whose each failure is.

Usage: aclnn exec --soc 910b -- python tools/torch_opinfo.py [--dtypes FLOAT BF16] [--samples 3] [OPERATOR...]

The samples run in a child process, which is replaced when it crashes or hangs. The exit code is 1 if a failure is ours.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from enum import IntEnum
from fnmatch import fnmatchcase
from itertools import product
from multiprocessing.connection import Connection
from typing import IO, Any, NamedTuple

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # a process that has loaded torch_npu cannot fork a user of it
os.environ.setdefault("TASK_QUEUE_ENABLE", "0")  # with the queue, a failed launch costs a new process

import torch
from torch.testing._internal import common_methods_invocations as catalogue
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils._pytree import tree_leaves, tree_map
from torch_opinfo_excuses import OTHER_SHAPES, OTHER_VALUES, Function

DTYPES = {
    "FLOAT": torch.float32,
    "FLOAT16": torch.float16,
    "BF16": torch.bfloat16,
    "INT64": torch.int64,
    "BOOL": torch.bool,
}
# Each is relative to an element's size plus the result's mean size, since a sum may cancel.
TOLERANCES = {torch.float16: 2**-8, torch.bfloat16: 2**-5, torch.complex32: 2**-8}
WIDE_TOLERANCE = 2**-15
LEAST_SIZE = 2**-4  # of that mean
BREAKING_TIES = {"argsort", "kthvalue", "median", "mode", "nanmedian", "sort", "topk"}


class Verdict(IntEnum):
    """An operator has the last of these that any of its samples has."""

    NOT_COMPARABLE = 0
    AGREES = 1
    AGREES_BY_CPU_FALLBACK = 2
    CHIP_REFUSES = 3
    TORCH_NPU = 4
    OURS = 5


Judgement = tuple[Verdict, str]


class Job(NamedTuple):
    operator: OpInfo
    dtype: str
    is_gradient: bool

    @property
    def column(self) -> str:
        return "gradient" if self.is_gradient else self.dtype


class Outcome(NamedTuple):
    operator: str
    column: str
    sample: int
    verdict: Verdict
    detail: str
    arguments: str


def chosen_samples(job: Job, count: int, seed: int) -> list[tuple[int, SampleInput]]:
    """Sparse tensors are left out: no aclnn operator takes one."""
    random.seed(seed)
    torch.manual_seed(seed)
    samples = job.operator.sample_inputs("cpu", DTYPES[job.dtype], requires_grad=job.is_gradient, set_seed=False)
    dense = [
        (number, sample)
        for number, sample in enumerate(samples)
        if all(tensor.layout == torch.strided for tensor in tensors_in((sample.input, sample.args, sample.kwargs)))
    ]
    random.Random(f"{seed} {job.operator.full_name} {job.column}").shuffle(dense)
    return dense[: count or None]


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copied(value: Any, device: str) -> Any:
    """A view stays the same view, of a copy of its storage."""
    if isinstance(value, str | torch.device) and str(value) == "cpu":
        return device
    if not isinstance(value, torch.Tensor):
        return value
    tensor = value.detach()
    if tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes():
        copy = tensor.to(device, copy=True)
    else:
        storage = tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)
        copy = storage.to(device, copy=True).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return copy.requires_grad_(value.requires_grad)


def on_cpu(value: Any) -> Any:
    return copied(value, "cpu")


def widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.detach().double().requires_grad_(value.requires_grad)
    return on_cpu(value)


def results(job: Job, sample: SampleInput, convert: Callable[[Any], Any], instead: Function | None = None) -> list[Any]:
    def converted(value: Any) -> Any:
        return value if isinstance(value, torch.Size) else convert(value)

    arguments = ((sample.input, *sample.args), sample.kwargs)
    args, kwargs = tree_map(converted, arguments, is_leaf=lambda value: isinstance(value, torch.Size))
    if job.operator.name == "tensor_split":  # PyTorch wants its indices on the CPU
        args = (args[0], *sample.args)
    found = instead(job.operator, *args, **kwargs) if instead else job.operator(*args, **kwargs)
    if job.is_gradient or job.operator.name in ("svd", "linalg.svd"):  # this drops the vectors' arbitrary signs
        found = sample.output_process_fn_grad(found)
    if job.is_gradient:
        outputs = [output for output in tensors_in(found) if output.requires_grad]
        inputs = [tensor for tensor in tensors_in((args, kwargs)) if tensor.requires_grad]
        generator = torch.Generator().manual_seed(0)
        weights = [torch.randn(out.shape, generator=generator).to(out.dtype).to(out.device) for out in outputs]
        found = torch.autograd.grad(outputs, inputs, weights, allow_unused=True, materialize_grads=True)
    return [leaf.detach().cpu().to_dense() if isinstance(leaf, torch.Tensor) else leaf for leaf in tree_leaves(found)]


def wrong_elements(found: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    if not (found.is_floating_point() or found.is_complex()):
        return found != expected
    tolerance = max(TOLERANCES.get(each.dtype, WIDE_TOLERANCE) for each in (found, expected))
    wide = torch.complex128 if found.is_complex() else torch.float64
    found, expected = found.to(wide), expected.to(found.dtype).to(wide)
    sizes = expected.abs().nan_to_num(0, 0, 0)
    floor = tolerance * max(float(sizes.sum()) / max(sizes.numel(), 1), LEAST_SIZE)
    return ~torch.isclose(found, expected, rtol=tolerance, atol=floor, equal_nan=True)


def differences(job: Job, found: list[Any], expected: list[Any], *, has_values: bool = True) -> list[str]:
    if len(found) != len(expected):
        return [f"{len(found)} results, not {len(expected)}"]
    listed = []
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if not isinstance(theirs, torch.Tensor):
            if has_values and repr(ours) != repr(theirs):
                listed.append(f"result {place} is {ours!r}, not {theirs!r}")
        elif ours.shape != theirs.shape:
            listed.append(f"result {place} has shape {list(ours.shape)}, not {list(theirs.shape)}")
        elif has_values and (wrong := wrong_elements(ours, theirs)).any():
            first = f"{ours[wrong][:3].tolist()}, not {theirs[wrong][:3].tolist()}"
            listed.append(f"result {place} has wrong values, {int(wrong.sum())} of {wrong.numel()}: {first}")
    return listed


def breaks_ties_otherwise(job: Job, sample: SampleInput, found: list[Any], expected: list[Any]) -> bool:
    """Whether the last results are indices that pick the same values, where PyTorch leaves the choice open."""
    if job.operator.name not in BREAKING_TIES or job.is_gradient or sample.kwargs.get("stable"):
        return False
    if differences(job, found[:-1], expected[:-1]) or found[-1].dtype != torch.int64:
        return False
    x = sample.input
    for axis in range(x.ndim):
        with contextlib.suppress(RuntimeError, IndexError):  # it was another axis
            indices = [last if last.ndim == x.ndim else last.unsqueeze(axis) for last in (found[-1], expected[-1])]
            if torch.equal(*(x.gather(axis, each) for each in indices)):
                return bool(indices[0].sort(axis).values.diff(dim=axis).all())
    return False


def largest_error(found: torch.Tensor, exact: torch.Tensor) -> float:
    """In tolerances of FLOAT."""
    allowed = WIDE_TOLERANCE * (exact.abs() + exact.abs().mean().clamp(LEAST_SIZE))
    return float(((found - exact).abs() / allowed).max())


def explain(job: Job, sample: SampleInput, found: list[Any], expected: list[Any], wrong: list[str]) -> Judgement:
    with contextlib.suppress(Exception):  # the CPU's own rounding may be what is off, if DOUBLE can tell
        if not differences(job, found, exact := results(job, sample, widened)):
            return Verdict.AGREES, "in DOUBLE"
        if job.is_gradient and job.operator.name == "nn.functional.ctc_loss":
            # It is the exponential of a difference of the forward pass's results, which are large and only FLOAT.
            ours, theirs = (largest_error(only, exact[0]) for (only,) in (found, expected))
            if ours <= theirs:
                return Verdict.AGREES, f"within {ours:.1f} tolerances of DOUBLE, and the CPU within {theirs:.1f}"
    if breaks_ties_otherwise(job, sample, found, expected):
        return Verdict.AGREES, "but for ties"
    for (instead, why), convert in product(OTHER_VALUES.get(job.operator.name, []), (on_cpu, widened)):
        with contextlib.suppress(Exception):  # it is not for this overload or dtype
            if not differences(job, found, results(job, sample, convert, instead)):
                return Verdict.TORCH_NPU, why
    reasons = []
    for difference in wrong:
        case = f"{job.operator.full_name} {job.column}: {difference}"
        if not (reason := next((why for pattern, why in OTHER_SHAPES.items() if re.match(pattern, case)), None)):
            return Verdict.OURS, difference
        reasons.append(reason)
    return Verdict.TORCH_NPU, reasons[0]


def compare(job: Job, sample: SampleInput, found: list[Any], expected: list[Any], is_random: bool) -> Judgement:
    has_values = not (is_random or job.operator.has_nondeterministic_output)
    if wrong := differences(job, found, expected, has_values=has_values):
        return explain(job, sample, found, expected, wrong)
    for ours, theirs in zip(tensors_in(found), tensors_in(expected), strict=True):
        if ours.dtype != theirs.dtype:
            return Verdict.TORCH_NPU, f"it allocates a result of {ours.dtype}, not {theirs.dtype}"
    return Verdict.AGREES if has_values else Verdict.NOT_COMPARABLE, ""


def blame(error: Exception) -> Judgement:
    """By the status in its message. An error without one was raised by torch_npu or PyTorch."""
    text = " ".join(f"{type(error).__name__}: {error}".split())
    if re.search(
        r"the limit is aclnn's|not in libopapi|(\[status|error code is) (107\d{3}|207\d{3}|50\d{4}|561000)\b", text
    ):
        return Verdict.OURS, text
    return Verdict.CHIP_REFUSES if re.search(r"\[status \d+", text) else Verdict.TORCH_NPU, text


def fallbacks(events: list[Any]) -> set[str]:
    """torch_npu warns of each only once, but PyTorch's fallback always starts with this copy."""
    return {event.cpu_parent.name for event in events if event.name == "aten::_to_cpu" and event.cpu_parent}


class Runner:
    """Lives in the child, whose stderr is `log`."""

    def __init__(self, log: IO[str]) -> None:
        import torch_npu  # noqa: F401

        torch.npu.conv.allow_hf32 = torch.npu.matmul.allow_hf32 = False
        catalogue.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)  # it hides draws
        self.log, self.probes = log, 0

    def judge(self, job: Job, sample: SampleInput) -> Judgement | None:
        """None if the CPU has no answer."""
        state = torch.get_rng_state()
        try:
            expected = results(job, sample, on_cpu)
        except Exception:
            return None
        is_random = not torch.equal(state, torch.get_rng_state())
        try:
            with torch.autograd.profiler_legacy.profile() as profile:
                found = results(job, sample, lambda value: copied(value, "npu"))
                torch.npu.synchronize()
        except Exception as error:
            verdict, detail = blame(error)
        else:
            verdict, detail = compare(job, sample, found, expected, is_random)
        if finding := re.search(r"aclnn: sanitizer: .*", self.log.read()):
            return Verdict.OURS, finding[0]
        if verdict == Verdict.AGREES and (names := fallbacks(profile.function_events)):
            return Verdict.AGREES_BY_CPU_FALLBACK, ", ".join(sorted(names))
        return verdict, detail

    def is_usable(self) -> bool:
        """After a failure in its task queue, torch_npu drops all further work, and results keep their old bytes."""
        self.probes += 1
        try:
            return torch.full([1], self.probes << 32, device="npu").item() == self.probes << 32
        except RuntimeError:
            return False


def described(sample: SampleInput) -> str:
    def short(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{'' if value.is_contiguous() else ' view'}"

    return str(tree_map(short, (sample.input, *sample.args, sample.kwargs))).replace("'", "")


def serve(jobs: list[Job], start: tuple[int, int], options: argparse.Namespace, log: str, parent: Connection) -> None:
    """Sends, before each sample, where to go on and what to report if it never ends; and then its outcome."""
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    with open(log, errors="replace") as printed:
        runner = Runner(printed)
        if not runner.is_usable():
            return
        for place, job in enumerate(jobs[start[0] :], start[0]):
            for turn, (number, sample) in enumerate(chosen_samples(job, options.samples, options.seed)):
                if (place, turn) < start:
                    continue
                outcome = Outcome(job.operator.full_name, job.column, number, Verdict.OURS, "", described(sample))
                parent.send(((place, turn + 1), outcome))
                answer = runner.judge(job, sample)
                parent.send((None, answer and outcome._replace(verdict=answer[0], detail=answer[1])))
                if answer and answer[0] >= Verdict.CHIP_REFUSES and not runner.is_usable():
                    return
    parent.send(((len(jobs), 0), None))


def outcomes(jobs: list[Job], options: argparse.Namespace) -> Iterator[Outcome]:
    context, resume = multiprocessing.get_context("fork"), (0, 0)
    while resume[0] < len(jobs):
        with tempfile.NamedTemporaryFile("r", errors="replace") as log:
            receiver, sender = context.Pipe(duplex=False)
            child = context.Process(target=serve, args=(jobs, resume, options, log.name, sender), daemon=True)
            child.start()
            sender.close()
            start, running, ending = resume, None, "hang"
            try:
                while receiver.poll(options.timeout):
                    place, outcome = receiver.recv()
                    resume, running = (place, outcome) if place else (resume, None)
                    if outcome and not place:
                        yield outcome
            except EOFError:
                child.join(options.timeout)
                ending = f"crash with exit code {child.exitcode}"
            child.kill()
            child.join()
            if running:
                yield running._replace(detail=f"{ending}: {log.read()[-400:]}")
            elif resume == start:
                sys.exit(f"No sample could be run. Is this under `aclnn exec`?\n{log.read()}")


def report(found: list[Outcome]) -> None:
    worst: dict[str, dict[str, Outcome]] = defaultdict(dict)
    for outcome in sorted(found, key=lambda outcome: outcome.verdict):
        worst[outcome.column][outcome.operator] = worst["all"][outcome.operator] = outcome
    for name, outcome in sorted(worst["all"].items(), key=lambda item: (item[1].verdict, item[0])):
        if outcome.verdict >= Verdict.CHIP_REFUSES:
            print(f"{outcome.verdict.name}: {name}, {outcome.column} sample {outcome.sample}: {outcome.detail[:400]}")
    columns = [column for column in (*DTYPES, "gradient", "all") if column in worst]
    samples = Counter((column, outcome.verdict) for outcome in found for column in (outcome.column, "all"))
    print(f"\n{'operators (samples)':24}" + "".join(f"{column:>14}" for column in columns))
    for verdict in Verdict:
        counts = [sum(outcome.verdict == verdict for outcome in worst[column].values()) for column in columns]
        cells = [f"{count} ({samples[column, verdict]})" for count, column in zip(counts, columns, strict=True)]
        print(f"{verdict.name:24}" + "".join(f"{cell:>14}" for cell in cells))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("operators", nargs="*", default=["*"], help="OpInfo names or patterns, such as 'linalg.*'")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--gradients", action=argparse.BooleanOptionalAction, default=True, help="in FLOAT")
    parser.add_argument("--samples", type=int, default=3, help="for each operator and dtype; 0 for all")
    parser.add_argument("--seed", type=int, default=0, help="of the samples' values, and of which are chosen")
    parser.add_argument("--timeout", type=float, default=120, help="the seconds after which a sample hangs")
    parser.add_argument("--results", default=os.devnull, help="a file for each sample's outcome, as JSON lines")
    options = parser.parse_args()
    jobs = [
        Job(operator, dtype, is_gradient)
        for operator in catalogue.op_db
        if any(fnmatchcase(operator.full_name, pattern) for pattern in options.operators)
        for dtype in options.dtypes
        if operator.supports_dtype(DTYPES[dtype], "cpu")
        for is_gradient in (False, True)
        if not is_gradient or (options.gradients and dtype == "FLOAT" and operator.supports_autograd)
    ]
    if not jobs:
        parser.error("no operator has these names and dtypes")
    found = []
    with open(options.results, "w") as file:
        for outcome in outcomes(jobs, options):
            found.append(outcome)
            print(json.dumps(outcome._asdict() | {"verdict": outcome.verdict.name}), file=file, flush=True)
    report(found)
    return any(outcome.verdict == Verdict.OURS for outcome in found)


if __name__ == "__main__":
    sys.exit(main())
