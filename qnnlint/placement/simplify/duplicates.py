"""Merges nodes that compute the same thing."""

from collections.abc import Hashable

from qnnlint.model.graph import Node, Tensor
from qnnlint.placement.simplify.editor import Editor
from qnnlint.placement.simplify.folding import is_deterministic

# The runtime pools equal initializers, but only short ones of these types.
_POOLED_TYPES = frozenset({"float32", "float16", "float64", "int32", "int64"})
_MOST_POOLED_ELEMENTS = 8


def merge_duplicates(editor: Editor) -> None:
    """The first in the runtime's order survives. DQ nodes never merge: each group needs its own."""
    merged: dict[Tensor, Tensor] = {}
    first_alike: dict[Hashable, Node | None] = {}
    originals: dict[Hashable, Node] = {}
    for node in editor.nodes():
        if merged:
            editor.substitute(node, merged)
        if node.op_type == "DequantizeLinear":
            continue
        # Few nodes share even their op and computed operands, and the rest is dear to compare.
        rough = (node.op_type, *[tensor for tensor in node.inputs if tensor is not None and not tensor.stored])
        alike = first_alike.setdefault(rough, node)
        if alike is node or not is_deterministic(node):
            continue
        if alike is not None:
            originals[_signature(alike)] = alike
            first_alike[rough] = None
        original = originals.setdefault(_signature(node), node)
        if original is not node:
            pairs = zip(node.writes(), original.writes(), strict=True)
            merged.update((old, new) for old, new in pairs if not editor.is_output(old))
            if not any(map(editor.is_output, node.outputs)):
                editor.remove(node)


def _signature(node: Node) -> Hashable:
    attributes = frozenset([(name, _attribute_identity(value)) for name, value in node.attributes.items()])
    outputs = tuple([tensor is None for tensor in node.outputs])
    return (
        node.op_type,
        node.domain,
        tuple([tensor and _identity(tensor) for tensor in node.inputs]),
        attributes,
        outputs,
    )


def _identity(tensor: Tensor) -> Hashable:
    if tensor.stored and tensor.dtype in _POOLED_TYPES and tensor.size:
        value = tensor.value(_MOST_POOLED_ELEMENTS)
        if value is not None:
            return tensor.dtype, tensor.shape, value.tobytes()
    return tensor


def _attribute_identity(value: object) -> Hashable:
    if isinstance(value, Tensor):
        return _identity(value) if value.size == 1 else value
    return value if isinstance(value, int | float | str | bytes | tuple) else id(value)
