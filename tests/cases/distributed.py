"""What the operators that communicate refuse. tests/toolkit/test_hccl.py has their values."""

from harness import INVALID, TILING, UNSUPPORTED
from oracle import A2, A3, A950, P310
from tables import Refused, T, refuses

from aclnn import Tensor

NO_KERNEL = 561003


def refusals(name, usual, outputs, rows, chip=A2):
    """Each row is a part of the message, the status, and what differs from the usual arguments and outputs."""

    def refused(match, status, changes):
        arguments, out = ([changes.get(key, value) for key, value in each.items()] for each in (usual, outputs))
        return Refused(*arguments, match=match, status=status, chip=changes.get("chip", chip), dtype="FLOAT16", out=out)

    refuses(name, [refused(*row) for row in rows])


def typed(dtype):
    return lambda *shape, **options: T(*shape, dtype=dtype, **options)


floats, codes, ints, longs = map(typed, ("FLOAT", "INT8", "INT32", "INT64"))
SIDES = {"x1": T(8, 256), "x2": T(256, 16), "bias": None}
TURNS = {"turn": 0, "mode": 1}
SCALES = {"rows": None, "columns": None, "quant": None, "block": 0}
MODE = {"size": 0, "engine": "aiv"}
CODES = {"x1": codes(8, 256), "x2": codes(256, 16)}

refusals(
    "MatmulAllReduceV2",
    SIDES | {"x3": None, "group": "tp", "op": "sum"} | TURNS,
    {"out": T(8, 16)},
    [
        ("x3 is DT_FLOAT", INVALID, {"x3": floats(8, 16)}),
        ("reduceOp is", INVALID, {"op": "max"}),
        ("streamMode is 0", INVALID, {"mode": 0}),
        ("FRACTAL_NZ", INVALID, {"x2": T(256, 16, format="FRACTAL_NZ")}),
        ("FRACTAL_NZ", UNSUPPORTED, {"x2": T(256, 16, format="FRACTAL_NZ"), "chip": P310}),
        ("x3 is given", INVALID, {"x3": T(8, 16), "chip": P310}),
        ("x1 has shape", INVALID, {"x1": T(256)}),
        ("x2 has shape", INVALID, {"x2": T(1, 256, 16)}),
        ("bias has shape", INVALID, {"bias": T(8)}),
        ("", NO_KERNEL, {"chip": A3}),
    ],
)
refusals(
    "MatmulReduceScatter",
    SIDES | {"group": "tp", "op": "sum"} | TURNS,
    {"out": T(2, 16)},
    [
        ("x1 is DT_FLOAT", INVALID, {"x1": floats(8, 256)}),
        ("streamMode is 2", INVALID, {"mode": 2}),
        ("summed axis of x1 is empty", INVALID, {"x1": T(8, 0)}),
        ("x2 has shape", INVALID, {"x2": T(256)}),
        ("output has shape", INVALID, {"out": T(2, 15)}),
        ("the summed axis is 255", INVALID, {"x1": T(8, 255), "x2": T(255, 16)}),
        ("", NO_KERNEL, {"chip": P310}),
        ("reduceOp is", TILING, {"op": "max"}),
        ("x1 is transposed", INVALID, {"x1": Tensor.meta("FLOAT16", (8, 256), (1, 8))}),
        ("FRACTAL_NZ", TILING, {"x2": T(256, 16, format="FRACTAL_NZ")}),
        ("commTurn is 1", TILING, {"turn": 1}),
        ("x1 has 32 rows", TILING, {"x1": T(32, 256)}),
        ("bias has shape", UNSUPPORTED, {"bias": T(3)}),
    ],
)
refusals(
    "MatmulReduceScatterV2",
    SIDES | SCALES | {"group": "tp", "op": "sum"} | TURNS | MODE,
    {"out": T(2, 16), "amax": None},
    [
        ("x1 is DT_INT8", INVALID, CODES | {"chip": A950}),
        ("blockSize is 1", INVALID, {"block": 1}),
        ("commMode is", INVALID, {"engine": "ccu"}),
        ("quantScale is given", INVALID, {"quant": floats(1)}),
        ("output is DT_BFLOAT16", INVALID, {"out": T(2, 16, dtype="BF16")}),
        ("x2Scale is given", INVALID, {"columns": floats(1, 16)}),
        ("8-bit", UNSUPPORTED, {"x1": T(8, 256, dtype="HIFLOAT8"), "engine": "ccu", "chip": A950}),
        ("x2 is DT_FLOAT16", INVALID, {"x1": codes(8, 256)}),
        ("x2Scale is null", INVALID, CODES),
        ("x2Scale is DT_INT32", INVALID, CODES | {"columns": ints(1, 16)}),
        ("groupSize is 1", INVALID, {"size": 1}),
        ("bias is DT_INT32", INVALID, {"bias": ints(16)}),
    ],
)
refusals(
    "AllGatherMatmul",
    SIDES | {"group": "tp", "index": 0} | TURNS,
    {"out": T(16, 16), "all": T(16, 256)},
    [
        ("x2 has shape", INVALID, {"x2": T(255, 16)}),
        ("gatherOut has shape", INVALID, {"all": T(16, 255)}),
        ("", NO_KERNEL, {"chip": P310}),
        ("FRACTAL_NZ", TILING, {"x2": T(256, 16, format="FRACTAL_NZ")}),
        ("gatherIndex is 1", TILING, {"index": 1}),
        ("bias has shape", UNSUPPORTED, {"bias": T(3)}),
        ("gatherOut has shape", UNSUPPORTED, {"all": T(8, 256)}),
        ("gatherOut is DT_FLOAT", UNSUPPORTED, {"all": floats(16, 256)}),
    ],
)
refusals(
    "AllGatherMatmulV2",
    SIDES | SCALES | {"group": "tp", "index": 0} | TURNS | MODE,
    {"out": T(16, 16), "all": None, "amax": None},
    [
        ("INT4", UNSUPPORTED, {"x1": T(8, 256, dtype="INT4"), "x2": T(256, 16, dtype="INT4")}),
        ("bias is given", INVALID, {"bias": T(16)}),
        ("bias is DT_FLOAT", INVALID, {"bias": floats(16), "engine": "ccu", "chip": A950}),
    ],
)

