"""A model of the one-op generator, set in the middle of a graph. These need not run, nor even load."""

import random

import onnx

from qnnlint.model.dtypes import DTYPE_NAMES
from tools.differential import one_op
from tools.differential.builder import InvalidModelError, Value
from tools.differential.graphs.network import BLOCKS, Network

_KEEP_SHAPE = ("activation", "unary", "binary", "no_builder", "nothing", "image_norm", "mask", "sandwich")
_PREFIX = "inner_"


def _value(declared: onnx.ValueInfoProto) -> Value:
    tensor = declared.type.tensor_type
    known = tensor.HasField("shape") and all(dim.dim_value for dim in tensor.shape.dim)
    if not known or tensor.elem_type not in DTYPE_NAMES:
        raise InvalidModelError(f"{declared.name} is dynamic or empty")
    return Value(declared.name, DTYPE_NAMES[tensor.elem_type], tuple(dim.dim_value for dim in tensor.shape.dim))


def draw(rng: random.Random) -> onnx.ModelProto:
    (sample,) = one_op.samples(rng.getrandbits(32), 1)
    inner = onnx.compose.add_prefix(sample.model, _PREFIX)
    opsets = {entry.domain: entry.version for entry in inner.opset_import}
    if not inner.graph.input:
        raise InvalidModelError("the op has no operand to feed")
    first, *others = map(_value, inner.graph.input)
    quantised = any(node.op_type == "QuantizeLinear" for node in inner.graph.node)
    net = Network(rng, opsets[""], "qdq" if quantised else "float16" if first.dtype == "float16" else "float32")

    x = net.new_input(first.shape)
    for name in rng.sample(_KEEP_SHAPE, rng.randint(1, 2)):
        net.activations = [x]
        if net.extend(BLOCKS[name]) and net.activations[-1].shape == x.shape:
            x = net.activations[-1]
    x = x if x.dtype == first.dtype else net.cast(x, first.dtype)

    for node in inner.graph.node:
        node.input[:] = [x.name if name == first.name else name for name in node.input]
    net.nodes += inner.graph.node
    net.inputs += others
    net.initializers.update((tensor.name, tensor) for tensor in inner.graph.initializer)
    y, *rest = map(_value, inner.graph.output)
    net.output(*rest)

    result = y if y.dtype == net.float else net.cast(y, net.float)
    net.activations = [result, net.op("Sigmoid", result) if net.chance(0.5) else result]
    for block in rng.choices(list(BLOCKS.values()), [block.weight for block in BLOCKS.values()], k=rng.randint(1, 3)):
        net.extend(block)
    model = net.finish()
    model.graph.value_info.extend([*inner.graph.value_info, *inner.graph.output[:1]])
    imported = {entry.domain for entry in model.opset_import}
    model.opset_import.extend(entry for entry in inner.opset_import if entry.domain not in imported)
    return model
