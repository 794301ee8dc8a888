"""Random calls of every operator, valid and not: each must give a right result or a clear refusal.

    python tests/stress/random_calls.py --calls 200000 --seed 1

A round takes one case of a table and varies its sizes, arguments, layouts and overlaps. Staying with one case lets
kernels be reused, since compiling takes a hundred times as long as a call. `--round` repeats the one that failed.

A long run can also flag rounding that is no fault, so look at the values: a sum that cancels, a FLOAT result in a
DOUBLE output, or a scatter that multiplies many times.
"""

import argparse
import copy
import faulthandler
import math
import sys
import traceback
import warnings
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parents[1]))

import cases  # noqa: F401
import numpy as np
import oracle
import torch
from buffers import DENSE, GUARD, Layout, _fenced
from oracle import FP4, FP8, NIBBLES, NUMPY, ORDINARY
from table_runs import assert_close, each_of, in_c_order, members_of, metas, outputs_of, saturated, substituted, widened
from tables import SWEPT, TABLES, Case, T, Table, accepted

import aclnn
from aclnn.ops.kinds import ParamKind
from aclnn.ops.registry import find_operator

SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 130]
SMALL, LARGE, HUGE = 20_000, 1 << 16, 1 << 22  # elements; the last is 16 MiB of FLOAT
INTEGERS = [
    0,
    1,
    -1,
    2,
    -2,
    3,
    -3,
    4,
    5,
    8,
    64,
    127,
    -128,
    2**31 - 1,
    -(2**31),
    2**32,
    2**62,
    2**63 - 1,
    -(2**63),
    2**64,
]
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-30, 1e30, 1e300, math.inf, -math.inf, math.nan]
STRINGS = ["", "none", "tanh", "BSH", "BNSD", "BSND", "TND", "half", "\0", "é" * 300]
FORMATS = ["ND", "NCHW", "NHWC", "NCL", "NCDHW", "FRACTAL_NZ", "NC1HWC0", "UNDEFINED"]
SKEWS = [0] * 8 + [1, 3]  # bytes by which a buffer is misaligned
MEMBER_KINDS = {
    ParamKind.TENSOR_LIST: ParamKind.TENSOR,
    ParamKind.SCALAR_LIST: ParamKind.SCALAR,
    ParamKind.INT_ARRAY: ParamKind.INT64,
    ParamKind.FLOAT_ARRAY: ParamKind.FLOAT,
    ParamKind.BOOL_ARRAY: ParamKind.BOOL,
}
WRONG_TYPES = [object(), "text", b"bytes", {"a": 1}, 1.5, 2j, ["text"], [None], print]


def _one_hot(x, classes, on, off, axis):
    return torch.where(x[..., None] == torch.arange(classes), on.flatten()[0], off.flatten()[0]).movedim(-1, axis)


def _original(name, reference, dtypes, *rows, exact=True):
    return Table(name, reference, accepted(dtypes), [Case(*row) for row in rows], exact=exact)


_INDICES, _ON = T(4, 6, dtype="INT64", low=0, high=2), T(values=[3])
_CASTS = [(T(3, 5, 37), name) for name in (*ORDINARY, "BF16", *FP8, *FP4, "INT4")]
_NEAR_ONE = T(3, 5, 37, low=0.99, high=1.01)
ALL_TABLES = TABLES | {
    table.name: table
    for table in (
        _original("Cast", None, " ".join(NUMPY), *_CASTS),
        _original("Embedding", lambda table, rows: table[rows], "FLOAT FLOAT16 INT8", (T(9, 37), _INDICES)),
        _original("MaskedSelect", torch.masked_select, "FLOAT INT8 INT64", (T(3, 5, 37), T(5, 37, dtype="BOOL"))),
        _original("OneHot", _one_hot, "FLOAT INT32", (_INDICES, 5, _ON, T(values=[1]), -1), (_INDICES, 5, _ON, _ON, 0)),
        _original("Prod", lambda x, dtype: x.prod(), "FLOAT DOUBLE", (_NEAR_ONE, SWEPT), exact=False),
        _original(
            "ProdDim",
            lambda x, dim, keep, dtype: x.prod(dim, keep),
            "FLOAT DOUBLE",
            *[(_NEAR_ONE, dim, dim == 1, SWEPT) for dim in range(3)],
            exact=False,
        ),
    )
}


