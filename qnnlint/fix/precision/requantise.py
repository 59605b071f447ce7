"""Rewrites a QDQ model's Q and DQ nodes as a plan says. What the plan does not touch stays as it is."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from qnnlint.fix.names import Names
from qnnlint.fix.precision.plan import Plan, channel_axis, channel_steps, covering
from qnnlint.model.dtypes import DTYPE_BITS
from qnnlint.model.values import floats, is_op
from qnnlint.ops.quantisation import DQ, INTEGER_LIMITS, Encoding, Q, encoding_of
from qnnlint.ops.traits import WEIGHTED_SUMS
from qnnlint.qnn.ops.layer_factors import exact_weight_scales
from qnnlint.rewrites.builder import numpy_type
from qnnlint.rewrites.families.calibrated import ALIGN_SCALES, LEAST_FACTOR, MOST_BIAS_CODE
from qnnlint.runtime_check.layers.quantisers import Pair, Weight, residual_name, selects

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Node, Tensor

_CONTRIB = "com.microsoft"
_RESIDUAL_STEPS = 32  # to one step of the weights; finer ones come near the least factor that HTP can apply
_RESIDUAL_REACH = 1 / 16  # of the layer's output range, to either side
_FIRST_FULL_OPSET = 21  # before it, ONNX's own Q and DQ have no 16-bit types


def requantise(model: ir.Model, plan: Plan) -> None:
    editor = _Editor(model, plan)
    for pair in plan.pairs:
        editor.encode(pair)
    for node in plan.graph.nodes:
        if node in plan.floats:
            editor.give_float_constants(node)
        elif node in plan.wide or node in plan.per_channel or node in editor.new_inputs:
            editor.requantise_constants(node)
            if node in plan.with_residual:
                editor.add_residual(node)
    common.RemoveUnusedNodesPass()(model)
    model.graph.sort()


class _Editor:
    def __init__(self, model: ir.Model, plan: Plan) -> None:
        self.new_inputs: dict[Node, Encoding] = {}  # layers whose first operand has another encoding now
        self._model = model
        self._plan = plan
        self._names = Names(model.graph)
        values = ir.convenience.create_value_mapping(model.graph)
        self._nodes = {node: values[node.writes()[0].name].producer() for node in plan.graph.nodes if node.writes()}
        self._rounded: dict[Node, Array] = {}  # the values of the weights that were stored again
        self._weights = {weight.tensor: weight for weight in plan.weights}

    def _node(self, node: Node) -> ir.Node:
        found = self._nodes[node]
        assert found is not None
        return found

    def _add(self, op_type: str, name: str, operands: list[ir.Value | None], **attributes: int | ir.Attr) -> ir.Value:
        own = op_type not in (Q, DQ) or self._model.opset_imports[""] >= _FIRST_FULL_OPSET
        if not own:
            self._model.opset_imports.setdefault(_CONTRIB, 1)
        result = ir.Value(name=self._names.value(f"{name}_{op_type}_Output"))
        node_name = self._names.node(f"{name}_{op_type}")
        self._model.graph.append(
            ir.node(op_type, operands, attributes, domain="" if own else _CONTRIB, outputs=[result], name=node_name)
        )
        return result

    def _parameters(self, name: str, dtype: str, scale: Array | float, zero: float) -> list[ir.Value | None]:
        scale = np.asarray(scale, np.float32)
        zeros = np.full(scale.shape, zero, numpy_type(dtype))
        return [self._names.initializer(f"{name}_scale", scale), self._names.initializer(f"{name}_zero_point", zeros)]

    def _round_trip(self, name: str, x: ir.Value | None, encoding: Encoding) -> ir.Value:
        parameters = self._parameters(name, *encoding)
        return self._add(DQ, name, [self._add(Q, name, [x, *parameters]), *parameters])

    def encode(self, pair: Pair) -> None:
        plan, name = self._plan, pair.source.name
        source, written = self._node(pair.quantiser).inputs[0], plan.written_encoding(pair)
        changes = written != pair.encoding and pair not in plan.float_pairs
        if changes:
            parameters = self._parameters(name, *written)
            codes = self._add(Q, name, [source, *parameters])
            _take_names(self._node(pair.quantiser).outputs[0], codes)
        for dequantiser in pair.dequantisers:
            result = old = self._node(dequantiser).outputs[0]
            if pair in plan.float_pairs:
                result = self._unquantised(pair, source, old)
            elif changes:
                result = self._add(DQ, name, [codes, *parameters])
            if changes or (result is not old and old.is_graph_output()):
                result.type, result.shape = old.type, old.shape
                _take_names(old, result)
            if result is not old:
                old.replace_all_uses_with(result, replace_graph_outputs=True)
            converted = {written: result}
            for reader in plan.graph.consumers(dequantiser.output()) if pair not in plan.float_pairs else ():
                wanted = plan.read_encoding(pair, reader)
                if wanted not in converted:
                    converted[wanted] = self._round_trip(f"{name}_convert", result, wanted)
                for position in (n for n, x in enumerate(reader.inputs) if x is dequantiser.output()):
                    self._node(reader).replace_input_with(position, converted[wanted])
                    if not position and wanted != pair.encoding:
                        self.new_inputs[reader] = wanted

    def _unquantised(self, pair: Pair, source: ir.Value | None, old: ir.Value) -> ir.Value:
        """The activation whose work the Q did comes back."""
        assert source is not None
        name, (low, high) = pair.source.name, self._plan.losses.activation_bounds(pair)
        if not pair.repeats and not is_op(self._plan.graph.producer(pair.source), "Relu", "Clip"):
            if (low, high) == (0, math.inf):
                return self._add("Relu", name, [source])
            for op_type, bound in (("Max", low), ("Min", high)):
                if math.isfinite(bound):
                    limit = self._names.initializer(f"{name}_bound", np.array(bound, np.float32))
                    source = self._add(op_type, name, [source, limit])
        return self._add("Identity", name, [source]) if old.is_graph_output() else source

    def _constants_of(self, node: Node) -> dict[int, Weight]:
        return {position: self._weights[x] for position, x in enumerate(node.inputs) if x in self._weights}

    def give_float_constants(self, node: Node) -> None:
        for position, weight in self._constants_of(node).items():
            self._node(node).replace_input_with(position, self._names.initializer(weight.tensor.name, _finest(weight)))

    def requantise_constants(self, node: Node) -> None:
        constants, plan = self._constants_of(node), self._plan
        data = self.new_inputs.get(node) or self._stated(node.input(0))
        has_bias = 2 in constants and _type_of(constants[2]) == "int32"
        plain = node.input(2) if node.op_type in WEIGHTED_SUMS and 2 not in constants else None
        if data is not None and 1 in constants and plain is not None and (values := plain.value()) is not None:
            # The runtime would quantise a float bias itself, which fails per channel before opset 13.
            self._weight_and_bias(node, data, constants.pop(1), Weight(node, plain, values))
        if data is not None and 1 in constants and 0 not in constants and (has_bias or node.op_type in WEIGHTED_SUMS):
            self._weight_and_bias(node, data, constants.pop(1), constants.pop(2) if has_bias else None)
        for position, weight in constants.items() if node in plan.wide else ():
            values = _finest(weight)
            encoding = (selects(node) and plan.result_encoding(node)) or _covering(values, "uint16")
            if data is not None and node.op_type in ALIGN_SCALES and encoding.scale < data.scale / 256:
                encoding = encoding._replace(scale=data.scale / 256)  # HTP cannot align scales that lie further apart
            if DTYPE_BITS[_type_of(weight)] < 16:
                self._store(node, position, weight, *encoding)

    def add_residual(self, node: Node) -> None:
        """The layer is linear in its weights, so a twin can add what their rounding left out."""
        weight, axis, output = self._constants_of(node).get(1), channel_axis(node), self._plan.result_encoding(node)
        data = self.new_inputs.get(node) or self._stated(node.input(0))
        if weight is None or axis is None or output is None or data is None:
            return
        layer, reach = self._node(node), (output.high - output.low) * _RESIDUAL_REACH
        result, correction = layer.outputs[0], covering(-reach, reach, "uint16")
        readers, name = list(result.uses()), result.name or ""
        residual = _finest(weight) - self._rounded.get(node, weight.values)
        steps = channel_steps(_finest(weight), axis, "int8").reshape(-1) / _RESIDUAL_STEPS
        steps = np.maximum(steps, LEAST_FACTOR * correction.scale / data.scale)
        steps = exact_weight_scales(steps, data.scale, correction.scale).astype(np.float32)
        stored = self._constant(residual_name(weight), residual, "int8", steps, 0, axis)
        twin = self._add(node.op_type, f"{name}_residual", [layer.inputs[0], stored], **layer.attributes)
        main = self._round_trip(f"{name}_main", result, _with_room(output))
        total = self._add("Add", f"{name}_residual", [main, self._round_trip(f"{name}_residual", twin, correction)])
        for reader, position in readers:
            reader.replace_input_with(position, total)

    def _stated(self, x: Tensor | None) -> Encoding | None:
        producer = self._plan.graph.producer(x)
        return encoding_of(producer) if producer is not None and producer.op_type == DQ else None

    def _weight_and_bias(self, node: Node, data: Encoding, weight: Weight, bias: Weight | None) -> None:
        """The bias is stored in steps of both scales' product, and must fit an int32."""
        plan, dtype, axis, values = self._plan, _type_of(weight), channel_axis(node), _finest(weight)
        scale: Array | None = floats(weight.dequantiser.input(1))
        least = np.abs(_finest(bias)).reshape(-1) / data.scale / MOST_BIAS_CODE if bias else np.zeros(1)
        if scale is None or (bias and scale.size not in (1, least.size)):
            return
        if node in plan.wide_weights:
            dtype = "uint16" if node.op_type in ("BatchNormalization", "InstanceNormalization") else "int16"
        elif node in plan.wide and node.op_type not in WEIGHTED_SUMS and DTYPE_BITS[dtype] < 16:
            dtype = "uint8" if node.op_type == "LayerNormalization" else "uint16"
        elif node in plan.per_channel:
            dtype = "int8"
        output = plan.result_encoding(node)
        output = _with_room(output) if output and node in plan.with_residual else output
        if dtype != _type_of(weight) or node in plan.per_channel or node in plan.with_residual or (scale < least).any():
            if axis is not None and dtype.startswith("int") and least.size in (1, values.shape[axis]):
                scale = np.maximum(channel_steps(values, axis, dtype).reshape(-1), least)
                scale = (exact_weight_scales(scale, data.scale, output.scale) if output else scale).astype(np.float32)
                self._store(node, 1, weight, dtype, scale, 0, axis)
            else:
                encoding = _covering(values, dtype)
                scale = np.array([max(encoding.scale, least.max())], np.float32)
                self._store(node, 1, weight, dtype, scale.item(), encoding.zero_point)
        if bias is not None:
            product = np.float32(data.scale) * scale.astype(np.float32)
            axis = _finest(bias).ndim - 1 if product.size > 1 else None
            self._store(node, 2, bias, "int32", product if product.size > 1 else product.item(), 0, axis)

    def _store(
        self,
        node: Node,
        position: int,
        weight: Weight,
        dtype: str,
        scale: Array | float,
        zero: float,
        axis: int | None = None,
    ) -> None:
        values, name = _finest(weight), weight.original_name or weight.tensor.name
        self._node(node).replace_input_with(position, self._constant(name, values, dtype, scale, zero, axis))
        if position == 1 and node in self._plan.with_residual:
            codes, steps = _quantised(values, dtype, scale, zero, axis)
            self._rounded[node] = (codes - zero) * steps

    def _constant(
        self, name: str, values: Array, dtype: str, scale: Array | float, zero: float, axis: int | None
    ) -> ir.Value:
        codes = _quantised(values, dtype, scale, zero, axis)[0]
        stored = self._names.initializer(f"{name}_quantized", codes.astype(numpy_type(dtype)))
        attributes = {} if axis is None else {"axis": axis}
        return self._add(DQ, name, [stored, *self._parameters(name, dtype, scale, zero)], **attributes)


