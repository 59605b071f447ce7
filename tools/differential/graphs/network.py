"""A graph that grows block by block, and the registry of blocks."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import onnx
from numpy.typing import ArrayLike

from qnnlint.model.dtypes import DTYPE_BITS, DTYPE_CODES
from tools.differential.builder import Builder, Encoding, InvalidModelError, Value, middle

T = TypeVar("T")

_MOST_ELEMENTS = 8192
_INPUT_SHAPES = [
    (1, 4, 8, 8),
    (1, 3, 12, 12),
    (1, 8, 4, 6),
    (2, 4, 6, 6),
    (1, 6, 16),
    (1, 8, 8),
    (2, 4, 12),
    (1, 16),
    (4, 8),
]
_KEEP_ENCODING = {
    "Reshape",
    "Transpose",
    "Squeeze",
    "Unsqueeze",
    "Flatten",
    "MaxPool",
    "Slice",
    "Split",
    "Gather",
    "Expand",
}


class Block(NamedTuple):
    build: Callable[["Network", Value], Value]
    weight: float
    ranks: Sequence[int]
    opset: int
    falls_back: bool


BLOCKS: dict[str, Block] = {}


def block(
    weight: float = 1, *, ranks: Sequence[int] = (1, 2, 3, 4, 5), opset: int = 11, falls_back: bool = False
) -> Callable[[Callable[["Network", Value], Value]], Callable[["Network", Value], Value]]:
    """Register a function from one float activation of one of these ranks to another."""

    def register(build: Callable[["Network", Value], Value]) -> Callable[["Network", Value], Value]:
        BLOCKS[build.__name__] = Block(build, weight, ranks, opset, falls_back)
        return build

    return register


def dims(value: Value) -> list[int]:
    if value.shape is None or not all(isinstance(dim, int) for dim in value.shape):
        raise InvalidModelError(f"{value.name} has no static shape")
    return list(value.shape)


class Network(Builder):
    def __init__(self, rng: random.Random, opset: int, form: str) -> None:
        super().__init__(opset, rng.getrandbits(32))
        self.rng = rng
        self.form = form
        self.float = "float16" if form == "float16" else "float32"
        self._activation_type = self.pick("uint8", "uint8", "uint16", "uint16", "int8")
        self._weight_type = self.pick("uint8", "int8")
        self._unquantised = self.pick(0.0, 0.0, 0.1, 0.3)  # the share of results that a QDQ model leaves as floats
        self._encodings: dict[str, Encoding] = {}
        self.activations: list[Value] = []
        self.activations.append(self.new_input(self.pick(*_INPUT_SHAPES)))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def new_input(self, shape: Sequence[int]) -> Value:
        return self._encoded(self.input(self.float, shape))

    def op(self, op_type: str, *inputs: Value | None, **attributes: Any) -> Value:
        """Add a node, and in a QDQ model quantise its result."""
        return self.ops(op_type, *inputs, **attributes)[0]

    def ops(self, op_type: str, *inputs: Value | None, **attributes: Any) -> list[Value]:
        kept = self._encodings.get(inputs[0].name) if op_type in _KEEP_ENCODING and inputs[0] else None
        return [self._encoded(result, kept) for result in self.multi_node(op_type, inputs, **attributes)]

    def with_list(
        self, op_type: str, x: Value, name: str, numbers: Sequence[int], since: int, **attributes: Any
    ) -> Value:
        """An op whose list of integers is an attribute before opset `since` and an operand from then on."""
        if self.opset < since:
            return self.op(op_type, x, **{name: list(numbers)}, **attributes)
        return self.op(op_type, x, self.constant(numbers), **attributes)

    def reduce(self, kind: str, x: Value, axes: Sequence[int], keepdims: int = 1) -> Value:
        return self.with_list(f"Reduce{kind}", x, "axes", axes, 13 if kind == "Sum" else 18, keepdims=keepdims)

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.op("Reshape", x, self.constant(shape))

    def cast(self, x: Value, dtype: str) -> Value:
        return self.op("Cast", x, to=DTYPE_CODES[dtype])

    def number(self, value: ArrayLike) -> Value:
        """A float constant with a given value."""
        constant = self.constant(value, self.float)
        return self._encoded(constant) if self.chance(0.7) else constant

    def weight(self, *shape: int, axis: int | None = None) -> Value:
        """A random constant. One with a channel `axis` is a true weight, which a weight-only model quantises."""
        if self.form != "qdq" and (self.form != "weight-only" or axis is None):
            return self.constant(self.random(self.float, shape) / (1 if axis is None else shape[-1]), self.float)
        dtype = self._activation_type if axis is None else self._weight_type
        per_channel = dtype == "int8" and axis is not None and self.chance(0.5)
        return self.quantised_constant(shape, Encoding(dtype, 0.01, middle(dtype), axis if per_channel else None))

    def bias(self, size: int) -> Value:
        if self.form == "qdq" and self.chance(0.75):
            return self.quantised_constant([size], Encoding("int32", 0.0002))
        return self.constant(self.random(self.float, [size]), self.float)

    def like(self, x: Value) -> Value:
        """Another activation of the same shape: an earlier one if there is one, else a new input."""
        earlier = [value for value in self.activations if value.shape == x.shape and value != x]
        return self.pick(*earlier) if earlier else self.new_input(dims(x))

    def _encoded(self, value: Value, encoding: Encoding | None = None) -> Value:
        if self.form != "qdq" or value.dtype != self.float or self.chance(self._unquantised):
            return value
        dtype = self._activation_type
        encoding = encoding or Encoding(dtype, self.pick(8, 12, 16) / 2 ** DTYPE_BITS[dtype], middle(dtype))
        result = self.qdq(value, encoding)
        self._encodings[result.name] = encoding
        return result

    def extend(self, chosen: Block) -> bool:
        """Apply a block to the newest activation, or now and then to an older one. False if it does not fit."""
        x = self.activations[-1] if self.chance(0.8) else self.pick(*self.activations)
        if len(dims(x)) not in chosen.ranks or self.opset < chosen.opset:
            return False
        before = len(self.nodes)
        try:
            result = chosen.build(self, x)
            fits = 0 < math.prod(dims(result)) <= _MOST_ELEMENTS and 0 < len(dims(result)) <= 5
        except InvalidModelError:
            fits = False
        if fits:
            self.activations.append(result)
        else:
            del self.nodes[before:]
        return fits

    def finish(self) -> onnx.ModelProto:
        """Every activation that nothing reads is an output, and a few others too."""
        read = {name for node in self.nodes for name in node.input}
        self.output(*dict.fromkeys(x for x in self.activations[1:] if x.name not in read or self.chance(0.05)))
        model = self.model()
        graph = model.graph
        captured = {name for node in graph.node for a in node.attribute for inner in a.g.node for name in inner.input}
        known = {value.name for value in graph.input}
        graph.input.extend(
            onnx.helper.make_tensor_value_info(x.name, DTYPE_CODES[x.dtype], x.shape)
            for x in self.inputs
            if x.name in captured - known
        )
        del graph.value_info[:]
        if self.form == "dynamic":
            self._open_batch(graph)
        return model

    def _open_batch(self, graph: onnx.GraphProto) -> None:
        batched = [x for x in graph.input if [dim.dim_value for dim in x.type.tensor_type.shape.dim[:1]] == [1]]
        if not batched:
            raise InvalidModelError("no input has a batch of 1")
        self.pick(*batched).type.tensor_type.shape.dim[0].dim_param = "batch"
        for output in graph.output:
            for dim in output.type.tensor_type.shape.dim:
                dim.Clear()
