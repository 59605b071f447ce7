"""Look-ups in the support data that `python -m tools.probe` measures.

A table maps a form of an op (`Pad in edge mode`) and an element type (`float32`, or `quint8` for quantised uint8)
to one mark for each rank, by class of chip. Element types that every class refuses are left out.
"""

import json
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

FORMAT = 1
DATA = Path(__file__).parent.parent / "data" / "basic.json"

ACCEPTED, REFUSED, FAILS, CRASHES, UNPROBED = "+", "-", "F", "X", "."
TOP_RANK = 6  # higher ranks fare as this one does
OTHER_CLASSES = "*"
_ALL_REFUSED = REFUSED * (TOP_RANK + 1)


@cache
def contents() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(DATA.read_text(encoding="utf-8"))
    return table


@cache
def rows(form: str, chip_class: str) -> dict[str, str]:
    """The marks of each element type."""
    found = {}
    for elements, by_class in contents()["forms"].get(form, {}).items():
        named = (marks for classes, marks in by_class.items() if chip_class in classes.split())
        found.update(dict.fromkeys(elements.split(), next(named, by_class[OTHER_CLASSES])))
    return found


def accepted(form: str, chip_class: str) -> list[str]:
    """The element types that compile at some rank."""
    return [element for element, by_rank in rows(form, chip_class).items() if ACCEPTED in by_rank]


def marks(form: str, element: str, chip_class: str) -> str:
    """One mark for each rank from 0."""
    return rows(form, chip_class).get(element, _ALL_REFUSED)


@lru_cache(maxsize=4096)
def mark(form: str, element: str, rank: int, chip_class: str) -> str:
    """A rank that could not be probed counts as the nearest above it that could."""
    return marks(form, element, chip_class)[min(rank, TOP_RANK) :].lstrip(UNPROBED)[:1] or REFUSED
