"""The kernels that operators of several families launch, each with the dtypes that stay on the AI Core."""

from aclnn.core.chips import ByChip, Chip, Family
from aclnn.core.dtype_groups import FP4, FP8, INTEGERS, WIDE_UNSIGNED
from aclnn.level0.steps import Core, Step

_FLOATS = ByChip("FLOAT FLOAT16", from_a2="BF16")
_USUAL = "FLOAT FLOAT16 INT8 INT32 INT64 UINT8"
_LONG = "UINT32 UINT64"
_SUMMED = ByChip(f"{_USUAL} BOOL", from_a2="BF16 COMPLEX64")
_ORDERED = ByChip(f"{_USUAL} BF16", on_950="UINT64 BOOL")
_CHOSEN = ByChip("FLOAT FLOAT16 BF16 INT8 INT32 INT64", on_950="UINT8")
_EXTREMES = ByChip("FLOAT FLOAT16 INT32 UINT8", from_a2="BF16 INT8 INT64")

ABS = Step("Abs", ByChip("FLOAT FLOAT16 INT32", from_a2="BF16 INT64", on_950="INT8 INT16 COMPLEX32 COMPLEX64"))
ADD = Step("Add", _SUMMED)
AXPY = Step("Axpy", Core.AICORE)
AXPY_V2 = Step("AxpyV2", Core.AICORE)
CLIP = Step("ClipByValueV2", ByChip("FLOAT FLOAT16 BF16 INT32 INT64"), keeps_format=True)  # ND on the AI CPU
COS = Step("Cos", _FLOATS)
DIV = Step("Div", ByChip("FLOAT FLOAT16 INT8 INT32 UINT8", from_a2="BF16"))
EXP = Step("Exp", _FLOATS)
FLOOR_DIV = Step("FloorDiv", ByChip("FLOAT FLOAT16 BF16 INT8 INT32 UINT8", from_a2="INT64"))
FLOOR_MOD = Step("FloorMod", ByChip("FLOAT FLOAT16 BF16 INT32 INT64"))
LEAKY_RELU = Step("LeakyRelu", _FLOATS, keeps_format=True)
LOG = Step("Log", ByChip("FLOAT FLOAT16 BF16"))
MAXIMUM = Step("Maximum", _CHOSEN)
MINIMUM = Step("Minimum", _CHOSEN)
MOD = Step("Mod", ByChip("FLOAT FLOAT16 INT8 INT32 UINT8", from_a2="BF16", on_950="INT64"))
MUL = Step("Mul", ByChip(f"{_USUAL} BOOL", from_a2="BF16 COMPLEX64", on_950="DOUBLE INT16 COMPLEX32"))
MULS = Step("Muls", Core.AICORE)
POW = Step("Pow", ByChip("FLOAT FLOAT16 INT8 INT32 UINT8", from_a2="BF16", on_950="INT16"))
REAL_DIV = Step("RealDiv", ByChip("FLOAT FLOAT16 BF16 BOOL", from_a2="INT32", on_950="INT64"))
RIGHT_SHIFT = Step("RightShift", ByChip("", on_950=f"{INTEGERS} {WIDE_UNSIGNED}"))
ROUND = Step("RoundDecimals", ByChip("FLOAT FLOAT16 INT32", from_a2="BF16"), "Round", keeps_format=True)
RSQRT = Step("Rsqrt", ByChip("FLOAT FLOAT16 BF16"))
SIN = Step("Sin", ByChip("FLOAT FLOAT16 BF16"))
SQUARE = Step("Square", ByChip("FLOAT FLOAT16 BF16 INT32", from_a2="INT64"))
SUB = Step("Sub", _SUMMED)
TRUNC = Step("Trunc", Core.AICORE)

EQUAL = Step(
    "Equal",
    ByChip(f"{_USUAL} BOOL", from_a2="BF16", on_950="DOUBLE UINT64", on_310b=_LONG, on_310p=_LONG, on_910=_LONG),
)
GREATER = Step("Greater", ByChip(_USUAL, from_a2="BF16", on_950="UINT64 BOOL"))
GREATER_EQUAL = Step("GreaterEqual", _ORDERED)
LESS = Step("Less", ByChip(f"{_USUAL} BF16 BOOL", on_950="DOUBLE UINT64"))
LESS_EQUAL = Step("LessEqual", _ORDERED)
LOGICAL_AND = Step("LogicalAnd", Core.AICORE)
LOGICAL_NOT = Step("LogicalNot", Core.AICORE)
LOGICAL_OR = Step("LogicalOr", Core.AICORE)
MASKED_FILL = Step("MaskedFill", ByChip("FLOAT FLOAT16 BF16 INT8 INT32 BOOL", on_950="INT64"))
NOT_EQUAL = Step("NotEqual", ByChip(f"{_USUAL} BF16 BOOL", on_950="UINT64"))
SELECT = Step("SelectV2", ByChip(f"{_USUAL} BF16"))  # by the values, not by the condition

