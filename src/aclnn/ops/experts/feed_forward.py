"""aclnnFFN in its versions: two products with an activation between them, for one expert or several."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.structure import integers
from aclnn.ops import (
    Composer,
    Operand,
    Results,
    checks,
    invalid,
    kernel_refused,
    operator,
    require_copyable,
    unsupported,
)
from aclnn.ops.experts.tiles import ENDS, SIZES, Groups
from aclnn.ops.failures import unchecked
from aclnn.ops.matmul.grouped_values import ACTIVATIONS, Factors, grouped_product, read_factor, read_weight
from aclnn.ops.matmul.layouts import is_blocked, plain_matrices, strips_shape
from aclnn.ops.quant.codes import quantised
from aclnn.ops.quant.scaling import PACKED
from aclnn.ops.rules import (
    kernel,
    require_absent,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import ByChip, DType, Family, Shape
from aclnn.ops.unary.gates import as_rows, halves

_ROWS = ByChip("FLOAT16 BF16 INT8")
_PLAIN: dict[str, Callable[[Array], Array]] = dict(
    zip(("relu", "gelu", "fastgelu", "silu"), ACTIVATIONS.values(), strict=True)
)
_GATED = {"reglu": "relu", "geglu": "gelu", "swiglu": "silu"}
_DEEPEST, _PRECISE, _FAST = 65535, 0, 1


class Layer(NamedTuple):
    weight: Operand
    bias: Operand | None
    scale: Operand | None  # of the sums
    weight_scale: Operand | None
    weight_offset: Operand | None

    def product(self, call: Composer, rows: Array, groups: Groups | None) -> Array:
        bias, scale, *restoring = (read_factor(call, [each]) for each in self[1:])
        weight = read_weight(call, [self.weight], rows.dtype, is_blocked(self.weight))
        return grouped_product(rows, weight, groups, Factors(bias, scale, None, *restoring), DType.FLOAT)


class Network(NamedTuple):
    x: Operand
    layers: tuple[Layer, Layer]
    front: Shape  # the axis for the experts
    scale: Operand | None
    offset: Operand | None
    activation: str
    precision: int

    @property
    def is_gated(self) -> bool:
        return self.activation in _GATED


def _check_shapes(call: Composer, net: Network, y: Operand) -> None:
    x, (first, second) = net.x, (each.weight for each in net.layers)
    if call.chip.family is not Family.ASCEND310P:
        checks.require_plain_format(x, first, second, y)
    rank = len(net.front) + 2
    require_ranks((y, x.rank), (x, *range(2, checks.MOST_AXES + 1)), (first, rank), (second, rank))
    inner = second.shape[-2]
    require_bounds(("the length of a row of x", x.shape[-1], 0, _DEEPEST), ("the inner width", inner, 0, _DEEPEST))
    require_shapes(
        (first, (*net.front, x.shape[-1], inner * (1 + net.is_gated))),
        (second, (*net.front, inner, second.shape[-1] if net.is_gated else x.shape[-1])),
        *((each.bias, (*net.front, each.weight.shape[-1])) for each in net.layers),
    )


def _check_dtypes(call: Composer, net: Network, y: Operand) -> None:
    x, weight, is_310p = net.x, net.layers[0].weight, call.chip.family is Family.ASCEND310P
    is_plain = is_310p or net.is_gated
    if is_plain and (net.front or net.precision != _FAST or (is_310p and (net.is_gated or x.rank > 2))):
        on_310p = ", a matrix for x, and no gate" * is_310p
        raise invalid(f"{'this chip' if is_310p else 'a gate'} needs innerPrecise 1 and no experts{on_310p}")
    weights = "FLOAT16" if is_plain else "INT8" if x.dtype is DType.INT8 else f"{x.dtype.name} INT8 INT4"
    biases = {DType.BF16: "FLOAT", DType.INT8: "INT32"}.get(x.dtype, "FLOAT16")
    require_dtypes(call, (x, "FLOAT16" if is_plain else _ROWS))
    require_dtypes(
        call,
        (weight, weights),
        (net.layers[1].weight, weight.dtype),
        *((each.bias, biases) for each in net.layers),
        (y, "FLOAT16 BF16" if x.dtype is DType.INT8 else x.dtype),
    )
    quantising = net.scale, net.offset, *(each.scale for each in net.layers)
    restoring = [tensor for each in net.layers for tensor in each[3:]]
    is_quantised, is_restored = x.dtype is DType.INT8, weight.dtype is not x.dtype
    if not net.is_gated:
        require_absent("with these dtypes", *quantising * (not is_quantised), *restoring * (not is_restored))
    needed = quantising if is_quantised else restoring if is_restored else ()
    require_given("with these dtypes", **{"a scale or an offset": all(needed)})
    if is_quantised:
        _check_quantised(call, net, y)
    elif is_restored:
        _check_restored(call, net)
    elif x.dtype is DType.BF16:
        require_bounds(("innerPrecise", net.precision, _PRECISE, _PRECISE))


def _check_quantised(call: Composer, net: Network, y: Operand) -> None:
    first, second = net.layers
    assert net.scale and first.scale
    count, inner = net.front or (1,), first.weight.shape[-1]
    scales = "BF16" if y.dtype is DType.BF16 else PACKED + " FLOAT" * (net.scale.shape == count)
    require_dtypes(
        call, (first.scale, scales), (second.scale, first.scale.dtype), (net.scale, "FLOAT"), (net.offset, "FLOAT")
    )
    require_shapes(
        *((each.scale, (*net.front, each.weight.shape[-1])) for each in net.layers),
        *((net.scale, count, (*net.front, inner)), (net.offset, count)),
    )


def _check_restored(call: Composer, net: Network) -> None:
    model = net.layers[0].weight_scale
    for weight, _, _, scale, offset in net.layers:
        assert scale and model
        (depth, columns), is_nibble = weight.shape[-2:], weight.dtype is DType.INT4
        runs = scale.shape[-2:-1] if is_nibble and model.rank == weight.rank else ()
        require_dtypes(call, (scale, net.x.dtype), (offset, net.x.dtype))
        require_shapes(*((each, (*net.front, *runs, columns)) for each in (scale, offset)))
        if is_nibble and (columns % 2 or any(not each or depth % each for each in runs)):
            raise invalid(f"{weight.name} needs an even number of columns, and the scales' runs must divide its rows")


def _between(call: Composer, net: Network, sums: Array, groups: Groups | None, dtype: DType) -> Array:
    """FLOAT16 kernels compute in that dtype, but for the plain one with innerPrecise 0."""
    is_precise = net.layers[0].weight.dtype is DType.FLOAT16 and net.precision == _PRECISE
    inner = DType.FLOAT16 if dtype is DType.FLOAT16 and not is_precise else DType.FLOAT
    sums = sums.rounded(inner)
    if net.is_gated:
        other, gate = halves(sums, 1)
        return (_PLAIN[_GATED[net.activation]](gate) * other).to(dtype)
    values = _PLAIN[net.activation](sums)
    if net.x.dtype is not DType.INT8:
        return values.to(dtype)
    scale, offset = (
        (groups.by_row(as_rows(call.read(x), 1)) if groups else call.read(x)).rounded(inner)
        for x in filter(None, (net.scale, net.offset))
    )
    return quantised(((values.rounded(inner) * scale).rounded(inner) + offset).rounded(inner), DType.INT8)


def _listed_on_host(x: Operand, listed: Shape, has_ends: bool) -> Array:
    sizes, rows = [b - a for a, b in pairwise((0, *listed))] if has_ends else listed, math.prod(x.shape[:-1])
    if min(sizes) < 0 or sum(sizes) != rows:
        raise invalid(f"expertTokens is {list(listed)}, but must divide the {rows} rows of x")
    return integers(listed)


def _feed_forward(call: Composer, x: Operand, first: Operand, second: Operand, tokens: Any, *rest: Any) -> None:
    (bias1, bias2, scale, offset, *factors), (name, precision, has_ends, y) = rest[:10], rest[10:]
    if name.lower() not in (*_PLAIN, *_GATED):
        raise invalid(f"activation is {name!r}, but must be one of {[*_PLAIN, *_GATED]}")
    is_tensor = isinstance(tokens, Operand)
    count = (*tokens.shape, 0)[0] if is_tensor else len(tokens or ())
    listed = _listed_on_host(x, tokens, has_ends) if count and not is_tensor else None
    layers = Layer(first, bias1, *factors[::2]), Layer(second, bias2, *factors[1::2])
    net = Network(x, layers, (count,) if count else (), scale, offset, name.lower(), precision)
    _check_shapes(call, net, y)
    _check_dtypes(call, net, y)
    if x.is_empty:
        return
    is_310p = call.chip.family is Family.ASCEND310P
    if call.chip.is_950 or (call.chip.is_before_a2 and not is_310p):
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator")
    if precision not in (_PRECISE, _FAST) or (count and is_tensor and tokens.dtype is not DType.INT64):
        raise kernel_refused("the kernel needs an innerPrecise of 0 or 1, and expertTokensOptional as DT_INT64")
    if is_blocked(y):
        raise unsupported("a y in FRACTAL_NZ")
    if count and is_tensor:
        with unchecked():
            require_shapes((tokens, (count,)))
        listed = call.read(tokens)
    if net.is_gated:
        net = net._replace(layers=(Layer(first, bias1, None, None, None), Layer(second, bias2, None, None, None)))
    for each in (x, first, second, bias1, bias2) if is_310p else ():
        if each and each.rank == 2 and not is_blocked(each):
            call.record_move("TransData", call.view(each), strips_shape(each.shape, each.dtype))
    rows = as_rows(plain_matrices(call, x))
    groups = None if listed is None else Groups.of(listed, ENDS if has_ends else SIZES, rows.shape[0])
    hidden = _between(call, net, net.layers[0].product(call, rows, groups), groups, y.dtype).stored()
    values = net.layers[1].product(call, hidden, groups)
    values = (groups.masked(values) if groups else values).to(y.dtype).reshape((*x.shape[:-1], second.shape[-1]))
    require_copyable(values, y)
    call.write(y, values)


def _results(x: Operand, first: Operand, second: Operand, *rest: Any) -> Results:
    by_scale = DType.BF16 if rest[5] and rest[5].dtype is DType.BF16 else DType.FLOAT16
    return [(by_scale if x.dtype is DType.INT8 else x.dtype, (*x.shape[:-1], second.shape[-1]))]


def _declare(version: str, doc: str) -> None:
    def compose(call: Composer, *arguments: Any) -> None:
        if not version and call.chip.family is Family.ASCEND310P:
            raise invalid(f"{call.chip.name} takes only the later versions of this operator")
        _feed_forward(call, *arguments[:-1], *[False] * (not version), arguments[-1])

    names = (
        "bias1 bias2 scale offset deqScale1 deqScale2 antiquantScale1 antiquantScale2 antiquantOffset1 antiquantOffset2"
    )
    kind, marked = ("Tensor", "Optional") if version == "V3" else ("IntArray", "")
    signature = f"""FFN{version}(Tensor x, Tensor weight1, Tensor weight2, {kind}? expertTokens{marked},
    {"".join(f"Tensor? {name}{marked}, " for name in names.split())} char* activation, int64_t innerPrecise = 0,
    {"bool tokensIndexFlag = false," * bool(version)} out const Tensor y)"""
    source = f"transformer/ffn{version and '_'}{version.lower()}"
    operator(signature, source, {"x": _ROWS}, results=_results, step=kernel("FFN"), doc=doc)(compose)


_declare(
    "",
    """`activation(x @ weight1 + bias1) @ weight2 + bias2`, where `expertTokens` gives each expert so many rows.

    The activations are "relu", "gelu" (by tanh), "fastgelu" and "silu"; and for FLOAT16 with `innerPrecise` 1 and no
    experts, "reglu", "geglu" and "swiglu", which activate the second half. For an INT8 `x`, each product has a
    `deqScale`, and the activation is quantised as `values * scale + offset`. Narrower weights for a 16-bit `x` stand
    for `(weight + antiquantOffset) * antiquantScale`. The 950 lacks it. Not implemented: the 310P's result in
    FRACTAL_NZ.""",
)
_declare("V2", "`aclnnFFN`, where `tokensIndexFlag` lists the experts' ends. The 310P has it for one FLOAT16 expert.")
_declare("V3", "`aclnnFFNV2`, with the experts' rows listed in a tensor.")
