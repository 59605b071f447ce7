"""What a check returns, and what it reads from a unit."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from qnnlint.evidence import Severity
    from qnnlint.model.graph import Graph
    from qnnlint.qnn.unit import Unit


class Miscomputation(NamedTuple):
    key: str
    message: str
    remedy: str
    severity: Severity = "error"


def input_dims(unit: Unit, position: int = 0) -> tuple[int, ...]:
    operand = unit.input(position)
    return operand.dims if operand else ()


def result_dims(unit: Unit) -> tuple[int, ...]:
    result = unit.output()
    return result.dims if result else ()


def input_dtype(unit: Unit) -> str:
    operand = unit.input(0)
    return operand.dtype if operand else ""


Check = Callable[["Unit", "Graph"], Miscomputation | None]
