"""Inputs for a model, and how far HTP's result is from the reference."""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

_STEPS_OF_NOISE = 2.5


def random_feeds(model: onnx.ModelProto, bounds: tuple[float, float] | None = None) -> dict[str, Any]:
    """Unit-sized inputs, or even draws within `bounds`. Floats are exact in fp16, so that rounding makes no ties."""
    random, feeds = np.random.default_rng(0), {}
    stored = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        if dtype.kind == "f":
            drawn = np.asarray(random.uniform(*bounds, shape) if bounds else random.standard_normal(shape), np.float16)
        elif bounds and dtype.kind != "b":
            drawn = np.ceil(random.uniform(*bounds, shape))
        else:
            narrow = (
                dtype.itemsize <= 2 and dtype.kind in "iu"
            )  # quantised data or pixels, where wider ones are indices
            drawn = random.integers(0, 100 * 256 ** (dtype.itemsize - 1) if narrow else 2, shape)
        if value.name not in stored:
            feeds[value.name] = np.asarray(drawn).astype(dtype)
    return feeds


def relative_error(reference: Any, actual: Any, noise: float = 0.0) -> float:
    """The L2 norm of the difference over that of the reference, with differences up to `noise` forgiven."""
    reference, actual = np.asarray(reference, np.float64), np.asarray(actual, np.float64)
    if reference.shape != actual.shape or not (np.isfinite(reference).all() and np.isfinite(actual).all()):
        return float("inf")
    difference = np.maximum(abs(reference - actual) - noise, 0.0)
    return float(np.linalg.norm(difference) / max(np.linalg.norm(reference), 10 * noise, 1e-30))


def rounding_noise(model: onnx.ModelProto, output: str) -> float:
    """What an output may be off by through rounding alone: a few steps if it is quantised."""
    node = next((node for node in model.graph.node if output in node.output), None)
    if node is not None and node.op_type == "QuantizeLinear":
        return _STEPS_OF_NOISE
    if node is not None and node.op_type == "DequantizeLinear":
        scales = (tensor for tensor in model.graph.initializer if tensor.name == node.input[1])
        return (
            max((_STEPS_OF_NOISE * float(numpy_helper.to_array(scale).max()) for scale in scales), default=0.0) + 2e-3
        )
    return 2e-3


def without_quantisation(model: onnx.ModelProto) -> onnx.ModelProto:
    """The float model behind a QDQ one: each Q, and each DQ that follows one, becomes an Identity."""
    plain = onnx.ModelProto()
    plain.CopyFrom(model)
    del plain.graph.value_info[:]
    quantised = {node.output[0] for node in plain.graph.node if node.op_type == "QuantizeLinear"}
    for node in plain.graph.node:
        if node.op_type == "QuantizeLinear" or (node.op_type == "DequantizeLinear" and node.input[0] in quantised):
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output, node.name))
    return plain
