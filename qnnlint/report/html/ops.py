"""A placement as ops and the tensors between them. An op is what the provider judges as one, Q and DQ included."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.provenance import Provenance
from qnnlint.placement.placement import Placement
from qnnlint.qnn.unit import Unit

Kind = Literal["input", "output", "qnn", "unknown", "cpu"]


class Op(NamedTuple):
    """The model's inputs and outputs count as ops too, with their type and shape in place of an op type."""

    name: str
    op_type: str
    kind: Kind
    partition: int | None = None
    module: str = ""
    reason: str = ""  # why it is not plainly accepted
    nodes: tuple[Node, ...] = ()  # the model's own; none when the runtime inserts the op
    compute_share: float = 0.0


class Edge(NamedTuple):
    source: int
    target: int
    tensor: Tensor
    crosses: bool  # copied to or from a partition


class OpGraph:
    """Ops are numbered in topological order."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        graph = placement.graph
        self.ops = [*_ends(graph.inputs, "input"), *self._executed(), *_ends(graph.outputs, "output")]
        self.edges = list(self._edges())
        self._of_node: dict[str, int] = {}
        # A node that several ops share is shown where it is on the CPU.
        for number, op in sorted(enumerate(self.ops), key=lambda pair: pair[1].kind != "cpu"):
            for node in op.nodes:
                self._of_node.setdefault(node.name, number)
        self._of_tensor = {edge.tensor.name: edge.source for edge in self.edges}
        self._of_tensor |= {tensor.name: number for number, tensor in enumerate(graph.inputs)}

    def of_node(self, name: str) -> int | None:
        """None for a node that the runtime folds away."""
        return self._of_node.get(name)

    def of_tensor(self, name: str) -> int | None:
        return self._of_tensor.get(name)

    def _executed(self) -> Iterator[Op]:
        placement = self._placement
        provenance = Provenance(placement.graph)
        partitions = {unit: number for number, partition in enumerate(placement.partitions) for unit in partition}
        uncounted = dict(placement.compute)
        for unit in placement.units:
            partition, refusal, nodes = partitions.get(unit), placement.refusals.get(unit), _own_nodes(unit)
            doubtful = refusal is not None and refusal.effect == "unknown"
            compute = sum(uncounted.pop(node, 0.0) for node in nodes)
            yield Op(
                name=nodes[0].name if nodes else "",
                op_type=unit.fusion or unit.op_type,
                kind="cpu" if partition is None else "unknown" if doubtful else "qnn",
                partition=partition,
                module=provenance.module(nodes[0]) if nodes else "",
                reason=refusal.reason if refusal is not None else "",
                nodes=nodes,
                compute_share=compute / placement.total_compute if compute else 0.0,
            )

    def _edges(self) -> Iterator[Edge]:
        placement, graph = self._placement, self._placement.graph
        wired = [placement.wiring.get(unit, unit) for unit in placement.units]
        reads = [[tensor for node in unit.nodes for tensor in node.reads()] for unit in wired]
        reads += [[tensor] for tensor in graph.outputs]
        writer = {tensor: number for number, tensor in enumerate(graph.inputs)}
        for number, unit in enumerate(wired, len(graph.inputs)):
            writer.update((tensor, number) for node in unit.nodes for tensor in node.writes())
        for target, tensors in enumerate(reads, len(graph.inputs)):
            for tensor in dict.fromkeys(tensors):
                source = writer.get(tensor, target)
                if source != target:
                    ends = self.ops[source], self.ops[target]
                    inside = ends[0].kind != "input" and ends[1].kind != "output"
                    yield Edge(source, target, tensor, inside and ends[0].partition != ends[1].partition)


def _ends(tensors: tuple[Tensor, ...], kind: Kind) -> Iterator[Op]:
    return (Op(tensor.name, tensor.describe(), kind) for tensor in tensors)


def _own_nodes(unit: Unit) -> tuple[Node, ...]:
    """With those in the branches and bodies, which are not drawn."""
    inner = (node for subgraph in unit.node.subgraphs for node in subgraph.walk())
    return tuple(dict.fromkeys((*unit.origins, *(origin for node in inner for origin in node.origins))))
