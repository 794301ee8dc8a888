"""Writes src/aclnn/backends/elementary/coefficients.py. Needs mpmath.

Each polynomial minimises its largest weighted error on a grid, by Remez's exchange. The weight turns an error of the
polynomial into the relative error of the function that uses it. Coefficients are rounded one at a time, lowest first,
and the higher ones make up for it by least squares.
"""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
from mpmath import atan, atanh, erf, erfc, exp, expm1, log, log1p, mpf, sin, sqrt, tan, tanh

mp.mp.prec = 320

OUTPUT = Path(__file__).parent.parent / "src/aclnn/backends/elementary/coefficients.py"
HEADER = '''"""Written by tools/fit_polynomials.py, which fits them by Remez's exchange. Change that, not this file.

Polynomials are keyed by the float's width, and start with the constant term. Errors are relative, before rounding.
"""

# fmt: off'''
PRECISION = {32: 24, 64: 53}
GRID = 400
INVERSE_PI_BITS = 1216


class Fit(NamedTuple):
    name: str
    meaning: str
    wanted: Callable
    weight: Callable
    shapes: dict  # by width: the number of coefficients, and the ends of the interval


def odd_series(name, function, shapes):
    """For a function that starts as x, with `shapes` giving the number of coefficients and the largest x."""
    return Fit(
        name,
        f"{function.__name__}(x) = x + x^3 P(x^2)",
        lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z,
        lambda z: z * sqrt(z) / function(sqrt(z)),
        {bits: (count, 0, end**2) for bits, (count, end) in shapes.items()},
    )


def scaled_erfc(t):
    x = 3 * (t + 0.5) / (0.5 - t)
    return erfc(x) * exp(x * x) * (1 + 2 * x)


