"""Casts, data movement, resampling and sequences."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.values import float_attribute, floats, scalar
from qnnlint.ops.quantisation import DQ, Q, encoding_of
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ops.ranges.range import FP16_MAX
from qnnlint.rules.shared.miscomputations.miscomputation import (
    Check,
    Miscomputation,
    input_dims,
    input_dtype,
    result_dims,
)

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Tensor
    from qnnlint.qnn.unit import Unit

_CHANNELS_LAST = (
    "AveragePool",
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "InstanceNormalization",
    "MaxPool",
    "Resize",
)
_ABSORB_CLIP = ("Add", "Conv", "ConvTranspose", "Mul")
_MOST_STEPS = 16
_WHOLE_NUMBERS = ("Cast", "Ceil", "Floor", "Round", "Sign")


def _cast(unit: Unit, graph: Graph) -> Miscomputation | None:
    result = unit.output()
    if result is not None and input_dtype(unit) in FLOATS and result.dtype in ("int32", "int64"):
        return _truncation(unit, graph, result.tensor)
    if unit.is_qdq_group or input_dtype(unit) != "uint8" or result is None or result.dtype != "float32":
        return None
    if not graph.is_output(result.tensor) and all(reader.op_type == Q for reader in graph.consumers(result.tensor)):
        return None
    return Miscomputation(
        "uint8",
        "HTP takes uint8 for bool in a Cast to float32, so every value but 0 becomes 1",
        "cast to float16 or int32 first, or use a DequantizeLinear with a scale of 1",
    )


def _truncation(unit: Unit, graph: Graph, result: Tensor) -> Miscomputation | None:
    """HTP merges two Casts in a row, and the truncation between them is lost."""
    source = graph.producer(unit.node.input(0))
    if source is not None and source.op_type in _WHOLE_NUMBERS:
        return None
    again = [tensor for reader in graph.consumers(result) if reader.op_type == "Cast" for tensor in reader.writes()]
    widened = result.dtype == "int32" and any(each.dtype == "int64" and graph.is_output(each) for each in again)
    if not widened and not any(tensor.dtype in FLOATS for tensor in again):
        return None
    return Miscomputation(
        "rounds",
        "HTP merges this Cast to an integer with the Cast after it, and no longer truncates",
        "truncate with Floor, or with Sign(x) * Floor(Abs(x)) if values can be negative",
        "warning",
    )


def _last_axis(unit: Unit, graph: Graph) -> int:
    """After a Conv or its kin the runtime keeps the channels last, through any element-wise ops."""
    node = graph.producer(unit.node.input(0))
    for _ in range(_MOST_STEPS):
        if node is None or node.op_type not in ELEMENTWISE:
            break
        node = next((graph.producer(tensor) for tensor in node.reads() if not tensor.constant), None)
    return 1 if node is not None and node.op_type in _CHANNELS_LAST and len(input_dims(unit)) > 2 else -1


def _pad(unit: Unit, graph: Graph) -> Miscomputation | None:
    data, mode = unit.input(0), unit.attribute("mode", "constant")
    before, after = input_dims(unit), result_dims(unit)
    if data is None or not before or len(before) != len(after) or before == after:
        return None
    last = _last_axis(unit, graph)
    rectified = {reader.op_type for reader in graph.consumers(unit.node.output())} in ({"Relu"}, {"LeakyRelu"})
    if mode == "edge" and data.quant is None and after[last] > before[last] and not rectified:
        return Miscomputation(
            "edge",
            "HTP fills an edge Pad of the last axis with stray values, in float",
            "Concat copies of the first and last slices instead, or Gather with constant indices",
            "warning",
        )
    if mode == "constant" and data.quant and unit.input(2) is None and (scalar(data.quant.zero_point) or 0) < 0:
        return Miscomputation(
            "signed",
            "HTP pads a quantised tensor with the wrong value when its zero point is negative",
            "give the Pad an explicit constant_value of 0, or quantise with activation_type=QuantType.QUInt8",
        )
    return None


def _gather(unit: Unit, _: Graph) -> Miscomputation | None:
    """In float the same form may not run at all, and the placement reports it as a failure."""
    data = input_dims(unit)
    if not unit.is_qdq_group or len(result_dims(unit)) != 5 or len(input_dims(unit, 1)) < 2 or not data or data[0] == 1:
        return None
    if unit.attribute("axis", 0) in (0, -len(data)):
        return None
    return Miscomputation(
        "rank-5",
        "HTP gets a Gather wrong when indices of several axes make its result rank 5",
        "flatten the indices, and Reshape the result",
        "error" if input_dims(unit, 1)[0] == 1 else "warning",
    )


def _where(unit: Unit, _: Graph) -> Miscomputation | None:
    result = result_dims(unit)
    operands = [operand for operand in unit.inputs if operand is not None and (operand.tensor.size or 0) > 1]
    if len(result) != 5 or result[0] == 1 or all(each.rank < 5 or each.dims[0] > 1 for each in operands):
        return None
    return Miscomputation(
        "rank-5",
        "HTP often gets a Where of rank 5 wrong when an operand is broadcast along the first axis",
        "Expand that operand to the full shape first, or merge two axes with a Reshape",
        "warning",
    )


def _resize(unit: Unit, _: Graph) -> Miscomputation | None:
    if unit.node.opset != 10:
        return None
    scales = floats(unit.node.input(1))
    whole = scales is None or (scales == scales.round()).all()
    if input_dims(unit) == result_dims(unit) or (whole and unit.attribute("mode", "nearest") == "nearest"):
        return None
    return Miscomputation(
        "opset-10",
        "the provider samples a Resize of opset 10 as half_pixel, where ONNX means asymmetric",
        "export at opset 11 or later",
    )


def _roi_align(unit: Unit, _: Graph) -> Miscomputation | None:
    if unit.node.opset >= 16:
        return None
    return Miscomputation(
        "opset-10",
        "the provider shifts the boxes of a RoiAlign by half a pixel, which before opset 16 ONNX does not",
        "export at opset 16 or later, with coordinate_transformation_mode=output_half_pixel for the same result",
    )


def _absorbed_clip(unit: Unit, graph: Graph) -> Miscomputation | None:
    """HTP merges a quantised Clip into the op before it, and leaves the clipping to the output's range."""
    result, low, high = unit.output(), scalar(unit.node.input(1)), scalar(unit.node.input(2))
    encoding = encoding_of(result.quant.node) if result is not None and result.quant else None
    data = unit.input(0)
    q = graph.producer(data.tensor) if data is not None else None
    source = graph.producer(q.input(0)) if q is not None else None
    if encoding is None or low is None or high is None or source is None or source.op_type not in _ABSORB_CLIP:
        return None
    feeder = graph.producer(source.input(0))
    slack = 0.02 * (encoding.high - encoding.low)
    below, above = encoding.low < low - slack, encoding.high > high + slack
    if feeder is None or feeder.op_type != DQ or not (below or above) or (encoding.bits == 8 and above):
        return None
    return Miscomputation(
        "absorbed",
        f"HTP drops a quantised Clip after {source.op_type} when its output range is wider than its bounds",
        "give its output a range within the bounds: quantise with extra_options={'ActivationSymmetric': False}",
        "warning",
    )


