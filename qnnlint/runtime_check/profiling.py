"""Reads the provider's profile, and puts the model's own names on it."""

from __future__ import annotations

import re
from collections import Counter

from qnnlint.runtime_check.node_map import NodeMap
from qnnlint.runtime_check.observations import NodeCost, Profile

_MOST_NODES = 10
# The provider quotes nothing, and a name may hold commas.
_ROW = re.compile(r"^\d+,(\w+),(\d+),(\w+),\w+,(ROOT|SUB-EVENT),(.*)$", re.MULTILINE)
_OP = re.compile(r"(.*?)[: ]OpId_\d+")
_UNITS = {"US": "us", "CYCLES": "cycles", "BYTES": "bytes", "COUNT": ""}


def read_profile(csv: str, level: str, runs: int, nodes: NodeMap) -> Profile:
    """Figures are for one run, as the mean of `runs`."""
    totals: Counter[tuple[str, str]] = Counter()
    once: Counter[tuple[str, str]] = Counter()
    costs: Counter[tuple[tuple[str, ...], str, str]] = Counter()
    for kind, amount, unit, depth, label in _ROW.findall(csv):
        unit = _UNITS.get(unit, unit.lower())
        if kind == "NODE":
            op = found[1] if (found := _OP.match(label)) else label.partition(",")[0]
            costs[(*_behind(op, nodes), unit)] += int(amount)
        elif depth == "ROOT" and unit:
            event = label.partition(",")[0]
            (totals if "execute" in event or "acquire" in event else once)[event, unit] += int(amount)
    events = {event: f"{amount:,} {unit}" for (event, unit), amount in once.items()}
    events |= {event: f"{amount // runs:,} {unit}" for (event, unit), amount in totals.items()}
    whole = sum(costs.values()) or 1
    costliest = [
        NodeCost(names, op_type, round(cost / runs), unit, round(cost / whole, 4))
        for (names, op_type, unit), cost in costs.most_common(_MOST_NODES)
    ]
    return Profile(level, events, tuple(costliest))


def _behind(op: str, nodes: NodeMap) -> tuple[tuple[str, ...], str]:
    """The ONNX names and op type of a QNN op. One that the runtime added has no names."""
    if origins := nodes.behind(op):
        return tuple(node.name for node in origins), "+".join(dict.fromkeys(node.op_type for node in origins))
    return (), nodes.added_op_type(op)
