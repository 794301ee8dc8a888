"""Runs one case of a table, and compares it with the reference."""

import zlib

import numpy as np
import torch
from buffers import DENSE, Layout, Placed
from oracle import A950, BEFORE_A2, FP8, NAMES, NIBBLES, NUMPY, PART
from tables import SWEPT, T

import aclnn
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.registry import find_operator
from aclnn.plans.operands import with_results

FEW_COPIES = ("UINT16", "UINT32", "UINT64", *FP8)  # before the 950, a card writes these with few strides
TOLERANCE = {"FLOAT16": 2.0**-10, "BF16": 2.0**-7, "FLOAT": 2.0**-19, "DOUBLE": 1e-10}
TOLERANCE |= {whole: TOLERANCE[part] for whole, part in PART.items()}


def odd_layout(rank, random):
    """Permuted, stepped, reversed and padded, against an unreadable page."""
    order = tuple(map(int, random.permutation(rank)))
    steps = tuple(int(step) for step in random.choice([1, 1, 2, -1], rank))
    return Layout(order, steps, int(random.integers(3)), int(random.integers(4)), bool(random.integers(2)))


def substituted(arguments, swept, make):
    """With `make(tensor)` for each tensor, also in lists."""

    def one(argument):
        if isinstance(argument, list):
            return [one(item) for item in argument]
        return make(argument) if isinstance(argument, T) else swept if argument is SWEPT else argument

    return [one(argument) for argument in arguments]


def metas(arguments, swept):
    return substituted(arguments, swept, lambda t: aclnn.Tensor.meta(t.dtype or swept, t.shape, format=t.format))


def output_specs(name, inputs):
    """What `aclnn.call` would allocate."""
    operator = find_operator(name)
    specs = specs_of(operator.inputs, bind(operator, operator.inputs, inputs, may_copy=False))
    whole = dict(zip(operator.params, with_results(operator, specs), strict=True))
    return [whole[param] for param in operator.outputs]


def in_c_order(name, inputs, outputs):
    operator = find_operator(name)
    given = dict(zip(operator.inputs + operator.outputs, [*inputs, *outputs], strict=True))
    return [given[param] for param in operator.params]


def with_meta_outputs(name, inputs):
    specs = output_specs(name, inputs)
    outputs = [spec and aclnn.Tensor.meta(spec.dtype, spec.shape, format=spec.format.name) for spec in specs]
    return in_c_order(name, inputs, outputs)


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


def _formatted(placed, format):
    tensor = placed.tensor
    tensor._spec = tensor._spec._replace(format=type(tensor._spec.format)[format])
    return tensor


def run_case(table, case, chip, swept, *, odd, runner=None):
    """Plain layouts go through `aclnn.call`, and odd ones through `aclnn.plan`, unless a `runner` takes the call."""
    __tracebackhide__ = True
    random = np.random.default_rng(zlib.crc32(f"{table.name} {swept}".encode()))
    placed, for_reference = [], []
    operator = find_operator(table.name)
    is_written = not operator.outputs  # true of the tensors that are laid out next

    def layout(rank, name, dense=False):
        suits_few_strides = name in (*NIBBLES, "COMPLEX32") or (is_written and name in FEW_COPIES and chip != A950)
        return odd_layout(rank, random) if odd and not (dense or case.dense or suits_few_strides) else DENSE

    def place(t):
        placed.append(Placed(t.sample(swept, random), layout(len(t.shape), t.dtype or swept, t.dense)))
        for_reference.append(torch.from_numpy(np.array(widened(placed[-1].values))))
        return _formatted(placed[-1], t.format)

    inputs = substituted(case.arguments, swept, place)
    queue = iter(for_reference)
    expected = (case.reference or table.reference)(*substituted(case.arguments, swept, lambda t: next(queue)))
    expected = expected if isinstance(expected, tuple) else (expected,)
    is_written = True
    changed = [
        p
        for p in placed
        for param, x in zip(operator.inputs, inputs, strict=True)
        if param.is_in_place and x is p.tensor
    ]
    with aclnn.soc(chip):
        if runner or ((odd or case.out) and not changed):
            specs = output_specs(table.name, inputs)
            names = case.out.split() if case.out else [spec and spec.dtype.name for spec in specs]
            blanks = [
                s and Placed.blank(n, s.shape, layout(s.rank, n, param.is_written_densely))
                for s, n, param in zip(specs, names, operator.outputs, strict=True)
            ]
            outputs = [blank and _formatted(blank, spec.format.name) for blank, spec in zip(blanks, specs, strict=True)]
            (runner or _plan_and_run)(table.name, *in_c_order(table.name, inputs, outputs))
            results = [each and each.read() for each in changed or blanks]
        else:
            returned = aclnn.call(table.name, *inputs)
            returned = returned if isinstance(returned, tuple) else (returned,)
            results = [each.read() for each in changed] or [_values(x) for x in returned]
    for each in placed:
        if each not in changed:
            each.assert_untouched()
    if not (changed or case.out):
        assert NAMES[results[0].dtype] == (case.gives or (table.gives or _usual(expected[0]))(swept))
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        if wanted is not None:
            wanted = wanted.resolve_conj().numpy()
            if chip in BEFORE_A2 and result.dtype == np.float16 and case.saturates(table):
                wanted = saturated(wanted)
            assert_close(result, wanted, table.exact, case.precision, f"result {number}")


def _plan_and_run(name, *arguments):
    aclnn.plan(name, *arguments).run()


def _values(result):
    if isinstance(result, aclnn.Tensor):
        return result.raw().view(NUMPY[result.dtype.name]).reshape(result.shape)
    return result


def _usual(expected):
    def gives(swept):
        kind = "c" if swept in PART else NUMPY[swept].kind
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
        rounded = expected if name == "COMPLEX32" else widened(expected.astype(NUMPY[name]))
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
