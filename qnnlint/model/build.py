"""Turns a `ModelProto` into linked nodes and tensors. Shapes of computed tensors are left to inference."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from qnnlint.errors import ModelError
from qnnlint.model.declared import declared_tensor, name_open_dims, with_dims
from qnnlint.model.functions import Functions, domain_name, opset_versions
from qnnlint.model.graph import Graph, ModelInfo, Node, Tensor
from qnnlint.model.limits import MAX_CALL_DEPTH, MAX_NESTING, MAX_NODES
from qnnlint.model.names import label_nodes, text
from qnnlint.model.order import sorted_nodes
from qnnlint.model.weights import Store, constant_tensor

_Kind = onnx.AttributeProto
_NO_ATTRIBUTES: Mapping[str, Any] = {}
_CONSTANT_TYPES = {"value_float": np.float32, "value_int": np.int64, "value_string": object}


class _Body:
    """One graph under construction. Inlined functions add to their caller's."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.nodes: list[Node] = []
        self.initializers: list[Tensor] = []


class _Scope:
    """The names visible in a graph or in one call of a function."""

    def __init__(self, body: _Body, opsets: Mapping[str, int], parent: _Scope | None = None) -> None:
        self.body = body
        self.opsets = opsets
        self.parent = parent
        self.tensors: dict[str, Tensor | None] = {"": None}
        self.caller: Node | None = parent.caller if parent else None
        self.arguments: dict[str, onnx.AttributeProto] = parent.arguments if parent else {}
        self.calls: int = parent.calls if parent else 0

    def qualified(self, name: str | bytes) -> str:
        return f"{self.caller.name}/{text(name)}" if self.caller else text(name)

    def find(self, name: str, reader: str) -> Tensor | None:
        scope: _Scope | None = self
        while scope is not None:
            if name in scope.tensors:
                return scope.tensors[name]
            scope = scope.parent
        raise ModelError(f"{reader} needs '{text(name)}', which no node, input or initializer provides")


