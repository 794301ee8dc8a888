"""The names of the numbers that an integer parameter chooses among. Python and the command line take them."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType, as_dtype
from aclnn.core.status import invalid
from aclnn.ops.attention import infer_key_scales, masks, mla_checks
from aclnn.ops.image.sampling import Interpolation, Padding
from aclnn.ops.kinds import Item
from aclnn.ops.matmul.cube import CubeMath
from aclnn.ops.rotary import pairs
from aclnn.ops.signature import Param
from aclnn.ops.spelling import suggestion


class Enumeration(NamedTuple):
    """It has the names that any chip takes in any operator. Whether a call may have one is for its contract to say."""

    title: str  # of its type in the stubs
    numbers: Mapping[str, int]

    def number_of(self, given: Any) -> int:
        """In any letter case."""
        if self is DTYPE_NUMBERS:
            return int(as_dtype(given).value)
        if not isinstance(given, str):
            raise TypeError(f"expected an integer or one of {', '.join(self.numbers)}, not {type(given).__name__}")
        if given.upper() not in self.numbers:
            raise invalid(f"{given!r} is none of {self.listed}{suggestion(given, self.numbers).rstrip('?')}")
        return self.numbers[given.upper()]

    def name_of(self, number: int) -> str | None:
        return next((name for name, each in self.numbers.items() if each == number), None)

    @property
    def listed(self) -> str:
        return ", ".join(f"{name} ({number})" for name, number in self.numbers.items())


def _named(title: str, names: str | type[IntEnum], first: int = 0, **others: int) -> Enumeration:
    """Words count up from `first`."""
    if isinstance(names, str):
        return Enumeration(title, {name: number for number, name in enumerate(names.split(), first)} | others)
    return Enumeration(title, {each.name: each.value for each in names} | others)


DTYPE_NUMBERS = Enumeration("DTypeNumber", {dtype.name: dtype.value for dtype in DType})

_LATER_SPARSE_MODES = {"PREFIX": 5, "PREFIX_COMPRESS": 6, "RIGHT_DOWN_CAUSAL_BAND": 7, "BAND_LEFT_UP_CAUSAL": 8}
_PRECISIONS = "HIGH_PRECISION HIGH_PERFORMANCE"
_TOKEN_CODES = (
    "NONE STATIC DYNAMIC MX_E5M2 MX_E4M3FN GROUP_E5M2 GROUP_E4M3FN HIFLOAT8_CAST HIFLOAT8_BY_TENSOR HIFLOAT8_BY_ROW"
    " MX_E2M1"
)
_LATER_TOKEN_CODES = {"BLOCK_E5M2": 11, "BLOCK_E4M3FN": 12, "INT4": 13, "CLAMPED_GROUP_E5M2": 14}
_LATER_TOKEN_CODES |= {"CLAMPED_GROUP_E4M3FN": 15, "CLAMPED_MX_E5M2": 16, "CLAMPED_MX_E4M3FN": 17}

# Parameters, a pattern that the operator's name contains, and the names. The first row that fits counts.
_ROWS = (
    ("cubeMathType", "", _named("CubeMathType", CubeMath)),
    ("dtype", "FinalizeRouting", _named("RoutedDType", "FLOAT")),
    ("dstType dstDtype outputDtype dequantDtype dtype", "", DTYPE_NUMBERS),
    ("reduction", "QuantScatter", _named("QuantScatterReduction", "UPDATE", 1)),
    ("reduction", "KlDiv", _named("KlDivReduction", "NONE MEAN SUM BATCHMEAN")),
    ("reduction", "", _named("Reduction", "NONE MEAN SUM")),
    ("mode", "IndexAddV2", _named("IndexAddMode", "ROWS AI_CPU")),
    ("reduce", "Scatter", _named("ScatterReduction", "NONE ADD MUL MAX MIN MEAN")),
    ("mode", "DivMod", _named("DivisionMode", "NONE TRUNC FLOOR")),
    ("mode", "EmbeddingBag", _named("BagMode", "SUM MEAN MAX")),
    ("mode", "GatherV3", _named("GatherMode", "SCATTERED CLUSTERED OUT_OF_RANGE")),
    ("mode", "LinalgQr", _named("QrMode", "REDUCED COMPLETE R")),
    ("mode", "RotaryPosition", _named("RotaryMode", pairs.Mode)),
    ("layout", "ApplyRotary", _named("RotaryLayout", "BSND SBND BNSD TND", 1)),
    ("cacheMode", "SinCosCache", _named("SectionOrder", "DEFAULT INTERLEAVE")),
    ("approximate", "", _named("Approximation", "NONE TANH")),
    ("interpolationMode", "", _named("InterpolationMode", Interpolation)),
    ("paddingMode", "", _named("PaddingMode", Padding)),
    ("implMode", "", _named("ImplMode", f"{_PRECISIONS} KEEP_FLOAT16")),
    ("opImplMode", "MhcPre", _named("ProductPrecision", "FLOAT HF32")),
    ("norm", "Rfft", _named("FftNorm", "BACKWARD FORWARD ORTHO", 1)),
    ("compute_mode", "Cdist", _named("DistanceMode", "USE_MM_IF_NECESSARY USE_MM DO_NOT_USE_MM")),
    ("sparseMode", "", _named("SparseMode", masks.Sparse, **_LATER_SPARSE_MODES)),
    ("innerPrecise", "Attention", _named("AttentionPrecision", f"{_PRECISIONS} PRECISE_EMPTY_ROWS FAST_EMPTY_ROWS")),
    ("innerPrecise", "", _named("InnerPrecise", _PRECISIONS)),
    ("pseType", "", _named("PseType", "OUTER_MUL_ADD OUTER_ADD_MUL INNER_MUL_ADD INNER_MUL_ADD_SQRT")),
    ("outDtype", "FlashAttention", _named("AttentionDType", "FLOAT16 BF16")),
    ("updateType", "AttentionUpdate", _named("UpdateType", "WITHOUT_LSE WITH_LSE")),
    (
        "antiquantMode keyAntiquantMode valueAntiquantMode queryQuantMode",
        "FusedInfer",
        _named("ScaleMode", infer_key_scales.Mode),
    ),
    ("keyQuantMode valueQuantMode", "SparseFlash", _named("SparseScaleMode", "BY_TILE", 2)),
    ("attentionMode", "SparseFlash", _named("AttentionMode", "ABSORBED", 2)),
    ("weightQuantMode", "MlaProlog", _named("WeightQuantMode", mla_checks.Weights)),
    ("kvCacheQuantMode", "MlaProlog", _named("CacheQuantMode", mla_checks.Cache)),
    ("queryQuantMode", "MlaProlog", _named("QueryQuantMode", "PLAIN BY_TOKEN_HEAD")),
    ("ckvkrRepoMode quantScaleRepoMode", "", _named("RepoMode", "APART JOINED")),
    ("actSeqLenType expertTokenNumType expertTokenNumsType", "", _named("LengthType", "ENDS SIZES")),
    ("groupListType expertTokensNumType", "", _named("GroupListType", "ENDS SIZES PAIRS")),
    ("expertTokensCountOrCumsumFlag", "", _named("ExpertCounts", "NONE ENDS SIZES")),
    ("groupType", "GroupedMatmul", _named("GroupType", "NO_SPLIT SPLIT_M SPLIT_N SPLIT_K", -1)),
    ("splitItem", "", _named("SplitItem", "X_Y_SEPARATED Y_SEPARATED X_SEPARATED NO_SEPARATED")),
    ("actType", "", _named("Activation", "NONE RELU GELU_TANH GELU_ERF FAST_GELU SILU")),
    ("dequantMode quantMode", "GroupedMatmulSwiglu", _named("DequantMode", "BY_COLUMN BY_GROUP MX")),
    ("quantMode", "SwigluGroupQuant", _named("GroupQuantMode", "BY_BLOCK MX STATIC BY_GROUP")),
    ("quantMode commQuantMode", "MoeDistribute", _named("DispatchQuantMode", "NONE STATIC DYNAMIC")),
    ("quantMode", "MoeInitRouting", _named("TokenQuantMode", _TOKEN_CODES, -1, **_LATER_TOKEN_CODES)),
    ("dropPadMode", "", _named("DropPadMode", "DROPLESS DROP_PAD DROPLESS_BY_TOKEN DROP_PAD_BY_TOKEN")),
    ("rowIdxType idxType", "", _named("IndexType", "GATHER SCATTER")),
    ("groupSelectMode", "", _named("GroupSelectMode", "MAX TOP2_SUM")),
    ("normType", "MoeGating", _named("GateNorm", "SOFTMAX SIGMOID ROOT_OF_SOFTPLUS PLAIN_SIGMOID")),
    ("scaleAlg", "", _named("ScaleAlgorithm", "OCP CUBLAS DYNAMIC_DTYPE_RANGE")),
    ("swigluMode", "", _named("SwigluMode", "PLAIN INTERLEAVED CLIPPED CLIPPED_LATE")),
    ("clampMode", "", _named("ClampMode", "BEFORE_SILU AFTER_SILU")),
    ("roundMode", "TransQuantParam", _named("ScaleRounding", "TRUNCATE NEAREST")),
)


@cache
def enumeration_of(operator: str, param: Param) -> Enumeration | None:
    if param.kind.item is not Item.INTEGER or param.kind.is_sequence:
        return None
    return next((each for names, of, each in _ROWS if param.name in names.split() and re.search(of, operator)), None)
