"""The QOperator format and dynamic quantisation, whose ops read and write plain integers."""

from __future__ import annotations

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import other_operand
from qnnlint.rewrites.builder import Builder, operand, result, size
from qnnlint.rewrites.edit import present, require
from qnnlint.rewrites.rewrite import rewrite

INTEGER_LAYERS = ("ConvInteger", "MatMulInteger")


def _from_codes(b: Builder, node: Node, position: int, axis: int = 1) -> Tensor:
    codes, scale, zero = operand(node, position), operand(node, position + 1), node.input(position + 2)
    per_axis = {"axis": axis} if size(scale) > 1 else {}
    return b.DequantizeLinear(*filter(None, (codes, scale, zero)), **per_axis)


def _bias(b: Builder, node: Node, position: int, factor: float = 1) -> Tensor:
    scale = b.scale(b.Mul(operand(node, 1), operand(node, 4)), factor)
    return b.DequantizeLinear(operand(node, position), scale, **({"axis": 0} if size(scale) > 1 else {}))


def _gemm(b: Builder, node: Node) -> Tensor:
    operands = [_from_codes(b, node, 0), _from_codes(b, node, 3, 0 if node.attributes.get("transB") else 1)]
    if node.input(6) is not None:
        operands.append(_bias(b, node, 6, node.attributes.get("alpha", 1)))
    product = b.Gemm(*operands, **node.attributes)
    return product if node.input(7) is None else b.QuantizeLinear(product, *node.inputs[7:])


_QLINEAR = {"Add": 2, "Mul": 2, "Sigmoid": 1, "LeakyRelu": 1, "Softmax": 1, "AveragePool": 1, "GlobalAveragePool": 1}


@rewrite(
    "write a QLinear op as DQ, the float op and Q",
    *("QLinearConv", "QLinearMatMul", *(f"com.microsoft::QLinear{name}" for name in _QLINEAR)),
    *("com.microsoft::QLinearConcat", "com.microsoft::QLinearWhere", "com.microsoft::QGemm"),
)
def lower_qlinear(b: Builder, node: Node) -> Tensor:
    op_type = node.op_type.removeprefix("QLinear")
    if op_type == "QGemm":
        return _gemm(b, node)
    if op_type == "Concat":
        parts = [_from_codes(b, node, position) for position in range(2, len(node.inputs), 3)]
        return b.QuantizeLinear(b.Concat(*parts, axis=node.attributes.get("axis")), *node.inputs[:2])
    if op_type == "Where":
        return b.QuantizeLinear(
            b.Where(operand(node), _from_codes(b, node, 1), _from_codes(b, node, 4)), *node.inputs[7:]
        )
    count = _QLINEAR.get(op_type, 2)
    require(not node.attributes.get("channels_last"))
    require((node.attributes.get("opset", b.opset) >= 13) == (b.opset >= 13))  # Softmax changed its meaning there
    operands = [_from_codes(b, node, 3 * position, 0 if op_type == "Conv" else -1) for position in range(count)]
    if op_type == "Conv" and node.input(8) is not None:
        operands.append(_bias(b, node, 8))
    attributes = {name: item for name, item in node.attributes.items() if name not in ("channels_last", "opset")}
    zero = node.input(3 * count + 1) or b.constant(0, result(node).dtype)
    return b.QuantizeLinear(b.op(op_type, *operands, **attributes), operand(node, 3 * count), zero)


@rewrite("run a dynamically quantised layer in float", "Mul", safe=False)
def undo_dynamic_quantisation(b: Builder, node: Node) -> Tensor:
    """Replaces the Mul that ends quantize_dynamic's pattern: DynamicQuantizeLinear, the layer, Cast, Mul."""
    cast, scales = (present(b.site.producer(x)) for x in node.reads())
    layer = present(b.site.producer(cast.input(0)))
    quantiser = present(b.site.producer(layer.input(0)))
    require(cast.op_type == "Cast" and layer.op_type in INTEGER_LAYERS and scales.op_type == "Mul")
    require(quantiser.op_type == "DynamicQuantizeLinear" and layer.input(2) is quantiser.output(2))
    scale = present(other_operand(scales, quantiser.output(1)))
    require(scale is not quantiser.output(1))
    codes, zero = operand(layer, 1), layer.input(3) or b.constant(0)
    require(codes.constant and (layer.op_type == "MatMulInteger" or size(scale) == size(zero) == 1))
    weight = b.Mul(b.Sub(b.cast(codes, scale.dtype), b.cast(zero, scale.dtype)), scale)
    return b.op(layer.op_type.removesuffix("Integer"), operand(quantiser), weight, **layer.attributes)
