"""Convolutions and matrix products, whose neighbours are folded in and whose operands are converted."""

from typing import Any

import numpy as np

from tools.provider_changes.builder import Builder, Ints, Value, typed
from tools.provider_changes.family import BOTH, EVERY_FORM, FLOAT, QUANTISED, vary
from tools.provider_changes.neighbours import binary, shared, source

LAYERS = ("Conv", "depthwise", "ConvTranspose", "Gemm", "transposed Gemm", "MatMul")


def layer_input(b: Builder, kind: str) -> Value:
    return b.input(1, 32, 4, 4) if kind in LAYERS[:3] else b.input(8, 32)


def layer_weights(b: Builder, kind: str, sizes: Any = 1.0) -> tuple[Any, int]:
    """Weights for 32 output channels, each times its entry of `sizes`, and the axis of those channels."""
    shape = {"Conv": (32, 32, 1, 1), "depthwise": (32, 1, 3, 3), "ConvTranspose": (32, 32, 2, 2)}.get(kind, (32, 32))
    axis = int(kind in ("ConvTranspose", "Gemm", "MatMul"))
    data = b.normal(*shape) / np.sqrt(np.prod(shape[1:]))
    return (data.swapaxes(axis, -1) * sizes).swapaxes(axis, -1), axis


def apply_layer(b: Builder, kind: str, x: Value, weight: Value, bias: Value | None = None) -> Value:
    op = {"depthwise": "Conv", "transposed Gemm": "Gemm"}.get(kind, kind)
    attributes = {"depthwise": {"group": 32}, "transposed Gemm": {"transB": 1}}.get(kind, {})
    return b.op(op, x, weight, *([bias] if bias and kind != "MatMul" else []), **attributes)


@vary(
    form=EVERY_FORM,
    shape=((2, 4, 8), (1, 8, 2, 4), (2, 2, 2, 8)),
    alpha=(1.0, 0.5),
    beta=(1.0, 2.0, 0.0),
    transposed=("", "transA", "transB"),
    bias=(None, (8,), (1, 8), (8, 1), (8, 8), ()),
    tail=("", "Reshape", "Reshape Relu"),
    reader=("", "Neg"),
)
def reshaped_gemm(
    b: Builder, shape: Ints, alpha: float, beta: float, transposed: str, bias: Ints | None, tail: str, reader: str
) -> Value:
    rows, weight = shared(b, b.layer("Reshape", b.input(*shape), [8, 8]), reader), b.weight(b.normal(8, 8) / 3)
    addend = [] if bias is None else [b.bias(b.normal(*bias), rows, weight)]
    y = b.op("Gemm", rows, weight, *addend, alpha=alpha, beta=beta, **({transposed: 1} if transposed else {}))
    y = b.op("Reshape", y, [2, 4, 8]) if tail else y
    return b.q(b.op("Relu", y) if "Relu" in tail else y)


@vary(
    form=EVERY_FORM,
    shape=((8, 8), (1, 8, 8), (2, 8, 8), (8,)),
    bias=((8,), (1, 8), (8, 1), (8, 8), (), (1, 1, 8), (2, 1, 8)),
    constant=BOTH,
    between=BOTH,
    swapped=BOTH,
)
def matmul_add(b: Builder, shape: Ints, bias: Ints, constant: bool, between: bool, swapped: bool) -> Value:
    y, data = b.op("MatMul", b.input(*shape), b.weight(b.normal(8, 8) / 3)), b.normal(*bias)
    return binary(b, "Add", b.q(y) if between else y, data if constant else b.q(b.feed(data)), swapped=swapped)


