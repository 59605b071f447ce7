"""Where a node came from, as far as its exporter said: module scope and Python stack."""

from __future__ import annotations

import re
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node
from qnnlint.model.names import text

_MOST_TRACE_CHARACTERS = 1 << 16
_MOST_BORROWING_STEPS = 3


class Frame(NamedTuple):
    path: str  # on the exporting machine: never opened or shown as it is
    line: int
    function: str
    code: str = ""


def _metadata(node: Node, key: str) -> str | None:
    entries = node.proto.metadata_props if node.proto is not None else ()
    return next((text(entry.value)[:_MOST_TRACE_CHARACTERS] for entry in entries if entry.key == key), None)


def _own_module(node: Node) -> str | None:
    """Empty for the root module; None when the exporter said nothing."""
    scopes = _metadata(node, "pkg.torch.onnx.name_scopes")
    if scopes is not None:
        names = re.findall(r"'([^']*)'", scopes)  # full dotted paths, then the FX node's name
        return names[-2] if len(names) > 1 else ""
    if node.caller is not None:
        return _own_module(node.caller)
    # An optimiser names a fused node anew, but its output keeps the exporter's name.
    names = [text(node.proto.name) if node.proto is not None else node.name, *(out.name for out in node.writes())]
    name = next((name for name in names if name.startswith("/")), None)
    if name is None:
        return None
    # The TorchScript exporter writes /encoder/layer.3/attn/MatMul, and /blocks/blocks.0/Conv for a Sequential.
    parts = name.split("/")[1:-1]
    following = [*parts[1:], ""]
    return ".".join(part for part, after in zip(parts, following, strict=False) if not after.startswith(part + "."))


def _own_frames(node: Node) -> list[Frame]:
    trace = _metadata(node, "pkg.torch.onnx.stack_trace")
    if trace:
        frames = re.findall(r'(?m)^ *File "([^"\n]+)", line (\d{1,9}), in (.*)(?:\n(?! *File ")(.*))?', trace)
        return [Frame(path, int(line), function, code.strip()) for path, line, function, code in reversed(frames)]
    notes = text(node.proto.doc_string)[:_MOST_TRACE_CHARACTERS] if node.proto is not None else ""
    inside_model = re.split(r"torch[\\/]jit[\\/]_trace\.py", notes, maxsplit=1)[0]  # the rest is the export call
    frames = re.findall(r"(?m)^(.+\.py)\((\d{1,9})\): (\S*)", inside_model)
    found = [Frame(path, int(line), function) for path, line, function in frames]
    return found or (_own_frames(node.caller) if node.caller is not None else [])


class Provenance:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._modules: dict[Node, str] = {}

    def module(self, node: Node) -> str:
        """The dotted scope, such as `encoder.layer.3.attn`; empty for the root or when unknown."""
        if node not in self._modules:
            self._modules[node] = _own_module(self._lender(node)) or ""
        return self._modules[node]

    def frames(self, node: Node) -> list[Frame]:
        """The Python stack, innermost first."""
        return _own_frames(self._lender(node))

    def _lender(self, node: Node) -> Node:
        """A quantiser's Q and DQ nodes have no origin, so they borrow that of the op that they serve."""
        if not node.is_qdq or _metadata(node, "pkg.torch.onnx.name_scopes") is not None:
            return node
        directions = (False, True) if node.op_type == "QuantizeLinear" else (True, False)
        for downstream in directions:
            neighbour: Node | None = node
            for _ in range(_MOST_BORROWING_STEPS):
                if neighbour is not None and neighbour.is_qdq:
                    neighbour = self._next(neighbour, downstream)
            if neighbour is not None and not neighbour.is_qdq:
                return neighbour
        return node

    def _next(self, node: Node, downstream: bool) -> Node | None:
        if downstream:
            return next(iter(self._graph.consumers(node.output())), None)
        return self._graph.producer(node.input(0))
