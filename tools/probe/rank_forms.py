"""The forms of each op that are probed, for every element type and rank."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qnnlint.model.dtypes import DTYPE_CODES
from tools.differential.builder import MICROSOFT, Builder, Encoding, InvalidModelError, Value, middle

PLAIN = ("float32", "float16", "float64", "bfloat16", "bool")
PLAIN += ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
QUANTISED = ("quint8", "qint8", "quint16", "qint16", "quint4", "qint4")
# The provider narrows a 64-bit tensor unless it is an input or output of the model. A bare name means that both
# ends of the op are; the suffix tells which ends are inside the graph instead.
INNER = tuple(f"{dtype}/{ends}" for dtype in ("float64", "int64") for ends in ("in", "out", "inout"))
OPSET = 24


class Probe:
    """One op at one element type and rank, added to a model that holds many. `qint8` is int8 behind DQ and Q."""

    def __init__(self, builder: Builder, op_type: str, element: str, rank: int) -> None:
        self.builder = builder
        self.op_type = op_type
        self.rank = rank
        self.shape = [2] * rank
        element, _, self.inner_ends = element.partition("/")
        self.encoding = Encoding(element[1:], 1 / 64, middle(element[1:])) if element[0] == "q" else None
        self.dtype = "float32" if self.encoding else element
        self.node_name = ""

    def data(self, shape: Sequence[int] | None = None) -> Value:
        shape = self.shape if shape is None else shape
        if "in" in self.inner_ends:
            narrow = self.builder.input(self.dtype.replace("64", "32"), shape)
            return self.builder.node("Cast", [narrow], to=DTYPE_CODES[self.dtype])
        if self.encoding is None:
            return self.builder.input(self.dtype, shape)
        return self.builder.dequantise(self.builder.input(self.encoding.dtype, shape), self.encoding)

    def weight(self, shape: Sequence[int]) -> Value:
        if self.encoding is None:
            return self.builder.constant(self.builder.random(self.dtype, shape), self.dtype)
        return self.builder.quantised_constant(shape, self.encoding)

    def integers(self, values: Any) -> Value:
        return self.builder.constant(values)

    def indices(self, shape: Sequence[int]) -> Value:
        return self.builder.constant(np.zeros(shape))

    def needs_rank(self, least: int) -> None:
        if self.rank < least:
            raise InvalidModelError(f"{self.op_type} needs rank {least}")

    def apply(self, *inputs: Value | None, **options: Any) -> None:
        results = self.builder.multi_node(self.op_type, inputs, **options)
        self.node_name = self.builder.nodes[-1].name
        for value in results:
            if self.encoding is not None and value.dtype == "float32":
                value = self.builder.quantise(value, self.encoding)
            elif "out" in self.inner_ends and value.dtype.endswith("64"):
                narrow = "float32" if value.dtype == "float64" else "int32"
                value = self.builder.node("Cast", [value], to=DTYPE_CODES[narrow])
            self.builder.output(value)


class Form(NamedTuple):
    op_type: str
    build: Callable[[Probe], None]
    elements: tuple[str, ...]
    opset: int


RANK_FORMS: dict[str, Form] = {}


def form(
    *names: str, elements: tuple[str, ...] = PLAIN + QUANTISED + INNER, opset: int = OPSET
) -> Callable[[Callable[[Probe], None]], Any]:
    """Register a form. Its name is the op type, then any words that tell it from the op's other forms."""

    def register(build: Callable[[Probe], None]) -> Callable[[Probe], None]:
        RANK_FORMS.update({name: Form(name.split()[0], build, elements, opset) for name in names})
        return build

    return register


