"""Convolutions and pools."""

import math
from typing import Any

import numpy as np

from tools.differential.builder import Encoding, InvalidModelError, Value
from tools.differential.case import Case, generates
from tools.differential.weighted_ops import bias, qlinear_encoding, weight

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _spatial(case: Case, *, large: bool) -> list[int]:
    axes = case.weighted({1: 3, 2: 8, 3: 2, 4: 0.1})
    if large and axes < 3:
        return [case.pick(7, 14, 33, 56, 80) if axes == 2 else case.pick(100, 400, 1500) for _ in range(axes)]
    return [case.pick(1, 2, 3, 4, 5, 6, 7, 8, 9, 12) for _ in range(axes)]


def _window(case: Case, sizes: list[int], *, large: bool, dilates: float) -> dict[str, Any]:
    """Kernel, strides, dilations and padding, alike on every axis as often as not."""

    def per_axis(*choices: int) -> list[int]:
        return [case.pick(*choices)] * len(sizes) if case.chance(0.5) else [case.pick(*choices) for _ in sizes]

    kernel = per_axis(1, 3, 5, 7, 11, 16, 31) if large else per_axis(1, 1, 2, 2, 3, 3, 4, 5)
    window: dict[str, Any] = {"kernel_shape": kernel}
    if case.chance(0.6):
        window["strides"] = per_axis(1, 2, 4, 5, 8, 16) if large else per_axis(1, 2, 2, 3, 4)
    if case.chance(dilates):
        window["dilations"] = per_axis(1, 2, 4, 12) if large else per_axis(1, 2, 2, 3)
    if case.chance(0.25):
        window["auto_pad"] = case.pick(*_AUTO_PADS)
    elif case.chance(0.35):
        window["pads"] = [size // 2 for size in kernel] * 2
    elif case.chance(0.5):
        window["pads"] = [case.rng.randrange(min(size + case.chance(0.2), 6)) for size in kernel * 2]
    return window


def _require_fit(sizes: list[int], window: dict[str, Any]) -> None:
    axes = len(sizes)
    pads, dilations = window.get("pads", [0] * 2 * axes), window.get("dilations", [1] * axes)
    spans = [(size - 1) * step + 1 for size, step in zip(window["kernel_shape"], dilations, strict=True)]
    same = window.get("auto_pad", "").startswith("SAME")
    if not same and any(spans[n] > sizes[n] + pads[n] + pads[n + axes] for n in range(axes)):
        raise InvalidModelError("the window is larger than the input")


def _convolution(case: Case) -> tuple[list[int], list[int], dict[str, Any]]:
    """The shapes of input and weight, and the attributes."""
    transposed, large = case.op_type == "ConvTranspose", case.chance(0.12)
    sizes = _spatial(case, large=large)
    window = _window(case, sizes, large=large and not transposed, dilates=0.1 if transposed else 0.3)
    widths = (3, 16, 32, 64) if large else (1, 2, 3, 4, 8, 16, 32)
    group, inward, outward = 1, case.pick(*widths), case.pick(*widths)
    if case.chance(0.2):
        group, inward, outward = case.pick(2, 3, 8, 32), 1, case.pick(1, 1, 1, 2)
    elif case.chance(0.2):
        group = case.pick(2, 3, 4)
    kernel = window["kernel_shape"] if case.chance(0.5) else window.pop("kernel_shape")
    if transposed:
        strides = window.get("strides", [1] * len(sizes))
        window["output_padding"] = case.maybe([case.rng.randrange(stride) for stride in strides])
        if case.chance(0.1) and min(kernel) > 1:
            window["output_shape"] = [
                (size - 1) * stride + width + case.pick(0, 0, -1, 1)
                for size, stride, width in zip(sizes, strides, kernel, strict=True)
            ]
    else:
        _require_fit(sizes, {**window, "kernel_shape": kernel})
    channels = [inward * group, outward] if transposed else [outward * group, inward]
    if math.prod(channels + kernel) > 200_000:
        raise InvalidModelError("too slow to compile")
    attributes = {**window, "group": group if group > 1 else case.maybe(1)}
    return [case.pick(1, 1, 1, 2, 3), inward * group, *sizes], channels + kernel, attributes


def _require_output(case: Case) -> None:
    if any(size is None or int(size) < 1 for size in case.outputs[0].shape or ()):
        raise InvalidModelError("the output is empty")


@generates("Conv", weight=6)
@generates("ConvTranspose", weight=3)
def conv(case: Case) -> None:
    shape, filters, attributes = _convolution(case)
    dtype, transposed = case.dtype(), case.op_type == "ConvTranspose"
    inputs = [case.activation(dtype, shape), weight(case, dtype, filters, int(transposed), blocked_axis=1)]
    channels = filters[1] * (attributes["group"] or 1) if transposed else filters[0]
    case.finish([*inputs, bias(case, dtype, [channels]) if case.chance(0.6) else None], **attributes)
    _require_output(case)


@generates("QLinearConv")
def qlinear_conv(case: Case) -> None:
    shape, filters, attributes = _convolution(case)
    dtype = case.pick("uint8", "uint8", "int8")
    stored = case.pick(dtype, "int8")
    values = case.constant(case.random(stored, filters), stored) if case.chance(0.85) else case.input(stored, filters)
    inputs: list[Value | None] = [case.input(dtype, shape), *qlinear_encoding(case, dtype), values]
    inputs += qlinear_encoding(case, stored, case.maybe(filters[0])) + qlinear_encoding(case, dtype)
    inputs.append(case.maybe(case.parameter(case.random("int32", filters[:1]), "int32")))
    case.finish(inputs, **attributes)


@generates("MaxPool", "AveragePool", weight=3)
@generates("LpPool")
def pool(case: Case) -> None:
    large = case.chance(0.15)
    sizes = _spatial(case, large=large)
    window = _window(case, sizes, large=large, dilates=0.15)
    _require_fit(sizes, window)
    window["ceil_mode"] = case.maybe(0, 1, 1)
    if case.op_type == "MaxPool":
        window.update(storage_order=case.maybe(0, 0, 1), outputs=1 + case.chance(0.08))
    elif case.op_type == "AveragePool":
        window["count_include_pad"] = case.maybe(0, 1)
    else:
        window["p"] = case.maybe(1, 2, 3)
    case.finish([case.activation(case.dtype(), [case.pick(1, 1, 2), case.pick(1, 3, 8, 40), *sizes])], **window)
    _require_output(case)


@generates("GlobalAveragePool", "GlobalMaxPool")
@generates("GlobalLpPool", weight=0.2)
def global_pool(case: Case) -> None:
    large = [case.pick(1, 2), case.pick(3, 64), *_spatial(case, large=True)]
    case.finish([case.activation(case.dtype(), large if case.chance(0.2) else case.shape(2))])


@generates("MaxRoiPool", weight=0.5)
def max_roi_pool(case: Case) -> None:
    dtype, batch, count = case.dtype(), case.pick(1, 2), case.pick(1, 2, 3)
    corners = [sorted(case.rng.choices(range(9), k=2)) for _ in range(2 * count)]
    boxes = [[case.rng.randrange(batch), *np.transpose(corners[2 * n : 2 * n + 2]).flat] for n in range(count)]
    rois = case.parameter(boxes, dtype, runtime=0.2)
    if case.quantised and case.chance(0.5):
        rois = case.dequantise(case.constant(boxes, "uint8"), Encoding("uint8", 1.0), dtype)
    inputs = [case.activation(dtype, [batch, case.pick(1, 3), 8, 8]), rois]
    case.finish(inputs, pooled_shape=[case.pick(1, 2, 3), case.pick(1, 2)], spatial_scale=case.maybe(0.5, 1.0, 2.0))
