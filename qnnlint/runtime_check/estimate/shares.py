"""Where the NPU's time goes, in terms of the model's own nodes and modules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from qnnlint.model.graph import Graph, Node
from qnnlint.model.provenance import Provenance
from qnnlint.ops.traits import WEIGHTED_SUMS
from qnnlint.placement.placement import Placement
from qnnlint.runtime_check.estimate.schedule import OpCost
from qnnlint.runtime_check.node_map import NodeMap
from qnnlint.schemas.estimate import ModuleShare, NodeShare

_LONGEST_FUSION = 6  # a convolution's bias, norm and activation, with the Q and DQ among them
_LAYER_NUMBER = re.compile(r"(?<![^._])\d+(?![^.])")
_TOP_LEVEL = "(top level)"
_DIGITS = 6
_OUTLIER_SHARE, _OUTLIER_CYCLES, _OUTLIER_CYCLES_PER_OPERATION = 0.2, 100_000, 2


@dataclass(eq=False)
class _Charge:
    nodes: dict[Node, None] = field(default_factory=dict)
    cycles: int = 0


def node_shares(ops: Sequence[OpCost], graph: Graph, placement: Placement, node_map: NodeMap) -> list[NodeShare]:
    """The costliest first. Nodes that the run never waits for are left out."""
    behind = [(op, node_map.behind(op.name) if op.name else []) for op in ops]
    convolving = {node for op, nodes in behind if op.convolves for node in nodes}
    charges: dict[Node, _Charge] = {}
    added: Counter[str] = Counter()
    for op, nodes in behind:
        if not nodes:
            added[node_map.added_op_type(op.name) if op.name else "inputs and outputs"] += op.cycles
            continue
        fused = _fused_into(nodes[0], graph, convolving) if op.convolves else []
        _charge(charges, [*fused, *nodes], op.cycles)

    whole, provenance = sum(op.cycles for op in ops), Provenance(graph)
    entries = [(list(charge.nodes), "", charge.cycles) for charge in dict.fromkeys(charges.values())]
    entries += [([], op_type, cycles) for op_type, cycles in added.items()]
    shares: list[NodeShare] = []
    for nodes, op_type, cycles in sorted(entries, key=lambda entry: -entry[2]):
        if cycles:
            nodes.sort(key=lambda node: (node.is_qdq, -placement.compute.get(node, 0)))
            working = [node for node in nodes if not node.is_qdq] or nodes
            shares.append(
                {
                    "nodes": [node.name for node in working],
                    "op_type": op_type or "+".join(dict.fromkeys(node.op_type for node in working)),
                    "module": provenance.module(nodes[0]) if nodes else "",
                    "share": round(cycles / whole, _DIGITS),
                }
            )
    return shares


def _charge(charges: dict[Node, _Charge], nodes: list[Node], cycles: int) -> None:
    """Charges that have a node in common become one."""
    joint = _Charge(cycles=cycles)
    for earlier in dict.fromkeys(charges[node] for node in nodes if node in charges):
        joint.nodes |= earlier.nodes
        joint.cycles += earlier.cycles
    joint.nodes |= dict.fromkeys(nodes)
    charges.update(dict.fromkeys(joint.nodes, joint))


def _fused_into(node: Node, graph: Graph, convolving: set[Node]) -> list[Node]:
    """The convolution or matrix product whose kernels were charged to `node`, and what lies between the two."""
    paths = [[node]] if node.op_type not in WEIGHTED_SUMS else []
    for _ in range(_LONGEST_FUSION):
        producers = ((graph.producer(x), path) for path in paths for x in path[0].reads() if not x.constant)
        paths = [[producer, *path] for producer, path in producers if producer and producer not in convolving]
        for path in paths:
            if path[0].op_type in WEIGHTED_SUMS:
                return path[:-1]
    return []


def outliers(shares: Sequence[NodeShare], cycles: int, graph: Graph, placement: Placement) -> Iterator[NodeShare]:
    """The costly entries that take far more cycles than their arithmetic and their tensors explain.

    The compiler's costs run away on some shapes: it gives a float GlobalAveragePool over 1,000 steps a thousand
    times the cycles of the same ReduceMean. Nothing here shows whether a device agrees.
    """
    by_name = {node.name: node for node in graph.walk()}
    for entry in (entry for entry in shares if entry["nodes"] and entry["share"] >= _OUTLIER_SHARE):
        nodes = [by_name[name] for name in entry["nodes"]]
        elements = sum(tensor.size or 0 for node in nodes for tensor in (*node.reads(), *node.writes()))
        work = elements + sum(placement.compute.get(node, 0) for node in nodes)
        if entry["share"] * cycles > max(_OUTLIER_CYCLES, _OUTLIER_CYCLES_PER_OPERATION * work):
            yield entry


def module_shares(nodes: Iterable[NodeShare]) -> list[ModuleShare]:
    """The costliest first. The same module of each repeated layer counts as one."""
    alike: dict[str, list[NodeShare]] = {}
    for entry in nodes:
        if entry["nodes"]:
            alike.setdefault(_LAYER_NUMBER.sub("*", entry["module"], count=1), []).append(entry)
    if not any(alike):
        return []
    shares: list[ModuleShare] = []
    for pattern, entries in alike.items():
        modules, share = {entry["module"] for entry in entries}, sum(entry["share"] for entry in entries)
        module = pattern if len(modules) > 1 else entries[0]["module"] or _TOP_LEVEL
        shares.append({"module": module, "occurrences": len(modules), "share": round(share, _DIGITS)})
    return sorted(shares, key=lambda entry: -entry["share"])
