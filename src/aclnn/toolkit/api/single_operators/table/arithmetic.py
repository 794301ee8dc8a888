"""Operators that an aclnn operator computes, though perhaps from other arguments."""

from collections.abc import Callable, Sequence
from functools import partial

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, resized
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, where
from aclnn.ops.terms import SHORT_FLOATS
from aclnn.toolkit.api.single_operators.declaration import Job, single, tensors

_FAST_GELU_SLOPE = 1.702
_TRUTHS = ByChip("BOOL")
_NUMBERS = ByChip("FLOAT FLOAT16 INT32 INT64", from_a2="BF16")


def _paired(names: str) -> list[tuple[str, str]]:
    """Each with the name of its aclnn operator, which is the same unless a colon gives it."""
    return [(each.partition(":")[0], each.rpartition(":")[2]) for each in names.split()]


def _by(name: str, job: Job, *arguments: object) -> Sequence[Array]:
    return job.borrow(name, *arguments)


_ONE, _TWO = "Tensor x", "Tensor x1, Tensor x2"

for _inputs, _takes, _names in (
    (_ONE, _NUMBERS, "Abs Neg Relu Sign"),
    (_ONE, _TRUTHS, "LogicalNot"),
    (_ONE, SHORT_FLOATS, "Ceil Cos Erf Exp Floor IsFinite Mish Reciprocal Rsqrt Sigmoid Sin Sqrt Tanh"),
    (_TWO, _NUMBERS, "Add Sub Mul Maximum Minimum Equal:EqTensor NotEqual:NeTensor"),
    (_TWO, _NUMBERS, "Less:LtTensor LessEqual:LeTensor Greater:GtTensor GreaterEqual:GeTensor"),
    (_TWO, SHORT_FLOATS, "RealDiv:Div Pow:PowTensorTensor MishGrad:MishBackward"),
):
    for _name, _other in _paired(_names):
        single(f"{_name}({_inputs}, out Tensor y)", _takes)(partial(_by, _other))

single("ReluGrad(Tensor gradients, Tensor features, out Tensor y)")(
    lambda job, *x: job.borrow("ThresholdBackward", *x, 0)
)
single("Swish(Tensor x, out Tensor y, float scale = 1.0)")(partial(_by, "Swish"))
single("SwishGrad(Tensor grad, Tensor x, Tensor y, out Tensor grad_x)", scale=1.0)(
    lambda job, grad, x, y: job.borrow("SiluBackward", grad, x)
)
single("FastGelu(Tensor x, out Tensor y)")(lambda job, x: job.borrow("Swish", x, _FAST_GELU_SLOPE))
single("FastGeluGrad(Tensor dy, Tensor x, out Tensor z)")(
    lambda job, grad, x: job.borrow("SiluBackward", grad.to(DType.FLOAT), x.to(DType.FLOAT) * _FAST_GELU_SLOPE)
)
single("SoftmaxV2(Tensor x, out Tensor y, IntArray axes = [-1])")(lambda job, x, axes: job.borrow("Softmax", x, *axes))
single("LogSoftmaxV2(Tensor x, out Tensor y, IntArray axes = [-1])")(
    lambda job, x, axes: job.borrow("LogSoftmax", x, *axes)
)
single("Select(Tensor condition, Tensor x1, Tensor x2, out Tensor y)", _TRUTHS)(partial(_by, "SWhere"))
single("ClipByValueV2(Tensor x, Tensor clip_value_min, Tensor clip_value_max, out Tensor y)", _NUMBERS)(
    partial(_by, "ClampTensor")
)
single("SoftmaxCrossEntropyWithLogits(Tensor features, Tensor labels, out Tensor loss, out Tensor backprop)")(
    partial(_by, "SoftmaxCrossEntropyWithLogits")
)
single("ScaledMaskedSoftmax(Tensor x, Tensor mask, out Tensor y, float scale = 1.0, bool fixed_triu_mask = false)")(
    partial(_by, "ScaledMaskedSoftmax")
)
single("RotaryMul(Tensor x, Tensor r1, Tensor r2, out Tensor y)")(partial(_by, "RotaryPositionEmbedding"))


