"""Around the kernels of FlashAttentionScore and its gradient, CANN pads heads and transposes long rows."""

import math
from collections.abc import Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

from aclnn.level0.composer import Value
from aclnn.ops import AclnnError, Composer, Interim, Operand, Status, Step, kernels
from aclnn.ops.attention.flash_scores import Geometry
from aclnn.ops.attention.layouts import Sizes
from aclnn.ops.terms import DType

_LONGEST_STRIDE = 65535  # from one place of the sequence to the next, in elements
_UNPADDED_SIZES = (72, 88)
_SHORT_HEAD, _SHORT_KEYS, _FEW_TOKENS = 96, 1024, 160 * 1024  # TND is not padded below these


class Route(NamedTuple):
    """Each Pad step goes from one size of a head to another, for the inputs at these places."""

    paddings: list[tuple[Sequence[int], int, int]]
    is_transposed: bool

    def require_fit(self, layout: str, inputs: Sequence[Operand], sizes: Sequence[Sizes]) -> None:
        """CANN takes a step that cannot split, pad or transpose its input for a null argument."""
        padded = {place for places, *_ in self.paddings for place in places}
        for place, (x, wanted) in enumerate(zip(inputs, sizes, strict=True)):
            fits = 0 < x.size == math.prod(wanted) if "H" in layout else x.rank == len(layout)
            if not fits and (self.is_transposed or place in padded):
                reason = f"{x.name} has shape {list(x.shape)}, which cannot be arranged as {list(wanted)} in BNSD"
                raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)

    def record(
        self, call: Composer, step: Step, inputs: Sequence[Operand], *transposed: Operand, unused: int
    ) -> list[Value]:
        """Up to the kernel. Gives the inputs as that has read them. Its `unused` results take a block each."""
        values: list[Value] = [call.view(x) for x in inputs]
        for places, size, padded in self.paddings:
            for place in places:
                values[place] = call.record(
                    kernels.PAD_WITH_ZEROS, values[place], shape=(values[place].size // max(size, 1), padded)
                )
        if self.is_transposed:
            values = [call.record_move("Transpose", each) for each in values]
        for x in transposed:
            call.record_move("Transpose", call.view(x))
        call.launch(step, inputs[0].dtype)
        for _ in range(unused):
            call.record_result(inputs[0].dtype, (1,))
        return values

    def restore(self, call: Composer, results: Sequence[Interim], outputs: Sequence[Operand]) -> list[Interim]:
        results = [call.record_move("Transpose", each) if self.is_transposed else each for each in results]
        pairs = zip(results, outputs, strict=True)
        return [each if each.size == out.size else call.record_move("Slice", each, out.shape) for each, out in pairs]


def _rounded_up(size: int, step: int) -> int:
    return size + -size % step


def _has_long_rows(sizes: Geometry, head_size: int) -> bool:
    between = {"BNSD": (), "SBH": (sizes.query.batches, sizes.query.heads)}.get(sizes.layout, (sizes.query.heads,))
    return sizes.layout != "TND" and math.prod(between) * head_size > _LONGEST_STRIDE


def _is_short_and_packed(given: SimpleNamespace, sizes: Geometry) -> bool:
    queries, keys = given.actualSeqQLen, given.actualSeqKvLen
    if sizes.layout != "TND" or not queries or len(queries) != len(keys or ()):
        return False
    longest = max(end - start for start, end in pairwise((0, *keys)))
    total = next((end for end in reversed(queries) if end > 0), queries[0])
    return sizes.query.head_size < _SHORT_HEAD and 0 != longest <= _SHORT_KEYS and 0 != total < _FEW_TOKENS


def _may_stay_ragged(sizes: Geometry, *, is_transposed: bool) -> bool:
    return sizes.layout not in ("BNSD", "TND") and sizes.query.heads == sizes.key.heads and not is_transposed


def forward_route(given: SimpleNamespace, sizes: Geometry) -> Route:
    """For the query, the key and the value."""
    is_packed, dtype = sizes.layout == "TND", given.query.dtype
    needed = (sizes.key.heads, sizes.key.head_size) if is_packed else (*sizes.query, *sizes.key)
    if 0 in needed or _is_short_and_packed(given, sizes):
        return Route([], False)
    size, value_size, keys = sizes.query.head_size, sizes.value_size, sizes.key.length
    step = 16 if size < 196 or size == 448 else 128
    padded = _rounded_up(size, step)
    padded_value = padded if size in (64, 80, 88) else _rounded_up(value_size, step)
    is_transposed = _has_long_rows(sizes, padded)
    if _may_stay_ragged(sizes, is_transposed=is_transposed):
        padded = size if size in _UNPADDED_SIZES else padded
        padded_value = value_size if value_size in _UNPADDED_SIZES else padded_value
    if size != value_size and not (
        is_packed or keys > 1024 or (dtype is not DType.FLOAT and (padded % 16 or size == 96) and keys >= 512)
    ):
        padded_value = padded  # only the kernels for long sequences take values with smaller heads
    paddings = [((0, 1), size, padded), ((2,), value_size, padded_value)]
    return Route([each for each in paddings if each[1] != each[2]], is_transposed)


def gradient_route(given: SimpleNamespace, sizes: Geometry, *, is_empty: bool) -> Route:
    """For the query, the key, the value, `dy` and the forward result."""
    if sizes.layout == "BSND":  # it does not go by `headNum`
        sizes = sizes._replace(query=sizes.query._replace(heads=given.query.shape[2]))
    size, value_size = sizes.query.head_size, sizes.value_size
    padded = _rounded_up(size, 16 if size < 128 else 128)
    is_transposed = _has_long_rows(sizes, padded)
    is_short = size in _UNPADDED_SIZES and max(sizes.query.length, sizes.key.length) <= 4096
    if (size == 192 and not is_transposed) or (is_short and _may_stay_ragged(sizes, is_transposed=is_transposed)):
        padded = size
    if sizes.layout == "TND" and (size % 8 == 0 or (given.keepProb == 1 and _is_short_and_packed(given, sizes))):
        padded = size
    if is_empty:
        padded, is_transposed = size, False
    paddings = [
        ((2, 3, 4), value_size, value_size if (size, value_size) == (192, 128) else size),
        ((0, 1, 2, 3, 4), size, padded),
    ]
    return Route([each for each in paddings if each[1] != each[2]], is_transposed)
