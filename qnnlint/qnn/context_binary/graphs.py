"""The compiled graph behind each EPContext node of a model."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.qnn.context_binary.description import CompiledGraph, Description, Port, weight_bytes_of
from qnnlint.qnn.context_binary.node import ContextNode, describe_external

EMBEDDED = "an embedded binary"


def graphs_of(
    contexts: Iterable[ContextNode], loaded: Mapping[ContextNode, Description]
) -> Iterator[tuple[ContextNode, CompiledGraph | None]]:
    """The graph that the runtime gives each node, among the binaries of the main contexts."""
    shared = {each.name: each for binary in loaded.values() if len(binary.graphs) > 1 for each in binary.graphs}
    for context in contexts:
        # A binary with one graph lends it to its node under any name.
        own = loaded.get(context, Description()).graphs
        yield context, own[0] if len(own) == 1 else shared.get(context.graph_name)


class Compiled(NamedTuple):
    graph: CompiledGraph
    binary: str  # its file's name


class Contexts:
    """A model's QNN contexts. A node whose binary is missing, damaged or of an unknown format has no entry."""

    def __init__(self, graph: Graph) -> None:
        contexts = [context for context in map(ContextNode, graph.nodes_of("EPContext")) if context.is_qnn]
        models = [graph.info.path] if graph.info.path else []
        self.nodes = [context.node for context in contexts]
        self.binaries: dict[ContextNode, Description] = {}
        for context in contexts:
            if context.is_main and context.embedded:
                self.binaries[context] = context.describe_embedded()
            elif context.is_main:
                missing = Description(damage="is missing")
                self.binaries[context] = describe_external(context.location or "", models) or missing
        self.compiled = self._matched()

    def complete(self, context: ContextNode, graphs: tuple[CompiledGraph, ...]) -> None:
        """Add a binary's graphs, learnt in another way."""
        self.binaries[context] = self.binaries[context]._replace(graphs=graphs)
        self.compiled = self._matched()

    def _matched(self) -> dict[Node, Compiled]:
        files = {id(each): file_of(context) for context, binary in self.binaries.items() for each in binary.graphs}
        found = graphs_of(map(ContextNode, self.nodes), self.binaries)
        return {context.node: Compiled(each, files[id(each)]) for context, each in found if each is not None}

    def operations(self) -> dict[Node, float]:
        """A rough count of each graph's arithmetic: every byte of weights is applied to every row of its input."""
        counts = {}
        for node, (graph, _) in self.compiled.items():
            rows = min((math.prod(port.dims[:-1]) for port in graph.inputs if len(port.dims) > 2), default=1)
            if weights := (graph.weight_bytes or 0) + graph.shared_weight_bytes:
                counts[node] = 2.0 * weights * max(rows, 1)
        return counts

    def weight_bytes(self) -> int | None:
        """The weights in all the binaries. None unless each of them says."""
        by_file = {context.location or context: binary for context, binary in self.binaries.items()}
        sizes = [None if binary.damage else weight_bytes_of(binary.graphs) for binary in by_file.values()]
        return None if not sizes or None in sizes else sum(filter(None, sizes))

    def port(self, node: Node, tensor: Tensor) -> Port | None:
        """The compiled graph's input or output for one of its node's tensors, by name or else by position."""
        if node not in self.compiled:
            return None
        graph = self.compiled[node].graph
        ports, tensors = (graph.outputs, node.writes()) if tensor in node.outputs else (graph.inputs, node.reads())
        with suppress(StopIteration):
            return next(port for port in ports if port.name == tensor.name)
        names = {each.name for each in tensors}
        in_order = len(ports) == len(tensors) and all(
            port.name == each.name or (port.name not in names and port.nbytes == each.nbytes)
            for port, each in zip(ports, tensors, strict=True)
        )
        return ports[tensors.index(tensor)] if in_order else None


def file_of(context: ContextNode) -> str:
    return EMBEDDED if context.embedded else context.location or ""