CUMSUM = Step("Cumsum", ByChip("FLOAT FLOAT16 INT32", from_a2="BF16", on_950="INT8 INT64 UINT8"))
REDUCE_ALL = Step("ReduceAll", Core.AICORE)
REDUCE_ANY = Step("ReduceAny", Core.AICORE)
REDUCE_MAX = Step("ReduceMax", _EXTREMES)
REDUCE_MEAN = Step("ReduceMean", ByChip("FLOAT FLOAT16 BF16"))
REDUCE_MIN = Step("ReduceMin", _EXTREMES)
REDUCE_STD_WITH_MEAN = Step("ReduceStdWithMean", Core.AICORE)
REDUCE_SUM = Step(
    "ReduceSum",
    ByChip(
        "FLOAT FLOAT16", from_a2="BF16 INT32 INT64", on_310b="INT32", on_310p="INT64", on_910="INT32", on_950="BOOL"
    ),
)
REDUCE_VAR = Step("ReduceVar", Core.AICORE)

_KEYS = ByChip(
    "FLOAT16", from_a2="FLOAT BF16", on_310b="FLOAT BF16", on_310p="FLOAT BF16", on_950=f"{INTEGERS} {WIDE_UNSIGNED}"
)
ARG_MAX = Step("ArgMaxV2", ByChip("FLOAT FLOAT16", from_a2="BF16 INT32 INT64", on_910="INT64"))
ARG_MAX_WITH_VALUE = Step("ArgMaxWithValue", Core.AICORE)
ARG_MIN_WITH_VALUE = Step("ArgMinWithValue", Core.AICORE)
SORT = Step("Sort", _KEYS, keeps_format=True)  # by the keys; `sort_step` knows the exceptions
TOP_K = Step(
    "Topk",
    ByChip(
        "FLOAT16", from_a2="FLOAT BF16", on_310b="FLOAT BF16", on_310p="FLOAT", on_950=f"{INTEGERS} {WIDE_UNSIGNED}"
    ),
    "TopKV2",
    "TopK",
    keeps_format=True,
)

EYE = Step("Eye", Core.AICORE)
FILL = Step("Fill", ByChip("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", from_a2=f"BF16 {WIDE_UNSIGNED}"))
ONES_LIKE = Step("OnesLike", ByChip("FLOAT FLOAT16 INT8 INT32 UINT8", from_a2="BF16 BOOL"))
RANGE = Step("Arange", ByChip("FLOAT FLOAT16 INT32 INT64", from_a2="BF16", not_on_310b="INT64"), "Range")
ZEROS_LIKE = Step("ZerosLike", ByChip(f"{_USUAL} BOOL", from_a2="BF16", on_950=f"{FP8} {FP4}"), keeps_format=True)

CONCAT = Step("ConcatD", Core.AICORE, keeps_format=True)
EXPAND = Step("Expand", ByChip(f"{_USUAL} BOOL", from_a2="BF16"))
GATHER = Step(
    "GatherV2",
    ByChip(
        f"{_USUAL} INT16 BOOL {WIDE_UNSIGNED}",
        from_a2="BF16",
        on_950="DOUBLE COMPLEX64 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0",
        not_on_950="UINT32 UINT64",
    ),
)
GATHER_ELEMENTS_V2 = Step("GatherElementsV2", Core.AICORE)
PAD = Step(
    "PadV3",
    ByChip(
        "FLOAT FLOAT16 INT32",
        from_a2="BF16 INT8",
        on_950=f"DOUBLE INT16 INT64 UINT8 BOOL {WIDE_UNSIGNED} {FP8} {FP4} FLOAT8_E8M0",
    ),
    keeps_format=True,
)
PAD_WITH_ZEROS = Step(
    "Pad",
    ByChip(
        "FLOAT FLOAT16 BF16 INT16 INT32 INT64 UINT16",
        from_a2="INT8",
        on_950=f"UINT8 BOOL {_LONG} {FP8} {FP4} FLOAT8_E8M0",
    ),
)
SCATTER_UPDATE = Step(
    "ScatterUpdate", ByChip("FLOAT FLOAT16 INT32", from_a2="BF16 INT64", on_950="INT8 UINT8 UINT32 UINT64")
)
SPLIT = Step(
    "SplitV", ByChip("FLOAT FLOAT16 INT8 INT64 UINT8", from_a2="BF16", on_950=f"INT16 INT32 {WIDE_UNSIGNED} BOOL")
)


def sort_step(chip: Chip, length: int, *, is_stable_ascending: bool) -> Step:
    """For a last axis of this length. Before the 950, the kernel's indices are INT32."""
    if chip.is_950:
        return SORT._replace(on_ai_core=Core.AICORE)
    if chip.family is Family.ASCEND310B:
        return SORT.only_if(length <= 100_000 and not is_stable_ascending)
    return SORT.only_if(length != 1)