def _in_float(formula: Callable[..., Array], job: Job, *given: Array) -> Array:
    return formula(*(each.to(DType.FLOAT) if each.dtype.format else each for each in given))


for _name, _inputs, _takes, _formula in (
    ("AxpyV2", "x1 x2 alpha", _NUMBERS, lambda x, y, alpha: x + y * alpha),
    ("Addcmul", "input_data x1 x2 value", _NUMBERS, lambda x, y, z, value: x + y * z * value),
    ("Addcdiv", "input_data x1 x2 value", SHORT_FLOATS, lambda x, y, z, value: x + y / z * value),
    ("Lerp", "start end weight", SHORT_FLOATS, lambda x, y, weight: x + (y - x) * weight),
):
    single(f"{_name}({tensors(_inputs)}, out Tensor y)", _takes)(partial(_in_float, _formula))


def _reduce(name: str, job: Job, x: Array, axes: Shape) -> Sequence[Array]:
    own_dtype = [x.dtype] if name in ("ReduceSum", "Mean") else []
    return job.borrow(name, x, axes, True, *own_dtype) if axes else [x]


for _takes, _names in (_NUMBERS, "Sum:ReduceSum Max:Amax Min:Amin"), (SHORT_FLOATS, "Mean"), (_TRUTHS, "All Any"):
    for _name, _other in _paired(_names):
        single(f"Reduce{_name}(Tensor x, IntArray axes, out Tensor y)", _takes, keep_dims=None)(
            partial(_reduce, _other)
        )


def _extreme(name: str, job: Job, x: Array, axis: int) -> Sequence[Array]:
    return job.borrow(name, x, axis, True)[::-1]


for _name, _other in ("ArgMaxWithValue", "MaxDim"), ("ArgMinWithValue", "MinDim"):
    _signature = f"{_name}(Tensor x, out Tensor indice, out Tensor values, int64_t dimension)"
    single(_signature, _NUMBERS, keep_dims=None)(partial(_extreme, _other))


@single("ArgMaxGrad(Tensor var, Tensor indices, Tensor updates, out Tensor y, int64_t dimension)", _NUMBERS)
def put_along(job: Job, x: Array, places: Array, values: Array, axis: int) -> Array:
    shape = resized(x.shape, axis % x.rank, 1)
    return where(iota(x.shape, axis % x.rank).equals(places.to(DType.INT64).reshape(shape)), values.reshape(shape), x)


@single("Sort(Tensor x, out Tensor y1, out Tensor y2, int64_t axis = -1, bool descending = false)")
@single("SortV2(Tensor x, out Tensor y, int64_t axis = -1, bool descending = false)")
def sort(job: Job, x: Array, axis: int, is_descending: bool) -> Sequence[Array]:
    return job.borrow("Sort", x, True, axis, is_descending)[: len(job.outputs)]


@single("CdistGrad(Tensor grad, Tensor x1, Tensor x2, Tensor cdist, out Tensor y, float p = 2.0)")
def cdist_gradient(job: Job, grad: Array, x: Array, y: Array, distances: Array, p: float) -> Sequence[Array]:
    """Each tensor comes broadcast to the batch, the rows of `x1`, the rows of `x2` and the columns."""
    if x.size == 0:
        return [full(job.outputs[0].shape, 0, DType.FLOAT)]
    repeats = (grad, -1), (x, -2), (y, -3), (distances, -1)
    return job.borrow("CdistBackward", *(each.sliced(axis, 0, 1).squeezed(axis) for each, axis in repeats), p)


@single(
    """CTCLossV2(Tensor log_probs, Tensor targets, IntArray input_lengths, IntArray target_lengths,
    out Tensor neg_log_likelihood, out Tensor log_alpha, int64_t blank = 0, bool zero_infinity = false)"""
)
def ctc_loss(job: Job, x: Array, targets: Array, times: Shape, lengths: Shape, *options: int) -> Sequence[Array]:
    """torch_npu adds a multiple of the classes to `blank`, which tells a card the longest target."""
    loss, forward = job.borrow("CtcLoss", x, targets, times, lengths, options[0] % x.shape[-1], options[1])
    return loss, forward.sliced(-1, 0, job.outputs[1].shape[-1])
