"""Reads operands and attributes that a faulty model may lack, or hold in the wrong type."""

from qnnlint.model.graph import Tensor
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.unit import Operand, Unit

_MOST_NUMBERS = 64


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


def numbers(operand: Operand | None) -> list[float]:
    """The elements of a small numeric constant; none if there is no such thing."""
    if operand is None or not operand.constant or not ("int" in operand.dtype or "float" in operand.dtype):
        return []
    values = operand.tensor.value(_MOST_NUMBERS)
    return [] if values is None else [float(value) for value in values.flat]


def real_number(operand: Operand | None) -> float | None:
    """The value that a one-element constant stands for, quantised or not."""
    values = numbers(operand)
    if operand is None or len(values) != 1:
        return None
    if operand.quant is None:
        return values[0]
    return (values[0] - _parameter(operand.quant.zero_point)) * _parameter(operand.quant.scale)


def _parameter(tensor: Tensor | None) -> float:
    values = [] if tensor is None else numbers(Operand(tensor, constant=True))
    return values[0] if values else 0.0


def shifts_zero_point(unit: Unit) -> bool:
    """Whether a QDQ group's result has another zero point than its data."""
    before, after = first(unit).quant, result(unit).quant
    if before is None or after is None or before.zero_point is after.zero_point:
        return False
    return _parameter(before.zero_point) != _parameter(after.zero_point)


def same_zero_point(unit: Unit) -> Refusal | None:
    if not shifts_zero_point(unit):
        return None
    reason = f"{unit.op_type} only moves data, yet its input and output have different zero points"
    return Refusal("encoding", reason, "give the output the input's scale and zero point")


def integer(unit: Unit, name: str, default: int) -> int:
    value = unit.attribute(name)
    return value if isinstance(value, int) else default


def listed(unit: Unit, name: str, position: int) -> list[int]:
    """Integers that older opsets give as an attribute, and newer ones as an input."""
    given = unit.attribute(name)
    if isinstance(given, tuple):
        return [value for value in given if isinstance(value, int)]
    operand = unit.input(position)
    return [int(value) for value in numbers(operand)] if operand and "int" in operand.dtype else []


def axis_of(unit: Unit, default: int) -> int:
    """The `axis` attribute, counted from the front of the first input."""
    return integer(unit, "axis", default) % max(first(unit).rank, 1)


def edge_float64(operand: Operand | None) -> Refusal | None:
    """For operands whose type the table does not cover."""
    if operand is None or operand.dtype != "float64" or not operand.at_edge:
        return None
    return Refusal("dtype", "the provider takes no float64 input or output of the model", "declare it as float32")
