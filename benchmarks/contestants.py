"""How each library does a case. Where it has several usual ways it offers all, and its fastest counts."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch

import aclnn
from benchmarks.cases import Array, Case, empty, is_4_bit, packed, raw

Way = Callable[[], Any]
"""One call. It returns its result."""


@dataclass
class Contest:
    """All that timing a row needs."""

    operator: str
    elements: int
    moved: int  # bytes read plus bytes written
    out: Array | None  # shared by all contestants; None where each allocates
    ways: Callable[[str], list[Way]]  # by the contestant's name
    is_right: Callable[[Any], bool]
    multiply_adds: int = 0  # where those bound the row


class Unavailable(Exception):
    """The row cannot be run here, for the reason given."""


def _aclnn(case: Case) -> list[Way]:
    x: Any = case.first
    out: Any = case.out
    if is_4_bit(x):
        x = aclnn.Tensor.from_buffer(packed(x), x.dtype, x.shape)
    if out is not None and is_4_bit(out):
        out = aclnn.Tensor.from_buffer(raw(out)[: out.size // 2], out.dtype, out.shape)
    match case.operator:
        case "cast":
            return [partial(aclnn.cast, x, case.expected.dtype, out=out)]
        case "one_hot":
            return [partial(aclnn.one_hot, x, out.shape[case.axis], axis=case.axis, out=out)]
        case "prod":
            return [partial(aclnn.prod, x, case.axis, out=out)]
    return [partial(getattr(aclnn, case.operator), x, case.inputs[1], out=out)]


def torch_view(array: Array) -> torch.Tensor:
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def _torch(case: Case) -> list[Way]:
    if any(is_4_bit(array) or not hasattr(torch, array.dtype.name) for array in (case.first, case.expected)):
        return []
    x = torch_view(case.first)
    if case.out is None:
        return [partial(x.to, getattr(torch, case.expected.dtype.name))]
    out = torch_view(case.out)
    match case.operator:
        case "cast":
            return [partial(out.copy_, x)]
        case "embedding":
            return [partial(torch.index_select, x, 0, torch_view(case.inputs[1]), out=out)]
        case "masked_select":
            return [partial(torch.masked_select, x, torch_view(case.inputs[1]), out=out[: case.expected.size])]
        case "one_hot":
            # What functional.one_hot does, less its allocation and its two passes to check the labels.
            labels = x.unsqueeze(case.axis)
            return [lambda: out.zero_().scatter_(case.axis, labels, 1)]
    if case.axis is None:
        return [partial(torch.prod, x.view(-1), 0, dtype=out.dtype, out=out)]
    return [partial(torch.prod, x, case.axis, dtype=out.dtype, out=out)]


def _numpy(case: Case) -> list[Way]:
    x, out = case.first, case.out
    if out is None:
        return [partial(x.astype, case.expected.dtype)]

    def convert() -> Array:
        np.copyto(out, x, casting="unsafe")
        return out

    def scatter() -> Array:
        raw(out).fill(0)
        np.put_along_axis(out, np.expand_dims(x, case.axis), 1, case.axis)
        return out

    match case.operator:
        case "cast":
            return [convert]
        case "embedding":
            # The default mode fills a temporary and then copies it to `out`.
            return [partial(np.take, x, case.inputs[1], 0, out, mode="clip")]
        case "masked_select":
            mask, front = case.inputs[1], out[: case.expected.size]
            everywhere, rows = np.broadcast_to(mask, x.shape), front.reshape(*x.shape[:-1], -1)
            return [lambda: x[everywhere], lambda: np.take(x, np.flatnonzero(mask), -1, rows, mode="clip")]
        case "one_hot":
            return [scatter]
    return [partial(np.prod, x, case.axis, out.dtype, out)]


def _onnx_runtime(case: Case) -> list[Way]:
    from benchmarks import onnx_peer  # slow to import, and a tuning run does without

    return onnx_peer.ways(case, aclnn.get_num_threads())


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(aclnn.get_num_threads())


def copies(moved: int) -> list[Way]:
    """Reads half of the bytes that a row moves, and writes the other half."""
    size, threads = moved // 2, aclnn.get_num_threads()
    source, target = empty((size,), np.uint8), empty((size,), np.uint8)
    to, origin, share = target.ctypes.data, source.ctypes.data, -(-size // (threads * 64)) * 64
    mine, *others = [(to + start, origin + start, min(share, size - start)) for start in range(0, size, share)]

    def split_memmove() -> Array:
        pending = [_pool().submit(ctypes.memmove, *part) for part in others]
        ctypes.memmove(*mine)
        for part in pending:
            part.result()
        return target

    return [partial(torch.from_numpy(target).copy_, torch.from_numpy(source)), split_memmove]


CONTESTANTS: dict[str, Callable[[Case], list[Way]]] = {
    "aclnn": _aclnn,
    "torch": _torch,
    "numpy": _numpy,
    "ort": _onnx_runtime,
    "copy": lambda case: copies(case.moved),
}


def contest_of(case: Case) -> Contest:
    elements = case.expected.size if case.operator in ("embedding", "one_hot") else case.first.size
    return Contest(
        case.operator, elements, case.moved, case.out, lambda name: CONTESTANTS[name](case), partial(_is_right, case)
    )


def _is_right(case: Case, result: Any) -> bool:
    """Compares bit for bit with the reference."""
    if isinstance(result, aclnn.Tensor):
        result = result.raw()
    elif isinstance(result, torch.Tensor):
        result = result.reshape(-1).view(torch.uint8).numpy()
    elif hasattr(result, "get_outputs"):
        result = result.get_outputs()[0].numpy()
    found = raw(np.asarray(result))
    if is_4_bit(case.expected):
        return np.array_equal(packed(found) if found.size == case.expected.size else found, packed(case.expected))
    return np.array_equal(found, raw(case.expected))
