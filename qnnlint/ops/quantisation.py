"""How a QuantizeLinear or DequantizeLinear maps integers to real numbers."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.model.dtypes import DTYPE_BITS, INTEGERS
from qnnlint.ops.ranges.constants import scalar

if TYPE_CHECKING:
    from qnnlint.model.graph import Node

INTEGER_LIMITS: dict[str, tuple[int, int]] = {
    name: (0, 2 ** DTYPE_BITS[name] - 1)
    if name[0] == "u"
    else (-(2 ** (DTYPE_BITS[name] - 1)), 2 ** (DTYPE_BITS[name] - 1) - 1)
    for name in INTEGERS
}


class Encoding(NamedTuple):
    """One scale and zero point for a whole tensor."""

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

    def __str__(self) -> str:
        return f"{self.dtype}, scale {self.scale:.3g}, zero point {self.zero_point:.0f}"


# At 16 bits HTP gives these ops an encoding of their own, whatever the Q after them says.
FIXED_ENCODINGS = {
    ("Sigmoid", "uint16"): Encoding("uint16", 2**-16, 0),
    ("Sigmoid", "int16"): Encoding("int16", 2**-15, 0),
    ("HardSigmoid", "uint16"): Encoding("uint16", 2**-16, 0),
    ("Tanh", "uint16"): Encoding("uint16", 2**-15, 32768),
    ("Tanh", "int16"): Encoding("int16", 2**-15, 0),
}


def encoding_of(node: Node) -> Encoding | None:
    """None unless the node has one constant, positive and finite scale, and an integer type."""
    quantised = node.output() if node.op_type == "QuantizeLinear" else node.input(0)
    scale = scalar(node.input(1))
    if quantised is None or quantised.dtype not in INTEGERS or scale is None or not 0 < scale < inf:
        return None
    zero_point = 0.0 if node.input(2) is None else scalar(node.input(2))
    return None if zero_point is None else Encoding(quantised.dtype, scale, zero_point)
