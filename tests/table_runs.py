"""Runs one case of a table, and compares it with the reference."""

import math
import zlib
from functools import partial

import numpy as np
import torch
from buffers import DENSE, Layout, Placed
from oracle import A950, BEFORE_A2, FP8, NAMES, NIBBLES, NUMPY, PART, STORED
from tables import SWEPT, T

import aclnn
from aclnn.core.chips import current_chip
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.registry import find_operator
from aclnn.plans.operands import with_results

ALWAYS_DENSE = (*NIBBLES, "COMPLEX32", "FLOAT8_E8M0")
FEW_COPIES = ("UINT16", "UINT32", "UINT64", *FP8)  # before the 950, a card writes these with few strides
TOLERANCE = {"FLOAT16": 2.0**-10, "BF16": 2.0**-7, "FLOAT": 2.0**-19, "DOUBLE": 1e-10}
TOLERANCE |= {whole: TOLERANCE[part] for whole, part in PART.items()}


def odd_layout(rank, random):
    """Permuted, stepped, reversed and padded, against an unreadable page."""
    order = tuple(map(int, random.permutation(rank)))
    steps = tuple(int(step) for step in random.choice([1, 1, 2, -1], rank))
    return Layout(order, steps, int(random.integers(3)), int(random.integers(4)), bool(random.integers(2)))


def substituted(arguments, swept, make, kind=T):
    """With `make(tensor)` for each tensor, also in lists."""

    def one(argument):
        if isinstance(argument, list):
            return [one(item) for item in argument]
        return make(argument) if isinstance(argument, kind) else swept if argument is SWEPT else argument

    return [one(argument) for argument in arguments]


def each_of(change, *nested):
    """`change` for each tensor of a parameter, or of a list of parameters. Null stays None."""
    if isinstance(nested[0], list | tuple) and not hasattr(nested[0], "_fields"):
        return [each_of(change, *members) for members in zip(*nested, strict=True)]
    return None if nested[0] is None else change(*nested)


def members_of(nested):
    found = []
    each_of(found.append, nested)
    return found


def metas(arguments, swept):
    return substituted(arguments, swept, lambda t: aclnn.Tensor.meta(t.dtype or swept, t.shape, format=t.format))


def output_specs(name, inputs):
    """What `aclnn.call` would allocate."""
    operator = find_operator(name)
    specs = specs_of(operator.inputs, bind(operator, operator.inputs, inputs, may_copy=False))
    whole = dict(zip(operator.params, with_results(operator, current_chip(), specs), strict=True))
    return [whole[param] for param in operator.outputs]


def outputs_of(name, inputs, out=None):
    """A `T` for each output tensor. `out` is a case's."""
    if out is not None and not isinstance(out, str):
        return list(out)
    specs = output_specs(name, inputs)
    return [
        each_of(lambda s, dtype=dtype: T(*s.shape, dtype=dtype or s.dtype.name, format=s.format.name), spec)
        if dtype != "-"
        else None
        for spec, dtype in zip(specs, out.split() if out else [None] * len(specs), strict=True)
    ]


def in_c_order(name, inputs, outputs):
    operator = find_operator(name)
    inputs = operator.complete(operator.inputs, inputs, {})
    given = dict(zip(operator.inputs + operator.outputs, [*inputs, *outputs], strict=True))
    return [given[param] for param in operator.params]


def with_meta_outputs(name, inputs):
    return in_c_order(name, inputs, metas(outputs_of(name, inputs), None))


def swept_arguments(table, swept):
    """Of the first case. Its outputs take part where it lists them, for an operator with no input to sweep."""
    case = table.cases[0]
    inputs = metas(case.arguments, swept)
    if isinstance(case.out, list):
        return in_c_order(table.name, inputs, metas(case.out, swept))
    return with_meta_outputs(table.name, inputs)


def refused_arguments(name, refusal):
    inputs = metas(refusal.arguments, refusal.dtype)
    if refusal.out is None:
        return with_meta_outputs(name, inputs)
    return in_c_order(name, inputs, metas(refusal.out, refusal.dtype))


def saturated(expected):
    """What an AI Core in saturation mode stores as FLOAT16."""
    return np.clip(np.nan_to_num(expected, nan=0), -65504, 65504)


def widened(values):
    name = NAMES[values.dtype]
    if name == "COMPLEX32":
        values = np.ascontiguousarray(values).reshape(-1).view("f2").astype("f4").view("c8").reshape(values.shape)
    if name in ("UINT16", "UINT32", "UINT64", "INT4"):
        return values.astype(np.int64)
    return values.astype(np.complex128 if name in PART else values.dtype if values.dtype.kind in "biu" else np.float64)


def _set_format(placed, format):
    spec = placed.tensor._spec
    placed.tensor._spec = spec._replace(format=type(spec.format)[format])


