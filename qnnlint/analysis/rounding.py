"""How much rounding error the 8-bit activations of a QDQ model gather on the way to each tensor.

A file gives every tensor's step, but seldom the size of its typical values, since outliers set the range. The size is
known at three kinds of op, so only those are charged. Errors are variances, as a share of the signal's power.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from qnnlint.model.values import dims_of, int_attribute
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.ops.ranges.layers import reduced_elements

if TYPE_CHECKING:
    from collections.abc import Mapping

    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.ops.quantisation import Encoding
    from qnnlint.ops.ranges.constants import Constants

Kind = Literal["norm", "depthwise", "gate"]

_NORMS = (
    *("GroupNormalization", "InstanceNormalization", "LayerNormalization"),
    *("RMSNormalization", "SimplifiedLayerNormalization"),
)
_GATES = ("Erf", "Gelu", "Sigmoid")
_POOLS = ("GlobalAveragePool", "ReduceMean")

# These were chosen on trained models. `python -m tools.trained.rounding` holds the estimate against their loss.
_RANGE_OVER_SIZE = 20  # of a convolution's result
_PLAIN_STEP = 10 / 255  # of normally distributed values without outliers
_OF_BLOCK, _MOST_OF_BLOCK = 10, 0.005  # the outliers that stretch a norm's range also stretch the rest of its block
_OF_GATE, _MOST_OF_GATE = 0.1, 0.01  # only the values near zero feel a gate's step
_COARSE_GATE = 0.5  # finer steps do little harm, even through dozens of SiLUs
_AVERAGED = 4  # by how much a global pool lessens the error, which is far from independent between positions


class Charge(NamedTuple):
    """The error of one op."""

    node: Node
    kind: Kind
    step: float  # as a share of the typical value; for a depthwise Conv, that of its result
    error: float


class Trail(NamedTuple):
    """The worst way to a tensor."""

    error: float = 0.0
    last: Charge | None = None
    before: Trail | None = None

    def charges(self) -> Iterator[Charge]:
        trail: Trail | None = self
        while trail is not None and trail.last is not None:
            yield trail.last
            trail = trail.before


class Rounding:
    def __init__(self, graph: Graph, encodings: Mapping[Node, Encoding], constants: Constants) -> None:
        self._graph, self._encodings, self._constants = graph, encodings, constants
        self._trails: dict[Tensor, Trail] = {}
        for node in graph.nodes:
            if node.op_type in ("Shape", "Size"):
                continue
            reaching = (self._trails[tensor] for tensor in node.reads() if tensor in self._trails)
            trail = max(reaching, key=lambda each: each.error, default=Trail())
            if charge := self._charge(node):
                trail = Trail(trail.error + charge.error, charge, trail)
            elif _pools_image(node):
                trail = trail._replace(error=trail.error / _AVERAGED)
            if trail.error:
                self._trails.update(dict.fromkeys(node.writes(), trail))

    def at(self, tensor: Tensor) -> Trail:
        return self._trails.get(tensor, Trail())

    def _charge(self, node: Node) -> Charge | None:
        output = node.output()
        if output is None or output.constant:
            return None
        if (step := self._step_into_gate(node)) > _COARSE_GATE:
            return Charge(node, "gate", step, min(_OF_GATE * _variance(step), _MOST_OF_GATE))
        if node.op_type == "Conv" and (step := self._step_behind_depthwise(node)):
            return Charge(node, "depthwise", step, _variance(step))
        if (size := self._normalised_size(node)) and (after := self._after(output)) and after.bits <= 8:
            step = after.scale / size
            of_block = _OF_BLOCK * max(_variance(step) - _variance(_PLAIN_STEP), 0.0)
            return Charge(node, "norm", step, _variance(step) + min(of_block, _MOST_OF_BLOCK))
        return None

    def _before(self, tensor: Tensor | None) -> Encoding | None:
        """That of the DQ which yields a tensor, if it has 8 bits or fewer."""
        source = self._graph.producer(tensor)
        encoding = self._encodings.get(source) if source is not None and source.op_type == DQ else None
        return encoding if encoding is not None and encoding.bits <= 8 else None

    def _after(self, tensor: Tensor | None) -> Encoding | None:
        return next((self._encodings.get(node) for node in self._graph.consumers(tensor) if node.op_type == Q), None)

    def _step_into_gate(self, node: Node) -> float:
        """A table of 256 entries counts too, since `--fix` makes one of an Erf."""
        encoding = self._before(node.input(0)) if node.op_type in _GATES else None
        if node.op_type == "Gather" and dims_of(node.input(0)) == (256,):
            cast = self._graph.producer(node.input(1))
            source = self._graph.producer(cast.input(0)) if cast is not None and cast.op_type == "Cast" else None
            encoding = self._encodings.get(source) if source is not None else None
        return encoding.scale if encoding else 0.0

    def _step_behind_depthwise(self, conv: Node) -> float:
        """Its weights must make up for channels that are far smaller than the range, and magnify their steps too."""
        shape = dims_of(conv.input(1))
        if shape[1:2] != (1,) or int_attribute(conv, "group", 1) == 1:
            return 0.0
        before, after = self._before(conv.input(0)), self._after(conv.output())
        if before is None or after is None:
            return 0.0
        gain = self._size(conv.input(1)) * math.sqrt(math.prod(shape[1:]))
        return before.scale * gain * _RANGE_OVER_SIZE / after.span

    def _normalised_size(self, node: Node) -> float:
        """The root mean square of a norm's result, shift aside. 0 for any other op."""
        if node.op_type in _NORMS:
            return self._size(node.input(1))
        if node.op_type == "Div" and self._inverted(node) is None:
            return float(self._is_deviation(self._maker(node.input(1))))
        if node.op_type != "Mul":
            return 0.0
        return float(any(self._is_deviation(self._inverted(self._maker(factor))) for factor in node.inputs))

    def _inverted(self, node: Node | None) -> Node | None:
        """The op whose reciprocal this one takes."""
        if node is not None and node.op_type == "Div" and (numerator := node.input(0)) and numerator.constant:
            return self._maker(node.input(1))
        return self._maker(node.input(0)) if node is not None and node.op_type == "Reciprocal" else None

    def _is_deviation(self, root: Node | None) -> bool:
        """Whether it is the root of a mean, perhaps with an epsilon."""
        if root is None or root.op_type != "Sqrt":
            return False
        source = self._maker(root.input(0))
        sources = map(self._maker, source.inputs) if source is not None and source.op_type == "Add" else [source]
        return any(each is not None and each.op_type == "ReduceMean" for each in sources)

    def _maker(self, tensor: Tensor | None) -> Node | None:
        """The op behind a tensor's Q and DQ."""
        node = self._graph.producer(tensor)
        for op_type in (DQ, Q):
            if node is not None and node.op_type == op_type:
                node = self._graph.producer(node.input(0))
        return node

    def _size(self, weight: Tensor | None) -> float:
        """The root mean square of a stored weight, quantised or not. 0 when it is unknown."""
        source = self._graph.producer(weight)
        operands = source.inputs if source is not None and source.op_type == DQ else (weight,)
        stored = [self._constants.summary(x).range.likely if x and x.stored else None for x in (*operands, None, None)]
        values, scale, zero_point = stored[:3]
        if values is None or (len(operands) > 1 and scale is None):
            return 0.0
        centred = math.hypot(values.deviation, values.mean - (zero_point.mean if zero_point else 0.0))
        return centred * (scale.rms if scale else 1.0)


def _pools_image(node: Node) -> bool:
    return node.op_type in _POOLS and len(dims_of(node.input(0))) > 3 and (reduced_elements(node) or 1) >= _AVERAGED


def _variance(step: float) -> float:
    return step * step / 12
