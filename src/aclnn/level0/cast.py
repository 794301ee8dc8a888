"""Which core runs the Cast step for each pair of dtypes."""

from aclnn.core.chips import ByChip, Chip, Family
from aclnn.core.dtype_groups import FP4, FP8
from aclnn.core.dtypes import DType, dtypes, log_name, log_names
from aclnn.core.spec import Shape
from aclnn.core.status import AclnnError, Status
from aclnn.level0.steps import Core, step_failed

_SMALL_INTEGERS = "INT8 INT16 UINT8 UINT16 UINT32"

_AI_CORE_TARGETS = {
    source: targets
    for sources, targets in {
        "FLOAT": ByChip("FLOAT16 INT32 BOOL", from_a2="BF16 INT8 INT16 INT64 UINT8", on_950=f"COMPLEX64 {FP8} {FP4}"),
        "FLOAT16": ByChip("FLOAT INT8 INT32 UINT8 BOOL", from_a2="BF16 INT16 INT64", on_950=f"COMPLEX32 {FP8} {FP4}"),
        "BF16": ByChip("", from_a2="FLOAT FLOAT16 INT8 INT32 INT64 UINT8 BOOL", on_950=f"INT16 COMPLEX64 {FP8} {FP4}"),
        "DOUBLE": ByChip("", on_950="FLOAT BF16 INT32 INT64"),
        "INT8": ByChip("FLOAT FLOAT16 INT32 BOOL", from_a2=f"BF16 INT64 {_SMALL_INTEGERS}"),
        "INT16": ByChip("", from_a2=f"FLOAT FLOAT16 INT32 INT64 {_SMALL_INTEGERS}", on_950="BF16 BOOL"),
        "INT32": ByChip("FLOAT FLOAT16 INT8 INT64 UINT8 BOOL", from_a2=f"BF16 {_SMALL_INTEGERS}", on_950="INT4"),
        "INT64": ByChip("FLOAT16 INT32 UINT8 BOOL", from_a2=f"FLOAT BF16 {_SMALL_INTEGERS}", on_950="DOUBLE"),
        "UINT8": ByChip("FLOAT FLOAT16 INT32 INT64", from_a2=f"BF16 {_SMALL_INTEGERS}", on_950="BOOL"),
        "UINT16 UINT32": ByChip("", from_a2=f"INT32 INT64 {_SMALL_INTEGERS}", on_950="FLOAT FLOAT16 BF16 BOOL"),
        "BOOL": ByChip("FLOAT FLOAT16 INT8 INT32 INT64 UINT8", from_a2="BF16", on_950="INT16"),
        "COMPLEX32": ByChip("", on_950="FLOAT16 COMPLEX64"),
        "COMPLEX64": ByChip("", on_950="FLOAT BF16 COMPLEX32"),
        FP8: ByChip("", on_950=f"FLOAT FLOAT16 BF16 {FP4}"),
        FP4: ByChip("", on_950=f"FLOAT FLOAT16 BF16 {FP8}"),
    }.items()
    for source in dtypes(sources)
}
_310P_AI_CORE_PAIRS = {(DType.FLOAT, DType.INT8), (DType.FLOAT, DType.INT16), (DType.INT16, DType.FLOAT)}
_AI_CPU_DTYPES = dtypes(
    "FLOAT FLOAT16 BF16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 COMPLEX128"
)


def _core(chip: Chip, source: DType, target: DType) -> Core | None:
    if source in _AI_CORE_TARGETS and target in _AI_CORE_TARGETS[source][chip]:
        return Core.AICORE
    if chip.family is Family.ASCEND310P and (source, target) in _310P_AI_CORE_PAIRS:
        return Core.AICORE
    return Core.AICPU if source in _AI_CPU_DTYPES and target in _AI_CPU_DTYPES else None


def core_of_cast(chip: Chip, name: str, source: DType, target: DType, shape: Shape) -> Core | None:
    """None where there is nothing to do. Fails as the Cast step does."""
    if source is target:
        return None
    core = _core(chip, source, target)
    if core is None:
        reachable = log_names(frozenset(other for other in DType if other is not source and _core(chip, source, other)))
        raise step_failed(
            f"{chip.name} has no kernel that casts {name} from {log_name(source)} to {log_name(target)}; "
            f"it casts {log_name(source)} to {reachable}"
        )
    if target is DType.INT4 and (not shape or shape[-1] % 2):
        raise AclnnError(
            Status.ACLNN_ERR_INNER_TILING_ERROR,
            f"{name} has shape {list(shape)}; a cast to DT_INT4 needs a last axis of even size",
        )
    return core
