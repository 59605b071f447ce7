"""Poolings, convolutions and matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.model.dtypes import INTEGERS
from qnnlint.model.values import scalar
from qnnlint.rules.shared.miscomputations.miscomputation import (
    Check,
    Miscomputation,
    input_dims,
    result_dims,
)

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph
    from qnnlint.qnn.unit import Unit

_MOST_SHALLOW_ELEMENTS = 2048  # smaller inputs were seldom wrong, and larger ones more often than not


class _Window(NamedTuple):
    """One spatial axis of a convolution or a pooling."""

    size: int
    outputs: int
    extent: int
    stride: int
    before: int
    after: int


def _integers(unit: Unit, name: str, count: int, default: int) -> tuple[int, ...]:
    """An attribute that should hold so many integers."""
    value = unit.attribute(name)
    if isinstance(value, tuple) and len(value) == count and all(isinstance(each, int) for each in value):
        return value
    return (default,) * count


def _windows(unit: Unit) -> list[_Window]:
    sizes, outputs = input_dims(unit)[2:], result_dims(unit)[2:]
    rank = len(sizes)
    kernel = input_dims(unit, 1)[2:] if "Conv" in unit.op_type else _integers(unit, "kernel_shape", rank, 1)
    if not rank == len(outputs) == len(kernel):
        return []
    extents = [(taps - 1) * step + 1 for taps, step in zip(kernel, _integers(unit, "dilations", rank, 1), strict=True)]
    strides, pads = _integers(unit, "strides", rank, 1), _integers(unit, "pads", 2 * rank, 0)
    return [_Window(*axis) for axis in zip(sizes, outputs, extents, strides, pads[:rank], pads[rank:], strict=True)]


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
    if padded and _is_large_and_shallow(unit) and not unit.attribute("count_include_pad"):
        message = "HTP often gets a padded float AveragePool wrong on an image of fewer than 32 channels"
        return Miscomputation("few-channels", message, remedy, "note")
    if len(windows) < 3 and any(axis.extent > axis.size for axis in padded):
        message = "HTP often gets a padded AveragePool wrong when its window is larger than the input"
        return Miscomputation("window", message, remedy, "note")
    if any(axis.before != axis.after or axis.extent % 2 == 0 for axis in padded):
        message = "HTP gets some AveragePools wrong whose padding is uneven, or whose padded window has an even size"
        return Miscomputation("uneven", message, remedy, "note")
    return None


def _is_large_and_shallow(unit: Unit) -> bool:
    dims = input_dims(unit)
    return not unit.is_qdq_group and len(dims) == 4 and dims[1] < 32 and math.prod(dims) > _MOST_SHALLOW_ELEMENTS


def _blocked_weight(unit: Unit, _: Graph) -> Miscomputation | None:
    weight = unit.input(1)
    if weight is None or weight.quant is None or not weight.quant.block_size:
        return None
    zero_points = weight.quant.zero_point
    if zero_points is None or zero_points.dtype not in INTEGERS:
        return None
    if not next(zero_points.chunks(), np.zeros(0)).astype(np.int32).any():  # the first few megabytes tell
        return None
    return Miscomputation(
        "blocked",
        f"HTP ignores the zero points of the blocked weight of a {unit.op_type}",
        "quantise the weight symmetrically to a signed type (int4 or int8), or use MatMulNBits, which reads them",
    )


def _pointwise_depthwise(unit: Unit) -> Miscomputation | None:
    weights, result = input_dims(unit, 1), unit.output()
    if set(weights[1:]) != {1} or unit.attribute("group", 1) == 1 or result is None or result.quant is None:
        return None
    if result.dtype != "uint16" or scalar(result.quant.zero_point):
        return None
    return Miscomputation(
        "pointwise",
        "HTP gets a 16-bit depthwise Conv with a kernel of 1 wrong when its output's zero point is 0, as after Relu",
        "write it as a Mul and an Add before quantising",
        "warning",
    )


def _conv(unit: Unit, graph: Graph) -> Miscomputation | None:
    if unit.is_qdq_group:
        return _blocked_weight(unit, graph) or _pointwise_depthwise(unit)
    windows = _windows(unit)[-2:]
    if all(axis.extent == 1 for axis in windows) or all(x.before < x.extent for x in windows):
        return None
    return Miscomputation(
        "padding",
        "HTP gets a float Conv wrong when its leading padding is as large as its kernel",
        "pad by less than the kernel, and add the rest to the result, where it is just the bias",
        "warning",
    )


def _conv_transpose(unit: Unit, graph: Graph) -> Miscomputation | None:
    windows = _windows(unit)
    if len(windows) == 3 and unit.attribute("group", 1) != 1:
        message = "HTP gets a grouped 3-D ConvTranspose wrong"
        return Miscomputation("grouped", message, "use group=1, with zeros in the weight between the groups")
    extra = _integers(unit, "output_padding", len(windows), 0)
    if not any(extra):
        return _blocked_weight(unit, graph)
    remedy = "set output_padding to 0, lower the padding at the end to match, and Pad the result with what is left"
    weights = input_dims(unit, 1)
    if weights[1] == 1 and 1 < weights[0] == unit.attribute("group"):
        return Miscomputation(
            "depthwise", "HTP gets a depthwise ConvTranspose with output_padding wrong", remedy, "warning"
        )
    if any(more > axis.after for more, axis in zip(extra, windows, strict=True)):
        message = "HTP sometimes leaves stray values where the output_padding of a ConvTranspose exceeds its padding"
        return Miscomputation("output-padding", message, remedy, "note")
    return None


LAYER_CHECKS: dict[str, Check] = {
    "AveragePool": _pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _blocked_weight,
    "MatMul": _blocked_weight,
    "MaxPool": _pool,
}
