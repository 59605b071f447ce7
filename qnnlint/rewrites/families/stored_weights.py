"""Weights that a quantiser left in float behind a Q, because it took them for activations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.ops.quantisation import INTEGER_LIMITS, encoding_of, is_q
from qnnlint.ops.weights import WEIGHT_OPERANDS
from qnnlint.rewrites.builder import Builder, dims, operand, weights
from qnnlint.rewrites.edit import present, require
from qnnlint.rewrites.rewrite import rewrite

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_BIAS = 2


@rewrite("store weights that were quantised as activations as integers, and their bias as int32", *WEIGHT_OPERANDS)
def store_quantised_weights(b: Builder, node: Node) -> list[Tensor]:
    """Every value stays as it is. Beside a weight with one scale, HTP takes a bias at any one scale."""
    operands = list(node.inputs)
    for position, x in enumerate(node.inputs):
        source = b.site.dequantiser(x)
        quantiser = b.site.producer(source.input(0)) if source is not None else None
        if source is not None and is_q(quantiser) and operand(quantiser).stored and encoding_of(quantiser):
            operands[position] = _stored(b, quantiser, source, as_bias=position == _BIAS)
    require(operands != list(node.inputs))
    return b.same(node, operands)


def _stored(b: Builder, quantiser: Node, dequantiser: Node, *, as_bias: bool) -> Tensor:
    written, read, floats = present(encoding_of(quantiser)), present(encoding_of(dequantiser)), operand(quantiser)

    def codes() -> Array:
        elements = weights(floats)
        steps = np.rint(elements / elements.dtype.type(written.scale)).astype(np.float32)
        return np.asarray(np.clip(steps + written.zero_point, *INTEGER_LIMITS[written.dtype]))

    if as_bias:
        centred = b.later("int32", dims(floats), lambda: codes() - read.zero_point)
        return b.same(dequantiser, (centred, dequantiser.input(1), b.constant(0, "int32")))[0]
    return b.same(dequantiser, (b.later(written.dtype, dims(floats), codes), *dequantiser.inputs[1:]))[0]
