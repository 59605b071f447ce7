"""The random choices behind one generated model, and the registry of per-op generators."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import onnx
from numpy.typing import ArrayLike

from qnnlint.model.dtypes import DTYPE_BITS
from tools.differential.builder import MICROSOFT, Builder, Encoding, InvalidModelError, Value, middle

T = TypeVar("T")

DTYPE_WEIGHTS = {
    "float32": 40,
    "float16": 12,
    "float64": 5,
    "bfloat16": 1,
    "int32": 9,
    "int64": 9,
    "bool": 5,
    "uint8": 4,
    "int8": 4,
    "uint16": 2,
    "int16": 2,
    "uint32": 2,
    "uint64": 2,
}
_ACTIVATION_WEIGHTS = {"uint8": 8, "uint16": 6, "int8": 3, "int16": 3}
_RANK_WEIGHTS = {0: 1, 1: 2, 2: 3, 3: 3, 4: 5, 5: 3, 6: 1.5}
_SCHEMA_NAMES = {"float32": "float", "float64": "double"}


class Case(Builder):
    """A builder that draws its own opset, types, shapes and quantisation.

    `form` is `plain`, `qdq` (float tensors are wrapped in Q and DQ) or `weight-only` (only constants are).
    """

    def __init__(self, op_type: str, rng: random.Random, opset: int, form: str = "plain") -> None:
        super().__init__(opset, rng.getrandbits(32))
        self.op_type = op_type
        self.rng = rng
        self.form = form
        self.activation_type = self.weighted(_ACTIVATION_WEIGHTS)
        self.qdq_domain = MICROSOFT if self.chance(0.1) else ""
        self._shared_encoding = self._fresh_encoding(self.activation_type) if self.chance(0.5) else None

    @property
    def quantised(self) -> bool:
        return self.form == "qdq"

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def weighted(self, weights: dict[T, Any]) -> T:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def maybe(self, *choices: T) -> T | None:
        """One of the choices or, as often, None: an attribute or operand left out."""
        return self.pick(*choices) if self.chance(0.5) else None

    def dtype(self, position: int = 0, *, among: Sequence[str] = ()) -> str:
        """A type that the op's schema allows for that input, or one of `among`. Quantised forms take float."""
        if not among:
            try:
                schema = onnx.defs.get_schema(self.op_type, self.opset)
            except onnx.defs.SchemaError as error:
                raise InvalidModelError(str(error)) from error
            types = schema.inputs[position].types
            among = [name for name in DTYPE_WEIGHTS if f"tensor({_SCHEMA_NAMES.get(name, name)})" in types]
        if self.form != "plain" and "float32" in among:
            return "float16" if "float16" in among and self.chance(0.04) else "float32"
        return self.weighted({name: DTYPE_WEIGHTS.get(name, 1) for name in among})

    def shape(self, least: int = 0, most: int = 6, *, empty: float = 0.02) -> list[int]:
        """Small sizes, often 1, at a rank from `least` to `most`; with probability `empty`, one of them is 0."""
        rank = self.weighted({rank: weight for rank, weight in _RANK_WEIGHTS.items() if least <= rank <= most})
        dims = [self.pick(1, 1, 2, 2, 3, 4, 5, 8) if rank > 2 else self.pick(1, 2, 3, 4, 7, 16) for _ in range(rank)]
        if dims and self.chance(empty):
            dims[self.rng.randrange(rank)] = 0
        return dims

    def axis(self, rank: int) -> int:
        """An axis, counted from either end."""
        return self.rng.randrange(-rank, rank)

    def axes(self, rank: int) -> list[int]:
        """Distinct axes, counted from either end; at least one, unless the rank is 0."""
        count = min(rank, self.pick(1, 1, 1, 2, 2, 3, 6))
        return [axis - rank * self.chance(0.3) for axis in self.rng.sample(range(rank), count)]

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to the given one."""
        if self.chance(0.45):
            return list(shape)
        return [1 if self.chance(0.35) else dim for dim in shape[self.rng.randint(0, len(shape)) :]]

    def _fresh_encoding(self, dtype: str) -> Encoding:
        scale = self.pick(0.5, 1.0, 1.5, 2.0, 4.0) * 4 / 2 ** DTYPE_BITS[dtype]
        lowest = middle(dtype) - (1 << (DTYPE_BITS[dtype] - 1))
        zero_point = self.pick(middle(dtype), middle(dtype), lowest, middle(dtype) - 5)
        return Encoding(dtype, scale, None if self.chance(0.03) else zero_point, domain=self.qdq_domain)

    def activation_encoding(self) -> Encoding:
        """The next activation's encoding: in half the models all are equal, and now and then types are mixed."""
        if self.chance(0.02):
            return self._fresh_encoding(self.weighted(_ACTIVATION_WEIGHTS))
        return self._shared_encoding or self._fresh_encoding(self.activation_type)

    def weight_encoding(self, shape: Sequence[int], axis: int | None = None) -> Encoding:
        """A constant's encoding. Giving the channel `axis` makes it a real weight, with more forms."""
        if axis is None and self.chance(0.85):
            return self.activation_encoding()
        dtype = self.weighted({"uint8": 6, "int8": 8, "uint16": 1, "int16": 2, "int4": 2, "uint4": 1})
        encoding = Encoding(dtype, 0.01, middle(dtype) + (self.chance(0.15)), domain=self.qdq_domain)
        if not shape or self.chance(0.5):
            return encoding
        if self.opset >= 21 and self.chance(0.2):
            return encoding._replace(axis=self.rng.randrange(len(shape)), block_size=self.pick(2, 16, 32), domain="")
        return encoding._replace(axis=self.rng.randrange(len(shape)) if axis is None or self.chance(0.1) else axis)

    def activation(self, dtype: str, shape: Sequence[int]) -> Value:
        """A runtime operand."""
        if not self.quantised or dtype not in ("float32", "float16"):
            return self.input(dtype, shape)
        encoding = self.activation_encoding()
        if self.chance(0.15):
            return self.dequantise(self.input(encoding.dtype, shape), encoding, dtype)
        return self.qdq(self.input(dtype, shape), encoding)

    def weight(self, dtype: str, shape: Sequence[int], axis: int | None = None) -> Value:
        """A constant operand."""
        if self.form == "plain" or dtype not in ("float32", "float16") or self.chance(0.05):
            return self.constant(self.random(dtype, shape), dtype)
        return self.quantised_constant(shape, self.weight_encoding(shape, axis), dtype)

    def operand(self, dtype: str, shape: Sequence[int], constant: float = 0.4) -> Value:
        """A constant operand with that probability, else a runtime one."""
        return self.weight(dtype, shape) if self.chance(constant) else self.activation(dtype, shape)

    def parameter(self, values: ArrayLike, dtype: str = "int64", runtime: float = 0.08) -> Value:
        """Axes, sizes and the like: never quantised, and a graph input with probability `runtime`."""
        constant = self.constant(values, dtype)
        return self.input(dtype, constant.shape or ()) if self.chance(runtime) else constant

    def finish(self, inputs: Sequence[Value | None], **options: Any) -> None:
        """Add the op under test, as `multi_node` does, and make its results the model's outputs."""
        for value in self.multi_node(self.op_type, inputs, **options):
            if self.quantised and value.dtype in ("float32", "float16"):
                encoding = self.activation_encoding()
                self.output(self.quantise(value, encoding) if self.chance(0.15) else self.qdq(value, encoding))
            else:
                self.output(value)


Generator = Callable[[Case], None]
GENERATORS: dict[str, list[Generator]] = {}
WEIGHTS: dict[str, float] = {}


def generates(*op_types: str, weight: float = 1.0) -> Callable[[Generator], Generator]:
    """Register a function that builds a model around `case.op_type`. `weight` is how often each op is drawn."""

    def register(generator: Generator) -> Generator:
        for op_type in op_types:
            GENERATORS.setdefault(op_type, []).append(generator)
            WEIGHTS[op_type] = max(weight, WEIGHTS.get(op_type, 0))
        return generator

    return register
