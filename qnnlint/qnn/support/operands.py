"""The operands of a unit, which a faulty model may lack, and conditions that many ops put on them."""

import math

from qnnlint.model.values import axis_of, numbers
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.support.refusals import wrong_attribute
from qnnlint.qnn.unit import Operand, Unit


def first(unit: Unit) -> Operand:
    """The first input, which `judge` has seen to be there."""
    operand = unit.inputs[0]
    assert operand is not None
    return operand


def result(unit: Unit) -> Operand:
    """The first output that is not omitted."""
    return next(operand for operand in unit.outputs if operand is not None)


def present(unit: Unit) -> list[Operand]:
    return [operand for operand in unit.inputs if operand is not None]


def shifts_zero_point(unit: Unit) -> bool:
    """Whether a QDQ group's result has another zero point than its data."""
    before, after = first(unit).quant, result(unit).quant
    if before is None or after is None or before.zero_point is after.zero_point:
        return False
    return (numbers(before.zero_point) or [0])[0] != (numbers(after.zero_point) or [0])[0]


def same_zero_point(unit: Unit) -> Refusal | None:
    if not shifts_zero_point(unit):
        return None
    reason = f"{unit.op_type} only moves data, yet its input and output have different zero points"
    return Refusal("encoding", reason, "give the output the input's scale and zero point")


def edge_float64(operand: Operand | None) -> Refusal | None:
    """For operands whose type the table does not cover."""
    if operand is None or operand.dtype != "float64" or not operand.at_edge:
        return None
    return Refusal("dtype", "the provider takes no float64 input or output of the model", "declare it as float32")


def dims(operand: Operand | None) -> tuple[int, ...]:
    """The shape as the provider sees it, which makes a scalar a vector. Empty for an omitted operand."""
    return () if operand is None else operand.dims or (1,)


def require_positive(unit: Unit, name: str, default: float) -> Refusal | None:
    value = unit.attribute(name, default)
    if not isinstance(value, int | float) or value > 0:
        return None
    return wrong_attribute(unit, name, f"{value:g}", "a value above 0", f"give {name} a small positive value")


def require_one_output(unit: Unit, extras: str) -> Refusal | None:
    if len(unit.outputs) < 2:
        return None
    reason = f"{unit.op_type} also outputs its {extras}; accepted: the first output alone"
    return Refusal("output", reason, f"export it without the {extras}")


def require_absent(unit: Unit, role: str, position: int, remedy: str) -> Refusal | None:
    if unit.input(position) is None:
        return None
    return Refusal("operand", f"{unit.op_type} has the input {role}, which the provider does not implement", remedy)


def values(operand: Operand | None) -> list[float]:
    """The elements of a short initializer; none if the operand is omitted or computed."""
    return numbers(operand.tensor) if operand is not None and operand.constant else []


def real_number(operand: Operand | None) -> float | None:
    """The value that an initializer of one element stands for, quantised or not."""
    found = operand.real_values() if operand is not None and operand.constant and operand.tensor.size == 1 else None
    return None if found is None else float(found[0])


def row_length(unit: Unit) -> int:
    """How many elements a Softmax or LogSoftmax normalises together. Before opset 13 they span several axes."""
    if unit.node.opset < 13:
        return math.prod(unit.input_dims()[axis_of(unit.node, 1) :])
    return math.prod(unit.input_dims()[axis_of(unit.node, -1) :][:1])
