"""Gives planned quantisers their ranges, by running the model on the CPU without them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from qnnlint.fix.names import Names
from qnnlint.model.dtypes import DTYPE_NAMES
from qnnlint.model.load import load_graph
from qnnlint.ops.quantisation import Encoding
from qnnlint.ops.ranges.propagate import Ranges
from qnnlint.ops.ranges.range import Range
from qnnlint.ops.traits import MOVES
from qnnlint.rewrites.pending import PendingEncoding, spanning

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

PENDING = "qnnlint.pending"  # in a node's `meta`
_HEADROOM = {"uint16": 2.0, "uint8": 1.0}  # for values beyond those seen; of 16 bits, one can be spared
_WORTH_CERTAINTY = 2.0  # how much wider than that a range may be that is proved to hold every value


class Probe:
    """Turns a model with planned quantisers into one whose only output is the extremes that each would meet."""

    def __init__(self, model: ir.Model) -> None:
        self._graph, self._names = model.graph, Names(model.graph)
        watchers: dict[PendingEncoding, ir.Node] = {}
        self._copies: dict[PendingEncoding, PendingEncoding | Encoding] = {}
        quantisers = list(_planned(model.graph))
        for node in quantisers:
            planned = node.meta[PENDING]
            if planned in watchers or planned in self._copies:
                continue
            if (earlier := _upstream_encoding(_operand(node), planned.encoding.dtype)) is not None:
                self._copies[planned] = earlier
            else:
                watchers[planned] = node
        model.graph.outputs.clear()
        for node in quantisers:
            for reader in node.outputs[0].consumers():
                reader.outputs[0].replace_all_uses_with(_operand(node))
        self._watched = {planned: _operand(node) for planned, node in watchers.items()}
        model.graph.outputs.extend(self._extreme(op, x) for x in self._watched.values() for op in ("Min", "Max"))
        self._outputs = [output.name for output in model.graph.outputs]
        common.RemoveUnusedNodesPass()(model)

    @property
    def needs_runs(self) -> bool:
        return bool(self._watched)

    def _extreme(self, kind: str, x: ir.Value) -> ir.Value:
        def add(op_type: str, *operands: ir.Value, **attributes: Any) -> ir.Value:
            output = ir.Value(name=self._names.value("calibration"))
            self._graph.append(ir.node(op_type, operands, attributes, outputs=[output]))
            return output

        zero, endless = (self._names.initializer("calibration", np.array(n, np.float32)) for n in (0, np.inf))
        found = add(f"Reduce{kind}", add("Where", add("Less", add("Abs", x), endless), x, zero), keepdims=0)
        found.type, found.shape = ir.TensorType(ir.DataType.FLOAT), ir.Shape(())
        return found

    def settle(self, saved: Path, runs: Sequence[Mapping[str, Array]]) -> None:
        """`saved` is the probing model, and `runs` holds its results for each set of inputs."""
        graph = load_graph(saved)
        tensors = {x.name: x for node in graph.nodes for x in node.reads()}
        ranges = Ranges(graph)
        seen = np.array([[run[name or ""] for name in self._outputs] for run in runs])
        for at, (planned, x) in enumerate(self._watched.items()):
            extremes = seen[:, 2 * at : 2 * at + 2]
            proved = ranges.of(tensors.get(x.name or ""))
            planned.encoding = _covering(planned, float(extremes.min()), float(extremes.max()), proved)
        for planned, earlier in self._copies.items():
            planned.encoding = earlier.encoding if isinstance(earlier, PendingEncoding) else earlier


def _covering(planned: PendingEncoding, least: float, most: float, proved: Range) -> Encoding:
    dtype = planned.encoding.dtype
    least, most = min(least, 0.0), max(most, 0.0)
    room = (most - least) * (_HEADROOM[dtype] - 1) / 2
    low, high = max(least - room, proved.low), min(most + room, proved.high)
    certain = max(proved.high, 0) - min(proved.low, 0)
    if math.isfinite(certain) and (most == least or certain <= _WORTH_CERTAINTY * (most - least + 2 * room)):
        low, high = proved.low, proved.high
    return spanning(min(low, least, -planned.least_bound), max(high, most, planned.least_bound), dtype)


def drop_repeats(graph: ir.Graph) -> None:
    """Each op was quantised by itself. A value that is quantised so already, or has a twin, needs no new pair."""
    made: dict[tuple[ir.Value, Encoding | None], ir.Value] = {}
    for node in list(_planned(graph)):
        source, encoding = _operand(node), _stated(node)
        before = source.producer()
        if before is not None and before.op_type == "DequantizeLinear" and _stated(before) == encoding:
            made[source, encoding] = source
        for reader in node.outputs[0].consumers():
            output = reader.outputs[0]
            if (first := made.setdefault((source, encoding), output)) is not output and not output.is_graph_output():
                output.replace_all_uses_with(first)
            if source.is_graph_input():  # the provider cannot have one both as float and quantised
                _move_quantised(source, first)
    if made:
        graph.sort()


def _move_quantised(source: ir.Value, quantised: ir.Value) -> None:
    """Let the ops that only move an input's values, which HTP takes in float too, read them quantised."""
    for user, position in list(source.uses()):
        if user.op_type in (*MOVES, "Concat") and user.graph is source.graph:
            user.replace_input_with(position, quantised)


def _planned(graph: ir.Graph) -> Iterator[ir.Node]:
    return (node for node in graph if node.meta.get(PENDING))


def _operand(node: ir.Node) -> ir.Value:
    assert node.inputs[0] is not None
    return node.inputs[0]


def _stated(node: ir.Node) -> Encoding | None:
    """Of a Q or DQ node with one constant scale and zero point."""
    tensors = [None if x is None else ir.convenience.get_const_tensor(x) for x in node.inputs[1:]]
    scale, zero = (*tensors, None)[:2]
    if scale is None or zero is None or scale.size != 1:
        return None
    return Encoding(DTYPE_NAMES[zero.dtype], scale.numpy().item(), zero.numpy().item())


def _upstream_encoding(x: ir.Value, dtype: str) -> PendingEncoding | Encoding | None:
    """That which these values had before, if they have only been moved since."""
    node = x.producer()
    while node is not None and node.op_type in MOVES:
        node = _operand(node).producer()
    stated = _stated(node) if node is not None and node.op_type == "DequantizeLinear" else None
    if node is None or stated is None or stated.dtype != dtype:
        return None
    quantiser = _operand(node).producer()
    return (quantiser and quantiser.meta.get(PENDING)) or stated
