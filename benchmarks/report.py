"""The results as text, as Markdown and as a chart."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import aclnn
from benchmarks.contestants import CONTESTANTS
from benchmarks.model_rows import MODEL_WORK
from benchmarks.rows import ARRAY_FUNCTIONS
from benchmarks.targets import Finding
from benchmarks.timing import Result

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
_BEGIN, _END = "<!-- BEGIN GENERATED: python -m benchmarks --update-docs -->", "<!-- END GENERATED -->"
COLUMNS = ("Row", "MB", *(f"{name} ms" for name in CONTESTANTS), "vs peer", "of copy", "of peak")
_VERDICTS = {True: "met", False: "MISSED", None: ""}


def hardware() -> str:
    processor, cpu_info = platform.processor(), Path("/proc/cpuinfo")
    if cpu_info.exists():
        text = cpu_info.read_text()
        processor = "".join(re.findall(r"model name\s*: (.*)", text)[:1]) or processor
        processor += ", AVX-512" if " avx512f" in text else ", AVX2" if " avx2" in text else ""
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index3/size"):
        processor += f", {int(cache.read_text().strip().removesuffix('K')) // 1024} MiB L3"
    packages = ("llvmlite", "torch", "numpy", "ml_dtypes", "en_dtypes", "onnxruntime")
    return (
        f"{processor}; {aclnn.get_num_threads()} threads on {os.cpu_count()} logical CPUs; "
        f"{platform.system()} {platform.machine()}. Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def cells(result: Result) -> list[str]:
    times = [result.seconds(name) for name in CONTESTANTS]
    return [
        result.name,
        f"{result.moved / 1e6:.1f}",
        *(f"{seconds * 1e3:.{3 if seconds < 1e-3 else 2}f}" if seconds else "-" for seconds in times),
        f"{result.speedup:.2f}x" if result.speedup else "-",
        f"{result.share:.0%}" if result.share else "-",
        f"{result.share_of_peak:.0%}" if result.share_of_peak else "-",
    ]


def row_line(texts: Sequence[str]) -> str:
    return f"{texts[0]:<64}" + "".join(f"{text:>9}" for text in texts[1:])


def finding_line(finding: Finding) -> str:
    target = f"  [target: {finding.target}]" if finding.target else ""
    return f"{_VERDICTS[finding.met]:<7}{finding.measure}: {finding.value}{target}"


def _table(header: Sequence[str], rule: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def update_docs(results: list[Result], findings: list[Finding], page: Path = PAGE) -> None:
    text = page.read_text(encoding="utf-8")
    if _BEGIN not in text or _END not in text:
        raise SystemExit(f"{page} must have the lines {_BEGIN} and {_END}")
    chart = page.with_suffix(".svg")
    summary = [(f.measure, f.value, f.target, _VERDICTS[f.met]) for f in findings]
    functions = [r for r in results if r.group == ARRAY_FUNCTIONS]
    alignment = ["---"] + ["---:"] * (len(COLUMNS) - 1)
    block = [
        _BEGIN,
        f"## Hardware\n\n{hardware()}",
        "## Targets",
        _table(("Measure", "Measured", "Target", "Result"), ["---"] * 4, summary),
        "## The work that models do",
        _table(COLUMNS, alignment, (cells(r) for r in results if r.group == MODEL_WORK)),
        f"## Rows of the array functions\n\n![Each row against the fastest peer and against the copy]({chart.name})",
        _table(COLUMNS, alignment, map(cells, functions)),
        "## Rows of the other operators",
        _table(COLUMNS, alignment, (cells(r) for r in results if r.group not in (ARRAY_FUNCTIONS, MODEL_WORK))),
    ]
    _draw(functions, chart)
    page.write_text(text[: text.index(_BEGIN)] + "\n\n".join([*block, text[text.index(_END) :]]), encoding="utf-8")


def _draw(results: list[Result], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    operators = list(dict.fromkeys(r.operator for r in results))
    names, colours = [r.name for r in results], [f"C{operators.index(r.operator)}" for r in results]
    # Text stays text and ids are fixed, so the file is small and its diffs show only what moved.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "aclnn", "font.size": 8}):
        figure = Figure((10, 1 + 0.17 * len(results)), layout="constrained")
        left, right = figure.subplots(1, 2, sharey=True)
        bars = left.barh(names, [r.speedup - 1 for r in results], left=1, color=colours)
        left.bar_label(bars, [f"{r.speedup:.1f}x" for r in results], padding=2)
        left.set_xscale("log", base=2)
        left.set(title="Speed against the fastest peer", ylim=(len(results) - 0.4, -0.6))
        left.xaxis.set_major_formatter("{x:g}x")
        bars = right.barh(names, [r.share for r in results], color=colours)
        right.bar_label(bars, fmt="{:.0%}", padding=2)
        right.set(title="Share of the copy's bandwidth")
        right.xaxis.set_major_formatter("{x:.0%}")
        for axes in (left, right):
            axes.axvline(1, color="black", linewidth=0.8)
            axes.margins(x=0.12)
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
