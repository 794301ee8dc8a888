"""Holds the rows' timings against the project's targets."""

import re
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import methodcaller

from benchmarks.model_rows import MODEL_WORK
from benchmarks.rows import ARRAY_FUNCTIONS
from benchmarks.timing import Result

LARGE = 128_000_000  # bytes moved
NOISE = 0.05
_DENSE = 10  # multiply-adds for each byte of input

# By group: what its rows are called, the peer and its title, and the least speed against it.
_GROUP_TARGETS = {
    "elementwise": ("Elementwise rows", "torch", "PyTorch", 1.0),
    "reduction": ("Reductions", "torch", "PyTorch", 1.0),
    "softmax": ("Softmax rows", "torch", "PyTorch", 1.0),
    "norm": ("Norms", "torch", "PyTorch", 1.0),
    "few-row": ("Few-row FLOAT16 and BF16 products", "torch", "PyTorch", 1.0),
    "large-product": ("Large FLOAT products", "numpy", "NumPy", 0.9),
    "model": ("SmolLM2's tokens a second", "torch", "transformers", 0.5),
}


@dataclass
class Finding:
    measure: str
    value: str
    target: str = ""
    met: bool | None = None


def has_only_scalar_peers(result: Result) -> bool:
    return bool(re.search(r"\b(hif8|e2m1|e1m2|i4)\b", result.name))


def evaluate(results: list[Result]) -> Iterator[Finding]:
    """Leaves out the targets for which the run had no rows or no peers."""
    yield from _of_array_functions([r for r in results if r.group == ARRAY_FUNCTIONS])
    yield from _of_model_work([r for r in results if r.group == MODEL_WORK])
    for group, (rows, peer, title, least) in _GROUP_TARGETS.items():
        held = [r for r in results if r.group == group and not (group == "few-row" and " f32 " in r.name)]
        yield from _floor(f"{rows} against {title}", held, methodcaller("against", peer), least, "{:.2f}x")


def _of_model_work(results: list[Result]) -> Iterator[Finding]:
    yield from _floor("Models' work against the fastest peer", results, lambda r: r.speedup, 0.9, "{:.2f}x")
    if speedups := [r.speedup for r in results if r.speedup and " f32 " in r.name]:
        mean = statistics.geometric_mean(speedups)
        yield Finding(
            f"The same, geometric mean of {len(speedups)} FLOAT rows", f"{mean:.2f}x", "1.3x or more", mean >= 1.3
        )
    products = [
        r for r in results if re.match("(linear|product).* f32 ", r.name) and r.multiply_adds >= _DENSE * r.moved
    ]
    yield from _floor(
        "FLOAT products that memory does not bound, share of the peak",
        products,
        lambda r: r.share_of_peak,
        0.85,
        "{:.0%}",
    )
    by_name = {r.name: r.seconds("aclnn") for r in results}

    def against_float(result: Result) -> float | None:
        plain = by_name.get(re.sub(" b?f16 ", " f32 ", result.name))
        return plain and plain / by_name[result.name]

    narrow = [r for r in results if re.search(" b?f16 ", r.name)]
    yield from _floor("FLOAT16 and BF16 products, share of our FLOAT rate", narrow, against_float, 0.9, "{:.0%}")


def _of_array_functions(results: list[Result]) -> Iterator[Finding]:
    contested = [r for r in results if r.against("torch", "ort") and not has_only_scalar_peers(r)]
    if contested:
        mean = statistics.geometric_mean(r.speedup for r in contested)
        measure = f"Against the fastest peer, geometric mean of {len(contested)} rows"
        yield Finding(measure, f"{mean:.2f}x", "2x or more", mean >= 2)
    for operator in dict.fromkeys(r.operator for r in contested):
        speedups = [r.speedup for r in contested if r.operator == operator]
        yield Finding(f"The same for {operator}, {len(speedups)} rows", f"{statistics.geometric_mean(speedups):.2f}x")
    if speedups := sorted((r.speedup, r.name) for r in results if r.speedup):
        behind = "; ".join(f"{name} ({speedup:.2f}x)" for speedup, name in speedups if speedup < 1)
        yield Finding(
            "Rows below 1.0x", behind or "none", f"none beyond noise ({NOISE:.0%})", speedups[0][0] >= 1 - NOISE
        )

    round_sized = [r for r in results if r.elements == 2**24]
    yield from _floor(
        "Rows of 2^24 elements against the fastest peer", round_sized, lambda r: r.speedup, 0.8, "{:.2f}x"
    )
    small = [r for r in results if re.search(r"\b(e4m3|e5m2|hif8|e2m1|e1m2)\b", r.name)]
    measure = "FP8, HiFloat8 and FP4 casts against ml_dtypes and en_dtypes"
    yield from _floor(measure, small, lambda r: r.against("numpy"), 10, "{:.1f}x")
    scalar = [r for r in results if has_only_scalar_peers(r)]
    yield from _floor("HiFloat8, FP4 and INT4 rows, share of the copy", scalar, lambda r: r.share, 0.5, "{:.0%}")
    if shares := [r.share for r in results if r.share and r.moved >= LARGE]:
        median = statistics.median(shares)
        yield Finding(
            f"Share of the copy, median of {len(shares)} large rows", f"{median:.0%}", "80% or more", median >= 0.8
        )


def _floor(
    measure: str, results: list[Result], figure: Callable[[Result], float | None], least: float, form: str
) -> Iterator[Finding]:
    if figures := sorted((value, r.name) for r in results if (value := figure(r))):
        (lowest, name), misses = figures[0], sum(value < least for value, _ in figures)
        text = f"lowest {form.format(lowest)} ({name}); {len(figures) - misses} of {len(figures)} meet it"
        yield Finding(measure, text, f"each {form.format(least)} or more", not misses)
