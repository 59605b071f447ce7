"""A Mul by a scalar before a Softmax becomes the Softmax's own temperature."""

from math import inf

from qnnlint.model.values import axis_of, scalar_operand
from qnnlint.ops.quantisation import INTEGER_LIMITS
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.pool import Fusion, Pool, fuses_from, number
from qnnlint.qnn.ops.encodings import misread
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.operands import real_number, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit
from qnnlint.wording import figure


@fuses_from("Mul")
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


@defect.miscomputation(
    "ScaleSoftmaxFusion",
    message="the provider folds the factor $factor into the Softmax after it, and HTP loses its sign",
    remedy="give the factor the shape [1], or Div by its reciprocal, so that the two are not fused",
    examples=Examples("float[4,16] x", "scaled = Mul(x, k); y = Softmax(scaled)", "float{{|[1]}} k = {-2}"),
    rewrites=("shape-scalar",),
)
def negative_softmax_factor(unit: Unit, around: Surroundings) -> Answer:
    """A Mul by a negative float32 scalar, read only by a Softmax, as in a softmin or in attention by distance. Before
    opset 13 it is right after a Conv or its kin, since a Transpose then parts the two.
    """
    if unit.nodes[-1].opset < 13 and layout.is_channels_last(around.graph, unit.node):
        return None
    factor = scalar_operand(unit.node) or 0.0
    return factor < 0 and Match({"factor": figure(factor)})


@defect.miscomputation(
    "LogSoftmax",
    message="HTP folds the quantised Mul by $factor into this LogSoftmax, which then gives every class the same value",
    remedy="put the factor first, as in Mul($factor, x)",
    examples=Examples(
        "float[4,16] x", "scaled = Mul({{x, k|k, x}}); y = LogSoftmax(scaled)", "float k = {2}", quantised="uint8"
    ),
    rewrites=("factor-first",),
)
def log_softmax_whole_factor(unit: Unit, around: Surroundings) -> Answer:
    """Quantised, over the last axis, after a Mul whose second operand is one number: a whole one if its zero point is
    0, and any other if not, as for a negative factor. After a Conv or its kin, the last axis is that of the channels.
    """
    mul = around.maker(unit, unit.input(0)) if unit.is_qdq_group else None
    operand = mul.input(1) if mul is not None and mul.op_type == "Mul" and mul.is_qdq_group else None
    factor, encoding = real_number(operand), operand.encoding if operand else None
    if mul is None or encoding is None or factor is None or not 0 < abs(factor) < inf:
        return None
    is_whole = abs(factor - round(factor)) <= 1e-6 * abs(factor)
    if is_whole != (encoding.zero_point == 0):
        return None
    is_last = [axis_of(unit.node, -1 if unit.node.opset >= 13 else 1)] == layout.axis_order(around.graph, unit)[-1:]
    return is_last and Match({"factor": figure(factor)}, nodes=(*mul.node.origins, *unit.node.origins))


@defect.miscomputation(
    "Div",
    rule="ignored-encoding",
    message="HTP makes a Softmax of this Div and the Exp before it, and ignores the zero point of its output",
    remedy="quantise with extra_options={'ActivationSymmetric': False}",
    examples=Examples(
        "float[1,16] x",
        """a = QDQ<uint8, 0.03, 128>(x); p = Exp(a); e = QDQ<uint8, 0.01, 0>(p); t = ReduceSum(e, last)
        s = QDQ<uint8, 0.05, 0>(t); d = Div(e, s); y = QDQ<uint8, 0.002, {{128|0}}>(d)""",
        "int64[1] last = {-1}",
        input_range="-2:0",
    ),
    rewrites=("run-in-float",),
)
def decomposed_softmax_encoding(unit: Unit, around: Surroundings) -> Answer:
    """`Exp(x) / ReduceSum(Exp(x))` of a single row in 8 bits, with an output range that does not start at 0."""
    output, powers, total = result(unit), around.maker(unit, unit.input(0)), around.maker(unit, unit.input(1))
    stated = output.encoding
    if stated is None or stated.bits != 8 or powers is None or total is None or result(total).tensor.size != 1:
        return None
    if (powers.op_type, total.op_type) != ("Exp", "ReduceSum") or around.maker(total, total.input(0)) is not powers:
        return None
    return misread(output.tensor, stated, stated._replace(zero_point=INTEGER_LIMITS[stated.dtype][0]))
