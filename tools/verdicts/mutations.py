"""Small changes to a call's arguments. Some change one argument, and some keep the arguments in step."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import c_float
from random import Random
from typing import Any

from aclnn.core.dtypes import DType, dtypes
from aclnn.core.scalar import make_scalar
from aclnn.core.spec import CHANNELS_FIRST, Format, Shape, Spec, dense_spec, raw_spec, reach, resized, row_major
from aclnn.core.status import AclnnError
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.signature import map_tensors
from aclnn.plans.operands import Arguments, with_results
from tools.verdicts.calls import Call

_COMMON = "FLOAT FLOAT16 BF16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL COMPLEX64"
_RARE = "UINT16 UINT32 UINT64 COMPLEX32 COMPLEX128 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0 FLOAT4_E2M1 INT4"
DTYPES = [DType[name] for name in f"{_COMMON} {_RARE}".split()]
_LIKELY_DTYPES = DTYPES + DTYPES[:11] * 3 + DTYPES[:3] * 4
_SCALAR_DTYPES = [dtype for dtype in _LIKELY_DTYPES if dtype in dtypes(f"{_COMMON} UINT16 UINT32 UINT64 COMPLEX128")]
_SIZES = (0, 0, 1, 1, 1, 2, 3, 4, 5, 8, 16, 17, 32, 64, 128, 256, 1000, 1024, 4096, 20_000, 70_000, 1 << 20)
_INTEGERS = (-2, -1, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5, 8, 16, 64, 255, 256, 65_536, -100, 2**31 - 1, 2**31, -(2**31) - 1)
_REALS = (0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -0.5, -2.0, 1e-5, 1.5, 100.0, 70_000.0, 1e39, math.inf, -math.inf, math.nan)
_CHANNELS_LAST = {4: Format.NHWC, 5: Format.NDHWC}
_FORMATS = [Format[name] for name in "ND ND NCHW NHWC NCL NCDHW NDHWC HWCN FRACTAL_NZ NC1HWC0".split()]  # noqa: SIM905
_MOST_ELEMENTS = 1 << 34


def tensors_of(call: Call) -> list[Spec]:
    return [spec for _, _, spec in call.operator.tensors_in(call.arguments)]


def with_tensors(call: Call, change: Callable[[Spec], Spec], only: int | None = None) -> Call:
    """Changes every tensor, or the one in that slot."""
    slots = iter(range(1 << 20))
    changed = map_tensors(
        call.operator.params, call.arguments, lambda _, x: change(x) if only in (next(slots), None) else x
    )
    return call._replace(arguments=tuple(changed))


def with_argument(call: Call, place: int, value: Any) -> Call:
    return call._replace(arguments=resized(call.arguments, place, value))


def retyped(call: Call, old: DType, new: DType) -> Call:
    call = with_tensors(call, lambda x: x._replace(dtype=new) if x.dtype is old else x)
    return call._replace(arguments=tuple(new if value is old else value for value in call.arguments))


def with_fitting_outputs(call: Call) -> Call:
    """The outputs that `aclnn.call` would make, where it can tell."""
    inputs = [x for param, x in zip(call.operator.params, call.arguments, strict=True) if param.is_input]
    with suppress(Exception):  # the comparison reports these
        return call._replace(arguments=with_results(call.operator, call.chip, inputs))
    return call


def fits_in_memory(call: Call) -> bool:
    return all(
        min(x.shape, default=0) >= 0 and math.prod(filter(None, x.shape)) <= _MOST_ELEMENTS for x in tensors_of(call)
    )


def _reshaped(spec: Spec, shape: Shape) -> Spec:
    return spec if shape == spec.shape else dense_spec(spec.dtype, shape, spec.format)


class Mutator:
    """`donors` are other calls of the operator, whose arguments are worth a try."""

    def __init__(self, random: Random, donors: Sequence[Call]) -> None:
        self._random, self._pick, self._donors = random, random.choice, donors
        # How often each is taken, and how often the outputs then follow the inputs.
        self._on_tensors = [
            *[(self._retype_alike, 0.3)] * 5,
            *[(self._retype_one, 0.4)] * 6,
            *[(self._resize_alike, 0.6)] * 4,
            *[(self._rerank_alike, 0.5)] * 2,
            *[(self._reshape_one, 0.5)] * 4,
            *[(self._restride_one, 0.0)] * 4,
            *[(self._reformat, 0.0)] * 2,
            (self._flatten_storages, 0.0),
        ]

    def mutated(self, call: Call) -> Call:
        others = [place for place, param in enumerate(call.operator.params) if param.kind is not ParamKind.TENSOR]
        tensors, chance = tensors_of(call), self._random.random()
        if chance < 0.07 or not (tensors or others):
            return self._swap_argument(call)
        if others and (not tensors or chance < min(0.25 + 0.05 * len(others), 0.55)):
            call, follows = self._change_attribute(call, self._pick(others), tensors), 0.7
        else:
            change, follows = self._pick(self._on_tensors)
            slot = self._random.randrange(len(tensors))
            call = change(call, slot, tensors[slot])
        return with_fitting_outputs(call) if self._random.random() < follows else call

    def _swap_argument(self, call: Call) -> Call:
        place = self._random.randrange(len(call.arguments))
        kind, value = call.operator.params[place].kind, call.arguments[place]
        if kind.is_pointer and value is not None and self._random.random() < 0.4:
            return with_argument(call, place, None)
        value = self._pick(self._donors).arguments[place]
        if value is None and kind is ParamKind.TENSOR:
            value = self._pick(tensors_of(call) or [None])
        return with_argument(call, place, value)

    def _retype_alike(self, call: Call, slot: int, spec: Spec) -> Call:
        return retyped(call, spec.dtype, self._pick(_LIKELY_DTYPES))

    def _retype_one(self, call: Call, slot: int, spec: Spec) -> Call:
        return with_tensors(call, lambda x: x._replace(dtype=self._pick(_LIKELY_DTYPES)), slot)

    def _resize_alike(self, call: Call, slot: int, spec: Spec) -> Call:
        old, new = self._pick(spec.shape or (1,)), self._pick(_SIZES)

        def swapped(sizes: Arguments) -> Shape:
            return tuple(new if size == old else size for size in sizes)

        for place, param in enumerate(call.operator.params):
            if param.kind is ParamKind.INT_ARRAY and call.arguments[place] and old > 1 and self._random.random() < 0.5:
                call = with_argument(call, place, swapped(call.arguments[place]))
        return with_tensors(call, lambda x: _reshaped(x, swapped(x.shape)))

    def _rerank_alike(self, call: Call, slot: int, spec: Spec) -> Call:
        rank = self._pick((*range(10), 8, 9, spec.rank + 1, max(spec.rank - 1, 0)))
        added, at_front = (self._pick((1, 1, 2)),) * (rank - spec.rank), self._random.random() < 0.6

        def reranked(x: Spec) -> Spec:
            shape = (added + x.shape)[len(added) + x.rank - rank :] if at_front else (x.shape + added)[:rank]
            return _reshaped(x, shape) if x.rank == spec.rank else x

        return with_tensors(call, reranked)

    def _reshape_one(self, call: Call, slot: int, spec: Spec) -> Call:
        shape, axis = spec.shape, self._random.randrange(spec.rank or 1)
        size = shape[axis] if shape else 1
        shapes = [resized(shape, axis, new) for new in (0, 1, 1, size + 1, abs(size - 1), 2 * size)]
        shapes += [(), (1,), (0,), (spec.size,), shape[1:], shape[::-1], (1, *shape), (2, *shape), (*shape, 1)]
        shapes += [(1,) * (9 - spec.rank) + shape, self._pick(tensors_of(call)).shape]
        return with_tensors(call, lambda x: _reshaped(x, self._pick(shapes)), slot)

    def _restride_one(self, call: Call, slot: int, spec: Spec) -> Call:
        """A view of a larger tensor, as permuting, slicing, stepping, expanding and reversing give."""
        chance, order = self._random.random, list(range(spec.rank))
        if chance() < 0.25:
            self._random.shuffle(order)
        elif chance() < 0.3:
            order[-2:] = order[:-3:-1]
        steps = [self._pick((2, 2, 2, 0, 0, -1)) if chance() < 0.2 else 1 for _ in order]
        whole = tuple(spec.shape[axis] * abs(steps[axis]) + (chance() < 0.25) if steps[axis] else 1 for axis in order)
        strides = tuple(row_major(whole)[order.index(axis)] * steps[axis] for axis in range(spec.rank))
        start = self._pick((0, 0, 0, 3, 16))
        offset = start - (reach(spec.shape, strides)[0] if spec.size else 0)
        storage = (start + math.prod(whole) + self._pick((0, 0, 8)),) if start or chance() < 0.7 else whole
        return with_tensors(call, lambda x: raw_spec(x.dtype, x.shape, strides, offset, x.format, storage), slot)

    def _reformat(self, call: Call, slot: int, spec: Spec) -> Call:
        fitting, other = self._pick((CHANNELS_FIRST, CHANNELS_FIRST, _CHANNELS_LAST, {})), self._pick(_FORMATS)
        only = self._pick((slot, None))
        return with_tensors(
            call, lambda x: x._replace(format=fitting.get(x.rank, Format.ND) if fitting else other), only
        )

    def _flatten_storages(self, call: Call, slot: int, spec: Spec) -> Call:
        """As torch_npu describes its tensors."""
        return with_tensors(call, lambda x: x._replace(storage_shape=(math.prod(x.storage_shape),)))

    def _change_attribute(self, call: Call, place: int, tensors: list[Spec]) -> Call:
        kind, old = call.operator.params[place].kind, call.arguments[place]
        near = self._pick(tensors).shape if tensors else ()
        if not kind.is_sequence:
            known = [donor.arguments[place] for donor in self._donors]
            return with_argument(
                call, place, self._item(kind, self._pick(known) if kind.item is Item.TEXT else old, near)
            )
        old = old or ()
        at = self._random.randrange(len(old) or 1)
        new = self._item(kind, old[at] if old else None, near)
        if kind.item is Item.TENSOR:
            count = self._pick((0, 1, 2, 3, 40, 60))
            lists = [param.kind is kind or param.kind is ParamKind.SCALAR_LIST for param in call.operator.params]
            if self._random.random() < 0.5:
                pairs = zip(lists, call.arguments, strict=True)
                return call._replace(
                    arguments=tuple((x * count)[:count] if is_list and x else x for is_list, x in pairs)
                )
        choices = [resized(old, at, new)] * 4 + [
            (new,) * len(old),
            (),
            old[:1],
            old[:-1],
            (*old, new),
            old + old,
            old[::-1],
        ]
        if kind is ParamKind.INT_ARRAY:
            choices += [near, tuple(range(len(near)))]
        return with_argument(call, place, self._pick(choices))

    def _item(self, kind: ParamKind, old: Any, near: Shape) -> Any:
        if kind.item is Item.INTEGER:
            size, old = self._pick(near or (1,)), old or 0
            close = (
                old + 1,
                old - 1,
                -old,
                2 * old,
                len(near),
                len(near) - 1,
                -len(near),
                -len(near) - 1,
                size,
                size + 1,
            )
            value = self._pick(self._pick((close, _INTEGERS)))
            return value if value in kind.integers else 0
        if kind.item is Item.REAL:
            value = self._pick(_REALS)
            return value if kind is ParamKind.DOUBLE else c_float(value).value
        if kind.item is Item.SCALAR:
            dtype = self._pick(
                (DType.DOUBLE, DType.INT64, old.dtype if old else DType.FLOAT, *self._random.sample(_SCALAR_DTYPES, 3))
            )
            value = old.value if old and self._random.random() < 0.5 else self._pick(_REALS + _INTEGERS)
            with suppress(AclnnError):
                return make_scalar(value, dtype)
            return make_scalar(1, dtype)
        if kind.item is Item.TEXT:
            return self._pick((old, old, old, old and old.swapcase(), "", "other"))
        if kind.item is Item.TENSOR:
            return self._pick((old, old, None, dense_spec(old.dtype if old else DType.FLOAT, self._pick((near, (0,))))))
        return self._pick(_LIKELY_DTYPES) if kind.item is Item.DTYPE else not old
