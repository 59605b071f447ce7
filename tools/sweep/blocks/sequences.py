"""The blocks of models of text and sound."""

import numpy as np

from tools.differential.builder import Value
from tools.differential.graphs.network import dims
from tools.sweep.blocks.arithmetic import activation, gelu
from tools.sweep.blocks.export import Export, block

_FLOAT_MIN = float(np.finfo(np.float32).min)


@block(5, (2, 3, 4))
def linear(net: Export, x: Value) -> Value:
    y = net.linear(x, net.pick(1, 8, 10, 32, 48, dims(x)[-1]))
    return net.pick(activation, gelu)(net, y) if net.chance(0.4) else y


@block(1, (2, 3))
def gated_linear(net: Export, x: Value) -> Value:
    gate = net.linear(x, 32)
    hidden = net.op("Mul", net.op("Mul", gate, net.op("Sigmoid", gate)), net.linear(x, 32))
    return net.op("Add", x, net.linear(hidden, dims(x)[-1]))


def _masked(net: Export, scores: Value) -> Value:
    batch, _, length, _ = dims(scores)
    kind, fill = net.pick("none", "added", "filled", "causal"), net.pick(-100.0, -1e4, -1e9, _FLOAT_MIN)
    if kind == "added":
        mask = net.named("mask", "float32", [batch, 1, 1, length])
        return net.op("Add", scores, net.op("Mul", net.op("Sub", 1.0, mask), fill))
    if kind == "filled":
        return net.op("Where", net.named("mask", "bool", [batch, 1, 1, length]), scores, fill)
    return net.op("Add", scores, np.triu(np.full((length, length), fill), 1)) if kind == "causal" else scores


@block(3, (3,))
def attention(net: Export, x: Value) -> Value:
    batch, length, _ = dims(x)
    heads, depth = net.pick(1, 2, 4), net.pick(8, 16)

    def projected(*perm: int) -> Value:
        return net.transpose(net.reshape(net.linear(x, heads * depth), batch, length, heads, depth), *perm)

    query, value = projected(0, 2, 1, 3), projected(0, 2, 1, 3)
    if net.opset >= 23 and net.chance(0.6):
        mixed = net.op("Attention", query, projected(0, 2, 1, 3), value, is_causal=net.pick(0, 1))
    else:
        key = projected(0, 2, 3, 1)
        if net.chance(0.5):
            scores = net.op("MatMul", net.op("Mul", query, depth**-0.25), net.op("Mul", key, depth**-0.25))
        else:
            scores = net.op("Div", net.op("MatMul", query, key), depth**0.5)
        mixed = net.op("MatMul", net.op("Softmax", _masked(net, scores), axis=-1), value)
    return net.reshape(net.transpose(mixed, 0, 2, 1, 3), batch, length, -1)


@block(1.5, (3, 4))
def similarity(net: Export, x: Value) -> Value:
    rank, other = len(dims(x)), net.like(x) if net.chance(0.6) else x
    if net.chance(0.4):
        return net.op("Einsum", x, other, equation="bhid,bhjd->bhij" if rank == 4 else "bid,bjd->bij")
    return net.op("MatMul", x, net.transpose(other, *range(rank - 2), rank - 1, rank - 2))


@block(1, (3, 4))
def rotary(net: Export, x: Value) -> Value:
    *_, length, depth = dims(x)
    half = depth // 2
    angles = np.tile(np.outer(range(length), 1e4 ** -np.linspace(0, 1, half)), 2)
    turned = net.op("Concat", net.op("Neg", net.slice(x, -1, half)), net.slice(x, -1, 0, half), axis=-1)
    return net.op("Add", net.op("Mul", x, np.cos(angles)), net.op("Mul", turned, np.sin(angles)))


@block(1, (3,))
def embedding(net: Export, x: Value) -> Value:
    batch, length, depth = dims(x)
    rows = net.op("Gather", net.bias(50, depth), net.named("tokens", "int64", [batch, length]))
    return net.op("Add", x, net.op("Mul", rows, depth**0.5) if net.chance(0.3) else rows)


@block(1, (3,))
def masked_mean(net: Export, x: Value) -> Value:
    mask = net.unsqueeze(net.cast(net.named("mask", "int64", dims(x)[:2]), "float32"), -1)
    count = net.clip(net.reduce("Sum", mask, [1], 0), 1e-9)
    return net.op("Div", net.reduce("Sum", net.op("Mul", x, mask), [1], 0), count)


@block(1.5, (3,))
def recurrent(net: Export, x: Value) -> Value:
    x = net.transpose(net.slice(x, 1, 0, 5), 1, 0, 2)
    _, batch, depth = dims(x)
    kind, hidden, ways = net.pick("LSTM", "GRU"), net.pick(8, 16), net.pick(1, 1, 2)
    rows = hidden * (4 if kind == "LSTM" else 3)
    weights = [net.numbers.normal(0, size**-0.5, (ways, rows, size)) for size in (depth, hidden)]
    states = [net.new_input([ways, batch, hidden]) for _ in range(net.pick(0, 1 + (kind == "LSTM")))]
    y = net.op(
        kind,
        x,
        *weights,
        net.bias(ways, 2 * rows),
        None,
        *states,
        hidden_size=hidden,
        direction="bidirectional" if ways == 2 else None,
        linear_before_reset=net.pick(0, 1, 1) if kind == "GRU" else None,
    )
    return net.reshape(net.transpose(y, 2, 0, 1, 3), batch, -1, ways * hidden)


@block(2, (3,))
def spectrum(net: Export, x: Value) -> Value:
    """A short-time Fourier transform as a Conv, and then a power, a magnitude or a level."""
    size = net.pick(8, 16)
    angles = 2 * np.pi * np.outer(range(size // 2 + 1), range(size)) / size
    basis = np.concatenate([np.cos(angles), -np.sin(angles)]) * np.hanning(size)
    parts = net.op("Conv", net.reshape(x, dims(x)[0], 1, -1), basis[:, None], strides=[size // 2])
    real, imaginary = net.slice(parts, 1, 0, len(angles)), net.slice(parts, 1, len(angles))
    power = net.op("Add", net.square(real), net.square(imaginary))
    kind = net.pick("power", "magnitude", "compressed", "level", "level")
    if kind == "level":
        return net.op("Log", net.floored(power, net.pick(1e-10, 1e-6, 1e-3, 1.0)))
    return power if kind == "power" else net.op("Sqrt", power) if kind == "magnitude" else net.op("Pow", power, 0.3)
