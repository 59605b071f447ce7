"""The verdict on one unit."""

from qnnlint.placement.startup.overrides import option_refusal
from qnnlint.placement.support import basic, nn  # noqa: F401 - importing a family registers its checks
from qnnlint.placement.support.registry import CHECKS
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import DYNAMIC_SHAPE, Refusal
from qnnlint.target import Target

_DYNAMIC = Refusal(DYNAMIC_SHAPE, "a shape is not static")
_INCOMPLETE = Refusal("invalid", "the node lacks its first input or output", "repair or re-export the model")


def judge(unit: Unit, target: Target) -> Refusal | None:
    """Why the target refuses a single node or QDQ group, or None if it takes it."""
    for operand in unit.inputs + unit.outputs:
        if operand is None:
            continue
        tensor = operand.tensor
        if tensor.container != "tensor":
            reason = f"the provider takes only plain tensors, and an operand is of the {tensor.container} kind"
            return Refusal("not-a-tensor", reason, "pass the tensors one by one, or stacked into one")
        if tensor.static_shape is None:
            return _DYNAMIC
    check = CHECKS.get(unit.op_type)
    if check is None:
        from qnnlint.placement.support.no_builder import no_builder

        return no_builder(unit, target)
    if unit.input(0) is None or not any(unit.outputs):
        return _INCOMPLETE
    return option_refusal(unit, target) or check(unit, target)
