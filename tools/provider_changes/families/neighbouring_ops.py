"""The compiler has fusions of its own, and no source to read, so every simple op is tried next to every other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tools.provider_changes.builder import Builder, Value
from tools.provider_changes.family import BOTH, vary
from tools.provider_changes.neighbours import binary, reencoded, source

Step = Callable[[Builder, Value], Value]


def _op(op_type: str, *operands: Any, **attributes: Any) -> Step:
    return lambda b, x: b.op(op_type, x, *operands, **attributes)


def _with(op_type: str, value: Any, *, swapped: bool = False) -> Step:
    def step(b: Builder, x: Value) -> Value:
        other = b.input(*x.data.shape) if value is None else b.weight(value, b.form)
        return b.op(op_type, *((other, x) if swapped else (x, other)))

    return step


def _of_size(op_type: str) -> Step:
    return lambda b, x: b.op(op_type, b.layer("Add", b.layer("Abs", x), 0.5))


_UNARY = "Relu LeakyRelu Elu Sigmoid Tanh HardSigmoid HardSwish Gelu Softplus Neg Abs Sin Softmax LogSoftmax"
STEPS = {
    **{op: _op(op) for op in _UNARY.split()},
    **{op: _of_size(op) for op in ("Sqrt", "Reciprocal", "Log")},
    **{f"{op} {value}": _with(op, value) for op in ("Add", "Mul", "Max", "Min") for value in (-0.5, 0.0, 1.0, None)},
    "Exp": lambda b, x: b.op("Exp", b.q(b.op("Clip", x, None, 3.0))),
    "Sub": _with("Sub", 0.75),
    "Sub from": _with("Sub", 1.0, swapped=True),
    "Sub from 0": _with("Sub", 0.0, swapped=True),
    "Div": _with("Div", -2.0),
    "Square": lambda b, x: b.op("Mul", x, x),
    "Double": lambda b, x: b.op("Add", x, x),
    "Relu6": _op("Clip", 0.0, 6.0),
    "Clip": _op("Clip", -0.5, 0.75),
    "PRelu": _with("PRelu", [-0.3]),
    "Where": lambda b, x: b.op(
        "Where", b.op("Greater", b.input(*x.data.shape), b.weight(0.0, b.form)), x, b.weight(-1.5, b.form)
    ),
    "Conv": lambda b, x: b.conv(x),
    "Conv 3": lambda b, x: b.conv(x, kernel=3),
    "depthwise": lambda b, x: b.conv(x, kernel=3, group=x.data.shape[1]),
    "MatMul": lambda b, x: b.op("MatMul", x, b.weight(b.normal(x.data.shape[-1], 4) / 2)),
    "MaxPool": _op("MaxPool", kernel_shape=[3, 3], pads=[1] * 4),
    "AveragePool": _op("AveragePool", kernel_shape=[3, 3], pads=[1] * 4),
    "GlobalAveragePool": _op("GlobalAveragePool"),
    **{op: _op(op, [-1]) for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")},
    "Transpose": _op("Transpose", perm=[0, 2, 3, 1]),
    "Reverse": _op("Slice", [-1], [-99], [3], [-1]),
    "Slice": _op("Slice", [0], [99], [1], [2]),
    "Pad": _op("Pad", [0, 0, 1, 1, 0, 0, 1, 1]),
    "Concat": lambda b, x: b.op("Concat", x, b.input(*x.data.shape), axis=1),
    "Resize": _op("Resize", None, np.array([1, 1, 2, 2], np.float32), mode="linear"),
}
_FORMS = ("float32", "uint8", "uint16")


def _step(b: Builder, name: str, x: Value, change: str = "") -> Value:
    y = STEPS[name](b, x)
    if b.form == "uint16" and name in ("Sigmoid", "Tanh") and not change:  # as get_qnn_qdq_config gives them
        return b.pair(y, *((2.0**-16, np.uint16(0)) if name == "Sigmoid" else (2.0**-15, np.uint16(32768))))
    return reencoded(b, y, change)


@vary(form=_FORMS, first=tuple(STEPS), second=tuple(STEPS))
def one_after_another(b: Builder, first: str, second: str) -> Value:
    return _step(b, second, _step(b, first, source(b)))


@vary(form=_FORMS[1:], before=("", "Conv", "Add"), op=tuple(STEPS), change=("wider", "narrower", "symmetric"))
def changed_encoding(b: Builder, before: str, op: str, change: str) -> Value:
    return b.layer("Neg", _step(b, op, source(b, before), change))


@vary(
    form=_FORMS,
    before=("", "Conv"),
    gate=tuple(STEPS)[:43],
    op=("Mul", "Add", "Sub", "Max", "Min"),
    swapped=BOTH,
)
def gated(b: Builder, before: str, gate: str, op: str, swapped: bool) -> Value:
    x = source(b, before)
    return binary(b, op, x, _step(b, gate, x), swapped=swapped)
