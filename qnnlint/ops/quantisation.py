"""Quantisation parameters: how a QuantizeLinear or DequantizeLinear maps integers to real numbers."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

from qnnlint.model.dtypes import DTYPE_BITS, INTEGERS
from qnnlint.model.values import floats, int_attribute, is_initializer, scalar

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Node, Tensor

Q, DQ = "QuantizeLinear", "DequantizeLinear"
PER_TENSOR, PER_CHANNEL, BLOCKED = "per-tensor", "per-channel", "blocked"
BLANK_RANGE = 1.1e-4  # what the quantiser gives a tensor in which it saw only zeros
INTEGER_LIMITS: dict[str, tuple[int, int]] = {
    name: (0, 2 ** DTYPE_BITS[name] - 1)
    if name[0] == "u"
    else (-(2 ** (DTYPE_BITS[name] - 1)), 2 ** (DTYPE_BITS[name] - 1) - 1)
    for name in INTEGERS
}


class Encoding(NamedTuple):
    """The values of parameters that hold for a whole tensor."""

    dtype: str
    scale: float
    zero_point: float

    @property
    def bits(self) -> int:
        return DTYPE_BITS[self.dtype]

    @property
    def low(self) -> float:
        return (INTEGER_LIMITS[self.dtype][0] - self.zero_point) * self.scale

    @property
    def high(self) -> float:
        return (INTEGER_LIMITS[self.dtype][1] - self.zero_point) * self.scale

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def reach(self) -> float:
        """The largest magnitude that it holds."""
        return max(self.high, -self.low)

    def is_spoilt_by(self, error: float) -> bool:
        """Whether an RMS error passes 5% of a tensor's usual size. Calibration meets some eight times that size."""
        return error > 0.05 * self.reach / 8

    def __str__(self) -> str:
        return f"{self.dtype}, scale {self.scale:.3g}, zero point {self.zero_point:.0f}"


@dataclass(slots=True, eq=False)
class Quantisation:
    """The parameters of a Q or DQ node."""

    node: Node
    scale: Tensor
    zero_point: Tensor | None

    @classmethod
    def of(cls, node: Node) -> Quantisation | None:
        scale = node.input(1)
        return None if scale is None else cls(node, scale, node.input(2))

    @property
    def constant(self) -> bool:
        """Whether they are stored. The provider also trusts a default that a caller may replace."""
        return self.scale.stored and (self.zero_point is None or self.zero_point.stored)

    @property
    def block_size(self) -> int:
        return int_attribute(self.node, "block_size", 0)

    @property
    def axis(self) -> int:
        return int_attribute(self.node, "axis", 1)

    @property
    def granularity(self) -> str:
        return PER_TENSOR if self.scale.size == 1 else BLOCKED if self.block_size else PER_CHANNEL

    @property
    def per_tensor(self) -> bool:
        return not self.block_size and self.scale.size == 1

    @property
    def per_channel(self) -> bool:
        return self.granularity == PER_CHANNEL

    @property
    def encoding(self) -> Encoding | None:
        return encoding_of(self.node)

    def dequantise(self, codes: Array) -> Array | None:
        """The real numbers for rows of integers, if there is one scale for all of them or one for each column."""
        scale, zero_point = floats(self.scale), floats(self.zero_point)
        sizes = (1, *codes.shape[-1:])
        if scale is None or any(each.size not in sizes for each in (scale, zero_point) if each is not None):
            return None
        return (codes if zero_point is None else codes - zero_point) * scale


def encoding_of(node: Node) -> Encoding | None:
    """None unless the Q or DQ has one constant, positive and finite scale, and an integer type."""
    quantised = node.output() if node.op_type == Q else node.input(0)
    scale = scalar(node.input(1))
    if quantised is None or quantised.dtype not in INTEGERS or scale is None or not 0 < scale < inf:
        return None
    zero_point = 0.0 if node.input(2) is None else scalar(node.input(2))
    return None if zero_point is None else Encoding(quantised.dtype, scale, zero_point)


def is_q(node: Node | None) -> TypeGuard[Node]:
    return node is not None and node.op_type == Q and _is_whole(node)


def is_dq(node: Node | None) -> TypeGuard[Node]:
    return node is not None and node.op_type == DQ and _is_whole(node)


def _is_whole(node: Node) -> bool:
    inputs = node.inputs
    return len(inputs) > 1 and all((inputs[0], inputs[1], node.outputs and node.outputs[0])) and node.is_qdq


def is_scalar(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.shape in ((), (1,))


def is_per_tensor(node: Node) -> bool:
    """Whether the scale, and the zero point if there is one, are constant scalars."""
    return all(is_scalar(tensor) and is_initializer(tensor) for tensor in node.inputs[1:] if tensor is not None)
