"""The forms of each operand that HTP's kernels were measured to take, from `python -m tools.probe`."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from qnnlint.qnn.support import table
from qnnlint.qnn.support.forms import Form

DATA = table.DATA.with_name("kernels.json")

Row = Mapping[str, Mapping[Form, str]]  # marks by role; forms that the validator refuses are absent


@cache
def contents() -> dict[str, Any]:
    data: dict[str, Any] = json.loads(DATA.read_text(encoding="utf-8"))
    return data


def _marks(layouts: Mapping[str, str]) -> dict[Form, str]:
    marks = {}
    for layout, words in layouts.items():
        source, *quantisation = layout.split()
        for word in words.split():
            dtype, _, mark = word.partition(":")
            marks[Form(dtype, source == "constant", *quantisation)] = mark or table.ACCEPTED
    return marks


@cache
def row(kernel: str, element: str, chip_class: str) -> Row:
    """What the kernel takes beside an input of this element type; empty if it takes no such input."""
    for classes, roles in contents()["kernels"][kernel].get(element, {}).items():
        if chip_class in classes.split():
            return {role: _marks(layouts) for role, layouts in roles.items()}
    return {}
