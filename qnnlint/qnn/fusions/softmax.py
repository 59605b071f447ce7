"""A Mul by a scalar before a Softmax becomes the Softmax's own temperature."""

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.fusions.pool import Fusion, Pool, number
from qnnlint.qnn.unit import Unit

_INNER_AXIS = Refusal(
    "scaled-softmax-axis",
    "the provider fuses a Mul by a scalar into the Softmax after it, and HTP cannot finalise that unless the axis is "
    "the last",
    "give the scalar the shape [1], or Div by its reciprocal, so that the two are not fused",
    effect="fails",
    rewrites=("shape-scalar",),
)


def scaled_softmax(pool: Pool, mul: Unit) -> Fusion | None:
    softmax = pool.child(mul, "Softmax")
    if softmax is None or len(mul.inputs) != 2:
        return None
    for factor, source in (mul.inputs, mul.inputs[::-1]):
        if factor and source and factor.dtype == "float32" and factor.shape == () and number(factor) is not None:
            why = pool.validate("Softmax", [source], softmax.output())
            fusion = pool.checked("ScaleSoftmaxFusion", [mul, softmax], source, why)
            axis = softmax.attribute("axis", -1 if softmax.node.opset >= 13 else 1)
            if fusion is not None and pool.profile.is_htp and axis not in (-1, source.rank - 1):
                return fusion._replace(refusal=_INNER_AXIS)
            return fusion
    return None
