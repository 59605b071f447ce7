"""Builds small, valid ONNX models, plain or with Q and DQ nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from qnnlint.model.dtypes import DTYPE_BITS, DTYPE_CODES, DTYPE_NAMES

MICROSOFT = "com.microsoft"
Shape = Sequence[int | str | None]


class InvalidModelError(Exception):
    """ONNX rejects what was asked for. A generator may raise it too, to be drawn again."""


class Value(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None


class Encoding(NamedTuple):
    """How one tensor is quantised: per tensor, per channel along `axis`, or in blocks along `axis`."""

    dtype: str = "uint8"
    scale: float = 0.02
    zero_point: int | None = 0  # None omits the operand, where the opset allows
    axis: int | None = None
    block_size: int = 0
    domain: str = ""  # becomes com.microsoft when the opset lacks the type


def numpy_type(dtype: str) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(DTYPE_CODES[dtype])


def middle(dtype: str) -> int:
    """The zero point of a symmetric encoding."""
    return 1 << (DTYPE_BITS[dtype] - 1) if dtype.startswith("u") else 0


def _type_of(value: Value) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(DTYPE_CODES[value.dtype], value.shape)


def _value_of(name: str, found: onnx.TypeProto | None) -> Value:
    if found is None or not found.tensor_type.elem_type:
        raise InvalidModelError(f"the type of {name} cannot be inferred")
    tensor = found.tensor_type
    dims = tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim)
    return Value(name, DTYPE_NAMES[tensor.elem_type], dims if tensor.HasField("shape") else None)


class Builder:
    def __init__(self, opset: int = 21, seed: int = 0) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.initializers: dict[str, onnx.TensorProto] = {}
        self._opsets = {"": opset}
        self._declared: list[Value] = []
        self._numbers = np.random.default_rng(seed)

    def import_opset(self, version: int) -> None:
        """Change the ai.onnx opset, before any node is added."""
        self.opset = self._opsets[""] = version

    def input(self, dtype: str, shape: Shape) -> Value:
        self.inputs.append(Value(f"x{len(self.inputs)}", dtype, tuple(shape)))
        return self.inputs[-1]

    def constant(self, values: ArrayLike, dtype: str = "int64") -> Value:
        array = np.asarray(values).astype(numpy_type(dtype))
        name = f"c{len(self.initializers)}"
        self.initializers[name] = numpy_helper.from_array(array, name)
        return Value(name, dtype, array.shape)

    def random(self, dtype: str, shape: Sequence[int]) -> NDArray[Any]:
        """Small values that fit the type. Numbers are never 0 or 1, which the runtime would optimise away."""
        if "float" in dtype:
            return self._numbers.uniform(0.1, 0.9, shape)
        return self._numbers.integers(*((0, 2) if dtype == "bool" or DTYPE_BITS[dtype] < 4 else (2, 7)), shape)

    def node(self, op_type: str, inputs: Sequence[Value | None], **options: Any) -> Value:
        """Add a node, as `multi_node` does, and return its first output."""
        return self.multi_node(op_type, inputs, **options)[0]

    def multi_node(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        *,
        outputs: int | Sequence[tuple[str, Shape | None]] = 1,
        domain: str = "",
        **attributes: Any,
    ) -> list[Value]:
        """Add a node. `outputs` is a count, or each (dtype, shape) for ops that ONNX cannot infer.

        Attributes that are None are left out.
        """
        name = f"{op_type}_{len(self.nodes)}"
        names = [f"{name}_{n}" for n in range(outputs if isinstance(outputs, int) else len(outputs))]
        operands = [value.name if value else "" for value in inputs]
        while operands and not operands[-1]:
            operands.pop()
        node = helper.make_node(op_type, operands, names, name, domain=domain or None, **attributes)
        self._opsets.setdefault(domain, 1)
        if isinstance(outputs, int):
            results = self._infer(node, [value for value in inputs if value])
        else:
            results = [
                Value(output, dtype, None if shape is None else tuple(shape))
                for output, (dtype, shape) in zip(names, outputs, strict=True)
            ]
            self._declared += results
        self.nodes.append(node)
        return results

    def _infer(self, node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
        try:
            schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
            found = onnx.shape_inference.infer_node_outputs(
                schema,
                node,
                {value.name: _type_of(value) for value in inputs},
                {value.name: self.initializers[value.name] for value in inputs if value.name in self.initializers},
                opset_imports=self._imports(),
            )
        except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise InvalidModelError(str(error)) from error
        return [_value_of(name, found.get(name)) for name in node.output]

    def quantise(self, value: Value, encoding: Encoding) -> Value:
        return self._convert("QuantizeLinear", value, encoding, encoding.dtype, value.dtype)

    def dequantise(self, value: Value, encoding: Encoding, dtype: str = "float32") -> Value:
        return self._convert("DequantizeLinear", value, encoding, dtype, dtype)

    def qdq(self, value: Value, encoding: Encoding) -> Value:
        """Q, then DQ."""
        return self.dequantise(self.quantise(value, encoding), encoding, value.dtype)

    def quantised_constant(self, shape: Sequence[int], encoding: Encoding, dtype: str = "float32") -> Value:
        """Random integers behind a DQ."""
        return self.dequantise(self.constant(self.random(encoding.dtype, shape), encoding.dtype), encoding, dtype)

    def _convert(self, op_type: str, value: Value, encoding: Encoding, result: str, real: str) -> Value:
        shape: list[Any] = []
        if encoding.axis is not None:
            if not value.shape or not isinstance(value.shape[encoding.axis], int):
                raise InvalidModelError("per-channel quantisation needs a static axis")
            shape = list(value.shape) if encoding.block_size else [value.shape[encoding.axis]]
        if encoding.block_size:
            shape[encoding.axis] = -(-shape[encoding.axis] // encoding.block_size)
        needs = max(
            21 if encoding.block_size or DTYPE_BITS[encoding.dtype] in (4, 16) else 10,
            19 if real != "float32" else 13 if shape else 10,
        )
        domain = MICROSOFT if self.opset < needs else encoding.domain
        if domain and encoding.block_size:
            raise InvalidModelError("blocked quantisation needs ai.onnx at opset 21")
        operands = [value, self.constant(np.full(shape, encoding.scale), real)]
        if encoding.zero_point is not None or result not in ("uint8", real):
            operands.append(self.constant(np.full(shape, encoding.zero_point or 0), encoding.dtype))
        attributes = {"axis": encoding.axis, "block_size": encoding.block_size or None}
        return self.node(op_type, operands, outputs=[(result, value.shape)], domain=domain, **attributes)

    def output(self, *values: Value) -> None:
        self.outputs += values

    def _imports(self) -> list[onnx.OperatorSetIdProto]:
        return [helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]

    def model(self) -> onnx.ModelProto:
        def described(values: list[Value]) -> list[onnx.ValueInfoProto]:
            return [helper.make_value_info(value.name, _type_of(value)) for value in values]

        read = {name for node in self.nodes for name in node.input} | {value.name for value in self.outputs}
        graph = helper.make_graph(
            self.nodes,
            "generated",
            described([value for value in self.inputs if value.name in read]),
            described(self.outputs),
            [tensor for name, tensor in self.initializers.items() if name in read],
            value_info=described([value for value in self._declared if value not in self.outputs]),
        )
        return helper.make_model(graph, opset_imports=self._imports(), ir_version=10 if self.opset < 23 else 12)