@form("Abs", "Asin", "Atan", "Ceil", "Cos", "Elu", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Identity")
@form("IsInf", "IsNaN", "LeakyRelu", "Log", "Neg", "Not", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign")
@form("Sin", "Softplus", "Sqrt", "Swish", "Tan", "Tanh", "ThresholdedRelu", "Transpose")
@form("Bernoulli", "RandomNormalLike", "RandomUniformLike")
def _unary(probe: Probe) -> None:
    probe.apply(probe.data())


@form("QuickGelu", elements=("float32", "float16", "float64", "bfloat16", *INNER[:3]))
def _contrib_unary(probe: Probe) -> None:
    probe.apply(probe.data(), domain=MICROSOFT, outputs=[(probe.dtype, probe.shape)])


@form("Inverse", elements=("float32", "float16", "float64", *QUANTISED))
def _inverse(probe: Probe) -> None:
    probe.needs_rank(2)
    _contrib_unary(probe)


@form("Softmax", "LogSoftmax")
@form("Softmax before opset 13", "LogSoftmax before opset 13", opset=12)
def _softmax(probe: Probe) -> None:
    probe.apply(probe.data(), axis=-1)


@form("Softmax on an inner axis", "LogSoftmax on an inner axis")
def _inner_softmax(probe: Probe) -> None:
    probe.needs_rank(2)
    probe.apply(probe.data(), axis=0)


@form("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min", "Sum", "Mean", "And", "Or", "Xor")
@form("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def _binary(probe: Probe) -> None:
    probe.apply(probe.data(), probe.data())


@form("PRelu")
def _prelu(probe: Probe) -> None:
    probe.apply(probe.data(), probe.weight([2] * min(probe.rank, 1)))


@form("Where")
def _where(probe: Probe) -> None:
    probe.apply(probe.builder.input("bool", probe.shape), probe.data(), probe.data())


@form("Clip")
def _clip(probe: Probe) -> None:
    probe.apply(probe.data(), probe.builder.constant(0, probe.dtype), probe.builder.constant(1, probe.dtype))


def _cast(result: str, probe: Probe) -> None:
    probe.apply(probe.data(), to=DTYPE_CODES[result])


def _cast_inwards(result: str, probe: Probe) -> None:
    probe.inner_ends += "out"
    _cast(result, probe)


for _result in PLAIN:
    form(f"Cast to {_result}", elements=(*PLAIN, "float64/in", "int64/in"))(partial(_cast, _result))
for _result in ("float64", "int64"):
    form(f"Cast to {_result}/out", elements=(*PLAIN, "float64/in", "int64/in"))(partial(_cast_inwards, _result))


def _convert(real: str, probe: Probe) -> None:
    builder, encoding = probe.builder, Encoding(probe.dtype, 1 / 64, 0)
    # The provider drops a partition that is one Q or DQ, so each has a second for company.
    for _ in range(2):
        if probe.op_type == "QuantizeLinear":
            builder.output(builder.quantise(builder.input(real, probe.shape), encoding))
        else:
            builder.output(builder.dequantise(builder.input(probe.dtype, probe.shape), encoding, real))
    probe.node_name = builder.nodes[-1].name


for _real in ("float32", "float16"):
    _integers = tuple(element[1:] for element in QUANTISED)
    form(f"QuantizeLinear from {_real}", elements=_integers)(partial(_convert, _real))
    form(f"DequantizeLinear to {_real}", elements=(*_integers, "int32"))(partial(_convert, _real))


@form("ReduceL2", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def _reduce(probe: Probe) -> None:
    probe.apply(probe.data(), probe.integers([-1]) if probe.rank else None)


@form("ArgMax", "ArgMin")
def _arg_extreme(probe: Probe) -> None:
    probe.apply(probe.data(), axis=-1, keepdims=0)


@form("TopK")
def _top_k(probe: Probe) -> None:
    probe.apply(probe.data(), probe.integers([1]), outputs=2)


@form("TopK on an inner axis")
def _inner_top_k(probe: Probe) -> None:
    probe.needs_rank(2)
    probe.apply(probe.data(), probe.integers([1]), outputs=2, axis=0)


@form("CumSum")
def _cumulative_sum(probe: Probe) -> None:
    probe.needs_rank(1)
    probe.apply(probe.data(), probe.integers(-1))


@form("Reshape")
def _reshape(probe: Probe) -> None:
    probe.apply(probe.data(), probe.integers([2**probe.rank]))


@form("Concat")
def _concat(probe: Probe) -> None:
    probe.apply(probe.data(), probe.data(), axis=-1)


@form("Split")
def _split(probe: Probe) -> None:
    probe.apply(probe.data(), axis=-1, outputs=2, num_outputs=2)


@form("Slice")
def _slice(probe: Probe) -> None:
    probe.needs_rank(1)
    probe.apply(probe.data(), probe.integers([0]), probe.integers([1]))


def _pad(mode: str, probe: Probe) -> None:
    probe.needs_rank(1)
    probe.apply(probe.data(), probe.integers(([0] * (probe.rank - 1) + [1]) * 2), mode=mode)


for _mode in ("constant", "edge", "reflect"):
    form(f"Pad in {_mode} mode")(partial(_pad, _mode))


@form("Tile")
def _tile(probe: Probe) -> None:
    probe.needs_rank(1)
    probe.apply(probe.data(), probe.integers([1] * (probe.rank - 1) + [2]))


@form("Expand")
def _expand(probe: Probe) -> None:
    probe.needs_rank(1)
    probe.apply(probe.data([*probe.shape[1:], 1]), probe.integers(probe.shape))


@form("NonZero")
def _non_zero(probe: Probe) -> None:
    probe.needs_rank(1)
    probe.apply(probe.data(), outputs=[("int64", [probe.rank, 2**probe.rank])])


def _gather(axis: int, probe: Probe) -> None:
    probe.needs_rank(1)
    indices = probe.builder.input("int32", [3] if probe.op_type == "Gather" else probe.shape)
    probe.apply(probe.data(), indices, axis=axis)


form("Gather", "GatherElements")(partial(_gather, -1))
form("Gather on axis 0", "GatherElements on axis 0")(partial(_gather, 0))


@form("GatherND")
def _gather_nd(probe: Probe) -> None:
    probe.apply(probe.data(), probe.builder.input("int64", [3, 1]))


def _scatter(reduction: str, probe: Probe) -> None:
    probe.needs_rank(1)
    indices = probe.builder.input("int64", [2, 1] if probe.op_type == "ScatterND" else probe.shape)
    probe.apply(probe.data(), indices, probe.data(), reduction=reduction)


for _op_type in ("ScatterElements", "ScatterND"):
    form(_op_type)(partial(_scatter, "none"))
    for _reduction in ("add", "mul", "max"):
        form(f"{_op_type} with reduction={_reduction}")(partial(_scatter, _reduction))


@form("OneHot")
def _one_hot(probe: Probe) -> None:
    """The rank is the result's."""
    probe.needs_rank(1)
    probe.apply(probe.builder.input("int64", probe.shape[1:]), probe.integers(3), probe.weight([2]))


@form("ArrayFeatureExtractor", elements=("float32", "float64", "int32", "int64", *INNER))
def _feature_extractor(probe: Probe) -> None:
    probe.needs_rank(1)
    result = [*(probe.shape[1:] or [1]), 3]
    probe.apply(probe.data(), probe.indices([3]), domain="ai.onnx.ml", outputs=[(probe.dtype, result)])
