"""Grid samplers, and borders that mirror or repeat the edge."""

import numpy as np
import torch
import torch.nn.functional as F
from oracle import A2, A910, A950, FP8
from tables import Case, Refused, T, accepted, refuses, table

from cases.creation import each_dtype
from cases.image import FROM_A2, image
from cases.pooling import ALL, FLOATS, gradient

VALUES = accepted("FLOAT FLOAT16 DOUBLE", "BF16")


def _sampled(x, grid, interpolation, padding, aligns_corners):
    return torch.grid_sampler(x, grid, interpolation, padding, aligns_corners)


def _sampled_gradients(grad, x, grid, *options):
    inputs = [each.requires_grad_() for each in (x, grid)]
    gradients = torch.autograd.grad(_sampled(*inputs, *options[:3]), inputs, grad)
    return tuple(each if wanted else None for each, wanted in zip(gradients, options[3], strict=True))


MODES = {2: [(0, 1, True), (0, 2, False), (1, 2, True), (2, 0, False), (2, 2, True)], 3: [(0, 2, True), (1, 0, False)]}
for _axes, _modes in MODES.items():
    _points = (2, 3, 5)[-_axes:]
    _inputs = image(2, 3, *(3, 4, 6)[-_axes:]), T(2, *_points, _axes, low=-1.3, high=1.3)
    _far = _inputs[0], T(2, *_points, _axes, low=-2.5, high=2.5)
    _grad, _chosen = image(2, 3, *_points), {"dtypes": "FLOAT", "chips": FROM_A2}
    table(
        f"GridSampler{_axes}D",
        _sampled,
        accepted("FLOAT FLOAT16 DOUBLE", "BF16", on_310b="BF16", on_910="BF16") if _axes == 2 else VALUES,
        [(*_inputs, 0, 0, False), *(Case(*(_far if mode[1] else _inputs), *mode, **_chosen) for mode in _modes)],
    )
    table(
        f"GridSampler{_axes}DBackward",
        _sampled_gradients,
        accepted("DOUBLE", ALL, on_910="FLOAT FLOAT16") if _axes == 2 else accepted(f"{ALL} DOUBLE"),
        [
            (_grad, *_inputs, 0, 0, False, [True, True]),
            *(Case(_grad, *(_far if mode[1] else _inputs), *mode, [True, True], **_chosen) for mode in _modes),
            Case(_grad, *_inputs, 0, 0, False, [True, False], **_chosen),
        ],
    )

IMAGE, GRID, SAMPLED = image(1, 1, 4, 4), T(1, 2, 2, 2), image(1, 1, 2, 2)
refuses(
    "GridSampler2D",
    [
        Refused(IMAGE, GRID, 3, 0, False, match="interpolationMode is 3"),
        Refused(IMAGE, GRID, 0, 3, False, match="paddingMode is 3"),
        Refused(IMAGE, GRID, 2, 0, False, chip=A910, match="does not have"),
        Refused(T(4, 4), GRID, 0, 0, False, match="input has shape"),
        Refused(IMAGE, T(2), 0, 0, False, match="grid has shape"),
        Refused(IMAGE, T(1, 2, 2, 3), 0, 0, False, match=r"must have shape \[1, 2, 2, 2\]"),
        Refused(IMAGE, GRID, 0, 0, False, out=[IMAGE], match="out has shape"),
        Refused(image(1, 1, 0, 4), GRID, 0, 0, False, match="must not be empty"),
    ],
)
refuses(
    "GridSampler3D",
    [
        Refused(T(1, 1, 2, 2, 2), T(1, 2, 2, 2, 3), 2, 0, False, match="interpolationMode is 2"),
        Refused(T(1, 1, 2, 2, 2, format="NCHW"), T(1, 2, 2, 2, 3), 0, 0, False, match="has format NCHW"),
        Refused(T(1, 1, 2, 2, 2), T(1, 2, 2, 2, 3), 0, 0, False, dtype="BF16", chip=A910, match="no kernel"),
    ],
)
refuses(
    "GridSampler2DBackward",
    [
        Refused(IMAGE, IMAGE, GRID, 0, 0, False, [True, True], match="gradOutput has shape"),
        Refused(SAMPLED, IMAGE, GRID, 0, 0, False, [True], match="outputMask has 1"),
        Refused(SAMPLED, IMAGE, GRID, 0, 0, False, [True, True], out=[GRID, GRID], match="inputGrad has shape"),
        Refused(SAMPLED, IMAGE, GRID, 0, 0, False, [True, True], out=[IMAGE, IMAGE], match="gridGrad has shape"),
    ],
)
table(
    "AffineGrid",
    torch.affine_grid_generator,
    FLOATS,
    [(T(2, 2, 3), [2, 1, 4, 5], False), Case(T(2, 3, 4), [2, 3, 2, 1, 5], True, dtypes="FLOAT")],
    [
        Refused(T(1, 2, 3), [1, 4, 4], False, match="size is"),
        Refused(T(1, 2, 3), [1, 1, 4, 4], False, out=[T(1)], match="out has shape"),
        Refused(T(1, 3, 4), [1, 1, 4, 4], False, match="theta has shape"),
        Refused(T(0, 2, 3), [0, 1, 4, 4], False, match="must not be empty"),
    ],
)


