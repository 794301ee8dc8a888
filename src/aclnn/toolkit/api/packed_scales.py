"""aclnnTransQuantParam, which packs scales in the host's memory."""

import numpy as np

from aclnn.core.status import AclnnError, Status, invalid, undefined
from aclnn.ops.quant.packing import IS_SIGNED
from aclnn.ops.quant.scaling import OFFSET_PLACE, SCALE_BITS
from aclnn.toolkit.declaration import operator_api
from aclnn.toolkit.pointers import allocated_copy, read_bytes, store_pointer, store_uint64

_ALIGNMENT = 16  # words


@operator_api("aclnn_trans_quant_param.h", "nn")(
    "aclnnStatus aclnnTransQuantParam(const float* scaleArray, uint64_t scaleSize, const float* offsetArray, "
    "uint64_t offsetSize, uint64_t** quantParam, uint64_t* quantParamSize)"
)
def pack_on_host(scales: int, scale_count: int, offsets: int, offset_count: int, packed: int, size: int) -> None:
    if not (scales and scale_count) or bool(offsets) != bool(offset_count):
        raise invalid("scaleArray must have elements, and offsetSize must be 0 exactly if offsetArray is null")
    if not (packed and size):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "quantParam or quantParamSize is null")
    if min(scale_count, offset_count) > 1 and scale_count != offset_count:
        raise undefined(f"scaleSize is {scale_count}, but offsetSize is {offset_count}")
    words = np.frombuffer(read_bytes(scales, 4 * scale_count), np.uint32).astype(np.int64) & SCALE_BITS | IS_SIGNED
    if offsets:
        steps = np.nan_to_num(np.frombuffer(read_bytes(offsets, 4 * offset_count), np.float32)).clip(-256, 255).round()
        words = words | (steps.astype(np.int64) & 0x1FF) << OFFSET_PLACE
    words = np.pad(words, (0, -words.size % _ALIGNMENT if words.size > 1 else 0))
    store_pointer(packed, allocated_copy(words.tobytes()))
    store_uint64(size, words.size)
