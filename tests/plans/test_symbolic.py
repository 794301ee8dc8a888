"""A formula either declines a key, or gives what the code that it was made from gives. Python itself is the judge."""

import itertools
import math
import operator
import random
import struct

import pytest

from aclnn.core.symbolic.formula import write_formula
from aclnn.core.symbolic.symbols import opaque
from aclnn.core.symbolic.tape import Tape, Untraceable

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod] * 2
ARITHMETIC += operator.and_, operator.xor
UNARY = [abs, operator.neg, operator.inv, lambda x: x.bit_length() << 2 >> 1]
COMPARISONS = [getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]]


def formula_of(function, *numbers):
    tape = Tape()
    key = ("f", tuple(map(tape.input, numbers)))
    try:
        formula = write_formula(tape, key, (function(*key[1]),))
    finally:
        tape.close()
    return lambda *others: formula(("f", others))


def random_program(seed):
    choices, lines = random.Random(seed), []
    for known in range(2, choices.randint(4, 11)):
        places = [choices.choice([*range(known), *range(known), -choices.randint(1, 13)]) for _ in range(4)]
        lines.append((choices.random(), *map(choices.choice, (ARITHMETIC, COMPARISONS, UNARY)), places))

    def program(*inputs):
        values = list(inputs)
        for kind, function, test, unary, places in lines:
            a, b, c, d = (values[place] if place >= 0 else place + 9 for place in places)
            values.append(function(a, b) if kind < 0.55 else unary(a) if kind < 0.7 else c if test(a, b) else d + 1)
        return tuple(values)

    return program


def test_random_programs_on_all_small_integers():
    answered = 0
    for seed in range(700):
        program, choices = random_program(seed), random.Random(seed)
        start = choices.randint(-5, 9), choices.randint(-5, 9)
        try:
            formula = formula_of(program, *start)
        except (Untraceable, ZeroDivisionError):
            continue
        assert formula(*start) == (program(*start),)
        for others in itertools.product(range(-6, 11), repeat=2):
            if (made := formula(*others)) is not None:
                assert made == (program(*others),), (seed, others)
                answered += 1
    assert answered > 50_000


@pytest.mark.parametrize(
    "use",
    [hash, int, float, str, repr, "{:d}".format, lambda n: "ab" * n, lambda n: len(range(n)), lambda n: n in {3, 5}],
)
def test_what_takes_a_value_out_of_sight_pins_it(use):
    formula = formula_of(lambda n, m: (use(n), m + 1), 3, 7)
    assert formula(3, 9) == ((use(3), 10),) and formula(4, 7) is None


def test_a_pinned_float_keeps_its_sign_and_nan_is_itself():
    zero, nan = (formula_of(lambda x: math.copysign(1, x), start) for start in (0.0, math.nan))
    assert (zero(0.0), zero(-0.0), nan(math.nan), nan(1.0)) == ((1.0,), None, (1.0,), None)


def test_floats_are_guarded_by_their_comparisons_alone():
    formula = formula_of(lambda x: -x * 2 if abs(x) < 4 else math.floor(x), 1.5)
    assert [formula(x) for x in (-3.0, 4.0, math.nan)] == [(6.0,), None, None]


def test_an_opaque_function_is_called_again_and_its_error_declines_the_key():
    formula = formula_of(lambda n: opaque(struct.pack)("B", n) and 0, 1)
    assert formula(1) == (0,) and formula(256) is None
    unused = formula_of(lambda n: [opaque(struct.pack)("B", n), n][1], 1)
    assert unused(255) == (255,) and unused(256) is None


def test_an_error_that_the_code_would_catch_gives_no_formula():
    def guarded(x):
        try:
            return 1 / x
        except Exception:
            return 0

    with pytest.raises(Untraceable):
        formula_of(guarded, 0.0)


def test_an_object_that_could_hide_a_symbol_gives_no_formula():
    with pytest.raises(Untraceable):
        formula_of(lambda n: [n], 1)


def test_identities_need_no_guard():
    formula = formula_of(lambda n, m: ((n - 1) * 4 + 4 == 4 * n, (8 * n * m + 7) // 8, isinstance(n, int)), 2, 3)
    assert formula(-5, 0) == ((True, 0, True),) and formula(7, 11) == ((True, 77, True),)


def test_a_symbol_that_outlives_its_tape_is_its_value():
    kept = []
    formula_of(lambda n: kept.append(n + 1), 4)
    assert kept[0] * 2 == 10 and type(kept[0] + 1) is int
    assert formula_of(lambda m: (m + kept[0], kept[0] * m), 1)(3) == ((8, 15),)
