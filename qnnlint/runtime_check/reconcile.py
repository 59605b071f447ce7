"""Sets what was seen against what was predicted. The runtime wins."""

from __future__ import annotations

from dataclasses import replace

from qnnlint.model.graph import Graph, Node
from qnnlint.ort.verdict import (
    AFFINITY,
    CONTEXT,
    CONTEXT_EXISTS,
    DYNAMIC_SHAPE,
    FATAL_EFFECTS,
    IO_OFFLOAD,
    OBSERVED,
    OPTION,
    Effect,
    Failure,
    Refusal,
)
from qnnlint.placement.partitions import crossings
from qnnlint.placement.placement import Placement
from qnnlint.qnn.unit import Unit
from qnnlint.runtime_check.far_side.worker import CREATE
from qnnlint.runtime_check.observations import Difference, Observations, SeenPlacement

_CAUSES = {"Cannot get shape": DYNAMIC_SHAPE, "configured to not take": IO_OFFLOAD, "op_affinity": AFFINITY}
_EFFECTS: dict[str, Effect] = {"failed": "fails", "crashed": "crashes", "timeout": "hangs"}


def differences(predicted: Placement, seen: SeenPlacement) -> list[Difference]:
    """Where the prediction was wrong. A node that it called unknown cannot be."""
    found = [
        Difference(node, "qnn" if node in predicted.qnn_nodes else "removed", "cpu", reason)
        for node, reason in seen.cpu_nodes.items()
        if node not in predicted.cpu_nodes and node not in predicted.unknown_nodes
    ]
    for node, refusal in predicted.cpu_nodes.items():
        if node in seen.qnn_nodes:
            found.append(Difference(node, "cpu", "qnn", refusal.reason))
        elif node not in seen.cpu_nodes and not node.is_qdq:
            found.append(Difference(node, "cpu", "removed", refusal.reason))
    return found


def is_refuted(failure: Failure, observations: Observations) -> bool:
    """Whether the check got past the point where a failure was predicted."""
    refusal = failure.refusal
    if refusal.cause == CONTEXT_EXISTS:  # the check writes its context elsewhere
        return False
    # The simulator checks no chip, and is given other options than a device would be.
    if observations.device == "simulator" and (refusal.evidence != "measured" or refusal.cause in (OPTION, CONTEXT)):
        return False
    timings = observations.timings
    if timings is None or observations.device is None:
        return False
    return refusal.effect in FATAL_EFFECTS or timings.first_run_ms is not None


def reconcile(predicted: Placement, observations: Observations, graph: Graph) -> Placement:
    """The placement as it was seen, with the predicted reasons wherever the runtime agrees."""
    failures = [failure for failure in predicted.failures if not is_refuted(failure, observations)]
    stop = observations.stop
    if stop is not None and stop.phase == CREATE and stop.outcome in _EFFECTS and predicted.session != "fails":
        nodes = observations.culprit.nodes if observations.culprit else ()
        failures.append(Failure(Refusal(OBSERVED, stop.message, effect=_EFFECTS[stop.outcome]), nodes))
    seen = observations.placement
    if seen is None:
        return replace(predicted, failures=failures)

    cpu = {node: why for node, why in predicted.cpu_nodes.items() if node.is_qdq and node not in seen.qnn_nodes}
    cpu |= {node: predicted.cpu_nodes.get(node) or _refusal(reason) for node, reason in seen.cpu_nodes.items()}
    cpu = {node: cpu[node] for node in graph.walk() if node in cpu}
    if cpu.keys() == predicted.cpu_nodes.keys() and seen.partitions == len(predicted.partitions):
        refusals = {unit: why for unit, why in predicted.refusals.items() if why.effect == "cpu"}
        return replace(predicted, refusals=refusals, unknown_nodes={}, failures=failures)

    last = seen.partitions - 1
    qnn = {node: min(index, last) for node, index in predicted.qnn_nodes.items() if seen.partitions} | seen.qnn_nodes
    qnn = {node: index for node, index in qnn.items() if node not in cpu}
    partitions = _partitions(predicted, qnn, seen.partitions)
    wired = [[predicted.wiring[unit] for unit in partition] for partition in partitions]
    return replace(
        predicted,
        refusals={unit: cpu[node] for unit in predicted.units for node in unit.origins[:1] if node in cpu},
        partitions=partitions,
        crossings=crossings(list(predicted.wiring.values()), wired),
        qnn_nodes=qnn,
        cpu_nodes=cpu,
        unknown_nodes={},
        compute=dict.fromkeys((*qnn, *cpu), 0.0) | {n: w for n, w in predicted.compute.items() if n in qnn or n in cpu},
        failures=failures,
    )


def _refusal(reason: str) -> Refusal:
    cause = next((cause for phrase, cause in _CAUSES.items() if phrase in reason), OBSERVED)
    return Refusal(cause, f"the runtime says: {reason}", "replace the op, or move it to the edge of the model")


def _partitions(predicted: Placement, qnn: dict[Node, int], how_many: int) -> list[list[Unit]]:
    """The predicted units in the real partitions. One that the runtime inserts goes with a neighbour."""
    graph = predicted.graph
    partitions: list[list[Unit]] = [[] for _ in range(how_many)]
    for unit in predicted.units:
        readers = (reader for node in unit.nodes for tensor in node.writes() for reader in graph.consumers(tensor))
        writers = (writer for node in unit.nodes for tensor in node.reads() if (writer := graph.producer(tensor)))
        deciding = unit.origins[:1] or [origin for node in (*readers, *writers) for origin in node.origins]
        index = next((qnn[node] for node in deciding if node in qnn), None)
        if index is not None:
            partitions[index].append(unit)
    return partitions
