"""Activations, norms and other blocks that suit a tensor of any rank."""

import math

from tools.differential.builder import Value
from tools.differential.graphs.network import dims
from tools.sweep.blocks.export import Export, block


@block(6)
def activation(net: Export, x: Value) -> Value:
    kind = net.pick("Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Selu", "Softplus", "HardSigmoid", "Clip")
    if kind == "Clip":
        return net.clip(x, *net.pick((0.0, 6.0), (0.0, 6.0), (-1.0, 1.0), (0.0, None), (None, 1.0), (0.1, 0.9)))
    alphas = {"LeakyRelu": (None, 0.1, 0.2), "HardSigmoid": (None, 1 / 6), "Elu": (None, 0.5)}
    return net.op(kind, x, alpha=net.pick(*alphas.get(kind, [None])))


@block(4)
def gated_activation(net: Export, x: Value) -> Value:
    kind = net.pick("silu", "silu", "quick", "hard", "hard", "paddle", "mish", "squared", "snake", "capped")
    if kind == "silu":
        return net.either("Mul", x, net.op("Sigmoid", x))
    if kind == "quick":
        return net.either("Mul", x, net.op("Sigmoid", net.op("Mul", x, 1.702)))
    if kind == "hard":
        if net.opset >= 14 and net.chance(0.7):
            return net.op("HardSwish", x)
        return net.either("Mul", x, net.op("HardSigmoid", x, alpha=net.pick(1 / 6, 1 / 6, 0.2)))
    if kind == "paddle":
        return net.op("Div", net.op("Mul", x, net.clip(net.op("Add", x, 3.0), 0.0, 6.0)), 6.0)
    if kind == "mish":
        return net.op("Mish", x) if net.opset >= 18 else net.op("Mul", x, net.op("Tanh", net.op("Softplus", x)))
    if kind == "squared":
        return net.square(net.op("Relu", x))
    if kind == "snake":
        return net.op("Add", x, net.op("Mul", net.square(net.op("Sin", net.op("Mul", x, 1.3))), 1 / 1.3))
    return net.op("Mul", net.op("Tanh", net.op("Div", x, 30.0)), 30.0)


@block(2)
def gelu(net: Export, x: Value) -> Value:
    approximate = net.chance(0.4)
    if net.opset >= 20:
        return net.op("Gelu", x, approximate="tanh" if approximate else None)
    if approximate:
        cube = net.op("Pow", x, 3.0) if net.chance(0.5) else net.op("Mul", x, net.op("Mul", x, x))
        inner = net.op("Add", x, net.either("Mul", cube, 0.044715))
        gate = net.op("Tanh", net.either("Mul", inner, math.sqrt(2 / math.pi)))
    else:
        gate = net.op("Erf", net.op("Div", x, math.sqrt(2)))
    gate = net.op("Add", gate, 1.0)
    if net.chance(0.5):
        return net.op("Mul", net.op("Mul", x, gate), 0.5)
    return net.op("Mul", net.op("Mul", x, 0.5), gate)


@block(3)
def affine(net: Export, x: Value) -> Value:
    shape = dims(x)
    sizes = net.pick([], [1], shape[-1:], [shape[1], *[1] * (len(shape) - 2)], shape[1:])
    kind = net.pick("Mul", "Mul", "Add", "Sub", "Div", "PRelu", "Max", "Min")
    if kind in ("Mul", "Add"):
        return net.either(kind, x, net.weight(*sizes) if kind == "Mul" else net.bias(*sizes))
    if kind == "Div":
        return net.op(kind, x, net.numbers.uniform(0.2, 3, sizes))
    if kind == "Sub":
        return net.either(kind, x, net.bias(*sizes))
    return net.op(kind, x, 0.0 if kind != "PRelu" and net.chance(0.5) else net.bias(*sizes))


@block(3)
def merge(net: Export, x: Value) -> Value:
    shape = dims(x)
    other = net.like(x) if net.chance(0.6) else net.new_input([net.pick(size, 1) for size in shape])
    kind = net.pick("Add", "Add", "Mul", "Sub", "Max", "Min", "Sum", "Mean", "gate", "distance")
    if kind == "gate":
        gate = net.op("Sigmoid", other)
        return net.op("Add", net.op("Mul", gate, x), net.op("Mul", net.op("Sub", 1.0, gate), other))
    if kind == "distance":
        difference = net.op("Sub", x, other)
        return net.reduce("Sum", net.square(difference) if net.chance(0.7) else net.op("Abs", difference), [-1])
    return net.either(kind, x, other)


@block(3)
def layer_norm(net: Export, x: Value) -> Value:
    width, epsilon = dims(x)[-1], net.pick(1e-5, 1e-5, 1e-6, 1e-12)
    if net.opset >= 17 and net.chance(0.8):
        shape = dims(x)[-net.pick(1, 1, 1, 2) :]
        bias = net.bias(*shape) if net.chance(0.8) else None
        return net.op("LayerNormalization", x, net.weight(*shape), bias, axis=-len(shape), epsilon=epsilon)
    axis = net.pick(-1, -1, -1, 1)
    sizes = [width] if axis == -1 else [dims(x)[1], *[1] * (len(dims(x)) - 2)]
    centred = net.op("Sub", x, net.reduce("Mean", x, [axis]))
    variance = net.reduce("Mean", net.square(centred), [axis])
    unit = net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, epsilon)))
    return net.op("Add", net.op("Mul", unit, net.weight(*sizes)), net.bias(*sizes))


