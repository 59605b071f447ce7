"""Forms of single ops that HTP accepts and computes wrongly. Each check looks at one unit, as the provider sees it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.model.dtypes import FLOATS
from qnnlint.ranges.constants import scalar
from qnnlint.rules.shared.quantised import Q, floats

if TYPE_CHECKING:
    from qnnlint.finding import Severity
    from qnnlint.model.graph import Graph, Tensor
    from qnnlint.placement.unit import Unit


_WHOLE_NUMBERS = ("Cast", "Ceil", "Floor", "Round", "Sign")


class Miscomputation(NamedTuple):
    key: str
    message: str
    remedy: str
    severity: Severity = "error"


class _Window(NamedTuple):
    """One spatial axis of a convolution or a pooling."""

    size: int
    outputs: int
    extent: int
    stride: int
    before: int
    after: int


def integers(unit: Unit, name: str, count: int, default: int) -> tuple[int, ...]:
    """An attribute that should hold so many integers."""
    value = unit.attribute(name)
    if isinstance(value, tuple) and len(value) == count and all(isinstance(each, int) for each in value):
        return value
    return (default,) * count


def _dims(unit: Unit, position: int = 0) -> tuple[int, ...]:
    operand = unit.input(position)
    return operand.dims if operand else ()


def _result_dims(unit: Unit) -> tuple[int, ...]:
    result = unit.output()
    return result.dims if result else ()


def _dtype(unit: Unit) -> str:
    operand = unit.input(0)
    return operand.dtype if operand else ""


def _windows(unit: Unit) -> list[_Window]:
    spatial = slice(1, -1) if unit.node.domain == "com.ms.internal.nhwc" else slice(2, None)
    sizes, outputs = _dims(unit)[spatial], _result_dims(unit)[spatial]
    rank = len(sizes)
    kernel = _dims(unit, 1)[2:] if "Conv" in unit.op_type else integers(unit, "kernel_shape", rank, 1)
    if not rank == len(outputs) == len(kernel):
        return []
    extents = [(taps - 1) * step + 1 for taps, step in zip(kernel, integers(unit, "dilations", rank, 1), strict=True)]
    strides, pads = integers(unit, "strides", rank, 1), integers(unit, "pads", 2 * rank, 0)
    return [_Window(*axis) for axis in zip(sizes, outputs, extents, strides, pads[:rank], pads[rank:], strict=True)]


def _cast(unit: Unit, graph: Graph) -> Miscomputation | None:
    result = unit.output()
    if result is not None and _dtype(unit) in FLOATS and result.dtype in ("int32", "int64"):
        return _truncation(unit, graph, result.tensor)
    if unit.is_qdq_group or _dtype(unit) != "uint8" or result is None or result.dtype != "float32":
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


def _pad(unit: Unit, _: Graph) -> Miscomputation | None:
    data, mode = unit.input(0), unit.attribute("mode", "constant")
    before, after = _dims(unit), _result_dims(unit)
    if data is None or not before or not after:
        return None
    if mode == "edge" and data.quant is None and after[-1] > before[-1]:
        return Miscomputation(
            "edge",
            "HTP fills an edge Pad of the last axis with stray values, in float",
            "Concat copies of the first and last slices instead, or Gather with constant indices",
        )
    if mode == "constant" and data.quant and unit.input(2) is None and (scalar(data.quant.zero_point) or 0) < 0:
        return Miscomputation(
            "signed",
            "HTP pads a quantised tensor with the wrong value when its zero point is negative",
            "give the Pad an explicit constant_value of 0, or quantise with activation_type=QuantType.QUInt8",
        )
    return None


def _pool(unit: Unit, _: Graph) -> Miscomputation | None:
    windows = _windows(unit)
    if unit.attribute("auto_pad") in ("SAME_UPPER", "SAME_LOWER"):
        return None
    if any((axis.outputs - 1) * axis.stride >= axis.size + axis.before for axis in windows) and unit.attribute(
        "ceil_mode"
    ):
        return Miscomputation(
            "outside",
            f"with ceil_mode, HTP gives this {unit.op_type} a last window beyond the input, which the CPU leaves out",
            "set ceil_mode=0, and add the padding that gives the size you want",
        )
    if unit.op_type != "AveragePool":
        return None
    if any((x.outputs - 1) * x.stride + x.extent > x.before + x.size + x.after for x in windows):
        return Miscomputation(
            "ceil",
            "HTP gets the last window of an AveragePool wrong when ceil_mode lets it overhang the input",
            "use an input size that the windows fit, or write it as a padded depthwise Conv and rescale the border",
        )
    padded = [axis for axis in windows if axis.before or axis.after]
    remedy = "write it as a depthwise Conv with constant weights"
    sliding = all(axis.stride == 1 for axis in windows) and [x.extent for x in windows] not in ([3, 3], [5, 5])
    if padded and sliding and unit.attribute("count_include_pad") and not unit.is_qdq_group:
        message = "HTP gets a float AveragePool of stride 1 wrong when it counts its padding, unless it is 3x3 or 5x5"
        return Miscomputation("counted-padding", message, remedy, "warning")
    if any(axis.extent > axis.size for axis in padded):
        message = "HTP often gets a padded AveragePool wrong when its window is larger than the input"
        return Miscomputation("window", message, remedy, "note" if unit.attribute("count_include_pad") else "warning")
    if any(axis.before != axis.after or axis.extent % 2 == 0 for axis in padded):
        message = "HTP gets some AveragePools wrong whose padding is uneven, or whose padded window has an even size"
        return Miscomputation("uneven", message, remedy, "note")
    return None


def _conv(unit: Unit, _: Graph) -> Miscomputation | None:
    windows = _windows(unit)[-2:]
    if unit.is_qdq_group or all(axis.extent == 1 for axis in windows) or all(x.before < x.extent for x in windows):
        return None
    return Miscomputation(
        "padding",
        "HTP gets a float Conv wrong when its leading padding is as large as its kernel",
        "pad by less than the kernel, and add the rest to the result, where it is just the bias",
        "warning",
    )


def _conv_transpose(unit: Unit, _: Graph) -> Miscomputation | None:
    windows = _windows(unit)
    extra = integers(unit, "output_padding", len(windows), 0)
    if not any(extra):
        return None
    remedy = "set output_padding to 0, lower the padding at the end to match, and Pad the result with what is left"
    weights = _dims(unit, 1)
    if weights[1] == 1 and 1 < weights[0] == unit.attribute("group"):
        return Miscomputation(
            "depthwise", "HTP gets a depthwise ConvTranspose with output_padding wrong", remedy, "warning"
        )
    if any(more > axis.after for more, axis in zip(extra, windows, strict=True)):
        message = "HTP sometimes leaves stray values where the output_padding of a ConvTranspose exceeds its padding"
        return Miscomputation("output-padding", message, remedy, "note")
    return None


def _gather(unit: Unit, _: Graph) -> Miscomputation | None:
    data = _dims(unit)
    if len(_result_dims(unit)) != 5 or len(_dims(unit, 1)) < 2 or not data or data[0] == 1:
        return None
    if unit.attribute("axis", 0) in (0, -len(data)):
        return None
    return Miscomputation(
        "rank-5",
        "HTP gets a Gather wrong when indices of several axes make its result rank 5",
        "flatten the indices, and Reshape the result",
    )


def _where(unit: Unit, _: Graph) -> Miscomputation | None:
    result = _result_dims(unit)
    operands = [operand for operand in unit.inputs if operand is not None and (operand.tensor.size or 0) > 1]
    if len(result) != 5 or result[0] == 1 or all(each.rank == 5 and each.dims[0] > 1 for each in operands):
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
    whole = scales is None or (scales % 1 == 0).all()
    if _dims(unit) == _result_dims(unit) or (whole and unit.attribute("mode", "nearest") == "nearest"):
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


def _lstm(unit: Unit, _: Graph) -> Miscomputation | None:
    if not unit.attribute("input_forget"):
        return None
    return Miscomputation(
        "input-forget",
        "HTP ignores input_forget=1 of an LSTM",
        "set input_forget=0, and make the forget gate's weights and biases the negatives of the input gate's",
    )


def _stft(unit: Unit, _: Graph) -> Miscomputation | None:
    if _dtype(unit) != "float16" or unit.input(2) is None:
        return None
    return Miscomputation("float16", "HTP gets a float16 STFT with a window wrong", "keep the STFT in float32")


def _non_max_suppression(_unit: Unit, _: Graph) -> Miscomputation:
    return Miscomputation(
        "padded",
        "HTP returns a fixed number of rows from NonMaxSuppression, and orders them otherwise than the CPU",
        "end the model before it, and suppress on the CPU",
        "warning",
    )


CHECKS: dict[str, Callable[[Unit, Graph], Miscomputation | None]] = {
    "AveragePool": _pool,
    "Cast": _cast,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gather": _gather,
    "LSTM": _lstm,
    "MaxPool": _pool,
    "NonMaxSuppression": _non_max_suppression,
    "Pad": _pad,
    "Resize": _resize,
    "RoiAlign": _roi_align,
    "STFT": _stft,
    "Where": _where,
}
