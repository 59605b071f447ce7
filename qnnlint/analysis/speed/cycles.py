"""Turns counts of operations into rough cycles, only to weigh a slow pattern against the rest of its model.

The rates are round figures from the compiler's estimates of whole models; `python -m tools.slow_patterns` checks them.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from qnnlint.ops.traits import WEIGHTED_SUMS

if TYPE_CHECKING:
    from qnnlint.placement.placement import Placement
    from qnnlint.qnn.unit import Unit

_PER_PRODUCT_OPERATION = 5e-5
_PER_ELEMENT = 0.04
_PER_UNIT = 700
_PER_WEIGHT_BYTE = 0.03
_FLOAT_FACTOR, _WIDE_FACTOR = 3.5, 2


def by_precision(unit: Unit, in_8_bits: float, in_float: float | None = None) -> float:
    """A figure for the unit's own precision. Without one for float, the usual ratio is assumed."""
    result = unit.output()
    if result is None or result.quant is None:
        return _FLOAT_FACTOR * in_8_bits if in_float is None else in_float
    return _WIDE_FACTOR * in_8_bits if result.dtype.endswith("16") else in_8_bits


def product_cycles(unit: Unit, operations: float) -> float:
    """What the arithmetic of a convolution or a matrix product takes."""
    return by_precision(unit, _PER_PRODUCT_OPERATION * operations)


def usual_cycles(placement: Placement) -> float:
    """What the NPU's part of a model would take if it had no slow pattern."""
    cycles = _PER_WEIGHT_BYTE * placement.htp_weight_bytes
    for units in placement.partitions:
        for unit in units:
            cycles += _PER_UNIT + by_precision(unit, _PER_ELEMENT * math.prod(unit.output_dims))
            if unit.op_type in WEIGHTED_SUMS:
                cycles += product_cycles(unit, max((placement.compute.get(n, 0) for n in unit.node.origins), default=0))
    return cycles