class Builder:
    def __init__(self, model: onnx.ModelProto, info: ModelInfo, store: Store, dims: Mapping[str, int]) -> None:
        self.model = model
        self.info = info
        self.store = store
        self.dims = dims
        self.functions = Functions(model)
        self.declared: dict[Tensor, onnx.TypeProto] = {}  # what `value_info` and the outputs claim
        self.all_nodes: list[Node] = []

    def build(self) -> Graph:
        graph = self._graph(self.model.graph, None)
        label_nodes(self.all_nodes)
        return graph

    def _graph(self, proto: onnx.GraphProto, outer: _Scope | None) -> Graph:
        body = _Body(outer.body.depth + 1 if outer else 0)
        if body.depth > MAX_NESTING:
            raise ModelError(f"subgraphs are nested deeper than the limit of {MAX_NESTING}")
        scope = _Scope(body, outer.opsets if outer else self.info.opsets, outer)
        for dense in proto.initializer:
            scope.tensors[dense.name] = stored = self.store.tensor(text(dense.name), dense)
            body.initializers.append(stored)
        for sparse in proto.sparse_initializer:
            scope.tensors[sparse.values.name] = stored = self.store.sparse_tensor(text(sparse.values.name), sparse)
            body.initializers.append(stored)
        scope.tensors[""] = None
        inputs = self._inputs(proto, scope)
        self._add_nodes(proto.node, scope, {})
        outputs = [scope.find(output.name, "an output of the graph") for output in proto.output]
        for claim in (*proto.value_info, *proto.output):
            tensor = scope.tensors.get(claim.name)
            if tensor is not None:
                self.declared[tensor] = claim.type
        return Graph(sorted_nodes(body.nodes), inputs, [t for t in outputs if t], body.initializers, self.info)

    def _inputs(self, proto: onnx.GraphProto, scope: _Scope) -> list[Tensor]:
        inputs = []
        for declared in proto.input:
            known = scope.tensors.get(declared.name)
            if known is not None and known.stored:
                known.overridable = self.info.ir_version >= 4  # before, every initializer had to be an input
                continue
            tensor = scope.tensors[declared.name] = declared_tensor(text(declared.name), declared.type)
            if scope.parent is None:
                tensor.shape = self.info.declared_shapes[tensor] = name_open_dims(tensor)
            tensor.shape = with_dims(tensor.shape, self.dims)
            inputs.append(tensor)
        return inputs

    def _add_nodes(self, protos: Sequence[onnx.NodeProto], scope: _Scope, results: dict[str, Tensor]) -> None:
        """`results` are the caller's tensors that a function's outputs stand for."""
        tensors = scope.tensors
        listed = [(proto, self._define(proto, scope, results)) for proto in protos]  # nodes may come in any order
        for index, (proto, outputs) in enumerate(listed):
            op_type, domain, name = sys.intern(text(proto.op_type)), domain_name(proto.domain), proto.name
            if op_type == "Constant" and not domain:
                self._constant(proto, outputs, scope)
                continue
            try:
                inputs = tuple([tensors[operand] for operand in proto.input])
            except KeyError:
                inputs = tuple([scope.find(operand, f"node '{text(name) or op_type}'") for operand in proto.input])
            name = scope.qualified(name) if name else ""
            node = Node(name, op_type, inputs, outputs, _NO_ATTRIBUTES, domain, scope.opsets.get(domain, 0), index)
            node.proto, node.caller = proto, scope.caller
            function = self.functions.called_by(proto) if self.functions else None
            if function is not None:
                self._inline(node, proto, function, scope)
                continue
            if proto.attribute:
                self._read_attributes(node, proto, scope)
            self._append(node, scope)

    def _append(self, node: Node, scope: _Scope) -> None:
        scope.body.nodes.append(node)
        self.all_nodes.append(node)
        if len(self.all_nodes) > MAX_NODES:
            raise ModelError(f"the model has more than the limit of {MAX_NODES:,} nodes")

    def _define(self, proto: onnx.NodeProto, scope: _Scope, results: dict[str, Tensor]) -> tuple[Tensor | None, ...]:
        tensors = scope.tensors
        outputs = []
        for name in proto.output:
            if name:
                if name in tensors:
                    raise ModelError(f"tensor '{text(name)}' is defined twice")
                tensors[name] = results.pop(name, None) or Tensor(scope.qualified(name))
            outputs.append(tensors[name])
        return tuple(outputs)

    def _constant(self, proto: onnx.NodeProto, outputs: tuple[Tensor | None, ...], scope: _Scope) -> None:
        attributes = _bound(proto, scope)
        if not outputs or outputs[0] is None:
            return
        tensor = outputs[0]
        value = self._attribute(attributes[0], scope) if attributes else None
        if not isinstance(value, Tensor):
            try:
                dtype = _CONSTANT_TYPES[attributes[0].name.removesuffix("s")]
                value = constant_tensor(tensor.name, np.array(value, dtype))
            except (KeyError, IndexError, TypeError, ValueError, OverflowError):
                raise ModelError(f"the Constant node for '{tensor.name}' holds no value") from None
        tensor.dtype, tensor.shape, tensor.source, tensor.stored = value.dtype, value.shape, value.source, True
        value.name = tensor.name
        self.info.from_constant_nodes[tensor] = scope.qualified(proto.name) if proto.name else ""
        scope.body.initializers.append(tensor)

    def _inline(self, call: Node, proto: onnx.NodeProto, function: onnx.FunctionProto, outer: _Scope) -> None:
        call.name = call.name or f"{call.op_type}({next((tensor.name for tensor in call.writes()), '')})"
        scope = _Scope(outer.body, {**outer.opsets, **opset_versions(function.opset_import)})
        scope.caller, scope.calls = call, outer.calls + 1
        if scope.calls > MAX_CALL_DEPTH:
            raise ModelError(f"local functions call each other deeper than the limit of {MAX_CALL_DEPTH}")
        scope.arguments = {given.name: given for given in (*function.attribute_proto, *_bound(proto, outer))}
        scope.tensors.update({name: call.input(place) for place, name in enumerate(function.input) if name})
        returned = [(name, tensor) for name, tensor in zip(function.output, call.outputs, strict=False) if tensor]
        self._add_nodes(function.node, scope, dict(returned))
        for name, tensor in returned:
            result = scope.find(name, f"function '{call.op_type}'")
            if result is not tensor:  # an argument handed back, or one value returned twice
                self._append(
                    Node("", "Identity", (result,), (tensor,), opset=scope.opsets.get("", 1), caller=call), scope
                )

    def _read_attributes(self, node: Node, proto: onnx.NodeProto, scope: _Scope) -> None:
        attributes = {}
        subgraphs = []
        for attribute in _bound(proto, scope):
            value = attributes[text(attribute.name)] = self._attribute(attribute, scope)
            if type(value) is Graph:
                subgraphs.append(value)
        node.attributes = attributes
        if subgraphs:
            node.subgraphs = tuple(subgraphs)
            node.captures = tuple(dict.fromkeys(tensor for graph in subgraphs for tensor in _free_tensors(graph)))

    def _attribute(self, attribute: onnx.AttributeProto, scope: _Scope) -> Any:
        kind = attribute.type or _kind_by_content(attribute)
        if kind == _Kind.INT:
            return attribute.i
        if kind == _Kind.INTS:
            return tuple(attribute.ints)
        if kind == _Kind.FLOAT:
            return attribute.f
        if kind == _Kind.FLOATS:
            return tuple(attribute.floats)
        if kind == _Kind.STRINGS:
            return tuple(_decoded(string) for string in attribute.strings)
        if kind == _Kind.TENSOR or attribute.HasField("t"):  # the reader turns a long string into a tensor
            return self.store.tensor(text(attribute.t.name or attribute.name), attribute.t)
        if kind == _Kind.STRING:
            return _decoded(attribute.s)
        if kind == _Kind.SPARSE_TENSOR:
            return self.store.sparse_tensor(text(attribute.name), attribute.sparse_tensor)
        if kind == _Kind.GRAPH:
            return self._graph(attribute.g, scope)
        return attribute.tp if kind == _Kind.TYPE_PROTO else None


