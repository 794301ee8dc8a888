"""Every kind and role of parameter, through `call`, `plan` and a trace, on operators that are declared here."""

import json

import numpy as np
import pytest
import torch
from harness import NULL, refused

import aclnn
from aclnn.core.dtypes import DType
from aclnn.functions.binding import bind, specs_of
from aclnn.ir.array import full
from aclnn.observers.trace_format import Call, decode_call, encode_call, fields_of
from aclnn.ops.declaration import DECLARED, operator
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import parse_signature

LIBRARIES = pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
SINGLE_TENTH = float(np.float32(0.1))
GIVEN_AND_SEEN = {
    ParamKind.SCALAR: (2.5, 2.5),
    ParamKind.SCALAR_LIST: ([1, 0.1, True, 2j], (1, 0.1, True, 2j)),
    ParamKind.INT_ARRAY: (range(-1, 2), (-1, 0, 1)),
    ParamKind.FLOAT_ARRAY: ([0.1, 2, -np.inf], (SINGLE_TENTH, 2.0, -np.inf)),
    ParamKind.BOOL_ARRAY: ([True, 0, np.True_], (True, False, True)),
    ParamKind.STRING: ('é"', 'é"'),
    ParamKind.DTYPE: (np.float16, DType.FLOAT16),
    ParamKind.BOOL: (1, True),
    ParamKind.FLOAT: (0.1, SINGLE_TENTH),
    ParamKind.DOUBLE: (0.1, 0.1),
}
RANGES = {
    ParamKind.INT8: (-128, 127),
    ParamKind.INT: (-(2**31), 2**31 - 1),
    ParamKind.INT32: (-(2**31), 2**31 - 1),
    ParamKind.INT64: (-(2**63), 2**63 - 1),
    ParamKind.UINT8: (0, 255),
    ParamKind.UINT32: (0, 2**32 - 1),
    ParamKind.UINT64: (0, 2**64 - 1),
}
GIVEN_AND_SEEN |= {kind: (highest, highest) for kind, (_, highest) in RANGES.items()}


@pytest.fixture
def declare(monkeypatch):
    """Declares an operator called Probe, for one test."""
    operators = all_operators()

    def probe(params, compose, **options):
        monkeypatch.setitem(operators, "Probe", operator(f"Probe({params})", "math/probe", **options)(compose))
        return DECLARED.pop("Probe")

    return probe


def through_a_trace(probe, *arguments):
    call = Call(probe, tuple(specs_of(probe.params, bind(probe, probe.params, arguments, may_copy=False))))
    assert decode_call(fields_of(json.loads(json.dumps(encode_call(call), allow_nan=False)))) == call


def vector(*values):
    return np.array(values, "f4")


def listed(result):
    if isinstance(result, list | tuple):
        return type(result)(map(listed, result))
    return None if result is None else result.tolist()


def test_every_kind_is_covered():
    assert {*GIVEN_AND_SEEN, ParamKind.TENSOR, ParamKind.TENSOR_LIST} == set(ParamKind)


@pytest.mark.parametrize("kind", GIVEN_AND_SEEN, ids=lambda kind: kind.name)
def test_a_value_reaches_the_operator(declare, kind):
    given, expected = GIVEN_AND_SEEN[kind]
    seen, x = [], vector(1)
    probe = declare(f"Tensor x, {kind.spelling} a, out Tensor y", lambda call, x, a, y: seen.append(a))
    aclnn.call("Probe", x, given), aclnn.plan("Probe", x[:0], given, x[:0])
    if kind.item is Item.SCALAR:
        seen = [tuple(item.value for item in a) if kind.is_sequence else a.value for a in seen]
    assert repr(seen) == repr([expected] * 2)
    through_a_trace(probe, x, given, x)
    with pytest.raises(TypeError, match="aclnnProbe: a: "):
        aclnn.call("Probe", x, [object()] if kind.is_sequence else object())
    if kind.is_pointer:
        with refused(NULL, "a is null"):
            aclnn.call("Probe", x, None)


@pytest.mark.parametrize("kind", RANGES, ids=lambda kind: kind.name)
def test_an_integer_must_fit(declare, kind):
    declare(f"Tensor x, {kind.spelling} a, out Tensor y", lambda *arguments: None)
    lowest, highest = RANGES[kind]
    aclnn.call("Probe", vector(1), lowest)
    for value in (lowest - 1, highest + 1):
        with refused(match=f"a is {value}, which does not fit its C type, {kind.c_type}"):
            aclnn.call("Probe", vector(1), value)


