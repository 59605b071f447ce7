"""Groups a simplified graph into units and has each judged."""

from qnnlint.model.graph import Graph, Tensor
from qnnlint.placement.support import judge
from qnnlint.placement.unit import Operand, Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target


def group(graph: Graph, target: Target) -> tuple[list[Unit], dict[Unit, Refusal]]:
    """Every node of the graph in exactly one unit, in topological order, and the refusals among them."""

    def operand(tensor: Tensor | None) -> Operand | None:
        if tensor is None:
            return None
        at_edge = graph.is_input(tensor) or graph.is_output(tensor)
        return Operand(tensor, tensor.stored and not tensor.overridable, None, at_edge)

    units = [Unit(n, (n,), tuple(map(operand, n.inputs)), tuple(map(operand, n.outputs))) for n in graph.nodes]
    return units, {unit: refusal for unit in units if (refusal := judge(unit, target)) is not None}
