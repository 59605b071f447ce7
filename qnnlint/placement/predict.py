"""The stages of session creation, in order."""

from qnnlint.model.graph import Graph, Node
from qnnlint.placement.grouping import group
from qnnlint.placement.placement import Placement
from qnnlint.placement.verdict import Failure, Refusal
from qnnlint.target import Target


def place(graph: Graph, target: Target) -> Placement:
    """Predict what the runtime does with the graph."""
    units, refusals = group(graph, target)
    cpu: dict[Node, Refusal] = {}
    qnn: dict[Node, int] = {}
    for unit in units:
        refusal = refusals.get(unit)
        if refusal is not None and refusal.effect == "cpu":
            cpu.update(dict.fromkeys(unit.origins, refusal))
        else:
            qnn.update(dict.fromkeys(unit.origins, 0))
    taken = [unit for unit in units if unit.node in qnn]
    failures = [Failure(why, unit.origins) for unit, why in refusals.items() if why.effect not in ("cpu", "unknown")]
    compute = dict.fromkeys(graph.nodes, 1.0)
    return Placement(graph, units, refusals, [taken] if taken else [], [], qnn, cpu, {}, compute, failures)
