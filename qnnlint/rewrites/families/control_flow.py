"""Branches and loops, flattened into the main graph."""

from collections.abc import Sequence

import numpy as np

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, number, operand, value, weights
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite

_MOST_NODES = 2000


def _inline(b: Builder, body: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
    """A copy of a subgraph's nodes, and what stands for its outputs."""
    require(len(body.inputs) == len(arguments))
    known: dict[Tensor | None, Tensor] = dict(zip(body.inputs, arguments, strict=True))

    def outer(x: Tensor) -> Tensor:
        if x not in known and x.constant:
            known[x] = b.later(x.dtype, dims(x), lambda: weights(x))
        return known.get(x, x)

    for node in body.nodes:
        operands = [x and outer(x) for x in node.inputs]
        if node.op_type == "Identity":
            known[node.output()] = outer(operand(node))
        elif not all(x.constant for x in node.writes()) or node.is_qdq:
            copy = b.same(node, operands) if node.domain or node.is_qdq else b.like(node, *operands)
            known.update(zip(node.outputs, copy, strict=True))
    require(len(b.nodes) <= _MOST_NODES)
    return [outer(x) for x in body.outputs]


def _may_raise(node: Node) -> bool:
    """Whether a node can fail on values that the condition was there to keep from it."""
    picks = node.op_type.startswith(("Gather", "Scatter"))
    divides = node.op_type in ("Div", "Mod") and "int" in operand(node).dtype
    return (picks or divides) and not operand(node, 1).constant


@rewrite("compute both branches of an If, and choose with Where", "If")
def flatten_if(b: Builder, node: Node) -> list[Tensor]:
    condition, branches = operand(node), (node.attributes["then_branch"], node.attributes["else_branch"])
    if condition.constant:
        return _inline(b, branches[0 if number(condition) else 1], ())
    require(not any(_may_raise(inner) for branch in branches for inner in branch.nodes))
    require(len(branches[0].outputs) == len(branches[1].outputs))
    pairs = zip(*(_inline(b, branch, ()) for branch in branches), strict=True)
    return [b.Where(b.reshape(condition, (1,)), *pair) for pair in pairs]


@rewrite("unroll a Loop with a fixed number of turns", "Loop")
def unroll_loop(b: Builder, node: Node) -> list[Tensor]:
    turns, body = int(number(node.input(0))), node.attributes["body"]
    require(0 < turns <= _MOST_NODES)
    going, state = node.input(1) or b.constant(True, "bool"), [operand(node, at) for at in range(2, len(node.inputs))]
    require(len(body.outputs) > len(state))
    scans = []
    for turn in range(turns):
        require(node.input(1) is None or value(going).all())
        going, *results = _inline(
            b, body, [b.constant(np.full(body.inputs[0].static_shape or (), turn)), going, *state]
        )
        state = results[: len(state)]
        scans.append([b.reshape(x, (1, *dims(x))) for x in results[len(state) :]])
    return [*state, *(b.concat(parts, 0) for parts in zip(*scans, strict=True))]
