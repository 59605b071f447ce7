"""Respellings that keep the provider and the compiler from merging or dropping what they should not."""

from __future__ import annotations

import math

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.ops.quantisation import INTEGER_LIMITS, Encoding, encoding_of
from qnnlint.qnn.fusions.clips import bounds
from qnnlint.rewrites.builder import Builder, dims, operand, result, size, value, weights
from qnnlint.rewrites.edit import present, require
from qnnlint.rewrites.families.integer_chips import round_trip
from qnnlint.rewrites.rewrite import rewrite


def _parameters(b: Builder, converter: Node) -> tuple[Encoding, Tensor, Tensor]:
    """The encoding of a Q or DQ, and its scale and zero point as operands."""
    encoding = present(encoding_of(converter))
    return encoding, operand(converter, 1), converter.input(2) or b.constant(0, encoding.dtype)


def _encoded(b: Builder, values: object, converter: Node) -> Tensor:
    """A constant behind a DQ that has the parameters of another Q or DQ."""
    encoding, scale, zero = _parameters(b, converter)
    codes = np.rint(np.asarray(values, np.float64) / encoding.scale) + encoding.zero_point
    stored = b.constant(np.clip(codes, *INTEGER_LIMITS[encoding.dtype]), encoding.dtype)
    return b.convert("DequantizeLinear", stored, scale, zero)


def _sole_quantiser(b: Builder, node: Node) -> Node:
    return present(b.site.graph.sole_reader(result(node), "QuantizeLinear"))


def _copy_of_operand(b: Builder, node: Node) -> Tensor:
    """A Max that changes no value, which neither the runtime nor HTP drops."""
    if (source := b.site.dequantiser(node.input(0))) is None:
        return b.Max(operand(node), float(np.finfo(np.float16).min))
    encoding, scale, zero = _parameters(b, source)
    return round_trip(b, b.Max(operand(node), _encoded(b, encoding.low, source)), scale, zero)


@rewrite("write x * HardSigmoid(x) as a HardSwish or, before opset 14, with a Clip", "Mul")
def write_hard_swish(b: Builder, node: Node) -> Tensor:
    x, gate = operand(node), present(b.site.producer(node.input(1)))
    require(gate.op_type == "HardSigmoid" and gate.input(0) is x)
    return b.HardSwish(x) if b.opset >= 14 else b.Mul(b.clip(b.Add(b.Mul(x, 1 / 6), 0.5), 0, 1), x)


@rewrite("put the constant factor first, so that HTP does not fold it into the LogSoftmax", "Mul")
def factor_first(b: Builder, node: Node) -> Tensor:
    x, factor = operand(node), operand(node, 1)
    require(size(factor) == 1 and factor.constant)
    return b.same(node, (factor, x))[0]


@rewrite("put the constant addend first, so that HTP does not merge the Add with its neighbours", "Add")
def addend_first(b: Builder, node: Node) -> Tensor:
    x, addend = operand(node), operand(node, 1)
    require(not x.constant)
    return b.same(node, (addend, x))[0]


@rewrite("write mean - x as -(x - mean), which HTP does not take for a LayerNorm", "Sub")
def negate_difference(b: Builder, node: Node) -> Tensor:
    return b.Neg(b.Sub(operand(node, 1), operand(node)))


@rewrite("write a Relu or Clip as a quantised Max and Min, which are never dropped", "Clip", "Relu")
def clamp_quantised(b: Builder, node: Node) -> Tensor:
    sink, x = _sole_quantiser(b, node), operand(node)
    (encoding, scale, zero), (low, high) = _parameters(b, sink), present(bounds(node))
    needed = [("Max", low)] * (low > encoding.low) + [("Min", high)] * (high < encoding.high)
    require(needed)
    for op_type, bound in needed:
        x = b.op(op_type, x if b.site.dequantiser(x) else round_trip(b, x, scale, zero), _encoded(b, bound, sink))
    return x


@rewrite("clip to the range of a Q that HTP drops", "QuantizeLinear", "com.microsoft::QuantizeLinear")
def clip_before_quantising(b: Builder, node: Node) -> list[Tensor]:
    encoding = present(encoding_of(node))
    return b.same(node, (b.clip(operand(node), encoding.low, encoding.high), *node.inputs[1:]))


