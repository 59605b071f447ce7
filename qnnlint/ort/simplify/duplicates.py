"""Merges nodes that compute the same thing."""

from collections.abc import Hashable

from qnnlint.model.graph import Node, Tensor
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.simplify.folding import is_deterministic

# The runtime pools equal initializers once, before it folds anything, and only short ones of these types.
_POOLED_TYPES = frozenset({"float32", "float16", "float64", "int32", "int64"})
_MOST_POOLED_ELEMENTS = 8


class DuplicateMerger:
    def __init__(self, *, pools_constants: bool = True) -> None:
        self._pooled: dict[Tensor, Hashable] | None = None if pools_constants else {}

    def merge(self, editor: Editor) -> None:
        """The first in the runtime's order survives. DQ nodes never merge: each group needs its own."""
        if self._pooled is None:
            self._pooled = dict.fromkeys(t for t in editor.initializers() if t.dtype in _POOLED_TYPES)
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
                originals[self._signature(alike)] = alike
                first_alike[rough] = None
            original = originals.setdefault(self._signature(node), node)
            if original is not node:
                pairs = zip(node.writes(), original.writes(), strict=True)
                merged.update((old, new) for old, new in pairs if not editor.is_output(old))
                if not any(map(editor.is_output, node.outputs)):
                    editor.remove(node)

    def _signature(self, node: Node) -> Hashable:
        operands = tuple([tensor and self._identity(tensor) for tensor in node.inputs])
        attributes = frozenset([(name, _attribute_identity(value)) for name, value in node.attributes.items()])
        return node.op_type, node.domain, operands, attributes, tuple([tensor is None for tensor in node.outputs])

    def _identity(self, tensor: Tensor) -> Hashable:
        if self._pooled is None or tensor not in self._pooled:
            return tensor
        if self._pooled[tensor] is None:
            self._pooled[tensor] = _by_value(tensor, _MOST_POOLED_ELEMENTS)
        return self._pooled[tensor]


def _by_value(tensor: Tensor, most: int) -> Hashable:
    value = tensor.value(most) if tensor.size else None
    return tensor if value is None else (tensor.dtype, tensor.shape, value.tobytes())


def _attribute_identity(value: object) -> Hashable:
    if isinstance(value, Tensor):
        return _by_value(value, 1)
    return value if isinstance(value, int | float | str | bytes | tuple) else id(value)
