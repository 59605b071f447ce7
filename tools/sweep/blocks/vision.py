"""The blocks of convolutional networks, for signals, images and volumes."""

from tools.differential.builder import Value
from tools.differential.graphs.network import dims
from tools.sweep.blocks.arithmetic import activation, gated_activation
from tools.sweep.blocks.export import Export, block

SPATIAL = (3, 4, 5)


def _padding(net: Export, rank: int, extent: int) -> dict[str, object]:
    """As PyTorch pads, as TensorFlow does, causally, or not at all."""
    kind = net.pick("even", "even", "even", "none", "end", "causal", "auto")
    if kind == "auto":
        return {"auto_pad": net.pick("SAME_UPPER", "SAME_UPPER", "SAME_LOWER", "VALID")}
    ends = {
        "even": (extent // 2,) * 2,
        "none": (0, 0),
        "end": ((extent - 2) // 2, extent // 2),
        "causal": (extent - 1, 0),
    }
    return {"pads": [max(end, 0) for end in ends[kind] for _ in range(rank)]}


@block(8, SPATIAL)
def conv(net: Export, x: Value) -> Value:
    _, channels, *space = dims(x)
    side, group = net.pick(1, 1, 2, 3, 3, 3, 4, 5, 7), net.pick(1, 1, 1, channels, channels, 2 - channels % 2)
    stride = net.pick(1, 1, 1, 2, 2, side)
    dilation = net.pick(1, 1, 1, 2, 3) if stride == 1 else 1
    filters = group * net.pick(1, 1, 2) if group == channels > 1 else group * net.pick(1, 3, 8, 16, 24)
    padding = _padding(net, len(space), (side - 1) * dilation + 1)
    y = net.conv(x, filters, side, group, strides=[stride] * len(space), dilations=[dilation] * len(space), **padding)
    y = batch_norm(net, y) if net.chance(0.15) else y
    return net.pick(activation, gated_activation)(net, y) if net.chance(0.4) else y


@block(3, SPATIAL)
def conv_transpose(net: Export, x: Value) -> Value:
    _, channels, *space = dims(x)
    side, stride, pad, extra = net.pick(
        (2, 2, 0, 0), (4, 2, 1, 0), (3, 2, 1, 1), (3, 2, 0, 0), (3, 1, 1, 0), (8, 4, 2, 0), (5, 2, 2, 1), (5, 3, 1, 0)
    )
    group, rank = net.pick(1, 1, 1, channels, 2 - channels % 2), len(space)
    filters = 1 if group == channels > 1 else net.pick(1, 3, 8)
    padding = {"pads": [pad] * 2 * rank, "output_padding": [extra] * rank}
    if net.chance(0.2):
        padding = net.pick({"auto_pad": "SAME_UPPER"}, {"output_shape": [size * stride for size in space]})
    weight = net.weight(channels, filters, *[side] * rank, axis=1)
    bias = net.bias(filters * group) if net.chance(0.6) else None
    return net.op("ConvTranspose", x, weight, bias, group=group, strides=[stride] * rank, **padding)


@block(5, SPATIAL)
def pool(net: Export, x: Value) -> Value:
    rank, kind = len(dims(x)) - 2, net.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "AveragePool", "LpPool")
    side, stride = net.pick(
        (2, 2), (2, 2), (3, 2), (3, 2), (3, 1), (3, 1), (2, 1), (5, 1), (3, 3), (4, 2), (5, 3), (7, 1)
    )
    return net.op(
        kind,
        x,
        kernel_shape=[side] * rank,
        strides=[stride] * rank,
        ceil_mode=1 if kind != "LpPool" and net.chance(0.2) else None,
        count_include_pad=net.pick(0, 1) if kind == "AveragePool" else None,
        **_padding(net, rank, side),
    )


@block(2, SPATIAL)
def global_pool(net: Export, x: Value) -> Value:
    kind = net.pick("GlobalAveragePool", "GlobalMaxPool", "generalised", "excite", "excite")
    if kind == "generalised":
        return net.op("Pow", net.op("GlobalAveragePool", net.op("Pow", net.clip(x, 1e-6), 3.0)), 1 / 3)
    if kind != "excite":
        return net.op(kind, x)
    hidden = net.op("Relu", net.conv(net.op("GlobalAveragePool", x), 4))
    return net.either("Mul", x, net.op(net.pick("Sigmoid", "HardSigmoid"), net.conv(hidden, dims(x)[1])))


@block(1.5, (2, *SPATIAL))
def batch_norm(net: Export, x: Value) -> Value:
    channels = dims(x)[1]
    statistics = net.bias(channels), net.numbers.uniform(0.3, 2, channels)
    return net.op("BatchNormalization", x, net.weight(channels), net.bias(channels), *statistics)


@block(3, SPATIAL)
def group_norm(net: Export, x: Value) -> Value:
    shape = dims(x)
    channels = shape[1]
    groups = net.pick(*[count for count in (1, 2, 4, 8) if channels % count == 0])
    if net.chance(0.4):
        return net.op("InstanceNormalization", x, net.weight(channels), net.bias(channels))
    if net.opset >= 21 and net.chance(0.7):
        return net.op("GroupNormalization", x, net.weight(channels), net.bias(channels), num_groups=groups)
    own = (net.weight(groups), net.bias(groups)) if net.chance(0.2) else ([1.0] * groups, [0.0] * groups)
    normed = net.reshape(net.op("InstanceNormalization", net.reshape(x, 0, groups, -1), *own), *shape)
    sizes = [channels, *[1] * (len(shape) - 2)]
    return net.op("Add", net.op("Mul", normed, net.weight(*sizes)), net.bias(*sizes))


@block(0.5, (4,))
def response_norm(net: Export, x: Value) -> Value:
    if net.chance(0.5):
        return net.op("LRN", x, size=net.pick(3, 5), alpha=net.pick(1e-4, 0.1), bias=net.pick(1.0, 2.0))
    length = net.reduce("L2", x, [1, 2])
    return net.op("Mul", x, net.op("Div", length, net.op("Add", net.reduce("Mean", length, [-1]), 1e-6)))


@block(4, SPATIAL)
def resize(net: Export, x: Value) -> Value:
    shape, mode = dims(x), net.pick("nearest", "nearest", "linear", "linear", "linear", "cubic")
    if mode == "nearest":
        transform, rounding = net.pick(("asymmetric", "floor"), ("asymmetric", "floor"), ("half_pixel", None))
    else:
        transform, rounding = net.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"), None
    factor, empty = (
        net.pick(2.0, 2.0, 2.0, 0.5, 3.0, 4.0, 1.5, 0.75),
        net.constant([], "float32") if net.opset < 13 else None,
    )
    if net.chance(0.5):
        target = [[1.0, 1.0] + [factor] * (len(shape) - 2)]
    else:
        target = [empty, shape[:2] + [max(int(size * factor) + net.pick(0, 0, 1), 1) for size in shape[2:]]]
    return net.op(
        "Resize", x, empty, *target, mode=mode, coordinate_transformation_mode=transform, nearest_mode=rounding
    )


@block(1, (4,))
def warp(net: Export, x: Value) -> Value:
    batch, _, height, width = dims(x)
    grid = net.op("Tanh", net.new_input([batch, height, width, 2]))
    linear = "linear" if net.opset >= 20 else "bilinear"
    return net.op(
        "GridSample",
        x,
        net.op("Mul", grid, 1.1) if net.chance(0.5) else grid,
        mode=net.pick(linear, linear, "nearest"),
        padding_mode=net.pick("zeros", "border", "reflection"),
        align_corners=net.pick(0, 1),
    )


@block(2, (4,))
def shuffle(net: Export, x: Value) -> Value:
    batch, channels, height, width = dims(x)
    kind = net.pick("channels", "DepthToSpace", "pixels", "SpaceToDepth", "focus", "windows")
    if kind == "channels":
        return net.reshape(net.transpose(net.reshape(x, batch, 2, -1, height, width), 0, 2, 1, 3, 4), *dims(x))
    if kind == "DepthToSpace":
        return net.op(kind, net.conv(x, 12), blocksize=2, mode=net.pick("CRD", "DCR"))
    if kind == "pixels":
        parts = net.transpose(net.reshape(x, batch, -1, 2, 2, height, width), 0, 1, 4, 2, 5, 3)
        return net.reshape(parts, batch, -1, 2 * height, 2 * width)
    if kind == "focus":
        corners = [net.slice(net.slice(x, 2, row, step=2), 3, column, step=2) for row in (0, 1) for column in (0, 1)]
        return net.op("Concat", *corners, axis=1)
    if kind == "windows":
        tiles = net.reshape(net.transpose(x, 0, 2, 3, 1), batch, height // 2, 2, width // 2, 2, channels)
        return net.reshape(net.transpose(tiles, 0, 1, 3, 2, 4, 5), -1, 4, channels)
    return net.op(kind, x, blocksize=2)


@block(1, (4,))
def detection_head(net: Export, x: Value) -> Value:
    batch = dims(x)[0]
    if net.chance(0.5):  # the expected value of a distribution over bins
        bins = net.op("Softmax", net.transpose(net.reshape(net.conv(x, 32), batch, 4, 8, -1), 0, 2, 1, 3), axis=1)
        return net.op("Conv", bins, [[[[float(place)]] for place in range(8)]])
    centre, size, score = net.split(net.op("Sigmoid", net.conv(x, 7)), 1, 2, 2, 3)
    size = net.op("Mul", net.square(net.op("Mul", size, 2.0)), net.pick(1.0, 30.0))
    return net.op("Concat", net.op("Sub", net.op("Mul", centre, 2.0), 0.5), size, score, axis=1)