@rewrite("give constant operands the scale of the result", "Add", "Concat", "Max", "Min", "Sub", "Where")
def requantise_constants(b: Builder, node: Node) -> list[Tensor]:
    sink, operands = _sole_quantiser(b, node), list(node.inputs)
    for position, x in enumerate(node.inputs):
        if x is not None and x.constant and b.site.dequantiser(x) and (values := x.value()) is not None:
            # A sum may bring a value that the result cannot hold back into range.
            require(node.op_type not in ("Add", "Sub") or not values.any())
            operands[position] = _encoded(b, values, sink)
    require(operands != list(node.inputs))
    return b.same(node, operands)


@rewrite(
    "give the op a copy of its operand, so that HTP does not merge it with another", "HardSwish", "PRelu", "Sigmoid"
)
def copy_operand(b: Builder, node: Node) -> list[Tensor]:
    return b.same(node, [_copy_of_operand(b, node), *node.inputs[1:]])


@rewrite("leave out a padding value of 0, so that HTP does not merge the Pad into the Conv", "Pad")
def omit_zero_padding_value(b: Builder, node: Node) -> list[Tensor]:
    require(not value(operand(node, 2)).any())
    return b.same(node, node.inputs[:2] if node.input(3) is None else (*node.inputs[:2], None, node.input(3)))


@rewrite("reshape a copy of the layer's result, so that HTP does not merge the two", "Reshape", "Unsqueeze")
def copy_before_reshape(b: Builder, node: Node) -> list[Tensor]:
    return b.same(node, [_copy_of_operand(b, node), *node.inputs[1:]])


@rewrite("run a quantised op with the rows of the image laid end to end, at which shape HTP is right", "Softplus")
def run_on_one_row(b: Builder, node: Node) -> Tensor:
    shape, source = dims(node.input(0)), present(b.site.dequantiser(node.input(0)))
    row = (1, 1, 1, math.prod(shape))
    x = round_trip(b, b.reshape(operand(node), row), *_parameters(b, source)[1:])
    (y,) = b.same(node, [x], (result(node).dtype, row))
    return round_trip(b, y, *_parameters(b, _sole_quantiser(b, node))[1:])


@rewrite("expand the first factor to the shape of the product, so that HTP leaves its Reshapes in place", "Mul")
def expand_factor(b: Builder, node: Node) -> list[Tensor]:
    expanded = b.expand(operand(node), dims(result(node)))
    if (source := b.site.dequantiser(node.input(0))) is not None:
        expanded = round_trip(b, expanded, *_parameters(b, source)[1:])
    return b.same(node, [expanded, operand(node, 1)])


@rewrite("give the layer a copy of the weight that it shares", "Conv", "ConvTranspose", "Gemm", "MatMul")
def copy_weight(b: Builder, node: Node) -> list[Tensor]:
    source = b.site.dequantiser(node.input(1))
    stored = operand(node, 1) if source is None else operand(source)
    require(stored.constant)
    copy = b.later(stored.dtype, dims(stored), lambda: weights(stored))
    weight = copy if source is None else b.same(source, (copy, *source.inputs[1:]))[0]
    return b.same(node, (node.input(0), weight, *node.inputs[2:]))


@rewrite("give the DQ a copy of the integers that it shares", "DequantizeLinear", "com.microsoft::DequantizeLinear")
def copy_integers(b: Builder, node: Node) -> list[Tensor]:
    stored = operand(node)
    require(stored.constant)
    return b.same(node, (b.later(stored.dtype, dims(stored), lambda: weights(stored)), *node.inputs[1:]))


_NARROWER = 8  # how much narrower the first operand's range must be, for 8 bits of it to be clearly better


@rewrite("multiply the transposed operands the other way round, so that the wide one keeps its 16 bits", "MatMul")
def transpose_product(b: Builder, node: Node) -> Tensor:
    sources = [present(b.site.dequantiser(node.input(position))) for position in (0, 1)]
    first, second = (present(encoding_of(source)) for source in sources)
    require(first.dtype == second.dtype and _NARROWER * first.span <= second.span)

    def transposed(x: Tensor) -> Tensor:
        rank = len(dims(x))
        require(rank >= 2)
        return b.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])

    a, other = (round_trip(b, transposed(result(source)), *_parameters(b, source)[1:]) for source in sources)
    return transposed(round_trip(b, b.MatMul(other, a), *_parameters(b, _sole_quantiser(b, node))[1:]))