@block(2)
def rms_norm(net: Export, x: Value) -> Value:
    gain, epsilon = net.weight(dims(x)[-1]), net.pick(1e-5, 1e-6)
    if net.opset >= 23:
        return net.op("RMSNormalization", x, gain, epsilon=epsilon)
    mean = net.op("Add", net.reduce("Mean", net.square(x), [-1]), epsilon)
    way = net.pick("Div", "Reciprocal", "one over", "Pow")
    if way == "Div":
        return net.either("Mul", net.op("Div", x, net.op("Sqrt", mean)), gain)
    if way == "Pow":
        factor = net.op("Pow", mean, -0.5)
    else:
        root = net.op("Sqrt", mean)
        factor = net.op("Reciprocal", root) if way == "Reciprocal" else net.op("Div", 1.0, root)
    return net.either("Mul", net.op("Mul", x, factor), gain)


@block(1.5)
def unit_length(net: Export, x: Value) -> Value:
    axis = net.pick(-1, 1)
    if net.chance(0.3):
        return net.op("LpNormalization", x, axis=axis)
    if net.chance(0.6):
        length = net.reduce("L2", x, [axis])
    else:
        length = net.op("Sqrt", net.reduce("Sum", net.square(x), [axis]))
    length = net.floored(length, net.pick(1e-12, 1e-6, 1e-3))
    return net.op("Div", x, net.op("Expand", length, dims(x)) if net.chance(0.5) else length)


@block(2.5)
def softmax(net: Export, x: Value) -> Value:
    axis = net.pick(-1, -1, 1, net.rng.randrange(len(dims(x))))
    if net.chance(0.3):
        x = net.op(net.pick("Mul", "Div"), x, net.pick(0.125, 0.5, 4.0, -1.0))
    kind = net.pick("Softmax", "Softmax", "Softmax", "LogSoftmax", "decomposed", "logarithm")
    if kind == "decomposed":
        powers = net.op("Exp", net.op("Sub", x, net.reduce("Max", x, [axis])))
        return net.op("Div", powers, net.reduce("Sum", powers, [axis]))
    return net.op("Log", net.op("Softmax", x, axis=axis)) if kind == "logarithm" else net.op(kind, x, axis=axis)


@block(3)
def reduction(net: Export, x: Value) -> Value:
    rank = len(dims(x))
    axes = sorted(net.rng.sample(range(1, rank), min(net.pick(1, 1, 2), rank - 1)))
    kind = net.pick("Mean", "Mean", "Sum", "Max", "Min", "L2", "L1", "SumSquare", "LogSumExp", "deviation")
    if kind == "deviation":
        variance = net.reduce("Mean", net.square(net.op("Sub", x, mean := net.reduce("Mean", x, axes))), axes)
        return net.op("Concat", mean, net.op("Sqrt", net.floored(variance, 1e-5)), axis=axes[0])
    return net.reduce(kind, x, axes, net.pick(0, 1))


@block(2)
def function(net: Export, x: Value) -> Value:
    kind = net.pick(
        "Abs", "Neg", "Sin", "Cos", "Exp", "Atan", "Floor", "Round", "Sign", "Sqrt", "Log", "Reciprocal", "Pow"
    )
    if kind not in ("Sqrt", "Log", "Reciprocal", "Pow"):
        return net.op(kind, x)
    positive = net.op(net.pick("Abs", "Relu", "Sigmoid", "Softplus"), x)
    if kind == "Pow":
        return net.op(kind, positive, net.pick(0.3, 0.5, 1.5, 2.2, 3.0))
    return net.op(
        kind, net.floored(positive, net.pick(1e-2, 1.0) if kind == "Reciprocal" else net.pick(1e-9, 1e-5, 1.0))
    )


@block(1.5)
def threshold(net: Export, x: Value) -> Value:
    kind = net.pick("Where", "Where", "Mul", "masked", "masked")
    if kind == "masked":
        mask = net.named("mask", "float32", [net.pick(size, 1) for size in dims(x)[:-1]] + dims(x)[-1:])
        return net.op("Mul", x, mask)
    passed = net.op(net.pick("Greater", "Less"), x, net.pick(0.0, 0.5))
    if kind == "Mul":
        return net.op("Mul", x, net.cast(passed, "float32"))
    return net.op("Where", passed, x, net.op("Mul", x, 0.1) if net.chance(0.5) else net.pick(0.0, -1.0))


@block()
def running_sum(net: Export, x: Value) -> Value:
    axis = net.rng.randrange(1, len(dims(x)))
    return net.op("CumSum", x, axis, exclusive=net.pick(None, None, 1), reverse=net.pick(None, None, 1))
