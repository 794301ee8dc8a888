"""Integers as polynomials, so that `(n - 1) * 4 + 4` is known to be `4 * n` with no guard."""

import math
from collections.abc import Callable, Iterable

Monomial = tuple[int, ...]
"""The numbers of its factors on the tape, in order. The empty one is 1."""

Polynomial = tuple[tuple[Monomial, int], ...]
"""Monomials in order, each with a coefficient other than 0."""

Bounds = tuple[float, float]
"""The lowest and the highest value: integers, or infinite."""

UNBOUNDED: Bounds = (-math.inf, math.inf)


def collected(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return tuple(sorted(term for term in sums.items() if term[1]))


def constant(value: int) -> Polynomial:
    return (((), int(value)),) if value else ()


def scaled(a: Polynomial, factor: int) -> Polynomial:
    return tuple((monomial, coefficient * factor) for monomial, coefficient in a)


def product(a: Polynomial, b: Polynomial) -> Polynomial:
    return collected((tuple(sorted(x + y)), p * q) for x, p in a for y, q in b)


def is_constant(a: Polynomial) -> bool:
    return not (a and a[-1][0])


def divided(a: Polynomial, divisor: Monomial, factor: int) -> tuple[Polynomial, Polynomial]:
    """The quotient of the terms that `factor * divisor` divides, and the other terms."""
    quotient, rest = [], []
    for monomial, coefficient in a:
        others = list(monomial)
        for number in divisor:
            others.remove(number) if number in others else others.append(-1)
        if not monomial and not divisor:
            quotient.append((monomial, coefficient // factor))
            rest.append((monomial, coefficient % factor))
        elif -1 in others or coefficient % factor:
            rest.append((monomial, coefficient))
        else:
            quotient.append((tuple(others), coefficient // factor))
    return collected(quotient), collected(rest)


def primitive(a: Polynomial) -> tuple[Polynomial, int, int]:
    """`p`, `k` and `c` with `a = k * p + c`. All guards on multiples and shifts of one `p` become its two bounds."""
    shift, terms = (0, a) if a[0][0] else (a[0][1], a[1:])
    factor = math.gcd(*(coefficient for _, coefficient in terms)) * (1 if terms[0][1] > 0 else -1)
    return tuple((monomial, coefficient // factor) for monomial, coefficient in terms), factor, shift


def bounds_from_factors(a: Polynomial, bounds_of: Callable[[int], Bounds]) -> Bounds:
    low: float = 0
    high: float = 0
    for monomial, coefficient in a:
        term: Bounds = coefficient, coefficient
        for number in monomial:
            term = times(term, bounds_of(number))
        low, high = low + term[0], high + term[1]
    return low, high


def times(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def intersection(a: Bounds, b: Bounds) -> Bounds:
    return max(a[0], b[0]), min(a[1], b[1])