PLACES = {"group": "ep", "ranks": 8, "rank": 1, "experts": 16, "tp": "", "tp_ranks": 0, "tp_rank": 0, "shards": 0}
PLACES |= {"shared": 0, "shared_ranks": 0}
MASK = T(2, dtype="BOOL")

refusals(
    "MoeDistributeDispatchV3",
    {"x": T(2, 1024), "ids": ints(2, 3), "smooth": None, "mask": None, "weights": None, "elastic": None}
    | PLACES
    | {"quant": 0, "batch": 0, "type": 1, "algorithm": None, "zero": 0, "copy": 0, "const": 0},
    {"out": T(32, 1024), "scales": None, "assist": ints(4096), "counts": longs(2), "running": ints(16)}
    | {"by_tp": ints(0), "out_weights": None},
    [
        ("", NO_KERNEL, {"chip": P310}),
        ("quantMode is", TILING, {"quant": 1}),
        ("quantMode is", UNSUPPORTED, {"quant": 3, "chip": A950}),
        ("expertTokenNumsType is 2", TILING, {"type": 2}),
        ("expertIds has shape", TILING, {"ids": ints(6)}),
        ("x has shape", TILING, {"x": T(2048)}),
        ("expertIds is DT_INT64", TILING, {"ids": longs(2, 3)}),
        ("epRankId is 8", TILING, {"rank": 8}),
        ("do not divide", TILING, {"experts": 17}),
        ("globalBs is 8", TILING, {"batch": 8}),
        ("tpWorldSize of 2", UNSUPPORTED, {"tp_ranks": 2, "tp": "tp"}),
        ("width is 512", TILING, {"x": T(2, 512)}),
        ("xActiveMaskOptional has shape", TILING, {"mask": T(3, dtype="BOOL")}),
        ("xActiveMaskOptional is given", TILING, {"mask": MASK, "batch": 32}),
        ("dynamicScalesOut is null", TILING, {"quant": 2}),
        ("scalesOptional is given", TILING, {"smooth": floats(16, 1024)}),
        ("commAlg is", TILING, {"algorithm": "hierarchy"}),
        ("expandXOut has shape", TILING, {"out": T(1024)}),
        ("expandXOut is DT_INT8", TILING, {"out": codes(32, 1024)}),
        ("epRecvCountsOut is DT_INT64", TILING, {"running": longs(16)}),
        ("expertIds has shape", TILING, {"ids": ints(3, 3)}),
        ("expertTokenNumsOut has shape", TILING, {"counts": longs(3)}),
        ("the length of expandXOut is 31", TILING, {"out": T(31, 1024)}),
        ("the length of expandXOut is 31", UNSUPPORTED, {"out": T(31, 1024), "chip": A2}),
        ("commAlg is", TILING, {"algorithm": "ring", "chip": A2}),
        ("epWorldSize is 4", TILING, {"ranks": 4, "chip": A2}),
        ("elasticInfoOptional is given", TILING, {"elastic": ints(20), "chip": A2}),
        ("xActiveMaskOptional has shape", TILING, {"mask": T(2, 3, dtype="BOOL"), "chip": A2}),
    ],
    A3,
)
refusals(
    "MoeDistributeCombineV3",
    {"x": T(32, 1024), "ids": ints(2, 3), "assist": ints(4096), "sent": ints(16), "weights": floats(2, 3)}
    | dict.fromkeys(["by_tp", "mask", "reserved", "weight_scale", "list", "scales", "shared_x", "elastic"])
    | dict.fromkeys(["original", "alpha1", "alpha2", "constants"])
    | PLACES
    | {"batch": 0, "dtype": 0, "quant": 0, "type": 0, "algorithm": None, "zero": 0, "copy": 0, "const": 0},
    {"out": T(2, 1024)},
    [
        ("", NO_KERNEL, {"chip": P310}),
        ("commQuantMode is", TILING, {"quant": 1}),
        ("commQuantMode of 2", UNSUPPORTED, {"quant": 2}),
        ("activationScaleOptional is given", TILING, {"reserved": floats(1)}),
        ("epSendCounts has shape", TILING, {"sent": ints(2, 8)}),
        ("expertScales is DT_FLOAT16", TILING, {"weights": T(2, 3)}),
        ("xOut is DT_FLOAT", TILING, {"out": floats(2, 1024)}),
        ("expertScales has shape", TILING, {"weights": floats(2, 2)}),
        ("constExpertAlpha1Optional has shape", TILING, {"alpha1": T(1)}),
        ("sharedExpertXOptional has shape", TILING, {"shared_x": T(1, 3, 1024)}),
        ("the length of assistInfoForCombine", TILING, {"assist": ints(96)}),
        ("oriX is null", TILING, {"copy": 1}),
    ],
    A3,
)
refusals(
    "QuantMatmulAllReduceV3",
    CODES
    | {"bias": None, "x3": None, "scale": floats(16), "rows": None, "sent": None, "back": None}
    | {"group": "tp", "op": "sum"}
    | TURNS,
    {"out": T(8, 16)},
    [
        ("dequantScale is DT_FLOAT;", INVALID, {"out": T(8, 16, dtype="BF16")}),
        ("reduceOp is", INVALID, {"op": "max"}),
        ("streamMode is 0", INVALID, {"mode": 0}),
        ("x1 has shape", INVALID, {"x1": codes(256)}),
        ("shape of its blocks", UNSUPPORTED, {"x2": codes(1, 16, 16, 32, format="FRACTAL_NZ")}),
        ("x2 has shape", INVALID, {"x2": codes(256)}),
        ("output has shape", INVALID, {"out": T(8, 15)}),
        ("go together", INVALID, {"sent": T(16)}),
        ("pertokenScaleOptional has shape", INVALID, {"rows": floats(8, 1)}),
        ("empty axis", UNSUPPORTED, {"x1": codes(8, 0), "x2": codes(0, 16)}),
        ("310P's x2", UNSUPPORTED, {"x2": codes(256, 16, format="FRACTAL_NZ"), "scale": longs(16), "chip": P310}),
    ],
)
refusals(
    "WeightQuantMatmulAllReduce",
    SIDES
    | {"x2": codes(256, 16), "scale": T(16), "offset": None, "x3": None, "group": "tp", "op": "sum"}
    | TURNS
    | {"run": 0},
    {"out": T(8, 16)},
    [
        ("x2 is DT_FLOAT16", INVALID, {"x2": T(256, 16)}),
        ("antiquantGroupSize is 256", INVALID, {"run": 256}),
        ("antiquantScale has shape", INVALID, {"run": 32}),
    ],
)
