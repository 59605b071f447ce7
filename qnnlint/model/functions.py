"""Model-local functions: finding them, and sizing their expansion before any is inlined."""

from collections.abc import Iterable

import onnx

from qnnlint.errors import ModelError
from qnnlint.model.limits import MAX_CALL_DEPTH, MAX_NODES
from qnnlint.model.names import text

_Key = tuple[str, str, str]


def domain_name(domain: str | bytes) -> str:
    return "" if domain == "ai.onnx" else text(domain)


def opset_versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_name(entry.domain): entry.version for entry in imports}


class Functions:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._by_key = {(domain_name(f.domain), f.name, f.overload): f for f in model.functions}
        self._sizes: dict[_Key, int] = {}
        if len(model.graph.node) > MAX_NODES:
            raise ModelError(f"the graph has more than the limit of {MAX_NODES:,} nodes")
        if self._by_key and self._expanded_size(model.graph.node, ()) > MAX_NODES:
            raise ModelError(f"local functions expand to more than the limit of {MAX_NODES:,} nodes")

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def called_by(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        """The function that a node calls. A real op of the same name wins, as it does in the runtime."""
        domain = domain_name(node.domain)
        function = self._by_key.get((domain, node.op_type, node.overload))
        return None if function is None or (not domain and onnx.defs.has(text(node.op_type))) else function

    def _expanded_size(self, nodes: Iterable[onnx.NodeProto], callers: tuple[_Key, ...]) -> int:
        size = 0
        for node in nodes:
            size += 1
            for attribute in node.attribute:
                for graph in (attribute.g, *attribute.graphs):
                    size += self._expanded_size(graph.node, callers)
            function = self.called_by(node)
            if function is not None:
                size += self._function_size(function, callers)
        return size

    def _function_size(self, function: onnx.FunctionProto, callers: tuple[_Key, ...]) -> int:
        key = (function.domain, function.name, function.overload)
        if key in callers:
            raise ModelError(f"local function '{text(function.name)}' is recursive: it ends up calling itself")
        if len(callers) >= MAX_CALL_DEPTH:
            raise ModelError(f"local functions call each other deeper than the limit of {MAX_CALL_DEPTH}")
        if key not in self._sizes:
            self._sizes[key] = self._expanded_size(function.node, (*callers, key))
        return self._sizes[key]
