"""Arithmetic, activations, logic and comparison."""

from qnnlint.placement.support.basic.operands import axis_of, first, present
from qnnlint.placement.support.measured import measured
from qnnlint.placement.support.refusals import require_attribute, require_constant
from qnnlint.placement.support.registry import checks
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target


@checks("Abs", "Asin", "Atan", "Ceil", "Cos", "Elu", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "IsNaN")
@checks("LeakyRelu", "Log", "Neg", "Not", "QuickGelu", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign")
@checks("Sin", "Softplus", "Sqrt", "Swish", "Tan", "Tanh", "ThresholdedRelu")
def unary(unit: Unit, target: Target) -> Refusal | None:
    return measured(unit, target)


@checks("IsInf")
def is_inf(unit: Unit, target: Target) -> Refusal | None:
    return Refusal("op", "the provider refuses IsInf", "compare instead: Greater(Abs(x), 65504)")


@checks("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor")
@checks("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def binary(unit: Unit, target: Target) -> Refusal | None:
    return measured(unit, target)


@checks("Max", "Min", "Sum", "Mean")
def variadic(unit: Unit, target: Target) -> Refusal | None:
    count = len(present(unit))
    if count < 2 or (count > 2 and unit.op_type != "Mean"):
        accepted = "2 or more" if unit.op_type == "Mean" else "exactly 2"
        remedy = "remove the node" if count < 2 else f"chain {unit.op_type} nodes of two inputs each"
        return Refusal("inputs", f"{unit.op_type} has {count} input{'s' * (count > 1)}; accepted: {accepted}", remedy)
    return measured(unit, target)


@checks("Mod")
def mod(unit: Unit, target: Target) -> Refusal | None:
    remedy = "for operands of one sign, write it as x - y * Floor(x / y)"
    return require_attribute(unit, "fmod", 0, (0,), remedy) or measured(unit, target)


@checks("PRelu")
def prelu(unit: Unit, target: Target) -> Refusal | None:
    slope = unit.input(1)
    return measured(unit, target, "PRelu with a constant slope" if slope and slope.constant else "")


@checks("Where")
def where(unit: Unit, target: Target) -> Refusal | None:
    return measured(unit, target, operand=unit.input(1))


@checks("Clip")
def clip(unit: Unit, target: Target) -> Refusal | None:
    refusal = require_constant(unit, "min", unit.input(1)) or require_constant(unit, "max", unit.input(2))
    if refusal:
        return refusal._replace(remedy="use Max and Min, which take bounds computed at run time")
    return measured(unit, target)


@checks("Softmax", "LogSoftmax")
def softmax(unit: Unit, target: Target) -> Refusal | None:
    rank = first(unit).rank
    if unit.node.opset < 13:  # the input is first flattened at the axis
        return measured(unit, target, rank=axis_of(unit, 1) + 1)
    last = axis_of(unit, -1) >= rank - 1
    return measured(unit, target, "" if last else f"{unit.op_type} on an inner axis")
