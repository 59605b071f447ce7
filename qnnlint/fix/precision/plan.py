"""The ways to raise precision at one place, and what a choice of them means for each layer and tensor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.model.dtypes import DTYPE_BITS
from qnnlint.model.values import dims_of, int_attribute
from qnnlint.ops.quantisation import INTEGER_LIMITS, Encoding
from qnnlint.ops.weights import LAYERS, output_axis
from qnnlint.qnn.ops.encodings import FIXED_ENCODINGS
from qnnlint.runtime_check.layers.quantisers import selects

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node
    from qnnlint.runtime_check.layers.quantisation import Loss, Losses
    from qnnlint.runtime_check.layers.quantisers import Pair, Weight
    from qnnlint.target.chips import Chip

WIDER, PER_CHANNEL, ACTIVATIONS, WEIGHTS, RESIDUAL, FLOAT = (
    "widen-range",
    "per-channel-weights",
    "16-bit-activations",
    "16-bit-weights",
    "residual-weights",
    "keep-in-float",
)
DESCRIPTIONS = {
    WIDER: "widen the ranges that clip the samples",
    PER_CHANNEL: "quantise weights per channel",
    ACTIVATIONS: "raise activations to 16 bits",
    WEIGHTS: "raise weights to 16 bits",
    RESIDUAL: "add a second layer for what 8-bit weights round away, as this chip has no wider ones",
    FLOAT: "leave in float what 16 bits cannot hold",
}
_LEFT_AT_16_BITS = 2.0**-14  # of an 8-bit squared error; one bit goes to headroom
_HEADROOM = {8: 1.1, 16: 1.5}  # for values beyond those seen
_FIRST_WITH_16_BIT_WEIGHTS = 73
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Lift(NamedTuple):
    kind: str
    loss: Loss
    gain: float  # the effect on the outputs that it should remove


def lifts_for(loss: Loss, effect: float, chip: Chip) -> Iterator[Lift]:
    """From the cheapest. Each removes a part of what the one before it leaves."""
    if loss.source == "clipping":
        yield Lift(WIDER, loss, effect)
    elif loss.pair is not None:
        if loss.pair.encoding.bits < 16:
            yield Lift(ACTIVATIONS, loss, effect)
            effect *= _LEFT_AT_16_BITS
        if chip.has_float:
            yield Lift(FLOAT, loss, effect)
    else:
        weight = next((each for each in loss.weights if each.tensor is loss.node.input(1)), None)
        if weight and weight.original is not None and (axis := channel_axis(loss.node)) is not None:
            steps = channel_steps(weight.original, axis, "int8")
            now, then = (
                np.square(x - weight.original).sum() for x in (weight.values, np.rint(weight.original / steps) * steps)
            )
            if then < now / 2:
                yield Lift(PER_CHANNEL, loss, effect * (1 - then / now))
                effect *= then / now
            if chip.arch < _FIRST_WITH_16_BIT_WEIGHTS:
                yield Lift(RESIDUAL, loss, effect)
                return
        if any(DTYPE_BITS[each.dequantiser.reads()[0].dtype] < 16 for each in loss.weights):
            yield Lift(WEIGHTS, loss, effect)


def channel_axis(node: Node) -> int | None:
    """Of a layer's weight, if HTP takes a scale for each of its output channels."""
    grouped = node.op_type == "ConvTranspose" and int_attribute(node, "group", 1) > 1
    return output_axis(node) if node.op_type in LAYERS and len(dims_of(node.input(1))) > 1 and not grouped else None


def channel_steps(values: Array, axis: int, dtype: str) -> Array:
    """Symmetric scales, in a shape that broadcasts. A pruned channel gets an ordinary one, since HTP needs that."""
    peaks = np.abs(values).max(tuple(other for other in range(values.ndim) if other != axis), keepdims=True)
    return np.asarray(np.maximum(peaks, (peaks.max() or 1) * 1e-6) / INTEGER_LIMITS[dtype][1], np.float32)


def covering(low: float, high: float, dtype: str) -> Encoding:
    """Exactly these bounds, since a Q may be doing the work of a Clip."""
    (bottom, top), low, high = INTEGER_LIMITS[dtype], min(low, 0.0), max(high, 0.0)
    scale = float(np.float32((high - low or 1.0) / (top - bottom)))
    return Encoding(dtype, scale, bottom + round(-low / scale))


