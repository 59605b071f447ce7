"""A float model that grows block by block, spelt as an exporter would at its opset."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tools.differential.builder import Value
from tools.differential.graphs.network import Network, dims

Build = Callable[["Export", Value], Value]


class Block(NamedTuple):
    build: Build
    weight: float
    ranks: Sequence[int]


BLOCKS: dict[str, Block] = {}


def block(weight: float = 1, ranks: Sequence[int] = (2, 3, 4, 5)) -> Callable[[Build], Build]:
    """Register a function from one float activation of one of these ranks to another."""

    def register(build: Build) -> Build:
        BLOCKS[build.__name__] = Block(build, weight, ranks)
        return build

    return register


class Export(Network):
    """An operand may be given as a number or a list, and becomes a constant: float32 or int64, as it is written."""

    def __init__(self, rng: random.Random, opset: int) -> None:
        super().__init__(rng, opset, "float32")
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self._is_trained = self.chance(0.4)

    def ops(self, op_type: str, *inputs: Any, **attributes: Any) -> list[Value]:
        return super().ops(op_type, *map(self._operand, inputs), **attributes)

    def _operand(self, given: Any) -> Value | None:
        if given is None or isinstance(given, Value):
            return given
        return self.constant(given, {"f": "float32", "b": "bool"}.get(np.asarray(given).dtype.kind, "int64"))

    def weight(self, *shape: int, axis: int | None = None) -> Value:
        """A weight with output channels along `axis`, or else a gain. Trained ones have outlier and pruned channels."""
        if axis is None:
            values = self.numbers.normal(1, 0.25, shape)
        else:
            values = self.numbers.normal(0, math.sqrt(shape[axis] / math.prod(shape)), shape)
        if self._is_trained and shape and shape[axis or 0] > 3:
            channels = np.moveaxis(values, axis or 0, 0)
            outlier, pruned = self.rng.sample(range(len(channels)), 2)
            channels[outlier] *= self.pick(1, 4, 10)
            channels[pruned] *= self.pick(1, 1, 0, 1e-4, 1e-20)
        return self.constant(values, "float32")

    def bias(self, *shape: int) -> Value:
        return self.constant(self.numbers.normal(0, 0.3, shape), "float32")

    def named(self, name: str, dtype: str, shape: Sequence[int]) -> Value:
        """An input that is no signal. One that is named a mask is fed ones and zeros."""
        self.inputs.append(Value(f"{name}_{len(self.inputs)}", dtype, tuple(shape)))
        return self.inputs[-1]

    def indices(self, size: int, *shape: int) -> Value:
        """Indices into an axis of this size, constant or fed, some of them negative now and then."""
        if self.chance(0.5):
            return self.named("index", self.pick("int64", "int64", "int32"), shape)
        return self.constant(self.numbers.integers(self.pick(0, 0, -size), size, shape))

    def conv(self, x: Value, filters: int, side: int = 1, group: int = 1, **attributes: Any) -> Value:
        _, channels, *space = dims(x)
        weight = self.weight(filters, channels // group, *[side] * len(space), axis=0)
        bias = self.bias(filters) if self.chance(0.7) else None
        return self.op("Conv", x, weight, bias, group=group, kernel_shape=[side] * len(space), **attributes)

    def linear(self, x: Value, width: int) -> Value:
        *lead, depth = dims(x)
        if len(lead) == 1 and self.chance(0.7):
            return self.op("Gemm", x, self.weight(width, depth, axis=0), self.bias(width), transB=1)
        product = self.op("MatMul", x, self.weight(depth, width, axis=1))
        return self.either("Add", product, self.bias(width)) if self.chance(0.7) else product

    def either(self, op_type: str, *operands: Any) -> Value:
        """An op that commutes, with its operands in any order."""
        return self.op(op_type, *self.rng.sample(operands, len(operands)))

    def square(self, x: Value) -> Value:
        return self.op("Pow", x, 2.0) if self.chance(0.65) else self.op("Mul", x, x)

    def transpose(self, x: Value, *perm: int) -> Value:
        return self.op("Transpose", x, perm=perm)

    def unsqueeze(self, x: Value, *axes: int) -> Value:
        return self.with_list("Unsqueeze", x, "axes", axes, 13)

    def squeeze(self, x: Value, *axes: int) -> Value:
        return self.with_list("Squeeze", x, "axes", axes, 13)

    def slice(self, x: Value, axis: int, start: int, end: int = 2**63 - 1, step: int = 1) -> Value:
        return self.op("Slice", x, [start], [end], [axis], [step])

    def split(self, x: Value, axis: int, *sizes: int) -> list[Value]:
        if self.opset < 13:
            return self.ops("Split", x, outputs=len(sizes), axis=axis, split=sizes)
        return self.ops("Split", x, sizes, outputs=len(sizes), axis=axis)

    def clip(self, x: Value, low: float | None, high: float | None = None) -> Value:
        return self.op("Clip", x, low, high)

    def floored(self, x: Value, floor: float) -> Value:
        """Keeps a value that is not negative away from zero, in one of the usual ways."""
        way = self.pick("Add", "Add", "Clip", "Max")
        return self.op(way, x, floor)
