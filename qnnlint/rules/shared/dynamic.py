"""Who is to blame for each node that a dynamic shape keeps off the target."""

from __future__ import annotations

import re
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.limits import MAX_RANK
from qnnlint.ops.attention import GQA, head_size
from qnnlint.placement.placement import Placement
from qnnlint.qnn.unit import Unit
from qnnlint.rules.rule import Context
from qnnlint.rules.shared.refusals import REPORTED_ELSEWHERE
from qnnlint.rules.shared.unoptimised import optimiser_loss


class Region(NamedTuple):
    start: Node  # in the simplified graph: its operands are static and its result is not
    cause: list[Node]  # the model's own nodes behind `start`
    dragged: list[Node]


class Blame(NamedTuple):
    open_dims: dict[str, int]  # the inputs' symbolic dimensions, each with a plausible size
    fixed: Placement  # with those sizes
    by_inputs: list[Node]  # what the symbolic inputs keep on the CPU
    regions: list[Region]
    refused: list[tuple[Unit, list[Node]]]  # units of `fixed` that fall back for other causes, and their own nodes


def symbolic_dims(graph: Graph) -> dict[str, int]:
    dims: dict[str, int] = {}
    for node in graph.nodes_of(GQA):
        past, size = node.input(3), head_size(node)
        if size and graph.is_input(past) and past and past.shape and isinstance(past.shape[-1], str):
            dims[past.shape[-1]] = size
    for tensor in graph.inputs:
        for axis, dim in enumerate(tensor.shape or ()):
            if isinstance(dim, str):
                dims.setdefault(dim, _plausible_size(dim.lower(), axis, tensor.rank or 0))
    return dims


def _plausible_size(name: str, axis: int, rank: int) -> int:
    if "batch" in name or (axis == 0 and rank > 1):
        return 1
    if re.search("seq|token|len|time|frame", name):
        return 128
    if "channel" in name or (rank == 4 and axis == 1):
        return 3
    return 224 if rank == 4 else 128


def _is_dynamic(tensor: Tensor) -> bool:
    return tensor.container == "tensor" and tensor.static_shape is None


def blame(ctx: Context) -> Blame:
    """Place the model again with its inputs fixed: what is still dynamic then is some op's doing."""
    placement = ctx.placement
    # No size that is fixed now moves a node of a compiled model, or is worth fixing.
    is_compiled = bool(placement.startup.contexts)
    open_dims = {} if is_compiled else symbolic_dims(ctx.graph)
    fixed = ctx.placement_with(open_dims) if open_dims and placement.cpu_nodes else placement
    if len(fixed.graph.info.invalid_nodes) > len(ctx.graph.info.invalid_nodes) or (
        len(fixed.size_faults) > len(placement.size_faults)
    ):
        fixed = placement  # the guessed sizes do not fit this model
    unoptimised = set(loss.nodes) if (loss := ctx.shared(optimiser_loss)) else set()  # they have a rule of their own
    on_cpu = {node.name: node for node in placement.cpu_nodes if node not in unoptimised}
    fallbacks = [unit for unit, refusal in fixed.refusals.items() if refusal.effect == "cpu"]
    starts = _starts(fixed.graph) if fallbacks else {}
    regions: dict[Node, Region] = {}
    refused = []
    explained: set[Node] = set()

    def own(nodes: tuple[Node, ...]) -> list[Node]:
        return [on_cpu[node.name] for node in nodes if node.name in on_cpu]

    for unit in fallbacks:
        nodes = own(unit.origins)
        tensors = [tensor for node in unit.nodes for tensor in node.reads() + node.writes()]
        if fixed.refusals[unit].cause in REPORTED_ELSEWHERE:
            continue
        if not is_compiled and any(map(_is_dynamic, tensors)):
            start = next(filter(None, map(starts.get, filter(_is_dynamic, tensors))), None)
            if start is None:
                continue
            regions.setdefault(start, Region(start, own(start.origins), [])).dragged.extend(nodes)
        else:
            refused.append((unit, nodes))
        explained.update(nodes)
    from_inputs = bool(open_dims) or any(map(_is_dynamic, ctx.graph.inputs))
    by_inputs = [
        node
        for node, refusal in placement.cpu_nodes.items()
        if node not in explained and node not in unoptimised and from_inputs and refusal.cause not in REPORTED_ELSEWHERE
    ]
    # An op that cannot take its input has no result to speak of, so its open shape is not the data's doing.
    real = [each for each in regions.values() if each.dragged and placement.size_faults.keys().isdisjoint(each.cause)]
    return Blame(open_dims, fixed, by_inputs, real, refused)


def _starts(graph: Graph) -> dict[Tensor, Node | None]:
    """For each dynamic tensor, and each number taken from one's shape, the op where that began; None for an input."""
    starts: dict[Tensor, Node | None] = {tensor: None for tensor in graph.inputs if _is_dynamic(tensor)}
    sizes: set[Tensor] = set()
    for node in graph.walk():
        reads = node.reads()
        inherited = [starts[tensor] for tensor in reads if tensor in starts]
        start = next(filter(None, inherited), None) if inherited else node
        measures = bool(inherited) and (node.op_type in ("Shape", "Size") or not sizes.isdisjoint(reads))
        for tensor in node.writes():
            is_size = measures and (tensor.rank or 0) <= 2 and (tensor.size or 0) <= 2 * MAX_RANK
            if is_size:
                sizes.add(tensor)
            if is_size or _is_dynamic(tensor):
                starts[tensor] = start
    return starts
