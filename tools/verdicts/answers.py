"""Asks the other implementation. It is any command that takes a chip's name and answers JSON lines with JSON lines.

A request is the operator's name and its C arguments. Those are null, an integer (also for a truth value and a dtype),
or one of `["tensor", dtype, shape, strides, offset, format, storage shape]`, `["scalar", dtype, bytes in hex]`,
`["text", text]`, `["float", text]`, `["double", text]`, and `[kind, members]` for "tensors", "scalars", "ints",
"floats" and "bools". An answer is an object with the fields of `Answer`.

With `--unreached` and operators' names instead, the command may print the lines of its source that no call has reached.
"""

import json
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aclnn.core.chips import Chip
from aclnn.ops.kinds import Item, ParamKind
from tools.verdicts.calls import Call

_BYTES_IN_A_PIPE = 32_768
_MOST_DEATHS_IN_A_ROW = 20
_SEQUENCES = {Item.TENSOR: "tensors", Item.SCALAR: "scalars", Item.INTEGER: "ints", Item.REAL: "floats"}

_SLICES = ("AsStrided", "Slice", "SliceV2", "StridedSlice")
MOVERS = frozenset({*_SLICES, "BroadcastTo", "Memcpy", "TensorMove", "TransData", "Transpose", "ViewCopy"})
"""Kernels that only move elements. An operator may list them, and need not."""

Route = tuple[tuple[str, str], ...]
"""Kernels in order, each with its core."""


class Launched(NamedTuple):
    name: str
    core: str
    step: str  # the operator's own level-0 call, inside which it was launched
    inputs: Sequence[int]  # as `aclDataType`
    outputs: Sequence[int]
    formats: Sequence[int] = ()  # of its first input on the device and of its first output, as `aclFormat`


class Answer(NamedTuple):
    """It has a status, or else names the closed code that the call reached, or how the implementation crashed."""

    status: int | None = None
    closed: str = ""
    crash: str = ""
    kernels: Sequence[Launched] = ()  # up to the closed code
    workspace: int | None = None
    steps: str = ""
    errors: Sequence[Sequence[str]] = ()  # the place in the source and the text of each, from the cause outwards
    unlisted: str = ""  # a kernel that has no binary for the call's dtypes
    new: int = 0  # how much code it was the first of this operator's calls to reach

    @property
    def route(self) -> Route:
        return tuple((kernel.name, kernel.core) for kernel in self.kernels)

    @property
    def site(self) -> str:
        return self.errors[0][0] if self.errors else ""


def read_answer(line: str) -> Answer:
    fields = json.loads(line)
    return Answer(**fields | {"kernels": [Launched(*kernel) for kernel in fields.get("kernels", ())]})


def computing(route: Route) -> Route:
    return tuple(kernel for kernel in route if kernel[0] not in MOVERS)


class Answerer:
    """One process for each chip, since CANN remembers the first chip that it sees."""

    def __init__(self, command: str) -> None:
        self._command = shlex.split(command)
        self._processes: dict[Chip, subprocess.Popen[str]] = {}
        self._deaths_in_a_row = 0

    def ask(self, calls: Sequence[Call]) -> list[str]:
        """The answers' lines."""
        lines = {}
        for chip in dict.fromkeys(call.chip for call in calls):
            places = [place for place, call in enumerate(calls) if call.chip is chip]
            lines |= zip(places, self._exchange(chip, [_request(calls[place]) for place in places]), strict=True)
        return [lines[place] for place in range(len(calls))]

    def unreached(self, names: Sequence[str]) -> str:
        self.close()
        return subprocess.run([*self._command, "--unreached", *names], stdout=subprocess.PIPE, text=True).stdout

    def close(self) -> None:
        for chip in list(self._processes):
            self._end(chip)

    def _exchange(self, chip: Chip, requests: list[str]) -> list[str]:
        lines: list[str] = []
        while len(lines) < len(requests):
            # No more than a pipe holds, or both sides could wait to write.
            batch = requests[len(lines) :][: max(1, _BYTES_IN_A_PIPE // max(map(len, requests)))]
            if chip not in self._processes:
                pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                self._processes[chip] = subprocess.Popen([*self._command, chip.name], text=True, **pipes)
            process = self._processes[chip]
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.write("".join(batch))
                process.stdin.flush()
            for _ in batch:
                if not (line := process.stdout.readline()):
                    lines.append(self._death(chip))
                    break
                lines.append(line.rstrip())
                self._deaths_in_a_row = 0
        return lines

    def _death(self, chip: Chip) -> str:
        """A signal is an answer to the call. An exit is a fault of the command, as is dying of every call."""
        self._deaths_in_a_row += 1
        if (code := self._end(chip)) >= 0 or self._deaths_in_a_row > _MOST_DEATHS_IN_A_ROW:
            raise SystemExit(f"{shlex.join(self._command)} {chip.name} ended with {code} before it had answered")
        return json.dumps({"crash": f"signal {-code}"})

    def _end(self, chip: Chip) -> int:
        process = self._processes.pop(chip)
        process.communicate()
        return process.returncode


def _request(call: Call) -> str:
    arguments = (_sent(param.kind, x) for param, x in zip(call.operator.params, call.arguments, strict=True))
    return json.dumps([call.operator.name, *arguments], separators=(",", ":")) + "\n"


def _sent(kind: ParamKind, value: Any) -> Any:
    if value is None:
        return None
    if kind.is_sequence:
        return [_SEQUENCES.get(kind.item, "bools"), [_sent_item(kind.item, member) for member in value]]
    return [kind.c_type, repr(float(value))] if kind.item is Item.REAL else _sent_item(kind.item, value)


def _sent_item(item: Item, x: Any) -> Any:
    if x is None:
        return None
    if item is Item.TENSOR:
        return ["tensor", x.dtype.value, x.shape, x.strides, x.offset, x.format.value, x.storage_shape]
    if item is Item.SCALAR:
        return ["scalar", x.dtype.value, x.content.hex()]
    if item is Item.TEXT:
        return ["text", x]
    return repr(float(x)) if item is Item.REAL else x.value if item is Item.DTYPE else int(x)
