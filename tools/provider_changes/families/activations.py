"""Activations that the provider fuses from several nodes, or builds from several ops."""

from typing import Any

import numpy as np

from tools.provider_changes.builder import Builder, Value
from tools.provider_changes.family import BOTH, EVERY_FORM, FLOAT, QUANTISED, vary
from tools.provider_changes.neighbours import GIVEN, IMAGE, binary, number, reencoded, shared, source, then


@vary(
    form=EVERY_FORM,
    alpha=(1 / 6, 0.1666, 0.2),
    beta=(0.5, 0.6),
    swapped=BOTH,
    reader=("", "output", "Neg"),
    before=("", "Conv"),
    after=("", "Conv"),
)
def hard_swish(b: Builder, alpha: float, beta: float, swapped: bool, reader: str, before: str, after: str) -> Value:
    x = source(b, before)
    gate = shared(b, b.layer("HardSigmoid", x, alpha=alpha, beta=beta), reader)
    return then(b, binary(b, "Mul", x, gate, swapped=swapped), after)


@vary(
    form=EVERY_FORM,
    shift=(3.0, 2.0),
    top=(6.0, 4.0),
    divisor=(6.0, 3.0),
    order=("gate", "product", "input"),
    op=("Div", "Mul"),
    before=("", "Conv"),
)
def decomposed_hard_swish(
    b: Builder, shift: float, top: float, divisor: float, order: str, op: str, before: str
) -> Value:
    def scaled(value: Any) -> Value:
        return b.layer(op, value, divisor if op == "Div" else 1 / divisor)

    x = source(b, before)
    gate = b.q(b.op("Clip", b.layer("Add", x, shift), 0.0, top))
    if order == "product":
        return scaled(b.layer("Mul", x, gate))
    return b.layer("Mul", x, scaled(gate)) if order == "gate" else b.layer("Mul", scaled(x), gate)


@vary(
    form=EVERY_FORM,
    factor=(None, 1.702, -1.0),
    swapped=BOTH,
    reader=("", "Neg"),
    before=("", "Conv", "Add"),
    after=("", "Conv"),
    channels=(3, 32),
)
def silu(b: Builder, factor: float | None, swapped: bool, reader: str, before: str, after: str, channels: int) -> Value:
    x = source(b, before, (1, channels, 8, 8))
    gate = b.op("Sigmoid", x if factor is None else b.layer("Mul", x, factor))
    gate = b.pair(gate, 2.0**-16, np.uint16(0)) if b.form == "uint16" else b.q(gate)
    return then(b, binary(b, "Mul", x, shared(b, gate, reader), swapped=swapped), after)


@vary(
    form=EVERY_FORM,
    opset=(11, 21),
    factor=(0.125, 5.0, -2.0),
    given=GIVEN,
    op=("Mul", "Div"),
    swapped=BOTH,
    softmax=("Softmax", "LogSoftmax"),
    axis=(-1, 2, 1, None),
)
def scaled_softmax(
    b: Builder, factor: float, given: str, op: str, swapped: bool, softmax: str, axis: int | None
) -> Value:
    scaled = binary(b, op, b.input(2, 6, 16), number(b, factor, given), swapped=swapped and op == "Mul")
    return b.layer(softmax, scaled, axis=axis)


@vary(
    form=EVERY_FORM,
    factor=(None, 0.125, -1.0),
    mask=("Add", "Sub", "Where"),
    fill=(-2.0, -20.0, -100.0),
    constant=BOTH,
    product=BOTH,
)
def masked_softmax(b: Builder, factor: float | None, mask: str, fill: float, constant: bool, product: bool) -> Value:
    x = b.layer("MatMul", b.input(1, 2, 8, 4), b.input(1, 2, 4, 8)) if product else b.input(1, 2, 8, 8)
    x = x if factor is None else b.layer("Mul", x, factor)
    keep = np.tri(8, dtype=bool)[None, None]
    if mask == "Where":
        return b.layer("Softmax", b.layer("Where", keep if constant else b.feed(keep), x, fill))
    addend = np.where(keep, 0, fill if mask == "Add" else -fill).astype(b.float)
    return b.layer("Softmax", b.layer(mask, x, addend if constant else b.q(b.feed(addend))))


@vary(
    form=FLOAT,
    odd=("", "width", "one", "half"),
    given=GIVEN[:3],
    op=("Div", "Mul"),
    halved=("input", "result", "gate"),
    swapped=BOTH,
)
def erf_gelu(b: Builder, odd: str, given: str, op: str, halved: str, swapped: bool) -> Value:
    def constant(name: str, value: Any) -> Value:
        return number(b, value * (2.5 if odd == name else 1), given)

    x, half = b.input(4, 16), constant("half", 0.5)
    erf = b.op("Erf", b.op(op, x, constant("width", 2 ** (0.5 if op == "Div" else -0.5))))
    gate = binary(b, "Add", erf, constant("one", 1.0), swapped=swapped)
    if halved == "result":
        return b.op("Mul", binary(b, "Mul", x, gate, swapped=swapped), half)
    return b.op("Mul", b.op("Mul", x, half), gate) if halved == "input" else b.op("Mul", x, b.op("Mul", gate, half))


