"""Who computes with a tensor."""

from collections.abc import Iterator

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.ops.traits import MOVES

_MOST_MOVES = 32  # nodes looked through on the way to a tensor's real readers


def real_readers(graph: Graph, tensor: Tensor | None, *also_through: str) -> Iterator[tuple[Node, Tensor]]:
    """The nodes that compute with a tensor, past any that only move or cast it, each with what it reads."""
    pending = [] if tensor is None else [tensor]
    for _ in range(_MOST_MOVES):
        if not pending:
            return
        current = pending.pop()
        for reader in graph.consumers(current)[:_MOST_MOVES]:
            op = reader.op_type
            if (op in MOVES or op == "Cast" or op in also_through) and reader.input(0) is current:
                pending += reader.writes()
            else:
                yield reader, current
