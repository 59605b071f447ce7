"""Where each node and tensor of the model is in the drawing, and what became of those that have no box."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from qnnlint.model.graph import Node, Tensor
from qnnlint.placement.placement import Placement
from qnnlint.report.html.ops import OpGraph

_CHANGES_NOTHING = "it changes nothing"
_INTO_CONV = "it is merged into the weights and bias of the convolution before it"
_FOLDED = "its result is the same on every run, so it is computed once, when the session is created"
_BY_OPTIMISER = {
    **dict.fromkeys(("NoopElimination", "CastElimination", "EliminateIdentity", "EliminateSlice"), _CHANGES_NOTHING),
    **dict.fromkeys(("ConvAddFusion", "ConvMulFusion", "ConvBNFusion"), _INTO_CONV),
    "EliminateDropout": "it does nothing outside training",
    "ExpandElimination": _CHANGES_NOTHING,
    "PreShapeNodeElimination": "only the shape of its result is read",
    "CommonSubexpressionElimination": "another node computes the same from the same operands",
    "ConstantFolding": "nothing needs its result once the constants are folded",
    "DoubleQDQPairsRemover": "two pairs of Q and DQ in a row become one",
    "FuseReluClip": "it is merged into the Clip after it",
    "GemmTransposeFusion": "it becomes an attribute of the Gemm beside it",
    "NotWhereFusion": "the Where after it swaps its operands instead",
    "Pad_Fusion": "it becomes the padding of the op after it",
    "ReshapeFusion": "the Reshape that it serves is rewritten without it",
    "TransposeOptimizer": "it goes when Transposes are moved together and cancelled",
    "": "it goes when the runtime rewrites the graph's layout for the target",
}
_WORKING_BACKWARDS = ("ConvAddFusion", "ConvMulFusion", "ConvBNFusion")


class Name(NamedTuple):
    name: str
    type: str  # a node's op type, or a tensor's type and shape
    op: int | None  # the box to show for it
    note: str = ""  # why that box has another name, or why there is none


class Names:
    def __init__(self, graph: OpGraph, placement: Placement) -> None:
        self._graph = graph
        self._placement = placement
        nodes = graph.neighbours.nodes
        self._owners = {inner: node for node in nodes for subgraph in node.subgraphs for inner in subgraph.nodes}
        self._nodes = {node: self._node(node) for node in nodes}
        inner = (tensor for node in nodes for subgraph in node.subgraphs for tensor in subgraph.initializers)
        self.stored = dict.fromkeys((*placement.original.initializers, *inner))  # the constants that the file holds

    def nodes(self) -> Iterator[Name]:
        yield from self._nodes.values()
        for tensor, name in self._placement.original.info.from_constant_nodes.items():
            reader = self._graph.neighbours.reader(tensor)
            note = "was optimised away: the runtime turns each Constant node into an initializer."
            shown = " The nearest op after it is shown." if reader else ""
            if name:
                yield Name(name, "Constant", self._graph.of_node[reader] if reader else None, note + shown)

    def tensors(self) -> dict[Tensor, Name]:
        """Those of the model as written, then those that only the runtime's graph has."""
        found: dict[Tensor, Name] = {}
        for tensor, op, note in self._tensors():
            if tensor not in found:
                found[tensor] = Name(tensor.name, tensor.describe(), op, note)
        return found

    def _tensors(self) -> Iterator[tuple[Tensor, int | None, str]]:
        graph, original = self._graph, self._placement.original
        yield from ((tensor, number, "") for number, tensor in enumerate(original.inputs))
        yield from (
            (tensor, op, "") for op, tensor in enumerate(original.outputs, len(graph.ops) - len(original.outputs))
        )
        yield from ((edge.tensor, edge.source, "is written by this op.") for edge in graph.edges)
        for node, name in self._nodes.items():
            gone = node not in graph.of_node
            note = f"is the result of a node that {name.note}" if gone else "is written by this op."
            yield from ((tensor, name.op, note) for tensor in node.writes())
        for number, op in enumerate(graph.ops):
            yield from ((constant.tensor, number, "is a constant that this op reads.") for constant in op.constants)
        for tensor in self.stored:
            if (reader := graph.neighbours.reader(tensor)) is None:
                yield tensor, None, "is a constant that no op reads, once the runtime has simplified the graph."
            else:
                yield tensor, graph.of_node[reader], "is a constant that goes into this op."

    def _node(self, node: Node) -> Name:
        graph = self._graph
        if (op := graph.of_node.get(node)) is not None:
            if graph.ops[op].nodes[0] is node:
                return Name(node.name, node.op_type, op)
            is_inside = self._owners.get(node) in graph.ops[op].nodes
            note = "lies inside this op, whose subgraphs are not drawn." if is_inside else "runs as part of this op."
            return Name(node.name, node.op_type, op, note)
        before, after = graph.neighbours.before(node), graph.neighbours.after(node)
        backwards = after is None or (before is not None and self._placement.removed_by.get(node) in _WORKING_BACKWARDS)
        nearest = before if backwards else after
        shown = f" The nearest op {'before' if backwards else 'after'} it is shown." if nearest else ""
        return Name(node.name, node.op_type, graph.of_node[nearest] if nearest else None, self._fate(node) + shown)

    def _fate(self, node: Node) -> str:
        optimiser = self._placement.removed_by.get(node)
        if optimiser is None and node in self._owners:
            return "was optimised away: it lies in a branch that is never taken, or whose result nothing needs."
        if optimiser is None:
            return "was optimised away: the runtime did not run it."
        why = _BY_OPTIMISER.get(optimiser, "the ops around it are rewritten without it")
        if optimiser == "ConstantFolding" and node.op_type == "If":
            why = "its condition is constant, so only the branch that is taken is kept"
        elif optimiser in ("ConstantFolding", "UnsqueezeElimination") and all(t.constant for t in node.writes()):
            why = _FOLDED
        by = f" by ONNX Runtime's {optimiser}" if optimiser else ""
        return f"was optimised away{by}: {why}."
