"""The verdict on one unit."""

from qnnlint.placement.support import basic, nn  # noqa: F401 - importing a family registers its checks
from qnnlint.placement.support.registry import CHECKS
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import DYNAMIC_SHAPE, Refusal
from qnnlint.target import Target


def judge(unit: Unit, target: Target) -> Refusal | None:
    """Why the target refuses a single node or QDQ group, or None if it takes it."""
    if any(operand.tensor.static_shape is None for operand in unit.inputs + unit.outputs if operand is not None):
        return Refusal(DYNAMIC_SHAPE, "a shape is not static")
    check = CHECKS.get(unit.op_type)
    if check is None:
        return Refusal("no-builder", f"the provider has no builder for {unit.op_type}")
    return check(unit, target)
