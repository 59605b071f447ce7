"""Cuts a model into the pieces that the provider builds as one, in terms of the model's own nodes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from qnnlint.ops.weights import LAYERS
from qnnlint.qnn.ops.encodings import FIXED_ENCODINGS
from qnnlint.runtime_check.export import ancestors, part_of
from qnnlint.runtime_check.inputs import NUMPY_TYPES
from qnnlint.runtime_check.layers.quantisers import pairs_of

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.placement.placement import Placement

Piece = tuple["Node", ...]  # the principal node first
_MOST_SOURCES = 64


def pieces_of(graph: Graph, placement: Placement, outputs: Sequence[Tensor], on_cpu: Collection[Node]) -> list[Piece]:
    """What computes these outputs on the target, in the graph's order.

    A fusion stays whole, since cutting it would test another program. So does an op with its Q, and with an
    activation that the runtime folds into either.
    """
    running = [node for node in ancestors(graph, outputs) if node.op_type != "DequantizeLinear"]
    pieces: dict[Node, list[Node]] = {node: [node] for node in running}

    def join(first: Node, other: Node) -> None:
        if pieces[first] is not pieces[other]:
            pieces[first] += pieces[other]
            pieces.update(dict.fromkeys(pieces[other], pieces[first]))

    built = set()
    for unit in placement.units:
        members = [node for node in unit.origins if node in pieces and not node.is_qdq]
        built.update(members)
        for member in members:
            join(members[0], member)
    for node in running:
        producer = graph.producer(node.input(0))
        folded = node not in built and not node.subgraphs and len(graph.consumers(node.input(0))) == 1
        if producer in pieces and (node.is_qdq or folded):
            join(producer, node)
    for pair in pairs_of(graph):
        # HTP tells the next op of the encoding that it really wrote, but not whoever reads a graph's output.
        writer = graph.producer(pair.source)
        if writer in pieces and FIXED_ENCODINGS.get((writer.op_type, pair.encoding.dtype)) not in (None, pair.encoding):
            for reader in (node for node in pair.readers(graph) if node in pieces and node not in on_cpu):
                join(reader, writer)
    # Placed by their last node, which keeps a fusion after all that it reads.
    distinct = {id(pieces[node]): pieces[node] for node in reversed(running)}
    return [tuple(piece) for piece in reversed(distinct.values()) if piece[0] not in on_cpu or piece[0].subgraphs]


def cut_out(graph: Graph, piece: Piece) -> Graph | None:
    """A piece by itself, with the DQ of each operand. None when numpy cannot hold what goes in or out."""
    members = set(piece)
    operands = (graph.producer(tensor) for node in piece for tensor in node.reads() if not tensor.constant)
    dequantisers = [node for node in operands if node is not None and node.op_type == "DequantizeLinear"]
    outputs = [x for node in piece for x in node.writes() if not members.issuperset(_readers(graph, x))]
    part = part_of(graph, [*piece, *dequantisers], outputs) if outputs else None
    edges = (*part.inputs, *part.outputs) if part else ()
    return part if all(x.container == "tensor" and x.dtype in NUMPY_TYPES[:-1] for x in edges) else None


def _readers(graph: Graph, tensor: Tensor) -> Iterator[Node | None]:
    """Looks through a DQ. None stands for whoever reads the model's outputs."""
    if graph.is_output(tensor):
        yield None
    for reader in graph.consumers(tensor):
        if reader.op_type == "DequantizeLinear":
            yield from _readers(graph, reader.writes()[0])
        else:
            yield reader


def with_readers(graph: Graph, piece: Piece, pieces: Sequence[Piece]) -> list[Piece]:
    """A piece, and those that read what it writes."""
    readers = {reader for node in piece for tensor in node.writes() for reader in _readers(graph, tensor)}
    return [piece, *(other for other in pieces if other != piece and not readers.isdisjoint(other))]


def contexts_of(graph: Graph, window: Sequence[Piece], pieces: Sequence[Piece]) -> list[list[Piece]]:
    """The window with its sources, back to the nearest layers with weights, and with the readers too.

    Those layers decide how HTP lays a tensor out, and take the encoding that it hands back from a Concat.
    """
    piece_of = {node: piece for piece in pieces for node in piece}
    sources = list(window)
    for piece in islice(sources, _MOST_SOURCES):
        if piece in window or piece[0].op_type not in LAYERS:
            makers = (piece_of.get(writer) for node in piece for x in node.reads() if (writer := _writer(graph, x)))
            sources += (maker for maker in dict.fromkeys(makers) if maker is not None and maker not in sources)
    before = frozenset(sources)
    larger = dict.fromkeys((before, before.union(with_readers(graph, joined(window), pieces)[1:])))
    return [[piece for piece in pieces if piece in members] for members in larger if len(members) > len(window)]


def _writer(graph: Graph, tensor: Tensor) -> Node | None:
    """Looks through a DQ."""
    writer = graph.producer(tensor)
    return graph.producer(writer.input(0)) if writer is not None and writer.op_type == "DequantizeLinear" else writer


def joined(pieces: Sequence[Piece]) -> Piece:
    """Neighbours as one piece, whose principal node is the last one's."""
    return tuple(node for piece in (pieces[-1], *pieces[:-1]) for node in piece)