@vary(form=EVERY_FORM, first=LAYERS[3:], second=LAYERS[3:], reshaped=BOTH, rank=(2, 3), per_channel=BOTH)
def shared_weight(b: Builder, first: str, second: str, reshaped: bool, rank: int, per_channel: bool) -> Value:
    """The provider transposes a weight for one reader, and keeps it under the same name."""
    weight = b.weight(b.normal(32, 32) / 6, axis=1 if per_channel else None)
    for kind in (first, second):
        x = b.input(2, 4, 32) if reshaped or (rank == 3 and kind == "MatMul") else b.input(8, 32)
        b.output(y := b.q(apply_layer(b, kind, b.layer("Reshape", x, [8, 32]) if reshaped else x, weight)))
    return y


@vary(form=EVERY_FORM, ops=("Conv ConvTranspose", "ConvTranspose Conv", "Conv Mul", "Mul Conv"), rank=(3, 4))
def shared_kernel(b: Builder, ops: str, rank: int) -> Value:
    weight = b.weight(b.normal(8, 8, *(3,) * (rank - 2)) / 6, b.form if b.form != "uint16" else "uint8")
    for op in ops.split():
        b.output(y := b.layer(op, b.input(1, 8, *(3,) * (rank - 2)), weight))
    return y


@vary(
    form=(*QUANTISED, "int8"),
    kind=LAYERS,
    weight=("float32", "int8", "per channel"),
    bias=(None, "float32", "int32"),
    largest=(1.0, 300.0),
    offset=(0.25, 30.0),
)
def float_operand(b: Builder, kind: str, weight: str, bias: str | None, largest: float, offset: float) -> Value:
    """A float weight or bias between a DQ and a Q, which is quantised when the session starts."""
    x, (data, axis) = layer_input(b, kind), layer_weights(b, kind, np.r_[largest, np.ones(31)])
    w = b.weight(data, "int8", axis) if weight == "per channel" else b.weight(data, weight)
    addend = bias and (b.bias(offset * b.normal(32), x, w) if bias == "int32" else b.constant(offset * b.normal(32)))
    return b.q(apply_layer(b, kind, x, w, addend), (-4 - 2 * offset, 4 + 2 * offset))


@vary(
    form=QUANTISED,
    kind=LAYERS,
    size=(1e-3, 1e-6, 1e-9, 1e-12, 1e-16, 1e-25),
    bias=(None, 0.0, 1e-9, 0.5),
    rectified=BOTH,
)
def pruned_channel(b: Builder, kind: str, size: float, bias: float | None, rectified: bool) -> Value:
    sizes = np.where(np.arange(32) % 4, 1, size)
    x, (data, axis) = layer_input(b, kind), layer_weights(b, kind, sizes)
    w = b.weight(data, "int8", axis)
    y = apply_layer(b, kind, x, w, None if bias is None else b.bias(bias * b.normal(32), x, w))
    return b.q(b.op("Relu", y) if rectified else y)


@vary(
    form=(*QUANTISED, "int8"),
    kind=LAYERS,
    dtype=("int4", "uint4", "int8", "uint8", "int16", "uint16"),
    symmetric=BOTH,
    per_channel=BOTH,
    constant=BOTH,
    mean=(0.0, 0.3),
)
def weight_type(
    b: Builder, kind: str, dtype: str, symmetric: bool, per_channel: bool, constant: bool, mean: float
) -> Value:
    """The provider converts weights of the types and zero points that HTP does not take."""
    x, (data, axis) = layer_input(b, kind), layer_weights(b, kind)
    if constant:
        w = b.weight(data + mean, dtype, axis if per_channel else None, symmetric=symmetric)
    else:
        w = b.q(b.feed((data + mean).astype(np.float32)), dtype=dtype, symmetric=symmetric)
    return b.q(apply_layer(b, kind, x, w, b.bias(b.normal(32), x, w)))


