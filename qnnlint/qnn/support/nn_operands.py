"""Reads attributes and operands of a model that may be malformed."""

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.support.refusals import wrong_attribute
from qnnlint.qnn.unit import Operand, Unit


def number(unit: Unit, name: str, default: float) -> float:
    value = unit.attribute(name)
    return value if isinstance(value, int | float) else default


def integers(unit: Unit, name: str, count: int, default: int) -> tuple[int, ...]:
    """A list attribute of exactly `count` integers."""
    values = unit.attribute(name)
    if isinstance(values, tuple) and len(values) == count and all(isinstance(value, int) for value in values):
        return values
    return (default,) * count


def dims(operand: Operand | None) -> tuple[int, ...]:
    """The shape as the provider sees it, which makes a scalar a vector. Empty for an omitted operand."""
    return () if operand is None else operand.dims or (1,)


def values(operand: Operand | None) -> list[float]:
    """A small constant's elements; none if it is omitted or computed."""
    array = None if operand is None else operand.value()
    return [] if array is None or array.dtype.kind not in "iuf" else array.ravel().tolist()


def require_positive(unit: Unit, name: str, default: float) -> Refusal | None:
    value = number(unit, name, default)
    if value > 0:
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
