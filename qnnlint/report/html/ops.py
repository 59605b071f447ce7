"""A placement as ops and the tensors between them. An op is what the provider judges as one, Q and DQ included."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import Literal, NamedTuple

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.provenance import Provenance
from qnnlint.ops.quantisation import DQ, Quantisation
from qnnlint.placement.placement import Placement
from qnnlint.qnn.grouping.qdq import single
from qnnlint.qnn.unit import Unit
from qnnlint.report.html.neighbours import Neighbours

Kind = Literal["input", "output", "qnn", "unknown", "cpu"]


class Constant(NamedTuple):
    """An operand that the model stores."""

    tensor: Tensor
    granularity: str = ""  # of its quantisation parameters, when the op reads it through a DQ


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
    constants: tuple[Constant, ...] = ()


class Edge(NamedTuple):
    source: int
    target: int
    tensor: Tensor
    crosses: bool  # its ends are in different partitions, or only one of them is in a partition
    copies: (
        int  # those made for this edge: one out of a partition and one into another, unless an earlier edge has them
    )


class OpGraph:
    """Ops are numbered in topological order.

    `mispredicted` names the nodes that the runtime check saw elsewhere than predicted. The placement's units are the
    predicted ones, so the nodes that these do not account for are drawn as the model has them.
    """

    def __init__(self, placement: Placement, mispredicted: Container[str] = ()) -> None:
        self._placement = placement
        self._partitions = {unit: number for number, units in enumerate(placement.partitions) for unit in units}
        self._units = list(placement.units)
        self._restored: set[Unit] = set()
        self._withdrawn: set[Unit] = set()
        if mispredicted:
            self._follow_runtime(mispredicted)
        graph = placement.graph
        self.ops = [*_ends(graph.inputs, "input"), *self._executed(), *_ends(graph.outputs, "output")]
        self.of_node: dict[Node, int] = {}
        # A node that several ops share is shown where it is on the CPU.
        for number, op in sorted(enumerate(self.ops), key=lambda pair: pair[1].kind != "cpu"):
            for node in op.nodes:
                self.of_node.setdefault(node, number)
        self.neighbours = Neighbours(placement.original, self.of_node)
        self.edges = list(self._with_copies(self._connections()))

    def _follow_runtime(self, mispredicted: Container[str]) -> None:
        placement = self._placement
        self._withdrawn = {unit for unit in self._units if self._is_refuted(unit, mispredicted)}
        kept = [unit for unit in self._units if unit not in self._withdrawn]
        position = {node: at for at, unit in reversed(list(enumerate(kept))) for node in _own_nodes(unit)}
        neighbours = Neighbours(placement.original, position)
        places = {unit: (at, len(neighbours.nodes)) for at, unit in enumerate(kept)}
        covered = set(position)
        for order, node in enumerate(neighbours.nodes):
            if node not in covered and (node in placement.cpu_nodes or node in placement.qnn_nodes):
                unit, reader = single(placement.original, node), neighbours.after(node)
                places[unit] = (len(kept) if reader is None else position[reader], order)
                covered.update(_own_nodes(unit))
                self._restored.add(unit)
                if node in placement.qnn_nodes:
                    self._partitions[unit] = placement.qnn_nodes[node]
        self._units = sorted(places, key=places.__getitem__)

    def _is_refuted(self, unit: Unit, mispredicted: Container[str]) -> bool:
        """Whether some of its nodes ran on the other side, or not at all."""
        side = self._placement.qnn_nodes if unit in self._partitions else self._placement.cpu_nodes
        nodes = [node for node in unit.origins if not node.is_qdq] or unit.origins[:1]
        return any(node.name in mispredicted for node in nodes) and not all(node in side for node in nodes)

    def _executed(self) -> Iterator[Op]:
        placement = self._placement
        provenance = Provenance(placement.graph)
        uncounted = dict(placement.compute)
        for unit in self._units:
            partition, nodes = self._partitions.get(unit), _own_nodes(unit)
            refusal = placement.cpu_nodes.get(unit.node) if unit in self._restored else placement.refusals.get(unit)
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
                constants=tuple(dict.fromkeys(self._constants(unit))),
            )

    def _constants(self, unit: Unit) -> Iterator[Constant]:
        """Each as the file stores it: a weight behind a DQ has its integer type."""
        graph = self._placement.original if unit in self._restored else self._placement.graph
        for node in [node for node in unit.nodes if not node.is_qdq] or unit.nodes:
            for operand in node.inputs:
                tensor, granularity = operand, ""
                while (producer := graph.producer(tensor)) is not None and producer.is_qdq:
                    quantisation = Quantisation.of(producer) if producer.op_type == DQ else None
                    tensor, granularity = producer.input(0), quantisation.granularity if quantisation else ""
                if tensor is not None and tensor.stored:
                    yield Constant(tensor, granularity)

    def _connections(self) -> Iterator[tuple[int, int, Tensor]]:
        """Ordered by their target."""
        placement, graph = self._placement, self._placement.graph
        first = len(graph.inputs)
        wired = [placement.wiring.get(unit, unit) for unit in self._units]
        reads = [[tensor for node in unit.nodes for tensor in node.reads()] for unit in wired]
        reads += [[tensor] for tensor in graph.outputs]
        writer = {tensor: number for number, tensor in enumerate(graph.inputs)}
        for number, unit in enumerate(wired, first):
            writer.update((tensor, number) for node in unit.nodes for tensor in node.writes())
        lost = {tensor for unit in self._withdrawn for node in placement.wiring[unit].nodes for tensor in node.writes()}
        restored = {number for number, unit in enumerate(self._units, first) if unit in self._restored}
        for target, tensors in enumerate(reads, first):
            found = {tensor: writer[tensor] for tensor in tensors if tensor in writer}
            if restored or lost:
                is_cut_off = target in restored or not lost.isdisjoint(tensors)
                for source, tensor in self._sources_as_written(target):
                    if (is_cut_off or source in restored) and source not in found.values():
                        found[tensor] = source
            yield from ((source, target, tensor) for tensor, source in found.items() if source != target)

    def _sources_as_written(self, target: int) -> Iterator[tuple[int, Tensor]]:
        original, op = self._placement.original, self.ops[target]
        reads = [tensor for node in op.nodes for tensor in node.reads()]
        if op.kind == "output":
            reads = [original.outputs[target - len(self.ops)]]
        inner = {tensor for node in op.nodes for tensor in node.writes()}
        for node, tensor in (each for read in reads if read not in inner for each in self.neighbours.sources(read)):
            if node is not None:
                yield self.of_node[node], tensor
            elif original.is_input(tensor):
                yield original.inputs.index(tensor), tensor

    def _with_copies(self, connections: Iterable[tuple[int, int, Tensor]]) -> Iterator[Edge]:
        """A tensor leaves its partition once, and enters each other partition once, however many ops read it."""
        made: set[tuple[Tensor, int]] = set()
        for source, target, tensor in connections:
            start, end = self.ops[source], self.ops[target]
            crosses = start.kind != "input" and end.kind != "output" and start.partition != end.partition
            needed = {(tensor, op.partition) for op in (start, end) if crosses and op.partition is not None}
            yield Edge(source, target, tensor, crosses, len(needed - made))
            made |= needed


def _ends(tensors: tuple[Tensor, ...], kind: Kind) -> Iterator[Op]:
    return (Op(tensor.name, tensor.describe(), kind) for tensor in tensors)


def _own_nodes(unit: Unit) -> tuple[Node, ...]:
    """With those in the branches and bodies, which are not drawn."""
    inner = (node for subgraph in unit.node.subgraphs for node in subgraph.walk())
    return tuple(dict.fromkeys((*unit.origins, *(origin for node in inner for origin in node.origins))))
