"""Reads operands and attributes that a faulty model may lack, or hold in the wrong type."""

from qnnlint.placement.unit import Operand, Unit
from qnnlint.placement.verdict import Refusal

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


def integer(unit: Unit, name: str, default: int) -> int:
    value = unit.attribute(name)
    return value if isinstance(value, int) else default


def axis_of(unit: Unit, default: int) -> int:
    """The `axis` attribute, counted from the front of the first input."""
    return integer(unit, "axis", default) % max(first(unit).rank, 1)


def edge_float64(operand: Operand | None) -> Refusal | None:
    """For operands whose type the table does not cover."""
    if operand is None or operand.dtype != "float64" or not operand.at_edge:
        return None
    return Refusal("dtype", "the provider takes no float64 input or output of the model", "declare it as float32")
