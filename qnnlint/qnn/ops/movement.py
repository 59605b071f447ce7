"""Ops that reshape, join, cut or repeat a tensor."""

from collections.abc import Iterable

from qnnlint.model.graph import Node
from qnnlint.model.values import int_attribute
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.measured import HIGH_RANK, high_rank_failure, measured
from qnnlint.qnn.support.operands import first, result, same_zero_point, shifts_zero_point, values
from qnnlint.qnn.support.refusals import either, require_constant
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_TAKE_PADDED_INDICES = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Reshape", "Transpose")


@checks("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(unit: Unit, profile: Profile) -> Refusal | None:
    if int_attribute(unit.node, "allowzero", 0) and 0 in values(unit.input(1)):
        return Refusal("empty", "Reshape has allowzero=1 and a size of 0", "remove the empty tensor from the model")
    grows = first(unit).rank < result(unit).rank == HIGH_RANK and first(unit).dims[-1:] != result(unit).dims[-1:]
    subject = f"a {unit.op_type} that changes the zero point"
    return measured(unit, profile, "Reshape") or high_rank_failure(profile, grows and shifts_zero_point(unit), subject)


@checks("Transpose", "Identity", "Concat", "NonZero")
def rearrange(unit: Unit, profile: Profile) -> Refusal | None:
    return measured(unit, profile)


@checks("Split")
def split(unit: Unit, profile: Profile) -> Refusal | None:
    if refusal := require_constant(unit, "split", unit.input(1)):
        return refusal
    if len(unit.outputs) > 1:
        return measured(unit, profile)
    return run_as("Transpose" if first(unit).dtype == "int64" else "Reshape", unit, profile)


def run_as(form: str, unit: Unit, profile: Profile) -> Refusal | None:
    refusal = measured(unit, profile, form)
    if refusal is None or refusal.cause == "no-float":
        return refusal
    return refusal._replace(reason=f"this {unit.op_type} has the limits of a {form}, and {refusal.reason}")


@checks("Slice")
def slice_(unit: Unit, profile: Profile) -> Refusal | None:
    for role, operand in zip(("starts", "ends", "axes", "steps"), unit.inputs[1:], strict=False):
        if refusal := require_constant(unit, role, operand):
            return refusal
    return measured(unit, profile)


@checks("Tile", "Expand")
def repeat(unit: Unit, profile: Profile) -> Refusal | None:
    sizes = unit.input(1)
    if sizes is not None and sizes.tensor.size == 0:
        return Refusal("empty", f"{unit.op_type}'s second input is empty, so it does nothing", "remove the node")
    if unit.op_type == "Expand":
        return require_constant(unit, "shape", unit.input(1)) or measured(unit, profile)
    idle = first(unit).rank == HIGH_RANK and first(unit).dims == result(unit).dims
    return (
        require_constant(unit, "repeats", unit.input(1))
        or same_zero_point(unit)
        or measured(unit, profile)
        or high_rank_failure(profile, idle, "a Tile that repeats nothing")
    )


@checks("Shape")
def shape(unit: Unit, profile: Profile) -> Refusal | None:
    """Only one that the runtime has not folded gets here, as in the body of a function."""
    return Refusal("op", "the NPU does not run Shape", "store the shape as an initializer") if profile.is_htp else None


def padded_indices(readers: Iterable[Node]) -> Refusal | None:
    """For a NonZero that is otherwise accepted: the NPU fills the unused part of its result with -1."""
    for reader in readers:
        if reader.op_type not in _TAKE_PADDED_INDICES:
            reason = f"NonZero is read by {reader.op_type}; accepted: {either(_TAKE_PADDED_INDICES)}"
            return Refusal("reader", reason, "keep the size fixed, and mask with Where instead")
    return None


@defect.miscomputation(
    "NonZero",
    "NonMaxSuppression",
    severity="warning",
    message="HTP pads the result of $op to its declared size, where the CPU returns only what it finds",
    remedy="end the model before it, and do this step on the CPU",
    examples=Examples("float[8] x", "a = Relu(x); y = {{NonZero|Sign}}(a)", declared="{{int64[1,8] y|}}"),
    key="$op padded",
)
def padded_result(_unit: Unit, _: Surroundings) -> bool:
    """Whenever the result is declared with a fixed size, which is the only way that HTP takes it."""
    return True
