"""A case as an ONNX graph, run by ONNX Runtime on bound buffers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto, NodeProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from benchmarks.cases import SLICES, Array, Case, is_4_bit, packed, raw


def ways(case: Case, threads: int) -> list[Callable[[], Any]]:
    """Empty where ONNX lacks the dtype or the runtime lacks the kernel."""
    if any(array.dtype.name in ("hifloat8", "float4_e1m2") for array in (case.first, case.expected)):
        return []
    inputs = dict(zip(("x", "y"), case.inputs, strict=False))
    nodes, constants = _graph(case)
    graph = helper.make_graph(
        nodes,
        case.operator,
        [helper.make_tensor_value_info(name, _type(array), array.shape) for name, array in inputs.items()],
        [helper.make_tensor_value_info("out", _type(case.expected), None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    # INT4 came with opset 21, and FP4 with 23.
    opset = 23 if any(array.dtype.name.startswith("float4") for array in (case.first, case.expected)) else 21
    model = helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", opset)])
    if not (session := _session(model, threads)):
        return []

    binding = session.io_binding()
    buffers = {name: packed(array) if is_4_bit(array) else array for name, array in inputs.items()}
    for name, array in inputs.items():
        binding.bind_input(name, "cpu", 0, _type(array), array.shape, buffers[name].ctypes.data)
    result: Any = binding
    if case.out is not None:
        result = raw(case.out)[: case.expected.nbytes // (1 + is_4_bit(case.out))]
        binding.bind_output("out", "cpu", 0, _type(case.out), case.expected.shape, result.ctypes.data)

    def run(_keep_alive: object = buffers) -> Any:
        if case.out is None:
            binding.bind_output("out", "cpu")  # otherwise it would write into the last result
        session.run_with_iobinding(binding)
        return result

    return [run]


def single(
    kind: str, attributes: dict[str, Any], arrays: Sequence[Array], results: int, threads: int
) -> list[Callable[[], Any]]:
    """One node on these inputs, and then on those under `constants` in the attributes."""
    inputs = {f"x{number}": array for number, array in enumerate(arrays)}
    constants = [numpy_helper.from_array(x, f"c{n}") for n, x in enumerate(attributes.get("constants", ()))]
    outputs = [f"y{number}" for number in range(results)]
    plain = {name: value for name, value in attributes.items() if name != "constants"}
    graph = helper.make_graph(
        [helper.make_node(kind, [*inputs, *(each.name for each in constants)], outputs, **plain)],
        kind,
        [helper.make_tensor_value_info(name, _type(array), array.shape) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        constants,
    )
    session = _session(helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 23)]), threads)
    return [partial(session.run, outputs, inputs)] if session else []


def _session(model: ModelProto, threads: int) -> onnxruntime.InferenceSession | None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except (errors.NotImplemented, errors.InvalidGraph):
        return None


def _type(array: Array) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def _node(kind: str, inputs: str, output: str = "out", **attributes: Any) -> NodeProto:
    return helper.make_node(kind, inputs.split(), [output], **attributes)


def _graph(case: Case) -> tuple[list[NodeProto], dict[str, Any]]:
    """The nodes from inputs `x` and `y` to `out`, and the constants that they name."""
    to = _type(case.expected)
    match case.operator:
        case "cast" if case.layout == "dense":
            return [_node("Cast", "x", to=to)], {}
        case "cast" if case.layout == "transposed":
            return [_node("Transpose", "x", "view"), _node("Cast", "view", to=to)], {}
        case "cast":
            part = SLICES[case.layout]
            nodes = [_node("Slice", "x start stop axis step", "view"), _node("Cast", "view", to=to)]
            return nodes, {"start": [part.start], "stop": [part.stop], "axis": [1], "step": [part.step]}
        case "embedding":
            return [_node("Gather", "x y")], {}
        case "masked_select" if case.first.ndim == 1:
            return [_node("Compress", "x y")], {}
        case "masked_select":
            return [_node("Compress", "x y", "rows", axis=1), _node("Reshape", "rows flat")], {"flat": [-1]}
        case "one_hot":
            constants = {"classes": case.expected.shape[case.axis], "values": np.array([0, 1], case.expected.dtype)}
            return [_node("OneHot", "x classes values", axis=case.axis)], constants
    if case.axis is None:
        return [_node("ReduceProd", "x", keepdims=0)], {}
    return [_node("ReduceProd", "x axes", keepdims=0)], {"axes": [case.axis]}
