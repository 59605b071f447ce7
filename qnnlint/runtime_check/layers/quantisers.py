"""Where a QDQ model rounds: the pairs of Q and DQ around its activations, and its quantised constants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.values import int_attribute
from qnnlint.ops.quantisation import Encoding, encoding_of
from qnnlint.ops.traits import MOVES

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node, Tensor

_ANY_SIZE = 1 << 31
_COMPARED_ELEMENTS = 2048
_LEAST_MATCH = 0.9  # the share of elements within a step; the others may have been clipped


@dataclass(eq=False)
class Pair:
    """An activation's Q, with the DQ nodes that undo it."""

    quantiser: Node
    dequantisers: list[Node]
    source: Tensor
    codes: Tensor
    encoding: Encoding
    repeats: bool = False  # its values have this encoding already, from a pair or a constant before it
    followers: list[Pair] = field(default_factory=list)  # the pairs that repeat this one

    def readers(self, graph: Graph) -> list[Node]:
        return [reader for node in self.dequantisers for reader in graph.consumers(node.output())]


def selects(node: Node) -> bool:
    """Whether each output element is an input element, so that rounding it again changes nothing."""
    nearest = node.op_type == "Resize" and node.attributes.get("mode", "nearest") == "nearest"
    return nearest or node.op_type in MOVES or node.op_type == "MaxPool"


def pairs_of(graph: Graph) -> list[Pair]:
    """Those with one scale for a float32 tensor, in the graph's order."""
    pairs = []
    leaders: dict[Node, Pair] = {}  # by DQ
    for node in graph.nodes_of("QuantizeLinear"):
        source, codes, encoding = node.input(0), node.output(), encoding_of(node)
        readers = list(graph.consumers(codes))
        if not (source and codes and encoding and readers) or source.constant or graph.is_output(codes):
            continue
        undone = all(r.op_type == "DequantizeLinear" and encoding_of(r) == encoding for r in readers)
        if undone and all(x.dtype == "float32" for x in (source, *(reader.writes()[0] for reader in readers))):
            pair = Pair(node, readers, source, codes, encoding)
            before = graph.producer(source)
            while before is not None and selects(before):
                before = graph.producer(before.input(0))
            if before is not None and before.op_type == "DequantizeLinear" and encoding_of(before) == encoding:
                pair.repeats = True
                if before in leaders:
                    leaders[before].followers.append(pair)
            leaders |= dict.fromkeys(readers, leaders.get(before, pair) if before and pair.repeats else pair)
            pairs.append(pair)
    return pairs


@dataclass(eq=False)
class Weight:
    """A quantised constant, with the float values that it was made from."""

    dequantiser: Node
    tensor: Tensor  # the DQ's output
    values: Array
    original: Array | None = None
    original_name: str = ""


def residual_name(weight: Weight) -> str:
    """How `--fix` starts the name of the constant that makes up for a weight's rounding."""
    return f"{weight.original_name}_residual"


def weights_of(graph: Graph, originals: Iterable[Graph]) -> list[Weight]:
    """Originals are found by their values, since quantisers rename constants, and fold others into them."""
    candidates: dict[tuple[int, ...] | None, list[tuple[Tensor, Array]]] = {}
    for tensor in (x for model in (graph, *originals) for x in _float_constants(model, model is graph)):
        if (values := tensor.value(_ANY_SIZE)) is not None:
            candidates.setdefault(values.shape, []).append((tensor, _some_of(values)))
    weights = []
    for node in graph.nodes_of("DequantizeLinear"):
        tensor = node.writes()[0]
        if not tensor.constant or tensor.dtype != "float32" or not (found := _dequantised(node)):
            continue
        weight = Weight(node, tensor, found[0])
        mine, step = _some_of(found[0]), _some_of(np.broadcast_to(found[1], found[0].shape))
        close = [
            (float(np.abs(theirs - mine).mean()), not node.reads()[0].name.startswith(x.name), number, x)
            for number, (x, theirs) in enumerate(candidates.get(found[0].shape, ()))
            if np.mean(np.abs(theirs - mine) <= step + 1e-6 * np.abs(mine)) >= _LEAST_MATCH
        ]
        if close and (values := min(close)[-1].value(_ANY_SIZE)) is not None:
            weight.original, weight.original_name = values.astype(np.float32), min(close)[-1].name
        weights.append(weight)
    stored = {weight.dequantiser.reads()[0].name for weight in weights}
    for weight in (each for each in weights if f"{residual_name(each)}_quantized" in stored):
        weight.original = None  # its rounding loses nothing
    return weights


def _float_constants(graph: Graph, quantised: bool) -> Iterator[Tensor]:
    """Of the quantised model itself, only those that it quantises as it loads."""
    readers = graph.nodes_of("QuantizeLinear") if quantised else graph.nodes
    operands = (x for node in readers for x in node.reads()[: 1 if quantised else None])
    return (x for x in dict.fromkeys(operands) if x.constant and x.dtype in FLOATS and x.size)


def _some_of(values: Array) -> Array:
    places = np.linspace(0, values.size - 1, min(values.size, _COMPARED_ELEMENTS)).astype(np.int64)
    return np.asarray(values.flat[places], np.float64)


def _dequantised(node: Node) -> tuple[Array, Array] | None:
    """A constant's real values, and its steps in a shape that broadcasts to them."""
    codes, scale, zero = (x.value(_ANY_SIZE) if (x := node.input(n)) else np.zeros(()) for n in range(3))
    if codes is None or scale is None or zero is None or not codes.size:
        return None
    axis, block = int_attribute(node, "axis", 1), int_attribute(node, "block_size", 0)

    def spread(parameter: Array) -> Array:
        if parameter.size == 1:
            return parameter.reshape(()).astype(np.float32)
        if block:
            return parameter.astype(np.float32).take(np.arange(codes.shape[axis]) // block, axis)
        return parameter.astype(np.float32).reshape([-1 if n == axis % codes.ndim else 1 for n in range(codes.ndim)])

    return np.asarray((codes.astype(np.float32) - spread(zero)) * spread(scale)), np.abs(spread(scale))