def run_case(table, case, chip, swept, *, odd, runner=None):
    """Plain layouts go through `aclnn.call`, and odd ones through `aclnn.plan`, unless a `runner` takes the call."""
    __tracebackhide__ = True
    random = np.random.default_rng(zlib.crc32(f"{table.name} {swept}".encode()))
    operator = find_operator(table.name)

    def place(param, t):
        name = t.dtype or swept
        suits_few_strides = name in ALWAYS_DENSE or (param.is_output and name in FEW_COPIES and chip != A950)
        is_dense = not odd or t.dense or case.dense or param.is_written_densely or suits_few_strides
        values = t.sample(swept, random) if param.is_input else None
        layout = DENSE if is_dense else odd_layout(len(t.shape), random)
        placed = Placed(values, layout) if param.is_input else Placed.blank(name, t.shape, layout)
        _set_format(placed, t.format)
        return placed

    def placed_for(params, arguments):
        pairs = zip(params, arguments, strict=True)
        return {param: substituted([x], swept, partial(place, param))[0] for param, x in pairs}

    def arguments_of(params, change=lambda placed: placed.tensor):
        return substituted([given[param] for param in params], swept, change, Placed)

    given = placed_for(operator.inputs, operator.complete(operator.inputs, case.arguments, {}))
    written = [param for param in operator.params if param.is_output]
    reference, expected = case.reference or table.reference, [None] * len(written)
    if reference:
        for_reference = arguments_of(operator.inputs, lambda placed: torch.from_numpy(np.array(widened(placed.values))))
        expected = reference(*for_reference[: len(case.arguments)])
        is_whole = len(written) == 1 and (written[0].kind.is_sequence or not isinstance(expected, tuple))
        expected = [expected] if is_whole else expected
    inputs = arguments_of(operator.inputs)
    with aclnn.soc(chip):
        if runner or case.out or (odd and operator.outputs):
            given |= placed_for(operator.outputs, outputs_of(table.name, inputs, case.out))
            (runner or _plan_and_run)(table.name, *arguments_of(operator.params))
            results = each_of(_read, [given[param] for param in written])
        else:
            returned = aclnn.call(table.name, *inputs)
            results = [
                each_of(_read, given[param]) if param.is_in_place else each_of(_values, x)
                for param, x in zip(written, returned if len(written) > 1 else [returned], strict=True)
            ]
    arguments_of([param for param in operator.inputs if not param.is_output], Placed.assert_untouched)
    if not (case.out or written[0].is_in_place):
        for first, wanted in zip(members_of(results[0])[:1], members_of(expected[0]) or [None], strict=False):
            assert NAMES[first.dtype] == (case.gives or (table.gives or _usual(wanted))(swept))

    def compare(label, wanted, result):
        assert result is not None, f"{label} is missing"
        wanted = wanted.detach().resolve_conj().numpy()
        if chip in BEFORE_A2 and result.dtype == np.float16 and case.saturates(table):
            wanted = saturated(wanted)
        assert_close(result, wanted, table.exact, case.precision, label)

    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        if not (result is None and case.out):
            each_of(partial(compare, f"result {number}"), wanted, result)


def _read(placed):
    """An output that has shrunk is the front of its memory."""
    values, shape = placed.read(), placed.tensor.shape
    return values.reshape(-1)[: math.prod(shape)].reshape(shape) if math.prod(shape) < values.size else values


def _plan_and_run(name, *arguments):
    aclnn.plan(name, *arguments).run()


def _values(result):
    if isinstance(result, aclnn.Tensor):
        raw = result.raw()
        if result.dtype.name in NIBBLES and raw.size < math.prod(result.shape):
            raw = np.stack([raw & 15, raw >> 4], -1).reshape(-1)[: math.prod(result.shape)]
        return raw.view(STORED[result.dtype.name]).reshape(result.shape)
    return result


def _usual(expected):
    def gives(swept):
        kind = "c" if swept in PART else NUMPY[swept].kind
        if expected is None:
            return swept
        if expected.dtype is torch.bool:
            return "BOOL"
        if expected.is_complex():
            return swept
        if expected.is_floating_point():
            return PART.get(swept, "FLOAT" if kind in "biu" else swept)
        return swept if kind in "iu" else "INT64"

    return gives


def assert_close(actual, expected, exact=False, precision=None, label="result"):
    """|error| <= T * (|expected| + rms(expected)), against values worked out in DOUBLE."""
    __tracebackhide__ = True
    assert actual.shape == expected.shape, f"{label} has shape {actual.shape}, not {expected.shape}"
    name, actual = NAMES[actual.dtype], widened(actual)
    with np.errstate(all="ignore"):
        rounded = expected if name == "COMPLEX32" else widened(expected.astype(STORED[name]))
        is_right = (actual == rounded) | (np.isnan(actual) & np.isnan(expected))
        if not exact and name in TOLERANCE:
            finite = np.abs(expected[np.isfinite(rounded)])
            largest = finite.max(initial=0) or 1
            rms = np.sqrt(np.mean((finite / largest) ** 2)) * largest if finite.size else 0
            bound = TOLERANCE[precision or name] * (np.abs(expected) + rms)
            is_right |= np.isfinite(expected) & (np.abs(actual - expected) <= bound)
    wrong = np.flatnonzero(~is_right)
    shown = wrong[:5]
    assert not wrong.size, (
        f"{label}: {wrong.size} of {actual.size} wrong: at {shown}, {actual.flat[shown]} for {expected.flat[shown]}"
    )
