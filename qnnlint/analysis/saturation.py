"""Where it matters that a huge value is cut short.

An attention mask of -3e38 that becomes -65504 still ends as a zero after Softmax, and a cube that saturates still
drives Tanh to 1. This pass walks back from the outputs and notes, for each tensor, on which side of zero the exact
size of a huge value can reach a result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.ops.ranges.range import FP16_MAX
from qnnlint.ops.traits import COMPARISONS, MOVES

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.ops.ranges.propagate import Ranges
    from qnnlint.ops.ranges.range import Range

# Bits: the size of a negative or positive value enters a computation, or merely reaches an output of the model.
NEGATIVE, POSITIVE, NEGATIVE_OUTPUT, POSITIVE_OUTPUT = 1, 2, 4, 8
_BOTH = NEGATIVE | POSITIVE
_BELOW, _ABOVE = NEGATIVE | NEGATIVE_OUTPUT, POSITIVE | POSITIVE_OUTPUT

_SATURATES = COMPARISONS | {"Erf", "HardSigmoid", "IsInf", "Shape", "Sigmoid", "Sign", "Size", "Softsign", "Tanh"}
_IGNORES_NEGATIVE = frozenset(
    {"ArgMax", "Elu", "Exp", "Gelu", "GlobalMaxPool", "HardSwish", "MaxPool"}
    | {"ReduceMax", "Relu", "Selu", "Softmax", "Softplus", "TopK"}
)
_PASSES = MOVES | {"Add", "Cast", "CastLike", "Concat", "Pad", "ScatterElements", "ScatterND", "Sum", "Trilu", "Where"}
_SMALLEST_FACTOR = 1e-3  # what leaves a saturated value large enough to saturate what follows


def sides(low: float, high: float, limit: float) -> int:
    """The bits of the sides on which an interval passes the limit."""
    return (_BELOW if low < -limit else 0) | (_ABOVE if high > limit else 0)


def _mirrored(bits: int) -> int:
    return (bits & _BELOW) << 1 | (bits & _ABOVE) >> 1


class Saturation:
    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        self._ranges = ranges
        self._matters: dict[Tensor | None, int] = dict.fromkeys(graph.outputs, NEGATIVE_OUTPUT | POSITIVE_OUTPUT)
        for node in reversed(graph.nodes):
            for position, tensor in enumerate(node.inputs):
                if tensor is not None and tensor.dtype[:1] == "f" and not tensor.stored:
                    self._matters[tensor] = self.matters(tensor) | self.matters_to(node, position)

    def matters(self, tensor: Tensor | None) -> int:
        return self._matters.get(tensor, 0)

    def matters_to(self, node: Node, position: int) -> int:
        """For one operand of one node."""
        op = node.op_type
        if op in _SATURATES or (op == "CastLike" and position):
            return 0
        if op in _IGNORES_NEGATIVE or op.endswith("Attention"):
            return POSITIVE
        if op in ("ArgMin", "ReduceMin"):
            return NEGATIVE
        if op == "QuantizeLinear" and not position and (encoding := self._ranges.encodings.get(node)):
            return _BOTH & sides(encoding.low, encoding.high, FP16_MAX)
        if op in ("Clip", "Max", "Min"):
            return self._limited(node, position)
        if op in _PASSES:
            return self._after(node)
        if op in ("Neg", "Sub"):
            return _mirrored(self._after(node)) if op == "Neg" or position else self._after(node)
        if op == "Mul" and len(node.inputs) == 2:
            return self._scaled(node, self._ranges.of(node.input(1 - position)), _SMALLEST_FACTOR, float("inf"))
        if op == "Div" and not position:
            return self._scaled(node, self._ranges.of(node.input(1)), 0.0, 1 / _SMALLEST_FACTOR)
        return _BOTH

    def _after(self, node: Node) -> int:
        bits = 0
        for tensor in node.writes():
            bits |= self.matters(tensor) if tensor.dtype[:1] == "f" else 0 if tensor.dtype == "bool" else _BOTH
        return bits

    def _limited(self, node: Node, position: int) -> int:
        """A side on which another operand wins is harmless."""
        if node.op_type == "Clip":
            has_floor = position == 1 or node.input(1) is not None or "min" in node.attributes
            has_ceiling = position == 2 or node.input(2) is not None or "max" in node.attributes
        else:
            has_floor, has_ceiling = node.op_type == "Max", node.op_type == "Min"
        return self._after(node) & ~((_BELOW if has_floor else 0) | (_ABOVE if has_ceiling else 0))

    def _scaled(self, node: Node, factor: Range, smallest: float, largest: float) -> int:
        after = self._after(node)
        low, high = (factor.likely.least, factor.likely.most) if factor.likely else (factor.low, factor.high)
        if not smallest <= max(high, -low) <= largest:
            return _BOTH
        if factor.likely is None and low < 0 < high:  # of unknown sign, as 1 - mask may be: do not cry wolf
            return after
        return (after if high > 0 else 0) | (_mirrored(after) if low < 0 else 0)
