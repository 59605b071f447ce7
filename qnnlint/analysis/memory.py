"""How much memory a placed model needs: its weights, its live activations, and its inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TYPE_CHECKING

from qnnlint.qnn.finalise.vtcm import usable_vtcm
from qnnlint.qnn.storage import bytes_on_htp

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Tensor
    from qnnlint.placement.placement import Placement
    from qnnlint.qnn.unit import Unit
    from qnnlint.target import Target


@dataclass(frozen=True)
class Memory:
    """What the model needs on the target, in bytes, worked out without the compiler."""

    total_bytes: int
    """All weights, the peak of activations, the inputs and the outputs, as far as they are known."""
    weight_bytes: int | None
    """The weights as the target stores them. Null when a compiled model's binary does not say."""
    cpu_weight_bytes: int
    """The weights of the nodes that stay on the CPU."""
    peak_activation_bytes: int | None
    """The most that is live on the target at once, if no tensor is cut into tiles. Null for a compiled model."""
    peak_node: str | None
    """The node at which that peak is reached."""
    vtcm_bytes: int | None
    """The NPU's fast memory that the compiler may use. Null for the GPU."""
    input_bytes: int | None
    """Null when a shape is dynamic."""
    output_bytes: int | None
    """Null when a shape is dynamic."""


def memory_of(graph: Graph, target: Target, placement: Placement) -> Memory:
    """What can be known without the compiler. The GPU's layouts are unknown, so its tensors count as in the file."""
    peak, peak_node = None, None
    if placement.startup.contexts:
        weights = _compiled_weights(graph)
    else:
        taken = chain.from_iterable(placement.partitions)
        weights = placement.htp_weight_bytes if target.is_htp else _weights_in_file(taken)
        peak, peak_node = _peak(placement, bytes_on_htp if target.is_htp else _bytes_in_file)
    on_cpu = _weights_in_file(unit for unit, refusal in placement.refusals.items() if refusal.effect == "cpu")
    inputs, outputs = _total(graph.inputs), _total(graph.outputs)
    return Memory(
        total_bytes=sum(filter(None, (weights, on_cpu, peak, inputs, outputs))),
        weight_bytes=weights,
        cpu_weight_bytes=on_cpu,
        peak_activation_bytes=peak,
        peak_node=peak_node,
        vtcm_bytes=usable_vtcm(target) if target.is_htp else None,
        input_bytes=inputs,
        output_bytes=outputs,
    )


def _bytes_in_file(tensor: Tensor) -> int:
    return tensor.nbytes or 0


def _total(tensors: Sequence[Tensor]) -> int | None:
    return None if any(tensor.nbytes is None for tensor in tensors) else sum(map(_bytes_in_file, tensors))


def _weights_in_file(units: Iterable[Unit]) -> int:
    nodes = [node for unit in units for node in unit.nodes]
    nodes += [inner for node in nodes for body in node.subgraphs for inner in body.walk()]
    return sum(map(_bytes_in_file, {tensor for node in nodes for tensor in node.inputs if tensor and tensor.stored}))


def _compiled_weights(graph: Graph) -> int | None:
    from qnnlint.qnn.context_binary.graphs import Contexts

    return Contexts(graph).weight_bytes()


def _peak(placement: Placement, size_of: Callable[[Tensor], int]) -> tuple[int, str | None]:
    """The most bytes that are live at once, and where. A tensor lives from its first use in a partition to its last."""
    sizes: dict[object, int] = {}  # by type and shape, since layers repeat
    units = list(chain.from_iterable(placement.partitions))
    growth, step = [0] * (len(units) + 1), 0
    for partition in placement.partitions:
        counted_until: dict[Tensor, int] = {}
        for unit in map(placement.wiring.__getitem__, partition):
            for operand in unit.inputs + unit.outputs:
                if operand is None or (tensor := operand.tensor).source is not None:
                    continue
                if (size := sizes.get(form := (tensor.dtype, tensor.shape))) is None:
                    size = sizes[form] = size_of(tensor)
                growth[counted_until.get(tensor, step)] += size
                growth[step + 1] -= size
                counted_until[tensor] = step + 1
            step += 1
    live = list(accumulate(growth))
    step = live.index(peak := max(live))
    # A node that the runtime inserts has no name in the model, so the nearest that has one stands for it.
    named = (unit.origins[0].name for unit in chain(units[step:], reversed(units[:step])) if unit.origins)
    return peak, next(named, None) if peak else None
