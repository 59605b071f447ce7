"""Builds a small model node by node, and computes each node as it goes so that quantisation can be calibrated."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from qnnlint.model.dtypes import DTYPE_CODES

Ints = tuple[int, ...]
Range = tuple[float, float]
_FOUR_BITS = {"int4": (-8, 7), "uint4": (0, 15)}


class Value(NamedTuple):
    """A tensor of the model, and what the CPU computes for it."""

    name: str
    data: Any


def encoding(dtype: str, low: Any, high: Any, *, symmetric: bool = False) -> tuple[Any, Any]:
    """The scale and zero point that a min-max quantiser gives a range."""
    least, most = _limits(dtype)
    low, high = np.minimum(low, 0.0), np.maximum(high, 0.0)
    if symmetric:
        middle = (least + most + 1) // 2
        scale = np.maximum(-low, high) / (most - middle)
        return np.where(scale > 0, scale, 1).astype(np.float32), typed(np.full_like(scale, middle, np.int64), dtype)
    scale = np.where(high > low, (high - low) / (most - least), 1)
    return scale.astype(np.float32), typed(np.round(least - low / scale), dtype)


def typed(values: Any, dtype: str) -> Any:
    """Whole numbers, saturated to an integer type."""
    clipped = np.clip(np.asarray(values, np.float64), *_limits(dtype)).astype(np.int64)
    return np.asarray(clipped).astype(helper.tensor_dtype_to_np_dtype(DTYPE_CODES[dtype]))


def _limits(dtype: str) -> tuple[int, int]:
    return _FOUR_BITS.get(dtype) or (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


class Builder:
    """`form` is the type of the activations: float32, float16, or an integer type for a QDQ model."""

    def __init__(self, form: str = "float32", opset: int = 21) -> None:
        self.form, self.opset = form, opset
        self.quantised = "int" in form
        self.float = np.float16 if form == "float16" else np.float32
        self.feeds: dict[str, Any] = {}
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._stored: dict[str, Any] = {}
        self._outputs: list[Value] = []
        self._scales: dict[str, Any] = {}

    def normal(self, *shape: int) -> Any:
        return self._random.standard_normal(shape).astype(np.float16).astype(self.float)

    def feed(self, data: Any) -> Value:
        """A model input as it is, with no Q after it."""
        value = Value(f"x{len(self.feeds)}", np.asarray(data))
        self.feeds[value.name] = value.data
        return value

    def input(self, *shape: int) -> Value:
        return self.q(self.feed(self.normal(*shape)))

    def constant(self, data: Any) -> Value:
        """An initializer. Python's floats take the model's float type."""
        array = np.asarray(data)
        value = Value(f"c{len(self._stored)}", array.astype(self.float) if array.dtype == np.float64 else array)
        self._stored[value.name] = value.data
        return value

    def op(self, op_type: str, *operands: Any, **attributes: Any) -> Value:
        """One bare node. An operand that is no `Value` becomes an initializer, and None is left out."""
        values = [each if each is None or isinstance(each, Value) else self.constant(each) for each in operands]
        node = self._node(op_type, [each.name if each else "" for each in values], attributes)
        return self._compute([node], [each for each in values if each])[0]

    def dynamic_q(self, value: Value) -> list[Value]:
        """The codes, scale and zero point of a DynamicQuantizeLinear."""
        node = self._node("DynamicQuantizeLinear", [value.name], {})
        node.output.extend([f"{node.name}_scale", f"{node.name}_zero"])
        return self._compute([node], [value])

    def layer(self, op_type: str, *operands: Any, **attributes: Any) -> Value:
        """A node as a quantiser leaves it: its float constants and its result have the model's form."""
        is_float = [not isinstance(each, Value) and np.asarray(each).dtype.kind == "f" for each in operands]
        values = [self.weight(each, self.form) if yes else each for each, yes in zip(operands, is_float, strict=True)]
        return self.q(self.op(op_type, *values, **attributes))

    def q(self, value: Value, within: Range | None = None, dtype: str = "", *, symmetric: bool = False) -> Value:
        """A Q and a DQ over the range of the value, or over `within`. In a float model, nothing."""
        dtype = dtype or self.form
        if "int" not in dtype or value.data.dtype.kind != "f":
            return value
        low, high = within or (float(value.data.min()), float(value.data.max()))
        return self.pair(value, *encoding(dtype, low, high, symmetric=symmetric))

    def pair(self, value: Value, scale: Any, zero_point: Any, **attributes: Any) -> Value:
        parameters = self.constant(np.asarray(scale, self.float)), self.constant(zero_point)
        names = [each.name for each in parameters]
        q = self._node("QuantizeLinear", [value.name, *names], attributes)
        [result] = self._compute(
            [q, self._node("DequantizeLinear", [q.name, *names], attributes)], [value, *parameters]
        )
        self._scales[result.name] = scale
        return result

    def weight(self, data: Any, dtype: str = "", axis: int | None = None, *, symmetric: bool | None = None) -> Value:
        """A constant behind a DQ, with a scale for each index of `axis`. Signed types are symmetric by default."""
        dtype, data = dtype or ("int8" if self.quantised else self.form), np.asarray(data, np.float64)
        if "int" not in dtype:
            return self.constant(data)
        others = tuple(each for each in range(data.ndim) if axis is None or each != axis % data.ndim)
        low, high = data.min(others, keepdims=True), data.max(others, keepdims=True)
        scale, zero = encoding(dtype, low, high, symmetric=dtype[0] == "i" if symmetric is None else symmetric)
        codes, flat = typed(np.round(data / scale) + zero.astype(np.int64), dtype), () if axis is None else (-1,)
        return self.dequantised(codes, scale.reshape(flat), zero.reshape(flat), axis=axis)

    def dequantised(self, codes: Any, scale: Any, zero_point: Any, **attributes: Any) -> Value:
        result = self.op("DequantizeLinear", codes, np.asarray(scale, self.float), zero_point, **attributes)
        self._scales[result.name] = scale
        return result

    def scale_of(self, value: Value) -> Any:
        return self._scales[value.name]

    def bias(self, data: Any, source: Value, weight: Value) -> Value:
        """A bias in int32 at the product of the two scales, or in float if either has none."""
        if source.name not in self._scales or weight.name not in self._scales:
            return self.constant(np.asarray(data, np.float64))
        scale = np.asarray(self._scales[source.name] * self._scales[weight.name], np.float32)
        codes = typed(np.round(np.asarray(data, np.float64) / scale), "int32")
        return self.dequantised(codes, scale, np.zeros(scale.shape, np.int32), axis=0)

    def conv(self, source: Value, channels: int = 0, kernel: int = 1, **attributes: Any) -> Value:
        """A bare Conv with a bias, which keeps the size of its values."""
        depth = source.data.shape[1] // attributes.get("group", 1)
        taps = (kernel,) * (source.data.ndim - 2)
        data = self.normal(channels or source.data.shape[1], depth, *taps)
        weight = self.weight(data / np.sqrt(data[0].size))
        bias = self.bias(self.normal(len(data)) / 4, source, weight)
        return self.op("Conv", source, weight, bias, pads=[kernel // 2] * 2 * len(taps), **attributes)

    def output(self, value: Value) -> None:
        if all(value.name != each.name for each in self._outputs):
            self._outputs.append(value)

    def model(self) -> onnx.ModelProto:
        inputs = [Value(*item) for item in self.feeds.items()]
        model = self._wrap(self._nodes, inputs, [_declared(value) for value in self._outputs])
        model.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in self._stored.items())
        return model

    def _wrap(self, nodes: Sequence[Any], inputs: Sequence[Value], outputs: Sequence[Any]) -> onnx.ModelProto:
        graph = helper.make_graph(nodes, "case", [_declared(value) for value in inputs], outputs)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _node(self, op_type: str, inputs: Sequence[str], attributes: dict[str, Any]) -> onnx.NodeProto:
        name = f"{op_type}{len(self._nodes)}"
        node = helper.make_node(op_type, inputs, [name], name, **attributes)
        if op_type in ("QuantizeLinear", "DequantizeLinear") and self.opset < 21:  # which has no 16-bit types
            node.domain = "com.microsoft"
        self._nodes.append(node)
        return node

    def _compute(self, nodes: Sequence[onnx.NodeProto], operands: Sequence[Value]) -> list[Value]:
        """The outputs of the last of the nodes."""
        node = nodes[-1]
        model = self._wrap(nodes, [], [helper.make_empty_tensor_value_info(name) for name in node.output])
        distinct = {value.name: value.data for value in operands}
        model.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in distinct.items())
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return list(map(Value, node.output, ort.InferenceSession(model.SerializeToString(), options).run(None, {})))


def _declared(value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        value.name, helper.np_dtype_to_tensor_dtype(value.data.dtype), value.data.shape
    )
