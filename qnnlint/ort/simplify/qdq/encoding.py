"""What the Q and DQ rewrites ask about a node's scale and zero point."""

from typing import TypeGuard

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import is_initializer

Q, DQ = "QuantizeLinear", "DequantizeLinear"
_DOMAINS = ("", "com.microsoft")


def is_q(node: Node | None) -> TypeGuard[Node]:
    return node is not None and node.op_type == Q and _is_whole(node)


def is_dq(node: Node | None) -> TypeGuard[Node]:
    return node is not None and node.op_type == DQ and _is_whole(node)


def _is_whole(node: Node) -> bool:
    inputs = node.inputs
    return len(inputs) > 1 and all((inputs[0], inputs[1], node.outputs and node.outputs[0])) and node.domain in _DOMAINS


def is_scalar(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.shape in ((), (1,))


def is_per_tensor(node: Node) -> bool:
    """Whether the scale, and the zero point if there is one, are constant scalars."""
    return all(is_scalar(tensor) and is_initializer(tensor) for tensor in node.inputs[1:] if tensor is not None)
