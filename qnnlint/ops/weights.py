"""The weight of a convolution or a matrix product, seen one output channel at a time."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.values import dims_of, int_attribute

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Node, Tensor

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# The operands that a quantiser stores as integers: weights, biases and embeddings.
WEIGHT_OPERANDS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "InstanceNormalization", "LayerNormalization"), slice(1, 3)),
    "Gather": slice(0, 1),
    "MatMul": slice(1, 2),
}


def output_axis(layer: Node) -> int:
    """The axis of the weight along which the output channels lie."""
    if layer.op_type == "Conv" or int_attribute(layer, "transB", 0):
        return 0
    return 1 if layer.op_type == "ConvTranspose" else len(dims_of(layer.input(1))) - 1


def sample(weight: Tensor) -> Array | None:
    """A stored weight, or as many slices of its first axis as its first few megabytes hold."""
    shape, chunk = dims_of(weight)[1:], next(weight.chunks(), None)
    each = prod(shape)
    if chunk is None or not shape or not 0 < each <= chunk.size:
        return None
    return chunk[: chunk.size // each * each].astype(np.float32).reshape(-1, *shape)


def channel_sizes(weights: Array, axis: int) -> Array:
    """The root mean square of the elements at each index of an axis."""
    with np.errstate(all="ignore"):
        squares = np.square(np.moveaxis(weights, axis, 0))
        return np.asarray(np.sqrt(squares.reshape(len(squares), -1).mean(1, np.float64)))
