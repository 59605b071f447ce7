"""The layers of everyday networks, as exporters write them."""

import math

from tools.differential.builder import InvalidModelError, Value
from tools.differential.graphs.network import Network, block, dims

IMAGES = (3, 4)


def convolve(net: Network, x: Value, *, padded: bool = True) -> Value:
    _, channels, *space = dims(x)
    side, group = net.pick(1, 3, 3), net.pick(1, 1, 1, channels)
    side = side if padded or min(space) >= side else 1
    filters = channels if group > 1 else net.pick(4, 8, channels)
    weight = net.weight(filters, channels // group, *[side] * len(space), axis=0)
    attributes = {"pads": [side // 2 * padded] * 2 * len(space), "strides": [net.pick(1, 1, 1, 2)] * len(space)}
    return net.op("Conv", x, weight, net.bias(filters) if net.chance(0.6) else None, group=group, **attributes)


def normalise_batch(net: Network, x: Value) -> Value:
    channels = dims(x)[1]
    statistics = [net.constant(net.random(net.float, [channels]), net.float) for _ in range(2)]
    return net.op("BatchNormalization", x, net.weight(channels), net.bias(channels), *statistics)


@block(6, ranks=IMAGES)
def conv(net: Network, x: Value) -> Value:
    y = convolve(net, x)
    y = normalise_batch(net, y) if net.chance(0.25) else y
    return activation(net, y) if net.chance(0.6) else y


@block(ranks=(4,))
def conv_transpose(net: Network, x: Value) -> Value:
    return net.op("ConvTranspose", x, net.weight(dims(x)[1], 4, 2, 2, axis=1), strides=[2, 2])


@block(5)
def activation(net: Network, x: Value) -> Value:
    kind = net.pick(
        "Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Elu", "Softplus", "Clip", "SiLU", "new"
    )
    if kind == "Clip":
        return net.op("Clip", x, net.constant(0, net.float), net.constant(6, net.float))
    if kind == "SiLU":
        return net.op("Mul", x, net.op(net.pick("Sigmoid", "HardSigmoid"), x))
    if kind == "new":
        return net.op(net.pick("HardSwish", "Gelu", "Mish"), x)
    return net.op(kind, x)


@block(2)
def unary(net: Network, x: Value) -> Value:
    kind = net.pick(
        "Abs", "Neg", "Sin", "Cos", "Floor", "Ceil", "Round", "Sign", "Atan", "Exp", "Sqrt", "Log", "Reciprocal"
    )
    return net.op(kind, net.op("Sigmoid", x) if kind in ("Exp", "Sqrt", "Log", "Reciprocal") else x)


@block(5)
def binary(net: Network, x: Value) -> Value:
    shape = dims(x)
    if net.chance(0.55):
        other = net.like(x)
    else:
        other = net.weight(*net.pick(shape, shape[-1:], [], [1], [*shape[1:2], *[1] * (len(shape) - 2)]))
    kind = net.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Max", "Min", "Sum", "PRelu", "Div")
    if kind == "Div":
        return net.op(kind, x, net.op("Sigmoid", other))
    return net.op(kind, *((other, x) if kind != "PRelu" and net.chance(0.3) else (x, other)))


@block(2, ranks=IMAGES)
def pool(net: Network, x: Value) -> Value:
    space = dims(x)[2:]
    if min(space) < 2 or net.chance(0.25):
        return net.op(net.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), x)
    return net.op(net.pick("MaxPool", "AveragePool"), x, kernel_shape=[2] * len(space), strides=[2] * len(space))


@block(ranks=(4,))
def resize(net: Network, x: Value) -> Value:
    empty = net.constant([], "float32") if net.opset < 13 else None
    mode = net.pick("nearest", "nearest", "linear", "linear", "cubic")
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} if mode == "nearest" else {}
    return net.op("Resize", x, empty, net.constant([1, 1, 2, 2], "float32"), mode=mode, **attributes)


@block(ranks=(4,))
def squeeze_excite(net: Network, x: Value) -> Value:
    channels = dims(x)[1]
    pooled = net.op("GlobalAveragePool", x) if net.chance(0.5) else net.reduce("Mean", x, [2, 3])
    return net.op("Mul", x, net.op("Sigmoid", net.op("Conv", pooled, net.weight(channels, channels, 1, 1, axis=0))))


@block(1.5, ranks=IMAGES)
def image_norm(net: Network, x: Value) -> Value:
    shape = dims(x)
    if net.chance(0.4):
        return normalise_batch(net, x)
    if shape[1] % 2 or net.chance(0.5):
        return net.op("InstanceNormalization", x, net.weight(shape[1]), net.bias(shape[1]))
    grouped = net.op("InstanceNormalization", net.reshape(x, 0, 2, -1), net.weight(2), net.bias(2))
    return net.op("Mul", net.reshape(grouped, *shape), net.weight(shape[1], *[1] * (len(shape) - 2)))


@block(ranks=(4,))
def shuffle(net: Network, x: Value) -> Value:
    batch, channels, height, width = dims(x)
    if channels % 4 or height % 2 or width % 2:
        raise InvalidModelError("the sizes do not divide")
    kind = net.pick("channels", "window", "DepthToSpace", "SpaceToDepth")
    if kind == "channels":
        mixed = net.op("Transpose", net.reshape(x, batch, 2, channels // 2, height, width), perm=[0, 2, 1, 3, 4])
        return net.reshape(mixed, batch, channels, height, width)
    if kind == "window":
        tiles = net.op(
            "Transpose", net.reshape(x, batch, 2, channels // 2, 2, height // 2, width), perm=[0, 1, 3, 2, 4, 5]
        )
        return net.reshape(tiles, -1, channels // 2, height // 2, width)
    return net.op(kind, x, blocksize=2)


@block(4, ranks=(2, 3, 4))
def linear(net: Network, x: Value) -> Value:
    depth, width = dims(x)[-1], net.pick(8, 16, dims(x)[-1])
    if len(dims(x)) == 2 and net.chance(0.5):
        return net.op("Gemm", x, net.weight(width, depth, axis=0), net.bias(width), transB=1)
    y = net.op("MatMul", x, net.weight(depth, width, axis=1))
    return net.op("Add", *net.rng.sample([y, net.weight(width)], 2)) if net.chance(0.7) else y


@block(1.5, ranks=(3,))
def attention(net: Network, x: Value) -> Value:
    batch, length, depth = dims(x)

    def heads(*perm: int) -> Value:
        projected = net.op("Add", net.op("MatMul", x, net.weight(depth, 8, axis=1)), net.weight(8))
        return net.op("Transpose", net.reshape(projected, batch, length, 2, 4), perm=perm)

    scores = net.op("Div", net.op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1)), net.number(2))
    scores = net.op("Add", scores, net.new_input([batch, 1, 1, length])) if net.chance(0.4) else scores
    mixed = net.op("MatMul", net.op("Softmax", scores, axis=-1), heads(0, 2, 1, 3))
    return net.reshape(net.op("Transpose", mixed, perm=[0, 2, 1, 3]), batch, length, 8)


@block(2.5, ranks=(2, 3, 4))
def layer_norm(net: Network, x: Value) -> Value:
    width = dims(x)[-1]
    if net.opset >= 17 and net.chance(0.5):
        return net.op("LayerNormalization", x, net.weight(width), net.bias(width))
    is_rms = net.chance(0.3)
    centred = x if is_rms else net.op("Sub", x, net.reduce("Mean", x, [-1]))
    variance = net.reduce("Mean", net.op("Pow", centred, net.constant(2, net.float)), [-1])
    unit = net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, net.number(1e-3))))
    scaled = net.op("Mul", unit, net.weight(width))
    return scaled if is_rms else net.op("Add", scaled, net.weight(width))


