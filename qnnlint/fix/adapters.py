"""Joins edits that meet at a tensor that HTP cannot hold, and moves a model's interface off such tensors.

Each edit converts such a tensor on its way in and converts back on its way out. Those conversions are its adapters.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from qnnlint.fix.names import Names
from qnnlint.model.dtypes import DTYPE_CODES
from qnnlint.model.graph import Tensor

ADAPTER = "qnnlint.adapter"


def ir_type(dtype: str) -> ir.DataType:
    return ir.DataType(DTYPE_CODES[dtype])


def _convert(names: Names, source: ir.Value, dtype: ir.DataType, shape: ir.Shape) -> list[ir.Node]:
    """The Reshape and Cast, as far as needed, that give a value another form."""
    nodes: list[ir.Node] = []

    def add(op_type: str, extra: list[ir.Value], attributes: dict[str, int], new_type: ir.DataType | None) -> None:
        stem = f"{source.name}/{op_type}"
        assert new_type is not None
        output = ir.Value(name=names.value(f"{stem}_output"), type=ir.TensorType(new_type), shape=shape.copy())
        operand = nodes[-1].outputs[0] if nodes else source
        nodes.append(ir.node(op_type, [operand, *extra], attributes, outputs=[output], name=names.node(stem)))
        nodes[-1].meta[ADAPTER] = True

    if source.shape != shape:
        add("Reshape", [names.initializer(f"{source.name}/shape", np.array(shape.numpy(), np.int64))], {}, source.dtype)
    if source.dtype != dtype:
        add("Cast", [], {"to": int(dtype)}, dtype)
    return nodes


def narrow_interface(graph: ir.Graph, changes: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Give inputs and outputs new forms under their old names, with adapters between them and the graph."""
    names = Names(graph)
    forms = {old.name: (old, new) for old, new in changes}
    for value in graph.inputs:
        if value.name in forms:
            old, new = forms[value.name]
            uses = list(value.uses())
            value.type, value.shape = ir.TensorType(ir_type(new.dtype)), ir.Shape(new.static_shape or ())
            nodes = _convert(names, value, ir_type(old.dtype), ir.Shape(old.static_shape or ()))
            graph.insert_before(graph[0], nodes)
            for user, position in uses:
                user.replace_input_with(position, nodes[-1].outputs[0])
    for position, value in enumerate(graph.outputs):
        if value.name in forms and not value.is_graph_input():
            name, (old, new) = value.name, forms[value.name]
            value.shape = ir.Shape(old.static_shape or ())
            nodes = _convert(names, value, ir_type(new.dtype), ir.Shape(new.static_shape or ()))
            graph.extend(nodes)
            output = graph.outputs[position] = nodes[-1].outputs[0]
            value.name = names.value(f"{name}/before")
            output.name, output.doc_string = name, value.doc_string
            output.metadata_props.update(value.metadata_props)


def cancel_adapters(graph: ir.Graph) -> None:
    """Replace each chain of adapters by the direct conversion, which is often none."""
    names = Names(graph)
    for node in list(graph):
        output = node.outputs[0]
        ends_chain = output.is_graph_output() or any(not user.meta.get(ADAPTER) for user in output.consumers())
        if not node.meta.get(ADAPTER) or not ends_chain:
            continue
        source, length = output, 0
        while (
            (adapter := source.producer()) is not None and adapter.meta.get(ADAPTER) and adapter.inputs[0] is not None
        ):
            source, length = adapter.inputs[0], length + 1
        if length == 1 or output.dtype is None or output.shape is None:
            continue
        nodes = _convert(names, source, output.dtype, output.shape)
        if nodes:
            nodes[-1].name = node.name
            ir.convenience.replace_nodes_and_values(graph, node, [node], nodes, [output], nodes[-1].outputs)
        elif not output.is_graph_output():
            output.replace_all_uses_with(source)
        else:
            _output_directly(graph, node, source)


def _output_directly(graph: ir.Graph, node: ir.Node, source: ir.Value) -> None:
    """Let `source` be the model's output that `node` makes. One value cannot have two public names."""
    if source.producer() is None or source.is_graph_output():
        copy = ir.node("Identity", [source], name=node.name)
        ir.convenience.replace_nodes_and_values(graph, node, [node], [copy], node.outputs, copy.outputs)
    else:
        ir.convenience.replace_nodes_and_values(graph, node, [node], [], node.outputs, [source])