def tensors_in(arguments, kind=T):
    return [x for each in arguments for x in (each if type(each) is list else [each]) if isinstance(x, kind)]


def changed(tensor, **fields):
    tensor = copy.copy(tensor)
    vars(tensor).update(fields)
    return tensor


def resized(arguments, random, least):
    """Equal sizes stay equal, so that most calls stay valid. They grow until a tensor has `least` elements."""
    free = [t for t in tensors_in(arguments) if t.values is None]
    fixed = {size for t in tensors_in(arguments) if t.values is not None for size in t.shape}
    old = sorted({size for t in free for size in t.shape} - fixed - {0, 1})
    new = {size: random.choice(SIZES) if random.random() < 0.6 else size for size in old}
    if old and random.random() < 0.02:
        new[random.choice(old)] = 0

    def shape_of(t):
        return tuple(new.get(size, size) for size in t.shape)

    def largest():
        return max((math.prod(shape_of(t)) for t in free), default=0)

    while old and largest() > SMALL and max(new.values()) > 1:
        new[max(new, key=new.get)] //= 2
    growing = random.sample(old, random.randint(1, len(old))) if old else []
    for _ in range(60):
        if growing and 0 < largest() <= least and max(new.values()) <= least:
            size = random.choice(growing)
            new[size] = new[size] * 2 + random.randrange(2)
    follows = random.random() < 0.5  # an attribute that equals a size may well be that size

    def one(argument):
        if type(argument) is list:
            return [one(item) for item in argument]
        if isinstance(argument, T):
            return changed(argument, shape=shape_of(argument)) if argument.values is None else argument
        return new.get(argument, argument) if type(argument) is int and argument > 2 and follows else argument

    return [one(argument) for argument in arguments]


def _damaged_tensor(t, random):
    shape, place = list(t.shape), random.randrange(len(t.shape) + 1)
    match random.randrange(7):
        case 0:
            return changed(t, dtype=random.choice(list(NUMPY)))
        case 1:
            return changed(t, format=random.choice(FORMATS))
        case 2:
            shape[place:place] = [1] * random.choice([1, 1, 2, 5, 9])
        case 3:
            del shape[place:]
        case 4:
            del shape[:place]
        case 5:
            shape[place : place + 1] = [random.choice([0, 1, 1, 2, 3])]
        case 6:
            random.shuffle(shape)
    return changed(t, shape=tuple(shape), values=None)


def _damaged(kind, value, random):
    if random.random() < 0.08:
        return random.choice([None, None, random.choice(WRONG_TYPES)])
    if kind is ParamKind.TENSOR:
        return _damaged_tensor(value if isinstance(value, T) else T(3), random)
    if kind.is_sequence:
        items = list(value) if type(value) is list else []
        place = random.randint(0, len(items))
        other = _damaged(MEMBER_KINDS[kind], random.choice(items or [None]), random)
        items[place : place + random.randrange(2)] = [other]
        return random.choice([items, items, items, items[:place], items * 2, items[::-1]])
    if kind is ParamKind.SCALAR:
        return random.choice([*INTEGERS, *REALS, True, 1 + 2j, np.float16(3), np.int8(-2), np.uint64(2**64 - 1)])
    choices = {ParamKind.STRING: STRINGS, ParamKind.DTYPE: oracle.ALL_DTYPES, ParamKind.BOOL: [True, False]}
    integers = random.choice([INTEGERS, INTEGERS[:9]])
    return random.choice(choices.get(kind, REALS if kind in (ParamKind.FLOAT, ParamKind.DOUBLE) else integers))


def damaged(params, arguments, random):
    arguments = list(arguments)
    for place in random.choices(range(len(params)), k=random.choice([1, 1, 2, 3])):
        arguments[place] = _damaged(params[place].kind, arguments[place], random)
    return arguments


