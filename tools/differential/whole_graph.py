"""Measures for models of many nodes. A session that is predicted wrongly, or is unknown, fails every one."""

from collections import Counter
from collections.abc import Iterable

from qnnlint.model.graph import Node
from qnnlint.placement.placement import Placement
from tools import oracle
from tools.differential.runner import Measure, outcome


def _sessions(placement: Placement, verdict: oracle.Verdict) -> tuple[str, str] | None:
    real = "ok" if verdict.session == "ok" else "fails"
    return None if placement.session == real == "ok" else (placement.session, real)


def _fallen_back(placement: Placement) -> list[Node]:
    nodes = [node for unit, why in placement.refusals.items() if why.effect == "cpu" for node in unit.nodes]
    return nodes + [inner for node in nodes for graph in node.subgraphs for inner in graph.walk()]


def _difference(predicted: Iterable[str], real: Iterable[str]) -> tuple[list[str], list[str]]:
    ours, theirs = Counter(predicted), Counter(real)
    return sorted((ours - theirs).elements()), sorted((theirs - ours).elements())


def cpu_nodes(placement: Placement, verdict: oracle.Verdict) -> tuple[object, object]:
    """The CPU's nodes but for Q and DQ, as what only one side has: the model's own by name, the runtime's by type."""
    if differing := _sessions(placement, verdict):
        return differing
    nodes = [node for node in _fallen_back(placement) if not node.is_qdq]
    own = {
        node.name: node.op_type
        for node in (*placement.cpu_nodes, *placement.qnn_nodes)
        if node.proto and node.proto.name
    }

    def real_label(name: str, op_type: str) -> str:
        written = name if name in own else name.partition("_token_")[0]  # the layout rewrite renames nodes
        return written if own.get(written) == op_type else op_type

    # What the runtime lifts out of a constant If loses its name.
    lifted = {op_type for name, op_type in verdict.cpu if name.startswith("_if_")}
    own = {name: op_type for name, op_type in own.items() if op_type not in lifted}
    predicted = (node.name if node.name in own else node.op_type for node in nodes)
    return _difference(predicted, (real_label(*node) for node in verdict.cpu_compute))


def partitions(placement: Placement, verdict: oracle.Verdict) -> tuple[object, object]:
    return _sessions(placement, verdict) or (len(placement.partitions), len(verdict.partitions))


def cpu_qdq(placement: Placement, verdict: oracle.Verdict) -> tuple[object, object]:
    """How many Q and DQ nodes run on the CPU."""
    predicted = (node.op_type for node in _fallen_back(placement) if node.is_qdq)
    return _sessions(placement, verdict) or _difference(predicted, (op for _, op in verdict.cpu if op in oracle.QDQ))


MEASURES: dict[str, Measure] = {
    "outcome": outcome,
    "CPU nodes": cpu_nodes,
    "partitions": partitions,
    "Q and DQ on the CPU": cpu_qdq,
}
