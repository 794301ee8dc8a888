"""The first case of each table, for tests that send every operator down some other road."""

import ctypes
import pickle
import subprocess

import cases  # noqa: F401
from oracle import A950, ALL_DTYPES
from table_runs import run_case
from tables import TABLES

from aclnn.functions.binding import bind
from aclnn.ops.kinds import Item
from aclnn.ops.registry import find_operator
from aclnn.ops.signature import map_tensors


def first_run(name):
    """The chip and the swept dtype: the 950 and FLOAT where the case takes them."""
    table, case = TABLES[name], TABLES[name].cases[0]
    return next(
        (chip, dtype)
        for chip in (A950, *case.chips)
        for dtype in case.dtypes or ("FLOAT", *ALL_DTYPES)
        if chip in case.chips and dtype in table.dtypes[chip]
    )


def run_first_case(name, runner, *, odd=False):
    __tracebackhide__ = True
    run_case(TABLES[name], TABLES[name].cases[0], *first_run(name), odd=odd, runner=runner)


class Remote:
    """A runner that has another process make each call. Pickles of plain data go to its stdin and come from its stdout.

    A request is the operator's name and its arguments. The reply has `buffers`: each tensor's bytes after the call.
    It may have their `shapes` then, too.
    """

    def __init__(self, command, **options):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)

    def __call__(self, name, *arguments):
        operator = find_operator(name)
        bound = bind(operator, operator.params, arguments, may_copy=False)
        plain = map_tensors(operator.params, bound, lambda param, tensor: _described(tensor))
        pairs = [(param.kind.c_type, _plain(param.kind, x)) for param, x in zip(operator.params, plain, strict=True)]
        pickle.dump((name, pairs), self.process.stdin)
        self.process.stdin.flush()
        self.reply = pickle.load(self.process.stdout)
        assert "error" not in self.reply, self.reply["error"]
        for (_, _, tensor), content in zip(operator.tensors_in(bound), self.reply["buffers"], strict=True):
            assert len(content) == tensor._memory.size
            ctypes.memmove(tensor._memory.address, content, len(content))
        for (_, _, tensor), shape in zip(operator.tensors_in(bound), self.reply.get("shapes", ()), strict=False):
            tensor._spec = tensor._spec._replace(shape=shape)

    def finish(self):
        """Gives the exit code."""
        self.process.communicate(timeout=120)
        return self.process.returncode


def _described(tensor):
    return {
        "dtype": (tensor.dtype.name, tensor.dtype.value),
        "format": (tensor.format, tensor._spec.format.value),
        "layout": (tensor.shape, tensor.strides, tensor.offset, tensor.storage_shape),
        "content": ctypes.string_at(tensor._memory.address, tensor._memory.size),
    }


def _plain(kind, value):
    if kind.item is Item.SCALAR and value is not None:
        scalars = [((x.dtype.name, x.dtype.value), x.content) for x in (value if kind.is_sequence else [value])]
        return scalars if kind.is_sequence else scalars[0]
    return (value.name, value.value) if kind.item is Item.DTYPE else value
