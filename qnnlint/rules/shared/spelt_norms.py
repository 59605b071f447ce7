"""Norms that are spelt out in plain ops, and whether anything fuses them again."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from qnnlint.model.values import scalar
from qnnlint.ops.readers import real_readers
from qnnlint.rules.shared.numbers import Numbers

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.rules.rule import Context

_FLOORS = ("Add", "Clip", "Max")
_HTP_RMS_NORM = ("Pow", "ReduceMean", "Add", "Sqrt", "Reciprocal", "Mul", "Mul")


class SpeltNorm(NamedTuple):
    nodes: tuple[Node, ...]  # from the square to the root; a ReduceL2 is both
    reduce: Node
    fused: bool  # by the runtime, the provider or HTP itself, into an op that does not overflow
    gain: Node | None = None  # the last Mul of a norm that HTP itself fuses


def spelt_norms(ctx: Context) -> list[SpeltNorm]:
    """Those that HTP computes in fp16. Get them with `ctx.shared`."""
    numbers = ctx.shared(Numbers)
    norms = [SpeltNorm((node,), node, bool(numbers.fp16[node].fusion)) for node in numbers.fp16_of("ReduceL2")]
    for square in numbers.fp16_of("Pow", "Mul"):
        squares = scalar(square.input(1)) == 2 if square.op_type == "Pow" else square.input(0) is square.input(1)
        nodes = _up_to_root(ctx.graph, square) if squares else ()
        if nodes:
            unit = numbers.fp16[square]
            gain = _htp_gain(ctx.placement.graph, unit.node)
            fused = gain is not None or unit is numbers.fp16.get(nodes[1])
            norms.append(SpeltNorm(nodes, nodes[1], fused, gain))
    return norms


def _next(graph: Graph, node: Node, *op_types: str) -> Node | None:
    return next((reader for reader, _ in real_readers(graph, node.output()) if reader.op_type in op_types), None)


def _up_to_root(graph: Graph, square: Node) -> tuple[Node, ...]:
    reduce = _next(graph, square, "ReduceMean", "ReduceSum", "GlobalAveragePool")
    if reduce is None:
        return ()
    nodes = [square, reduce]
    for step in (("Div", "Mul"), _FLOORS):  # a sum made a mean or an unbiased variance, then the epsilon
        if (node := _next(graph, nodes[-1], *step)) and any(tensor.constant for tensor in node.reads()):
            nodes.append(node)
    root = _next(graph, nodes[-1], "Sqrt", "Pow")
    return (*nodes, root) if root and (root.op_type == "Sqrt" or scalar(root.input(1)) in (0.5, -0.5)) else ()


def _htp_gain(graph: Graph, square: Node) -> Node | None:
    """HTP's compiler fuses one spelling of RMSNorm, with every operand in this very order."""
    line = [square]
    for op_type in _HTP_RMS_NORM[1:]:
        result = line[-1].output()
        readers = graph.consumers(result)
        if len(readers) != 1 or readers[0].op_type != op_type or graph.is_output(result):
            return None
        line.append(readers[0])
    _, mean, steadied, _, _, scaled, gained = line
    x, gamma = square.input(0), gained.input(1)
    in_order = steadied.input(0) is mean.output() and scaled.input(0) is x and gained.input(0) is scaled.output()
    if square.op_type != "Pow" or not in_order or gamma is None or not gamma.constant:
        return None
    return gained if _keeps_all_but_last(x, mean.output()) else None


def _keeps_all_but_last(before: Tensor | None, after: Tensor | None) -> bool:
    if before is None or after is None or not before.shape:
        return False
    return after.shape == (*before.shape[:-1], 1)
