"""A plan in the words of `onnxruntime.quantization`, for the user's own pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qnnlint.fix.precision.plan import ACTIVATIONS, FLOAT, PER_CHANNEL, RESIDUAL, WEIGHTS, WIDER, Plan, channel_axis

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph
    from qnnlint.runtime_check.layers.quantisers import Pair
    from qnnlint.schemas.fixes import TensorOverride


def overrides_of(plan: Plan, originals: Sequence[Graph]) -> dict[str, TensorOverride]:
    """By the float model's tensor names. The quantiser adds the converts by itself."""
    overrides: dict[str, TensorOverride] = {}
    for lift in plan.lifts:
        node, axis = lift.loss.node, channel_axis(lift.loss.node)
        weight = next((each for each in lift.loss.weights if each.tensor is node.input(1)), None)
        if lift.kind in (PER_CHANNEL, WEIGHTS) and weight is not None and axis is not None:
            quant_type = "QInt16" if node in plan.wide_weights else "QInt8"
            overrides[weight.original_name] = {"quant_type": quant_type, "axis": axis, "symmetric": True}
        pairs = plan.tensors_of(lift) or [pair for pair in plan.pairs if plan.writer(pair) is node]
        for pair in pairs if lift.kind not in (PER_CHANNEL, FLOAT) and node not in plan.floats else ():
            override, encoding = overrides.setdefault(_name(plan, pair), {}), plan.written_encoding(pair)
            if lift.kind in (ACTIVATIONS, WEIGHTS, RESIDUAL):
                override["quant_type"] = "QUInt16"
            elif lift.kind == WIDER:
                override["rmin"], override["rmax"] = encoding.low, encoding.high
    known = {x.name for graph in originals for node in graph.nodes for x in (*node.reads(), *node.writes())}
    return {name: override for name, override in overrides.items() if name in known}


def _name(plan: Plan, pair: Pair) -> str:
    """The quantiser gives an output's name to its DQ."""
    results = (node.writes()[0] for node in pair.dequantisers)
    return next((x.name for x in results if plan.graph.is_output(x)), pair.source.name)
