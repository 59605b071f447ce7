"""Names for nodes and findings that survive a re-export: no bytes, no node counters."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from qnnlint.model.graph import Graph, Node
from qnnlint.model.provenance import Provenance


class Places:
    """A node's place is its module, its op type and its order among those: `head.attn:Softmax#0`."""

    def __init__(self, graph: Graph) -> None:
        self.provenance = Provenance(graph)
        self._graph = graph
        self._places: dict[Node, str] = {}

    @cached_property
    def _by_type(self) -> dict[str, list[Node]]:
        by_type: dict[str, list[Node]] = {}
        for node in self._graph.walk():
            by_type.setdefault(node.op_type, []).append(node)
        return by_type

    def of(self, node: Node) -> str:
        if node not in self._places:
            seen: Counter[str] = Counter()
            for sibling in self._by_type.pop(node.op_type, ()):
                module = self.provenance.module(sibling)
                self._places[sibling] = f"{module}:{sibling.op_type}#{seen[module]}"
                seen[module] += 1
        return self._places.get(node, f":{node.op_type}")


def in_any_layer(place: str) -> str:
    """A place with the numbers taken out of its module."""
    module, _, within = place.rpartition(":")
    return re.sub(r"\d+", "*", module) + ":" + within


def fingerprint(*parts: object) -> str:
    import hashlib  # OpenSSL takes 3.6 MB, and the terminal shows no fingerprint

    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()[:32]


def common_module(modules: Sequence[str]) -> tuple[str | None, int]:
    """`layer.*.attn` and 12, when twelve modules, the first among them, differ only in their numbers."""
    distinct = list(dict.fromkeys(modules))
    if not distinct or not distinct[0]:
        return None, 1
    pieces = [re.split(r"(\d+)", module) for module in distinct]
    alike = [split for split in pieces if split[::2] == pieces[0][::2]]
    return "".join(column[0] if len(set(column)) == 1 else "*" for column in zip(*alike, strict=True)), len(alike)