def _padded(mode):
    def reference(x, padding):
        places = torch.arange(x.numel(), dtype=torch.float64).reshape(x.shape)
        return x.flatten()[F.pad(places, padding, mode).long()]

    return reference


def _padded_gradient(mode):
    return lambda grad, x, padding: gradient(lambda x: _padded(mode)(x, padding), grad, x.shape)


def _wider(shape, padding):
    added = np.add(padding[::2], padding[1::2])[::-1]
    return *shape[: -len(added)], *map(int, shape[-len(added) :] + added)


WHOLE, COMPLEX = "INT8 UINT8 INT16 INT32 INT64", "COMPLEX64 COMPLEX128"
ON_950 = f"BOOL UINT16 UINT32 UINT64 {' '.join(FP8)} FLOAT8_E8M0"
REPEATED = accepted(f"FLOAT FLOAT16 BF16 DOUBLE {WHOLE} {COMPLEX}", "", ON_950)
MIRRORED = accepted(f"FLOAT FLOAT16 DOUBLE BOOL {WHOLE}", f"BF16 {COMPLEX}", ON_950)
for _axes in (1, 2, 3):
    _shape, _padding, _cropping = (
        (2, 2, *(3, 4, 5)[-_axes:]),
        [4, 1, 0, 2, 1, 1][: 2 * _axes],
        [-1, 2, 0, 0, 2, -1][: 2 * _axes],
    )
    for _name, _mode, _dtypes in (("Reflection", "reflect", MIRRORED), ("Replication", "replicate", REPEATED)):
        if _name == "Replication" or _axes == 3:
            _cases = [*each_dtype(_dtypes, T(*_shape), _padding), Case(T(*_shape[1:]), _cropping, dtypes="FLOAT")]
            table(f"{_name}Pad{_axes}d", _padded(_mode), _dtypes, _cases, exact=True)
        table(
            f"{_name}Pad{_axes}dBackward",
            _padded_gradient(_mode),
            accepted(f"FLOAT FLOAT16 BF16 DOUBLE {COMPLEX}"),
            [
                (T(*_wider(_shape, _padding)), T(*_shape), _padding),
                Case(T(*_wider(_shape[1:], _cropping)), T(*_shape[1:]), _cropping, dtypes="FLOAT", chips=[A950]),
            ],
        )

refuses(
    "ReplicationPad1d",
    [
        Refused(T(4), [1, 1], match="2 or 3 axes"),
        Refused(T(1, 4), [1], match="padding has 1 entries"),
        Refused(T(1, 4), [-3, -2], match="crops an axis"),
        Refused(T(1, 4), [1, 1], out=[T(1, 4)], match="out has shape"),
        Refused(T(1, 4), [1, 1], out=[T(1, 6, format="NCL")], match="out has format"),
        Refused(T(0, 4), [1, 1], match="only a batch"),
    ],
)
refuses(
    "ReflectionPad2dBackward",
    [
        Refused(T(1, 4, 8), T(1, 4, 4), [4, 0, 0, 0], match="less than the size"),
        Refused(T(1, 4, 4), T(1, 4, 4), [1, 0, 0, 0], match="gradOutput has shape"),
        Refused(T(1, 4, 5), T(1, 4, 4), [1, 0, 0, 0], out=[T(1)], match="gradInput has shape"),
        Refused(image(1, 4, 5), T(1, 4, 4), [1, 0, 0, 0], match="has format"),
        Refused(T(1, 17, 9), T(1, 9, 9), [0, 0, 8, 0], dtype="BF16", chip=A2, match="at most 7"),
        Refused(T(1, 0, 4, 5), T(1, 0, 4, 4), [1, 0, 0, 0], match="only a batch"),
    ],
)