class Plan:
    """HTP wants one width in all of a layer's activations. So a tensor has 16 bits only between layers that do."""

    def __init__(self, graph: Graph, losses: Losses, lifts: Iterable[Lift]) -> None:
        self.graph = graph
        self.pairs: list[Pair] = losses.pairs
        self.weights: list[Weight] = losses.weights
        self.lifts = list(lifts)
        self.losses = losses
        self._leaders = {follower: pair for pair in self.pairs for follower in pair.followers}
        self._written = {self.writer(pair): pair for pair in self.pairs}
        self._seen = {loss.pair: loss.seen for loss in losses.all if loss.pair}
        self.wider = {lift.loss.pair for lift in self._of(WIDER)}
        self.per_channel = {lift.loss.node for lift in self._of(PER_CHANNEL)}
        self.wide_weights = {lift.loss.node for lift in self._of(WEIGHTS)}
        self.with_residual = {lift.loss.node for lift in self._of(RESIDUAL)}
        self.wide = {node for lift in self._of(ACTIVATIONS, WEIGHTS, RESIDUAL) for node in self.layers_of(lift)}
        self.float_pairs = {pair for lift in self._of(FLOAT) for pair in self.tensors_of(lift)}
        self.floats = {node for lift in self._of(FLOAT) for node in self.layers_of(lift)}

    def _of(self, *kinds: str) -> list[Lift]:
        return [lift for lift in self.lifts if lift.kind in kinds]

    def writer(self, pair: Pair) -> Node | None:
        """The layer whose result a pair quantises, perhaps through an activation; None for an input or a convert."""
        node = self.graph.producer(pair.source)
        before = self.graph.producer(node.input(0)) if node and node.op_type in ("Relu", "Clip") else None
        node = before if before and not before.is_qdq else node
        return None if node is None or node.is_qdq else node

    def tensors_of(self, lift: Lift) -> list[Pair]:
        """The pairs that a lift is about. A table's values matter only if what is gathered from it keeps them."""
        gathers = lift.kind == WEIGHTS and selects(lift.loss.node)
        pair = self._written.get(lift.loss.node) if gathers else lift.loss.pair
        return [pair, *pair.followers] if pair else []

    def layers_of(self, lift: Lift) -> list[Node]:
        pairs = self.tensors_of(lift)
        nodes = [node for pair in pairs for node in (self.writer(pair), *pair.readers(self.graph))] or [lift.loss.node]
        return [node for node in dict.fromkeys(nodes) if node is not None and not node.is_qdq]

    def written_encoding(self, pair: Pair) -> Encoding:
        writer = self.writer(pair)
        return self._encoding(pair, wide=not self.wide.isdisjoint([writer] if writer else pair.readers(self.graph)))

    def read_encoding(self, pair: Pair, reader: Node) -> Encoding:
        unconcerned = reader.is_qdq or reader in self.floats or reader.op_type in ("Shape", "Size")
        return self.written_encoding(pair) if unconcerned else self._encoding(pair, wide=reader in self.wide)

    def result_encoding(self, layer: Node) -> Encoding | None:
        return self.written_encoding(self._written[layer]) if layer in self._written else None

    def _encoding(self, pair: Pair, *, wide: bool) -> Encoding:
        pair = self._leaders.get(pair, pair)
        old, writer = pair.encoding, self.writer(pair)
        dtype = "uint16" if wide and old.bits < 16 else old.dtype
        if dtype == old.dtype and pair not in self.wider:
            return old
        if writer is not None and (fixed := FIXED_ENCODINGS.get((writer.op_type, dtype))):
            return fixed
        least, most = self._seen.get(pair, (0.0, 0.0))
        floor, ceiling = (0.0, 1.0) if writer and writer.op_type == "Softmax" else self.losses.activation_bounds(pair)
        room = _HEADROOM.get(DTYPE_BITS[dtype], 1.0)
        # A range that only the samples exceed gets room on that side alone, since 8 bits have none to spare.
        low, high = (old.low * room, old.high * room) if dtype != old.dtype else (old.low, old.high)
        low, high = min(low, least * room if least < old.low else 0), max(high, most * room if most > old.high else 0)
        return covering(max(low, floor, -_FLOAT32_MAX), min(high, ceiling, _FLOAT32_MAX), dtype)
