"""New numbers are answered without planning, and exactly as planning would answer them."""

import math
import random
import struct
import tracemalloc
import zlib

import cases  # noqa: F401
import ml_dtypes
import numpy as np
import pytest
import torch
from first_cases import first_run
from harness import meta, refused
from oracle import A2, CHIPS
from shares import drawn
from tables import TABLES
from variations import SPECIAL, arguments_of, varied

import aclnn
from aclnn.backends.cpu import compiled
from aclnn.core.chips import find_chip
from aclnn.core.scalar import rounded
from aclnn.core.symbolic.formula import symbols_in
from aclnn.functions import eager
from aclnn.ops.registry import find_operator
from aclnn.plans import plan as plans
from aclnn.plans import planning
from aclnn.plans.cache import Cache
from aclnn.plans.templates import Templates, is_alike


@pytest.fixture(autouse=True)
def no_memory_of_calls():
    planning.forget_plans(), eager.forget_calls()
    yield
    planning.forget_plans(), eager.forget_calls()


@pytest.fixture
def planned(monkeypatch):
    """The operators whose contracts have run."""
    names, compose = [], plans.compose
    monkeypatch.setattr(
        plans, "compose", lambda operator, *rest: names.append(operator.name) or compose(operator, *rest)
    )
    return names


class Uncompiled(dict):
    """Stands for a form's code, where plans are only compared."""

    def __missing__(self, stage):
        return self.setdefault(stage, (id(self), stage))


def outcome(make, *call):
    try:
        return make(*call).fields_with("compiled", "hazards", "elements")
    except aclnn.AclnnError as error:
        return error.status


def random_call(name, case, dtype, choices, wildness):
    """Most are of a kind, so that templates are made and hit. The wild ones try their guards."""
    sizes = {}

    def is_wild():
        return choices.random() < wildness

    def size(old):
        new = choices.randrange(4 * old + 2) if is_wild() else old + 16 * choices.randrange(9) * (old > 16)
        return new if is_wild() and is_wild() else sizes.setdefault(old, new)

    def number(old):
        if type(old) is float:
            return choices.choice(SPECIAL) if is_wild() else old * choices.uniform(0.5, 0.9)
        return sizes.get(old, old) + (choices.randint(-2, 2) if is_wild() else 0)

    def layout(shape):
        step = choices.choice([0, 2]) if is_wild() else 1
        strides = [math.prod(shape[axis + 1 :]) * step for axis in range(len(shape))]
        return {"strides": strides, "offset": choices.randrange(99)}

    return arguments_of(name, varied(case, dtype, size, number, layout))


@pytest.mark.parametrize("part", range(4))
def test_a_template_gives_the_very_plan(part, monkeypatch):
    forms, answers = {}, []
    monkeypatch.setattr(compiled, "_compiled", lambda form, target: forms.setdefault(form, Uncompiled()))
    monkeypatch.setattr(plans.Plan, "of", lambda fields, of=plans.Plan.of: answers.append(1) or of(fields))
    names = [name for name in TABLES if not name.startswith("Inplace") or name.endswith("s")][part::8]
    names = drawn(names, 18)
    for name in names:
        operator, choices = find_operator(name), random.Random(zlib.crc32(name.encode()))
        chips = [chip for chip in CHIPS if "FLOAT16" in TABLES[name].dtypes[chip]]
        chip, dtype = (choices.choice(chips), "FLOAT16") if chips else first_run(name)
        for wildness in [0.3, 0, 0, 0, 0, 0, 0, 0, 0.1, 0.1, 0.2, 0.3] * 3:
            try:
                call = operator, find_chip(chip), random_call(name, TABLES[name].cases[0], dtype, choices, wildness)
            except aclnn.AclnnError:
                continue
            assert is_alike(outcome(planning.plan_call, *call), outcome(plans.Plan, *call)), (name, call[2])
    assert len(answers) > 8 * len(names)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_new_scalar(planned, dtype):
    x = np.arange(40).astype(dtype)
    for step in range(1, 200):
        expected = (x.astype(np.float32) * np.float32(step / 7)).astype(dtype)
        assert aclnn.call("Muls", x, step / 7).tobytes() == expected.tobytes()
    assert len(planned) < 20


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int32, np.int64])
def test_a_new_scalar_of_numpys(monkeypatch, kind):
    scalars, x = [], np.arange(5, dtype=np.float32)
    monkeypatch.setattr(eager, "plan_call", lambda *call: pytest.fail() if scalars[20:] else planning.plan_call(*call))
    planning.observers.append(lambda operator, chip, arguments, plan: scalars.append(arguments[1]))
    try:
        for step in range(2, 60):
            assert aclnn.call("Muls", x, kind(step)).tolist() == (x * step).tolist()
    finally:
        planning.observers.pop()
    assert [(x.dtype.numpy_name, x.value) for x in scalars] == [(kind.__name__, step) for step in range(2, 60)]


