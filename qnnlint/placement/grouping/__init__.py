"""Groups a simplified graph into units and has each judged."""

from qnnlint.model.graph import Graph
from qnnlint.placement.grouping.qdq import DQ, Q, node_units
from qnnlint.placement.support import judge
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import IO_OFFLOAD, Refusal
from qnnlint.target import Target

_OFFLOADED = Refusal(
    IO_OFFLOAD,
    "the provider leaves quantisation of the model's inputs and outputs to the CPU",
    "set the provider option offload_graph_io_quantization=0, or feed and read the quantised tensors directly",
)


def group(graph: Graph, target: Target) -> tuple[list[Unit], dict[Unit, Refusal]]:
    """Every node of the graph in exactly one unit, in topological order, and the refusals among them."""
    units = node_units(graph)
    offloads = target.offloads_io_quantisation
    refusals = {}
    for unit in units:
        refusal = _OFFLOADED if offloads and _is_at_edge(graph, unit) else judge(unit, target)
        if refusal is not None:
            refusals[unit] = refusal
    return units, refusals


def _is_at_edge(graph: Graph, unit: Unit) -> bool:
    node = unit.node
    return (node.op_type == Q and graph.is_input(node.input(0))) or (
        node.op_type == DQ and graph.is_output(node.output())
    )
