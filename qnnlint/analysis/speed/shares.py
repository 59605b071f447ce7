"""Finds the slow patterns of a placed model, and weighs each against the whole."""

from typing import NamedTuple

from qnnlint.analysis.speed.cycles import usual_cycles
from qnnlint.analysis.speed.pattern import SlowPattern, Waste
from qnnlint.analysis.speed.patterns import PATTERNS
from qnnlint.placement.placement import Placement

_LEAST_CYCLES = 50_000  # about 0.03 ms, which is less than it takes to start a run
_LEAST_OPERATIONS = 1000

_BY_OP_TYPE: dict[str, list[SlowPattern]] = {}
for _pattern in PATTERNS.values():
    for _op_type in _pattern.op_types:
        _BY_OP_TYPE.setdefault(_op_type, []).append(_pattern)


class Slowness(NamedTuple):
    """All the places of one pattern."""

    pattern: SlowPattern
    places: list[Waste]  # the costliest first
    cycles: float
    share: float  # of the cycles of the NPU's part


def slow_patterns(placement: Placement) -> list[Slowness]:
    """Those that waste enough time to be noticed at all, the costliest first."""
    found: dict[str, list[Waste]] = {}
    for units in placement.partitions if placement.total_compute >= _LEAST_OPERATIONS else ():
        for unit in units:
            for pattern in _BY_OP_TYPE.get(unit.node.op_type, ()):
                if not unit.fusion and (waste := pattern.matcher(unit, placement.graph)):
                    found.setdefault(pattern.id, []).append(waste)
    wasted = {name: sum(waste.cycles for waste in places) for name, places in found.items()}
    noticed = sorted((name for name in wasted if wasted[name] >= _LEAST_CYCLES), key=lambda name: -wasted[name])
    if not noticed:
        return []
    # An erratic figure may be out by a hundred times, and must not hide the other patterns.
    steady = usual_cycles(placement) + sum(wasted[name] for name in wasted if not PATTERNS[name].erratic)
    return [
        Slowness(
            PATTERNS[name],
            sorted(found[name], key=lambda waste: -waste.cycles),
            wasted[name],
            wasted[name] / (steady + wasted[name] * PATTERNS[name].erratic),
        )
        for name in noticed
    ]
