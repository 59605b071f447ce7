"""Attention over a cache: its lengths, its rotary tables, and the inputs and outputs that carry it."""

import re

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import int_attribute

GQA = "GroupQueryAttention"
ROTARY_OPS = (GQA, "RotaryEmbedding")
_PAST = re.compile(r"past(?:_key_values)?(?=[._])")


def size_at(tensor: Tensor | None, axis: int, rank: int) -> int | None:
    """One size of a tensor of the given rank, if it is fixed."""
    size = tensor.shape[axis] if tensor is not None and tensor.shape and tensor.rank == rank else None
    return size if isinstance(size, int) else None


def rotary_rows(node: Node) -> int | None:
    """The number of positions that the node's table of cosines covers."""
    if node.op_type == GQA:
        return size_at(node.input(7), 0, 2) if int_attribute(node, "do_rotary", 0) else None
    return size_at(node.input(2 if node.domain else 1), 0, 2)


def head_size(node: Node) -> int | None:
    """That of a GroupQueryAttention, whose query holds the keys and values too when those are left out."""
    packed = 2 * int_attribute(node, "kv_num_heads", 0) * (node.input(1) is None)
    width, heads = size_at(node.input(0), 2, 3), int_attribute(node, "num_heads", 0) + packed
    return width // heads if width and heads > 0 else None


def cache_pairs(graph: Graph) -> list[tuple[Tensor, Tensor]]:
    """Each `past` input with the `present` output that continues it, by the names that exporters give them."""
    pasts = [tensor for tensor in graph.inputs if "past" in tensor.name and (tensor.rank or 0) > 2]
    outputs = {tensor.name: tensor for tensor in graph.outputs} if pasts else {}
    names = ((past, (_PAST.sub("present", past.name), past.name.replace("past", "present"))) for past in pasts)
    return [(past, outputs[name]) for past, both in names for name in dict.fromkeys(both) if name in outputs]


def is_present(graph: Graph, tensor: Tensor | None) -> bool:
    """Whether a tensor is the cache that a GroupQueryAttention returns, of which only the first slots are in use."""
    while (node := graph.producer(tensor)) is not None and node.op_type in ("Cast", "Identity"):
        tensor = node.input(0)
    return node is not None and node.op_type == GQA and tensor in node.outputs[1:3]


def gives_lengths(graph: Graph, mask: Tensor) -> bool:
    """Whether a GroupQueryAttention counts a mask's ones, which must then be at least as many as its tokens."""
    reached = {mask}
    for node in graph.nodes if graph.nodes_of(GQA) else ():
        if node.op_type == GQA and node.input(5) in reached:
            return True
        if not reached.isdisjoint(node.reads()):
            reached.update(node.writes())
    return False
