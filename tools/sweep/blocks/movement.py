"""Blocks that pad, cut, join and index tensors."""

import numpy as np

from tools.differential.builder import Value
from tools.differential.graphs.network import dims
from tools.sweep.blocks.export import Export, block


def _inner_axis(net: Export, x: Value) -> tuple[int, int]:
    axis = net.rng.randrange(1, len(dims(x)))
    return axis, dims(x)[axis]


@block(4)
def pad(net: Export, x: Value) -> Value:
    shape, mode = dims(x), net.pick("constant", "constant", "reflect", "edge")
    rank = len(shape)
    axes = net.pick(range(min(2, rank - 1), rank), [rank - 1], [net.rng.randrange(1, rank)])
    width = net.pick(1, 1, 2, 3, 4)
    ends = net.pick((width, width), (width, width), (width, 0), (0, width), (width, width - 1), (width, -width))
    pads = [end * (axis in axes) for end in ends for axis in range(rank)]
    return net.op("Pad", x, pads, net.pick(None, 0.0, 0.0, -1.0, 0.5) if mode == "constant" else None, mode=mode)


@block(2.5)
def concat(net: Export, x: Value) -> Value:
    axis, _ = _inner_axis(net, x)
    shape = [net.pick(1, 3, size) if place == axis else size for place, size in enumerate(dims(x))]
    kind = net.pick("input", "input", "constant", "function")
    if kind == "function":
        other = net.op(net.pick("Sigmoid", "Relu", "Neg", "Tanh", "HardSigmoid"), x)
    else:
        other = net.new_input(shape) if kind == "input" else net.bias(*shape)
    return net.op("Concat", *net.rng.sample([x, other], 2), axis=axis)


@block(2.5)
def cut(net: Export, x: Value) -> Value:
    axis, size = _inner_axis(net, x)
    kind = net.pick("Slice", "stride", "flip", "roll", "difference", "glu")
    if kind == "Slice":
        return net.slice(x, axis, *net.pick((1, size), (0, -1), (-1, size), (size // 2, size)))
    if kind == "stride":
        return net.slice(x, axis, net.pick(0, 1), step=net.pick(2, 3))
    if kind == "flip":
        return net.slice(x, axis, -1, -(2**63) + 1, -1)
    if kind == "roll":
        return net.op("Concat", net.slice(x, axis, -2), net.slice(x, axis, 0, -2), axis=axis)
    if kind == "difference":
        return net.op("Sub", net.slice(x, axis, 1), net.op("Mul", net.slice(x, axis, 0, -1), 0.97))
    left, right = net.split(x, axis, size // 2, size - size // 2)
    return net.op("Mul", left, net.op("Sigmoid", right))


@block(3)
def rearrange(net: Export, x: Value) -> Value:
    shape = dims(x)
    rank = len(shape)
    kind = net.pick("Transpose", "Transpose", "tokens", "Flatten", "Unsqueeze", "Tile", "Expand")
    if kind == "Transpose":
        return net.transpose(x, 0, *net.rng.sample(range(1, rank), rank - 1))
    if kind == "tokens":
        return net.transpose(net.reshape(x, *shape[:2], -1), 0, 2, 1)
    if kind == "Flatten":
        return net.op("Flatten", x)
    axis = net.rng.randrange(1, rank + 1)
    if kind == "Tile":
        return net.op("Tile", x, [1 + (place == axis - 1) for place in range(rank)])
    wider = net.unsqueeze(x, axis)
    if kind == "Unsqueeze":
        return wider
    repeated = net.op("Expand", wider, [*shape[:axis], 2, *shape[axis:]])
    return net.reshape(repeated, *shape[: axis - 1], -1, *shape[axis:])


@block(2.5)
def gather(net: Export, x: Value) -> Value:
    axis, size = _inner_axis(net, x)
    kind = net.pick("Gather", "Gather", "GatherElements", "GatherND")
    if kind == "Gather":
        return net.op(kind, x, net.indices(size, *net.pick([], [1], [5], [2, 3])), axis=axis)
    if kind == "GatherND":
        places = [net.numbers.integers(0, each, 4) for each in dims(x)[: axis + 1]]
        return net.op(kind, x, np.stack(places, -1))
    shape = [net.pick(1, 3) if place == axis else each for place, each in enumerate(dims(x))]
    return net.op(kind, x, net.indices(size, *shape), axis=axis)


@block(1.5)
def scatter(net: Export, x: Value) -> Value:
    """Writes new entries into a cache."""
    shape = dims(x)
    axis = net.rng.randrange(len(shape))
    places = net.rng.sample(range(shape[axis]), min(net.pick(1, 3), shape[axis]))
    sizes = [*shape[:axis], len(places), *shape[axis + 1 :]]
    reduction = net.pick(None, None, None, "add") if net.opset >= 16 else None
    if net.chance(0.5):
        indices = np.broadcast_to(np.reshape(places, [-1] + [1] * (len(shape) - axis - 1)), sizes)
        return net.op("ScatterElements", x, indices, net.new_input(sizes), axis=axis, reduction=reduction)
    grid = np.meshgrid(*map(range, shape[:axis]), places, indexing="ij")
    return net.op("ScatterND", x, np.stack(grid, -1), net.new_input(sizes), reduction=reduction)


@block()
def best(net: Export, x: Value) -> Value:
    axis, size = _inner_axis(net, x)
    if net.chance(0.6):
        return net.ops(
            "TopK", x, [min(size, net.pick(1, 3, 5))], outputs=2, axis=net.pick(axis, -1), largest=net.pick(1, 1, 0)
        )[0]
    return net.op("GatherElements", x, net.op(net.pick("ArgMax", "ArgMin"), x, axis=axis), axis=axis)