def test_families_that_take_turns_are_found_without_a_search(monkeypatch):
    templates = Templates(lambda key: key[2] + len(key[1]), 1 << 20)
    for number in range(20):
        if number == 10:
            monkeypatch.setattr(templates, "_families", None)
        for name in ("a" * length for length in range(12)):
            if (found := templates.find(("turns", name, number))) is None:
                templates.learn(("turns", name, number), lambda n=number, name=name: n + len(name))
            assert found == number + len(name) or number < 4


def test_code_is_never_generated_from_symbols(monkeypatch):
    forms = {}
    monkeypatch.setattr(compiled, "_compiled", lambda form, target: forms.setdefault(form, Uncompiled()))
    monkeypatch.setattr(planning, "_compiled_operators", {find_operator("ReduceSum")})
    for rows in range(20_000, 20_009):
        for columns in range(3, 8):
            aclnn.plan("ReduceSum", meta("FLOAT", [rows, columns]), [1], False, "FLOAT", meta("FLOAT", [rows]))
    assert forms and not any(list(symbols_in(tuple(vars(form).values()))) for form in forms)


def test_a_power_keeps_its_type():
    templates = Templates(lambda key: isinstance(2 ** key[1], int), 1 << 20)
    for exponent in range(5):
        templates.learn(("power", exponent), lambda: True)
    assert templates.find(("power", 9)) is True and templates.find(("power", -1)) is None


def test_a_pinned_nan_keeps_its_sign():
    templates = Templates(lambda key: math.copysign(1, key[1]), 1 << 20)
    for _ in range(5):
        templates.learn(("sign", math.nan), lambda: 1.0)
    assert templates.find(("sign", math.nan)) == 1 and templates.find(("sign", -math.nan)) is None


