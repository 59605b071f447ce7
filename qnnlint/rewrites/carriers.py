"""Tensors that no HTP op takes, and the form in which their elements can travel instead."""

from __future__ import annotations

import math

from qnnlint.model.graph import Graph, Node, Tensor

MAX_RANK = 5
COMMON_RANK = 4  # the highest that every op takes, in every type
CARRIER_TYPES = {
    "float64": "float32",
    "bfloat16": "float32",
    "int8": "int32",
    "int16": "int32",
    "uint16": "int32",
    "uint64": "int64",
}


def is_foreign(tensor: Tensor) -> bool:
    return tensor.dtype in CARRIER_TYPES or (tensor.rank or 0) > MAX_RANK


def carrier_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape with its leading axes merged, if there are too many."""
    if len(shape) <= MAX_RANK:
        return shape
    return (math.prod(shape[: 1 - COMMON_RANK]), *shape[1 - COMMON_RANK :])


def is_adapter(node: Node) -> bool:
    """Whether a node only converts to or from a foreign tensor. Two adapters that meet cancel out."""
    return node.op_type in ("Cast", "Reshape") and any(map(is_foreign, (node.reads()[0], *node.writes())))


def foreign_regions(graph: Graph) -> dict[Node, list[Node]]:
    """For each node that touches a foreign activation, all that are joined to it by such tensors.

    A region moves to the NPU as a whole or not at all. Q and DQ take their own types, so they join none.
    """

    def links(node: Node) -> list[Tensor]:
        tensors = [tensor for tensor in node.reads() + node.writes() if is_foreign(tensor) and not tensor.constant]
        return [tensor for tensor in tensors if not node.is_qdq or (tensor.rank or 0) > MAX_RANK]

    regions: dict[Node, list[Node]] = {}
    crossed: set[Tensor] = set()
    for start in graph.nodes:
        if start in regions or not links(start):
            continue
        region = regions[start] = [start]
        for node in region:
            for tensor in (tensor for tensor in links(node) if tensor not in crossed):
                crossed.add(tensor)
                for other in (graph.producer(tensor), *graph.consumers(tensor)):
                    if other is not None and other not in regions:
                        regions[other] = region
                        region.append(other)
    return regions
