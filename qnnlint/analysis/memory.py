"""How much memory a placed model needs: its weights, its live activations, and its inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from qnnlint.qnn.finalise.vtcm import usable_vtcm
from qnnlint.qnn.storage import bytes_on_htp, weights_on_htp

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
    partitions = [[placement.wiring[unit] for unit in units] for units in placement.partitions]
    taken = [unit for units in partitions for unit in units]
    peak, peak_node = None, None
    if placement.startup.contexts:
        weights = _compiled_weights(graph)
    else:
        weights = sum(weights_on_htp(taken).values()) if target.is_htp else _weights_in_file(taken)
        size_of = bytes_on_htp if target.is_htp else _bytes_in_file
        peaks = (_peak(units, size_of) for units in partitions)
        peak, peak_node = max(peaks, key=lambda found: found[0], default=(0, None))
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


def _peak(units: Sequence[Unit], size_of: Callable[[Tensor], int]) -> tuple[int, str | None]:
    """The most bytes that are live at once, and at which node. A tensor lives from its first use to its last."""
    sizes: dict[object, int] = {}  # by type and shape, since layers repeat
    last_use: dict[Tensor, int] = {}
    growth = [0] * (len(units) + 1)
    for step, unit in enumerate(units):
        for operand in unit.inputs + unit.outputs:
            if operand is None or (tensor := operand.tensor).source is not None:
                continue
            form = (tensor.dtype, tensor.shape)
            if (size := sizes.get(form)) is None:
                size = sizes[form] = size_of(tensor)
            growth[last_use.get(tensor, step - 1) + 1] += size
            growth[step + 1] -= size
            last_use[tensor] = step
    live = list(accumulate(growth))
    step = live.index(peak := max(live))
    # A node that the runtime inserts has no name in the model, so the nearest that has one stands for it.
    named = (unit.origins[0].name for unit in (*units[step:], *reversed(units[:step])) if unit.origins)
    return peak, next(named, None) if peak else None
