"""The standard refusals, so that every op words them alike. `role` is how a user knows the operand: `input`, `axes`."""

from collections.abc import Collection, Iterable

from qnnlint.ort.verdict import Effect, Refusal
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.wording import listing

_MOST_TYPES = 12


def type_name(operand: Operand) -> str:
    """`float32`, or `quantised uint8` behind a Q or DQ."""
    return f"quantised {operand.dtype}" if operand.quant else operand.dtype or "of unknown type"


def either(choices: Iterable[object]) -> str:
    return listing(choices, last="or", most=_MOST_TYPES)


def wrong_dtype(unit: Unit, role: str, operand: Operand, accepted: Iterable[str], remedy: str = "") -> Refusal:
    reason = f"{unit.op_type}'s {role} is {type_name(operand)}; accepted: {either(accepted)}"
    return Refusal("dtype", reason, remedy or f"give the {role} one of the accepted types")


def wrong_rank(unit: Unit, role: str, rank: int, least: int, most: int, remedy: str = "") -> Refusal:
    accepted = f"rank {least}" if least == most else f"rank {least} to {most}"
    cure = f"merge or drop axes with a Reshape, down to rank {most}" if rank > most else "add axes of size 1"
    return Refusal("rank", f"{unit.op_type}'s {role} has rank {rank}; accepted: {accepted}", remedy or cure)


def wrong_attribute(unit: Unit, name: str, value: object, accepted: str, remedy: str = "") -> Refusal:
    return Refusal("attribute", f"{unit.op_type} has {name}={value}; accepted: {accepted}", remedy)


def not_constant(unit: Unit, role: str, remedy: str = "") -> Refusal:
    reason = f"{unit.op_type}'s {role} must be constant, not computed or fed at run time"
    return Refusal("not-constant", reason, remedy or f"store the {role} in the model as an initializer")


def fatal(refusal: Refusal, effect: Effect = "fails") -> Refusal:
    """The same refusal, where the provider finds out too late to fall back."""
    return refusal._replace(effect=effect)


def require_dtype(unit: Unit, role: str, operand: Operand | None, accepted: Collection[str]) -> Refusal | None:
    if operand is None or operand.dtype in accepted:
        return None
    return wrong_dtype(unit, role, operand, accepted)


def require_rank(unit: Unit, role: str, operand: Operand | None, least: int, most: int) -> Refusal | None:
    if operand is None or least <= operand.rank <= most:
        return None
    return wrong_rank(unit, role, operand.rank, least, most)


def require_constant(unit: Unit, role: str, operand: Operand | None) -> Refusal | None:
    return None if operand is None or operand.constant else not_constant(unit, role)


def require_attribute(
    unit: Unit, name: str, default: object, accepted: tuple[object, ...], remedy: str = ""
) -> Refusal | None:
    value = unit.attribute(name, default)
    return None if value in accepted else wrong_attribute(unit, name, value, either(accepted), remedy)
