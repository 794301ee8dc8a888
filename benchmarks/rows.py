"""The array functions' rows. A row's name says its operator, types and size, so `--only` can pick by any of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks import cases
from benchmarks.cases import Case, Layout, Shape
from benchmarks.contestants import Contest

ARRAY_FUNCTIONS = "functions"


@dataclass(frozen=True)
class Row:
    name: str
    build: Callable[[], Case | Contest]
    group: str = ARRAY_FUNCTIONS


def size_text(shape: Shape) -> str:
    return "x".join(f"2^{n.bit_length() - 1}" if n >= 2**16 and n.bit_count() == 1 else str(n) for n in shape)


def _cast(source: str, target: str, *shape: int, layout: Layout = "dense", fresh: bool = False) -> Row:
    notes = f" {layout}" * (layout != "dense") + " fresh" * fresh
    return Row(
        f"cast {source}->{target} {size_text(shape)}{notes}", partial(cases.cast, source, target, shape, layout, fresh)
    )


def _embedding(dtype: str, table: Shape, index_type: str, count: int) -> Row:
    name = f"embedding {dtype} {size_text(table)}, {size_text((count,))} {index_type} indices"
    return Row(name, partial(cases.embedding, dtype, table, index_type, count))


def _select(dtype: str, percent: int, *shape: int, mask: Shape | None = None) -> Row:
    name = f"masked_select {dtype} {size_text(shape)} {percent}%" + (f" broadcast {size_text(mask)}" if mask else "")
    return Row(name, partial(cases.masked_select, dtype, shape, percent, mask))


def _one_hot(dtype: str, count: int, classes: int, axis: int = -1) -> Row:
    name = f"one_hot {dtype} {size_text((count,))} labels, {classes} classes, {'last' if axis else 'first'} axis"
    return Row(name, partial(cases.one_hot, dtype, count, classes, axis))


def _prod(dtype: str, *shape: int, axis: int | None = None) -> Row:
    name = f"prod {dtype} {size_text(shape)} {'whole' if axis is None else f'dim {axis}'}"
    return Row(name, partial(cases.prod, dtype, shape, axis))


def _small_formats() -> Iterator[Row]:
    for small in ("bf16", "e4m3", "e5m2", "hif8", "e2m1", "e1m2"):
        for wide, size in (("f32", 2**25), ("f16", 52_000_002)):
            yield _cast(wide, small, size)
            yield _cast(small, wide, size)


ROWS = [
    *_small_formats(),
    _cast("i32", "i4", 2**25),
    _cast("f32", "f16", 2**24),
    _cast("f32", "e4m3", 2**24),
    _cast("f16", "f32", 33_554_467),
    _cast("f32", "f16", 2**18),
    _cast("f32", "bf16", 100_003),
    _cast("e4m3", "f32", 2**18),
    _cast("f32", "hif8", 300_007),
    _cast("f32", "i32", 20_000_003),
    _cast("f32", "i8", 2**25),
    _cast("i64", "f32", 2**24),
    _cast("u8", "f32", 1_000_003),
    _cast("f32", "f16", 4096, 8192, layout="transposed"),
    _cast("f16", "f32", 1001, 777, layout="transposed"),
    _cast("f32", "f16", 6007, 4099, layout="sliced"),
    _cast("f32", "bf16", 8192, 4096, layout="stepped"),
    _cast("f32", "f16", 2**25, fresh=True),
    _cast("bf16", "f32", 1_000_003, fresh=True),
    _embedding("f32", (32768, 1024), "i64", 16384),
    _embedding("f32", (50257, 768), "i64", 30011),
    _embedding("f16", (32000, 4096), "i32", 8192),
    _embedding("f32", (30522, 384), "i32", 512),
    _embedding("f32", (4_000_037, 8), "i64", 2**21),
    _embedding("f16", (2**20, 16), "i32", 3_000_017),
    _embedding("f32", (1000, 8), "i64", 20011),
    _select("f32", 50, 2**24),
    _select("f32", 1, 2**25),
    _select("f32", 99, 20_000_003),
    _select("u8", 50, 2**26),
    _select("f16", 50, 33_554_467),
    _select("i64", 50, 10_000_019),
    _select("f32", 50, 100_003),
    _select("f32", 50, 6007, 4099, mask=(4099,)),
    _one_hot("f32", 2**17, 128),
    _one_hot("i64", 2_000_003, 10),
    _one_hot("f32", 3_000_017, 11),
    _one_hot("i64", 20011, 1000),
    _one_hot("f32", 1024, 50000),
    _one_hot("f32", 2**22, 10, axis=0),
    _one_hot("f32", 40009, 1000, axis=0),
    _one_hot("i64", 4099, 10),
    _prod("f32", 2**24),
    _prod("f32", 50_000_017),
    _prod("f32", 200_003),
    _prod("f16", 2**26),
    _prod("i64", 20_000_003),
    _prod("f32", 4096, 4096, axis=1),
    _prod("bf16", 16411, 4099, axis=1),
    _prod("f32", 8191, 4099, axis=0),
    _prod("f16", 509, 1021, axis=0),
    _prod("i32", 8192, 4096, axis=0),
    _prod("f32", 257, 509, 263, axis=1),
    _prod("f32", 7_000_003, 5, axis=1),
]