@LIBRARIES
def test_a_list_of_outputs_between_others(declare, wrap):
    def compose(call, first, xs, ys, factors, last):
        for x, y, factor in zip(xs, ys, factors, strict=True):
            call.write(y, call.read(x) * factor)
        call.write(first, full((), len(xs), DType.INT32)), call.write(last, full((), -1, DType.INT32))

    def results(xs, factors):
        return [(DType.INT32, ()), [(x.dtype, x.shape) for x in xs], (DType.INT32, ())]

    params = "out Tensor first, TensorList xs, out TensorList ys, FloatArray factors, out Tensor last"
    probe, xs = declare(params, compose, results=results), [wrap(vector(1, 2)), wrap(vector(3))]
    for step in [1, 1, *range(2, 12)]:  # anew, as a repeat, and from a template
        result = aclnn.call("Probe", xs, [step / 2, 4.0])
        assert listed(result) == (2, [[step / 2, step], [12]], -1) and type(result[1][0]) is type(xs[0])
    assert listed(aclnn.call("Probe", [], [])) == (0, [], -1)
    arguments = np.zeros((), "i4"), xs, xs, [2, 3], np.zeros((), "i4")
    aclnn.plan("Probe", *arguments).run()
    assert listed(xs) == [[2, 4], [9]]
    through_a_trace(probe, *arguments)


@LIBRARIES
def test_in_place_tensors_and_lists_beside_an_output(declare, wrap):
    def compose(call, a, total, bs, c):
        old = call.read(a)
        call.write(a, call.read(bs[0])), call.write(total, old + call.read(bs[0]))
        for x in (*bs, *[c] * bool(c)):
            call.write(x, old)

    probe = declare("inout Tensor a, out Tensor total, inout TensorList bs, inout Tensor? c = null", compose)
    for is_given in (True, True, False, False):
        a, b, c = (wrap(vector(value)) for value in (1, 2, 4))
        result = aclnn.call("Probe", a, bs := [b], *[c] * is_given)
        assert listed(result) == ([2], [3], [[1]], [1] if is_given else None)
        assert result[0] is a and result[2] is bs and result[3] is (c if is_given else None)
    through_a_trace(probe, a, a, bs, None)


def test_a_list_that_is_written_must_be_writable_each_time(declare):
    declare("inout TensorList xs", lambda call, xs: [call.write(x, -call.read(x)) for x in xs])
    xs = [vector(1), vector(2)]
    assert aclnn.call("Probe", xs) is xs
    xs[1].flags.writeable = False
    with refused(match=r"xs\[1\].*read-only"):
        aclnn.call("Probe", xs)
    assert listed(xs) == [[-1], [-2]]


def test_autograd_learns_of_a_write_to_a_list(declare):
    declare("inout TensorList xs", lambda call, xs: [call.write(x, -call.read(x)) for x in xs])
    xs = [torch.ones(2), torch.ones(3)]
    for _ in range(2):
        before = xs[1]._version
        aclnn.call("Probe", xs)
        assert xs[1]._version > before


def test_optional_outputs(declare):
    def compose(call, x, wanted, *outs):
        for out in filter(None, outs):
            call.write(out, call.read(x))

    def results(x, wanted):
        return [(x.dtype, x.shape) if each else None for each in wanted]

    probe = declare("Tensor x, BoolArray wanted, out Tensor? y, out Tensor? z", compose, results=results)
    for wanted in ([True, False], [False, True], [False, False]) * 2:
        assert listed(aclnn.call("Probe", vector(5), wanted)) == tuple([5] if each else None for each in wanted)
    arguments = vector(5), [False, True], None, vector(0)
    aclnn.plan("Probe", *arguments).run()
    assert arguments[-1] == 5
    through_a_trace(probe, *arguments)


def test_defaults_and_keywords(declare):
    def compose(call, x, bias, scale, steps, y):
        call.write(y, call.read(x) * scale + sum(steps) + (call.read(bias) if bias else 0))

    declare("Tensor x, Tensor? bias, double scale = 2, IntArray steps = [10, 20], out Tensor y", compose)
    x, y = vector(1), vector(0)
    assert [aclnn.call("Probe", x), aclnn.call("Probe", x), aclnn.call("Probe", x, x, 3)] == [32, 32, 34]
    assert aclnn.call("Probe", steps=[], x=x) == 2
    aclnn.plan("Probe", x, y=y, scale=5).run()
    assert y == 35
    for arguments, named, problem in (
        ((), {}, "it got no x"),
        ((x, x, 1, [], x), {}, "it got 5"),
        ((x,), {"x": x}, "it got x twice"),
        ((x,), {"y": y}, "it has no y"),
    ):
        with pytest.raises(
            TypeError, match=rf"aclnnProbe takes 4 arguments here \(x, bias, scale, steps\), but {problem}"
        ):
            aclnn.call("Probe", *arguments, **named)
    with pytest.raises(TypeError, match="it got no y"):
        aclnn.plan("Probe", x)


def test_c_declarations():
    _, params = parse_signature("P(Tensor a, mut IntArray b, out Tensor c, inout const TensorList d, uint8_t e)", {})
    expected = "const aclTensor* a, aclIntArray* b, aclTensor* c, const aclTensorList* d, uint8_t e"
    assert ", ".join(param.c_declaration for param in params) == expected
    with pytest.raises(ValueError, match="cannot read the parameter 'Matrix a'"):
        parse_signature("P(Matrix a)", {})
    with pytest.raises(ValueError, match="P has no parameter b"):
        parse_signature("P(Tensor a)", {"b": None})
