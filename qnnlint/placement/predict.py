"""The stages of session creation, in order."""

from collections.abc import Iterator
from itertools import chain

from qnnlint.model.graph import Graph, Node
from qnnlint.ops.cost import estimate_compute
from qnnlint.ort.loading import kernel_failures, load_failures
from qnnlint.ort.simplify.pipeline import simplify
from qnnlint.ort.verdict import DYNAMIC_SHAPE, IO_OFFLOAD, Failure, Refusal
from qnnlint.placement.assignment import Assignment
from qnnlint.placement.partitions import crossings
from qnnlint.placement.placement import Placement
from qnnlint.placement.sizes import size_faults, with_size_failures
from qnnlint.placement.startup import late_failures, start
from qnnlint.qnn import finalise
from qnnlint.qnn.finalise.context_size import oversized_context
from qnnlint.qnn.grouping.qdq import single
from qnnlint.qnn.judge import judge
from qnnlint.qnn.profile import profile_of
from qnnlint.qnn.storage import weights_on_htp
from qnnlint.qnn.unit import Unit
from qnnlint.target import Target

_ADDED = "the runtime adds a {} beside it, which falls back"


def place(graph: Graph, target: Target) -> Placement:
    """Predict what the runtime does with the graph."""
    profile, startup = profile_of(target), start(graph, target)
    simple, editor = simplify(
        graph, target, lambda node: judge(single(graph, node), profile) is None, profile.onnxruntime
    )
    assignment = Assignment(simple, editor, profile, startup)
    written = {unit: assignment.as_written(unit) for unit in assignment.units}
    placement = Placement(
        startup=startup,
        failures=[*load_failures(graph, target, profile.onnxruntime), *startup.failures, *editor.failures],
        graph=simple,
        units=list(written.values()),
        refusals={written[unit]: refusal for unit, refusal in assignment.refusals.items()},
        partitions=[[written[unit] for unit in partition] for partition in assignment.partitions],
        crossings=crossings(assignment.units, assignment.partitions),
        wiring=dict(zip(written.values(), written, strict=True)),
        original=graph,
        removed_by=editor.removed_by,
        cancelled=assignment.cancelled,
    )
    _map_to_own_nodes(assignment, placement)
    placement.helped_by_cpu = _helped_by_cpu(assignment, placement)
    placement.compute = _compute(graph, placement)
    weights = weights_on_htp(chain.from_iterable(assignment.partitions)) if target.is_htp else {}
    placement.htp_weight_bytes = sum(weights.values())
    if not startup.decides:
        if target.is_gpu:
            from qnnlint.qnn.gpu_qdq import gpu_qdq_failures

            placement.failures += gpu_qdq_failures(graph)
        placement.failures += _provider_failures(assignment)
        placement.failures += oversized_context(assignment.partitions, weights)
        placement.failures += finalise.failures(assignment.final_graph, assignment.partitions, profile)
    placement.failures += kernel_failures(_fallen_back(assignment), profile.onnxruntime)
    placement.size_faults = size_faults(graph, target, placement.qnn_nodes, placement.cpu_nodes)
    placement.failures = with_size_failures(graph, placement.failures, placement.size_faults)
    needing_cpu = placement.cpu_nodes | placement.helped_by_cpu
    placement.failures += late_failures(graph, target, needing_cpu, chain.from_iterable(placement.partitions))
    return placement


def _members(unit: Unit) -> Iterator[Node]:
    """A unit's nodes, and all that their subgraphs hold."""
    for node in unit.nodes:
        yield node
        for subgraph in node.subgraphs:
            yield from subgraph.walk()


def _fallen_back(assignment: Assignment) -> Iterator[tuple[Node, Refusal]]:
    for unit, why in assignment.refusals.items():
        if why.effect == "cpu":
            yield from ((node, why) for node in _members(unit))


def _map_to_own_nodes(assignment: Assignment, placement: Placement) -> None:
    """A node of the model is on the CPU if any part or copy of it is."""
    qnn, cpu, unknown = placement.qnn_nodes, placement.cpu_nodes, placement.unknown_nodes
    numbers = {unit: number for number, partition in enumerate(assignment.partitions) for unit in partition}
    for unit in assignment.units:
        refusal = assignment.refusals.get(unit)
        # The subgraphs of an expanded function hold none of the model's own nodes.
        for node in _members(unit) if unit.node.subgraphs and unit.node.proto is not None else unit.nodes:
            for origin in node.origins:
                if refusal is not None and refusal.effect == "cpu":
                    cpu.setdefault(origin, refusal)
                    continue
                qnn.setdefault(origin, numbers[unit])
                if refusal is not None and refusal.effect == "unknown":
                    unknown.setdefault(origin, refusal)
    for node in cpu:
        qnn.pop(node, None)
        unknown.pop(node, None)


def _helped_by_cpu(assignment: Assignment, placement: Placement) -> dict[Node, Refusal]:
    """Added nodes that fall back, each put down to the model's nearest node, unless that falls back itself."""
    added = {unit: why for unit, why in assignment.refusals.items() if why.effect == "cpu" and not unit.node.origins}
    helped: dict[Node, Refusal] = {}
    for unit, why in added.items():
        if not unit.node.is_qdq and why.cause != DYNAMIC_SHAPE:
            neighbours = _own_neighbours(assignment.final_graph, unit.node)
            if neighbours and not any(node in placement.cpu_nodes for node in neighbours):
                helped.setdefault(neighbours[0], why._replace(reason=f"{_ADDED.format(unit.op_type)}: {why.reason}"))
    return helped


def _own_neighbours(graph: Graph, node: Node) -> list[Node]:
    """The nearest of the model's own ops before and after a node."""
    before = after = node
    while (before.is_qdq or not before.origins) and (earlier := graph.producer(before.input(0))) is not None:
        before = earlier
    while (after.is_qdq or not after.origins) and (later := graph.consumers(after.output())):
        after = later[0]
    return [near.origins[0] for near in (before, after) if near.origins and not near.is_qdq]


def _compute(graph: Graph, placement: Placement) -> dict[Node, float]:
    """Q and DQ cost nothing where they only mark a type: on the target, and at the model's edge."""
    cpu = placement.cpu_nodes
    free = {
        node: 0.0
        for node in (*placement.qnn_nodes, *cpu)
        if node.is_qdq and (node not in cpu or cpu[node].cause == IO_OFFLOAD)
    }
    counts = estimate_compute(graph, [node for node in (*placement.qnn_nodes, *cpu) if node not in free]) | free
    if placement.startup.contexts and cpu:
        from qnnlint.qnn.context_binary.graphs import Contexts

        counts |= {node: max(counts[node], it) for node, it in Contexts(graph).operations().items() if node in counts}
    return counts


def _provider_failures(assignment: Assignment) -> list[Failure]:
    return [
        Failure(refusal, unit.origins)
        for unit, refusal in assignment.refusals.items()
        if refusal.effect not in ("cpu", "unknown")
    ]
