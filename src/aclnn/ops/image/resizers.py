"""The family of the Upsample operators: each has rules for its checks, a route on a card, and a method."""

from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.status import undefined
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import iota
from aclnn.ir.structure import take
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import kernel_refused
from aclnn.ops.declaration import Results, operator
from aclnn.ops.image import resizing
from aclnn.ops.image.resizing import Method, Stretch
from aclnn.ops.image.spatial import Layout, layout_of
from aclnn.ops.image.taps import resampled, spread
from aclnn.ops.image.trails import Trail


class Resizing(NamedTuple):
    """A call. In a backward one, `x` is the gradient of the resized tensor."""

    call: Composer
    x: Operand
    out: Operand
    size: Shape
    input_size: Shape | None  # of a backward call
    aligns_corners: bool
    scales: tuple[float, ...]  # one for each axis
    values: ByChip

    @property
    def chip(self) -> Chip:
        return self.call.chip

    @property
    def layout(self) -> Layout:
        return layout_of(self.x, len(self.scales))

    def before(self, layout: Layout | None = None) -> Shape:
        """The shape of the tensor that is resized."""
        return _before(self.x, self.input_size, layout or self.layout)

    @property
    def after(self) -> Shape:
        return self.layout.resized(self.before(), self.size[: len(self.scales)])

    @property
    def result(self) -> Shape:
        return self.after if self.input_size is None else self.before()

    @property
    def axes(self) -> list[Stretch]:
        return self.stretches(self.layout.sizes(self.before()), self.size)

    def stretches(self, old: Shape, new: Shape, *, all_or_none: bool = False) -> list[Stretch]:
        """With `all_or_none`, the scales count only if each is positive."""
        heeded = not all_or_none or all(scale > 0 for scale in self.scales)
        return [
            Stretch(before, after, scale if heeded else 0.0, self.aligns_corners)
            for before, after, scale in zip(old, new, self.scales, strict=False)
        ]

    @property
    def keeps_shape(self) -> bool:
        return self.x.shape == self.result


Rule = Callable[[Resizing], None]
Route = Callable[[Resizing], Trail | None]
"""It gives None where nothing is written."""

_SUMMARIES: dict[Method, str] = {
    resizing.nearest: "place `i` takes place `floor(i / scale)`",
    resizing.nearest_exact: "place `i` takes place `floor((i + 0.5) / scale)`",
    resizing.linear: "each element lies on the line between its two neighbours along each axis",
    resizing.bicubic: "each element lies on a cubic through its four neighbours along each axis",
    resizing.smoothed_linear: "linear, with a kernel that widens as an axis shrinks, against aliasing",
    resizing.smoothed_cubic: "cubic, with a kernel that widens as an axis shrinks, against aliasing",
}
_SCALES = "A positive scale stands in for the new size over the old one."
_NO_SCALES = "The scale is the new size over the old one."


def _before(x: Operand, input_size: Shape | None, layout: Layout) -> Shape:
    if input_size is None:
        return x.shape
    if layout.axes == 3 and layout.has_channels_last:  # it is given with the channels first all the same
        return (input_size[0], *input_size[2:], input_size[1])
    return input_size


def skips_empty(resize: Resizing) -> None:
    """With an empty tensor, nothing is checked."""


def needs_out(resize: Resizing) -> None:
    """An empty output does not end the call."""


def resizer(signature: str, source: str, method: Method, values: ByChip, route: Route, *rules: Rule) -> None:
    """The signature has a tensor, `outputSize`, `inputSize` if it is a backward one, perhaps `alignCorners`, the scales
    if any, and the output. A rule may rely on those before it.
    """
    name = signature.partition("(")[0]
    axes, is_backward = int(name[name.index("d") - 1]), "inputSize" in signature
    has_corners, has_scales = "alignCorners" in signature, "scale" in signature

    def results(x: Operand, size: Shape | None, *rest: Any) -> Results:
        layout = layout_of(x, axes)
        shape = _before(x, rest[0], layout) if is_backward else layout.resized(x.shape, (size or ())[:axes])
        return [(x.dtype, shape if min(shape) >= 0 else x.shape)]

    def compose(call: Composer, x: Operand, size: Shape | None, *rest: Any) -> None:
        *options, out = rest[is_backward:]
        if skips_empty in rules and (x.is_empty or out.is_empty):
            return
        scales, input_size = tuple(options[has_corners:]) or (0.0,) * axes, rest[0] if is_backward else None
        resize = Resizing(call, x, out, size or (), input_size, has_corners and options[0], scales, values)
        for rule in rules:
            rule(resize)
        if x.is_empty or (out.is_empty and needs_out not in rules):
            return
        if not (trail := route(resize)):
            return
        _require_meaning(resize, trail.require_copyable(out))
        if method is resizing.nearest and not (has_scales or is_backward):
            trail.write(out, _repeated(resize, trail.operand))
        else:
            trail.write(out, _resampled(resize, method, trail))

    forward = name.removesuffix("V2").removesuffix("Backward").removesuffix("Grad")
    summary = f"The gradient of {forward}." if is_backward else f"Resizes {axes}-D data: {_SUMMARIES[method]}."
    notes = [_SCALES if has_scales else _NO_SCALES] + [rule.__doc__ for rule in rules if rule.__doc__]
    doc = f"{summary}\n\n{' '.join(notes)}"
    operator(signature, f"cv/upsample_{source}", values, results=results, step=None, doc=doc)(compose)


def _require_meaning(resize: Resizing, trail: Trail) -> None:
    """The 950's kernels compare the shapes that the host code has not."""
    x, out, layout = resize.x, resize.out, resize.layout
    result = layout.resized(x.shape, layout.sizes(resize.result))
    given = x.shape if resize.input_size is None else layout.resized(x.shape, resize.size)
    for each, shape in ((x, given), (out, result)):
        if each.shape != shape and not (each is out and set(out.shape + shape) == {1}):
            fault = f"{each.name} has shape {list(each.shape)}, where the other arguments call for {list(shape)}"
            raise kernel_refused(fault) if resize.chip.is_950 and trail.is_tiled else undefined(fault)


def _resampled(resize: Resizing, method: Method, trail: Trail) -> Array:
    layout, is_backward = resize.layout, resize.input_size is not None
    taps = [method(axis, computed_in(trail.operand.dtype)) for axis in resize.axes]
    only_moves = all(each is None or (each.weights is None and not is_backward) for each in taps)
    image = layout.channels_first(trail.operand if only_moves else trail.numbers)
    return layout.restored(
        spread(image, taps, layout.sizes(resize.before())) if is_backward else resampled(image, taps)
    )


def _repeated(resize: Resizing, x: Array) -> Array:
    """The width first, so that the height then copies whole rows. An axis that is repeated evenly becomes two."""
    for axis, (old, new, *_) in reversed(list(enumerate(resize.axes, 1 if resize.layout.has_channels_last else 2))):
        if new % old == 0:
            x = x.unsqueezed(axis + 1).broadcast_to((*x.shape[: axis + 1], new // old, *x.shape[axis + 1 :]))
        else:
            scale = full((), old, DType.FLOAT) / new
            x = take(x, axis, (iota((new,), 0).to(DType.FLOAT) * scale).to(DType.INT64).stored())
    return x
