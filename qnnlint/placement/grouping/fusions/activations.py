"""Short float patterns that become one op."""

from qnnlint.placement.grouping.fusions.pool import Fusion, Pool, number, other, result, tensor_of
from qnnlint.placement.unit import Unit


def hard_swish(pool: Pool, sigmoid: Unit) -> Fusion | None:
    alpha, beta = sigmoid.attribute("alpha"), sigmoid.attribute("beta", 0.5)
    mul, source = pool.child(sigmoid, "Mul"), sigmoid.input(0)
    if mul is None or not isinstance(alpha, float) or abs(alpha - 1 / 6) > 2e-8 or beta != 0.5:
        return None
    if tensor_of(other(mul, result(sigmoid))) is not tensor_of(source):
        return None
    why = pool.validate("HardSwish", [source], mul.output())
    return pool.checked("HardSigmoidMulFusion", [sigmoid, mul], source, why)


def scaled_softmax(pool: Pool, mul: Unit) -> Fusion | None:
    softmax = pool.child(mul, "Softmax")
    if softmax is None:
        return None
    for factor, source in (mul.inputs[:2], mul.inputs[1::-1]) if len(mul.inputs) == 2 else ():
        if factor and source and factor.dtype == "float32" and factor.rank <= 1 and number(factor) is not None:
            axis = softmax.attribute("axis", -1 if softmax.node.opset >= 13 else 1)
            if axis not in (-1, source.rank - 1):
                return None
            why = pool.validate("Softmax", [source], softmax.output())
            return pool.checked("ScaleSoftmaxFusion", [mul, softmax], source, why)
    return None
