"""Writes a release's support table: whole for the newest release, and as differences from that for an older one."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from qnnlint.qnn.support.table import FORMAT, OTHER_CLASSES, Row

Measured = Mapping[str, Mapping[str, Row]]  # the rows of one form, by class of chip and element type
_LEGEND = "+ accepted, - refused, F session fails, X crashes, . no such case; ranks count from 0"


def _grouped(pairs: Iterable[tuple[str, object]]) -> dict[str, Any]:
    """Joins the names that have equal values."""
    names: dict[str, list[str]] = {}
    for name, value in pairs:
        names.setdefault(json.dumps(value), []).append(name)
    return {" ".join(group): json.loads(value) for value, group in names.items()}


def entry(measured: Measured, newest: Measured | None = None) -> dict[str, Any]:
    """A form's entry. A line names only the unusual classes."""
    sources = (*measured.values(), *(newest or {}).values())
    lines = []
    for element in dict.fromkeys(element for rows in sources for element in rows):
        rows = {name: found.get(element, {}) for name, found in measured.items()}
        changed = {name: row for name, row in rows.items() if row != (newest or {}).get(name, {}).get(element, {})}
        if newest is not None and len(changed) < len(rows):
            lines += [(element, _grouped(changed.items()))] if changed else []
        elif changed:
            usual = json.loads(Counter(map(json.dumps, rows.values())).most_common(1)[0][0])
            unusual = _grouped((name, row) for name, row in rows.items() if row != usual)
            lines.append((element, {OTHER_CLASSES: usual, **unusual}))
    # Only neighbours are joined, since messages list the types in this order.
    return {" ".join(element for element, _ in run): line for line, run in groupby(lines, key=lambda pair: pair[1])}


def render(contents: Mapping[str, Any]) -> str:
    """JSON with a line for each entry's element types, so that a change gives a readable diff."""
    entries = []
    for form, lines in sorted(contents["forms"].items()):
        body = ",".join(f"\n   {json.dumps(elements)}: {json.dumps(line)}" for elements, line in lines.items())
        entries.append(f"\n  {json.dumps(form)}: {{{body}\n  }}")
    header = {"format": FORMAT, "marks": _LEGEND} | {key: value for key, value in contents.items() if key != "forms"}
    head = "".join(f" {json.dumps(key)}: {json.dumps(value)},\n" for key, value in header.items())
    return "{\n" + head + ' "forms": {' + ",".join(entries) + "\n }\n}\n"
