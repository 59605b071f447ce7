"""Topological order, which files promise and do not always keep."""

import heapq
from collections.abc import Sequence

from qnnlint.errors import ModelError
from qnnlint.model.graph import Node
from qnnlint.wording import listing


def sorted_nodes(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes with each after its producers, moved as little as possible."""
    producer = {tensor: place for place, node in enumerate(nodes) for tensor in node.outputs if tensor is not None}
    needs = [{producer[tensor] for tensor in node.reads() if tensor in producer} for node in nodes]
    if all(max(earlier, default=-1) < place for place, earlier in enumerate(needs)):
        return nodes
    readers: list[list[int]] = [[] for _ in nodes]
    for place, earlier in enumerate(needs):
        for other in earlier:
            readers[other].append(place)
    ready = [place for place, earlier in enumerate(needs) if not earlier]
    ordered = []
    while ready:
        place = heapq.heappop(ready)
        ordered.append(nodes[place])
        for reader in readers[place]:
            needs[reader].remove(place)
            if not needs[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(nodes):
        names = (f"'{nodes[place].name or nodes[place].op_type}'" for place in _a_cycle(needs))
        raise ModelError(f"the graph has a cycle, through {listing(names, most=4)}")
    return ordered


def _a_cycle(needs: list[set[int]]) -> list[int]:
    path: dict[int, int] = {}
    place = next(place for place, earlier in enumerate(needs) if earlier)
    while place not in path:
        path[place] = len(path)
        place = min(needs[place])
    return sorted(list(path)[path[place] :])
