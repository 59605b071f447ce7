"""A model without the rounding that makes its results unsteady.

Where activations are rounded to 8 bits, the least change makes a value round the other way, and that grows from layer
to layer. An exact rewrite then looks as bad as a wrong one, unless both models are compared without that rounding.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from qnnlint.fix.names import Names
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.layers.quantisers import pairs_of

if TYPE_CHECKING:
    from pathlib import Path

    from qnnlint.fix.files import Drafts


def steadied(drafts: Drafts, draft: Path) -> Path:
    """Each Q and DQ only clips, and MatMulNBits computes in float. A draft that has neither is returned as it is."""
    model = drafts.load(draft)
    graph, names = model.graph, Names(model.graph)
    approximate = [node for node in graph.all_nodes() if node.op_type == "MatMulNBits"]
    changed = [node.attributes.pop("accuracy_level") for node in approximate if "accuracy_level" in node.attributes]
    values = ir.convenience.create_value_mapping(graph)
    pairs = [pair for pair in pairs_of(load_graph(draft)) if pair.codes.name in values]
    for pair in pairs:
        for dequantiser in pair.dequantisers:
            old = values[dequantiser.writes()[0].name].producer()
            quantiser = values[pair.codes.name].producer()
            assert old is not None
            assert quantiser is not None
            low, high = (
                names.initializer("bound", np.array(x, np.float32)) for x in (pair.encoding.low, pair.encoding.high)
            )
            raised = ir.node("Max", [quantiser.inputs[0], low], outputs=[ir.Value(name=names.value("raised"))])
            clipped = ir.node("Min", [raised.outputs[0], high])
            ir.convenience.replace_nodes_and_values(graph, old, [old], [raised, clipped], old.outputs, clipped.outputs)
    if not (changed or pairs):
        return draft
    common.RemoveUnusedNodesPass()(model)
    return drafts.save(model)
