"""Constants, as the runtime's optimiser sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from qnnlint.model.graph import Node, Tensor

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_MOST_INTEGERS = 4096


class Computed:
    """The elements of a tensor that a rewrite made."""

    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[], Array | None]) -> None:
        self._compute = compute

    def load(self) -> Array | None:
        return self._compute()

    def chunks(self) -> Iterator[Array]:
        value = self.load()
        if value is not None:
            yield value.reshape(-1)


def as_initializer(tensor: Tensor) -> Tensor:
    """A computed constant, as it is once the runtime has folded it."""
    return Tensor(tensor.name, tensor.dtype, tensor.shape, stored=True, source=tensor.source or Computed(lambda: None))


def is_initializer(tensor: Tensor | None) -> bool:
    """Whether the optimiser may rely on the tensor's value."""
    return tensor is not None and tensor.stored and not tensor.overridable


def scalar(tensor: Tensor | None) -> float | None:
    """The number in an initializer of one element."""
    if tensor is None or not tensor.stored or tensor.size != 1 or tensor.dtype.startswith(("string", "complex")):
        return None
    value = tensor.value()
    return None if value is None or value.size != 1 else float(value.reshape(-1)[0])


def integers(tensor: Tensor | None) -> list[int] | None:
    """The elements of a short integer initializer."""
    if tensor is None or not tensor.stored or tensor.dtype not in ("int64", "int32"):
        return None
    value = tensor.value(_MOST_INTEGERS)
    return None if value is None else list(value.reshape(-1).tolist())


def int_attribute(node: Node, name: str, default: int) -> int:
    value = node.attributes.get(name)
    return value if isinstance(value, int) else default


def ints_attribute(node: Node, name: str) -> list[int] | None:
    value = node.attributes.get(name)
    return list(value) if isinstance(value, tuple) and all(isinstance(item, int) for item in value) else None


def listed(node: Node, name: str, position: int) -> list[int] | None:
    """Integers that older opsets hold in an attribute and newer ones in an operand, such as `axes`."""
    return ints_attribute(node, name) if name in node.attributes else integers(node.input(position))


def is_op(node: Node | None, *op_types: str) -> bool:
    """Whether the node is one of these ops of ONNX's own domain."""
    return node is not None and node.op_type in op_types and not node.domain


def other_operand(node: Node, tensor: Tensor | None) -> Tensor | None:
    """The second operand of a binary op, given one of them."""
    if len(node.inputs) != 2 or tensor not in node.inputs:
        return None
    return node.inputs[node.inputs[0] is tensor]
