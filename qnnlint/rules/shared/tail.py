"""Where to end a model whose last part must stay on the CPU."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.rules.rule import Context
from qnnlint.rules.shared.dynamic import Region, blame, dynamic_starts

_LAYERS = ("Conv", "ConvTranspose", "MatMul", "Gemm", "LSTM", "GRU", "ConvInteger", "MatMulInteger", "QLinearConv")
_FEW_TENSORS, _MOST_TENSORS = 4, 12


class Tail(NamedTuple):
    cut_at: list[Tensor]
    nodes: set[str]
    layers: int  # the convolutions and matrix products among them, which would suit the target


def cpu_tail(ctx: Context) -> Tail | None:
    """All that follows a data-dependent shape, and the refused nodes that nothing on the target follows."""
    blamed = ctx.shared(blame)
    graph = blamed.graph
    refused = {node.name for _, nodes in blamed.refused for node in nodes if not node.is_qdq}
    tail = _behind_regions(graph, blamed.regions)
    for node in reversed(graph.nodes):
        is_last = all(reader in tail for x in node.writes() for reader in graph.consumers(x))
        if is_last and node.name in refused:
            tail.add(node)
    if not tail or any(node.caller for node in graph.nodes):  # an inlined function's tensors are not in the file
        return None
    tail = _narrowed(graph, tail)
    cut = _crossing(graph, tail)
    if not 0 < len(cut) <= _MOST_TENSORS or not all(x.dtype and x.container == "tensor" for x in cut):
        return None
    behind = _from_there_on(graph, {reader.name for x in cut for reader in graph.consumers(x)})
    ends = {x: graph.producer(x) for x in graph.outputs if x not in cut}
    if any(node in tail and node not in behind for node in ends.values()):
        return None
    # Naming an output keeps it, though it is computed from the cut. The user's own cut must be named again.
    kept = [
        x for x, node in ends.items() if node not in tail and (node in behind or x.name in graph.info.assumed.cut_at)
    ]
    running = [node for node in tail if not all(x.constant for x in node.writes())]
    return Tail([*cut, *kept], {node.name for node in running}, sum(node.op_type in _LAYERS for node in running))


def chief_region(regions: Sequence[Region]) -> Region | None:
    return max(regions, key=lambda region: len(region.dragged), default=None)


def _behind_regions(graph: Graph, regions: Sequence[Region]) -> set[Node]:
    """All that follows the largest region, and each other kind of region that costs no further layer."""
    chief, starts = chief_region(regions), set(dynamic_starts(graph).values()) if regions else set()
    in_order = sorted(regions, key=lambda region: region is not chief)
    tail: set[Node] = set()
    for op_type in dict.fromkeys(node.op_type for region in in_order for node in region.cause):
        # The runtime merges equal nodes, so a region may name only one of them.
        names = {node.name for node in graph.nodes_of(op_type) if node in starts}
        names |= {node.name for region in regions for node in region.cause if node.op_type == op_type}
        more = _from_there_on(graph, names) - tail
        if not tail or not any(node.op_type in _LAYERS for node in more):
            tail |= more
    return tail


def _from_there_on(graph: Graph, names: Collection[str]) -> set[Node]:
    found: set[Node] = set()
    for node in graph.nodes:
        if node.name in names or any(graph.producer(x) in found for x in node.reads()):
            found.add(node)
    return found


def _computed(graph: Graph, tensors: Iterable[Tensor]) -> list[Tensor]:
    return [x for x in dict.fromkeys(tensors) if not x.constant and graph.producer(x)]


def _crossing(graph: Graph, tail: Collection[Node]) -> list[Tensor]:
    read = _computed(graph, (x for node in graph.nodes if node in tail for x in node.reads()))
    return [x for x in read if graph.producer(x) not in tail]


def _narrowed(graph: Graph, tail: set[Node]) -> set[Node]:
    """A detector may pick its boxes class by class. The cut then moves up, over light nodes, to where it is narrow."""
    crossing, taken = set(_crossing(graph, tail)), set(tail)
    best, fewest = tail, len(crossing)
    for node in reversed(graph.nodes) if fewest > _FEW_TENSORS else ():
        readers = [reader for x in node.writes() for reader in graph.consumers(x)]
        is_heavy = node.op_type in _LAYERS and any(x.rank != 2 for x in node.writes())
        if node in taken or is_heavy or node.is_qdq or any(map(graph.is_output, node.writes())):
            continue
        if not crossing.isdisjoint(node.writes()) and taken.issuperset(readers):
            taken.add(node)
            crossing = (crossing - set(node.writes())) | set(_computed(graph, node.reads()))
            if 0 < len(crossing) < fewest:
                best, fewest = set(taken), len(crossing)
    return best
