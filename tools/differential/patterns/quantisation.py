"""Dynamic and low-power block quantisation, conversions, and the edges of QDQ groups."""

import numpy as np

from tools.differential.builder import Encoding, InvalidModelError, Value, middle
from tools.differential.patterns.sketch import Sketch, pattern

_TYPES = ("uint8", "uint8", "uint16", "uint16", "int8", "int16")


def _needs(net: Sketch, opset: int) -> None:
    if net.opset < opset or net.float != "float32":
        raise InvalidModelError(f"needs float32 and opset {opset}")


def _encoding(net: Sketch, dtype: str = "") -> Encoding:
    dtype = dtype or net.pick(*_TYPES)
    return Encoding(dtype, net.pick(0.02, 0.02, 0.03), net.pick(0, middle(dtype), middle(dtype) - 3))


def _integer_op(net: Sketch, quantised: list[Value], shape: list[int], *, convolve: bool) -> Value:
    codes, scale, zero_point = quantised
    dtype, channels = net.pick("int8", "uint8"), 4
    each = [1, channels, 1, 1] if convolve else net.pick([channels], [channels], [1, channels])
    per_channel = net.chance(0.4)
    sizes = [channels, shape[1], 1, 1] if convolve else [*([1] if net.slips() else []), shape[-1], channels]
    weight = net.input(dtype, sizes) if net.slips() else net.constant(net.random(dtype, sizes), dtype)
    offset = net.constant(np.full([channels] if per_channel and not convolve else [], middle(dtype)), dtype)
    operands = [codes, weight, None if net.slips() else zero_point, offset if net.chance(0.9) else None]
    attributes = {"auto_pad": "SAME_UPPER"} if convolve and net.slips() else {}
    total = net.leaky(net.node("ConvInteger" if convolve else "MatMulInteger", operands, **attributes))
    scales = net.either_way("Mul", scale, net.constant(np.full(each if per_channel else [], 0.01), "float32"))
    result = net.either_way("Mul", net.leaky(net.cast(total, "float32")), scales)
    if net.chance(0.4):
        return result
    return net.either_way("Add", result, net.new_input(each) if net.chance(0.2) else net.weight(*each))


@pattern
def dynamic(net: Sketch) -> Value:
    _needs(net, 11)
    if net.form == "qdq":
        raise InvalidModelError("already quantised")
    convolve = net.chance(0.4)
    shape = [net.pick(1, 2), 4, 3, 3] if convolve else net.any_shape()
    quantised = [net.leaky(value) for value in net.multi_node("DynamicQuantizeLinear", [net.source(shape)], outputs=3)]
    if net.chance(0.15):
        return net.node("DequantizeLinear", quantised[: 2 if net.slips() else 3])
    if net.chance(0.35):
        sibling = _integer_op(net, quantised, shape, convolve=convolve)
        net.output(net.op(net.pick("Tanh", "Hardmax"), sibling))
    return _integer_op(net, quantised, shape, convolve=convolve)


@pattern
def low_power_blocks(net: Sketch) -> Value:
    _needs(net, 21)
    is_gemm, block, channels = net.chance(0.5), net.pick(4, 16, 32), net.pick(4, 5, 16)
    dtype = "int8" if net.slips() else net.pick("int4", "int4", "uint4")
    scales = net.quantised_constant([2, channels], Encoding("int8" if net.slips() else "uint8", 0.01, 0, axis=1))
    parameters = [scales, net.constant(np.zeros([2, channels]), dtype)]
    sizes, blocks = [2 * block, channels], {"axis": 0, "block_size": block}
    if net.chance(0.3):
        codes = net.node(
            "QuantizeLinear", [net.constant(net.random("float32", sizes), "float32"), *parameters], **blocks
        )
    else:
        codes = net.constant(net.random(dtype, sizes), dtype)
    weight = net.node("DequantizeLinear", [codes, *parameters], **blocks)
    encoding = _encoding(net)
    x = net.qdq(net.input("float32", [2, sizes[0]] if is_gemm else [*net.any_shape()[:-1], sizes[0]]), encoding)
    bias = [net.constant(net.random("float32", [channels]), "float32")] if is_gemm and net.chance(0.7) else []
    product = net.node("Gemm" if is_gemm else "MatMul", [x, weight, *bias])
    return product if net.slips() else net.qdq(product, encoding)


@pattern
def conversion(net: Sketch) -> Value:
    _needs(net, 11)
    shape = net.any_shape()
    if net.chance(0.5):
        x = net.leaky(net.qdq(net.source(shape), _encoding(net)))
    else:
        dtype = net.pick("uint8", "bool", "float16", "int32", "int64", "int8")
        narrow = net.input(dtype, shape) if net.chance(0.6) else net.cast(net.source(shape), dtype)
        x = net.leaky(net.node("Cast", [narrow], to=1))
    return net.qdq(x, _encoding(net))


@pattern
def clipped_group(net: Sketch) -> Value:
    """An op, a Relu or Clip that its Q may make redundant, and the Q."""
    _needs(net, 11)
    before = _encoding(net)
    x = net.qdq(net.input("float32", [1, 4, 3, 3]), before)
    op_type = net.pick("Conv", "Add", "MatMul", "Sigmoid", "Transpose", "Flatten")
    sizes = {"Conv": [4, 4, 1, 1], "Add": [3], "MatMul": [3, 4]}.get(op_type)
    others = [] if sizes is None else [net.quantised_constant(sizes, before)]
    if sizes is not None and net.chance(0.2):
        others = [net.constant(net.random("float32", sizes), "float32")]
    result = net.leaky(net.node(op_type, [x, *others]))
    bounds = [net.constant(bound, "float32") for bound in net.pick((), (0, 6), (0, 1), (-1000, 1000))]
    clipped = net.leaky(net.node("Clip" if bounds else "Relu", [result, *bounds]))
    return net.qdq(clipped, _encoding(net, "" if net.slips() else before.dtype))
