"""The one way to read a constant or an attribute. A faulty model may lack either, or hold it in the wrong type."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.graph import Node, Tensor

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_MOST_LISTED = 4096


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
    """Whether the runtime may rely on the tensor's value: it is stored, and no caller can replace it."""
    return tensor is not None and tensor.stored and not tensor.overridable


def is_numeric(tensor: Tensor) -> bool:
    return tensor.container == "tensor" and tensor.dtype not in ("", "string", "complex64", "complex128")


def dims_of(tensor: Tensor | None) -> tuple[int, ...]:
    """The static shape; empty if there is none."""
    return (tensor and tensor.static_shape) or ()


def scalar(tensor: Tensor | None) -> float | None:
    """The value of a constant of one element, whether it is stored or follows from stored ones."""
    value = tensor.value(most=1) if tensor is not None and is_numeric(tensor) else None
    return float(value.item()) if value is not None and value.size == 1 else None


def stored_scalar(tensor: Tensor | None) -> float | None:
    """The same, as the runtime sees it, which knows a computed constant only once it has folded it."""
    return scalar(tensor) if tensor is not None and tensor.stored else None


def floats(tensor: Tensor | None) -> Array | None:
    """The elements of a constant, in a row."""
    value = tensor.value() if tensor is not None and is_numeric(tensor) else None
    return None if value is None or not value.size else value.astype(np.float64).reshape(-1)


def numbers(tensor: Tensor | None) -> list[float]:
    """The elements of a short constant; none if there is no such thing."""
    value = tensor.value(_MOST_LISTED) if tensor is not None and is_numeric(tensor) else None
    return [] if value is None else list(value.reshape(-1).tolist())


def integers(tensor: Tensor | None, *, computed: bool = False) -> list[int] | None:
    """The elements of a short integer initializer or, with `computed`, of any such constant."""
    if tensor is None or not (tensor.stored or computed) or tensor.dtype not in ("int64", "int32"):
        return None
    value = tensor.value(_MOST_LISTED)
    return None if value is None else list(value.reshape(-1).tolist())


def int_attribute(node: Node, name: str, default: int) -> int:
    value = node.attributes.get(name)
    return value if isinstance(value, int) else default


def float_attribute(node: Node, name: str, default: float) -> float:
    """The default also stands for a value that is not finite."""
    value = node.attributes.get(name)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else default


def ints_attribute(node: Node, name: str) -> list[int] | None:
    value = node.attributes.get(name)
    return list(value) if isinstance(value, tuple) and all(isinstance(item, int) for item in value) else None


def sized_attribute(node: Node, name: str, count: int, default: int) -> tuple[int, ...]:
    """An attribute that should hold exactly `count` integers."""
    values = ints_attribute(node, name)
    return tuple(values) if values is not None and len(values) == count else (default,) * count


def listed(node: Node, name: str, position: int, *, computed: bool = False) -> list[int] | None:
    """Integers that older opsets hold in an attribute and newer ones in an operand, such as `axes`."""
    return ints_attribute(node, name) if name in node.attributes else integers(node.input(position), computed=computed)


def axis_of(node: Node, default: int) -> int:
    """The `axis` attribute, counted from the front of the first operand."""
    data = node.input(0)
    return int_attribute(node, "axis", default) % max((data and data.rank) or 0, 1)


def is_op(node: Node | None, *op_types: str) -> bool:
    """Whether the node is one of these ops of ONNX's own domain."""
    return node is not None and node.op_type in op_types and not node.domain


def other_operand(node: Node, tensor: Tensor | None) -> Tensor | None:
    """The second operand of a binary op, given one of them."""
    if len(node.inputs) != 2 or tensor not in node.inputs:
        return None
    return node.inputs[node.inputs[0] is tensor]


def scalar_operand(node: Node) -> float | None:
    """The number that a binary op combines with its other operand."""
    return next((scalar(tensor) for tensor in node.reads() if tensor.constant), None)
