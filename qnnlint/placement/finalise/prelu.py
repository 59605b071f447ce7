"""HTP's 16-bit PRelu takes one slope for each position on the last axis, and no other."""

from collections.abc import Iterator

from qnnlint.placement.finalise.partition import Partition
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Failure, Refusal

_INNER_SLOPE = Refusal(
    "prelu-slope-axis",
    "HTP cannot finalise a 16-bit PRelu whose slope varies along any axis but the last",
    "put it straight after a Conv, which makes the channels last; or quantise it to 8 bits, or leave it in float",
    effect="fails",
)


def has_inner_slope(unit: Unit) -> bool:
    slope = unit.input(1) if unit.node.op_type == "PRelu" and unit.is_qdq_group else None
    return slope is not None and slope.dtype.endswith("16") and any(size > 1 for size in slope.dims[:-1])


def inner_slopes(partition: Partition) -> Iterator[Failure]:
    return (Failure(_INNER_SLOPE, unit.origins) for unit in partition.units if has_inner_slope(unit))
