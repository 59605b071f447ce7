"""Finds what is drawn nearest to a node of the model that is not drawn itself."""

from __future__ import annotations

from collections.abc import Container, Iterator

from qnnlint.model.graph import Graph, Node, Tensor


class Neighbours:
    """The model as written, with the nodes of its branches and bodies."""

    def __init__(self, graph: Graph, drawn: Container[Node]) -> None:
        self.nodes = list(graph.walk())
        self._drawn = drawn
        self._producers = {tensor: node for node in self.nodes for tensor in node.writes()}
        # For each tensor, the first drawn node that its value reaches, and the last that it came from.
        self._after: dict[Tensor, Node] = {}
        self._before: dict[Tensor, Node] = {}
        for node in reversed(self.nodes):
            if node in drawn:
                self._after.update(dict.fromkeys(node.reads(), node))
            elif (reached := self.after(node)) is not None:
                self._after.update({tensor: reached for tensor in node.reads() if tensor not in self._after})
        for node in self.nodes:
            if (source := node if node in drawn else self.before(node)) is not None:
                self._before.update(dict.fromkeys(node.writes(), source))

    def reader(self, tensor: Tensor) -> Node | None:
        return self._after.get(tensor)

    def after(self, node: Node) -> Node | None:
        return next(filter(None, map(self._after.get, node.writes())), None)

    def before(self, node: Node) -> Node | None:
        return next(filter(None, map(self._before.get, node.reads())), None)

    def sources(self, tensor: Tensor) -> Iterator[tuple[Node | None, Tensor]]:
        """The drawn nodes that a tensor's value comes from, each with its result. None stands for no node."""
        pending, seen = [tensor], {tensor}
        for each in pending:
            producer = self._producers.get(each)
            if producer is None or producer in self._drawn:
                yield producer, each
            elif not each.constant:
                earlier = [operand for operand in dict.fromkeys(producer.reads()) if operand not in seen]
                seen.update(earlier)
                pending += earlier