@vary(
    form=("uint16",),
    op=("MatMul", "Gemm", "Einsum", "Conv"),
    side=(0, 1),
    reach=(4.0, 20.0, 64.0, 400.0),
    symmetric=BOTH,
    constant=BOTH,
)
def wide_operand(b: Builder, op: str, side: int, reach: float, symmetric: bool, constant: bool) -> Value:
    """A 16-bit operand whose values lie far inside its range, which a conversion to 8 bits loses."""
    operands = [b.feed(b.normal(*((16, 16, 1, 1) if op == "Conv" else (16, 16)))) for _ in range(2)]
    operands[1] = b.constant(operands[1].data) if constant else operands[1]
    ranges = [(-0.9 * reach, reach) if place == side else None for place in (0, 1)]
    x, y = (b.q(each, within, symmetric=symmetric) for each, within in zip(operands, ranges, strict=True))
    return b.layer(op, x, y, equation="ij,jk->ik" if op == "Einsum" else None)


@vary(
    form=("uint8", "uint16", "float32"),
    kind=("Conv", *LAYERS[3:]),
    dtype=("int4", "int8"),
    block=(8, 16, 32),
    along=("inputs", "outputs"),
    spread=(1.5, 8.0, 100.0),
)
def blocked_weight(b: Builder, kind: str, dtype: str, block: int, along: str, spread: float) -> Value:
    x, (data, axis) = layer_input(b, kind), layer_weights(b, kind)
    blocked, top = 1 - axis if along == "inputs" else axis, 7 if dtype == "int4" else 127
    shape = [size // block if place == blocked else size for place, size in enumerate(data.shape)]
    sizes = spread ** -abs(b.normal(*shape) / 2).astype(np.float64) / top / 3
    codes, zeros = typed(np.round(data / abs(data).max() * top), dtype), typed(np.zeros(shape), dtype)
    return b.q(apply_layer(b, kind, x, b.op("DequantizeLinear", codes, sizes, zeros, axis=blocked, block_size=block)))


@vary(
    op=("MatMulInteger", "ConvInteger"),
    dtype=("int8", "uint8"),
    zero=(None, 0, 100, "each"),
    per_channel=BOTH,
    bias=BOTH,
    detail=("", "stride", "dilation", "groups", "depthwise", "padding"),
)
def dynamic_quantisation(
    b: Builder, op: str, dtype: str, zero: int | str | None, per_channel: bool, bias: bool, detail: str
) -> Value:
    is_conv, group = op == "ConvInteger", {"groups": 2, "depthwise": 8}.get(detail, 1)
    codes, scale, zero_point = b.dynamic_q(b.input(1, 8, 8, 8))
    weight = typed(40 * b.normal(*((8, 8 // group, 3, 3) if is_conv else (8, 8))) + 128 * (dtype == "uint8"), dtype)
    zeros = [] if zero is None else [typed(np.arange(8) * 9 if zero == "each" else zero, dtype)]
    window = {"stride": {"strides": [2, 1]}, "dilation": {"dilations": [1, 2]}, "padding": {"pads": [0, 1, 2, 1]}}
    y = b.op(op, codes, weight, zero_point, *zeros, **({"group": group, **window.get(detail, {})} if is_conv else {}))
    each = np.linspace(0.002, 0.01, 8).reshape((1, 8, 1, 1) if is_conv else (8,))
    y = b.op("Mul", b.op("Cast", y, to=1), b.op("Mul", scale, each if per_channel else 0.005))
    return b.op("Add", y, 300 * each) if bias else y


@vary(
    form=EVERY_FORM,
    op=("Conv", "MaxPool", "AveragePool", "ConvTranspose"),
    mode=("constant", "reflect"),
    value=(None, 0.0, 1.5),
    pads=((1, 1, 1, 1), (0, 0, 1, 1), (2, 0, 0, 1)),
    own=(0, 1),
    stride=(1, 2),
)
def padded_window(b: Builder, op: str, mode: str, value: float | None, pads: Ints, own: int, stride: int) -> Value:
    """A Pad that is folded into the padding of the op after it."""
    sizes = [0, 0, *pads[:2], 0, 0, *pads[2:]]
    x = b.layer("Pad", b.q(b.feed(b.normal(1, 8, 6, 6) - 1)), sizes, *([] if value is None else [value]), mode=mode)
    weight = [b.weight(b.normal(8, 8, 3, 3) / 8)] if "Conv" in op else []
    return b.layer(op, x, *weight, kernel_shape=[3, 3], pads=[own] * 4, strides=[stride] * 2)


@vary(
    form=EVERY_FORM,
    op=("Mul", "Add", "Sub", "Div"),
    side=("before", "after"),
    along=((), (8, 1, 1), (8,), (8, 1), (1, 8, 8, 8)),
    group=(1, 8),
    swapped=BOTH,
)
def scaled_conv(b: Builder, op: str, side: str, along: Ints, group: int, swapped: bool) -> Value:
    """Arithmetic with a constant, which may be folded into the weights or the bias of a padded Conv."""
    x, constant = source(b, "", (1, 8, 8, 8)), -1 - abs(b.normal(*along))
    x = binary(b, op, x, constant, swapped=swapped and op != "Div") if side == "before" else x
    y = b.q(b.conv(x, kernel=3, group=group))
    return binary(b, op, y, constant, swapped=swapped and op != "Div") if side == "after" else y


@vary(form=FLOAT, alpha=(1.0, -0.5), first=(0, 1), second=(0, 1), batches=(0, 1), constant=BOTH, rank=(2, 3, 4))
def fused_matmul(b: Builder, alpha: float, first: int, second: int, batches: int, constant: bool, rank: int) -> Value:
    shape, flags = (4,) * rank, {"transA": first, "transB": second, "transBatchA": batches}
    other = b.normal(*shape) if constant else b.input(*shape)
    return b.op("FusedMatMul", b.input(*shape), other, alpha=alpha, domain="com.microsoft", **flags)


@vary(
    form=(*QUANTISED, "int8"), kind=LAYERS[:5], room=(1, 214_000, 10**7), sign=(1, -1), mean=(0, 60, -60), positive=BOTH
)
def large_bias(b: Builder, kind: str, room: int, sign: int, mean: int, positive: bool) -> Value:
    """Tiny weights, whose bias lies within `room` of the end of int32. ONNX Runtime's quantiser leaves 214,000."""
    x, (data, axis) = layer_input(b, kind), layer_weights(b, kind)
    x = b.layer("Relu", x) if positive else x
    scales = np.full(32, 2.0**-30 / b.scale_of(x))
    w = b.dequantised(typed(np.round(100 * data) + mean, "int8"), scales, typed(0 * scales, "int8"), axis=axis)
    codes = typed(np.full(32, sign * (2**31 - room)), "int32")
    return b.q(apply_layer(b, kind, x, w, b.dequantised(codes, scales * b.scale_of(x), 0 * codes, axis=0)), (-4, 4))


@vary(form=QUANTISED, kind=LAYERS[3:], top=(8, 16, 24, 255), block=(8, 16), bias=(1e-4, 1.0))
def low_power_blocks(b: Builder, kind: str, top: int, block: int, bias: float) -> Value:
    """4-bit weights in blocks, whose scales are integers of up to `top` times a scale for each channel."""
    x, (data, axis) = layer_input(b, kind), layer_weights(b, kind)
    shape = (32 // block, 32) if axis else (32, 32 // block)
    steps = typed(np.clip(np.round(abs(b.normal(*shape)) * top), 1, top), "uint8")
    scales = b.dequantised(steps, np.linspace(0.02, 0.05, 32) / top, typed(np.zeros(32), "uint8"), axis=axis)
    codes, zeros = typed(np.round(data * 15), "int4"), typed(np.zeros(shape), "int4")
    w = b.op("DequantizeLinear", codes, scales, zeros, axis=1 - axis, block_size=block)
    return b.q(apply_layer(b, kind, x, w, b.constant(bias * b.normal(32))))
