"""A Mul by a scalar before a Softmax becomes the Softmax's own temperature."""

from qnnlint.model.values import axis_of
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.pool import Fusion, Pool, number
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.unit import Unit


def scaled_softmax(pool: Pool, mul: Unit) -> Fusion | None:
    softmax = pool.child(mul, "Softmax")
    if softmax is None or len(mul.inputs) != 2:
        return None
    for factor, source in (mul.inputs, mul.inputs[::-1]):
        if factor and source and factor.dtype == "float32" and factor.shape == () and number(factor) is not None:
            why = pool.validate("Softmax", [source], softmax.output())
            return pool.checked("ScaleSoftmaxFusion", [mul, softmax], source, why)
    return None


@defect.refusal(
    "ScaleSoftmaxFusion",
    message="the provider fuses a Mul by a scalar into the Softmax after it, and HTP cannot finalise that unless the "
    "axis is the last",
    remedy="give the scalar the shape [1], or Div by its reciprocal, so that the two are not fused",
    examples=Examples("float[2,3,4] x", "a = Mul(x, factor); y = Softmax<axis = 1>(a)", "float{{|[1]}} factor = {0.3}"),
    rewrites=("shape-scalar",),
)
def scaled_softmax_axis(unit: Unit, _: Profile) -> bool:
    """A Mul by a float32 scalar, then a Softmax on any axis but the last."""
    softmax = unit.nodes[-1]
    return axis_of(softmax, -1 if softmax.opset >= 13 else 1) < len(unit.input_dims()) - 1
