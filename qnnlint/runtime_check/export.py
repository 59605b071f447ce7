"""Writes part of a graph back as a self-contained ONNX model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from qnnlint.errors import QnnlintError
from qnnlint.model.dtypes import DTYPE_CODES, FLOATS
from qnnlint.model.graph import Graph, Node, Tensor

_MOST_BYTES = 2_000_000_000  # protobuf's limit, with room for the nodes
_SHAPE_ELEMENTS = 64


def part_of(graph: Graph, chosen: Iterable[Node], outputs: Sequence[Tensor] = ()) -> Graph:
    """The chosen nodes, with their Q and DQ and what makes their constants.

    Whatever else they read becomes an input. The outputs are by default what the rest of the graph reads.
    """
    principals = set(chosen)
    if not outputs:
        results = [tensor for node in principals if not node.is_qdq for tensor in node.writes()]
        principals |= {q for tensor in results for q in graph.consumers(tensor) if q.op_type == "QuantizeLinear"}
    kept = set(principals)
    edge: dict[Tensor, None] = {}
    for node in reversed(graph.nodes):
        for tensor in reversed(node.reads()) if node in kept else ():
            producer = graph.producer(tensor)
            if producer is not None and _needs_producer(tensor, producer, node):
                kept.add(producer)
            edge[tensor] = None
    nodes = [node for node in graph.nodes if node in kept]
    free = [tensor for tensor in reversed(edge) if graph.producer(tensor) not in kept]
    if not outputs:
        written = [tensor for node in nodes if node in principals for tensor in node.writes()]
        outputs = [
            tensor
            for tensor in written
            if graph.is_output(tensor) or any(reader not in kept for reader in graph.consumers(tensor))
        ] or written[-1:]
    constants = [tensor for tensor in free if tensor.source is not None]
    return Graph(nodes, [tensor for tensor in free if tensor.source is None], outputs, constants, graph.info)


def ancestors(graph: Graph, tensors: Iterable[Tensor]) -> list[Node]:
    """The nodes that compute these tensors on each run, in the graph's order."""
    needed = set(tensors)
    found = []
    for node in reversed(graph.nodes):
        if any(tensor in needed and not tensor.constant for tensor in node.writes()):
            needed.update(node.reads())
            found.append(node)
    return found[::-1]


def leading_to(graph: Graph, outputs: Sequence[Tensor]) -> Graph:
    """The model from its own inputs as far as these tensors."""
    return part_of(graph, ancestors(graph, outputs), outputs)


def _needs_producer(tensor: Tensor, producer: Node, reader: Node) -> bool:
    """Shape arithmetic is replaced by its result. A weight keeps its DequantizeLinear, which the provider sees."""
    if not tensor.constant:
        in_group = producer.op_type == "DequantizeLinear" and not reader.is_qdq
        return in_group or not tensor.dtype  # an input must have a type
    is_shape = tensor.dtype not in FLOATS and (tensor.size or 0) <= _SHAPE_ELEMENTS and not producer.is_qdq
    from_constants = all(operand.constant for operand in producer.reads())
    return from_constants and not (is_shape and tensor.value() is not None)


def to_model(graph: Graph) -> onnx.ModelProto:
    """Raises `QnnlintError` when a weight cannot be read, or they are too many for one file."""
    if sum(tensor.nbytes or 0 for tensor in graph.initializers) > _MOST_BYTES:
        raise QnnlintError("the weights do not fit in one file")
    return model_around(graph_proto(graph), graph)


def model_around(proto: onnx.GraphProto, graph: Graph) -> onnx.ModelProto:
    """A model of `proto`, with the versions of the model that `graph` is from."""
    return helper.make_model(
        proto,
        ir_version=max(graph.info.ir_version, 4),  # before, every initializer had to be an input
        opset_imports=opset_imports(graph),
        producer_name="qnnlint",
    )


def opset_imports(graph: Graph) -> list[onnx.OperatorSetIdProto]:
    """The model's own, and those that only its local functions import."""
    versions = {**{node.domain: node.opset for node in graph.walk() if node.opset}, **graph.info.opsets}
    return [helper.make_opsetid(domain, version) for domain, version in versions.items()]


def graph_proto(graph: Graph) -> onnx.GraphProto:
    inputs = [*graph.inputs, *(tensor for tensor in graph.initializers if tensor.overridable)]
    return helper.make_graph(
        [node_proto(node) for node in graph.nodes],
        "graph",
        [_value_info(tensor) for tensor in inputs],
        [_value_info(tensor) for tensor in graph.outputs],
        [tensor_proto(tensor) for tensor in graph.initializers],
    )


def node_proto(node: Node) -> onnx.NodeProto:
    inputs, outputs = ([tensor.name if tensor else "" for tensor in side] for side in (node.inputs, node.outputs))
    proto = helper.make_node(node.op_type, inputs, outputs, node.name, domain=node.domain or None)
    kinds = {attribute.name: attribute.type for attribute in node.proto.attribute} if node.proto else {}
    for name, value in node.attributes.items():
        try:
            proto.attribute.append(helper.make_attribute(name, _attribute(value), attr_type=kinds.get(name) or None))
        except (TypeError, ValueError) as error:
            raise QnnlintError(f"cannot write the attribute '{name}' of the node '{node.name}'") from error
    return proto


def _attribute(value: Any) -> Any:
    if isinstance(value, Graph):
        return graph_proto(value)
    return tensor_proto(value) if isinstance(value, Tensor) else value


def tensor_proto(tensor: Tensor) -> onnx.TensorProto:
    value = tensor.source.load() if tensor.source is not None else None
    if value is None:
        raise QnnlintError(f"cannot read the constant '{tensor.name}'")
    return numpy_helper.from_array(value, tensor.name)


def _value_info(tensor: Tensor) -> onnx.ValueInfoProto:
    if not tensor.dtype or tensor.container not in ("tensor", "sequence"):
        return helper.make_empty_tensor_value_info(tensor.name)
    make = helper.make_tensor_value_info if tensor.container == "tensor" else helper.make_tensor_sequence_value_info
    return make(tensor.name, DTYPE_CODES[tensor.dtype], tensor.shape)