@block(1.5)
def gelu(net: Network, x: Value) -> Value:
    inner = net.op("Div", x, net.number(math.sqrt(2))) if net.chance(0.8) else net.op("Mul", x, net.number(0.5**0.5))
    gate = net.op("Add", net.op("Erf", inner), net.number(1))
    order = net.pick("half first", "half last", "half last", "half of the gate")
    if order == "half first":
        return net.op("Mul", net.op("Mul", x, net.number(0.5)), gate)
    if order == "half last":
        return net.op("Mul", net.op("Mul", x, gate), net.number(0.5))
    return net.op("Mul", x, net.op("Mul", net.number(0.5), gate))


@block(2)
def softmax(net: Network, x: Value) -> Value:
    return net.op(
        net.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=net.pick(-1, -1, net.rng.randrange(len(dims(x))))
    )


@block(2, ranks=(2, 3, 4, 5))
def reduction(net: Network, x: Value) -> Value:
    rank = len(dims(x))
    axes = sorted(net.rng.sample(range(1, rank), net.pick(1, 1, min(2, rank - 1))))
    reduced = net.reduce(net.pick("Mean", "Mean", "Sum", "Max", "Min", "L2"), x, axes, keepdims := net.pick(0, 1, 1))
    return net.op("Sub", x, reduced) if keepdims and net.chance(0.5) else reduced


