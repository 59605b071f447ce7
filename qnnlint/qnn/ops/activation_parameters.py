"""Quantised activations whose parameters lie outside what HTP's kernels expect."""

from qnnlint.model.values import float_attribute
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit


@defect.miscomputation(
    "Elu",
    "HardSigmoid",
    message="HTP gets a quantised $op with a negative alpha wrong",
    remedy="leave the node in float, through nodes_to_exclude",
    examples=Examples("float[4,16] x", "y = Elu<alpha = {{-0.5|0.5}}>(x)", quantised="uint8"),
    rewrites=("run-in-float",),
)
def negative_quantised_alpha(unit: Unit, _: Surroundings) -> bool:
    """A quantised Elu, or a 16-bit HardSigmoid, with an alpha below 0."""
    has_kernel = unit.op_type == "Elu" or first(unit).dtype.endswith("16")
    return unit.is_qdq_group and has_kernel and float_attribute(unit.node, "alpha", 1.0) < 0
