"""Blocks that the provider is likely to leave on the CPU, wholly or in part."""

from collections.abc import Sequence

import onnx
from onnx import helper

from qnnlint.model.dtypes import DTYPE_CODES
from tools.differential.builder import Value
from tools.differential.graphs.network import Network, block, dims


@block(7, falls_back=True)
def no_builder(net: Network, x: Value) -> Value:
    kind = net.pick("Erf", "Softsign", "Hardmax", "Shrink", "Asinh", "Sinh", "Cosh", "Acos", "Celu", "Trilu", "Mish")
    if kind == "Trilu" and len(dims(x)) < 2:
        kind = "Erf"
    return net.op(kind, net.op("Tanh", x) if kind in ("Sinh", "Cosh", "Acos") else x)


@block(1.5, ranks=(2, 3, 4), falls_back=True)
def rare_reduction(net: Network, x: Value) -> Value:
    axes = [net.rng.randrange(1, len(dims(x)))]
    return net.op("Add", x, net.reduce(net.pick("Prod", "L1", "SumSquare", "LogSumExp"), net.op("Tanh", x), axes))


@block(1.5, falls_back=True)
def other_type(net: Network, x: Value) -> Value:
    dtype = net.pick("float64", "float64", "int32", "int64")
    y = net.cast(x, dtype)
    y = (
        net.op(net.pick("Abs", "Neg"), y)
        if net.chance(0.4)
        else net.op(net.pick("Add", "Mul", "Div"), y, net.constant(3, dtype))
    )
    return net.cast(y, net.float)


@block(falls_back=True)
def rank_six(net: Network, x: Value) -> Value:
    shape = dims(x)
    y = net.reshape(x, *shape, *[1] * (6 - len(shape)))
    y = (
        net.op("Transpose", y, perm=net.rng.sample(range(6), 6))
        if net.chance(0.5)
        else net.op(net.pick("Relu", "Tanh"), y)
    )
    return net.reshape(y, *shape)


@block(0.5, falls_back=True)
def data_dependent(net: Network, x: Value) -> Value:
    found = net.cast(net.op("NonZero", net.op("Greater", x, net.number(0))), net.float)
    return net.op("Add", x, net.op("ReduceSum", found, keepdims=0))


@block(0.7, ranks=(4,), falls_back=True)
def rare_window(net: Network, x: Value) -> Value:
    kind = net.pick("LRN", "LpPool", "GlobalLpPool", "MeanVarianceNormalization")
    kind = "LRN" if kind == "GlobalLpPool" and net.opset >= 22 else kind  # that version has no CPU kernel
    return net.op(kind, x, **{"LRN": {"size": 3}, "LpPool": {"kernel_shape": [1, 1]}}.get(kind, {}))


def _described(name: str, dtype: str, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, DTYPE_CODES[dtype], shape)


def _body(net: Network, prefix: str, source: str) -> list[onnx.NodeProto]:
    nodes = []
    for number in range(net.pick(1, 2)):
        name = f"{prefix}_{number}"
        nodes.append(
            helper.make_node(net.pick("Relu", "Tanh", "Neg", "Abs", "Identity", "Softsign"), [source], [name], name)
        )
        source = name
    return nodes


@block(falls_back=True)
def branches(net: Network, x: Value) -> Value:
    if net.chance(0.3):
        size = net.op("Gather", net.op("Shape", x), net.constant(0))
        condition = net.op("Equal", size, net.constant(1))
    else:
        condition = net.op("Greater", net.op("ReduceMax", x, keepdims=0), net.number(0.5))
    graphs = {}
    for key in ("then_branch", "else_branch"):
        nodes = _body(net, f"{key}_{len(net.nodes)}", x.name)
        graphs[key] = helper.make_graph(nodes, key, [], [_described(nodes[-1].name, net.float, dims(x))])
    return net.op("If", condition, outputs=[(net.float, x.shape)], **graphs)


@block(0.4, falls_back=True)
def loop(net: Network, x: Value) -> Value:
    prefix = f"body_{len(net.nodes)}"
    turn, going, state = (f"{prefix}_{name}" for name in ("turn", "going", "state"))
    nodes = _body(net, prefix, state)
    inputs = [_described(turn, "int64", []), _described(going, "bool", []), _described(state, net.float, dims(x))]
    outputs = [_described(f"{going}_on", "bool", []), _described(nodes[-1].name, net.float, dims(x))]
    nodes.append(helper.make_node("Identity", [going], [f"{going}_on"], f"{going}_on"))
    body = helper.make_graph(nodes, "body", inputs, outputs)
    return net.op("Loop", net.constant(2), net.constant(True, "bool"), x, outputs=[(net.float, x.shape)], body=body)
