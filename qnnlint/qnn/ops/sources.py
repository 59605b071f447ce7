"""Ops that make a tensor rather than transform one, and the matrix inverse."""

from dataclasses import replace

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.conversion import cast_form
from qnnlint.qnn.ops.indexing import highest_rank
from qnnlint.qnn.partition import Partition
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
    output = result(unit)
    return edge_float64(output) or measured(replace(unit, inputs=()), profile, operand=output, rank=highest_rank(unit))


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
    message="the provider claims $op without a look at its $dtype input, which HTP cannot be fed",
    remedy="give it a float32 tensor of the same shape",
    examples=Examples("{{double|float}}[4,8] x", "y = RandomUniformLike<dtype = 1>(x)"),
    since="2.4.0",
)
def random_like_input_type(unit: Unit, _: Profile) -> Answer:
    """With a float64, bfloat16 or uint64 input of the model as its operand."""
    data = first(unit)
    return data.at_edge and data.dtype in ("float64", "bfloat16", "uint64") and Match({"dtype": data.dtype})


@defect.late_failure(
    "RandomNormalLike",
    "RandomUniformLike",
    message="the provider leaves the input of $op out of the compiled graph, which then cannot be built",
    remedy="feed the noise as an input of the model",
    examples=Examples("float[4,8] x", "y = {{RandomUniformLike|Abs}}(x)"),
    fixed_in="2.4.0",
)
def random_without_input(unit: Unit, partition: Partition) -> bool:
    """With an operand that enters the partition for this op alone."""
    tensor = unit.node.input(0)
    readers = (node for node in partition.graph.consumers(tensor) if node in partition.unit_of)
    return tensor in partition.inputs and all(node.op_type.startswith("Random") for node in readers)
