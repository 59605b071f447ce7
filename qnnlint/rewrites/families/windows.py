"""Pooling and resizing. Both are separable, so each spatial axis is done alone, in a rank that HTP takes."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import ints_attribute
from qnnlint.ops.resampling import RESAMPLING_OPS, TRANSFORM, Resampling
from qnnlint.ops.window import Window, WindowAxis
from qnnlint.rewrites.builder import Builder, around, dims, evaluate, operand, result, size
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_OF_ALL_AXES = ("axes", "keep_aspect_ratio_policy", "scales")
_MOST_TAPS = 1 << 19
_LONGEST_AXIS = 4096  # the longest that is resized through a dense matrix


def window_of(node: Node) -> Window:
    """The window of a convolution or a pool, whose shapes must be static."""
    require(len(dims(node.input(0))) == len(dims(node.output())) > 2)
    require("Conv" not in node.op_type or dims(node.input(1), len(dims(node.input(0)))))
    window = Window.of(node)
    require(min(*window.kernel, *window.dilations) > 0)
    return window


@rewrite("drop a dilation where the kernel is 1", "Conv", "ConvTranspose", "AveragePool", "LpPool", "MaxPool")
def drop_idle_dilation(b: Builder, node: Node) -> list[Tensor]:
    window = window_of(node)
    needed = window.needed_dilations
    require(needed != window.dilations)
    return b.like(node, *node.inputs, dilations=list(needed) if max(needed) > 1 else None)


def taps_of(window: WindowAxis) -> Array:
    """The positions read, as `[outputs, kernel]`; those in the padding lie outside the axis."""
    starts = np.arange(window.outputs)[:, None] * window.stride - window.before
    return starts + np.arange(window.kernel) * window.dilation


def _apply_matrix(b: Builder, x: Tensor, axis: int, matrix: Tensor) -> Tensor:
    """Map one axis through a matrix of `[new length, old length]`."""
    shape = list(dims(x))
    outer, length, inner = around(dims(x), axis)
    shape[axis] = dims(matrix)[0]
    if inner == 1:
        return b.reshape(b.MatMul(b.reshape(x, (outer, length)), b.transpose(matrix, (1, 0))), shape)
    return b.reshape(b.MatMul(matrix, b.reshape(x, (outer, length, inner))), shape)


def _pool_axis(b: Builder, x: Tensor, axis: int, window: WindowAxis, node: Node) -> Tensor:
    shape = list(dims(x))
    outer, length, inner = around(dims(x), axis)
    shape[axis] = window.outputs
    require(window.outputs * window.kernel <= _MOST_TAPS)
    taps = taps_of(window)
    inside = (taps >= 0) & (taps < length)
    require(inside.any(axis=1).all())
    # A tap in the padding repeats one inside its window: that leaves a maximum as it is, and a sum gives it no weight.
    indices = np.where(inside, taps, np.where(inside, taps, 0).max(axis=1, keepdims=True))
    gathered = b.take(b.reshape(x, (outer, length, inner)), 1, indices)
    gathered = b.reshape(gathered, (outer, window.outputs, window.kernel, inner))
    if node.op_type == "MaxPool":
        return b.reshape(b.reduce("ReduceMax", gathered, [2]), shape)
    counted = taps < length + window.after if Window.of(node).counts_padding else inside
    share = inside / counted.sum(axis=1, keepdims=True) if node.op_type == "AveragePool" else inside
    return b.reshape(b.reduce("ReduceSum", b.Mul(gathered, share[None, :, :, None]), [2]), shape)


def _power(b: Builder, x: Tensor, exponent: float) -> Tensor:
    return (
        x if exponent == 1 else b.Mul(x, x) if exponent == 2 else b.Sqrt(x) if exponent == 0.5 else b.Pow(x, exponent)
    )


@rewrite("pool one axis at a time, with Gather and a reduction", "MaxPool", "AveragePool", "LpPool")
def lower_pool(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    exponent = node.attributes.get("p", 2) if node.op_type == "LpPool" else 1
    x = _power(b, b.Abs(x), exponent) if node.op_type == "LpPool" else x
    for axis, window in enumerate(window_of(node).axes, start=2):
        if window.kernel > 1 or window.outputs != window.size or window.before:
            x = _pool_axis(b, x, axis, window, node)
    return _power(b, x, 1 / exponent)


@rewrite("set count_include_pad=1 on an AveragePool that has no padding of its own", "AveragePool")
def count_padding(b: Builder, node: Node) -> list[Tensor]:
    window = window_of(node)
    require(not window.padded and not window.ceil_mode and not window.counts_padding)
    return b.like(node, operand(node), count_include_pad=1)


@rewrite("replace ceil_mode=1 by end pads that give the same windows", "MaxPool", "AveragePool")
def round_pool_down(b: Builder, node: Node) -> list[Tensor]:
    window = window_of(node)
    ends = [max(axis.last_start + axis.extent - axis.size - axis.before, 0) for axis in window.axes]
    require(window.ceil_mode and all(end < axis.kernel for end, axis in zip(ends, window.axes, strict=True)))
    changed: dict[str, object] = {"pads": [*window.pads[: len(ends)], *ends], "ceil_mode": None, "auto_pad": None}
    if window.counts_padding and any(end > axis.after for end, axis in zip(ends, window.axes, strict=True)):
        require(not window.padded)  # an average counts its own padding, and never what ceil_mode adds
        changed["count_include_pad"] = 0
    return b.like(node, operand(node), **changed)


@rewrite("resize with half_pixel, which equals pytorch_half_pixel unless an axis shrinks to 1", "Resize")
def resize_by_half_pixel(b: Builder, node: Node) -> list[Tensor]:
    require(node.attributes.get("coordinate_transformation_mode") == "pytorch_half_pixel")
    require(all(new > 1 or old == 1 for old, new in zip(dims(operand(node)), dims(node.output()), strict=False)))
    return b.like(node, *node.inputs, coordinate_transformation_mode="half_pixel")


@rewrite("find MaxPool's indices with ArgMax over each window", "MaxPool")
def lower_max_pool_indices(b: Builder, node: Node) -> list[Tensor]:
    x = operand(node)
    planes, plane = math.prod(dims(x)[:2]), dims(x)[2:]
    slides = window_of(node).axes
    count, taps = math.prod(dims(node.output())[2:]), math.prod(window.kernel for window in slides)
    require(node.output(1) is not None and count * taps <= _MOST_TAPS)
    coordinates = []
    for axis, window in enumerate(slides):
        along = taps_of(window)
        inside = (along >= 0) & (along < window.size)
        # A tap in the padding repeats its nearest neighbour, so the first maximum is still the same element.
        first, last = np.where(inside, along, window.size).min(axis=1), np.where(inside, along, 0).max(axis=1)
        view = [1] * 2 * len(slides)
        view[axis], view[axis + len(slides)] = along.shape
        coordinates.append(along.clip(first[:, None], last[:, None]).reshape(view))
    rows = b.take(b.reshape(x, (planes, math.prod(plane))), 1, np.ravel_multi_index(coordinates, plane))
    rows = b.reshape(rows, (planes, count, taps))
    best = b.Add(b.cast(b.ArgMax(rows, axis=2, keepdims=0), "int32"), np.arange(count) * taps)
    stored = np.ravel_multi_index(coordinates, plane, order="F" if node.attributes.get("storage_order") else "C")
    within = b.Gather(b.constant(np.ravel(stored), "int32"), best)
    return [b.reduce("ReduceMax", rows, [2]), b.Add(within, np.arange(planes)[:, None] * math.prod(plane))]


@rewrite("write a global pool as a reduction", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
def lower_global_pool(b: Builder, node: Node) -> Tensor:
    x = b.reshape(operand(node), around(dims(node.input(0)), 1))
    if node.op_type != "GlobalLpPool":
        return b.reduce("ReduceMax" if node.op_type == "GlobalMaxPool" else "ReduceMean", x, [2])
    exponent = node.attributes.get("p", 2)
    return _power(b, b.reduce("ReduceSum", _power(b, b.Abs(x), exponent), [2]), 1 / exponent)


def _resize_scales(resize: Resampling) -> dict[int, float | None]:
    """For each axis that a Resize names, its scale, or None if `sizes` decides."""
    rank = len(dims(resize.node.input(0)))
    axes = [axis % rank for axis in ints_attribute(resize.node, "axes") or range(rank)]
    if resize.scales_operand is None or not size(resize.scales_operand):
        return dict.fromkeys(axes)
    scales = resize.stated_scales()
    require(len(scales) == rank)
    return {axis: scales[axis] for axis in axes}


def _resampling(resize: Resampling, length: int, count: int, scale: float | None) -> Array:
    """What the node does along one axis: the position of each result if it picks, else a `[count, length]` matrix."""
    mode = resize.mode.replace("bilinear", "linear")
    attributes = {key: item for key, item in resize.node.attributes.items() if key not in _OF_ALL_AXES}
    attributes |= {"mode": mode, TRANSFORM: resize.transform, "nearest_mode": resize.rounding}
    extent: list[Array | None] = [None, np.array([count])] if scale is None else [np.array([scale], np.float32)]

    def along(line: Array) -> Array:
        return evaluate("Resize", 19, [line, None, *extent], **attributes)

    return along(np.arange(length, dtype=float)) if mode == "nearest" else np.stack([*map(along, np.eye(length))], 1)


@rewrite("resize one axis at a time, with Gather or MatMul", *RESAMPLING_OPS)
def lower_resize(b: Builder, node: Node) -> Tensor:
    x, resize = operand(node), Resampling.of(node)
    require(resize.transform not in ("tf_crop_and_resize", "tf_half_pixel_for_nn"))
    nearest = resize.mode == "nearest"
    require(nearest or x.dtype in FLOATS)
    for axis, scale in _resize_scales(resize).items():
        shape = list(dims(x))
        length, count = shape[axis], dims(result(node))[axis]
        shape[axis] = count
        require(max(length, count) <= _LONGEST_AXIS)
        if length == count and scale in (None, 1):
            continue
        compute = partial(_resampling, resize, length, count, scale)
        if nearest:
            picks = b.later("int32", (count,), compute)
            x = b.reshape(b.Gather(b.reshape(x, around(dims(x), axis)), picks, axis=1), shape)
        else:
            x = _apply_matrix(b, x, axis, b.later(x.dtype, (count, length), compute))
    return x