# The intervals have a margin, since the nearest multiple is chosen from a rounded quotient.
HALF_LN2, HALF_PI = 0.3467, 1.5709
FITS = [
    Fit(
        "EXP",
        "exp(x) = 1 + x + x^2 P(x)",
        lambda x: (expm1(x) - x) / x**2,
        lambda x: x**2 / exp(x),
        {32: (5, -HALF_LN2, HALF_LN2), 64: (11, -HALF_LN2, HALF_LN2)},
    ),
    Fit(
        "EXPM1",
        "expm1(x) = x + x^2 / 2 + x^3 P(x)",
        lambda x: (expm1(x) - x - x**2 / 2) / x**3,
        lambda x: x**3 / expm1(x),
        {32: (5, -HALF_LN2, HALF_LN2), 64: (10, -HALF_LN2, HALF_LN2)},
    ),
    Fit("EXP2", "2^x = 1 + x P(x)", lambda x: (2**x - 1) / x, lambda x: x / 2**x, {32: (5, -0.5, 0.5)}),
    odd_series("TANH", tanh, {32: (3, HALF_LN2 / 2), 64: (6, HALF_LN2 / 2)}),
    Fit(
        "LOG1P",
        "log1p(x) = x + x^2 P(x)",
        lambda x: (log1p(x) - x) / x**2,
        lambda x: x**2 / log1p(x),
        {32: (8, -0.25, 0.5)},
    ),
    Fit(
        "ATANH",
        "2 atanh(x) = 2 x + 2 x^3 / 3 + x^5 P(x^2)",
        lambda z: 2 * (atanh(sqrt(z)) / sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2 / 2,
        {64: (8, 0, 0.04)},
    ),
    Fit(
        "ERF",
        "erf(x) = x + x P(x^2)",
        lambda z: erf(sqrt(z)) / sqrt(z) - 1,
        lambda z: sqrt(z) / erf(sqrt(z)),
        {32: (6, 0, 1), 64: (12, 0, 1)},
    ),
    Fit(
        "LOG2_ERFC",
        "erf(x) = 1 - 2^P(x)",
        lambda x: log(erfc(x), 2),
        lambda x: log(2) * erfc(x) / erf(x),
        {32: (6, 1, 4)},
    ),
    Fit(
        "LOG2_TAIL",
        "ncdf(-x) = 2^P(x), more closely where that is large",
        lambda x: log(mp.ncdf(-x), 2),
        lambda x: log(2) * sqrt(mp.ncdf(-x)),
        {32: (8, 0, 6)},
    ),
    Fit(
        "ERFC",
        "erfc(x) = exp(-x^2) P(x / (x + 3) - 1 / 2) / (1 + 2 x)",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        {32: (11, -0.5, 10.5 / 13.5 - 0.5), 64: (23, -0.5, 27.5 / 30.5 - 0.5)},
    ),
    odd_series("SIN", sin, {32: (5, HALF_PI + 0.03), 64: (8, HALF_PI)}),
    odd_series("TAN", tan, {32: (7, HALF_PI / 2 + 0.03), 64: (14, HALF_PI / 2)}),
    odd_series("ATAN", atan, {32: (9, 1), 64: (20, 1)}),
]


def rounded(number, precision):
    with mp.workprec(precision):
        return +number


def minimax(rows, goals):
    count = len(rows[0]) + 1
    reference = [(2 * i + 1) * len(rows) // (2 * count + 1) for i in range(count)]
    for _ in range(40):
        system = [[*rows[at], (-1) ** i] for i, at in enumerate(reference)]
        *coefficients, _ = mp.lu_solve(system, [goals[at] for at in reference])
        errors = [mp.fdot(row, coefficients) - goal for row, goal in zip(rows, goals, strict=True)]
        sizes = [abs(error) for error in errors]
        runs = groupby(range(len(rows)), key=[error > 0 for error in errors].__getitem__)
        peaks = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(peaks) > count:
            peaks.pop(0 if sizes[peaks[0]] < sizes[peaks[-1]] else -1)
        if peaks == reference or len(peaks) < count:
            break
        reference = peaks
    return coefficients


def fitted(fit, bits):
    """The rounded coefficients, and their largest error."""
    count, low, high = fit.shapes[bits]
    points = [low + (high - low) * (1 - mp.cospi(mpf(2 * i + 1) / (2 * GRID))) / 2 for i in range(GRID)]
    rows = [[abs(fit.weight(x)) * x**power for power in range(count)] for x in points]
    goals = [abs(fit.weight(x)) * fit.wanted(x) for x in points]
    coefficients = minimax(rows, goals)
    columns = list(zip(*rows, strict=True))
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    for power in range(count):
        lost = coefficients[power] - rounded(coefficients[power], PRECISION[bits])
        coefficients[power] -= lost
        if power + 1 < count:
            shares = mp.lu_solve(gram[power + 1 :, power + 1 :], gram[power + 1 :, power])
            for higher, share in enumerate(shares, power + 1):
                coefficients[higher] += lost * share
    return coefficients, max(abs(mp.fdot(row, coefficients) - goal) for row, goal in zip(rows, goals, strict=True))


def pieces(number, *precisions):
    """Numbers of so many bits each, whose sum is nearly `number`."""
    parts = []
    for precision in precisions:
        parts.append(rounded(number - sum(parts), precision))
    return parts


def table(name, comment, rows):
    lines = ["", f"# {comment}", f"{name}: dict[int, tuple[float, ...]] = {{"]
    for bits, (numbers, note) in rows.items():
        texts = [f"{float(number)!r}," for number in numbers]
        lines += [f"    {bits}: ({note}", *("        " + " ".join(texts[i : i + 4]) for i in range(0, len(texts), 4))]
        lines.append("    ),")
    return [*lines, "}"]


def main():
    lines = [HEADER]
    for fit in FITS:
        results = {bits: fitted(fit, bits) for bits in fit.shapes}
        rows = {bits: (numbers, f"  # error {float(error):.1e}") for bits, (numbers, error) in results.items()}
        lines += table(fit.name, fit.meaning, rows)
    for name, comment, number, precisions in [
        ("LN2", "log(2) as a sum. The first part times any exponent is exact.", mp.ln2, {32: (15, 24), 64: (41, 53)}),
        ("PI", "Pi as a sum.", mp.pi, {32: (24, 24, 24), 64: (53, 53, 53)}),
        ("SHORT_PI", "The same, in parts whose products with 20 bits are exact.", mp.pi, {64: (33, 33, 33, 53)}),
    ]:
        lines += table(name, comment, {bits: (pieces(number, *each), "") for bits, each in precisions.items()})
    with mp.workprec(2 * INVERSE_PI_BITS):
        digits = f"{int(2**INVERSE_PI_BITS / mp.pi):x}"
    lines += ["", "# The bits of 1 / pi after the point.", "INVERSE_PI = bytes.fromhex("]
    lines += [*(f'    "{digits[i : i + 80]}"' for i in range(0, len(digits), 80)), ")", ""]
    OUTPUT.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