def _bound(proto: onnx.NodeProto, scope: _Scope) -> list[onnx.AttributeProto]:
    """A node's attributes, with references to its function's arguments resolved."""
    if scope.caller is None:
        return list(proto.attribute)
    bound = []
    for attribute in proto.attribute:
        if not attribute.ref_attr_name:
            bound.append(attribute)
        elif attribute.ref_attr_name in scope.arguments:
            bound.append(onnx.AttributeProto())
            bound[-1].CopyFrom(scope.arguments[attribute.ref_attr_name])
            bound[-1].name = text(attribute.name)
    return bound


def _kind_by_content(attribute: onnx.AttributeProto) -> int:
    """The oldest files give attributes no type."""
    kinds = {"i": _Kind.INT, "ints": _Kind.INTS, "f": _Kind.FLOAT, "floats": _Kind.FLOATS, "s": _Kind.STRING}
    return next((kinds[field.name] for field, _ in attribute.ListFields() if field.name in kinds), _Kind.UNDEFINED)


def _decoded(string: bytes) -> str | bytes:
    try:
        return string.decode()
    except UnicodeDecodeError:
        return string


def _free_tensors(graph: Graph) -> list[Tensor]:
    own = {*graph.inputs, *graph.initializers, *(tensor for node in graph.nodes for tensor in node.outputs)}
    used = (*(tensor for node in graph.nodes for tensor in node.reads()), *graph.outputs)
    return [tensor for tensor in used if tensor not in own]