@block(3, ranks=(2, 3, 4, 5))
def transpose(net: Network, x: Value) -> Value:
    rank = len(dims(x))
    usual = [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))] if rank > 2 else []
    return net.op("Transpose", x, perm=net.pick(*usual, net.rng.sample(range(rank), rank)))


@block(3)
def reshape(net: Network, x: Value) -> Value:
    shape = dims(x)
    kind = net.pick("merge", "merge", "split", "Flatten", "Unsqueeze", "Squeeze")
    if kind == "Flatten":
        return net.op("Flatten", x, axis=1)
    if kind == "Squeeze" and 1 in shape:
        return net.with_list(
            "Squeeze", x, "axes", [net.pick(*[axis for axis, dim in enumerate(shape) if dim == 1])], 13
        )
    if kind == "merge" and len(shape) > 2:
        return net.reshape(x, *shape[:-2], -1)
    if kind == "split" and shape[-1] % 2 == 0:
        return net.reshape(x, *shape[:-1], 2, shape[-1] // 2)
    return net.with_list("Unsqueeze", x, "axes", [net.rng.randint(0, len(shape))], 13)


@block(2.5, ranks=(2, 3, 4, 5))
def concat(net: Network, x: Value) -> Value:
    return net.op("Concat", x, net.like(x) if net.chance(0.7) else activation(net, x), axis=net.pick(1, 1, -1))


@block(2.5, ranks=(2, 3, 4, 5))
def select(net: Network, x: Value) -> Value:
    axis = net.rng.randrange(1, len(dims(x)))
    size = dims(x)[axis]
    kind = net.pick("Slice", "Split", "Gather", "Pad", "Tile")
    if kind == "Split" and size % 2 == 0:
        left, right = net.ops("Split", x, outputs=2, axis=axis, num_outputs=2 if net.opset >= 18 else None)
        return net.op("Mul", left, activation(net, right))
    if kind == "Gather":
        return net.op("Gather", x, net.constant(net.pick(0, [0], [size - 1, 0])), axis=axis)
    if kind == "Pad":
        pads = [int(place == axis) for place in range(len(dims(x)))] * 2
        return net.op(
            "Pad", x, net.constant(pads), mode=net.pick("constant", "edge", "reflect" if size > 1 else "edge")
        )
    if kind == "Tile":
        return net.op("Tile", x, net.constant([1 + (place == axis) for place in range(len(dims(x)))]))
    return net.op("Slice", x, *(net.constant([number]) for number in (size // 2, size, axis, net.pick(1, 1, 2))))


@block(1.5)
def mask(net: Network, x: Value) -> Value:
    condition = net.op(net.pick("Greater", "Less", "Equal"), x, net.like(x) if net.chance(0.3) else net.number(0.5))
    condition = net.op("Not", condition) if net.chance(0.4) else condition
    if net.chance(0.3):
        return net.op("Mul", x, net.cast(condition, net.float))
    return net.op("Where", condition, x, net.like(x) if net.chance(0.5) else net.number(-2))


@block(ranks=(2, 3, 4))
def head(net: Network, x: Value) -> Value:
    width = dims(x)[-1]
    if net.chance(0.5):
        return net.ops("TopK", x, net.constant([min(2, width)]), outputs=2)[0]
    index = net.op("ArgMax", x, axis=-1, keepdims=0)
    return net.op("Gather", net.weight(width, 8), index) if net.chance(0.6) else net.cast(index, net.float)