def _quantised(values: Array, dtype: str, scale: Array | float, zero: float, axis: int | None) -> tuple[Array, Array]:
    """The integers, and their steps in a shape that broadcasts."""
    steps = np.reshape(scale, [-1 if each == axis else 1 for each in range(values.ndim)]).astype(np.float64)
    return np.asarray(np.clip(np.rint(np.nan_to_num(values / steps)) + zero, *INTEGER_LIMITS[dtype])), steps


def _with_room(output: Encoding) -> Encoding:
    """For a layer's result before its residual is added."""
    reach = (output.high - output.low) * _RESIDUAL_REACH
    return covering(output.low - reach, output.high + reach, "uint16")


def _take_names(old: ir.Value, new: ir.Value) -> None:
    """A new result and its node get the names of those that they replace."""
    before, after = old.producer(), new.producer()
    assert before is not None
    assert after is not None
    old.name, new.name = new.name, old.name
    before.name, after.name = after.name, before.name


def _finest(weight: Weight) -> Array:
    return weight.values if weight.original is None else weight.original


def _type_of(weight: Weight) -> str:
    return weight.dequantiser.reads()[0].dtype


def _covering(values: Array, dtype: str) -> Encoding:
    finite = values[np.isfinite(values)]
    if dtype.startswith("int"):  # HTP wants signed weights symmetric
        return Encoding(dtype, float(np.abs(finite).max(initial=0) or 1) / INTEGER_LIMITS[dtype][1], 0)
    return covering(float(finite.min(initial=0)), float(finite.max(initial=0)), dtype)