class View:
    """A tensor's place in a buffer, which `place_together` supplies."""

    def __init__(self, dtype, shape, format, values=None, layout=DENSE):
        self.dtype, self.shape, self.format, self.values = dtype, shape, format, values
        self.is_written = values is None
        self.lay_out(layout)

    def lay_out(self, layout):
        self.strides = layout.strides(self.shape)
        spans = [(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True) if 0 not in self.shape]
        self.offset = layout.lead - sum(span for span in spans if span < 0)
        self.offset += self.offset % 2 * (self.dtype in NIBBLES)  # an odd offset would round down to its byte
        self.beyond = sum(span for span in spans if span > 0) + (0 not in self.shape)

    @property
    def end(self):
        count = self.offset + self.beyond
        return -(-count // 2) if self.dtype in NIBBLES else count * NUMPY[self.dtype].itemsize

    @property
    def has_shrunk(self):
        return len(self.tensor.shape) == len(self.shape) and math.prod(self.tensor.shape) < math.prod(self.shape)

    def _within(self, items, shape):
        size = NUMPY[self.dtype].itemsize
        return np.ndarray(shape, NUMPY[self.dtype], items, self.offset * size, [step * size for step in self.strides])

    def _items(self, raw):
        return np.stack([raw & 15, raw >> 4], -1).reshape(-1) if self.dtype in NIBBLES else raw

    def read(self, shape=None):
        return self._within(self._items(self.raw), shape or self.shape).copy()

    def write(self, raw, values):
        items = self._items(raw)
        self._within(items, values.shape)[...] = values
        if items is not raw:
            raw[:] = items[::2] | items[1::2] << 4

    def __repr__(self):
        return f"{self.dtype}{list(self.shape)}:{self.format}:strides={self.strides}:offset={self.offset}"


def place_together(views, at_start, skew=0):
    """In one buffer, which touches an unreadable page. Gives the readable pages, and where it starts in them."""
    size = max(view.end for view in views)
    pages, start = _fenced(size, Layout(at_start=at_start, skew=skew))
    pages[:] = GUARD
    for view in views:
        view.raw = raw = pages[start : start + size]
        if view.values is not None:
            view.write(raw, view.values)
        view.tensor = aclnn.Tensor.from_buffer(
            raw, view.dtype, view.shape, view.strides, view.offset, format=view.format
        )
    return pages, start


def random_layout(style, rank, random, *, may_repeat):
    if style == "dense":
        return Layout(lead=random.choice([0, 0, 1, 5]))
    order, steps = list(range(rank)), [random.choice([1, 1, 2, -1] + [0] * may_repeat) for _ in range(rank)]
    if style == "any":
        random.shuffle(order)
        steps = random.choice([steps, [1] * rank])
    elif rank:
        order[:-1] = random.sample(order[:-1], rank - 1)
        steps[-1] = 1 if style == "rows" else random.choice([2, -1, 3])
    return Layout(tuple(order), tuple(steps), random.choice([0, 0, 1, 3]), random.choice([0, 0, 1, 5]))


def overlapped(views, random):
    """Groups that share a buffer. Each output may join an input: as the same view, shifted, or laid out otherwise."""
    groups = [[view] for view in views if not view.is_written]
    free = list(groups)
    for view in (view for view in views if view.is_written):
        # Two inputs overlap only where the values of either suit both.
        hosts = [group for group in free if view.values is None or group[0].dtype == view.dtype]
        if not hosts or view.dtype in NIBBLES:
            groups.append([view])
            continue
        group = random.choice(hosts)
        free.remove(group)
        host = group[0]
        if host.shape == view.shape and not view.is_plain and 0 not in host.strides and random.random() < 0.7:
            view.strides, view.offset, view.beyond = host.strides, host.offset, host.beyond
        random.choice([view, host]).offset += random.choice(
            [0, 0, 0, 2, 2, 16, 2 * random.randrange(host.beyond // 2 + 1)]
        )
        group.append(view)
    return groups


class Round:
    """Variations of one case. `tally` counts every call by what became of it."""

    def __init__(self, seed, number, tally, names=None, large_share=0.06):
        self.random = random = Random(f"{seed} {number}")
        self.numbers, self.tally = np.random.default_rng([seed, number]), tally
        self.table = table = ALL_TABLES[random.choice(names or WEIGHTED_NAMES)]
        self.operator, self.case = find_operator(table.name), random.choice(table.cases)
        self.chip = random.choice(list(self.case.chips))
        dtypes = self.case.dtypes or sorted(table.dtypes[self.chip]) or ["FLOAT"]
        usual = next((name for name in ("FLOAT", "FLOAT16", "INT32") if name in dtypes), dtypes[0])
        self.swept = usual if random.random() < 0.75 else random.choice(dtypes)
        self.styles = ["dense", "rows", random.choice(["rows", "stepped", "any"])]
        self.least = random.choice([LARGE] * 6 + [4 * LARGE] * 3 + [HUGE]) if random.random() < large_share else 0
        self.call = None

    def run(self, variations):
        with aclnn.soc(self.chip), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            for _ in range(2 if self.least == HUGE else 5 if self.least else variations):
                self._vary()

    def _vary(self):
        random, arguments = self.random, self.operator.complete(self.operator.inputs, self.case.arguments, {})
        if self.least or random.random() < 0.6:
            arguments = resized(arguments, random, self.least)
        is_damaged = not self.least and random.random() < 0.6
        if is_damaged:
            arguments = damaged(self.operator.inputs, arguments, random)
        self.call = inputs = metas(arguments, self.swept)
        is_mistyped = any(x is wrong for x in [*arguments, *tensors_in(arguments, object)] for wrong in WRONG_TYPES)
        try:
            outputs = self._outputs(inputs, is_damaged)
            self.call = in_c_order(self.table.name, inputs, metas(outputs, self.swept))
            executor = aclnn.plan(self.table.name, *self.call)
        except aclnn.AclnnError as error:
            return self._refused(error)
        except TypeError as error:
            is_mistyped |= is_damaged and "not NoneType" in str(error)
            if not (is_mistyped and str(error).startswith(f"aclnn{self.table.name}: ")):
                raise
            self.tally["refused: TypeError"] += 1
            return
        sizes = [math.prod(size or 1 for size in t.shape) for t in tensors_in([*arguments, *outputs])]
        most = max(8 * self.least, HUGE + 1 if not is_damaged else 4 * LARGE)
        if (
            max(sizes, default=0) > most
            or executor._plan.program.arena_bytes > 32 * most
            or _work(executor) > 64 * most
        ):
            self.tally["planned only: too large"] += 1
        elif any(t.dtype not in (None, *NUMPY) for t in tensors_in(outputs)):
            self.tally["planned only: no such array"] += 1
        else:
            self._compare(arguments, outputs, is_damaged)

    def _refused(self, error):
        assert error.reason.startswith(f"aclnn{self.table.name}: ") and error.status, error
        self.tally["refused: AclnnError"] += 1

    def _outputs(self, inputs, is_damaged):
        outputs = outputs_of(self.table.name, inputs, self.case.out)
        if not all(_can_be_described(t.shape) for t in members_of(outputs)):
            return each_of(lambda t: T(2, dtype=t.dtype), outputs)
        if is_damaged and outputs and self.random.random() < 0.3:
            place = self.random.randrange(len(outputs))
            outputs[place] = each_of(lambda t: _damaged_tensor(t, self.random), outputs[place])
        return outputs

    def _compare(self, arguments, outputs, is_damaged):
        """Runs in odd layouts, and then on dense and separate copies of what the inputs held."""
        random, style = self.random, self.random.choice(self.styles)
        is_careless = random.random() < 0.03  # an output may overlap itself, which leaves its values open
        prescribed = []  # a case's own values depend on each other, and its reference may rely on that

        def view_of(param, t):
            dtype = t.dtype or self.swept
            values = None if param in self.operator.outputs else self._sample(t)
            view = View(dtype, t.shape, t.format, values)
            if t.values is not None and values is not None:
                prescribed.append((view, values.tobytes()))
            view.is_written, view.is_plain = param.is_output, param.is_written_densely or t.dense or self.case.dense
            if not view.is_plain:
                view.lay_out(random_layout(style, len(t.shape), random, may_repeat=is_careless or not param.is_output))
            return view

        given = zip(self.operator.params, in_c_order(self.table.name, arguments, outputs), strict=True)
        odd = [substituted([x], self.swept, lambda t, param=param: view_of(param, t))[0] for param, x in given]
        views = tensors_in(odd, View)
        groups = overlapped(views, random) if random.random() < 0.5 else [[view] for view in views]
        buffers = [place_together(group, random.random() < 0.5, random.choice(SKEWS)) for group in groups]
        for view in views:
            view.values = view.read()  # also an output's, since CANN accepts some calls and then writes nothing
        is_damaged = is_damaged or any(view.values.tobytes() != content for view, content in prescribed)
        results = self._run(odd, groups, buffers)
        if results is None or is_careless:
            return
        self.tally["of which overlapping"] += len(groups) < len(views)
        largest = max((math.prod(view.shape) * NUMPY[view.dtype].itemsize for view in views), default=0)
        self.tally["of which over 65,536 elements"] += any(math.prod(view.shape) > LARGE for view in views)
        self.tally["of which over 16 MiB"] += largest > 16 << 20

        dense = _each_view(odd, _dense_twin)
        groups = [[view] for view in tensors_in(dense, View)]
        expected = self._run(dense, groups, [place_together(group, False) for group in groups])
        self.call = odd
        if expected is None and any(view.format == "FRACTAL_NZ" for view in views):
            return  # padded blocks fitted a shared buffer, but not one of the view's own size
        assert expected is not None, "only the dense call is refused"
        for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            if result.tobytes() != wanted.tobytes():
                assert_close(result, widened(wanted), self.table.exact, self.case.precision, f"dense result {number}")
        if not is_damaged and self._has_reference(arguments):
            self._compare_with_reference(dense, expected)
            is_in_place = any(param.is_in_place for param in self.operator.params)
            if not (is_in_place or self.case.out) and random.random() < 0.3:
                self._compare_with_call(dense, expected)

    def _compare_with_call(self, arguments, expected):
        """`aclnn.call` allocates the results, and knows a repeat by its layouts."""
        inputs = [x for x, param in zip(arguments, self.operator.params, strict=True) if param in self.operator.inputs]
        for _ in range(2):
            returned = aclnn.call(self.table.name, *_each_view(inputs, lambda view: view.tensor))
            self.tally["ran through aclnn.call"] += 1
            for result, wanted in zip(members_of(returned), expected, strict=True):
                raw = result.raw() if isinstance(result, aclnn.Tensor) else oracle.bits(result)
                if result.dtype.name not in NIBBLES and raw.any():  # what is left unwritten comes as zeros
                    assert raw.tobytes() == wanted.tobytes(), "call differs"

    def _has_reference(self, arguments):
        """Where a chip rounds by size, or leaves the results of an empty input unwritten, PyTorch is no guide."""
        overflows = any(type(x) is int and abs(x) > 2**62 for x in arguments)
        is_unwritten = len(self.operator.outputs) > 1 and any(0 in t.shape for t in tensors_in(arguments[:1]))
        is_rounded = self.table.name in ("Sort", "Topk", "Argsort") and self.chip == oracle.A910
        return not (overflows or is_unwritten or is_rounded or self.table.name == "TransMatmulWeight")

    def _sample(self, t):
        dtype = t.dtype or self.swept
        return oracle.sample(dtype, t.shape) if dtype == "COMPLEX32" else t.sample(self.swept, self.numbers)

    def _run(self, arguments, groups, buffers):
        """The outputs' values, or None after a refusal. No byte outside their views may change."""
        self.call, before = arguments, [pages.copy() for pages, _ in buffers]
        written, results = [view for view in tensors_in(arguments, View) if view.is_written], None
        try:
            executor = aclnn.plan(self.table.name, *_each_view(arguments, lambda view: view.tensor))
            executor.run()
        except aclnn.AclnnError as error:
            self._refused(error)
        else:
            self.tally["ran kernels" if executor._plan.program.passes else "ran, with nothing to do"] += 1
            results = {view: view.read(view.tensor.shape if view.has_shrunk else None) for view in written}
        for group, (pages, start), wanted in zip(groups, buffers, before, strict=True):
            for view in group:
                if view in (results or ()):
                    view.write(wanted[start : start + view.raw.size], results[view])
                    if view.dtype in NIBBLES and view.beyond % 2 and view.raw[-1] < 16:
                        wanted[start + view.raw.size - 1] &= 15  # the spare half of the last byte may be cleared
            assert np.array_equal(pages, wanted), f"wrote outside the outputs, in the buffer of {group}"
        return results and list(results.values())

    def _compare_with_reference(self, arguments, results):
        inputs = [x for x, param in zip(arguments, self.operator.params, strict=True) if param in self.operator.inputs]
        if self.table.name == "Cast":
            self.tally["compared with the reference"] += 1
            return oracle.assert_same(results[0], oracle.cast(inputs[0].values, inputs[1], self.chip))
        inputs = _each_view(inputs, lambda view: torch.from_numpy(np.array(widened(view.values))))
        if not (reference := self.case.reference or self.table.reference):
            return
        try:
            expected = reference(*inputs[: len(self.case.arguments)])
        except Exception:  # PyTorch refuses some sizes that CANN takes
            return
        self.tally["compared with the reference"] += 1
        slots = [x for x, param in zip(arguments, self.operator.params, strict=True) if param.is_output]
        is_whole = len(slots) == 1 and (type(slots[0]) is list or type(expected) is not tuple)
        references = {}
        for slot, wanted in zip(slots, [expected] if is_whole else expected, strict=False):
            references |= zip(members_of(slot), members_of(wanted), strict=False)
        for number, (view, result) in enumerate(zip(members_of(slots), results, strict=True)):
            if view in references and result.size:
                wanted = references[view].detach().resolve_conj().numpy()
                if self.chip in oracle.BEFORE_A2 and result.dtype == np.float16 and self.case.saturates(self.table):
                    wanted = saturated(wanted)
                if not self.table.exact and np.abs(wanted).max() < 1e-12:  # the reference's own rounding errors
                    wanted = np.where(result == 0, 0, wanted)
                assert_close(result, wanted, self.table.exact, self.case.precision, f"reference {number}")

    def __str__(self):
        return f"{self.table.name} on {self.chip}, case {self.table.cases.index(self.case)}: {self.call}"


def _each_view(arguments, change):
    return [_each_view(x, change) if type(x) is list else change(x) if type(x) is View else x for x in arguments]


def _dense_twin(view):
    twin = View(view.dtype, view.shape, view.format, view.values)
    twin.is_written = view.is_written
    return twin


def _work(executor):
    return sum(math.prod(axis.size for axis in kernel.loops) for kernel in executor._plan.fused)


def _weight(name):
    """Elementwise operators are many and share their loops, so the others come up more often."""
    contract = find_operator(name).compose
    is_elementwise = name.startswith("Inplace") or getattr(contract, "func", contract).__module__.split(".")[2] in (
        "unary",
        "binary",
    )
    return 1 if is_elementwise else 6


WEIGHTED_NAMES = [name for name in ALL_TABLES for _ in range(_weight(name))]


def calls_in(tally):
    return sum(number for outcome, number in tally.items() if outcome.startswith(("ran", "refused", "planned")))


def _can_be_described(shape):
    return len(shape) <= 50 and min(shape, default=0) >= 0 and math.prod(max(size, 1) for size in shape) < 2**58


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--round", type=int, action="append", help="only this round")
    parser.add_argument("--operators", nargs="+", choices=ALL_TABLES, metavar="NAME")
    parser.add_argument("--variations", type=int, default=60, help="in a round")
    parser.add_argument("--large-share", type=float, default=0.15, help="of the rounds")
    options = parser.parse_args()
    faulthandler.enable()
    torch.set_num_threads(1)
    tally, failures = Counter(), 0
    for number in options.round or count():
        if calls_in(tally) >= options.calls:
            break
        this = Round(options.seed, number, tally, options.operators, options.large_share)
        print(f"round {number}, {this.table.name}: {calls_in(tally)} calls so far", file=sys.stderr)  # places a crash
        try:
            this.run(options.variations)
        except Exception:
            failures += 1
            print(f"FAILED round {number}: {this}\n{traceback.format_exc(-3)}", flush=True)
        if number % 100 == 99:
            print(dict(tally), file=sys.stderr)
    print(f"{calls_in(tally)} calls, {failures} failed rounds", *(f"  {k}: {n}" for k, n in tally.items()), sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
