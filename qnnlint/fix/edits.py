"""Carries out planned edits with onnxscript's rewriter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx_ir as ir
from onnxscript.rewriter import pattern

from qnnlint.fix.adapters import ADAPTER, ir_type
from qnnlint.fix.calibration import PENDING
from qnnlint.fix.names import Names
from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import weights
from qnnlint.rewrites.carriers import is_adapter
from qnnlint.rewrites.edit import Edit
from qnnlint.rewrites.half_precision import is_conversion
from qnnlint.rewrites.pending import pending_encoding_of


def apply_edits(model: ir.Model, edits: Iterable[Edit]) -> None:
    """Of two edits of one node the first is applied."""
    by_output: dict[str, Edit] = {}
    for edit in edits:
        by_output.setdefault(edit.node.writes()[0].name, edit)
    for node in (node for edit in by_output.values() for node in edit.replacement):
        model.opset_imports.setdefault(node.domain, node.opset)
    replacer = _Replacer(model.graph, by_output)
    kinds = {(edit.node.domain, edit.node.op_type, len(edit.node.outputs)) for edit in by_output.values()}
    # The IR drops omitted outputs at the end of a node.
    kinds = {(domain, op_type, count) for domain, op_type, most in kinds for count in range(1, most + 1)}
    rules = [replacer.rule(*kind) for kind in sorted(kinds)]
    if rules:
        pattern.RewriteRuleSet(rules).apply_to_model(model)
    replacer.bypass_identities()


class _Replacer:
    def __init__(self, graph: ir.Graph, edits: dict[str, Edit]) -> None:
        self._graph = graph
        self._names = Names(graph)
        self._values = ir.convenience.create_value_mapping(graph, include_subgraphs=False)
        self._edits = {node: edits[name] for node in graph if (name := _first_output(node)) in edits}
        self._matched: ir.Node | None = None
        self._identities: list[ir.Node] = []

    def rule(self, domain: str, op_type: str, outputs: int) -> pattern.RewriteRule:
        def any_such_node(op: Any) -> Any:
            return getattr(op, op_type)(_domain=domain, _outputs=outputs, _allow_other_inputs=True)

        def is_planned(context: Any) -> bool:
            self._matched = context.root
            return context.root in self._edits and len(context.root.outputs) == outputs

        return pattern.RewriteRule(any_such_node, self._replace, is_planned)

    def _replace(self, op: Any) -> Sequence[ir.Value]:
        assert self._matched is not None
        old, edit = self._matched, self._edits.pop(self._matched)
        stem = old.name or edit.node.writes()[0].name
        made: dict[Tensor, ir.Value] = {}
        heir = next(node for node in reversed(edit.replacement) if set(node.writes()) & set(edit.node.writes()))
        for node in edit.replacement:
            inputs = [None if tensor is None else self._value(tensor, made, stem) for tensor in node.inputs]
            name = old.name if node is heir else self._names.node(f"{stem}/{node.op_type}")
            values = self._emit(op, node, inputs, name, stem, adapter=is_adapter(node) or is_conversion(node, edit))
            made.update(zip(node.outputs, values, strict=True))  # type: ignore[arg-type]
        results = []
        for tensor in edit.node.outputs[: len(old.outputs)]:
            # The rewriter wants a value for an output that nothing reads, too.
            results.append(made[tensor] if tensor in made else op.Identity(made[heir.writes()[0]]))
            if tensor is not None:
                self._values[tensor.name] = results[-1]
        return results

    def _emit(
        self, op: Any, node: Node, inputs: list[ir.Value | None], name: str | None, stem: str, *, adapter: bool
    ) -> list[ir.Value]:
        assert node.proto is not None
        attributes = {proto.name: ir.serde.deserialize_attribute(proto) for proto in node.proto.attribute}
        results = getattr(op, node.op_type)(*inputs, _domain=node.domain, _outputs=len(node.outputs), **attributes)
        values: list[ir.Value] = [results] if isinstance(results, ir.Value) else list(results)
        for value, tensor in zip(values, node.writes(), strict=True):
            value.name = self._names.value(f"{stem}/{node.op_type}_output")
            _describe(value, tensor)
        made = values[0].producer()
        assert made is not None
        made.name, made.meta[ADAPTER] = name, adapter
        made.meta[PENDING] = pending_encoding_of(node)
        if node.op_type == "Identity":
            self._identities.append(made)
        return values

    def _value(self, tensor: Tensor, made: dict[Tensor, ir.Value], stem: str) -> ir.Value:
        if tensor in made:
            return made[tensor]
        if tensor.name:
            value: ir.Value = self._values[tensor.name]
            _describe(value, tensor)
            return value
        made[tensor] = self._names.initializer(f"{stem}/constant", weights(tensor))
        return made[tensor]

    def bypass_identities(self) -> None:
        """An Identity is only needed to give a model's output its name."""
        for node in self._identities:
            source, output = node.inputs[0], node.outputs[0]
            if source is not None and not output.is_graph_output():
                output.replace_all_uses_with(source)


def _describe(value: ir.Value, tensor: Tensor) -> None:
    if tensor.dtype and tensor.static_shape is not None and (value.shape is None or not value.shape.is_static()):
        value.type, value.shape = ir.TensorType(ir_type(tensor.dtype)), ir.Shape(tensor.static_shape)


def _first_output(node: ir.Node) -> str:
    return next((value.name for value in node.outputs if value.name), "")
