"""Softmax and LogSoftmax."""

from qnnlint.model.values import axis_of
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.measured import measured
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.table import TOP_RANK
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit


@checks("Softmax", "LogSoftmax")
def softmax(unit: Unit, profile: Profile) -> Refusal | None:
    rank = first(unit).rank
    if unit.node.opset < 13:  # the input is first flattened at the axis
        form = f"{unit.op_type} before opset 13"
        return measured(unit, profile, form, rank=rank if rank >= TOP_RANK else axis_of(unit.node, 1) + 1)
    last = axis_of(unit.node, -1) >= rank - 1
    return measured(unit, profile, "" if last else f"{unit.op_type} on an inner axis")


@defect.miscomputation(
    "LogSoftmax",
    message="HTP gives stray values for a LogSoftmax over an axis of size 1, which should be 0",
    remedy="check the axis; if it is meant, write the result as x - x",
    examples=Examples("float[4,8,{{1|2}}] x", "y = LogSoftmax(x)"),
    rewrites=("lower-log-softmax",),
    key="$op one-element",
)
def log_softmax_of_one(unit: Unit, _: Surroundings) -> bool:
    """In float, over an axis of size 1."""
    one_axis = unit.node.opset >= 13
    axis = axis_of(unit.node, -1 if one_axis else 1)
    return not unit.is_qdq_group and set(unit.input_dims()[axis : axis + 1 if one_axis else None]) == {1}
