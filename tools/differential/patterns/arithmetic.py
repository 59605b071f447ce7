"""Activations and normalisations, decomposed."""

from tools.differential.builder import Value
from tools.differential.patterns.sketch import Sketch, pattern


def _halve(net: Sketch, x: Value, gate: Value) -> Value:
    """0.5 * x * (1 + gate), bracketed in each way."""
    way = net.rng.randrange(4)
    if way == 0:
        return net.either_way(
            "Mul", x, net.either_way("Add", net.either_way("Mul", gate, net.about(0.5)), net.about(0.5))
        )
    raised = net.either_way("Add", gate, net.about(1))
    if way == 1:
        return net.either_way("Mul", net.either_way("Mul", x, net.about(0.5)), raised)
    first, second = (x, net.about(0.5)) if way == 2 else (net.about(0.5), x)
    return net.either_way("Mul", net.either_way("Mul", raised, first), second)


@pattern
def erf_gelu(net: Sketch) -> Value:
    x = net.source(net.any_shape())
    scaled = net.step("Div", x, net.about(2**0.5)) if net.chance(0.6) else net.either_way("Mul", x, net.about(0.5**0.5))
    erf = net.step("Erf", x if net.slips() else scaled)
    return _halve(net, net.op("Neg", x) if net.slips() else x, erf)


@pattern
def tanh_gelu(net: Sketch) -> Value:
    x = net.source(net.any_shape())
    cube = net.step("Pow", x, net.about(3)) if net.chance(0.2) else net.either_way("Mul", net.step("Mul", x, x), x)
    inner = net.either_way("Add", x, net.either_way("Mul", cube, net.about(0.044715)))
    return _halve(net, x, net.step("Tanh", net.either_way("Mul", inner, net.about(0.7978845608))))


@pattern
def hard_swish(net: Sketch) -> Value:
    x = net.source(net.any_shape())
    return net.either_way("Mul", x, net.step("HardSigmoid", x, alpha=0.2 if net.slips() else 1 / 6))


@pattern
def scaled_softmax(net: Sketch) -> Value:
    shape = net.any_shape()
    scaled = net.either_way("Mul", net.source(shape), net.about(net.pick(0.125, 0.125, 3.0, -0.5)))
    return net.op("Softmax", scaled, axis=net.pick(None, -1, -1, net.rng.randrange(len(shape))))


def _axes(net: Sketch, shape: list[int]) -> tuple[list[int], list[int]]:
    """Axes to normalise over, and the shape of a gain for them."""
    rank = len(shape)
    axes = [-1] if net.chance(0.6) else sorted(net.rng.sample(range(rank), min(rank, net.pick(1, 1, 2))))
    gain = [size if axis in axes or axis - rank in axes else 1 for axis, size in enumerate(shape)]
    gain = gain[axes[0] :] if net.chance(0.7) else gain
    return axes, net.pick(shape, [], [1]) if net.slips() else gain


def _gain(net: Sketch, shape: list[int]) -> Value:
    return net.new_input(shape) if net.slips() else net.weight(*shape)


@pattern
def layer_norm(net: Sketch) -> Value:
    shape = net.any_shape()
    x, (axes, gain) = net.source(shape), _axes(net, shape)
    centred = net.step("Sub", x, net.leaky(net.reduce("Mean", x, axes)))
    square = net.step("Mul", centred, centred) if net.slips() else net.step("Pow", centred, net.about(2))
    spread = net.step("Sqrt", net.either_way("Add", net.reduce("Mean", square, axes), net.about(1e-3)))
    scaled = net.either_way("Mul", net.step("Div", centred, spread), _gain(net, gain))
    return scaled if net.slips() else net.either_way("Add", scaled, _gain(net, gain))


@pattern
def rms_norm(net: Sketch) -> Value:
    shape = net.any_shape()
    x, (axes, gain) = net.source(shape), _axes(net, shape)
    square = net.step("Mul", x, x) if net.slips() else net.step("Pow", x, net.about(2))
    root = net.step("Sqrt", net.either_way("Add", net.reduce("Mean", square, axes), net.about(1e-3)))
    normed = net.step("Div", x, root) if net.chance(0.2) else net.either_way("Mul", x, net.step("Reciprocal", root))
    return net.either_way("Mul", _gain(net, gain), normed)


@pattern
def l2_norm(net: Sketch) -> Value:
    shape = net.any_shape()
    x = net.source(shape)
    length = net.leaky(net.reduce("L2", x, _axes(net, shape)[0]))
    return net.op("Div", x, net.either_way("Max" if net.slips() else "Add", length, net.about(1e-3)))
