"""Cuts a model that gives wrong numbers down to the few nodes that matter."""

from collections.abc import Callable
from typing import Any

import onnx

from tools.oracle import QDQ
from tools.sweep.simulator import Simulator

Feeds = dict[str, Any]


def _slice(model: onnx.ModelProto, start: int, output: str, values: Feeds) -> tuple[onnx.ModelProto, Feeds]:
    """The nodes from `start` on that lead to `output`. What earlier nodes computed from the inputs is fed instead.

    Every Q and DQ stays, so that a quantised op remains one.
    """
    varying = {value.name for value in model.graph.input}
    for node in model.graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)
    needed, nodes = {output}, []
    for index, node in reversed(list(enumerate(model.graph.node))):
        if needed.intersection(node.output) and (
            index >= start or node.op_type in QDQ or node.output[0] not in varying
        ):
            nodes.insert(0, node)
            needed.update(node.input)
    made = {name for node in nodes for name in node.output}
    feeds = {name: values[name] for name in sorted(needed & varying - made)}

    def described(name: str) -> onnx.ValueInfoProto:
        dtype = onnx.helper.np_dtype_to_tensor_dtype(values[name].dtype)
        return onnx.helper.make_tensor_value_info(name, dtype, values[name].shape)

    stored = [tensor for tensor in model.graph.initializer if tensor.name in needed and tensor.name not in feeds]
    graph = onnx.helper.make_graph(nodes, "part", list(map(described, feeds)), [described(output)], stored)
    return onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import), feeds


def all_values(simulator: Simulator, model: onnx.ModelProto, feeds: Feeds) -> Feeds:
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del opened.graph.output[:]
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return {**feeds, **dict(zip(names, simulator.cpu(opened, feeds).outputs or (), strict=False))}


def shrink(
    simulator: Simulator, model: onnx.ModelProto, feeds: Feeds, is_wrong: Callable[[onnx.ModelProto, Feeds], bool]
) -> tuple[onnx.ModelProto, Feeds]:
    """Find the first tensor that is wrong, then the shortest run of nodes before it that still makes it so."""
    nodes, values = model.graph.node, all_values(simulator, model, feeds)
    if any(value.name not in feeds for value in model.graph.input) or len(values) == len(feeds):
        return model, feeds
    unsealed = {node.input[0] for node in nodes if node.op_type == "QuantizeLinear"}  # a cut there would break a group
    converted = {node.output[0] for node in nodes if node.op_type == "QuantizeLinear" and node.input[0] not in feeds}
    for end, last in enumerate(nodes):
        output = last.output[0]
        if not output or output in unsealed or (last.op_type in QDQ and last.input[0] not in converted):
            continue
        if is_wrong(*_slice(model, 0, output, values)):
            parts = (
                _slice(model, start, output, values)
                for start in range(end, -1, -1)
                if not start or nodes[start].op_type not in QDQ
            )
            return next((part for part in parts if is_wrong(*part)), (model, feeds))
    return model, feeds
