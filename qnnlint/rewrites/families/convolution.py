"""Convolutions that HTP refuses, or computes wrongly."""

import math

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.ops.window import WindowAxis
from qnnlint.rewrites.builder import Builder, dims, operand, result, size, weights
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.families.indexing import spaced
from qnnlint.rewrites.families.windows import taps_of, window_of
from qnnlint.rewrites.rewrite import rewrite

_MOST_PATCH_ELEMENTS = 1 << 20


@rewrite("fill a dilated kernel with zeros", "Conv", "ConvTranspose")
def undilate_kernel(b: Builder, node: Node) -> list[Tensor]:
    kernel, dilations = operand(node, 1), node.attributes.get("dilations", ())
    require(kernel.constant and any(dilation > 1 for dilation in dilations))
    require(len(dilations) == len(dims(kernel)[2:]) and min(dilations) > 0)
    spans = [(width - 1) * dilation + 1 for width, dilation in zip(dims(kernel)[2:], dilations, strict=True)]
    shape = (*dims(kernel)[:2], *spans)

    def spread() -> object:
        filled = np.zeros(shape, np.float64)
        filled[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = weights(kernel)
        return filled

    wide = b.later(kernel.dtype, shape, spread)
    return b.like(node, operand(node), wide, *node.inputs[2:], dilations=None, kernel_shape=None)


@rewrite("write ConvTranspose as a Conv over spaced-out input", "ConvTranspose")
def lower_conv_transpose(b: Builder, node: Node) -> Tensor:
    x, kernel = operand(node), operand(node, 1)
    window = window_of(node)
    (inward, outward, *widths), groups = dims(kernel), window.group
    for axis, each in enumerate(window.axes):
        reach, before, stride = each.extent - 1, each.before, each.stride
        if "output_shape" in node.attributes and not window.same:
            before = (max(0, (each.size - 1) * stride + each.output_padding + each.extent - each.outputs) + 1) // 2
        places = np.arange(each.outputs + reach) + before - reach
        x = spaced(b, x, axis + 2, np.where(places % stride == 0, places // stride, -1))
    taps = math.prod(widths)
    flipped = b.take(b.reshape(kernel, (groups, inward // groups, outward, taps)), 3, np.arange(taps)[::-1])
    flipped = b.reshape(b.transpose(flipped, (0, 2, 1, 3)), (groups * outward, inward // groups, *widths))
    return b.Conv(x, flipped, *node.reads()[2:], dilations=list(window.dilations), group=groups)


def _patches(b: Builder, x: Tensor, slides: tuple[WindowAxis, ...]) -> Tensor:
    """Every window's elements, as `[batch, channels, taps * positions]`."""
    plane = dims(x)[2:]
    sources, inside = np.zeros((), np.int64), np.ones((), bool)
    for axis, window in enumerate(slides):
        view = [1] * 2 * len(slides)
        view[axis], view[axis + len(slides)] = window.kernel, window.outputs
        taps = taps_of(window).T.reshape(view)
        sources, inside = sources * window.size + taps, inside & (taps >= 0) & (taps < window.size)
    return spaced(b, b.reshape(x, (*dims(x)[:2], math.prod(plane))), 2, np.where(inside, sources, -1))


@rewrite("write Conv as a MatMul over gathered patches", "Conv")
def lower_conv(b: Builder, node: Node) -> Tensor:
    x, kernel = operand(node), operand(node, 1)
    window = window_of(node)
    groups, (batch, channels, *plane) = window.group, dims(result(node))
    depth, count = size(kernel) // channels, math.prod(plane)
    require(batch * groups * depth * count <= _MOST_PATCH_ELEMENTS)
    patches = b.reshape(_patches(b, x, window.axes), (batch, groups, depth, count))
    y = b.reshape(
        b.MatMul(b.reshape(kernel, (1, groups, channels // groups, depth)), patches), (batch, channels, count)
    )
    return y if node.input(2) is None else b.Add(y, b.reshape(operand(node, 2), (channels, 1)))


@rewrite("pad the input ahead of the Conv", "Conv")
def pad_outside(b: Builder, node: Node) -> list[Tensor]:
    x = operand(node)
    for axis, window in enumerate(window_of(node).axes, start=2):
        x = spaced(b, x, axis, np.arange(-window.before, window.size + window.after))
    return b.like(node, x, *node.inputs[1:], pads=None, auto_pad=None)


@rewrite("pad one more column and slice it off, which HTP computes rightly", "Conv")
def pad_unevenly(b: Builder, node: Node) -> Tensor:
    window = window_of(node)
    slides, pads = window.axes, list(window.pads)
    pads[-1] += 1
    return b.slice(b.like(node, *node.inputs, pads=pads, auto_pad=None)[0], len(slides) + 1, 0, slides[-1].outputs)
