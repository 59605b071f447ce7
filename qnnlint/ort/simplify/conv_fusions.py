"""What the runtime folds into a convolution's weights, or into a window's padding."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import int_attribute, ints_attribute, is_initializer, is_op, listed, stored_scalar
from qnnlint.ops.window import Window
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.simplify.older import lacks_checks

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_FOLDED_TYPES = ("float32", "float16", "float64")

# What an op does to each channel: (factor, offset), or None if that cannot be read.
Affine = Callable[[], "tuple[Any, Any] | None"]


def fuse_into_conv(editor: Editor, conv: Node, op_type: str) -> None:
    """A constant Add, Mul or BatchNormalization after a Conv."""
    weight, bias, after = conv.input(1), conv.input(2), editor.sole_consumer(conv.output())
    if after is None or weight is None or not is_initializer(weight) or (bias and not is_initializer(bias)):
        return
    shape = weight.static_shape or ()
    if is_op(after, op_type) and len(shape) > 2 and after.input(0) is conv.output():
        if op_type == "BatchNormalization":
            affine = normalisation(after, weight.dtype, shape[0])
        else:
            affine = _channel_arithmetic(after, weight.dtype, shape)
        if affine is not None:
            absorb(editor, conv, after, affine, (shape[0], -1), (shape[0], 1))


def fuse_into_conv_transpose(editor: Editor, conv: Node) -> None:
    """Only a BatchNormalization. The weight holds each group's output channels along its second axis."""
    weight, bias, after = conv.input(1), conv.input(2), editor.sole_consumer(conv.output())
    if after is None or weight is None or not is_initializer(weight) or (bias and not is_initializer(bias)):
        return
    shape, groups = weight.static_shape or (), int_attribute(conv, "group", 1)
    if is_op(after, "BatchNormalization") and len(shape) > 2 and groups > 0 and shape[0] % groups == 0:
        affine = normalisation(after, weight.dtype, shape[1] * groups)
        if affine is not None:
            absorb(editor, conv, after, affine, (groups, shape[0] // groups, shape[1], -1), (groups, 1, shape[1], 1))


def normalisation(node: Node, dtype: str, channels: int) -> Affine | None:
    """An inference-time BatchNormalization with constant statistics."""
    statistics = [tensor for tensor in node.inputs[1:] if tensor is not None and is_initializer(tensor)]
    if dtype not in _FOLDED_TYPES or len(statistics) != 4 or len(node.writes()) != 1:
        return None
    if any(tensor.dtype != dtype or tensor.shape != (channels,) for tensor in statistics):
        return None
    epsilon = node.attributes.get("epsilon", 1e-5)

    def affine() -> tuple[Any, Any] | None:
        scale, shift, mean, variance = (tensor.value() for tensor in statistics)
        if scale is None or shift is None or mean is None or variance is None or not isinstance(epsilon, float):
            return None
        factor = scale / np.sqrt(variance + epsilon)
        return factor, shift - mean * factor

    return affine


def _channel_arithmetic(node: Node, dtype: str, weight_shape: tuple[int, ...]) -> Affine | None:
    operand = node.input(1)
    if operand is None or not is_initializer(operand) or operand.dtype != dtype or dtype not in _FOLDED_TYPES:
        return None
    per_channel = (weight_shape[0], *[1] * (len(weight_shape) - 2))
    if operand.shape not in (per_channel, (1, *per_channel)) and (operand.shape != () or node.op_type == "Add"):
        return None

    def affine() -> tuple[Any, Any] | None:
        value = operand.value()
        if value is None:
            return None
        return (1, value.reshape(-1)) if node.op_type == "Add" else (value.reshape(-1), 0)

    return affine


def absorb(
    editor: Editor, node: Node, after: Node, affine: Affine, view: tuple[int, ...], channels_in_view: tuple[int, ...]
) -> None:
    """Fold a per-channel op into the node before it. Its weight is reshaped to `view` to line up the channels."""
    weight, bias, output = node.input(1), node.input(2), after.output()
    if weight is None or output is None:
        return
    channels = math.prod(channels_in_view)

    def scale(value: Any, factor: Any, _: Any) -> Any:
        factors = np.broadcast_to(factor, channels).reshape(channels_in_view)
        return (value.reshape(view) * factors).reshape(value.shape) if value.size else value

    def changed(tensor: Tensor | None, change: Callable[[Any, Any, Any], Any]) -> Callable[[], Array | None]:
        def compute() -> Array | None:
            with np.errstate(all="ignore"):
                value, terms = np.zeros(channels) if tensor is None else tensor.value(), affine()
                return None if value is None or terms is None else change(value, *terms).astype(weight.dtype)

        return compute

    editor.remove(after)
    editor.set_output(node, 0, output)
    if after.op_type != "Add":
        scaled = changed(weight, scale)
        editor.set_input(node, 1, editor.lazy_constant(scaled, weight.dtype, weight.shape, weight.name))
    if bias is None and after.op_type == "Mul":
        return
    if bias is None or bias.shape == (channels,):
        shifted = changed(bias, lambda value, factor, offset: value * factor + offset)
        editor.set_input(node, 2, editor.lazy_constant(shifted, weight.dtype, (channels,), (bias or weight).name))


def fuse_padding(editor: Editor, pad: Node) -> None:
    """Zero padding of the spatial axes, before a Conv or an AveragePool and perhaps a Cast."""
    operand, pads = pad.input(0), listed(pad, "pads", 1)
    fill = pad.attributes.get("value", 0) if len(pad.inputs) < 3 else stored_scalar(pad.input(2))
    if operand is None or not pads or len(pad.inputs) > 3 or fill != 0 or min(pads) < 0:
        return
    rank = len(pads) // 2
    if rank < 3 or any(pads[:2] + pads[rank : rank + 2]) or pad.attributes.get("mode", "constant") != "constant":
        return
    reader = editor.sole_consumer(pad.output())
    window = editor.sole_consumer(reader.output()) if reader is not None and is_op(reader, "Cast") else reader
    if reader is None or window is None or reader.input(0) is not pad.output():
        return
    if not _takes_padding(window, any_pool=lacks_checks(editor.onnxruntime)):
        return
    extra = pads[2:rank] + pads[rank + 2 :]
    own = ints_attribute(window, "pads") or [0] * len(extra)
    if len(own) != len(extra):
        return
    editor.remove(pad)
    editor.set_input(reader, 0, operand)
    editor.set_attributes(window, pads=tuple(map(sum, zip(own, extra, strict=True))))
    if window.op_type == "AveragePool":
        editor.set_attributes(window, count_include_pad=1)
    if reader is not window and (cast := reader.output()) is not None:
        editor.swap(cast, Tensor(cast.name, cast.dtype, operand.shape))


def _takes_padding(node: Node, *, any_pool: bool) -> bool:
    if not is_op(node, "Conv", "AveragePool", *["MaxPool"] * any_pool) or len(node.outputs) > 1:
        return False
    window = Window.of(node)
    averages_without_pads = node.op_type == "AveragePool" and not window.counts_padding
    if averages_without_pads and any(ints_attribute(node, "pads") or ()):  # also where the shapes are open
        return False
    return window.auto_pad == "NOTSET" and (any_pool or not window.ceil_mode)