def _clip(unit: Unit, graph: Graph) -> Miscomputation | None:
    if float_attribute(unit.node, "min", -inf) < -FP16_MAX and float_attribute(unit.node, "max", inf) > FP16_MAX:
        return _absorbed_clip(unit, graph)
    return Miscomputation(
        "attributes",
        "the provider ignores the bounds of a Clip that holds them as attributes, as before opset 11",
        "convert the model to opset 11 or later, with onnx.version_converter",
    )


def _recurrent(unit: Unit, _: Graph) -> Miscomputation | None:
    lengths, data = floats(unit.node.input(4)), input_dims(unit)
    if lengths is not None and data and lengths.min() < data[0]:
        return Miscomputation(
            "lengths",
            f"HTP ignores the sequence_lens of {unit.op_type}, and runs over the whole input",
            "Slice the input to that length instead, and Pad the output with zeros",
        )
    if not unit.attribute("input_forget"):
        return None
    return Miscomputation(
        "input-forget",
        "HTP ignores input_forget=1 of an LSTM",
        "set input_forget=0, and make the forget gate's weights and biases the negatives of the input gate's",
    )


def _stft(unit: Unit, _: Graph) -> Miscomputation | None:
    if input_dtype(unit) != "float16" or unit.input(2) is None:
        return None
    return Miscomputation("float16", "HTP gets a float16 STFT with a window wrong", "keep the STFT in float32")


def _padded_result(unit: Unit, _: Graph) -> Miscomputation:
    return Miscomputation(
        "padded",
        f"HTP pads the result of {unit.op_type} to its declared size, where the CPU returns only what it finds",
        "end the model before it, and do this step on the CPU",
        "warning",
    )


OTHER_CHECKS: dict[str, Check] = {
    "Cast": _cast,
    "Clip": _clip,
    "Gather": _gather,
    "GRU": _recurrent,
    "LSTM": _recurrent,
    "NonMaxSuppression": _padded_result,
    "NonZero": _padded_result,
    "Pad": _pad,
    "Resize": _resize,
    "RoiAlign": _roi_align,
    "STFT": _stft,
    "Where": _where,
}