def test_templates_that_seldom_hit_are_seldom_made():
    made = []
    templates = Templates(lambda key: made.append(1) or int(key[1] // 4), 1 << 20)
    for size in range(1000):
        if templates.find(("pinned", size)) is None:
            templates.learn(("pinned", size), lambda size=size: size // 4)
    assert 0 < len(made) < 20


def test_what_a_template_holds_is_counted():
    templates = Templates(lambda key: (key[1], bytes(1 << 20)), 1 << 20)
    for size in range(9):
        templates.learn(("heavy", size), lambda size=size: (size, bytes(1 << 20)))
    assert templates.find(("heavy", 99)) is None


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
def test_a_new_length_and_offset(planned, wrap):
    whole = wrap(np.arange(3000, dtype=np.float32))
    for step in range(2, 300):
        x, out = whole[step : 3 * step], wrap(np.zeros(2 * step, np.float16))
        assert type(result := aclnn.call("Neg", x)) is type(x) and result.tolist() == (-x).tolist()
        assert aclnn.cast(x, "float16", out=out) is out and out.tolist() == x.tolist()
    assert len(planned) < 30


def test_a_new_offset_in_two_phases(planned):
    storage, out = np.arange(900, dtype=np.float32), np.empty(5, np.float32)
    for offset in range(800):
        aclnn.plan("Neg", aclnn.Tensor.from_buffer(storage, "FLOAT", [5], [2], offset), out).run()
        assert out.tolist() == (-storage[offset : offset + 10 : 2]).tolist()
    assert len(planned) < 20


def test_a_verdict_that_depends_on_a_number_stays_right():
    labels = np.array([0, 2], np.int32)
    for classes in range(3, 30):
        assert aclnn.one_hot(labels, classes).tolist() == np.eye(classes)[labels].tolist()
    with refused(match="numClasses is -1"):
        aclnn.one_hot(labels, -1)
    for length in range(2, 60, 2):
        assert aclnn.cast(np.ones(length, np.int32), "int4").shape == (length,)
    with refused(561002, "even size"):
        aclnn.cast(np.ones(61, np.int32), "int4")
    for offset in range(30):
        aclnn.plan("Neg", meta("FLOAT", [4], [2], offset, storage_shape=[36]), meta("FLOAT", [4]))
    with refused(561103, "outside its storage"):
        aclnn.plan("Neg", meta("FLOAT", [4], [2], 30, storage_shape=[36]), meta("FLOAT", [4]))


def test_a_route_that_depends_on_a_size_stays_right():
    with aclnn.soc(A2):
        for rows in [*range(9, 40), 769, 770, 20]:
            arguments = meta("FLOAT", [rows, 32]), meta("INT32", [rows * 101]), meta("FLOAT", [rows * 101, 32])
            assert ("GatherV2WithImplMode" in aclnn.plan("Embedding", *arguments).steps) == (rows * 128 > 96 * 1024)


def test_what_only_memory_can_show_is_still_checked():
    for length in range(2, 30):
        aclnn.call("InplaceAdds", np.ones(length, np.float32), 1.5, 1)
    fixed = np.ones(31, np.float32)
    fixed.flags.writeable = False
    with refused(match="read-only"):
        aclnn.call("InplaceAdds", fixed, 1.5, 1)
    for length in range(2, 30):
        x = np.arange(length + 1, dtype=np.float32)
        assert aclnn.cast(x[:-1], "float32", out=x[1:]).tolist() == list(range(length))
        aclnn.call("Neg", torch.ones(length))
    cut = torch.ones(40)
    cut.untyped_storage().resize_(8)
    with pytest.raises(aclnn.AclnnError):
        aclnn.call("Neg", cut)


def test_zeros_of_either_sign_are_not_one_key():
    x = np.ones(3, np.float32)
    for zero in (0.0, -0.0, 0.0):
        assert np.signbit(aclnn.call("Muls", x, zero)).tolist() == [math.copysign(1, zero) < 0] * 3
        arguments = meta("FLOAT", [2, 3]), meta("FLOAT", [3]), zero, meta("FLOAT", [2, 3]), meta("FLOAT", [2, 1])
        assert repr(aclnn.plan("RmsNorm", *arguments)._plan.arguments[2]) == repr(zero)


@pytest.mark.parametrize(("dtype", "kind"), [("FLOAT16", np.float16), ("BF16", ml_dtypes.bfloat16), ("FLOAT", "f4")])
def test_a_scalar_rounds_as_numpy_does(dtype, kind):
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        codes = np.frombuffer(random.bytes(8000), kind).astype(np.float64)
        spacing = np.ldexp(1.0, np.frexp(codes)[1] - ml_dtypes.finfo(kind).nmant - 2)
        values = np.concatenate([codes, codes + spacing, codes + spacing * 1.0001, SPECIAL, [65519.9, 3.4e38, -1e-50]])
        expected = values.astype(kind).astype(np.float64)
    for value, wanted in zip(values.tolist(), expected.tolist(), strict=True):
        got = rounded(value, aclnn.DType[dtype])
        assert math.isnan(got) if math.isnan(wanted) else struct.pack("d", got) == struct.pack("d", wanted), value


def test_long_arrays_do_not_pile_up(monkeypatch):
    for cache in (planning._plans, eager._known, planning._templates._families, eager._templates._families):
        monkeypatch.setattr(cache, "most_bytes", 1 << 20)
    x = np.zeros(6000, np.float32)

    def fill(start):
        assert aclnn.call("InplaceIndexFillTensor", x, 0, list(range(start, start + 1000)), start)[start] == start

    for start in range(5):
        fill(start)
    tracemalloc.start()
    for start in range(5, 105):
        fill(start)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3 << 20  # all 100 would take 8 MiB


def test_a_loop_longer_than_the_cache_still_mostly_hits():
    cache, hits = Cache(1000 * 10), 0
    for key in list(range(1100)) * 10:
        hits += key in cache or bool(cache.keep(key, None, 10))
        assert cache.bytes <= cache.most_bytes and len(cache) <= 1000
    assert hits > 7000
