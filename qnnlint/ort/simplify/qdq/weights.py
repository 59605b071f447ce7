"""Quantises the float weight and bias of a Conv or Gemm whose input and output are quantised."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.dtypes import DTYPE_CODES
from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import int_attribute, is_initializer
from qnnlint.ops.quantisation import DQ, is_dq, is_q, is_scalar
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.verdict import Failure, Refusal

if TYPE_CHECKING:
    from qnnlint.model.graph import Array


def quantise_weights_and_biases(editor: Editor) -> None:
    for node in editor.nodes_of("Conv", "ConvTranspose", "Gemm"):
        weight, bias = node.input(1), node.input(2)
        if weight is None or not (weight.stored if bias is None else bias.stored and bias.rank == 1):
            continue
        data_dq, weight_dq = editor.producer(node.input(0)), editor.producer(weight)
        if not is_dq(data_dq) or not is_scalar(data_dq.input(1)) or not _leads_to_q(editor, node):
            continue
        if weight_dq is None and weight.stored and weight.dtype == "float32":
            weight_dq = _quantise_weight(editor, node, weight)
        if bias is not None and is_dq(weight_dq) and _scales_output_channels(node, weight_dq, bias):
            _quantise_bias(editor, node, bias, data_dq, weight_dq)


def _leads_to_q(editor: Editor, node: Node) -> bool:
    while editor.reader_count(node.output()) == 1:
        node = editor.consumers(node.output())[0]
        if node.op_type not in ("Relu", "Clip"):
            return is_q(node)
    return False


def _scales_output_channels(node: Node, weight_dq: Node, bias: Tensor) -> bool:
    weight, scale = weight_dq.inputs[:2]
    if is_scalar(scale):
        return True
    if scale is None or weight is None or scale.shape != bias.shape or weight_dq.attributes.get("block_size"):
        return False
    second_axis = node.op_type == "ConvTranspose" or (node.op_type == "Gemm" and not node.attributes.get("transB"))
    return int_attribute(weight_dq, "axis", 1) % (weight.rank or 1) == int(second_axis)


def _quantise_weight(editor: Editor, node: Node, weight: Tensor) -> Node:
    """Asymmetric int8, over the weight's own range."""

    @cache
    def encoding() -> tuple[float, int]:
        values = weight.value()
        if values is None or not values.size or not np.isfinite(values).all():
            return 1.0, 0
        low, high = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
        scale = (high - low) / 255 or 1.0
        return scale, round(-128 - low / scale)

    def codes() -> Array | None:
        values, (scale, zero_point) = weight.value(), encoding()
        return None if values is None else _rounded(values / scale + zero_point, "int8")

    operands = (
        editor.lazy_constant(codes, "int8", weight.shape, weight.name),
        editor.lazy_constant(lambda: np.array(encoding()[0], "float32"), "float32", (), "scale"),
        editor.lazy_constant(lambda: np.array(encoding()[1], "int8"), "int8", (), "zero_point"),
    )
    dq = editor.add(DQ, operands, [editor.tensor(weight)])
    editor.set_input(node, 1, dq.output())
    return dq


def _quantise_bias(editor: Editor, node: Node, bias: Tensor, data_dq: Node, weight_dq: Node) -> None:
    """int32, at the product of the two scales."""
    data_scale, weight_scale = data_dq.input(1), weight_dq.input(1)
    if data_scale is None or weight_scale is None:
        return
    if needed := _opset_needed(weight_scale, node.opset):
        reason = f"the runtime quantises this float bias with nodes that need opset {needed}, and breaks the model"
        remedy = f"convert the model to opset {needed} or later, or quantise the bias to int32"
        editor.failures.append(Failure(Refusal("bias-opset", reason, remedy, effect="fails"), node.origins))

    def product() -> Array | None:
        first, second = data_scale.value(), weight_scale.value()
        return None if first is None or second is None else np.asarray(first.reshape(()) * second)

    def codes() -> Array | None:
        values, steps = bias.value(), product()
        with np.errstate(all="ignore"):
            return None if values is None or steps is None else _rounded(values / steps, "int32")

    if all(map(is_initializer, (bias, data_scale, weight_scale))):
        quantised = editor.lazy_constant(codes, "int32", bias.shape, bias.name)
        scale = editor.lazy_constant(product, weight_scale.dtype, weight_scale.shape, "scale")
    else:  # the arithmetic cannot be folded, and stays in the graph
        scale, ratio, rounded = editor.tensor(weight_scale), editor.tensor(bias), editor.tensor(bias)
        quantised = editor.tensor(bias, dtype="int32")
        editor.add("Mul", (data_scale, weight_scale), [scale])
        editor.add("Div", (bias, scale), [ratio])
        editor.add("Round", [ratio], [rounded])
        editor.add("Cast", [rounded], [quantised], {"to": DTYPE_CODES["int32"]})
    dq = editor.add(DQ, (quantised, scale), [editor.tensor(bias)], {} if is_scalar(weight_scale) else {"axis": 0})
    editor.set_input(node, 2, dq.output())


def _opset_needed(weight_scale: Tensor, opset: int) -> int | None:
    """Round came with opset 11, a DQ's axis with 13 and its float16 scale with 19."""
    needed = 19 if weight_scale.dtype != "float32" else 11 if is_scalar(weight_scale) else 13
    return needed if opset < needed else None


def _rounded(values: Array, dtype: str) -> Array:
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.rint(np.nan_to_num(values.astype("float64"))), limits.min, limits.max), dtype)
