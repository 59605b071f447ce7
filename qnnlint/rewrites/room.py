"""Holds back the changes that would enlarge a model which is too large already, or would be so afterwards."""

from collections.abc import Iterable, Iterator

from qnnlint.analysis.memory import memory_of
from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.qnn.finalise.context_size import MOST_CONTEXT_BYTES
from qnnlint.qnn.storage import bytes_on_htp
from qnnlint.rewrites.edit import Change
from qnnlint.rewrites.fault import PlacedModel

_SLIGHT_BYTES = 1024  # the shapes, scalars and short tables that most rewrites bring


def that_fit(changes: Iterable[Change], model: PlacedModel) -> Iterator[Change]:
    """The changes that add no weights to speak of, and as many of the others as there is room for."""
    added = 0
    for change in changes:
        growth = _growth(change, model)
        if growth <= _SLIGHT_BYTES:
            yield change
        elif added + growth <= model.shared(_room):
            added += growth
            yield change


def _room(model: PlacedModel) -> float:
    """The bytes that may be added before the weights overflow one context, or the model its budget."""
    memory = memory_of(model.graph, model.target, model.placement)
    weights = (memory.weight_bytes or 0) + memory.cpu_weight_bytes
    in_context = MOST_CONTEXT_BYTES - weights if model.target.is_htp else float("inf")
    return in_context if model.max_memory is None else min(in_context, model.max_memory - memory.total_bytes)


def _growth(change: Change, model: PlacedModel) -> int:
    def size(nodes: Iterable[Node]) -> int:
        weights = _weights(nodes, model.graph)
        return sum(bytes_on_htp(weight) if model.target.is_htp else weight.nbytes or 0 for weight in weights)

    return size(node for edit in change.edits for node in edit.replacement) - size(edit.node for edit in change.edits)


def _weights(nodes: Iterable[Node], graph: Graph) -> set[Tensor]:
    """The stored tensors that the nodes read, at any depth, directly or through ops on constants."""
    nodes = [inner for node in nodes for inner in (node, *(n for body in node.subgraphs for n in body.walk()))]
    waiting = [tensor for node in nodes for tensor in node.reads()]
    seen: set[Tensor] = set()
    while waiting:
        if (tensor := waiting.pop()).constant and tensor not in seen:
            seen.add(tensor)
            if (maker := graph.producer(tensor)) is not None:
                waiting += maker.reads()
    return {tensor for tensor in seen if tensor.stored}