@vary(
    form=EVERY_FORM,
    odd=("", "cubic", "width", "one", "half", "power", "other"),
    cube=("Pow", "Mul"),
    halved=("input", "result"),
    swapped=BOTH,
)
def tanh_gelu(b: Builder, odd: str, cube: str, halved: str, swapped: bool) -> Value:
    def constant(name: str, value: Any) -> float:
        return value * (4 if odd == name else 1)

    x = b.input(4, 16)
    y = b.input(4, 16) if odd == "other" else x
    if cube == "Pow":
        cubed = b.layer("Pow", x, 1.0 if odd == "power" else 3.0)
    else:
        cubed = b.layer("Mul", x, b.layer("Mul", x, x))
    inner = binary(b, "Add", x, b.layer("Mul", cubed, constant("cubic", 0.044715)), swapped=swapped)
    tanh = b.layer("Tanh", b.layer("Mul", inner, constant("width", 0.7978845608)))
    gate, half = binary(b, "Add", tanh, constant("one", 1.0), swapped=swapped), constant("half", 0.5)
    if halved == "result":
        return b.layer("Mul", b.layer("Mul", y, gate), half)
    return b.layer("Mul", b.layer("Mul", y, half), gate)


@vary(
    form=(*EVERY_FORM, "int8"),
    op=("LeakyRelu", "PRelu", "Elu", "Selu", "ThresholdedRelu", "HardSigmoid", "QuickGelu"),
    alpha=(-0.5, 0.0, 0.01, 0.3, 1.0, 2.5),
    before=("", "Conv", "Add"),
    change=("", "wider"),
)
def activation_parameter(b: Builder, op: str, alpha: float, before: str, change: str) -> Value:
    x = source(b, before)
    if op == "PRelu":
        return reencoded(b, b.op(op, x, b.weight(alpha * np.linspace(0.5, 1, 8).reshape(8, 1, 1), b.form)), change)
    return reencoded(b, b.op(op, x, alpha=alpha, domain="com.microsoft" if op == "QuickGelu" else None), change)


@vary(
    form=(*QUANTISED, "int8"),
    before=("Conv", "Gemm", "MatMul", "Add", "Mul", "Tanh", "AveragePool", "Concat"),
    bounds=("Relu", (0.0, 1.0), (-0.5, 0.5), (None, 0.5), (0.25, None)),
    given=("plain", "dequantised", "quantised", "attributes"),
    between=BOTH,
    change=("", "wider", "symmetric"),
)
def redundant_clip(
    b: Builder, before: str, bounds: str | tuple[float | None, ...], given: str, between: bool, change: str
) -> Value:
    """A Relu or Clip before a Q, which the provider drops when it thinks that the Q clamps as much."""

    def bound(value: Any) -> Any:
        if value is None or given == "plain":
            return value
        return number(b, value, "dequantised") if given == "dequantised" else b.q(b.constant(value))

    b.opset = 10 if given == "attributes" else b.opset
    x = b.input(*((6, 8) if before in ("Gemm", "MatMul") else IMAGE))
    if before in ("Gemm", "MatMul"):
        y = b.op(before, x, b.weight(b.normal(8, 8) / 3))
    elif before in ("Add", "Mul", "Concat"):
        y = b.op(before, x, b.input(*IMAGE), axis=1 if before == "Concat" else None)
    else:
        y = b.conv(x) if before == "Conv" else b.op(before, x, kernel_shape=None if before == "Tanh" else [2, 2])
    y = b.q(y) if between else y
    if bounds == "Relu":
        return reencoded(b, b.op("Relu", y), change)
    if b.opset == 10:
        return reencoded(b, b.op("Clip", y, min=bounds[0], max=bounds[1]), change)
    return reencoded(b, b.op("Clip", y, *map(bound, bounds)), change)


@vary(
    form=("uint8", "uint16"),
    op=("silu", "Softplus", "HardSwish", "Gelu"),
    before=("", "Conv", "Add"),
    step=("", "Neg", "residual"),
    channels=(4, 40),
    height=(8, 9, 12, 13, 20),
    width=(4, 8, 9),
)
def retiled_activation(b: Builder, op: str, before: str, step: str, channels: int, height: int, width: int) -> Value:
    """The compiler cuts some shapes into overlapping tiles, and may compute an activation over its own input."""
    x = source(b, before, (1, channels, height, width))
    x = b.layer("Add", x, b.q(b.conv(x))) if step == "residual" else then(b, x, step)
    return b.layer("Mul", x, b.layer("Sigmoid", x)) if op == "silu" else b.layer(op, x)
