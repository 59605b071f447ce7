"""What every rewrite may take for granted about the node that it is given, whatever a file claims."""

from __future__ import annotations

import numpy as np
import onnx

from qnnlint.model.graph import Node
from qnnlint.model.limits import MAX_VALUE_ELEMENTS

_MOST_FOLDED = 1 << 28  # elements of a constant that a rewrite may compute
_EXTENTS = ("dilations", "kernel_shape", "pads", "strides", "rotary_embedding_dim")
# ONNX has no schemas for the runtime's own ops. These are the attributes of theirs that rewrites compute with.
_RUNTIME_ATTRIBUTES = {
    **dict.fromkeys(("K", "N", "axis", "bits", "block_size", "group", "num_heads", "opset"), int),
    **dict.fromkeys(("alpha", "epsilon", "scale"), float),
    **dict.fromkeys(("activation_params", "qkv_hidden_sizes"), tuple),
    "activation": str,
}


def is_rewritable(node: Node) -> bool:
    return is_well_formed(node) and not _is_outsize(node)


def is_well_formed(node: Node) -> bool:
    """Whether the node has the operands and attributes of its op. Inference skips this where a type is unknown."""
    if not node.writes():
        return False
    if node.proto is None or not onnx.defs.has(node.op_type, node.domain):
        return all(isinstance(item, _RUNTIME_ATTRIBUTES.get(name, object)) for name, item in node.attributes.items())
    # The runtime has some ops, such as LayerNormalization, in opsets older than their schemas.
    in_opset = onnx.defs.has(node.op_type, node.opset, node.domain)
    schema = onnx.defs.get_schema(node.op_type, node.opset if in_opset else onnx.defs.onnx_opset_version(), node.domain)
    given = {attribute.name: attribute.type for attribute in node.proto.attribute}
    single = onnx.defs.OpSchema.FormalParameterOption.Single
    return (
        schema.min_input <= len(node.inputs) <= schema.max_input
        and all(node.input(position) for position, formal in enumerate(schema.inputs) if formal.option == single)
        and all(
            given[name] == formal.type.value if name in given else not formal.required  # type: ignore[attr-defined]
            for name, formal in schema.attributes.items()
        )
    )


def _is_outsize(node: Node) -> bool:
    """Rewrites make tables as long as an axis or a window, and a lint must stay small."""
    sizes = [dim for x in node.reads() + node.writes() if not x.constant for dim in x.shape or ()]
    sizes += [number for name in _EXTENTS for number in np.ravel(node.attributes.get(name, ())).tolist()]
    if any(isinstance(size, int) and abs(size) > MAX_VALUE_ELEMENTS for size in sizes):
        return True
    return any(x.constant and (x.size or 0) > _MOST_FOLDED for x in node.writes() if not node.is_qdq)
