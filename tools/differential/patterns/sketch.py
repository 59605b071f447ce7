"""A model of one pattern, with chance slips in how it is written and chance neighbours."""

import random
from collections.abc import Callable, Sequence

import onnx

from tools.differential.builder import Value
from tools.differential.graphs.network import Network, dims

Pattern = Callable[["Sketch"], Value]
PATTERNS: dict[str, Pattern] = {}


def pattern(build: Pattern) -> Pattern:
    PATTERNS[build.__name__] = build
    return build


class Sketch(Network):
    def __init__(self, rng: random.Random, opset: int, form: str) -> None:
        super().__init__(rng, opset, form)
        self._carelessness = self.pick(0.0, 0.05, 0.15)

    def slips(self) -> bool:
        """Whether to get this detail wrong."""
        return self.chance(self._carelessness)

    def any_shape(self) -> list[int]:
        return [self.pick(1, 2, 3) for _ in range(self.pick(0, 1, 2, 2, 3, 3, 4))] + [self.pick(4, 8)]

    def source(self, shape: Sequence[int]) -> Value:
        """The pattern's input: the model's, or the result of an op that the target takes or refuses."""
        return self._neighbour(self.new_input(shape))

    def _neighbour(self, x: Value) -> Value:
        shape = dims(x)
        kind = self.pick("", "", "Sigmoid", "Sigmoid", "Hardmax", "Conv" if len(shape) == 4 else "")
        if kind == "Conv":
            return self.op("Conv", x, self.weight(shape[1], shape[1], 1, 1, axis=0))
        return self.op(kind, x) if kind else x

    def step(self, op_type: str, *inputs: Value | None, **attributes: object) -> Value:
        """A node of the pattern, whose result may slip out to another reader or to the model's outputs."""
        return self.leaky(self.op(op_type, *inputs, **attributes))

    def leaky(self, value: Value) -> Value:
        if self.slips() and self.chance(0.4):
            self.output(value if self.chance(0.4) or value.dtype != self.float else self.op("Abs", value))
        return value

    def either_way(self, op_type: str, first: Value, second: Value) -> Value:
        return self.step(op_type, *((second, first) if self.chance(0.25) else (first, second)))

    def about(self, value: float) -> Value:
        """A constant of the pattern, which may slip to another value, another shape or a runtime input."""
        if not self.slips():
            return self.number(value)
        return self.pick(lambda: self.number(value * 1.5), lambda: self.number([value]), lambda: self.new_input([]))()

    def around(self, build: Pattern) -> onnx.ModelProto:
        result = self._neighbour(build(self))
        if result not in self.outputs:
            self.output(result)
        return self.model()
