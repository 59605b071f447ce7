"""Ops that make a tensor rather than transform one, and the matrix inverse."""

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.conversion import cast_form
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.measured import measured
from qnnlint.qnn.support.operands import edge_float64, first, result
from qnnlint.qnn.support.refusals import require_constant
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.unit import Unit


@checks("Bernoulli")
def bernoulli(unit: Unit, profile: Profile) -> Refusal | None:
    """The provider compares the input with uniform noise, and casts the outcome."""
    output = result(unit)
    return measured(unit, profile) or edge_float64(output) or measured(unit, profile, cast_form(output), element="bool")


@checks("RandomNormalLike", "RandomUniformLike")
def random_like(unit: Unit, profile: Profile) -> Refusal | None:
    """The input lends only its shape."""
    return edge_float64(first(unit)) or measured(unit, profile, operand=result(unit))


@checks("Range")
def range_(unit: Unit, profile: Profile) -> Refusal | None:
    for role, operand in zip(("start", "limit", "delta"), unit.inputs, strict=False):
        if refusal := require_constant(unit, role, operand):
            return refusal
    return None


@checks("Inverse")
def inverse(unit: Unit, profile: Profile) -> Refusal | None:
    if first(unit).dims[-2:] != (2, 2):
        return Refusal("shape", "Inverse only takes 2x2 matrices", "invert larger ones in the application")
    return measured(unit, profile)


@defect.refusal(
    "RandomNormalLike",
    "RandomUniformLike",
    message="the provider leaves the input of $op out of the compiled graph, which then cannot be built",
    remedy="feed the noise as an input of the model",
    examples=Examples("float[4,8] x", "y = {{RandomUniformLike|Abs}}(x)"),
    fixed_in="2.4.0",
)
def random_without_input(unit: Unit, _: Profile) -> bool:
    """With an input of the model as its operand."""
    return first(unit).at_edge or first(unit).quant is not None
