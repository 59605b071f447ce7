"""Arithmetic, activations, logic and comparison."""

from qnnlint.placement.support.basic.operands import axis_of, first, numbers, present
from qnnlint.placement.support.measured import measured
from qnnlint.placement.support.refusals import require_attribute, require_constant, type_name, wrong_dtype
from qnnlint.placement.support.registry import checks
from qnnlint.placement.support.table import TOP_RANK
from qnnlint.placement.unit import Operand, Unit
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


@checks("Add", "Sub", "Mul", "Div", "PRelu", "And", "Or", "Xor")
@checks("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def binary(unit: Unit, target: Target) -> Refusal | None:
    return measured(unit, target)


@checks("Max", "Min", "Sum", "Mean")
def variadic(unit: Unit, target: Target) -> Refusal | None:
    count = len(present(unit))
    if count < 2:
        return Refusal("inputs", f"{unit.op_type} has 1 input; accepted: 2 or more", "remove the node")
    if count > 2 and first(unit).quant is not None:  # the provider dequantises them, and works in float
        return measured(unit, target, element="float32")
    return measured(unit, target)


@checks("Mod")
def mod(unit: Unit, target: Target) -> Refusal | None:
    remedy = "for operands of one sign, write it as x - y * Floor(x / y)"
    return require_attribute(unit, "fmod", 0, (0,), remedy) or measured(unit, target)


@checks("Pow")
def power(unit: Unit, target: Target) -> Refusal | None:
    base, exponent = first(unit), unit.input(1)
    refusal = measured(unit, target)
    if refusal or target.is_gpu or exponent is None or _as_computed(exponent) == _as_computed(base):
        return refusal
    return wrong_dtype(unit, "exponent", exponent, [type_name(base)], f"make the exponent {base.dtype}, like the base")


def _as_computed(operand: Operand) -> str:
    return "float32" if operand.dtype == "float64" and not operand.at_edge else operand.dtype


@checks("Where")
def where(unit: Unit, target: Target) -> Refusal | None:
    return measured(unit, target, operand=unit.input(1))


@checks("Clip")
def clip(unit: Unit, target: Target) -> Refusal | None:
    refusal = require_constant(unit, "min", unit.input(1)) or require_constant(unit, "max", unit.input(2))
    if refusal:
        return refusal._replace(remedy="use Max and Min, which take bounds computed at run time")
    low, high = numbers(unit.input(1)), numbers(unit.input(2))
    if target.is_htp and low and high and low > high and not any(bound and bound.quant for bound in unit.inputs[1:]):
        return Refusal("value", "Clip's min is above its max", "the result is always the max: use a constant")
    return measured(unit, target)


@checks("Softmax", "LogSoftmax")
def softmax(unit: Unit, target: Target) -> Refusal | None:
    rank = first(unit).rank
    if unit.node.opset < 13:  # the input is first flattened at the axis
        return measured(unit, target, rank=rank if rank >= TOP_RANK else axis_of(unit, 1) + 1)
    last = axis_of(unit, -1) >= rank - 1
    return measured(unit, target, "" if last else f"{unit.op_type} on an inner axis")
